"""Find the really new subjects among a night's documents, and make room for them."""

import math
from typing import NamedTuple

import numpy as np

from kcm.chunks import Spool
from kcm.linalg import column_counts, product, ratio, scaled, transposed, unit_rows
from kcm.mining import regions
from kcm.mining.embedding import embed
from kcm.rows import Rows
from kcm.som import batch
from kcm.som.blocks import Block
from kcm.som.codebook import NEVER, Codebook
from kcm.som.grid import Grid
from kcm.som.metric import Metric
from kcm.som.sums import Sums

FEWEST_DOCUMENTS = 8
# A subject also needs this share of what the average topic holds.
SMALLEST_SHARE = 0.04
# Documents are novel where each other fits them this many times better than the map does.
NOVELTY = 1.35
# A group of them is a new subject when no topic's centre has this cosine with its own.
FAMILIAR = 0.6
# New subjects of one night take at most this share of the neurons.
MOST_ROOM = 0.4
MOST_SUBJECTS = 6
# Two groups are one subject when their cosine is this share of that with the likest old topic.
_PEERS_JOIN, _SMALL_JOINS = 0.9, 0.7


def _small_map(block: Block, metric: Metric, grid: Grid, seed: int, threads: int) -> tuple[Codebook, np.ndarray]:
    sums = batch.train(
        Spool([block], 1), block.rows.height, metric, grid, epochs=2, sigma=0.6, seed=seed,
        threads=threads, on_epoch=lambda: None,
    )
    codebook = Codebook(sums, metric, grid, 0.6, threads)
    return codebook, block.winners(codebook, None, threads)


def _compacted(rows: Rows, metric: Metric, threads: int) -> tuple[Block, Metric]:
    """A block over only the terms that its rows share, which is all that groups them."""
    used = column_counts(rows) > 1
    numbers = (np.cumsum(used) - 1).astype(np.int32)
    kept = rows.where(used.take(rows.indices))
    narrow = Metric(True, metric.weights[used])
    kept = Rows(kept.indptr, numbers.take(kept.indices), None, len(narrow.weights))
    return Block.of(0, kept, narrow, threads), narrow


def _inner_products(sums: Sums, others: Sums, gains: np.ndarray) -> np.ndarray:
    return product(transposed(scaled(sums.totals, gains)), others.totals.to_scipy().toarray())


def find(
    sample: Block, old: Codebook, topics: Sums, least: float, seed: int, threads: int
) -> list[np.ndarray]:
    """The rows of each new subject, largest first. `topics` has the sums of each old topic."""
    rows, metric = sample.rows, old.metric
    if rows.height < least:
        return []
    block, narrow = _compacted(rows, metric, threads)
    if not block.rows.width:
        return []
    side = min(max(round(math.sqrt(rows.height / 20)), 2), 10)
    grid = Grid(side, side)
    night, cells = _small_map(block, narrow, grid, seed, threads)
    among_new = night.search(block.rows, threads, previous=cells, pulls=block.pulls, caution=NEVER)
    on_old = old.search(rows, threads, caution=NEVER)
    fits = [np.maximum(found.scores, 0) * sample.pulls for found in (among_new, on_old)]
    gain = np.bincount(cells, fits[0], grid.size) / (np.bincount(cells, fits[1], grid.size) + 1e-9)
    novel = (gain[cells] > NOVELTY) & (fits[0] > fits[1])
    if np.count_nonzero(novel) < least:
        return []

    # One group a novel cell, and a last one for everything else.
    cells = np.where(novel, cells, grid.size).astype(np.int32)
    sums = sample._replace(weights=None).sums(cells, grid.size + 1, threads)
    counts = np.bincount(cells)[: grid.size]
    groups = [[cell] for cell in np.flatnonzero(counts > 1).tolist()]
    among = _inner_products(sums, sums, metric.gains).astype(np.float64)
    # Without each document's product with itself, a small group's centre is not overrated.
    among[np.diag_indices(len(counts))] -= counts
    among[np.diag_indices(len(counts))] *= ratio(counts, counts - 1.0)
    topic_lengths = np.sqrt(_inner_products(topics, topics, metric.gains).diagonal())
    with_topics = ratio(_inner_products(sums, topics, metric.gains), topic_lengths)

    def cosines() -> tuple[np.ndarray, np.ndarray]:
        member = np.zeros((len(groups), len(among)))
        for number, group in enumerate(groups):
            member[number, group] = 1
        products = np.einsum("ai,ib->ab", member, np.einsum("ij,bj->ib", among, member))
        lengths = np.sqrt(np.maximum(products.diagonal(), 1e-9))
        to_old = np.einsum("ai,it->at", member, with_topics).max(axis=1) / lengths
        return np.triu(products / lengths / lengths[:, None], 1), to_old

    # A group joins a larger one that it is more like than it is like any old topic.
    while len(groups) > 1:
        mutual, to_old = cosines()
        sizes = np.array([counts[group].sum() for group in groups])
        smaller = np.where(sizes[:, None] < sizes, to_old[:, None], to_old)
        peers = 4 * np.minimum.outer(sizes, sizes) > np.maximum.outer(sizes, sizes)
        bar = np.where(peers, _PEERS_JOIN * np.maximum.outer(to_old, to_old), _SMALL_JOINS * smaller)
        mutual[mutual < np.maximum(bar, 0.05)] = 0
        if not mutual.any():
            break
        a, b = divmod(int(mutual.argmax()), len(groups))
        groups[a] += groups.pop(b)
    if not groups:
        return []
    new = [group for group, cosine in zip(groups, cosines()[1], strict=True) if cosine < FAMILIAR]
    subjects = [np.flatnonzero(np.isin(cells, group)) for group in new]
    # A splinter beside a large new subject is better off inside it.
    least = max(least, max(map(len, subjects), default=0) / 25)
    return sorted((s for s in subjects if len(s) >= least), key=len, reverse=True)[:MOST_SUBJECTS]


class Room(NamedTuple):
    ids: np.ndarray  # each neuron's topic id, the new ones included
    moves: np.ndarray  # where each neuron's documents now are
    seeds: Sums  # the new subjects' documents, laid out in their patches


def _free_patch(
    shape: Grid, grid: Grid, ids: np.ndarray, costs: np.ndarray, living: np.ndarray
) -> np.ndarray | None:
    """The cheapest rectangle whose loss leaves each living topic in one piece and half its size."""
    cells = np.arange(grid.size).reshape(grid)
    windows = np.lib.stride_tricks.sliding_window_view
    totals = windows(windows(costs.reshape(grid), shape.rows, 0).sum(-1), shape.columns, 1).sum(-1)
    sizes, edges = np.bincount(ids), grid.edges()
    pieces = len(np.unique(regions.components(ids, edges)))
    for place in np.argsort(totals, axis=None, kind="stable")[:300].tolist():
        row, column = divmod(place, totals.shape[1])
        if np.isinf(totals[row, column]):
            break
        patch = cells[row : row + shape.rows, column : column + shape.columns].ravel()
        lost = np.bincount(ids[patch], minlength=len(sizes))
        if (3 * lost > 2 * sizes)[living].any():
            continue
        after = ids.copy()
        after[patch] = -1
        if len(np.unique(regions.components(after, edges))) <= pieces + 1 - (lost == sizes)[sizes > 0].sum():
            return patch
    return None


def make_room(
    subjects: list[np.ndarray],
    sample: Block,
    shares: list[float],
    sums: Sums,
    hits: np.ndarray,
    ids: np.ndarray,
    next_id: int,
    metric: Metric,
    grid: Grid,
    seed: int,
    threads: int,
) -> Room:
    """Clear a patch for each subject, by merging its neurons into the likest of their topic."""
    ids, moves = ids.copy(), np.arange(grid.size, dtype=np.int32)
    seeds = Sums.zeros(sums.totals.height, grid.size)
    directions = unit_rows(embed(sums, grid, hits, 0, threads))
    a, b = (side[ids[grid.edges()[0]] == ids[grid.edges()[1]]] for side in grid.edges())
    likest = np.zeros(grid.size)
    np.maximum.at(likest, np.concatenate([a, b]), np.tile(np.einsum("ij,ij->i", directions[a], directions[b]), 2))
    costs = hits * (1.02 - likest)
    living = np.flatnonzero(np.bincount(ids, hits) >= 0.5)
    squeeze = min(MOST_ROOM / sum(shares), 1)

    for rows, share in zip(subjects, shares, strict=True):
        wanted = max(min(grid.size * share * squeeze, len(rows) / 3), min(4, grid.size // 9), 1)
        patch = None
        while patch is None and wanted >= 1:
            height = min(int(math.sqrt(wanted)), grid.rows)
            shape = Grid(height, min(round(wanted / height), grid.columns))
            patch, wanted = _free_patch(shape, grid, ids, costs, living), max(int(0.7 * wanted), wanted > 1)
        if patch is None:
            continue
        old_ids = ids[patch]
        ids[patch], costs[patch], next_id = next_id, np.inf, next_id + 1
        for neuron, topic in zip(patch.tolist(), old_ids.tolist(), strict=True):
            homes = np.flatnonzero(ids == topic if topic in ids else np.isfinite(costs))
            likeness = np.einsum("ij,j->i", directions[homes], directions[neuron])
            moves[moves == neuron] = homes[likeness.argmax()] if len(homes) else neuron
        block, narrow = _compacted(sample.rows.take(rows), metric, threads)
        cells = _small_map(block, narrow, shape, seed, threads)[1]
        members = Block.of(0, sample.rows.take(rows), metric, threads)
        seeds = members.added_to(seeds, patch[cells].astype(np.int32), threads)
    return Room(ids, moves, seeds)
