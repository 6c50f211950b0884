"""Read a CSV or TSV file's bytes as a table."""

import csv
import io
from collections.abc import Iterator
from itertools import pairwise

import chardet
import clevercsv

from secondorder.compare.grid import Parameters
from secondorder.compare.header import Row, below_header, shape
from secondorder.compare.table import Table, TableError

# Unicode, and one Windows encoding for each script. A table has too little prose to tell two
# encodings of one script apart.
_ENCODINGS = [
    *("ascii", "utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32"),
    *("cp1252", "cp1251", "cp1253", "cp1255", "cp1256", "cp932", "gb18030", "cp949", "big5"),
]


def _swallows_rows(cells: list[str], delimiter: str) -> bool:
    """A cell may span lines, but not lines that are rows of their own, as after a ditto mark."""
    shapes = [shape(line.split(delimiter)) for line in delimiter.join(cells).split("\n")]
    alone = any("\n" in cell and delimiter in cell[0] + cell[-1] for cell in cells)
    twins = [a for a, b in pairwise(shapes) if a == b and (any(a) or alone)]
    return any(len(twin) >= max(len(cells), 2) for twin in twins)


def _rows(text: str, delimiter: str, quote: str) -> Iterator[Row]:
    lines = io.StringIO(text)
    reader = csv.reader(lines, delimiter=delimiter, quotechar=quote, skipinitialspace=True)
    line = 1
    try:
        for cells in reader:
            if reader.line_num > line and _swallows_rows(cells, delimiter):
                raise csv.Error("it swallows the rows after it")
            if any(cells):
                yield Row(line, tuple(cells))
            line = reader.line_num + 1
    except csv.Error as error:
        raise TableError(f"A quote ({quote}) on line {line} is left open: {error}.") from None


def read_text(raw: bytes, given: Parameters, notes: list[str]) -> Table:
    encoding = given.encoding
    if not encoding:
        encoding = chardet.detect(raw, max_bytes=len(raw), include_encodings=_ENCODINGS)["encoding"]
    try:
        text = io.TextIOWrapper(io.BytesIO(raw), encoding or "utf-8").read().removeprefix("\ufeff")
    except (UnicodeError, LookupError) as error:
        raise TableError(f"It cannot be read as text: {error}. Pass its --encoding.") from None
    if "\0" in text:
        raise TableError("It holds NUL bytes. Save it as CSV again, or pass another --encoding.")
    sample = "".join(text[:20_000].splitlines(keepends=True)[:200])
    dialect = clevercsv.Detector().detect(sample, delimiters=given.delimiter or ",;\t| ")
    delimiter = given.delimiter or (dialect and dialect.delimiter) or ","
    quote = "'" if dialect and dialect.quotechar == "'" != delimiter else '"'
    notes.append(
        f"Read as {encoding}, split at {delimiter!r}. If that is wrong, pass --encoding or "
        "--delimiter."
    )
    # R quotes its row names. Without quotes, a surplus cell may be half of a decimal number.
    row_names = delimiter != "," or "\n" + quote in sample
    found = below_header(_rows(text, delimiter, quote), given, notes, row_names)
    return found._replace(commas_group=delimiter == ",")
