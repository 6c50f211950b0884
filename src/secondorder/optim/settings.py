"""Methods, line searches and budgets as plain, validated values."""

from __future__ import annotations

import math
from abc import ABC, abstractmethod
from dataclasses import dataclass
from numbers import Real
from typing import TYPE_CHECKING, Any, ClassVar, Protocol, runtime_checkable

if TYPE_CHECKING:
    from secondorder.optim.linesearch.interface import Allowance, Found, Line
    from secondorder.optim.methods import Directions
    from secondorder.optim.objectives.function import Objective
    from secondorder.optim.ops import Tensor
    from secondorder.optim.preconditioners.kronecker import Preconditioner

FIRST_ORDER = ("sgd", "rmsprop", "adadelta", "adam")
DEFAULT_GRADIENTS = 2000
UNLIMITED = 2**60


def whole(name: str, value: Any, least: int = 1) -> int:
    """Return ``value`` as an int, or raise unless it is a whole number of at least ``least``."""
    if isinstance(value, bool) or not isinstance(value, Real) or not float(value).is_integer():
        raise ValueError(f"{name} must be a whole number, got {value!r}.")
    if float(value) < least:
        raise ValueError(f"{name} must be at least {least}, got {value!r}.")
    return int(float(value))


def _between(name: str, value: Any, low: float, high: float) -> None:
    if not isinstance(value, Real) or not low < float(value) < high:
        raise ValueError(f"{name} must lie strictly between {low} and {high}, got {value!r}.")


class Descent(ABC):
    """The settings of a method that searches along lines. ``METHODS`` gives each a name."""

    max_move: float | None = None

    @abstractmethod
    def directions(self) -> Directions:
        """The method itself. Import it in here, so that the settings need no TensorFlow."""

    def preconditioner(self, objective: Objective) -> Preconditioner | None:
        """What scales the gradients that the method sees, if anything."""
        return None


@dataclass(frozen=True)
class CG(Descent):
    """Nonlinear conjugate gradient: Polak-Ribière+, restarted when it stops descending."""

    def directions(self) -> Directions:
        from secondorder.optim.methods.cg import ConjugateGradient

        return ConjugateGradient()


@dataclass(frozen=True)
class PCG(Descent):
    """CG preconditioned with two Kronecker factors for each weight matrix.

    It needs about one gradient an iteration, and less memory than :class:`PLBFGS`.

    Args:
        damping: Each factor gains this many times its mean diagonal.
        refresh: The factors are computed again after this many iterations.
        exact: Compute the factors of a plain stack of Dense layers from its layers. Otherwise, and
            for every other model, they are estimated as :class:`PLBFGS` does.
        max_move: Wolfe's search first tries a move of at most this share of the weights' length,
            because a blind leap can land where units are saturated. ``None`` sets no limit.
    """

    damping: float = 0.3
    refresh: int = 10
    exact: bool = True
    max_move: float | None = 0.5

    def __post_init__(self) -> None:
        _between("damping", self.damping, 0, math.inf)
        if self.max_move is not None:
            _between("max_move", self.max_move, 0, math.inf)
        object.__setattr__(self, "refresh", whole("refresh", self.refresh))

    def directions(self) -> Directions:
        from secondorder.optim.methods.pcg import PredictingConjugateGradient

        return PredictingConjugateGradient()

    def preconditioner(self, objective: Objective) -> Preconditioner:
        from secondorder.optim.preconditioners.estimated import ProbedFactors
        from secondorder.optim.preconditioners.exact import dense_factors

        exact = dense_factors(objective, self.damping, self.refresh) if self.exact else None
        return exact or ProbedFactors(objective, self.damping, self.refresh)


@dataclass(frozen=True)
class LBFGS(Descent):
    """Limited-memory BFGS.

    Args:
        memory: How many of the last steps it remembers. Each takes two copies of the weights.
    """

    memory: int = 10

    def __post_init__(self) -> None:
        object.__setattr__(self, "memory", whole("memory", self.memory))

    def directions(self) -> Directions:
        from secondorder.optim.methods.lbfgs import LimitedMemoryBFGS

        return LimitedMemoryBFGS(self.memory)


@dataclass(frozen=True)
class PLBFGS(Descent):
    """Limited-memory BFGS, preconditioned with two Kronecker factors for each weight matrix.

    The factors are estimated from backward passes of seeded random signs, so any model will do.
    Those passes count as gradients.

    Args:
        memory: How many of the last steps it remembers. Each takes two copies of the weights.
        damping: Each factor gains this many times its mean diagonal.
        refresh: The factors are renewed after this many iterations.
        max_move: As for :class:`PCG`.
    """

    memory: int = 20
    damping: float = 0.03
    refresh: int = 10
    max_move: float | None = 0.5

    def __post_init__(self) -> None:
        _between("damping", self.damping, 0, math.inf)
        if self.max_move is not None:
            _between("max_move", self.max_move, 0, math.inf)
        object.__setattr__(self, "memory", whole("memory", self.memory))
        object.__setattr__(self, "refresh", whole("refresh", self.refresh))

    def directions(self) -> Directions:
        return LBFGS(self.memory).directions()

    def preconditioner(self, objective: Objective) -> Preconditioner:
        from secondorder.optim.preconditioners.estimated import ProbedFactors

        return ProbedFactors(objective, self.damping, self.refresh)


@runtime_checkable
class Search(Protocol):
    """A line search with its settings. ``SEARCHES`` gives each a name."""

    least_epochs: ClassVar[int]  # what its cheapest successful search costs

    def search(self, line: Line, first_step: Tensor, left: Allowance, slope_rtol: float) -> Found:
        """Choose a step within the costs that are ``left``; the step 0 reports a failure.

        ``first_step`` and ``slope_rtol`` are the method's suggestions.
        """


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
        _between("decrease_rtol", self.decrease_rtol, 0, 0.5)
        if self.slope_rtol is not None:
            _between("slope_rtol", self.slope_rtol, self.decrease_rtol, 1)

    def search(self, line: Line, first_step: Tensor, left: Allowance, slope_rtol: float) -> Found:
        from secondorder.optim.linesearch.wolfe import wolfe

        return wolfe(line, first_step, left, self.slope_rtol or slope_rtol, self.decrease_rtol)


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
        _between("tolerance", self.tolerance, 0, 1)
        if self.first_step is not None:
            _between("first_step", self.first_step, 0, math.inf)

    def search(self, line: Line, first_step: Tensor, left: Allowance, slope_rtol: float) -> Found:
        from secondorder.optim.linesearch.brent import brent

        return brent(line, self.first_step or first_step, left, self.tolerance)


@dataclass(frozen=True)
class Budget:
    """Limits that a run never exceeds, and its gradient test."""

    gradients: int
    iterations: int
    equivalent_epochs: int
    gtol: float | None  # None for the default test

    @property
    def most_steps(self) -> int:
        return min(self.gradients, self.iterations, self.equivalent_epochs // 2)

    @classmethod
    def of(cls, gradients: Any, iterations: Any, equivalent_epochs: Any, gtol: Any) -> Budget:
        if gradients is None and iterations is None and equivalent_epochs is None:
            gradients = DEFAULT_GRADIENTS
        if gtol is not None and not (isinstance(gtol, Real) and 0 <= float(gtol) < math.inf):
            raise ValueError(f"gtol must be a number of at least 0, got {gtol!r}.")

        def limit(name: str, value: Any, least: int) -> int:
            return UNLIMITED if value is None else min(whole(name, value, least), UNLIMITED)

        return cls(
            limit("max_gradients", gradients, 1),
            limit("max_iterations", iterations, 1),
            limit("max_equivalent_epochs", equivalent_epochs, 2),
            None if gtol is None else float(gtol),
        )


# The one registry. Arguments, error messages and the contract test all read it.
METHODS: dict[str, Descent] = {"cg": CG(), "pcg": PCG(), "lbfgs": LBFGS(), "plbfgs": PLBFGS()}
SEARCHES: dict[str, Search] = {"wolfe": Wolfe(), "brent": Brent()}
