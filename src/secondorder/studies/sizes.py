"""Tables 1.1, 2.1 and 4.1: the sizes of the teacher problems, counted from built models."""

from collections.abc import Iterable

import pandas as pd

from secondorder.models.dense import Stack
from secondorder.studies import published


def counted(problems: Iterable[tuple[str, Stack, int]]) -> pd.DataFrame:
    """A row for each name, network and number of examples."""
    rows = []
    for name, stack, examples in problems:
        model = stack.build("float32")
        rows.append(
            {
                "network": name,
                "inputs": model.input_shape[1],
                "outputs": model.output_shape[1],
                "examples": examples,
                "layers": len(model.layers) - 1,
                "width": model.layers[0].units,
                "parameters": model.count_params(),
                "constraints": model.output_shape[1] * examples,
            }
        )
    return pd.DataFrame(rows)


def as_printed(table: pd.DataFrame, name: str) -> pd.DataFrame:
    """The table with the column names of its printed twin, for its CSV file."""
    if name == "table_2_1":  # it has the width before the examples
        table = table.iloc[:, [0, 1, 2, 4, 3, 5, 6]]
    return table.set_axis(published.table(name).columns, axis="columns")
