"""What a method that searches along lines has to provide."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import TYPE_CHECKING, Any, ClassVar, Generic, NamedTuple, TypeVar

from secondorder.optim import ops
from secondorder.optim.linesearch.interface import SearchResult
from secondorder.optim.ops import Tensor

if TYPE_CHECKING:
    from secondorder.optim.objectives.function import Objective
    from secondorder.optim.preconditioners.kronecker import Preconditioner

Precondition = Callable[[Tensor], Tensor]
Memory = TypeVar("Memory")


class Proposal(NamedTuple):
    """A line to search, and the step to try first."""

    direction: Tensor
    slope: Tensor  # gradient · direction
    first_step: Tensor
    restart: Tensor  # no earlier direction enters this one, so the run ends if its search fails
    memory: Any  # what `learn` will be given


class Descent(ABC, Generic[Memory]):
    """A method that chooses a direction, along which a line search then chooses the step.

    A subclass is a frozen dataclass of the method's settings. Whatever changes during a run is in
    its memory, a tuple of tensors whose shapes stay the same, so that the loop can be compiled.
    Points and gradients are flat vectors.
    """

    slope_rtol: ClassVar[float]  # how far Wolfe's search must flatten the slope, by default
    compiles: ClassVar[bool] = True  # False for a method that needs NumPy arrays
    max_move: float | None = None  # of a first trial, as a share of the point's length

    @abstractmethod
    def start(self, gradient: Tensor) -> Memory:
        """Return the memory before the first iteration."""

    @abstractmethod
    def propose(self, gradient: Tensor, memory: Memory, precondition: Precondition) -> Proposal:
        """Return the next line. Without a preconditioner, ``precondition`` is the identity."""

    @abstractmethod
    def learn(self, memory: Memory, gradient: Tensor, result: SearchResult) -> Memory:
        """Return the memory after a search. After a failed one, the next proposal is a restart."""

    def preconditioner(self, objective: Objective) -> Preconditioner | None:
        """Make the preconditioner of one run. Import it here, because it needs TensorFlow."""
        return None


def unit_step(direction: Tensor) -> Tensor:
    """With nothing known about curvature, try a move of length one."""
    largest = ops.largest(direction)
    return 1 / (largest * ops.norm(direction / largest))
