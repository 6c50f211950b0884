"""Chapter 3's claims."""

from collections.abc import Callable

import pandas as pd

from secondorder.data.images import NAMES
from secondorder.report.stats import Estimate, geometric, mean, select
from secondorder.report.verdict import (
    Claims,
    Comparison,
    Finding,
    above,
    below,
    between,
    every,
    in_parts,
    not_run,
    undecided,
)
from secondorder.studies import published
from secondorder.studies.attention import determination
from secondorder.studies.attention.grid import CONTROLS, FIXED, PUBLISHED
from secondorder.studies.attention.tables import (
    SHAPE,
    Frames,
    compared_gap,
    exchange,
    networks,
)
from secondorder.studies.study import Runs


def printed() -> dict[str, pd.DataFrame]:
    """The published points, without our controls."""
    points = published.attention()
    return {"networks": points} | dict.fromkeys(CONTROLS, points.head(0))


claims = Claims(printed)
CLOSE = 1.1  # a test loss up to this many times the training loss shows no overfitting
Rule = Callable[[pd.DataFrame], Finding]
# The factors by which one seed must clear a bound. On our CIFAR-100, seeds stray by up to 2%.
MARGIN, FULL_SIZE_MARGIN = 1.3, 1.05


def _on(runs: Frames, dataset: str, rule: Rule) -> Finding:
    """Apply a rule to one data set, if its networks were trained to the end and learned."""
    if (found := networks(runs, dataset)).empty:
        return not_run()
    if not found["long"].all():
        return undecided("The runs are too short to decide it.")
    if not found["learned"].any():
        return undecided("No network learned.")
    return rule(found)


def _on_each(runs: Runs, rule: Rule, *datasets: str) -> Finding:
    parts = {NAMES[dataset]: _on(runs, dataset, rule) for dataset in datasets}
    return every([]) if networks(runs, *datasets).empty else in_parts(parts)


def _finding(runs: pd.DataFrame, tests: list[Comparison]) -> Finding:
    return every(tests, reduced=not runs["published"].all())


def _deciding(runs: Runs, dataset: str) -> Frames:
    """The runs nearest to the author's that have both compared networks."""
    for part in ("published", "revised"):
        found = networks({"networks": runs[part]}, dataset)
        if len(exchange(found)):
            return {"networks": found}
    return runs


def _margin(runs: pd.DataFrame) -> float:
    return FULL_SIZE_MARGIN if runs["published"].all() else MARGIN


def _gaps(runs: pd.DataFrame) -> dict[str, Estimate]:
    """Each network's test loss over its loss as trained."""
    return {
        f"test/training, h = {h}, t = {t}": geometric(group["test_loss"] / group["running_loss"])
        for (h, t), group in runs.groupby(SHAPE)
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
    rule="The test loss is at most 1.1 times the loss as trained for every network with Q > 4. "
    "Below Q = 1 that ratio exceeds all those above Q = 4. Only the loss on augmented images can "
    "lie above the test loss, as the published one often does. One seed must clear a bound by 30%, "
    "or by 5% at the published size. For Q > 4, the revised settings decide if they have runs.",
    section="§3.4.2, §3.5",
    shown_in=("figure_3_b", "figure_3_2", "figure_3_3", "figure_3_4"),
    rule_set_after_runs=True,
    also_judge_printed=True,
    verdict="partly",
    evidence="Q > 4 is enough on our digits, but with wider networks on our birds the test loss "
    "reaches {max[Q > 4 on birds, with wider networks]:.2f} times the training loss.",
)
def _generalises(runs: Runs) -> Finding:
    def closed(found: pd.DataFrame) -> Finding:
        gaps = _gaps(found.query("q > 4")).items()
        return _finding(found, [below(*gap, CLOSE, _margin(found)) for gap in gaps])

    def opens(found: pd.DataFrame) -> Finding:
        usual = max((gap.value for gap in _gaps(found.query("q > 4")).values()), default=CLOSE)
        gaps = _gaps(found.query("q < 1")).items()
        return _finding(found, [above(*gap, usual, _margin(found)) for gap in gaps])

    parts = {
        f"Q > 4 on {NAMES[dataset]}": _on(_deciding(runs, dataset), dataset, closed)
        for dataset in PUBLISHED
        if len(networks(runs, dataset))
    }
    if len(wider := runs["revised, wider"]):
        parts["Q > 4 on birds, with wider networks"] = closed(networks({"networks": wider}))
    return in_parts(parts | {"Q < 1 on CIFAR-100": _on(runs, "cifar100", opens)})


def _on_exchange(runs: Runs, compare: Callable[..., Comparison], *names: str) -> Finding:
    """Compare four heads with four encoders on each data set.

    Reduced runs decide nothing if they overfit, since their few images may then be the cause.
    """

    def rule(found: pd.DataFrame) -> Finding:
        ratio = geometric(exchange(found))
        finding = _finding(found, [compare("heads/encoders", ratio, 1.05, _margin(found))])
        if not finding.reduced or compared_gap(found) <= CLOSE:
            return finding
        return undecided("The networks overfit our few images.", finding.rows)

    return in_parts({NAMES[name]: _on(_deciding(runs, name), name, rule) for name in names})


@claims.add(
    id="3.c",
    statement="MNIST and CIFAR-100 need encoders more than heads.",
    rule="The test loss with h = 4, t = 1 exceeds 1.05 times that with h = 1, t = 4, under the "
    "revised settings if they have runs. Reduced runs decide nothing if either network overfits "
    "by the measure of claim 3.b.",
    section="§3.4.1, §3.4.2",
    shown_in=("figure_3_2", "figure_3_3", "table_3_c"),
    rule_set_after_runs=True,
    also_judge_printed=True,
    verdict="holds",
    evidence="Four heads reach {max[MNIST]:.2f} times the loss of four encoders on our digits, and "
    "{max[CIFAR-100]:.2f} times on CIFAR-100 at the published size.",
)
def _encoders(runs: Runs) -> Finding:
    return _on_exchange(runs, above, "mnist", "cifar100")


@claims.add(
    id="3.d",
    statement="On CUB and Places365, heads are as powerful as encoders.",
    rule="The test loss with h = 4, t = 1 is under 1.05 times that with h = 1, t = 4. The settings "
    "and the condition on overfitting are those of claim 3.c.",
    section="§3.4.3, §3.4.4",
    shown_in=("figure_3_4", "figure_3_5", "table_3_c"),
    rule_set_after_runs=True,
    also_judge_printed=True,
    verdict="partly",
    evidence="On birds, four heads reach {max:.2f} times the loss of four encoders, and Places365 "
    "is not run.",
)
def _heads_suffice(runs: Runs) -> Finding:
    return _on_exchange(runs, below, "cub200", "places365")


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
        return _finding(found, [below(*gap, 1, _margin(found)) for gap in _gaps(found).items()])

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
        return _finding(found, [below("range over h/range over t", ratio, 0.5, MARGIN)])

    return _on_each(runs, rule, "imagenet")
