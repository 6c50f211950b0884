"""Chapter 4's claims.

A task is judged at the largest size that was run.
Where we varied the start and the number of examples, those runs count too.
"""

from collections.abc import Callable
from dataclasses import replace

import numpy as np
import pandas as pd

from secondorder.report.stats import (
    Estimate,
    geometric,
    interpolate_logs,
    mean,
    per_seed,
    select,
    span,
)
from secondorder.report.verdict import (
    Claims,
    Comparison,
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
from secondorder.studies.precision import stall
from secondorder.studies.precision.grid import STALL_ITERATIONS
from secondorder.studies.precision.runs import SIZES
from secondorder.studies.precision.tables import (
    CG32,
    CG64,
    RMS32,
    RMS64,
    Arm,
    largest,
    ratio,
    readings,
)
from secondorder.studies.study import Runs

claims = Claims()
# Section 4.5 calls a factor of ten significant, and one of three or less not.
SIGNIFICANT, SLIGHT = 10, 3
LAYERS = {1: "one layer", 2: "two layers", 5: "five layers"}
Measure = Callable[[pd.DataFrame], Estimate]  # of the runs of one task, size and reading
Check = Callable[[Estimate], list[Comparison]]


def _ratio(top: Arm, bottom: Arm) -> Measure:
    return lambda runs: ratio(runs, top, bottom)


def _at_largest(task: pd.DataFrame, measure: Measure, check: Check) -> Finding:
    if task.empty:
        return every([])
    size = max(task["size"], key=SIZES.__getitem__)
    estimate = measure(select(task, size=size))
    tests = [replace(test, label=f"{test.label} at {size}") for test in check(estimate)]
    return every(tests, reduced=size != "4mio")


def _on_every_reading(runs: Runs, layers: int, d: int, measure: Measure, check: Check) -> Finding:
    ours = _at_largest(select(runs["main"], layers=layers, d=d), measure, check)
    others = {
        f"{reading} at {group['size'].iloc[0]}": every(check(measure(group)))
        for reading, group in readings(select(runs["settings"], layers=layers, d=d)).groupby(
            "reading", sort=False
        )
        if reading != "our reading"
    }
    return across({"our reading": ours} | others)


def _error_at(runs: Runs, arm: pd.DataFrame, seed: int, epochs: np.ndarray) -> np.ndarray:
    curve = runs.curves(select(arm, seed=seed))
    return interpolate_logs(epochs, curve["equivalent_epochs"], curve["loss"])


@claims.add(
    id="4.a",
    section="§4.5",
    statement="RMSprop gains nothing from double precision.",
    rule="On every task, its final errors in float32 and float64 are within a factor of 3.",
    shown_in=("table_4_b",),
    verdict="holds",
    evidence="The ratio of the two errors is between {min:.2f} and {max:.2f}.",
)
def _rmsprop(runs: Runs) -> Finding:
    double = largest(select(runs["main"], **RMS64))
    tests = [
        between(
            f"float32's error over float64's with {LAYERS[layers]} and d = {d} at {size}",
            ratio(runs["main"], RMS32, RMS64, size=size, layers=layers, d=d),
            1 / SLIGHT,
            SLIGHT,
            margin=2,
        )
        for (size, layers, d), _ in double.groupby(["size", "layers", "d"])
    ]
    return every(tests, reduced=set(double["size"]) != {"4mio"})


@claims.add(
    id="4.b",
    section="§4.5.1",
    statement="With one layer and d = 2, float64 CG ends two to six orders of magnitude below "
    "float32 CG on large networks, and no lower on small ones.",
    rule="From a million parameters on, float32's error is at least 100 times float64's. Below "
    "that, it is under 10 times.",
    shown_in=("table_4_b", "figure_4_1"),
    rule_set_after_runs=True,
    verdict="partly",
    evidence="On large networks float64 wins as reported, but it also wins on small ones.",
)
def _double_wins(runs: Runs) -> Finding:
    task, large, small = select(runs["main"], layers=1, d=2), [], []
    for size in task["size"].unique():
        label, gap = f"the factor at {size}", _ratio(CG32, CG64)(select(task, size=size))
        if SIZES[size] >= 1e6:
            large.append(above(label, gap, 100))
        else:
            small.append(below(label, gap, SIGNIFICANT))
    return in_parts({"On large networks": every(large), "On small ones": every(small)})


@claims.add(
    id="4.c",
    section="§4.5.1, §4.5.2",
    statement="With five layers, float32 CG stalls at its start.",
    rule="With d = 2 and with d = 4, on every seed, the line search gives up before the fifth "
    "iteration.",
    shown_in=("figure_4_1b", "figure_4_2b", "table_4_g"),
    rule_set_after_runs=True,
    verdict="depends",
    evidence="It depends on the start: float32 CG stalls from small starting weights only.",
)
def _stall(runs: Runs) -> Finding:
    starts = stall.first_iterations(runs)
    deep = largest(select(starts, layers=5, dtype="float32"))
    findings = {
        str(start): every(
            (
                below(
                    f"the number of iterations made with d = {d} at {group['size'].iloc[0]}",
                    span(group["iterations"].where(group["stalled"], STALL_ITERATIONS)),
                    STALL_ITERATIONS,
                )
                for d, group in tasks.groupby("d")
            ),
            reduced=set(tasks["size"]) != {"4mio"},
        )
        for start, tasks in readings(deep).groupby("reading", sort=False)
    }
    return across(findings)


@claims.add(
    id="4.d",
    section="§4.5.1, §4.5.2",
    statement="With one hidden layer, float64 CG ends far below RMSprop.",
    rule="RMSprop's error is at least ten times CG's, with d = 2 and with d = 4.",
    shown_in=("figure_4_1", "figure_4_2", "table_4_i"),
    rule_set_after_runs=True,
    verdict="depends",
    evidence="It depends on the start and the number of examples.",
)
def _cg_wins(runs: Runs) -> Finding:
    def far(lead: Estimate) -> list[Comparison]:
        return [above("RMSprop's error over CG's", lead, SIGNIFICANT)]

    return in_parts(
        {f"With d = {d}": _on_every_reading(runs, 1, d, _ratio(RMS32, CG64), far) for d in (2, 4)}
    )


def late_slope_share(curve: pd.DataFrame) -> float:
    """The digits gained in the last third of a run over those gained in the middle third."""
    epochs = curve["equivalent_epochs"]
    first, second, last = np.interp(
        epochs.max() * np.array([1, 2, 3]) / 3, epochs, np.log(curve["loss"])
    )
    return (second - last) / (first - second) if first > second else 0.0


@claims.add(
    id="4.e",
    section="§4.5.1",
    statement='With d = 2, CG gains digits at a steady rate, which the text calls "superlinear".',
    rule="In float64, the digits gained in the last third of a run are at least a third of those "
    "gained in its middle third.",
    shown_in=("figure_4_1",),
    rule_set_after_runs=True,
    verdict="undecided",
    evidence="One seed at the published size is too close to the bound.",
)
def _steady(runs: Runs) -> Finding:
    def share(task: pd.DataFrame) -> Estimate:
        curves = runs.curves(select(task, **CG64))
        return mean([late_slope_share(curve) for _, curve in curves.groupby("key")])

    def steady(share: Estimate) -> list[Comparison]:
        return [above("the last third's share", share, 1 / SLIGHT)]

    return in_parts(
        {
            f"With {LAYERS[layers]}": _on_every_reading(runs, layers, 2, share, steady)
            for layers in (1, 5)
        }
    )


@claims.add(
    id="4.f",
    section="§4.5.2",
    statement="With five layers and d = 4, even float64 CG leaves about 10% of the variance.",
    rule="Its error is within a factor of 3 of that.",
    shown_in=("figure_4_2", "figure_4_2b", "table_4_i"),
    rule_set_after_runs=True,
    verdict="depends",
    evidence="It depends on the start and the number of examples.",
)
def _unsolved(runs: Runs) -> Finding:
    return _on_every_reading(
        runs,
        5,
        4,
        lambda task: geometric(per_seed(task, "error", **CG64)),
        lambda left: [between("the share that is left", left, 0.1 / SLIGHT, 0.1 * SLIGHT, 2)],
    )


@claims.add(
    id="4.g",
    section="§4.5.1",
    statement="With d = 2, RMSprop descends faster than CG at first.",
    rule="At some point after CG's first iteration, within the first tenth of the budget, "
    "RMSprop's error is the lower one.",
    shown_in=("figure_4_1",),
    rule_set_after_runs=True,
    verdict="depends",
    evidence="It depends on the start and the number of examples.",
)
def _start(runs: Runs) -> Finding:
    def best_lead(task: pd.DataFrame) -> Estimate:
        leads = []
        for run in select(task, **CG64).itertuples():
            cg = runs.curves(select(task, key=run.key)).iloc[1:]
            epochs = cg["equivalent_epochs"]
            cg = cg[epochs <= max(run.budget / 10, epochs.min())]
            theirs = _error_at(runs, select(task, **RMS32), run.seed, cg["equivalent_epochs"])
            leads.append((cg["loss"] / theirs).max())
        return geometric(leads)

    def ahead(lead: Estimate) -> list[Comparison]:
        return [above("the peak of CG's error over RMSprop's", lead, 1)]

    return in_parts(
        {f"With {LAYERS[n]}": _on_every_reading(runs, n, 2, best_lead, ahead) for n in (1, 5)}
    )


def _alike(gap: Estimate) -> list[Comparison]:
    return [between("float32's error over float64's", gap, 1 / SIGNIFICANT, SIGNIFICANT, 2)]


@claims.add(
    id="4.h",
    section="§4.5.2",
    statement="With d = 4 and one or two layers, precision does not matter to CG.",
    rule="Its final errors in float32 and float64 are within a factor of 10.",
    shown_in=("table_4_b", "figure_4_2"),
    verdict="holds",
    evidence="The ratio of the two errors is between {min:.2f} and {max:.2f}.",
)
def _shallow_strong(runs: Runs) -> Finding:
    tasks = {layers: select(runs["main"], layers=layers, d=4) for layers in (1, 2)}
    return in_parts(
        {f"With {LAYERS[n]}": _at_largest(t, _ratio(CG32, CG64), _alike) for n, t in tasks.items()}
    )


@claims.add(
    id="4.i",
    section="§4.5.1",
    statement="With five layers and d = 2, CG's lead over RMSprop is minor.",
    rule="RMSprop's error is above CG's, but under 30 times it. The text reports about 10.",
    shown_in=("figure_4_1", "table_4_i"),
    rule_set_after_runs=True,
    verdict="undecided",
    evidence="From one small start, the interval crosses the bound.",
)
def _minor_lead(runs: Runs) -> Finding:
    def minor(lead: Estimate) -> list[Comparison]:
        return [between("RMSprop's error over CG's", lead, 1, SIGNIFICANT * SLIGHT, 2)]

    return _on_every_reading(runs, 5, 2, _ratio(RMS32, CG64), minor)


@claims.add(
    id="4.j",
    section="Chapter 4's abstract",
    statement="float32 CG keeps up with float64 CG as long as its line search finds improvements.",
    rule="Where the float32 run ends, the two errors at that epoch are within a factor of 10.",
    shown_in=("figure_4_1", "figure_4_2"),
    rule_set_after_runs=True,
    verdict="partly",
    evidence="It keeps up on three tasks, and ends {max} times higher on the easiest.",
)
def _keeps_up(runs: Runs) -> Finding:
    def gap(task: pd.DataFrame) -> Estimate:
        double = select(task, **CG64)
        return geometric(
            [
                run.error / _error_at(runs, double, run.seed, run.equivalent_epochs)
                for run in select(task, **CG32).itertuples()
            ]
        )

    tasks = runs["main"].query("layers != 2").groupby(["layers", "d"])
    return in_parts(
        {f"With {LAYERS[n]} and d = {d}": _at_largest(task, gap, _alike) for (n, d), task in tasks}
    )


@claims.add(
    id="4.k",
    section="§4.6",
    statement="With one layer and d = 2, a few more iterations bring float32 CG level with "
    "float64.",
    rule="Once float32 CG finds no lower point, its error is within a factor of 10 of float64's.",
    shown_in=("figure_4_1", "table_4_b"),
    rule_set_after_runs=True,
    verdict="fails",
    evidence="float32 CG finds no lower point while its error is {max} times that of float64.",
)
def _more_iterations(runs: Runs) -> Finding:
    task = select(runs["main"], layers=1, d=2)
    found = _at_largest(task, _ratio(CG32, CG64), _alike)
    if (select(largest(task), **CG32)["stop"] == "BUDGET").any():
        return undecided("The float32 run was still improving.", found.rows)
    return found


@claims.add(
    id="4.l",
    section="§4.4",
    statement="SGD ends several orders of magnitude above CG on these tasks.",
    rule="At both of the rates that we tried, its error is at least 100 times float64 CG's.",
    shown_in=("table_4_j",),
    verdict="partly",
    evidence="It does with one layer, but with five its error is as little as {min} times CG's.",
)
def _sgd(runs: Runs) -> Finding:
    cg = select(readings(runs["settings"]), reading="our reading", **CG64)
    parts = {}
    for layers, group in runs["sgd"].groupby("layers"):
        tests = [
            above(
                f"SGD's error over CG's at rate {rate:g} with d = {d} at {sgd['size'].iloc[0]}",
                geometric(per_seed(sgd, "error") / per_seed(cg, "error", layers=layers, d=d)),
                100,
            )
            for (d, rate), sgd in group.groupby(["d", "rate"])
        ]
        parts[f"With {LAYERS[layers]}"] = every(tests, reduced=True)
    return in_parts(parts)


@claims.add(
    id="4.m",
    section="Summary",
    statement="On strongly nonlinear tasks, CG ends consistently below RMSprop.",
    rule="With d = 4, float64 CG's error is the lower one at every depth.",
    shown_in=("table_4_b", "table_4_i"),
    rule_set_after_runs=True,
    verdict="depends",
    evidence="It depends on the number of examples.",
)
def _consistently(runs: Runs) -> Finding:
    def lower(lead: Estimate) -> list[Comparison]:
        return [above("RMSprop's error over CG's", lead, 1)]

    lead = _ratio(RMS32, CG64)
    return in_parts(
        {
            "With one layer": _on_every_reading(runs, 1, 4, lead, lower),
            "With two layers": _at_largest(select(runs["main"], layers=2, d=4), lead, lower),
            "With five layers": _on_every_reading(runs, 5, 4, lead, lower),
        }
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
    label = f"the share of right predictions among {len(single)} runs"
    return every([above(label, span(right.groupby(single["seed"]).mean()), 0.9)])


@claims.add(
    id="4.o",
    source=Source.OURS,
    section="§4.6",
    statement="The stall can be cured without double precision.",
    rule="From every start where float32 CG stalls, each cure lowers the error by at least half "
    "as much as float64 CG does at equal cost.",
    shown_in=("table_4_h",),
    verdict="partly",
    evidence="The Wolfe search and PCG always cure it, and a scaled first step usually does.",
)
def _cures(runs: Runs) -> Finding:
    found = stall.cures(runs["cures"])
    plain = select(found, arm=stall.PLAIN).groupby(["size", "start_scale"])["stalled"].all()
    parts = {}
    for cure in stall.CURES:
        tests = []
        for size, scale in plain.index[plain]:
            start = select(found, size=size, start_scale=scale).set_index(["arm", "seed"])
            share = start["progress"][cure] / start["progress"][stall.DOUBLE]
            label = f"its share of float64's progress from the scale {scale:g} at {size}"
            tests.append(above(label, span(share), 0.5))
        parts[f"With {cure}"] = every(tests, reduced=True)
    return in_parts(parts)


@claims.add(
    id="4.q",
    section="§4.6",
    statement="Local minima make the strongly nonlinear deep task intractable.",
    rule="It is intractable if float64 CG leaves over 1% of the variance with four times the "
    "budget. It has met a minimum if that larger budget lowers its error by under 10%.",
)
def _local_minima(runs: Runs) -> Finding:
    if runs["longer"].empty:
        return not_run()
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
)
def _constant_rate(runs: Runs) -> Finding:
    rows = []
    for (size, d), group in select(runs["decay"], layers=1, **RMS32).groupby(["size", "d"]):
        task = select(runs["main"], size=size, layers=1, d=d)
        constant, cg = (per_seed(task, "error", **arm) for arm in (RMS32, CG64))
        closed = np.log(constant / per_seed(group, "error")) / np.log(constant / cg)
        rows.append(above(f"share closed, d = {d}, {size}", mean(closed.dropna()), 0.5, 1.5))
    return every(rows, reduced="4mio" not in set(runs["decay"]["size"]))


def _against_adam(runs: Runs, others: pd.DataFrame, label: str, bound: float) -> Finding:
    """For each task and size that has both, Adam's error over that of the ``others``."""
    adam, parts = select(runs["decay"], method="adam"), {}
    for (layers, d), task in others.groupby(["layers", "d"]):
        ours = select(adam, layers=layers, d=d)
        sizes = [size for size in task["size"].unique() if size in set(ours["size"])]
        ratios = {
            size: per_seed(ours, "error", size=size) / per_seed(task, "error", size=size)
            for size in sizes
        }
        parts[f"{LAYERS[layers]}, d = {d}"] = every(
            (above(f"{label}, {size}", geometric(r), bound, SLIGHT) for size, r in ratios.items()),
            reduced="4mio" not in sizes,
        )
    return in_parts(parts)


@claims.add(
    id="4.t",
    source=Source.OURS,
    section="§4.6",
    statement="CG also ends far below a first-order method whose rate decays.",
    rule="On each task, tuned Adam with a cosine decay, in float32, ends with at least ten times "
    "the error of float64 CG. One seed must clear that by a factor of 3.",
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
)
def _preconditioned(runs: Runs) -> Finding:
    pcg = select(runs["better"], method="pcg", dtype="float32")
    return _against_adam(runs, pcg, "Adam / PCG", 1)
