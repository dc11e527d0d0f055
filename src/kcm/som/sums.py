"""Per-neuron sums of documents: all that a batch update needs, and all that a map stores."""

from typing import NamedTuple

import numpy as np

from kcm.kernels import core
from kcm.kernels.linalg import column_counts, product, transposed
from kcm.kernels.rows import Rows, offsets
from kcm.parallel.threads import parallel_for

_GRAIN = 150_000


class Sums(NamedTuple):
    """For each neuron, the sums over its documents x, each multiplied by a factor a.

    The factor is the document's inverse norm, times any sample weight. `totals` is the sum of a *
    x, and `masses` the sum of a. So their quotient is the neuron's mean document.
    """

    totals: Rows  # a row a term, a column a neuron
    masses: np.ndarray  # float64
    # float32: a row a neuron. The sum of the documents' dense vectors, times their sample weights.
    dense: np.ndarray | None = None

    @classmethod
    def zeros(cls, terms: int, neurons: int) -> "Sums":
        return cls(Rows.empty(terms, neurons), np.zeros(neurons))

    def add(
        self, columns: Rows, winners: np.ndarray, factors: np.ndarray, threads: int = 1
    ) -> "Sums":
        """These sums plus some documents, given as a row for each term."""
        masses = self.masses + np.bincount(winners, factors, len(self.masses))
        return Sums(
            _accumulate(self.totals, columns, winners, factors, threads), masses, self.dense
        )

    def add_dense(
        self, dense: np.ndarray | None, winners: np.ndarray, weights: np.ndarray | None
    ) -> "Sums":
        """These sums plus some documents' dense vectors, if they have any."""
        if dense is None:
            return self
        weights = None if weights is None else weights.astype(np.float32)
        members = transposed(Rows(np.arange(len(winners) + 1), winners, weights, len(self.masses)))
        added = product(members, dense)
        return self._replace(dense=added if self.dense is None else self.dense + added)

    def merge(self, other: "Sums", threads: int = 1) -> "Sums":
        """These sums plus others on the same grid."""
        return self.absorb(other, np.arange(len(self.masses), dtype=np.int32), threads)

    def absorb(self, other: "Sums", targets: np.ndarray, threads: int = 1) -> "Sums":
        """These sums plus those of each neuron of `other`, added at its target."""
        ones = np.ones(len(targets), np.float32)
        masses = self.masses + np.bincount(targets, other.masses, len(self.masses))
        totals = _accumulate(self.totals, other.totals, targets, ones, threads)
        return Sums(totals, masses, self.dense).add_dense(other.dense, targets, None)

    def grouped(self, groups: np.ndarray, count: int, threads: int = 1) -> "Sums":
        """Sums with each neuron moved to its group."""
        return Sums.zeros(self.totals.height, count).absorb(self, groups.astype(np.int32), threads)

    def of_neurons(self, neurons: np.ndarray) -> "Sums":
        """The sums of some ascending neurons only."""
        totals = self.totals.with_columns(np.isin(np.arange(len(self.masses)), neurons))
        return Sums(
            totals, self.masses[neurons], None if self.dense is None else self.dense[neurons]
        )

    def times(self, factor: float) -> "Sums":
        totals = self.totals._replace(values=self.totals.data * np.float32(factor))
        dense = None if self.dense is None else self.dense * np.float32(factor)
        return Sums(totals, self.masses * factor, dense)

    def with_terms(self, kept: np.ndarray) -> "Sums":
        """The same sums over the terms under a mask."""
        return self._replace(totals=self.totals.take(kept))

    def above(self, least: float) -> "Sums":
        """The sums without their entries up to `least`. A neuron left with none has no mass."""
        totals = self.totals.where(self.totals.data > least)
        held = column_counts(totals) > 0
        dense = None if self.dense is None else self.dense * held[:, None]
        return Sums(totals, np.maximum(self.masses, 0) * held, dense)

    def widened(self, terms: int) -> "Sums":
        """The same sums over a vocabulary that has grown."""
        indptr = np.pad(self.totals.indptr, (0, terms - self.totals.height), "edge")
        return self._replace(totals=self.totals._replace(indptr=indptr))


class Tally(NamedTuple):
    """The sums of some documents, and how many of them each neuron has."""

    sums: Sums
    hits: np.ndarray  # float64

    def merge(self, other: "Tally", threads: int = 1) -> "Tally":
        return Tally(self.sums.merge(other.sums, threads), self.hits + other.hits)

    def grouped(self, groups: np.ndarray, count: int, threads: int = 1) -> "Tally":
        """With each neuron moved to its group. Those of group -1 are left out."""
        some = np.flatnonzero(groups >= 0)
        sums = self.sums if len(some) == len(groups) else self.sums.of_neurons(some)
        return Tally(
            sums.grouped(groups[some], count, threads),
            np.bincount(groups[some], self.hits[some], count),
        )

    def times(self, factor: float) -> "Tally":
        return Tally(self.sums.times(factor), self.hits * factor)


class Trained(NamedTuple):
    """What training gives."""

    sums: Sums
    winners: np.ndarray | None = None  # the neuron to whose sums each row was added


def _accumulate(
    carried: Rows, columns: Rows, winners: np.ndarray, inverse_norms: np.ndarray, threads: int
) -> Rows:
    room = offsets(np.minimum(carried.lengths + columns.lengths, carried.width) + 1)
    lengths = np.empty(carried.height, np.int64)
    neurons = np.empty(room[-1], np.int32)
    totals = np.empty(room[-1], np.float32)

    def piece(start: int, stop: int) -> tuple[int, int]:
        at = room[start]
        return at, core.accumulate(
            carried,
            columns,
            winners,
            inverse_norms,
            lengths,
            neurons[at:],
            totals[at:],
            start,
            stop,
        )

    # Closing the gaps in place needs no second copy of the sums.
    filled = 0
    for at, count in parallel_for(piece, carried.indptr + columns.indptr, _GRAIN, threads):
        for array in (neurons, totals):
            array[filled : filled + count] = array[at : at + count]
        filled += count
    for array in (neurons, totals):
        array.resize(filled, refcheck=False)
    return Rows(offsets(lengths), neurons, totals, carried.width)
