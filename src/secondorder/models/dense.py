"""Stacks of Dense layers, and the teacher networks that make problems with a known minimum."""

from __future__ import annotations

import functools
import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from enum import StrEnum
from itertools import pairwise
from typing import TYPE_CHECKING

import numpy as np
from scipy.special import expit

from secondorder.models import Tensor

if TYPE_CHECKING:
    import keras

Weights = list[np.ndarray]


class Activation(StrEnum):
    TANH = "tanh"
    RELU = "relu"
    SIGMOID = "sigmoid"


_IN_NUMPY: dict[str, Callable[[np.ndarray], np.ndarray]] = {
    Activation.TANH: np.tanh,
    Activation.RELU: lambda z: np.maximum(z, 0),
    Activation.SIGMOID: expit,
}


@dataclass(frozen=True)
class Stack:
    """A network with hidden activations (1 - leak) activation(z) + leak z and a linear output."""

    sizes: tuple[int, ...]
    bias: bool = True
    leak: float = 0.0
    activation: Activation = Activation.TANH

    @property
    def parameters(self) -> int:
        return sum((fan_in + self.bias) * fan_out for fan_in, fan_out in pairwise(self.sizes))

    def build(self, dtype: str) -> keras.Model:
        """The Keras model, with zero weights."""
        import keras

        leak, activation = self.leak, keras.activations.get(str(self.activation))

        def leaky(z: Tensor) -> Tensor:
            return (1 - leak) * activation(z) + leak * z

        activations = [leaky if leak else activation] * (len(self.sizes) - 2) + [None]
        layers = [
            keras.layers.Dense(units, activation, self.bias, "zeros", dtype=dtype)
            for units, activation in zip(self.sizes[1:], activations, strict=True)
        ]
        return keras.Sequential([keras.Input(self.sizes[:1], dtype=dtype), *layers])

    def glorot(self, rng: np.random.Generator) -> Weights:
        """Glorot-uniform kernels and zero biases, as Keras starts a Dense layer."""
        weights = []
        for fan_in, fan_out in pairwise(self.sizes):
            limit = math.sqrt(6 / (fan_in + fan_out))
            weights.append(rng.uniform(-limit, limit, (fan_in, fan_out)))
            if self.bias:
                weights.append(np.zeros(fan_out))
        return weights

    def uniform(self, rng: np.random.Generator, factor: float) -> Weights:
        """Every weight within ±factor/sqrt(n), where n counts a unit's inputs and its bias."""
        weights = []
        for fan_in, fan_out in pairwise(self.sizes):
            limit = factor / math.sqrt(fan_in + self.bias)
            weights.append(rng.uniform(-limit, limit, (fan_in, fan_out)))
            if self.bias:
                weights.append(rng.uniform(-limit, limit, fan_out))
        return weights

    def predict(self, weights: Weights, x: np.ndarray) -> np.ndarray:
        """The forward pass in NumPy."""
        stride = 1 + self.bias
        for i in range(0, len(weights), stride):
            if i:
                x = (1 - self.leak) * _IN_NUMPY[self.activation](x) + self.leak * x
            x = x @ weights[i] + (weights[i + 1] if self.bias else 0)
        return x

    def examples(
        self, weights: Weights, rng: np.random.Generator, rows: int
    ) -> tuple[np.ndarray, np.ndarray]:
        """Inputs from U(-1, 1), and what this network with ``weights`` makes of them."""
        x = rng.uniform(-1, 1, (rows, self.sizes[0]))
        return x, self.predict(weights, x)


def perceptron(
    sizes: Sequence[int], activation: str, seed: int, decay: float = 0.0, dtype: str = "float32"
) -> keras.Model:
    """A stack with a linear output, started as is usual for its activation: He or Glorot."""
    import keras

    penalty = keras.regularizers.L2(decay) if decay else None
    layers = [
        keras.layers.Dense(
            units,
            activation if i < len(sizes) - 2 else None,
            kernel_regularizer=penalty,
            dtype=dtype,
        )
        for i, units in enumerate(sizes[1:])
    ]
    model = keras.Sequential([keras.Input((sizes[0],), dtype=dtype), *layers])
    restart(model, activation, seed)
    return model


def restart(model: keras.Model, activation: str, seed: int) -> None:
    """Give a ``perceptron`` the starting weights of ``seed``."""
    sizes = model.inputs[0].shape[1], *(layer.units for layer in model.layers)
    rng = np.random.default_rng([seed, *sizes])
    weights = Stack(sizes).glorot(rng)
    if activation == "relu":
        weights[::2] = [rng.normal(0, math.sqrt(2 / len(w)), w.shape) for w in weights[::2]]
    model.set_weights(weights)


@functools.cache
def equal_size(inputs: int, outputs: int, depth: int, parameters: int) -> tuple[int, ...]:
    """The layer sizes with ``depth`` equal hidden layers that come closest to ``parameters``."""
    candidates = (Stack((inputs, *[width] * depth, outputs)) for width in range(1, 4096))
    return min(candidates, key=lambda stack: abs(stack.parameters - parameters)).sizes
