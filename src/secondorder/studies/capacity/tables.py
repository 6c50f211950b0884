"""Chapter 1's records as frames. As in the dissertation, errors are in units of 0.001.

For a published table, a function returns the frame to show and then that of its CSV file, which
has the dissertation's columns.
"""

from collections.abc import Iterable

import numpy as np
import pandas as pd

from secondorder.report.stats import (
    crosstab,
    geometric,
    interpolate_logs,
    keys,
    number,
    per_seed,
    select,
    summarize,
    values,
)
from secondorder.report.style import NAMES
from secondorder.report.tables import agreement, beside
from secondorder.studies import decay, published, sizes, teachers
from secondorder.studies.study import Runs

BLOCK = ["student", "teacher"]
CELL = [*BLOCK, "method"]
STRONG = ("rmsprop", "cg")
UNIT = 1e3
Shown = tuple[pd.DataFrame, pd.DataFrame]


def deep_students(runs: pd.DataFrame) -> list[str]:
    """The deep students that fit a shallow teacher."""
    crossing = runs["teacher"].str.endswith("1") & ~runs["student"].str.endswith("1")
    return sorted(runs["student"][crossing].unique())


def depth_ratio(runs: pd.DataFrame, deep: str, method: str) -> pd.Series:
    """Per seed: the deep student's MSE on shallow data over the shallow student's on deep data."""
    shallow = f"{deep[0]}1"
    down = per_seed(runs, "loss", student=deep, teacher=shallow, method=method)
    up = per_seed(runs, "loss", student=shallow, teacher=deep[:2], method=method)
    return (down / up).dropna()


def _keys_of(runs: pd.DataFrame, deep: str) -> str:
    """The keys of the runs behind a deep student's ``depth_ratio``."""
    shallow = f"{deep[0]}1"
    both = keys(runs, *BLOCK)
    return f"{both[deep, shallow]} {both[shallow, deep[:2]]}"


def problems() -> pd.DataFrame:
    """Table 1.1."""
    names = published.table("table_1_1")["problem"]
    return sizes.counted((name, teachers.network(name), teachers.rows(name)) for name in names)


def _starts(blocks: pd.DataFrame) -> pd.DataFrame:
    runs = select(blocks, method=blocks["method"].iloc[-1])  # all methods share their starts
    ours = summarize(runs, "initial_loss", *BLOCK)
    printed = published.capacity()["blocks"].groupby(BLOCK)["initial_loss"].first()
    return pd.DataFrame({"ours": ours * UNIT, "printed": printed * UNIT}).join(keys(runs, *BLOCK))


def cells(runs: Runs) -> pd.DataFrame:
    """Every printed error of Tables 1.2 and 1.3 that we have runs for, beside ours."""
    both = pd.concat([runs["cross"], runs["blocks"]]).drop_duplicates("key")
    printed = pd.concat(published.capacity().values()).drop_duplicates(CELL).set_index(CELL)
    ends = pd.DataFrame(
        {"ours": summarize(both, "loss", *CELL) * UNIT, "printed": printed["loss"] * UNIT}
    )
    starts = _starts(runs["blocks"]).reset_index().assign(method="start")
    found = pd.concat([ends.join(keys(both, *CELL)).reset_index(), starts])
    found = found.dropna().reset_index(drop=True)
    return found.assign(agreement=list(map(agreement, values(found["ours"]), found["printed"])))


def cross_fits(cross: pd.DataFrame, comparable: bool) -> Shown:
    """Table 1.2."""
    printed = published.table("table_1_2").set_index("deep_setting", drop=False)
    ours = summarize(cross, "loss", *BLOCK) * UNIT
    shown, numbers = [], []
    for deep in deep_students(cross):
        shallow = f"{deep[0]}1"
        labels = [f"{shallow} fits {deep}", f"{deep} fits {shallow}", "deep/shallow ratio"]
        ratio = geometric(depth_ratio(cross, deep, "rmsprop"))
        mine = pd.Series([ours[shallow, deep], ours[deep, shallow], ratio], labels)
        theirs = pd.Series(printed.loc[deep].iloc[2:].tolist(), labels)
        shown.append(beside(mine, theirs, comparable).rename_axis("cross-fit"))
        numbers.append([shallow, deep, *mine, *theirs, _keys_of(cross, deep)])
    columns = [*printed.columns, *(f"printed_{name}" for name in printed.columns[2:]), "keys"]
    return pd.concat(shown), pd.DataFrame(numbers, columns=columns)


def _printed_detail() -> pd.DataFrame:
    table = published.table("table_1_3")
    index = [table["network"], table["source"], table["algorithm"].str.lower()]
    return table.set_index(index).rename_axis(CELL)


def _with_printed(ours: float, printed: float) -> str:
    """Ours, with the printed value in brackets."""
    if pd.isna(ours):
        return ""
    text = f"{ours:,}" if isinstance(ours, int) else number(ours)
    return text if pd.isna(printed) else f"{text} [{printed:,g}]"


def detail(blocks: pd.DataFrame, comparable: bool) -> Shown:
    """Table 1.3."""
    final, starts = summarize(blocks, "loss", *CELL) * UNIT, _starts(blocks)
    printed = _printed_detail().reindex(final.index)
    counts = blocks.groupby(CELL)[["iterations", "gradients"]].mean().round().astype(int)
    rows = []
    for (student, teacher, method), error in final.items():
        cg = final.get((student, teacher, "cg")) if method != "cg" else None
        to_cg = error.value / cg.value if cg else np.nan
        crossing = student in deep_students(blocks) and student != teacher
        ratio = geometric(depth_ratio(blocks, student, method)).value if crossing else np.nan
        steps = counts["iterations"][student, teacher, method]
        start = starts["ours"][student, teacher]
        rows.append([student, teacher, NAMES[method], steps, start, error, to_cg, ratio])
    numbers = pd.DataFrame(rows, final.index, printed.columns).assign(
        n_gradients=counts["gradients"],
        held_out_x1e_3=summarize(blocks, "held_out_loss", *CELL) * UNIT,
    )

    ends = beside(final, printed["f_opt_x1e_3"], comparable)
    for title, ours, theirs in (
        ("gradients", "n_gradients", "n_iterations"),  # the printed counts are those of gradients
        ("ratio to CG", "ratio_to_cg", "ratio_to_cg"),
        ("deep/shallow", "ratio_deep_shallow", "ratio_deep_shallow"),
    ):
        ends[title] = list(map(_with_printed, numbers[ours].tolist(), printed[theirs]))
    shown = []
    for block, group in ends.groupby(BLOCK, sort=False):
        start = beside(starts["ours"][[block]], starts["printed"], comparable)
        shown.append(start.assign(block="{} fits {}".format(*block), method="start"))
        shown.append(group.assign(block="", method=group.index.unique("method").map(NAMES)))
    table = pd.concat([part.set_index(["block", "method"]) for part in shown]).fillna("")
    numbers = numbers.join([printed.iloc[:, 3:].add_prefix("printed_"), keys(blocks, *CELL)])
    return table, numbers.reset_index(drop=True)


def first_teacher(runs: Runs) -> pd.DataFrame:
    """Each optimiser's curves on the first seed: a self-fit, and the deepest cross-fits."""
    blocks = select(runs["blocks"], seed=runs["blocks"]["seed"].min())
    deep = deep_students(blocks)[-1]
    shallow = f"{deep[0]}1"
    chosen = pd.concat(
        select(blocks, student=student, teacher=teacher).assign(fit=f"{student} fits {teacher}")
        for student, teacher in ((shallow, shallow), (shallow, deep), (deep, shallow))
    )
    return runs.curves(chosen, *CELL, "fit", "rank_floor")


def two_implementations(runs: pd.DataFrame) -> pd.DataFrame:
    """The final errors of SciPy's CG and of ours on the same teachers, beside the printed ones."""
    runs = runs.assign(loss=runs["loss"] * UNIT, method=runs["method"].map(NAMES))
    table = crosstab(runs, "loss", BLOCK, "method").rename(columns={"CG": "our CG"})
    table.insert(0, "printed", _printed_detail()["f_opt_x1e_3"].xs("cg", level="method"))
    return table


def readings(runs: pd.DataFrame) -> pd.DataFrame:
    """One shallow self-fit under each reading of the text's weights and optimisers."""
    names = {"glorot": "Glorot", "eq-1.4": "Eq. 1.4", "keras": "today's defaults"}
    both = pd.concat([runs, select(runs, method="cg").assign(settings="keras")])  # CG has none
    starts = both.assign(method="start", loss=both["initial_loss"])
    both = pd.concat([starts, both]).replace(names | NAMES).eval(f"loss = loss * {UNIT}")
    both = both.rename(columns={"generator": "weights", "settings": "optimisers"})
    return crosstab(both, "loss", ["weights", "optimisers"], "method")


def decaying(runs: Runs) -> pd.DataFrame:
    """The self-fits' final errors after equally many gradients, with a column a method."""
    names = NAMES | {method: f"{NAMES[method]}, decaying" for method in decay.RATES}
    parts = runs["constant"].replace({"method": NAMES}), runs["decay"].replace({"method": names})
    table = crosstab(relative(pd.concat(parts)), "loss", ["student"], "method")
    methods = *decay.RATES, "cg", "pcg"
    return table.reindex(columns=["RMSprop", *(names[method] for method in methods), "keys"])


def widths(runs: pd.DataFrame) -> pd.DataFrame:
    """Deep students fit the shallow teacher, at their own width and at the teacher's."""
    rows = {}
    for deep in deep_students(runs):
        fits = select(runs, student=deep)
        errors = values(summarize(fits, "loss", "method")).rename(NAMES) * UNIT
        rows[deep] = {
            "width": teachers.network(deep).sizes[1],
            "rank floor": fits["rank_floor"].mean() * UNIT,
            **errors,
            "deep/shallow, RMSprop": geometric(depth_ratio(runs, deep, "rmsprop")),
            "keys": _keys_of(runs, deep),
        }
    return pd.DataFrame.from_dict(rows, orient="index").rename_axis("student")


def relative(runs: pd.DataFrame) -> pd.DataFrame:
    """The runs, with both their errors as shares of the targets' variance."""
    return runs.assign(**{c: runs[c] / runs["variance"] for c in ("loss", "held_out_loss")})


def without_bottleneck(fair: pd.DataFrame) -> pd.DataFrame:
    """The cross-fits of class F."""
    fair = relative(fair)
    new = fair.assign(loss=fair["held_out_loss"])
    rows = {
        (deep, NAMES[method]): {
            "deep/shallow": geometric(depth_ratio(fair, deep, method)),
            "deep/shallow on new inputs": geometric(depth_ratio(new, deep, method)),
            "keys": _keys_of(select(fair, method=method), deep),
        }
        for deep in deep_students(fair)
        for method in STRONG
    }
    return pd.DataFrame.from_dict(rows, orient="index").rename_axis(["deep network", "method"])


def at_gradients(runs: Runs, counts: Iterable[float]) -> pd.DataFrame:
    """The runs with equal budgets, with a row for their loss after each number of gradients.

    Losses between the stored points of a curve are interpolated on a logarithmic scale.
    """
    frames, counts = [], list(counts)
    for run in runs["equal budgets"].to_dict("records"):
        curve = runs.records[run["key"]]["curve"]
        stored, losses = (np.array(curve[column], "float64") for column in ("gradients", "loss"))
        columns = {name: run[name] for name in ("key", *CELL, "seed", "rank_floor")}
        loss = interpolate_logs(counts, stored, losses)
        frames.append(pd.DataFrame(columns | {"gradients": counts, "loss": loss}))
    return pd.concat(frames, ignore_index=True)


def at_checkpoints(runs: Runs) -> pd.DataFrame:
    """``at_gradients`` after a quarter, a half and all of the budget."""
    budget = runs["equal budgets"]["budget"].max()
    return at_gradients(runs, sorted({max(budget // share, 1) for share in (4, 2, 1)}))


def race_to_the_floor(runs: Runs) -> pd.DataFrame:
    """The curves with equal budgets, as geometric means over the teachers."""
    budget = runs["equal budgets"]["budget"].max()
    points = at_gradients(runs, np.unique(np.geomspace(1, budget, 40).round()))
    cell = [*BLOCK, "gradients"]
    logs = np.log(points.set_index(cell)["loss"]).groupby(cell, sort=False).mean()
    floors = points.groupby(cell, sort=False)["rank_floor"].mean()
    curves = pd.concat([np.exp(logs), floors, keys(points, *cell)], axis=1).reset_index()
    kinds = [curves["student"].str.endswith(ending) for ending in ("1", "w")]
    return curves.assign(
        layers=[max(int(s[1]), int(t[1])) for s, t in curves[BLOCK].to_numpy()],
        fit=np.select(kinds, ["shallow fits deep", "wide deep fits shallow"], "deep fits shallow"),
    )


def over_q(runs: pd.DataFrame) -> pd.DataFrame:
    """The runs over the number of examples, with their Q and errors as shares of the variance."""
    given = runs.reindex(columns=["examples", "noise", "width"]).fillna(0)
    examples = given["examples"].replace(0, teachers.rows("A"))
    stacks = map(teachers.network, runs["student"], given["width"].astype(int))
    q = examples * [stack.sizes[-1] / stack.parameters for stack in stacks]
    found = relative(runs).assign(examples=examples.astype(int), noise=given["noise"], q=q)
    return found[["student", "seed", "examples", "noise", "q", "loss", "held_out_loss", "key"]]
