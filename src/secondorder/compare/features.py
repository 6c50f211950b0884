"""Turn a table's cells into scaled inputs and targets, and report every decision."""

import math
from dataclasses import dataclass

import numpy as np
import pandas as pd

from secondorder.compare import checks
from secondorder.compare.cells import TableColumn, are_categories, decimal_mark, refusal
from secondorder.compare.grid import Parameters
from secondorder.compare.reading import read_table
from secondorder.compare.table import (
    LEAST_ROWS,
    MAX_INPUTS,
    Table,
    TableError,
    check_limit,
    find,
    listed,
)
from secondorder.data.splits import split_rows

MAX_CLASSES = 200


@dataclass(frozen=True)
class Prepared:
    """A table that is read, split and scaled, with the decisions that were made on the way."""

    parts: dict[str, tuple[np.ndarray, np.ndarray]]  # inputs and targets of each part of the rows
    groups: np.ndarray  # a number for each held-out row, which its copies share
    classes: list[str]  # empty for regression
    inputs: list[str]
    targets: list[str]
    telling: list[str]  # the inputs that alone give the target away
    notes: list[str]
    spread: np.ndarray  # what one unit of each scaled target is in the table's own units


def _named(wanted: tuple[str, ...], table: Table) -> list[str]:
    """The columns with these names. An array's name stands for all of its columns."""
    names = list(table.cells)
    found = ([n for n in names if n.startswith(f"{w}[") and w not in names] or [w] for w in wanted)
    return [find(name, names) for group in found for name in group]


def _numbers(column: TableColumn, rows: np.ndarray, kept: bool) -> pd.Series:
    numbers = column.numbers[rows]
    known = numbers.dropna().to_numpy()
    if len(known) and not kept and (wild := checks.wild_number(known)) is not None:
        reason = (
            f"That is far from its other numbers. Pass --missing {wild} if it marks a gap, or "
            f"--keep {numbers.name!r} if it is true."
        )
        raise refusal(numbers, wild, reason)
    return numbers


def _target(column: TableColumn, rows: np.ndarray, task: str | None, kept: bool) -> pd.Series:
    """Numbers or labels, for those rows that have one."""
    if task != "classification" and column.holds_numbers(rows, is_target=True):
        return _numbers(column, rows, kept).dropna()
    labels = column.labels(rows, find_gaps=not kept)
    labels = labels[labels != ""].cat.remove_unused_categories()
    classes = list(labels.cat.categories)
    if task == "regression":
        raise TableError(f"A regression needs numbers, not {listed(classes, 3)}.")
    if len(classes) > (most := min(MAX_CLASSES, len(labels) // 2)):
        raise TableError(
            f"The target {labels.name!r} has {len(classes):,} different values, such as "
            f"{classes[0][:30]!r}: neither numbers to regress on nor a set of up to {most} labels."
        )
    return labels


def _read(table: Table, given: Parameters, notes: list[str]) -> tuple[pd.DataFrame, pd.DataFrame]:
    """The inputs and the targets. Each column holds categories, or floats with NaN for a gap."""
    dropped, kept = _named(given.drop, table), _named(given.keep, table)
    if set(dropped) & set(table.targets):
        raise TableError("The target cannot be dropped.")
    if dropped:
        notes.append(f"Left out as asked: {listed(dropped)}.")
    cells = table.cells.drop(columns=dropped)
    sample = cells.iloc[:500].select_dtypes(exclude="number").to_numpy().ravel()
    mark = given.decimal or decimal_mark(sample)
    columns = {n: TableColumn(cells[n], mark, given.missing, table.commas_group) for n in cells}
    amounts = {name: column.numbers for name, column in columns.items() if column.mostly_numbers}
    if summaries := checks.summary_rows(table.cells, pd.DataFrame(amounts, cells.index)):
        notes.append(f"Summary rows are left out: {len(summaries)}, from row {summaries[0]} on.")
    rows = ~cells.index.isin(summaries)
    found = [_target(columns.pop(n), rows, given.task, n in kept) for n in table.targets]
    targets = pd.concat(found, axis=1, join="inner")
    if empty := rows.sum() - len(targets):
        notes.append(f"Rows with an empty target are left out: {empty:,}.")
    inputs, rows = {}, cells.index.isin(targets.index)
    for name, column in columns.items():
        is_date = name not in kept and checks.holds_dates(name, column.numbers)
        if not is_date and column.holds_numbers(rows, is_target=False):
            inputs[name] = _numbers(column, rows, name in kept)
        elif are_categories((labels := column.labels(rows)).nunique(), len(targets)):
            inputs[name] = labels
        else:
            notes.append(f"{name!r} is left out: it holds text or dates of too many values.")
    return pd.DataFrame(inputs, targets.index), targets


def _groups(inputs: pd.DataFrame, targets: pd.DataFrame, notes: list[str]) -> np.ndarray:
    """A number for each row, which equal rows share. An Id does not make two rows differ."""
    for ids in ([name for name in inputs if checks.may_be_an_id(inputs[name])], []):
        rows = targets.join(inputs.drop(columns=ids))
        groups, different = pd.factorize(pd.util.hash_pandas_object(rows, index=False))
        if len(different) >= LEAST_ROWS:
            break
    if len(different) == len(rows):
        return groups
    if 2 * len(different) > math.prod(rows.nunique(dropna=False).tolist()):
        notes.append("The columns have so few values that rows must repeat. Each counts by itself.")
        return np.arange(len(rows))
    notes.append(f"Equal rows stay on one side of the split. {len(different):,} rows differ.")
    return groups


def _telling(inputs: pd.DataFrame, target: pd.Series, kept: list[str]) -> list[str]:
    """The inputs that give the target away. The row numbers of a sorted file are refused."""
    sample = target.sample(min(len(target), 5000), random_state=0)
    telling = [name for name in inputs if checks.gives_away(inputs[name][sample.index], sample)]
    for name in telling:
        if checks.counts_rows(inputs[name]) and inputs.shape[1] > 1 and name not in kept:
            raise TableError(
                f"{name!r} numbers the rows, and gives the target away as in a sorted file. Pass "
                f"--drop {name!r} if it is an Id, or --keep {name!r} if it is a measurement."
            )
    return telling


def _encode(frame: pd.DataFrame, train: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Standardised numbers, then an input for each label; and each number's former spread."""
    from sklearn.impute import SimpleImputer
    from sklearn.pipeline import make_pipeline
    from sklearn.preprocessing import MaxAbsScaler, OneHotEncoder, StandardScaler

    blocks, spread = [], np.ones(1)
    if (numbers := frame.select_dtypes("number").to_numpy()).size:
        # The first scaling keeps the squares in the second from overflowing.
        steps = make_pipeline(SimpleImputer(strategy="median"), MaxAbsScaler(), StandardScaler())
        blocks.append(steps.fit(numbers[train]).transform(numbers))
        spread = steps[1].scale_ * steps[2].scale_
    if codes := [column.cat.codes for _, column in frame.select_dtypes("category").items()]:
        encoder = OneHotEncoder(drop="if_binary", sparse_output=False)
        blocks.append(encoder.fit_transform(np.column_stack(codes)))
    return np.hstack(blocks), spread


def _prepare(table: Table, given: Parameters, notes: list[str]) -> Prepared:
    """Split the rows at random. Only the training rows set medians and scales."""
    inputs, targets = _read(table, given, notes)
    groups = _groups(inputs, targets, notes)
    if (count := len(set(groups))) < LEAST_ROWS:
        raise TableError(f"It has {count} different usable rows, and needs at least {LEAST_ROWS}.")
    rows = {part: np.isin(groups, chosen) for part, chosen in split_rows(count, given.seed).items()}
    train, target = rows["train"], targets.iloc[:, 0]
    if (targets[train].nunique() < 2).any():
        raise TableError(f"The target {target.name!r} has one value in all training rows.")
    if constant := [name for name, column in inputs[train].items() if column.nunique() < 2]:
        notes.append(f"Left out, as empty or constant in the training rows: {listed(constant)}.")
    if (inputs := inputs.drop(columns=constant)).empty:
        raise TableError("No column is left to predict from.")
    labels = inputs.select_dtypes("category").nunique()
    check_limit(inputs.shape[1] + (labels[labels > 2] - 1).sum(), MAX_INPUTS, "inputs")
    notes += [f"{name!r} is read as {n} labels." for name, n in labels.items()]
    for name, gaps in inputs.isna().sum().loc[lambda gaps: gaps > 0].items():
        notes.append(f"{name!r}: empty cells take the training rows' median ({gaps:,} in all).")
    telling = _telling(inputs, target[~pd.Index(groups).duplicated()], _named(given.keep, table))
    if target.dtype == "category":
        if targets.shape[1] > 1:
            raise TableError("A target of labels must be a single column.")
        y, spread, classes = target.cat.codes.to_numpy(int), np.ones(1), list(target.cat.categories)
    else:
        (y, spread), classes = _encode(targets, train), []
        are_codes = are_categories(target.nunique(), len(y)) and not (target % 1).any()
        if are_codes and not given.task and targets.shape[1] == 1:
            notes.append("If the target's few numbers are classes, pass --task classification.")
    x = _encode(inputs, train)[0]
    parts = {part: (x[chosen], y[chosen]) for part, chosen in rows.items()}
    held_out = groups[rows["test"]]
    return Prepared(parts, held_out, classes, list(inputs), table.targets, telling, notes, spread)


def load(given: Parameters) -> Prepared:
    notes: list[str] = []
    try:
        return _prepare(read_table(given, notes), given, notes)
    except TableError as error:  # The cause often lies in a decision that was made on the way.
        source = given.file.name if given.file else "The diabetes data"
        raise TableError("\n".join([f"{source}: {error}", *notes[:10]])) from None
