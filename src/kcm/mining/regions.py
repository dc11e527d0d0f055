"""Group cells of a graph into connected regions whose vectors point the same way."""

import heapq
import math
from typing import NamedTuple

import numpy as np

from kcm.kernels.linalg import product, unit_rows

Edges = tuple[np.ndarray, np.ndarray]
# Borders move at most so many times. They have nearly always settled by then.
REFINING_ROUNDS = 15
# Another count than the usual one is taken where merge costs jump this many times. Lower follows
# the corpus more readily, and noise too. It may be from this share to this multiple of the usual.
COST_JUMP, MIN_COUNT_SHARE, MAX_COUNT_FACTOR = 3, 1 / 8, 2


class Merges(NamedTuple):
    """Merge n joins two earlier groups into group `cells + n`."""

    cells: int
    pairs: list[tuple[int, int]]
    costs: list[float]

    def cut(self, count: int) -> np.ndarray:
        """Each cell's group, numbered from 0, when `count` groups are left."""
        done = min(max(self.cells - count, 0), len(self.pairs))
        roots = list(range(self.cells + done))
        for step in reversed(range(done)):
            for child in self.pairs[step]:
                roots[child] = roots[self.cells + step]
        return np.unique(roots[: self.cells], return_inverse=True)[1]


def agglomerate(vectors: np.ndarray, edges: Edges) -> Merges:
    """Merge touching groups, cheapest first. A merge costs the length that its sum loses.

    That is Ward's method for directions: the loss in summed cosine to the groups' centres.
    """
    cells = len(vectors)
    sums = np.concatenate([vectors, np.zeros_like(vectors)])
    lengths = np.sqrt(np.einsum("ij,ij->i", sums, sums))
    touching: dict[int, set[int]] = {cell: set() for cell in range(cells)}
    for a, b in zip(*(side.tolist() for side in edges), strict=True):
        touching[a].add(b)
        touching[b].add(a)

    def costs(a: np.ndarray | int, b: np.ndarray | list[int]) -> list[float]:
        joined = sums[a] + sums[b]
        return (lengths[a] + lengths[b] - np.sqrt(np.einsum("ij,ij->i", joined, joined))).tolist()

    heap = list(zip(costs(*edges), *(side.tolist() for side in edges), strict=True))
    heapq.heapify(heap)
    merges = Merges(cells, [], [])
    while heap:
        cost, a, b = heapq.heappop(heap)
        if a not in touching or b not in touching:
            continue
        new = cells + len(merges.pairs)
        merges.pairs.append((a, b))
        merges.costs.append(cost)
        sums[new] = sums[a] + sums[b]
        lengths[new] = max(lengths[a] + lengths[b] - cost, 0)
        touching[new] = (touching.pop(a) | touching.pop(b)) - {a, b}
        others = sorted(touching[new])
        for other, cost in zip(others, costs(new, others), strict=True):
            touching[other] -= {a, b}
            touching[other].add(new)
            heapq.heappush(heap, (cost, other, new))
    return merges


def natural_count(merges: Merges, usual: int) -> int:
    """`usual`, unless the merge costs jump at a count not far below it."""
    costs = np.maximum.accumulate(merges.costs)[::-1]  # costs[k - 1] takes k + 1 groups to k
    counts = np.arange(
        max(2, math.ceil(usual * MIN_COUNT_SHARE)), min(MAX_COUNT_FACTOR * usual, len(costs)) + 1
    )
    if not len(counts):
        return usual
    jumps = costs[counts - 2] / (costs[counts - 1] + 0.01 * costs[0] + 1e-12)
    return int(counts[jumps.argmax()]) if jumps.max() > COST_JUMP else usual


def group_sums(vectors: np.ndarray, groups: np.ndarray) -> np.ndarray:
    sums = np.zeros((groups.max() + 1, vectors.shape[1]))
    np.add.at(sums, groups, vectors)
    return sums


def components(groups: np.ndarray, edges: Edges) -> np.ndarray:
    """For each cell, the first cell that it can reach without leaving its group."""
    inside = groups[edges[0]] == groups[edges[1]]
    a, b = edges[0][inside], edges[1][inside]
    roots = np.arange(len(groups))
    while (roots[a] != roots[b]).any():
        np.minimum.at(roots, np.maximum(roots[a], roots[b]), np.minimum(roots[a], roots[b]))
        while (roots != roots[roots]).any():
            roots = roots[roots]
    return roots


def _affinities(vectors: np.ndarray, groups: np.ndarray) -> np.ndarray:
    return product(vectors, unit_rows(group_sums(vectors, groups)).T)


def connect(
    groups: np.ndarray, vectors: np.ndarray, edges: Edges, staying: np.ndarray | None = None
) -> np.ndarray:
    """Keep each group's heaviest piece, and give other cells to the best group beside them.

    A group lives on only in cells that are `staying`.
    """
    staying = np.ones(len(groups), bool) if staying is None else staying
    roots = components(groups, edges)
    weights = np.bincount(roots, np.sqrt(np.einsum("ij,ij->i", vectors, vectors)) + 1e-9)
    order = np.lexsort((roots, -weights[roots]))
    order = order[staying[order]]
    main = roots[order[np.unique(groups[order], return_index=True)[1]]]
    settled = np.isin(roots, main)
    if settled.all():
        return groups
    affinities, groups = _affinities(vectors, groups), groups.copy()
    cells, beside = np.concatenate(edges), np.concatenate(edges[::-1])
    while (open_ := ~settled[cells] & settled[beside]).any():
        movers, offers = cells[open_], groups[beside[open_]]
        best_last = np.argsort(affinities[movers, offers], kind="stable")
        groups[movers[best_last]] = offers[best_last]
        settled[movers] = True
    return groups


def refine(groups: np.ndarray, vectors: np.ndarray, edges: Edges) -> np.ndarray:
    """Move the borders, as k-means would, while every group lives and stays in one piece."""
    count = len(np.unique(groups))
    cells = np.concatenate([np.arange(len(groups)), *edges])
    beside = np.concatenate([np.arange(len(groups)), *edges[::-1]])
    for _ in range(REFINING_ROUNDS):
        affinities = _affinities(vectors, groups)
        offers = np.full(affinities.shape, -np.inf, np.float32)
        offers[cells, groups[beside]] = affinities[cells, groups[beside]]
        moved = offers.argmax(axis=1)
        lost = ~np.isin(groups, moved)
        moved[lost] = groups[lost]
        if (moved == groups).all() or len(np.unique(moved)) < count:
            break
        groups = moved
    return connect(groups, vectors, edges)


def within(cells: np.ndarray, edges: Edges) -> Edges:
    """The edges among some sorted cells, renumbered by their position there."""
    inside = np.isin(edges[0], cells) & np.isin(edges[1], cells)
    return np.searchsorted(cells, edges[0][inside]), np.searchsorted(cells, edges[1][inside])
