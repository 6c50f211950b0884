"""Chapter 4's grid: CG in single and double precision, against RMSprop."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import product
from typing import Any

import numpy as np

import secondorder as so
from secondorder.models.dense import Stack, Weights
from secondorder.runs.spec import Context, Outcome, Spec, data_hash
from secondorder.studies import parameters as p
from secondorder.studies import training
from secondorder.studies.study import Grid

# Table 4.1's networks are "4mio". The others scale every dimension by one factor, and the width for
# two hidden layers is the one that gives as many parameters.
SIZES = {"3k": 3e3, "30k": 3e4, "300k": 3e5, "1mio": 1e6, "4mio": 4.08e6}
INPUTS, OUTPUTS, WIDTHS = 4000, 2000, {1: 680, 2: 617, 5: 510}
EXAMPLES_PER_INPUT = 0.8  # unstated; Chapters 1 and 2 use this ratio
LEAK = {2: 0.0, 4: 0.05}
PUBLISHED_BUDGET = 6000
PRECISIONS = ("float32", "float64")
BETTER = ("cg", "pcg")  # our methods, both with the Wolfe search
SUMMATIONS = ("mean", "running", "sum")
FIRST_STEPS = (1e-8, 1e-6, 1e-4, 1e-2, 1.0, 1e2, 1e4)
TOLERANCES = (0.5, 1e-2, 1e-4)
STALL_ITERATIONS = 5


def network(size: str, layers: int, d: int = 2) -> Stack:
    factor = math.sqrt(SIZES[size] / SIZES["4mio"])
    full = INPUTS, *[WIDTHS[layers]] * layers, OUTPUTS
    return Stack(tuple(round(n * factor) for n in full), bias=False, leak=LEAK[d])


def rows(stack: Stack) -> int:
    return round(EXAMPLES_PER_INPUT * stack.sizes[0])


def task(size: str, layers: int, d: int, seed: int) -> tuple[np.ndarray, np.ndarray, Weights]:
    """Inputs, targets, and a start that is drawn like the teacher."""
    stack = network(size, layers, d)
    rng = np.random.default_rng([seed, d, *stack.sizes])
    x, y = stack.examples(stack.uniform(rng, d), rng, rows(stack))
    return x, y, stack.uniform(rng, d)


def summed_error(y: Any, output: Any) -> Any:
    """Eq. 1.3's sum of squares, undivided."""
    import tensorflow as tf

    return tf.reduce_sum(tf.square(output - y))


def running_mean_error(y: Any, output: Any) -> Any:
    """The MSE with its terms added one by one, as a plain C loop would. Its gradient is exact."""
    import tensorflow as tf

    squares = tf.square(output - y)
    terms = tf.stop_gradient(tf.reshape(squares, [-1]))
    total = tf.numpy_function(lambda terms: np.cumsum(terms)[-1], [terms], squares.dtype)
    mean = tf.reduce_mean(squares)
    return tf.reshape(total, []) / terms.shape[0] + (mean - tf.stop_gradient(mean))


LOSSES = {"mean": "mse", "running": running_mean_error, "sum": summed_error}


@dataclass(frozen=True)
class PrecisionRun(Spec):
    kind = "precision"
    stable = ("initial_error", "variance")

    size: str
    layers: int
    d: int
    method: str  # "cg-brent", "rmsprop", "cg" (with the Wolfe search) or "pcg"
    dtype: str
    seed: int
    budget: int  # equivalent epochs
    max_iterations: int | None = None
    summation: str = "mean"
    first_step: float = 1.0
    tolerance: float = 0.1

    @property
    def stack(self) -> Stack:
        return network(self.size, self.layers, self.d)

    @property
    def revision(self) -> int:
        return training.REVISIONS[self.method]

    @property
    def family(self) -> str:
        return f"{self.method}, {self.dtype}, {self.summation}"

    @property
    def setup(self) -> object:
        return replace(self, seed=0, max_iterations=None)

    @property
    def rtol(self) -> float:
        return training.RTOL[self.dtype]

    @property
    def repeatable(self) -> bool:
        """The very short first steps are there to make the search compare rounding errors."""
        return self.first_step >= 1

    def shortened(self) -> "PrecisionRun":
        return replace(self, max_iterations=training.VERIFIED_STEPS)

    def cost(self) -> float:
        epochs = min(self.budget, 14 * (self.max_iterations or self.budget))
        each = training.gradient_seconds(self.stack, rows(self.stack), self.dtype)
        return 0.5 + epochs / 2 * each * (1.3 if self.method == "pcg" else 1)

    def training_options(self) -> dict[str, Any]:
        """The arguments of ``so.fit``. No gradient test applies: it would favour one precision."""
        options = {
            "loss": LOSSES[self.summation],
            "method": so.ClassicRMSprop() if self.method == "rmsprop" else self.method,
            "max_equivalent_epochs": self.budget,
            "max_iterations": self.max_iterations,
            "gtol": 0,
        }
        if self.method == "cg-brent":
            options |= {"method": "cg", "line_search": so.Brent(self.tolerance, self.first_step)}
        return options

    def run(self, context: Context) -> Outcome:
        x, y, start = task(self.size, self.layers, self.d, self.seed)
        variance = y.var(0).mean()
        model = training.model_for(self.stack, self.dtype)
        model.set_weights(start)
        result = training.fit(model, x, y, **self.training_options())
        unit = variance * (y.size if self.summation == "sum" else 1)
        history = result.history.assign(loss=result.history["loss"] / unit)

        def error(weights: Weights) -> float:
            """MSE over variance, in float64 whatever the run's precision."""
            return float(np.mean((self.stack.predict(weights, x) - y) ** 2) / variance)

        measured = {
            "initial_error": error(start),
            "error": error(model.get_weights()),
            "error_at_100": history["loss"][history["equivalent_epochs"] <= 100].iloc[-1],
            "variance": variance,
            "iterations": result.iterations,
            "equivalent_epochs": result.equivalent_epochs,
            "failed_searches": result.failed_searches,
            "stop": result.stop.name,
        }
        return Outcome(
            measured, data_hash(x), training.thin(history, 60, "equivalent_epochs", "loss")
        )


@dataclass(frozen=True)
class Parameters(p.Parameters):
    sizes: tuple[str, ...] | None = p.parameter(p.several(p.one_of(*SIZES)))
    seeds: tuple[int, ...] | None = p.parameter(p.seed_list)
    budget: int | None = p.parameter(p.whole(3))


SCALE_SIZES = {"quick": ("3k",), "book": ("30k", "300k"), "paper": ("30k", "300k", "1mio", "4mio")}
# The book's part of the two large sizes, by size and number of hidden layers.
LONG_TASKS = (("1mio", 1), ("4mio", 1), ("4mio", 5))


def _whole_runs(size: str, seeds: Sequence[int], budget: int, quick: bool) -> list[PrecisionRun]:
    """The published three methods on every task of a size, and the others where they matter."""
    every_method = SIZES[size] <= SIZES["30k"] and not quick
    runs = []
    for layers, d, seed in product((1, 5) if quick else WIDTHS, LEAK, seeds):
        for method, dtype in product(("cg-brent", "rmsprop", *BETTER), PRECISIONS):
            if method in BETTER:
                full_size = (size, d, method, dtype) == ("4mio", 2, "pcg", "float32")
                wanted = (layers, d) == (5, 4) or (layers != 2 and (every_method or full_size))
            else:
                wanted = (method, dtype) != ("rmsprop", "float64") or every_method
            if wanted:
                runs.append(PrecisionRun(size, layers, d, method, dtype, seed, budget))
    return runs


def _long_runs() -> list[PrecisionRun]:
    """The published three methods on the long tasks, and ours where d = 2."""
    return [
        run
        for size in ("1mio", "4mio")
        for run in _whole_runs(size, [0], PUBLISHED_BUDGET, quick=False)
        if (size, run.layers) in LONG_TASKS and (run.method not in BETTER or run.d == 2)
    ]


def grid(given: Parameters) -> Grid:
    sizes = sorted(given.sizes or SCALE_SIZES[given.scale], key=SIZES.__getitem__)
    budget = given.budget or (120 if given.quick else PUBLISHED_BUDGET)
    whole = []
    for size in sizes:
        small = SIZES[size] <= SIZES["30k"]
        seeds = given.seeds or range(5 if small and not given.quick else 1)
        whole += _whole_runs(size, seeds, budget, given.quick)
    if given.scale == "book" and not given.overrides:  # a changed setting must not cost hours
        whole += _long_runs()
    main = [run for run in whole if run.method not in BETTER]
    better = [run for run in whole if run.method in BETTER]

    # The first five iterations of the five-layer tasks, where the dissertation's float32 CG stalls.
    seed = (given.seeds or [0])[0]
    base = PrecisionRun(sizes[0], 5, 2, "cg-brent", "float32", seed, budget, STALL_ITERATIONS)
    if given.quick:
        variants: list[dict[str, Any]] = [{"first_step": 1e-8}, {}, {"summation": "running"}]
    else:
        variants = [
            *({"summation": s, "first_step": t} for s, t in product(SUMMATIONS, FIRST_STEPS)),
            *({"dtype": "float64", "first_step": t} for t in FIRST_STEPS),
            *({"tolerance": t} for t in TOLERANCES),
        ]
    stall = [
        replace(base, d=d, **variant)
        for d, variant in product([2] if given.quick else LEAK, variants)
    ]
    full_size = not given.quick and given.sizes is None
    opening = [
        replace(base, size="4mio" if full_size else sizes[-1], d=d, summation=s)
        for d, s in product([2] if given.quick else LEAK, ("mean", "running"))
    ]
    return {"main": main, "better": better, "stall": stall, "opening": opening}
