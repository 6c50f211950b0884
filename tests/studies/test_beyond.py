"""Chapter 6: the peers solve the same problems as we do, and the tables count fairly."""

import time

import numpy as np
import pandas as pd
import pytest
from visible import experiment

import secondorder as so
from secondorder.runs.spec import Context
from secondorder.studies.beyond import jax_peers, runs, smooth, tables, tasks
from secondorder.studies.beyond.held_out import HeldOutRun
from secondorder.studies.beyond.timed import TimedRace
from secondorder.studies.study import Runs, Study


@pytest.fixture(autouse=True)
def jax_keeps_its_precision():
    before = jax_peers.jax.config.jax_enable_x64
    yield
    jax_peers.jax.config.update("jax_enable_x64", before)


def test_the_visible_experiment_is_the_studys_run(monkeypatch):
    whole = so.fit_residuals
    monkeypatch.setattr(so, "fit_residuals", lambda *given, **_: whole(*given, max_iterations=5))
    problem = smooth.problem("burgers", 0)
    shown, ours = experiment("06_beyond")["result"], problem.train(problem.build())
    np.testing.assert_allclose(shown.history["loss"], ours.history["loss"], rtol=1e-6)


@pytest.mark.parametrize("name", ["burgers", "helmholtz", "reaction"])
def test_an_exact_solution_satisfies_its_equation(name):
    problem, h = smooth.problem(name, 0), 1e-5
    inside = problem.x[:, 1] > h

    def difference(i, j=None):
        below, u, above = (problem.exact(x + k * h * np.eye(2)[i]) for k in (-1, 0, 1))
        return (above - below) / (2 * h) if j is None else (above - 2 * u + below) / h**2

    x, y = problem.x[inside], problem.y[inside, 0]
    np.testing.assert_allclose(problem.operator(problem.exact(x), difference), y, atol=1e-3)


def test_a_timed_race_counts_nothing_after_its_time_and_judges_new_points():
    race = TimedRace("franke", 0, 2, ("auto", "adam-ssbroyden"))
    outcome = race.run(Context())
    curves = pd.DataFrame(outcome.curve).groupby("method")
    assert (curves["seconds"].last() <= 2).all()
    for method, end in outcome.measurements["results"].items():
        assert end["error"] == curves["error"].last()[method] < curves["error"].first()[method]


@pytest.mark.parametrize("name", ["residual", "surface", "A3"])
def test_a_network_written_for_jax_is_the_keras_one(name):
    problem = tasks.problem(name, 0)
    model, rng = problem.build(), np.random.default_rng(0)
    model.set_weights([w + 0.1 * rng.normal(size=w.shape) for w in model.get_weights()])
    x = problem.x[:5].astype("float32")
    np.testing.assert_allclose(jax_peers.forward(name)(model.get_weights(), x), model(x), atol=1e-4)


@pytest.mark.parametrize(
    ("method", "name"), [("levenberg-marquardt", "pinn"), ("optax-lbfgs", "A1"), ("kfac", "A1")]
)
def test_a_peer_starts_from_our_loss_and_keeps_to_its_budget(method, name):
    if runs.missing_peers((method,)):
        pytest.skip("This peer needs the bench extra.")
    problem = tasks.problem(name, 0)
    steps = jax_peers.prepare(method, name, problem)
    history = jax_peers.history(steps, 200, 0, time.process_time)
    start = problem.train(problem.build(), method="cg", max_gradients=1).loss
    assert history["loss"][0] == pytest.approx(start, rel=1e-10)
    assert history["loss"].iloc[-1] < start / 100 and history["gradients"].max() <= 200


def test_a_race_counts_each_entrant_up_to_the_target_and_names_its_device(monkeypatch):
    race = runs.Race("A1", 0, 40, ("scipy-cg", "pcg", "scipy-lbfgs"))
    short, whole = (
        spec.run(Context()).measurements for spec in (race, runs.replace(race, whole=True))
    )
    for method in ("pcg", "scipy-lbfgs"):
        first, second = short["results"][method], whole["results"][method]
        assert first["reached"] and first["gradients"] == second["gradients"] < 40
        assert second["loss"] < first["loss"] <= short["target"]

    monkeypatch.setattr("tensorflow.config.get_visible_devices", lambda kind: ["a GPU"])
    assert [runs.device(method) for method in race.methods] == ["CPU", "GPU", "CPU"]


def test_misspelt_choices_are_refused():
    with pytest.raises(ValueError, match="residual"):
        runs.Race("resdual", 0, 40, ("pcg",))
    with pytest.raises(ValueError, match="digits"):
        HeldOutRun("digit", "pcg", 0, 0, 10)


def test_a_ratio_pairs_races_and_counts_a_seed_once():
    rows = [("B1", 0, 1, 2), ("B3", 0, 10, 80), ("B1", 1, 5, 20), ("B5", 1, 1000, None)]
    entries = pd.DataFrame(
        {"network": network, "seed": seed, "method": method, "seconds": seconds}
        for network, seed, *pair in rows
        for method, seconds in zip(("pcg", "kfac"), pair, strict=True)
        if seconds
    )
    found = tables.ratio(entries, "seconds", "kfac", "pcg")
    assert (found.value, found.n) == (pytest.approx(4), 2)


def test_losses_are_compared_when_the_first_entrant_ends():
    spec = runs.Race("pinn", 0, 40, ("plbfgs", "pcg"))
    curve = {"method": ["plbfgs"] * 2 + ["pcg"] * 2, "seconds": [0, 1, 0, 2]}
    record = {
        "key": spec.key,
        "spec": spec.fields(),
        "measurements": {},
        "provenance": {"cpu_seconds": 0},
        "curve": curve | {"loss": [1, 0.5, 1, 1e-4]},
    }
    found = tables.at_equal_seconds(Runs({"tasks": [spec]}, {spec.key: record}), "plbfgs", "pcg")
    assert found["loss"].tolist() == pytest.approx([0.5, 1e-2])


def test_validation_rows_choose_the_run_whatever_the_test_rows_say():
    real = pd.DataFrame(
        {"decay": [0, 0, 1], "best_validation": [3, 2, 1], "best_test": [4, 5, 6]}
        | {"final_loss": [7, 8, 0.1], "final_test": [9, 1, 1], "best_accuracy": 0.5}
        | {"dataset": "digits", "method": "adam", "seed": 0, "key": list("abc")}
    )
    row = tables.held_out_scores(real).iloc[0]
    assert row[["final_test", "stopped_test", "chosen_test"]].tolist() == pytest.approx([9, 5, 6])


@pytest.mark.parametrize("task", tasks.Task)
def test_a_start_does_not_depend_on_the_global_generator(task, monkeypatch):
    monkeypatch.setattr("random.seed", lambda seed: None)  # as if another thread drew from it
    build = tasks.problem(task, 0).build
    np.testing.assert_equal(build().get_weights(), build().get_weights())


def test_all_entrants_of_a_recorded_race_have_one_start():
    shipped = Study("beyond", {"scale": "book"}).run()
    curves = shipped.curves(pd.concat([shipped["races"], shipped["tasks"]]))
    starts = curves.query("step == 0").groupby("key")["loss"]
    np.testing.assert_allclose(starts.max(), starts.min(), rtol=1e-5)
