"""Chapter 5's grid, frames and rules."""

import numpy as np
import pandas as pd
import pytest
from visible import experiment

from secondorder.models.residual import Residual
from secondorder.runs.spec import Context
from secondorder.studies import published, verify
from secondorder.studies.learners import EngineLearner, KerasLearner
from secondorder.studies.shallow import grid, tables
from secondorder.studies.shallow.claims import claims, printed
from secondorder.studies.study import Study


def test_a_diverged_run_is_counted_in_its_interval():
    runs = pd.DataFrame({"q": [0.5, 0.9, 1.0], "train_loss": [1.0, np.nan, 3.0]})
    runs = runs.assign(
        dataset="mnist",
        layout="parallel",
        key=["a", "b", "c"],
        val_loss=runs["train_loss"],
        val_accuracy=0.5,
        seed=0,
        stop=["BUDGET", "DIVERGED", "BUDGET"],
    )
    found = tables.intervals(runs)[["q_lower", "train_loss", "runs", "diverged"]]
    assert found.to_numpy().tolist() == [[0, 1, 2, 1], [1, 3, 1, 0]]


def invented(loss, **given):
    """Frames for a grid at the published size, with the losses that ``loss`` makes up."""
    parts = grid.grid(grid.Parameters.parse({"scale": "paper"} | given))
    runs = pd.DataFrame(
        run.fields()
        | {"part": part, "key": "k", "q": run.q, "stop": "BUDGET", "val_accuracy": 0.5}
        | {column: loss(run, column) * (1 + 0.001 * run.seed) for column in tables.LOSSES}
        for part, specs in parts.items()
        for run in specs
    )
    return {part: runs[runs["part"] == part] for part in parts}


def verdict(id, runs):
    return claims.find(id, runs).verdict


@pytest.mark.parametrize(
    "factor, given, expected",
    [
        (1.02, {"seeds": 3}, "holds"),
        (1.02, {}, "undecided"),
        (1.2, {"seeds": 3}, "fails"),
        (1.5, {}, "fails"),
        (1.5, {"epochs": 99}, "undecided"),
        (1.5, {"examples": 49_999}, "undecided"),
    ],
)
def test_a_tie_needs_seeds_and_only_the_published_size_decides(factor, given, expected):
    def loss(run, _):
        return run.depth * (factor if run.layout == "parallel" else 1)

    assert verdict("5.a", invented(loss, parts="depth,filters,ratio", **given)) == expected


@pytest.mark.parametrize("power, expected", [(1, "holds"), (-1, "fails")])
def test_the_rules_on_the_wide_networks_follow_their_losses(power, expected):
    def loss(run, column):
        overfits = (run.dataset, run.depth, column) == ("cifar10", 16, "val_loss")
        trend = run.filters**0.3 if overfits else 1 / run.filters
        return (trend * (2 if run.layout == "parallel" else 1)) ** power

    runs = invented(loss, parts="filters,ratio")
    assert [verdict(id, runs) for id in ("5.b", "5.c", "5.d")] == [expected] * 3


def test_a_figure_with_a_missing_run_decides_nothing():
    runs = invented(lambda run, _: run.depth, parts="ratio")
    runs["ratio"] = runs["ratio"].query("depth > 1 or layout == 'parallel'")
    assert verdict("5.d", runs) == "not run"


@pytest.mark.parametrize("most, expected", [(4, "not run"), (8, "fails"), (32, "fails")])
def test_the_tie_does_not_wait_for_networks_that_its_rule_leaves_out(most, expected):
    runs = invented(lambda run, _: 1 + (run.layout == "parallel"), parts="filters")
    runs["filters"] = runs["filters"].query("filters <= @most")
    assert verdict("5.a", runs) == expected


def test_the_rate_the_kernel_and_the_layouts_are_judged_apart():
    runs = invented(lambda run, _: run.rate * (2 if run.layout == "parallel" else 1), parts="table")
    runs["table"] = pd.concat(runs["table"].assign(seed=seed) for seed in range(3))
    assert [verdict(id, runs) for id in ("5.e", "5.h", "5.i")] == ["fails", "holds", "holds"]


def test_the_rule_finds_the_printed_conclusion_in_table_5_2():
    assert claims.find("5.f", printed()).face_value == "holds"


def test_the_book_shows_what_is_shipped_and_the_table_has_every_published_run_among_it(monkeypatch):
    wanted = grid.grid(grid.Parameters(scale="paper", parts=("ratio",)))["ratio"][:3]
    monkeypatch.setattr(grid, "shipped_records", lambda _: {run.key for run in wanted})
    shown = grid.grid(grid.Parameters(scale="book"))
    assert shown["ratio"] == wanted and set(shown["table"]) == set(wanted) and not shown["depth"]


def test_the_coverage_counts_the_runs_at_each_value():
    runs = invented(lambda *_: 1, parts="depth")["depth"].query("seed == 0")
    counted = tables.coverage(runs).set_index("setting")["values (our runs)"]
    assert counted[["depth", "activation"]].tolist() == [
        "1 (4), 2 (4), 4 (4), 8 (4), 16 (4), 32 (4)",
        "relu (24), sigmoid (0)",
    ]


def test_a_variation_reaches_every_run_and_its_key():
    given = {"scale": "book", "examples": 600}
    varied = Study("shallow", given | {"kernel": 8, "activation": "Sigmoid", "rate": "1e-3"})
    settings = {(r.examples, r.kernel, r.activation, r.rate) for r in varied.specs.values()}
    assert settings == {(600, 8, "sigmoid", 1e-3)}
    assert not varied.specs.keys() & Study("shallow", given).specs.keys()


@pytest.mark.parametrize(
    "given, message",
    [
        ({"kernel": 33}, "less than or equal to 32"),
        ({"rate": 0.1, "parts": "table"}, "varies kernel, activation and rate itself"),
        ({"examples": 55_000}, "at most 50,000 on cifar10"),
    ],
)
def test_parameters_that_do_not_go_together_are_refused(given, message):
    with pytest.raises(ValueError, match=message):
        Study("shallow", {"scale": "book"} | given)


def test_a_stored_run_of_a_scaled_down_network_keeps_its_key():
    stored = {
        "dataset": "cifar10",
        "examples": 3125,
        "test_examples": 10000,
        "batch": 32,
        "epochs": 100,
        "seed": 0,
        "layout": "sequential",
        "depth": 16,
        "filters": 32,
        "kernel": 4,
        "activation": "relu",
        "rate": 0.0001,
        "method": "rmsprop",
        "side": 8,
    }
    assert grid.ResidualRun(**stored).key == "c9b71cdd733bbb20"


@pytest.mark.parametrize("kernel, kind", [(16, EngineLearner), (18, KerasLearner)])
def test_the_engine_trains_every_network_that_it_serves(kernel, kind, monkeypatch):
    monkeypatch.setattr("secondorder.studies.shallow.runs.device", lambda: "CPU")
    run = Study("shallow", {"kernel": kernel}).grid["depth"][0]
    assert isinstance(run.learner(run.load(Context()).train, Context()), kind)


def test_the_dropped_terms_are_those_of_the_keras_models():
    given = {"parts": "between", "rate": 1e-30, "epochs": 1}  # the weights stay at their start
    run = Study("shallow", given).grid["between"][1]
    found, test = run.run(Context()).measurements, run.load(Context()).test
    logits = []
    for layout in ("sequential", "parallel"):
        model = Residual(layout, 2, 1, 16, "sigmoid").build()
        model.set_weights(run.network.start(run.seed))
        raw = model(np.float32(test.pictures / 255)).numpy()
        logits.append(raw - raw.mean(1, keepdims=True))
    wanted = np.linalg.norm(logits[0] - logits[1]) / np.linalg.norm(logits[0])
    assert found["dropped"] == pytest.approx(wanted, rel=1e-3) and wanted > 0.01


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


@pytest.mark.parametrize("name", ["layout", "activation", "dataset", "method"])
def test_a_misspelt_choice_is_refused(name):
    fields = next(iter(Study("shallow", {}).specs.values())).fields()
    with pytest.raises(ValueError, match=name):
        grid.ResidualRun(**fields | {name: fields[name] + "x"})


def test_table_5_2_keeps_its_printed_rows_with_and_without_runs():
    runs = invented(lambda *_: 1, parts="filters")["filters"]
    for some in (runs, runs.head(0)):
        table = tables.table_5_2(some)
        assert sorted(table["printed_val_loss"]) == sorted(published.shallow()["val_loss"])
        assert table["runs"].sum() == len(some)


def test_further_seeds_of_a_few_networks_do_not_tilt_table_5_2():
    runs = invented(lambda run, _: run.depth, parts="depth", seeds=3)["depth"]
    for chosen, count in ((runs, 18), (runs.query("seed == 0 or depth == 2"), 6)):
        means = tables.intervals(chosen)
        assert means["val_loss"].tolist() == pytest.approx([63 / 6] * 4, rel=0.002)
        assert set(means["runs"]) == {count}


def test_each_data_set_keeps_the_seeds_that_all_its_networks_have():
    runs = invented(lambda *_: 1, parts="ratio", seeds=2)["ratio"]
    kept = tables.common_seeds(runs.query("seed == 0 or depth == 32 or dataset == 'mnist'"))
    assert kept.groupby("dataset")["seed"].agg(set).to_dict() == {"cifar10": {0}, "mnist": {0, 1}}


def test_the_table_of_kernels_averages_the_layouts_and_keeps_the_networks_apart():
    def loss(run, _):
        return run.kernel * run.depth * (4 if run.layout == "parallel" else 1)

    table = tables.kernels(invented(loss, parts="table")["table"].query("filters == 1"))
    assert len(table) == 2 * 6 * 2 * 4
    wanted = 2 * np.outer(table["layers"], grid.TABLE["kernel"])
    assert table.filter(like="×").to_numpy() == pytest.approx(wanted)


def test_layouts_are_compared_seed_by_seed():
    runs = pd.DataFrame(
        {"layout": layout, "seed": seed, "train_loss": loss * 2**seed, "val_loss": 3.0}
        for layout, loss in (("sequential", 1.0), ("parallel", 5.0))
        for seed in range(3)
    ).assign(dataset="mnist", method="cg", val_accuracy=0.5, key="k")
    ratio = tables.layout_ratios(runs)["training"].item()
    assert [ratio.low, ratio.high] == pytest.approx([5, 5])
