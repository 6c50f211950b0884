"""The preconditioner of ``pcg``: each Dense layer's gradient G becomes A⁻¹ G S⁻¹.

A is the second moment of the layer's inputs, with a column of ones for the bias. S says how much
the outputs respond to the layer's pre-activations: the identity at the output, and
(W S Wᵀ) ∘ E[d dᵀ] below it, where W is the next kernel and d the activation's derivative.
A ⊗ S approximates the layer's block of the Gauss-Newton matrix.
"""

from typing import Any

import tensorflow as tf

from secondorder.optim.network import Data, ModelObjective, floatx, sum_over_chunks
from secondorder.optim.objective import Tensor, graph
from secondorder.optim.stack import NotAStack, dense_stack

Factors = list[tuple[Any, Any]]  # A⁻¹ and S⁻¹ for each layer; None where there is nothing to apply


def _damped_inverse(matrix: Tensor, damping: float) -> Tensor:
    identity = tf.eye(matrix.shape[0], dtype=matrix.dtype)
    level = tf.reduce_mean(tf.linalg.diag_part(matrix))
    # A dead layer has a zero factor, and a zero gradient that any scale will serve.
    level = tf.where(level > 0, level, tf.ones_like(level))
    root = tf.linalg.cholesky(matrix / level + damping * identity)
    half = tf.linalg.triangular_solve(root, identity)
    inverse = tf.matmul(half, half, transpose_a=True) / level
    return tf.where(tf.reduce_all(tf.math.is_finite(inverse)), inverse, identity)


class Kronecker:
    def __init__(self, objective: ModelObjective, damping: float) -> None:
        self.objective = objective
        self.damping = damping
        try:
            self.leading, self.blocks = dense_stack(objective.model)
        except NotAStack as error:
            raise ValueError(
                f"'pcg' needs a plain stack of Dense layers, but {error}. "
                "The methods 'cg' and 'lbfgs' work on any model."
            ) from None
        position = {id(v): i for i, v in enumerate(objective.model.trainable_variables)}
        # For each layer, where its trainable kernel and bias are among the objective's parts.
        self.slots = [
            [position.get(id(v)) for v in (block.dense.kernel, block.dense.bias)]
            for block in self.blocks
        ]
        # A plain graph: on a CPU its Cholesky kernels beat XLA's and need no compiling.
        self.factors = graph(self._factors)

    def _moments(self, x: Tensor, skip_first: bool) -> dict[str, Tensor]:
        """Sums over some rows of each layer's a aᵀ and d dᵀ."""
        for layer in self.leading:
            x = layer(x)
        x = tf.reshape(tf.cast(x, self.objective.dtype), [-1, x.shape[-1]])
        sums = {"rows": tf.constant(x.shape[0], x.dtype)}
        for i, (block, (kernel, bias)) in enumerate(zip(self.blocks, self.slots, strict=True)):
            columns = [x] * (kernel is not None) + [tf.ones_like(x[:, :1])] * (bias is not None)
            if columns and not (i == 0 and skip_first):
                inputs = tf.concat(columns, 1)
                sums[f"a{i}"] = tf.matmul(inputs, inputs, transpose_a=True)
            if block is self.blocks[-1]:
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

    def _factors(self, x: Tensor, data: Data, previous: Factors | None) -> Factors:
        """The first layer's inputs never change, so its A⁻¹ is taken from ``previous``."""
        objective = self.objective
        with floatx(objective.dtype), objective.scope(objective.split(x), data):
            sums = sum_over_chunks(
                lambda rows: self._moments(rows, previous is not None),
                tf.nest.flatten(data.x)[0],
                objective.chunk_size,
            )
            kernels = [block.dense.kernel.value for block in self.blocks]
        factors: Factors = []
        response = None
        for i in reversed(range(len(self.blocks))):
            if i < len(self.blocks) - 1:
                above = kernels[i + 1]
                carried = above if response is None else tf.matmul(above, response)
                response = (
                    tf.matmul(carried, above, transpose_b=True) * sums[f"d{i}"] / sums["rows"]
                )
            if f"a{i}" in sums:
                left = _damped_inverse(sums[f"a{i}"] / sums["rows"], self.damping)
            else:
                left = previous[0][0] if previous and i == 0 else None
            trained = left is not None and response is not None
            factors.insert(0, (left, _damped_inverse(response, self.damping) if trained else None))
        return factors

    def apply(self, gradient: Tensor, factors: Factors) -> Tensor:
        parts = self.objective.split(gradient)
        for layer, (left, right) in zip(self.slots, factors, strict=True):
            slots = [slot for slot in layer if slot is not None]
            if not slots:
                continue
            rows = [tf.reshape(parts[slot], [-1, parts[slot].shape[-1]]) for slot in slots]
            scaled = tf.matmul(left, tf.concat(rows, 0))
            if right is not None:
                scaled = tf.matmul(scaled, right)
            for slot, piece in zip(
                slots, tf.split(scaled, [r.shape[0] for r in rows]), strict=True
            ):
                parts[slot] = piece
        return self.objective.join(parts)
