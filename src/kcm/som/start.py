"""The data-driven start: order a sample on small grids, in a few dense dimensions.

Ordering a map takes many epochs but little detail, so those epochs run on a sketch of the
rows. The sketch's two main axes give the first layout.
"""

import numpy as np

from kcm.linalg import eigen, orthonormal, product, unit_rows
from kcm.rows import Rows
from kcm.som.blocks import Block
from kcm.som.codebook import Codebook
from kcm.som.grid import Grid, Neighbourhood
from kcm.som.metric import Metric
from kcm.som.sums import Sums

DIMENSIONS = 48
POWER_STEPS = 2
COARSEST_SIDE = 12
COARSEST_EPOCHS = 10
LEVEL_EPOCHS = 2
ROWS_A_CELL = 60


def _sketch(block: Block, metric: Metric, rng: "np.random.Generator", threads: int) -> np.ndarray:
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


def _refined(winners: np.ndarray, old: Grid, new: Grid, rng: "np.random.Generator") -> np.ndarray:
    """Each row at a random place in its cell, on a finer grid."""
    places = [
        np.minimum((cell + rng.random(len(winners))) * after / before, after - 1).astype(np.int32)
        for cell, before, after in zip(np.divmod(winners, old.columns), old, new, strict=True)
    ]
    return places[0] * new.columns + places[1]


def _ordered(
    points: np.ndarray,
    winners: np.ndarray,
    cosine: bool,
    grid: Grid,
    sigmas: np.ndarray,
    threads: int,
) -> Codebook:
    """The codebook after a batch epoch at each width but the last."""
    metric = Metric(cosine, np.ones(points.shape[1], np.float32))
    block = Block.of(0, Rows.from_dense(points), metric, threads)
    for epoch, sigma in enumerate(sigmas, 1):
        sums, around = block.sums(winners, grid.size, threads), Neighbourhood(grid, sigma)
        # With so few columns, smoothing the sums once is cheaper than smoothing each row's scores.
        totals = Rows.from_dense(around.smooth(sums.totals.to_dense().T).T)
        codebook = Codebook(Sums(totals, around.smooth(sums.masses)), metric, grid, 0)
        if epoch < len(sigmas):
            winners = block.winners(codebook, None, threads)
    return codebook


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
        return (
            points
            if len(points) <= count
            else points[np.sort(rng.permutation(len(points))[:count])]
        )

    some = sample_for(levels[0])
    winners = _along_main_axes(some, levels[0], threads)
    sigmas = np.geomspace(max(max(levels[0]) / 4, 0.7), 0.7, COARSEST_EPOCHS)
    for level, finer in zip(levels, levels[1:] or levels, strict=False):
        codebook = _ordered(some, winners, metric.cosine, level, sigmas, threads)
        some = points if finer == grid else sample_for(finer)
        winners = _refined(
            codebook.search(Rows.from_dense(some), threads).winners[:, 0], level, finer, rng
        )
        sigmas = np.geomspace(1.2, 0.7, LEVEL_EPOCHS)
    return winners
