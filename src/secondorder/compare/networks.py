"""A shallow and a deep network of equal size on a reader's table, beside a linear baseline."""

import functools
import itertools
import sys
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, TextIO

import numpy as np
import pandas as pd
from sklearn.linear_model import LogisticRegression, Ridge
from tqdm import tqdm

import secondorder as so
from secondorder.compare.features import Prepared
from secondorder.models.dense import Stack, equal_size, perceptron
from secondorder.report.style import NAMES
from secondorder.studies import training

METHODS = ("pcg", "lbfgs", "adam", "rmsprop")
RATE = 0.01  # for Adam and RMSprop, whose default of 0.001 is meant for mini-batches
DEPTH = 3
WANTED_Q = 4


@dataclass(frozen=True)
class Fits:
    problem: Prepared
    table: pd.DataFrame  # a row for each network and method, and one for the baseline
    curves: pd.DataFrame
    # The loss on each different held-out row, of the chosen "linear", "shallow" and "deep" model.
    losses: pd.DataFrame


def shapes(problem: Prepared) -> dict[str, tuple[int, ...]]:
    """Layer sizes near Q = 4. The deep network is never narrower than its output, up to 32."""
    x, y = problem.parts["train"]
    inputs, outputs = x.shape[1], len(problem.classes) or y.shape[1]
    width = equal_size(inputs, outputs, DEPTH, outputs * len(x) // WANTED_Q)[1]
    deep = inputs, *[min(max(width, outputs, 4), 32)] * DEPTH, outputs
    return {"shallow": equal_size(inputs, outputs, 1, Stack(deep).parameters), "deep": deep}


def _snapshot(problem: Prepared, predict: Callable, gradients: int = 0) -> dict[str, object]:
    """A model at one moment of its training, with its mean loss on each part of the rows."""
    scores = training.scores(problem.parts, predict, bool(problem.classes))
    return {"gradients": gradients, **scores, "predict": predict}


def _linear(problem: Prepared, penalty: float) -> Callable[[np.ndarray], np.ndarray]:
    """Ridge or logistic regression."""
    if not problem.classes:
        ridge = Ridge(penalty).fit(*problem.parts["train"])
        return lambda x: ridge.predict(x).reshape(len(x), -1)
    logistic = LogisticRegression(C=1 / penalty, max_iter=2000).fit(*problem.parts["train"])
    columns = np.eye(len(problem.classes))[logistic.classes_]  # The training rows may lack a class.
    return lambda x: np.log(logistic.predict_proba(x) @ columns + 1e-9)


def _train(problem: Prepared, stack: Stack, method: str, seed: int, bar: tqdm) -> pd.DataFrame:
    """The network at its start, after every tenth more gradients, and at its end."""
    model = perceptron(stack.sizes, "tanh", seed, dtype="float64")
    seen: dict[int, dict[str, object]] = {}

    def watch(gradients: int, always: bool = False) -> None:
        bar.update(gradients - bar.n)
        if always or gradients > 1.1 * max(seen):
            predict = functools.partial(stack.predict, model.get_weights())
            seen[gradients] = _snapshot(problem, predict, gradients)

    watch(0, always=True)
    x, y = problem.parts["train"]
    loss = training.cross_entropy() if problem.classes else "mse"
    if method in ("adam", "rmsprop"):  # Keras takes the same steps, and pauses more quickly.
        model.compile(training.first_order(method, RATE), loss, jit_compile=False)
        for step in range(1, bar.total + 1):
            model.train_on_batch(x, y)
            watch(step, always=step == bar.total)
    else:
        options: dict[str, Any] = {"max_gradients": bar.total, "gtol": None, "progress": False}
        result = so.fit(model, x, y, loss, method, callback=lambda p: watch(p.gradients), **options)
        watch(result.gradients, always=True)
    return pd.DataFrame(seen.values())


def _row(problem: Prepared, stack: Stack, run: pd.DataFrame) -> dict[str, object]:
    """A run at its best. The validation rows choose, so the held-out rows judge without bias."""
    best, last = run.loc[run["validation"].idxmin()], run.iloc[-1]
    if problem.classes:
        tangible = {"held-out accuracy": best["accuracy"]}
    else:
        x, y = problem.parts["test"]
        errors = (best["predict"](x) - y) * problem.spread
        tangible = {"held-out RMSE": np.hypot.reduce(errors.ravel()) / np.sqrt(errors.size)}
    return {
        "parameters": stack.parameters,
        "Q": stack.sizes[-1] * len(problem.parts["train"][0]) / stack.parameters,
        "training": best["train"],
        "held-out": best["test"],
        **tangible,
        "final training": last["train"],
        "final held-out": last["test"],
        "validation": best["validation"],
        "predict": best["predict"],
    }


def _held_out_losses(problem: Prepared, predict: Callable) -> np.ndarray:
    """Equal rows are one observation, which is weighted by their number."""
    x, y = problem.parts["test"]
    _, rows, copies = np.unique(problem.groups, return_index=True, return_counts=True)
    parts = {str(row): (x[[row]], y[[row]]) for row in rows}
    losses = training.scores(parts, predict, bool(problem.classes))
    return np.array(list(losses.values())) * copies / copies.mean()


def compare(
    problem: Prepared,
    seed: int,
    budget: int,
    methods: tuple[str, ...] = METHODS,
    console: TextIO | None = sys.__stderr__,
) -> Fits:
    """Train each network with each method, and show the progress on ``console``."""
    stacks = {network: Stack(sizes) for network, sizes in shapes(problem).items()}
    line = Stack((stacks["deep"].sizes[0], stacks["deep"].sizes[-1]))
    fits = pd.DataFrame(_snapshot(problem, _linear(problem, p)) for p in (0.1, 1, 10, 100))
    baseline = {"network": "linear", "method": "logistic" if problem.classes else "ridge"}
    rows, curves = [baseline | _row(problem, line, fits.nsmallest(1, "validation"))], []
    for (network, stack), method in itertools.product(stacks.items(), methods):
        with tqdm(
            desc=f"{network}, {NAMES[method]}", total=budget, file=console, mininterval=2
        ) as bar:
            run = _train(problem, stack, method, seed, bar)
        rows.append({"network": network, "method": NAMES[method]} | _row(problem, stack, run))
        curves.append(run.drop(columns="predict").assign(network=network, method=method))
    table = pd.DataFrame(rows)
    chosen = table.groupby("network", sort=False)["validation"].idxmin()
    losses = {
        name: _held_out_losses(problem, table["predict"][row]) for name, row in chosen.items()
    }
    table = table.drop(columns="predict").assign(chosen=table.index.isin(chosen))
    return Fits(problem, table, pd.concat(curves, ignore_index=True), pd.DataFrame(losses))
