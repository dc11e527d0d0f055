"""From any input to chunks of tokens, in order, using all the cores."""

import codecs
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from contextlib import closing
from dataclasses import replace
from typing import Any, NamedTuple, TypeVar

import numpy as np
import xxhash

from kcm.corpus import columns
from kcm.corpus.dates import day_of
from kcm.corpus.document import Document, Page, Record
from kcm.corpus.fields import Remembered
from kcm.corpus.reader import MAX_ERRORS, Corpus, ReadCounts, parsed
from kcm.errors import InputError
from kcm.parallel.workers import parallel_map
from kcm.text.embeddings import Embedder
from kcm.text.tokenizer import Content, Tokenizer
from kcm.text.tokens import Tokens

Result = TypeVar("Result")

# The first chunks are small, so that a short input spreads over the cores. Later ones grow with
# what has been read, since a word is judged and counted once in each chunk.
CHUNK_CHARACTERS, _LARGEST_CHUNK, _GROWTH = 300_000, 4, 0.1
OPENING_CHARACTERS = 200
# What a document costs beyond its text, and a byte of HTML beside a character, in characters.
_DOCUMENT_COST, _PAGE_BYTE_COST = 40, 0.15


class TokenizedChunk(NamedTuple):
    documents: list[Document]  # of a page's text, only the opening comes back from its worker
    tokens: Tokens
    digests: np.ndarray  # uint64: of each title and text


def digest(title: str, text: str | Iterable[str]) -> int:
    whole = "\0".join([title, text if isinstance(text, str) else "\0".join(text)])
    return xxhash.xxh3_64_intdigest(codecs.utf_16_le_encode(whole, "surrogatepass")[0])


def _content(document: Document) -> Content:
    return document.title or "", document.text


class _ChunkTokenizer(NamedTuple):
    """Parses and tokenizes one chunk. Threads and worker processes both run it."""

    tokenizer: Tokenizer
    page_characters: int | None  # how much of a page's text is sent back

    def __call__(
        self, items: list[Content | Page]
    ) -> tuple[Tokens, np.ndarray, dict[int, Document]]:
        pages = {n: parsed(item) for n, item in enumerate(items) if isinstance(item, Page)}
        contents = [
            _content(pages[n]) if isinstance(item, Page) else item for n, item in enumerate(items)
        ]
        digests = np.array([digest(*content) for content in contents], np.uint64)
        return (
            self.tokenizer(contents)._replace(digests=digests),
            digests,
            {n: replace(d, text=d.text[: self.page_characters]) for n, d in pages.items()},
        )


def _with_readable_date(record: Record) -> Record:
    if isinstance(record, Document) and record.date is not None:
        try:
            day_of(record.date)
        except InputError as error:
            return replace(record.failed(error), date=None)
    return record


def _chunked(records: Iterable[Record]) -> Iterator[list[Record]]:
    chunk: list[Record] = []
    size, limit = 0.0, float(CHUNK_CHARACTERS)
    read = 0.0
    for record in records:
        chunk.append(record)
        if isinstance(record, Page):
            size += len(record.data) * _PAGE_BYTE_COST + _DOCUMENT_COST
        else:
            size += len(record.text) * (1 if isinstance(record.text, str) else 5) + _DOCUMENT_COST
        if size >= limit:
            yield chunk
            read += size
            limit = min(max(_GROWTH * read, CHUNK_CHARACTERS), _LARGEST_CHUNK * CHUNK_CHARACTERS)
            chunk, size = [], 0
    if chunk:
        yield chunk


class BatchTokenizer:
    """One pass over an input. Documents without an id are numbered from `first`.

    Where documents are `dated`, one whose date cannot be read is a bad record. An `embedder` adds
    their embeddings to the tokens. Records are read by any `remembered` fields.
    """

    def __init__(
        self,
        data: Any,
        tokenizer: Tokenizer,
        jobs: int,
        *,
        first: int = 0,
        max_errors: float = MAX_ERRORS,
        dated: bool = False,
        embedder: Embedder | None = None,
        remembered: Remembered | None = None,
    ) -> None:
        self._records: Iterator[Record]
        if isinstance(data, Corpus):
            self._records, self.account = data.records(remembered), data.account
        else:
            self._records = columns.documents(data, first, remembered)
            self.account = ReadCounts(max_errors)
        if dated:
            self._records = map(_with_readable_date, self._records)
        self._tokenizer, self._jobs, self._embedder = tokenizer, jobs, embedder

    def __iter__(self) -> Iterator[TokenizedChunk]:
        return (batch for batch, _ in self.finished(lambda tokens: None))

    def finished(
        self, finish: Callable[[Tokens], Result], *, needs_embeddings: bool = True
    ) -> Iterator[tuple[TokenizedChunk, Result]]:
        """Each chunk, with the result of `finish` on its tokens. That runs on a local thread."""
        waiting: deque[list[Record]] = deque()

        def work() -> Iterator[list[Content | Page]]:
            for chunk in _chunked(self._records):
                waiting.append(chunk)
                yield [record if isinstance(record, Page) else _content(record) for record in chunk]

        embedder = self._embedder
        # Embeddings are added here, in order, so a `finish` that needs them has to wait.
        early = not needs_embeddings or embedder is None or embedder.dimensions == 0
        portable = isinstance(self._tokenizer.settings.segmenter, str)
        tokenize: Any = _ChunkTokenizer(
            self._tokenizer, None if embedder and embedder.encode else OPENING_CHARACTERS
        )
        results: Any = parallel_map(
            tokenize,
            lambda cut: (*cut, finish(cut[0]) if early else None),
            work(),
            self._jobs,
            portable=portable,
            holds_gil=lambda items: isinstance(items[0], Page),
        )
        with closing(results):
            for tokens, digests, pages, result in results:
                documents = [pages.get(n, record) for n, record in enumerate(waiting.popleft())]
                for document in documents:
                    self.account.note(document)
                if embedder:
                    tokens = tokens._replace(embeddings=embedder(documents))
                yield (
                    TokenizedChunk(documents, tokens, digests),
                    result if early else finish(tokens),
                )
        self.account.check()
