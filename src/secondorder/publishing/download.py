"""A chapter as a notebook to download, in the plain Markdown that JupyterLab and Colab show."""

import json
import re
from collections.abc import Mapping

from nbformat import NotebookNode
from nbformat.v4 import new_code_cell, new_markdown_cell
from pybtex.database import parse_file

import secondorder
from secondorder import paths
from secondorder.markup import fill
from secondorder.publishing.page import FIGURE_DATA
from secondorder.publishing.repository import Repository
from secondorder.publishing.results import KeptChapter

_EQUATION_LABEL = re.compile(r"\$\$ \(([\w-]+)\)$", re.MULTILINE)
_ROLE = re.compile(r"\{([a-z:]+)\}`([^`]+)`")
_TARGET = r"(?=[\w#])(?:(?P<page>[\w-]+)\.(?:md|ipynb|html))?(?:#(?P<anchor>[\w-]+))?"
_MARKDOWN_LINK = re.compile(rf"\[(?P<text>[^\[\]]+)\]\({_TARGET}\)")
_HTML_LINK = re.compile(rf'<a [^>]*?href="{_TARGET}"[^>]*>(?P<text>.*?)</a>', re.DOTALL)


def _citation(key: str) -> str:
    entry = parse_file(paths.ROOT / "book" / "references.bib").entries[key.strip()]
    first, *others = (" ".join(person.last_names) for person in entry.persons["author"])
    text = f"{first}{' et al.' if others else ''}, {entry.fields['year']}"
    return f"[{text}]({entry.fields['url']})" if entry.fields.get("url") else text


def make_plain(
    notebook: NotebookNode, chapter: str, pages: Mapping[str, str], site: str | None
) -> None:
    """Spell out MyST's roles and labels, and point the book's own links at the published site.

    Args:
        notebook: The notebook, which is changed in place.
        chapter: Its name.
        pages: The page of each table, figure and claim, by its anchor.
        site: The site's address. Without one, the links become plain text.
    """
    prose = [cell for cell in notebook.cells if cell.cell_type == "markdown"]
    labels = [label for cell in prose for label in _EQUATION_LABEL.findall(cell.source)]

    def role(found: re.Match[str]) -> str:
        name, text = found.groups()
        if name == "eq":
            return f"({labels.index(text) + 1})"
        if name.startswith("cite"):
            return f"({'; '.join(map(_citation, text.split(',')))})"
        return text.partition(" <")[0]

    def relinked(text: str, link: re.Pattern[str], form: str) -> str:
        def replace(found: re.Match[str]) -> str:
            page = found["page"] or pages.get(found["anchor"], chapter)
            address = f"{site}{page}.html#{found['anchor'] or ''}".removesuffix("#")
            return form.format(text=found["text"], address=address) if site else found["text"]

        return link.sub(replace, text)

    def markdown(text: str) -> str:
        text = _EQUATION_LABEL.sub(lambda found: f"\\tag{{{labels.index(found[1]) + 1}}}\n$$", text)
        return relinked(_ROLE.sub(role, text), _MARKDOWN_LINK, "[{text}]({address})")

    for cell in prose:
        cell.source = markdown(cell.source)
    for data in (out.get("data", {}) for cell in notebook.cells for out in cell.get("outputs", [])):
        data.pop(FIGURE_DATA, None)
        if text := data.get("text/markdown"):
            data["text/markdown"] = markdown(text)
        if text := data.get("text/html"):
            data["text/html"] = relinked(text, _HTML_LINK, '<a href="{address}">{text}</a>')


def _assign(source: str, name: str, value: object) -> str:
    """The parameters cell with one value replaced, and that line's comment kept."""
    text = json.dumps(value, ensure_ascii=False) if isinstance(value, str) else repr(value)
    line = re.compile(rf"^{name} = .*?(  # .*)?$", re.MULTILINE)
    return line.sub(lambda found: f"{name} = {text}{found[1] or ''}", source)


def as_download(
    result: KeptChapter, pages: Mapping[str, str], repository: Repository | None
) -> NotebookNode:
    """The page's notebook, whose parameters cell holds the values that the page was made with."""
    notebook = result.notebook()
    make_plain(notebook, result.name, pages, repository.site if repository else None)
    for cell in notebook.cells:
        tags = cell.metadata.get("tags", [])
        if "parameters" in tags:
            for name, value in result.facts["parameters"].items():
                cell.source = _assign(cell.source, name, value)
        if "solution" in tags:
            cell.metadata["jupyter"] = {"source_hidden": True, "outputs_hidden": True}
    version = secondorder.__version__
    added = [new_markdown_cell(fill("download.md", version=version, repository=repository))]
    if repository:
        added.append(new_code_cell(fill("install.txt", repository=repository).strip()))
    notebook.cells[1:1] = added
    for number, cell in enumerate(notebook.cells):
        cell.id = f"cell-{number}"
    return notebook
