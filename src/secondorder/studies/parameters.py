"""Chapter parameters, parsed from Python values or from the strings that papermill passes."""

import dataclasses
import math
import os
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Self

SCALES = ("quick", "book", "paper")
Parser = Callable[[Any], Any]


class ParameterError(ValueError):
    """A parameter has an unknown name or an invalid value."""


def one_of(*choices: str) -> Parser:
    def parse(value: Any) -> str:
        for choice in choices:
            if str(value).strip().lower() == choice.lower():
                return choice
        raise ValueError(f"one of {', '.join(choices)}")

    return parse


def flag(value: Any) -> bool:
    text = str(value).strip().lower()
    if text not in ("true", "false", "1", "0", "yes", "no"):
        raise ValueError("true or false")
    return text in ("true", "1", "yes")


def whole(least: int) -> Parser:
    def parse(value: Any) -> int:
        try:
            number = float(str(value))
        except ValueError:
            number = math.nan
        if not (number.is_integer() and number >= least):
            raise ValueError(f"a whole number of at least {least}")
        return int(number)

    return parse


def several(item: Parser) -> Parser:
    """A list, or its text: ``A``, ``A,B``, ``[A, B]`` or ``["A", "B"]``."""

    def parse(value: Any) -> tuple[Any, ...]:
        if not isinstance(value, list | tuple | range):
            words = str(value).strip().strip("[]()").replace(",", " ").split()
            value = [word.strip("'\"") for word in words]
        try:
            return tuple(dict.fromkeys(item(entry) for entry in value or [""]))
        except ValueError as error:
            raise ValueError(f"a list in which each entry is {error}") from None

    return parse


def seed_list(value: Any) -> tuple[int, ...]:
    """A count n means the seeds 0 to n - 1; a list names them."""
    try:
        if isinstance(value, list | tuple | range) or set(str(value)) & set("[(,"):
            return tuple(several(whole(0))(value))
        return tuple(range(whole(1)(value)))
    except ValueError:
        raise ValueError("a count such as 3, or a list of seeds such as [0, 4]") from None


def folder(value: Any) -> Path:
    path = Path(str(value)).expanduser()
    if isinstance(value, bool | list | dict) or (path.exists() and not path.is_dir()):
        raise ValueError("a folder")
    return path.absolute()


def data_folder(given: Path | None) -> Path | None:
    chosen = given or os.getenv("SECONDORDER_DATA")
    return Path(chosen).expanduser().absolute() if chosen else None


def address(value: Any) -> str:
    if not isinstance(value, str) or not value.rpartition(":")[2].isdigit() or ":" not in value:
        raise ValueError("a Dask scheduler's address, such as tcp://127.0.0.1:8786")
    return value


def parameter(parse: Parser, default: Any = None) -> Any:
    return field(default=default, metadata={"parse": parse})


@dataclass(frozen=True)
class Parameters:
    """What every chapter takes. A subclass adds a chapter's own, which default to the scale's."""

    scale: str = parameter(one_of(*SCALES), "quick")
    fresh: bool = parameter(flag, False)
    results_dir: Path | None = parameter(folder)
    workers: int | None = parameter(whole(1))
    scheduler: str | None = parameter(address)

    @classmethod
    def names(cls) -> list[str]:
        return [f.name for f in dataclasses.fields(cls)]

    @classmethod
    def parse(cls, given: Mapping[str, Any]) -> Self:
        parsers = {f.name: f.metadata["parse"] for f in dataclasses.fields(cls)}
        refuse_unknown(list(given), cls.names())
        values = {}
        for name, value in given.items():
            if value is None or (isinstance(value, str) and value in ("None", "null", "")):
                continue
            try:
                values[name] = parsers[name](value)
            except ValueError as error:
                raise ParameterError(f"{name} must be {error}; got {value!r}.") from None
        if "workers" in values and "scheduler" in values:
            raise ParameterError("Give workers or scheduler, not both.")
        return cls(**values)

    @property
    def results(self) -> Path:
        return self.results_dir or folder(os.getenv("SECONDORDER_RESULTS") or "_results")

    @property
    def overrides(self) -> dict[str, Any]:
        """The parameters that were set and change which runs are made."""
        own = set(self.names()) - set(Parameters.names()) - {"data_dir"}
        return {
            n: getattr(self, n) for n in self.names() if n in own and getattr(self, n) is not None
        }

    @property
    def reducing(self) -> dict[str, Any]:
        """The overrides after which the runs no longer count as the published ones."""
        return self.overrides

    @property
    def quick(self) -> bool:
        return self.scale == "quick"


def refuse_unknown(given: Sequence[str], valid: Sequence[str]) -> None:
    if unknown := [name for name in given if name not in valid]:
        raise ParameterError(
            f"Unknown parameter {', '.join(unknown)}. Valid parameters: {', '.join(valid)}."
        )
