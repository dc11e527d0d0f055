"""Copies of HTML pages, with their keywords, topic and related pages as metadata."""

import logging
import os
import posixpath
from collections import deque
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any
from urllib.parse import quote

from kcm.corpus import formats
from kcm.corpus.document import Page, Record
from kcm.corpus.fields import Remembered
from kcm.corpus.reader import Corpus
from kcm.documents.folders import Folders
from kcm.errors import InputError
from kcm.kernels.keys import isin, string_keys
from kcm.maps.state import State
from kcm.queries.annotating import Annotator
from kcm.queries.search import queries_of, similar_nearby
from kcm.report.links import public_text, web_url
from kcm.report.metadata import enriched, is_enriched
from kcm.storage.files import replacing
from kcm.text.batches import BatchTokenizer
from kcm.text.embeddings import Embedder
from kcm.text.reprints import agree, signatures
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

    def records(self, remembered: Remembered | None = None) -> Iterator[Record]:
        return map(self._noted, super().records(remembered))

    def _noted(self, record: Record) -> Record:
        self.waiting.append(record)
        return record


def _targets(pages: _Pages, folder: Path, inputs: Corpus) -> dict[str, str]:
    """Each page's path in the folder."""
    targets = {file.name: formats.without_compression(file.name) for file in pages.files}
    sources = {file.path.resolve() for file in inputs.files if file.path}
    if len(set(targets.values())) < len(pages.files):
        raise InputError("two pages would have the same name in the output folder")
    for name in targets.values():
        path = (folder / name).resolve()
        inside = path.is_relative_to(folder)
        if not inside or (path in sources and not is_enriched(path.read_bytes())):
            raise InputError(f"{name} would be written over an input or outside the output folder")
    return targets


def _naming(state: State, pages: Corpus) -> Folders:
    """Pages may be a part of a site that the map knows, or a copy of it that lies anywhere."""
    index = state.documents.index

    def indexed(folders: Folders) -> int:
        keys = string_keys(folders.id_of(file.folder, file.name) for file in pages.files)
        return int(isin(keys, index.id_keys).sum()) if index else 0

    best = max(Folders(()), Folders(state.history.folders), key=indexed)
    if index and not indexed(best):
        logger.warning("no page is in the map's index by its path, so none will link to another")
    return best


def _links(
    candidates: list[tuple[str, str]], own: tuple[str, str | None], targets: dict[str, str]
) -> list[str]:
    """Links from a page, given its name and URL, to the first ids and URLs that can have one."""
    links: dict[str, None] = {}
    for identifier, url in candidates:
        link = web_url(url, identifier)
        if identifier == own[0] or (link and link == own[1]):
            continue
        if not link and identifier in targets:
            here = posixpath.dirname("/" + targets[own[0]])
            link = quote(posixpath.relpath("/" + targets[identifier], here))
        if link:
            links[link] = None
        if len(links) == RELATED_PAGES:
            break
    return list(links)


class _Describer:
    """Each page's keywords, topic and most similar indexed documents. Threads may share one."""

    def __init__(self, state: State) -> None:
        self._state = state
        self._annotator = Annotator(state, KEYWORDS)
        self._by_neuron = state.index.by_neuron(state.grid.size) if state.documents.index else None
        self._about = {
            topic: {"@type": "DefinedTerm", "termCode": str(topic), "name": name}
            for topic, name in state.topic_names.items()
        }

    def _most_similar(self, tokens: Tokens) -> Iterator[list[tuple[str, str]]]:
        """For each page, the ids and URLs of similar documents that are not copies of it."""
        state = self._state
        if self._by_neuron is None:
            yield from ([] for _ in range(tokens.documents))
            return
        vectors, queries = queries_of(state, state.lexicon.boilerplate.strip(tokens))
        dense = state.term_vectors.encode(vectors) if state.term_vectors else None
        for number, (query, signature) in enumerate(zip(queries, signatures(tokens), strict=True)):
            if not vectors.rows.lengths[number]:
                yield []
                continue
            own = None if dense is None else dense[[number]]
            rows, scores = similar_nearby(state, self._by_neuron, query, own, 8 * RELATED_PAGES)
            copies = agree(state.documents.signatures[rows], signature, 1)
            rows = rows[(scores < _SAME_PAGE) & ~copies]
            yield list(zip(state.index.ids.get(rows), state.index.urls.get(rows), strict=True))

    def __call__(self, tokens: Tokens) -> list[tuple[list[str], Any, list[tuple[str, str]]]]:
        results = self._annotator(tokens)
        topics = [
            -1 if outlier else topic
            for topic, outlier in zip(results["topic"], results["outlier"], strict=True)
        ]
        about = map(self._about.get, topics)
        return list(zip(results["keywords"], about, self._most_similar(tokens), strict=True))


def enrich(
    state: State,
    corpus: Corpus,
    folder: str | os.PathLike[str],
    *,
    encoder: Any,
    threads: int,
    advance: Callable[[int], None],
) -> dict[str, int]:
    if not isinstance(corpus, Corpus):
        raise InputError("enrich takes the pages as kcm.read(...)")
    root = Path(folder).resolve()
    pages = _Pages(corpus, root)
    paths, written = _targets(pages, root, corpus), 0
    folders = _naming(state, pages)
    targets = {folders.id_of(file.folder, file.name): paths[file.name] for file in pages.files}

    embedder = Embedder(encoder, state.embedding_dimensions)
    batches = BatchTokenizer(pages, state.tokenizer, threads, embedder=embedder)
    for batch, described in batches.finished(_Describer(state)):
        for document, description in zip(folders.rooted(batch.documents), described, strict=True):
            keywords, about, most_similar = description
            page = pages.waiting.popleft()
            if document.error is not None or not isinstance(page, Page):
                continue
            name = str(document.id)
            url = web_url(document.url)
            data: dict[str, Any] = {
                "@context": "https://schema.org",
                "@type": "WebPage",
                "name": public_text(document.title or ""),
                "url": url,
                "keywords": keywords,
                "about": about,
                "relatedLink": _links(most_similar, (name, url), targets),
            }
            data = {field: value for field, value in data.items() if value}
            target = root / targets[name]
            target.parent.mkdir(parents=True, exist_ok=True)
            with replacing(target, durable=False) as stream:
                stream.write(enriched(page.data, keywords, data, page.encoding))
            written += 1
        advance(len(batch.documents))
    return {
        "written": written,
        "unreadable": pages.account.unreadable,
        "skipped_files": pages.left_out,
    }
