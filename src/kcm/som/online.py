"""The paper's online training: one row at a time, as the rate and the neighbourhood shrink."""

from collections.abc import Callable, Iterable

import numpy as np

from kcm.kernels import core
from kcm.kernels.linalg import scaled
from kcm.kernels.rows import Rows, offsets
from kcm.som.blocks import Block
from kcm.som.grid import Grid
from kcm.som.metric import Metric
from kcm.som.neighbourhood import Neighbourhood
from kcm.som.sums import Sums

LEARNING_RATE = 0.4
# The rate ends at this share of where it began, and sigma begins at the longer side over this
# divisor. Higher values settle sooner, but may leave the map noisy or twisted.
LAST_RATE_SHARE, FIRST_SIGMA_DIVISOR = 0.02, 3
# The default number of epochs makes about so many steps, within these bounds.
DEFAULT_STEPS, MIN_EPOCHS, MAX_EPOCHS = 100_000, 2, 100
# Terms that are handled at a time where a second dense copy must be avoided.
_SLICE = 2048
# Weight updates in one kernel call, which Ctrl-C has to wait for.
_GRAIN = 200_000_000


def default_epochs(count: int) -> int:
    """The paper's 100 for a small corpus, and fewer as it grows."""
    return min(max(DEFAULT_STEPS // count, MIN_EPOCHS), MAX_EPOCHS)


def _weighted(block: Block, metric: Metric) -> Rows:
    return (
        scaled(block.rows, block.inverse_norms, metric.term_weights)
        if metric.cosine
        else block.rows
    )


def _sparse(weights: np.ndarray) -> Rows:
    """The weights that matter, found a slice at a time to spare a second dense copy."""
    kept = np.zeros(weights.shape, bool)
    for rows in (slice(start, start + _SLICE) for start in range(0, len(weights), _SLICE)):
        sizes = abs(weights[rows])
        kept[rows] = sizes > 1e-5 * sizes.max(axis=1, keepdims=True)
    neurons = np.broadcast_to(np.arange(weights.shape[1], dtype=np.int32), weights.shape)
    return Rows(offsets(kept.sum(axis=1)), neurons[kept], weights[kept], weights.shape[1])


def _start_from(weights: np.ndarray, start: Sums, metric: Metric, around: Neighbourhood) -> None:
    """Set each neuron to the mean of an earlier map's documents around it, if it has any."""
    masses = around.smooth(start.masses)
    reached = np.flatnonzero(masses > 0)
    sizes = np.zeros(len(masses))
    for terms in (slice(first, first + _SLICE) for first in range(0, len(weights), _SLICE)):
        totals = start.totals.between(terms.start, min(terms.stop, len(weights))).to_dense()
        means = (
            around.smooth(totals.T)[reached].T / masses[reached] * metric.term_weights[terms, None]
        )
        weights[terms, reached] = means
        sizes[reached] += np.einsum("tn,tn->n", means, means)
    if metric.cosine:  # the rows that it learns from have unit length
        weights[:, : len(sizes)] /= np.sqrt(np.where(sizes > 0, sizes, 1))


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
    start: Sums | None = None,
) -> Sums:
    """The trained weights, as sums that need no smoothing."""
    rng = np.random.default_rng(seed)
    first = _weighted(next(iter(blocks)), metric)
    seeds = first.take(rng.integers(first.height, size=grid.size))
    weights = core.aligned_rows(first.width, grid.size)
    weights[seeds.indices, seeds.owners] = seeds.data
    widest = max(max(grid.shape) / FIRST_SIGMA_DIVISOR, sigma)
    if start is not None:
        _start_from(weights, start, metric, Neighbourhood(grid, sigma))
        widest = sigma  # a wide neighbourhood would undo the earlier layout
    learner = core.OnlineMap(weights, grid, metric.cosine)

    done, mass = 0, 0.0
    for _ in range(epochs):
        for block in blocks:
            rows = _weighted(block, metric)
            calls = min(len(rows.indices) * grid.size // _GRAIN + 1, rows.height)
            for order in np.array_split(rng.permutation(rows.height), calls):
                progress = (done + np.arange(len(order))) / (epochs * count)
                rates = learning_rate * LAST_RATE_SHARE**progress
                learner.learn(rows, order, rates, widest * (sigma / widest) ** progress)
                done += len(order)
            mass += float(block.inverse_norms.sum()) / epochs
        on_epoch()
    learner.settle()

    # Each neuron weighs an equal share of the corpus, so that an update moves it in proportion.
    masses = np.full(grid.size, max(mass, 1e-9) / grid.size)
    scales = (count / grid.size / metric.term_weights).astype(np.float32)
    weights = weights[:, : grid.size]
    weights *= scales[:, None]
    return Sums(_sparse(weights), masses)
