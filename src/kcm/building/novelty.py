"""Find the really new subjects among a run's documents."""

import math
from typing import Any

import numpy as np

from kcm.kernels.linalg import (
    column_counts,
    product,
    safe_divide,
    scaled,
    squared_lengths,
    transposed,
)
from kcm.kernels.rows import Rows
from kcm.parallel.chunks import Spool
from kcm.som import batch
from kcm.som.blocks import Block
from kcm.som.codebook import NEVER, Codebook
from kcm.som.grid import Grid
from kcm.som.metric import Metric
from kcm.som.sums import Sums

# Documents are novel where each other fits them this many times better than the map does.
NOVELTY = 1.35
# A group of them is a new subject when no topic's centre has this cosine with its own.
FAMILIAR = 0.6
MOST_SUBJECTS = 6
# Two groups are one subject when their cosine is this share of that with the likest old topic.
_PEERS_JOIN, _SMALL_JOINS = 0.9, 0.7
_SIGMA = 0.6


def small_map(
    rows: Rows, metric: Metric, grid: Grid, seed: int, threads: int
) -> tuple[np.ndarray, np.ndarray]:
    """Each row's cell on a quick map of these rows alone, and its score there as if it were new."""
    # Only the terms that rows share can group them, and there are far fewer of those.
    counts = column_counts(rows)
    used = counts >= min(2, counts.max())
    numbers = (np.cumsum(used) - 1).astype(np.int32)
    kept, narrow = (
        rows.where(used.take(rows.indices)),
        Metric(cosine=True, term_weights=metric.term_weights[used]),
    )
    block = Block.of(
        0,
        Rows(kept.indptr, numbers.take(kept.indices), None, len(narrow.term_weights)),
        narrow,
        threads,
    )
    options: dict[str, Any] = {"epochs": 2, "seed": seed, "threads": threads}
    sums = batch.train(
        Spool([block], 1),
        rows.height,
        narrow,
        grid,
        sigma=_SIGMA,
        on_epoch=tuple,
        start=None,
        **options,
    ).sums
    codebook = Codebook(sums, narrow, grid, _SIGMA, threads)
    cells = block.winners(codebook, None, threads)
    return cells, codebook.search(
        block.rows, threads, previous=cells, inverse_norms=block.inverse_norms, tie_tolerance=NEVER
    ).scores


def _inner_products(sums: Sums, others: Sums, squared_weights: np.ndarray) -> np.ndarray:
    return product(
        transposed(scaled(sums.totals, squared_weights)), others.totals.to_dense()
    ).astype(np.float64)


def _joined(counts: np.ndarray, among: np.ndarray, with_topics: np.ndarray) -> list[list[int]]:
    """Join cells into groups, and return those that are like no old topic.

    A group joins a larger one that it is more like than it is like any old topic.
    """
    groups = [[cell] for cell in np.flatnonzero(counts > 1).tolist()]
    while groups:
        member = np.zeros((len(groups), len(among)))
        for number, group in enumerate(groups):
            member[number, group] = 1
        products = np.einsum("ai,ib->ab", member, np.einsum("ij,bj->ib", among, member))
        lengths = np.sqrt(np.maximum(products.diagonal(), 1e-9))
        to_old = np.einsum("ai,it->at", member, with_topics).max(axis=1) / lengths
        mutual = np.triu(products / lengths / lengths[:, None], 1)

        sizes = np.array([counts[group].sum() for group in groups])
        of_smaller = np.where(sizes[:, None] < sizes, to_old[:, None], to_old)
        peers = 4 * np.minimum.outer(sizes, sizes) > np.maximum.outer(sizes, sizes)
        bar = np.where(
            peers, _PEERS_JOIN * np.maximum.outer(to_old, to_old), _SMALL_JOINS * of_smaller
        )
        mutual[mutual < np.maximum(bar, 0.05)] = 0
        if not mutual.any():
            return [
                group for group, cosine in zip(groups, to_old, strict=True) if cosine < FAMILIAR
            ]
        a, b = divmod(int(mutual.argmax()), len(groups))
        groups[a] += groups.pop(b)
    return []


def find(
    sample: Block, old: Codebook, topics: Sums, least: float, seed: int, threads: int
) -> list[np.ndarray]:
    """The rows of each new subject, largest first. `topics` has the sums of each old topic."""
    rows, squared_weights = sample.rows, old.squared_weights
    if rows.height < least:
        return []
    side = min(max(round(math.sqrt(rows.height / 20)), 2), 10)
    cells, among_new = small_map(rows, old.metric, Grid(side, side), seed, threads)
    inverse_norms = old.metric.inverse_norms(squared_lengths(rows, squared_weights))
    new_fit, old_fit = (
        np.maximum(s, 0) * inverse_norms
        for s in (among_new, old.search(rows, threads, tie_tolerance=NEVER).scores)
    )
    gain = np.bincount(cells, new_fit) / (np.bincount(cells, old_fit) + 1e-9)
    novel = (gain[cells] > NOVELTY) & (new_fit > old_fit)
    if np.count_nonzero(novel) < least:
        return []

    # The last cell takes every row that is not novel.
    cells = np.where(novel, cells, side * side).astype(np.int32)
    sums = sample._replace(inverse_norms=inverse_norms, sample_weight=None).sums(
        cells, side * side + 1, threads
    )
    counts = np.bincount(cells[novel], minlength=side * side + 1)
    among = _inner_products(sums, sums, squared_weights)
    # Without each document's product with itself, a small group's centre is not overrated.
    np.fill_diagonal(among, (among.diagonal() - counts) * safe_divide(counts, counts - 1.0))
    topic_lengths = np.sqrt(_inner_products(topics, topics, squared_weights).diagonal())
    groups = _joined(
        counts, among, safe_divide(_inner_products(sums, topics, squared_weights), topic_lengths)
    )
    found = sorted(
        (np.flatnonzero(np.isin(cells, group)) for group in groups), key=len, reverse=True
    )
    # A splinter beside a large new subject is better off inside it.
    return [rows for rows in found if len(rows) >= max(least, len(found[0]) / 25)][:MOST_SUBJECTS]
