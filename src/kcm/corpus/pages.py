"""The text, title, URL and date of a web page."""

import html
import json
import re
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from itertools import islice
from typing import Any

from selectolax.lexbor import LexborHTMLParser

from kcm.corpus.dates import day_of, iso, today
from kcm.corpus.document import Document, Page
from kcm.corpus.main_text import main_text, plain_text
from kcm.corpus.streams import document_text
from kcm.errors import InputError

# Extraction time grows with the square of the depth. Chromium flattens a page at 512 too.
DEEPEST = 512
# A main text of fewer bytes may be a miss, and is checked against the whole page.
SUBSTANTIAL = 50
# A dateline is looked for in so many characters after the headline.
DATELINE_CHARACTERS = 200

_TAG = re.compile("<(/?)[A-Za-z]")
_TOO_DEEP = ">".join("*" * DEEPEST)
# HTML would take all that follows one of these for its content.
_SELF_CLOSED = re.compile(
    r"<(script|style|title|textarea|iframe|noscript|select|button|object|a)\b([^<>]*)"
    r"(?<=[\s\"'a-z])/>"
)
_CDATA = re.compile(r"<!\[CDATA\[((?:(?!<!\[CDATA\[).)*?)\]\]>", re.DOTALL)
_SEPARATOR = re.compile(
    r"\s[-–—·•»«›/]\s|\s?(?:[|｜]|::)\s?|(?<=[^\x00-\x7f])(?:_|--?)|(?:_|--)(?=[^\x00-\x7f])"
)
_DATELINE = re.compile(r"(?<!\d)(?:19|20)\d\d\s?[-/.年]\s?\d\d?\s?[-/.月]\s?\d\d?")
# A year, alone or at the start of a date in digits, and not in the address of a standard.
_YEAR = re.compile(r"(?:20[0-3]|199)\d(?<!\d{5})(?<!w3\.org/\d{4})(?:(?!\d)|[01]\d[0-3]\d)")
_HAN = re.compile("[\u4e00-\u9fff]")
_PUBLISHED = ", ".join(
    f'meta[{attribute}="{name}" i]'
    for attribute in ("property", "name", "itemprop")
    for name in ("article:published_time", "datePublished", "pubdate", "publishdate")
)


def _squeezed(text: str | None) -> str:
    return " ".join((text or "").split())


def _attribute(tree: Any, selector: str, name: str) -> str:
    node = tree.css_first(selector)
    return _squeezed(node.attrs.get(name)) if node else ""


def _linked_data(tree: Any) -> Iterator[dict[str, Any]]:
    """The page's schema.org objects."""
    for script in tree.css('script[type="application/ld+json"]'):
        with suppress(ValueError, RecursionError):
            data = json.loads(script.text(), strict=False)
            items = data.get("@graph", [data]) if isinstance(data, dict) else data
            if isinstance(items, list):
                yield from (item for item in items if isinstance(item, dict))


def _letters(text: str) -> str:
    return "".join(filter(str.isalnum, text.casefold()))


def _without_site(title: str) -> str:
    """A title without the site's and the section's names, which would pull their pages together."""
    while separators := list(_SEPARATOR.finditer(title)):
        before = title[: separators[-1].start()].strip()
        after = title[separators[-1].end() :].strip()
        if len(after.encode()) > max(1.5 * len(before.encode()), 18):
            if len(separators) > 1:
                return before
            return title if _HAN.search(before) else after
        title = before
    return title


def _title(tree: Any) -> str | None:
    """The heading that the page's own titles repeat, or else the best of those."""
    node = tree.css_first("title")
    titles = [
        _attribute(tree, 'meta[property="og:title"]', "content"),
        _squeezed(node and node.text()),
    ]
    site = _letters(_attribute(tree, 'meta[property="og:site_name"]', "content"))
    headings = [
        text
        for node in tree.css("h1")[:20]
        if (text := _squeezed(node.text())) and _letters(text) != site
    ]
    for title in filter(None, titles):
        core = _letters(_without_site(title))
        repeated = [
            text
            for text in headings
            if (own := _letters(text)) and own in _letters(title) and 2 * len(own) >= len(core)
        ]
        first = _letters(_SEPARATOR.split(title)[0])
        if repeated := repeated or [text for text in headings if _letters(text) == first]:
            return max(repeated, key=len)
    return next(filter(None, [*map(_without_site, titles), *headings]), None)


def _usable(date: Any) -> str | None:
    with suppress(InputError):
        if isinstance(date, str) and 0 < (day := day_of(date)) <= today() + 1:
            return iso(day)
    return None


def _date(tree: Any, markup: str, title: str | None, linked: list[dict[str, Any]]) -> str | None:
    """The day of publication: as it is declared, in a Chinese dateline, or as htmldate finds it."""
    declared = [
        _attribute(tree, _PUBLISHED, "content"),
        *(item.get("datePublished") for item in linked),
    ]
    if day := next(filter(None, map(_usable, declared)), None):
        return day
    if title and _HAN.search(title):
        text = _squeezed(tree.body.text())
        for headline in islice(re.finditer(re.escape(title), text), 5):
            found = _DATELINE.search(text, headline.end(), headline.end() + DATELINE_CHARACTERS)
            if day := _usable(found and found[0]):
                return day
    if not _YEAR.search(markup):
        return None
    import htmldate  # it takes longer to load than many pages do to read

    # Given a string that looks like an address, it would download that.
    page = markup.encode(errors="replace")
    return htmldate.find_date(page, extensive_search=False, original_date=True)


def _as_html(markup: str) -> str:
    """XHTML in the form that an HTML parser reads rightly."""
    if not re.search(r"<\?xml|/1999/xhtml", markup[:1000]):
        return markup
    markup = _SELF_CLOSED.sub(r"<\1\2></\1>", markup)
    return _CDATA.sub(lambda found: html.escape(found[1], quote=False), markup)


def _tree(markup: str) -> Any:
    """The parsed page, unless it is too deep.

    The parser too takes the square of the depth. So wherever the count of unclosed tags has
    doubled, the page up to there is tried first.
    """
    ends, unclosed, limit = [], 0, 8 * DEEPEST
    for tag in _TAG.finditer(markup) if markup.count("<") > 2 * limit else ():
        unclosed = max(unclosed - 1, 0) if tag[1] else unclosed + 1
        if unclosed > limit:
            ends.append(tag.start())
            limit *= 2
    for end in (*ends, None):
        tree = LexborHTMLParser(markup[:end])
        if tree.body is not None and tree.body.css_first(_TOO_DEEP):
            raise InputError(f"nested deeper than the limit of {DEEPEST} elements")
    return tree


def parse(page: Page) -> Document:
    try:
        markup = _as_html(document_text(page.data, page.encoding))
        tree = _tree(markup)
    except InputError as error:
        return page.document.failed(error)
    if tree.body is None:
        return replace(page.document, title=_title(tree))
    linked = list(_linked_data(tree))
    url = _attribute(tree, 'link[rel="canonical"]', "href")
    tree.body.strip_tags(["script", "style", "svg"])
    title = _title(tree)
    date = page.document.date or _date(tree, markup, title, linked)
    text = main_text(tree.body)
    # A page that scripts fill in may still carry its article as data.
    bodies = [
        plain_text(body)
        for item in linked
        if isinstance(body := item.get("articleBody"), str) and len(body) > 2 * len(text)
    ]
    text = max([text, *bodies], key=len)
    if len(text.encode(errors="replace")) < SUBSTANTIAL:
        text = max(text, plain_text(markup), key=len)
    return replace(
        page.document,
        text=text,
        title=title,
        url=page.document.url or url or None,
        date=date,
    )
