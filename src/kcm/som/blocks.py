"""Training rows in blocks, and one batch epoch over a block."""

from collections.abc import Iterable, Iterator
from itertools import count
from typing import NamedTuple

import numpy as np

from kcm.linalg import squared_lengths, transposed
from kcm.rows import Rows
from kcm.som.codebook import NEVER, Codebook
from kcm.som.metric import Metric
from kcm.som.sums import Sums

# Non-zeros in a block. Each block's sums must be merged, so blocks are few and large.
BLOCK_ENTRIES = 8_000_000


class Block(NamedTuple):
    serial: int  # unique in its corpus
    rows: Rows
    columns: Rows  # the same, transposed
    pulls: np.ndarray
    weights: np.ndarray | None  # what a half-life leaves of each row

    @classmethod
    def of(
        cls,
        serial: int,
        rows: Rows,
        metric: Metric,
        threads: int,
        weights: np.ndarray | None = None,
    ) -> "Block":
        pulls = metric.pulls(squared_lengths(rows, metric.gains, threads))
        return cls(serial, rows, transposed(rows, threads), pulls, weights)

    def added_to(self, sums: Sums, winners: np.ndarray, threads: int) -> Sums:
        pulls = self.pulls if self.weights is None else self.pulls * self.weights
        return sums.add(self.columns, winners, pulls, threads)

    def sums(self, winners: np.ndarray, neurons: int, threads: int) -> Sums:
        return self.added_to(Sums.zeros(self.rows.width, neurons), winners, threads)

    def winners(self, codebook: Codebook, previous: np.ndarray | None, threads: int) -> np.ndarray:
        """Under a cosine, a row's own pull on its `previous` winner does not hold it there."""
        if not codebook.metric.cosine:
            previous = None
        elif previous is not None and self.weights is not None:
            previous = np.where(self.weights > 0.9, previous, np.int32(-1))
        found = codebook.search(
            self.rows, threads, previous=previous, pulls=self.pulls, caution=NEVER
        )
        return found.winners[:, 0]


def blocks_of(
    parts: Iterable[tuple[Rows, np.ndarray | None]], metric: Metric, threads: int, serial: int = 0
) -> Iterator[Block]:
    """The same rows and weights in order, in blocks of about `BLOCK_ENTRIES`."""
    held: list[Rows] = []
    weighed: list[np.ndarray] = []
    serials, entries = count(serial), 0

    def flush() -> Block:
        rows, weights = Rows.stack(held), np.concatenate(weighed) if weighed else None
        held.clear()
        weighed.clear()
        return Block.of(next(serials), rows, metric, threads, weights)

    for rows, weights in parts:
        start = 0
        while start < rows.height:
            stop = int(np.searchsorted(rows.indptr, rows.indptr[start] + BLOCK_ENTRIES - entries))
            stop = min(max(stop, start + 1), rows.height)
            held.append(rows.between(start, stop))
            weighed += [] if weights is None else [weights[start:stop]]
            start, entries = stop, entries + len(held[-1].indices)
            if entries >= BLOCK_ENTRIES:
                entries = 0
                yield flush()
    if held:
        yield flush()
