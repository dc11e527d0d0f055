"""The paper's online training: one row at a time, as the rate and the neighbourhood shrink."""

from collections.abc import Callable, Iterable

import numpy as np

from kcm.kernels import core
from kcm.linalg import scaled
from kcm.rows import Rows, offsets
from kcm.som.blocks import Block
from kcm.som.grid import Grid
from kcm.som.metric import Metric
from kcm.som.sums import Sums

LEARNING_RATE = 0.4
# The rate ends at this share of where it began.
_LAST_RATE = 0.02
# Weight updates in one kernel call, which Ctrl-C has to wait for.
_GRAIN = 200_000_000


def default_epochs(count: int) -> int:
    """The paper's 100 for a small corpus, and fewer as it grows."""
    return min(max(100_000 // count, 2), 100)


def _weighted(block: Block, metric: Metric) -> Rows:
    return scaled(block.rows, block.pulls, metric.weights) if metric.cosine else block.rows


def _sparse(weights: np.ndarray) -> Rows:
    """The weights that matter, found a slice at a time to spare a second dense copy."""
    kept = np.zeros(weights.shape, bool)
    for rows in (slice(start, start + 2048) for start in range(0, len(weights), 2048)):
        sizes = abs(weights[rows])
        kept[rows] = sizes > 1e-5 * sizes.max(axis=1, keepdims=True)
    neurons = np.broadcast_to(np.arange(weights.shape[1], dtype=np.int32), weights.shape)
    return Rows(offsets(kept.sum(axis=1)), neurons[kept], weights[kept], weights.shape[1])


def train(
    blocks: Iterable[Block],
    count: int,
    metric: Metric,
    grid: Grid,
    *,
    epochs: int,
    sigma: float,
    learning_rate: float,
    seed: int,
    on_epoch: Callable[[], object],
) -> Sums:
    """The trained weights, as sums that need no smoothing."""
    rng = np.random.default_rng(seed)
    first = _weighted(next(iter(blocks)), metric)
    seeds = first.take(rng.integers(first.height, size=grid.size))
    weights = core.aligned_rows(first.width, grid.size)
    weights[seeds.indices, seeds.owners] = seeds.data
    learner = core.OnlineMap(weights, *grid, metric.cosine)

    done, mass, widest = 0, 0.0, max(max(grid) / 3, sigma)
    for _ in range(epochs):
        for block in blocks:
            rows = _weighted(block, metric)
            calls = min(len(rows.indices) * grid.size // _GRAIN + 1, rows.height)
            for order in np.array_split(rng.permutation(rows.height), calls):
                progress = (done + np.arange(len(order))) / (epochs * count)
                rates = learning_rate * _LAST_RATE**progress
                learner.learn(rows, order, rates, widest * (sigma / widest) ** progress)
                done += len(order)
            mass += float(block.pulls.sum()) / epochs
        on_epoch()
    learner.settle()

    # Each neuron weighs an equal share of the corpus, so that an update moves it in proportion.
    masses = np.full(grid.size, max(mass, 1e-9) / grid.size)
    scales = (count / grid.size / metric.weights).astype(np.float32)
    weights = weights[:, : grid.size]
    weights *= scales[:, None]
    return Sums(_sparse(weights), masses)
