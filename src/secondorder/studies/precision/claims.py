"""Chapter 4's claims.

No one start gives all of the author's numbers. So networks of one and two layers are judged from
the usual start, which gives his errors. Those of five are judged from the small one, which gives
his stall.
"""

from collections.abc import Callable
from dataclasses import replace

import numpy as np
import pandas as pd

from secondorder.report.stats import (
    LEAST_SEEDS,
    geometric,
    interpolate_logs,
    mean,
    per_seed,
    select,
    span,
)
from secondorder.report.verdict import (
    UNDECIDED,
    Claims,
    Finding,
    Source,
    above,
    across,
    below,
    between,
    every,
    in_parts,
    not_run,
    undecided,
)
from secondorder.studies.precision import stall, tables
from secondorder.studies.precision.grid import STALL_ITERATIONS
from secondorder.studies.precision.runs import SIZES
from secondorder.studies.precision.tables import CG32, CG64, RMS32, RMS64, Arm, largest
from secondorder.studies.study import Runs

claims = Claims()
# Section 4.5 calls a factor of ten significant, and one of three or less not.
SIGNIFICANT, SLIGHT = 10, 3
DEVIATIONS = 4  # how far one seed must clear a bound, in standard deviations between seeds
LAYERS = {1: "one layer", 2: "two layers", 5: "five layers"}
Measure = Callable[[pd.DataFrame], pd.Series]  # from one task's runs at one size to a value a seed


def _ratio(top: Arm, bottom: Arm) -> Measure:
    return lambda runs: per_seed(runs, "error", **top) / per_seed(runs, "error", **bottom)


def _paired(top: pd.DataFrame, bottom: pd.DataFrame) -> pd.DataFrame:
    """The ``top`` runs, with the ``ratio`` of their error to that on the same task and seed."""
    same = [*tables.TASK, "seed"]
    return top.merge(bottom[[*same, "error"]], on=same).eval("ratio = error_x / error_y")


def _judged(
    task: pd.DataFrame, label: str, measure: Measure, low: float = -np.inf, high: float = np.inf
) -> Finding:
    """Compare a measure with its bounds, at the largest size that decides.

    One seed decides if it clears them by ``DEVIATIONS`` at the smallest size. Otherwise the next
    smaller size may decide, but only in the direction to which all larger ones point.
    """
    sizes = sorted(task["size"].unique(), key=SIZES.__getitem__)
    found = {size: v for size in sizes if len(v := measure(select(task, size=size)).dropna())}
    repeated = [np.log(values).std() for values in found.values() if len(values) >= LEAST_SEEDS]
    margin = max(np.exp(DEVIATIONS * repeated[0]), 1.1) if repeated else SIGNIFICANT
    rows = []
    for size, values in reversed(found.items()):
        rows.append(between(f"{label}, {size}", geometric(values), low, high, margin))
        if (outcome := rows[-1].outcome) != UNDECIDED:
            agree = {every([row]).face_value for row in rows} == {outcome}
            return replace(every(rows, size != "4mio"), verdict=outcome if agree else UNDECIDED)
    return every(rows, "4mio" not in found)


def _task(runs: Runs, layers: int, d: int) -> pd.DataFrame:
    """A task's runs from the start under which it is judged."""
    start = tables.small_start(runs) if layers == 5 else runs["main"]
    return select(start, layers=layers, d=d)


def _error_at(runs: Runs, arm: pd.DataFrame, seed: int, epochs: np.ndarray) -> np.ndarray:
    curve = runs.curves(select(arm, seed=seed))
    return interpolate_logs(epochs, curve["equivalent_epochs"], curve["loss"])


@claims.add(
    id="4.a",
    section="§4.5",
    statement="RMSprop gains nothing from double precision.",
    rule="On every task, its final errors in float32 and float64 are within a factor of 3.",
    verdict="holds",
    evidence="Its error in float32 is {min:.2f} to {max:.2f} times that in float64.",
)
def _rmsprop(runs: Runs) -> Finding:
    gap, bounds = _ratio(RMS32, RMS64), (1 / SLIGHT, SLIGHT)
    return in_parts(
        {
            f"{LAYERS[layers]}, d = {d}": _judged(task, "float32 / float64", gap, *bounds)
            for (layers, d), task in runs["main"].groupby(["layers", "d"])
        }
    )


@claims.add(
    id="4.b",
    section="§4.5.1",
    statement="With one layer and d = 2, float64 CG ends two to six orders of magnitude below "
    "float32 CG on large networks, and no lower on small ones.",
    rule="From a million parameters on, float32's error is at least 100 times float64's. At 30k it "
    "is under 10 times. Both starts that we try there give errors in the printed range.",
    shown_in=("figure_4_1",),
    rule_set_after_runs=True,
    verdict="partly",
    evidence="On large networks float64 ends at least {min[large]} times lower, but from the usual "
    "start it does so on small ones too.",
)
def _double_wins(runs: Runs) -> Finding:
    task, gap, label = select(runs["main"], layers=1, d=2), _ratio(CG32, CG64), "float32 / float64"
    starts = {"usual start": select(task, size="30k"), "start scale 1": runs["unit start"]}
    small = {name: _judged(both, label, gap, high=SIGNIFICANT) for name, both in starts.items()}
    large = _judged(task, label, gap, 100) if task["size"].map(SIZES).max() >= 1e6 else not_run()
    return in_parts({"large": large, "small": replace(across(small), reduced=False)})


@claims.add(
    id="4.c",
    section="§4.5.1, §4.5.2",
    statement="With five layers, float32 CG stalls at its start.",
    rule="With d = 2 and with d = 4, on every seed, the line search gives up before the fifth "
    "iteration. We follow five iterations, and the interval is the range of the seeds.",
    shown_in=("figure_4_a", "figure_4_c"),
    rule_set_after_runs=True,
    verdict="depends",
    evidence="It depends on the starting weights: every run from a small start stalls, and none "
    "from a start that is drawn like the teacher.",
)
def _stall(runs: Runs) -> Finding:
    deep = tables.readings(largest(select(stall.first_iterations(runs), layers=5, dtype="float32")))
    deep["made"] = deep["iterations"].where(deep["stalled"], STALL_ITERATIONS)
    return across(
        {
            start: every(
                (
                    below(f"iterations, d = {d}", span(task["made"]), STALL_ITERATIONS)
                    for d, task in tasks.groupby("d")
                ),
                reduced=set(tasks["size"]) != {"4mio"},
            )
            for start, tasks in deep.groupby("reading", sort=False)
        }
    )


@claims.add(
    id="4.d",
    section="§4.5.1, §4.5.2",
    statement="With one hidden layer, float64 CG ends far below RMSprop.",
    rule="RMSprop's error is at least ten times CG's, with d = 2 and with d = 4.",
    shown_in=("figure_4_1", "figure_4_2", "table_4_d"),
    rule_set_after_runs=True,
    verdict="holds",
    evidence="CG ends about {max:orders} orders of magnitude below RMSprop on the moderate task, "
    "and {min} times lower on the strong one.",
)
def _cg_wins(runs: Runs) -> Finding:
    lead = _ratio(RMS32, CG64)
    return in_parts(
        {f"d = {d}": _judged(_task(runs, 1, d), "RMSprop / CG", lead, SIGNIFICANT) for d in (2, 4)}
    )


def late_pace(curve: pd.DataFrame) -> float:
    """The digits gained in the last sixth of a run over those gained in the sixth before."""
    epochs = curve["equivalent_epochs"]
    sixths = epochs.max() * np.array([4, 5, 6]) / 6
    first, second, last = np.interp(sixths, epochs, np.log(curve["loss"]))
    return (second - last) / (first - second) if first > second else 0.0


@claims.add(
    id="4.e",
    section="§4.5.1",
    statement='With d = 2, CG gains digits at a steady pace, which the text calls "superlinear".',
    rule="The text rejects this if the gains slow down from epoch 4,000 on. So the last 1,000 "
    "epochs must gain 0.9 of the digits that the 1,000 before did. A straight line gives 1, and "
    "any power law 0.82.",
    shown_in=("figure_4_1", "figure_4_a"),
    rule_set_after_runs=True,
    verdict="partly",
    evidence="The pace is steady with one layer, but with five it keeps slowing.",
)
def _steady(runs: Runs) -> Finding:
    def pace(task: pd.DataFrame) -> pd.Series:
        curves = runs.curves(select(task, **CG64), "seed")
        return pd.Series({seed: late_pace(curve) for seed, curve in curves.groupby("seed")})

    return in_parts({LAYERS[n]: _judged(_task(runs, n, 2), "pace", pace, 0.9) for n in (1, 5)})


@claims.add(
    id="4.f",
    section="§4.5.2",
    statement="With five layers and d = 4, even float64 CG leaves about 10% of the variance.",
    rule="Its error is within a factor of 3 of that.",
    shown_in=("figure_4_a", "table_4_a"),
    rule_set_after_runs=True,
    verdict="holds",
    evidence="From the small start it leaves {max:.0%}.",
)
def _unsolved(runs: Runs) -> Finding:
    def left(task: pd.DataFrame) -> pd.Series:
        return per_seed(task, "error", **CG64)

    return _judged(_task(runs, 5, 4), "error", left, 0.1 / SLIGHT, 0.1 * SLIGHT)


@claims.add(
    id="4.g",
    section="§4.5.1",
    statement="On the largest networks with d = 2, RMSprop descends faster than CG at first.",
    rule="At some point after CG's first iteration, within the first tenth of the budget, "
    "RMSprop's error is the lower one.",
    shown_in=("figure_4_1",),
    rule_set_after_runs=True,
    verdict="partly",
    evidence="With one layer CG's error peaks at {min[one layer]} times RMSprop's, but with five "
    "such a lead is clear only from the usual start, and not from the small one that we judge.",
)
def _start(runs: Runs) -> Finding:
    def best_lead(task: pd.DataFrame) -> pd.Series:
        leads, rmsprop = {}, select(task, **RMS32)
        for run in select(task, **CG64).merge(rmsprop[["seed"]]).itertuples():
            cg = runs.curves(select(task, key=run.key)).iloc[1:]
            epochs = cg["equivalent_epochs"]
            cg = cg[epochs <= max(run.budget / 10, epochs.min())]
            theirs = _error_at(runs, rmsprop, run.seed, cg["equivalent_epochs"])
            leads[run.seed] = (cg["loss"] / theirs).max()
        return pd.Series(leads, dtype=float)

    label = "peak of CG / RMSprop"
    return in_parts({LAYERS[n]: _judged(_task(runs, n, 2), label, best_lead, 1) for n in (1, 5)})


def _alike(task: pd.DataFrame, gap: Measure) -> Finding:
    return _judged(task, "float32 / float64", gap, 1 / SIGNIFICANT, SIGNIFICANT)


@claims.add(
    id="4.h",
    section="§4.5.2",
    statement="With d = 4 and one or two layers, precision does not matter to CG.",
    rule="Its final errors in float32 and float64 are within a factor of 10.",
    shown_in=("figure_4_2",),
    rule_set_after_runs=True,
    verdict="holds",
    evidence="Its error in float32 is {min:.2f} to {max:.2f} times that in float64.",
)
def _shallow_strong(runs: Runs) -> Finding:
    return in_parts({LAYERS[n]: _alike(_task(runs, n, 4), _ratio(CG32, CG64)) for n in (1, 2)})


@claims.add(
    id="4.i",
    section="§4.5.1",
    statement="With five layers and d = 2, CG's lead over RMSprop is minor.",
    rule="RMSprop's error is above CG's, but under 30 times it. The text reports about 10.",
    shown_in=("table_4_a",),
    rule_set_after_runs=True,
    verdict="holds",
    evidence="From the small start, RMSprop ends with {min} times CG's error.",
)
def _minor_lead(runs: Runs) -> Finding:
    return _judged(_task(runs, 5, 2), "RMSprop / CG", _ratio(RMS32, CG64), 1, SIGNIFICANT * SLIGHT)


@claims.add(
    id="4.j",
    section="Chapter 4's abstract",
    statement="float32 CG keeps up with float64 CG as long as its line search finds improvements.",
    rule="From the usual start, the two errors are within a factor of 10 where the float32 run "
    "ends. If its search gives up, we compare where it came within a factor of 3 of its end.",
    shown_in=("figure_4_1", "figure_4_2"),
    rule_set_after_runs=True,
    verdict="holds",
    evidence="Until then, its error is {min} to {max} times that of float64.",
)
def _keeps_up(runs: Runs) -> Finding:
    def gap(task: pd.DataFrame) -> pd.Series:
        gaps = {}
        for run in select(task, **CG32).itertuples():
            curve = runs.curves(select(task, key=run.key))
            near = curve[curve["loss"] <= SLIGHT * curve["loss"].min()]
            point = curve.iloc[-1] if run.stop == "BUDGET" else near.iloc[0]
            double = _error_at(runs, select(task, **CG64), run.seed, point["equivalent_epochs"])
            gaps[run.seed] = point["loss"] / double
        return pd.Series(gaps)

    tasks = runs["main"].query("layers != 2").groupby(["layers", "d"])
    return in_parts({f"{LAYERS[n]}, d = {d}": _alike(task, gap) for (n, d), task in tasks})


@claims.add(
    id="4.k",
    section="§4.6",
    statement="With one layer and d = 2, a few more iterations bring float32 CG level with "
    "float64.",
    rule="Once float32 CG finds no lower point, its error is within a factor of 10 of float64's.",
    shown_in=("figure_4_1",),
    rule_set_after_runs=True,
    verdict="fails",
    evidence="It gets stuck for good at {min} times the error of float64.",
)
def _more_iterations(runs: Runs) -> Finding:
    found = _alike(task := _task(runs, 1, 2), _ratio(CG32, CG64))
    if (select(largest(task), **CG32)["stop"] == "BUDGET").any():
        return undecided("The float32 run was still improving.", found.rows)
    return found


@claims.add(
    id="4.l",
    section="§4.4",
    statement="SGD ends several orders of magnitude above CG on these tasks.",
    rule="From the usual start, at both of the rates that we tried, its error is at least 100 "
    "times float64 CG's.",
    verdict="partly",
    evidence="It does with one layer, but with five its error can be as low as {min} times CG's.",
)
def _sgd(runs: Runs) -> Finding:
    pairs, parts = _paired(runs["sgd"], select(runs["main"], **CG64)), {}
    for layers in runs["sgd"]["layers"].unique():
        lags = select(pairs, layers=layers).groupby(["d", "rate"])["ratio"]
        rows = (above(f"SGD / CG, d = {d}, rate {r:g}", geometric(v), 100) for (d, r), v in lags)
        parts[LAYERS[layers]] = every(rows, reduced=True)
    return in_parts(parts)


@claims.add(
    id="4.m",
    section="Summary",
    statement="On strongly nonlinear tasks, CG ends consistently below RMSprop.",
    rule="With d = 4, float64 CG's error is the lower one at every depth.",
    shown_in=("table_4_c",),
    rule_set_after_runs=True,
    verdict="partly",
    evidence="It does with one layer, and with five from the small start, but with two, RMSprop "
    "ends at {min} of CG's error, as §4.6 concedes.",
)
def _consistently(runs: Runs) -> Finding:
    lead = _ratio(RMS32, CG64)
    return in_parts(
        {LAYERS[n]: _judged(_task(runs, n, 4), "RMSprop / CG", lead, 1) for n in LAYERS}
    )


@claims.add(
    id="4.n",
    source=Source.OURS,
    section="§4.2",
    statement="One number predicts the stall: whether the first trial step lowers the loss by "
    "less than float32 resolves.",
    rule="With the threshold at one float32 epsilon, the prediction is right for more than 90% of "
    "the float32 runs on every seed.",
    shown_in=("figure_4_c",),
    verdict="holds",
    evidence="The prediction is right for {min:.0%} of the runs.",
)
def _predictor(runs: Runs) -> Finding:
    single = select(stall.first_iterations(runs), dtype="float32")
    right = (single["epsilons"] < 1) == single["stalled"]
    return every([above("share predicted", span(right.groupby(single["seed"]).mean()), 0.9)])


@claims.add(
    id="4.o",
    source=Source.OURS,
    section="§4.6",
    statement="The stall can be cured without double precision.",
    rule="From every start where float32 CG stalls, each cure lowers the error by at least half "
    "as much as float64 CG does at equal cost. The interval is the range of the seeds.",
    shown_in=("table_4_b",),
    verdict="partly",
    evidence="The Wolfe search and PCG cure every run, but a scaled first step does not.",
)
def _cures(runs: Runs) -> Finding:
    found = stall.cures(runs["cures"])
    plain = select(found, arm=stall.PLAIN).groupby(["size", "start_scale"])["stalled"].all()
    parts = {}
    for cure in stall.CURES:
        rows = []
        for size, scale in plain.index[plain]:
            start = select(found, size=size, start_scale=scale).set_index(["arm", "seed"])
            share = start["progress"][cure] / start["progress"][stall.DOUBLE]
            rows.append(above(f"share of progress, start {scale:g}, {size}", span(share), 0.5))
        parts[cure] = every(rows, reduced=True)
    return in_parts(parts)


@claims.add(
    id="4.p",
    section="§4.6",
    statement="Against RMSprop, CG is the safe choice when the task's nonlinearity is unknown.",
    rule="On no task does float64 CG end with more than three times RMSprop's error.",
    shown_in=("table_4_c",),
    rule_set_after_runs=True,
    verdict="holds",
    evidence="On its worst task, CG ends with {max} times RMSprop's error.",
)
def _safe(runs: Runs) -> Finding:
    lag = _ratio(CG64, RMS32)
    return in_parts(
        {
            f"{LAYERS[n]}, d = {d}": _judged(_task(runs, n, d), "CG / RMSprop", lag, high=SLIGHT)
            for n in LAYERS
            for d in (2, 4)
        }
    )


@claims.add(
    id="4.q",
    section="§4.6",
    statement="Local minima make the strongly nonlinear deep task intractable.",
    rule="It is intractable if float64 CG leaves over 1% of the variance with four times the "
    "budget. It has met a minimum if that larger budget lowers its error by under 10%.",
    verdict="partly",
    evidence="Four times the budget still leaves {min[Intractable]:.0%} of the variance, but it "
    "lowers the error by a factor of {min[At a minimum]}, so CG has not come to rest.",
)
def _local_minima(runs: Runs) -> Finding:
    usual, longer = (per_seed(runs[part], "error") for part in ("hardest", "longer"))
    left = above("error after the larger budget", geometric(longer), 0.01)
    gain = below("error before / after", geometric(usual / longer), 1.1)
    return in_parts(
        {"Intractable": every([left], reduced=True), "At a minimum": every([gain], reduced=True)}
    )


@claims.add(
    id="4.r",
    section="Summary",
    statement="For CG on strongly nonlinear tasks, 16 bits are no valid route.",
    rule="Only the loss is cut to the digits of float16, which is the mildest form of it. The "
    "search then gives up within half of the budget, on every seed.",
    verdict="undecided",
    evidence="With a 16-bit loss every run gives up early, but with one layer not clearly within "
    "half of its budget, as our rule demands.",
)
def _half_precision(runs: Runs) -> Finding:
    return every(
        (
            below(f"share of the budget used, {LAYERS[layers]}", span(used), 0.5)
            for layers, group in runs["half"].groupby("layers")
            for used in [group["equivalent_epochs"] / group["budget"]]
        ),
        reduced=True,
    )


@claims.add(
    id="4.s",
    source=Source.OURS,
    section="§4.6",
    statement="Most of CG's lead over RMSprop comes from RMSprop's constant rate.",
    rule="With one layer, where that lead is large, a tuned and decaying rate closes more than "
    "half of it, counted in orders of magnitude.",
    verdict="undecided",
    evidence="Counted in orders of magnitude, the decay closes {min:.0%} to {max:.0%} of the "
    "lead, which is not clearly more than half on every task.",
)
def _constant_rate(runs: Runs) -> Finding:
    rows, decayed = [], select(runs["decay"], layers=1, **RMS32)
    for (size, d), group in decayed.groupby(["size", "d"]):
        task = select(runs["main"], size=size, layers=1, d=d)
        constant, cg = (per_seed(task, "error", **arm) for arm in (RMS32, CG64))
        closed = np.log(constant / per_seed(group, "error")) / np.log(constant / cg)
        rows.append(above(f"share closed, d = {d}, {size}", mean(closed.dropna()), 0.5, 1.5))
    return every(rows, reduced="4mio" not in set(decayed["size"]))


def _against_adam(runs: Runs, others: pd.DataFrame, label: str, bound: float) -> Finding:
    """For each task and size that has both, Adam's error over that of the ``others``."""
    pairs = _paired(select(runs["decay"], method="adam"), others)
    parts = {}
    for layers, d in others.groupby(["layers", "d"]).groups:
        sizes = select(pairs, layers=layers, d=d).groupby("size", sort=False)["ratio"]
        rows = (above(f"{label}, {size}", geometric(ratio), bound, SLIGHT) for size, ratio in sizes)
        parts[f"{LAYERS[layers]}, d = {d}"] = every(rows, "4mio" not in sizes.groups)
    return in_parts(parts)


@claims.add(
    id="4.t",
    source=Source.OURS,
    section="§4.6",
    statement="CG also ends far below a first-order method whose rate decays.",
    rule="On each task, tuned Adam with a cosine decay, in float32, ends with at least ten times "
    "the error of float64 CG. One seed must clear that by a factor of 3.",
    verdict="fails",
    evidence="On the easiest task CG leads by up to {max:orders} orders of magnitude, but on every "
    "other Adam ends about level or lower.",
)
def _fair_rival(runs: Runs) -> Finding:
    return _against_adam(runs, select(runs["main"], **CG64), "Adam / CG", SIGNIFICANT)


@claims.add(
    id="4.u",
    source=Source.OURS,
    section="§4.6",
    statement="With a preconditioner, CG ends below Adam with a decaying rate.",
    rule="On each task, with both in float32, Adam's error is the higher one. One seed must clear "
    "that by a factor of 3.",
    verdict="partly",
    evidence="PCG ends up to {max} times lower, and leads on both tasks that are run at the "
    "published size, but not on the hardest task.",
)
def _preconditioned(runs: Runs) -> Finding:
    pcg = select(runs["better"], method="pcg", dtype="float32")
    return _against_adam(runs, pcg, "Adam / PCG", 1)
