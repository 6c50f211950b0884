"""Read a NumPy .npz file as a table: every array with a row for each target is flattened."""

import math
import re
from pathlib import Path

import numpy as np
import pandas as pd

from secondorder.compare.options import Options
from secondorder.compare.table import (
    MAX_INPUTS,
    MAX_ROWS,
    Table,
    TableError,
    check_limit,
    find,
    listed,
)

_SPLIT = re.compile(r"[\W_]*(train(?:ing)?|test(?:ing)?|val(?:id(?:ation)?)?|dev)[\W_]*")


def _other_splits(names: list[str], target: str) -> list[str]:
    """``x_test`` beside ``x_train`` or ``x`` holds other rows. A lone ``test_score`` does not."""
    stems = {name: _SPLIT.sub("", name.lower()) for name in names}
    split = {name: _SPLIT.findall(name.lower()) for name in names}
    own = {stems[name] for name in names if split[name] == split[target]}
    return [name for name in names if split[name] != split[target] and stems[name] in own]


def _columns(name: str, array: np.ndarray, encoding: str | None) -> dict[str, np.ndarray]:
    flat = array.reshape(len(array), -1)
    if flat.dtype.kind == "S":
        flat = np.strings.decode(flat, encoding or "utf-8", "backslashreplace")
    if flat.dtype.kind not in "iuf":
        flat = np.strings.strip(flat.astype(str))
    return {name if array.ndim == 1 else f"{name}[{i}]": column for i, column in enumerate(flat.T)}


def read_arrays(path: Path, target: str, options: Options) -> Table:
    arrays: dict[str, np.ndarray] = {}
    with np.load(path) as archive:
        for name in archive.files:
            array = np.asarray(archive[name])
            fields = array.dtype.names
            arrays |= {field: array[field] for field in fields} if fields else {name: array}
    names = list(arrays)
    chosen = names[find(target, names)]
    if not arrays[chosen].ndim or not arrays[chosen].size or arrays[chosen].dtype.kind in "cV":
        raise TableError(f"{chosen!r} must have a real number or a label for each row.")
    rows = len(arrays[chosen])
    left_out = {
        f"as they belong to another split than {chosen!r}": _other_splits(names, chosen),
        f"for not having {rows:,} rows of real values": [
            name
            for name, array in arrays.items()
            if array.shape[:1] != (rows,) or array.dtype.kind in "cV" or not array.size
        ],
    }
    notes = [f"Left out {why}: {listed(out)}." for why, out in left_out.items() if out]
    used = [name for name in names if not any(name in out for out in left_out.values())]
    widths = {name: math.prod(arrays[name].shape[1:]) for name in used}
    check_limit(rows, MAX_ROWS, "rows")
    check_limit(widths.pop(chosen), MAX_INPUTS, "targets")
    inputs = sum(width for name, width in widths.items() if name not in options.drop)
    check_limit(inputs - len(options.drop), MAX_INPUTS, "inputs")
    # An array that is to be dropped whole stands as one column of that name.
    arrays |= {name: np.zeros(rows) for name in options.drop if name in widths}
    # A target of flags has two labels. As inputs, flags serve better as numbers.
    arrays |= {name: arrays[name].astype("uint8") for name in widths if arrays[name].dtype == bool}
    columns = {name: _columns(name, arrays[name], options.encoding) for name in used}
    flat = {name: column for group in columns.values() for name, column in group.items()}
    return Table(pd.DataFrame(flat), list(columns[chosen]), notes)
