"""Chapter 4's records as frames. Errors are the MSE over the variance of the targets.

A function that returns two frames gives the one to show first, and then its numbers.
"""

from itertools import product

import numpy as np
import pandas as pd
import scipy.stats

from secondorder.report import style
from secondorder.report.stats import (
    Estimate,
    geometric,
    interpolate_logs,
    keys,
    number,
    paired_ratio,
    select,
    summarize,
    values,
)
from secondorder.studies import published, sizes
from secondorder.studies.precision.runs import (
    EXAMPLES_PER_INPUT,
    SIZES,
    WIDTHS,
    Size,
    network,
    rows,
    task,
)
from secondorder.studies.study import Runs

NAMES = style.NAMES | {"cg": "CG with Wolfe"}
TASK = ["size", "layers", "d"]
CG32, CG64 = ({"method": "cg-brent", "dtype": dtype} for dtype in ("float32", "float64"))
RMS32, RMS64 = ({"method": "rmsprop", "dtype": dtype} for dtype in ("float32", "float64"))
Arm = dict[str, str]  # a method in a precision
Shown = tuple[pd.DataFrame, pd.DataFrame]


def largest(runs: pd.DataFrame) -> pd.DataFrame:
    """For each depth and d, the runs of the largest size that it has."""
    parameters = runs["size"].map(SIZES)
    return runs[parameters == parameters.groupby([runs["layers"], runs["d"]]).transform("max")]


def ratio(
    runs: pd.DataFrame, top: Arm, bottom: Arm, column: str = "error", **task: object
) -> Estimate:
    return paired_ratio(select(runs, **task), column, top, bottom)


def networks() -> Shown:
    """Table 4.1, with the smaller networks too."""
    printed = published.table("table_4_1")
    stacks = {f"{size}-{n}h": network(size, n) for size, n in product(list(Size)[1:], WIDTHS)}
    counted = sizes.counted((name, stack, rows(stack)) for name, stack in stacks.items())
    counted = counted.drop(columns=["examples", "constraints"])
    counts = printed.set_index("name")["n_parameters"].map("{:,}".format)
    shown = counted.assign(printed=counted["network"].map(counts).fillna("–"))
    return shown, counted.set_axis(printed.columns, axis=1)


def tail_slopes() -> pd.DataFrame:
    """The activation's derivative where the outer 5% of its arguments begin."""
    found = []
    for d, leak, stated in published.table("section_4_3").itertuples(index=False):
        x, _, start = task(Size.MEDIUM, 1, d, 0)
        normal, actual = scipy.stats.norm.ppf(0.975) * d / 3, np.quantile(abs(x @ start[0]), 0.95)
        slopes = (1 - leak) / np.cosh([2 * d / 3, normal, actual]) ** 2 + leak
        found.append([d, f"{leak:g}", str(stated), *slopes])
    columns = ["d", "leak", "printed", "at 2σ", "normal, 5%", "first layer, 5%"]
    return pd.DataFrame(found, columns=columns)


def final_errors(runs: pd.DataFrame) -> Shown:
    """A row a task, and a column for each method and precision."""
    errors = values(summarize(runs, "error", *TASK, "method", "dtype"))
    table = errors.unstack(["method", "dtype"], sort=False).rename(columns=NAMES)
    return table.map(lambda value: number(value, 2)), errors.to_frame("error").join(
        keys(runs, *errors.index.names)
    )


def _stated(runs: pd.DataFrame, dtype: str, column: str) -> tuple[str, list[str]]:
    """One task's value of a number that the text states, and the keys of its runs."""
    cg = select(runs, method="cg-brent", dtype=dtype)
    if column == "RMSprop_over_CG" and len(rmsprop := select(runs, **RMS32)):
        return number(ratio(runs, RMS32, CG64).value, 2), [*rmsprop["key"], *cg["key"]]
    if column not in cg or cg.empty:
        return "–", []
    if column == "error":
        return number(geometric(cg[column]).value, 2), list(cg["key"])
    return f"{cg[column].median():,.0f}", list(cg["key"])


def stated_numbers(runs: Runs) -> pd.DataFrame:
    """The numbers in the text of Sections 4.5 and 4.6, beside our largest runs from both starts."""
    found, top = [], largest(runs["main"])
    for layers, d, dtype, column, printed in published.table("section_4_5").itertuples(index=False):
        if (usual := select(top, layers=layers, d=d)).empty:
            continue
        size = usual["size"].iloc[0]
        small = select(runs["small start"], layers=layers, d=d, size=size)
        (ours, used), (other, more) = (_stated(start, dtype, column) for start in (usual, small))
        name, both = column.replace("_", " "), " ".join(used + more)
        found.append((layers, d, dtype, name, printed, ours, other, size, both))
    columns = ["layers", "d", "precision", "at the end", "printed", "ours", "small start"]
    return pd.DataFrame(found, columns=[*columns, "our size", "keys"])


def with_open_settings(runs: pd.DataFrame) -> pd.DataFrame:
    """The runs, with the start's scale and the examples an input filled in where they are ours."""
    given = runs.reindex(columns=["start_scale", "examples_per_input"])
    return runs.assign(
        start_scale=given["start_scale"].fillna(runs["d"]),
        examples_per_input=given["examples_per_input"].fillna(EXAMPLES_PER_INPUT),
    )


def readings(runs: pd.DataFrame) -> pd.DataFrame:
    """The runs, each with the name of its ``reading`` of what the text leaves open."""

    def name(d: int, scale: float, examples: float) -> str:
        changes = [f"start scale {scale:g}"] * (scale != d)
        changes += [f"{examples:g} examples an input"] * (examples != EXAMPLES_PER_INPUT)
        return " and ".join(changes) or "our reading"

    runs = with_open_settings(runs)
    names = map(name, runs["d"], runs["start_scale"], runs["examples_per_input"])
    return runs.assign(reading=list(names))


def _by_task(runs: pd.DataFrame, *by: str) -> Shown:
    """Final errors, with a row for each value of ``by`` and a column for each task."""
    cell = [*by, "layers", "d"]
    errors = summarize(runs, "error", *cell)
    shown = values(errors).map(lambda error: number(error, 2)).unstack(["layers", "d"], sort=False)
    shown = shown.rename(columns="{}h".format, level=0).rename(columns="d = {}".format, level=1)
    return shown.rename(index=NAMES), errors.to_frame("error").join(keys(runs, *cell))


def over_readings(runs: pd.DataFrame) -> Shown:
    """float64 CG and RMSprop under each reading."""
    return _by_task(readings(runs.drop_duplicates("key")), "reading", "method")


def against_sgd(runs: Runs) -> Shown:
    """SGD at each rate, beside the two published methods on the same tasks."""
    sgd, others = runs["sgd"], readings(runs["settings"])
    others = select(others, reading=others["reading"].iloc[0]).drop_duplicates("key")
    labelled = sgd.assign(method=sgd["rate"].map("SGD at rate {:g}".format))
    return _by_task(pd.concat([others, labelled]), "method")


def convergence(runs: Runs, plotted: pd.DataFrame) -> pd.DataFrame:
    """The curves of these runs on their first seed. ``ended`` marks where one stopped early."""
    first = select(plotted, seed=plotted["seed"].min()).drop_duplicates("key")
    curves = runs.curves(first, "size", "layers", "method", "dtype", "stop")
    last = ~curves["key"].duplicated(keep="last")
    # A run that never left its start is one point, however many rounding errors it stepped to.
    moved = curves.groupby("key")["loss"].transform(lambda loss: loss.min() < 0.9999 * loss.max())
    return curves.assign(ended=last & (curves["stop"] != "BUDGET"))[last | moved]


def at_equal_epochs(curves: pd.DataFrame, budget: int) -> pd.DataFrame:
    """The same curves, all interpolated at one list of epochs."""
    epochs = np.unique([np.linspace(0, budget, 31), np.geomspace(1, budget, 31).round()])
    frames = []
    for _, curve in curves.groupby("key", sort=False):
        loss = interpolate_logs(epochs, curve["equivalent_epochs"], curve["loss"])
        run = curve.drop(columns="step").iloc[-1].to_dict()
        points = {"equivalent_epochs": epochs, "loss": loss, "ended": False}
        frames.append(pd.DataFrame(run | points))
    return pd.concat(frames, ignore_index=True)


def published_panels(runs: Runs, d: int) -> pd.DataFrame:
    """Figures 4.1 and 4.2: one and five hidden layers, each at the largest size that was run."""
    top = select(largest(runs["compared"]), d=d).query("layers != 2")
    if len(top) == len(top.merge(runs["main"][["key"]])):  # the published methods, not a reader's
        top = top.query("method == 'cg-brent' or dtype == 'float32'")
    curves = convergence(runs, top).sort_values("layers", kind="stable")
    letters = curves["layers"].map({1: "(a) ", 5: "(b) "})
    return curves.assign(panel=letters + curves["size"] + "-" + curves["layers"].astype(str) + "h")


def both_starts(runs: Runs, d: int) -> pd.DataFrame:
    """Figures 4.1b and 4.2b: five layers from our usual start, and from a small one."""
    small = largest(select(runs["small start"], d=d))
    size, scale = small["size"].iloc[0], small["start_scale"].iloc[0]
    usual = select(runs["main"], layers=5, d=d, size=size).merge(small[["method", "dtype", "seed"]])
    first = with_open_settings(usual)["start_scale"].iloc[0]
    name = "the usual start" if first == d else f"your start scale, {first:g}"
    panels = {f"{size}-5h, {name}": usual, f"{size}-5h, start scale {scale:g}": small}
    return pd.concat(
        [convergence(runs, shown).assign(panel=title) for title, shown in panels.items()],
        ignore_index=True,
    )


def rivals(runs: Runs) -> pd.DataFrame:
    """The runs of our own methods, and those of float64 CG with Brent on the same tasks."""
    better = runs["better"]
    return pd.concat([select(runs["main"], **CG64).merge(better[TASK].drop_duplicates()), better])


def hardest_task(runs: Runs) -> pd.DataFrame:
    """The runs of every method on five layers with d = 4, at the largest size that has them all."""
    ours = largest(select(runs["better"], layers=5, d=4))
    theirs = select(runs["main"], size=ours["size"].iloc[0], layers=5, d=4)
    return pd.concat([theirs.query("method == 'cg-brent' or dtype == 'float32'"), ours])
