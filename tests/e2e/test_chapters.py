"""The chapters as files, under plain papermill and under nbval."""

import re
import shlex
import subprocess
import sys
from itertools import pairwise, product

import jupytext
import matplotlib.pyplot as plt
import nbformat
import numpy as np
import pandas as pd
import pytest
import scipy.stats
from click.testing import CliRunner

from secondorder.cli import app
from secondorder.publishing import build
from secondorder.publishing.execution import parameters_of
from secondorder.runs.store import Store
from secondorder.studies import CHAPTERS
from secondorder.studies.study import Study


def python(*words, cwd):
    command = [sys.executable, "-m", *map(str, words)]
    return subprocess.run(command, cwd=cwd, capture_output=True, text=True)


@pytest.mark.parametrize("name", CHAPTERS)
def test_the_stored_notebook_is_its_source_run_to_the_end(root, name):
    source, stored = (jupytext.read(root / "notebooks" / f"{name}.{e}") for e in ("py", "ipynb"))
    assert [(c.source, c.metadata.get("tags") or []) for c in stored.cells] == [
        (c.source, c.metadata.get("tags") or []) for c in source.cells
    ], "run `make notebooks`"
    assert all(cell.execution_count for cell in stored.cells if cell.cell_type == "code")
    declared = {}
    exec(
        next(c.source for c in source.cells if "parameters" in c.metadata.get("tags", [])),
        {},
        declared,
    )
    assert set(declared) == set(parameters_of(name).names())


@pytest.mark.parametrize("name", CHAPTERS)
def test_a_chapter_has_short_cells_and_solved_exercises(root, name):
    cells = jupytext.read(root / "notebooks" / f"{name}.py").cells
    assert not [c.source for c in cells if c.cell_type == "code" and c.source.count("\n") >= 25]
    tags = [cell.metadata.get("tags", []) for cell in cells]
    answers = [after for before, after in pairwise([*tags, []]) if "exercise" in before]
    assert 2 <= len(answers) <= 3 and all("solution" in answer for answer in answers)
    assert not any("nbval-ignore-output" in cell for cell in tags), "mark values as unchecked"


def test_chapter_3_shows_the_shipped_runs_of_one_data_set(root, tmp_path):
    found = {}
    for cell in jupytext.read(root / "notebooks" / "03_attention.py").cells:
        if cell.cell_type == "code":
            exec(cell.source, found)
        if "parameters" in cell.metadata.get("tags", []):
            found |= {"scale": "book", "datasets": "cifar100", "results_dir": tmp_path}
    plt.close("all")
    assert "revised, full size" in set(found["exchange"]["runs"])
    assert {spec.dataset for spec in found["chapter"].study.specs.values()} == {"cifar100"}


def test_papermill_fails_on_a_misspelt_parameter_before_training(root, tmp_path):
    given = ["-p", "seed", 1, "-p", "results_dir", "r"]
    done = python(
        "papermill", root / "notebooks/01_capacity.ipynb", "o.ipynb", *given, cwd=tmp_path
    )
    assert done.returncode and "Unknown parameter seed. Valid parameters:" in done.stderr
    assert not (tmp_path / "r").exists()


@pytest.mark.parametrize(
    "page", [*(f"notebooks/{name}.py" for name in CHAPTERS), "book/clusters.md", "book/images.md"]
)
def test_a_pages_commands_pass_every_check_before_training(root, tmp_path, monkeypatch, page):
    text = re.sub(r"\\\n#?", "", (root / page).read_text())
    commands = re.findall(r"^(?:# |KERAS_BACKEND=jax )?secondorder ((?:run|build) .*)", text, re.M)
    assert commands or "Run it yourself" not in text
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("SECONDORDER_DATA", "")  # which --data sets
    rng = np.random.default_rng(0)
    houses = pd.DataFrame(rng.random((50, 3)), columns=["area", "age", "price"])
    houses.to_csv("houses.csv", index_label="id")
    for split, label, n in product(("train", "test"), "ab", range(4)):
        (folder := tmp_path / "my_pictures" / split / label).mkdir(parents=True, exist_ok=True)
        plt.imsave(folder / f"{n}.png", rng.random((8, 8, 3)))
    monkeypatch.setattr(build, "build", lambda *_: None)

    for words in (shlex.split(command, comments=True) for command in commands):
        if words[0] == "run":  # and what follows may count on its records
            words.append("--dry-run")
            monkeypatch.setattr(Study, "refuse_surprises", lambda study: None)
        done = CliRunner().invoke(app, words)
        assert done.exit_code == 0, (words, done.output, done.exception)


def test_the_manuals_batch_gives_one_frame_and_one_plot(root, tmp_path, monkeypatch, capfd):
    manual = (root / "book" / "running.md").read_text()
    (program,) = re.findall(r"```python\n(.*?)```", manual, re.DOTALL)
    (tmp_path / "notebooks").symlink_to(root / "notebooks")
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("SECONDORDER_RESULTS", "records")
    monkeypatch.delenv("PYTEST_CURRENT_TEST")  # with it, a kernel treats its stderr differently
    exec(program, found := {})
    plt.close("all")
    assert re.search(r"(\d+)/\1 runs 100%", capfd.readouterr().err)
    assert (tmp_path / "_batch" / "errors.png").stat().st_size

    records = Store(tmp_path / "records" / "svd.jsonl").records
    assert set(found["errors"]["activation"]) == {"tanh", "relu"}
    for row in found["errors"].itertuples():
        runs = [records[key] for key in row.keys.split()]
        assert {run["spec"].get("activation", "tanh") for run in runs} == {row.activation}
        losses = [run["measurements"]["loss"] for run in runs]
        assert row.f_opt_x1e_3 == pytest.approx(1000 * scipy.stats.gmean(losses))
    relu = tmp_path / "_batch" / "relu"
    assert set(pd.read_csv(relu / "claims.csv")["verdict"]) == {"not run"}
    assert "Variation: activation = relu" in (relu / "tables" / "table_2_2.tex").read_text()


def test_nbval_fails_on_a_planted_number_and_not_on_a_warning(root, tmp_path):
    # A table and a figure, shown again from their stored outputs: once as they are, once changed.
    notebook = nbformat.read(root / "notebooks" / "cg_tutorial.ipynb", 4)
    planted = {
        "table_cg_a": ("text/html", "<td>10<", "<td>11<"),
        "figure_cg_b": ("text/csv", "1.000e+00", "1.100e+00"),
    }
    cells = []
    for name, (kind, old, new) in planted.items():
        cell = next(cell for cell in notebook.cells if f'"{name}"' in cell.source)
        cell.outputs = cell.outputs[:1]
        cell.source = "import warnings; warnings.warn('noise')\n"
        cell.source += f"display({dict(cell.outputs[0].data)!r}, raw=True)"
        cells += [cell, nbformat.from_dict(cell | {"id": name})]
        shown = cells[-1].outputs[0].data
        shown[kind] = shown[kind].replace(old, new, 1)
    notebook.cells = cells
    nbformat.write(notebook, tmp_path / "planted.ipynb")
    done = python(
        "pytest",
        "-c",
        root / "pyproject.toml",
        "-p",
        "no:cacheprovider",
        "planted.ipynb",
        cwd=tmp_path,
    )
    assert "2 failed, 2 passed" in done.stdout, done.stdout
    assert "Cell outputs differ" in done.stdout


@pytest.mark.parametrize(
    "words, message",
    [
        (["build", "-p", "sedes", "3"], "Valid parameters"),
        (["build", "01", "-p", "sizes", "D"], "A, B, C"),
        (["build", "09"], "Valid chapters"),
        (["build", "cg", "-p", "condition", "1"], "greater than or equal to 2"),
        (["build", "cg", "--repository", "gitlab.com/a/b"], "github.com/OWNER/NAME"),
        (["pdf"], "secondorder build"),
        (["build", "--scale", "paper"], "secondorder run"),
        (["build", "07", "-p", "file", "absent.csv", "-p", "target", "y"], "no such file"),
        (["run", "nothing"], "Valid studies"),
        (["run", "svd", "-p", "seeds"], "requires 2 arguments"),
        (["run", "shallow", "--only", "dept=4"], "Valid names: dataset"),
        (["run", "shallow", "--only", "depth"], "NAME=VALUE"),
        (["run", "shallow", "--only", "depth=4,5"], "No chosen run has depth=5"),
    ],
)
def test_the_command_explains_bad_input_and_writes_nothing(tmp_path, monkeypatch, words, message):
    monkeypatch.chdir(tmp_path)
    done = CliRunner().invoke(app, words)
    assert done.exit_code in (1, 2) and message in done.stderr
    assert not list(tmp_path.iterdir())
