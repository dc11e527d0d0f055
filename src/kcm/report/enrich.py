"""Copies of HTML pages, with their keywords, topic and related pages as metadata."""

import logging
import os
import posixpath
from collections import deque
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any
from urllib.parse import quote

import numpy as np

from kcm.corpus import formats
from kcm.corpus.document import Page, Record
from kcm.corpus.reader import Corpus
from kcm.errors import InputError
from kcm.files import replacing
from kcm.intake import Intake
from kcm.mining.index import id_key, telling_terms
from kcm.mining.topics import name_from, spelled
from kcm.queries import search
from kcm.queries.annotating import annotate_tokens
from kcm.queries.annotator import Annotator
from kcm.report.links import web_url
from kcm.report.metadata import enriched, is_enriched
from kcm.rows import Rows
from kcm.state import State
from kcm.text.keys import KeySet
from kcm.text.tokens import Tokens

logger = logging.getLogger("kcm")

KEYWORDS = 10
RELATED_PAGES = 5
# A page this like another is that page, indexed under another name.
_SAME_PAGE = 0.985


class _Pages(Corpus):
    """The HTML files of a corpus, whose bytes wait here while they are annotated."""

    def __init__(self, corpus: Corpus, folder: Path) -> None:
        # An output folder inside the input holds an earlier run's copies.
        outside = [
            f for f in corpus.files if f.path and not f.path.resolve().is_relative_to(folder)
        ]
        if not outside and any(file.path for file in corpus.files):
            raise InputError("the copies would overwrite the input: choose another folder")
        files = [file for file in outside if formats.is_page(file, corpus.options)]
        if not files:
            raise InputError("the input holds no HTML files")
        super().__init__(files, corpus.options, corpus.account.max_errors)
        self.left_out = len(corpus.files) - len(files)
        self.waiting: deque[Record] = deque()

    def records(self) -> Iterator[Record]:
        return (self.waiting.append(record) or record for record in super().records())  # type: ignore[func-returns-value]


def _targets(pages: _Pages, folder: Path, inputs: Corpus) -> dict[str, str]:
    """Each page's path in the folder."""
    targets = {file.name: formats.without_compression(file.name) for file in pages.files}
    sources = {file.path.resolve() for file in inputs.files if file.path}
    if len(set(targets.values())) < len(pages.files):
        raise InputError("two pages would have the same name in the output folder")
    for name in targets.values():
        path = (folder / name).resolve()
        original = path in sources and not (
            path.is_relative_to(folder) and is_enriched(path.read_bytes())
        )
        if original or not path.is_relative_to(folder):
            raise InputError(f"{name} would be written over an input or outside the output folder")
    return targets


def _related(
    state: State, terms: Rows, own: tuple[str, str | None], targets: dict[str, str]
) -> list[str]:
    index = state.index
    if index is None or not len(terms.indices):
        return []
    found, scores = search.rank(state, index, terms, search.DOCUMENT_CLUSTERS, 8 * RELATED_PAGES, 1)
    found = found[scores < _SAME_PAGE]
    links = []
    for identifier, url in zip(
        index.cards.ids.get(found), index.cards.urls.get(found), strict=True
    ):
        link = web_url(url, identifier)
        if identifier == own[0] or (link and link == own[1]):
            continue
        if not link and identifier in targets:
            here = posixpath.dirname("/" + targets[own[0]])
            link = quote(posixpath.relpath("/" + targets[identifier], here))
        links += [link] if link else []
    return list(dict.fromkeys(links))[:RELATED_PAGES]


def enrich(
    state: State,
    corpus: Corpus,
    folder: str | os.PathLike[str],
    threads: int,
    advance: Callable[[int], None],
) -> dict[str, int]:
    if not isinstance(corpus, Corpus):
        raise InputError("enrich takes the pages as kcm.read(...)")
    root = Path(folder).resolve()
    pages = _Pages(corpus, root)
    targets, annotator, written = _targets(pages, root, corpus), Annotator(state, KEYWORDS), 0

    if (
        state.index
        and not KeySet(np.array(list(map(id_key, targets)), np.uint64))
        .has(state.index.id_keys)
        .any()
    ):
        logger.warning("no page is in the map's index by its path, so none will link to another")

    def finish(tokens: Tokens) -> tuple[list[list[Any]], Rows]:
        terms = telling_terms(state.lexicon.vectors(tokens).rows, state.idf)
        return annotate_tokens(state, annotator, tokens), terms

    for batch, ((_, topics, _, keywords, _), terms) in Intake(
        pages, state.tokenizer, threads
    ).finished(finish):
        for number, document in enumerate(batch.documents):
            page = pages.waiting.popleft()
            if document.error is not None or not isinstance(page, Page):
                continue
            name, url = str(document.id), web_url(document.url)
            data: dict[str, Any] = {"@context": "https://schema.org", "@type": "WebPage"}
            data |= {"name": document.title, "url": url, "keywords": keywords[number]}
            if (topic := topics[number]) >= 0:
                words = spelled(
                    state.topics.keywords,
                    int(np.searchsorted(state.topics.ids, topic)),
                    state.vocabulary,
                )
                data["about"] = {
                    "@type": "DefinedTerm",
                    "termCode": str(topic),
                    "name": name_from(words),
                }
            data["relatedLink"] = _related(
                state, terms.between(number, number + 1), (name, url), targets
            )
            target = root / targets[name]
            target.parent.mkdir(parents=True, exist_ok=True)
            with replacing(target, durable=False) as stream:
                stream.write(
                    enriched(
                        page.data,
                        keywords[number],
                        {k: v for k, v in data.items() if v},
                        page.encoding,
                    )
                )
            written += 1
        advance(len(batch.documents))
    return {
        "written": written,
        "unreadable": pages.account.unreadable,
        "skipped_files": pages.left_out,
    }
