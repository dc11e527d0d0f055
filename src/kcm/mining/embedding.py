"""What each neuron is about, as a short dense vector."""

import numpy as np

from kcm.linalg import (
    eigen,
    orthonormal,
    product,
    ratio,
    squared_lengths,
    transposed,
    unit_rows,
)
from kcm.som.grid import Grid, Neighbourhood
from kcm.som.sums import Sums
from kcm.text.keys import largest

MOST_TERMS = 20_000
DIMENSIONS = 32
# Topicality is judged on about this many districts a side.
_DISTRICTS = 10


def topicality(sums: Sums, grid: Grid, threads: int) -> np.ndarray:
    """How much each term keeps to one part of the map: the root of its KL divergence.

    The words of general prose spread over the whole map and come out near 0. Only the
    commonest terms are judged; the rest get 0.
    """
    terms = np.zeros(sums.totals.height, bool)
    terms[largest(sums.totals.lengths, MOST_TERMS)] = True
    coarse = Grid(*(min(side, _DISTRICTS) for side in grid))
    row, column = np.divmod(np.arange(grid.size), grid.columns)
    district = (
        row * coarse.rows // grid.rows * coarse.columns + column * coarse.columns // grid.columns
    )
    blur = Neighbourhood(coarse, max(coarse) / _DISTRICTS).smooth(np.eye(coarse.size))
    spread = product(sums.totals.take(terms), blur[district], threads)
    spread += np.float32(1e-20)
    overall = spread.sum(axis=0) / spread.sum()
    spread /= spread.sum(axis=1, keepdims=True)
    divergence = np.einsum("td,td->t", spread, np.log(spread / overall))
    result = np.zeros(sums.totals.height, np.float32)
    result[terms] = np.sqrt(np.maximum(divergence, 1e-6))
    return result


def embed(sums: Sums, grid: Grid, hits: np.ndarray, topics: int, threads: int) -> np.ndarray:
    """A vector a neuron, as long as it has documents, fine enough to tell `topics` apart."""
    weights = topicality(sums, grid, threads)
    columns, weights = sums.totals.take(weights > 0), weights[weights > 0]
    rows, gains = transposed(columns, threads), weights * weights
    unit = ratio(hits > 0, np.sqrt(squared_lengths(rows, gains))).astype(np.float32)

    def similar(vectors: np.ndarray) -> np.ndarray:
        return product(rows, product(columns, vectors, threads, gains, unit), threads, unit)

    kept = min(max(DIMENSIONS, topics), 112)
    basis = np.random.default_rng(0).random((grid.size, kept + 16), np.float32) - np.float32(0.5)
    for _ in range(3):
        basis = orthonormal(similar(basis), threads)
    values, axes = eigen(basis, similar(basis), threads)
    vectors = product(basis, axes[:, :kept] * np.sqrt(np.maximum(values[:kept], 0)))
    vectors = unit_rows(vectors.astype(np.float64)) * hits[:, None]
    # A trace of its neighbours tells an empty neuron which region to join.
    return vectors + 0.01 * Neighbourhood(grid, 1).smooth(vectors)
