"""Warn about what would make a score look better than it is."""

from collections.abc import Iterator

import numpy as np
import pandas as pd

from secondorder.compare.table import listed

_SAMPLE = 5000  # rows


def _counts_rows(column: pd.Series) -> bool:
    if column.dtype == object:
        return False
    steps = np.diff(column.to_numpy())
    return bool(max(np.mean(steps == 1), np.mean(steps == -1)) > 0.9 and column.is_unique)


def _separates(source: pd.Series, labels: pd.Series) -> bool:
    """Whether sorting the rows by ``source`` all but sorts ``labels`` into one block each."""
    codes = pd.factorize(labels, use_na_sentinel=False)[0]
    if source.dtype == object:
        source = pd.Series(codes, source.index).groupby(source, dropna=False).transform("mean")
    blocks = np.bincount(codes)
    changes = np.count_nonzero(np.diff(codes[np.argsort(source.to_numpy(), kind="stable")]))
    by_chance = len(codes) - (blocks**2).sum() / len(codes)
    surplus, surplus_by_chance = changes - len(blocks) + 1, by_chance - len(blocks) + 1
    return bool(surplus_by_chance >= 7 and surplus <= 0.05 * surplus_by_chance)


def _gives_away(column: pd.Series, target: pd.Series) -> bool:
    if _separates(column, target):
        return True
    if target.dtype == object:
        return False
    if column.dtype == object or column.nunique() <= 10:  # such as "dear" for a high price
        return _separates(target, column)
    # The target in other units, or on another scale. A few rows may be in its order by chance.
    with np.errstate(all="ignore"):
        linear, ranked = column.corr(target), column.rank().corr(target.rank())
    return bool(abs(linear) > 1 - 1e-8 or (abs(ranked) > 0.9999 and len(target) >= 50))


def warnings(inputs: pd.DataFrame, targets: pd.DataFrame, train: np.ndarray) -> Iterator[str]:
    counters = [name for name, column in inputs.items() if _counts_rows(column)]
    # Shuffled, so that the order of the file breaks no ties.
    sample = np.random.default_rng(0).permutation(len(inputs))[:_SAMPLE]
    target = targets.iloc[sample, 0]
    telling = [name for name, column in inputs.iloc[sample].items() if _gives_away(column, target)]
    if telling:
        each = "each of " * (len(telling) > 1)
        order = ", as a row number does in a sorted file" * bool(set(telling) & set(counters))
        yield (
            f"Warning: {each}{listed(telling, 10)} alone gives the target almost exactly{order}. "
            "If new rows would not come with that knowledge, the scores are too good: use --drop."
        )
    if harmless := [name for name in counters if name not in telling]:
        yield f"The rows are numbered in {listed(harmless, 10)}. If that is an Id, use --drop."
    rows = pd.util.hash_pandas_object(inputs.drop(columns=counters).join(targets), index=False)
    seen = rows.isin(rows.iloc[train]).sum() - len(train)
    if seen and len(counters) < inputs.shape[1]:
        yield (
            f"Warning: {seen:,} of the {len(rows) - len(train):,} validation and held-out rows "
            "duplicate a training row. If those are copies, the scores are too good: remove them."
        )
