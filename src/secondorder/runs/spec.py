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

    def checkpoint(self, spec: "Spec") -> Path | None:
        """Where a run keeps its state. A remote worker that cannot see the folder keeps none."""
        folder = self.checkpoints
        return folder / f"{spec.key}.npz" if folder and folder.is_dir() else None


@dataclass(frozen=True)
class Outcome:
    measurements: dict[str, Any]
    data_hash: str
    curve: dict[str, list[float]] = field(default_factory=dict)  # columns, one of them "step"
    earlier_seconds: tuple[float, float] = (0.0, 0.0)  # wall and CPU time before a checkpoint


@dataclass(frozen=True)
class Spec(ABC):
    kind: ClassVar[str]
    # What a worker imports, quietly and off the clock, before the run.
    imports: ClassVar[tuple[str, ...]] = ("keras",)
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
        return 1e-5

    @property
    def repeatable(self) -> bool:
        """False where rounding decides the first steps, so that no ``rtol`` holds."""
        return True

    def shortened(self) -> "Spec":
        """A spec whose run is the start of this one's."""
        return self

    def unavailable(self, context: Context) -> str | None:
        """What this machine lacks to run this spec without a download, if anything."""
        return None

    @property
    def needs(self) -> object:
        """Specs with equal needs are prepared once."""
        return self.family

    def prepare(self, context: Context) -> None:
        """Fetch and check what the run needs, or raise, before anything trains."""
        if reason := self.unavailable(context):
            raise RuntimeError(reason)

    def fields(self) -> dict[str, Any]:
        """Fields that are None stay out, so that adding an optional one keeps the old keys."""
        keyed = [f.name for f in dataclasses.fields(self) if f.metadata.get("in_key", True)]
        pairs = ((name, getattr(self, name)) for name in keyed)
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
