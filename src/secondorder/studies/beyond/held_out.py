"""Training on real data, with the error on rows that the optimiser never sees."""

import functools
from dataclasses import replace
from enum import StrEnum
from typing import Any

import numpy as np
import pandas as pd
from pydantic.dataclasses import dataclass

import secondorder as so
from secondorder.data import bundled
from secondorder.data.splits import split_rows
from secondorder.models.dense import Stack, perceptron, restart
from secondorder.runs.spec import Context, Outcome, Spec, data_hash
from secondorder.studies import training
from secondorder.studies.methods import Method, revisions


class RealData(StrEnum):
    DIGITS = "digits"
    DIABETES = "diabetes"


SIZES = {RealData.DIGITS: (784, 48, 10), RealData.DIABETES: (10, 16, 1)}
BATCH_SIZE = 128
Splits = dict[str, tuple[np.ndarray, np.ndarray]]


def split(dataset: str, seed: int) -> Splits:
    """Random training, validation and test rows. Only the training rows set the scaling."""
    if dataset == "digits":
        images, y = bundled.digits()
        x = images.reshape(len(images), -1) / 255
    else:
        table = bundled.diabetes().to_numpy("float64")
        x, y = table[:, :-1], table[:, -1:]
    parts = split_rows(len(x), seed)
    if dataset == "diabetes":
        x, y = ((a - a[parts["train"]].mean(0)) / a[parts["train"]].std(0) for a in (x, y))
    return {name: (x[rows], y[rows]) for name, rows in parts.items()}


@functools.lru_cache(maxsize=4)
def _model(dataset: RealData, decay: float) -> Any:
    return perceptron(SIZES[dataset], "tanh", 0, decay)


@dataclass(frozen=True)
class HeldOutRun(Spec):
    kind = "held-out"

    dataset: RealData
    method: Method
    decay: float  # the L2 penalty on the kernels
    seed: int
    budget: int  # passes over the training rows
    rate: float | None = None

    @property
    def method_revisions(self) -> tuple[int, ...]:
        return revisions(self.method)

    @property
    def verification_group(self) -> str:
        return f"{self.method} on {self.dataset}"

    @property
    def rtol(self) -> float:
        return 10 * training.RTOL["float32"]

    def shortened(self) -> "HeldOutRun":
        return replace(self, budget=min(self.budget, 20))

    def cost(self) -> float:
        each = training.gradient_seconds(Stack(SIZES[self.dataset]), 3500, "float32")
        return 1 + self.budget * (each + (0.06 if self.method == "minibatch-adam" else 0.002))

    def _scores(self, weights: list[np.ndarray], data: Splits) -> dict[str, float]:
        stack = Stack(SIZES[self.dataset])
        return training.scores(
            data, lambda x: stack.predict(weights, x.astype("float32")), self.dataset == "digits"
        )

    def run(self, context: Context) -> Outcome:
        import keras

        data = split(self.dataset, self.seed)
        x, y = data["train"]
        model = _model(self.dataset, self.decay)
        restart(model, "tanh", self.seed)
        loss = training.cross_entropy() if self.dataset == "digits" else "mse"
        rows = [{"step": 0, "gradients": 0} | self._scores(model.get_weights(), data)]

        def look(step: int, gradients: int, last: bool = False) -> None:
            """Score the model whenever the cost has grown by a fifth."""
            if gradients > rows[-1]["gradients"] * (1 if last else 1.2):
                rows.append(
                    {"step": step, "gradients": gradients} | self._scores(model.get_weights(), data)
                )

        if self.method == "minibatch-adam":
            learner = keras.Sequential([model])
            learner.compile(keras.optimizers.Adam(self.rate), loss, jit_compile=True)
            rng = np.random.default_rng([self.seed, 1])
            for epoch in range(1, self.budget + 1):
                order = rng.permutation(len(x))
                for batch in np.split(order, range(BATCH_SIZE, len(x), BATCH_SIZE)):
                    learner.train_on_batch(x[batch], y[batch])
                look(epoch, epoch, last=epoch == self.budget)
        else:
            method = keras.optimizers.Adam(self.rate) if self.method == "adam" else self.method

            def watch(now: so.Progress) -> None:
                look(now.iterations, now.gradients)

            # Each method keeps the engine that its records were made with.
            engine = "auto" if self.method in (Method.PCG, Method.PLBFGS) else True
            options = {"max_gradients": self.budget, "gtol": 0, "jit_compile": engine}
            result = training.fit(model, x, y, loss, method, callback=watch, **options)
            look(result.iterations, result.gradients, last=True)

        curve = pd.DataFrame(rows).rename(columns={"train": "loss"})
        best, end = curve.loc[curve["validation"].idxmin()], curve.iloc[-1]
        measured = {f"best_{k}": v for k, v in best.items()} | {
            f"final_{k}": v for k, v in end.items()
        }
        return Outcome(measured, data_hash(x), curve.to_dict("list"))
