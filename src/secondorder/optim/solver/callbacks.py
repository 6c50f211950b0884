"""The user's callbacks. For those of Keras, an iteration is an epoch of one batch."""

from collections.abc import Callable, Sequence
from typing import TypeAlias

import keras
import numpy as np

from secondorder.optim.objectives.network import NetworkObjective
from secondorder.optim.ops import Tensor
from secondorder.optim.result import Progress

Callback: TypeAlias = Callable[[Progress], object]
_SET_THE_RATE = keras.callbacks.LearningRateScheduler, keras.callbacks.ReduceLROnPlateau


def says_stop(answer: object) -> bool:
    """Whether a function returned a true boolean, of Python, NumPy or TensorFlow."""
    return answer is True or (getattr(answer, "dtype", None) == np.bool_ and bool(answer))


class KerasCallbacks:
    """Calls Keras callbacks as ``model.fit`` does."""

    def __init__(
        self, callbacks: Sequence[keras.callbacks.Callback], objective: NetworkObjective, steps: int
    ) -> None:
        callbacks = keras.tree.flatten(getattr(callbacks, "callbacks", callbacks))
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
        self.objective, self.epoch = objective, 0
        # The user's own code may add to the logs, or change the weights.
        self.custom = any(
            isinstance(c, keras.callbacks.LambdaCallback) or not c.__module__.startswith("keras.")
            for c in callbacks
        )
        self.callbacks = keras.callbacks.CallbackList(
            callbacks, add_history=True, model=objective.model, verbose=0, epochs=steps, steps=1
        ).callbacks

    def notify(self, hook: str, *arguments: object) -> None:
        """Call each directly: CallbackList's threads cost more than a small gradient."""
        for callback in self.callbacks:
            getattr(callback, hook)(*arguments)

    def begin(self, logged: list[str]) -> None:
        for callback in [] if self.custom else self.callbacks:
            watches = getattr(callback, "save_best_only", hasattr(callback, "monitor"))
            if watches and callback.monitor not in logged:
                raise ValueError(
                    f"{type(callback).__name__} watches {callback.monitor!r}, but only {logged} "
                    "are logged. Pass validation_data or validation_split, and compile the metric."
                )
        self.objective.model.stop_training = False
        self.notify("on_train_begin", {})
        self._check_unmoved(self.objective.start)

    def _check_unmoved(self, x: Tensor) -> None:
        if not np.array_equal(self.objective.weights(), x):
            raise RuntimeError(
                "A callback changed the weights, which a running search cannot follow. Change them "
                "before the call, or set model.stop_training as well."
            )

    def before_step(self) -> None:
        self.notify("on_epoch_begin", self.epoch, {})
        self.notify("on_train_batch_begin", 0, {})

    def after_step(self, now: Progress) -> bool:
        """Returns whether a callback asked to stop."""
        self.notify("on_train_batch_end", 0, {"loss": now.loss})
        self.notify("on_epoch_end", self.epoch, dict(now.logs))
        self.epoch += 1
        if self.custom and not self.objective.model.stop_training:
            self._check_unmoved(now.x)
        return bool(self.objective.model.stop_training)
