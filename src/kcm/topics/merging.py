"""Merge groups two at a time, cheapest first: neurons into regions, and clusters into topics."""

import heapq
from collections.abc import Callable
from typing import NamedTuple, Protocol

import numpy as np

Edges = tuple[np.ndarray, np.ndarray]


class Linkage(Protocol):
    """What merging costs. The groups are numbered from 0, and each merge makes the next number."""

    def costs(self, a: np.ndarray | int, b: np.ndarray | list[int]) -> np.ndarray: ...

    def join(self, a: int, b: int, new: int) -> None: ...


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

    def left_at(self, cost: float) -> int:
        """How many groups are left when a merge first costs so much."""
        return self.cells - int(np.argmax([*(each >= cost for each in self.costs), True]))


def agglomerate(linkage: Linkage, cells: int, edges: Edges) -> Merges:
    """Merge groups that an edge connects, until none is left or the cost is infinite."""
    touching: dict[int, set[int]] = {cell: set() for cell in range(cells)}
    for a, b in zip(*(side.tolist() for side in edges), strict=True):
        touching[a].add(b)
        touching[b].add(a)
    heap = list(zip(*(each.tolist() for each in (linkage.costs(*edges), *edges)), strict=True))
    heapq.heapify(heap)
    merges = Merges(cells, [], [])
    while heap and heap[0][0] < np.inf:
        cost, a, b = heapq.heappop(heap)
        if a not in touching or b not in touching:
            continue
        new = cells + len(merges.pairs)
        merges.pairs.append((a, b))
        merges.costs.append(cost)
        linkage.join(a, b, new)
        touching[new] = (touching.pop(a) | touching.pop(b)) - {a, b}
        others = sorted(touching[new])
        for other, cost in zip(others, linkage.costs(new, others).tolist(), strict=True):
            touching[other] -= {a, b}
            touching[other].add(new)
            heapq.heappush(heap, (cost, other, new))
    return merges


def _lengths(sums: np.ndarray) -> np.ndarray:
    return np.sqrt(np.einsum("ij,ij->i", sums, sums))


def explained_squares(sums: np.ndarray) -> np.ndarray:
    """The merit for Ward's own method, of sums whose last column is their mass."""
    return np.einsum("ij,ij->i", sums[:, :-1], sums[:, :-1]) / sums[:, -1]


class _Ward:
    def __init__(self, vectors: np.ndarray, merit: Callable[[np.ndarray], np.ndarray]) -> None:
        self._sums, self._merit = np.concatenate([vectors, np.zeros_like(vectors)]), merit
        self._merits = np.pad(merit(vectors), (0, len(vectors)))

    def costs(self, a: np.ndarray | int, b: np.ndarray | list[int]) -> np.ndarray:
        return self._merits[a] + self._merits[b] - self._merit(self._sums[a] + self._sums[b])

    def join(self, a: int, b: int, new: int) -> None:
        self._sums[new] = self._sums[a] + self._sums[b]
        self._merits[new] = self._merit(self._sums[new : new + 1])[0]


def ward(
    vectors: np.ndarray, edges: Edges, merit: Callable[[np.ndarray], np.ndarray] = _lengths
) -> Merges:
    """Merge dense vectors. A merge costs the merit that their sum loses.

    By default that is its length, which gives Ward's method for directions: the loss in summed
    cosine to the groups' centres.
    """
    return agglomerate(_Ward(vectors, merit), len(vectors), edges)
