"""Look a study's runs up, make the missing ones, and hand them over as DataFrames."""

import math
import shlex
import statistics
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from importlib import import_module
from types import ModuleType

import pandas as pd

from secondorder import paths
from secondorder.report.verdict import Claims
from secondorder.runs.record import Record
from secondorder.runs.spec import Context, Spec
from secondorder.runs.store import Store
from secondorder.runs.sweep import sweep
from secondorder.studies import STUDIES
from secondorder.studies.parameters import (
    ParameterError,
    Parameters,
    data_folder,
    without_folders,
    words,
)

# Beyond this, only `secondorder run` or fresh=True starts training.
SURPRISE_SECONDS = 900
Grid = Mapping[str, Sequence[Spec]]  # named parts of a study; a spec may serve several


def grid_module(study: str) -> ModuleType:
    """A study's ``grid.py``, which defines its ``Parameters`` and the function ``grid``."""
    if study not in STUDIES:
        raise ParameterError(f"Unknown study {study!r}. Valid studies: {', '.join(STUDIES)}.")
    return import_module(f"secondorder.studies.{study}.grid")


def shipped_records(study: str) -> dict[str, Record]:
    """The records that come with the package. The book shows a long run once it is among them."""
    return Store(paths.RECORDED / f"{study}.jsonl").records


class MissingRecords(RuntimeError):
    """A build needs runs that nobody has asked to train."""


def duration(seconds: float) -> str:
    for unit, size in (("days", 86400), ("hours", 3600), ("minutes", 60)):
        if seconds >= 2 * size:
            return f"{seconds / size:,.{int(seconds < 10 * size)}f} {unit}"
    return f"{seconds:.0f} seconds"


def _same(value: object, word: str) -> bool:
    """Whether ``word`` spells ``value``, as ``1e-3`` does 0.001."""
    with suppress(ValueError):
        if isinstance(value, int | float):
            return value == float(word)
    return str(value).lower() == word.lower()


def _twin(kind: str, fields: Mapping[str, object]) -> str:
    """Equal for runs that differ in their random numbers alone."""
    return repr([kind, sorted(p for p in fields.items() if p[0] not in ("seed", "repeat"))])


@dataclass(frozen=True)
class Runs:
    """A grid's records."""

    grid: Grid
    records: Mapping[str, Record]

    def __getitem__(self, part: str) -> pd.DataFrame:
        """A row a run: its key, spec, measurements and CPU time. An empty part has columns too."""
        specs = self.grid[part] or [spec for other in self.grid.values() for spec in other[:1]]
        found = [self.records[spec.key] for spec in specs]
        rows = pd.DataFrame(
            {
                "key": r["key"],
                **r["spec"],
                **{name: math.nan if v is None else v for name, v in r["measurements"].items()},
                "cpu_seconds": r["provenance"]["cpu_seconds"],
            }
            for r in found
        )
        return rows.head(len(self.grid[part]))

    def curves(self, runs: pd.DataFrame, *columns: str) -> pd.DataFrame:
        """A row for each stored point of these runs' curves, with the runs' ``columns``."""
        points = pd.concat(
            pd.DataFrame(self.records[key]["curve"]).assign(key=key) for key in runs["key"]
        )
        return points.merge(runs[["key", *columns]], on="key")


class Study:
    """A study with its parameters checked and its runs looked up. Nothing trains until asked."""

    def __init__(self, name: str, given: Mapping[str, object]) -> None:
        self.name = name
        module = grid_module(name)
        self.parameters: Parameters = module.Parameters.parse(given)
        self.grid: Grid = module.grid(self.parameters)
        self.specs = {spec.key: spec for part in self.grid.values() for spec in part}
        self.store = Store(self.parameters.results / f"{name}.jsonl")
        unshipped = self.parameters.fresh or self.parameters.quick
        self.shipped = {} if unshipped else shipped_records(name)
        self.context = Context(
            data_folder(getattr(self.parameters, "data_dir", None)),
            self.parameters.results / "checkpoints",
        )

    @property
    def claims(self) -> Claims:
        return import_module(f"secondorder.studies.{self.name}.claims").claims

    def narrow(self, condition: str) -> None:
        """Keep the runs that meet ``NAME=VALUE`` or ``NAME=VALUE,VALUE``.

        The name is that of a field of the spec, or ``part`` for a part of the grid, or ``key``.
        """
        name, _, wanted = (text.strip() for text in condition.partition("="))
        settings: dict[str, list[tuple[str, object]]] = defaultdict(list)
        for part, specs in self.grid.items():
            for spec in specs:
                if (key := spec.key) in self.specs:
                    for field, value in (spec.fields() | {"part": part, "key": key}).items():
                        settings[field].append((key, value))
        if name not in settings or not wanted:
            raise ParameterError(
                f"--only takes NAME=VALUE, got {condition!r}. Valid names: {', '.join(settings)}."
            )
        kept: set[str] = set()
        one_value = any(_same(value, wanted) for _, value in settings[name])  # it may hold a space
        for word in map(str, [wanted] if one_value else words(wanted)):
            if not (matching := {key for key, value in settings[name] if _same(value, word)}):
                valid = ", ".join(dict.fromkeys(str(value) for _, value in settings[name]))
                hint = "" if name == "key" else f" Valid values: {valid}."
                raise ParameterError(f"No chosen run has {name}={word}.{hint}")
            kept |= matching
        self.specs = {key: spec for key, spec in self.specs.items() if key in kept}

    @property
    def records(self) -> dict[str, Record]:
        return self.store.records | self.shipped

    def missing(self) -> list[Spec]:
        records = self.records
        return [spec for key, spec in self.specs.items() if key not in records]

    def estimate(self, specs: Iterable[Spec]) -> float:
        """Core-seconds for these runs: what their twins on other seeds took, or else a guess."""
        taken = defaultdict(list)
        shipped = self.shipped or shipped_records(self.name)
        for record in (shipped | self.store.records).values():
            taken[_twin(record["kind"], record["spec"])].append(record["provenance"]["cpu_seconds"])
        return sum(
            statistics.mean(taken.get(_twin(spec.kind, spec.fields())) or [spec.cost()])
            for spec in specs
        )

    def summary(self) -> str:
        missing = self.missing()
        text = (
            f"{self.name} at the {self.parameters.scale} scale: {len(self.specs):,} runs, "
            f"{len(self.specs) - len(missing):,} recorded, {len(missing):,} missing."
        )
        if missing:
            text += f" Estimated time: {duration(self.estimate(missing))} on one core."
        return text

    def command(self, portable: bool = False) -> str:
        """The command that makes this study's missing runs.

        A ``portable`` one is for another machine, and holds no path of this one.
        """
        words = ["secondorder", "run", self.name, "--scale", str(self.parameters.scale)]
        for name, value in self.parameters.overrides.items():
            value = without_folders(value) if portable else value
            text = ",".join(map(str, value)) if isinstance(value, tuple | list) else str(value)
            words += ["-p", name, f"[{text}]" if name == "seeds" else text]
        if self.parameters.results_dir and not portable:
            words += ["--results", str(self.parameters.results_dir)]
        return shlex.join(words)

    def refuse_surprises(self) -> None:
        given, missing = self.parameters, self.missing()
        short = given.overrides and self.estimate(missing) <= SURPRISE_SECONDS
        if missing and not (given.quick or given.fresh or short):
            raise MissingRecords(f"{self.summary()} Make them with:\n  {self.command()}")

    def _save(self, record: Record) -> None:
        self.store.add(record)
        if checkpoint := self.context.checkpoint(self.specs[record["key"]]):
            checkpoint.unlink(missing_ok=True)

    def judge(self, runs: Runs) -> pd.DataFrame:
        """A row for each of the study's claims, with its verdict on these runs."""
        given = self.parameters
        return self.claims.judge(runs, given.quick, bool(given.reducing), bool(given.variation))

    def run(self) -> Runs:
        if missing := self.missing():
            if not self.parameters.scheduler:  # remote workers bring their own data
                for spec in {spec.data_requirements: spec for spec in missing}.values():
                    spec.prepare(self.context)
            self.store.check_writable()
            (self.parameters.results / "checkpoints").mkdir(exist_ok=True)
            sweep(
                missing,
                self._save,
                self.context,
                self.parameters.workers,
                self.parameters.scheduler,
            )
        return Runs(self.grid, self.records)
