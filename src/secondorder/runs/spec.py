"""A spec holds everything that decides a run. Its hash is the run's key."""

import dataclasses
import hashlib
import json
from abc import ABC, abstractmethod
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, ClassVar

import numpy as np


@dataclass(frozen=True)
class Context:
    """Where a run finds things. Nothing in here may change its numbers."""

    data_dir: Path | None = None
    checkpoints: Path | None = None


@dataclass(frozen=True)
class Outcome:
    measurements: dict[str, Any]
    data_hash: str
    curve: dict[str, list[float]] = field(default_factory=dict)  # columns, one of them "step"


@dataclass(frozen=True)
class Spec(ABC):
    kind: ClassVar[str]
    # Measurements that a shortened run must reproduce, beside the start of its curve.
    stable: ClassVar[tuple[str, ...]] = ()

    @abstractmethod
    def run(self, context: Context) -> Outcome: ...

    @abstractmethod
    def cost(self) -> float:
        """A rough guess at the seconds that one core needs."""

    @property
    def revision(self) -> int:
        """Raised when a change of code alters this spec's numbers, which voids its records."""
        return 1

    @property
    def family(self) -> str:
        """Specs that run the same code share a family, and ``verify`` samples each family."""
        return self.kind

    @property
    def setup(self) -> object:
        """Specs with an equal setup share a compiled loop, so short ones go to the same worker."""
        return self

    @property
    def rtol(self) -> float:
        """How closely another processor repeats the start of this run."""
        return 1e-6

    def shortened(self) -> "Spec":
        """A spec whose run is the start of this one's."""
        return self

    def unavailable(self, context: Context) -> str | None:
        """Why this spec cannot run here, if it cannot."""
        return None

    def fields(self) -> dict[str, Any]:
        """Fields that are None stay out, so that adding an optional one keeps the old keys."""
        pairs = ((f.name, getattr(self, f.name)) for f in dataclasses.fields(self))
        return {name: value for name, value in pairs if value is not None}

    @property
    def key(self) -> str:
        text = json.dumps([self.kind, self.revision, self.fields()], sort_keys=True)
        return hashlib.sha256(text.encode()).hexdigest()[:16]

    def __str__(self) -> str:
        fields = ", ".join(f"{name}={value}" for name, value in self.fields().items())
        return f"{self.kind} run {self.key} ({fields})"


def data_hash(*arrays: np.ndarray) -> str:
    digest = hashlib.sha256()
    for array in arrays:
        digest.update(np.ascontiguousarray(array).data)
    return digest.hexdigest()[:16]
