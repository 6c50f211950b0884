"""Recognise a model as a plain stack of Dense layers with elementwise steps between them."""

from typing import NamedTuple

import keras
import numpy as np
import tensorflow as tf
from keras import layers

from secondorder.optim.ops import Tensor

# Noise layers are the identity in inference mode. In training mode no line search takes them.
ELEMENTWISE = (
    layers.Activation,
    layers.ReLU,
    layers.LeakyReLU,
    layers.ELU,
    layers.Softmax,
    layers.Identity,
    layers.Dropout,
    layers.GaussianNoise,
    layers.GaussianDropout,
    layers.Rescaling,
)
LEADING = (layers.Flatten, layers.Reshape, layers.Normalization, *ELEMENTWISE)
_COMMON = [keras.activations.get(name) for name in ("linear", "relu", "sigmoid", "tanh")]


class NotAStack(ValueError):
    """The text names the layer in the way."""


class Block(NamedTuple):
    """A Dense layer and the weightless layers that follow it."""

    dense: layers.Dense
    after: list[keras.Layer]

    def activate(self, z: Tensor) -> Tensor:
        z = self.dense.activation(z)
        for layer in self.after:
            z = layer(z)
        return tf.cast(z, self.dense.variable_dtype)

    def is_elementwise(self) -> bool:
        if not self.after and self.dense.activation in _COMMON:
            return True
        units = self.dense.units
        z = np.linspace(-0.7, 0.9, units, dtype=self.dense.variable_dtype)[None]
        moved = z.copy()
        moved[0, 0] += 2
        before, after = (np.asarray(self.activate(tf.constant(v))) for v in (z, moved))
        return before.shape == z.shape and np.array_equal(before[0, 1:], after[0, 1:])


def _describe(layer: keras.Layer) -> str:
    return f"layer '{layer.name}' ({type(layer).__name__})"


def _chain(model: keras.Layer) -> list[keras.Layer]:
    """The model's layers in the order in which they run, with nested models opened."""
    if not type(model).call.__module__.startswith("keras."):
        raise NotAStack(f"{_describe(model)} is subclassed, so the order of its layers is unknown")
    steps = model.layers if isinstance(model, keras.Sequential) else model.operations
    steps = [step for step in steps if not isinstance(step, layers.InputLayer)]
    if not isinstance(model, keras.Sequential):
        nodes = [node for level in model._nodes_by_depth.values() for node in level]
        for step in steps:
            calls = [node for node in nodes if node.operation is step]
            if len(calls) != 1 or len(calls[0].input_tensors) != 1:
                raise NotAStack(f"{_describe(step)} is shared or joins branches")
        if len(model.inputs) != 1 or len(model.outputs) != 1:
            raise NotAStack(f"{_describe(steps[-1])} is on one of several branches")
    return [
        layer
        for step in steps
        for layer in (_chain(step) if isinstance(step, keras.Model) else [step])
    ]


def dense_stack(model: keras.Model) -> tuple[list[keras.Layer], list[Block]]:
    """The layers before the first Dense one, and the blocks from there on."""
    leading: list[keras.Layer] = []
    blocks: list[Block] = []
    for layer in _chain(model):
        if type(layer) is layers.Dense and not layer.lora_enabled:
            if any(layer is block.dense for block in blocks):
                raise NotAStack(f"{_describe(layer)} is used twice")
            blocks.append(Block(layer, []))
        elif isinstance(layer, ELEMENTWISE if blocks else LEADING):
            (blocks[-1].after if blocks else leading).append(layer)
        else:
            raise NotAStack(f"{_describe(layer)} is neither Dense nor an elementwise activation")
    for block in blocks[:-1]:
        if not block.is_elementwise():
            raise NotAStack(f"the activation of {_describe(block.dense)} is not elementwise")
    return leading, blocks
