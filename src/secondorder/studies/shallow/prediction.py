"""How well the scale models of Figure 5.3 predict its full-size runs."""

from collections.abc import Iterator

import pandas as pd

from secondorder.data.images import NAMES
from secondorder.report.stats import Estimate, geometric, mean, select
from secondorder.studies.shallow.evidence import layout_ratio
from secondorder.studies.shallow.sizes import Size
from secondorder.studies.shallow.tables import LOSSES, by_seed, sized
from secondorder.studies.study import Runs

_COLUMNS = {
    "train_loss": ("rank correlation", "training"),
    "val_loss": ("rank correlation", "validation"),
    "level": ("model over full size", "validation loss"),
    "layouts": ("model over full size", "ratio of the layouts"),
}


def agreement(model: pd.DataFrame, full: pd.DataFrame) -> dict[str, Estimate]:
    """Compare a scale model's networks with the same ones at full size, over the model's seeds.

    Under the name of each loss is its rank correlation. ``level`` is the model's validation loss
    over the full one, and ``layouts`` is the same for the parallel loss over the sequential one.
    """
    network, found = ["layout", "depth"], {}
    for column in LOSSES:
        truth = full.groupby(network)[column].mean()
        seeds = [seed.set_index(network)[column] for _, seed in model.groupby("seed")]
        found[column] = mean([losses.corr(truth, "spearman") for losses in seeds])
    for name, statistic in (
        ("level", lambda runs: by_seed(runs, "val_loss")),
        ("layouts", layout_ratio("val_loss")),
    ):
        found[name] = geometric(statistic(model) / geometric(statistic(full)).value)
    return found


def with_full_size(runs: pd.DataFrame) -> Iterator[tuple[pd.DataFrame, pd.DataFrame]]:
    """Each scale model of one data set, size and rate, with the full-size runs that it mimics."""
    runs = sized(runs)
    models = runs[runs["size"].isin([Size.HALF, Size.QUARTER])]
    for (dataset, *_), model in models.groupby(["dataset", "size", "rate"]):
        if len(full := select(runs, dataset=dataset, size=Size.PUBLISHED)):
            yield model, full


def table_5_c(runs: Runs) -> tuple[pd.DataFrame, pd.DataFrame]:
    """The agreement of each scale model as the page shows it, and its numbers."""
    faster = sized(runs["rates"]).query("size != 'published'")
    both = pd.concat([runs["depth"], *[faster] * bool(len(faster))])
    shown, numbers = [], []
    for model, full in with_full_size(both):
        setting, found = model.iloc[0][["dataset", "size", "rate"]], agreement(model, full)
        keys = " ".join([*model["key"], *full["key"]])
        numbers += [{**setting, "measure": n, **vars(e), "keys": keys} for n, e in found.items()]
        shown.append(
            {
                ("", "data"): NAMES[setting["dataset"]],
                ("", "size"): setting["size"],
                ("", "rate"): f"{setting['rate']:g}",
                **{column: str(found[name]) for name, column in _COLUMNS.items()},
            }
        )
    columns = [("", "data"), ("", "size"), ("", "rate"), *_COLUMNS.values()]
    names = ["dataset", "size", "rate", "measure", *Estimate.__annotations__, "keys"]
    return (
        pd.DataFrame(shown, columns=pd.MultiIndex.from_tuples(columns)),
        pd.DataFrame(numbers, columns=names),
    )
