"""The parts of the book's first page, scorecard, index and manual that a build computes."""

import re
from collections.abc import Mapping

import jupytext
import pandas as pd

from secondorder.markup import fill
from secondorder.publishing.catalogue import PUBLISHED_ITEMS
from secondorder.publishing.execution import parameters_of, source_of, title_of
from secondorder.publishing.results import Item
from secondorder.publishing.tally import tally
from secondorder.report.tables import html_verdicts, item_label
from secondorder.studies import CHAPTERS, STUDY_OF
from secondorder.studies.parameters import Parameters
from secondorder.studies.study import shipped_records

HEADLINE_FIGURE = "figure_4_d"


def summary(claims: pd.DataFrame, items: Mapping[str, Item]) -> str:
    return fill("summary.md", figure=items.get(HEADLINE_FIGURE), tally=tally(claims))


def scorecard(claims: pd.DataFrame) -> str:
    chapters = [
        (page, title_of(str(page)), tally(rows), html_verdicts(rows))
        for page, rows in claims.groupby("page", sort=False)
    ]
    return fill("scorecard.md", tally=tally(claims), chapters=chapters)


def index(items: Mapping[str, Item]) -> str:
    published = [(item_label(n), shows, items.get(n)) for n, shows in PUBLISHED_ITEMS.items()]
    added = [
        (item.label, item.caption.split(". ")[0].rstrip("."), item)
        for item in items.values()
        if item.name not in PUBLISHED_ITEMS
    ]
    return fill("items.md", groups={"From the dissertation": published, "Added here": added})


def parameters() -> str:
    """Each chapter's own parameters, with the comments that its parameters cell gives them."""
    chapters = {}
    for chapter in CHAPTERS:
        cells = jupytext.read(source_of(chapter)).cells
        cell = next(cell for cell in cells if "parameters" in cell.metadata.get("tags", []))
        chapters[chapter] = [
            (name, comment, name in parameters_of(chapter).VARIATIONS)
            for name, comment in re.findall(r"^(\w+) = .*?(?:  # (.*))?$", cell.source, re.M)
            if name not in Parameters.names()
        ]
    return fill("parameters.md", chapters=chapters)


def costs() -> str:
    """What each chapter's shipped records took to make."""
    rows = ["| Chapter | Shipped runs | Core-hours |", "|---|---|---|"]
    for chapter in CHAPTERS:
        if study := STUDY_OF.get(chapter):
            records = shipped_records(study).values()
            hours = sum(record["provenance"]["cpu_seconds"] for record in records) / 3600
            rows.append(f"| `{chapter}` | {len(records):,} | {hours:.2f} |")
    return "\n".join(rows) + "\n"
