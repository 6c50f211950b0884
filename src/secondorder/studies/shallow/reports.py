"""What the dissertation says of the curves in Figures 5.3 to 5.5, and whether ours do the same.

These are readings of the curves as they are. Only the claims take the spread of seeds into account.
"""

import math
from dataclasses import dataclass

import pandas as pd

from secondorder.report.stats import geometric, number
from secondorder.studies.shallow.claims import ALIKE
from secondorder.studies.shallow.evidence import Statistic, change, layout_ratio
from secondorder.studies.shallow.grid import DATASETS
from secondorder.studies.shallow.sizes import Size
from secondorder.studies.shallow.tables import largest

LOWER, HIGHER = (0, 1), (1, math.inf)


@dataclass(frozen=True)
class Report:
    text: str
    measure: str  # what the statistic is, in words
    statistic: Statistic
    expected: tuple[float, float]  # where the statistic lies if our curves do the same
    datasets: tuple[str, ...] = DATASETS

    def reading(self, value: float) -> str:
        """How our value of the statistic stands to the report, at the digits shown."""
        if self.expected in (LOWER, HIGHER) and number(value) == number(1):
            return "is **a tie**"
        return "**agrees**" if self.expected[0] < value < self.expected[1] else "**differs**"


_LAYOUTS = "Parallel over sequential"
_TRADE = [
    Report("The parallel layout trains worse.", _LAYOUTS, layout_ratio("train_loss"), HIGHER),
    Report("The parallel layout validates better.", _LAYOUTS, layout_ratio("val_loss"), LOWER),
]
REPORTS = {
    "depth": [
        Report(
            "The layouts do about equally well, above all with 16 and 32 layers.",
            f"{_LAYOUTS} validation loss at those depths",
            layout_ratio("val_loss", "depth >= 16"),
            ALIKE,
        ),
        *(
            Report(text, f"{_LAYOUTS} validation loss", layout_ratio("val_loss"), side, (dataset,))
            for text, side, dataset in (
                ("On MNIST the parallel layout is slightly better.", LOWER, "mnist"),
                ("On CIFAR-10 it is slightly worse.", HIGHER, "cifar10"),
            )
        ),
    ],
    "filters": [
        Report(
            "More filters lower the training loss.",
            "32 filters over one",
            change("train_loss", "filters == 1", "filters == 32"),
            LOWER,
        ),
        *(
            Report(
                f"On CIFAR-10 the {layout} layout's validation loss rises beyond four filters.",
                "32 filters over four",
                change("val_loss", *(f"layout == '{layout}' and filters == {f}" for f in (4, 32))),
                HIGHER,
                ("cifar10",),
            )
            for layout in ("sequential", "parallel")
        ),
        *_TRADE,
    ],
    "ratio": [
        *(
            Report(
                f"The {split} loss rises from left to right.",
                "The right end over the left",
                change(column, "depth == 1", "depth == 32"),
                HIGHER,
            )
            for column, split in (("train_loss", "training"), ("val_loss", "validation"))
        ),
        *_TRADE,
    ],
}


def beside_ours(part: str, runs: pd.DataFrame) -> str:
    """A Markdown list of the reports on one figure, each with what our largest runs show."""
    long = largest(runs)
    long = long[long["size"] != Size.SHORT]
    if long.empty:
        reported = "\n".join(f"- *{report.text}*" for report in REPORTS[part])
        return f"Our runs are too short to compare with the dissertation's reports:\n\n{reported}"
    lines = ["What the dissertation reports of this figure, and what our long runs show:\n"]
    for report in REPORTS[part]:
        ours = []
        for panel, group in long[long["dataset"].isin(report.datasets)].groupby("panel"):
            value = geometric(report.statistic(group)).value
            ours.append(f"{number(value)} ({panel}), which {report.reading(value)}")
        found = f"{report.measure} is {', and '.join(ours)}." if ours else "We have none for this."
        lines.append(f"- *{report.text}* {found}")
    return "\n".join(lines)
