"""Chapter 4's runs: a teacher task in one precision, and the first trial step on such a task."""

import math
from dataclasses import replace
from enum import StrEnum
from typing import Any

import numpy as np
from pydantic.dataclasses import dataclass
from scipy.linalg import eigvalsh_tridiagonal

import secondorder as so
from secondorder.models.dense import Stack, Weights
from secondorder.optim.ops import Tensor, tf
from secondorder.runs.spec import Context, Outcome, Spec, data_hash
from secondorder.studies import peers, training
from secondorder.studies.methods import Method, revisions


class Size(StrEnum):
    """The number of parameters, in the dissertation's names."""

    TINY = "3k"
    SMALL = "30k"
    MEDIUM = "300k"
    LARGE = "1mio"
    PUBLISHED = "4mio"


class Precision(StrEnum):
    SINGLE = "float32"
    DOUBLE = "float64"


class Summation(StrEnum):
    """How the squared errors become one loss."""

    MEAN = "mean"
    RUNNING = "running"
    SUM = "sum"
    HALF = "half"  # the mean, cut to the digits of float16


# Table 4.1's networks are "4mio". The others scale every dimension by one factor, and the width for
# two hidden layers is the one that gives as many parameters.
SIZES: dict[str, float] = dict(zip(Size, (3e3, 3e4, 3e5, 1e6, 4.08e6), strict=True))
INPUTS, OUTPUTS, WIDTHS = 4000, 2000, {1: 680, 2: 617, 5: 510}
EXAMPLES_PER_INPUT = 0.8  # unstated; Chapters 1 and 2 use this ratio
LEAK = {2: 0.0, 4: 0.05}
LANCZOS_STEPS = 300  # a fixed number, since eigenvalues near zero would never pass a relative test


def network(size: str, layers: int, d: int = 2) -> Stack:
    factor = math.sqrt(SIZES[size] / SIZES["4mio"])
    full = INPUTS, *[WIDTHS[layers]] * layers, OUTPUTS
    return Stack(tuple(round(n * factor) for n in full), bias=False, leak=LEAK[d])


def rows(stack: Stack, examples_per_input: float | None = None) -> int:
    return max(round((examples_per_input or EXAMPLES_PER_INPUT) * stack.sizes[0]), 2)


def task(
    size: str,
    layers: int,
    d: int,
    seed: int,
    start_scale: float | None = None,
    examples_per_input: float | None = None,
    distance: float | None = None,
) -> tuple[np.ndarray, np.ndarray, Weights]:
    """Inputs, targets and a start, whose weights are within ±start_scale/sqrt(N).

    By default the start is drawn like the teacher, whose scale is d.
    """
    stack = network(size, layers, d)
    rng = np.random.default_rng([seed, d, *stack.sizes])
    teacher = stack.uniform(rng, d)
    x, y = stack.examples(teacher, rng, rows(stack, examples_per_input))
    start = stack.uniform(rng, start_scale or d)
    if distance:
        start = [true + distance * drawn for true, drawn in zip(teacher, start, strict=True)]
    return x, y, start


def gradient(stack: Stack, weights: Weights, x: np.ndarray, y: np.ndarray) -> Weights:
    """The gradient of the MSE, in float64."""
    loss_and_gradient = peers.bridged_gradient(training.model_for(stack, "float64"), weights, x, y)
    return peers.unflatten(loss_and_gradient(peers.flatten(weights))[1], weights)


def extreme_eigenvalues(
    stack: Stack, weights: Weights, x: np.ndarray, y: np.ndarray
) -> tuple[float, float]:
    """The least and the largest eigenvalue of the MSE's Hessian, by Lanczos' method.

    Both estimates lie inside the spectrum, so a negative one proves that the point is no minimum.
    """
    loss_and_gradient = peers.bridged_gradient(training.model_for(stack, "float64"), weights, x, y)
    point = peers.flatten(weights)

    def product(vector: np.ndarray) -> np.ndarray:
        up, down = (loss_and_gradient(point + h * vector)[1] for h in (1e-5, -1e-5))
        return (up - down) / 2e-5

    before, now = 0 * point, np.ones(len(point)) / len(point) ** 0.5
    diagonal, beside = [], [0.0]
    for _ in range(LANCZOS_STEPS):
        image = product(now) - beside[-1] * before
        diagonal.append(image @ now)
        beside.append(float(np.linalg.norm(image := image - diagonal[-1] * now)))
        before, now = now, image / beside[-1]
    values = eigvalsh_tridiagonal(diagonal, beside[1:-1])
    return values[0], values[-1]


def summed_error(y: Tensor, output: Tensor) -> Tensor:
    """Eq. 1.3's sum of squares, undivided."""
    return tf.reduce_sum(tf.square(output - y))


def running_mean_error(y: Tensor, output: Tensor) -> Tensor:
    """The MSE with its terms added one by one, as a plain C loop would. Its gradient is exact."""
    squares = tf.square(output - y)
    terms = tf.stop_gradient(tf.reshape(squares, [-1]))
    total = tf.numpy_function(lambda terms: np.cumsum(terms)[-1], [terms], squares.dtype)
    mean = tf.reduce_mean(squares)
    return tf.reshape(total, []) / terms.shape[0] + (mean - tf.stop_gradient(mean))


def half_precision_error(y: Tensor, output: Tensor) -> Tensor:
    """A float32 MSE, cut to the 11 significant bits of float16. Its gradient is exact."""
    mean = tf.reduce_mean(tf.square(output - y))
    bits = tf.bitcast(tf.stop_gradient(mean), tf.int32)  # XLA would optimise two casts away
    cut = tf.bitcast(tf.bitwise.bitwise_and(bits, -(2**13)), tf.float32)
    return cut + (mean - tf.stop_gradient(mean))


LOSSES = {
    Summation.MEAN: "mse",
    Summation.RUNNING: running_mean_error,
    Summation.SUM: summed_error,
    Summation.HALF: half_precision_error,
}


@dataclass(frozen=True)
class PrecisionRun(Spec):
    kind = "precision"
    untrained_measurements = ("initial_error", "variance")

    size: Size
    layers: int
    d: int
    method: Method
    dtype: Precision
    seed: int
    budget: int  # equivalent epochs
    max_iterations: int | None = None
    summation: Summation = Summation.MEAN
    first_step: float | None = 1.0  # None scales it to the direction
    tolerance: float = 0.1
    start_scale: float | None = None
    examples_per_input: float | None = None
    rate: float | None = None
    decay_steps: int | None = None
    distance: float | None = None  # start at the teacher, plus this share of a random start
    hessian: bool | None = None  # also measure its extreme eigenvalues at the end

    def __post_init__(self) -> None:
        self.unset_defaults(start_scale=self.d, examples_per_input=EXAMPLES_PER_INPUT)

    @property
    def stack(self) -> Stack:
        return network(self.size, self.layers, self.d)

    @property
    def method_revisions(self) -> tuple[int, ...]:
        return revisions(Method.UNLIMITED_PCG if self.method == "pcg" else self.method)

    @property
    def verification_group(self) -> str:
        if self.decay_steps:
            return f"{self.method}, decaying rate"
        search = self.summation if self.first_step else "scaled first step"
        return f"{self.method}, {self.dtype}, {search}"

    @property
    def rtol(self) -> float:
        return training.RTOL[self.dtype]

    @property
    def repeatable(self) -> bool:
        """Short first steps and small starts are there to make the search compare rounding."""
        rounds = min(self.first_step or 1, self.start_scale or 1) < 1
        return not rounds and self.summation is not Summation.HALF

    def shortened(self) -> "PrecisionRun":
        return replace(self, max_iterations=training.VERIFIED_STEPS, hessian=None)

    def cost(self) -> float:
        epochs = min(self.budget, 14 * (self.max_iterations or self.budget))
        examples = rows(self.stack, self.examples_per_input)
        each = training.gradient_seconds(self.stack, examples, self.dtype)
        return 0.5 + epochs / 2 * each * (1.3 if self.method == "pcg" else 1)

    def training_options(self) -> dict[str, Any]:
        """The arguments of ``so.fit``. No gradient test applies: it would favour one precision."""
        options = {
            "loss": LOSSES[self.summation],
            "method": str(self.method),
            "max_equivalent_epochs": self.budget,
            "max_iterations": self.max_iterations,
            "gtol": 0,
            "jit_compile": "auto" if self.size is Size.TINY else True,  # too small to repay XLA
        }
        if self.method in training.FIRST_ORDER:
            options["method"] = training.first_order(self.method, self.rate, self.decay_steps)
        if self.method == "pcg":
            options["method"] = so.PCG(max_move=None)  # no limit, as for the other methods here
        if self.method == "cg-brent":
            options |= {"method": "cg", "line_search": so.Brent(self.tolerance, self.first_step)}
        return options

    def run(self, context: Context) -> Outcome:
        open_settings = self.start_scale, self.examples_per_input, self.distance
        x, y, start = task(self.size, self.layers, self.d, self.seed, *open_settings)
        variance = y.var(0).mean()
        model = training.model_for(self.stack, str(self.dtype))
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
        if self.hessian:
            ends = extreme_eigenvalues(self.stack, model.get_weights(), x, y)
            measured["least_eigenvalue"], measured["largest_eigenvalue"] = np.divide(ends, variance)
        return Outcome(
            measured, data_hash(x), training.thin(history, 60, "equivalent_epochs", "loss")
        )


@dataclass(frozen=True)
class FirstTrial(Spec):
    """How much the first trial step of Brent's search, one times the gradient, lowers the loss."""

    kind = "first-trial"
    untrained_measurements = ("decrease",)

    size: Size
    layers: int
    d: int
    seed: int
    start_scale: float | None = None
    examples_per_input: float | None = None

    @classmethod
    def of(cls, run: PrecisionRun) -> "FirstTrial":
        return cls(run.size, run.layers, run.d, run.seed, run.start_scale, run.examples_per_input)

    @property
    def rtol(self) -> float:
        return 1e-3

    def cost(self) -> float:
        return 0.1 + (SIZES[self.size] / 1e6) ** 1.5

    def run(self, context: Context) -> Outcome:
        stack = network(self.size, self.layers, self.d)
        open_settings = self.start_scale, self.examples_per_input
        x, y, start = task(self.size, self.layers, self.d, self.seed, *open_settings)
        trial = [w - g for w, g in zip(start, gradient(stack, start, x, y), strict=True)]
        before, after = (stack.predict(weights, x) for weights in (start, trial))
        # As a product, the difference of the two losses keeps its digits however small it is.
        decrease = np.mean((before - after) * (before + after - 2 * y)) / np.mean((before - y) ** 2)
        return Outcome({"decrease": decrease}, data_hash(x))
