"""The directions of ``pcg``."""

from typing import NamedTuple

from secondorder.optim import ops
from secondorder.optim.linesearch.interface import Found
from secondorder.optim.methods import Precondition, Proposal, unit_step
from secondorder.optim.methods.cg import conjugate
from secondorder.optim.ops import Tensor, dot


class _Predicted(NamedTuple):
    offset: Tensor  # from the current point to the predicted minimum of the last line
    gradient: Tensor  # predicted there
    previous: Tensor  # the predicted gradient before that
    direction: Tensor
    norm: Tensor  # 0 before the first step and after a failed search
    step: Tensor


class PredictingConjugateGradient:
    """Polak-Ribière+ that needs about one gradient an iteration.

    Conjugacy needs exact line searches, which cost a second gradient. Here the minimum along the
    last direction and the gradient there are interpolated instead, and the next direction starts
    from that predicted point. Each search still runs from the true point, so every accepted step
    lowers the true loss. On a quadratic, and while first trials are accepted, the predicted points
    are linear CG's iterates.
    """

    slope_rtol = 0.6
    reach = 3.0  # the predicted step stays within this factor of the evaluated one

    def start(self, gradient: Tensor) -> _Predicted:
        zeros, zero = ops.full(gradient, 0, gradient.shape), ops.full(gradient, 0)
        return _Predicted(zeros, gradient, gradient, zeros, zero, zero)

    def propose(self, gradient: Tensor, memory: _Predicted, precondition: Precondition) -> Proposal:
        direction, norm, _ = conjugate(
            memory.gradient, memory.previous, memory.direction, memory.norm, precondition
        )
        step = ops.cond(memory.step > 0, lambda: memory.step, lambda: unit_step(direction))
        move = memory.offset + step * direction
        fresh = ops.equal(memory.norm, 0)
        memory = memory._replace(direction=direction, norm=norm, step=step)
        return Proposal(move, dot(gradient, move), ops.full(step, 1), fresh, memory)

    def learn(self, memory: _Predicted, gradient: Tensor, found: Found) -> _Predicted:
        # Step 1 ends on the line through the predicted point; any other only on the searched line.
        on_line = ops.equal(found.step, 1)
        start = ops.where(on_line, memory.gradient, gradient)
        move = memory.step * memory.direction
        move = ops.where(on_line, move, found.step * (memory.offset + move))
        slope = dot(start, move)
        ratio = slope / (slope - dot(found.gradient, move))
        ratio = ops.where(ratio > 0, ops.clip(ratio, 1 / self.reach, self.reach), 1)
        failed = ops.equal(found.step, 0)
        step = ops.where(failed, memory.step, memory.step * abs(found.step))
        return _Predicted(
            offset=(ratio - 1) * move,
            gradient=start + ratio * (found.gradient - start),
            previous=memory.gradient,
            direction=move / step,
            norm=ops.where(failed, ops.full(step, 0), memory.norm),
            step=step * ratio,
        )
