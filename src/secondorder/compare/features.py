"""Turn a table's cells into scaled inputs and targets, and report every decision."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd

from secondorder.compare import leakage
from secondorder.compare.cells import MAX_CATEGORIES, as_labels, as_numbers, decimal_mark
from secondorder.compare.options import DETECT, Options, Task
from secondorder.compare.reading import read_table
from secondorder.compare.summaries import summary_rows
from secondorder.compare.table import (
    MAX_INPUTS,
    Table,
    TableError,
    check_limit,
    find,
    listed,
)
from secondorder.data import bundled
from secondorder.data.splits import split_rows

LEAST_ROWS = 20
MAX_CLASSES = 200


@dataclass(frozen=True)
class Problem:
    parts: dict[str, tuple[np.ndarray, np.ndarray]]  # inputs and targets for each of SHARES
    classes: list[str]  # empty for regression
    inputs: list[str]
    targets: list[str]
    notes: list[str]
    spread: np.ndarray  # what one unit of each scaled target is in the table's own units


def _without(table: Table, unwanted: tuple[str, ...], notes: list[str]) -> pd.DataFrame:
    names = list(table.cells)
    dropped = list(dict.fromkeys(names[find(name, names)] for name in unwanted))
    if set(dropped) & set(table.targets):
        raise TableError("The target cannot be dropped.")
    if dropped:
        notes.append(f"Left out as asked: {listed(dropped)}.")
    return table.cells.drop(columns=dropped)


def _numbers(table: Table, cells: pd.DataFrame, options: Options, notes: list[str]) -> pd.DataFrame:
    """The columns that hold numbers."""
    text = cells.select_dtypes(exclude="number")
    sample = pd.Series(text.iloc[:500].to_numpy().ravel(), dtype=str)
    mark = options.decimal or decimal_mark(sample) or table.decimal
    if mark == ",":
        notes.append("Numbers are read with a decimal comma.")
    found = {}
    for name in cells:
        column = cells[name]
        if name in text:
            force = name in table.targets and options.task is Task.REGRESSION
            column = as_numbers(name, column, mark, bool(options.decimal), notes, force)
        if column is not None:
            found[name] = column.astype("float64")
    return pd.DataFrame(found, cells.index).replace([np.inf, -np.inf], np.nan)


def _typed(table: Table, options: Options, notes: list[str]) -> pd.DataFrame:
    """The rows of data, with floats or labels in each column and NaN for each gap."""
    cells = _without(table, options.drop, notes)
    numbers = _numbers(table, cells, options, notes)
    if (summaries := summary_rows(table.cells, numbers)).any():
        first = ", ".join(str(cell)[:20] for cell in cells[summaries].iloc[0, :4])
        notes.append(f"Summary rows are left out: {summaries.sum():,}, the first being {first!r}.")
        cells, numbers = cells[~summaries], numbers[~summaries]
    columns = dict(numbers.items())
    for name in cells:
        classify = name in table.targets and options.task is Task.CLASSIFICATION
        if name not in numbers or classify:
            text = cells[name].astype(str).fillna("")
            if name in numbers:  # 1 and 1.0 are one label, and "4+" is another
                text = numbers[name].map("{:.15g}".format).where(numbers[name].notna(), text)
            columns[name] = as_labels(name, text.astype(str), notes)
    return pd.DataFrame({name: columns[name] for name in cells})


def _standardise(values: np.ndarray, train: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The values with mean 0 and variance 1 in the training rows, and their old spread."""
    size = np.maximum(np.abs(values).max(0), 1e-300)
    values = values / size  # so that squares cannot overflow
    spread = np.where(values[train].std(0) > 1e-14, values[train].std(0), 1)
    return (values - values[train].mean(0)) / spread, spread * size


def _encode_labels(name: str, column: pd.Series, notes: list[str]) -> np.ndarray | None:
    """An input for each label, or None where the column is of no use."""
    codes, labels = pd.factorize(column, use_na_sentinel=False)
    distinct = int(labels.notna().sum())
    if distinct > min(MAX_CATEGORIES, len(column) / 2):
        notes.append(
            f"{name!r} is left out: it is text with {distinct:,} different values, such as "
            f"{labels.dropna()[0][:30]!r}."
        )
        return None
    if len(labels) < 2:
        notes.append(f"{name!r} is left out: it is empty or constant.")
        return None
    if len(labels) == 2:
        return 2.0 * codes[:, None] - 1
    extra = ", and one for its empty cells" if distinct < len(labels) else ""
    notes.append(f"{name!r} is text: one input for each of its {distinct} values{extra}.")
    return np.eye(len(labels))[codes]


def _encode_numbers(
    name: str, values: np.ndarray, train: np.ndarray, notes: list[str]
) -> np.ndarray | None:
    """One scaled input, or None where the column is of no use."""
    empty = np.isnan(values)
    known = values[train][~empty[train]]
    if len(np.unique(known)) < 2:
        notes.append(f"{name!r} is left out: it is empty or constant in the training rows.")
        return None
    if count := empty.sum():
        notes.append(f"{name!r}: empty cells take the training rows' median ({count:,} in all).")
        values = np.where(empty, np.median(known), values)
    return _standardise(values[:, None], train)[0]


def _classes(frame: pd.DataFrame, task: Task | None) -> tuple[np.ndarray, list[str]]:
    name = frame.columns[0]
    if frame.shape[1] > 1:
        raise TableError("A target of labels must be a single column.")
    codes, classes = pd.factorize(frame[name])
    if task is Task.REGRESSION:
        raise TableError(f"A regression needs numbers, and {name!r} holds {listed(classes, 3)}.")
    if len(classes) > (most := min(MAX_CLASSES, len(frame) // 2)):
        raise TableError(
            f"The target {name!r} has {len(classes):,} different values, such as "
            f"{classes[0][:30]!r}: neither numbers to regress on nor a set of up to {most} labels."
        )
    return codes, list(classes)


def _problem(table: Table, seed: int, options: Options, notes: list[str]) -> Problem:
    frame = _typed(table, options, notes)
    if (unlabelled := frame[table.targets].isna().any(axis=1)).any():
        notes.append(f"Rows with an empty target are left out: {unlabelled.sum():,}.")
        frame = frame[~unlabelled]
    if len(frame) < LEAST_ROWS:
        raise TableError(f"It has {len(frame)} usable rows, and needs at least {LEAST_ROWS}.")
    rows = split_rows(len(frame), seed)
    train, targets = rows["train"], frame[table.targets]
    if (targets.iloc[train].nunique() < 2).any():
        raise TableError(f"The target {table.targets[0]!r} has one value in all training rows.")
    if (targets.dtypes == object).any():  # noqa: E721
        (y, classes), spread = _classes(targets, options.task), np.ones(1)
    else:
        (y, spread), classes = _standardise(targets.to_numpy(), train), []
        values = np.unique(targets)
        most = 10 if (values % 1).any() else max(10, min(MAX_CLASSES, len(y) // 2))
        if not options.task and targets.shape[1] == 1 and len(values) <= most:
            notes.append(
                f"The target has only {len(values)} different numbers. If they are codes for "
                "classes, pass --task classification."
            )
    inputs: dict[str, np.ndarray] = {}
    width = 0
    for name, column in frame.drop(columns=table.targets).items():
        if column.dtype == object:
            encoded = _encode_labels(name, column, notes)
        else:
            encoded = _encode_numbers(name, column.to_numpy(), train, notes)
        if encoded is not None:
            inputs[name] = encoded
            check_limit(width := width + encoded.shape[1], MAX_INPUTS, "inputs")
    if not inputs:
        raise TableError("No column is left to predict from.")
    notes += leakage.warnings(frame[list(inputs)], targets, train)
    x = np.hstack(list(inputs.values()))
    parts = {part: (x[chosen], y[chosen]) for part, chosen in rows.items()}
    return Problem(parts, classes, list(inputs), table.targets, notes, spread)


def prepare(table: Table, seed: int, options: Options = DETECT) -> Problem:
    """Split the rows at random. Only the training rows set medians and scales."""
    notes = list(table.notes)
    try:
        return _problem(table, seed, options, notes)
    except TableError as error:  # The cause often lies in a decision that was made on the way.
        raise TableError(" ".join([str(error), *notes[:10]])) from None


def load(file: Path | None, target: str | None, seed: int, options: Options = DETECT) -> Problem:
    """The user's table or, with no file, the bundled diabetes data."""
    if file is None:
        cells = bundled.diabetes()
        chosen = cells.columns[find(target or "progression", list(cells))]
        return prepare(Table(cells, [chosen], []), seed, options)
    try:
        return prepare(read_table(file, target or "", options), seed, options)
    except TableError as error:
        raise TableError(f"{file.name}: {error}") from None
