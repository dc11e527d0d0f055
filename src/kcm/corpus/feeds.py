"""RSS and Atom feeds, through feedparser."""

import html
import io
import re
from collections.abc import Iterator
from typing import Any

import feedparser

from kcm.corpus.fields import Row
from kcm.corpus.main_text import plain_text
from kcm.errors import CutShortError

_END = re.compile(r"</(?:\w+:)?(?:rss|feed|RDF)\s*>")


def _text(detail: Any) -> str:
    if not detail:
        return ""
    if detail.type == "text/plain":
        return detail.value
    # RSS does not say whether it is HTML, and a text without tags may have line breaks to keep.
    return plain_text(detail.value) if "<" in detail.value else html.unescape(detail.value)


def feed_rows(markup: str) -> tuple[str, Iterator[Row]]:
    """What tells the feed from others, and a record for each item."""
    if not _END.search(markup):
        raise CutShortError("the feed is cut short")
    # Given a string, feedparser would take it for a path or an address.
    feed = feedparser.parse(
        io.BytesIO(markup.lstrip().encode()),
        response_headers={"content-type": "application/xml; charset=utf-8"},
        resolve_relative_uris=False,
        sanitize_html=False,
    )
    return f"feed {feed.feed.get('link')} {feed.feed.get('title')}", _rows(feed)


def _rows(feed: Any) -> Iterator[Row]:
    for number, entry in enumerate(feed.entries, 1):
        # dict.get, since feedparser's own warns of its fallbacks.
        date = dict.get(entry, "published") or dict.get(entry, "updated")
        bodies = [entry.get("summary_detail"), *entry.get("content", ())]
        record = {
            "id": entry.get("id") or None,
            "title": _text(entry.get("title_detail")),
            "text": max(map(_text, bodies), key=len),
            "url": entry.get("link") if "://" in entry.get("link", "") else None,
            "date": date,
            "author": entry.get("author"),
            "tags": [tag.term for tag in entry.get("tags", ()) if tag.term],
            "source": feed.feed.get("title"),
        }
        yield number, record
