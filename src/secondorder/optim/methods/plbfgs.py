"""Limited-memory BFGS whose updates start from a Kronecker-factored matrix."""

from __future__ import annotations

import math
from dataclasses import dataclass
from typing import TYPE_CHECKING

from secondorder.optim.checks import between, whole
from secondorder.optim.methods.lbfgs import LBFGS

if TYPE_CHECKING:
    from secondorder.optim.objectives.function import Objective
    from secondorder.optim.preconditioners.kronecker import Preconditioner


@dataclass(frozen=True)
class PLBFGS(LBFGS):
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
        super().__post_init__()
        between("damping", self.damping, 0, math.inf)
        if self.max_move is not None:
            between("max_move", self.max_move, 0, math.inf)
        object.__setattr__(self, "refresh", whole("refresh", self.refresh))

    def preconditioner(self, objective: Objective) -> Preconditioner:
        from secondorder.optim.preconditioners.estimated import ProbedFactors

        return ProbedFactors(objective, self.damping, self.refresh)
