"""The document table: a row for each document that a map holds."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, fields, replace
from functools import cached_property
from typing import Any, Self

import numpy as np

from kcm.base.machine import release_pages
from kcm.corpus.dates import UNDATED
from kcm.documents.query import Query
from kcm.documents.segments import AllWords, Segment, tidy
from kcm.errors import InputError
from kcm.kernels.keys import NO_KEYS, KeySet, string_keys
from kcm.kernels.linalg import safe_divide
from kcm.kernels.rows import Rows, offsets
from kcm.kernels.strings import Strings
from kcm.parallel.threads import thread_map
from kcm.text.reprints import SIGNATURE_BYTES
from kcm.text.tokens import Words
from kcm.text.vocabulary import Vocabulary


def _columns(table: Any) -> dict[str, Any]:
    """The members of a table that have an entry for each row."""
    members = {member.name: getattr(table, member.name) for member in fields(table)}
    members.pop("ambiguous_ids", None)
    return {name: c for name, c in members.items() if isinstance(c, np.ndarray | Strings)}


def _kept(columns: dict[str, Any], mask: np.ndarray) -> dict[str, Any]:
    return {
        name: c.take(mask) if isinstance(c, Strings) else c[mask] for name, c in columns.items()
    }


def _joined(parts: Sequence[dict[str, Any]]) -> dict[str, Any]:
    return {
        name: (Strings.join if isinstance(first, Strings) else np.concatenate)(
            [part[name] for part in parts]
        )
        for name, first in parts[0].items()
    }


class _Table:
    def with_rows(self, rows: np.ndarray, **values: Any) -> Self:
        """With other values in some rows of some columns."""
        columns = {name: getattr(self, name).copy() for name in values}
        for name, column in columns.items():
            column[rows] = values[name]
        return replace(self, **columns)  # type: ignore[type-var]


@dataclass(frozen=True, eq=False, kw_only=True)
class Index(_Table):
    """The columns of the table that a map without an index leaves out."""

    ids: Strings  # empty for a document of format 1 of which only hashes were left
    id_keys: np.ndarray  # uint64
    titles: Strings  # or else the opening words
    urls: Strings
    dates: np.ndarray  # int32: its own day, or UNDATED
    arrivals: np.ndarray  # int32: the date of the run that first had it, or UNDATED
    fields: dict[str, Strings]  # each value as JSON; empty where it is missing
    neurons: np.ndarray  # int32: its best neuron, or -1 if it holds no term
    fits: np.ndarray  # float32
    # How it was added to the sums, so that it can be taken out: on which neuron, and times what.
    # The neuron is -1 if it cannot be, as after online training.
    summed_on: np.ndarray  # int32
    inverse_norms: np.ndarray  # float32
    norms: np.ndarray  # float32: of its tf-idf vector, for search
    dense: np.ndarray  # int8: its dense vector, of no length on a map without term vectors
    subtopics: np.ndarray  # int32: an id, or -1
    founders: np.ndarray  # bool: whether it was in its topic when that was found
    archived: np.ndarray  # bool: whether trends count it in the archive, as it faded once before
    revisions: np.ndarray  # int32: the map's revision in which the row last changed
    segments: tuple[Segment, ...] = ()

    @classmethod
    def unplaced(
        cls,
        *,
        ids: Sequence[str],
        titles: Strings,
        urls: Strings,
        dates: np.ndarray,
        fields: dict[str, Strings],
    ) -> "Index":
        """Rows for documents that are not on a map yet."""
        nowhere = np.full(len(ids), -1, np.int32)
        zeros = np.zeros(len(ids), np.float32)
        return cls(
            ids=Strings.of(ids),
            id_keys=string_keys(ids),
            titles=titles,
            urls=urls,
            dates=dates,
            arrivals=np.full(len(ids), UNDATED, np.int32),
            fields=fields,
            neurons=nowhere,
            fits=zeros,
            summed_on=nowhere,
            inverse_norms=zeros,
            norms=zeros,
            dense=np.empty((len(ids), 0), np.int8),
            subtopics=nowhere,
            founders=np.zeros(len(ids), bool),
            archived=np.zeros(len(ids), bool),
            revisions=np.ones(len(ids), np.int32),
        )

    @classmethod
    def join(cls, parts: Sequence["Index"], threads: int = 1) -> "Index":
        return cls(
            **_joined(list(map(_columns, parts))),
            fields=_joined([part.fields for part in parts]),
            segments=tidy((segment for part in parts for segment in part.segments), threads),
        )

    @property
    def size(self) -> int:
        return len(self.neurons)

    @cached_property
    def listed(self) -> np.ndarray:
        """A mask of the rows that have an id."""
        return self.ids.lengths > 0

    @property
    def days(self) -> np.ndarray:
        """The day on which each counts in trends: its own, or else the one on which it came."""
        return np.where(self.dates == UNDATED, self.arrivals, self.dates)

    @cached_property
    def by_id(self) -> KeySet:
        return KeySet(self.id_keys)

    @cached_property
    def bounds(self) -> np.ndarray:
        """The first row of each segment, and the end of the last."""
        return offsets([segment.size for segment in self.segments])

    @property
    def has_words(self) -> np.ndarray:
        """A mask of the rows whose words are all kept."""
        kinds = np.array([isinstance(segment, AllWords) for segment in self.segments], bool)
        return np.repeat(kinds, np.diff(self.bounds))

    def rows_of(self, ids: Sequence[object]) -> np.ndarray:
        """The rows of some ids. An unknown one is an error."""
        rows = self.by_id.first(string_keys(map(str, ids)))
        if (rows < 0).any():
            raise InputError(f"no indexed document has the id {ids[int(rows.argmin())]!r}")
        return rows

    def check_has_words(
        self, purpose: str, rows: np.ndarray | slice = slice(None), *, lack: str = "words"
    ) -> None:
        """Refuse a purpose that needs more of some rows than format 1 kept."""
        if lacking := np.count_nonzero(~self.has_words[rows] & self.listed[rows]):
            raise InputError(
                f"{purpose} needs the documents' {lack}, which kcm 0.1 never kept for {lacking:,} "
                "in this map: build it again from its documents, with --from (start_from) to keep "
                "its topic ids"
            )

    def by_segment(self, rows: np.ndarray) -> Iterator[tuple[Segment, slice, np.ndarray]]:
        """For ascending rows: each segment with any, which of them it has, and their places in
        it."""
        cuts = np.searchsorted(rows, self.bounds).tolist()
        for number, segment in enumerate(self.segments):
            if cuts[number] < cuts[number + 1]:
                span = slice(cuts[number], cuts[number + 1])
                yield segment, span, rows[span] - self.bounds[number]

    def counts(
        self, rows: np.ndarray, wanted: KeySet, *, boilerplate: bool
    ) -> Iterator[tuple[slice, Rows]]:
        """How often ascending rows hold each of some words, a span of them at a time."""
        for segment, span, documents in self.by_segment(rows):
            if isinstance(segment, AllWords):
                yield span, segment.counts(documents, wanted, boilerplate=boilerplate)

    def words(self, rows: np.ndarray, *, boilerplate: bool = True) -> Iterator[tuple[slice, Words]]:
        """All the words of ascending rows, a span of them at a time."""
        for segment, span, documents in self.by_segment(rows):
            if isinstance(segment, AllWords):
                yield span, segment.words(documents, boilerplate=boilerplate)

    def release_pages(self) -> None:
        """Stop what has been read of the map's file from counting as this process's memory."""
        for segment in self.segments:
            release_pages(segment.entries)

    def holds(self, keys: np.ndarray) -> np.ndarray:
        """A mask of the words that some document holds."""
        found = np.zeros(len(keys), bool)
        for segment in self.segments:
            found |= segment.known.has(keys)
        return found

    def cosines(self, query: Query, rows: np.ndarray, threads: int = 1) -> np.ndarray:
        """The cosine between a query and each of some ascending rows."""
        dots = np.empty(len(rows), np.float32)
        for segment, span, documents in self.by_segment(rows):
            dots[span] = segment.dots(query, documents, threads)
        return safe_divide(dots, self.norms[rows]).astype(np.float32)

    def query(self, row: int, vocabulary: Vocabulary) -> Query:
        """A document as a query."""
        segment, _, documents = next(self.by_segment(np.array([row])))
        return segment.query(int(documents[0]), vocabulary)

    def by_neuron(self, neurons: int) -> Rows:
        """The rows on each neuron, best fit first."""
        placed = np.flatnonzero(self.neurons >= 0)
        placed = placed[np.lexsort((-self.fits[placed], self.neurons[placed]))]
        bounds = offsets(np.bincount(self.neurons[placed], minlength=neurons))
        return Rows(bounds, placed, None, self.size)

    def keep(self, mask: np.ndarray, threads: int = 1) -> "Index":
        def kept(number: int) -> Segment:
            segment = self.segments[number]
            part = mask[slice(*self.bounds[number : number + 2])]
            return segment if part.all() else segment.keep(part)

        return Index(
            **_kept(_columns(self), mask),
            fields=_kept(self.fields, mask),
            segments=tidy(thread_map(kept, range(len(self.segments)), threads), threads),
        )

    def with_fields(self, names: Sequence[str]) -> "Index":
        """The index with just these fields. A new one is missing from every row."""
        stored = {name: self.fields.get(name) or Strings.empty(self.size) for name in names}
        return replace(self, fields=stored)

    def with_metadata(self, rows: np.ndarray, source: "Index", which: np.ndarray) -> "Index":
        """Some rows with the URLs, dates and fields that rows of `source` have, if any.

        The result is this very index if none of them differs.
        """

        def strings(old: Strings, new: Strings) -> Strings:
            differs = (old.hashes(rows) != new.hashes(which)) & (new.lengths[which] > 0)
            return old.replaced(rows[differs], new.get(which[differs]))

        days = self.dates.copy()
        given = source.dates[which] != UNDATED
        days[rows[given]] = source.dates[which[given]]
        urls = strings(self.urls, source.urls)
        fields = {
            name: strings(values, source.fields[name]) for name, values in self.fields.items()
        }
        same = urls is self.urls and all(fields[name] is self.fields[name] for name in fields)
        if same and np.array_equal(days, self.dates):
            return self
        return replace(self, urls=urls, dates=days, fields=fields)

    def with_norms(self, vocabulary: Vocabulary, threads: int) -> "Index":
        """With the documents' tf-idf norms under today's idf. They keep those until the map is
        next trained, so an update need not read the earlier documents."""
        norms = thread_map(lambda segment: segment.norms(vocabulary), self.segments, threads)
        return replace(self, norms=np.concatenate([self.norms[:0], *norms]))


@dataclass(frozen=True, eq=False, kw_only=True)
class DocumentTable(_Table):
    """Every map keeps these hashes and weights, by which it knows a document that comes again."""

    keys: np.ndarray = field(default_factory=NO_KEYS.copy)  # uint64: what identifies it
    digests: np.ndarray = field(default_factory=NO_KEYS.copy)  # uint64: of its title and text
    signatures: np.ndarray = field(default_factory=lambda: np.empty((0, SIGNATURE_BYTES), np.uint8))
    last_sent: np.ndarray = field(default_factory=lambda: np.empty(0, np.int32))  # the map's day
    weights: np.ndarray = field(default_factory=lambda: np.empty(0, np.float32))  # today
    trained: np.ndarray = field(default_factory=lambda: np.empty(0, bool))  # False for a copy
    scopes: np.ndarray = field(default_factory=NO_KEYS.copy)  # uint64: its sheet or feed, or 0
    index: Index | None = None
    # Hashes of the ids that have come with unrelated texts, and that so identify nothing.
    ambiguous_ids: np.ndarray = field(default_factory=NO_KEYS.copy)

    @property
    def size(self) -> int:
        return len(self.keys)

    @cached_property
    def by_key(self) -> KeySet:
        return KeySet(self.keys)

    @cached_property
    def by_digest(self) -> KeySet:
        return KeySet(self.digests)

    @property
    def first_copies(self) -> np.ndarray:
        """For each row of the index, the first on the map that has the same text, or itself."""
        assert self.index
        placed = np.flatnonzero((self.index.neurons >= 0) & (self.digests > 0))
        found = np.append(placed, -1)[KeySet(self.digests[placed]).first(self.digests)]
        return np.where(found >= 0, found, np.arange(self.size))

    @property
    def has_words(self) -> np.ndarray:
        """A mask of the rows whose words are all kept."""
        return self.index.has_words if self.index else np.zeros(self.size, bool)

    @property
    def on_map(self) -> np.ndarray:
        """A mask of the rows that lie on a neuron and have their words, and so can be moved."""
        return self.has_words & (self.index.neurons >= 0) if self.index else self.has_words

    def latest(self, count: int) -> np.ndarray:
        """The last so many of the rows that are `on_map`."""
        return np.flatnonzero(self.on_map)[::-1][: max(count, 0)][::-1]

    @property
    def can_train_again(self) -> bool:
        """Whether it has the words of all its documents."""
        return bool(self.index and self.on_map.any() and self.has_words[self.index.listed].all())

    @property
    def dates(self) -> np.ndarray:
        return self.index.dates if self.index else np.full(self.size, UNDATED, np.int32)

    def keep(self, mask: np.ndarray, threads: int = 1) -> "DocumentTable":
        """The table with only the rows under a mask."""
        if mask.all():
            return self
        index = self.index and self.index.keep(mask, threads)
        return replace(self, **_kept(_columns(self), mask), index=index)

    def moved(self, moves: np.ndarray) -> "DocumentTable":
        """The table once each neuron's documents have gone to the neuron that `moves` names."""
        if (index := self.index) is None:
            return self
        moves = np.append(moves, np.int32(-1))
        return replace(
            self,
            index=replace(index, neurons=moves[index.neurons], summed_on=moves[index.summed_on]),
        )

    def plus(self, other: "DocumentTable", threads: int = 1) -> "DocumentTable":
        """The table with more rows at its end."""
        index = other.index
        if self.index and index:
            index = Index.join([self.index, index], threads)
        columns = _joined([_columns(self), _columns(other)])
        release_pages(self.keys)
        return replace(self, **columns, index=index)
