"""The first layout of a map: a sample of its rows, ordered on small grids.

Ordering a map takes many epochs but little detail, so those epochs run on a sketch of the rows in a
few dense dimensions. The sketch's two principal axes give the very first order.
"""

from functools import partial

import numpy as np

from kcm.kernels import core
from kcm.kernels.linalg import eigen, padded, power_iteration, product, transposed, unit_rows
from kcm.kernels.rows import Rows
from kcm.kernels.sampling import at_random
from kcm.parallel.threads import parallel_for
from kcm.som.blocks import Block
from kcm.som.codebook import LEAVE_OUT_SHARE
from kcm.som.grid import Grid
from kcm.som.metric import Metric
from kcm.som.neighbourhood import Neighbourhood

# The sketch. More dimensions and power steps keep more of the rows' similarities, and take longer.
DIMENSIONS, POWER_STEPS = 48, 2
WIDEST = 2 * DIMENSIONS  # rows with no more columns are not sketched
# The coarsest grid is at most this wide. A larger one orders more slowly, and twists more often.
COARSEST_SIDE = 12
# Epochs on the coarsest grid, and on each finer one. More untangle the map better.
COARSEST_EPOCHS, LEVEL_EPOCHS = 10, 2
# Sigma starts at this share of the coarsest grid's side, and at LEVEL_SIGMA cells on a finer one.
# It ends at LAST_SIGMA. Wider keeps neighbours in order; narrower fits the rows better.
COARSEST_SIGMA_SHARE, LEVEL_SIGMA, LAST_SIGMA = 0.25, 1.2, 0.7
# Rows sampled for each neuron of a coarse grid. Fewer are faster and noisier.
ROWS_PER_NEURON = 60
# Rows' own dense vectors are the sketch, which is faster, unless their mean cosine reaches this.
# Then they hardly differ, as for texts on one template, and the map would collapse on one neuron.
MAX_DENSE_COSINE = 0.8
_GRAIN = 5_000_000


def _narrowed(points: np.ndarray, rng: "np.random.Generator", threads: int) -> np.ndarray:
    """Unit rows on about their `WIDEST` main axes.

    The axes of all columns would take a cubic time.
    """

    def apply(basis: np.ndarray) -> np.ndarray:
        return product(points.T, product(points, basis, threads), threads)

    noise = rng.standard_normal((points.shape[1], WIDEST), np.float32)
    return unit_rows(product(points, power_iteration(apply, noise, POWER_STEPS, threads), threads))


def _sketch(block: Block, metric: Metric, rng: "np.random.Generator", threads: int) -> np.ndarray:
    """A dense vector a row, such that similar rows stay close."""
    rows, inverse_norms, squared_weights = block.rows, block.inverse_norms, metric.squared_weights
    if metric.blend and block.part.dense is not None:
        points = unit_rows(block.part.dense.astype(np.float32))
        if (points.mean(axis=0) ** 2).sum() < MAX_DENSE_COSINE:
            return points if points.shape[1] <= WIDEST else _narrowed(points, rng, threads)
    if rows.width <= WIDEST:
        return product(rows, np.diag(metric.term_weights), threads, inverse_norms)

    def across(vectors: np.ndarray) -> np.ndarray:
        return product(block.columns, vectors, threads, squared_weights, inverse_norms)

    def similar(vectors: np.ndarray) -> np.ndarray:
        by_term = across(vectors)
        # A row's similarity to itself is large and says nothing, so most of it is taken out.
        vectors *= np.float32(-LEAVE_OUT_SHARE)
        return product(rows, by_term, threads, inverse_norms, onto=vectors)

    noise = core.aligned_rows(rows.height if metric.cosine else rows.width, DIMENSIONS)
    bits = rng.bit_generator.random_raw(noise.size // 8).view(np.int8).reshape(noise.shape)
    np.add(bits, np.float32(0.5), noise)
    if metric.cosine:
        vectors = similar(power_iteration(similar, noise, POWER_STEPS, threads))
        return unit_rows(vectors, out=vectors)
    axes = power_iteration(
        lambda axes: across(product(rows, axes, threads)), noise, POWER_STEPS, threads
    )
    return product(rows, axes, threads)


def _along_main_axes(points: np.ndarray, grid: Grid, threads: int) -> np.ndarray:
    """Equal shares of the points for each neuron, with the widest spread along the longer side."""
    centred = points - points.mean(axis=0)
    centred /= max(centred.max(), -centred.min(), np.float32(1e-30))
    plane = product(centred, eigen(centred, centred, threads)[1][:, :2], threads)
    count = len(points)
    long, short = sorted(grid.shape, reverse=True)
    band = np.empty(count, np.int64)
    band[np.argsort(plane[:, 0], kind="stable")] = np.arange(count) * long // count
    place = np.empty(count, np.int64)
    place[np.lexsort((plane[:, -1], band))] = np.arange(count) * grid.size // count % short
    row, column = (band, place) if grid.rows >= grid.columns else (place, band)
    return grid.neurons_at(row, column)


def _means(
    points: np.ndarray, winners: np.ndarray, around: Neighbourhood, threads: int
) -> np.ndarray:
    """A batch update: each neuron's mean of the points on and near it."""
    members = transposed(Rows(np.arange(len(points) + 1), winners, None, around.grid.size))
    masses = around.smooth(members.lengths.astype(np.float32))[:, None]
    return around.smooth(product(members, points, threads)) / np.maximum(masses, 1e-15)


def _nearest(points: np.ndarray, means: np.ndarray, *, cosine: bool, threads: int) -> np.ndarray:
    means = unit_rows(means) if cosine else means
    biases = np.einsum("ij,ij->i", means, means) * np.float32(0 if cosine else -0.5)
    winners = np.empty(len(points), np.int32)
    kernel = partial(core.nearest, points, padded(means.T), biases, winners)
    parallel_for(kernel, np.arange(len(points) + 1) * means.size, _GRAIN, threads)
    return winners


def initial_winners(
    block: Block, metric: Metric, grid: Grid, rng: "np.random.Generator", threads: int
) -> np.ndarray:
    """A neuron for each row, in good order overall but not yet in detail."""
    return ordered_winners(
        _sketch(block, metric, rng, threads), grid, rng, threads, cosine=metric.cosine
    )


def ordered_winners(
    points: np.ndarray, grid: Grid, rng: "np.random.Generator", threads: int, *, cosine: bool
) -> np.ndarray:
    """`initial_winners` for float32 points of at most `WIDEST` dimensions."""
    levels = [grid]
    while max(levels[0].shape) > COARSEST_SIDE:
        levels.insert(0, grid.resized(*(-(-side // 2) for side in levels[0].shape)))

    def sample_for(level: Grid) -> np.ndarray:
        count = ROWS_PER_NEURON * level.size
        if len(points) <= 1.5 * count:  # a copy would cost more than it spares
            return points
        return points[at_random(len(points), count, rng)]

    some = sample_for(levels[0])
    winners = _along_main_axes(some, levels[0], threads)
    sigmas = np.geomspace(
        max(max(levels[0].shape) * COARSEST_SIGMA_SHARE, LAST_SIGMA), LAST_SIGMA, COARSEST_EPOCHS
    )
    for level, finer in zip(levels, levels[1:] or levels, strict=False):
        for epoch, sigma in enumerate(sigmas, 1):
            means = _means(some, winners, Neighbourhood(level, sigma), threads)
            if epoch == len(sigmas):
                some = points if finer == grid else sample_for(finer)
            winners = _nearest(some, means, cosine=cosine, threads=threads)
        winners = level.rescale(finer, winners, offsets=rng.random((2, len(winners))))
        sigmas = np.geomspace(LEVEL_SIGMA, LAST_SIGMA, LEVEL_EPOCHS)
    return winners
