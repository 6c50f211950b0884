"""The finished site in a browser, at two widths and on paper. Run `make pdf` first."""

import functools
import json
import os
import re
import unicodedata
from collections import defaultdict
from itertools import pairwise
from pathlib import Path
from urllib.parse import quote, unquote, urlparse

import pandas as pd
import pytest
from pypdf import PdfReader

from secondorder import paths
from secondorder.publishing import execution, pdf
from secondorder.report.tables import item_label
from secondorder.runs.store import Store
from secondorder.studies import CHAPTERS, STUDIES

pytestmark = pytest.mark.site
ROOT = Path(__file__).parents[2]
SITE = Path(os.getenv("SECONDORDER_BUILD", ROOT / "_build")) / "html"
PAGES = [*CHAPTERS, *(page.stem for page in sorted((ROOT / "book").glob("*.md")))]
NOISE = (
    r"Traceback|Warning:|WARNING|it/s\]|\d+%\||[IWE]\d{4} \d\d:|<Figure size|\bnan\b|\{cite|\{eq"
)
PAPER_WIDTH = 650  # CSS pixels between the PDF's margins

# What reaches past its box: everything on paper, and on a screen what has no cue above it.
CUT_OFF = """paper => [...document.querySelectorAll("article :is(table, .math mjx-container, pre)")]
    .filter(element => {
        const box = element.closest(".wide") ?? element.closest("article");
        const cue = box.previousElementSibling?.matches(".scroll-cue");
        const over = element.getBoundingClientRect().right - box.getBoundingClientRect().right;
        const hidden = element.matches("pre") ? element.scrollWidth - element.clientWidth : 0;
        return element.checkVisibility() && (paper || !cue) && Math.max(over, hidden) > 2;
    }).map(element => element.closest("[id]").id + element.textContent.slice(0, 60))"""


@pytest.fixture(scope="module")
def browser():
    with pdf.chromium() as browser:
        yield browser


@pytest.fixture(params=[1280, 390], ids=["desktop", "phone"])
def page(browser, request):
    """A tab without a network. Any remote request, and any error or warning, fails the test."""
    size = {"width": request.param, "height": 800}
    with browser.new_context(viewport=size, offline=True, reduced_motion="reduce") as context:
        page, problems = context.new_page(), []
        page.set_default_timeout(120_000)
        page.on("request", lambda r: r.url.startswith(("file:", "data:")) or problems.append(r.url))
        page.on("requestfailed", lambda r: "ABORTED" in r.failure or problems.append(r.url))
        page.on("pageerror", lambda error: problems.append(str(error)))
        page.on("console", lambda m: m.type in ("error", "warning") and problems.append(m.text))
        yield page
        assert not problems


text_of = functools.cache(Path.read_text)


def settled(page):
    page.wait_for_selector("html[data-settled]", state="attached")


def visit(page, address):
    page.goto(f"{SITE.as_uri()}/{address}")
    settled(page)


def is_at_the_top(page, selector):
    return 0 <= page.locator(selector).bounding_box()["y"] < 200


@pytest.mark.parametrize("name", PAGES)
def test_a_page_is_whole(page, name):
    visit(page, f"{name}.html")
    formulas = page.locator("article .math").count()
    assert page.locator("article .math > mjx-container").count() == formulas
    assert not page.locator("mjx-merror, mjx-mtext[style*='red']").count()
    assert page.evaluate("document.documentElement.scrollWidth") <= page.viewport_size["width"]
    assert not page.evaluate(CUT_OFF, False)
    assert not re.search(NOISE, page.inner_text("article"))
    assert not page.locator(".stderr, .traceback, .tag_injected-parameters").count()
    pictures = page.eval_on_selector_all(
        "article img", "all => all.map(i => [i.naturalWidth, i.alt])"
    )
    assert all(pixels and " " in alt for pixels, alt in pictures)
    for link in set(page.eval_on_selector_all("a[href]", "all => all.map(a => a.href)")):
        if (url := urlparse(link)).scheme == "file":
            target = Path(unquote(url.path))
            assert target.is_file(), link
            assert not url.fragment or f'id="{url.fragment}"' in text_of(target), link

    for item in page.eval_on_selector_all("figure.item", "all => all.map(item => item.id)"):
        page.evaluate("item => { location.hash = item }", item)
        shown = f"#{item} :is(img, table, .chart):visible"
        assert 0 <= page.locator(shown).first.bounding_box()["y"] < 700, item
        assert page.inner_text(f"#{item} .item-label") == f"{item_label(item)}."

    page.set_viewport_size({"width": PAPER_WIDTH, "height": 900})
    page.emulate_media(media="print")
    page.evaluate("document.getAnimations().forEach(sidebar => sidebar.finish())")
    assert not page.evaluate(CUT_OFF, True)
    assert not page.locator("details.hide:visible, .scroll-cue:visible").count()


def test_the_index_leads_to_a_figure_and_the_scorecard_to_a_claims_evidence(page):
    visit(page, "items.html")
    page.click("article a:text-is('Figure 2.2')")
    page.wait_for_url("**/02_svd.html#figure_2_2")
    settled(page)
    assert is_at_the_top(page, "#figure_2_2 img")
    visit(page, "scorecard.html#claim-2-b")
    assert is_at_the_top(page, "#claim-2-b")
    page.click("#claim-2-b + tr summary")
    page.locator("#claim-2-b + tr a[href^='02_svd.html#']").first.click()
    page.wait_for_url("**/02_svd.html#*")
    settled(page)
    assert is_at_the_top(page, "figure.item:target")


@pytest.mark.parametrize(
    "query, anchor",
    [("Table 2.2,", "table_2_2"), ("(Fig. 2.2)", "figure_2_2"), ("claim 2.b", "claim-2-b")],
)
def test_a_search_for_a_number_leads_to_its_item(page, query, anchor):
    visit(page, f"search.html?q={quote(query)}")
    assert "chapter.table(" not in page.inner_text("#passages")
    page.locator("#passages a").first.click()
    page.wait_for_url(f"**/02_svd.html#{anchor}")
    settled(page)
    assert is_at_the_top(page, f"#{anchor}")
    visit(page, "search.html?q=2.2")
    assert set(page.locator("#passages a").all_inner_texts()[:2]) == {"Table 2.2", "Figure 2.2"}


@pytest.mark.parametrize("page", [1280], indirect=True)
@pytest.mark.parametrize(
    "spellings",
    [
        ("line search", "line-search", "“Line search”"),
        ("Polak Ribière", "Polak-Ribiere", "Polak–Ribie\u0300re"),
        ("Brent’s search", "Brent's search"),
    ],
)
def test_a_search_finds_the_same_however_it_is_typed(page, spellings):
    found = []
    for query in spellings:
        visit(page, f"search.html?q={quote(query)}")
        found.append(page.inner_text("#passages"))
    assert found[0] and len(set(found)) == 1


def drawn_lines(page):
    """Each line of the explorer's chart: the runs that it passes through, and its points."""
    page.wait_for_selector("#run-chart svg .mark-line path", state="attached")
    lines = page.evaluate("""() => JSON.stringify(
        [...document.querySelectorAll("#run-chart .mark-line.role-mark path")].map(path =>
            path.__data__.mark.items.map(({datum}) => [datum.run, datum.across, datum.up])))""")
    return sorted([tuple(p) for p in line if p[2] is not None] for line in json.loads(lines))


@pytest.mark.parametrize("page", [1280], indirect=True)
@pytest.mark.parametrize("study", STUDIES)
def test_the_explorer_lists_every_record_and_draws_every_curve_as_recorded(page, study):
    records = Store(paths.RECORDED / f"{study}.jsonl").records
    visit(page, f"runs.html?study={study}&rows=all")
    drawn, x = drawn_lines(page), page.input_value("[name=x]")
    listed = page.locator("#run-table td:first-child").all_text_contents()
    assert sorted(listed) == sorted(key[:8] for key in records)

    curves = defaultdict(list)
    for key, record in records.items():
        curve = record["curve"]
        for n, loss in enumerate(curve.get("loss", [])):
            method = curve["method"][n] if "method" in curve else None
            curves[key, method].append((key, curve[x][n], loss or None))
    expected = sorted(
        [point for point in line if point[2]]
        for line in curves.values()
        if any(a[2] and b[2] for a, b in pairwise(line))
    )
    assert drawn == expected
    runs = len({line[0][0] for line in drawn})
    assert f"Drawn: {runs:,} of these {len(records):,} runs." in page.inner_text("#run-drawn")


def test_the_explorer_goes_back_sorts_closes_and_resets(page):
    visit(page, "runs.html?study=primer")
    title = page.inner_text("#run-count")
    page.select_option("[name=study]", "beyond")
    page.wait_for_selector("select[name='spec.network']")
    page.go_back()
    assert page.input_value("[name=study]") == "primer" and page.inner_text("#run-count") == title

    for descending in (False, True):
        page.click("#run-table button:text-is('depth')")
        column = page.locator("#run-table th").all_text_contents().index("depth") + 1
        depths = list(map(int, page.locator(f"td:nth-child({column})").all_text_contents()))
        assert depths == sorted(depths, reverse=descending)
    page.locator("#run-table a").first.click()
    page.click("[name=close]")
    assert not page.inner_text("#run-details") and "run=" not in page.url

    visit(page, "runs.html?study=primer&spec.method=cg")
    assert page.inner_text("#run-count").startswith("Runs: 0 of")
    page.click("[name=reset]")
    assert page.inner_text("#run-count") == title
    visit(page, "runs.html?item=table_9_9")
    assert "no runs for “table_9_9”" in page.inner_text("#run-count")
    assert not page.locator("#run-table tr").count()


@pytest.mark.parametrize("page", [1280], indirect=True)
def test_the_explorer_tells_float32_from_float64(page):
    visit(page, "runs.html?item=figure_4_1&spec.method=cg-brent")
    drawn_lines(page)
    styles = page.eval_on_selector_all(
        "#run-chart .mark-line.role-mark path",
        "all => all.map(p => p.getAttribute('stroke') + p.getAttribute('stroke-dasharray'))",
    )
    assert len(set(styles)) > 1 and "float32" in page.text_content("#run-chart")


@pytest.mark.parametrize("page", [844], indirect=True)
@pytest.mark.parametrize("address", ["cg_tutorial.html", "runs.html?study=primer"])
def test_charts_follow_a_phone_that_is_turned(page, address):
    fit = """() => {
        const boxes = [...document.querySelectorAll(".chart, #run-chart")];
        const spare = box => box.clientWidth - box.querySelector("svg")?.clientWidth;
        return boxes.length && boxes.every(box => spare(box) >= 0 && spare(box) < 80);
    }"""
    visit(page, address)
    for width in (844, 390, 844):
        page.set_viewport_size({"width": width, "height": 1234 - width})
        page.wait_for_function(fit, timeout=60_000)
        assert page.evaluate("document.documentElement.scrollWidth") <= width


def test_a_source_page_follows_the_dark_theme(page):
    page.emulate_media(color_scheme="dark")
    visit(page, "source.html")
    page.click("article a[href$='studies/svd/claims.html']")
    settled(page)
    assert "@claims.add" in page.inner_text("article")
    assert page.evaluate("parseInt(getComputedStyle(document.body).backgroundColor.slice(4))") < 60


def test_a_caption_leads_to_its_runs_and_a_run_to_its_command(page):
    keys = " ".join(pd.read_csv(SITE / "tables" / "table_2_2.csv")["keys"]).split()
    visit(page, "02_svd.html")
    page.click("#table_2_2 .item-links a[href^='runs.html']")
    page.click("button[name=rows]")
    assert page.locator("#run-table tbody tr").count() == len(set(keys))
    page.select_option("select[name='spec.method']", "cg")
    page.wait_for_selector("#run-chart svg")
    rows = page.locator("#run-table tbody tr").count()
    assert 0 < page.locator("#run-chart .mark-line path").count() == rows < len(set(keys))
    page.locator("#run-table a").first.click()
    command = page.inner_text("#run-details pre")
    assert command.startswith("secondorder run svd") and command.split("key=")[1] in keys
    assert "commit" in page.inner_text("#run-details")


def test_the_sliders_redraw_the_valley(page):
    visit(page, "cg_tutorial.html#figure_cg_a")
    chart = page.locator("#figure_cg_a .chart")
    condition, steps = (chart.locator("input").nth(n) for n in (0, 1))
    steps.fill("5")
    condition.fill(condition.get_attribute("max"))
    chart.get_by_text("Condition number 1000, step 5").wait_for()
    # Six points for each first-order method, and three for CG, which arrives in two steps.
    assert chart.locator(".mark-symbol.role-mark path").count() == 6 + 6 + 3
    assert chart.locator("svg").bounding_box()["width"] <= chart.bounding_box()["width"]
    page.emulate_media(media="print")
    assert page.is_visible("#figure_cg_a img") and not chart.is_visible()


@pytest.mark.parametrize("page", [390], indirect=True)
def test_the_phones_drawers_open_and_close(page):
    visit(page, "running.html")
    page.locator("button.secondary-toggle:visible").first.click()
    page.click("dialog[open] a[href='#commands']")
    assert not page.locator("dialog[open]").count() and is_at_the_top(page, "#commands > h2")
    page.locator("button.primary-toggle:visible").first.click()
    page.click("dialog[open] a:text('Scorecard')")
    page.wait_for_url("**/scorecard.html*")


@pytest.mark.parametrize("page", [390], indirect=True)
def test_a_tap_enlarges_a_picture_on_a_phone(page):
    visit(page, "02_svd.html")
    picture = page.locator("#figure_2_a img")
    small = picture.bounding_box()["width"]
    picture.click()
    assert picture.bounding_box()["width"] > 2 * small
    assert page.evaluate("document.documentElement.scrollWidth") <= 390


def test_the_dark_theme_prints_black_on_white(page):
    page.emulate_media(color_scheme="dark")
    visit(page, "scorecard.html")
    red = "parseInt(getComputedStyle(document.querySelector('article td')).color.slice(4))"
    assert page.evaluate(red) > 150
    page.evaluate("dispatchEvent(new Event('beforeprint'))")
    page.wait_for_function(f"{red} < 60", timeout=10_000)


def test_nothing_is_clipped_in_the_pdf(browser):
    with pdf.opened(browser, SITE) as page:
        page.set_viewport_size({"width": PAPER_WIDTH, "height": 900})
        assert page.locator("mjx-container").count() and not page.evaluate(CUT_OFF, True)


def test_the_pdf_has_every_item_and_contents_with_the_right_page_numbers():
    def plain(text):
        return re.sub(r"\s", "", unicodedata.normalize("NFKC", text))

    pages = [plain(page.extract_text()) for page in PdfReader(SITE / pdf.PDF).pages]
    for title in map(plain, map(execution.title_of, CHAPTERS)):
        listed = re.search(rf"{re.escape(title)}(\d+)", "".join(pages[1:5]))
        assert pages[int(listed[1]) - 1].startswith(listed[1] + title)  # the footer comes first
    text = "".join(pages)
    assert all(plain(f"{item_label(file.stem)}.") in text for file in SITE.glob("tables/*.csv"))
    assert f'href="{pdf.PDF}"' in (SITE / "index.html").read_text()
