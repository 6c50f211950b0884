"""The budget of a run."""

import math
from dataclasses import dataclass
from numbers import Real
from typing import Self

from secondorder.optim.checks import between, whole

DEFAULT_GRADIENTS = 2000
UNLIMITED = 2**60
Limit = float | None


@dataclass(frozen=True)
class Budget:
    """The limits of a run, and its gradient test."""

    gradients: int
    iterations: int
    equivalent_epochs: int
    gtol: float | None  # None for the default test
    seconds: float = math.inf

    @property
    def most_steps(self) -> int:
        return min(self.gradients, self.iterations, self.equivalent_epochs // 2)

    @classmethod
    def of(
        cls, gradients: Limit, iterations: Limit, epochs: Limit, gtol: Limit, seconds: Limit
    ) -> Self:
        """Check a user's arguments, in which None stands for no limit."""
        if all(value is None for value in (gradients, iterations, epochs, seconds)):
            gradients = DEFAULT_GRADIENTS
        if gtol is not None and not (isinstance(gtol, Real) and 0 <= float(gtol) < math.inf):
            raise ValueError(f"gtol must be a number of at least 0, got {gtol!r}.")
        if seconds is not None:
            between("max_seconds", seconds, 0, math.inf)

        def limit(name: str, value: Limit, least: int) -> int:
            return UNLIMITED if value is None else min(whole(name, value, least), UNLIMITED)

        return cls(
            limit("max_gradients", gradients, 1),
            limit("max_iterations", iterations, 1),
            limit("max_equivalent_epochs", epochs, 2),
            None if gtol is None else float(gtol),
            float(seconds or math.inf),
        )
