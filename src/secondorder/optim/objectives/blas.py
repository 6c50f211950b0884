"""Large Dense stacks on a CPU, multiplied by NumPy's BLAS.

XLA's large products reach about 60% of that speed in float64 and 70% in float32. Calling out to
NumPy means running a plain graph, whose overhead pays only when the products are large.
"""

import math
from collections.abc import Callable
from typing import Any

import keras
import numpy as np
import tensorflow as tf

from secondorder.optim.objectives.stack import Block, NotAStack, dense_stack
from secondorder.optim.ops import Tensor

LEAST_WORK = 1e9  # rows × weights in one evaluation
# Weights a unit. In narrower float32 stacks, the activations that XLA fuses weigh too much.
LEAST_FAN_IN = {"float32": 400, "float64": 0}


def _multiply(a: Tensor, b: Tensor, flip_a: bool = False, flip_b: bool = False) -> Tensor:
    def on_host(a: np.ndarray, b: np.ndarray) -> np.ndarray:
        with np.errstate(all="ignore"):  # a line search's longest trial may overflow
            return (a.T if flip_a else a) @ (b.T if flip_b else b)

    # Stateless, so that the graph drops the gradient for the network's inputs.
    product = tf.numpy_function(on_host, [a, b], a.dtype, stateful=False)
    return tf.ensure_shape(product, [a.shape[int(flip_a)], b.shape[1 - flip_b]])


@tf.custom_gradient
def matmul(a: Tensor, b: Tensor) -> tuple[Tensor, Callable[[Tensor], tuple[Tensor, Tensor]]]:
    return _multiply(a, b), lambda g: (_multiply(g, b, flip_b=True), _multiply(a, g, flip_a=True))


def worthwhile(model: keras.Model, dtype: str, rows: int) -> tuple[list[Any], list[Block]] | None:
    """The model as a stack, if ``forward`` gives its outputs and is the faster way."""
    weights = sum(math.prod(weight.shape) for weight in model.weights)
    if rows * weights < LEAST_WORK or tf.config.get_visible_devices("GPU"):
        return None
    try:
        leading, blocks = dense_stack(model)
    except NotAStack:
        return None
    if weights < LEAST_FAN_IN[dtype] * sum(block.dense.units for block in blocks):
        return None
    plain = all(layer.activity_regularizer is None for layer in model._flatten_layers()) and all(
        block.dense.dtype_policy.name == dtype for block in blocks
    )
    outputs = getattr(model, "outputs", None)
    flat = outputs and len(outputs[0].shape) == 2
    return (leading, blocks) if plain and flat else None


def forward(stack: tuple[list[Any], list[Block]], x: Tensor) -> Tensor:
    leading, blocks = stack
    for layer in leading:
        x = layer(x)
    for block in blocks:
        dense = block.dense
        z = matmul(tf.cast(x, dense.variable_dtype), tf.convert_to_tensor(dense.kernel.value))
        x = block.activate(z + dense.bias.value if dense.use_bias else z)
    return x
