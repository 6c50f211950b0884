"""Chapter 3's claims."""

from collections.abc import Callable
from functools import partial

import pandas as pd

from secondorder.data.images import NAMES
from secondorder.report.stats import Estimate, geometric, mean, select
from secondorder.report.verdict import (
    Claims,
    Comparison,
    Finding,
    above,
    across,
    below,
    between,
    every,
    in_parts,
    not_run,
    undecided,
)
from secondorder.studies import published
from secondorder.studies.attention import determination
from secondorder.studies.attention.grid import FIXED, PUBLISHED
from secondorder.studies.attention.tables import (
    SHAPE,
    STANDS_FOR,
    by_start,
    compared_gap,
    exchange,
    networks,
)
from secondorder.studies.images import TOO_SHORT
from secondorder.studies.study import Runs

claims = Claims(published.attention)
CLOSE = 1.1  # a test loss up to this many times the training loss shows no overfitting
Rule = Callable[[pd.DataFrame], Finding]
TRAINING_LOSSES = {"the loss as trained": "running_loss", "the loss on plain images": "train_loss"}


def _on(runs: Runs, dataset: str, rule: Rule) -> Finding:
    """Apply a rule to one data set, if its networks were trained to the end and learned."""
    if (found := networks(runs, dataset)).empty:
        return not_run()
    if not found["long"].all():
        return undecided(TOO_SHORT)
    if not found["learned"].any():
        return undecided("No network learned.")
    return rule(found)


def _on_each(runs: Runs, rule: Rule, *datasets: str) -> Finding:
    parts = {NAMES[dataset]: _on(runs, dataset, rule) for dataset in datasets}
    return every([]) if networks(runs, *datasets).empty else in_parts(parts)


def _finding(runs: pd.DataFrame, tests: list[Comparison]) -> Finding:
    return every(tests, reduced=not runs["published"].all())


def _gaps(runs: pd.DataFrame, column: str, chosen: pd.Series) -> dict[str, Estimate]:
    """Each chosen network's test loss over its training loss."""
    gap = runs["test_loss"] / runs[column]
    return {
        f"test/training loss with h = {heads}, t = {encoders}": geometric(gap[group.index])
        for (heads, encoders), group in runs[chosen].groupby(SHAPE)
    }


@claims.add(
    id="3.a",
    statement="Eqs. 3.2 and 3.3 describe the training and the test error of a linear model.",
    rule="A simulated regression is within 5%: the training error from Q = 1.25, the test error "
    "from Q = 4 with one constant c.",
    section="§3.3",
    shown_in=("figure_3_1",),
    verdict="holds",
    evidence="The simulated errors are {min:.2f} to {max:.2f} times those of the formulas.",
)
def _formulas(runs: Runs) -> Finding:
    c, train, test = determination.fitted_constant(), [], []
    for q, rows in select(determination.simulation(), panel="a").groupby("q"):
        label = f"simulation/formula at Q = {q:g}"
        if q >= 1.25:
            train.append(between(label, mean(rows["train"] / (1 - 1 / q)), 0.95, 1.05))
        if q >= 4:
            test.append(between(label, mean(rows["test"] / (1 + c / q)), 0.95, 1.05))
    return in_parts({"Training": every(train), "Test": every(test)})


@claims.add(
    id="3.b",
    statement="With Q > 4 the test loss stays near the training loss. On CIFAR-100, a "
    "considerable gap opens below Q = 1.",
    rule="The test loss is at most 1.1 times the training loss for every network with Q > 4, and "
    "more than that for those with Q < 1. The text does not say whether its training loss is on "
    "augmented images, so both are tried. One seed must clear the bound by 30%.",
    section="§3.4.2, §3.5",
    shown_in=("figure_3_b", "figure_3_2", "figure_3_3", "figure_3_4"),
    rule_set_after_runs=True,
    also_judge_printed=True,
    verdict="partly",
    evidence="Our reduced runs have a gap below Q = 1, but they also have one above Q = 4.",
)
def _generalises(runs: Runs) -> Finding:
    def gap(found: pd.DataFrame, close: bool) -> Finding:
        chosen, test = (found["q"] > 4, below) if close else (found["q"] < 1, above)
        readings = {
            reading: _finding(
                found, [test(*gap, CLOSE, 1.3) for gap in _gaps(found, column, chosen).items()]
            )
            for reading, column in TRAINING_LOSSES.items()
        }
        return across(readings)

    def name(dataset: str) -> str:
        reduced = not networks(runs, dataset)["published"].all()
        return "a subset of " * reduced + NAMES[dataset]

    parts = {
        f"Q > 4 on {name(dataset)}": _on(runs, dataset, partial(gap, close=True))
        for dataset in PUBLISHED
        if len(networks(runs, dataset))
    }
    if len(runs["wider"]):
        wider = networks({"networks": runs["wider"]})
        parts[f"Q > 4 on {name('cub200')}, with wider networks"] = gap(wider, close=True)
    parts[f"Q < 1 on {name('cifar100')}"] = _on(runs, "cifar100", partial(gap, close=False))
    return in_parts(parts)


def _on_exchange(
    runs: Runs, tests: Callable[[str, Estimate], list[Comparison]], *names: str
) -> Finding:
    """Test the cost of the exchange on each data set, from every start that it has runs for.

    Reduced runs decide nothing if they overfit, since their few images may then be the cause.
    """

    def from_one_start(found: pd.DataFrame) -> Finding:
        finding = _finding(found, tests("the cost of the exchange", geometric(exchange(found))))
        if not finding.reduced or compared_gap(found) <= CLOSE:
            return finding
        return undecided("The networks overfit our few images.", finding.rows)

    def rule(found: pd.DataFrame) -> Finding:
        dataset = found["dataset"].replace(STANDS_FOR).iloc[0]
        starts = {name: from_one_start(group) for name, group in by_start(runs, dataset).items()}
        return across(starts) if len(starts) > 1 else from_one_start(found)

    return _on_each(runs, rule, *names)


@claims.add(
    id="3.c",
    statement="MNIST and CIFAR-100 need encoders more than heads.",
    rule="The test loss with h = 4, t = 1 exceeds 1.05 times that with h = 1, t = 4. The text "
    "does not give the starting weights, so those of today's Keras and of Keras 2.9 are tried. "
    "Reduced runs decide nothing if either network overfits by the measure of claim 3.b.",
    section="§3.4.1, §3.4.2",
    shown_in=("figure_3_2", "figure_3_3", "table_3_b"),
    rule_set_after_runs=True,
    also_judge_printed=True,
    verdict="undecided",
    evidence="MNIST favours encoders too narrowly for three seeds, and our CIFAR-100 overfits.",
)
def _encoders(runs: Runs) -> Finding:
    return _on_exchange(runs, lambda label, cost: [above(label, cost, 1.05)], "mnist", "cifar100")


@claims.add(
    id="3.d",
    statement="On CUB and Places365, heads and encoders are worth about the same.",
    rule="The test losses with h = 4, t = 1 and with h = 1, t = 4 are within 5%. The starts "
    "and the condition on overfitting are those of claim 3.c.",
    section="§3.4.3, §3.4.4",
    shown_in=("figure_3_4", "figure_3_5", "table_3_b"),
    rule_set_after_runs=True,
    also_judge_printed=True,
    verdict="undecided",
    evidence="Our reduced runs overfit their few images, which may be the cause of any difference.",
)
def _interchangeable(runs: Runs) -> Finding:
    return _on_exchange(
        runs, lambda label, cost: [between(label, cost, 0.95, 1.05)], "cub200", "places365"
    )


@claims.add(
    id="3.e",
    statement="On Places365 and ImageNet, the test loss is below the training loss.",
    rule="At every point, with the training loss as trained.",
    section="§3.4.4, §3.4.5",
    shown_in=("figure_3_5", "figure_3_6"),
    also_judge_printed=True,
)
def _easier_test(runs: Runs) -> Finding:
    def rule(found: pd.DataFrame) -> Finding:
        gaps = _gaps(found, "running_loss", found["q"] > 0)
        return _finding(found, [below(*gap, 1) for gap in gaps.items()])

    return _on_each(runs, rule, "places365", "imagenet")


@claims.add(
    id="3.f",
    statement="On ImageNet, the number of heads matters little.",
    rule="The range of the test loss over h is under half that over t.",
    section="§3.4.5",
    shown_in=("figure_3_6",),
    also_judge_printed=True,
)
def _heads(runs: Runs) -> Finding:
    def rule(found: pd.DataFrame) -> Finding:
        over_h, over_t = (
            select(found, **{fixed: FIXED})
            .groupby("seed")["test_loss"]
            .agg(lambda losses: losses.max() - losses.min())
            for fixed in ("encoders", "heads")
        )
        ratio = geometric(over_h / over_t)
        return _finding(found, [below("the range over h, over that over t,", ratio, 0.5)])

    return _on_each(runs, rule, "imagenet")
