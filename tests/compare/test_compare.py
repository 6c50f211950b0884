"""The comparison on a user's table: its choices, its verdict and its files."""

import numpy as np
import pandas as pd
import pytest
import scipy.stats
from click.testing import CliRunner
from sklearn.linear_model import Ridge
from visible import experiment

from secondorder.cli import app
from secondorder.compare import Parameters, networks, report
from secondorder.data.splits import split_rows


@pytest.fixture(scope="module")
def prices(tmp_path_factory):
    rng = np.random.default_rng(0)
    frame = pd.DataFrame(rng.normal(size=(100, 2)), columns=["a", "b"])
    frame["price"] = 5000 * (frame["a"] ** 2 + frame["b"] + rng.normal(0, 0.1, 100))
    frame.to_csv(path := tmp_path_factory.mktemp("table") / "prices.csv", index=False)
    return path


@pytest.fixture(scope="module")
def found(prices):
    return networks.compare(
        Parameters(file=prices, target="price", seed=3).problem(), 3, 30, ("pcg", "adam")
    )


def test_the_validation_rows_choose_each_run_and_its_stop(found):
    for network, curves in found.curves.groupby("network"):
        best = curves.loc[curves["validation"].idxmin()]
        (row,) = found.table.query("chosen and network == @network").to_dict("records")
        assert (row["validation"], row["held-out"]) == (best["validation"], best["test"])
        assert found.losses[network].mean() == pytest.approx(best["test"])


def test_the_winner_is_not_picked_on_the_held_out_rows(found):
    deep = found.table["network"] == "deep"
    table = found.table.assign(validation=np.where(deep, 0.1, 0.2), **{"held-out": 1.0 * deep})
    rigged = networks.Fits(found.problem, table, found.curves, found.losses)
    assert report.contests(rigged)["model"][1] == "deep"


def test_errors_in_the_targets_units_are_those_of_a_fit_to_the_raw_prices(found, prices):
    price = pd.read_csv(prices)["price"].to_numpy()
    rows = {part: np.sort(chosen) for part, chosen in split_rows(100, 3).items()}
    x = {part: inputs for part, (inputs, _) in found.problem.parts.items()}

    def error(ridge, part):
        return np.sqrt(np.mean((ridge.predict(x[part]) - price[rows[part]]) ** 2))

    ridges = [Ridge(penalty).fit(x["train"], price[rows["train"]]) for penalty in (0.1, 1, 10, 100)]
    best = min(ridges, key=lambda ridge: error(ridge, "validation"))
    assert found.table["held-out RMSE"][0] == pytest.approx(error(best, "test"))


@pytest.mark.parametrize("shift, verdict", [(0, "none"), (1, "shallow")])
def test_a_winner_needs_an_interval_that_excludes_zero(found, shift, verdict):
    losses = pd.DataFrame(np.random.default_rng(1).random((20, 3)), columns=found.losses.columns)
    losses["deep"] += shift
    drawn = networks.Fits(found.problem, found.table, found.curves, losses)
    *_, gap, winner = report.contests(drawn).iloc[0]
    expected = scipy.stats.ttest_rel(losses["shallow"], losses["deep"]).confidence_interval()
    assert (gap.low, gap.high) == pytest.approx(expected)
    assert winner == verdict
    assert report.headline(drawn).startswith(
        "The shallow network beats" if shift else "Depth makes"
    )


def test_noise_with_every_row_five_times_has_no_winner(tmp_path):
    noise = pd.DataFrame(np.random.default_rng(0).normal(size=(100, 3)), columns=["a", "b", "y"])
    pd.concat([noise] * 5).to_csv(path := tmp_path / "noise.csv", index=False)
    found = networks.compare(Parameters(file=path, target="y").problem(), 0, 100, ("pcg",))
    assert list(report.contests(found)["winner"]) == ["none", "none"]
    assert len(found.losses) == 20 and not found.problem.telling


def test_a_readers_file_gets_the_whole_budget_at_the_default_scale(prices):
    given = Parameters.parse({"file": prices, "target": "price"})
    assert (given.scale, given.quick, given.gradients) == ("quick", False, 300)
    assert Parameters().gradients == 10


def test_the_facts_quote_no_cell(tmp_path):
    rows = [
        f"secret{n},SECRET {n // 2},Secret{n % 3},5 secrets,{n * n % 31},{n}" for n in range(80)
    ]
    rows[1] = rows[1].replace("SECRET", "Secret")
    text = "\n".join(["Secret title", "a,b,c,d,x,y", *rows, "secret total,,,,,3160", "A secret"])
    (path := tmp_path / "table.csv").write_text(text)
    said = " ".join(report.facts(Parameters(file=path, target="y", drop="c").problem()))
    assert "Summary rows" in said and "'b' is left out" in said and "secret" not in said.lower()


def test_the_chapters_visible_run_is_the_comparisons(found):
    given = Parameters(seed=3, budget=30)
    shown = experiment("07_your_data", problem=found.problem, given=given)
    final = found.table.set_index(["network", "method"])["final training"]
    assert shown["result"].loss == pytest.approx(final["deep", "PCG"], rel=1e-6)


@pytest.mark.parametrize("name", ["report.html", "results.csv"])
def test_only_an_earlier_comparisons_files_are_replaced(found, tmp_path, name):
    report.write(found, "prices.csv", tmp_path)
    report.claim_folder(tmp_path)
    (tmp_path / name).write_text("my own")
    with pytest.raises(FileExistsError, match=name):
        report.claim_folder(tmp_path)


def test_ctrl_c_promises_no_resumption(prices, tmp_path, monkeypatch):
    def interrupt(*_, **__):
        raise KeyboardInterrupt

    monkeypatch.setattr(networks, "compare", interrupt)
    words = ["compare", str(prices), "--target", "price", "--out", str(tmp_path)]
    done = CliRunner().invoke(app, [*words, "--budget", "1e7"])
    assert done.exit_code == 130 and "Interrupted" in done.output and "resume" not in done.output
    assert "10,000,000 gradients" in done.output


def test_the_command_learns_what_a_line_cannot_and_keeps_names_as_text(cli, tmp_path):
    a, b = np.random.default_rng(0).uniform(-1, 1, (2, 400))
    label = np.where(a * b > 0, "same", "different")
    frame = pd.DataFrame({"<script>$a$": a, "=1+1": b, "copy": label, "sign": label})
    frame["mail"] = [f"secret{n}@example.org" for n in range(400)]
    frame.to_csv(tmp_path / "xor.csv", index=False)
    done = cli("compare", "xor.csv", "--target", "SIGN", "--drop", "copy", "--budget", 100)
    assert done.returncode == 0 and not done.stderr, done.stderr
    assert "Rows used: 400" in done.stdout and "2 labels: 'different', 'same'" in done.stdout
    assert "deep, Adam" in done.stdout and "not a forecast" in done.stdout
    results = pd.read_csv(tmp_path / "_compare" / "results.csv", index_col=["network", "method"])
    accuracy = results["held-out accuracy"]
    assert len(accuracy) == 9 and results["chosen"].sum() == 3
    assert accuracy["linear", "logistic"] < 0.75 and accuracy["shallow", "PCG"] > 0.9
    assert "=" not in (tmp_path / "_compare" / "results.csv").read_text()  # so no formula either
    page = (tmp_path / "_compare" / "report.html").read_text()
    assert "&lt;script&gt;$a$" in page and "<script>" not in page and "base64" in page
    assert "mail" in page and "secret" not in page + done.stdout and "not a forecast" in page
