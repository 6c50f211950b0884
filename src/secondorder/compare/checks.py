"""Find what would distort a comparison: totals, dates, wild cells and leaks of the target."""

import re

import numpy as np
import pandas as pd

_TOTAL = re.compile(r"(?i)\b((sub|grand)?tota(ls?|le|al|ux)|sum(me|a)?|zwischensumme)\b|gesamt")
_STATISTIC = re.compile(r"(?i)^(average|avg|mean|median|(min|max)(imum)?|std|stdev|sd|count)\W*$")
_DATE_NAME = r"(?i)date|datum|fecha|timestamp|_at$|^(day|time|week|month)$"
# A spreadsheet's count of days, digits such as 20240131, and Unix seconds or milliseconds.
_DATE_RANGES = ((2e4, 6e4), (19e6, 21e6), (1e8, 4e9), (1e11, 4e12))


def _near(rows: pd.DataFrame, expected: pd.Series | pd.DataFrame) -> pd.DataFrame:
    """Within 1%, because spreadsheets sum the exact values and save the rounded ones."""
    return (rows != 0) & np.isclose(rows, expected, rtol=0.01, atol=0)


def _mostly(hits: pd.DataFrame, rows: pd.DataFrame) -> set[int]:
    """The rows in which at least half of the numbers are hits."""
    needed = rows.abs().gt(0).sum(axis=1).clip(1) / 2
    return set(rows.index[hits.sum(axis=1) >= needed])


def summary_rows(cells: pd.DataFrame, numbers: pd.DataFrame) -> list[int]:
    """The rows that sum up others. A word alone proves nothing: Total is also a company."""
    ends = cells.index.isin([*cells.index[:1], *cells.index[-10:]])
    text = cells.select_dtypes(exclude="number").to_numpy()
    worded = [cell for cell in set(text.ravel("K")) if cell.lower() != cell.upper()]
    labels = (set(filter(pattern.search, worded)) for pattern in (_TOTAL, _STATISTIC))
    is_total, is_statistic = (
        np.array([bool(found) and not found.isdisjoint(row) for row in text], bool)
        for found in labels
    )
    is_statistic &= not is_statistic[~ends].any()  # or else "Average" is an ordinary label
    data = numbers[~(is_total | is_statistic)].reindex(numbers.index)
    found: set[int] = set()
    if len(rows := numbers[is_statistic]):
        for statistic in ("mean", "median", "min", "max", "std", "count"):
            found |= _mostly(_near(rows, data.agg(statistic)), rows)
    # A subtotal sums the rows since the previous one, or those up to the next.
    rows, running = numbers[is_total], data.fillna(0).cumsum()[is_total]
    for block in (running.diff().fillna(running), running.shift(-1).fillna(data.sum()) - running):
        if 2 * len(subtotals := _mostly(_near(rows, block), rows)) >= len(rows):
            found |= subtotals
    # A grand total may be out of date, and then still towers over the rows.
    rows, largest = numbers[is_total & ends], data.abs().max()
    found |= _mostly(_near(rows, data.sum()) | (rows.abs() > 2 * largest), rows)
    # Without a label that we know, a total is the largest number and half of its column's sum.
    rows, varied = numbers[ends], data.abs().gt(0).sum() > 5
    found |= _mostly(_near(rows, data.sum() / 2) & (rows.abs() == largest) & varied, rows)
    return sorted(found)


def holds_dates(name: str, numbers: pd.Series) -> bool:
    ranges = _DATE_RANGES if re.search(_DATE_NAME, name) else ()
    return any(low < numbers.min() and numbers.max() < high for low, high in ranges)


def wild_number(numbers: np.ndarray) -> float | None:
    """One of a few values that lie many times as far from the median as all the others."""
    distances = np.abs(numbers - np.median(numbers))
    steps, wild = np.unique(distances[distances > 0]), float(numbers[distances.argmax()])
    is_nines = re.fullmatch(r"-?99+(\.9+)?", f"{wild:.7g}")  # a usual mark for a gap
    outer = steps[-4 - len(steps) // 20 :]
    for last in outer[:-1][outer[1:] / (4 if is_nines else 20) > outer[:-1]]:
        near = distances <= last
        # A column that is nearly all one value, as a picture's edge is, has no spread to judge by.
        has_spread = near.mean() > 0.5 and np.mean(near & (distances > 0)) > 0.1
        # Among a few levels, such as doses of 0, 1 and 100, only a rare one stands out.
        if has_spread and (is_nines or len(steps) > 10 or near.mean() >= 0.95):
            return wild
    return None


def counts_rows(column: pd.Series) -> bool:
    if column.dtype == "category" or not column.is_unique or len(column) < 2:
        return False
    return bool(np.mean(np.diff(np.sort(column)) == 1) > 0.9)


def gives_away(column: pd.Series, target: pd.Series) -> bool:
    """Whether sorting by one input all but sorts the target. The rows must be in a random order."""
    is_labels = target.dtype == "category"
    values = (target.cat.codes if is_labels else target.rank()).to_numpy(float)
    orders = values, values[column.array.argsort(kind="stable")], np.sort(values)
    jumps = (np.diff(order) != 0 if is_labels else np.diff(order) ** 2 for order in orders)
    by_chance, found, least = map(np.sum, jumps)
    return by_chance - least >= 7 and found - least <= 0.01 * (by_chance - least)
