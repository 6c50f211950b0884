"""Keras' callbacks on our loop, where an iteration is an epoch of one batch."""

import dataclasses
import warnings
from collections.abc import Callable, Sequence

import keras
import numpy as np

from secondorder.optim.objectives.network import NetworkObjective
from secondorder.optim.ops import Tensor
from secondorder.optim.result import Progress, Result
from secondorder.optim.settings import Budget

_SET_THE_RATE = keras.callbacks.LearningRateScheduler, keras.callbacks.ReduceLROnPlateau


def _logs(now: Progress) -> dict[str, float]:
    return {"loss": now.loss} | ({} if now.val_loss is None else {"val_loss": now.val_loss})


class KerasCallbacks:
    """An observer of a run."""

    def __init__(
        self,
        callbacks: Sequence[keras.callbacks.Callback],
        objective: NetworkObjective,
        budget: Budget,
        validate: Callable[[Tensor], float] | None,
    ) -> None:
        if isinstance(callbacks, keras.callbacks.CallbackList):
            callbacks = callbacks.callbacks
        callbacks = keras.tree.flatten(callbacks)
        for callback in callbacks:
            name = type(callback).__name__
            if not isinstance(callback, keras.callbacks.Callback):
                raise TypeError(
                    f"callbacks takes Keras callbacks, got a {name}. Pass a function as callback."
                )
            if isinstance(callback, _SET_THE_RATE):
                raise ValueError(
                    f"{name} sets the rate of model.optimizer, which is not used here. A Keras "
                    "optimizer that is passed as the method can have a schedule as its rate."
                )
            logged = ["loss", "val_loss"] if validate else ["loss"]
            if (
                isinstance(callback, keras.callbacks.EarlyStopping)
                and callback.monitor not in logged
            ):
                warnings.warn(
                    f"EarlyStopping watches {callback.monitor!r}, but only {logged} are logged. "
                    "Compiled metrics are not computed, and 'val_loss' needs validation_data.",
                    stacklevel=4,
                )
        self.objective, self.validate, self.epoch = objective, validate, 0
        self.left: Tensor | None = None  # the weights at the moment when a callback stopped the run
        epochs = budget.most_steps
        self.callbacks = keras.callbacks.CallbackList(
            callbacks, add_history=True, model=objective.model, verbose=0, epochs=epochs, steps=1
        )

    def begin(self) -> None:
        self.objective.model.stop_training = False
        self.callbacks.on_train_begin()
        self._check_unmoved(self.objective.start)

    def _check_unmoved(self, x: Tensor) -> None:
        if not np.array_equal(self.objective.weights(), x):
            raise RuntimeError(
                "A callback changed the weights, which a running search cannot follow. Change them "
                "before the call, or set model.stop_training as well."
            )

    def __call__(self, move: Callable[[], Progress]) -> bool:
        self.callbacks.on_epoch_begin(self.epoch)
        self.callbacks.on_train_batch_begin(0)
        now = move()
        self.callbacks.on_train_batch_end(0, {"loss": now.loss})
        self.callbacks.on_epoch_end(self.epoch, _logs(now))
        self.epoch += 1
        self.left = self.objective.weights() if self.objective.model.stop_training else None
        if self.left is None:
            self._check_unmoved(now.x)
        return self.left is not None

    def end(self, result: Result) -> Result:
        """The result, for the weights that the callbacks leave in the model."""
        objective = self.objective
        if self.left is not None:
            objective.publish(self.left)
        self.callbacks.on_train_end(_logs(result))
        x = objective.weights()
        if np.array_equal(x, result.x):
            return result
        loss = float(objective.on_arrays("value")(x)[0])
        val_loss = self.validate(x) if self.validate else None
        return dataclasses.replace(result, x=x.numpy(), loss=loss, val_loss=val_loss)
