"""Chapter 2's records as frames. As in the dissertation, errors are in units of 0.001.

For Table 2.2, a function returns the frame to show and then that of its CSV file.
"""

import numpy as np
import pandas as pd

from secondorder.report.stats import (
    Estimate,
    crosstab,
    geometric,
    keys,
    per_seed,
    select,
    summarize,
    values,
)
from secondorder.report.style import NAMES
from secondorder.report.tables import agreement, beside
from secondorder.studies import published, sizes, teachers
from secondorder.studies.study import Runs

CELL = ["start", "method", "student"]
UNIT = 1e3
# Two errors that are both below this share of the variance are equal: each is rounding noise.
EXACT = 1e-12
Shown = tuple[pd.DataFrame, pd.DataFrame]


def gain(runs: pd.DataFrame, student: str, method: str) -> Estimate:
    """The final MSE from random starts over that from the SVD start."""
    random, svd = (
        per_seed(runs, "loss", student=student, method=method, start=s) for s in ("random", "svd")
    )
    return geometric(random / svd)


def saving(runs: Runs, student: str) -> Estimate:
    """CG's gradients from random starts over those from the SVD, to an MSE that all runs reach."""
    rows = []
    for seed, group in select(runs["table"], method="cg", student=student).groupby("seed"):
        curves = runs.curves(group, "start")
        target = curves.groupby("key")["loss"].min().max()
        for (_, start), curve in curves.groupby(["key", "start"]):
            needed = np.interp(-np.log(target), -np.log(curve["loss"]), curve["gradients"])
            rows.append({"seed": seed, "start": start, "gradients": max(needed, 1)})
    random, svd = (per_seed(pd.DataFrame(rows), "gradients", start=s) for s in ("random", "svd"))
    return geometric(random / svd)


def excess(fits: pd.DataFrame) -> pd.Series:
    """The truncated regression's MSE over that of the best map of its rank."""
    floor = EXACT * fits["variance"]
    return np.maximum(fits["truncated"], floor) / np.maximum(fits["reduced_rank"], floor)


def problems() -> pd.DataFrame:
    """Table 2.1."""
    shapes = ((n, teachers.network(f"{n}1"), teachers.rows(n)) for n in teachers.PUBLISHED_CLASSES)
    return sizes.counted(shapes).rename(columns={"network": "class"}).drop(columns="layers")


def _printed(index: pd.Index) -> pd.DataFrame:
    return published.svd()["table"].set_index(CELL).reindex(index)


def cells(runs: pd.DataFrame) -> pd.DataFrame:
    """Each of our errors in Table 2.2, beside the printed one."""
    ours = summarize(runs, "loss", *CELL) * UNIT
    found = pd.DataFrame({"ours": ours, "printed": _printed(ours.index)["loss"] * UNIT})
    marks = list(map(agreement, values(ours), found["printed"]))
    return found.assign(agreement=marks, keys=keys(runs, *CELL)).reset_index()


def final_errors(runs: pd.DataFrame, comparable: bool) -> Shown:
    """Table 2.2, in the printed order."""
    present = [method for method in runs["method"].unique() if method != "none"]
    methods = dict.fromkeys(m for m in ("sgd", "rmsprop", "adadelta", *present) if m in present)
    rows = [("svd", "none"), *((start, m) for start in ("random", "svd") for m in methods)]
    cell = [(*row, student) for row in rows for student in sorted(runs["student"].unique())]
    index = pd.MultiIndex.from_tuples(cell, names=CELL)
    printed = _printed(index)
    starts = {"svd": "SVD", "random": "Random"}
    labels = pd.MultiIndex.from_tuples(
        [(NAMES.get(m, "SVD"), "" if m == "none" else starts[s], n[0]) for s, m, n in cell],
        names=["algorithm", "init", "size_class"],
    )
    counts = runs.groupby(CELL)[["iterations", "gradients"]].mean().round().replace(0, np.nan)
    columns = {
        "n_iterations": counts["iterations"][index],
        "n_gradients": counts["gradients"][index],
        "held_out_x1e_3": summarize(runs, "held_out_loss", *CELL)[index] * UNIT,
        "f_opt_x1e_3": summarize(runs, "loss", *CELL)[index] * UNIT,
        "printed_n_iterations": printed["gradients"],
        "printed_f_opt_x1e_3": printed["loss"] * UNIT,
        "keys": keys(runs, *CELL)[index],
    }
    numbers = pd.DataFrame(columns).set_axis(labels)
    shown = beside(numbers["f_opt_x1e_3"], numbers["printed_f_opt_x1e_3"], comparable)
    shown["gradients"] = [
        ("" if pd.isna(ours) else f"{ours:,.0f}") + ("" if pd.isna(theirs) else f" [{theirs:,.0f}]")
        for ours, theirs in zip(numbers["n_gradients"], printed["gradients"], strict=True)
    ]
    return shown.rename_axis(["method", "start", "class"]), numbers


def first_teacher(runs: Runs) -> pd.DataFrame:
    """Each optimiser's curves from both starts, on the first seed."""
    first = select(runs["table"], seed=runs["table"]["seed"].min(), repeat=0)
    return runs.curves(first.query("method != 'none'"), *CELL)


def untrained(runs: pd.DataFrame) -> pd.DataFrame:
    """The errors of the SVD start as published and rescaled, as shares of the variance."""
    runs = runs.replace({"start": {"svd": "as published"}})
    errors = {"loss": "training inputs", "held_out_loss": "new inputs"}
    tidy = runs.rename(columns=errors).melt([*CELL, "seed", "key", "variance"], errors.values())
    return crosstab(
        tidy.eval("value = value / variance"), "value", ["student", "start"], "variable"
    )


def per_input(fits: pd.DataFrame) -> pd.DataFrame:
    inputs = fits["teacher"].map(lambda name: teachers.network(name).sizes[0])
    return fits.assign(per_input=fits["examples"] / inputs)


def truncation_costs(fits: pd.DataFrame) -> pd.DataFrame:
    """The truncated matrix's error over the least possible, as the examples grow in number."""
    fits = per_input(fits).assign(ratio=excess(fits))
    fits = fits.rename(columns={"per_input": "examples an input"})
    return crosstab(fits, "ratio", ["teacher", "examples an input"], "condition")


def deep_starts(runs: pd.DataFrame) -> pd.DataFrame:
    """Deep students' errors at each start and after training from it."""
    first = values(summarize(select(runs, method="cg"), "initial_loss", "student", "start"))
    final = values(summarize(runs, "loss", "student", "start", "method")).unstack(sort=False)
    final = final.rename(columns=lambda method: f"after {NAMES[method]}")
    names = {"svd": "layer by layer", "layerwise": "layer by layer, with training"}
    table = pd.concat([first.rename("at the start"), final], axis=1) * UNIT
    return table.join(keys(runs, "student", "start")).rename(index=names)
