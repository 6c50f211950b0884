"""Nonlinear conjugate gradient (Nocedal and Wright, Numerical Optimization, section 5.2)."""

from dataclasses import dataclass
from typing import NamedTuple

from secondorder.optim import ops
from secondorder.optim.linesearch.interface import SearchResult
from secondorder.optim.methods.interface import Descent, Precondition, Proposal, unit_step
from secondorder.optim.ops import Tensor, choose, dot

# CG restarts unless its direction keeps this share of the preconditioned gradient's slope. That is
# the sufficient descent condition, which the Wolfe conditions alone do not give Polak-Ribière+.
LEAST_DESCENT = 0.01


def polak_ribiere_plus(scaled: Tensor, change: Tensor, previous_norm: Tensor) -> Tensor:
    return ops.maximum(dot(scaled, change) / previous_norm, 0)


def conjugate(
    gradient: Tensor, previous: Tensor, direction: Tensor, norm: Tensor, precondition: Precondition
) -> tuple[Tensor, Tensor, Tensor]:
    """The next direction, gradient · preconditioned gradient, and slope. Norm 0 restarts."""
    scaled = precondition(gradient)
    beta = polak_ribiere_plus(scaled, gradient - previous, norm)
    restart, norm = ops.equal(norm, 0), dot(gradient, scaled)
    slope = beta * dot(direction, gradient) - norm
    descends = ~restart & (slope < -LEAST_DESCENT * norm) & ops.is_finite(slope)
    beta, slope = choose(descends, (beta, slope), (ops.full(beta, 0), -norm))
    return beta * direction - scaled, norm, slope


class _Conjugate(NamedTuple):
    gradient: Tensor
    direction: Tensor
    norm: Tensor  # gradient · preconditioned gradient
    slope: Tensor
    step: Tensor  # 0 before the first step and after a failed search


@dataclass(frozen=True)
class CG(Descent[_Conjugate]):
    """Nonlinear conjugate gradient: Polak-Ribière+, restarted when it stops descending."""

    slope_rtol = 0.1

    def start(self, gradient: Tensor) -> _Conjugate:
        zero = ops.full(gradient, 0)
        return _Conjugate(gradient, ops.full(gradient, 0, gradient.shape), zero, zero, zero)

    def propose(self, gradient: Tensor, memory: _Conjugate, precondition: Precondition) -> Proposal:
        known = memory.step > 0
        norm = ops.where(known, memory.norm, ops.full(memory.norm, 0))
        direction, norm, slope = conjugate(
            gradient, memory.gradient, memory.direction, norm, precondition
        )
        step = ops.cond(known, lambda: memory.step, lambda: unit_step(direction))
        memory = _Conjugate(gradient, direction, norm, slope, step)
        return Proposal(direction, slope, step, ~known, memory)

    def learn(self, memory: _Conjugate, gradient: Tensor, result: SearchResult) -> _Conjugate:
        # The next first trial is the step at which this line's slope would have been zero.
        correction = memory.slope / (memory.slope - result.slope)
        correction = ops.where(correction > 0, ops.clip(correction, 0.5, 2), 1)
        return memory._replace(step=abs(result.step) * correction)
