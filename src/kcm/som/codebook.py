"""The neurons' weights, kept as their sparse sums and never spelled out in full."""

from typing import NamedTuple

import numpy as np

from kcm.kernels import core
from kcm.rows import Rows
from kcm.som.grid import Grid, Neighbourhood
from kcm.som.metric import Metric, squared_lengths
from kcm.som.sums import Sums
from kcm.threads import over_ranges

# A term gets a dense row once one neuron in this many holds it: there, vector adds win.
DENSE_FROM = 16
DENSE_BYTES = 256_000_000
# Neuron updates in one kernel call: a few milliseconds.
_GRAIN = 100_000_000


class Matches(NamedTuple):
    winners: np.ndarray  # int32: a row a document, best neuron first
    scores: np.ndarray  # float32: the winner's score
    every: np.ndarray | None  # float32: every neuron's score


def neuron_squares(
    sums: Sums, metric: Metric, neighbourhood: Neighbourhood, threads: int
) -> np.ndarray:
    """The squared length of each neuron's smoothed sums."""
    totals, gains = sums.totals, metric.gains
    # The ranges do not depend on the threads, and so neither does this sum.
    parts = over_ranges(
        lambda start, stop: core.neuron_squares(totals, gains, neighbourhood, start, stop),
        np.arange(totals.height + 1) * totals.width * 24,
        _GRAIN,
        threads,
    )
    return np.sum(parts, axis=0, dtype=np.float64)


class Codebook:
    """Read-only once built, so threads may share it. The search kernel reads its attributes."""

    def __init__(
        self,
        sums: Sums,
        metric: Metric,
        grid: Grid,
        sigma: float,
        threads: int = 1,
        squares: np.ndarray | None = None,
    ) -> None:
        self.metric, self.sums, self.gains = metric, sums.totals, metric.gains
        self.neighbourhood = Neighbourhood(grid, sigma)
        self.masses = self.neighbourhood.smooth(sums.masses)
        if squares is None:
            squares = neuron_squares(sums, metric, self.neighbourhood, threads)
        self.squares = squares
        divisors = np.sqrt(squares) if metric.cosine else self.masses
        scales = np.divide(1, divisors, np.zeros(grid.size), where=divisors > 1e-15)
        self.scales = scales.astype(np.float32)
        # The nearest neuron has the largest x·w - |w|²/2.
        biases = np.zeros(grid.size) if metric.cosine else -0.5 * squares * scales**2
        self.biases = biases.astype(np.float32)
        self.slots, self.dense = self._dense_rows(grid.size, threads)

    def _dense_rows(self, neurons: int, threads: int) -> tuple[np.ndarray, np.ndarray]:
        lengths = self.sums.lengths
        terms = np.flatnonzero(lengths * DENSE_FROM >= max(neurons, 4 * DENSE_FROM))
        terms = terms[np.argsort(-lengths[terms], kind="stable")[: DENSE_BYTES // 4 // neurons]]
        terms = terms.astype(np.int32)
        slots = np.full(len(lengths), -1, np.int32)
        slots[terms] = np.arange(len(terms))
        dense = core.aligned_rows(len(terms), neurons)
        over_ranges(
            lambda start, stop: core.spread_rows(self.sums, terms, self.gains, dense, start, stop),
            np.arange(len(terms) + 1) * neurons * 50,
            _GRAIN,
            threads,
        )
        return slots, dense

    def search(
        self,
        rows: Rows,
        threads: int = 1,
        ranks: int = 1,
        previous: np.ndarray | None = None,
        pulls: np.ndarray | None = None,
        every: bool = False,
    ) -> Matches:
        """With their `previous` winners and `pulls`, rows do not count their own pull."""
        size = len(self.scales)
        found = Matches(
            np.empty((rows.height, min(ranks, size)), np.int32),
            np.empty(rows.height, np.float32),
            np.empty((rows.height, size), np.float32) if every else None,
        )
        over_ranges(
            lambda start, stop: core.search(rows, self, previous, pulls, *found, start, stop),
            (rows.indptr + 10 * np.arange(rows.height + 1)) * max(size, 256),
            _GRAIN,
            threads,
        )
        return found

    def predict(self, rows: Rows, threads: int = 1) -> np.ndarray:
        """Each row's winner. An empty row has no direction, so under a cosine it gets -1."""
        winners = self.search(rows, threads).winners[:, 0].astype(np.int64)
        return np.where(rows.lengths > 0, winners, -1) if self.metric.cosine else winners

    def distances(self, rows: Rows, scores: np.ndarray) -> np.ndarray:
        """Scores as Euclidean distances, or as one minus the cosine."""
        squares = squared_lengths(rows, self.gains)
        squares = squares if scores.ndim == 1 else squares[:, None]
        if self.metric.cosine:
            return np.maximum(1 - scores * self.metric.pulls(squares), 0)
        return np.sqrt(np.maximum(squares - 2 * scores, 0))

    def weights(self, start: int = 0, stop: int | None = None) -> np.ndarray:
        """Each neuron's weighted mean row, over a range of columns."""
        block = self.sums.between(start, self.sums.height if stop is None else stop)
        smoothed = self.neighbourhood.smooth(block.to_scipy().T.toarray(order="C"))
        smoothed /= np.maximum(self.masses, 1e-15)[:, None]
        return smoothed
