"""Chapter 5's claims, from differences between runs that share everything but one setting."""

from collections.abc import Callable, Iterable
from functools import partial

import numpy as np
import pandas as pd

from secondorder.data.images import NAMES
from secondorder.models.residual import LAYOUTS
from secondorder.report.stats import Estimate, geometric, paired_ratio, per_seed, select
from secondorder.report.verdict import (
    Claims,
    Comparison,
    Finding,
    Source,
    above,
    below,
    between,
    every,
    in_parts,
    not_run,
    undecided,
)
from secondorder.studies import published
from secondorder.studies.shallow import tables
from secondorder.studies.shallow.grid import EXAMPLES, FIGURES, PUBLISHED, RATE, TABLE
from secondorder.studies.shallow.tables import ITEMS, LOSSES
from secondorder.studies.study import Runs

ALIKE = 1 / 1.1, 1.1
MARGIN = 1.25  # by which one seed must clear a bound
SMALL_GAP = 4 / 3  # in Table 5.2, §5.5 calls the ratios up to 1.26 small, and those from 1.41 not
Rule = Callable[[pd.DataFrame], Iterable[Comparison]]


def printed() -> dict[str, pd.DataFrame]:
    """Table 5.2, as if each of its cells were a run of the published size."""
    cells = published.shallow()
    size = PUBLISHED | {"examples": cells["dataset"].map(EXAMPLES), "q": cells["q_lower"]}
    return {"table": cells.assign(**size, val_accuracy=np.nan, stop="BUDGET", seed=0, key="")}


claims = Claims(printed)


def _on(runs: pd.DataFrame, dataset: str, rule: Rule) -> Finding:
    """Apply a rule to one data set's runs. Only those of the published size decide."""
    if (runs := select(runs, dataset=dataset)).empty:
        return not_run()
    if len(select(runs, examples=EXAMPLES[dataset], **PUBLISHED)) < len(runs):
        return undecided("The runs are smaller than the published ones.", rule(runs))
    return every(rule(runs))


def _on_both(runs: pd.DataFrame, rule: Rule) -> Finding:
    return in_parts({NAMES[dataset]: _on(runs, dataset, rule) for dataset in EXAMPLES})


def _on_figures(runs: Runs, parts: Iterable[str], rule: Rule, least_q: float = 0) -> Finding:
    panels = {ITEMS[part]: tables.whole_panels(runs[part], part, least_q) for part in parts}
    return in_parts({figure: _on_both(found, rule) for figure, found in panels.items()})


def _layout_ratio(runs: pd.DataFrame, column: str) -> Estimate:
    """The parallel loss over the sequential one. With one layer the two are the same network."""
    return geometric(per_seed(tables.pairs(runs).query("depth > 1"), column))


@claims.add(
    id="5.a",
    statement="On the whole, the sequential and the parallel layout reach about the same loss.",
    rule="In each panel of the figures, over the pairs with Q ≥ 1 and more than one layer, the "
    "geometric mean of the parallel validation loss over the sequential one is within 10% of 1. "
    "One seed must clear a bound by 25%, here and in the rules below, so it cannot confirm a tie.",
    section="§5.4, §5.6",
    shown_in=("figure_5_3", "figure_5_4", "figure_5_5"),
    rule_set_after_runs=True,
    verdict="partly",
    evidence="On CIFAR-10, three seeds confirm a tie in Figures 5.3 and 5.5. On MNIST it fails in "
    "Figure 5.5, where the parallel layout has only {max[Figure 5.5][MNIST]:.0%} of the stack's "
    "loss. The other panels are undecided.",
)
def _equivalent(runs: Runs) -> Finding:
    def rule(found: pd.DataFrame) -> list[Comparison]:
        return [between("parallel/sequential", _layout_ratio(found, "val_loss"), *ALIKE, MARGIN)]

    return _on_figures(runs, FIGURES, rule, least_q=1)


@claims.add(
    id="5.b",
    statement="With several filters, the sequential layout fits the training images better.",
    rule="In each panel of Figures 5.4 and 5.5, the geometric mean of the parallel training loss "
    "over the sequential one exceeds 1.",
    section="§5.4.2, §5.4.3",
    shown_in=("figure_5_4", "figure_5_5"),
    rule_set_after_runs=True,
    verdict="partly",
    evidence="On CIFAR-10 the ratio is {max[Figure 5.4][CIFAR-10]:.1f} in Figure 5.4 and "
    "{max[Figure 5.5][CIFAR-10]:.2f} in Figure 5.5. On MNIST it is larger, but comes from losses "
    "near zero, and Figure 5.5's three seeds scatter too widely to decide.",
)
def _fits_better(runs: Runs) -> Finding:
    def rule(found: pd.DataFrame) -> list[Comparison]:
        return [above("parallel/sequential", _layout_ratio(found, "train_loss"), 1, MARGIN)]

    return _on_figures(runs, ("filters", "ratio"), rule)


@claims.add(
    id="5.c",
    statement="On CIFAR-10 the sequential layout overfits beyond four filters, where Q nears 1.",
    rule="From 4 filters to 32, the validation loss rises and the training loss falls.",
    section="§5.4.2",
    shown_in=("figure_5_4",),
    rule_set_after_runs=True,
    verdict="holds",
    evidence="From 4 filters to 32, the stack's validation loss grows {max:.1f} times, while its "
    "training loss falls to {min:.1%} of what it was.",
)
def _overfits(runs: Runs) -> Finding:
    def rule(found: pd.DataFrame) -> Iterable[Comparison]:
        for column, compare in (("val_loss", above), ("train_loss", below)):
            ends = ({"layout": "sequential", "filters": filters} for filters in (32, 4))
            label = f"{LOSSES[column]} loss, 32 filters/4"
            yield compare(label, paired_ratio(found, column, *ends), 1, MARGIN)

    return _on(tables.whole_panels(runs["filters"], "filters"), "cifar10", rule)


@claims.add(
    id="5.d",
    statement="Both losses grow with the ratio of layers to filters.",
    rule="In both layouts, a straight line through the logarithms rises from the first network of "
    "Figure 5.5 to the last.",
    section="§5.4.3",
    shown_in=("figure_5_5",),
    rule_set_after_runs=True,
    verdict="partly",
    evidence="On CIFAR-10 all losses rise, by at least {min[CIFAR-10]:.2f} times. On MNIST the "
    "parallel layout's validation loss has no clear trend, and the others rise.",
)
def _grows(runs: Runs) -> Finding:
    def rise(found: pd.DataFrame, column: str) -> float:
        along = np.log(found["depth"])
        return np.exp(np.polyfit(along, np.log(found[column]), 1)[0] * np.ptp(along))

    def rule(found: pd.DataFrame) -> Iterable[Comparison]:
        for layout, group in found.groupby("layout"):
            for column, split in LOSSES.items():
                factor = geometric([rise(seed, column) for _, seed in group.groupby("seed")])
                yield above(f"rise of the {layout} {split} loss", factor, 1, MARGIN)

    return _on_figures(runs, ["ratio"], rule)


def _barely_matters(setting: str, usual: float, found: pd.DataFrame) -> Iterable[Comparison]:
    for value in TABLE[setting]:
        if value != usual:
            ratio = paired_ratio(found, "val_loss", {setting: value}, {setting: usual})
            yield between(f"{setting} {value:g} over {usual:g}", ratio, *ALIKE, MARGIN)


@claims.add(
    id="5.e",
    statement="The learning rate has only a marginal effect, if that means on the losses.",
    rule="Each other rate changes the validation loss by less than 10%, as a geometric mean over "
    "the networks that have all four rates.",
    section="§5.3",
    shown_in=("figure_5_b",),
    rule_set_after_runs=True,
    verdict="fails",
    evidence="On MNIST, another rate multiplies a two-layer network's loss by up to {max:.1f}.",
)
def _rate(runs: Runs) -> Finding:
    rule = partial(_barely_matters, "rate", RATE)
    return _on_both(tables.at_every(runs["table"], "rate"), rule)


@claims.add(
    id="5.f",
    statement="The gap between validation and training closes as Q grows. It is small from Q = 3 "
    "on CIFAR-10, and from Q = 10 on MNIST.",
    rule="In Table 5.2, the mean validation loss over the mean training loss exceeds 4/3 below "
    "Q = 1, and is under 4/3 in the named intervals. The text draws the line there for its own "
    "table. One seed must clear it by 10%. All four intervals need runs.",
    section="§5.5",
    shown_in=("table_5_2",),
    rule_set_after_runs=True,
    also_judge_printed=True,
    verdict="partly",
    evidence="It holds on MNIST. On CIFAR-10 the stack's ratio between Q = 3 and 10 is "
    "{max[sequential, Q from 3]:.2f}, which is above the bound but too near it to decide.",
)
def _gap(runs: Runs) -> Finding:
    def rule(found: pd.DataFrame) -> Iterable[Comparison]:
        if len(means := tables.intervals(found)) < (len(tables.Q_EDGES) - 1) * len(LAYOUTS):
            return
        closed_from = 3 if set(found["dataset"]) == {"cifar10"} else 10
        for row in means.query(f"q_lower == 0 or q_lower >= {closed_from}").itertuples():
            gap = geometric([row.val_loss / row.train_loss])
            compare = below if row.q_lower else above
            yield compare(f"{row.layout}, Q from {row.q_lower:g}", gap, SMALL_GAP, 1.1)

    return _on_both(runs["table"], rule)


@claims.add(
    id="5.g",
    statement="With one filter, the parallel layout is slightly better on MNIST and slightly worse "
    "on CIFAR-10.",
    rule="Over the depths from 2 to 32, the geometric mean of the parallel validation loss over "
    "the sequential one is on that side of 1.",
    section="§5.4.1",
    shown_in=("figure_5_3",),
    rule_set_after_runs=True,
    verdict="undecided",
    evidence="The ratio is {max[MNIST]:.2f} on MNIST and {max[CIFAR-10]:.2f} on CIFAR-10. Both "
    "lean against the claim, but over three seeds neither differs clearly from 1.",
)
def _one_filter(runs: Runs) -> Finding:
    def rule(found: pd.DataFrame) -> list[Comparison]:
        compare = above if set(found["dataset"]) == {"cifar10"} else below
        return [compare("parallel/sequential", _layout_ratio(found, "val_loss"), 1, MARGIN)]

    return _on_figures(runs, ["depth"], rule)


@claims.add(
    id="5.h",
    statement="The learning rate has only a marginal effect on the comparison of the layouts.",
    rule="At each other rate, the parallel validation loss over the sequential one is within 10% "
    "of that ratio at the rate 0.0001.",
    section="§5.3",
    shown_in=("figure_5_b",),
    rule_set_after_runs=True,
    verdict="undecided",
    evidence="On CIFAR-10 the other rates multiply that ratio by {min[CIFAR-10]:.2f} to "
    "{max[CIFAR-10]:.2f}, but on MNIST three seeds scatter too widely to decide.",
)
def _rate_and_layouts(runs: Runs) -> Finding:
    def rule(found: pd.DataFrame) -> Iterable[Comparison]:
        return _barely_matters("rate", RATE, tables.pairs(found))

    return _on_both(tables.at_every(runs["table"], "rate").query("depth > 1"), rule)


@claims.add(
    id="5.i",
    statement="The kernel's size makes no significant difference.",
    rule="Each other kernel changes the validation loss by less than 10%, as a geometric mean over "
    "the networks that have all six kernels.",
    section="§5.3",
    shown_in=("table_5_b",),
    rule_set_after_runs=True,
    verdict="fails",
    evidence="In our two-layer networks on MNIST, the smallest kernel multiplies the loss by "
    "{max[MNIST]:.1f} on average. Deeper ones are not run.",
)
def _kernel(runs: Runs) -> Finding:
    rule = partial(_barely_matters, "kernel", 16)
    return _on_both(tables.at_every(runs["table"], "kernel"), rule)


@claims.add(
    id="5.j",
    statement="After training, the terms that the parallel layout drops are small.",
    rule="With 16 layers of one filter, dropping them changes the validation logits by less than a "
    "quarter of their spread. One seed decides beyond a factor of 2.",
    section="§5.2",
    source=Source.OURS,
    shown_in=("figure_5_c",),
    verdict="fails",
    evidence="Dropping them changes the logits by {max[MNIST]} times their spread on MNIST, and by "
    "{max[CIFAR-10]} times on CIFAR-10.",
)
def _dropped(runs: Runs) -> Finding:
    def rule(found: pd.DataFrame) -> list[Comparison]:
        return [below("change of the logits", geometric(found["dropped"]), 0.25, margin=2)]

    stacks = runs["between"].reindex(columns=["coupling"])["coupling"] == 1
    return _on_both(runs["between"][stacks], rule)
