"""Tables as HTML, and printed values beside ours."""

from html import escape
from typing import Any

import numpy as np
import pandas as pd

from secondorder.report.stats import Estimate, number

TOLERANCE = 0.2


def agreement(ours: float, printed: float) -> str:
    """ "met" within 20% of the printed value, "miss" beyond, and a dash with nothing to compare."""
    if pd.isna(printed) or pd.isna(ours) or printed == 0:
        return "–"
    return "met" if abs(ours / printed - 1) <= TOLERANCE else "miss"


def beside(ours: pd.Series, printed: pd.Series, comparable: bool) -> pd.DataFrame:
    """Columns for a series of estimates and its printed twin."""
    printed = printed.reindex(ours.index)
    columns = {
        "printed": printed.map(
            lambda value: "–" if pd.isna(value) else f"{value:,.3f}".rstrip("0").rstrip(".")
        ),
        "ours": ours.map(lambda estimate: number(estimate.value)),
        "95% interval": ours.map(lambda estimate: estimate.interval),
    }
    if comparable:
        columns["±20%"] = [agreement(o.value, p) for o, p in zip(ours, printed, strict=True)]
    return pd.DataFrame(columns)


def numbers(frame: pd.DataFrame) -> pd.DataFrame:
    """A frame for a CSV file: each column of estimates becomes its value, low and high end."""
    columns: dict[str, Any] = {}
    frame = frame.reset_index(drop=frame.index.names == [None])
    for label, column in frame.items():
        name = " ".join(filter(None, map(str, label))) if isinstance(label, tuple) else str(label)
        if any(isinstance(entry, Estimate) for entry in column):
            for suffix, part in (("", "value"), ("_low", "low"), ("_high", "high")):
                columns[name + suffix] = [getattr(entry, part, np.nan) for entry in column]
        else:
            columns[name] = column
    return pd.DataFrame(columns)


def _cell(value: Any) -> str:
    if isinstance(value, bool | np.bool_):
        return "yes" if value else "no"
    if isinstance(value, int | np.integer):
        return f"{value:,}"
    if value is None or isinstance(value, float | np.floating):
        return number(value)
    text = escape(str(value))
    return f'<span class="mark {text}">{text}</span>' if text in ("met", "miss") else text


def html_table(frame: pd.DataFrame) -> str:
    """A table that scrolls sideways on a narrow screen. Named index levels become columns."""
    frame = frame.astype(object).reset_index(drop=frame.index.names == [None], col_level=-1)
    cells = frame.map(_cell).rename(columns=lambda name: escape(str(name)))
    cells.columns.names = [None] * cells.columns.nlevels
    table = cells.to_html(index=False, border=0, escape=False, justify="left")
    return f'<div class="numbers">{table}</div>'


def html_verdicts(claims: pd.DataFrame) -> str:
    rows = []
    for claim in claims.fillna("").map(escape).itertuples():
        notes = [f"{claim.scale} scale"] if claim.scale else []
        notes += [f"printed values: {claim.on_printed_values}"] if claim.on_printed_values else []
        mark = f'<span class="mark {claim.verdict.replace(" ", "-")}">{claim.verdict}</span>'
        rows.append(
            f"<tr><td><b>{claim.id}</b> {claim.claim}<br><small>Rule: {claim.rule}</small></td>"
            f"<td>{mark} "
            f"<small>{'; '.join(notes)}</small><br><small>{claim.evidence}</small></td></tr>"
        )
    head = "<thead><tr><th>Claim and rule</th><th>Verdict and evidence</th></tr></thead>"
    return f'<table class="verdicts">{head}<tbody>{"".join(rows)}</tbody></table>'
