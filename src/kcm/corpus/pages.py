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
_SITE_SUFFIX = re.compile(r"\s*[|｜].*|(?<=[^\x00-\x7f])\s*(?:_|--).*|(?:_|--)[^\x00-\x7f].*")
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
    return (shortened if 3 * len(shortened) >= len(title) else title) or None


def _without_link_lines(text: str, tree: Any) -> str:
    """Drop menus and teasers: lines made of link texts. A page that is little else keeps them."""
    links = set(_texts(tree, "a"))

    def is_links(line: str) -> bool:
        words = _BETWEEN_LINKS.split(line)
        linked = sum(len(word) for word in words if word in links)
        return " ".join(line.split()) in links or linked > 0.7 * sum(map(len, words))

    kept = [line for line in text.splitlines() if line.strip() and not is_links(line)]
    prose = [len(line) for line in kept if len(line) >= 40]
    return "\n".join(kept) if sum(prose) >= max(_SUBSTANTIAL, len(text) // 10) else text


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
        everything = extract(False, _FURNITURE)
        if len(everything) > 3 * len(text):
            text = everything
    return _without_link_lines(text or extract(False, []), tree)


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
