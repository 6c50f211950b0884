"""Chapter 3's frames: our runs and the published points, by their numbers of heads and encoders."""

import pandas as pd

from secondorder.data.images import NAMES
from secondorder.report.stats import Estimate, geometric, keys, per_seed, select
from secondorder.studies import published
from secondorder.studies.attention.grid import (
    COMPARED,
    EPOCHS,
    FIXED,
    PUBLISHED,
    published_run,
    settings,
)
from secondorder.studies.images import seeds_in_words, steps
from secondorder.studies.study import Runs

SHAPE = ["heads", "encoders"]
LOSSES = {
    "test_loss": "test",
    "running_loss": "training, as trained",
    "train_loss": "training, no augmentation",
}
# The published data set that each of our smaller ones stands for.
STANDS_FOR = {"digits": "mnist", "cub50": "cub200"}
STARTS = {"networks": "today's Keras", "older": "Keras 2.9"}  # by the part of the grid


def networks(runs: Runs | dict[str, pd.DataFrame], *datasets: str) -> pd.DataFrame:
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
    points = published.attention()["networks"]
    shapes = points[["dataset", *SHAPE]].itertuples(index=False)
    return points.assign(q_paper_scale=[published_run(*shape).q for shape in shapes])


def means(runs: pd.DataFrame) -> pd.DataFrame:
    """A row for each network on one data set, with its means over the seeds."""
    found = runs.groupby(SHAPE)[["q", *LOSSES, "test_accuracy"]].mean()
    return found.assign(keys=keys(runs, *SHAPE)).reset_index()


def beside_printed(dataset: str | None, runs: pd.DataFrame) -> pd.DataFrame:
    """The published points on a data set, joined with our means for the same networks."""
    twin = select(printed_points(), dataset=dataset)
    table = twin[[*SHAPE, "q_paper_scale"]].assign(
        printed_train_loss=twin["train_loss"], printed_test_loss=twin["test_loss"]
    )
    if runs.empty:
        return table
    return table.merge(means(runs).assign(dataset=runs["dataset"].iloc[0]), "outer", SHAPE)


def cross_sections(dataset: str, runs: pd.DataFrame) -> pd.DataFrame:
    """What Figures 3.2 to 3.6 draw: a row for each panel, cross-section, network and loss."""
    twin = select(printed_points(), dataset=dataset).drop(columns="train_loss")
    panels = {"published (model-read)": twin.assign(q=twin["q_paper_scale"])}
    if len(runs):
        panels["ours" if runs["long"].all() else "ours (short runs)"] = means(runs)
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
    """The test loss over the loss as trained, in the published points and in our long runs."""
    ours = pd.concat([runs["networks"], runs["wider"]]).query(f"epochs >= {EPOCHS}")
    found = [
        means(group).assign(dataset=STANDS_FOR.get(dataset, dataset), width=width, runs="ours")
        for (dataset, width), group in ours.groupby(["dataset", "width"])
    ]
    printed = printed_points().assign(runs="published (model-read)")
    both = pd.concat([printed.assign(q=printed["q_paper_scale"]), *found], ignore_index=True)
    both = both.assign(gap=both["test_loss"] / both["running_loss"])
    return both.reindex(columns=["runs", "dataset", "width", *SHAPE, "q", "gap", "keys"])


def sizes(runs: pd.DataFrame) -> pd.DataFrame:
    """The published settings on each data set, and ours below them."""
    rows = []
    for dataset in (*PUBLISHED, "own"):
        if dataset in PUBLISHED:
            run = pd.Series(settings(PUBLISHED[dataset]))
            rows.append({"data": NAMES[dataset], "runs": "published", **run, "steps": steps(run)})
        if len(ours := runs[runs["dataset"].replace(STANDS_FOR) == dataset]):
            run = ours.iloc[0]
            row = {"data": NAMES[run["dataset"]], "runs": "ours", **run, "steps": steps(run)}
            rows.append(row | {"keys": " ".join(ours["key"])})
    columns = ["data", "runs", "examples", "side", "patch", "width", "batch", "epochs", "steps"]
    return pd.DataFrame(rows)[[*columns, "keys"]].rename(columns={"examples": "images"})


def describe(runs: pd.DataFrame) -> str:
    """For a caption: how our runs on one data set were trained."""
    if runs.empty:
        return ""
    run, accuracy = runs.iloc[0], means(runs)["test_accuracy"]
    seeds = seeds_in_words(runs)
    if runs.groupby(SHAPE).size().nunique() > 1:
        seeds = f"one seed, and {seeds} for the networks with one head or one encoder"
    return (
        f"Ours{'' if run['published'] else ' is reduced'}: {NAMES[run['dataset']]}, "
        f"{run['examples']:,} images, {run['epochs']} epochs, {seeds}; test accuracy "
        f"{accuracy.min():.0%} to {accuracy.max():.0%}."
    )


def exchange(runs: pd.DataFrame, column: str = "test_loss") -> pd.Series:
    """For each seed, the loss of four heads in one encoder over that of one head in four."""
    wide, deep = (per_seed(runs, column, heads=h, encoders=t) for h, t in COMPARED)
    return (wide / deep).dropna()


def compared_gap(runs: pd.DataFrame) -> float:
    """The test loss over the loss as trained, in the compared network that overfits more."""
    pair = (select(runs, heads=h, encoders=t) for h, t in COMPARED)
    return max(geometric(network["test_loss"] / network["running_loss"]).value for network in pair)


def by_start(runs: Runs, dataset: str) -> dict[str, pd.DataFrame]:
    """The long runs on one data set, under the name of each start that they were trained from."""
    found = {
        name: networks({"networks": runs[part]}, dataset).query("long")
        for part, name in STARTS.items()
        if len(runs[part])
    }
    return {name: group for name, group in found.items() if len(group)}


def table_3_b(runs: Runs) -> tuple[pd.DataFrame, pd.DataFrame]:
    """The cost of the exchange from each start as the page shows it, and its numbers."""
    shown, numbers, losses = [], [], ("running_loss", "test_loss")
    for dataset in PUBLISHED:
        if not (starts := by_start(runs, dataset)):
            continue
        sources = {"published": select(printed_points(), dataset=dataset)} | starts
        for name, group in sources.items():
            costs = {column: geometric(exchange(group, column)) for column in losses}
            pair = pd.concat(select(group, heads=h, encoders=t) for h, t in COMPARED)
            row = {"dataset": dataset, "runs": name, "keys": " ".join(pair.get("key", []))}
            numbers += [row | {"loss": column} | vars(cost) for column, cost in costs.items()]
            shown.append([NAMES[dataset], name, *map(str, costs.values())])
    columns = ["data", "runs", *(LOSSES[column] for column in losses)]
    names = ["dataset", "runs", "keys", "loss", *Estimate.__annotations__]
    return pd.DataFrame(shown, columns=columns), pd.DataFrame(numbers, columns=names)


def what_ours_show(dataset: str, runs: pd.DataFrame) -> str:
    """Sentences on the exchange of heads for encoders, and on whether our deepest network fits."""
    sources = {"the published points": select(printed_points(), dataset=dataset), "ours": runs}
    ratios = [
        f"{geometric(ratio)} in {name}"
        for name, points in sources.items()
        if len(ratio := exchange(points))
    ]
    sentences = []
    if ratios:
        sentences.append(f"The cost of the exchange is {' and '.join(ratios)}.")
    deeper = select(means(runs), heads=FIXED).sort_values("encoders")["train_loss"]
    if len(deeper) and deeper.iloc[-1] > deeper.iloc[0]:
        sentences.append(
            "Our deepest network fits its training images worse than the shallowest, so its test "
            "loss is no sign of overfitting."
        )
    return " ".join(sentences)
