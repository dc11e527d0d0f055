"""The neurons' weights, kept as sparse sums and never as a dense matrix."""

from functools import cached_property, partial
from typing import Any, NamedTuple

import numpy as np

from kcm.kernels import core
from kcm.kernels.linalg import padded, safe_divide, squared_lengths, unit_rows
from kcm.kernels.rows import Rows, offsets
from kcm.parallel.threads import parallel_for
from kcm.som import dense_rows
from kcm.som.grid import Grid
from kcm.som.metric import Metric, dense_parts
from kcm.som.neighbourhood import Neighbourhood
from kcm.som.sums import Sums

# Bytes of dense rows that one kernel call goes through: a millisecond or two.
_GRAIN = 60_000_000
# Smoothing one row of scores costs as much as adding this many rows of bytes.
_SMOOTHING_ROWS = 40
# Stamping one line of a neighbourhood costs as much as adding this many bytes.
_STAMP_BYTES, _WIDEST_STAMP = 500, 16
# A rival this close, in multiples of the rounding noise, calls for exact scores. Rounding alone
# then decides fewer than one row in ten thousand.
NEAR_TIES, NEVER, ALWAYS = 0.6, 0.0, 1e12
# How much of a row's own contribution is left out when it is matched in training. With less, its
# rare words hold it on its last winner. With all, a row like no other would jump about.
LEAVE_OUT_SHARE = 0.95


class Matches(NamedTuple):
    winners: np.ndarray  # int32: a row a document, best neuron first
    scores: np.ndarray  # float32: the winner's score, by its words alone
    every: np.ndarray | None  # float32: every neuron's score


def neuron_squares(
    sums: Sums, metric: Metric, neighbourhood: Neighbourhood, threads: int
) -> np.ndarray:
    """The squared length of each neuron's smoothed sums."""
    totals = sums.totals
    lengths = totals.lengths
    side = 2 * neighbourhood.radius + 1
    smoothing = totals.width * _SMOOTHING_ROWS
    stamping = lengths * side * _STAMP_BYTES
    few = (stamping < smoothing) & (side <= _WIDEST_STAMP)
    parts = [np.zeros(totals.width)]
    for kernel, which in ((core.stamped_squares, few), (core.neuron_squares, ~few)):
        terms = np.flatnonzero(which & (lengths > 0)).astype(np.int32)
        if not len(terms):
            continue
        cost = offsets(np.where(few, stamping, smoothing)[terms])
        # The ranges do not depend on the threads, and so neither does the sum.
        parts += parallel_for(
            partial(kernel, totals, terms, metric.squared_weights, neighbourhood),
            cost,
            _GRAIN,
            threads,
        )
    return np.array(parts, np.float64).sum(axis=0)


class Codebook:
    """The neurons' weights, as sparse sums that are smoothed when they are matched.

    The search kernel reads its attributes. Threads may share one.

    Args:
        sigma: The width of the neighbourhood by which the sums are smoothed.
        squares: The neurons' squared norms, if they are known already.
        groups: Each neuron's group, for searches that favour some.
    """

    def __init__(
        self,
        sums: Sums,
        metric: Metric,
        grid: Grid,
        sigma: float,
        threads: int = 1,
        squares: np.ndarray | None = None,
        groups: np.ndarray | None = None,
    ) -> None:
        self.metric, self.sums, self.squared_weights = metric, sums.totals, metric.squared_weights
        self.largest_squared_weight = float(self.squared_weights.max(initial=0))
        self.neighbourhood = Neighbourhood(grid, sigma)
        self.masses = self.neighbourhood.smooth(sums.masses)
        if squares is None:
            squares = neuron_squares(sums, metric, self.neighbourhood, threads)
        self.squared_norms = squares
        divisors = np.sqrt(squares) if metric.cosine else self.masses
        scales = np.divide(1, divisors, np.zeros(grid.size), where=divisors > 1e-15)
        # Around a lone occupied neuron, the empty ones have the same weights. It wins that tie.
        empty = 1e-5 * (sums.masses == 0)
        self.scales = (scales * (1 - empty * metric.cosine)).astype(np.float32)
        # The nearest neuron has the largest x·w - |w|²/2.
        biases = np.zeros(grid.size) if metric.cosine else -0.5 * squares * scales**2 * (1 + empty)
        self.biases = biases.astype(np.float32)
        self.members = None  # the neurons of each group
        if groups is not None:
            members = np.argsort(groups, kind="stable").astype(np.int32)
            self.members = Rows(offsets(np.bincount(groups)), members, None, grid.size)
        self.directions = None  # of the neurons' dense vectors
        if metric.blend and sums.dense is not None:
            parts = list(map(unit_rows, dense_parts(self.neighbourhood.smooth(sums.dense))))
            self.directions = (np.hstack(parts) * (1 - empty[:, None])).astype(np.float32, "C")
            self.directions_by_dimension = padded(self.directions.T)
            self.longest_direction = np.linalg.norm(self.directions, axis=1).max()
        self._tables: dict[str, dense_rows.DenseRows] = {}

    def _table(self, rows: Rows, tie_tolerance: float, threads: int) -> dense_rows.DenseRows:
        """Dense rows of the kind that suits a search, built when first needed."""
        if rows.values is not None or self._signed:
            if "floats" not in self._tables:
                self._tables["floats"] = dense_rows.of_floats(
                    self.sums, self.squared_weights, threads
                )
            return self._tables["floats"]
        table = self._tables.get("bytes")
        if table is None or (table.fine is None and tie_tolerance != NEVER):
            table = self._tables["bytes"] = dense_rows.of_bytes(
                self.sums,
                self.squared_weights,
                self.scales,
                self.neighbourhood,
                exact=tie_tolerance != NEVER,
                threads=threads,
            )
        return table

    def prepare(self, threads: int) -> None:
        """Build the dense rows now, so that several threads do not each build them."""
        if threads > 1:
            self._table(Rows.empty(0, 0).binary(), ALWAYS, threads)

    def release(self) -> None:
        """Free the dense rows, which may be larger than the sums."""
        self._tables = {}

    @cached_property
    def _signed(self) -> bool:
        return bool(self.sums.data.min(initial=0) < 0)

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"_tables": {}}

    def search(
        self,
        rows: Rows,
        threads: int = 1,
        *,
        ranks: int = 1,
        dense: np.ndarray | None = None,
        by_group: np.ndarray | None = None,
        previous: np.ndarray | None = None,
        sample_weight: np.ndarray | None = None,
        inverse_norms: np.ndarray | None = None,
        every: bool = False,
        tie_tolerance: float = ALWAYS,
    ) -> Matches:
        """Find each row's best neurons.

        Args:
            ranks: 1 for the winner, or 2 for the runner-up too.
            dense: The rows' dense vectors, which count as the metric's blend says.
            by_group: For each row and group, what is added to its cosines with the group's neurons.
            previous: The neurons whose sums hold these rows. Each row is then left out of its own.
            sample_weight: What the rows count for in those sums, if not 1.
            inverse_norms: Of the rows. They are needed with `previous`, `dense` and `by_group`.
            every: Whether to return the scores of all neurons.
            tie_tolerance: When binary rows get exact scores: NEVER, on NEAR_TIES, or ALWAYS.
        """
        size = len(self.scales)
        found = Matches(
            np.empty((rows.height, min(ranks, size)), np.int32),
            np.empty(rows.height, np.float32),
            np.empty((rows.height, size), np.float32) if every else None,
        )
        # The kernel's scores are cosines times the row's norm.
        norms = (
            1
            if inverse_norms is None
            else safe_divide(1, inverse_norms).astype(np.float32)[:, None]
        )
        weighted = None
        by_group = None if by_group is None else by_group * norms
        if self.metric.blend and self.directions is not None and dense is not None:
            weighted = self.metric.blend.weighted(dense, rows.lengths) * norms
        left_out = np.full(rows.height, LEAVE_OUT_SHARE, np.float32)
        left_out *= 1 if sample_weight is None else sample_weight
        table = self._table(rows, tie_tolerance, threads)
        cost = rows.indptr * (4 if table.coarse is None else 1)
        parallel_for(
            lambda *span: core.search(
                rows,
                self,
                table,
                weighted,
                by_group,
                previous,
                left_out,
                inverse_norms,
                tie_tolerance,
                *found,
                *span,
            ),
            (cost + _SMOOTHING_ROWS * np.arange(rows.height + 1)) * max(size, 128),
            _GRAIN,
            threads,
        )
        return found

    def scores(self, row: Rows) -> np.ndarray:
        """One row's score at every neuron, straight from the sums, so with nothing to prepare."""
        size = len(self.scales)
        found = Matches(
            np.empty((1, 1), np.int32), np.empty(1, np.float32), np.empty((1, size), np.float32)
        )
        core.search(row, self, self._no_table, None, None, None, None, None, NEVER, *found, 0, 1)
        assert found.every is not None
        return found.every[0]

    @cached_property
    def _no_table(self) -> dense_rows.DenseRows:
        return dense_rows.DenseRows(
            np.full(self.sums.height, -1, np.int32), core.aligned_rows(1, 1)
        )

    def predict(self, rows: Rows, threads: int = 1) -> np.ndarray:
        """Each row's winner. An empty row has no direction, so under a cosine it gets -1."""
        winners = self.search(rows, threads, tie_tolerance=NEAR_TIES).winners[:, 0].astype(np.int64)
        return np.where(rows.lengths > 0, winners, -1) if self.metric.cosine else winners

    def distances(self, rows: Rows, scores: np.ndarray) -> np.ndarray:
        """Scores as Euclidean distances, or as one minus the cosine."""
        squares = squared_lengths(rows, self.squared_weights)
        squares = squares if scores.ndim == 1 else squares[:, None]
        if self.metric.cosine:
            return np.maximum(1 - scores * self.metric.inverse_norms(squares), 0)
        return np.sqrt(np.maximum(squares - 2 * scores, 0))

    def weights(self, start: int = 0, stop: int | None = None) -> np.ndarray:
        """Each neuron's weighted mean row, over a range of columns."""
        block = self.sums.between(start, self.sums.height if stop is None else stop)
        smoothed = self.neighbourhood.smooth(block.to_dense().T)
        smoothed /= np.maximum(self.masses, 1e-15)[:, None]
        return smoothed
