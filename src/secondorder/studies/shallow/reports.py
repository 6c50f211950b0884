"""What the dissertation says of Figures 5.3 to 5.5 and Table 5.2, and whether ours do the same.

These are readings of the means as they are. Only the claims take their spread into account.
"""

import math
from dataclasses import dataclass

import pandas as pd

from secondorder.data.images import NAMES
from secondorder.report.stats import geometric, number, select
from secondorder.studies import published
from secondorder.studies.shallow.claims import ALIKE
from secondorder.studies.shallow.evidence import Statistic, change, layout_ratio
from secondorder.studies.shallow.grid import DATASETS
from secondorder.studies.shallow.sizes import PUBLISHED
from secondorder.studies.shallow.tables import intervals, largest_long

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
    long = largest_long(runs)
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


def _row(dataset: str, source: str, means: pd.DataFrame) -> str:
    """The intervals that each layout is said to win, and the stack's gap at both ends of Q."""
    deep, shallow = (
        select(means, dataset=dataset, layout=layout).set_index("q_lower").sort_index()
        for layout in ("sequential", "parallel")
    )
    trains = (deep["train_loss"] < shallow["train_loss"]).sum()
    validates = (shallow["val_loss"] < deep["val_loss"]).sum()
    gap = deep["val_loss"] / deep["train_loss"]
    ends = f"{number(gap.iloc[0])} to {number(gap.iloc[-1])}"
    return f"| {NAMES[dataset]} | {source} | {trains} | {validates} | {ends} |"


def beside_our_table(runs: pd.DataFrame) -> str:
    """What the dissertation reads from Table 5.2, in its own means and in ours."""
    reported = (
        "The dissertation reads from this table that the sequential layout trains better, that the "
        "parallel one validates better, and that the two losses draw together as $Q$ grows."
    )
    long = largest_long(runs)
    if long.empty:
        return f"{reported} We have no runs that are long enough to compare."
    lines = [
        f"{reported} Here we count the intervals, out of four, that the sequential layout wins in "
        "*training* and that the parallel one wins in *validation*. The *gap* is the sequential "
        "layout's validation loss over its training loss, from the first interval to the last.\n",
        "| data | means | training | validation | gap |",
        "| --- | --- | --: | --: | --: |",
    ]
    for dataset, found in long.groupby("dataset"):
        usual = select(found, rate=PUBLISHED["rate"])
        lines += [
            _row(dataset, "printed", published.shallow()),
            _row(dataset, "ours at 0.0001", intervals(usual)),
        ]
        if len(found) > len(usual):
            lines.append(_row(dataset, "ours at all rates", intervals(found)))
    return "\n".join(lines)
