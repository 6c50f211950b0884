"""What the manual of release 0.1.0 promised, and the records that it stored.

Internal names do not belong here. A promise leaves only with an upgrade step in CHANGELOG.md.
"""

import json
import re

import keras
import numpy as np
import pandas as pd
import pytest
from click.testing import CliRunner

import secondorder as so
from secondorder.cli import app
from secondorder.runs.store import Store

RNG = np.random.default_rng(0)
X = RNG.uniform(-1, 1, (40, 3))
Y = np.tanh(X @ RNG.normal(size=(3, 2)))

COMMON = ["scale", "fresh", "results_dir", "workers", "scheduler"]
PARAMETERS = {
    "00_primer": {"depths": "1,3", "seeds": "2", "budget": "7"},
    "01_capacity": {"sizes": "A,B", "seeds": "[0, 4]", "budget": "7"},
    "02_svd": {"sizes": '["A"]', "seeds": "2", "budget": "7"},
    "03_attention": {"datasets": "mnist", "seeds": "2", "epochs": "1", "data_dir": "."},
    "04_precision": {"sizes": "3k,30k", "seeds": "2", "budget": "7"},
    "05_shallow": {
        "datasets": "mnist,cifar10",
        "parts": "depth,filters,ratio,table,cg",
        "seeds": "2",
        "epochs": "1",
        "data_dir": ".",
    },
    "06_beyond": {"sizes": "A1,C5", "seeds": "2", "budget": "24"},
}
# The tests of the pictures and of Chapter 7 give these their files.
WITH_FILES = {"03_attention": ["pictures"], "07_your_data": ["file", "target", "seed", "budget"]}
PAGES = "index scorecard items errata running data clusters records api performance references"
# The dissertation's own tables and figures, by their numbers within each chapter.
ITEMS = {
    "01_capacity": ("123", ""),
    "02_svd": ("12", "12"),
    "03_attention": ("", "123456"),
    "04_precision": ("1", "12"),
    "05_shallow": ("12", "12345"),
}


def network():
    layers = [keras.layers.Dense(n, a, dtype="float64") for n, a in ((4, "tanh"), (2, None))]
    keras.utils.set_random_seed(0)
    return keras.Sequential([keras.Input((3,), dtype="float64"), *layers])


def error(model):
    return float(np.mean((model(X) - Y) ** 2))


def test_fit_with_every_argument_and_its_result():
    model, seen = network(), []
    result = so.fit(
        model=model,
        x=X,
        y=Y,
        loss="mse",
        method=so.PCG(damping=0.3, refresh=10),
        max_gradients=50,
        max_iterations=4,
        max_equivalent_epochs=100,
        line_search=so.Wolfe(slope_rtol=None, decrease_rtol=1e-4),
        gtol=1e-5,
        chunk_size=16,
        callback=seen.append,
        progress=False,
    )
    assert isinstance(result, so.Result) and result.stop is so.Stop.BUDGET
    assert result.loss == pytest.approx(error(model)) and result.x.shape == (26,)
    assert (result.iterations, result.failed_searches, result.compiled in (0, 1)) == (4, 0, True)
    assert result.equivalent_epochs >= 2 * result.gradients > 4
    assert result.seconds >= 0 and result.compile_seconds >= 0
    assert list(result.history) == ["gradients", "equivalent_epochs", "seconds", "loss"]
    last = seen[-1]
    assert isinstance(last, so.Progress) and last.seconds >= 0 and np.array_equal(last.x, result.x)
    for name in ("loss", "iterations", "gradients", "equivalent_epochs"):
        assert getattr(last, name) == getattr(result, name)


def test_fit_takes_its_first_five_arguments_by_position_and_every_first_order_method():
    model = network()
    classic = so.ClassicRMSprop(learning_rate=0.001, rho=0.9, epsilon=1e-7)
    for method in ("sgd", "rmsprop", "adadelta", "adam", classic, keras.optimizers.Nadam()):
        before = error(model)
        so.fit(model, X, Y, keras.losses.MeanSquaredError(), method, max_iterations=2)
        assert error(model) < before


@pytest.mark.parametrize(
    "method, search",
    [
        ("cg", "wolfe"),
        ("lbfgs", "brent"),
        (so.CG(), so.Brent(tolerance=0.1, first_step=1.0)),
        (so.LBFGS(memory=10), None),
    ],
)
def test_minimize_with_every_argument(method, search):
    result = so.minimize(
        f=lambda w: (w[0] - 1) ** 2 + 3 * (w[1] + 2) ** 2,
        x0=[0.0, 0.0],
        method=method,
        max_gradients=100,
        max_iterations=100,
        max_equivalent_epochs=1000,
        line_search=search,
        gtol=1e-5,
        callback=lambda now: False,
        progress=False,
    )
    assert result.stop is so.Stop.CONVERGED and result.x == pytest.approx([1, -2], abs=1e-4)


def test_the_other_public_names():
    stops = "CONVERGED BUDGET NO_PROGRESS UNBOUNDED DIVERGED CALLBACK"
    assert set(stops.split()) <= set(so.Stop.__members__) and so.__version__
    model = network()
    before = error(model)
    so.svd_initialize(model=model, x=X, y=Y, scale=0.01, reduced_rank=True, refine=0)
    assert error(model) < before / 10
    assert so.determination_ratio(model=model, n_examples=39) == 3
    layer = so.SpectralConv2D(filters=2, kernel_size=3, use_bias=False, activation="relu")
    assert layer(np.ones((1, 8, 8, 1), "float32")).shape == (1, 8, 8, 2)


@pytest.mark.parametrize("chapter", [*PARAMETERS, "07_your_data"])
def test_each_notebook_declares_its_released_parameters(root, chapter):
    cells = json.loads((root / "notebooks" / f"{chapter}.ipynb").read_text())["cells"]
    (cell,) = (cell for cell in cells if "parameters" in cell["metadata"].get("tags", []))
    declared = {}
    exec("".join(cell["source"]), {}, declared)
    assert {*COMMON, *PARAMETERS.get(chapter, ()), *WITH_FILES.get(chapter, ())} <= set(declared)
    assert declared["scale"] == "quick"


def test_every_kind_of_stored_record_opens_whole(root):
    path = root / "tests" / "runs" / "formats" / "0.1.0.jsonl"
    stored = [json.loads(line) for line in path.read_text().splitlines()]
    assert list(Store(path).records.values()) == stored


@pytest.mark.parametrize("scale", ["quick", "book", "paper"])
@pytest.mark.parametrize("chapter", PARAMETERS)
def test_run_takes_every_flag_and_parameter(tmp_path, monkeypatch, chapter, scale):
    monkeypatch.setenv("SECONDORDER_DATA", "")  # which --data sets
    given = PARAMETERS[chapter]
    if (chapter, scale) == ("03_attention", "quick"):
        given = given | {"datasets": "digits"}
    pairs = [word for pair in given.items() for word in ("-p", *pair)]
    where = ["--workers", "1"] if scale == "book" else ["--scheduler", "tcp://127.0.0.1:8786"]
    folders = ["--results", str(tmp_path), "--data", str(tmp_path)]
    words = ["run", chapter[3:], "--scale", scale, "--fresh", "--only", "seed=0", "--dry-run"]
    done = CliRunner().invoke(app, [*words, *pairs, *where, *folders])
    assert done.exit_code == 0 and "0 recorded" in done.stdout, done.output


@pytest.mark.parametrize(
    "command, flags",
    [
        ("build", "--scale --fresh -p --out --results --data --workers --scheduler"),
        ("verify", "--data"),
        ("compare", "--target --out"),
    ],
)
def test_the_long_commands_keep_their_flags(command, flags):
    """Each has its own tests, which run it to the end."""
    text = CliRunner().invoke(app, [command, "--help"]).stdout
    assert set(flags.split()) <= set(re.findall(r"--?[a-z]+", text))


def test_the_make_targets_and_their_variables(root):
    text = (root / "Makefile").read_text()
    targets = set(re.findall(r"^(\w+):", text, re.MULTILINE))
    assert {"book", "test", "lint", "bench", "notebooks", "lock"} <= targets
    assert {"PYTHON", "SCALE", "FRESH", "ONLY"} <= set(re.findall(r"\$\((\w+)\)", text))


@pytest.mark.site
def test_the_sites_addresses(root):
    build = root / "_build"
    for page in PAGES.split():
        assert (build / "html" / f"{page}.html").is_file()
    for chapter, (tables, figures) in ITEMS.items():
        page = (build / "html" / f"{chapter}.html").read_text()
        assert (build / "notebooks" / f"{chapter}.ipynb").is_file()
        for kind, indices in (("table", tables), ("figure", figures)):
            for name in (f"{kind}_{chapter[1]}_{index}" for index in indices):
                assert f'id="{name}"' in page, name
                for folder in (build, build / "html"):
                    assert len(pd.read_csv(folder / "tables" / f"{name}.csv")), name
    for folder in (build, build / "html"):
        claims = pd.read_csv(folder / "claims.csv", dtype=str)
        assert {"id", "verdict", "scale", "seeds", "evidence", "rule", "source"} <= set(claims)
