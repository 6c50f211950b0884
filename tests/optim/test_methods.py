"""The contract that every registered method keeps with every registered line search."""

import os
import re
import shutil
import subprocess
import sys
from ast import literal_eval
from functools import partial

import jupytext
import keras
import numpy as np
import pytest

import secondorder as so
from secondorder.optim.linesearch import SEARCHES
from secondorder.optim.methods import METHODS

RNG = np.random.default_rng(0)
X = RNG.normal(size=(60, 5)) * np.geomspace(0.3, 3, 5)
Y = X @ RNG.normal(size=(5, 2)) + RNG.normal(size=(60, 2))
DESIGN = np.column_stack([X, np.ones(60)])


CASES = [(method, search, False) for method in METHODS for search in SEARCHES]
CASES += [(method, "wolfe", True) for method in METHODS] + [("cg", "brent", True)]


@pytest.mark.parametrize(("method", "search", "jit_compile"), dict.fromkeys(CASES))
def test_every_method_keeps_the_contract(method, search, jit_compile):
    model = keras.Sequential([keras.Input((5,)), keras.layers.Dense(2, dtype="float64")])

    def fit(**options):
        model.set_weights([np.zeros((5, 2)), np.zeros(2)])
        return so.fit(
            model, X, Y, method=method, line_search=search, jit_compile=jit_compile, **options
        )

    # It solves least squares, only ever goes down, and reports the point that the model holds.
    result = fit(gtol=1e-6)
    assert (result.stop, result.compiled) == (
        so.Stop.CONVERGED,
        jit_compile and METHODS[method].compiles,
    )
    np.testing.assert_allclose(result.x, np.linalg.lstsq(DESIGN, Y)[0].ravel(), atol=1e-4)
    assert (np.diff(result.history["loss"]) <= 1e-10).all()
    assert result.loss == pytest.approx(np.mean((DESIGN @ np.vstack(model.get_weights()) - Y) ** 2))

    # It repeats, also when a callback makes it pause after every iteration.
    assert fit(gtol=1e-6, callback=lambda now: None).history["loss"].equals(result.history["loss"])

    # It keeps to each budget, and ends by itself once rounding hides all progress.
    for budget in (2, 3, 11):
        for cost in ("gradients", "iterations", "equivalent_epochs"):
            short = fit(gtol=0, **{f"max_{cost}": budget})
            assert getattr(short, cost) <= budget
    assert fit(gtol=0, max_gradients=10**5).stop is so.Stop.NO_PROGRESS


def test_the_manuals_new_optimiser_reaches_a_chapter_in_a_colour_of_its_own(root, tmp_path):
    copy = tmp_path / "copy"
    for folder in ("src", "results/published"):
        shutil.copytree(root / folder, copy / folder)
    steps = (root / "book" / "extending.md").read_text().split("## Add an optimiser")[1]
    name, line = re.search(r"`(\w+\.py)`, whose line in the registry is `(.*?)`", steps).groups()
    methods = copy / "src" / "secondorder" / "optim" / "methods"
    (methods / name).write_text(re.search(r"```python\n(.*?)```", steps, re.S)[1])
    registry = methods / "__init__.py"
    registry.write_text(registry.read_text().replace("_CLASSES = {", "_CLASSES = {" + line))

    options = ["-p", "methods", "steepest", "-p", "output_dir", "out", "-p", "workers", "1"]
    jupytext.write(jupytext.read(root / "notebooks" / "02_svd.py"), tmp_path / "svd.ipynb")
    chapter = ["svd.ipynb", "done.ipynb", "-p", "results_dir", "r"]
    environment = os.environ | {"PYTHONPATH": str(copy / "src")}
    run = partial(subprocess.run, cwd=tmp_path, env=environment, text=True, check=True)
    run([sys.executable, "-m", "papermill", *chapter, *options])
    code = "import secondorder.studies.methods, secondorder.report.looks as l; print(l.PALETTE)"
    colours = literal_eval(run([sys.executable, "-c", code], capture_output=True).stdout)
    assert list(colours.values()).count(colours["steepest"]) == 1
    assert any(colours["steepest"] in svg.read_text() for svg in tmp_path.rglob("out/**/*.svg"))
