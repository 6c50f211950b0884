"""Start a dense network at a low-rank linear regression (the dissertation's Chapter 2)."""

import math
from numbers import Real

import keras
import numpy as np
import tensorflow as tf
from numpy.typing import ArrayLike

from secondorder.optim.api import fit
from secondorder.optim.checks import whole
from secondorder.optim.objectives.arrays import examples
from secondorder.optim.objectives.stack import Block, NotAStack, dense_stack
from secondorder.optim.regression import low_rank_regression

Layer = tuple[np.ndarray, np.ndarray]  # kernel and bias


def _activate(block: Block, z: np.ndarray) -> np.ndarray:
    return np.asarray(block.activate(tf.constant(z, block.dense.variable_dtype)), "float64")


def _linear_part(block: Block) -> tuple[float, float]:
    """The value and slope at 0 of an activation that is smooth there."""
    step = 2.0**-6
    z = np.array([-step, 0, step])[:, None] * np.ones(block.dense.units)
    below, value, above = _activate(block, z)[:, 0]
    if not abs(above - 2 * value + below) < 0.05 * abs(above - below):
        raise ValueError(
            f"svd_initialize needs activations that are nearly linear around 0, such as tanh or "
            f"sigmoid; that of layer '{block.dense.name}' is not."
        )
    # Richardson's extrapolation removes the central difference's leading error.
    far_below, _, far_above = _activate(block, 2 * z)[:, 0]
    return value, (8 * (above - below) - (far_above - far_below)) / (12 * step)


def _checked_blocks(model: keras.Model) -> tuple[list[keras.Layer], list[Block]]:
    try:
        leading, blocks = dense_stack(model)
    except NotAStack as error:
        raise ValueError(
            f"svd_initialize needs a plain stack of Dense layers, but {error}."
        ) from None
    if len(blocks) < 2:
        raise ValueError("svd_initialize needs at least one hidden layer.")
    for block in blocks:
        if not block.dense.trainable:
            raise ValueError(
                f"svd_initialize sets every layer, but '{block.dense.name}' is frozen."
            )
    output = blocks[-1]
    z = np.array([[-3.0], [0.5], [3.0]]) * np.ones(output.dense.units)
    if not np.allclose(_activate(output, z), z):
        raise ValueError(f"svd_initialize needs a linear output; '{output.dense.name}' is not.")
    return leading, blocks


def _set(dense: keras.layers.Dense, layer: Layer) -> None:
    dense.set_weights(layer[: 1 + dense.use_bias])


def _train(
    blocks: list[Block], layers: list[Layer], x: np.ndarray, y: np.ndarray, budget: int
) -> list[Layer]:
    """Train a copy of the first hidden layers under a linear head, and return its weights."""
    dtype = blocks[0].dense.variable_dtype
    copies = [
        keras.layers.Dense(block.dense.units, block.activate, block.dense.use_bias, dtype=dtype)
        for block in blocks
    ]
    copies.append(keras.layers.Dense(y.shape[1], dtype=dtype))
    network = keras.Sequential([keras.Input(x.shape[1:], dtype=dtype), *copies])
    for dense, layer in zip(copies, layers, strict=True):
        _set(dense, layer)
    fit(network, x, y, "mse", "cg", max_gradients=budget, gtol=0, jit_compile=True, progress=False)
    weights = [[*dense.get_weights(), np.zeros(dense.units)] for dense in copies]
    return [(kernel, bias) for kernel, bias, *_ in weights]


def svd_initialize(
    model: keras.Model,
    x: ArrayLike,
    y: ArrayLike,
    *,
    scale: float = 1.0,
    reduced_rank: bool = False,
    refine: int = 0,
) -> None:
    """Set the weights of a stack of Dense layers from the SVD of the regression of ``y`` on ``x``.

    With one hidden layer of width r and the regression matrix truncated to U S Vᵀ at rank r, the
    hidden layer gets Vᵀ and the output U S. With several, each hidden layer in turn is set from the
    regression of ``y`` on the one before. Units beyond the rank keep their incoming weights.

    Args:
        model: The stack, with a linear output and hidden activations that are smooth at 0.
        x: The inputs, one row an example.
        y: The targets.
        scale: Multiplies the first layer, and the output makes up for it. A small value keeps the
            activations in their linear range.
        reduced_rank: Use the rank-r map with the least squared error instead of the truncation.
        refine: Before each further hidden layer is added, train those so far with this many CG
            gradients.
    """
    if not isinstance(scale, Real) or not 0 < scale < math.inf:
        raise ValueError(f"scale must be a positive number, got {scale!r}.")
    refine = whole("refine", refine, least=0)
    x, y = examples(model, x, y)
    leading, blocks = _checked_blocks(model)
    *hidden, output = blocks
    for layer in leading:
        x = layer(x)
    x, y = np.asarray(x, "float64"), np.asarray(y, "float64")
    y = y[:, None] if y.ndim == 1 else y
    if x.ndim != 2 or y.shape[1:] != (output.dense.units,):
        raise ValueError(
            f"svd_initialize needs a matrix x and {output.dense.units} columns in y, "
            f"got the shapes {x.shape} and {y.shape}."
        )

    layers: list[Layer] = []
    for depth, block in enumerate(hidden, 1):
        z = x
        for earlier, (kernel, bias) in zip(hidden, layers, strict=False):
            z = _activate(earlier, z @ kernel + bias)
        dense = block.dense
        design = np.column_stack([z, np.ones(len(z))]) if dense.use_bias else z
        into, out = low_rank_regression(design, y, dense.units, reduced_rank)
        rank, gain = into.shape[1], float(scale) if depth == 1 else 1.0
        weights = np.vstack(dense.get_weights()).astype("float64")
        weights[:, :rank] = gain * into
        offset, slope = _linear_part(block)
        head = np.zeros((dense.units, y.shape[1]))
        head[:rank] = out / (gain * slope)
        layers.append((weights[: z.shape[1]], weights[z.shape[1] :].sum(0)))
        last = head, -offset * head.sum(0)
        if refine and depth < len(hidden):
            layers = _train(hidden[:depth], [*layers, last], x, y, refine)[:-1]
    if offset and not output.dense.use_bias:
        raise ValueError(f"'{output.dense.name}' needs a bias to undo its input's offset at 0.")
    for block, layer in zip(blocks, [*layers, last], strict=True):
        _set(block.dense, layer)
