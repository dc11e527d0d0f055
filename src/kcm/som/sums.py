"""Per-neuron sums of documents: all that a batch update needs, and all that a map stores."""

from typing import NamedTuple

import numpy as np

from kcm.kernels import core
from kcm.rows import Rows, offsets
from kcm.threads import ordered_map, over_ranges

_GRAIN = 400_000


def column_counts(rows: Rows) -> np.ndarray:
    return core.count_columns(rows, 0, rows.height)


def transposed(rows: Rows, threads: int = 1) -> Rows:
    pieces = threads if len(rows.indices) > _GRAIN else 1
    cuts = np.linspace(0, rows.height, pieces + 1).astype(int).tolist()
    bounds = list(zip(cuts[:-1], cuts[1:], strict=True))
    counts = np.array(list(ordered_map(lambda b: core.count_columns(rows, *b), bounds, threads)))
    indptr = offsets(counts.sum(axis=0))
    cursors = indptr[:-1] + np.cumsum(counts, axis=0) - counts
    indices = np.empty(len(rows.indices), np.int32)
    values = None if rows.values is None else np.empty(len(indices), np.float32)

    def write(piece: int) -> None:
        core.transpose(rows, cursors[piece], indices, values, *bounds[piece])

    list(ordered_map(write, range(pieces), threads))
    return Rows(indptr, indices, values, rows.height)


class Sums(NamedTuple):
    """Each document adds its pull to its winner's mass, and its pull times its row to `totals`."""

    totals: Rows  # a row a term, a column a neuron
    masses: np.ndarray  # float64

    @classmethod
    def zeros(cls, terms: int, neurons: int) -> "Sums":
        return cls(Rows.empty(terms, neurons), np.zeros(neurons))

    def add(
        self, columns: Rows, winners: np.ndarray, pulls: np.ndarray, threads: int = 1
    ) -> "Sums":
        """These sums plus some documents, given transposed."""
        masses = self.masses + np.bincount(winners, pulls, len(self.masses))
        return Sums(_accumulate(self.totals, columns, winners, pulls, threads), masses)

    def merge(self, other: "Sums") -> "Sums":
        return self.absorb(other, np.arange(len(self.masses), dtype=np.int32))

    def absorb(self, other: "Sums", targets: np.ndarray) -> "Sums":
        """These sums plus those of each neuron of `other`, added at its target."""
        ones = np.ones(len(targets), np.float32)
        masses = self.masses + np.bincount(targets, other.masses, len(self.masses))
        return Sums(_accumulate(self.totals, other.totals, targets, ones, 1), masses)

    def widened(self, terms: int) -> "Sums":
        """The same sums over a vocabulary that has grown."""
        indptr = np.pad(self.totals.indptr, (0, terms - self.totals.height), "edge")
        return self._replace(totals=self.totals._replace(indptr=indptr))


def _accumulate(
    carried: Rows, columns: Rows, winners: np.ndarray, pulls: np.ndarray, threads: int
) -> Rows:
    room = offsets(np.minimum(carried.lengths + columns.lengths, carried.width))
    lengths = np.empty(carried.height, np.int64)

    def piece(start: int, stop: int) -> tuple[np.ndarray, np.ndarray]:
        neurons = np.empty(room[stop] - room[start] + 1, np.int32)
        totals = np.empty(len(neurons), np.float32)
        filled = core.accumulate(
            carried, columns, winners, pulls, lengths, neurons, totals, start, stop
        )
        return neurons[:filled], totals[:filled]

    pieces = over_ranges(piece, carried.indptr + columns.indptr, _GRAIN, threads)
    neurons, totals = map(np.concatenate, zip(*pieces, strict=True))
    return Rows(offsets(lengths), neurons, totals, carried.width)
