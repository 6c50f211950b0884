"""Show prose, tables and figures in a notebook, and save them in its ``output_dir``."""

import atexit
import base64
from collections.abc import Collection, Mapping
from contextlib import ExitStack
from pathlib import Path
from typing import cast

import matplotlib.pyplot as plt
import pandas as pd
from IPython.display import display
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from seaborn.axisgrid import Grid

from secondorder.float32 import true_float32
from secondorder.report import style, tables
from secondorder.runs.quiet import import_quietly

# The key in an output's metadata under which the build learns which item that output shows.
ITEM = "secondorder"
FIGURE_DATA = "text/csv"  # travels with each picture, for nbval to compare
CHART = "application/vnd.vegalite.v5+json"
KERNEL_SETTINGS = ExitStack()  # They hold in all later cells.
atexit.register(KERNEL_SETTINGS.close)


def say(text: str) -> None:
    """Show computed prose, written as Markdown."""
    text = "\n".join(line.strip() for line in text.strip().splitlines())
    display({"text/markdown": text}, raw=True)


def _with_keys(data: pd.DataFrame, *runs: pd.DataFrame | None) -> pd.DataFrame:
    """The numbers for a CSV file. Rows without keys of their own get those of all the ``runs``."""
    numbers = tables.numbers(data)
    for frame in (tables.numbers(frame) for frame in runs if frame is not None):
        if "keys" in frame and "keys" not in numbers:
            numbers["keys"] = " ".join(dict.fromkeys(" ".join(frame["keys"].dropna()).split()))
    return numbers


class Page:
    """Shows numbered tables and figures, and saves them in ``output_dir`` if there is one."""

    def __init__(self, output_dir: Path | None = None) -> None:
        self._output_dir = output_dir
        self._save_claims(pd.DataFrame(columns=tables.CLAIM_COLUMNS))
        style.apply()
        import_quietly("keras")
        KERNEL_SETTINGS.enter_context(true_float32())

    @property
    def reduction(self) -> str:
        """For captions: a sentence that says how the runs differ from the published ones."""
        return ""

    def _save(self, name: str, content: str | bytes) -> None:
        if self._output_dir:
            path = self._output_dir / name
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_bytes(content.encode() if isinstance(content, str) else content)

    def _save_claims(self, claims: pd.DataFrame) -> None:
        """Several chapters may share a folder, so the other chapters' claims stay in the file."""
        if self._output_dir and (path := self._output_dir / "claims.csv").exists():
            earlier = pd.read_csv(path, dtype=str, na_filter=False)
            if "id" not in earlier:
                raise FileExistsError(f"{path} is not from a chapter. Choose another output_dir.")
            claims = pd.concat([earlier[~earlier["id"].isin(claims["id"])], claims])
        self._save("claims.csv", claims.to_csv(index=False, lineterminator="\n"))

    def _describe(self, name: str, caption: str, numbers: pd.DataFrame) -> dict[str, str]:
        """Save an item's numbers, and complete its caption."""
        tables.item_label(name)  # refuses a bad name before it becomes a path
        if "keys" in numbers and self.reduction not in caption:
            caption += self.reduction
        self._save(f"tables/{name}.csv", tables.csv_table(numbers))
        return {"name": name, "caption": caption}

    def table(
        self,
        name: str,
        shown: pd.DataFrame,
        caption: str,
        data: pd.DataFrame | None = None,
        *,
        runs: pd.DataFrame | None = None,
        unchecked: Collection[str] = (),
    ) -> None:
        """Show a table.

        Args:
            name: ``table_1_3`` keeps the published number. A letter, as in ``table_1_a``, is ours.
            shown: What the reader sees. A column ``keys`` or ``key`` is hidden.
            caption: Plain text.
            data: The numbers for the CSV file, where they are not those in ``shown``.
            runs: The runs behind all rows, where the rows do not name their own.
            unchecked: Columns that differ from run to run, which nbval must not compare.
        """
        numbers = _with_keys(shown if data is None else data, runs, shown)
        item = self._describe(name, caption, numbers)
        self._save(f"tables/{name}.tex", tables.tex_table(shown, name, item["caption"]) + "\n")
        markup = tables.html_caption(**item) + tables.html_table(shown, unchecked)
        display({"text/html": markup}, metadata={ITEM: item}, raw=True)

    def figure(
        self,
        name: str,
        figure: Figure | Axes | Grid,
        caption: str,
        alt: str,
        data: pd.DataFrame,
        *,
        runs: pd.DataFrame | None = None,
        unchecked: Collection[str] = (),
        chart: Mapping[str, object] | None = None,
    ) -> None:
        """Show a Matplotlib figure, an axes' figure or a seaborn grid.

        ``alt`` says what the picture looks like, and ``data`` holds the numbers that it draws. A
        Vega-Lite ``chart`` takes the picture's place on a screen. The other arguments are those of
        ``table``.
        """
        drawing, numbers = cast(Figure, figure.figure), _with_keys(data, runs)
        item = self._describe(name, caption, numbers) | {"alt": alt}
        image = style.png(drawing)
        if self._output_dir:
            self._save(f"figures/{name}.png", image)
            for suffix, content in style.vector_files(drawing).items():
                self._save(f"figures/{name}.{suffix}", content)
        plt.close(drawing)
        estimates = {f"{column}_{end}" for column in unchecked for end in ("low", "high")}
        ignored = {"keys", *unchecked, *estimates}
        checked = [column for column in numbers if not tables.is_unchecked(column, ignored)]
        # Where nothing is checked, neither is the number of rows.
        compared = numbers[checked] if checked else pd.DataFrame()
        picture: dict[str, object] = {
            "image/png": base64.b64encode(image).decode(),
            FIGURE_DATA: compared.to_csv(index=False, sep=";", float_format="%.3e"),
        }
        if chart:
            picture[CHART] = chart
        display(picture, metadata={"image/png": {"alt": alt}, ITEM: item}, raw=True)
        markup = tables.html_caption(name, item["caption"])
        display({"text/html": markup}, metadata={ITEM: {}}, raw=True)
