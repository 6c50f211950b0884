"""Limited-memory BFGS (Nocedal and Wright, Numerical Optimization, section 7.2).

It is computed in the compact form of Byrd, Nocedal and Schnabel (1994), which takes five products
with the stored pairs in place of two loops over them. R is the triangle of the products sᵢ · yⱼ in
which step i is no newer than gradient change j. Its inverse is kept up to date, because dropping
the oldest pair only clears a row and a column of it. With a preconditioner, the updates start
from it in place of the identity.
"""

from dataclasses import dataclass
from typing import NamedTuple

from secondorder.optim import ops
from secondorder.optim.checks import whole
from secondorder.optim.linesearch.interface import SearchResult
from secondorder.optim.methods.interface import Descent, Precondition, Proposal, unit_step
from secondorder.optim.ops import Tensor, count, dot, times_vector, vector_times


class Pairs(NamedTuple):
    steps: Tensor  # a ring buffer, one row a pair
    changes: Tensor
    curvatures: Tensor  # R's diagonal
    inverse: Tensor  # of R; zero in the row and column of an empty place
    newest: Tensor
    curvature: Tensor  # of the newest pair; 0 while there is none
    direction: Tensor


@dataclass(frozen=True)
class LBFGS(Descent[Pairs]):
    """Limited-memory BFGS.

    Args:
        memory: How many of the last steps it remembers. Each takes two copies of the weights.
    """

    memory: int = 10
    slope_rtol = 0.9

    def __post_init__(self) -> None:
        object.__setattr__(self, "memory", whole("memory", self.memory))

    def start(self, gradient: Tensor) -> Pairs:
        m, n = self.memory, gradient.shape[0]
        blank = [ops.full(gradient, 0, shape) for shape in [(m, n), (m, n), (m,), (m, m)]]
        return Pairs._make([*blank, count(0), ops.full(gradient, 0), gradient])

    def propose(self, gradient: Tensor, memory: Pairs, precondition: Precondition) -> Proposal:
        restart, one = ops.equal(memory.curvature, 0), ops.full(gradient, 1)
        change = memory.changes[memory.newest]
        scale = ops.where(restart, one, memory.curvature / dot(change, precondition(change)))
        weights = times_vector(memory.inverse, times_vector(memory.steps, gradient))
        base = scale * precondition(vector_times(weights, memory.changes) - gradient)
        misses = memory.curvatures * weights + times_vector(memory.changes, base)
        direction = base - vector_times(vector_times(misses, memory.inverse), memory.steps)
        step = ops.cond(restart, lambda: unit_step(direction), lambda: one)
        slope = dot(gradient, direction)
        return Proposal(direction, slope, step, restart, memory._replace(direction=direction))

    def learn(self, memory: Pairs, gradient: Tensor, result: SearchResult) -> Pairs:
        step, change = result.step * memory.direction, result.gradient - gradient
        curvature = dot(step, change)

        def remember() -> Pairs:
            row = (memory.newest + 1) % self.memory
            new = ops.one_hot(gradient, row, self.memory)
            old = 1 - new
            inverse = memory.inverse * old * old[:, None]
            column = (new - times_vector(inverse, times_vector(memory.steps, change))) / curvature
            return Pairs(
                ops.with_row(memory.steps, row, step),
                ops.with_row(memory.changes, row, change),
                old * memory.curvatures + new * curvature,
                inverse + column[:, None] * new,
                row,
                curvature,
                memory.direction,
            )

        def skip() -> Pairs:
            """After a failed search, forget the other pairs too."""
            blank = ops.full(gradient, 0, (self.memory, self.memory)), ops.full(gradient, 0)
            kept = memory.inverse, memory.curvature
            inverse, newest = ops.choose(ops.equal(result.step, 0), blank, kept)
            return memory._replace(inverse=inverse, curvature=newest)

        # A pair without positive curvature would make the inverse Hessian indefinite.
        finite = ops.is_finite(curvature / dot(change, change)) & ops.is_finite(1 / curvature)
        return ops.cond((curvature > 0) & finite, remember, skip)
