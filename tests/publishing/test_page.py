"""The helper that chapters use: exports, captions, conclusions and the verdict table."""

import io

import matplotlib.pyplot as plt
import pandas as pd
import pytest
import seaborn as sns
from bs4 import BeautifulSoup
from nbval_rules import same

from secondorder.publishing import page
from secondorder.publishing.chapter import Chapter, OutdatedConclusion, unchecked
from secondorder.publishing.tally import tally
from secondorder.report import stats, style, tables

CURVES = pd.DataFrame(
    {
        "method": ["cg", "cg", "scipy-cg", "scipy-cg"],
        "step": [0, 1, 0, 1],
        "loss": [1, 0.5, 1, 0.7],
    },
    index=[0, 1, 0, 1],
).assign(key=["a", "a", "b", "b"])


@pytest.fixture
def shown(monkeypatch):
    outputs = []
    monkeypatch.setattr(page, "display", lambda data, **_: outputs.append(data))
    monkeypatch.setattr(page, "import_quietly", lambda name: None)
    return outputs


def primer(tmp_path, **given):
    return Chapter("primer", {"scale": "book", "results_dir": tmp_path / "results"} | given)


def test_the_cost_of_what_is_not_run_leaves_out_the_shipped_runs(tmp_path, shown):
    primer(tmp_path).not_run("more seeds", scale="book", seeds=7, results_dir=tmp_path)
    assert "The 12 runs would take" in shown[-1]["text/markdown"]  # two new seeds at six depths


@pytest.mark.parametrize(
    "name, label",
    [("table_1_3", "Table 1.3"), ("figure_4_1b", "Figure 4.1b"), ("figure_cg_a", "Figure CG.A")],
)
def test_a_name_gives_its_label(name, label):
    assert tables.item_label(name) == label


def test_a_table_is_saved_with_its_keys_and_shown_without(tmp_path, shown):
    frame = pd.DataFrame({"error": [stats.mean([1, 2, 3])], "keys": ["k1 k2"]})
    page.Page(tmp_path).table("table_1_a", frame, "Errors.")
    saved = pd.read_csv(tmp_path / "tables" / "table_1_a.csv")
    assert list(saved) == ["error", "error_low", "error_high", "keys"]
    assert saved.loc[0, ["error", "keys"]].tolist() == [2, "k1 k2"]
    assert "k1" not in shown[0]["text/html"] + (tmp_path / "tables" / "table_1_a.tex").read_text()


def test_a_readers_text_stays_text(tmp_path, shown):
    texts = ["=1+1", "<b>50% & $x_1$</b>", "[a]", "-0.5"]
    page.Page(tmp_path).table("table_7_a", pd.DataFrame({"@name": texts}), "Of <i> & #1 ≤ 2.")
    saved = pd.read_csv(tmp_path / "tables" / "table_7_a.csv")
    assert saved["'@name"].tolist() == ["'=1+1", *texts[1:]]
    markup = BeautifulSoup(shown[0]["text/html"], "html.parser")
    assert [cell.text for cell in markup.select("td")] == texts and not markup.i
    tex = (tmp_path / "tables" / "table_7_a.tex").read_text()
    assert r"50\% \& \$x\_1\$" in tex and r"\#1" in tex and "\n{}[a]" in tex and tex.isascii()


def test_columns_with_two_levels_span_alike_in_html_and_tex():
    columns = pd.MultiIndex.from_tuples([("a", "x"), ("a", "y"), ("b", "x")])
    frame = pd.DataFrame([[1, 2, 3]], pd.Index([9], name="n"), columns)
    rows = BeautifulSoup(tables.html_table(frame), "html.parser").select("tr")
    assert [(c.text, c.get("colspan")) for c in rows[0]] == [("", None), ("a", "2"), ("b", None)]
    assert [[c.text for c in row] for row in rows[1:]] == [list("nxyx"), list("9123")]
    tex = tables.tex_table(frame, "table_1_a", "")
    assert r"\multicolumn{2}{l}{a} & \multicolumn{1}{l}{b} \\" + "\n" in tex
    assert r"9 & 1 & 2 & 3 \\" in tex


@pytest.mark.parametrize("plot", [sns.lineplot, lambda *a, **k: sns.relplot(*a, kind="line", **k)])
def test_a_seaborn_plot_is_saved_in_three_formats_with_one_legend(tmp_path, shown, plot):
    chapter = page.Page(tmp_path)
    drawn = plot(CURVES, x="step", y="loss", **style.by_method(CURVES))
    style.legend(drawn)
    (legend,), (axis,) = drawn.figure.legends, drawn.figure.axes
    assert [text.get_text() for text in legend.get_texts()] == ["CG", "SciPy CG"]
    assert [line.get_linestyle() for line in axis.lines[:2]] == ["-", "--"]
    assert axis.get_legend() is None
    chapter.figure("figure_4_1b", drawn, "Loss.", "Two lines.", CURVES.assign(cpu_seconds=1.5))
    for suffix, start in {"png": b"\x89PNG", "svg": b"<?xml", "pdf": b"%PDF"}.items():
        assert (tmp_path / "figures" / f"figure_4_1b.{suffix}").read_bytes().startswith(start)
    assert pd.read_csv(tmp_path / "tables" / "figure_4_1b.csv")["keys"].tolist() == list("aabb")
    compared = pd.read_csv(io.StringIO(shown[0]["text/csv"]), sep=";")
    assert list(compared) == ["method", "step", "loss"] and not plt.get_fignums()


def test_a_legend_with_two_keys_gives_each_a_column():
    curves = CURVES.assign(rows=["training", "test", "new", "test"])
    grid = sns.relplot(curves, x="step", y="loss", hue="method", style="rows", kind="line")
    style.legend(grid)
    texts = grid.figure.legends[0].get_texts()
    plt.close(grid.figure)
    assert [text.get_text() for text in texts[:5]] == ["method", "cg", "scipy-cg", "", "rows"]
    assert texts[4].get_fontweight() == "bold" != texts[5].get_fontweight()


def test_rows_without_keys_get_those_of_all_the_runs_and_a_reduction_is_named(tmp_path, shown):
    chapter = primer(tmp_path, seeds=1, output_dir=tmp_path)
    runs = chapter.runs["depth"]
    chapter.table("table_0_a", pd.DataFrame({"x": [1]}), "One.", runs=runs)
    chapter.table("table_0_b", pd.DataFrame({"x": [1]}), "No runs.")
    saved = pd.read_csv(tmp_path / "tables" / "table_0_a.csv")
    assert saved.loc[0, "keys"].split() == runs["key"].tolist()
    assert "One. Reduced run: seeds = [0]." in shown[0]["text/html"]
    assert "Reduced" not in shown[1]["text/html"]


def test_chapters_that_share_a_folder_keep_each_others_claims(tmp_path, shown):
    (tmp_path / "claims.csv").write_text("id,verdict\n9.z,holds\nN.d,stale\n")
    chapter = primer(tmp_path, output_dir=tmp_path)
    saved = pd.read_csv(tmp_path / "claims.csv")
    assert saved["id"].tolist() == ["9.z", *chapter.claims["id"]]
    assert "stale" not in saved["verdict"].tolist()


def test_a_conclusion_fails_on_the_books_runs_when_its_verdict_changes(tmp_path, shown):
    chapter = primer(tmp_path)
    actual = chapter.verdict("N.d")
    other = "fails" if actual == "holds" else "holds"
    chapter.conclude("It is so.", {"N.d": actual})
    assert shown == [{"text/markdown": "It is so."}]
    for say in (chapter.conclude, chapter.answer):
        with pytest.raises(OutdatedConclusion, match=f'It is so.*N.d is "{actual}"'):
            say("It is so.", {"N.d": other})
        with pytest.raises(OutdatedConclusion):
            say("It is so.", provided=False)
    with pytest.raises(KeyError, match="This chapter has N.d"):
        chapter.conclude("It is so.", {"N.z": "holds"})


def test_on_other_runs_a_conclusion_says_which_it_describes(tmp_path, shown):
    chapter = primer(tmp_path, seeds=3)
    chapter.conclude("It is so.", {"N.d": chapter.verdict("N.d")})
    chapter.conclude("It is so.", provided=False)
    assert "describes the book's runs" in shown[0]["text/markdown"]
    assert "do not bear this out" in shown[1]["text/markdown"]


def test_the_dissertations_claims_are_counted_and_listed_apart_from_ours():
    claims = pd.DataFrame(
        {
            "id": ["4.a", "4.b", "4.c", "4.d", "4.e"],
            "verdict": ["holds", "partly", "holds", "fails", "depends"],
            "source": ["dissertation"] * 3 + ["ours", "dissertation"],
            "scale": "published",
            "seeds": "5",
            "evidence": "It is so.",
            "rule_set_after_runs": "yes",
            "shown_in": "figure_4_1b table_4_a",
        }
    ).reindex(columns=tables.CLAIM_COLUMNS, fill_value="")
    assert tally(claims) == (
        "Verdicts on the dissertation: holds (2), partly (1), depends (1). "
        "On our own claims: fails (1)."
    )
    theirs, ours = BeautifulSoup(tables.html_verdicts(claims), "html.parser").select("table")
    assert len(theirs.select("tr[id]")) == 4 and "5 seeds, rule set after the runs" in ours.text
    links = [link["href"] for link in ours.select("a")]
    assert links == ["#claim-4-d", "#figure_4_1b", "#table_4_a"]


@pytest.mark.parametrize(
    "stored, new",
    [
        ("1e-5", "1e-4"),
        ("0.1", "0.2"),
        ("1.0e-5", "1.0e-4"),
        ("0.5", "-0.5"),
        ("1%", "2%"),
        ("0.0", "0.1"),
    ],
)
def test_nbval_tells_these_apart(stored, new):
    assert not same(stored, new) and not same(new, stored)


def test_nbval_ignores_a_timing_and_not_the_sentence_around_it():
    assert same(f"CG wins in {unchecked('2 s')}.", f"CG wins in {unchecked('30 ms')}.")
    assert not same(f"CG wins in {unchecked('2 s')}.", f"CG loses in {unchecked('2 s')}.")

    def table(seconds, loss):
        return tables.html_table(pd.DataFrame({"CPU seconds": [seconds], "loss": [loss]}))

    assert same(table(1.0, 0.5), table(7.0, 0.5)) and not same(table(1.0, 0.5), table(1.0, 0.6))
