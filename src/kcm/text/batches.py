"""From any input to chunks of tokens, in order, using all the cores."""

import codecs
from bisect import bisect_left
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from contextlib import closing
from dataclasses import replace
from itertools import accumulate, starmap
from typing import Any, NamedTuple, TypeVar

import numpy as np
import xxhash

from kcm.corpus import columns
from kcm.corpus.dates import UNDATED, days_of, unreadable_date
from kcm.corpus.document import Document, Documents, Page, Record
from kcm.corpus.fields import Remembered
from kcm.corpus.reader import MAX_ERRORS, Corpus, ReadCounts, parsed
from kcm.parallel.workers import parallel_map
from kcm.text.embeddings import Embedder
from kcm.text.tokenizer import Tokenizer
from kcm.text.tokens import Tokens

Result = TypeVar("Result")

# The first chunks are small, so that a short input spreads over the cores. Later ones grow with
# what has been read, since a word is judged and counted once in each chunk.
CHUNK_CHARACTERS, _LARGEST_CHUNK, _GROWTH = 300_000, 4, 0.1
OPENING_CHARACTERS = 200
# What a document costs beyond its text, and a byte of HTML beside a character, in characters.
_DOCUMENT_COST, _PAGE_BYTE_COST = 40, 0.15


class TokenizedChunk(NamedTuple):
    documents: Documents  # of a page's text, only the opening comes back from its worker
    tokens: Tokens
    digests: np.ndarray  # uint64: of each title and text


def digest(title: str, text: str | Iterable[str]) -> int:
    whole = "\0".join([title, text if isinstance(text, str) else "\0".join(text)])
    return xxhash.xxh3_64_intdigest(codecs.utf_16_le_encode(whole, "surrogatepass")[0])


class _Chunk(NamedTuple):
    documents: Documents
    pages: dict[int, Page]  # by position: those that are still to be parsed


class _Contents(NamedTuple):
    """What a worker needs of a chunk."""

    titles: list[str | None]
    texts: list[Any]
    pages: dict[int, Page]


class _ChunkTokenizer(NamedTuple):
    """Parses and tokenizes one chunk. Threads and worker processes both run it."""

    tokenizer: Tokenizer
    page_characters: int | None  # how much of a page's text is sent back

    def __call__(self, chunk: _Contents) -> tuple[Tokens, dict[int, Document]]:
        contents = list(zip([title or "" for title in chunk.titles], chunk.texts, strict=True))
        pages = {n: parsed(page) for n, page in chunk.pages.items()}
        for n, page in pages.items():
            contents[n] = page.title or "", page.text
        digests = np.fromiter(starmap(digest, contents), np.uint64)
        return (
            self.tokenizer(contents)._replace(digests=digests),
            {n: replace(d, text=d.text[: self.page_characters]) for n, d in pages.items()},
        )


def _fail_unreadable_dates(documents: Documents) -> None:
    for n in np.flatnonzero(days_of(documents.date) == UNDATED).tolist():
        if (date := documents.date[n]) is not None:
            documents[n] = replace(documents[n].failed(unreadable_date(date)), date=None)


def _sized(record: Record) -> tuple[Documents, list[float]]:
    """A record's documents, and what each costs."""
    if isinstance(record, Page):
        cost = len(record.data) * _PAGE_BYTE_COST + _DOCUMENT_COST
        return Documents.of([record.document]), [cost]
    some = record if isinstance(record, Documents) else Documents.of([record])
    lengths = (len(text) if isinstance(text, str) else 5 * len(text) for text in some.text)
    return some, [length + _DOCUMENT_COST for length in lengths]


def _chunked(records: Iterable[Record]) -> Iterator[_Chunk]:
    """Where a chunk ends follows from its texts alone, whatever slices they came in."""
    parts: list[Documents] = []
    pages: dict[int, Page] = {}
    count, end, read = 0, float(CHUNK_CHARACTERS), 0.0
    for record in records:
        some, costs = _sized(record)
        if isinstance(record, Page):
            pages[count] = record
        totals = list(accumulate(costs, initial=read))[1:]
        read = totals[-1]
        while totals and totals[-1] >= end:
            cut = bisect_left(totals, end) + 1
            yield _Chunk(Documents.join([*parts, some.between(0, cut)]), pages)
            size = max(_GROWTH * totals[cut - 1], CHUNK_CHARACTERS)
            end = totals[cut - 1] + min(size, _LARGEST_CHUNK * CHUNK_CHARACTERS)
            parts, pages, count, some, totals = [], {}, 0, some.between(cut, None), totals[cut:]
        parts.append(some)
        count += len(some)
    if count:
        yield _Chunk(Documents.join(parts), pages)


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
        self._dated = dated
        self._tokenizer, self._jobs, self._embedder = tokenizer, jobs, embedder

    def __iter__(self) -> Iterator[TokenizedChunk]:
        return (batch for batch, _ in self.finished(lambda tokens: None))

    def finished(
        self, finish: Callable[[Tokens], Result], *, needs_embeddings: bool = True
    ) -> Iterator[tuple[TokenizedChunk, Result]]:
        """Each chunk, with the result of `finish` on its tokens. That runs on a local thread."""
        waiting: deque[Documents] = deque()

        def work() -> Iterator[_Contents]:
            for documents, pages in _chunked(self._records):
                if self._dated:
                    _fail_unreadable_dates(documents)
                waiting.append(documents)
                yield _Contents(documents.title, documents.text, pages)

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
            holds_gil=lambda chunk: bool(chunk.pages),
        )
        with closing(results):
            for tokens, pages, result in results:
                documents = waiting.popleft()
                for position, page in pages.items():
                    documents[position] = page
                self.account.note_all(documents)
                if embedder:
                    tokens = tokens._replace(embeddings=embedder(documents))
                yield (
                    TokenizedChunk(documents, tokens, tokens.digests),
                    result if early else finish(tokens),
                )
        self.account.check()
