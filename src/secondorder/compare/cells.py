"""Read a column as numbers or as labels, or refuse the cell that is neither."""

import functools
import math
import re
import unicodedata
from collections import Counter
from collections.abc import Iterable, Sequence

import numpy as np
import pandas as pd
from babel.numbers import list_currencies

from secondorder.compare.table import TableError, plain, relabel

_GAP = re.compile(r"|[?.\-–—]+|#N/A|#[A-Z/0]+[!?]|N[./]?A\.?|n[./]?a\.?|NaN|nan|NULL|null|<NA>")
# These are gaps among many numbers, and labels elsewhere.
_GAP_OR_WORD = re.compile(rf"(?i){_GAP.pattern}|none|unknown|missing|k\. ?a\.|[+-]?inf(inity)?")
_MONEY = re.compile(r"(Ft|(?i:kr|rs|rp|rm|fr|zł|kč|lei|лв|руб|грн|円|元|원|euro|[a-z]{1,2}\$))\.?")
# Among these, letter case is a slip of the finger. Among "a" and "A" it may be the point.
_SHORT_ANSWERS = {"y", "n", "no", "ja", "si", "ok", "m", "f", "t"}
# These mark a gap, unless other labels look like them, as "EU", "Mg" and "ca" do.
_CODES_LIKE = {
    "NA": lambda c: len(c) > 1 and (c.isupper() or (c.isalpha() and _is_code(c))),
    "na": lambda c: len(c) == 2,
}
_PLAIN = re.compile(r"-?\d+(?:\.\d+)?")
# For each decimal mark: the text before a number, its digits with any grouping, and the text after.
_AMOUNT = {
    mark: re.compile(
        rf"(\D*?)((?:\d+|[1-9]\d{{0,2}}(?:[{group}]\d\d\d?)*[{group}]\d{{3}}|(?<!\w)(?=[{mark}]\d))"
        rf"(?:[{mark}]\d+)?(?:[eE][+-]?\d+)?)(?:[{mark}]-*)?(\D*|\D*[^\W\d][23])"
    )
    for mark, group in {".": ", '’", ",": ". '’"}.items()
}
_DIGITS = {".": str.maketrans("", "", ", '’"), ",": str.maketrans(",", ".", ". '’")}


def _is_code(cell: str) -> bool:
    return len(cell) <= 2 and cell.lower() not in _SHORT_ANSWERS


@functools.lru_cache(maxsize=1000)
def _is_money(unit: str) -> bool:
    sign = len(unit) == 1 and unicodedata.category(unit) == "Sc" and unit != "¢"
    return sign or bool(_MONEY.fullmatch(unit)) or unit in list_currencies()


@functools.lru_cache(maxsize=1000)
def _sign_and_unit(before: str, after: str) -> tuple[float, str]:
    """Brackets and a final minus are negative. The sign is NaN for a label such as "room 12"."""
    negative = bool(re.search(r"[-−–]|\(", before)) or after.endswith("-")
    before, after = re.sub(r"[()\s+\-−–]", "", before), re.sub(r"[()\s-]|(?<=\w{3})s$", "", after)
    if before and before.isascii() and not _is_money(before):
        return math.nan, ""
    return -1 if negative else 1, before + after


def _amount(cell: str, mark: str) -> tuple[float, str]:
    """A cell's number, or NaN, and the unit beside it."""
    if mark == "." and _PLAIN.fullmatch(cell):  # Most cells are, and this is quicker.
        return float(cell), ""
    # Normalising lowers a raised digit, which would turn 10³ into 103 and a footnote into a digit.
    cell = unicodedata.normalize("NFKC", re.sub(r"(?<=\d)(?=[¹²³⁰-⁹₀-₉])", "^", cell))
    if len(cell) > 100 or not (parts := _AMOUNT[mark].fullmatch(cell)):
        # A spreadsheet's accounting format writes zero as "$ -".
        return 0 if "-" in cell and _is_money(cell.strip(" -")) else math.nan, ""
    sign, unit = _sign_and_unit(parts[1], parts[3])
    return sign * float(parts[2].translate(_DIGITS[mark])), unit


def decimal_mark(cells: Iterable[str]) -> str | None:
    """The mark under which more of these cells are numbers. "1,234" alone cannot tell."""
    marked = [cell for cell in cells if "." in cell or "," in cell]
    sample = marked[:: len(marked) // 200 + 1]
    point, comma = (sum(math.isfinite(_amount(c, mark)[0]) for c in sample) for mark in ".,")
    return None if point == comma else "." if point > comma else ","


def are_categories(values: int, rows: int) -> bool:
    """Whether an input has so few different values that each can be a label."""
    return values <= min(30, rows / 2)


def least_inputs(sample: Sequence[str]) -> int:
    """The inputs that a column's labels make. A label that is seen once hints at unseen ones."""
    counts = Counter(sample)
    if not are_categories(len(counts), len(sample)) or 1 in counts.values():
        return 0
    words = [cell for cell in map(str.strip, counts) if not _GAP_OR_WORD.fullmatch(cell)]
    labels = {plain(cell) for cell in words if all(math.isnan(_amount(cell, m)[0]) for m in ".,")}
    return len(labels) if len(labels) > 2 else 0


def refusal(cells: pd.Series, cell: object, reason: str) -> TableError:
    return TableError(
        f"{cells.name!r} holds {cell!r:.60} in row {cells.eq(cell).idxmax()}. {reason}"
    )


class TableColumn:
    """A column's cells, and the number in each cell that has one.

    ``mark`` is the decimal mark for a column whose own cells leave it open, and ``missing`` holds
    what the user declared to be gaps. ``commas_group`` is that of the ``Table``.
    """

    def __init__(
        self, cells: pd.Series, mark: str | None, missing: tuple[str, ...], commas_group: bool
    ) -> None:
        self._cells, self._missing, self.mostly_numbers = cells, missing, True
        self._unclear = r"\d\.\d" if commas_group else r"\d[.,]\d"
        if cells.dtype == "category":
            different = cells.cat.categories.tolist()
            mark = decimal_mark(different) or mark
            amounts = {c: _amount("" if c in missing else c, mark or ".") for c in different}
            self._units = {cell: unit for cell, (x, unit) in amounts.items() if not math.isnan(x)}
            self.mostly_numbers = 3 * len(self._units) >= len(different)
            values = np.array([x for x, _ in amounts.values()], float)[cells.cat.codes]
        else:
            values = cells.to_numpy(float, na_value=np.nan)
        gaps = [x for x, unit in (_amount(cell, ".") for cell in missing) if not unit]
        values = np.where(np.isin(values, gaps) | np.isinf(values), np.nan, values)
        self.numbers, self._mark = pd.Series(values, cells.index, float, cells.name), mark

    def holds_numbers(self, rows: np.ndarray, is_target: bool) -> bool:
        """Whether these rows hold numbers. A column that only nearly does so is refused."""
        if (cells := self._cells[rows]).dtype != "category":
            return True
        gap = _GAP_OR_WORD if len(self._units) > 5 else _GAP
        found = [c for c in cells.unique().tolist() if c not in self._missing]
        found = [cell for cell in found if cell in self._units or not gap.fullmatch(cell)]
        unit = {cell: self._units.get(cell) for cell in found if cell != "0"}
        units = [name for name, _ in Counter(unit.values()).most_common() if name is not None]
        named, few = next(filter(None, units), ""), len(found) <= 10
        # A currency may be left off some cells. Other units change what a bare number means.
        usual = [named, ""] if _is_money(named) else units[:1]
        if odd := [cell for cell in unit if unit[cell] not in usual]:
            # "$500K" among "$1.20M" is no text, nor is 1,5 among 2.5. A seat such as 12F is.
            others = (cell for cell in odd if not _PLAIN.fullmatch(cell.replace(",", ".")))
            text = odd if few else [cell for cell in others if unit[cell] not in units[:4]]
            share = min(len(text) / len(found), cells.isin(text).sum() / cells.isin(found).sum())
            if share > 0.2 or (not is_target and are_categories(len(found), len(cells))):
                return False
            other = "pass --task classification" if is_target else "--drop the column"
            reason = (
                "The other cells are numbers, and this one is not or has another unit. Correct it, "
                f"pass --missing {odd[0]!r:.60} if it marks a gap, or {other}."
            )
            raise refusal(cells, odd[0], reason)
        unclear = (cell for cell in found if re.search(self._unclear, cell))
        if not self._mark and not all("." in c for c in found) and (cell := next(unclear, "")):
            raise refusal(cells, cell, "Pass --decimal point or --decimal comma to read it.")
        return not (few and named and named != "%" and not _is_money(named))  # as "36 months"

    def labels(self, rows: np.ndarray, find_gaps: bool = False) -> pd.Series:
        """Categories in the order of appearance. A label takes its commonest spelling."""
        if (cells := self._cells[rows]).dtype != "category":
            cells = relabel(self.numbers[rows], lambda x: f"{x:.15g}".replace("nan", ""))
        found = cells.value_counts().loc[lambda counts: counts > 0].index.tolist()
        gaps = {*self._missing, *(filter(_GAP.fullmatch, found) if find_gaps else ())}
        for cell in gaps.intersection(_CODES_LIKE).difference(self._missing):
            if sum(map(_CODES_LIKE[cell], found)) > 1:
                reason = f"Pass --missing {cell} if that marks a gap, or else --keep the column."
                raise refusal(cells, cell, reason)
        usual: dict[str, str] = {}
        spelling = dict.fromkeys(gaps - {"-", "--", "---"} if "+" in found else gaps, "")
        for cell in found:
            key = cell if _is_code(cell) else re.sub(r"\.0?$", "", plain(cell))  # as 1.0 and "Yes."
            spelling.setdefault(cell, usual.setdefault(key, cell))
        return relabel(cells, spelling.__getitem__)
