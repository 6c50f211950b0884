"""The preconditioner of ``pcg`` and ``plbfgs``: a weight matrix's gradient G becomes A⁻¹ G S⁻¹.

A ⊗ S approximates that matrix's block of the Gauss-Newton matrix, as in K-FAC (Martens and Grosse,
2015). A describes what the weights multiply, and S how much the loss responds to the products.
"""

from dataclasses import dataclass
from typing import Protocol

import numpy as np
import scipy.linalg
import tensorflow as tf

from secondorder.optim import ops
from secondorder.optim.objectives.function import ParameterLayout
from secondorder.optim.ops import Tensor

# A⁻¹ and S⁻¹ for each group. A vector stands for a diagonal matrix, and None for the identity.
Factors = list[tuple[Tensor | None, Tensor | None]]
# Limits on a full factor. They keep its memory within a multiple of the weights', and the time to
# invert and apply it within a multiple of a gradient's, however wide a layer is.
MOST_TIMES_THE_WEIGHTS, MOST_TIMES_THE_ROWS = 16, 4


def is_affordable(side: int, weights: int, rows: int) -> bool:
    """Whether a full factor with this side is in proportion to the weights and the data."""
    return side**2 <= MOST_TIMES_THE_WEIGHTS * weights and side <= MOST_TIMES_THE_ROWS * rows


def damped_inverse(matrix: Tensor, damping: float) -> Tensor:
    """The inverse after adding ``damping`` times the mean diagonal, or else the identity."""
    # A dead layer has a zero factor, and a zero gradient that any scale will serve.
    if isinstance(matrix, np.ndarray):
        identity, level = np.eye(len(matrix), dtype=matrix.dtype), matrix.diagonal().mean() or 1
        factorise, invert = scipy.linalg.get_lapack_funcs(["potrf", "trtri"], [matrix])
        root, failed = factorise(matrix / level + damping * identity, lower=True)
        half = invert(root, lower=True)[0]
        return half.T @ half / level if not failed and np.isfinite(half).all() else identity
    identity = tf.eye(matrix.shape[0], dtype=matrix.dtype)
    level = tf.reduce_mean(tf.linalg.diag_part(matrix))
    level = tf.where(level > 0, level, tf.ones_like(level))
    root = tf.linalg.cholesky(matrix / level + damping * identity)
    half = tf.linalg.triangular_solve(root, identity)
    inverse = tf.matmul(half, half, transpose_a=True) / level
    return tf.where(tf.reduce_all(tf.math.is_finite(inverse)), inverse, identity)


@dataclass(frozen=True)
class Kronecker:
    """Each group names parameter tensors, such as a kernel and its bias, that form one matrix."""

    layout: ParameterLayout
    groups: tuple[tuple[int, ...], ...]

    def matrices(self, x: Tensor) -> list[Tensor]:
        """Each group's tensors stacked, with their last axis as the columns."""
        pieces, shapes = ops.split(x, self.layout.sizes), self.layout.shapes
        return [
            ops.concat([ops.reshape(pieces[i], [-1, (1, *shapes[i])[-1]]) for i in group])
            for group in self.groups
        ]

    def apply(self, gradient: Tensor, factors: Factors) -> Tensor:
        pieces: dict[int, Tensor] = {}
        for group, g, (left, right) in zip(
            self.groups, self.matrices(gradient), factors, strict=True
        ):
            if left is not None:
                g = left @ g if len(left.shape) == 2 else left[:, None] * g
            if right is not None:
                g = g @ right if len(right.shape) == 2 else g * right
            sizes = [self.layout.sizes[i] for i in group]
            pieces.update(zip(group, ops.split(ops.reshape(g, [-1]), sizes), strict=True))
        return ops.concat([pieces[i] for i in range(len(pieces))])


class Preconditioner(Protocol):
    """Keeps the factors of one run up to date."""

    kronecker: Kronecker
    every: int  # iterations between two refreshes

    def refresh(self, x: Tensor, allowed: int) -> tuple[Factors, int]:
        """The factors at ``x``, and how many of the ``allowed`` gradients they took."""
