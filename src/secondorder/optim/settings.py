"""The budget of a run."""

from __future__ import annotations

import math
from dataclasses import dataclass
from numbers import Real
from typing import Any

from secondorder.optim.checks import whole
from secondorder.optim.linesearch import SEARCHES
from secondorder.optim.linesearch import LineSearch as Search
from secondorder.optim.methods import METHODS, Descent

__all__ = ["METHODS", "SEARCHES", "Budget", "Descent", "Search", "whole"]
FIRST_ORDER = ("sgd", "rmsprop", "adadelta", "adam")
DEFAULT_GRADIENTS = 2000
UNLIMITED = 2**60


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
