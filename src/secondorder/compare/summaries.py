"""Find the rows that sum up other rows, such as a spreadsheet's Total."""

import numpy as np
import pandas as pd

_TOTAL = r"(?i)\b(?:(?:sub|grand ?)?tota(?:ls?|le|al|ux)|sum(?:me|a)?|\w*gesamt\w*|zwischensumme)\b"
_STATISTIC = r"(?i)^(?:average|avg|mean|median|min|minimum|max|maximum|std|stdev|sd|count)\W*$"
_STATISTICS = ("mean", "median", "min", "max", "std", "count")
_LAST = 10  # how many rows at the end of a table may be its summary


def _labelled(cells: pd.DataFrame, pattern: str) -> pd.Series:
    text = cells.select_dtypes(exclude="number").to_numpy()
    found = pd.Series(text.ravel(), dtype=str).str.contains(pattern).to_numpy(bool)
    return pd.Series(found.reshape(text.shape).any(axis=1), cells.index)


def _near(numbers: pd.DataFrame, expected: pd.Series | pd.DataFrame) -> pd.DataFrame:
    """Within 1%, because spreadsheets sum the exact values and save the rounded ones."""
    return (numbers != 0) & np.isclose(numbers, expected, rtol=0.01, atol=0)


def _mostly(hits: pd.DataFrame, numbers: pd.DataFrame) -> pd.Series:
    """The rows in which at least half of the numbers are hits."""
    return hits.any(axis=1) & (2 * hits.sum(axis=1) >= (numbers.abs() > 0).sum(axis=1))


def summary_rows(cells: pd.DataFrame, numbers: pd.DataFrame) -> pd.Series:
    """Marks them by their arithmetic, since a word alone proves nothing: Total is also a company.

    ``numbers`` holds the numeric columns of ``cells``.
    """
    position = pd.Series(range(len(cells)), cells.index)
    at_an_end = (position == 0) | (position >= len(cells) - _LAST)
    totals = _labelled(cells, _TOTAL)
    statistics = _labelled(cells, _STATISTIC)
    statistics &= not statistics[~at_an_end].any()  # or else "Average" is an ordinary label
    data = numbers[~(totals | statistics)]

    found = pd.Series(False, cells.index)
    for statistic in _STATISTICS if statistics.any() else ():
        found |= statistics & _mostly(_near(numbers, data.agg(statistic)), numbers)

    # A subtotal sums the rows since the previous one, or those up to the next.
    running = data.reindex(cells.index).fillna(0).cumsum()[totals]
    above, below = (
        running - running.shift(fill_value=0),
        running.shift(-1).fillna(data.sum()) - running,
    )
    for block in (above, below):
        subtotals = _mostly(_near(numbers[totals], block), numbers[totals])
        if 2 * subtotals.sum() >= totals.sum():
            found |= subtotals.reindex(cells.index, fill_value=False)

    # A grand total may be out of date, and then still towers over the rows.
    towering = numbers.abs() > 2 * data.abs().max()
    found |= (
        totals & at_an_end & (_near(numbers, data.sum()).any(axis=1) | _mostly(towering, numbers))
    )

    # Without a label that we know, a row has to be the sum of the others and exceed each of them.
    for row in cells.index[at_an_end & ~found & ~totals & ~statistics]:
        own, others = numbers.loc[[row]], data.drop(row)
        sums = (
            _near(own, others.sum()) & (own.abs() > others.abs().max()) & ((others != 0).sum() > 4)
        )
        found[row] = _mostly(sums, own).item()
    return found
