"""Counts of the documents that have faded out of the table, so that trends outlive them."""

import json
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import partial

import numpy as np

from kcm.base.encoding import json_bytes
from kcm.corpus.dates import UNDATED
from kcm.documents.records import Records
from kcm.documents.replays import SentBatches
from kcm.documents.table import DocumentTable, Index
from kcm.kernels.keys import combine, factorize, isin, occurrences
from kcm.kernels.strings import Strings

# A field's value stays in the archive only if so many documents have had it. Fewer would keep
# values that tell who a document was, and more would lose small sources.
SHARED_BY = 3

_none = partial(np.empty, 0, np.int32)


def _items(stored: str) -> list[str]:
    """A stored value, or each of a stored list of them, as JSON."""
    if stored.startswith("["):
        with suppress(ValueError):
            return [json_bytes(item).decode() for item in json.loads(stored)]
    return [stored] if stored else []


def count_values(values: Strings, counts: np.ndarray) -> Counter[str]:
    """How many documents have each value, as JSON, given how many each entry stands for."""
    which = np.flatnonzero(counts)
    numbers, firsts = factorize(values.hashes(which))
    totals, found = np.bincount(numbers, counts[which]).tolist(), Counter[str]()
    for stored, total in zip(values.get(which[firsts]), totals, strict=True):
        found.update(dict.fromkeys(_items(stored), int(total)))
    return found


def _may_hold(values: Strings, wanted: Strings) -> np.ndarray:
    """A mask of the values that are among those `wanted`, or are lists."""
    lists = values.lengths > 0
    lists[lists] = values.utf8[values.bounds[:-1][lists]] == ord("[")
    return lists | isin(*(each.hashes(np.arange(each.size)) for each in (values, wanted)))


@dataclass(frozen=True, eq=False)
class Archive:
    """An entry for each day, subtopic and set of field values that some documents had."""

    days: np.ndarray = field(default_factory=_none)
    topics: np.ndarray = field(default_factory=_none)
    subtopics: np.ndarray = field(default_factory=_none)
    counts: np.ndarray = field(default_factory=_none)
    fields: Mapping[str, Strings] = field(default_factory=dict)
    names: Mapping[int, str] = field(default_factory=dict)  # the last that each of those ids had
    batches: SentBatches = field(default_factory=SentBatches)
    faded_until: int = UNDATED  # the last day on which any of these documents was sent

    @classmethod
    def of(cls, index: Index, topics: np.ndarray) -> "Archive":
        """An entry for each row of an index, given their topic ids."""
        counts = (index.listed & ~index.archived).astype(np.int32)
        return cls(index.days, topics, index.subtopics, counts, index.fields)

    def take(self, which: np.ndarray) -> "Archive":
        return replace(
            self,
            days=self.days[which],
            topics=self.topics[which],
            subtopics=self.subtopics[which],
            counts=self.counts[which],
            fields={name: values.take(which) for name, values in self.fields.items()},
        )

    def with_fields(self, names: Sequence[str]) -> "Archive":
        """With just these fields. A new one is missing from every entry."""
        return replace(
            self,
            fields={name: self.fields.get(name) or Strings.empty(len(self.days)) for name in names},
        )

    def plus(self, other: "Archive") -> "Archive":
        """With the entries and the names of another, and with its fields."""
        own, other = self.with_fields(list(other.fields)), other.take(other.counts > 0)
        return replace(
            self,
            days=np.append(own.days, other.days),
            topics=np.append(own.topics, other.topics),
            subtopics=np.append(own.subtopics, other.subtopics),
            counts=np.append(own.counts, other.counts),
            fields={name: Strings.join([own.fields[name], v]) for name, v in other.fields.items()},
            names={**own.names, **other.names},
            faded_until=max(own.faded_until, other.faded_until),
        )

    def without_values(self, unwanted: Callable[[str, Counter[str]], set[str]]) -> "Archive":
        """Without some values of its fields, and with the entries that are then alike as one.

        Args:
            unwanted: Is given a field's name and its `count_values`, and picks some of those.
        """
        fields, keys = {}, combine(self.days.astype(np.uint64), self.topics.astype(np.uint64))
        keys = combine(keys, self.subtopics.astype(np.uint64))
        for name, values in self.fields.items():
            gone = unwanted(name, count_values(values, self.counts))
            numbers, firsts = factorize(values.hashes(np.arange(values.size)))
            kept = values.get(firsts)
            for number, stored in enumerate(kept if gone else ()):
                if not gone.isdisjoint(items := _items(stored)):
                    rest = ",".join(item for item in items if item not in gone)
                    kept[number] = rest and f"[{rest}]"
            fields[name] = Strings.of(kept).take(numbers)
            keys = combine(keys, fields[name].hashes(np.arange(values.size)))
        numbers, firsts = factorize(keys)
        counts = np.bincount(numbers, self.counts).astype(np.int32)
        return replace(replace(self, fields=fields).take(firsts), counts=counts)

    def without_rare_values(self, index: Index, staying: np.ndarray) -> "Archive":
        """With only the values that several documents share, here or among an index's rows."""

        def rare(name: str, counts: Counter[str]) -> set[str]:
            few = [value for value, count in counts.items() if count < SHARED_BY]
            if few and (values := index.fields.get(name)):
                holding = staying & ~index.archived & _may_hold(values, Strings.of(few))
                counts = counts + count_values(values, holding)
            return {value for value in few if counts[value] < SHARED_BY}

        return self.without_values(rare)

    def counts_already(self, records: Records) -> np.ndarray:
        """A mask of the records that replay a batch whose documents are counted here."""
        return self.batches.take(self.batches.last_sent <= self.faded_until).replayed(records)[0]

    def for_rebuild(self, records: Records, earlier: DocumentTable) -> tuple["Archive", np.ndarray]:
        """The archive for a map that is built again of some records, and a mask of those that it
        counts already. `earlier` is the table that it went with."""
        rows = earlier.by_digest.first(records.digests)
        rows[np.append(earlier.dates, np.int32(UNDATED))[rows] != records.index.dates] = -1
        counted = self.counts_already(records)
        if earlier.index:
            counted = np.where(rows >= 0, np.append(earlier.index.archived, False)[rows], counted)

        # The files may have been joined or cleaned since. So where a day comes with at least half
        # as many documents as have faded, they are taken for the same ones.
        days, numbers = np.unique(np.append(records.index.dates, self.days), return_inverse=True)
        own, archived = numbers[: len(rows)], numbers[len(rows) :]
        faded = np.bincount(archived, self.counts, len(days))
        unknown = records.readable & (rows < 0) & ~counted & (records.index.dates != UNDATED)
        come = np.bincount(own, unknown, len(days))
        # A lone document would have been known by its digest.
        again = (2 * come >= faded) & ((come > 1) | ~np.isin(days, self.batches.dates))
        room = (faded - np.bincount(own, counted, len(days))) * again
        counted[unknown] = occurrences(own[unknown].astype(np.uint64)) < room[own[unknown]]

        # The earlier table's other documents will never be counted here.
        lasting = (self.batches.last_sent <= self.faded_until) | self.batches.replayed(records)[1]
        archive = replace(self, batches=self.batches.take(lasting))
        return archive.with_fields(list(records.index.fields)), counted
