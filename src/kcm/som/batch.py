"""Batch training. An epoch maps each block to its sums and merges them, on any `Chunks`."""

from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import numpy as np

from kcm.parallel.chunks import Chunks
from kcm.som.blocks import Block, Part
from kcm.som.codebook import Codebook
from kcm.som.grid import Grid
from kcm.som.initialization import initial_winners
from kcm.som.metric import Metric
from kcm.som.regions import Regions
from kcm.som.sums import Sums, Trained

# More epochs fit a little better, and each costs a search of every row.
EPOCHS = 4
# The finished map's neighbourhood, in cells. Wider orders the map better but blurs its neurons.
SIGMA = 0.75
# The first and last epoch's, in sigmas. Ending narrower than the finished map sharpens borders.
FIRST_WIDTH, LAST_WIDTH = 2.0, 0.8
# Rows from which the first layout is made, and the least for each neuron. More are slower.
SAMPLE_ROWS, SAMPLE_ROWS_PER_NEURON = 25_000, 4
# Past this many rows, one row moves its neuron too little for its last winner to be worth keeping.
REMEMBERED_ROWS = 2_000_000

Winners = dict[int, np.ndarray]  # by block; -1 for a row that has none yet


class _Pass(NamedTuple):
    """What an epoch gives: the sums, and each row's winner."""

    sums: Sums
    winners: Winners

    def merge(self, other: "_Pass", threads: int) -> "_Pass":
        return _Pass(self.sums.merge(other.sums, threads), self.winners | other.winners)

    def result(self) -> Trained:
        winners = [self.winners[serial] for serial in sorted(self.winners)]
        return Trained(self.sums, np.concatenate(winners) if winners else None)


class Sample(NamedTuple):
    block: Block
    places: list[tuple[int, int, np.ndarray]]  # each source's serial, height and drawn positions


class _Drawn(NamedTuple):
    """Some of a block's rows."""

    serial: int
    height: int  # of the block
    positions: np.ndarray
    part: Part
    whole: Block | None  # if all were drawn


def _draw(rate: float, seed: int, block: Block) -> list[_Drawn]:
    chosen = np.random.default_rng([seed, block.serial]).random(block.rows.height) < rate
    place = block.serial, len(chosen), np.flatnonzero(chosen)
    return [
        _Drawn(*place, block.part, block)
        if rate >= 1
        else _Drawn(*place, block.part.take(chosen), None)
    ]


def _as_block(metric: Metric, threads: int, drawn: list[_Drawn]) -> Sample:
    places = [each[:3] for each in drawn]
    if len(drawn) == 1 and drawn[0].whole:
        return Sample(drawn[0].whole, places)
    return Sample(Block.of(Part.stack([each.part for each in drawn]), metric, threads), places)


def _sample(blocks: Chunks[Block], rate: float, metric: Metric, seed: int, threads: int) -> Sample:
    """About `rate` of the rows, as one block."""
    return blocks.aggregate(
        partial(_draw, rate, seed), list.__add__, partial(_as_block, metric, threads)
    )


def _start(
    blocks: Chunks[Block], count: int, metric: Metric, grid: Grid, seed: int, threads: int
) -> _Pass:
    block, places = _sample(
        blocks, max(SAMPLE_ROWS, SAMPLE_ROWS_PER_NEURON * grid.size) / count, metric, seed, threads
    )
    winners = initial_winners(block, metric, grid, np.random.default_rng(seed), threads)
    remembered, used = {}, 0
    for serial, height, positions in places if count <= REMEMBERED_ROWS else ():
        remembered[serial] = np.full(height, -1, np.int32)
        remembered[serial][positions] = winners[used : (used := used + len(positions))]
    return _Pass(block.sums(winners, grid.size, threads), remembered)


def _epoch(
    block: Block,
    *,
    codebook: Codebook,
    regions: Regions | None,
    previous: Winners,
    remember: bool,
    threads: int,
) -> _Pass:
    by_group = regions.preferences(block.part, threads) if regions else None
    winners = block.winners(codebook, previous.get(block.serial), threads, by_group)
    sums = block.sums(winners, len(codebook.scales), threads)
    return _Pass(sums, {block.serial: winners} if remember else {})


def placed_sums(
    blocks: Chunks[Block],
    codebook: Codebook,
    *,
    regions: Regions | None,
    remember: bool,
    threads: int,
) -> Trained:
    """One epoch: the sums of the rows, each on its winner. The arguments are as for `train`."""
    epoch = partial(
        _epoch, codebook=codebook, regions=regions, previous={}, remember=remember, threads=threads
    )
    return blocks.reduce(epoch, partial(_Pass.merge, threads=threads)).result()


def train(
    blocks: Chunks[Block],
    count: int,
    metric: Metric,
    grid: Grid,
    *,
    epochs: int,
    sigma: float,
    seed: int,
    threads: int,
    on_epoch: Callable[[], object],
    start: Sums | None = None,
    remember: bool = False,
    divide: Callable[[Sums], Regions] | None = None,
) -> Trained:
    """Train a map on the `count` rows in `blocks`.

    Args:
        start: An earlier map's sums, on this grid.
        remember: Whether to return the rows' winners too.
        divide: Is given the sums halfway, and returns the regions by which rows are then matched
            too.
    """
    state = _Pass(start, {}) if start else _start(blocks, count, metric, grid, seed, threads)
    regions = None
    for number, width in enumerate(sigma * np.geomspace(LAST_WIDTH, FIRST_WIDTH, epochs)[::-1]):
        if divide and number == epochs // 2:
            regions = divide(state.sums)
        epoch = partial(
            _epoch,
            codebook=Codebook(
                state.sums, metric, grid, width, threads, groups=regions.groups if regions else None
            ),
            regions=regions,
            previous=state.winners,
            remember=count <= REMEMBERED_ROWS if number < epochs - 1 else remember,
            threads=threads,
        )
        state = blocks.reduce(epoch, partial(_Pass.merge, threads=threads))
        del epoch  # and its dense rows, before the next are built
        on_epoch()
    return state.result()
