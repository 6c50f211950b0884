"""What Chapters 3 and 5 share: mini-batch training that resumes, on any Keras backend."""

import functools
import math
import time
from abc import abstractmethod
from collections.abc import Callable, Iterator, Set
from dataclasses import replace
from enum import StrEnum
from typing import Any, Self

import numpy as np
import pandas as pd
from pydantic.dataclasses import dataclass
from scipy.special import log_softmax

from secondorder import paths
from secondorder.data import images
from secondorder.runs import checkpoint
from secondorder.runs.spec import Context, Outcome, Spec
from secondorder.runs.store import Store
from secondorder.studies import parameters as p
from secondorder.studies.training import VERIFIED_STEPS

TOO_SHORT = "The runs are too short to decide it."
LONG_SEEDS = range(3)  # the seeds on which the book looks for shipped long runs
Batch = tuple[np.ndarray, ...]  # row numbers, followed by any further inputs of the model


class Dataset(StrEnum):
    DIGITS = "digits"  # the 5,000 MNIST digits that come with the package's dependencies
    MNIST = "mnist"
    CIFAR10 = "cifar10"
    CIFAR100 = "cifar100"
    CUB200 = "cub200"
    CUB50 = "cub50"
    PLACES365 = "places365"
    IMAGENET = "imagenet"
    OWN = "own"


class ImageParameters(p.Parameters):
    seeds: p.Seeds | None = None
    epochs: p.Whole | None = None
    data_dir: p.Folder | None = None

    @property
    def reducing(self) -> dict[str, Any]:
        return {"epochs": self.epochs} if self.epochs else {}

    @property
    def as_shipped(self) -> bool:
        """Whether the grid is the book's own, which takes up the long runs that are shipped."""
        return self.scale == "book" and not (self.seeds or self.epochs or self.variation)


def shipped_keys(study: str) -> Set[str]:
    return Store(paths.RECORDED / f"{study}.jsonl").records.keys()


def evaluate(
    model: Any, split: images.Images, batch: int, *extras: np.ndarray
) -> tuple[float, float]:
    """The mean cross-entropy and the accuracy. Every batch gets the same further inputs."""
    from secondorder.models.epochs import padded

    loss = correct = 0.0
    for x, y in split.batches(batch):
        inputs = (padded(x, batch), *extras) if extras else padded(x, batch)
        logits = np.asarray(model.predict_on_batch(inputs), "float64")[: len(y)]
        with np.errstate(invalid="ignore"):
            loss -= log_softmax(logits, axis=1)[np.arange(len(y)), y].sum()
        correct += np.sum(logits.argmax(1) == y)
    return loss / len(split), correct / len(split)


@functools.lru_cache(maxsize=1)
def _trainer(model: Any, optimizer: Any) -> Any:
    from secondorder.models.epochs import Trainer

    return Trainer(model, optimizer)


def epoch_runner(model: Any, split: images.Images) -> Callable[[list[Batch]], Iterator[float]]:
    """A function that trains a compiled model on some batches, and yields the loss of each.

    Pictures in memory move to the device once, and the batches then run as one compiled loop.
    Sets that are too large for that are decoded a batch at a time.
    """
    from keras import ops

    from secondorder.models.epochs import Steps

    trainer = _trainer(model, model.optimizer)
    if split.pixels is not None:
        data = ops.convert_to_tensor(split.pixels), ops.convert_to_tensor(split.labels)
        return lambda batches: iter(trainer(*data, Steps.of(batches)).tolist())

    def streamed(batches: list[Batch]) -> Iterator[float]:
        order = np.concatenate([rows for rows, *_ in batches])
        chosen = replace(
            split, pictures=[split.pictures[row] for row in order], labels=split.labels[order]
        )
        for (x, y), (_, *extras) in zip(chosen.batches(len(batches[0][0])), batches, strict=True):
            yield trainer(x, y, Steps.of([(np.arange(len(y)), *extras)])).item()

    return streamed


@dataclass(frozen=True, kw_only=True)
class ImageRun(Spec):
    dataset: Dataset
    examples: int
    test_examples: int
    batch: int
    epochs: int
    seed: int
    max_steps: int | None = None

    @property
    @abstractmethod
    def image_side(self) -> int: ...

    @property
    def rtol(self) -> float:
        return 1e-2

    def shortened(self) -> Self:
        return replace(self, max_steps=VERIFIED_STEPS)

    def load(self, context: Context) -> images.ImageSet:
        counts = self.examples, self.test_examples
        return images.load(self.dataset, counts, self.image_side, context.data_dir)

    @property
    def data_requirements(self) -> object:
        return self.dataset, self.examples, self.test_examples

    def prepare(self, context: Context) -> None:
        self.load(context)

    def unavailable(self, context: Context) -> str | None:
        return images.absent(self.dataset, context.data_dir)

    def batches(self, epoch: int) -> list[Batch]:
        """An epoch's batches. By default the pictures come in their stored order."""
        return [(rows,) for rows in self.split_up(np.arange(self.examples))]

    def split_up(self, order: np.ndarray) -> list[np.ndarray]:
        return np.split(order, range(self.batch, len(order), self.batch))

    def train(
        self,
        model: Any,
        split: images.Images,
        measure: Callable[[], dict[str, Any]],
        data_hash: str,
        context: Context,
    ) -> Outcome:
        """Train a compiled model on each epoch's ``batches``, then ``measure`` it.

        The curve has the loss of each of the first steps, and then each epoch's mean loss.
        """
        run_epoch = epoch_runner(model, split)
        variables = [*model.weights, *model.optimizer.variables]
        path = context.checkpoint(self)
        state: dict[str, Any] = {"epoch": 0, "steps": 0, "points": [], "seconds": [0.0, 0.0]}
        if path and (saved := checkpoint.load(path)):
            values, state = saved
            for variable, value in zip(variables, values, strict=True):
                variable.assign(value)
        earlier = np.array(state["seconds"])
        clocks = np.array([time.perf_counter(), time.process_time()])
        finite = True
        while finite and state["epoch"] < self.epochs and state["steps"] != self.max_steps:
            total = count = 0.0
            batches = self.batches(state["epoch"])
            if self.max_steps:
                batches = batches[: self.max_steps - state["steps"]]
            for (rows, *_), loss in zip(batches, run_epoch(batches), strict=True):
                total, count = total + loss * len(rows), count + len(rows)
                state["steps"] += 1
                if state["steps"] <= VERIFIED_STEPS:
                    state["points"].append([state["steps"], loss])
                if not (finite := math.isfinite(loss)):
                    break
            state |= {"epoch": state["epoch"] + 1, "loss": total / count}
            if state["steps"] > VERIFIED_STEPS:
                state["points"].append([state["steps"], state["loss"]])
            if path and finite and not self.max_steps:
                spent = np.array([time.perf_counter(), time.process_time()]) - clocks
                state["seconds"] = (earlier + spent).tolist()
                checkpoint.save(path, [variable.numpy() for variable in variables], state)
        measured = {
            "parameters": model.count_params(),
            "running_loss": state["loss"],
            "stop": "BUDGET" if finite else "DIVERGED",
        }
        steps, losses = map(list, zip(*state["points"], strict=True))
        return Outcome(
            measured | ({} if self.max_steps else measure()),
            data_hash,
            {"step": steps, "loss": losses},
            (earlier[0], earlier[1]),
        )


def steps(run: pd.Series) -> int:
    """The mini-batch steps of the run in this row of a frame."""
    return int(run["epochs"] * math.ceil(run["examples"] / run["batch"]))


def seeds_in_words(runs: pd.DataFrame) -> str:
    count = runs["seed"].nunique()
    return {1: "one seed", 2: "two seeds", 3: "three seeds"}.get(count, f"{count} seeds")
