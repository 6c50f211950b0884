"""The passages that the site's search looks through.

Sphinx's own search knows only whole pages, drops numbers such as 2.2, and cannot show excerpts from
disk. A passage is a section, a table, a figure, a claim, a term or an entry of the API.
"""

from collections.abc import Iterator
from pathlib import Path

from bs4 import BeautifulSoup, Tag

_UNSEARCHED = ".cell_input, details.hide, .headerlink, .item-links, .viewcode-link, .math, script"


def article_of(page: Path) -> Tag:
    article = BeautifulSoup(page.read_text(encoding="utf-8"), "html.parser").find("article")
    assert isinstance(article, Tag), page
    return article


def _take(element: Tag | None) -> str:
    """An element's text. The element is removed, so that no other passage holds that text too."""
    if element is None:
        return ""
    for cell in element.select("td, th, br"):
        cell.insert_after(" ")
    return " ".join(element.extract().get_text().split())


def passages(page: Path) -> Iterator[dict[str, str]]:
    article = article_of(page)
    for element in article.select(_UNSEARCHED):
        element.extract()
    chapter = next((heading.get_text() for heading in article.select("h1")), page.stem)

    def passage(anchor: object, title: str, text: str) -> dict[str, str]:
        return {"address": f"{page.name}#{anchor}", "page": chapter, "title": title, "text": text}

    for item in article.select("figure.item"):
        label = _take(item.select_one(".item-label")).rstrip(".")
        yield passage(item["id"], label, _take(item))
    for row in article.select("table.verdicts tr[id]"):
        title = f"Claim {_take(row.select_one('.claim-id'))}"
        rule = _take(row.find_next_sibling("tr", class_="comparisons"))
        text = f"{_take(row)} {rule}"
        if page.stem != "scorecard":  # the chapters hold the same rows
            yield passage(row["id"], title, text)
    for entry in reversed(article.select("dl.py > dt[id]")):
        yield passage(entry["id"], str(entry["id"]), _take(entry.parent))
    for term in article.select("dl.glossary > dt[id]"):
        meaning = _take(term.find_next_sibling("dd"))
        yield passage(term["id"], _take(term), meaning)
    for section in reversed(article.select("section[id]")):
        title = _take(section.select_one("h1, h2, h3, h4"))
        yield passage(section["id"], title, _take(section))
