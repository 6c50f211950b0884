"""Read a NumPy .npz file as a table: every array with a row for each target is flattened."""

import re
from pathlib import Path

import numpy as np
import pandas as pd

from secondorder.compare import table
from secondorder.compare.grid import Parameters
from secondorder.compare.table import MAX_INPUTS, MAX_ROWS, Table, TableError, check_limit

_SPLIT = re.compile(r"[\W_]*(train(?:ing)?|test(?:ing)?|val(?:id(?:ation)?)?|dev)[\W_]*")


def _other_splits(names: list[str], target: str) -> list[str]:
    """``x_test`` beside ``x_train`` or ``x`` holds other rows. A lone ``test_score`` does not."""
    stems = {name: _SPLIT.sub("", name.lower()) for name in names}
    split = {name: _SPLIT.findall(name.lower()) for name in names}
    own = {stems[name] for name in names if split[name] == split[target]}
    return [name for name in names if split[name] != split[target] and stems[name] in own]


def _columns(name: str, array: np.ndarray, encoding: str | None) -> pd.DataFrame:
    flat = array.reshape(len(array), -1)
    if flat.dtype.kind == "S":
        flat = np.strings.decode(flat, encoding or "utf-8", "backslashreplace")
    names = [name] if array.ndim == 1 else [f"{name}[{i}]" for i in range(flat.shape[1])]
    return pd.DataFrame(flat, columns=names)


def read_arrays(path: Path, given: Parameters, notes: list[str]) -> Table:
    arrays: dict[str, np.ndarray] = {}
    with np.load(path) as archive:
        for name, array in archive.items():
            fields = array.dtype.names
            arrays |= {field: array[field] for field in fields} if fields else {name: array}
    target = table.find(given.target, list(arrays))
    real = [name for name, a in arrays.items() if a.ndim and a.size and a.dtype.kind not in "cV"]
    if target not in real:
        raise TableError(f"{target!r} must have a real number or a label for each row.")
    rows, others = len(arrays[target]), _other_splits(real, target)
    used = [name for name in real if len(arrays[name]) == rows and name not in others]
    if unused := [name for name in arrays if name not in used]:
        notes.append(f"Left out, as they do not describe the same rows: {table.listed(unused)}.")
    # An array that is to be dropped whole stands as one column of that name.
    arrays |= {name: np.zeros(rows) for name in given.drop}
    inputs = sum(arrays[name][0].size for name in used if name != target)
    check_limit(rows, MAX_ROWS, "rows")
    check_limit(arrays[target][0].size, MAX_INPUTS, "targets")
    check_limit(inputs - len(given.drop), MAX_INPUTS, "inputs")
    columns = {name: _columns(name, arrays[name], given.encoding) for name in used}
    return table.from_frame(pd.concat(columns.values(), axis=1), *columns[target])
