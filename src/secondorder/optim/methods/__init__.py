"""Search directions, one file a method, and the protocol that they follow."""

from collections.abc import Callable
from typing import Any, NamedTuple, Protocol, TypeVar

from secondorder.optim import ops
from secondorder.optim.linesearch.interface import Found
from secondorder.optim.ops import Tensor

Precondition = Callable[[Tensor], Tensor]
Memory = TypeVar("Memory")


class Proposal(NamedTuple):
    """A line to search, and the step to try first."""

    direction: Tensor
    slope: Tensor  # gradient · direction
    first_step: Tensor
    fresh: Tensor  # the direction owes nothing to earlier ones, so a restart cannot help
    memory: Any  # what `learn` will be given


class Directions(Protocol[Memory]):
    """How a method chooses its lines. Points and gradients are flat vectors.

    An instance holds settings only. Whatever changes during a run is in its memory, a tuple of
    tensors whose shapes stay the same, so that the loop can be compiled.
    """

    slope_rtol: float  # how far Wolfe's search must flatten the slope, unless the user says

    def start(self, gradient: Tensor) -> Memory:
        """The memory before the first iteration."""

    def propose(self, gradient: Tensor, memory: Memory, precondition: Precondition) -> Proposal:
        """The next line. ``precondition`` is the identity for a method without a preconditioner."""

    def learn(self, memory: Memory, gradient: Tensor, found: Found) -> Memory:
        """The memory after a search. After a failed one, the next proposal must be fresh."""


def unit_step(direction: Tensor) -> Tensor:
    """With nothing known about curvature, try a move of length one."""
    largest = ops.largest(direction)
    return 1 / (largest * ops.norm(direction / largest))
