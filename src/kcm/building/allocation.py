"""Make room for new subjects, by merging the neurons of a patch into the likest of their topic."""

import math
from typing import NamedTuple

import numpy as np

from kcm.building import novelty
from kcm.kernels.linalg import unit_rows
from kcm.mining import regions
from kcm.mining.embedding import embed
from kcm.parallel.chunks import Chunks
from kcm.som import batch
from kcm.som.blocks import Block
from kcm.som.codebook import Codebook
from kcm.som.grid import Grid
from kcm.som.metric import Metric
from kcm.som.sums import Sums

FEWEST_DOCUMENTS = 8
# A subject also needs this share of what the average topic holds.
SMALLEST_SHARE = 0.04
# The new subjects of one run take at most this share of the neurons.
MOST_ROOM = 0.4
_SAMPLE_ROWS = 10_000
_PLACES_TRIED = 300


class Site(NamedTuple):
    """The parts of a map that making room changes."""

    sums: Sums
    hits: np.ndarray
    ids: np.ndarray  # each neuron's topic
    next_id: int


class Allocation(NamedTuple):
    site: Site  # with the patches empty, under their new ids
    moves: np.ndarray  # where each neuron's documents now are
    seeds: Sums  # some of the new subjects' documents, laid out in their patches


def _cheapest_patch(
    shape: Grid, grid: Grid, ids: np.ndarray, costs: np.ndarray, living: np.ndarray
) -> np.ndarray | None:
    """A rectangle whose loss leaves each living topic in one piece, with a third of its neurons."""
    cells = np.arange(grid.size).reshape(grid.shape)
    windows = np.lib.stride_tricks.sliding_window_view
    totals = windows(
        windows(costs.reshape(grid.shape), shape.rows, 0).sum(-1), shape.columns, 1
    ).sum(-1)
    sizes, edges = np.bincount(ids), grid.edges()
    pieces = len(np.unique(regions.components(ids, edges)))
    for place in np.argsort(totals, axis=None, kind="stable")[:_PLACES_TRIED].tolist():
        row, column = divmod(place, totals.shape[1])
        if np.isinf(totals[row, column]):
            break
        patch = cells[row : row + shape.rows, column : column + shape.columns].ravel()
        lost = np.bincount(ids[patch], minlength=len(sizes))
        if (3 * lost > 2 * sizes)[living].any():
            continue
        after = ids.copy()
        after[patch] = -1
        if (
            len(np.unique(regions.components(after, edges)))
            <= pieces + 1 - (lost == sizes)[sizes > 0].sum()
        ):
            return patch.reshape(shape.shape)
    return None


def _patch(
    wanted: float, grid: Grid, ids: np.ndarray, costs: np.ndarray, living: np.ndarray
) -> np.ndarray | None:
    """The neurons of a patch of about the wanted size, or smaller if it must be."""
    while wanted >= 1:
        height = min(int(math.sqrt(wanted)), grid.rows)
        shape = Grid(height, min(round(wanted / height), grid.columns))
        if (patch := _cheapest_patch(shape, grid, ids, costs, living)) is not None:
            return patch
        wanted = max(int(0.7 * wanted), wanted > 1)
    return None


def _eviction_costs(site: Site, grid: Grid, directions: np.ndarray) -> np.ndarray:
    """A neuron is cheap to give up when it holds little, or has a near twin in its topic."""
    a, b = grid.edges()
    a, b = a[site.ids[a] == site.ids[b]], b[site.ids[a] == site.ids[b]]
    most_similar = np.zeros(grid.size)
    np.maximum.at(
        most_similar,
        np.concatenate([a, b]),
        np.tile(np.einsum("ij,ij->i", directions[a], directions[b]), 2),
    )
    return site.hits * (1.02 - most_similar)


def for_new_subjects(
    site: Site,
    cosine: Codebook,
    metric: Metric,
    blocks: Chunks[Block],
    count: int,
    total: float,
    seed: int,
    threads: int,
) -> Allocation | None:
    """Room for the new subjects among `count` rows, on a map that will hold `total`; if any.

    `cosine` is the site's codebook under the default metric, and `metric` the map's own.
    """
    grid = cosine.neighbourhood.grid
    sample = batch.sample(blocks, _SAMPLE_ROWS / count, metric, seed, threads).block
    rate = sample.rows.height / count
    if sample.sample_weight is not None:
        # A faded document has only its weight's chance of a say.
        heard = np.random.default_rng(seed).random(sample.rows.height) < sample.sample_weight
        sample = Block.of(0, sample.rows.take(heard), metric, threads)
    distinct, groups = np.unique(site.ids, return_inverse=True)
    least = min(SMALLEST_SHARE * site.hits.sum() / len(distinct) * rate, sample.rows.height / 2)
    by_topic = site.sums.grouped(groups, len(distinct), threads)
    found = novelty.find(sample, cosine, by_topic, max(least, FEWEST_DOCUMENTS), seed, threads)
    if not found:
        return None

    ids, next_id, moves = site.ids.copy(), site.next_id, np.arange(grid.size, dtype=np.int32)
    seeds = Sums.zeros(site.sums.totals.height, grid.size)
    directions = unit_rows(embed(site.sums, grid, site.hits, 0, threads))
    costs = _eviction_costs(site, grid, directions)
    living = np.flatnonzero(np.bincount(ids, site.hits) >= 0.5)
    neurons_a_row = grid.size * min(1 / rate / total, MOST_ROOM / sum(map(len, found)))
    for rows in found:
        wanted = max(len(rows) * min(neurons_a_row, 1 / 3), min(4, grid.size // 9), 1)
        if (patch := _patch(wanted, grid, ids, costs, living)) is None:
            continue
        evicted = zip(patch.ravel().tolist(), ids[patch].ravel().tolist(), strict=True)
        ids[patch], costs[patch], next_id = next_id, np.inf, next_id + 1
        for neuron, topic in evicted:
            homes = np.flatnonzero(ids == topic if topic in ids else np.isfinite(costs))
            likeness = np.einsum("ij,j->i", directions[homes], directions[neuron])
            moves[moves == neuron] = homes[likeness.argmax()] if len(homes) else neuron
        members = Block.of(0, sample.rows.take(rows), metric, threads)
        cells = novelty.small_map(members.rows, cosine.metric, Grid(*patch.shape), seed, threads)[0]
        seeds = members.added_to(seeds, patch.ravel()[cells].astype(np.int32), threads)
    cleared = Site(
        site.sums.grouped(moves, grid.size, threads),
        np.bincount(moves, site.hits, grid.size),
        ids,
        next_id,
    )
    return Allocation(cleared, moves, seeds)
