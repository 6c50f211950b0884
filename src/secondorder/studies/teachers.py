"""The runs of Chapters 1 and 2: a student network fits what a random teacher network outputs."""

from dataclasses import replace
from enum import StrEnum
from typing import TYPE_CHECKING, Annotated, Any

import numpy as np
import pandas as pd
from pydantic import Field
from pydantic.dataclasses import dataclass

import secondorder as so
from secondorder.models.dense import Activation, Stack, Weights, equal_size
from secondorder.optim.regression import rank_floor
from secondorder.runs.spec import Context, Outcome, Spec, data_hash
from secondorder.studies import parameters as p
from secondorder.studies import peers, training
from secondorder.studies.methods import REGISTERED, Method, revisions

if TYPE_CHECKING:
    import keras

# Inputs, outputs, examples, and the hidden width at each depth. A to C are Table 1.1's classes.
# F is ours: more examples than inputs, and every layer wider than the output.
CLASSES = {
    "A": (100, 50, 80, {1: 20, 3: 16, 5: 14}),
    "B": (300, 150, 240, {1: 60, 3: 49, 5: 43}),
    "C": (1000, 500, 800, {1: 200, 3: 164, 5: 144}),
    "F": (30, 10, 1500, {1: 73, 3: 29, 5: 22}),
}
PUBLISHED_CLASSES = ("A", "B", "C")
METHODS = (Method.SGD, Method.ADADELTA, Method.RMSPROP, Method.CG)
CHOOSABLE = (Method.SGD, Method.ADADELTA, Method.RMSPROP, Method.ADAM, *REGISTERED)
PUBLISHED_BUDGET = 2000
COMPILED_FROM = 100  # steps. Compiling would take most of a shorter run's time.
NetworkName = Annotated[str, Field(pattern=f"^[{''.join(CLASSES)}][135]w?$")]


class Start(StrEnum):
    RANDOM = "random"
    SVD = "svd"
    RESCALED = "rescaled"
    REDUCED_RANK = "reduced-rank"
    LAYERWISE = "layerwise"


class Generator(StrEnum):
    """How the weights of teacher and student are drawn."""

    GLOROT = "glorot"
    EQUATION = "eq-1.4"


class Settings(StrEnum):
    """The first-order optimisers' settings: those that give the printed tables, or today's."""

    RECOVERED = "recovered"
    KERAS = "keras"


class Stopping(StrEnum):
    """What ends a run, where it is not the dissertation's rule of iterations and gradient test."""

    GRADIENTS = "gradients"  # the budget counts gradients, and nothing else ends the run


# The arguments of ``so.svd_initialize`` for each start.
SVD_OPTIONS: dict[Start, dict[str, Any]] = {
    Start.SVD: {},
    Start.RESCALED: {"scale": 0.01},
    Start.REDUCED_RANK: {"scale": 0.01, "reduced_rank": True},
    Start.LAYERWISE: {"refine": 100},
}


def network(name: str, width: int | None = None, activation: Activation | None = None) -> Stack:
    """``B3`` is class B with three hidden layers; ``B3w`` makes them as wide as B1's.

    ``width`` replaces that of the shallow network, and the deep ones get as many parameters.
    """
    inputs, outputs, _, widths = CLASSES[name[0]]
    depth = int(name[1])
    if width and width != widths[1]:
        parameters = Stack((inputs, width, outputs)).parameters
        widths = {depth: equal_size(inputs, outputs, depth, parameters)[1], 1: width}
    sizes = inputs, *[widths[1 if name.endswith("w") else depth]] * depth, outputs
    return Stack(sizes, activation=activation or Activation.TANH)


def rows(name: str) -> int:
    return CLASSES[name[0]][2]


def _draw(stack: Stack, generator: str, *seed: int) -> tuple[Weights, np.random.Generator]:
    rng = np.random.default_rng([*seed, *stack.sizes])
    # Eq. 1.4 leaves its factor w_f open; 1 is our reading.
    return stack.glorot(rng) if generator == "glorot" else stack.uniform(rng, 1.0), rng


def problem(
    teacher: str,
    seed: int,
    generator: str = "glorot",
    stack: Stack | None = None,
    examples: int | None = None,
    noise: float | None = None,
) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray]:
    """Training inputs and targets, and as many held-out ones.

    ``stack`` and ``examples`` replace the teacher's own. ``noise`` is the standard deviation of a
    Gaussian noise on all targets, as a share of theirs.
    """
    stack = stack or network(teacher)
    weights, rng = _draw(stack, generator, seed, 0)
    (x, y), (new_x, new_y) = (stack.examples(weights, rng, examples or rows(teacher)) for _ in "ab")
    if noise:
        deviation = noise * np.sqrt(y.var(0).mean())
        y, new_y = (rng.normal(clean, deviation) for clean in (y, new_y))
    return x, y, new_x, new_y


def random_start(student: str, seed: int) -> Weights:
    """The weights from which a student starts on this seed."""
    return _draw(network(student), Generator.GLOROT, seed, 1)[0]


@dataclass(frozen=True)
class TeacherRun(Spec):
    kind = "teacher"
    untrained_measurements = ("initial_loss", "variance", "rank_floor")

    student: NetworkName
    teacher: NetworkName
    method: Method
    budget: int  # iterations
    seed: int
    start: Start = Start.RANDOM
    repeat: int = 0  # which random start
    generator: Generator = Generator.GLOROT
    settings: Settings = Settings.RECOVERED
    stopping: Stopping | None = None
    activation: Activation | None = None
    width: int | None = None
    examples: int | None = None
    noise: float | None = None
    rate: float | None = None
    decay_steps: int | None = None

    def __post_init__(self) -> None:
        *_, examples, widths = CLASSES[self.student[0]]
        self.unset_defaults(activation=Activation.TANH, width=widths[1], examples=examples, noise=0)
        if self.method not in training.FIRST_ORDER or self.settings is Settings.KERAS:
            self.unset_defaults(rate=self.rate)

    @property
    def stack(self) -> Stack:
        return network(self.student, self.width, self.activation)

    def data(self) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray]:
        stack = network(self.teacher, self.width, self.activation)
        return problem(self.teacher, self.seed, self.generator, stack, self.examples, self.noise)

    @property
    def dtype(self) -> str:
        return "float32" if self.method in training.FIRST_ORDER else "float64"

    @property
    def method_revisions(self) -> tuple[int, ...]:
        if self.start is Start.LAYERWISE:  # which CG refines
            return revisions(self.method, Method.CG)
        return revisions(self.method)

    @property
    def verification_group(self) -> str:
        if self.start != "random":
            return f"{self.start} start"
        if self.decay_steps:
            return f"{self.method}, decaying rate"
        return f"{self.method}, {self.generator} weights, {self.settings} settings" + (
            ", no gradient test" if self.stopping else ""
        )

    @property
    def rtol(self) -> float:
        # The layerwise start is itself the end of some hundred CG steps, which drift.
        return 0.2 if self.start == "layerwise" else training.RTOL[self.dtype]

    def shortened(self) -> "TeacherRun":
        # A search that a small budget of gradients cuts short would end elsewhere.
        steps = training.VERIFIED_STEPS * (10 if self.stopping else 1)
        return replace(self, budget=min(self.budget, steps))

    def cost(self) -> float:
        stops_early = self.method == "cg" and self.student[0] != "F" and not self.stopping
        each = training.gradient_seconds(
            self.stack, self.examples or rows(self.student), self.dtype
        )
        refining = 8 if self.start == "layerwise" else 0
        return 0.3 + self.budget / (3 if stops_early else 1) * each + refining

    def _start(self, model: "keras.Model", x: np.ndarray, y: np.ndarray) -> None:
        weights = _draw(self.stack, self.generator, self.seed, 1 + self.repeat)[0]
        if self.start != "random":
            # ReLU has no linear range around zero, so it gets the start that tanh would.
            tanh = training.model_for(replace(self.stack, activation=Activation.TANH), self.dtype)
            twin = tanh if self.activation is Activation.RELU else model
            twin.set_weights(weights)
            so.svd_initialize(twin, x, y, **SVD_OPTIONS[self.start])
            weights = twin.get_weights()
        model.set_weights(weights)

    def _train(
        self, model: "keras.Model", x: np.ndarray, y: np.ndarray
    ) -> tuple[pd.DataFrame, str]:
        if self.method == "scipy-cg":
            start = model.get_weights()
            gradient = (
                peers.bridged_gradient(model, start, x, y)
                if self.activation
                else peers.numpy_gradient(self.stack, start, x, y)
            )
            found = peers.scipy_minimize("CG", gradient, start, gtol=1e-5, maxiter=self.budget)
            model.set_weights(peers.unflatten(found.x, start))
            return found.history, "BUDGET" if len(found.history) > self.budget else "CONVERGED"
        first_order, method = self.method in training.FIRST_ORDER, str(self.method)
        if first_order and self.settings is Settings.RECOVERED:
            method = training.first_order(self.method, self.rate, self.decay_steps)
        limit = {"max_gradients" if self.stopping else "max_iterations": self.budget}
        gtol = 0 if first_order or self.stopping else 1e-5
        engine = True if self.budget >= COMPILED_FROM else "auto"
        result = training.fit(model, x, y, "mse", method, gtol=gtol, jit_compile=engine, **limit)
        return result.history, result.stop.name

    def run(self, context: Context) -> Outcome:
        x, y, new_x, new_y = self.data()
        stack = self.stack
        model = training.model_for(stack, self.dtype)
        self._start(model, x, y)

        def error(x: np.ndarray, y: np.ndarray) -> float:
            return float(np.mean((stack.predict(model.get_weights(), x) - y) ** 2))

        measured: dict[str, object] = {"initial_loss": error(x, y), "gradients": 0, "iterations": 0}
        curve = {}
        if self.method != "none":
            history, stop = self._train(model, x, y)
            curve = training.thin(history, 60 if self.stopping else 24, "gradients", "loss")
            measured |= {
                "gradients": curve["gradients"][-1],
                "iterations": len(history) - 1,
                "stop": stop,
            }
        measured |= {
            "loss": error(x, y),
            "held_out_loss": error(new_x, new_y),
            "variance": y.var(0).mean(),
            "rank_floor": round(rank_floor(y, stack.sizes[-2]), 15),
        }
        return Outcome(measured, data_hash(x), curve)


class TeacherParameters(p.Parameters):
    """The parameters of Chapters 1 and 2."""

    VARIATIONS = ("activation", "width", "examples", "noise", "methods", "rate")

    sizes: p.Several[Annotated[str, p.one_of(*PUBLISHED_CLASSES)]] | None = None
    seeds: p.Seeds | None = None
    budget: p.Whole | None = None
    activation: Annotated[Activation, p.one_of(*Activation)] | None = None
    width: Annotated[p.Whole, Field(le=4000)] | None = None
    examples: Annotated[p.Whole, Field(ge=2, le=100_000)] | None = None
    noise: Annotated[float, Field(ge=0, le=100)] | None = None
    methods: p.Several[Annotated[Method, p.one_of(*CHOOSABLE)]] | None = None
    rate: p.Positive | None = None

    def vary(self, run: TeacherRun) -> TeacherRun:
        """The run under this variation. A control keeps the setting that it is about."""
        own = {"methods", *run.fields(), *(("width", "examples") if run.student[0] == "F" else ())}
        changes: dict[str, Any] = {n: v for n, v in self.variation.items() if n not in own}
        return replace(run, **changes)

    @property
    def classes(self) -> list[str]:
        return sorted(self.sizes or (["A"] if self.quick else PUBLISHED_CLASSES))

    @property
    def focus(self) -> str:
        """The class of the detailed table and the controls: B as published, if it is run."""
        return "B" if "B" in self.classes else self.classes[0]

    @property
    def steps(self) -> int:
        return self.budget or (20 if self.quick else PUBLISHED_BUDGET)
