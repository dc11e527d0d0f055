"""What each neuron is about, as a short dense vector."""

import numpy as np

from kcm.kernels.keys import top_k
from kcm.kernels.linalg import (
    eigen,
    orthonormal,
    product,
    safe_divide,
    squared_lengths,
    transposed,
    unit_rows,
)
from kcm.som.grid import Grid, Neighbourhood
from kcm.som.sums import Sums

# Only the commonest terms are used. More cost time and add little.
MOST_TERMS = 20_000
# A neuron's vector has a dimension a topic, within these bounds. More tell finer topics apart,
# but keep more noise.
MIN_DIMENSIONS, MAX_DIMENSIONS = 32, 112
# Spare dimensions and power steps make the randomized decomposition more exact, and slower.
OVERSAMPLING, POWER_STEPS = 16, 3
# Topicality is judged on a grid this wide. On a finer one, rare words would look topical.
COARSE_SIDE = 10
# How much of its neighbours a neuron takes on: just enough to give an empty one a direction.
NEIGHBOUR_SHARE = 0.01


def topicality(sums: Sums, grid: Grid, threads: int) -> np.ndarray:
    """How much each term keeps to one part of the map: the root of its KL divergence.

    The words of general prose spread over the whole map and come out near 0. Only the
    commonest terms are judged; the rest get 0.
    """
    terms = np.zeros(sums.totals.height, bool)
    terms[top_k(sums.totals.lengths, MOST_TERMS)] = True
    coarse = Grid(*(min(side, COARSE_SIDE) for side in grid.shape))
    district = grid.rescale(coarse, offsets=(0, 0))
    blur = Neighbourhood(coarse, max(coarse.shape) / COARSE_SIDE).smooth(np.eye(coarse.size))
    spread = product(sums.totals.take(terms), blur[district], threads)
    spread += np.float32(1e-20)
    overall = spread.sum(axis=0) / spread.sum()
    spread /= spread.sum(axis=1, keepdims=True)
    divergence = np.einsum("td,td->t", spread, np.log(spread / overall))
    result = np.zeros(sums.totals.height, np.float32)
    result[terms] = np.sqrt(np.maximum(divergence, 1e-6))
    return result


def embed(sums: Sums, grid: Grid, hits: np.ndarray, topics: int, threads: int) -> np.ndarray:
    """A vector for each neuron, with enough dimensions to tell so many `topics` apart.

    Its length is the number of documents on the neuron.
    """
    weights = topicality(sums, grid, threads)
    columns, weights = sums.totals.take(weights > 0), weights[weights > 0]
    rows, squared_weights = transposed(columns, threads), weights * weights
    unit = safe_divide(hits > 0, np.sqrt(squared_lengths(rows, squared_weights))).astype(np.float32)

    def similar(vectors: np.ndarray) -> np.ndarray:
        return product(
            rows, product(columns, vectors, threads, squared_weights, unit), threads, unit
        )

    kept = min(max(MIN_DIMENSIONS, topics), MAX_DIMENSIONS)
    basis = np.random.default_rng(0).random(
        (grid.size, kept + OVERSAMPLING), np.float32
    ) - np.float32(0.5)
    for _ in range(POWER_STEPS):
        basis = orthonormal(similar(basis), threads)
    values, axes = eigen(basis, similar(basis), threads)
    vectors = product(basis, axes[:, :kept] * np.sqrt(np.maximum(values[:kept], 0)))
    vectors = unit_rows(vectors.astype(np.float64)) * hits[:, None]
    return vectors + NEIGHBOUR_SHARE * Neighbourhood(grid, 1).smooth(vectors)
