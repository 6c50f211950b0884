"""Kronecker factors for any model, estimated without looking at its layers.

Random signs, sent back from the residuals, give a gradient whose covariance is the Gauss-Newton
matrix. With that gradient as a matrix G for each weight, A adds up G Gᵀ and S adds up Gᵀ G. These
are the statistics of Shampoo (Gupta, Koren and Singer, 2018). Where the covariance is a Kronecker
product, it equals A ⊗ S / tr(A).
"""

import math

import numpy as np
import tensorflow as tf

from secondorder.optim.objectives.function import Objective, ParameterLayout
from secondorder.optim.objectives.network import NetworkObjective
from secondorder.optim.ops import Tensor
from secondorder.optim.preconditioners.kronecker import (
    Factors,
    Kronecker,
    damped_inverse,
    is_affordable,
)

# `make bench ONLY=tuning` shows the problems that these were chosen on.
FIRST_PROBES, ITERATIONS_A_PROBE = 8, 5
HALF_LIFE = 20  # of the sums, in iterations
FLOOR = 0.03
# A factor is a full matrix up to the first side, and only a diagonal past the second. Between
# them it is full if it is affordable.
SMALL_SIDE, LARGEST_SIDE = 128, 1024


def _groups(layout: ParameterLayout) -> tuple[tuple[int, ...], ...]:
    """A vector joins the tensor before it as one more row, as a bias does, if its length fits."""
    groups: list[tuple[int, ...]] = []
    for i, shape in enumerate(layout.shapes):
        if i and len(shape) == 1 and len(groups[-1]) == 1 and layout.shapes[i - 1][-1:] == shape:
            groups[-1] += (i,)
        else:
            groups.append((i,))
    return tuple(groups)


def _moment(g: np.ndarray, rows: int) -> np.ndarray:
    """G Gᵀ, or its diagonal."""
    full = len(g) <= SMALL_SIDE or (len(g) <= LARGEST_SIDE and is_affordable(len(g), g.size, rows))
    return g @ g.T if full else np.einsum("ij,ij->i", g, g)


def _trace(moment: np.ndarray) -> float:
    return float(moment.trace() if moment.ndim == 2 else moment.sum())


def _damped_inverse(moment: np.ndarray, damping: float) -> np.ndarray:
    """The inverse of a moment that is scaled to a mean diagonal of 1, and damped."""
    scaled = moment * (len(moment) / _trace(moment)) if _trace(moment) else moment
    return 1 / (scaled + damping) if moment.ndim == 1 else damped_inverse(scaled, damping)


class ProbedFactors:
    """Running sums of the probes' moments, renewed every so many iterations ``until`` the last."""

    def __init__(
        self, objective: Objective, damping: float, every: int, until: float = math.inf
    ) -> None:
        if not isinstance(objective, NetworkObjective):
            raise ValueError(
                "A preconditioned method needs a Keras model: use fit or fit_residuals, or the "
                "method 'cg' or 'lbfgs'."
            )
        self.damping, self.every, self.dtype = damping, every, objective.dtype
        self.rows, self._iterations_left = objective.rows, until
        self._factors: Factors = []
        self.kronecker = Kronecker(objective.layout, _groups(objective.layout))
        self._probe = objective.on_arrays("probe", tf.constant(0))
        self._made = 0  # probes so far, which is the next one's seed
        blank = self.kronecker.matrices(np.zeros(sum(objective.layout.sizes)))
        self._sums = [[_moment(g, self.rows), _moment(g.T, self.rows)] for g in blank]
        self._sizes = [g.size for g in blank]

    def refresh(self, x: Tensor, allowed: int) -> tuple[Factors, int]:
        if self._iterations_left < 0:
            return self._factors, 0
        self._iterations_left -= self.every
        due = math.ceil(self.every / ITERATIONS_A_PROBE) if self._made else FIRST_PROBES
        probes = min(due, FIRST_PROBES, allowed)
        kept = 0.5 ** (self.every / HALF_LIFE) if probes else 1
        self._sums = [[kept * moment for moment in pair] for pair in self._sums]
        for seed in range(self._made, self._made + probes):
            gradient = np.asarray(self._probe(x, np.int32(seed))[0], "float64")
            if np.isfinite(gradient @ gradient):
                for pair, g in zip(self._sums, self.kronecker.matrices(gradient), strict=True):
                    pair[0] += _moment(g, self.rows)
                    pair[1] += _moment(g.T, self.rows)
        self._made += probes
        self._factors = self._invert()
        return self._factors, probes

    def _invert(self) -> Factors:
        # A group's level is its mean curvature. The floor bounds the steps of a group that has
        # next to no effect yet, such as the layers behind a kernel of zeros.
        levels = np.array([_trace(a) for a, _ in self._sums]) / self._sizes
        mean = np.average(levels, weights=self._sizes)
        levels = (
            np.where(levels > 0, np.maximum(levels, FLOOR * mean), mean) / mean
            if mean
            else 1 + levels
        )
        return [
            (
                (_damped_inverse(a, self.damping) / level).astype(self.dtype),
                _damped_inverse(s, self.damping).astype(self.dtype),
            )
            for (a, s), level in zip(self._sums, levels, strict=True)
        ]
