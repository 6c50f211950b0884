"""What a build keeps of each chapter, so that the next build need not run it again."""

import json
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import nbformat
import pandas as pd
from nbformat import NotebookNode

import secondorder
from secondorder.publishing.chapter import are_the_books
from secondorder.publishing.page import ITEM
from secondorder.report.tables import UNCHECKED, item_label
from secondorder.studies.parameters import Parameters, without_folders
from secondorder.studies.study import Study

# These say where and how a chapter runs, and not what it shows.
_LOCAL = ("results_dir", "output_dir", "data_dir", "workers", "scheduler")


@dataclass(frozen=True)
class Item:
    """A table or a figure."""

    name: str
    caption: str
    page: str
    keys: tuple[str, ...]  # of the runs that it rests on

    @property
    def label(self) -> str:
        return item_label(self.name)


def keep(folder: Path, notebook: NotebookNode, given: Parameters, study: Study | None) -> None:
    """Complete a chapter's ``output_dir`` with the notebook and the runs that it showed."""
    folder.mkdir(parents=True, exist_ok=True)
    nbformat.write(notebook, folder / "executed.ipynb")
    records = study.records if study else {}
    facts = {
        "version": secondorder.__version__,
        "parameters": {
            name: without_folders(value)
            for name, value in given
            if name in given.model_fields_set and name not in _LOCAL
        },
        "shows_the_books_runs": are_the_books(given),
        "command": study and study.command(portable=True),
        "records": [records[key] for key in study.specs] if study else [],
    }
    (folder / "facts.json").write_text(json.dumps(facts), encoding="utf-8")


class KeptChapter:
    """A chapter's folder that ``keep`` has completed."""

    def __init__(self, folder: Path) -> None:
        self.name, self.folder = folder.name, folder
        self.facts: Mapping[str, Any] = json.loads((folder / "facts.json").read_bytes())
        # Another release's chapter may link to sections that are gone, and have other verdicts.
        self.current = self.facts.get("version") == secondorder.__version__
        self.shows_the_books_runs = self.current and self.facts["shows_the_books_runs"]

    def notebook(self) -> NotebookNode:
        text = (self.folder / "executed.ipynb").read_text(encoding="utf-8")
        notebook = nbformat.reads(text.replace(UNCHECKED, ""), 4)
        notebook.cells = [
            c for c in notebook.cells if "injected-parameters" not in c.metadata.get("tags", [])
        ]
        return notebook

    @cached_property
    def claims(self) -> pd.DataFrame:
        if not (path := self.folder / "claims.csv").exists():
            return pd.DataFrame()
        return pd.read_csv(path, dtype=str, na_filter=False).assign(page=self.name)

    def _keys(self, name: str) -> tuple[str, ...]:
        path = self.folder / "tables" / f"{name}.csv"
        table = pd.read_csv(path, dtype=str, na_filter=False, usecols=lambda c: c == "keys")
        return tuple(dict.fromkeys(" ".join(table.get("keys", [])).split()))

    @cached_property
    def items(self) -> dict[str, Item]:
        outputs = (out for cell in self.notebook().cells for out in cell.get("outputs", []))
        shown = filter(None, (output.get("metadata", {}).get(ITEM) for output in outputs))
        return {
            item["name"]: Item(item["name"], item["caption"], self.name, self._keys(item["name"]))
            for item in shown
        }
