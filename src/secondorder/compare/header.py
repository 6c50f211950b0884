"""Find the header among the rows of a text file or a sheet, and the data below it."""

import re
from collections.abc import Iterator, Sequence
from itertools import chain, islice, pairwise
from typing import NamedTuple

import pandas as pd

from secondorder.compare.options import Options
from secondorder.compare.table import (
    MAX_INPUTS,
    MAX_ROWS,
    Table,
    TableError,
    check_limit,
    find,
    plain,
)
from secondorder.runs import collector

HEADER_WITHIN = 50  # rows
_FIGURES = re.compile(r"\W*\d[\d\W]*(?:[eE][+-]?\d+)?")


class Row(NamedTuple):
    line: int
    cells: list[str]


def shape(cells: Sequence[str]) -> tuple[bool, ...]:
    """Which cells are written in figures, as numbers and dates are."""
    return tuple(bool(_FIGURES.fullmatch(cell[:50])) for cell in cells)


def _filled(rows: Iterator[Row]) -> Iterator[Row]:
    stripped = (Row(line, list(map(str.strip, cells))) for line, cells in rows)
    return (row for row in stripped if any(row.cells))


def _numbers_as_names(names: list[str]) -> bool:
    """Headers do hold years, 0 1 2 3, and rising series such as wavelengths."""
    if all(re.fullmatch(r"(19|20)\d\d([-/]\d\d){0,2}", name) for name in names):
        return True
    if not all(re.fullmatch(r"-?\d+(\.\d+)?", name) for name in names):
        return False
    steps = [b - a for a, b in pairwise(map(float, names))]
    return set(steps) == {1} or (len(steps) >= 4 and (min(steps) > 0 or max(steps) < 0))


def _is_data(row: Row, rows: list[Row]) -> bool:
    """Whether a row looks like the others: figures where they have figures, or the same words."""
    others = [other.cells for other in rows if other.cells != row.cells]
    others = [cells for cells in others if len(cells) == len(row.cells)]
    own = shape(row.cells)
    if figures := [cell for cell, figure in zip(row.cells, own, strict=True) if figure]:
        return own in map(shape, others) and not _numbers_as_names(figures)
    recurs = [any(cells[i] == cell for cells in others) for i, cell in enumerate(row.cells) if cell]
    return 2 * sum(recurs) > len(recurs)


def _header(top: list[Row], target: str, advice: str) -> Row:
    """The row with the most words, among those that name the target if any does."""
    wide = [row for row in top if sum(map(bool, row.cells)) > 1]
    if not wide:
        raise TableError(f"It needs a header and at least two columns.{advice}")
    named = [row for row in wide if plain(target) in map(plain, row.cells)]
    named = [row for row in named if not _is_data(row, wide)]
    row = max(named or wide, key=lambda row: sum(map(bool, row.cells)) - sum(shape(row.cells)))
    if _is_data(row, wide):
        raise TableError(
            f"It has no header: line {row.line} looks like a row of data. Add a first row that "
            f"names each column, in words.{advice}"
        )
    return row


def _unique(names: list[str]) -> list[str]:
    seen: dict[str, None] = {}
    for name in names:
        while name in seen:
            name += " (again)"
        seen[name] = None
    return list(seen)


def below_header(
    rows: Iterator[Row], target: str, options: Options, advice: str = "", row_names: bool = False
) -> Table:
    """With ``row_names``, each row may begin with a name that the header has no cell for."""
    top = []
    spare = 2 + len(options.drop)  # the target and a row's name are no inputs
    for row in islice(_filled(rows), HEADER_WITHIN):
        check_limit(sum(map(bool, row.cells)) - spare, MAX_INPUTS, "inputs")
        top.append(row)
    header = _header(top, target, advice)
    names, above = header.cells, top.index(header)
    position = find(target, names, advice)
    with collector.paused():
        body = list(islice(chain(top[above + 1 :], _filled(rows)), MAX_ROWS + 1))
    check_limit(len(body), MAX_ROWS, "rows")
    notes = [f"Skipped the rows above the header, which is on line {header.line}."] if above else []
    first = {cells[0] for _, cells in body if len(cells) == len(names) + 1}
    if row_names and len(first) == len(body) and any(cells[-1] for _, cells in body):
        body = [Row(line, cells[1:]) for line, cells in body]
        notes.append("The first cell of each row is taken as its name, as R writes it.")
    for line, cells in body:
        if any(cells[len(names) :]):
            raise TableError(
                f"Line {line} has {len(cells)} cells and the header {len(names)}. Put quotes "
                f"around cells that hold the delimiter.{advice}"
            )
    named = [i for i, name in enumerate(names) if name]
    left_out = {
        "with fewer cells than the header": [n for n, cells in body if len(cells) <= named[-1]],
        "that repeat the header": [line for line, cells in body if cells == names],
    }
    for reason, lines in left_out.items():
        if lines:
            notes.append(f"Rows {reason} are left out: {len(lines):,}, first on line {lines[0]}.")
    nameless = [i for i, name in enumerate(names) if not name]
    if used := [str(i + 1) for i in nameless if any(any(cells[i : i + 1]) for _, cells in body)]:
        notes.append(f"Left out for having no name: column {', '.join(used)}.")
    kept = [cells for _, cells in body if len(cells) > named[-1] and cells != names]
    columns = _unique([names[i] for i in named])
    frame = pd.DataFrame(
        [[cells[i] for i in named] for cells in kept], columns=columns, dtype=object
    )
    return Table(frame, [columns[named.index(position)]], notes)
