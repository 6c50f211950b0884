"""Open a user's file by its format. What it unpacks to is checked before it is unpacked."""

import gzip
import warnings
import zipfile
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path

import pandas as pd

from secondorder.compare.arrays import read_arrays
from secondorder.compare.delimited import read_text
from secondorder.compare.header import HEADER_WITHIN, Row, below_header
from secondorder.compare.options import Options
from secondorder.compare.table import (
    MAX_BYTES,
    MAX_INPUTS,
    MAX_ROWS,
    Table,
    TableError,
    check_bytes,
    check_limit,
    find,
    plain,
)

MAX_CELLS = MAX_BYTES // 2  # as many as the largest CSV file can hold
_OTHER_FORMATS = {
    b"\xd0\xcf\x11\xe0": "an old or encrypted Excel workbook",
    b"%PDF": "a PDF",
    b"\x93NUMPY": "a single .npy array",
}


@contextmanager
def _opening(what: str) -> Iterator[None]:
    """Libraries raise errors of many types on a damaged file, and warn about its styling."""
    try:
        with warnings.catch_warnings(action="ignore"):
            yield
    except TableError:
        raise
    except Exception as error:
        raise TableError(f"It is not a whole {what}: {error}") from None


def _unpacked_size(path: Path) -> int:
    with zipfile.ZipFile(path) as archive:
        return sum(member.file_size for member in archive.infolist())


def _as_text(cells: pd.DataFrame) -> pd.DataFrame:
    return cells.astype(object).where(cells.notna(), "").map(str)


def _read_workbook(path: Path, target: str, options: Options) -> Table:
    """The first sheet that names the target."""
    check_bytes(_unpacked_size(path), "unpacks to")
    with pd.ExcelFile(path, engine="openpyxl") as book:
        for size in book.book.worksheets:
            check_limit((size.max_row or 0) * (size.max_column or 0), 5 * MAX_CELLS, "cells")

        def rows(sheet: str | int, most: int | None = None) -> list[list[str]]:
            cells = book.parse(sheet, header=None, dtype=object, na_filter=False, nrows=most)
            return _as_text(cells).to_numpy().tolist()

        def names_target(sheet: str | int) -> bool:
            return any(plain(target) in map(plain, row) for row in rows(sheet, HEADER_WITHIN))

        sheet = next(filter(names_target, book.sheet_names), book.sheet_names[0])
        numbered = (Row(line, cells) for line, cells in enumerate(rows(sheet), 1))
    table = below_header(numbered, target, options, f" They are those of the sheet {sheet!r}.")
    return replace(table, notes=[f"Read the sheet {sheet!r}.", *table.notes])


def _read_parquet(path: Path, target: str, options: Options) -> Table:
    from pyarrow import parquet

    layout = parquet.read_metadata(path)
    check_limit(layout.num_rows, MAX_ROWS, "rows")
    check_limit(layout.num_columns - 2 - len(options.drop), MAX_INPUTS, "inputs")
    groups = [layout.row_group(i) for i in range(layout.num_row_groups)]
    chunks = [group.column(i) for group in groups for i in range(layout.num_columns)]
    check_bytes(sum(chunk.total_uncompressed_size for chunk in chunks), "unpacks to")
    check_limit(sum(chunk.num_values for chunk in chunks), MAX_CELLS, "cells")
    # As a dictionary, a long text that many rows repeat is held once, and can be measured.
    cells = pd.read_parquet(path, read_dictionary=[chunk.path_in_schema for chunk in chunks])
    cells = cells.reset_index(drop=cells.index.names == [None]).rename(columns=str)
    repeated = cells.select_dtypes("category").items()
    lengths = (len(str(text)) * n for _, c in repeated for text, n in c.value_counts().items())
    check_bytes(sum(lengths), "unpacks to")
    words = [name for name, column in cells.items() if column.dtype.kind not in "iuf"]
    cells[words] = _as_text(cells[words]).map(str.strip)
    return Table(cells, [cells.columns[find(target, list(cells))]], [])


def read_table(path: Path, target: str, options: Options) -> Table:
    if not path.is_file():
        raise TableError("It is a folder." if path.is_dir() else "There is no such file.")
    check_bytes(path.stat().st_size)
    if not (raw := path.read_bytes()):
        raise TableError("It is empty.")
    if not target.strip():
        raise TableError("The target's name is empty.")
    for magic, what in _OTHER_FORMATS.items():
        if raw.startswith(magic):
            raise TableError(f"It is {what}. Save it as CSV, .xlsx, Parquet or .npz.")
    if path.suffix.lower() == ".npz":
        with _opening(".npz file of plain arrays"):
            check_bytes(_unpacked_size(path), "unpacks to", 8 * MAX_BYTES)  # 8 bytes a number
            return read_arrays(path, target, options)
    if raw.startswith(b"PK\x03\x04"):
        with _opening(".xlsx workbook"):
            return _read_workbook(path, target, options)
    if raw.startswith(b"PAR1\x15"):
        with _opening("Parquet file"):
            return _read_parquet(path, target, options)
    if raw.startswith(b"\x1f\x8b"):
        with _opening("gzip file"), gzip.open(path) as packed:
            check_bytes(len(raw := packed.read(MAX_BYTES + 1)), "unpacks to")
    return read_text(raw, target, options)
