"""An executed chapter as the notebook from which its page is rendered."""

import itertools
from collections.abc import Iterator

from nbformat import NotebookNode
from nbformat.v4 import new_markdown_cell, new_output
from PIL import Image

from secondorder.markup import fill
from secondorder.publishing.page import CHART, ITEM
from secondorder.publishing.results import KeptChapter


def _tags(cell: NotebookNode) -> set[str]:
    return set(cell.metadata.get("tags", []))


def _item(output: NotebookNode, result: KeptChapter) -> NotebookNode:
    """A table or figure with its anchor, and a caption that links to its runs and files."""
    item = result.items[output.metadata[ITEM]["name"]]
    if "image/png" in output.data:
        with Image.open(result.folder / "figures" / f"{item.name}.png") as picture:
            width, height = picture.size
        chart = output.data.get(CHART)
        alt = output.metadata[ITEM]["alt"]
        own = {"table": None, "alt": alt, "width": width, "height": height, "chart": chart}
    else:
        own = {"table": output.data["text/html"].partition("</p>")[2]}
    return new_output("display_data", {"text/html": fill("item.html", item=item, **own)})


def _exercises(cells: list[NotebookNode]) -> Iterator[NotebookNode]:
    """Number the cells tagged ``exercise``, and fold each run of cells tagged ``solution``."""
    numbers = itertools.count(1)
    for folded, group in itertools.groupby(cells, lambda cell: "solution" in _tags(cell)):
        if folded:
            yield new_markdown_cell('<details class="solution"><summary>Solution</summary>')
        for cell in group:
            if "exercise" in _tags(cell):
                cell.source = fill("exercise.md", number=next(numbers), text=cell.source)
            yield cell
        if folded:
            yield new_markdown_cell("</details>")


def as_page(result: KeptChapter) -> NotebookNode:
    notebook = result.notebook()
    cells = [c for c in notebook.cells if "parameters" not in _tags(c)]
    for cell in cells:
        if "outputs" in cell:
            cell.metadata["mystnb"] = {"image": {"alt": "The plot that the code above draws."}}
            # A figure's caption is an output of its own, marked {}. _item replaces it too.
            cell.outputs = [
                _item(output, result) if item else output
                for output in cell.outputs
                if (item := output.get("metadata", {}).get(ITEM)) != {}
            ]
    notebook.cells = list(_exercises(cells))
    notebook.metadata["language_info"] = {"name": "python", "pygments_lexer": "ipython3"}
    return notebook
