"""The data-driven start: order a sample on small grids, in a few dense dimensions.

Ordering a map takes many epochs but little detail, so those epochs run on a sketch of the
rows. The sketch's two main axes give the first layout.
"""

from functools import partial

import numpy as np

from kcm.kernels import core
from kcm.linalg import eigen, orthonormal, padded, product, transposed, unit_rows
from kcm.rows import Rows
from kcm.som.blocks import Block
from kcm.som.grid import Grid, Neighbourhood
from kcm.som.metric import Metric
from kcm.threads import over_ranges

DIMENSIONS = 48
POWER_STEPS = 2
COARSEST_SIDE = 12
COARSEST_EPOCHS = 10
LEVEL_EPOCHS = 2
ROWS_A_CELL = 60
_GRAIN = 5_000_000


def _sketch(block: Block, metric: Metric, rng: "np.random.Generator", threads: int) -> np.ndarray:
    """A dense vector a row, such that similar rows stay close."""
    rows, pulls, gains = block.rows, block.pulls, metric.gains
    if rows.width <= 2 * DIMENSIONS:
        return product(rows, np.diag(metric.weights), threads, pulls)

    def across(vectors: np.ndarray) -> np.ndarray:
        return product(block.columns, vectors, threads, gains, pulls)

    vectors = core.aligned_rows(rows.height, DIMENSIONS)
    noise = rng.bit_generator.random_raw(vectors.size // 8).view(np.int8).reshape(vectors.shape)
    np.add(noise, np.float32(0.5), vectors)
    if not metric.cosine:
        for _ in range(POWER_STEPS):
            vectors = product(rows, orthonormal(across(vectors), threads), threads)
        return vectors
    for step in range(POWER_STEPS + 1):
        vectors = orthonormal(vectors, threads) if step else vectors
        by_term = across(vectors)
        # A row's likeness to itself is large and says nothing, so most of it is taken out.
        vectors *= np.float32(-0.95)
        vectors = product(rows, by_term, threads, pulls, onto=vectors)
    return unit_rows(vectors, out=vectors)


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


def _refined(winners: np.ndarray, old: Grid, new: Grid, rng: "np.random.Generator") -> np.ndarray:
    """Each row at a random place in its cell, on a finer grid."""
    places = [
        np.minimum((cell + rng.random(len(winners))) * after / before, after - 1).astype(np.int32)
        for cell, before, after in zip(np.divmod(winners, old.columns), old, new, strict=True)
    ]
    return places[0] * new.columns + places[1]


def _means(
    points: np.ndarray, winners: np.ndarray, around: Neighbourhood, threads: int
) -> np.ndarray:
    """A batch update: each neuron's mean of the points on and near it."""
    members = transposed(Rows(np.arange(len(points) + 1), winners, None, around.grid.size))
    masses = around.smooth(members.lengths.astype(np.float32))[:, None]
    return around.smooth(product(members, points, threads)) / np.maximum(masses, 1e-15)


def _nearest(points: np.ndarray, means: np.ndarray, cosine: bool, threads: int) -> np.ndarray:
    means = unit_rows(means) if cosine else means
    biases = np.einsum("ij,ij->i", means, means) * np.float32(0 if cosine else -0.5)
    winners = np.empty(len(points), np.int32)
    kernel = partial(core.nearest, points, padded(means.T), biases, winners)
    over_ranges(kernel, np.arange(len(points) + 1) * means.size, _GRAIN, threads)
    return winners


def first_winners(
    block: Block, metric: Metric, grid: Grid, rng: "np.random.Generator", threads: int
) -> np.ndarray:
    """A neuron for each row, in good order overall but not yet in detail."""
    levels = [grid]
    while max(levels[0]) > COARSEST_SIDE:
        levels.insert(0, Grid(*(-(-side // 2) for side in levels[0])))
    points = _sketch(block, metric, rng, threads)

    def sample_for(level: Grid) -> np.ndarray:
        count = ROWS_A_CELL * level.size
        if len(points) <= 1.5 * count:  # a copy would cost more than it spares
            return points
        return points[np.sort(rng.permutation(len(points))[:count])]

    some = sample_for(levels[0])
    winners = _along_main_axes(some, levels[0], threads)
    sigmas = np.geomspace(max(max(levels[0]) / 4, 0.7), 0.7, COARSEST_EPOCHS)
    for level, finer in zip(levels, levels[1:] or levels, strict=False):
        for epoch, sigma in enumerate(sigmas, 1):
            means = _means(some, winners, Neighbourhood(level, sigma), threads)
            if epoch == len(sigmas):
                some = points if finer == grid else sample_for(finer)
            winners = _nearest(some, means, metric.cosine, threads)
        winners = _refined(winners, level, finer, rng)
        sigmas = np.geomspace(1.2, 0.7, LEVEL_EPOCHS)
    return winners
