"""Every Python example of the README and the manual runs as it is printed."""

import re
import shutil
from pathlib import Path

import numpy as np
import pytest

import secondorder as so

ROOT = Path(__file__).parents[2]
EXAMPLES = {
    f"{page.stem}-{number}": code
    for page in [ROOT / "README.md", *sorted((ROOT / "book").glob("*.md"))]
    for number, code in enumerate(
        re.findall(r"^```python\n(.*?)^```", page.read_text(), re.M | re.S)
    )
    if page.stem not in ("running", "clusters")  # test_chapters.py and test_faults.py run these
}


@pytest.mark.parametrize("name", EXAMPLES)
def test_an_example_runs(name, tmp_path, monkeypatch):
    code, found = EXAMPLES[name], {"__name__": "__main__"}
    shutil.copytree(ROOT / "results" / "recorded", tmp_path / "_results")
    monkeypatch.chdir(tmp_path)
    exec(code, found)

    if "validation_data" in code:
        assert found["result"].val_loss < 0.9 * found["y_val"].var()
    if "fit_residuals" in code:
        assert found["error"] < 1e-2
    if "SteepestDescent" in code:
        result = so.minimize(lambda w: (w[0] - 1) ** 2, [3.0], found["SteepestDescent"]())
        np.testing.assert_allclose(result.x, 1, atol=1e-4)


def test_the_api_page_leads_with_validation_and_documents_every_public_name():
    assert "validation_data" in EXAMPLES["api-0"] and "EarlyStopping" in EXAMPLES["api-0"]
    page = (ROOT / "book" / "api.md").read_text()
    assert set(re.findall(r"auto\w+:: secondorder\.(\w+)", page)) == set(so.__all__)
    assert all(f"`{stop.name}`" in page for stop in so.Stop)
