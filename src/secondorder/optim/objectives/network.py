"""What every objective on a Keras model shares: it runs on trial weights, in inference mode."""

from abc import abstractmethod
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import keras
import tensorflow as tf

from secondorder.optim.objectives.arrays import precision
from secondorder.optim.objectives.function import Objective, Parts
from secondorder.optim.ops import Tensor


@contextmanager
def floatx(dtype: str) -> Iterator[None]:
    """Make ``dtype`` the precision of whatever Keras creates without being told one."""
    before = keras.config.floatx()
    keras.config.set_floatx(dtype)
    try:
        yield
    finally:
        keras.config.set_floatx(before)


def random_signs(like: Tensor, *seed: Any) -> Tensor:
    """±1 in the shape of a tensor. The two integers of ``seed`` decide them."""
    coins = tf.random.stateless_uniform(tf.shape(like), tf.stack(seed)) < 0.5
    return 2 * tf.cast(coins, like.dtype) - 1


class NetworkObjective(Objective):
    """A loss as a function of a model's trainable weights."""

    def __init__(self, model: keras.Model) -> None:
        precision(model)
        for variable in model.trainable_variables:
            if variable.constraint is not None:
                raise ValueError(f"'{variable.path}' has a constraint, which fit cannot keep.")
        self.model = model
        self.frozen = [tf.convert_to_tensor(v) for v in model.non_trainable_variables]
        super().__init__([tf.convert_to_tensor(v) for v in model.trainable_variables], self.frozen)

    @abstractmethod
    def probe(self, parts: Parts, seed: Tensor, data: Any) -> Parts:
        """A random vector whose covariance is proportional to the Gauss-Newton matrix."""

    def flat_probe(self, x: Tensor, seed: Tensor, data: Any) -> tuple[Tensor]:
        return (self.layout.join(self.probe(self.layout.split(x), seed, data)),)

    def scope(self, parts: Parts, frozen: Parts) -> Any:
        """A scope in which the model computes with ``parts`` and its own weights stay untouched."""
        variables = [*self.model.trainable_variables, *self.model.non_trainable_variables]
        mapping = list(zip(variables, [*parts, *frozen], strict=True))
        return keras.StatelessScope(mapping, collect_losses=True)

    def penalties(self) -> list[Tensor]:
        """The regularisers and added losses of the calls in the current scope."""
        return [tf.reduce_sum(tf.cast(penalty, self.dtype)) for penalty in self.model.losses]

    def check_graph(self, traced: Any) -> None:
        captured = {id(tensor) for tensor in traced.captured_inputs}
        for variable in self.model.trainable_variables:
            if id(variable.value.handle) in captured:
                raise ValueError(
                    f"The loss reads '{variable.path}' through a function that was traced earlier, "
                    "so it cannot see trial weights. Remove the tf.function around the model's "
                    "layers: the whole loss is traced anyway."
                )

    def weights(self) -> Tensor:
        """What the model holds now, as one vector."""
        return self.layout.join([tf.convert_to_tensor(v) for v in self.model.trainable_variables])

    def publish(self, x: Tensor) -> Tensor:
        for variable, value in zip(
            self.model.trainable_variables, self.layout.split(x), strict=True
        ):
            variable.value.assign(value, read_value=False)  # Keras' own takes several times as long
        return x
