"""Dense rows for the common terms, which the search adds a vector at a time.

The search is bound by cache bandwidth, so binary rows are matched against one byte a weight.
A second byte, read only to settle near ties, brings the precision to 15 bits.
"""

from typing import NamedTuple

import numpy as np

from kcm.kernels import core
from kcm.kernels.rows import Rows, offsets
from kcm.parallel.threads import parallel_for
from kcm.som.neighbourhood import Neighbourhood

# A dense row pays once it is at most this many bytes for each neuron that holds the term.
BYTES_PER_ENTRY = 28
MOST_BYTES = 64_000_000
_GRAIN = 300_000


class DenseRows(NamedTuple):
    slots: np.ndarray  # int32: each term's row, or -1
    floats: np.ndarray | None = None
    coarse: np.ndarray | None = None
    fine: np.ndarray | None = None
    steps: np.ndarray | None = None  # float32: what a coarse unit is worth at each neuron
    noise: np.ndarray | None = None  # float32: what rounding one term may do to each score


def _common_terms(sums: Rows, row_bytes: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The terms that get dense rows, every term's slot, and the cumulative cost of the rows."""
    lengths = sums.lengths
    terms = np.flatnonzero(lengths >= max(min(row_bytes / BYTES_PER_ENTRY, sums.width / 4), 4))
    terms = terms[np.argsort(-lengths[terms], kind="stable")[: MOST_BYTES // row_bytes]]
    slots = np.full(len(lengths), -1, np.int32)
    slots[terms] = np.arange(len(terms))
    return terms.astype(np.int32), slots, offsets(lengths[terms] + row_bytes // 32)


def of_floats(sums: Rows, squared_weights: np.ndarray, threads: int) -> DenseRows:
    terms, slots, cost = _common_terms(sums, 4 * sums.width)
    floats = core.aligned_rows(len(terms), sums.width)
    parallel_for(
        lambda *span: core.spread_rows(sums, terms, squared_weights, floats, *span),
        cost,
        _GRAIN,
        threads,
    )
    return DenseRows(slots, floats)


def of_bytes(
    sums: Rows,
    squared_weights: np.ndarray,
    scales: np.ndarray,
    neighbourhood: Neighbourhood,
    *,
    exact: bool,
    threads: int,
) -> DenseRows:
    """For sums that are never negative. Without `exact` there are no fine bytes."""
    terms, slots, cost = _common_terms(sums, sums.width)
    coarse = core.aligned_rows(len(terms), sums.width, np.uint8)
    fine = core.aligned_rows(len(terms), sums.width, np.uint8) if exact else None
    maxima = parallel_for(
        lambda *span: core.column_maxima(sums, terms, squared_weights, *span), cost, _GRAIN, threads
    )
    steps = np.zeros(coarse.shape[1], np.float32)
    steps[: sums.width] = np.max(maxima, axis=0) / np.float32(254.9)
    per_step = np.divide(1, steps, np.zeros_like(steps), where=steps > 1e-30)
    parallel_for(
        lambda *span: core.spread_bytes(
            sums, terms, squared_weights, per_step, coarse, fine, *span
        ),
        cost,
        _GRAIN,
        threads,
    )
    # Independent errors add as squares, and a squared Gaussian is a narrower one.
    squared = Neighbourhood(neighbourhood.grid, neighbourhood.sigma / np.sqrt(2))
    noise = scales * np.sqrt(squared.smooth(steps[: sums.width].astype(np.float64) ** 2))
    return DenseRows(slots, None, coarse, fine, steps, noise.astype(np.float32))
