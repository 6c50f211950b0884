"""A line search for the strong Wolfe conditions, with cubic interpolation.

It brackets and zooms in one loop (Nocedal and Wright, Numerical Optimization, section 3.5). Where
loss differences drown in rounding it judges a step by its slope alone, which is the approximate
Wolfe test of Hager and Zhang.
"""

from dataclasses import dataclass
from typing import ClassVar, NamedTuple

import numpy as np

from secondorder.optim import ops
from secondorder.optim.checks import between
from secondorder.optim.linesearch.interface import Line, SearchBudget, SearchResult
from secondorder.optim.ops import Tensor, choose, count, dot

MAX_TRIALS = 40
MAX_GROWTH = 10.0
# A bracket this narrow, relative to its step, holds a kink: no slope in it need be small.
KINK_WIDTH = 0.01


class _Point(NamedTuple):
    step: Tensor
    loss: Tensor
    slope: Tensor


class _State(NamedTuple):
    trials: Tensor
    done: Tensor
    step: Tensor
    low: _Point  # acceptable loss, still going down
    high: _Point  # beyond the minimum; its step is infinite until there is a bracket
    best: _Point
    gradient: Tensor  # at best
    unbounded: Tensor


def _minimiser(a: _Point, b: _Point, noise: Tensor) -> Tensor:
    """The minimum of the cubic through two points, or of the slopes' secant where the losses
    cannot be told apart. Not finite where there is none."""
    width = b.step - a.step
    # Slopes are scaled to about 1, so that their squares neither overflow nor vanish.
    scale = ops.maximum(abs(a.slope), abs(b.slope))
    left, right = a.slope / scale, b.slope / scale
    mixed = left + right - 3 * (b.loss - a.loss) / (width * scale)
    root = ops.sqrt(mixed**2 - left * right)
    cubic = b.step - width * (right + root - mixed) / (right - left + 2 * root)
    secant = a.step + width * left / ops.minimum(left - right, -0.0)
    resolved = abs(b.loss - a.loss) > 10 * noise
    return ops.where(resolved & ops.is_finite(cubic) & (cubic > a.step), cubic, secant)


def _next_step(before: _Point, low: _Point, high: _Point, noise: Tensor) -> Tensor:
    """Extrapolate or interpolate within bounds, as Moré and Thuente (1994) do."""
    ahead = _minimiser(before, low, noise)
    ahead = ops.where(ahead > low.step, ahead, MAX_GROWTH * low.step)
    ahead = ops.clip(ahead, 1.1 * low.step, MAX_GROWTH * low.step)

    width = high.step - low.step
    inside = _minimiser(low, high, noise)
    unusable = ops.where(ops.is_finite(high.loss), width / 2, width / 10)
    inside = ops.where(ops.is_finite(inside), inside, low.step + unusable)
    # Stay off both ends so that the bracket shrinks, but let a wild first trial come far back.
    margin = ops.where(low.step > 0, width / 10, width / 1000)
    inside = ops.clip(inside, low.step + margin, high.step - width / 10)
    return ops.where(ops.is_finite(high.step), inside, ahead)


@dataclass(frozen=True)
class Wolfe:
    """A line search for the strong Wolfe conditions. Every trial costs a gradient.

    Where rounding hides the change of the loss, it judges a step by the slope alone.

    Args:
        slope_rtol: A step must bring the slope's size down to this share of its first value.
            ``None`` leaves the choice to the method.
        decrease_rtol: A step must lower the loss by this share of what the first slope promises.
    """

    slope_rtol: float | None = None
    decrease_rtol: float = 1e-4
    least_epochs: ClassVar[int] = 2

    def __post_init__(self) -> None:
        between("decrease_rtol", self.decrease_rtol, 0, 0.5)
        if self.slope_rtol is not None:
            between("slope_rtol", self.slope_rtol, self.decrease_rtol, 1)

    def search(
        self, line: Line, first_step: Tensor, left: SearchBudget, slope_rtol: float
    ) -> SearchResult:
        """Search ``line``. Short of the conditions, return the lowest point that was seen."""
        slope_rtol = self.slope_rtol or slope_rtol
        infinity = ops.full(line.loss, np.inf)
        noise = float(ops.finfo(line.loss).eps) ** (2 / 3) * abs(line.loss)
        origin = _Point(ops.full(line.loss, 0), line.loss, line.slope)
        limit = ops.minimum(ops.minimum(left.gradients, left.equivalent_epochs // 2), MAX_TRIALS)

        def attempt(state: _State) -> _State:
            loss, gradient = line.value_and_gradient(state.step)
            slope = dot(gradient, line.direction)
            finite = ops.is_finite(loss) & ops.is_finite(slope)
            trial = _Point(state.step, ops.where(finite, loss, infinity), slope)

            promised = trial.step * line.slope
            in_noise = (-promised <= 10 * noise) & (trial.loss <= line.loss + noise)
            lower = (trial.loss <= line.loss + self.decrease_rtol * promised) | in_noise
            accepted = lower & (abs(slope) <= -slope_rtol * line.slope)
            descending = lower & (slope < 0) & (trial.loss <= state.low.loss + noise)
            low, high = choose(descending, (trial, state.high), (state.low, trial))
            keep = accepted | (trial.loss < state.best.loss)
            best, gradient = choose(keep, (trial, gradient), (state.best, state.gradient))
            kink = high.step - low.step <= min(KINK_WIDTH, slope_rtol / 10) * low.step
            unbounded = ops.equal(loss, -infinity) & (best.step > 0)
            step = ops.cond(
                accepted, lambda: state.step, lambda: _next_step(state.low, low, high, noise)
            )
            done = accepted | kink | unbounded | ~ops.is_finite(step)
            unbounded |= (
                ~accepted
                & ops.is_inf(high.step)
                & (best.loss < line.loss - noise)
                & ((state.trials + 1 >= MAX_TRIALS) | done)
            )
            return _State(state.trials + 1, done, step, low, high, best, gradient, unbounded)

        no = np.False_
        beyond = _Point(infinity, infinity, infinity)
        start = _State(count(0), no, first_step, origin, beyond, origin, line.gradient, no)
        end = ops.repeat(lambda s: ~s.done & (s.trials < limit), attempt, start)
        best = end.best
        return SearchResult(
            best.step, best.loss, end.gradient, best.slope, end.trials, count(0), end.unbounded
        )
