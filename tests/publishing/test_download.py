"""A downloaded chapter reads as plain Markdown, and its first cells are safe on Colab."""

import importlib.util
import re
import sys
import tomllib
from types import SimpleNamespace

import nbformat
import pytest
from IPython.core.inputtransformer2 import TransformerManager
from markdown_it import MarkdownIt
from nbformat.v4 import new_markdown_cell, new_notebook
from packaging.requirements import Requirement
from papermill.translators import translate_parameters

from secondorder.markup import fill
from secondorder.publishing.download import make_plain
from secondorder.publishing.repository import Repository
from secondorder.studies import CHAPTERS
from secondorder.studies.parameters import declared

SITE = "https://owner.github.io/name/"


def as_jupyter_shows(notebook):
    outputs = [out.get("data", {}) for cell in notebook.cells for out in cell.get("outputs", [])]
    prose = [cell.source for cell in notebook.cells if cell.cell_type == "markdown"]
    prose += [data.get("text/markdown", "") for data in outputs]
    markup = [data.get("text/html", "") for data in outputs]
    return "\n".join([*map(MarkdownIt().render, prose), *markup])


@pytest.mark.parametrize("site", [None, SITE])
@pytest.mark.parametrize("chapter", CHAPTERS)
def test_a_chapter_has_no_raw_role_and_no_dead_link(root, chapter, site):
    notebook = nbformat.read(root / "notebooks" / f"{chapter}.ipynb", 4)
    make_plain(notebook, chapter, {}, site)
    shown = as_jupyter_shows(notebook)
    assert not re.findall(r"\{[\w:]+\}<code>|\$\$ *\(|language-\{|:::|<p>\([\w-]+\)=", shown)
    links = re.findall(r'href="(.*?)"', shown)
    assert not [link for link in links if not link.startswith("https://")]
    pages = {*CHAPTERS, *(page.stem for page in (root / "book").glob("*.md"))}
    assert set(re.findall(rf"{SITE}(\w+)\.html", shown)) <= pages


def test_roles_labels_and_links_are_spelled_out():
    text = "{eq}`two` {cite:p}`goh2017` [a](data.md#credit) [b](#table_1_3) `f[i](x)`\n"
    formulas = "$$\nx\n$$ (one)\n$$\ny\n$$ (two)"
    notebook = new_notebook(cells=[new_markdown_cell(text), new_markdown_cell(formulas)])
    make_plain(notebook, "02_svd", {"table_1_3": "01_capacity"}, Repository("Owner/name").site)
    assert [cell.source for cell in notebook.cells] == [
        f"(2) (Goh, 2017) [a]({SITE}data.html#credit) [b]({SITE}01_capacity.html#table_1_3) "
        "`f[i](x)`\n",
        "$$\nx\n\\tag{1}\n$$\n$$\ny\n\\tag{2}\n$$",
    ]
    assert Repository("Owner/Owner.github.io").site == "https://owner.github.io/"


def test_the_install_cell_keeps_colabs_kernel(root, monkeypatch):
    needs = tomllib.loads((root / "pyproject.toml").read_text())["project"]["dependencies"]
    allowed = {need.name: need.specifier for need in map(Requirement, needs)}
    assert "6.17.1" in allowed["ipykernel"] and "2.2.2" in allowed["pandas"]  # Colab's pins

    lines, found = [], {}
    shell = SimpleNamespace(run_line_magic=lambda _, line: lines.append(line.format(**found)))
    cell = TransformerManager().transform_cell(fill("install.txt", repository=Repository("a/b")))
    monkeypatch.setitem(sys.modules, "google.colab", object())
    with monkeypatch.context() as patch:
        patch.setattr(importlib.util, "find_spec", lambda name: None)
        exec(cell, {"get_ipython": lambda: shell}, found)
    assert lines == ['install --quiet "secondorder @ git+https://github.com/a/b@HEAD" google-colab']


def test_only_what_papermill_injects_counts_as_an_unknown_parameter():
    namespace = {"scale": "book", "token": "abc", "sedes": 3, "In": ["", "token = 'abc'"]}
    assert declared(namespace, ["scale", "seeds"]) == {"scale": "book"}
    namespace["In"].append(translate_parameters("python3", "python", {"sedes": 3}))
    assert declared(namespace, ["scale", "seeds"]) == {"scale": "book", "sedes": 3}
