"""Read a CSV or TSV file's bytes as a table."""

import codecs
import csv
import io
import itertools
from collections.abc import Iterator
from dataclasses import replace

import chardet
import clevercsv

from secondorder.compare.header import Row, below_header, shape
from secondorder.compare.options import Options
from secondorder.compare.table import Table, TableError

# Unicode, and one Windows encoding for each script. A table has too little prose to tell two
# encodings of one script apart.
_ENCODINGS = [
    *("ascii", "utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32"),
    *("cp1252", "cp1251", "cp1253", "cp1255", "cp1256", "cp932", "gb18030", "cp949", "big5"),
]


def _rows(text: str, delimiter: str, quote: str) -> Iterator[Row]:
    lines = io.StringIO(text)
    reader = csv.reader(lines, delimiter=delimiter, quotechar=quote, skipinitialspace=True)
    try:
        for cells in filter(any, reader):
            yield Row(reader.line_num, cells)
    except csv.Error as error:
        raise TableError(f"Line {reader.line_num}: {error}. Is a quote left open?") from None


def _refuse_stray_quotes(rows: Iterator[Row], delimiter: str, quote: str) -> Iterator[Row]:
    """A cell may span lines, but not lines that are rows of their own, as after a ditto mark."""
    for row in rows:
        if "\n" in (joined := delimiter.join(row.cells)):
            lines = joined.strip("\n").split("\n")
            shapes = [shape(line.split(delimiter)) for line in lines]
            alone = any("\n" in cell and delimiter in cell[0] + cell[-1] for cell in row.cells)
            twins = [a for a, b in itertools.pairwise(shapes) if a == b and (any(a) or alone)]
            if any(len(twin) >= max(len(row.cells), 2) for twin in twins):
                raise TableError(
                    f"A quote ({quote}) on line {row.line - len(lines) + 1} is left open, and "
                    "swallows the rows after it. Close it or remove it."
                )
        yield row


def _decode(raw: bytes, encoding: str | None) -> tuple[str, str]:
    """The text, and the name of its encoding."""
    if not encoding:
        encoding = chardet.detect(raw, max_bytes=len(raw), include_encodings=_ENCODINGS)["encoding"]
    if not encoding:
        raise TableError("It is not text in a known encoding. Name its encoding with --encoding.")
    try:
        text = io.TextIOWrapper(io.BytesIO(raw), encoding).read()
    except UnicodeError as error:
        raise TableError(f"It is not {encoding}: {error}. Try another --encoding.") from None
    if "\0" in text:
        raise TableError("It holds NUL bytes. Save it as CSV again, or pass another --encoding.")
    return text.removeprefix("\ufeff"), codecs.lookup(encoding).name


def read_text(raw: bytes, target: str, options: Options) -> Table:
    text, encoding = _decode(raw, options.encoding)
    sample = "".join(text[:20_000].splitlines(keepends=True)[:200])
    dialect = clevercsv.Detector().detect(sample, delimiters=options.delimiter or ",;\t| ")
    if not (delimiter := options.delimiter or (dialect and dialect.delimiter)):
        raise TableError(
            f"It needs at least two columns. Read as {encoding}, it shows no delimiter between "
            "them. If it has one, pass --encoding or --delimiter."
        )
    quote = "'" if dialect and dialect.quotechar == "'" != delimiter else '"'
    how = f"as {encoding}, split at {delimiter!r}"
    advice = f" It was read {how}. If that is wrong, pass --encoding or --delimiter."
    rows = _refuse_stray_quotes(_rows(text, delimiter, quote), delimiter, quote)
    # R quotes its row names. Without quotes, a surplus cell may be half of a decimal number.
    row_names = delimiter != "," or "\n" + quote in sample
    table = below_header(rows, target, options, advice, row_names)
    guessed = not options.encoding and not encoding.startswith(("utf", "ascii"))
    note = f"Read {how}." + " If its text looks garbled, pass --encoding." * guessed
    return replace(table, notes=[note, *table.notes], decimal="," if delimiter == ";" else ".")
