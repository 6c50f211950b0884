"""Search directions. Each proposes a line and a first step, then learns from the step taken."""

from collections.abc import Callable
from typing import Any, NamedTuple

import tensorflow as tf

from secondorder.optim.line import Found, choose
from secondorder.optim.objective import Tensor, dot

Precondition = Callable[[Tensor], Tensor]
# CG restarts unless its direction keeps this share of the preconditioned gradient's slope.
LEAST_DESCENT = 0.01


class Proposal(NamedTuple):
    direction: Tensor
    slope: Tensor
    first_step: Tensor
    fresh: Tensor  # the direction owes nothing to earlier ones, so a restart cannot help
    memory: Any


def _unit_step(direction: Tensor) -> Tensor:
    """With nothing known about curvature, try a move of length one."""
    largest = tf.reduce_max(tf.abs(direction))
    return 1 / (largest * tf.norm(direction / largest))


def polak_ribiere_plus(scaled: Tensor, change: Tensor, previous_norm: Tensor) -> Tensor:
    return tf.maximum(dot(scaled, change) / previous_norm, 0)


def _conjugate(
    gradient: Tensor, previous: Tensor, direction: Tensor, norm: Tensor, precondition: Precondition
) -> tuple[Tensor, Tensor, Tensor]:
    """The next direction, gradient · preconditioned gradient, and slope. Norm 0 restarts."""
    scaled = precondition(gradient)
    beta = polak_ribiere_plus(scaled, gradient - previous, norm)
    restart, norm = tf.equal(norm, 0), dot(gradient, scaled)
    slope = beta * dot(direction, gradient) - norm
    conjugate = ~restart & (slope < -LEAST_DESCENT * norm) & tf.math.is_finite(slope)
    beta, slope = choose(conjugate, (beta, slope), (tf.zeros_like(beta), -norm))
    return beta * direction - scaled, norm, slope


class _Conjugate(NamedTuple):
    gradient: Tensor
    direction: Tensor
    norm: Tensor  # gradient · preconditioned gradient
    slope: Tensor
    step: Tensor  # 0 before the first step and after a failed search


class ConjugateGradient:
    """Polak-Ribière+ directions, as the dissertation uses them."""

    slope_rtol = 0.1

    def start(self, gradient: Tensor) -> _Conjugate:
        zero = tf.zeros([], gradient.dtype)
        return _Conjugate(gradient, tf.zeros_like(gradient), zero, zero, zero)

    def propose(self, gradient: Tensor, memory: _Conjugate, precondition: Precondition) -> Proposal:
        known = memory.step > 0
        norm = tf.where(known, memory.norm, tf.zeros_like(memory.norm))
        direction, norm, slope = _conjugate(
            gradient, memory.gradient, memory.direction, norm, precondition
        )
        step = tf.cond(known, lambda: memory.step, lambda: _unit_step(direction))
        memory = _Conjugate(gradient, direction, norm, slope, step)
        return Proposal(direction, slope, step, ~known, memory)

    def learn(self, memory: _Conjugate, gradient: Tensor, found: Found) -> _Conjugate:
        # The next first trial is the step at which this line's slope would have been zero.
        correction = memory.slope / (memory.slope - found.slope)
        correction = tf.where(correction > 0, tf.clip_by_value(correction, 0.5, 2), 1)
        return memory._replace(step=tf.abs(found.step) * correction)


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
        zeros, zero = tf.zeros_like(gradient), tf.zeros([], gradient.dtype)
        return _Predicted(zeros, gradient, gradient, zeros, zero, zero)

    def propose(self, gradient: Tensor, memory: _Predicted, precondition: Precondition) -> Proposal:
        direction, norm, _ = _conjugate(
            memory.gradient, memory.previous, memory.direction, memory.norm, precondition
        )
        step = tf.cond(memory.step > 0, lambda: memory.step, lambda: _unit_step(direction))
        move = memory.offset + step * direction
        fresh = tf.equal(memory.norm, 0)
        memory = memory._replace(direction=direction, norm=norm, step=step)
        return Proposal(move, dot(gradient, move), tf.ones_like(step), fresh, memory)

    def learn(self, memory: _Predicted, gradient: Tensor, found: Found) -> _Predicted:
        # Step 1 ends on the line through the predicted point; any other only on the searched line.
        on_line = tf.equal(found.step, 1)
        start = tf.where(on_line, memory.gradient, gradient)
        move = memory.step * memory.direction
        move = tf.where(on_line, move, found.step * (memory.offset + move))
        slope = dot(start, move)
        ratio = slope / (slope - dot(found.gradient, move))
        ratio = tf.where(ratio > 0, tf.clip_by_value(ratio, 1 / self.reach, self.reach), 1)
        failed = tf.equal(found.step, 0)
        step = tf.where(failed, memory.step, memory.step * tf.abs(found.step))
        return _Predicted(
            offset=(ratio - 1) * move,
            gradient=start + ratio * (found.gradient - start),
            previous=memory.gradient,
            direction=move / step,
            norm=tf.where(failed, tf.zeros_like(step), memory.norm),
            step=step * ratio,
        )


class _Pairs(NamedTuple):
    steps: Tensor  # a ring buffer, one row a pair
    changes: Tensor
    inverse_curvatures: Tensor  # 0 marks an empty row
    newest: Tensor
    scale: Tensor  # 0 while there are no pairs
    direction: Tensor


class LimitedMemoryBFGS:
    """The two-loop recursion (Nocedal and Wright, Numerical Optimization, algorithm 7.4)."""

    slope_rtol = 0.9

    def __init__(self, size: int) -> None:
        self.size = size

    def start(self, gradient: Tensor) -> _Pairs:
        rows = tf.zeros([self.size, gradient.shape[0]], gradient.dtype)
        empty = tf.zeros([self.size], gradient.dtype)
        return _Pairs(rows, rows, empty, tf.constant(0), empty[0], tf.zeros_like(gradient))

    def propose(self, gradient: Tensor, memory: _Pairs, precondition: Precondition) -> Proposal:
        def pair(age: Tensor) -> list[Tensor]:
            row = (memory.newest - age) % self.size
            return [tf.gather(rows, row) for rows in memory[:3]]

        def backward(age: Tensor, q: Tensor, weights: Tensor) -> tuple[Tensor, Tensor, Tensor]:
            step, change, inverse = pair(age)
            weight = inverse * dot(step, q)
            here = tf.equal(tf.range(self.size), age)
            return age + 1, q - weight * change, tf.where(here, weight, weights)

        def forward(age: Tensor, r: Tensor) -> tuple[Tensor, Tensor]:
            step, change, inverse = pair(age)
            return age - 1, r + (tf.gather(weights, age) - inverse * dot(change, r)) * step

        blank = tf.zeros_like(memory.inverse_curvatures)
        _, q, weights = tf.while_loop(
            lambda age, *_: age < self.size, backward, (0, -gradient, blank)
        )
        fresh = tf.equal(memory.scale, 0)
        q *= tf.where(fresh, tf.ones_like(memory.scale), memory.scale)
        _, direction = tf.while_loop(lambda age, _: age >= 0, forward, (self.size - 1, q))
        step = tf.cond(fresh, lambda: _unit_step(direction), lambda: tf.ones_like(memory.scale))
        slope = dot(gradient, direction)
        return Proposal(direction, slope, step, fresh, memory._replace(direction=direction))

    def learn(self, memory: _Pairs, gradient: Tensor, found: Found) -> _Pairs:
        step, change = found.step * memory.direction, found.gradient - gradient
        curvature = dot(step, change)
        scale = curvature / dot(change, change)
        # A pair without positive curvature would make the inverse Hessian indefinite.
        usable = (curvature > 0) & tf.math.is_finite(scale) & tf.math.is_finite(1 / curvature)
        row = (memory.newest + 1) % self.size
        zero = tf.zeros_like(scale)
        inverse = tf.where(usable, 1 / curvature, zero)
        steps, changes, inverses = (
            tf.tensor_scatter_nd_update(rows, [[row]], [value])
            for rows, value in zip(memory[:3], (step, change, inverse), strict=True)
        )
        failed = tf.equal(found.step, 0)
        scale = tf.where(failed, zero, tf.where(usable, scale, memory.scale))
        return _Pairs(
            steps, changes, tf.where(failed, zero, inverses), row, scale, memory.direction
        )
