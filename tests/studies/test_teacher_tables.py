"""The frames of the primer and of Chapters 1, 2 and 4, against the raw records and the print."""

import functools
import json

import numpy as np
import pytest
from scipy.stats import gmean

from secondorder import paths
from secondorder.studies import printed_cells, published
from secondorder.studies.capacity import tables as capacity
from secondorder.studies.precision import stall
from secondorder.studies.precision import tables as precision
from secondorder.studies.primer import tables as primer
from secondorder.studies.study import Study
from secondorder.studies.svd import tables as svd


@functools.cache
def book(name):
    return Study(name, {"scale": "book"}).run()


def raw(study, part, measurement, **spec):
    """A measurement of the matching runs, read straight from the file."""
    keys = {run.key for run in book(study).grid[part]}
    records = map(json.loads, (paths.RECORDED / f"{study}.jsonl").read_text().splitlines())
    matching = [r for r in records if r["key"] in keys and spec.items() <= r["spec"].items()]
    return np.array([r["measurements"][measurement] for r in matching])


def test_the_counted_sizes_are_the_printed_ones_but_for_one_misprint():
    assert capacity.problems()[1].equals(published.table("table_1_1"))
    assert svd.problems()[0]["printed otherwise"].tolist() == ["", "", "50 outputs"]
    ours = precision.networks()[1].set_index("name")
    theirs = published.table("table_4_1").set_index("name")
    assert ours.loc[theirs.index].equals(theirs)


def test_table_1_2_holds_geometric_means_in_thousandths():
    shown, numbers = capacity.cross_fits(book("capacity")["cross"], comparable=True)
    row = numbers.set_index("deep_setting").loc["B5"]
    down = gmean(raw("capacity", "cross", "loss", student="B5", teacher="B1"))
    up = gmean(raw("capacity", "cross", "loss", student="B1", teacher="B5"))
    assert row["data_shallow_nn_deep_x1e_3"].value == pytest.approx(1e3 * down)
    assert row["ratio_deep_shallow"].value == pytest.approx(down / up)
    assert row["printed_ratio_deep_shallow"] == 138.1 and len(shown) == 18


def test_table_1_3_puts_each_printed_cell_beside_its_own_runs():
    shown, numbers = capacity.detail(book("capacity")["blocks"], comparable=True)
    row = numbers.set_index(["network", "source", "algorithm"]).loc["B3", "B1", "SGD"]
    block = {"student": "B3", "teacher": "B1"}
    sgd, cg = (gmean(raw("capacity", "blocks", "loss", method=m, **block)) for m in ("sgd", "cg"))
    assert row["ratio_to_cg"] == pytest.approx(sgd / cg)
    assert row["printed_f_opt_x1e_3"] == 118.896
    assert shown.index.get_level_values("method")[:5].tolist() == [
        *("start", "SGD", "Adadelta", "RMSprop", "CG")
    ]


def test_chapter_1s_controls_read_their_own_runs():
    runs = book("capacity")
    scipys = gmean(raw("capacity", "scipy", "loss", student="B1", teacher="B5"))
    table = capacity.two_implementations(runs)
    assert table.loc[("B1", "B5"), ("SciPy's CG", "MSE")] == pytest.approx(1e3 * scipys)
    today = gmean(
        raw("capacity", "settings", "loss", method="sgd", generator="glorot", settings="keras")
    )
    table = capacity.readings(runs["settings"])
    assert table.loc["Glorot weights, today's defaults", "SGD"] == pytest.approx(1e3 * today)
    floors = capacity.widths(runs)["rank floor"]
    assert floors["B5"] > floors["B3"] > 1 and floors["B5w"] < 1e-9
    own = {"student": "B1", "teacher": "B1", "method": "cg"}
    new, variance = (raw("capacity", "blocks", m, **own) for m in ("held_out_loss", "variance"))
    found = capacity.new_inputs(runs["blocks"]).loc[("B1", "CG"), "new inputs"]
    assert found.value == pytest.approx(gmean(new / variance))
    row = capacity.without_bottleneck(runs["fair"]).loc["F3", "CG"]
    assert row["deep/shallow"].value == pytest.approx(
        row["deep fits shallow"] / row["shallow fits deep"]
    )


def test_chapter_2s_frames_read_their_own_runs():
    runs = book("svd")
    numbers = svd.final_errors(runs["table"], comparable=True)[1]
    row = numbers.loc["Adadelta", "Random", "C"]
    losses = raw("svd", "table", "loss", student="C1", method="adadelta", start="random")
    assert len(losses) == 15 and row["f_opt_x1e_3"].value == pytest.approx(1e3 * gmean(losses))
    assert row["printed_f_opt_x1e_3"] == pytest.approx(31.076)
    rescaled = gmean(raw("svd", "rescaled", "loss", student="A1", start="rescaled"))
    table = svd.untrained(runs["rescaled"])
    assert table.loc[("A1", "SVD, rescaled"), "training MSE"] == pytest.approx(rescaled)
    maps = svd.linear_maps(runs["rank"])
    assert (maps["truncated"] >= maps["reduced-rank"] - 1e-12).all()
    deep = gmean(raw("svd", "deep", "loss", student="B3", start="random", method="cg"))
    table = svd.deep_starts(runs["deep"])
    assert table.loc[("B3", "random"), "after CG"] == pytest.approx(1e3 * deep)


def test_chapter_4s_frames_read_their_own_runs():
    runs = book("precision")
    task = {"size": "30k", "layers": 2, "d": 4, "method": "rmsprop", "dtype": "float64"}
    errors = precision.final_errors(runs["main"])[1]["error"]
    expected = gmean(raw("precision", "main", "error", **task))
    assert errors[tuple(task.values())] == pytest.approx(expected)
    shown = stall.brackets(runs["stall"])[0]
    stalls = sum(raw("precision", "stall", "stop", tolerance=0.1) == "NO_PROGRESS")
    assert shown.stack(level=[0, 1]).str.contains("stalls").sum() == stalls > 0
    assert len(stall.tolerances(runs["stall"], runs["opening"])[0]) == 12


def test_the_tail_slopes_round_to_the_printed_ones():
    slopes = precision.tail_slopes()
    assert slopes["at 2σ"].round(2).tolist() == slopes["printed"].astype(float).tolist()


def test_a_layer_scales_the_signal_by_its_closed_form_factor():
    # Each layer narrows by a quarter, so the direction that He's scaling neglects feels that.
    factors = primer.growth_factors().map(lambda estimate: estimate.value)
    assert factors.loc["forward", "backward pass"] == pytest.approx(0.75, rel=0.05)
    assert factors.loc["backward", "forward pass"] == pytest.approx(1 / 0.75, rel=0.05)


def test_depth_and_width_multiply_to_the_ratio_of_the_runs_final_errors():
    row = capacity.depth_or_width(book("capacity")).loc["B5", 2000]
    down, wide, up = (
        gmean(raw("capacity", "equal budgets", "loss", student=student, teacher=teacher))
        for student, teacher in (("B5", "B1"), ("B5w", "B1"), ("B1", "B5"))
    )
    assert row["deep/shallow"].value == pytest.approx(down / up, rel=1e-3)
    assert row["from depth"].value == pytest.approx(wide / up, rel=1e-3)
    assert row["from the smaller width"].value == pytest.approx(down / wide, rel=1e-3)
    end = capacity.race_to_the_floor(book("capacity")).query("layers == 5 and gradients == 2000")
    assert end.set_index("fit")["loss"]["wide deep fits shallow"] == pytest.approx(wide, rel=1e-3)


def test_q_counts_the_constraints_for_each_parameter():
    fits = capacity.over_q(book("capacity")["determination"]).query("student == 'A1'")
    np.testing.assert_allclose(fits["q"], fits["examples"] * 50 / 3070)
    assert set(fits["examples"]) >= {30, 80, 1000} and set(fits["noise"]) == {0, 0.3}


def test_the_overdetermined_ratios_are_those_of_the_records():
    spec = {"teacher": "B1", "examples": 600, "condition": "noisy targets"}
    top, bottom = (raw("svd", "overdetermined", m, **spec) for m in ("truncated", "reduced_rank"))
    shown = svd.overdetermined(book("svd")["overdetermined"])[0]
    assert shown.loc[("B1", "2"), "noisy targets"] == pytest.approx(gmean(top / bottom))


def test_the_count_of_met_cells_names_cgs_misses_and_the_independent_ones():
    text = printed_cells.sentence(capacity.cells(book("capacity")))
    assert "all 36 printed" in text and "3 of the 7 that do" in text and "the 4 of class C" in text
    text = printed_cells.sentence(svd.cells(book("svd")["table"]))
    assert "all 21 printed" in text and "none of the 3" in text and "the 7 of class C" in text


def test_the_stall_map_counts_the_runs_that_gave_up():
    runs = book("precision")
    numbers = stall.stall_map(stall.first_iterations(runs))[1]
    cell = {"size": "300k", "layers": 5, "d": 4, "start_scale": 0.5, "dtype": "float32"}
    row = numbers.set_index(list(cell)).loc[tuple(cell.values())]
    stops = raw("precision", "map", "stop", **cell)
    assert (row["stalled"], row["seeds"]) == (sum(stops == "NO_PROGRESS"), 3)
    assert numbers["seeds"].sum() == len({run.key for run in runs.grid["map"]})


def test_the_cures_and_the_readings_name_their_own_runs():
    runs = book("precision")
    errors = stall.cure_table(runs["cures"])[1]["error"]
    wolfe = raw("precision", "cures", "error", size="30k", start_scale=0.25, method="cg")
    assert errors["30k", 0.25, "the Wolfe search"].value == pytest.approx(gmean(wolfe))
    errors = precision.over_readings(runs["settings"])[1]["error"]
    spec = {"examples_per_input": 2.5, "method": "rmsprop", "layers": 5, "d": 2}
    found = errors["2.5 examples an input", "rmsprop", 5, 2].value
    assert found == pytest.approx(gmean(raw("precision", "settings", "error", **spec)))


def test_the_published_figures_show_two_panels_of_three_methods():
    runs = book("precision")
    for d in (2, 4):
        panels = precision.published_panels(runs, d).groupby("panel")["key"].nunique()
        assert panels.to_dict() == {"(a) 4mio-1h": 3, "(b) 4mio-5h": 3}
        usual, small = (p for _, p in precision.both_starts(runs, d).groupby("panel", sort=False))
        assert not usual["ended"].any() and {*usual["size"], *small["size"]} == {"4mio"}
        assert small.query("ended")[["method", "dtype"]].values.tolist() == [
            ["cg-brent", "float32"]
        ]


def test_table_4_c_sets_both_starts_beside_the_stated_numbers():
    runs = book("precision")
    rows = precision.stated_numbers(runs).set_index(["layers", "d", "precision", "at the end"])
    left = rows.loc[5, 4, "float64", "error"]
    for column, part in (("ours", "main"), ("small start", "small start")):
        run = runs[part].query("size == '4mio' and layers == 5 and d == 4 and dtype == 'float64'")
        assert float(left[column]) == pytest.approx(run["error"].item(), rel=0.02)
        assert run["key"].item() in left["keys"]
    without = rows.query("layers != 5 or `at the end` == 'RMSprop over CG'")
    assert set(without["small start"]) == {"–"}
