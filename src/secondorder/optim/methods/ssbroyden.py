"""The self-scaled Broyden method, a quasi-Newton method with a dense inverse Hessian H.

After a step s that changed the gradient by y, with u = H y and v = s / sᵀy - u / uᵀy,

    H ← (H - u uᵀ / uᵀy + φ uᵀy v vᵀ) / τ + s sᵀ / sᵀy.

BFGS has τ = φ = 1. Here both follow Al-Baali's rules, which Urbán, Stefanou and Pons brought to
physics-informed networks (arXiv:2405.04230). H starts from the preconditioner of ``plbfgs``, which
also makes the first iterations, while the curvature still changes too fast to be worth storing.
"""

from __future__ import annotations

from dataclasses import dataclass
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from secondorder.optim.checks import whole
from secondorder.optim.linesearch.interface import SearchResult
from secondorder.optim.methods.interface import Descent, Precondition, Proposal
from secondorder.optim.methods.lbfgs import Pairs
from secondorder.optim.methods.plbfgs import PLBFGS
from secondorder.optim.ops import Tensor

if TYPE_CHECKING:
    from secondorder.optim.objectives.function import Objective
    from secondorder.optim.preconditioners.kronecker import Preconditioner

MOST_WEIGHTS = 12_000  # the matrix then takes 1.2 GB
PENDING = 32  # rows of updates that are added to the matrix together
WARM_UP = PLBFGS()
# In a fit, bolder first steps lead to large weights, and these slow the later steps down.
FIT_DAMPING = 1.0


class InverseHessian:
    """H = scale (M + Aᵀ B), in float64. Only one triangle of M is read and written, in place.

    A pass over M is what an iteration costs. So the updates wait in A and B until one call of
    BLAS adds several, and the division by τ changes only ``scale``.
    """

    def __init__(self, matrix: np.ndarray, scale: float) -> None:
        from scipy.linalg import blas

        self.blas, self.matrix, self.scale = blas, np.asfortranarray(matrix), scale
        self.a, self.b = np.zeros((2, PENDING, len(matrix)))
        self.rows = 0

    def times(self, vector: np.ndarray) -> np.ndarray:
        pending = self.b[: self.rows] @ vector @ self.a[: self.rows]
        return self.scale * (self.blas.dsymv(1.0, self.matrix, vector) + pending)

    def update(
        self, direction: np.ndarray, step: float, old: np.ndarray, new: np.ndarray
    ) -> np.ndarray:
        """Learn from a step along -H ``old`` to the gradient ``new``, and return -H ``new``."""
        scaled = self.times(new)
        s, y, u = step * direction, new - old, scaled + direction
        sy, uy = s @ y, u @ y
        if not (sy > 0 and uy > 0):  # an update would make H indefinite
            return -scaled
        tau, phi = self_scaling(-step * (s @ old) / sy, uy / sy, len(s))
        a, mixed = np.stack([s, u]), -phi / (tau * sy)
        b = np.array([[(1 - mixed * uy) / sy, mixed], [mixed, (phi - 1) / (tau * uy)]]) @ a
        self._add(tau, a, b)
        return -scaled / tau - b @ new @ a

    def _add(self, tau: float, a: np.ndarray, b: np.ndarray) -> None:
        """H ← H / τ + aᵀ b, where the product of the two pairs of rows is symmetric."""
        self.scale /= tau
        rows = slice(self.rows, self.rows + 2)
        self.a[rows], self.b[rows], self.rows = a, b / self.scale, rows.stop
        if self.rows == PENDING:
            self.blas.dsyr2k(
                self.scale / 2, self.a.T, self.b.T, self.scale, self.matrix, overwrite_c=True
            )
            self.scale, self.rows = 1.0, 0


def self_scaling(b: float, h: float, size: int) -> tuple[float, float]:
    """τ and φ, from b = sᵀH⁻¹s / sᵀy and h = yᵀH y / sᵀy."""
    a = b * h - 1
    if a < 1e-8 or size == 1:  # s and H y are parallel, so v is zero and φ has no effect
        return min(1, 1 / b), 1
    least = min(1, h / (1 + a) / (1 + np.sqrt(a / (1 + a))))  # h (1 - √·), without cancellation
    theta = max((least - 1) / a, min(1 / least, (1 - b) / b))
    sigma = max(1 + a * theta, least)
    shrink, root = min(1, 1 / b), sigma ** (1 / (1 - size))
    tau = min(shrink * root, sigma) if theta <= 0 else shrink * min(root, 1 / theta)
    return tau, (1 - theta) / sigma


class _WarmingUp(NamedTuple):
    pairs: Pairs
    iterations: int


class _Dense(NamedTuple):
    inverse: InverseHessian
    direction: np.ndarray  # -H g
    decrease: float  # of the loss in the last step, as its slopes give it


@dataclass(frozen=True)
class SSBroyden(Descent[_WarmingUp | _Dense]):
    """Self-scaled Broyden: an accurate method for any smooth loss with few weights.

    It stores a float64 matrix with a row and a column for each weight, and so refuses more than
    12,000 weights. Its loop runs in Python on the CPU, whatever ``jit_compile`` says.

    Args:
        warm_up: It begins with this many iterations of :class:`PLBFGS`, or with one for each
            weight if that is fewer. In ``minimize`` they have no preconditioner.
    """

    warm_up: int = 100
    slope_rtol = 0.9
    compiles = False
    max_move = WARM_UP.max_move

    def __post_init__(self) -> None:
        object.__setattr__(self, "warm_up", whole("warm_up", self.warm_up))

    def preconditioner(self, objective: Objective) -> Preconditioner | None:
        from secondorder.optim.objectives.network import NetworkObjective
        from secondorder.optim.objectives.residuals import ResidualObjective
        from secondorder.optim.preconditioners.estimated import ProbedFactors

        size, is_network = sum(objective.layout.sizes), isinstance(objective, NetworkObjective)
        if size > MOST_WEIGHTS:
            raise ValueError(
                f"'ssbroyden' takes at most {MOST_WEIGHTS:,} weights, because it stores a matrix "
                f"of their number squared, and this problem has {size:,}. Use the method "
                f"{'plbfgs' if is_network else 'lbfgs'!r}."
            )
        if not is_network:
            return None
        damping = WARM_UP.damping if isinstance(objective, ResidualObjective) else FIT_DAMPING
        return ProbedFactors(objective, damping, WARM_UP.refresh, min(self.warm_up, size))

    def start(self, gradient: Tensor) -> _WarmingUp:
        return _WarmingUp(WARM_UP.start(gradient), 0)

    def propose(
        self, gradient: Tensor, memory: _WarmingUp | _Dense, precondition: Precondition
    ) -> Proposal:
        if isinstance(memory, _WarmingUp):
            if memory.iterations < min(self.warm_up, len(gradient)) or not memory.pairs.curvature:
                proposal = WARM_UP.propose(gradient, memory.pairs, precondition)
                return proposal._replace(memory=memory._replace(pairs=proposal.memory))
            inverse = _first_inverse(memory.pairs, precondition)
            memory = _Dense(inverse, -inverse.times(gradient), np.inf)
        direction = memory.direction.astype(gradient.dtype)
        slope = gradient @ direction
        # Self-scaling keeps H large, so the step 1 mostly overshoots. Expect the last decrease
        # again instead (Nocedal and Wright, Numerical Optimization, equation 3.60).
        step = gradient.dtype.type(min(1, 2.02 * memory.decrease / -slope))
        return Proposal(direction, slope, step, np.False_, memory)

    def learn(
        self, memory: _WarmingUp | _Dense, gradient: Tensor, result: SearchResult
    ) -> _WarmingUp | _Dense:
        if isinstance(memory, _WarmingUp):
            return _WarmingUp(WARM_UP.learn(memory.pairs, gradient, result), memory.iterations + 1)
        if result.step == 0:
            return self.start(gradient)
        inverse, direction, _ = memory
        old, new = gradient.astype("float64"), result.gradient.astype("float64")
        first, last = direction @ old, direction @ new
        decrease = -abs(result.step) * (first + min(last, -first / 2)) / 2
        return _Dense(inverse, inverse.update(direction, result.step, old, new), decrease)


def _first_inverse(pairs: Pairs, precondition: Precondition) -> InverseHessian:
    """The preconditioner as a matrix, scaled to the last step's curvature as L-BFGS scales it."""
    change = pairs.changes[pairs.newest]
    matrix = np.eye(len(change))
    for row in matrix:
        row[:] = precondition(row)
    return InverseHessian(matrix.T, float(pairs.curvature / (change @ precondition(change))))
