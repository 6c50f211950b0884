"""Decide whether a column of text holds numbers or labels, and read it as that."""

import functools
import math
import re
import unicodedata
from collections import Counter

import pandas as pd
from babel import Locale, numbers

from secondorder.compare.table import listed, plain

# A column counts as numbers if this share of its filled cells are numbers.
NUMERIC_SHARE = 0.8
MAX_CATEGORIES = 30
_EMPTY = r"(?i)|n\.?/?a\.?|nan|nat|null|<na>|[?.\-–—]+|#(n/a|[a-z/0]+[!?])"
_PLAIN = {m: re.compile(rf"(?:(?:-?\d+(?:[{m}]\d+)?(?:[eE][+-]?\d+)?)?(?:\n|\Z))++") for m in ".,"}
_CLEAR = re.compile(r"[.,](?!\d{3}\b)|(?:\b0|\d{4})[.,]")  # a mark that cannot be grouping digits
_AMOUNT = re.compile(r"(\D*?)((?:\d|(?<![^\W\d])[.,]\d)[\d.,]*(?:[eE][+-]?\d+)?)(\D*\d?)")
# Each decimal mark, with the locales whose ways of grouping digits are accepted.
_LOCALES = {".": (Locale("en"), Locale("en", "IN")), ",": (Locale("de"),)}
# The currencies that are written neither with a currency sign nor with their ISO code.
_CURRENCY_WORDS = "kr rs rp rm fr zł kč ft lei лв руб грн 円 元 원 euro euros dollars"
# Among these, letter case is a slip of the finger. Among "a" and "A" it may be the point.
_SHORT_ANSWERS = {"y", "n", "no", "ja", "si", "ok", "m", "f", "t"}


@functools.cache
def _currencies() -> set[str]:
    return {*_CURRENCY_WORDS.split(), *map(str.lower, numbers.list_currencies())}


@functools.lru_cache(maxsize=1000)
def _is_money_or_percent(unit: str) -> bool:
    signed = len(unit) <= 4 and any(unicodedata.category(sign) == "Sc" for sign in unit)
    return signed or unit == "%" or unit.lower().strip(".") in _currencies()


def _amount(cell: str, mark: str) -> tuple[float, str]:
    """A cell's number, or NaN, and the unit beside it. Brackets and a final minus are negative."""
    cell = unicodedata.normalize("NFKC", cell[:100]).replace("−", "-").replace("–", "-")
    cell = re.sub(r"(?<=\d)[\s'’](?=\d{3}(?!\d))|(?<=\d)[.,]-+$", "", cell)  # 1 234, 1'234, 12.-
    if (
        "-" in cell
        and _is_money_or_percent(unit := cell.strip(" -"))
        and not re.search(r"\d", unit)
    ):
        return 0.0, unit  # a spreadsheet's accounting format writes zero as "$ -"
    if not (parts := _AMOUNT.fullmatch(cell)):
        return math.nan, ""
    before, digits, after = parts.groups()
    negative = "-" in before or after.strip().endswith("-") or ("(" in before and ")" in after)
    before, after = re.sub(r"[()\s+-]", "", before), re.sub(r"[()\s-]", "", after)
    # "Q1" and "room 12" are labels. Any other script's sign may be a unit, as "kg" after it may.
    if (before and before.isascii() and not _is_money_or_percent(before)) or after.isdigit():
        return math.nan, ""
    for locale in _LOCALES[mark]:
        try:
            value = float(numbers.parse_decimal(digits, locale, strict=True))
        except (numbers.NumberFormatError, ArithmeticError):
            continue
        return -value if negative else value, before + after
    return math.nan, ""


def decimal_mark(cells: pd.Series) -> str | None:
    """The mark under which more of these cells are numbers. "1,234" alone cannot tell."""
    marked = cells[cells.str.contains("[.,]")]
    sample = marked.iloc[:: len(marked) // 200 + 1]
    point, comma = (sum(math.isfinite(_amount(c, mark)[0]) for c in sample) for mark in ".,")
    return None if point == comma else "." if point > comma else ","


def _filled(cells: pd.Series) -> pd.Series:
    signs = (cells == "+").any() & (cells == "-")  # two labels, and no gaps
    return cells[~cells.str.fullmatch(_EMPTY) | signs]


def _amounts(name: str, cells: pd.Series, mark: str, notes: list[str]) -> pd.Series:
    """The numbers among the cells. A unit such as kg counts where nearly all cells share it."""
    read = {cell: _amount(cell, mark) for cell in cells.unique()}
    found = pd.DataFrame([read[cell] for cell in cells], cells.index, ["value", "unit"]).dropna()
    units = Counter(found["unit"])
    accepted = [unit for unit in units if not unit or _is_money_or_percent(unit)]
    for unit, count in units.most_common(1):
        # "36 months" and "60 months" serve well as labels.
        many = len(read) > min(MAX_CATEGORIES, len(cells) / 2)
        if unit not in accepted and many and count >= NUMERIC_SHARE * len(cells):
            accepted = [unit]
    if len(named := [unit for unit in accepted if unit]) > 1:
        notes.append(f"Warning: {name!r} mixes the units {listed(named)}, and none is converted.")
    elif named:
        notes.append(f"{name!r}: the unit {named[0]!r} is ignored.")
    return found.loc[found["unit"].isin(accepted), "value"].astype(float)


def as_numbers(
    name: str, cells: pd.Series, mark: str, sure: bool, notes: list[str], force: bool = False
) -> pd.Series | None:
    """Floats with NaN for each gap, or None for a column of labels.

    ``mark`` is the decimal mark for a column whose own numbers leave it open, which is noted unless
    the mark is ``sure``.
    """
    # Most columns hold plain numbers that have one reading, and are converted all at once.
    lines = "\n".join(cells.tolist())
    clear = _PLAIN[mark].fullmatch(lines) and (mark not in lines or _CLEAR.search(lines))
    if clear and len(words := lines.replace(mark, ".").split("\n")) == len(cells):
        return pd.Series([float(word or "nan") for word in words], cells.index)
    filled = _filled(cells.astype(str))
    own = decimal_mark(filled) or (mark if sure else None)
    said: list[str] = []
    values = _amounts(name, filled, own or mark, said)
    odd = filled.drop(values.index)
    # A word or two amid many different numbers, such as "unknown", stands for a gap.
    gaps = odd.nunique() <= 2 and not odd.str.contains(r"\d").any() and values.nunique() > 5
    if not (len(values) >= NUMERIC_SHARE * len(filled) or gaps or (force and len(values))):
        return None
    if len(odd):
        said.append(
            f"{name!r}: cells such as {odd.iloc[0][:30]!r} are not numbers and count as empty "
            f"({len(odd):,} in all)."
        )
    if not own and len(unclear := filled[values.index][lambda c: c.str.contains(r"\d[.,]\d")]):
        said.append(
            f"{name!r}: numbers such as {unclear.iloc[0]} have two readings. {mark!r} is taken as "
            "the decimal mark, which --decimal changes."
        )
    notes += said
    return values.reindex(cells.index)


def as_labels(name: str, cells: pd.Series, notes: list[str]) -> pd.Series:
    """Labels with NaN for each gap. Of several spellings of one label, the commonest is used."""
    filled = _filled(cells)
    usual: dict[str, str] = {}
    spelling = {cell: usual.setdefault(plain(cell), cell) for cell in filled.value_counts().index}
    if changed := [cell for cell, chosen in spelling.items() if cell != chosen]:
        if any(len(cell) <= 2 and plain(cell) not in _SHORT_ANSWERS for cell in changed):
            return filled.astype(object).reindex(cells.index)
        notes.append(
            f"{name!r}: labels that differ only in letter case or spacing, such as "
            f"{changed[0][:30]!r} and {spelling[changed[0]][:30]!r}, count as one."
        )
    return filled.map(spelling).astype(object).reindex(cells.index)
