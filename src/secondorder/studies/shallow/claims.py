"""Chapter 5's claims, from differences between runs that share everything but their layout.

Short runs decide nothing. A scale model decides no kind of question on which its means miss the
full-size runs of Figure 5.3. The means count, or a model would earn trust by being noisy.
"""

from collections.abc import Callable, Iterable
from dataclasses import replace
from functools import partial
from itertools import product

import numpy as np
import pandas as pd

from secondorder.data.images import NAMES
from secondorder.report.stats import Estimate, geometric, mean, select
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
    undecided,
)
from secondorder.studies import published
from secondorder.studies.images import TOO_SHORT
from secondorder.studies.shallow.evidence import Panel, change, layout_ratio, slope
from secondorder.studies.shallow.grid import DATASETS
from secondorder.studies.shallow.prediction import agreement, with_full_size
from secondorder.studies.shallow.sizes import FIGURES, PUBLISHED, PUBLISHED_EXAMPLES, RATES, Size
from secondorder.studies.shallow.tables import (
    ITEMS,
    LOSSES,
    NETWORK,
    SIZE_NAMES,
    largest,
    pairs,
    sized,
    with_intervals,
)
from secondorder.studies.study import Runs

EQUAL = 1e-3  # a relative difference that rounding can cause
ALIKE = 1 / 1.1, 1.1
TRENDS, LAYOUTS = "Trends", "Differences between the layouts"
ONE_RATE = "The table's three other rates have not all been run."


def printed() -> dict[str, pd.DataFrame]:
    """Table 5.2, as if each of its cells were a run of the published size at every rate."""
    cells = published.shallow()
    examples = cells["dataset"].map(PUBLISHED_EXAMPLES)
    network = dict.fromkeys(NETWORK, cells["q_lower"])
    runs = cells.assign(q=cells["q_lower"], examples=examples, seed=0, key="", **network)
    runs = pd.concat([runs.assign(**PUBLISHED | {"rate": rate}) for rate in RATES])
    return {"table": runs.reset_index(drop=True), "depth": runs.head(0)}


claims = Claims(printed)


def _predictions(runs: Runs, size: Size) -> dict[str, list[Comparison]]:
    """The tests of whether the scale models of this size predict Figure 5.3's full-size runs."""
    trends, layouts = [], []
    for model, full in with_full_size(runs["depth"]):
        if model["size"].iloc[0] != size:
            continue
        found, name = agreement(model, full), NAMES[model["dataset"].iloc[0]]
        trends += [
            above(f"the rank correlation of the {split} losses on {name}", found[column], 0.8)
            for column, split in LOSSES.items()
        ]
        label = f"the model's ratio over the full one on {name}"
        layouts.append(between(label, found["layouts"], *ALIKE))
    return {TRENDS: trends, LAYOUTS: layouts}


def _weighed(runs: Runs, deciding: pd.DataFrame, kind: str, rule: Callable[[], Finding]) -> Finding:
    """What ``rule`` finds, if the ``deciding`` runs are fit to answer a question of this kind."""
    if deciding.empty:
        return every([])
    if Size.SHORT in (sizes := set(deciding["size"])):
        return undecided(TOO_SHORT)
    models = sorted(map(Size, sizes - {Size.PUBLISHED}))
    found = replace(rule(), reduced=bool(models))
    for size in models:
        if every(_predictions(runs, size)[kind]).face_value == "fails":
            doubt = f"The {SIZE_NAMES[size]} misses the {kind.lower()} in Figure 5.3."
            return undecided(doubt, found.rows)
    return found


def _on_panel(
    runs: Runs, part: str, dataset: str, kind: str, rule: Callable[[Panel], Finding]
) -> Finding:
    found = select(runs[part], dataset=dataset)
    return _weighed(runs, largest(found), kind, lambda: rule(Panel(sized(found))))


def _on_table(
    runs: Runs, datasets: Iterable[str], kind: str, rule: Callable[[pd.DataFrame], Finding]
) -> Finding:
    found = largest(runs["table"][runs["table"]["dataset"].isin(datasets)])
    if set(found["dataset"]) != set(datasets):
        return every([])
    return _weighed(runs, found, kind, lambda: rule(found))


def _has_all_rates(runs: pd.DataFrame) -> bool:
    return all(set(group["rate"]) >= set(RATES) for _, group in runs.groupby("dataset"))


def _at_both_readings(runs: pd.DataFrame, rule: Callable[[pd.DataFrame], Finding]) -> Finding:
    """The text says both that Table 5.2 has one learning rate, and that it has all four."""
    usual = rule(select(runs, rate=PUBLISHED["rate"]))
    if not _has_all_rates(runs):
        return undecided(ONE_RATE, usual.rows)
    return across({"the rate 0.0001": usual, "all four rates": rule(runs)})


def _by_network(runs: pd.DataFrame, values: pd.Series) -> pd.DataFrame:
    """A row a network, with the mean ``log`` of the values over its rates and seeds."""
    groups = with_intervals(runs).assign(log=np.log(values))
    groups = groups.groupby(["dataset", "q_lower", *NETWORK])
    return groups["log"].mean().dropna().reset_index()


@claims.add(
    id="5.a",
    statement="On the whole, the sequential and the parallel layout reach about the same loss.",
    rule="In each panel of the figures, over the pairs with Q ≥ 1 and more than one layer, the "
    "geometric mean of the parallel validation loss over the sequential one is within 10% of 1.",
    section="§5.4, §5.6",
    shown_in=("figure_5_3", "figure_5_4", "figure_5_5"),
    rule_set_after_runs=True,
    verdict="undecided",
    evidence="The runs are too small or too few to tell.",
)
def _equivalent(runs: Runs) -> Finding:
    chosen = "depth > 1 and q >= 1"

    def rule(panel: Panel) -> Finding:
        ratio = panel.estimate(layout_ratio("val_loss", chosen))
        return every([between("parallel/sequential", ratio, *ALIKE)])

    return in_parts(
        {
            f"{ITEMS[part]}, {NAMES[dataset]}": _on_panel(runs, part, dataset, LAYOUTS, rule)
            for part, dataset in product(FIGURES, DATASETS)
        }
    )


@claims.add(
    id="5.b",
    statement="The sequential layout trains better, and the parallel one validates better.",
    rule="Each wins at least 5 of the 8 intervals of Table 5.2, by the geometric mean over the "
    "interval's pairs. A win is certain if that mean's 95% interval shows it. Ties win nothing.",
    section="§5.5",
    shown_in=("table_5_2",),
    rule_set_after_runs=True,
    also_judge_printed=True,
    verdict="undecided",
    evidence="The runs are too small or too few to tell.",
)
def _trade(runs: Runs) -> Finding:
    def wins(chosen: pd.DataFrame, column: str, sign: int) -> Finding:
        both = pairs(chosen)
        groups = _by_network(both, both[column] ** sign).groupby(["dataset", "q_lower"])
        ends = [[e.value, e.low, e.high] for e in (mean(group["log"]) for _, group in groups)]
        value, low, high = np.sum(np.array(ends) > EQUAL, axis=0).tolist()
        count = Estimate(value, low, high, groups.size().min())
        return every([above("the number of intervals that it wins", count, 4.5)])

    def part(column: str, sign: int) -> Finding:
        rule = partial(_at_both_readings, rule=partial(wins, column=column, sign=sign))
        return _on_table(runs, DATASETS, LAYOUTS, rule)

    return in_parts(
        {
            "Sequential, in training": part("train_loss", 1),
            "Parallel, in validation": part("val_loss", -1),
        }
    )


@claims.add(
    id="5.c",
    statement="On CIFAR-10 the networks overfit beyond four filters, where Q nears 1.",
    rule="From 4 filters to 32, the validation loss rises and the training loss falls.",
    section="§5.4.2",
    shown_in=("figure_5_4",),
    rule_set_after_runs=True,
    verdict="undecided",
    evidence="The runs are too small or too few to tell.",
)
def _overfits(runs: Runs) -> Finding:
    def rule(panel: Panel, layout: str) -> Finding:
        tests = []
        for column, test in (("val_loss", above), ("train_loss", below)):
            ends = (f"layout == '{layout}' and filters == {filters}" for filters in (4, 32))
            label = f"the {LOSSES[column]} loss at 32 filters over that at 4"
            tests.append(test(label, panel.estimate(change(column, *ends)), 1))
        return every(tests)

    return in_parts(
        {
            layout.title(): _on_panel(
                runs, "filters", "cifar10", TRENDS, partial(rule, layout=layout)
            )
            for layout in ("sequential", "parallel")
        }
    )


@claims.add(
    id="5.d",
    statement="Both losses grow with the ratio of layers to filters.",
    rule="Spearman's correlation with C/F exceeds 0.8, for both losses and both layouts.",
    section="§5.4.3",
    shown_in=("figure_5_5",),
    rule_set_after_runs=True,
    verdict="undecided",
    evidence="The runs are too small or too few to tell.",
)
def _ratio(runs: Runs) -> Finding:
    def correlation(found: pd.DataFrame, layout: str, column: str) -> pd.Series:
        seeds = select(found, layout=layout).groupby("seed")
        return pd.Series([seed["depth"].corr(seed[column], "spearman") for _, seed in seeds])

    def rule(panel: Panel) -> Finding:
        return every(
            above(
                f"the correlation of the {layout} layout's {LOSSES[column]} loss",
                panel.estimate(partial(correlation, layout=layout, column=column), by_ratio=False),
                0.8,
            )
            for layout, column in product(("sequential", "parallel"), LOSSES)
        )

    return in_parts({NAMES[d]: _on_panel(runs, "ratio", d, TRENDS, rule) for d in DATASETS})


@claims.add(
    id="5.e",
    statement="The learning rate and the kernel size barely matter.",
    rule="Each other rate changes a network's validation loss by less than 10%, as a geometric "
    "mean. So does a kernel four times as large, in a regression at rate 0.0001 that allows for "
    "depth, filters and activation.",
    section="§5.3",
    shown_in=("table_5_2", "figure_5_c"),
    rule_set_after_runs=True,
    verdict="undecided",
    evidence="The runs are too small or too few to tell.",
)
def _insensitive(runs: Runs) -> Finding:
    def rates(found: pd.DataFrame) -> Finding:
        if not _has_all_rates(found):
            return undecided(ONE_RATE)
        tests = []
        for rate in sorted(set(RATES) - {PUBLISHED["rate"]}):
            other, usual = (
                _by_network(chosen, chosen["val_loss"]).set_index(NETWORK)["log"]
                for chosen in (select(found, rate=r) for r in (rate, PUBLISHED["rate"]))
            )
            ratio = geometric(np.exp((other - usual).dropna()))
            tests.append(between(f"the loss at rate {rate:g} over that at 0.0001", ratio, *ALIKE))
        return every(tests)

    def kernels(found: pd.DataFrame) -> Finding:
        usual = select(found, rate=PUBLISHED["rate"])
        rows = _by_network(usual, usual["val_loss"])
        controls = [np.log(rows["depth"]), np.log(rows["filters"]), rows["activation"] == "relu"]
        logs = slope(rows["log"], np.log(rows["kernel"]) / np.log(4), controls)
        value, low, high = np.exp([logs.value, logs.low, logs.high]).tolist()
        factor = Estimate(value, low, high, logs.n)
        return every([between("the factor for a fourfold kernel", factor, *ALIKE)])

    return in_parts(
        {
            f"{name} on {NAMES[dataset]}": _on_table(runs, [dataset], TRENDS, rule)
            for (name, rule), dataset in product([("Rate", rates), ("Kernel", kernels)], DATASETS)
        }
    )


@claims.add(
    id="5.f",
    statement="The gap between validation and training closes as Q grows.",
    rule="In both layouts, the logarithm of their ratio has a negative slope over the four "
    "intervals of Table 5.2.",
    section="§5.5",
    shown_in=("table_5_2",),
    rule_set_after_runs=True,
    also_judge_printed=True,
    verdict="undecided",
    evidence="The runs are too small or too few to tell.",
)
def _gap(runs: Runs) -> Finding:
    def falls(chosen: pd.DataFrame) -> Finding:
        tests = []
        for layout, group in chosen.groupby("layout"):
            rows = _by_network(group, group["val_loss"] / group["train_loss"])
            found = slope(rows["log"], rows["q_lower"].rank(method="dense"))
            if rows["q_lower"].is_unique:  # the printed table, which has no spread in an interval
                found = Estimate.exact(found.value)
            tests.append(below(f"the {layout} layout's slope", found, 0))
        return every(tests)

    rule = partial(_at_both_readings, rule=falls)
    return in_parts({NAMES[d]: _on_table(runs, [d], TRENDS, rule) for d in DATASETS})


@claims.add(
    id="5.g",
    statement="With one filter, the parallel layout is slightly better on MNIST and slightly worse "
    "on CIFAR-10.",
    rule="Over the depths from 2 to 32, the geometric mean of the parallel validation loss over "
    "the sequential one is on that side of 1. The effect is so small that only full-size runs "
    "decide.",
    section="§5.4.1",
    shown_in=("figure_5_3", "figure_5_b"),
    rule_set_after_runs=True,
    verdict="undecided",
    evidence="The runs are too small or too few to tell.",
)
def _one_filter(runs: Runs) -> Finding:
    def rule(panel: Panel, dataset: str) -> Finding:
        ratio = panel.estimate(layout_ratio("val_loss"))
        if panel.size is not Size.PUBLISHED:
            return undecided("Only a scale model was run.")
        return every([(above if dataset == "cifar10" else below)("parallel/sequential", ratio, 1)])

    return in_parts(
        {NAMES[d]: _on_panel(runs, "depth", d, LAYOUTS, partial(rule, dataset=d)) for d in DATASETS}
    )


@claims.add(
    id="5.h",
    statement="A quarter-size model predicts the full-size runs of Figure 5.3.",
    rule="Trends: it ranks the twelve networks alike, with Spearman's correlation above 0.8 for "
    "both losses. Layouts: its mean ratio of their validation losses is within 10% of the "
    "full-size one.",
    section="§5.4.1",
    source=Source.OURS,
    shown_in=("figure_5_3", "table_5_c"),
    verdict="fails",
    evidence="The model does not rank the networks as the full-size runs do.",
)
def _scale_model(runs: Runs) -> Finding:
    kinds = _predictions(runs, Size.QUARTER)
    return in_parts({kind: every(tests, reduced=True) for kind, tests in kinds.items()})


@claims.add(
    id="5.k",
    statement="After training, the terms that the parallel layout drops are small.",
    rule="With 16 layers of one filter, dropping them changes the validation logits by less than a "
    "quarter of their spread. One seed decides beyond a factor of 2.",
    section="§5.2",
    source=Source.OURS,
)
def _dropped(runs: Runs) -> Finding:
    if "dropped" not in runs["between"]:
        return every([])
    stacks = select(runs["between"], coupling=1).groupby("dataset")["dropped"]
    return every(below(NAMES[name], geometric(found), 0.25, margin=2) for name, found in stacks)
