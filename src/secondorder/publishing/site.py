"""Render the site with Jupyter Book, from the book's pages and the chapters' kept results."""

import json
import shutil
import subprocess
import sys
from collections.abc import Mapping
from dataclasses import asdict
from pathlib import Path

import jinja2
import nbformat
import pandas as pd
import vl_convert
from nbformat.v4 import new_markdown_cell, new_notebook

from secondorder import paths
from secondorder.markup import fill
from secondorder.publishing import download, front, notebooks, search
from secondorder.publishing.execution import BuildError, title_of
from secondorder.publishing.extension import modules
from secondorder.publishing.repository import Repository
from secondorder.publishing.results import KeptChapter
from secondorder.report import style
from secondorder.report.tables import CLAIM_COLUMNS, basis, claim_anchor
from secondorder.studies import CHAPTERS, STUDY_OF
from secondorder.studies.study import shipped_records

_LEFT_OUT = "This chapter has not been built here yet. `secondorder build {}` adds it."


def _write_chapters(
    results: Mapping[str, KeptChapter],
    stage: Path,
    pages: Mapping[str, str],
    repository: Repository | None,
) -> None:
    for folder in ("tables", "figures", "notebooks"):
        (stage / folder).mkdir()
    for name in CHAPTERS:
        if result := results.get(name):
            page = notebooks.as_page(result)
            plain = download.as_download(result, pages, repository)
            nbformat.write(plain, stage / "notebooks" / f"{name}.ipynb")
            for file in result.folder.glob("*/*"):
                shutil.copyfile(file, stage / file.relative_to(result.folder))
        else:
            text = f"# {title_of(name)}\n\n{_LEFT_OUT.format(name)}"
            page = new_notebook(cells=[new_markdown_cell(text)])
        nbformat.write(page, stage / "source" / f"{name}.ipynb")


def _jupyter_book(source: Path) -> Path:
    contents = source / "_toc.yml"
    contents.write_text(jinja2.Template(contents.read_text()).render(chapters=CHAPTERS))
    command = [sys.executable, "-c", "from jupyter_book.cli.main import main; main()", "build"]
    command += [str(source), "--config", str(paths.ROOT / "_config.yml")]
    command += ["--path-output", str(source), "-W", "-n", "--keep-going", "--all", "-q"]
    done = subprocess.run(command, capture_output=True, text=True, check=False)
    if done.returncode:
        report = done.stderr.split("Traceback (most")[0] or done.stderr
        raise BuildError(f"Jupyter Book failed:\n{report.replace(f'{source}/', '')}")
    return source / "_build" / "html"


def _script(path: Path, call: str, value: object) -> None:
    """Data as a script, because a page that is opened from disk may not fetch a file."""
    path.parent.mkdir(exist_ok=True)
    path.write_text(f"{call}({json.dumps(value, separators=(',', ':'))});\n")


def _write_runs(results: Mapping[str, KeptChapter], scripts: Path) -> None:
    studies = {}
    for name, result in results.items():
        if records := result.facts["records"]:
            study, used = STUDY_OF[name], {record["key"] for record in records}
            if result.facts["shows_the_books_runs"]:
                shipped = shipped_records(study)
                records += [r | {"unused": True} for key, r in shipped.items() if key not in used]
            _script(scripts / "runs" / f"{study}.js", "showRecords", [study, records])
            studies[study] = {
                "page": name,
                "title": title_of(name),
                "command": result.facts["command"],
                "items": {
                    n: {"label": i.label, "keys": i.keys} for n, i in result.items.items() if i.keys
                },
            }
    _script(scripts / "studies.js", "showStudies", {"studies": studies, "colors": style.PALETTE})


def render(kept: Path, stage: Path, repository: Repository | None = None) -> None:
    """Write ``html``, ``notebooks``, ``tables``, ``figures`` and ``claims.csv`` into ``stage``."""
    results = {name: KeptChapter(kept / name) for name in CHAPTERS if (kept / name).is_dir()}
    items = {name: item for result in results.values() for name, item in result.items.items()}
    empty = pd.DataFrame(columns=[*CLAIM_COLUMNS, "page"])
    claims = pd.concat([empty, *(r.claims for r in results.values())], ignore_index=True).fillna("")
    claims.to_csv(stage / "claims.csv", index=False)

    source = shutil.copytree(paths.ROOT / "book", stage / "source", copy_function=shutil.copyfile)
    anchors = {name: item.page for name, item in items.items()}
    anchors.update(zip(claims["id"].map(claim_anchor), claims["page"], strict=True))
    _write_chapters(results, stage, anchors, repository)
    for_extension = {
        "pages": anchors,
        "verdicts": {claim.id: (claim.verdict, basis(claim)) for claim in claims.itertuples()},
        "built": list(results),
        "current": [name for name, result in results.items() if result.current],
        "book_runs": [name for name, result in results.items() if result.shows_the_books_runs],
        "repository": repository and asdict(repository),
    }
    computed = {
        "summary.txt": front.summary(claims, items),
        "scorecard.txt": front.scorecard(claims),
        "index.txt": front.index(items),
        "parameters.txt": front.parameters(),
        "costs.txt": front.costs(),
        "source.txt": fill("source.md", folders=modules()),
        "site.json": json.dumps(for_extension),
    }
    (source / "_computed").mkdir()
    for name, text in computed.items():
        (source / "_computed" / name).write_text(f"{text}\n", encoding="utf-8")

    html = _jupyter_book(source).rename(stage / "html")
    for name in ("tables", "figures", "notebooks"):
        shutil.copytree(stage / name, html / name)
    # The theme's download button offers what is in _sources.
    shutil.copytree(stage / "notebooks", html / "_sources", dirs_exist_ok=True)
    shutil.copy(stage / "claims.csv", html)
    scripts = (source / "_scripts").rename(html / "scripts")
    shutil.rmtree(source)
    bundle = vl_convert.javascript_bundle()  # type: ignore[call-arg]
    # In a function, because the bundle's short names would clash with those of Sphinx's scripts.
    (scripts / "vega.js").write_text(f"(() => {{{bundle}\n}})();\n", encoding="utf-8")
    _write_runs(results, scripts)
    pages = [
        page for page in sorted(html.glob("*.html")) if page.stem not in ("search", "genindex")
    ]
    _script(scripts / "passages.js", "search", [p for page in pages for p in search.passages(page)])
