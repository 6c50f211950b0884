"""A user's table as named columns, and the limits that hold for every format."""

import unicodedata
from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np
import pandas as pd

MAX_BYTES = 20 * 2**20
MAX_ROWS = 100_000
MAX_INPUTS = 1000
LEAST_ROWS = 20


class TableError(ValueError):
    """The text names the cause, and what to change."""


class Table(NamedTuple):
    cells: pd.DataFrame  # numbers, or categories of unread text, indexed by the file's row numbers
    targets: list[str]
    commas_group: bool = False  # whether the format says that 1,234 is a whole number


def plain(text: str) -> str:
    """A name or label, regardless of letter case, spacing, typography and a comment's #."""
    text = unicodedata.normalize("NFKC", text).replace("’", "'").replace("–", "-")
    return " ".join(text.casefold().split()).removeprefix("# ")


def listed(names: Sequence[str], most: int = 30) -> str:
    shown = ", ".join(repr(name[:40]) for name in names[:most])
    return f"{shown}, …" if len(names) > most else shown


def find(name: str, names: Sequence[str]) -> str:
    """The column with this exact name, or else with the same plain name."""
    found = [other for other in names if other == name]
    found = found or [other for other in names if plain(other) == plain(name)]
    if len(found) > 1:
        raise TableError(f"{len(found)} columns are called {name!r}. Rename all but one.")
    if not found:
        raise TableError(f"There is no column {name!r}. The columns are: {listed(names)}.")
    return found[0]


def relabel(cells: pd.Series, text: Callable[..., str]) -> pd.Series:
    """Categories in the order of appearance. ``text`` is called once for each different cell."""
    codes, different = pd.factorize(cells, use_na_sentinel=False)
    merged, labels = pd.factorize(np.array(list(map(text, different.tolist())), object))
    return pd.Series(pd.Categorical.from_codes(merged[codes], labels), cells.index, name=cells.name)


def from_frame(frame: pd.DataFrame, *targets: str) -> Table:
    """A table from typed columns. Whatever is not a number becomes text."""
    for name, column in frame.items():
        if column.dtype.kind not in "iuf":
            frame[name] = relabel(column.astype(object).fillna("").map(str), str.strip)
    frame.index += 1
    return Table(frame, [find(target, list(frame)) for target in targets], commas_group=True)


def check_limit(count: float, limit: int, what: str) -> None:
    if count > limit:
        raise TableError(
            f"It has more than {limit:,} {what}, which is the limit. Take a sample, or train with "
            "secondorder.fit."
        )


def check_unpacked(size: int, limit: int = MAX_BYTES) -> None:
    check_limit(size / 2**20, limit // 2**20, "MB when unpacked")
