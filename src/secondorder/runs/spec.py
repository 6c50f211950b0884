"""A spec holds everything that decides a run. Its hash is the run's key."""

import dataclasses
import hashlib
import json
from abc import ABC, abstractmethod
from collections.abc import Mapping
from dataclasses import dataclass, field
from enum import Enum
from pathlib import Path
from typing import ClassVar

import numpy as np
import pydantic
from pydantic import JsonValue


@dataclass(frozen=True)
class Context:
    """Where a run finds things. Nothing in here may change its numbers."""

    data_dir: Path | None = None
    checkpoints: Path | None = None
    threads: int = 1  # the cores that one run may use, where that leaves its numbers the same

    def checkpoint(self, spec: "Spec") -> Path | None:
        """Where a run keeps its state. A remote worker that cannot see the folder keeps none."""
        folder = self.checkpoints
        return folder / f"{spec.key}.npz" if folder and folder.is_dir() else None


@dataclass(frozen=True)
class Outcome:
    measurements: Mapping[str, object]
    data_hash: str
    curve: dict[str, list[float]] = field(default_factory=dict)  # columns, one of them "step"
    earlier_seconds: tuple[float, float] = (0.0, 0.0)  # wall and CPU time before a checkpoint


@pydantic.dataclasses.dataclass(frozen=True, config=pydantic.ConfigDict(extra="forbid"))
class Spec(ABC):
    """The settings of one run.

    Subclasses are pydantic dataclasses. So a misspelt choice is refused, and equal values such as
    1 and 1.0 are converted to the field's type, which gives them one key.
    """

    kind: ClassVar[str]
    # Raise this with any change to a subclass that alters its numbers. Its runs get new keys.
    kind_revision: ClassVar[int] = 1
    # What a worker imports, quietly and off the clock, before the run.
    imports: ClassVar[tuple[str, ...]] = ("keras",)
    # Measurements that a shortened run must reproduce, beside the start of its curve.
    untrained_measurements: ClassVar[tuple[str, ...]] = ()

    @abstractmethod
    def run(self, context: Context) -> Outcome: ...

    @abstractmethod
    def cost(self) -> float:
        """A rough guess at the seconds that one core needs."""

    @property
    def method_revisions(self) -> tuple[int, ...]:
        """The revisions of the optimisers that this run uses."""
        return ()

    @property
    def revision(self) -> int:
        """One, plus every raise of the kind's revision or of a method's."""
        return self.kind_revision + sum(revision - 1 for revision in self.method_revisions)

    @property
    def verification_group(self) -> str:
        """``verify`` retrains one run out of each group of specs that run the same code."""
        return self.kind

    @property
    def rtol(self) -> float:
        """How closely another processor repeats the start of this run."""
        return 1e-5

    @property
    def repeatable(self) -> bool:
        """False where rounding or a clock decides the steps, so that no ``rtol`` holds."""
        return True

    def shortened(self) -> "Spec":
        """A spec whose run is the start of this one's."""
        return self

    def unavailable(self, context: Context) -> str | None:
        """What this machine lacks to run this spec without a download, if anything."""
        return None

    @property
    def data_requirements(self) -> object:
        return self.verification_group

    def prepare(self, context: Context) -> None:
        """Fetch and check what the run needs, or raise, before anything trains."""
        if reason := self.unavailable(context):
            raise RuntimeError(reason)

    def unset_defaults(self, **defaults: object) -> None:
        """For ``__post_init__``: an optional field that holds what None means becomes None."""
        for name, default in defaults.items():
            if getattr(self, name) == default:
                object.__setattr__(self, name, None)

    def fields(self) -> dict[str, JsonValue]:
        """Fields that are None stay out, so that adding an optional one keeps the old keys."""
        keyed = [f.name for f in dataclasses.fields(self) if f.metadata.get("in_key", True)]
        pairs = ((name, getattr(self, name)) for name in keyed)
        return {name: _as_json(value) for name, value in pairs if value is not None}

    @property
    def key(self) -> str:
        text = json.dumps([self.kind, self.revision, self.fields()], sort_keys=True)
        return hashlib.sha256(text.encode()).hexdigest()[:16]

    def __str__(self) -> str:
        fields = ", ".join(f"{name}={value}" for name, value in self.fields().items())
        return f"{self.kind} run {self.key} ({fields})"


def _as_json(value: JsonValue | Enum | tuple[JsonValue, ...]) -> JsonValue:
    if isinstance(value, tuple):
        return [_as_json(entry) for entry in value]
    return value.value if isinstance(value, Enum) else value


def data_hash(*arrays: np.ndarray) -> str:
    digest = hashlib.sha256()
    for array in arrays:
        digest.update(np.ascontiguousarray(array).data)
    return digest.hexdigest()[:16]
