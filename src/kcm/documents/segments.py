"""The words of the documents, in segments of consecutive rows.

A segment has its own list of words, so no change to the vocabulary touches it, and an update
copies most segments from the old file to the new one as they are.
"""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Self

import numpy as np

from kcm.base.machine import release_pages
from kcm.documents import _words
from kcm.documents.query import Query
from kcm.kernels._keys import sort_keys
from kcm.kernels.keys import NO_KEYS, KeySet, factorize
from kcm.kernels.linalg import column_counts
from kcm.kernels.rows import Rows, offsets
from kcm.parallel.threads import parallel_for, thread_map
from kcm.text.tokens import Words
from kcm.text.vectors import BOILERPLATE_COUNT
from kcm.text.vocabulary import Vocabulary

# Larger segments repeat fewer words in their lists, but take longer to pack again.
SEGMENT_ENTRIES = 8_000_000
# The count that each level stands for, and the least count of each. Both are part of the format.
_COUNTS = np.array([0, BOILERPLATE_COUNT, 1, 2, 3.5, 6, 11, 24], np.float32)
_LEVEL_OF_COUNT = np.searchsorted([0, 1, 2, 3, 5, 8, 16], np.arange(17), "right").astype(np.uint64)
_OWN_COUNTS = _COUNTS * (_COUNTS >= 1)
_TERM_FREQUENCIES = np.append(np.float32(0), 1 + np.log(_COUNTS[1:]))
_DOCUMENTS_PER_CALL = 4000


@dataclass(frozen=True, eq=False)
class Segment(ABC):
    """What the two kinds of segment share."""

    keys: np.ndarray  # uint64: each word's key, or 0 once no document holds it
    indptr: np.ndarray  # int64
    entries: np.ndarray

    @property
    def size(self) -> int:
        return len(self.indptr) - 1

    @cached_property
    def known(self) -> KeySet:
        return KeySet(self.keys)

    def keep(self, mask: np.ndarray) -> Self:
        """The segment with only the documents under a mask."""
        rows = Rows(self.indptr, self.entries, None, 0).take(mask)
        return replace(self, indptr=rows.indptr, entries=rows.indices)

    def _spread(self, keys: np.ndarray, values: np.ndarray) -> np.ndarray:
        """An array over the segment's words, with values at some keys and a spare last entry."""
        spread = np.zeros(len(self.keys) + 1, np.float32)
        spread[self.known.first(keys)] = values
        spread[-1] = 0
        return spread

    @abstractmethod
    def dots(self, query: Query, documents: np.ndarray, threads: int) -> np.ndarray:
        """Some documents' tf-idf vectors times a query's."""

    @abstractmethod
    def query(self, document: int, vocabulary: Vocabulary) -> Query:
        """One of the documents as a query."""

    @abstractmethod
    def norms(self, vocabulary: Vocabulary) -> np.ndarray:
        """The length of each document's tf-idf vector."""


class TopTerms(Segment):
    """Documents that came in format 1, which kept their heaviest terms at unit length."""

    def norms(self, vocabulary: Vocabulary) -> np.ndarray:
        return np.ones(self.size, np.float32)

    def dots(self, query: Query, documents: np.ndarray, threads: int) -> np.ndarray:
        by_term = self._spread(query.top_keys, query.top_terms.data / np.float32(255))
        out = np.empty(len(documents), np.float32)
        scan = partial(_words.scan_top_terms, self.indptr, self.entries, documents, by_term, out)
        parallel_for(scan, np.arange(len(documents) + 1), 10 * _DOCUMENTS_PER_CALL, threads)
        return out

    def query(self, document: int, vocabulary: Vocabulary) -> Query:
        entries = self.entries[self.indptr[document] : self.indptr[document + 1]]
        terms = vocabulary.known.find(self.keys.take(entries >> 8, mode="clip"))
        weights = (entries & 255).astype(np.float32) / 255
        row = Rows(offsets([len(terms)]), terms, weights, len(vocabulary))
        return Query.of_terms(row.where(terms >= 0), vocabulary)


class AllWords(Segment):
    """Documents with every word that they hold, and every phrase that was a term when they came."""

    def keep(self, mask: np.ndarray) -> Self:
        kept = super().keep(mask)
        held = _words.count_words(kept.indptr, kept.entries, len(self.keys)) > 0
        return replace(kept, keys=self.keys * held)

    def _unpack(
        self, documents: np.ndarray, columns: np.ndarray, width: int, *, boilerplate: bool
    ) -> Rows:
        counts = _COUNTS if boilerplate else _OWN_COUNTS
        return Rows(*_words.unpack(self.indptr, self.entries, documents, columns, counts), width)

    def words(self, documents: np.ndarray, *, boilerplate: bool) -> Words:
        """Some documents' words, with or without those that only their boilerplate has."""
        columns = np.arange(len(self.keys) + 1, dtype=np.int32)
        columns[-1] = -1
        return Words(
            self.keys, self._unpack(documents, columns, len(self.keys), boilerplate=boilerplate)
        )

    def counts(self, documents: np.ndarray, wanted: KeySet, *, boilerplate: bool) -> Rows:
        """How often some documents hold each of the `wanted` words."""
        columns = np.append(wanted.find(self.keys), np.int32(-1))
        if columns.max() < 0:
            return Rows.empty(len(documents), len(wanted))
        return self._unpack(documents, columns, len(wanted), boilerplate=boilerplate)

    def _scan(
        self, documents: np.ndarray, by_word: np.ndarray, by_level: np.ndarray, threads: int
    ) -> np.ndarray:
        out = np.empty(len(documents), np.float32)
        scan = partial(_words.scan, self.indptr, self.entries, documents, by_word, by_level, out)
        parallel_for(scan, np.arange(len(documents) + 1), _DOCUMENTS_PER_CALL, threads)
        return out

    def dots(self, query: Query, documents: np.ndarray, threads: int) -> np.ndarray:
        by_word = self._spread(query.keys, query.weights * query.idf)
        return self._scan(documents, by_word, _TERM_FREQUENCIES, threads)

    def norms(self, vocabulary: Vocabulary) -> np.ndarray:
        idf = vocabulary.idf_of(np.append(vocabulary.known.find(self.keys), np.int64(-1)))
        squares = self._scan(np.arange(self.size), idf * idf, _TERM_FREQUENCIES**2, 1)
        release_pages(self.entries)
        return np.sqrt(squares)

    def query(self, document: int, vocabulary: Vocabulary) -> Query:
        counts = self.words(np.array([document]), boilerplate=False).counts
        return Query.of(self.keys[counts.indices], counts.data, vocabulary)


def _pack(term_keys: np.ndarray, parts: Sequence[tuple[Rows, Words]], threads: int) -> AllWords:
    """One segment from runs of documents, each as its counts of terms and of other words."""
    held = [column_counts(Rows.stack([terms.binary() for terms, _ in parts])) > 0]
    held += [column_counts(other.counts) > 0 for _, other in parts]
    lists = [term_keys, *(other.keys for _, other in parts)]
    # Terms come first, and so the commonest words, which keeps the gaps between numbers short.
    keys = np.concatenate([keys[mask] for keys, mask in zip(lists, held, strict=True)])
    numbers, firsts = factorize(keys)
    shifted = np.append(numbers, np.int64(0)).astype(np.uint64) << np.uint64(3)
    starts = offsets([int(mask.sum()) for mask in held])
    places = [
        shifted[start + np.cumsum(mask) - 1] for start, mask in zip(starts, held, strict=False)
    ]

    def triples(rows: Rows, place: np.ndarray) -> np.ndarray:
        result = np.repeat(np.arange(rows.height, dtype=np.uint64) << np.uint64(32), rows.lengths)
        result |= place.take(rows.indices)
        result |= (7 - _LEVEL_OF_COUNT).take(rows.data.astype(np.intp), mode="clip")
        return result

    def pack_part(number: int) -> tuple[np.ndarray, np.ndarray]:
        terms, other = parts[number]
        both = np.concatenate(
            [triples(terms, places[0]), triples(other.counts, places[number + 1])]
        )
        sort_keys(both)
        return _words.pack(both, terms.height)

    lengths, entries = zip(*thread_map(pack_part, range(len(parts)), threads), strict=True)
    return AllWords(keys[firsts], offsets(np.concatenate(lengths)), np.concatenate(entries))


def pack_segments(
    term_keys: np.ndarray, parts: Iterable[tuple[Rows, Words]], threads: int
) -> Iterator[AllWords]:
    """Segments from runs of documents, each as its counts of terms and of other words."""
    waiting: list[tuple[Rows, Words]] = []
    entries = 0
    for terms, other in parts:
        waiting.append((terms, other))
        entries += len(terms.indices) + len(other.counts.indices)
        if entries >= SEGMENT_ENTRIES:
            yield _pack(term_keys, waiting, threads)
            waiting, entries = [], 0
    if waiting:
        yield _pack(term_keys, waiting, threads)


def _repack(segments: Sequence[AllWords], threads: int) -> AllWords:
    parts = [
        (Rows.empty(segment.size, 0), segment.words(np.arange(segment.size), boilerplate=True))
        for segment in segments
    ]
    return _pack(NO_KEYS, parts, threads)


def tidy(segments: Iterable[Segment], threads: int) -> tuple[Segment, ...]:
    """Merge small neighbours of a like size, and shorten word lists that are a quarter unused.

    So segments stay few, and a document is packed again only a logarithmic number of times.
    """
    result: list[Segment] = []
    for segment in (segment for segment in segments if segment.size):
        if isinstance(segment, AllWords):
            group, entries = [segment], len(segment.entries)
            while (
                result
                and isinstance(last := result[-1], AllWords)
                and len(last.entries) <= min(2 * entries, SEGMENT_ENTRIES - entries)
            ):
                group.insert(0, last)
                entries += len(result.pop().entries)
            if len(group) > 1 or 4 * np.count_nonzero(segment.keys) < 3 * len(segment.keys):
                segment = _repack(group, threads)
        result.append(segment)
    return tuple(result)
