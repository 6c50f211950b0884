"""Run a loop in short segments, so that progress shows and Ctrl-C answers.

Where segments end has no effect on the numbers: all state passes from one to the next.
"""

import functools
import math
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
import tensorflow as tf
from tqdm.auto import tqdm

from secondorder.optim.objectives.function import Objective
from secondorder.optim.ops import Tensor
from secondorder.optim.preconditioners.kronecker import Preconditioner
from secondorder.optim.result import Progress, Result, Stop
from secondorder.optim.settings import UNLIMITED, Budget
from secondorder.optim.solver import convergence
from secondorder.optim.solver.engine import Engine
from secondorder.optim.solver.loop import SEGMENT, Limits, Loop, State

SEGMENT_SECONDS = 0.25
COLUMNS = ["gradients", "equivalent_epochs", "seconds", "loss"]
# Runs after each iteration, and returns true to stop. The user's model moves to the new point when
# the observer calls its argument.
Observer = Callable[[Callable[[], Progress]], object]


@dataclass(frozen=True)
class Watch:
    """Who looks at a run."""

    observers: Sequence[Observer] = ()
    validate: Callable[[Tensor], float] | None = None
    progress: bool | None = None

    @property
    def pauses(self) -> bool:
        return bool(self.observers or self.validate)


class Run:
    """One minimisation. ``began`` is when the user called, on ``time.perf_counter``."""

    def __init__(
        self,
        objective: Objective,
        loop: Loop,
        preconditioner: Preconditioner | None,
        budget: Budget,
        watch: Watch,
        began: float,
    ) -> None:
        self.objective, self.loop, self.preconditioner = objective, loop, preconditioner
        self.budget, self.watch = budget, watch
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
        self.rows = [np.array([[0, 0, 0, self.first_loss]])]
        self.val_losses = [watch.validate(objective.start)] if watch.validate else []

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

    def _advance(self, size: int) -> int:
        """Make up to ``size`` passes. Returns how many would fill a segment's time."""
        clock, before = time.perf_counter(), int(self.state.equivalent_epochs)
        period = self.preconditioner.every if self.preconditioner else UNLIMITED
        if self.passes and self.passes % period == 0:
            self._refresh()
        asked = min(size, period - self.passes % period)
        made, state, costs, losses = self.loop.run(
            self.state, self.data, self.factors, self.limits, np.int32(asked)
        )
        made = int(made)
        costs, losses = np.asarray(costs)[:, :made], np.asarray(losses)[:made]
        took = time.perf_counter() - clock
        # A compiled loop has no clock, so a segment's time is shared out by cost.
        spent = costs[1] - before
        times = self.seconds + took * spent / max(spent[-1], 1)
        if self.watch.validate:
            self.val_losses.append(self.watch.validate(self.loop.flat(state.x)))
        self.rows.append(np.column_stack([*costs, times, losses]))
        self.state, self.seconds, self.passes = state, self.seconds + took, self.passes + made
        return min(max(int(made * SEGMENT_SECONDS / took), 1), SEGMENT)

    def _now(self) -> dict[str, Any]:
        state = self.state
        return {
            "loss": float(state.loss),
            "val_loss": self.val_losses[len(self.rows) - 1] if self.val_losses else None,
            "x": tf.convert_to_tensor(self.objective.publish(self.loop.flat(state.x))),
            "iterations": int(state.iterations),
            "gradients": int(state.gradients),
            "equivalent_epochs": int(state.equivalent_epochs),
            "seconds": self.seconds,
        }

    def _observers_stop(self) -> bool:
        now = functools.cache(lambda: Progress(**self._now()))
        return any([observer(now) for observer in self.watch.observers])  # noqa: C419

    def _share_spent(self) -> float:
        names = ("gradients", "iterations", "equivalent_epochs")
        limits = [(name, getattr(self.budget, name)) for name in names]
        return max(int(getattr(self.state, name)) / limit for name, limit in limits)

    def _own_stop(self) -> Stop:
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
        return self.objective.doubt(x, self.first_loss, float(state.loss)) or stop

    def _history(self) -> pd.DataFrame:
        history = pd.DataFrame(np.concatenate(self.rows), columns=COLUMNS)
        if self.val_losses:
            history["val_loss"] = self.val_losses[: len(history)]
        history = history.drop_duplicates("equivalent_epochs", ignore_index=True)  # free restarts
        return history.astype({"gradients": "int64", "equivalent_epochs": "int64"})

    def finish(self) -> Result:
        stop, size, progress = None, 1, self.watch.progress
        bar = tqdm(
            total=1.0,
            disable=None if progress is None else not progress,
            delay=2 if progress is None else 0,
            bar_format="{l_bar}{bar}| {elapsed}<{remaining}{postfix}",
        )
        try:
            while stop is None and not int(self.state.stop):
                before = int(self.state.iterations)
                size = self._advance(1 if self.watch.pauses else size)
                if int(self.state.iterations) > before and self._observers_stop():
                    stop = Stop.CALLBACK
                if not bar.disable:
                    bar.set_postfix_str(f"loss={float(self.state.loss):.4g}", refresh=False)
                    bar.update(self._share_spent() - bar.n)
            stop = stop or self._own_stop()
        except KeyboardInterrupt:
            stop = Stop.INTERRUPTED
        finally:
            bar.close()
            final = self._now()
        final["x"] = np.array(final["x"])
        return Result(
            **final,
            stop=stop,
            history=self._history(),
            compile_seconds=self.compile_seconds,
            compiled=self.loop.engine is Engine.XLA,
            failed_searches=int(self.state.failed_searches),
        )
