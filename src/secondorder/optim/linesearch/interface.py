"""What a line search is given, and what it returns."""

from collections.abc import Callable
from typing import ClassVar, NamedTuple, Protocol, runtime_checkable

from secondorder.optim.ops import Tensor


class Line(NamedTuple):
    """The loss along a direction, as a function of the step."""

    value: Callable[[Tensor], Tensor]
    value_and_gradient: Callable[[Tensor], tuple[Tensor, Tensor]]
    direction: Tensor
    loss: Tensor
    gradient: Tensor
    slope: Tensor


class SearchBudget(NamedTuple):
    """What a search may spend at most. A gradient is also two equivalent epochs."""

    gradients: Tensor
    equivalent_epochs: Tensor


class SearchResult(NamedTuple):
    """The chosen step, which is 0 where the search failed, and what it cost."""

    step: Tensor
    loss: Tensor
    gradient: Tensor
    slope: Tensor
    gradients: Tensor
    forwards: Tensor
    unbounded: Tensor


@runtime_checkable
class LineSearch(Protocol):
    """A line search with its settings. ``SEARCHES`` gives each a name."""

    least_epochs: ClassVar[int]  # what its cheapest successful search costs

    def search(
        self, line: Line, first_step: Tensor, left: SearchBudget, slope_rtol: float
    ) -> SearchResult:
        """Choose a step within the costs that are ``left``; the step 0 reports a failure.

        ``first_step`` and ``slope_rtol`` are the method's suggestions.
        """
