"""A shallow and a deep network of equal size on a reader's table, beside a linear baseline.

SciPy, scikit-learn and Keras are imported where they are used, so that a file which cannot be read
is refused at once.
"""

from __future__ import annotations

import functools
import sys
from collections.abc import Callable
from dataclasses import dataclass
from typing import TYPE_CHECKING, TextIO

import numpy as np
import pandas as pd
from tqdm import tqdm

from secondorder.compare.features import Problem
from secondorder.models.dense import Stack, equal_size, perceptron, restart

if TYPE_CHECKING:
    import keras

METHODS = ("pcg", "lbfgs", "adam", "rmsprop")
RATE = 0.01  # for Adam and RMSprop, whose default of 0.001 is meant for mini-batches
BUDGET = 300
DEPTH = 3
WANTED_Q = 4
# Guesses at what a run spends beside its arithmetic: once, and for each gradient.
_START_SECONDS, _STEP_SECONDS = 0.5, 0.003


@dataclass(frozen=True)
class Model:
    """A model at one moment of its training, with its mean loss on each part of the rows."""

    predict: Callable[[np.ndarray], np.ndarray]
    scores: dict[str, float]
    gradients: int = 0


@dataclass(frozen=True)
class Comparison:
    problem: Problem
    table: pd.DataFrame  # a row for each network and method, and one for the baseline
    curves: pd.DataFrame
    # The loss on each held-out row, of the chosen "linear", "shallow" and "deep" model.
    losses: pd.DataFrame

    @property
    def unit(self) -> str:
        return "cross-entropy" if self.problem.classes else "MSE / variance"


def shapes(problem: Problem) -> dict[str, tuple[int, ...]]:
    """Layer sizes near Q = 4. The deep network is never narrower than its output, up to 32."""
    x, y = problem.parts["train"]
    inputs, outputs = x.shape[1], len(problem.classes) or y.shape[1]
    width = equal_size(inputs, outputs, DEPTH, outputs * len(x) // WANTED_Q)[1]
    deep = inputs, *[min(max(width, outputs, 4), 32)] * DEPTH, outputs
    return {"shallow": equal_size(inputs, outputs, 1, Stack(deep).parameters), "deep": deep}


def estimated_seconds(problem: Problem, budget: int, methods: tuple[str, ...] = METHODS) -> float:
    from secondorder.studies.training import gradient_seconds

    rows = len(problem.parts["train"][0])
    each = (gradient_seconds(Stack(sizes), rows, "float64") for sizes in shapes(problem).values())
    passes = 2 * (budget + min(budget, 50))  # with the line searches, and the scoring on the way
    return len(methods) * sum(_START_SECONDS + budget * _STEP_SECONDS + passes * s for s in each)


def _row_losses(problem: Problem, predict: Callable[..., np.ndarray], part: str) -> np.ndarray:
    from scipy.special import log_softmax

    x, y = problem.parts[part]
    if problem.classes:
        return -log_softmax(predict(x), axis=1)[np.arange(len(y)), y]
    return np.mean((predict(x) - y) ** 2, axis=1)


def _scored(problem: Problem, predict: Callable[..., np.ndarray], gradients: int = 0) -> Model:
    scores = {part: float(_row_losses(problem, predict, part).mean()) for part in problem.parts}
    if problem.classes:
        x, y = problem.parts["test"]
        scores["accuracy"] = float(np.mean(predict(x).argmax(1) == y))
    return Model(predict, scores, gradients)


def _best(models: list[Model]) -> Model:
    """Every choice is made on the validation rows, so the held-out rows judge without bias."""
    return min(models, key=lambda model: np.nan_to_num(model.scores["validation"], nan=np.inf))


def _linear(problem: Problem, penalty: float) -> Model:
    """Ridge or logistic regression."""
    from sklearn.linear_model import LogisticRegression, Ridge

    if not problem.classes:
        ridge = Ridge(penalty).fit(*problem.parts["train"])
        return _scored(problem, lambda x: ridge.predict(x).reshape(len(x), -1))
    logistic = LogisticRegression(C=1 / penalty, max_iter=2000).fit(*problem.parts["train"])

    def logits(x: np.ndarray) -> np.ndarray:
        shares = np.zeros((len(x), len(problem.classes)))
        shares[:, logistic.classes_] = logistic.predict_proba(x)
        return np.log(shares + 1e-9)  # a class may be absent from the training rows

    return _scored(problem, logits)


def _optimise(
    problem: Problem, model: keras.Model, method: str, budget: int, watch: Callable[[int], None]
) -> int:
    """Train the model, tell ``watch`` the gradients spent after each step, and return their sum."""
    import keras

    from secondorder.studies import training

    x, y = problem.parts["train"]
    loss = training.cross_entropy() if problem.classes else "mse"
    optimizers = {"adam": keras.optimizers.Adam, "rmsprop": keras.optimizers.RMSprop}
    if method not in optimizers:
        options = {"max_gradients": budget, "gtol": None, "jit_compile": "auto"}
        return training.fit(
            model, x, y, loss, method, callback=lambda now: watch(now.gradients), **options
        ).gradients
    # Keras takes the same steps as `fit`, and is quicker about pausing after each of them.
    model.compile(optimizers[method](RATE), loss, jit_compile=False)
    batch = keras.ops.convert_to_tensor(x), keras.ops.convert_to_tensor(y)
    for step in range(1, budget + 1):
        model.train_on_batch(*batch)
        watch(step)
    return budget


def _train(
    problem: Problem, model: keras.Model, stack: Stack, method: str, budget: int, bar: tqdm
) -> list[Model]:
    """The network at its start, after every tenth more gradients, and at its end."""

    def look(gradients: int) -> Model:
        return _scored(problem, functools.partial(stack.predict, model.get_weights()), gradients)

    def watch(gradients: int) -> None:
        bar.update(before + gradients - bar.n)
        if gradients > 1.1 * seen[-1].gradients:
            seen.append(look(gradients))

    seen, before = [look(0)], bar.n
    spent = _optimise(problem, model, method, budget, watch)
    bar.update(before + budget - bar.n)
    return seen + [look(spent)] * (spent > seen[-1].gradients)


def _row(problem: Problem, stack: Stack, best: Model, last: Model) -> dict[str, float]:
    x, y = problem.parts["test"]
    if problem.classes:
        tangible = {"held-out accuracy": best.scores["accuracy"]}
    else:
        largest = problem.spread.max()  # taken out, so that squares cannot overflow
        errors = (best.predict(x) - y) * (problem.spread / largest)
        tangible = {"held-out RMSE": largest * np.sqrt(np.mean(errors**2))}
    return {
        "parameters": stack.parameters,
        "Q": stack.sizes[-1] * len(problem.parts["train"][0]) / stack.parameters,
        "training": best.scores["train"],
        "held-out": best.scores["test"],
        **tangible,
        "final training": last.scores["train"],
        "final held-out": last.scores["test"],
        "validation": best.scores["validation"],
    }


def compare(
    problem: Problem,
    seed: int,
    budget: int,
    methods: tuple[str, ...] = METHODS,
    console: TextIO | None = sys.__stderr__,
) -> Comparison:
    """Train each network with each method, and show a progress bar on ``console``."""
    from secondorder.report.style import NAMES

    sizes = shapes(problem)
    stacks = {"linear": Stack((sizes["deep"][0], sizes["deep"][-1]))}
    stacks |= {network: Stack(shape) for network, shape in sizes.items()}
    with tqdm(
        total=len(sizes) * len(methods) * budget,
        file=console,
        desc="Fitting the linear baseline",
        bar_format="{desc} {percentage:3.0f}%|{bar}| {elapsed}<{remaining}",
        mininterval=0.2 if console and console.isatty() else 10,
        miniters=0,
        smoothing=0,
    ) as bar:
        linear = _best([_linear(problem, penalty) for penalty in (0.1, 1, 10, 100)])
        runs = {("linear", "logistic" if problem.classes else "ridge"): [linear]}
        for network, shape in sizes.items():
            model = perceptron(shape, "tanh", seed, dtype="float64")
            for method in methods:
                bar.set_description_str(f"Training the {network} network with {NAMES[method]}")
                restart(model, "tanh", seed)
                runs[network, method] = _train(problem, model, stacks[network], method, budget, bar)
    chosen = {
        network: _best([_best(seen) for (name, _), seen in runs.items() if name == network])
        for network in stacks
    }
    table = pd.DataFrame(
        {"network": network, "method": NAMES.get(method, method)}
        | _row(problem, stacks[network], _best(seen), seen[-1])
        | {"chosen": _best(seen) is chosen[network]}
        for (network, method), seen in runs.items()
    )
    curves = pd.DataFrame(
        {"gradients": model.gradients, **model.scores, "network": network, "method": method}
        for (network, method), seen in runs.items()
        for model in seen
        if network in sizes
    )
    losses = {name: _row_losses(problem, model.predict, "test") for name, model in chosen.items()}
    return Comparison(problem, table, curves, pd.DataFrame(losses))
