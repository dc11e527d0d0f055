"""Digests of a map's batches, by which it knows one that comes again after its documents faded."""

from typing import NamedTuple

import numpy as np

from kcm.documents.records import Records
from kcm.kernels.keys import NO_KEYS, KeySet, combine, factorize

_NONE = np.empty(0, np.int32)


def _by_date(records: Records) -> tuple[np.ndarray, np.ndarray]:
    """The readable records in order of date, and the running sum of their hashes, from 0."""
    dates = records.index.dates
    order = np.flatnonzero(records.readable)
    order = order[np.argsort(dates[order], kind="stable")]
    hashes = combine(combine(records.digests, records.names), dates.astype(np.uint64))
    return order, np.append(np.uint64(0), np.cumsum(hashes[order]))


class SentBatches(NamedTuple):
    """An entry for each date that a batch's documents had. None tells which documents they were."""

    dates: np.ndarray = _NONE  # int32: that day, or UNDATED
    counts: np.ndarray = _NONE  # int32: of those documents
    digests: np.ndarray = NO_KEYS  # uint64: the sum of their hashes
    last_sent: np.ndarray = _NONE  # int32: the map's day when they last came

    @classmethod
    def of(cls, records: Records, day: int) -> "SentBatches":
        order, sums = _by_date(records)
        dates, starts = np.unique(records.index.dates[order], return_index=True)
        bounds = np.append(starts, len(order))
        sent = np.full(len(dates), day, np.int32)
        return cls(dates, np.diff(bounds).astype(np.int32), np.diff(sums[bounds]), sent)

    def take(self, which: np.ndarray) -> "SentBatches":
        return SentBatches(*(column[which] for column in self))

    def plus(self, later: "SentBatches") -> "SentBatches":
        """With more entries, which replace any of the same documents."""
        both = SentBatches(*map(np.concatenate, zip(later, self, strict=True)))
        return both.take(factorize(both.digests)[1])

    def replayed(self, records: Records) -> tuple[np.ndarray, np.ndarray]:
        """Masks of the records that repeat an entry, and of the entries that they repeat.

        An entry's documents may come in any order, and before or after others of the same date.
        """
        order, sums = _by_date(records)
        repeating, repeated = np.zeros(len(records.names), bool), np.zeros(len(self.dates), bool)
        known = KeySet(self.digests)
        for count in np.unique(self.counts[np.isin(self.dates, records.index.dates)]).tolist():
            entries = known.first(sums[count:] - sums[:-count])
            repeated[entries[entries >= 0]] = True
            for start in np.flatnonzero(entries >= 0).tolist():
                repeating[order[start : start + count]] = True
        return repeating, repeated
