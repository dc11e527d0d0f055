"""Training rows in blocks, and one batch epoch over a block."""

from collections.abc import Iterable, Iterator
from itertools import count
from typing import NamedTuple

import numpy as np

from kcm.kernels.linalg import squared_lengths, transposed
from kcm.kernels.rows import Rows
from kcm.som.codebook import NEVER, Codebook
from kcm.som.metric import Metric
from kcm.som.sums import Sums

# Non-zeros in a block. Each block's sums must be merged, so blocks are few and large.
BLOCK_ENTRIES = 8_000_000
# Leaving a row out of its neuron assumes that it is there in full, so lighter rows stay in.
FULL_WEIGHT = 0.9


class Block(NamedTuple):
    """Training rows, with what each epoch would otherwise compute again."""

    serial: int  # unique in its corpus
    rows: Rows
    columns: Rows  # the same, transposed
    inverse_norms: np.ndarray
    sample_weight: np.ndarray | None  # what a half-life leaves of each row

    @classmethod
    def of(
        cls,
        serial: int,
        rows: Rows,
        metric: Metric,
        threads: int,
        sample_weight: np.ndarray | None = None,
    ) -> "Block":
        inverse_norms = metric.inverse_norms(squared_lengths(rows, metric.squared_weights, threads))
        return cls(serial, rows, transposed(rows, threads), inverse_norms, sample_weight)

    def added_to(self, sums: Sums, winners: np.ndarray, threads: int) -> Sums:
        inverse_norms = (
            self.inverse_norms
            if self.sample_weight is None
            else self.inverse_norms * self.sample_weight
        )
        return sums.add(self.columns, winners, inverse_norms, threads)

    def sums(self, winners: np.ndarray, neurons: int, threads: int) -> Sums:
        return self.added_to(Sums.zeros(self.rows.width, neurons), winners, threads)

    def winners(self, codebook: Codebook, previous: np.ndarray | None, threads: int) -> np.ndarray:
        """Each row's best neuron. Under a cosine, it is left out of its `previous` one."""
        if not codebook.metric.cosine:
            previous = None
        elif previous is not None and self.sample_weight is not None:
            previous = np.where(self.sample_weight > FULL_WEIGHT, previous, np.int32(-1))
        found = codebook.search(
            self.rows,
            threads,
            previous=previous,
            inverse_norms=self.inverse_norms,
            tie_tolerance=NEVER,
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
        rows, sample_weight = Rows.stack(held), np.concatenate(weighed) if weighed else None
        held.clear()
        weighed.clear()
        return Block.of(next(serials), rows, metric, threads, sample_weight)

    for rows, sample_weight in parts:
        start = 0
        while start < rows.height:
            stop = int(np.searchsorted(rows.indptr, rows.indptr[start] + BLOCK_ENTRIES - entries))
            stop = min(max(stop, start + 1), rows.height)
            held.append(rows.between(start, stop))
            weighed += [] if sample_weight is None else [sample_weight[start:stop]]
            start, entries = stop, entries + len(held[-1].indices)
            if entries >= BLOCK_ENTRIES:
                entries = 0
                yield flush()
    if held:
        yield flush()
