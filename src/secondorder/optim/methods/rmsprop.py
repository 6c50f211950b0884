"""RMSprop as Keras computed it when the dissertation's experiments ran."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING

import keras
from keras import ops

if TYPE_CHECKING:
    import tensorflow as tf


@keras.saving.register_keras_serializable("secondorder")
class ClassicRMSprop(keras.optimizers.Optimizer):
    """RMSprop that divides by sqrt(v) + epsilon.

    Keras 3 divides by sqrt(v + epsilon), which damps every gradient entry below 3e-4 and ends ten
    times higher on the dissertation's problems.

    Args:
        learning_rate: The step size.
        rho: The share of the mean square v that each step keeps.
        epsilon: Added to sqrt(v).
        **kwargs: The options that every Keras optimizer takes.
    """

    def __init__(
        self,
        learning_rate: float = 0.001,
        rho: float = 0.9,
        epsilon: float = 1e-7,
        **kwargs: object,
    ) -> None:
        super().__init__(learning_rate=learning_rate, **kwargs)
        self.rho = rho
        self.epsilon = epsilon

    def build(self, variables: Sequence[keras.Variable]) -> None:
        if not self.built:
            super().build(variables)
            self._squares = [self.add_variable_from_reference(v, "square") for v in variables]

    def update_step(
        self, gradient: tf.Tensor, variable: keras.Variable, learning_rate: tf.Tensor
    ) -> None:
        square = self._squares[self._get_variable_index(variable)]
        gradient = ops.convert_to_tensor(gradient, variable.dtype, sparse=False)
        self.assign(square, self.rho * square + (1 - self.rho) * gradient * gradient)
        rate = ops.cast(learning_rate, variable.dtype)
        self.assign_sub(variable, rate * gradient / (ops.sqrt(square) + self.epsilon))

    def get_config(self) -> dict[str, object]:
        return {**super().get_config(), "rho": self.rho, "epsilon": self.epsilon}
