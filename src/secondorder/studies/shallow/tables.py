"""Chapter 5's frames: pairs of runs that differ only in their layout, and the printed tables."""

import numpy as np
import pandas as pd

from secondorder.data.images import NAMES, channels
from secondorder.models.ratio import determination_ratio
from secondorder.models.residual import CLASSES, Layout, Residual
from secondorder.report.stats import crosstab, keys, paired_ratio, select
from secondorder.studies import published
from secondorder.studies.shallow.grid import EXAMPLES, FIGURES, POWERS, TABLE, USUAL

ITEMS = {"depth": "Figure 5.3", "filters": "Figure 5.4", "ratio": "Figure 5.5"}
LOSSES = {"train_loss": "training", "val_loss": "validation"}
Q_EDGES = (0, 1, 3, 10, np.inf)  # of the intervals in Table 5.2
INTERVAL = ["dataset", "layout", "q_lower", "q_upper"]


def common_seeds(runs: pd.DataFrame) -> pd.DataFrame:
    """Leave out a seed that only some of a data set's networks have, as it would tilt a mean."""
    counts = runs.groupby(["dataset", "seed"])["layout"].transform("size")
    return runs[counts == counts.groupby(runs["dataset"]).transform("max")]


def whole_panels(runs: pd.DataFrame, part: str, least_q: float = 0) -> pd.DataFrame:
    """A figure's runs from ``least_q`` up, for each data set and seed that has all of them."""

    def is_whole(panel: pd.DataFrame) -> bool:
        run, needed = panel.iloc[0], 0
        for network in FIGURES[part]:
            shape = network["depth"], (USUAL | network)["filters"], run["kernel"]
            size = Residual(Layout.PARALLEL, *shape, channels=channels(run["dataset"])).parameters
            needed += CLASSES * run["examples"] / size >= least_q
        return len(panel) == needed * len(Layout)

    if runs.empty:
        return runs
    return runs[runs["q"] >= least_q].groupby(["dataset", "seed"]).filter(is_whole)


def pairs(runs: pd.DataFrame) -> pd.DataFrame:
    """A row for each pair of layouts, with the parallel losses over the sequential ones."""
    sequential, parallel = (select(runs, layout=layout) for layout in ("sequential", "parallel"))
    shared = ["dataset", *TABLE, "seed"]
    both = sequential.merge(parallel, on=shared, suffixes=("", "_parallel"))
    ratios = {column: both[f"{column}_parallel"] / both[column] for column in LOSSES}
    return both[[*shared, "q"]].assign(**ratios)


def losses(runs: pd.DataFrame) -> pd.DataFrame:
    """What the figures draw: a row for each run's training loss, and one for validation."""
    settings = ["dataset", "layout", *TABLE, "ratio", "q", "seed", "val_accuracy", "key"]
    runs = runs.assign(ratio=runs["depth"] / runs["filters"])
    tidy = runs.melt(settings, list(LOSSES), "images", "loss")
    return tidy.assign(images=tidy["images"].map(LOSSES))


def at_every(runs: pd.DataFrame, setting: str) -> pd.DataFrame:
    """The runs of the networks that have all of Table 5.2's values of a setting in both layouts."""
    others = ["dataset", "seed", *(name for name in TABLE if name != setting)]
    counts = runs.groupby(others)["layout"].transform("size")
    return runs[counts == len(TABLE[setting]) * len(Layout)]


def kernels(runs: pd.DataFrame) -> pd.DataFrame:
    """A row for each network, with its validation loss at each kernel."""
    runs = runs.sort_values("kernel").astype({"rate": str})
    runs["kernel"] = runs["kernel"].map("{0} × {0}".format)
    settings = ["dataset", *(name for name in TABLE if name != "kernel")]
    table = crosstab(runs, "val_loss", settings, "kernel").reset_index()
    return table.replace({"dataset": NAMES}).rename(columns={"dataset": "data", "depth": "layers"})


def couplings(runs: pd.DataFrame) -> pd.DataFrame:
    """The networks between the layouts. The parallel one has no terms to drop."""
    measured = ["coupling", "dropped", "truncated_loss", "truncated_accuracy"]
    columns = ["dataset", "seed", *measured, *LOSSES, "val_accuracy", "key"]
    runs = common_seeds(runs).reindex(columns=columns)
    runs = runs[runs.groupby("dataset")["coupling"].transform("count") > 0]
    parallel = {"truncated_loss": runs["val_loss"], "truncated_accuracy": runs["val_accuracy"]}
    return runs.fillna({"coupling": 0.0, "dropped": 0.0, **parallel})


def table_5_1() -> pd.DataFrame:
    """The printed parameters and ratios, beside those that are counted from the built models."""
    rows = []
    for filters in POWERS:
        row: dict[str, float] = {"n_filters": filters}
        for dataset, examples in EXAMPLES.items():
            model = Residual("sequential", 16, filters, 16, channels=channels(dataset)).build()
            row[f"n_parameters_{dataset}"] = model.count_params()
            row[f"q_{dataset}"] = determination_ratio(model, examples)
        rows.append(row)
    printed = published.table("table_5_1")
    ratios = {f"printed_q_{dataset}": printed[f"q_{dataset}"] for dataset in EXAMPLES}
    return pd.DataFrame(rows).assign(n_parameters_printed=printed["n_parameters_printed"], **ratios)


def intervals(runs: pd.DataFrame) -> pd.DataFrame:
    """Table 5.2's means. Diverged runs have no loss: they are counted, but not averaged."""
    runs = common_seeds(runs)
    place = np.searchsorted(Q_EDGES, runs["q"], side="right")
    runs = runs.assign(q_lower=np.take(Q_EDGES, place - 1), q_upper=np.take(Q_EDGES, place))
    groups = runs.groupby(INTERVAL)
    means = groups[[*LOSSES, "val_accuracy"]].mean()
    diverged = groups["stop"].agg(lambda stop: int((stop == "DIVERGED").sum()))
    found = means.assign(runs=groups.size(), diverged=diverged, keys=keys(runs, *INTERVAL))
    return found.reset_index()


def table_5_2(runs: pd.DataFrame) -> pd.DataFrame:
    """The printed means, joined with those of these runs."""
    table = published.shallow().rename(columns={name: f"printed_{name}" for name in LOSSES})
    if runs.empty:
        return table.assign(train_loss=np.nan, val_loss=np.nan, runs=0)
    table = table.merge(intervals(runs), "outer", INTERVAL)
    return table.assign(runs=table["runs"].fillna(0).astype(int))


def coverage(runs: pd.DataFrame) -> pd.DataFrame:
    """For each of Table 5.2's settings, its values and how many of these runs have each."""
    rows = [
        [name, ", ".join(f"{value} ({(runs[name] == value).sum()})" for value in values)]
        for name, values in TABLE.items()
    ]
    return pd.DataFrame(rows, columns=["setting", "values (our runs)"])


def layout_ratios(runs: pd.DataFrame) -> pd.DataFrame:
    """The parallel layout's losses over the sequential one's, under each optimiser."""
    layouts = {"layout": "parallel"}, {"layout": "sequential"}
    return pd.DataFrame(
        {"dataset": dataset, "method": method, "keys": " ".join(group["key"])}
        | {split: paired_ratio(group, column, *layouts) for column, split in LOSSES.items()}
        for (dataset, method), group in runs.groupby(["dataset", "method"], sort=False)
    )
