"""Kronecker factors for a stack of Dense layers, computed from all rows without sampling.

A is the second moment of the layer's inputs, with a column of ones for the bias. S says how much
the outputs respond to the layer's pre-activations: the identity at the output, and
(W S Wᵀ) ∘ E[d dᵀ] below it, where W is the next kernel and d the activation's derivative. That is
the recursion of Botev, Ritter and Barber's KFRA (2017).
"""

import functools
from collections.abc import Callable, Sequence
from typing import TypeGuard

import numpy as np
import tensorflow as tf

from secondorder.optim import ops
from secondorder.optim.objectives.function import Objective, Parts
from secondorder.optim.objectives.network import floatx
from secondorder.optim.objectives.stack import NotAStack, dense_stack
from secondorder.optim.objectives.supervised import Data, ModelObjective, sum_over_chunks
from secondorder.optim.ops import Tensor
from secondorder.optim.preconditioners.kronecker import (
    Factors,
    Kronecker,
    damped_inverse,
    is_affordable,
)

Name = tuple[str, int]  # of a factor: "a" or "s", and its layer
# Up to these sides a factor takes milliseconds. The first layer's A is inverted only once.
SMALL_SIDE, SMALL_FIRST_SIDE = 256, 1024


class DenseFactors:
    """The factors of all layers, computed anew after ``every`` iterations."""

    def __init__(self, objective: ModelObjective, damping: float, every: int) -> None:
        self.objective, self.damping, self.every = objective, damping, every
        self.leading, self.blocks = dense_stack(objective.model)
        position = {id(v): i for i, v in enumerate(objective.model.trainable_variables)}
        # For each layer, where its trainable kernel and bias are among the objective's parts.
        self.slots = [
            [position.get(id(v)) for v in (block.dense.kernel, block.dense.bias)]
            for block in self.blocks
        ]
        groups = {i: tuple(s for s in slots if s is not None) for i, slots in enumerate(self.slots)}
        self.trained = [i for i, group in groups.items() if group]
        self.kronecker = Kronecker(objective.layout, tuple(groups[i] for i in self.trained))
        names = [(kind, i) for i in self.trained for kind in "as"]
        names = [name for name in names if name != ("s", len(self.blocks) - 1)]
        # The first layer's inputs never change, so its A⁻¹ is computed once.
        self._once = [name for name in names if name == ("a", 0)]
        self._changing = [name for name in names if name != ("a", 0)]
        self._first, self._later = map(self._inverses, (self._once, self._changing))
        self._inverted: dict[Name, Tensor] = {}

    def _inverses(self, names: list[Name]) -> Callable[[Tensor], Sequence[Tensor]]:
        """Never compiled: on a CPU a plain graph's Cholesky kernels beat XLA's."""
        if not names:
            return lambda x: []
        if self.objective.backprop:
            return functools.partial(self._in_numpy, names)
        function = functools.partial(self._in_a_graph, names)
        return self.objective.bound(("dense factors", self.damping, *names), function)

    def _in_numpy(self, names: list[Name], x: Tensor) -> list[Tensor]:
        assert self.objective.backprop
        kernels, sums = [], {"rows": self.objective.rows}
        for i, (kernel, inputs, slopes) in enumerate(self.objective.backprop.layers(x)):
            kernels.append(kernel)
            if ("a", i) in names:
                if self.blocks[i].dense.use_bias:
                    inputs = np.hstack([inputs, np.ones_like(inputs[:, :1])])
                sums[f"a{i}"] = inputs.T @ inputs
            if slopes is not None:
                sums[f"d{i}"] = slopes.T @ slopes
        return self._invert(names, sums, kernels)

    def _moments(self, x: Tensor, names: list[Name]) -> dict[str, Tensor]:
        """Sums over some rows of each layer's a aᵀ and d dᵀ."""
        for layer in self.leading:
            x = layer(x)
        x = tf.reshape(tf.cast(x, self.objective.dtype), [-1, x.shape[-1]])
        sums = {"rows": tf.constant(x.shape[0], x.dtype)}
        for i, (block, (kernel, bias)) in enumerate(zip(self.blocks, self.slots, strict=True)):
            if ("a", i) in names:
                columns = [x] * (kernel is not None) + [tf.ones_like(x[:, :1])] * (bias is not None)
                inputs = tf.concat(columns, 1)
                sums[f"a{i}"] = tf.matmul(inputs, inputs, transpose_a=True)
            if block is self.blocks[-1] or names == self._once:
                break
            z = tf.matmul(x, block.dense.kernel.value)
            if block.dense.use_bias:
                z += block.dense.bias.value
            with tf.GradientTape(watch_accessed_variables=False) as tape:
                tape.watch(z)
                x = block.activate(z)
            slopes = tape.gradient(x, z, unconnected_gradients="zero")
            sums[f"d{i}"] = tf.matmul(slopes, slopes, transpose_a=True)
        return sums

    def _in_a_graph(self, names: list[Name], x: Tensor, data: Data) -> list[Tensor]:
        objective = self.objective
        with floatx(objective.dtype), objective.scope(objective.layout.split(x), data.frozen):
            sums = sum_over_chunks(
                lambda rows: self._moments(rows, names),
                tf.nest.flatten(data.x)[0],
                objective.chunk_size,
            )
            kernels = [block.dense.kernel.value for block in self.blocks]
        return self._invert(names, sums, kernels)

    def _invert(self, names: list[Name], sums: dict[str, Tensor], kernels: Parts) -> list[Tensor]:
        responses: dict[int, Tensor] = {}
        for i in reversed(range(len(self.blocks) - 1 if names != self._once else 0)):
            above = kernels[i + 1]
            carried = above @ responses[i + 1] if i + 1 in responses else above
            responses[i] = ops.times_transposed(carried, above) * sums[f"d{i}"] / sums["rows"]
        return [
            damped_inverse(
                sums[f"a{i}"] / sums["rows"] if kind == "a" else responses[i], self.damping
            )
            for kind, i in names
        ]

    def refresh(self, x: Tensor, allowed: int) -> tuple[Factors, int]:
        inverses = self._inverted
        if not inverses:
            inverses.update(zip(self._once, self._first(x), strict=True))
        inverses.update(zip(self._changing, self._later(x), strict=True))
        return [(inverses["a", i], inverses.get(("s", i))) for i in self.trained], 0


def has_exact_factors(objective: Objective) -> TypeGuard[ModelObjective]:
    """Whether the objective is a Dense stack on a table, and all its factors are affordable."""
    if not isinstance(objective, ModelObjective):
        return False
    try:
        layers = [block.dense for block in dense_stack(objective.model)[1]]
    except NotAStack:
        return False
    own = sum(len(layer.trainable_variables) for layer in layers)
    sides, weights = [layer.kernel.shape[0] for layer in layers], sum(objective.layout.sizes)
    return own == len(objective.layout.sizes) and all(
        side <= (SMALL_SIDE if i else SMALL_FIRST_SIDE)
        or is_affordable(side, weights, objective.rows)
        for i, side in enumerate(sides)
    )
