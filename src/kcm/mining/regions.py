"""Group cells of a graph into connected regions whose vectors point the same way."""

import heapq
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

Edges = tuple[np.ndarray, np.ndarray]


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


def _lengths(sums: np.ndarray) -> np.ndarray:
    return np.sqrt(np.einsum("ij,ij->i", sums, sums))


def explained_squares(sums: np.ndarray) -> np.ndarray:
    """The merit for Ward's own method, of sums whose last column is their mass."""
    return np.einsum("ij,ij->i", sums[:, :-1], sums[:, :-1]) / sums[:, -1]


def agglomerate(
    vectors: np.ndarray, edges: Edges, merit: Callable[[np.ndarray], np.ndarray] = _lengths
) -> Merges:
    """Merge touching groups, cheapest first. A merge costs the merit that its sum loses.

    By default that is its length, which gives Ward's method for directions: the loss in summed
    cosine to the groups' centres.
    """
    cells = len(vectors)
    sums = np.concatenate([vectors, np.zeros_like(vectors)])
    merits = np.pad(merit(vectors), (0, cells))
    touching: dict[int, set[int]] = {cell: set() for cell in range(cells)}
    for a, b in zip(*(side.tolist() for side in edges), strict=True):
        touching[a].add(b)
        touching[b].add(a)

    def costs(a: np.ndarray | int, b: np.ndarray | list[int]) -> list[float]:
        return (merits[a] + merits[b] - merit(sums[a] + sums[b])).tolist()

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
        merits[new] = max(merits[a] + merits[b] - cost, 0)
        touching[new] = (touching.pop(a) | touching.pop(b)) - {a, b}
        others = sorted(touching[new])
        for other, cost in zip(others, costs(new, others), strict=True):
            touching[other] -= {a, b}
            touching[other].add(new)
            heapq.heappush(heap, (cost, other, new))
    return merges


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


def fill(
    groups: np.ndarray, settled: np.ndarray, affinities: np.ndarray, edges: Edges
) -> np.ndarray:
    """Give each cell that is not `settled` to the group beside it for which it has most
    affinity."""
    groups, settled = groups.copy(), settled.copy()
    cells = np.concatenate(edges)
    beside = np.concatenate(edges[::-1])
    while (open_ := ~settled[cells] & settled[beside]).any():
        movers, offers = cells[open_], groups[beside[open_]]
        best_last = np.argsort(affinities[movers, offers], kind="stable")
        groups[movers[best_last]] = offers[best_last]
        settled[movers] = True
    return groups


def by_votes(votes: np.ndarray, edges: Edges) -> np.ndarray:
    """Each cell's group, given its votes for each. Every group gets one connected region."""
    groups = votes.argmax(axis=1)
    for group in np.setdiff1d(np.arange(votes.shape[1]), groups).tolist():
        spare = np.bincount(groups)[groups] > 1
        groups[np.where(spare, votes[:, group] / (votes.sum(axis=1) + 1e-9), -1).argmax()] = group
    roots = components(groups, edges)
    weights = np.bincount(roots, votes[np.arange(len(groups)), groups] + 1e-9)
    order = np.lexsort((roots, -weights[roots]))
    heaviest = roots[order[np.unique(groups[order], return_index=True)[1]]]
    return fill(groups, np.isin(roots, heaviest), votes, edges)


def within(cells: np.ndarray, edges: Edges) -> Edges:
    """The edges among some sorted cells, renumbered by their position there."""
    inside = np.isin(edges[0], cells) & np.isin(edges[1], cells)
    return np.searchsorted(cells, edges[0][inside]), np.searchsorted(cells, edges[1][inside])
