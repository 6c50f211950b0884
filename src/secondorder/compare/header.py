"""Find the header among the rows of a text file or a sheet, and the data below it."""

import re
from collections.abc import Iterator, Sequence
from itertools import chain, islice, zip_longest
from typing import NamedTuple

import pandas as pd

from secondorder.compare import table
from secondorder.compare.cells import least_inputs
from secondorder.compare.grid import Parameters
from secondorder.compare.table import MAX_INPUTS, MAX_ROWS, Table, TableError, check_limit, plain

HEADER_WITHIN, MOST_SHORT_ROWS = 50, 10  # rows
_FIGURES = re.compile(r"\W*\d[\d\W]*(?:[eE][+-]?\d+)?\s*")
_FRACTION = re.compile(r"-?\d*[.,]\d+")


class Row(NamedTuple):
    line: int
    cells: tuple[str, ...]


def shape(cells: Sequence[str]) -> tuple[bool, ...]:
    """Which cells are written in figures, as numbers and dates are."""
    return tuple(bool(_FIGURES.fullmatch(cell[:50])) for cell in cells)


def words(row: Row) -> int:
    return sum(map(bool, row.cells)) - sum(shape(row.cells))


def _is_data(row: Row, rows: list[Row]) -> bool:
    """Whether a row looks like the others: figures where they have figures, or the same words."""
    others = {n: c for n, c in rows if c != row.cells and len(c) == len(row.cells)}
    if not (figures := [cell for cell in row.cells if _FIGURES.fullmatch(cell[:50])]):
        below = [cells for line, cells in others.items() if line > row.line]
        recurs = [any(c[i] == cell for c in below) for i, cell in enumerate(row.cells) if cell]
        return 2 * sum(recurs) > len(recurs)
    # Headers do hold years, 0 1 2 3, and longer series such as wavelengths.
    steps = pd.to_numeric(pd.Series(figures), errors="coerce").diff()[1:]
    series = set(steps) == {1} or (len(steps) >= 4 and ((steps > 0).all() or (steps < 0).all()))
    years = all(re.fullmatch(r"(19|20)\d\d([-/]\d\d){0,2}", cell) for cell in figures)
    return shape(row.cells) in map(shape, others.values()) and not (series or years)


def _header(top: list[Row], target: str) -> Row:
    """The row with the most words, among those that name the target if any does."""
    if not (wide := [row for row in top if sum(map(bool, row.cells)) > 1]):
        raise TableError("It needs a header and at least two columns.")
    ranked = sorted(wide, key=words, reverse=True)
    named = (r for r in ranked if plain(target) in map(plain, r.cells) and not _is_data(r, wide))
    if _is_data(row := next(named, ranked[0]), wide):
        raise TableError(f"It has no header: row {row.line} looks like data. Name each column.")
    return row


def _check_lengths(body: dict[int, tuple[str, ...]], least: int, most: int) -> None:
    """Refuse a row whose cells may have slipped to the right, and many rows that end early."""
    # An unquoted 1,200 can push an empty last cell out, which looks like a trailing delimiter.
    ends_empty = any(len(c) == most and not c[-1] and any(shape(c)) for c in body.values())
    for line, cells in body.items():
        if len(cells) > most and any(cells[most - 1 if ends_empty else most :]):
            raise TableError(
                f"Row {line} has {len(cells)} cells and the header {most}. Put quotes around "
                "cells that hold the delimiter."
            )
    short = [line for line, cells in body.items() if len(cells) < least and any(shape(cells))]
    if len(short) > MOST_SHORT_ROWS:  # Some programs write no empty cell at the end of a row.
        raise TableError(
            f"{len(short):,} rows have fewer cells than the header, first row {short[0]}. Open it "
            "in a spreadsheet, check the columns, and save it as .xlsx."
        )


def below_header(
    rows: Iterator[Row], given: Parameters, notes: list[str], row_names: bool = False
) -> Table:
    """With ``row_names``, each row may begin with a name that the header has no cell for."""
    top = []
    for row in islice(rows, HEADER_WITHIN):  # The target and a row's name are no inputs.
        check_limit(sum(map(bool, row.cells)) - 2 - len(given.drop), MAX_INPUTS, "inputs")
        top.append(row)
    header = _header(top, given.target)
    names, above = [name.strip() for name in header.cells], top.index(header)
    target = table.find(given.target, [name for name in names if name])
    body = dict(islice(chain(top[above + 1 :], rows), MAX_ROWS + 1))
    check_limit(len(body), MAX_ROWS, "rows")
    if names[0] == "#" and all(len(cells) < len(names) for cells in body.values()):
        names = names[1:]  # NumPy writes the header as a comment.
    labels = {cells[0] for cells in body.values() if row_names and len(cells) == len(names) + 1}
    are_names = len(labels) == len(body) and not any(map(_FRACTION.fullmatch, labels))
    if are_names and any(cells[-1] for cells in body.values()):
        names = ["", *names]
    # Reading every cell takes seconds, so a sample refuses most tables that have too many labels.
    sample = zip_longest(*list(body.values())[:: len(body) // 2000 + 1], fillvalue="")
    unused = {"", *map(plain, (target, *given.drop))}
    used = (c for name, c in zip(names, sample, strict=False) if plain(name) not in unused)
    check_limit(sum(map(least_inputs, used)), MAX_INPUTS, "inputs")
    skipped, last = {line for line, _ in top[:above]}, max(i for i, n in enumerate(names) if n)
    if [any(shape(cells)) for cells in islice(body.values(), 3)] == [False, True, True]:
        skipped.add(min(body))  # a row of units
    _check_lengths(body, last + 1, len(names))
    for line, cells in body.items():
        is_remark = not all(cells) and sum(map(bool, cells)) == 1 and not any(shape(cells))
        if is_remark or len(cells) <= last or cells == header.cells:
            skipped.add(line)
    if skipped:
        notes.append(
            f"Titles, remarks and incomplete rows are left out: {len(skipped):,}, the first in "
            f"row {min(skipped)}."
        )
    if not (lines := sorted(body.keys() - skipped)):
        raise TableError("It has no complete row below its header.")
    grid, index = zip_longest(*(body[line] for line in lines), fillvalue=""), pd.Index(lines)
    columns: dict[str, pd.Series] = {}
    for name, column in zip(names, grid, strict=False):
        while name in columns:
            name += " (again)"
        if name:
            columns[name] = table.relabel(pd.Series(column, index, object), str.strip)
        elif any(column):
            notes.append("A column without a name is left out.")
    return Table(pd.DataFrame(columns), [target])
