"""The data-driven start: order a sample on small grids, in a few dense dimensions.

Ordering a map takes many epochs but little detail, so those epochs run on a sketch of the
rows. The sketch's two main axes give the first layout.
"""

import numpy as np

from kcm.linalg import eigen, orthonormal, product, unit_rows
from kcm.rows import Rows
from kcm.som.blocks import Block
from kcm.som.codebook import Codebook
from kcm.som.grid import Grid
from kcm.som.metric import Metric

DIMENSIONS = 48
POWER_STEPS = 2
COARSEST_SIDE = 12
COARSEST_EPOCHS = 10
LEVEL_EPOCHS = 2


def _sketch(block: Block, metric: Metric, rng: np.random.Generator, threads: int) -> np.ndarray:
    """A dense vector a row, such that similar rows stay close."""
    pulls, gains = block.pulls[:, None], metric.gains[:, None]
    if block.rows.width <= 2 * DIMENSIONS:
        return product(block.rows, np.diag(metric.weights), threads) * pulls

    def across(vectors: np.ndarray) -> np.ndarray:
        return product(block.columns, vectors * pulls, threads) * gains

    vectors = rng.random((block.rows.height, DIMENSIONS), np.float32) - np.float32(0.5)
    if not metric.cosine:
        for _ in range(POWER_STEPS):
            vectors = product(block.rows, orthonormal(across(vectors), threads), threads)
        return vectors
    for step in range(POWER_STEPS + 1):
        vectors = orthonormal(vectors, threads) if step else vectors
        # A row's likeness to itself is large and says nothing, so most of it is taken out.
        vectors = product(block.rows, across(vectors), threads) * pulls - np.float32(0.95) * vectors
    return unit_rows(vectors)


def _along_main_axes(points: np.ndarray, grid: Grid, threads: int) -> np.ndarray:
    """Equal shares of the points for each neuron, with the widest spread along the longer side."""
    centred = points - points.mean(axis=0)
    centred /= max(abs(centred).max(), np.float32(1e-30))
    plane = product(centred, eigen(centred, centred, threads)[1][:, :2], threads)
    count, (long, short) = len(points), sorted(grid, reverse=True)
    band = np.empty(count, np.int64)
    band[np.argsort(plane[:, 0], kind="stable")] = np.arange(count) * long // count
    place = np.empty(count, np.int64)
    place[np.lexsort((plane[:, -1], band))] = np.arange(count) * grid.size // count % short
    row, column = (band, place) if grid.rows >= grid.columns else (place, band)
    return (row * grid.columns + column).astype(np.int32)


def _refined(winners: np.ndarray, old: Grid, new: Grid, rng: np.random.Generator) -> np.ndarray:
    """Each row at a random place in its cell, on a finer grid."""
    places = [
        np.minimum((cell + rng.random(len(winners))) * after / before, after - 1).astype(np.int32)
        for cell, before, after in zip(np.divmod(winners, old.columns), old, new, strict=True)
    ]
    return places[0] * new.columns + places[1]


def first_winners(
    block: Block, metric: Metric, grid: Grid, rng: np.random.Generator, threads: int
) -> np.ndarray:
    """A neuron for each row, in good order overall but not yet in detail."""
    levels = [grid]
    while max(levels[0]) > COARSEST_SIDE:
        levels.insert(0, Grid(*(-(-side // 2) for side in levels[0])))
    points = _sketch(block, metric, rng, threads)
    plain = Metric(metric.cosine, np.ones(points.shape[1], np.float32))
    sketch = Block.of(0, Rows.from_dense(points), plain, threads)

    winners = _along_main_axes(points, levels[0], threads)
    sigmas = np.geomspace(max(max(levels[0]) / 4, 0.7), 0.7, COARSEST_EPOCHS)
    for level, finer in zip(levels, levels[1:] or levels, strict=False):
        for sigma in sigmas:
            codebook = Codebook(sketch.sums(winners, level.size, threads), plain, level, sigma)
            winners = sketch.winners(codebook, None, threads)
        winners = _refined(winners, level, finer, rng)
        sigmas = np.geomspace(1.2, 0.7, LEVEL_EPOCHS)
    return winners
