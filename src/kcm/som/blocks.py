"""Training rows in blocks, and one batch epoch over a block."""

from collections.abc import Iterable, Iterator
from typing import NamedTuple

import numpy as np

from kcm.linalg import transposed
from kcm.rows import Rows
from kcm.som.codebook import NEVER, Codebook
from kcm.som.metric import Metric, squared_lengths
from kcm.som.sums import Sums

# Non-zeros in a block. Each block's sums must be merged, so blocks are few and large.
BLOCK_ENTRIES = 8_000_000


class Block(NamedTuple):
    serial: int  # unique in its corpus
    rows: Rows
    columns: Rows  # the same, transposed
    pulls: np.ndarray

    @classmethod
    def of(cls, serial: int, rows: Rows, metric: Metric, threads: int) -> "Block":
        pulls = metric.pulls(squared_lengths(rows, metric.gains, threads))
        return cls(serial, rows, transposed(rows, threads), pulls)

    def sums(self, winners: np.ndarray, neurons: int, threads: int) -> Sums:
        return Sums.zeros(self.rows.width, neurons).add(self.columns, winners, self.pulls, threads)

    def winners(self, codebook: Codebook, previous: np.ndarray | None, threads: int) -> np.ndarray:
        """Under a cosine, a row's own pull on its `previous` winner does not hold it there."""
        previous = previous if codebook.metric.cosine else None
        found = codebook.search(
            self.rows, threads, previous=previous, pulls=self.pulls, caution=NEVER
        )
        return found.winners[:, 0]


def regrouped(parts: Iterable[Rows]) -> Iterator[Rows]:
    """The same rows in order, in groups of about `BLOCK_ENTRIES`."""
    held: list[Rows] = []
    entries = 0
    for part in parts:
        while part.height:
            count = int(np.searchsorted(part.indptr, BLOCK_ENTRIES - entries))
            count = min(max(count, 1), part.height)
            held.append(part.between(0, count))
            entries += len(held[-1].indices)
            part = part.between(count, part.height)
            if entries >= BLOCK_ENTRIES:
                yield Rows.stack(held)
                held, entries = [], 0
    if held:
        yield Rows.stack(held)
