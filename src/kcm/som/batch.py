"""Batch training. An epoch maps each block to its sums and merges them, on any `Chunks`."""

from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import numpy as np

from kcm.chunks import Chunks
from kcm.rows import Rows
from kcm.som.blocks import Block
from kcm.som.codebook import Codebook
from kcm.som.grid import Grid
from kcm.som.metric import Metric
from kcm.som.start import first_winners
from kcm.som.sums import Sums

EPOCHS = 4
SIGMA = 0.75
# Epochs end narrower than the finished map, which sharpens its borders.
FIRST_WIDTH, LAST_WIDTH = 1.45, 0.8
SAMPLE_ROWS = 25_000
# Past this, one row's pull on its neuron is too slight to be worth remembering its winner.
REMEMBERED_ROWS = 2_000_000

Winners = dict[int, np.ndarray]  # by block; -1 for a row that has none yet


class _Pass(NamedTuple):
    sums: Sums
    winners: Winners

    def merge(self, other: "_Pass", threads: int) -> "_Pass":
        return _Pass(self.sums.merge(other.sums, threads), self.winners | other.winners)


def _sample(rate: float, seed: int, block: Block) -> list[tuple[np.ndarray, Block]]:
    """Some of a block's rows, and their mask."""
    chosen = np.random.default_rng([seed, block.serial]).random(block.rows.height) < rate
    if rate >= 1:
        return [(chosen, block)]
    return [(chosen, block._replace(rows=block.rows.take(chosen), columns=Rows.empty(0, 0)))]


def _start(
    blocks: Chunks[Block], count: int, metric: Metric, grid: Grid, seed: int, threads: int
) -> _Pass:
    rate = max(SAMPLE_ROWS, 4 * grid.size) / count
    parts = blocks.reduce(partial(_sample, rate, seed), list.__add__)
    sample = parts[0][1]
    if rate < 1 or len(parts) > 1:
        sample = Block.of(0, Rows.stack([part.rows for _, part in parts]), metric, threads)
    winners = first_winners(sample, metric, grid, np.random.default_rng(seed), threads)
    remembered, used = {}, 0
    for chosen, part in parts if count <= REMEMBERED_ROWS else ():
        remembered[part.serial] = np.full(len(chosen), -1, np.int32)
        remembered[part.serial][chosen] = winners[used : used + part.rows.height]
        used += part.rows.height
    return _Pass(sample.sums(winners, grid.size, threads), remembered)


def _epoch(codebook: Codebook, previous: Winners, threads: int, block: Block) -> _Pass:
    winners = block.winners(codebook, previous.get(block.serial), threads)
    sums = block.sums(winners, len(codebook.scales), threads)
    return _Pass(sums, {block.serial: winners} if previous else {})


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
) -> Sums:
    """The sums of a map trained on `count` rows."""
    state = _start(blocks, count, metric, grid, seed, threads)
    for width in sigma * np.geomspace(LAST_WIDTH, FIRST_WIDTH, epochs)[::-1]:
        epoch = partial(_epoch, Codebook(state.sums, metric, grid, width, threads), state.winners)
        state = blocks.reduce(partial(epoch, threads), partial(_Pass.merge, threads=threads))
        del epoch  # and its dense rows, before the next are built
        on_epoch()
    return state.sums
