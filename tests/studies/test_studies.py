"""Grids, parameters, and the shipped records against the printed tables."""

import gc
import subprocess
import sys

import numpy as np
import pandas as pd
import psutil
import pytest
from click.testing import CliRunner

from secondorder.cli import app
from secondorder.runs.record import make_record
from secondorder.runs.spec import Context
from secondorder.runs.sweep import sweep
from secondorder.studies import STUDIES, teachers, training
from secondorder.studies.parameters import ParameterError, Parameters
from secondorder.studies.study import MissingRecords, Study

CHANGES = {
    "kernel": 8,
    "patch": 4,
    "class_token": "false",
    "dropout": "0.2",
    "weight_decay": "0.01",
    "seeds": "[7]",
    "budget": "33",
    "epochs": "7",
    "depths": "3",
    "datasets": "mnist",
    "activation": "sigmoid",
    "width": "7",
    "examples": "50",
    "noise": "0.1",
    "methods": "lbfgs",
    "rate": "0.02",
    "start_scale": "0.7",
    "examples_per_input": "1.1",
    "parts": {"capacity": "table_1_2", "shallow": "ratio"},
    "sizes": {"precision": "1mio", "beyond": "A5", "capacity": "A", "svd": "A"},
}


@pytest.mark.parametrize(
    "name, value, parsed",
    [
        ("sizes", '["A", "b"]', ("A", "B")),
        ("sizes", "A,B", ("A", "B")),
        ("sizes", "C", ("C",)),
        ("seeds", 3, (0, 1, 2)),
        ("seeds", "[0, 4]", (0, 4)),
        ("budget", "1e3", 1000),
        ("fresh", "false", False),
        ("fresh", True, True),
        ("workers", "None", None),
    ],
)
def test_parameters_parse_as_papermill_passes_them(name, value, parsed):
    assert getattr(Study("capacity", {name: value}).parameters, name) == parsed


@pytest.mark.parametrize(
    "given, listed",
    [
        ({"seed": 1}, "sizes, seeds, budget"),
        ({"scale": "huge"}, "quick, book, paper"),
        ({"sizes": "[A, D]"}, "A, B, C"),
        ({"budget": 0}, "greater than or equal to 1"),
        ({"budget": True}, "valid integer"),
        ({"seeds": -1}, "a count"),
        ({"fresh": "maybe"}, "valid boolean"),
        ({"seeds": 100_000_000}, "from 1 to 1,000"),
        ({"seeds": "1e12"}, "from 1 to 1,000"),
        ({"seeds": "1,000"}, "ambiguous"),
        ({"budget": "1e12"}, "less than or equal to 10000000"),
    ],
)
def test_wrong_parameters_list_the_valid_ones(given, listed):
    with pytest.raises(ParameterError, match=listed):
        Study("capacity", given)


@pytest.mark.parametrize("name", STUDIES)
def test_every_parameter_of_a_study_changes_its_runs(name):
    base = Study(name, {"scale": "paper"})
    common = {*Parameters.names(), "data_dir", "pictures"}
    for parameter in set(base.parameters.names()) - common:
        value = CHANGES[parameter]
        value = value[name] if isinstance(value, dict) else value
        assert Study(name, {"scale": "paper", parameter: value}).specs.keys() != base.specs.keys()


@pytest.mark.parametrize("name, runs", [("attention", 120), ("shallow", 6912)])
def test_the_paper_scale_lists_the_published_runs(cli, name, runs):
    done = cli("run", name, "--scale", "paper", "--dry-run")
    assert f"{runs:,} runs" in done.stdout and "Estimated time" in done.stdout


@pytest.mark.parametrize(
    "conditions, runs",
    [
        (["rate=1e-3"], 6912 // 4),
        (["depth=1,32", "layout=Parallel"], 6912 // 6),
        (["depth=1, 32", "depth=32"], 6912 // 6),
    ],
)
def test_only_keeps_its_share_of_the_grid(conditions, runs):
    options = [word for condition in conditions for word in ("--only", condition)]
    done = CliRunner().invoke(app, ["run", "shallow", "--scale", "paper", "--dry-run", *options])
    assert f"{runs:,} runs" in done.stdout


@pytest.mark.parametrize("name", STUDIES)
def test_the_book_scale_is_all_recorded_and_fresh_ignores_that(name, tmp_path):
    given = {"scale": "book", "results_dir": tmp_path}
    assert not Study(name, given).missing()
    fresh = Study(name, given | {"fresh": True})
    assert len(fresh.missing()) == len(fresh.specs)


@pytest.mark.parametrize("name", ["precision", "shallow"])
def test_the_books_long_runs_are_published_ones_and_other_seeds_do_not_repeat_them(name):
    def first_seed(**given):
        return {spec for spec in Study(name, given).specs.values() if spec.seed == 0}

    added = first_seed(scale="book") - first_seed(scale="book", seeds=2)
    parts = {"parts": "depth,table,between,cg"} if name == "shallow" else {}
    assert added and added <= first_seed(scale="paper", **parts)


def test_only_takes_a_value_with_a_space_in_it():
    study = Study("precision", {"scale": "book"})
    study.narrow("part=small start")
    assert set(study.specs.values()) == set(study.grid["small start"])


def test_a_build_does_not_train_for_hours_by_surprise():
    with pytest.raises(MissingRecords, match="secondorder run precision --scale paper"):
        Study("precision", {"scale": "paper"}).refuse_surprises()


def test_two_workers_give_the_numbers_of_a_single_process():
    specs = [teachers.TeacherRun("A1", "A3", "cg", 60, seed) for seed in range(3)]
    specs += [teachers.TeacherRun("A1", "A3", "rmsprop", 60, seed) for seed in range(2)]
    here, there = [make_record(spec, Context()) for spec in reversed(specs)], []
    sweep(specs, there.append, Context(), workers=2)
    found = [{r["key"]: (r["measurements"], r["curve"]) for r in side} for side in (here, there)]
    assert len(found[0]) == 5 and found[0] == found[1]


def test_memory_levels_off_over_a_hundred_runs():
    used = []
    for seed in range(100):
        make_record(
            teachers.TeacherRun("A1", "A1", ("cg", "rmsprop")[seed % 2], 3, seed), Context()
        )
        if seed in (19, 99):
            gc.collect()
            used.append(psutil.Process().memory_info().rss)
    assert used[1] - used[0] < 12e6


def test_importing_the_package_and_the_command_loads_nothing_heavy():
    code = "import sys, secondorder.cli; print(*{m.split('.')[0] for m in sys.modules})"
    loaded = subprocess.check_output([sys.executable, "-c", code], text=True).split()
    assert not {"tensorflow", "keras", "dask", "papermill", "pandas"} & set(loaded)


def test_curves_keep_their_first_steps_and_their_end():
    thinned = training.thin(pd.DataFrame({"loss": np.arange(1000.0)}), 20, "loss")
    assert thinned["step"][:6] == list(range(6)) and thinned["loss"][-1] == 999
