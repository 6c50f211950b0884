"""The files of a finished build, and a chapter from a wheel. Run `make book` first."""

import os
import re
import subprocess
import sys
import zipfile

import pandas as pd
import papermill
import pytest
from test_site import ROOT, SITE

import secondorder
from secondorder import paths
from secondorder.runs.store import Store

pytestmark = pytest.mark.site


def test_the_csv_files_name_runs_that_exist():
    known = {key for path in paths.RECORDED.glob("*.jsonl") for key in Store(path).records}
    named = {
        path.stem: set(" ".join(table["keys"]).split())
        for path in SITE.glob("tables/*.csv")
        if "keys" in (table := pd.read_csv(path, dtype=str, na_filter=False))
    }
    assert not [name for name, keys in named.items() if not keys or keys - known]
    assert {"table_1_3", "table_2_2", "figure_4_1", "figure_5_3", "table_5_2"} <= set(named)


def test_no_file_holds_a_path_of_the_builder():
    for path in SITE.rglob("*"):
        if path.suffix in (".ipynb", ".html", ".js", ".csv", ".tex"):
            text = path.read_text(encoding="utf-8")
            assert f"{ROOT}/" not in text and ".secondorder-build-staging-" not in text, path


def test_a_download_redraws_its_page_in_an_empty_folder(tmp_path):
    download = SITE / "_sources" / "02_svd.ipynb"
    assert f'href="_sources/{download.name}"' in (SITE / "02_svd.html").read_text()
    assert f"secondorder {secondorder.__version__}" in download.read_text()
    papermill.execute_notebook(download, None, {"output_dir": "again"}, cwd=tmp_path)
    tables = {path.name: path.read_text() for path in tmp_path.glob("again/tables/*.csv")}
    assert tables == {path.name: path.read_text() for path in SITE.glob("tables/*_2_*.csv")}


def test_tables_have_the_columns_of_their_printed_twins():
    for twin in (ROOT / "results" / "published").glob("table_*.csv"):
        ours = pd.read_csv(SITE.parent / "tables" / twin.name)
        assert set(pd.read_csv(twin)) <= set(ours), twin.name


def test_the_readme_reports_the_computed_verdicts():
    claims = pd.read_csv(SITE.parent / "claims.csv", index_col="id")
    stated = re.findall(r"\| (\w\.\w) \|.*\| \*\*([a-z ]+)\*\*", (ROOT / "README.md").read_text())
    assert stated and all(claims.loc[id, "verdict"] == verdict for id, verdict in stated)


def test_the_wheel_renders_a_chapter_alike_in_an_empty_folder(tmp_path):
    build = [sys.executable, "-m", "build", "--wheel", "--no-isolation", "--outdir", tmp_path, ROOT]
    subprocess.run(build, check=True, capture_output=True)
    with zipfile.ZipFile(next(tmp_path.glob("*.whl"))) as wheel:
        wheel.extractall(tmp_path / "installed")
    (empty := tmp_path / "empty").mkdir()
    options = {"cwd": empty, "env": os.environ | {"PYTHONPATH": str(tmp_path / "installed")}}
    where = [sys.executable, "-c", "from secondorder import paths; print(paths.ROOT)"]
    assert str(tmp_path) in subprocess.check_output(where, text=True, **options)
    subprocess.run([sys.executable, "-m", "secondorder", "build", "2"], check=True, **options)
    ours, whole = (pd.read_csv(out / "claims.csv", dtype=str) for out in (empty / "_build", SITE))
    assert ours.equals(whole.query("page == '02_svd'").reset_index(drop=True))
    assert {p.name for p in (empty / "_build" / "html").glob("*.html")} == {
        p.name for p in SITE.glob("*.html")
    }
