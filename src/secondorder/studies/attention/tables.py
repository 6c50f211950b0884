"""Chapter 3's frames: our runs and the published points, by their numbers of heads and encoders."""

import pandas as pd

from secondorder.data.images import NAMES
from secondorder.report.stats import geometric, keys, per_seed, select
from secondorder.studies import published
from secondorder.studies.attention.grid import (
    COMPARED,
    EPOCHS,
    FIXED,
    PUBLISHED,
    published_run,
    settings,
)
from secondorder.studies.study import Runs

Frames = Runs | dict[str, pd.DataFrame]
SHAPE = ["heads", "encoders"]
LOSSES = {
    "running_loss": "training, as trained",
    "test_loss": "test",
    "train_loss": "training, no augmentation",
}
# The published data set that each of our smaller ones stands for.
STANDS_FOR = {"digits": "mnist", "cub50": "cub200"}
# The parts of the grid that repeat the compared networks, by the name of their settings.
READINGS = {"revised": "revised", "networks": "plain", "older": "plain, Keras 2.9"}
PRINTED = "published (model-read)"


def networks(runs: Frames, *datasets: str) -> pd.DataFrame:
    """The runs on these data sets or on their stand-ins.

    They are marked as having ``learned``, as ``long`` enough, and as of ``published`` size.
    """
    found = runs["networks"]
    if "learned" not in found:
        full = [
            run["dataset"] in PUBLISHED
            and settings(PUBLISHED[run["dataset"]]).items() <= run.items()
            for run in found.to_dict("records")
        ]
        found = found.assign(learned=found["test_accuracy"] > 2 / found["classes"], published=full)
    found = found.assign(long=found.get("epochs", EPOCHS) >= EPOCHS)
    return found[found["dataset"].replace(STANDS_FOR).isin(datasets)] if datasets else found


def printed_points() -> pd.DataFrame:
    """The points of Figures 3.2 to 3.6, each with the Q of our transformer at that size."""
    points = published.attention()
    shapes = points[["dataset", *SHAPE]].itertuples(index=False)
    return points.assign(q_paper_scale=[published_run(*shape).q for shape in shapes])


def means(runs: pd.DataFrame) -> pd.DataFrame:
    """A row for each network on one data set, with its means over the seeds."""
    found = runs.groupby(SHAPE)[["q", *LOSSES, "test_accuracy"]].mean()
    return found.assign(keys=keys(runs, *SHAPE)).reset_index()


def beside_printed(dataset: str, runs: pd.DataFrame) -> pd.DataFrame:
    """The published points on a data set, joined with our means for the same networks."""
    twin = select(printed_points(), dataset=dataset)
    table = twin[[*SHAPE, "q_paper_scale"]].assign(
        printed_train_loss=twin["train_loss"], printed_test_loss=twin["test_loss"]
    )
    if runs.empty:
        return table
    return table.merge(means(runs).assign(dataset=runs["dataset"].iloc[0]), "outer", SHAPE)


def at_full_size(ours: pd.DataFrame) -> pd.DataFrame:
    """Our losses at the published size, below the published ones of the same network."""
    theirs = printed_points().merge(ours[["dataset", *SHAPE]])
    both = pd.concat([theirs.assign(runs=PRINTED), ours.assign(runs="ours")])
    both = both.sort_values(SHAPE, kind="stable")
    return both[[*SHAPE, "runs", *list(LOSSES)[:2], "key"]].rename(columns=LOSSES)


def cross_sections(dataset: str, runs: pd.DataFrame) -> pd.DataFrame:
    """What Figures 3.2 to 3.6 draw: a row for each panel, cross-section, network and loss."""
    twin = select(printed_points(), dataset=dataset).drop(columns="train_loss")
    panels = {PRINTED: twin.assign(q=twin["q_paper_scale"])}
    if len(runs):
        panels["ours"] = means(runs)
    sections = []
    for panel, points in panels.items():
        held = FIXED if FIXED in set(points["heads"]) else 1  # the quick scale stops at two
        for varied, other in (SHAPE, SHAPE[::-1]):
            rows = select(points, **{other: held})
            rows = rows.assign(panel=panel, more=f"more {varied}", count=rows[varied])
            columns = [column for column in LOSSES if column in rows]
            sections.append(rows.melt(["panel", "more", "count", "q"], columns, "images", "loss"))
    tidy = pd.concat([section for section in sections if len(section)], ignore_index=True)
    return tidy.assign(images=tidy["images"].map(LOSSES))


def gaps(runs: Runs) -> pd.DataFrame:
    """The test loss over the loss as trained, in the published points and in our runs."""
    panels = {
        "ours, revised": ("revised", "revised, wider", "published"),
        "ours, plain" if len(runs["revised"]) else "ours": ("networks", "wider"),
    }
    found = [
        means(group).assign(dataset=STANDS_FOR.get(dataset, dataset), width=width, runs=panel)
        for panel, parts in panels.items()
        for part in parts
        for (dataset, width), group in runs[part].groupby(["dataset", "width"])
    ]
    printed = printed_points().assign(runs=PRINTED)
    both = pd.concat([printed.assign(q=printed["q_paper_scale"]), *found], ignore_index=True)
    both = both.assign(gap=both["test_loss"] / both["running_loss"])
    return both.reindex(columns=["runs", "dataset", "width", *SHAPE, "q", "gap", "keys"])


def sizes(runs: pd.DataFrame) -> pd.DataFrame:
    """The published settings on each data set, and ours below them."""
    rows = []
    for dataset in (*PUBLISHED, "own"):
        if dataset in PUBLISHED:
            rows.append(
                {"data": NAMES[dataset], "runs": "published"} | settings(PUBLISHED[dataset])
            )
        if len(ours := runs[runs["dataset"].replace(STANDS_FOR) == dataset]):
            run = ours.iloc[0]
            row = {"data": NAMES[run["dataset"]], "runs": "ours", **run}
            rows.append(row | {"keys": " ".join(ours["key"])})
    columns = ["data", "runs", "examples", "side", "patch", "width", "batch", "epochs", "keys"]
    return pd.DataFrame(rows)[columns].rename(columns={"examples": "images"})


def exchange(runs: pd.DataFrame, column: str = "test_loss") -> pd.Series:
    """For each seed, the loss of four heads in one encoder over that of one head in four."""
    wide, deep = (per_seed(runs, column, heads=h, encoders=t) for h, t in COMPARED)
    return (wide / deep).dropna()


def compared_gap(runs: pd.DataFrame) -> float:
    """The test loss over the loss as trained, in the compared network that overfits more."""
    pair = (select(runs, heads=h, encoders=t) for h, t in COMPARED)
    return max(geometric(network["test_loss"] / network["running_loss"]).value for network in pair)


def exchanges(runs: Runs) -> pd.DataFrame:
    """Four heads over four encoders in both losses, for the published points and each reading."""
    parts = {"published": "revised, full size"}
    parts |= READINGS if len(runs["revised"]) else {"networks": "ours"}
    rows = []
    for dataset in PUBLISHED:
        sources = {n: networks({"networks": runs[part]}, dataset) for part, n in parts.items()}
        for name, group in ({PRINTED: select(printed_points(), dataset=dataset)} | sources).items():
            pair = pd.concat(select(group, heads=h, encoders=t) for h, t in COMPARED)
            if len(exchange(group)):
                ratios = {LOSSES[c]: geometric(exchange(group, c)) for c in list(LOSSES)[:2]}
                row = {"data": NAMES[dataset], "runs": name, **ratios}
                rows.append(row | {"keys": " ".join(pair.get("key", []))})
    return pd.DataFrame(rows)
