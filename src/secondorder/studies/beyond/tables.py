"""Chapter 6's records as tidy frames, and its tables."""

import numpy as np
import pandas as pd

from secondorder.report.stats import (
    Estimate,
    geometric,
    interpolate_logs,
    keys,
    number,
    per_seed,
    select,
)
from secondorder.report.style import NAMES
from secondorder.studies.beyond import held_out
from secondorder.studies.study import Runs

COSTS = ("gradients", "first_seconds", "seconds")
# A float32 cross-entropy can round to exactly 0, so a loss below this counts as this.
LEAST_LOSS = 1e-7
TITLES = {
    "residual": "residual network",
    "cnn": "convolutional network",
    "pinn": "Poisson's equation",
    "surface": "surface",
    "burgers": "Burgers' equation",
    "helmholtz": "Helmholtz's equation",
    "reaction": "reaction and diffusion",
    "franke": "Franke's function",
    "friedman": "Friedman's function",
}


def standings(races: pd.DataFrame) -> pd.DataFrame:
    """A row for each race and entrant, with what was measured of that entrant."""
    races = races.rename(columns={"problem": "network"})
    return pd.DataFrame(
        {"key": race.key, "network": race.network, "seed": race.seed, "method": method, **result}
        for race in races.itertuples()
        for method, result in race.results.items()
    )


def ratio(entries: pd.DataFrame, column: str, top: str, bottom: str) -> Estimate:
    """One method's ``column`` over another's, in the races that both entered, seed by seed."""
    both = entries.pivot(index=["seed", "network"], columns="method", values=column)
    paired = (both[top] / both[bottom]).dropna().rename("ratio").reset_index()
    return geometric(per_seed(paired, "ratio"))


def costs(entries: pd.DataFrame) -> pd.DataFrame:
    """For each problem and entrant, geometric means over the seeds."""
    groups = entries.groupby(["network", "method"], sort=False)
    table = groups[[*COSTS, "loss"]].agg(lambda values: geometric(values).value)
    table["reached"] = groups["reached"].agg(lambda did: f"{did.sum()} of {len(did)}")
    table["device"] = groups["device"].agg(lambda names: ", ".join(names.unique()))
    return table.join(keys(entries, "network", "method"))


def cost_table(entries: pd.DataFrame, with_loss: bool = False) -> pd.DataFrame:
    """``costs`` as the reader sees it."""
    table = costs(entries)
    # Levenberg-Marquardt computes Jacobians, which are no number of gradients.
    counted = table["gradients"].where(table.index.get_level_values(1) != "levenberg-marquardt")
    shown = pd.DataFrame(
        {
            "first call (seconds)": table["first_seconds"].map(lambda s: number(s, 2)),
            "later call (seconds)": table["seconds"].map(lambda s: number(s, 2)),
            "gradients": counted.map(lambda n: "–" if pd.isna(n) else f"{n:,.0f}"),
            "reached": table["reached"],
            **({"final loss": table["loss"].map(lambda x: number(x, 2))} if with_loss else {}),
            "device": table["device"],
            "keys": table["keys"],
        }
    )
    return shown.rename(index=NAMES | TITLES).rename_axis(["problem", "method"])


def error_table(timed: pd.DataFrame) -> pd.DataFrame:
    """For each problem and entrant, the held-out error as a geometric mean over the seeds."""
    entries = standings(timed)
    errors = entries.groupby(["network", "method"], sort=False)["error"]
    table = errors.agg(lambda values: number(geometric(values).value, 2)).unstack(sort=False)
    table.insert(0, "seconds", timed.groupby("problem")["seconds"].first().map("{:g}".format))
    table = table.join(keys(entries, "network")).rename(index=TITLES, columns=NAMES)
    return table.rename_axis("problem")


def race_curves(runs: Runs, part: str) -> pd.DataFrame:
    """The curves of the first seed's races, without their starts, which have no logarithm."""
    races = runs[part]
    curves = runs.curves(select(races, seed=races["seed"].min()), "network", "target")
    return curves[curves["step"] > 0].assign(problem=lambda c: c["network"].replace(TITLES))


def adam_curves(runs: Runs) -> pd.DataFrame:
    """For each teacher, the curve of Adam at the rate that ends lowest."""
    adam = runs["adam"]
    curves = runs.curves(adam.loc[adam.groupby("network")["loss"].idxmin()], "network")
    return curves[curves["step"] > 0].assign(method="adam", problem=lambda c: c["network"])


def at_equal_seconds(runs: Runs, one: str, other: str) -> pd.DataFrame:
    """The losses of two entrants in each task that both entered, when the first of them ends."""
    curves = runs.curves(runs["tasks"], "network", "seed")
    rows = []
    for (key, network, seed), race in curves.groupby(["key", "network", "seed"], sort=False):
        pair = {method: select(race, method=method) for method in (one, other)}
        if all(len(curve) for curve in pair.values()):
            end = min(curve["seconds"].max() for curve in pair.values())
            for method, curve in pair.items():
                loss = interpolate_logs(end, curve["seconds"], curve["loss"])
                rows.append((key, network, seed, method, loss))
    return pd.DataFrame(rows, columns=["key", "network", "seed", "method", "loss"])


def tuned(real: pd.DataFrame, by: str) -> pd.DataFrame:
    """For each data set, method and seed, the run with the lowest value of ``by``."""
    return real.loc[real.groupby(["dataset", "method", "seed"], sort=False)[by].idxmin()]


def best_fits(real: pd.DataFrame) -> pd.DataFrame:
    """The runs without a penalty that end with the lowest training loss."""
    fits = tuned(select(real, decay=0), "final_loss")
    return fits.assign(final_loss=fits["final_loss"].clip(LEAST_LOSS))


def held_out_scores(real: pd.DataFrame) -> pd.DataFrame:
    """For each data set and method, means over the seeds under three ways to use it."""
    ways = (tuned(runs, "best_validation") for runs in (select(real, decay=0), real))
    fitted, stopped, chosen = (
        runs.groupby(["dataset", "method"], sort=False) for runs in (best_fits(real), *ways)
    )

    def mean(values: pd.Series) -> float:
        return geometric(values).value

    return pd.DataFrame(
        {
            "final_loss": fitted["final_loss"].agg(mean),
            "final_test": fitted["final_test"].agg(mean),
            "stopped_test": stopped["best_test"].agg(mean),
            "stopped_accuracy": stopped["best_accuracy"].mean(),
            "chosen_test": chosen["best_test"].agg(mean),
            "chosen_accuracy": chosen["best_accuracy"].mean(),
            "keys": keys(real, "dataset", "method"),
        }
    ).reindex(list(fitted.groups))


def held_out_table(real: pd.DataFrame) -> pd.DataFrame:
    """``held_out_scores`` as the reader sees it."""
    scores = held_out_scores(real)

    def cells(way: str) -> list[str]:
        pairs = zip(scores[f"{way}_test"], scores[f"{way}_accuracy"], strict=True)
        return [number(loss, 2) + ("" if pd.isna(hit) else f" ({hit:.1%})") for loss, hit in pairs]

    shown = pd.DataFrame(
        {
            "training, at the end": scores["final_loss"].map(lambda loss: number(loss, 1)),
            "test, at the end": scores["final_test"].map(lambda loss: number(loss, 2)),
            "test, stopped early": cells("stopped"),
            "test, with a penalty too": cells("chosen"),
            "keys": scores["keys"],
        }
    )
    return shown.rename(index=NAMES).rename_axis(["data", "method"])


def linear_regression(seeds: list[int]) -> float:
    """The test loss of least squares on diabetes, as a geometric mean."""
    losses = []
    for seed in seeds:
        parts = held_out.split(held_out.RealData.DIABETES, seed)
        (x, y), (new_x, new_y) = (
            (np.column_stack([x, np.ones(len(x))]), y) for x, y in (parts["train"], parts["test"])
        )
        losses.append(np.mean((new_x @ np.linalg.lstsq(x, y)[0] - new_y) ** 2))
    return geometric(losses).value
