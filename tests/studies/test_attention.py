"""Chapter 3's grid, frames and rules."""

import pandas as pd
import pytest
from visible import experiment

from secondorder.runs.spec import Context
from secondorder.studies.attention import determination, grid, tables
from secondorder.studies.attention.claims import claims, printed
from secondorder.studies.study import Study


def finding(id, runs):
    return claims.find(id, runs)


def test_the_simulated_regression_has_the_closed_form_errors():
    rows = (
        determination.simulation()
        .query("panel == 'a' and q >= 2")
        .groupby("q")
        .mean(numeric_only=True)
    )
    q, p = rows.index.to_numpy(), determination.PARAMETERS
    assert rows["train"].to_numpy() == pytest.approx(1 - 1 / q, rel=0.03)
    assert rows["test"].to_numpy() == pytest.approx(1 + p / (q * p - p - 1), rel=0.03)


@pytest.mark.parametrize("id", ["3.c", "3.d", "3.e"])
def test_the_rules_find_the_printed_conclusions_in_the_published_points(id):
    assert finding(id, printed()).face_value == "holds"


def test_our_means_stand_beside_the_published_point_of_the_same_network():
    runs = pd.DataFrame({"seed": [0, 1], "test_loss": [1.0, 3.0]}).assign(
        key="k",
        dataset="mnist",
        heads=4,
        encoders=1,
        q=5,
        running_loss=1,
        train_loss=1,
        test_accuracy=1,
    )
    table = tables.beside_printed("mnist", runs).set_index(tables.SHAPE)
    assert table.loc[(4, 1), ["printed_test_loss", "test_loss"]].tolist() == [0.469, 2]
    assert len(table) == 7 and table["test_loss"].count() == 1


def invented(**given):
    """Frames for a grid, in which the test loss nears 1 as Q grows."""
    parts = Study("attention", {"scale": "book"} | given).grid
    parts["published"] = [grid.published_run("cifar100", *shape) for shape in grid.COMPARED]
    parts["revised"] = parts["revised, wider"] = []
    runs = pd.DataFrame(
        spec.fields() | {"q": spec.q, "part": part} for part in parts for spec in parts[part]
    )
    runs = runs.assign(test_accuracy=0.9, train_loss=1, running_loss=1, key="k")
    runs["test_loss"] = (1 + 0.001 * runs["seed"]) * (1 + 0.3 / runs["q"])
    found = {part: runs[runs["part"] == part].copy() for part in parts}
    return found | {"published": runs.head(0), "spare": found["published"]}


@pytest.mark.parametrize("epochs, verdict", [(99, "undecided"), (100, "holds")])
def test_only_runs_of_100_epochs_decide(epochs, verdict):
    runs = invented(epochs=epochs, seeds=3)
    assert finding("3.b", runs).verdict == verdict
    runs["networks"]["test_loss"] /= runs["networks"]["encoders"]
    assert finding("3.c", runs).verdict == verdict


def test_a_gap_below_q_1_counts_only_if_it_is_wider_than_elsewhere():
    runs = invented(seeds=3)
    runs["networks"]["test_loss"] = 2 + 0.001 * runs["networks"]["seed"]
    assert finding("3.b", runs).verdict == "fails"


def test_the_revised_settings_decide_the_exchange_and_the_table_shows_all():
    runs = invented()
    assert finding("3.c", runs).verdict == "fails"
    plain = runs["networks"]
    runs["revised"] = plain.assign(test_loss=plain["test_loss"] / plain["encoders"])
    runs["revised"]["running_loss"] = runs["revised"]["test_loss"]
    assert finding("3.c", runs).verdict == "holds"
    costs = tables.exchanges(runs).set_index(["runs", "data"])["test"].map(lambda e: e.value)
    assert (costs["revised"] / costs["plain"]).tolist() == pytest.approx([4] * 3, 0.01)
    assert costs[tables.PRINTED, "MNIST"] == pytest.approx(0.469 / 0.147)


def test_the_paper_scale_has_the_revised_settings_and_the_changelogs_step_undoes_them():
    def settings(**given):
        runs = Study("attention", {"scale": "paper"} | given).specs.values()
        return {(run.class_token, run.dropout, run.weight_decay) for run in runs}

    assert settings() == {(True, 0.1, 0.1)}
    assert settings(class_token="false", dropout="0", weight_decay="0.0001") == {(None,) * 3}


@pytest.mark.parametrize("training_loss, verdict", [(1, "fails"), (0.8, "undecided")])
def test_reduced_runs_that_overfit_do_not_judge_the_exchange(training_loss, verdict):
    runs = {part: rows.assign(running_loss=training_loss) for part, rows in invented().items()}
    assert finding("3.c", runs).verdict == verdict


@pytest.mark.parametrize(
    "with_heads, outcome", [(1.2, "holds"), (1.07, "undecided"), (0.9, "fails")]
)
def test_the_pair_at_the_published_size_decides_in_place_of_the_subset(with_heads, outcome):
    runs = {part: rows.assign(running_loss=0.5) for part, rows in invented().items()}
    losses = [with_heads, 1.0]
    runs["published"] = runs["spare"].assign(test_loss=losses, running_loss=losses)
    rows = [row for row in finding("3.c", runs).rows if "CIFAR-100" in row.part]
    assert [row.outcome for row in rows] == [outcome]
    rows = [row for row in finding("3.b", runs).rows if "Q > 4 on CIFAR-100" in row.part]
    assert [row.outcome for row in rows] == ["holds", "holds"]


def test_the_wider_networks_test_the_rule_of_thumb_too():
    runs = invented()
    runs["revised, wider"] = runs["wider"].assign(test_loss=1.5 * runs["wider"]["test_loss"])
    rows = finding("3.b", runs).rows
    assert {row.outcome for row in rows if "wider" in row.part[0]} == {"fails"}


def test_the_books_runs_have_about_the_published_ratios():
    for run in Study("attention", {"scale": "book"}).grid["networks"]:
        dataset = tables.STANDS_FOR.get(run.dataset, run.dataset)
        assert 2 / 3 < run.q / grid.published_run(dataset, run.heads, run.encoders).q < 3 / 2


def test_the_book_shows_what_is_shipped_and_other_seeds_ask_for_every_network(monkeypatch):
    given = {"scale": "book", "datasets": "cifar100"}
    asked = Study("attention", given | {"seeds": [5]}).specs
    full_size = grid.published_run("cifar100", heads=1, encoders=4).key
    monkeypatch.setattr(grid, "shipped_records", lambda _: {*asked, full_size})
    shown = Study("attention", given).specs
    assert len(asked) == 11 and len(shown) == 3 and full_size in shown


def test_a_variation_reaches_every_run_and_the_usual_rate_keeps_the_keys():
    varied = Study("attention", {"width": 12, "patch": 2, "rate": "1e-2"}).specs.values()
    assert {(run.width, run.patch, run.rate) for run in varied} == {(12, 2, 0.01)}
    assert not Study("attention", {"scale": "book", "rate": 0.001}).missing()
    with pytest.raises(ValueError, match="Valid values: 1, 2, 7, 14"):
        Study("attention", {"patch": 3})


def test_the_chapters_visible_run_is_the_studys():
    sizes = grid.settings((2000, 500, 10, 28, 7, 16, 50, 8))
    run = grid.TransformerRun(dataset="digits", heads=2, encoders=1, seed=0, **sizes)
    found = run.run(Context()).measurements
    seen = experiment("03_attention")["history"].iloc[-1].tolist()
    assert [found["running_loss"], found["test_loss"]] == pytest.approx(seen, rel=1e-3)
