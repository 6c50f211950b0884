"""What a line search is given, and what it returns."""

from collections.abc import Callable
from typing import NamedTuple

from secondorder.optim.ops import Tensor


class Line(NamedTuple):
    """The loss along a direction, as a function of the step."""

    value: Callable[[Tensor], Tensor]
    value_and_gradient: Callable[[Tensor], tuple[Tensor, Tensor]]
    direction: Tensor
    loss: Tensor
    gradient: Tensor
    slope: Tensor


class Allowance(NamedTuple):
    """What a search may spend at most. A gradient is also two equivalent epochs."""

    gradients: Tensor
    equivalent_epochs: Tensor


class Found(NamedTuple):
    """The chosen step, which is 0 where the search failed, and what it cost."""

    step: Tensor
    loss: Tensor
    gradient: Tensor
    slope: Tensor
    gradients: Tensor
    forwards: Tensor
    unbounded: Tensor
