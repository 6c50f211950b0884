"""Methods, line searches and budgets as plain, validated values."""

import math
from dataclasses import dataclass
from numbers import Real
from typing import Any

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


@dataclass(frozen=True)
class CG:
    """Nonlinear conjugate gradient: Polak-Ribière+, restarted when it stops descending."""


@dataclass(frozen=True)
class PCG:
    """CG preconditioned with two Kronecker factors per Dense layer.

    Each factor gains ``damping`` times its mean diagonal, and all are recomputed every ``refresh``
    iterations.
    """

    damping: float = 0.3
    refresh: int = 10

    def __post_init__(self) -> None:
        _between("damping", self.damping, 0, math.inf)
        object.__setattr__(self, "refresh", whole("refresh", self.refresh))


@dataclass(frozen=True)
class LBFGS:
    """Limited-memory BFGS on the last ``memory`` steps."""

    memory: int = 10

    def __post_init__(self) -> None:
        object.__setattr__(self, "memory", whole("memory", self.memory))


@dataclass(frozen=True)
class Wolfe:
    """A line search for the strong Wolfe conditions; every trial costs a gradient.

    A step must bring the slope's size down to ``slope_rtol`` of its first value (``None``: the
    method's own choice) and lower the loss by ``decrease_rtol`` of what that first slope promises.
    """

    slope_rtol: float | None = None
    decrease_rtol: float = 1e-4

    def __post_init__(self) -> None:
        _between("decrease_rtol", self.decrease_rtol, 0, 0.5)
        if self.slope_rtol is not None:
            _between("slope_rtol", self.slope_rtol, self.decrease_rtol, 1)


@dataclass(frozen=True)
class Brent:
    """Bracketing and Brent's search; every trial costs a forward pass only.

    The bracket grows from the steps 0 and ``first_step`` (``None``: a guess from the previous
    iteration) and shrinks until the step is known to the relative ``tolerance``.
    """

    tolerance: float = 0.1
    first_step: float | None = 1.0

    def __post_init__(self) -> None:
        _between("tolerance", self.tolerance, 0, 1)
        if self.first_step is not None:
            _between("first_step", self.first_step, 0, math.inf)


@dataclass(frozen=True)
class Budget:
    """Limits that a run never exceeds, and its gradient test."""

    gradients: int
    iterations: int
    equivalent_epochs: int
    gtol: float

    @classmethod
    def of(cls, gradients: Any, iterations: Any, equivalent_epochs: Any, gtol: Any) -> "Budget":
        if gradients is None and iterations is None and equivalent_epochs is None:
            gradients = DEFAULT_GRADIENTS
        if not isinstance(gtol, Real) or not 0 <= float(gtol) < math.inf:
            raise ValueError(f"gtol must be a number of at least 0, got {gtol!r}.")

        def limit(name: str, value: Any, least: int) -> int:
            return UNLIMITED if value is None else min(whole(name, value, least), UNLIMITED)

        return cls(
            limit("max_gradients", gradients, 1),
            limit("max_iterations", iterations, 1),
            limit("max_equivalent_epochs", equivalent_epochs, 2),
            float(gtol),
        )


Descent = CG | PCG | LBFGS
Search = Wolfe | Brent
METHODS: dict[str, Descent] = {"cg": CG(), "pcg": PCG(), "lbfgs": LBFGS()}
SEARCHES: dict[str, Search] = {"wolfe": Wolfe(), "brent": Brent()}
