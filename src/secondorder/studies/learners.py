"""A network with its optimiser, as the image studies train and evaluate it."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, Protocol

import numpy as np
from scipy.special import log_softmax

from secondorder.data.images import Images

if TYPE_CHECKING:
    import keras

    from secondorder.models.engine.training import FourierEngine, Groups

Batch = tuple[np.ndarray, ...]  # row numbers, followed by any further inputs of the model


class Learner(Protocol):
    def train(self, batches: list[Batch]) -> Iterator[float]:
        """Make a step on each of these batches of the training images, and yield its loss."""

    def logits(self, images: Images, batch: int) -> np.ndarray: ...

    def get_state(self) -> list[np.ndarray]:
        """The weights, followed by the optimiser's variables."""

    def set_state(self, arrays: Sequence[np.ndarray]) -> None: ...


def scores(logits: np.ndarray, labels: np.ndarray) -> tuple[float, float]:
    """The mean cross-entropy and the accuracy."""
    with np.errstate(invalid="ignore"):
        chosen = log_softmax(logits.astype("float64"), axis=1)[np.arange(len(labels)), labels]
    return -chosen.mean(), np.mean(logits.argmax(1) == labels)


class KerasLearner:
    """A compiled Keras model, on any backend and device.

    Pictures in memory move to the device once, and an epoch then runs as one compiled loop. Sets
    that are too large for that are decoded a batch at a time.
    """

    def __init__(self, model: "keras.Model", images: Images, *extras: np.ndarray) -> None:
        """``extras`` are the model's further inputs for one batch of an evaluation."""
        from keras import ops

        from secondorder.models.epochs import Trainer

        self.model, self.images, self.extras = model, images, extras
        self._trainer = Trainer(model, model.optimizer)
        self._variables = [*model.variables, *model.optimizer.variables]
        arrays = () if images.pixels is None else (images.pixels, images.labels)
        self._on_device = [ops.convert_to_tensor(array) for array in arrays]

    def train(self, batches: list[Batch]) -> Iterator[float]:
        from secondorder.models.epochs import Steps

        if self._on_device:
            pixels, labels = self._on_device
            yield from self._trainer(pixels, labels, Steps.of(batches)).tolist()
            return
        order = np.concatenate([rows for rows, *_ in batches])
        pictures = [self.images.pictures[row] for row in order]
        chosen = replace(self.images, pictures=pictures, labels=self.images.labels[order])
        for (x, y), (_, *extras) in zip(chosen.batches(len(batches[0][0])), batches, strict=True):
            yield self._trainer(x, y, Steps.of([(np.arange(len(y)), *extras)])).item()

    def logits(self, images: Images, batch: int) -> np.ndarray:
        from secondorder.models.epochs import padded

        found = []
        for x, _ in images.batches(batch):
            inputs = (padded(x, batch), *self.extras) if self.extras else padded(x, batch)
            found.append(np.asarray(self.model.predict_on_batch(inputs))[: len(x)])
        return np.concatenate(found)

    def get_state(self) -> list[np.ndarray]:
        return [variable.numpy() for variable in self._variables]

    def set_state(self, arrays: Sequence[np.ndarray]) -> None:
        for variable, array in zip(self._variables, arrays, strict=True):
            variable.assign(array)


class EngineLearner:
    """A residual network on the compiled CPU engine."""

    def __init__(self, engine: "FourierEngine", images: Images) -> None:
        self.engine, self.images = engine, images
        self.get_state, self.set_state = engine.get_state, engine.set_state
        self._arranged: dict[bytes, Groups] = {}  # the batches are the same in every epoch

    def train(self, batches: list[Batch]) -> Iterator[float]:
        for rows, *_ in batches:
            if (key := rows.tobytes()) not in self._arranged:
                self._arranged[key] = self._arrange(self.images, rows)
            yield self.engine.step(self._arranged[key])

    def logits(self, images: Images, batch: int) -> np.ndarray:
        batches = np.split(np.arange(len(images)), range(batch, len(images), batch))
        return np.concatenate([self.engine.predict(self._arrange(images, b)) for b in batches])

    @staticmethod
    def _arrange(images: Images, rows: np.ndarray) -> "Groups":
        from secondorder.models.engine.training import Groups

        return Groups.of(np.asarray(images.pictures)[rows], images.labels[rows])
