"""The title and main content of a web page."""

import html
import re
from dataclasses import replace
from typing import Any

from resiliparse.extract.html2text import extract_plain_text
from resiliparse.parse.html import HTMLTree

from kcm.corpus.document import Document, Page
from kcm.corpus.streams import decode

# Extraction time grows with the square of the depth. Chromium flattens a page at 512 too.
DEEPEST = 512
_TOO_DEEP = ">".join("*" * DEEPEST)
_FURNITURE = ["nav", "footer", "button", "select"]
# Main content shorter than this may be a miss, and is checked against the whole page.
_SUBSTANTIAL = 100
_SITE_SUFFIX = re.compile(
    r"\s*[|｜].*|(?<=[^\x00-\x7f])\s*(?:_|--| - ).*"
    r"|(?:_|--)[^\x00-\x7f].*|-[^\x00-\x7f]+[网網报報]$"
)
# What a line must outweigh to count towards an article, and what a line of links counts against it.
_LINE_COST, _LINK_COST = 20, 200
_CDATA = re.compile(r"<!\[CDATA\[|\]\]>")
_BETWEEN_LINKS = re.compile(r"[\s|>/·]+")


def _attribute(tree: Any, selector: str, name: str) -> str | None:
    node = tree.document.query_selector(selector)
    return node.getattr(name, "").strip() or None if node else None


def _texts(tree: Any, tag: str) -> list[str]:
    # Iterating over the collection itself takes quadratic time; a slice does not.
    return [" ".join(node.text.split()) for node in tree.document.get_elements_by_tag_name(tag)[:]]


def _title(tree: Any) -> str | None:
    """The title without the site's name, which would pull a site's pages together."""
    title = " ".join((tree.title or "").split())
    for heading in filter(None, _texts(tree, "h1")):
        if not title or (title.startswith(heading) and 5 * len(heading) >= 2 * len(title)):
            return heading
    shortened = _SITE_SUFFIX.sub("", title)
    return (
        shortened if len(shortened.encode()) >= min(18, len(title.encode()) / 3) else title
    ) or None


def _article(text: str, tree: Any) -> str:
    """The run of lines that is richest in prose and poorest in links, without its lines of links.

    That leaves out menus, teasers and footers. A page that is little else keeps everything.
    """
    links = set(_texts(tree, "a"))

    def is_links(line: str) -> bool:
        words = _BETWEEN_LINKS.split(line)
        linked = sum(len(word) for word in words if word in links)
        return " ".join(line.split()) in links or linked > 0.7 * sum(map(len, words))

    lines = [(line, is_links(line)) for line in text.splitlines() if line.strip()]
    best, total, start = (0, 0, 0), 0, 0
    for stop, (line, linked) in enumerate(lines, 1):
        # In bytes, a Han character weighs what it says: about three letters.
        total += -_LINK_COST if linked else len(line.strip().encode(errors="replace")) - _LINE_COST
        if total < 0:
            total, start = 0, stop
        best = max(best, (total, start, stop))
    prose, start, stop = best
    if prose < max(2 * _SUBSTANTIAL, len(text.encode(errors="replace")) // 10):
        return text
    # Short lines that run on from the article, such as a list or a table, belong to it.
    while stop < len(lines) and not lines[stop][1]:
        stop += 1
    while start and not lines[start - 1][1]:
        start -= 1
    return "\n".join(line for line, linked in lines[start:stop] if not linked)


def _content(tree: Any) -> str:
    def extract(main: bool, skipped: list[str]) -> str:
        return extract_plain_text(
            tree,
            main_content=main,
            skip_elements=skipped,
            alt_texts=False,
            list_bullets=False,
            comments=False,
            post_meta=False,
        ).strip()

    text = extract(True, _FURNITURE)
    if len(text) < _SUBSTANTIAL:
        everything = extract(False, [*_FURNITURE, "body > header", "aside"])
        if len(everything) > 3 * len(text):
            text = everything
    return _article(text or extract(False, []), tree)


def parse(page: Page) -> Document:
    markup = decode(page.data, page.encoding)
    if re.search(r"<(?:rss|feed|rdf:RDF)\b", markup[:2000]):
        markup = html.unescape(_CDATA.sub("", markup))  # a feed wraps or escapes its HTML
    tree = HTMLTree.parse(markup)
    if tree.body is None:
        return replace(page.document, title=_title(tree))
    if tree.body.query_selector(_TOO_DEEP):
        return page.document.failed(f"nested deeper than the limit of {DEEPEST} elements")
    canonical = _attribute(tree, 'link[rel="canonical"]', "href")
    published = _attribute(tree, 'meta[property="article:published_time"]', "content")
    return replace(
        page.document,
        text=_content(tree),
        title=_title(tree),
        url=page.document.url or canonical,
        date=page.document.date
        or (published if re.match(r"\d{4}-\d\d-\d\d", published or "") else None),
    )
