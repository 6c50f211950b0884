"""A line search on loss values alone: bracket a minimum, then shrink the bracket as Brent does.

Each trial is the vertex of the parabola through the three best points, or a golden-section step
where that vertex cannot be trusted. One gradient is computed, at the chosen step.
"""

import math
from dataclasses import dataclass
from typing import ClassVar, NamedTuple

import numpy as np

from secondorder.optim import ops
from secondorder.optim.checks import between
from secondorder.optim.linesearch.interface import Line, SearchBudget, SearchResult
from secondorder.optim.ops import Tensor, choose, count, dot

GOLDEN_GROWTH = (1 + math.sqrt(5)) / 2
GOLDEN_SECTION = 2 - GOLDEN_GROWTH
MAX_GROWTH = 100.0
MAX_BRACKET_TRIALS = 60
MAX_TRIALS = 120


class _Point(NamedTuple):
    step: Tensor
    loss: Tensor


class _Bracket(NamedTuple):
    trials: Tensor
    a: _Point
    b: _Point
    c: _Point


class _Interval(NamedTuple):
    trials: Tensor
    left: Tensor
    right: Tensor
    best: _Point
    second: _Point
    third: _Point
    move: Tensor
    earlier_move: Tensor


def _evaluate(line: Line, step: Tensor) -> _Point:
    loss = line.value(step)
    return _Point(step, ops.where(ops.is_finite(loss), loss, ops.full(loss, np.inf)))


def _vertex(a: _Point, b: _Point, c: _Point) -> Tensor:
    """The minimum of the parabola through three points, by divided differences; else NaN."""
    slope = (b.loss - a.loss) / (b.step - a.step)
    curvature = ((c.loss - b.loss) / (c.step - b.step) - slope) / (c.step - a.step)
    vertex = (a.step + b.step - slope / curvature) / 2
    usable = (curvature > 0) & ops.is_finite(curvature)
    return ops.where(usable, vertex, ops.full(vertex, np.nan))


def _bracket(line: Line, first_step: Tensor, limit: Tensor) -> _Bracket:
    """Walk downhill from the steps 0 and ``first_step`` until the loss stops falling."""

    def grow(bracket: _Bracket) -> _Bracket:
        trials, a, b, c = bracket
        stride = c.step - b.step
        growth = (_vertex(a, b, c) - c.step) / stride
        golden = ops.full(stride, GOLDEN_GROWTH)
        growth = ops.where(growth > golden, ops.minimum(growth, MAX_GROWTH), golden)
        first = ops.equal(trials, 0)
        trial = _evaluate(line, ops.where(first, first_step, c.step + growth * stride))
        middle, last = choose(first & (trial.loss > c.loss), (trial, c), (c, trial))
        return _Bracket(trials + 1, b, middle, last)

    origin = _Point(ops.full(line.loss, 0), line.loss)
    return ops.repeat(
        lambda s: ((s.trials < 2) | (s.c.loss < s.b.loss)) & (s.trials < limit),
        grow,
        _Bracket(count(0), origin, origin, origin),
    )


def _shrink(
    line: Line, start: _Interval, tolerance: float, floor: Tensor, limit: Tensor
) -> _Interval:
    def resolution(s: _Interval) -> Tensor:
        return tolerance * abs(s.best.step) + floor

    def unfinished(s: _Interval) -> Tensor:
        reach = ops.maximum(s.best.step - s.left, s.right - s.best.step)
        return (reach > 2 * resolution(s)) & (s.trials < limit)

    def refine(s: _Interval) -> _Interval:
        here, least = s.best.step, resolution(s)
        roomier = ops.where(here - s.left < s.right - here, s.right, s.left) - here
        vertex = _vertex(s.best, s.second, s.third)
        # Parabolic moves must halve every other trial; that bounds the worst case.
        trusted = (
            (vertex > s.left)
            & (vertex < s.right)
            & (abs(vertex - here) < abs(s.earlier_move) / 2)
            & (abs(s.earlier_move) > least)
        )
        move = ops.where(trusted, vertex - here, GOLDEN_SECTION * roomier)
        crowded = trusted & (ops.minimum(vertex - s.left, s.right - vertex) < 2 * least)
        move = ops.where(crowded | (abs(move) < least), least * ops.sign(roomier), move)
        trial = _evaluate(line, here + move)

        better = trial.loss < s.best.loss
        loser = ops.where(better, here, trial.step)
        left, right = choose(ops.equal(better, move > 0), (loser, s.right), (s.left, loser))
        ranked = choose(
            better,
            (trial, s.best, s.second),
            choose(
                trial.loss <= s.second.loss,
                (s.best, trial, s.second),
                (s.best, s.second, choose(trial.loss <= s.third.loss, trial, s.third)),
            ),
        )
        earlier = ops.where(trusted, s.move, roomier)
        return _Interval._make([s.trials + 1, left, right, *ranked, move, earlier])

    return ops.repeat(unfinished, refine, start)


@dataclass(frozen=True)
class Brent:
    """Bracketing and Brent's search, as in the dissertation. Every trial costs a forward pass.

    Args:
        tolerance: The bracket shrinks until the step is known to this relative precision.
        first_step: The bracket grows from the steps 0 and this one. ``None`` takes a guess from
            the previous iteration.
    """

    tolerance: float = 0.1
    first_step: float | None = 1.0
    least_epochs: ClassVar[int] = 3

    def __post_init__(self) -> None:
        between("tolerance", self.tolerance, 0, 1)
        if self.first_step is not None:
            between("first_step", self.first_step, 0, math.inf)

    def search(
        self, line: Line, first_step: Tensor, left: SearchBudget, slope_rtol: float
    ) -> SearchResult:
        """Search ``line``. It fails unless some trial's loss is strictly lower than the start's."""
        first_step = (self.first_step or first_step) + ops.full(line.loss, 0)
        forwards_left = ops.maximum(left.equivalent_epochs - 2, 0)  # two pay for the gradient
        trials, a, b, c = _bracket(line, first_step, ops.minimum(forwards_left, MAX_BRACKET_TRIALS))
        falling = c.loss < b.loss
        low, high = ops.minimum(a.step, c.step), ops.maximum(a.step, c.step)
        second, third = choose(a.loss < c.loss, (a, c), (c, a))
        best = choose(c.loss < b.loss, c, b)
        start = _Interval(trials, low, high, best, second, third, high - low, high - low)
        # A relative tolerance cannot end the search at step 0, so it has an absolute floor.
        floor = float(ops.finfo(line.loss).eps) ** 2 * first_step
        limit = ops.where(falling, trials, ops.minimum(forwards_left, MAX_TRIALS))
        end = _shrink(line, start, self.tolerance, floor, limit)

        lower = end.best.loss < line.loss
        gradient = ops.cond(
            lower, lambda: line.value_and_gradient(end.best.step)[1], lambda: line.gradient
        )
        slope = dot(gradient, line.direction)
        point = choose(
            lower & ops.is_finite(slope),
            (end.best.step, end.best.loss, gradient, slope),
            (ops.full(line.loss, 0), line.loss, line.gradient, line.slope),
        )
        overflowed = end.best.loss < -(float(ops.finfo(line.loss).max) ** 0.75)
        unbounded = (falling & (trials >= MAX_BRACKET_TRIALS)) | overflowed
        return SearchResult._make([*point, count(lower), end.trials, unbounded])
