"""What a trained map says of its terms and neurons: how topical each is, and what each is about."""

import numpy as np

from kcm.kernels.keys import top_k
from kcm.kernels.linalg import (
    leading_axes,
    padded,
    product,
    safe_divide,
    squared_lengths,
    transposed,
    unit_rows,
)
from kcm.parallel.threads import parallel_for
from kcm.som.grid import Grid
from kcm.som.neighbourhood import Neighbourhood
from kcm.som.sums import Sums
from kcm.text.vocabulary import Vocabulary

# In the choice of a topic, a term weighs its topicality times this power of its idf. More of the
# idf suits stories, and less suits broad subjects.
IDF_POWER = 0.1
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


def topicality(
    sums: Sums,
    grid: Grid,
    threads: int,
    terms: np.ndarray | None = None,
    is_chinese: np.ndarray | None = None,
) -> np.ndarray:
    """How much some terms, or all, keep to one part of the map: the root of a KL divergence.

    The words of general prose spread over the whole map, and come out near 0. Given which terms
    are Chinese, so do those that spread over the whole of their language's part.
    """
    coarse = grid.resized(*(min(side, COARSE_SIDE) for side in grid.shape))
    blur = Neighbourhood(coarse, max(coarse.shape) / COARSE_SIDE).smooth(np.eye(coarse.size))
    blur = padded(blur[grid.rescale(coarse, offsets=(0, 0))])[:, : coarse.size]

    def by_neuron(start: int, stop: int) -> np.ndarray:
        some = sums.totals.between(start, stop)
        places = some.indices
        if is_chinese is not None:
            places = places + grid.size * np.repeat(is_chinese[start:stop], some.lengths)
        return np.bincount(places, some.data, 2 * grid.size).reshape(2, -1)

    other, chinese = np.sum(parallel_for(by_neuron, sums.totals.indptr, 200_000, threads), axis=0)
    masses = (other + chinese) * np.array([np.ones(grid.size), chinese > other, chinese <= other])
    backgrounds = np.einsum("bn,nd->bd", masses[masses.any(axis=1)], blur)
    backgrounds = (backgrounds / backgrounds.sum(axis=1, keepdims=True) + 1e-9).astype(np.float32)
    totals = sums.totals if terms is None else sums.totals.take(terms)

    def divergences(start: int, stop: int) -> np.ndarray:
        spread = product(totals.between(start, stop), blur)
        spread += np.float32(1e-12) * backgrounds[0]
        spread /= spread.sum(axis=1, keepdims=True)
        nearest = np.einsum("td,bd->tb", spread, np.log(backgrounds)).max(axis=1)
        return np.einsum("td,td->t", spread, np.log(spread)) - nearest

    parts = parallel_for(divergences, np.arange(totals.height + 1), 2000, threads)
    return np.sqrt(np.maximum(np.concatenate(parts), 1e-6))


def topic_term_weights(
    sums: Sums, grid: Grid, vocabulary: Vocabulary, threads: int, terms: np.ndarray | None = None
) -> np.ndarray:
    """What some terms, or all, weigh when a document is matched with the topics."""
    idf = vocabulary.idf
    rarity = (idf if terms is None else idf[terms]).astype(np.float64) ** IDF_POWER
    weights = topicality(sums, grid, threads, terms, vocabulary.is_chinese)
    return (weights * rarity).astype(np.float32)


def embed(sums: Sums, grid: Grid, hits: np.ndarray, topics: int, threads: int) -> np.ndarray:
    """A vector for each neuron, with enough dimensions to tell so many `topics` apart.

    Its length is the number of documents on the neuron.
    """
    terms = top_k(sums.totals.lengths, MOST_TERMS)
    columns = sums.totals.take(terms)
    weights = topicality(sums, grid, threads, terms)
    rows = transposed(columns, threads)
    squared_weights = weights * weights
    unit = safe_divide(hits > 0, np.sqrt(squared_lengths(rows, squared_weights))).astype(np.float32)

    def similar(vectors: np.ndarray) -> np.ndarray:
        return product(
            rows, product(columns, vectors, threads, squared_weights, unit), threads, unit
        )

    kept = min(max(MIN_DIMENSIONS, topics), MAX_DIMENSIONS)
    basis, values, axes = leading_axes(
        similar, (grid.size, kept + OVERSAMPLING), POWER_STEPS, 0, threads
    )
    vectors = product(basis, axes[:, :kept] * np.sqrt(np.maximum(values[:kept], 0)))
    vectors = unit_rows(vectors.astype(np.float64)) * hits[:, None]
    return vectors + NEIGHBOUR_SHARE * Neighbourhood(grid, 1).smooth(vectors)
