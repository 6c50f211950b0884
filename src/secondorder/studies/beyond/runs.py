"""The races: all methods run in one process, from one start, to the loss of the first."""

import importlib.util
import time
from collections.abc import Callable
from dataclasses import replace
from typing import Any, NamedTuple, TypeVar

import numpy as np
import pandas as pd
from pydantic.dataclasses import dataclass

from secondorder import Result
from secondorder.runs.spec import Context, Outcome, Spec, data_hash
from secondorder.studies import peers, teachers, training
from secondorder.studies.beyond import tasks
from secondorder.studies.beyond.problem import Problem
from secondorder.studies.beyond.tasks import Task
from secondorder.studies.methods import REGISTERED, Method, revisions

OURS = (*REGISTERED, Method.LM, Method.AUTO)
SCIPY = {Method.SCIPY_CG: "CG", Method.SCIPY_LBFGS: "L-BFGS-B"}
# The peers that run on JAX, and the module that each needs.
ON_JAX = {Method.OPTAX_LBFGS: "optax", Method.KFAC: "kfac_jax"} | dict.fromkeys(
    (Method.LEVENBERG_MARQUARDT, Method.ADAM_LBFGS, Method.ADAM_SSBROYDEN), "jax"
)
Clock = Callable[[], float]
T = TypeVar("T")


def missing_peers(methods: tuple[Method, ...]) -> str | None:
    """What to install before these methods can race, if anything."""
    needed = {ON_JAX[method] for method in methods if method in ON_JAX}
    if missing := sorted(name for name in needed if not importlib.util.find_spec(name)):
        return f"This race needs {', '.join(missing)}: pip install -e '.[bench]'"
    return None


def device(method: Method) -> str:
    """Where an entrant computes. On a GPU host, SciPy stays on the CPU."""
    if method in OURS:
        import tensorflow as tf

        return "GPU" if tf.config.get_visible_devices("GPU") else "CPU"
    if method in ON_JAX:
        import jax

        return jax.default_backend().upper()
    return "CPU"


def _timed(clock: Clock, function: Callable[..., T], *args: Any, **kwargs: Any) -> tuple[T, float]:
    began = clock()
    return function(*args, **kwargs), clock() - began


def _first_call_extra(short_run: Callable[[], float]) -> float:
    """A short run traces and compiles everything. The same run again does not."""
    return max(short_run() - short_run(), 0)


def _until(history: pd.DataFrame, target: float) -> pd.DataFrame:
    """The rows up to the first that reaches the target."""
    return history[~(history["loss"].cummin().shift() <= target)]


class Entry(NamedTuple):
    history: pd.DataFrame  # gradients, seconds and loss, as in a later call
    first_seconds: float  # to the target, with all tracing and compiling
    seconds: float  # the same in a later call


@dataclass(frozen=True)
class Race(Spec):
    """The first method spends its budget, and its loss is the target of the others."""

    kind = "race"
    kind_revision = 2

    network: Task | teachers.NetworkName
    seed: int
    budget: int  # gradients
    methods: tuple[Method, ...]
    whole: bool = False  # every method goes on past the target, until its budget is spent

    @property
    def method_revisions(self) -> tuple[int, ...]:
        return revisions(*self.methods)

    @property
    def verification_group(self) -> str:
        return f"race on {self.network if self.network in set(Task) else 'a teacher'}"

    @property
    def rtol(self) -> float:
        in_float32 = self.network in (Task.RESIDUAL, Task.CNN)
        return 10 * training.RTOL["float32"] if in_float32 else training.RTOL["float64"]

    def shortened(self) -> "Race":
        """The peers on JAX take long to compile, and none of their code is the package's."""
        methods = tuple(method for method in self.methods if method not in ON_JAX)
        return replace(self, methods=methods, budget=min(self.budget, 60), whole=True)

    def unavailable(self, context: Context) -> str | None:
        return missing_peers(self.methods)

    def cost(self) -> float:
        each = 3e-3
        if self.network not in set(Task):
            stack, rows = teachers.network(self.network), teachers.rows(self.network)
            each = training.gradient_seconds(stack, rows, "float64")
        return 10 * len(set(self.methods) & set(ON_JAX)) + len(self.methods) * self.budget * each

    def _enter_ours(self, method: Method, problem: Problem, target: float, clock: Clock) -> Entry:
        from secondorder.optim.objectives import cache

        def call(**options: Any) -> tuple[Result, float]:
            options |= {"method": str(method), "max_gradients": self.budget}
            return _timed(clock, problem.train, problem.build(), **options)

        cache.clear()
        once = _first_call_extra(lambda: call(max_iterations=2)[1])
        # A callback would slow the timed run, so an earlier run finds where it has to stop.
        stop = None if self.whole or target == -np.inf else lambda now: bool(now.loss <= target)
        scout, seconds = call(callback=stop)
        shown, total = scout, seconds
        if stop or scout.loss <= target:
            timed, seconds = call(max_iterations=len(_until(scout.history, target)) - 1)
            shown, total = (timed, seconds) if stop else (scout, total)
        history = shown.history.assign(seconds=shown.history["seconds"] * total / shown.seconds)
        return Entry(history, once + seconds, seconds)

    def _enter_scipy(self, method: Method, problem: Problem, target: float, clock: Clock) -> Entry:
        start = teachers.random_start(self.network, self.seed)
        gradient = peers.numpy_gradient(teachers.network(self.network), start, problem.x, problem.y)
        goal = -np.inf if self.whole else target
        history = peers.scipy_minimize(SCIPY[method], gradient, start, self.budget, goal).history
        seconds = _until(history, target)["seconds"].iloc[-1]
        return Entry(history, seconds, seconds)

    def _enter_on_jax(self, method: Method, problem: Problem, target: float, clock: Clock) -> Entry:
        from secondorder.studies.beyond import jax_peers

        steps = jax_peers.prepare(method, self.network, problem)
        short = steps, 30, -np.inf, clock
        once = _first_call_extra(lambda: _timed(clock, jax_peers.history, *short)[1])
        history = jax_peers.history(steps, self.budget, -np.inf if self.whole else target, clock)
        seconds = _until(history, target)["seconds"].iloc[-1]
        return Entry(history, once + seconds, seconds)

    def run(self, context: Context) -> Outcome:
        problem, target = tasks.problem(self.network, self.seed), -np.inf
        results, curves = {}, []
        for method in self.methods:
            enter = self._enter_ours if method in OURS else self._enter_on_jax
            # On a CPU, the processor's time does not depend on what else the machine runs.
            clock = time.process_time if device(method) == "CPU" else time.perf_counter
            entry = (self._enter_scipy if method in SCIPY else enter)(
                method, problem, target, clock
            )
            lowest = entry.history["loss"].min()
            if method == self.methods[0]:
                target = lowest
            results[str(method)] = {
                "device": device(method),
                "reached": bool(lowest <= target),
                "gradients": int(_until(entry.history, target)["gradients"].iloc[-1]),
                "first_seconds": entry.first_seconds,
                "seconds": entry.seconds,
                "loss": lowest,
            }
            curve = training.thin(entry.history, 40, "gradients", "seconds", "loss")
            curves.append(pd.DataFrame(curve).assign(method=str(method)))
        measured = {"target": target, "results": results}
        return Outcome(measured, data_hash(problem.x), pd.concat(curves).to_dict("list"))


@dataclass(frozen=True)
class AdamRun(Spec):
    """Adam on a race's problem, with its rate decaying along a cosine to zero."""

    kind = "adam"

    network: teachers.NetworkName
    seed: int
    budget: int
    rate: float
    max_iterations: int | None = None

    @property
    def method_revisions(self) -> tuple[int, ...]:
        return revisions("adam")

    def shortened(self) -> "AdamRun":
        return replace(self, max_iterations=training.VERIFIED_STEPS)

    def cost(self) -> float:
        stack = teachers.network(self.network)
        return 0.3 + self.budget * training.gradient_seconds(
            stack, teachers.rows(self.network), "float64"
        )

    def run(self, context: Context) -> Outcome:
        x, y, _, _ = teachers.problem(self.network, self.seed)
        model = training.model_for(teachers.network(self.network), "float64")
        model.set_weights(teachers.random_start(self.network, self.seed))
        adam = training.first_order("adam", self.rate, self.budget)
        wall, cpu = time.perf_counter(), time.process_time()
        limits = {"max_gradients": self.budget, "max_iterations": self.max_iterations}
        result = training.fit(model, x, y, "mse", adam, gtol=0, **limits)
        # These runs are not side by side with the others, so they count CPU time.
        busy = (time.process_time() - cpu) / (time.perf_counter() - wall)
        history = result.history.assign(seconds=result.history["seconds"] * busy)
        measured = {"loss": result.loss, "stop": result.stop.name}
        return Outcome(
            measured, data_hash(x), training.thin(history, 40, "gradients", "seconds", "loss")
        )
