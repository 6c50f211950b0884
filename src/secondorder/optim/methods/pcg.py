"""Preconditioned Polak-Ribière+ that needs about one gradient an iteration.

Conjugacy needs exact line searches, which cost a second gradient. Here the minimum along the
last direction and the gradient there are interpolated instead, and the next direction starts
from that predicted point. Each search still runs from the true point, so every accepted step
lowers the true loss. On a quadratic, and while first trials are accepted, the predicted points
are linear CG's iterates.
"""

from __future__ import annotations

import math
from dataclasses import dataclass
from typing import TYPE_CHECKING, NamedTuple

from secondorder.optim import ops
from secondorder.optim.checks import between, whole
from secondorder.optim.linesearch.interface import SearchResult
from secondorder.optim.methods.cg import conjugate
from secondorder.optim.methods.interface import Descent, Precondition, Proposal, unit_step
from secondorder.optim.ops import Tensor, dot

if TYPE_CHECKING:
    from secondorder.optim.objectives.function import Objective
    from secondorder.optim.preconditioners.kronecker import Preconditioner

MAX_CORRECTION = 3.0  # the predicted step stays within this factor of the evaluated one


class _Predicted(NamedTuple):
    offset: Tensor  # from the current point to the predicted minimum of the last line
    gradient: Tensor  # predicted there
    previous: Tensor  # the predicted gradient before that
    direction: Tensor
    norm: Tensor  # 0 before the first step and after a failed search
    step: Tensor


@dataclass(frozen=True)
class PCG(Descent[_Predicted]):
    """CG preconditioned with two Kronecker factors for each weight matrix.

    It needs about one gradient an iteration, and less memory than :class:`PLBFGS`.

    Args:
        damping: Each factor gains this many times its mean diagonal.
        refresh: The factors are computed again after this many iterations.
        exact: Compute the factors of a plain stack of Dense layers from its layers. Otherwise
            they are estimated as :class:`PLBFGS` does. So they are for every other model, and
            where a layer is so wide that its factor would far outgrow the weights.
        max_move: Wolfe's search first tries a move of at most this share of the weights' length,
            because a blind leap can land where units are saturated. ``None`` sets no limit.
    """

    damping: float = 0.3
    refresh: int = 10
    exact: bool = True
    max_move: float | None = 0.5
    slope_rtol = 0.6

    def __post_init__(self) -> None:
        between("damping", self.damping, 0, math.inf)
        if self.max_move is not None:
            between("max_move", self.max_move, 0, math.inf)
        object.__setattr__(self, "refresh", whole("refresh", self.refresh))

    def preconditioner(self, objective: Objective) -> Preconditioner:
        from secondorder.optim.preconditioners.estimated import ProbedFactors
        from secondorder.optim.preconditioners.exact import DenseFactors, has_exact_factors

        if self.exact and has_exact_factors(objective):
            return DenseFactors(objective, self.damping, self.refresh)
        return ProbedFactors(objective, self.damping, self.refresh)

    def start(self, gradient: Tensor) -> _Predicted:
        zeros, zero = ops.full(gradient, 0, gradient.shape), ops.full(gradient, 0)
        return _Predicted(zeros, gradient, gradient, zeros, zero, zero)

    def propose(self, gradient: Tensor, memory: _Predicted, precondition: Precondition) -> Proposal:
        direction, norm, _ = conjugate(
            memory.gradient, memory.previous, memory.direction, memory.norm, precondition
        )
        step = ops.cond(memory.step > 0, lambda: memory.step, lambda: unit_step(direction))
        move = memory.offset + step * direction
        restart = ops.equal(memory.norm, 0)
        memory = memory._replace(direction=direction, norm=norm, step=step)
        return Proposal(move, dot(gradient, move), ops.full(step, 1), restart, memory)

    def learn(self, memory: _Predicted, gradient: Tensor, result: SearchResult) -> _Predicted:
        # Step 1 ends on the line through the predicted point; any other only on the searched line.
        on_line = ops.equal(result.step, 1)
        start = ops.where(on_line, memory.gradient, gradient)
        move = memory.step * memory.direction
        move = ops.where(on_line, move, result.step * (memory.offset + move))
        slope = dot(start, move)
        ratio = slope / (slope - dot(result.gradient, move))
        ratio = ops.where(ratio > 0, ops.clip(ratio, 1 / MAX_CORRECTION, MAX_CORRECTION), 1)
        failed = ops.equal(result.step, 0)
        step = ops.where(failed, memory.step, memory.step * abs(result.step))
        return _Predicted(
            offset=(ratio - 1) * move,
            gradient=start + ratio * (result.gradient - start),
            previous=memory.gradient,
            direction=move / step,
            norm=ops.where(failed, ops.full(step, 0), memory.norm),
            step=step * ratio,
        )
