"""Findings on image data, which say what data sets they lack."""

from collections.abc import Iterable

import pandas as pd

from secondorder.data.images import NAMES
from secondorder.report.verdict import Finding, Test, every


def on_datasets(
    runs: pd.DataFrame, tests: list[Test], needs: Iterable[str], published: bool
) -> Finding:
    absent = [NAMES[name] for name in needs if name not in set(runs["dataset"])]
    note = f"Not run on {' and '.join(absent)}." if absent else ""
    return every(tests, reduced=bool(absent) or not published, note=note)
