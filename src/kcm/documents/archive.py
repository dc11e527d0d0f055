"""Counts of the documents that have faded out of the table, so that trends outlive them."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import partial

import numpy as np

from kcm.documents.table import Index
from kcm.kernels.keys import combine, factorize
from kcm.kernels.strings import Strings

_none = partial(np.empty, 0, np.int32)


@dataclass(frozen=True, eq=False)
class Archive:
    """An entry for each day, subtopic and set of field values that some documents had."""

    days: np.ndarray = field(default_factory=_none)
    topics: np.ndarray = field(default_factory=_none)
    subtopics: np.ndarray = field(default_factory=_none)
    counts: np.ndarray = field(default_factory=_none)
    fields: Mapping[str, Strings] = field(default_factory=dict)
    names: Mapping[int, str] = field(default_factory=dict)  # the last that each of those ids had

    @classmethod
    def of(cls, index: Index, topics: np.ndarray) -> "Archive":
        """An entry for each row of an index, given their topic ids."""
        return cls(index.days, topics, index.subtopics, index.listed.astype(np.int32), index.fields)

    def take(self, which: np.ndarray) -> "Archive":
        columns = (
            column[which] for column in (self.days, self.topics, self.subtopics, self.counts)
        )
        fields = {name: values.take(which) for name, values in self.fields.items()}
        return replace(Archive(*columns), fields=fields, names=self.names)

    def before(self, day: int) -> "Archive":
        return self.take(self.days < day)

    def with_fields(self, names: Sequence[str]) -> "Archive":
        """With just these fields. A new one is missing from every entry."""
        return replace(
            self,
            fields={name: self.fields.get(name) or Strings.empty(len(self.days)) for name in names},
        )

    def plus(self, other: "Archive", names: Mapping[int, str]) -> "Archive":
        """With the entries of another, those that are alike as one, and with its fields."""
        keys = other.days.astype(np.uint64)
        for column in (
            other.topics,
            other.subtopics,
            *(v.hashes(np.arange(v.size)) for v in other.fields.values()),
        ):
            keys = combine(keys, column.astype(np.uint64))
        numbers, firsts = factorize(keys)
        own = self.with_fields(list(other.fields))
        new = other.take(firsts)
        return Archive(
            np.append(own.days, new.days),
            np.append(own.topics, new.topics),
            np.append(own.subtopics, new.subtopics),
            np.append(own.counts, np.bincount(numbers, other.counts).astype(np.int32)),
            {name: Strings.join([own.fields[name], values]) for name, values in new.fields.items()},
            {**own.names, **names},
        )
