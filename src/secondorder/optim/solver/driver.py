"""Run a loop in short segments, between which callbacks, the clock and Ctrl-C have their turn.

Where segments end has no effect on the numbers: all state passes from one to the next.
"""

import math
import time
from typing import Any

import numpy as np
import pandas as pd
import tensorflow as tf
from tqdm.auto import tqdm

from secondorder.optim.budget import UNLIMITED, Budget
from secondorder.optim.objectives.evaluation import Evaluate
from secondorder.optim.objectives.function import Objective
from secondorder.optim.preconditioners.kronecker import Preconditioner
from secondorder.optim.result import Progress, Result, Stop
from secondorder.optim.solver import convergence
from secondorder.optim.solver.callbacks import Callback, KerasCallbacks, says_stop
from secondorder.optim.solver.engine import Engine
from secondorder.optim.solver.loop import SEGMENT, Limits, Loop, State

SEGMENT_SECONDS = 0.25
COLUMNS = ["gradients", "equivalent_epochs", "seconds", "loss"]


class Run:
    """One minimisation. ``began`` is when the user called, on ``time.perf_counter``."""

    def __init__(
        self,
        objective: Objective,
        loop: Loop,
        preconditioner: Preconditioner | None,
        budget: Budget,
        evaluate: Evaluate | None,
        began: float,
    ) -> None:
        self.objective, self.loop, self.preconditioner = objective, loop, preconditioner
        self.budget, self.evaluate, self.began = budget, evaluate, began
        self.data = tf.nest.flatten(objective.data)
        self.passes, self.factors = 0, ()
        self.limits, self.state = self._start()
        self._refresh()
        loop.compile(self.state, self.data, self.factors, self.limits)
        waited = time.perf_counter() - began
        self.compile_seconds, self.seconds = (
            (waited, 0.0) if objective.built_anew else (0.0, waited)
        )
        self.first_loss = float(self.state.loss)
        self.scores = evaluate(objective.start) if evaluate else {}
        self.rows = [(0, 0, 0.0, self.first_loss, *self.scores.values())]

    def _start(self) -> tuple[Limits, State]:
        loop, budget, number = self.loop, self.budget, np.dtype(self.objective.dtype).type
        counts = budget.gradients, budget.iterations, budget.equivalent_epochs
        limits = loop.adopt(Limits._make([*map(np.int64, counts), number(budget.gtol or 0), None]))
        x = loop.adopt(self.objective.start)
        state = loop.start(x, self.data, limits)
        steepest = float(np.abs(loop.flat(state.gradient)).max())
        if not math.isfinite(state.loss) or not math.isfinite(steepest):
            raise ValueError(
                f"The loss or its gradient is not finite at the start (loss = {float(state.loss)})."
            )
        if budget.gtol is None:
            gtol = loop.adopt(number(convergence.FALL * steepest))
            limits = limits._replace(gtol=gtol, origin=abs(x))
            if not steepest:
                state = state._replace(stop=loop.adopt(np.int64(Stop.CONVERGED.code)))
        return limits, state

    def _refresh(self) -> None:
        """Renew the preconditioner, and charge the gradients that it took."""
        if self.preconditioner is None:
            return
        state, budget = self.state, self.budget
        left = min(
            budget.gradients - int(state.gradients),
            (budget.equivalent_epochs - int(state.equivalent_epochs)) // 2,
        )
        factors, spent = self.preconditioner.refresh(state.x, 0 if int(state.stop) else left // 2)
        self.factors = self.loop.adopt(factors)
        self.state = state._replace(
            gradients=state.gradients + spent, equivalent_epochs=state.equivalent_epochs + 2 * spent
        )

    def _advance(self, size: int) -> float:
        """Make up to ``size`` passes, and return the seconds that one of them took."""
        clock, before = time.perf_counter(), int(self.state.equivalent_epochs)
        period = self.preconditioner.every if self.preconditioner else UNLIMITED
        if self.passes and self.passes % period == 0:
            self._refresh()
        asked = min(size, period - self.passes % period)
        self.state, log = self.loop.advance(self.state, self.data, self.factors, self.limits, asked)
        took = time.perf_counter() - clock
        if self.evaluate:
            self.scores = self.evaluate(self.loop.flat(self.state.x))
        # A compiled loop has no clock, so a segment's time is shared out by cost.
        rate = took / max(log[-1][1] - before, 1)
        for gradients, epochs, loss in log:
            seconds = self.seconds + rate * (epochs - before)
            self.rows.append((gradients, epochs, seconds, loss, *self.scores.values()))
        self.seconds, self.passes = self.seconds + took, self.passes + len(log)
        return took / len(log)

    def _publish(self) -> Progress:
        """Move the user's model to the current point, and describe that point."""
        state, loss = self.state, float(self.state.loss)
        x = tf.constant(self.objective.publish(self.loop.flat(state.x)))
        counts = int(state.iterations), int(state.gradients), int(state.equivalent_epochs)
        return Progress(loss, x, *counts, self.seconds, {"loss": loss, **self.scores})

    def _share_spent(self) -> float:
        names = ("gradients", "iterations", "equivalent_epochs")
        shares = [int(getattr(self.state, name)) / getattr(self.budget, name) for name in names]
        return min(max(*shares, (time.perf_counter() - self.began) / self.budget.seconds), 1)

    def _reason(self) -> Stop:
        """Why the loop ended, with a second look at a point where the loss is flat."""
        state, stop = self.state, list(Stop)[int(self.state.stop) - 1]
        if stop not in (Stop.CONVERGED, Stop.NO_PROGRESS) or self.budget.gtol == 0:
            return stop
        x, gradient = self.loop.flat(state.x), self.loop.flat(state.gradient)
        with np.errstate(all="ignore"):
            if self.budget.gtol is None and convergence.stalled_at_a_minimum(
                x, state.loss, gradient
            ):
                stop = Stop.CONVERGED
        return self.objective.diagnose(x, self.first_loss, float(state.loss)) or stop

    def _iterate(
        self, callbacks: KerasCallbacks | None, callback: Callback | None, bar: tqdm
    ) -> tuple[Stop, Progress | None]:
        """Run to the end. A point is returned if callbacks stopped there, and so have seen it."""
        size = 1
        while not int(self.state.stop):
            before = int(self.state.iterations)
            pace = self._advance(size)
            if (callbacks or callback) and int(self.state.iterations) > before:
                if callbacks:
                    callbacks.before_step()
                now = self._publish()
                stopped = callbacks and callbacks.after_step(now)
                if (callback and says_stop(callback(now))) or stopped:
                    return Stop.CALLBACK, now
            if not bar.disable:
                bar.set_postfix_str(f"loss={float(self.state.loss):.4g}", refresh=False)
                bar.update(self._share_spent() - bar.n)
            left = self.began + self.budget.seconds - time.perf_counter()
            if left <= 0 and not int(self.state.stop):
                return Stop.BUDGET, None
            if not (callbacks or callback or self.evaluate):
                size = min(max(int(min(SEGMENT_SECONDS, left) / pace), 1), SEGMENT)
        return self._reason(), None

    def finish(
        self,
        method: str,
        callbacks: KerasCallbacks | None,
        callback: Callback | None,
        progress: bool | None,
    ) -> Result:
        if callbacks:
            callbacks.begin(["loss", *self.scores])
        now = None
        try:
            with tqdm(
                total=1.0,
                disable=None if progress is None else not progress,
                delay=2 if progress is None else 0,
                bar_format="{l_bar}{bar}| {elapsed}<{remaining}{postfix}",
            ) as bar:
                stop, now = self._iterate(callbacks, callback, bar)
        finally:  # after Ctrl-C or an error too, the model holds the last accepted point
            now = now or self._publish()
        final: dict[str, Any] = vars(now) | {"x": np.array(now.x)}
        if callbacks:
            callbacks.notify("on_train_end", dict(now.logs))
            if not np.array_equal(x := callbacks.objective.weights(), now.x):  # they restored some
                loss = float(self.objective.on_arrays("value")(self.objective.publish(x))[0])
                scores = self.evaluate(x) if self.evaluate else {}
                final |= {"x": x, "loss": loss, "logs": {"loss": loss, **scores}}
        history = pd.DataFrame(self.rows, columns=[*COLUMNS, *self.scores])
        return Result(
            **final,
            method=method,
            stop=stop,
            history=history.drop_duplicates("equivalent_epochs", ignore_index=True),  # restarts
            compile_seconds=self.compile_seconds,
            compiled=self.loop.engine is Engine.XLA,
            failed_searches=int(self.state.failed_searches),
        )
