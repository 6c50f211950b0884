"""Chapter 5's grid, frames and rules."""

import numpy as np
import pandas as pd
import pytest
import scipy.stats
from visible import experiment

from secondorder.models.residual import Residual
from secondorder.runs.spec import Context
from secondorder.studies import published, verify
from secondorder.studies.shallow import grid, prediction, reports, tables
from secondorder.studies.shallow.claims import claims, printed
from secondorder.studies.shallow.evidence import slope
from secondorder.studies.study import Study


def finding(id, runs):
    return claims.find(id, runs)


def test_a_diverged_run_is_counted_in_its_interval():
    runs = pd.DataFrame({"q": [0.5, 0.9, 1.0], "train_loss": [1.0, np.nan, 3.0]})
    runs = runs.assign(
        dataset="mnist",
        layout="parallel",
        key=["a", "b", "c"],
        val_loss=runs["train_loss"],
        val_accuracy=0.5,
        stop=["BUDGET", "DIVERGED", "BUDGET"],
    )
    found = tables.intervals(runs)[["q_lower", "train_loss", "runs", "diverged"]]
    assert found.to_numpy().tolist() == [[0, 1, 2, 1], [1, 3, 1, 0]]


def invented(loss, *grids):
    """Frames for the runs of these grids, with the losses that ``loss(run, column)`` makes up."""
    rows = {part: [] for part in grid.PARTS}
    for given in grids:
        for part, specs in Study("shallow", {"scale": "book"} | given).grid.items():
            rows[part] += [
                spec.fields()
                | {"key": spec.key, "q": spec.q, "stop": "BUDGET", "val_accuracy": 0.5}
                | {column: loss(spec, column) for column in tables.LOSSES}
                for spec in specs
            ]
    some = pd.DataFrame([row for part in rows.values() for row in part]).head(0)
    return {part: pd.DataFrame(found) if found else some for part, found in rows.items()}


def noise(run, size=0.01):
    return 1 + size * np.random.default_rng(int(run.key, 16)).normal()


QUARTER_TABLE = {"size": "quarter", "parts": "table"}
MNIST_DEPTH = {"parts": "depth", "datasets": "mnist"}


def test_short_runs_decide_no_claim():
    runs = invented(lambda run, _: run.depth * noise(run), {"size": "short", "seeds": 3})
    for claim in claims:
        assert finding(claim.id, runs).verdict == ("not run" if claim.id == "5.h" else "undecided")


@pytest.mark.parametrize("gain, verdict", [(1.2, "holds"), (1 + 1e-6, "fails"), (0.8, "fails")])
def test_an_interval_is_won_by_more_than_rounding(gain, verdict):
    def loss(run, column):
        return gain if (run.layout == "parallel") == (column == "train_loss") else 1.0

    found = finding("5.b", invented(loss, QUARTER_TABLE))
    assert (found.verdict, found.reduced) == (verdict, True)


def test_a_verdict_that_turns_on_the_rates_of_table_5_2_says_so():
    def loss(run, column):
        gap = run.q ** (-0.1 if run.rate == 1e-4 else 0.1)
        return noise(run) * (gap if column == "val_loss" else 1)

    runs = invented(loss, QUARTER_TABLE)
    assert finding("5.f", runs).verdict == "depends"


@pytest.mark.parametrize("power, verdict", [(0, "holds"), (0.5, "partly")])
def test_the_kernels_effect_is_told_from_that_of_the_filters(power, verdict):
    runs = invented(lambda run, _: noise(run) * run.filters * run.kernel**power, QUARTER_TABLE)
    found = finding("5.e", runs)
    assert found.verdict == verdict


@pytest.mark.parametrize("faithful, verdict", [(True, "holds"), (False, "undecided")])
def test_a_scale_model_that_mispredicts_figure_5_3_decides_no_trend(faithful, verdict):
    def loss(run, _):
        return noise(run) * run.depth ** (1 if faithful or run.side else -1)

    models = {"size": "quarter", "seeds": 3, "parts": "depth,ratio"}
    runs = invented(loss, MNIST_DEPTH | {"size": "published"}, models)
    assert finding("5.d", runs).verdict == verdict
    assert finding("5.h", runs).verdict == ("holds" if faithful else "partly")


def test_a_scale_model_that_is_too_noisy_to_refute_decides_nothing():
    def loss(run, _):
        disagrees = run.side and run.seed == 2 and run.filters == 1 and run.depth < 32
        return noise(run) * (32 / run.depth if disagrees else run.depth)

    models = {"size": "quarter", "seeds": 3, "parts": "depth,ratio"}
    runs = invented(loss, MNIST_DEPTH | {"size": "published"}, models)
    found = finding("5.d", runs)
    assert found.verdict == "undecided" and "misses the trends" in str(found.rows)


def test_a_scale_model_is_compared_with_the_full_size_at_each_rate():
    def loss(run, _):
        full = (1.01 if run.layout == "parallel" else 1) / run.depth
        if not run.side:
            return full
        return {1e-4: 1 / full, 4e-4: 3 * full, 16e-4: full * 2 ** (run.layout == "parallel")}[
            run.rate
        ]

    models = {"size": "quarter", "parts": "depth,rates"}
    runs = invented(loss, MNIST_DEPTH | {"size": "published"}, models)
    shown, numbers = prediction.table_5_c(runs)
    assert shown["", "data"].tolist() == ["MNIST"] * 3  # CIFAR-10 has no full-size runs here
    found = numbers.set_index(["rate", "measure"])["value"]
    assert found[1e-4][["train_loss", "val_loss"]].tolist() == pytest.approx([-1, -1])
    assert found[4e-4][["val_loss", "level", "layouts"]].tolist() == pytest.approx([1, 3, 1])
    assert found[16e-4][["level", "layouts"]].tolist() == pytest.approx([2**0.5, 2])


@pytest.mark.parametrize(
    "ratio, reading", [(0.9, "**agrees**"), (1.1, "**differs**"), (1.001, "is **a tie**")]
)
def test_each_report_of_the_dissertation_stands_beside_our_number(ratio, reading):
    grid = {"size": "quarter", "parts": "ratio", "datasets": "mnist"}
    runs = invented(lambda run, _: ratio if run.layout == "parallel" else 1, grid)
    line = reports.beside_ours("ratio", runs["ratio"]).splitlines()[-1]
    assert "validates better" in line
    assert line.endswith(f"(MNIST, quarter-size model), which {reading}.")


def test_the_readings_of_table_5_2_stand_beside_the_printed_ones():
    def loss(run, column):
        overfits = run.q < 1 and run.rate == 1e-4 and column == "val_loss"
        return (4 if overfits else 1) * (1 + (run.layout == "parallel"))

    runs = invented(loss, QUARTER_TABLE | {"datasets": "cifar10"})["table"]
    rows = [
        "| CIFAR-10 | printed | 4 | 3 | 8.02 to 1.04 |",
        "| CIFAR-10 | ours at 0.0001 | 4 | 0 | 4.00 to 1.00 |",
        "| CIFAR-10 | ours at all rates | 4 | 0 | 1.75 to 1.00 |",
    ]
    assert reports.beside_our_table(runs).splitlines()[-3:] == rows
    assert reports.beside_our_table(runs.query("rate == 1e-4")).splitlines()[-2:] == rows[:2]


def test_the_full_size_pair_stands_beside_the_table_at_each_rate():
    grids = QUARTER_TABLE | {"datasets": "mnist"}, MNIST_DEPTH | {"size": "published"}
    control = {"size": "published", "parts": "rates", "datasets": "mnist"}
    models = MNIST_DEPTH | {"size": "quarter", "parts": "depth,rates"}

    def loss(run, _):
        return run.rate * (3 if run.side else 2) / (run.depth if run.filters == 1 else 1)

    runs = invented(loss, *grids, control, models)
    drawn = tables.losses_by_rate(tables.at_several_rates(runs))
    assert drawn.groupby("size").size().to_dict() == {"published": 16, "quarter": 16}
    pair = drawn.query("size == 'published'")
    assert pair["loss"].tolist() == pytest.approx(pair["rate"].tolist())
    # The pair's other rates are not what the scale models are to predict.
    found = prediction.table_5_c(runs)[1].set_index(["rate", "measure"])["value"]
    assert found[1e-4][["val_loss", "level"]].tolist() == pytest.approx([1, 1.5])


@pytest.mark.parametrize("given", [{"size": "short"}, {"size": "quarter", "parts": "depth,rates"}])
def test_short_runs_and_faster_models_are_no_test_of_the_published_rates(given):
    assert tables.at_several_rates(invented(lambda *_: 1.0, given)).empty


def test_a_slope_has_the_interval_of_scipys_regression():
    x, y = np.random.default_rng(0).normal(size=(2, 9))
    found, line = slope(pd.Series(y), pd.Series(x)), scipy.stats.linregress(x, y)
    assert found.value == pytest.approx(line.slope)
    assert found.high - found.value == pytest.approx(scipy.stats.t.ppf(0.975, 7) * line.stderr)


@pytest.mark.parametrize("size", ["quarter", "half"])
def test_a_scale_model_keeps_the_published_steps_and_ratio(size):
    full, model = (
        Study("shallow", {"scale": "book", "size": s, "parts": "filters"}).grid["filters"]
        for s in ("published", size)
    )
    for a, b in zip(full, model, strict=True):
        assert 100 * len(b.batches(0)) == {"mnist": 11_800, "cifar10": 9800}[a.dataset]
        assert b.q == pytest.approx(a.q, rel=0.05) and (b.rate, b.epochs) == (1e-4, 100)


def test_the_sample_of_table_5_2_fills_every_interval_with_deep_pairs():
    runs = invented(lambda *_: 1.0, QUARTER_TABLE)["table"]
    networks = tables.with_intervals(runs).query("layout == 'parallel' and rate == 1e-4")
    depths = networks.groupby(["dataset", "q_lower"])["depth"]
    assert depths.size().tolist() == [6] * 8 and (depths.median() > 1).all()


def test_the_book_takes_up_a_panel_once_all_its_runs_are_shipped(monkeypatch):
    panel = {"scale": "book", "parts": "ratio", "datasets": "mnist"}
    short, long = (list(Study("shallow", panel | {"size": s}).specs) for s in ("short", "half"))
    for shipped, expected in ((long[1:], short), (long, long)):
        monkeypatch.setattr(grid, "shipped_keys", lambda _, keys=shipped: set(keys))
        assert list(Study("shallow", panel).specs) == expected
    assert list(Study("shallow", panel | {"seeds": 1}).specs) == short


def test_the_book_takes_up_the_table_at_the_rate_of_the_figures_first(monkeypatch):
    panel = {"scale": "book", "parts": "table", "datasets": "mnist"}
    whole = Study("shallow", panel | {"size": "quarter"}).specs
    usual = [key for key, run in whole.items() if run.rate == 1e-4]
    other = next(key for key in whole if key not in usual)
    for shipped, expected in ((whole.keys() - {other}, usual), (whole, list(whole))):
        monkeypatch.setattr(grid, "shipped_keys", lambda _, keys=shipped: set(keys))
        assert list(Study("shallow", panel).specs) == expected


@pytest.mark.parametrize(
    "id, verdict", [("5.b", "undecided"), ("5.e", "partly"), ("5.f", "partly")]
)
def test_one_rate_does_not_speak_for_all_four(id, verdict):
    def loss(run, column):
        worse = (run.layout == "parallel") == (column == "train_loss")
        return noise(run) * (1 + worse / 5) * (run.q**-0.02 if column == "val_loss" else 1)

    runs = invented(loss, QUARTER_TABLE)
    assert finding(id, runs).verdict == "holds"
    runs["table"] = runs["table"].query("dataset == 'mnist' or rate == 1e-4")
    found = finding(id, runs)
    assert found.verdict == verdict and "have not all been run" in str(found.rows)


def test_the_short_runs_keep_their_records():
    assert not Study("shallow", {"scale": "book", "size": "short"}).missing()


def test_a_variation_reaches_every_run_and_its_key():
    given = {"scale": "book", "size": "quarter"}
    varied = Study("shallow", given | {"kernel": 8, "activation": "Sigmoid", "rate": "1e-3"})
    settings = {(run.kernel, run.activation, run.rate) for run in varied.specs.values()}
    assert settings == {(2, "sigmoid", 1e-3)}
    assert not varied.specs.keys() & Study("shallow", given | {"parts": "depth"}).specs.keys()


@pytest.mark.parametrize(
    "given, message",
    [
        ({"kernel": 33}, "less than or equal to 32"),
        ({"kernel": 6, "size": "quarter"}, "multiple of 4"),
        ({"rate": 0.1, "parts": "table"}, "varies kernel, activation and rate itself"),
        ({"size": "half", "parts": "cg"}, "one size only"),
        ({"parts": "rates"}, "needs the size quarter, half or published"),
        ({"parts": "rates", "size": "half", "rate": 0.1}, "sets rate itself"),
        ({"size": "half", "scale": "quick"}, "needs the book scale"),
    ],
)
def test_parameters_that_do_not_go_together_are_refused(given, message):
    with pytest.raises(ValueError, match=message):
        Study("shallow", {"scale": "book"} | given)


def test_the_chapters_visible_run_is_the_studys():
    histories = experiment("05_shallow")["histories"]
    sizes = {"examples": 3750, "test_examples": 1000, "side": 8, "batch": 32, "epochs": 3}
    network = {"depth": 4, "filters": 4, "kernel": 4, "activation": "relu"}
    for layout, history in histories.items():
        run = grid.ResidualRun(
            dataset="digits", layout=layout, rate=1e-4, seed=0, **sizes | network
        )
        found = run.run(Context()).measurements
        ours = [found["running_loss"], found["val_loss"]]
        assert ours == pytest.approx(history.iloc[-1].tolist(), rel=2e-3)


@pytest.mark.parametrize("dataset, steps", [("mnist", 1), ("cifar10", 5)])
def test_verify_checks_image_cg_as_far_as_it_repeats(dataset, steps):
    study = Study("shallow", {"scale": "book"})
    spec = next(
        s for s in study.specs.values() if s.verification_group == f"cg, parallel, {dataset}"
    )
    assert spec.shortened().max_steps == steps
    record = study.shipped[spec.key]
    start = {name: values[: steps + 1] for name, values in record["curve"].items()}
    assert verify.compare("shallow", spec, record, record | {"curve": start}).status == "ok"
    start["loss"][-1] *= 1.02
    assert verify.compare("shallow", spec, record, record | {"curve": start}).status == "FAILED"


@pytest.mark.parametrize("id", ["5.b", "5.f"])
def test_the_rules_find_the_printed_conclusions_in_table_5_2(id):
    assert finding(id, printed()).face_value == "holds"


@pytest.mark.parametrize("name", ["layout", "activation", "dataset", "method"])
def test_a_misspelt_choice_is_refused(name):
    fields = next(iter(Study("shallow", {}).specs.values())).fields()
    with pytest.raises(ValueError, match=name):
        grid.ResidualRun(**fields | {name: fields[name] + "x"})


def test_table_5_2_keeps_its_printed_rows_with_and_without_runs():
    runs = Study("shallow", {"scale": "book"}).run()["table"]
    for some in (runs, runs.head(0)):
        table = tables.intervals_beside_printed(some)
        assert sorted(table["printed_val_loss"]) == sorted(published.shallow()["val_loss"])
        assert table["val_loss"].notna().sum() == (16 if len(some) else 0)


def test_layouts_are_compared_seed_by_seed():
    runs = pd.DataFrame(
        {"layout": layout, "seed": seed, "train_loss": loss * 2**seed, "val_loss": 3.0}
        for layout, loss in (("sequential", 1.0), ("parallel", 5.0))
        for seed in range(3)
    ).assign(dataset="mnist", method="cg", val_accuracy=0.5, key="k")
    ratio = tables.layout_ratios(runs)["mnist", "cg", "training"]
    assert [ratio.low, ratio.high] == pytest.approx([5, 5])
    assert tables.method_means(runs)["train_loss"].tolist() == pytest.approx([2, 10])


def test_rounding_does_not_move_the_quick_runs_that_the_notebook_stores(monkeypatch):
    runs = grid.grid(grid.Parameters(scale="quick"))["depth"]
    run = next(run for run in runs if (run.layout, run.depth) == ("sequential", 2))
    start, losses = run.network.start(run.seed), []
    for nudge in 1 + 3e-7 * np.arange(16):
        monkeypatch.setattr(Residual, "start", lambda *_, by=nudge: [by * w for w in start])
        losses.append(run.run(Context()).measurements["val_loss"])
    assert max(losses) / min(losses) < 1.003
