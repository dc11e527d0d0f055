"""Batch training. The epochs before the last see a sample, and the last sees every row."""

import math
from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import numpy as np

from kcm.parallel.chunks import Chunks
from kcm.som.blocks import Block
from kcm.som.codebook import Codebook
from kcm.som.grid import Grid
from kcm.som.initialization import initial_winners
from kcm.som.metric import Metric
from kcm.som.regions import Regions
from kcm.som.sums import Sums, Trained

# The epochs of a map up to this wide. More fit a little better, and each searches every row.
EPOCHS, USUAL_SIDE = 3, 32
# The finished map's neighbourhood, in cells. Wider orders the map better but blurs its neurons.
SIGMA = 0.75
# The first and last epoch's, in sigmas. Ending narrower than the finished map sharpens borders.
FIRST_WIDTH, LAST_WIDTH = 2.0, 0.8
# Rows in the sample, and the least for each neuron. More are slower, and fit a little better.
SAMPLE_ROWS, SAMPLE_ROWS_PER_NEURON = 25_000, 16


def default_epochs(grid: Grid) -> int:
    """A finer map has more detail to settle, so each doubling of its side adds an epoch."""
    return EPOCHS + max(round(math.log2(math.sqrt(grid.size) / USUAL_SIDE)), 0)


def sample_size(grid: Grid) -> int:
    return max(SAMPLE_ROWS, SAMPLE_ROWS_PER_NEURON * grid.size)


class _Pass(NamedTuple):
    """What an epoch gives for some blocks: their sums, and each one's winners."""

    sums: Sums
    winners: list[np.ndarray]

    def merge(self, other: "_Pass", threads: int) -> "_Pass":
        return _Pass(self.sums.merge(other.sums, threads), self.winners + other.winners)


def _summed(
    block: Block,
    *,
    winners_of: Callable[[Block], np.ndarray],
    neurons: int,
    remember: bool,
    threads: int,
) -> _Pass:
    winners = winners_of(block)
    return _Pass(block.sums(winners, neurons, threads), [winners] if remember else [])


def epoch_sums(
    blocks: Chunks[Block],
    winners_of: Callable[[Block], np.ndarray],
    neurons: int,
    *,
    remember: bool,
    threads: int,
) -> Trained:
    """The sums of all the rows, each on its winner, and those winners if they are to be kept."""
    summed = partial(
        _summed, winners_of=winners_of, neurons=neurons, remember=remember, threads=threads
    )
    sums, winners = blocks.reduce(summed, partial(_Pass.merge, threads=threads))
    return Trained(sums, np.concatenate(winners) if winners else None)


def _winners(codebook: Codebook, regions: Regions | None, threads: int, block: Block) -> np.ndarray:
    by_group = regions.preferences(block.part, threads) if regions else None
    return block.winners(codebook, None, threads, by_group)


def widths_for(epochs: int, sigma: float) -> np.ndarray:
    """The neighbourhood's width in each epoch."""
    return sigma * np.geomspace(LAST_WIDTH, FIRST_WIDTH, epochs)[::-1]


def train(
    sample: Block,
    blocks: Chunks[Block] | None,
    metric: Metric,
    grid: Grid,
    *,
    widths: np.ndarray,
    seed: int,
    threads: int,
    on_epoch: Callable[[], object] = lambda: None,
    start: Trained | None = None,
    remember: bool = False,
    regions: Regions | None = None,
) -> Trained:
    """Train a map for an epoch at each of some `widths`.

    Args:
        sample: About `sample_size` rows.
        blocks: All the rows, which the last epoch reads. It is None if the sample is to do.
        start: Sums on this grid to go on from, with the sample's winners if they hold it.
        remember: Whether to return the winners of the rows in `blocks`. A sample's always are.
        regions: Rows are matched with these too.
    """
    if start is None:
        first = initial_winners(sample, metric, grid, np.random.default_rng(seed), threads)
        start = Trained(sample.sums(first, grid.size, threads), first)
    sums, winners = start
    by_group = regions.preferences(sample.part, threads) if regions else None
    for number, width in enumerate(widths, 1):
        codebook = Codebook(sums, metric, grid, width, threads, groups=regions and regions.groups)
        if blocks is not None and number == len(widths):
            search = partial(_winners, codebook, regions, threads)
            sums, winners = epoch_sums(
                blocks, search, grid.size, remember=remember, threads=threads
            )
        else:
            winners = sample.winners(codebook, winners, threads, by_group)
            sums = sample.sums(winners, grid.size, threads)
        del codebook  # and its dense rows, before the next are built
        on_epoch()
    return Trained(sums, winners)
