"""Chapter 5's frames: pairs of runs that differ only in their layout, and the printed tables."""

import numpy as np
import pandas as pd

from secondorder.data import images
from secondorder.models.ratio import determination_ratio
from secondorder.models.residual import SIDE, Residual
from secondorder.report.stats import geometric, keys, paired_ratio, select
from secondorder.studies import published
from secondorder.studies.images import seeds_in_words, steps
from secondorder.studies.shallow.sizes import (
    FACTORS,
    POWERS,
    PUBLISHED,
    PUBLISHED_EXAMPLES,
    Q_EDGES,
    Size,
)
from secondorder.studies.study import Runs

ITEMS = {
    "depth": "Figure 5.3",
    "filters": "Figure 5.4",
    "ratio": "Figure 5.5",
    "table": "Table 5.2",
}
LOSSES = {"train_loss": "training", "val_loss": "validation"}
SIZE_NAMES = {
    Size.PUBLISHED: "full size",
    Size.HALF: "half-size model",
    Size.QUARTER: "quarter-size model",
    Size.SHORT: "short runs",
}
NETWORK = ["depth", "filters", "kernel", "activation"]
INTERVAL = ["dataset", "layout", "q_lower", "q_upper"]


def sized(runs: pd.DataFrame) -> pd.DataFrame:
    """The runs with their ``size`` and the name of their ``panel``, the largest size first."""
    runs = runs.assign(side=runs.reindex(columns=["side"])["side"].fillna(SIDE), size="short")
    examples = runs["dataset"].map(PUBLISHED_EXAMPLES).astype("float64")
    for size, factor in FACTORS.items():
        alike = (runs["side"] == SIDE // factor) & (runs["examples"] == examples // factor**2)
        runs.loc[alike & (runs["epochs"] == PUBLISHED["epochs"]), "size"] = size.value
    runs["panel"] = [
        f"{images.NAMES[dataset]}, {SIZE_NAMES[size]}"
        for dataset, size in zip(runs["dataset"], runs["size"], strict=True)
    ]
    order = {size: place for place, size in enumerate(SIZE_NAMES)}
    return runs.sort_values("size", key=lambda sizes: sizes.map(order), kind="stable")


def pairs(runs: pd.DataFrame) -> pd.DataFrame:
    """A row for each pair of layouts, with the parallel losses over the sequential ones."""
    sequential, parallel = (select(runs, layout=layout) for layout in ("sequential", "parallel"))
    shared = ["dataset", "size", *NETWORK, "rate", "seed"]
    both = sequential.merge(parallel, on=shared, suffixes=("", "_parallel"))
    ratios = {column: both[f"{column}_parallel"] / both[column] for column in LOSSES}
    return both[["panel", *shared, "q"]].assign(
        **ratios, keys=both["key"] + " " + both["key_parallel"]
    )


def by_seed(runs: pd.DataFrame, column: str) -> pd.Series:
    """For each seed, the geometric mean of a column. Diverged runs are left out."""
    return np.exp(np.log(runs[column]).groupby(runs["seed"]).mean())


def _row_per_loss(runs: pd.DataFrame, kept: list[str]) -> pd.DataFrame:
    tidy = runs.melt(kept, list(LOSSES), "images", "loss")
    return tidy.assign(images=tidy["images"].map(LOSSES))


def losses(runs: pd.DataFrame) -> pd.DataFrame:
    """What Figures 5.3 to 5.5 draw: a row for each run's training loss, and one for validation."""
    runs = sized(runs.assign(ratio=runs["depth"] / runs["filters"]))
    settings = ["panel", "dataset", "size", "layout", "depth", "filters", "ratio", "q", "seed"]
    return _row_per_loss(runs, [*settings, "val_accuracy", "key"])


def at_several_rates(runs: Runs) -> pd.DataFrame:
    """The long runs that differ in their rate: Table 5.2's, and the full-size two-layer pair."""
    pair = select(sized(runs["rates"]), size=Size.PUBLISHED)
    pair = pair.assign(panel=[f"{name}, two layers" for name in pair["panel"]])
    found = pd.concat([largest_long(runs["table"]), *[pair] * bool(len(pair))])
    return found[found.groupby("panel")["rate"].transform("nunique").to_numpy() > 1]


def losses_by_rate(runs: pd.DataFrame) -> pd.DataFrame:
    """What Figure 5.C draws: each panel's mean losses for each layout and rate."""
    settings = ["panel", "dataset", "size", "layout", "rate"]
    means = runs.groupby(settings, sort=False)[list(LOSSES)].mean()
    means = means.assign(keys=keys(runs, *settings)).reset_index()
    return _row_per_loss(means, [*settings, "keys"])


def describe(runs: pd.DataFrame) -> str:
    """For a caption: a sentence on how the runs of each panel were trained."""
    sentences = []
    for panel, group in sized(runs).groupby("panel", sort=False):
        run, accuracy = group.iloc[0], group["val_accuracy"]
        fixed = [f"{n} {run[n]:g}" for n in ("kernel", "rate") if group[n].nunique() == 1]
        diverged = (group["stop"] == "DIVERGED").sum()
        sentences.append(
            f"{panel[0].upper()}{panel[1:]}: {run['examples']:,} images of side {run['side']:g}, "
            + ", ".join([*fixed, f"{run['epochs']} epochs ({steps(run):,} steps)"])
            + f", {seeds_in_words(group)}; validation accuracy {accuracy.min():.0%} to "
            + f"{accuracy.max():.0%}{f'; {diverged} diverged' if diverged else ''}."
        )
    return " ".join(sentences)


def with_intervals(runs: pd.DataFrame) -> pd.DataFrame:
    """The runs with the ends of their interval of Q in Table 5.2."""
    place = np.searchsorted(Q_EDGES, runs["q"], side="right")
    return runs.assign(q_lower=np.take(Q_EDGES, place - 1), q_upper=np.take(Q_EDGES, place))


def intervals(runs: pd.DataFrame) -> pd.DataFrame:
    """Table 5.2's means. Diverged runs have no loss: they are counted, but not averaged."""
    runs = with_intervals(runs)
    groups = runs.groupby(INTERVAL)
    means = groups[["train_loss", "val_loss", "val_accuracy"]].mean()
    diverged = groups["stop"].agg(lambda stop: int((stop == "DIVERGED").sum()))
    found = means.assign(runs=groups.size(), diverged=diverged, keys=keys(runs, *INTERVAL))
    return found.reset_index()


def largest(runs: pd.DataFrame) -> pd.DataFrame:
    """On each data set, the runs of the largest size."""
    runs = sized(runs)
    return runs[runs["size"] == runs.groupby("dataset")["size"].transform("first")]


def largest_long(runs: pd.DataFrame) -> pd.DataFrame:
    """The runs of the largest size, on the data sets that have more than short runs."""
    runs = largest(runs)
    return runs[runs["size"] != Size.SHORT]


def ratios_by_filters() -> pd.DataFrame:
    """Table 5.1, counted from the built models."""
    rows = []
    for filters in POWERS:
        row: dict[str, float] = {"n_filters": filters}
        for dataset, examples in PUBLISHED_EXAMPLES.items():
            network = Residual("sequential", 16, filters, 16, channels=images.channels(dataset))
            model = network.build()
            row[f"n_parameters_{dataset}"] = model.count_params()
            row[f"q_{dataset}"] = determination_ratio(model, examples)
        rows.append(row)
    printed = published.table("table_5_1")["n_parameters_printed"]
    return pd.DataFrame(rows).assign(n_parameters_printed=printed)


def table_5_1() -> tuple[pd.DataFrame, pd.DataFrame]:
    """Table 5.1 as the page shows it, and its numbers."""
    printed, built = published.table("table_5_1"), ratios_by_filters()
    shown = {
        ("", "filters"): built["n_filters"],
        ("parameters", "printed"): printed["n_parameters_printed"],
        ("parameters", "ours"): built["n_parameters_mnist"],
    }
    for dataset in PUBLISHED_EXAMPLES:
        for source, frame in (("printed", printed), ("ours", built)):
            column = frame[f"q_{dataset}"].map("{:.3f}".format)
            shown[f"Q, {images.NAMES[dataset]}", source] = column
    return pd.DataFrame(shown), built


def intervals_beside_printed(runs: pd.DataFrame) -> pd.DataFrame:
    """Table 5.2's printed means, joined with those of these runs.

    Ours are over all the rates that were run. Long runs at several rates also give the means at the
    rate of the figures.
    """
    table = published.shallow().rename(columns={name: f"printed_{name}" for name in LOSSES})
    if runs.empty:
        return table.assign(train_loss=np.nan, val_loss=np.nan)
    table = table.merge(intervals(largest(runs)), "outer", INTERVAL)
    if (long := largest_long(runs))["rate"].nunique() > 1:
        means = intervals(select(long, rate=PUBLISHED["rate"]))[[*INTERVAL, *LOSSES]]
        table = table.merge(means, "left", INTERVAL, suffixes=("", "_at_1e_4"))
    return table


def table_5_2(runs: pd.DataFrame) -> tuple[pd.DataFrame, pd.DataFrame]:
    """Table 5.2 as the page shows it, and its numbers."""
    table = intervals_beside_printed(runs)
    ends = zip(table["q_lower"], table["q_upper"], strict=True)
    shown = {
        ("", "data"): table["dataset"].map(images.NAMES),
        ("", "layout"): table["layout"],
        ("", "Q"): [f"{low:g} to {high:g}".replace("inf", "∞") for low, high in ends],
    }
    for column, split in LOSSES.items():
        printed = table[f"printed_{column}"].map("{:.5f}".format, na_action="ignore")
        shown[split, "printed"] = printed
        if f"{column}_at_1e_4" in table:
            shown[split, "ours at 0.0001"] = table[f"{column}_at_1e_4"]
            shown[split, "ours at all rates"] = table[column]
        else:
            shown[split, "ours"] = table[column]
    if "val_accuracy" in table:
        shown["validation", "accuracy"] = table["val_accuracy"].map("{:.0%}".format, "ignore")
    named = table.assign(dataset=table["dataset"].str.upper())
    return pd.DataFrame(shown), named.rename(columns={"layout": "architecture"})


def method_means(runs: pd.DataFrame) -> pd.DataFrame:
    """Each optimiser's losses as geometric means over the seeds, and its mean accuracy."""
    means = dict.fromkeys(LOSSES, lambda losses: geometric(losses).value)
    groups = runs.groupby(["dataset", "layout", "method"], sort=False)
    found = groups.agg(means | {"val_accuracy": "mean"})
    return found.assign(keys=keys(runs, "dataset", "layout", "method"))


def layout_ratios(runs: pd.DataFrame) -> pd.Series:
    """The parallel layout's losses over the sequential one's, under each optimiser."""
    layouts = {"layout": "parallel"}, {"layout": "sequential"}
    estimates = {
        (*arm, split): paired_ratio(group, column, *layouts)
        for arm, group in runs.groupby(["dataset", "method"], sort=False)
        for column, split in LOSSES.items()
    }
    return pd.Series(estimates).rename_axis(["dataset", "method", "loss"])


def inventory(runs: Runs) -> str:
    """A Markdown table of the sizes and seeds at which each figure and table was run."""
    datasets = dict.fromkeys(d for part in ITEMS for d in runs[part]["dataset"])
    rows = [["", *(images.NAMES[d] for d in datasets)], ["---"] * (1 + len(datasets))]
    for part, item in ITEMS.items():
        rows.append([item])
        for dataset in datasets:
            sizes = sized(select(runs[part], dataset=dataset)).groupby("size", sort=False)
            found = [f"{SIZE_NAMES[size]} ({seeds_in_words(group)})" for size, group in sizes]
            rows[-1].append(", ".join(found) or "not run")
    return "\n".join(f"| {' | '.join(row)} |" for row in rows) if datasets else ""
