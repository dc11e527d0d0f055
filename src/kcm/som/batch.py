"""Batch training. The epochs before the last see a sample, and the last sees every row."""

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

# More epochs fit a little better, and each costs a search of every row.
EPOCHS = 3
# The finished map's neighbourhood, in cells. Wider orders the map better but blurs its neurons.
SIGMA = 0.75
# The first and last epoch's, in sigmas. Ending narrower than the finished map sharpens borders.
FIRST_WIDTH, LAST_WIDTH = 2.0, 0.8
# Rows in the sample, and the least for each neuron. More are slower, and fit a little better.
SAMPLE_ROWS, SAMPLE_ROWS_PER_NEURON = 25_000, 16


def sample_size(grid: Grid) -> int:
    return max(SAMPLE_ROWS, SAMPLE_ROWS_PER_NEURON * grid.size)


class _Pass(NamedTuple):
    """What an epoch gives for some blocks: their sums, and each one's winners."""

    sums: Sums
    winners: list[np.ndarray]

    def merge(self, other: "_Pass", threads: int) -> "_Pass":
        return _Pass(self.sums.merge(other.sums, threads), self.winners + other.winners)


def _place(
    block: Block, *, codebook: Codebook, regions: Regions | None, remember: bool, threads: int
) -> _Pass:
    by_group = regions.preferences(block.part, threads) if regions else None
    winners = block.winners(codebook, None, threads, by_group)
    return _Pass(block.sums(winners, len(codebook.scales), threads), [winners] if remember else [])


def placed_sums(
    blocks: Chunks[Block],
    codebook: Codebook,
    *,
    regions: Regions | None,
    remember: bool,
    threads: int,
) -> Trained:
    """One epoch: the sums of the rows, each on its winner. The arguments are as for `train`."""
    place = partial(_place, codebook=codebook, regions=regions, remember=remember, threads=threads)
    sums, winners = blocks.reduce(place, partial(_Pass.merge, threads=threads))
    return Trained(sums, np.concatenate(winners) if winners else None)


def train(
    sample: Block,
    blocks: Chunks[Block] | None,
    metric: Metric,
    grid: Grid,
    *,
    epochs: int,
    sigma: float,
    seed: int,
    threads: int,
    on_epoch: Callable[[], object] = lambda: None,
    start: Sums | None = None,
    remember: bool = False,
    divide: Callable[[Sums, np.ndarray], Regions] | None = None,
) -> Trained:
    """Train a map.

    Args:
        sample: About `sample_size` rows.
        blocks: All the rows, which are read once. It is None if the sample has them all.
        start: An earlier map's sums, on this grid.
        remember: Whether to return the winners of the rows in `blocks`. A sample's always are.
        divide: Is given the sums and the sample's winners halfway, and returns the regions by
            which rows are then matched too.
    """
    sums, winners = start, None
    if sums is None:
        winners = initial_winners(sample, metric, grid, np.random.default_rng(seed), threads)
        sums = sample.sums(winners, grid.size, threads)
    regions = by_group = None
    for number, width in enumerate(sigma * np.geomspace(LAST_WIDTH, FIRST_WIDTH, epochs)[::-1]):
        if divide and number == epochs // 2:
            if winners is None:
                winners = sample.winners(
                    Codebook(sums, metric, grid, sigma, threads), None, threads
                )
                sums = sample.sums(winners, grid.size, threads)
            regions = divide(sums, winners)
            by_group = regions.preferences(sample.part, threads)
        codebook = Codebook(sums, metric, grid, width, threads, groups=regions and regions.groups)
        if blocks is not None and number == epochs - 1:
            sums, winners = placed_sums(
                blocks, codebook, regions=regions, remember=remember, threads=threads
            )
        else:
            winners = sample.winners(codebook, winners, threads, by_group)
            sums = sample.sums(winners, grid.size, threads)
        del codebook  # and its dense rows, before the next are built
        on_epoch()
    return Trained(sums, winners)
