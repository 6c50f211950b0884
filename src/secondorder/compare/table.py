"""A user's table as named columns, and the limits that hold for every format."""

import unicodedata
from collections.abc import Sequence
from dataclasses import dataclass

import pandas as pd

MAX_BYTES = 20 * 2**20
MAX_ROWS = 100_000
MAX_INPUTS = 1000


class TableError(ValueError):
    """The text names the cause, and what to change."""


@dataclass(frozen=True)
class Table:
    cells: pd.DataFrame  # each column holds numbers, or text that is still to be read
    targets: list[str]
    notes: list[str]
    decimal: str = "."  # the likelier decimal mark, for numbers that leave it open


def plain(text: str) -> str:
    """A name or label, regardless of letter case, spacing and the way accents are stored."""
    return " ".join(unicodedata.normalize("NFKC", text).casefold().split())


def listed(names: Sequence[str], most: int = 30) -> str:
    return ", ".join(repr(name[:40]) for name in names[:most]) + ", …" * (len(names) > most)


def find(name: str, names: Sequence[str], advice: str = "") -> int:
    """A column's position: by its exact name, or else by its plain one."""
    found = [i for i, other in enumerate(names) if other == name]
    found = found or [i for i, other in enumerate(names) if plain(other) == plain(name)]
    if len(found) > 1:
        raise TableError(f"{len(found)} columns are called {name!r}. Rename all but one.")
    if not found:
        raise TableError(f"There is no column {name!r}. The columns are: {listed(names)}.{advice}")
    return found[0]


def check_limit(count: int, limit: int, what: str) -> None:
    if count > limit:
        raise TableError(
            f"It has more than {limit:,} {what}, which is the limit. Take a sample, or train with "
            "secondorder.fit."
        )


def check_bytes(size: int, verb: str = "has", limit: int = MAX_BYTES) -> None:
    if size > limit:
        raise TableError(
            f"It {verb} too many bytes: the limit is {limit // 2**20} MB. Take a sample, or train "
            "with secondorder.fit."
        )
