"""Training rows in blocks, and one batch epoch over a block."""

from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

import numpy as np

from kcm.kernels.linalg import squared_lengths, transposed
from kcm.kernels.rows import Rows
from kcm.som.codebook import NEVER, Codebook
from kcm.som.metric import Metric
from kcm.som.sums import Sums

# Non-zeros in a block. Each block's sums must be merged, so blocks are few and large.
BLOCK_ENTRIES = 8_000_000
# A dense vector, and its scores for the regions, take as much memory as so many non-zeros.
_DENSE_ROW_ENTRIES = 50


class Part(NamedTuple):
    """Some training rows, with what else is known of each."""

    rows: Rows
    sample_weight: np.ndarray | None = None  # what a half-life leaves of each
    dense: np.ndarray | None = None  # int8: each one's dense vector
    groups: np.ndarray | None = None  # int32: the group that each has been in, or -1

    def take(self, which: np.ndarray | slice) -> "Part":
        rows = (
            self.rows.between(which.start, which.stop)
            if isinstance(which, slice)
            else self.rows.take(which)
        )
        return Part(rows, *(None if column is None else column[which] for column in self[1:]))

    @classmethod
    def stack(cls, parts: Sequence["Part"]) -> "Part":
        columns = list(zip(*parts, strict=True))
        others = (None if column[0] is None else np.concatenate(column) for column in columns[1:])
        return cls(Rows.stack(columns[0]), *others)


class Block(NamedTuple):
    """Training rows, with what each epoch would otherwise compute again."""

    part: Part
    columns: Rows  # the rows, transposed
    inverse_norms: np.ndarray

    @classmethod
    def of(cls, part: Part, metric: Metric, threads: int) -> "Block":
        return cls(part, transposed(part.rows, threads), np.empty(0)).under(metric, threads)

    @property
    def rows(self) -> Rows:
        return self.part.rows

    def under(self, metric: Metric, threads: int) -> "Block":
        """The same rows under another metric."""
        squares = squared_lengths(self.rows, metric.squared_weights, threads)
        return self._replace(inverse_norms=metric.inverse_norms(squares))

    def sums(self, winners: np.ndarray, neurons: int, threads: int) -> Sums:
        """The rows' sums, each on its winner. A row whose winner is -1 is left out."""
        weights = self.part.sample_weight
        if winners.min(initial=0) < 0:
            weights = (winners >= 0) * (np.float32(1) if weights is None else weights)
        winners = np.maximum(winners, 0, dtype=np.int32)
        factors = self.inverse_norms if weights is None else self.inverse_norms * weights
        sums = Sums.zeros(self.rows.width, neurons).add(self.columns, winners, factors, threads)
        return sums.add_dense(self.part.dense, winners, weights)

    def winners(
        self,
        codebook: Codebook,
        previous: np.ndarray | None,
        threads: int,
        by_group: np.ndarray | None = None,
    ) -> np.ndarray:
        """Each row's best neuron, with `by_group` as for `Codebook.search`.

        Under a cosine, a row is left out of its `previous` neuron.
        """
        previous = previous if codebook.metric.cosine else None
        found = codebook.search(
            self.rows,
            threads,
            dense=self.part.dense,
            by_group=by_group,
            previous=None if previous is None else previous.astype(np.int32),
            sample_weight=self.part.sample_weight,
            inverse_norms=self.inverse_norms,
            tie_tolerance=NEVER,
        )
        return found.winners[:, 0]


def blocks_of(parts: Iterable[Part], metric: Metric, threads: int) -> Iterator[Block]:
    """The same rows in order, in blocks of about `BLOCK_ENTRIES`."""
    held: list[Part] = []
    entries = 0

    def flush() -> Block:
        whole = Part.stack(held)
        held.clear()
        return Block.of(whole, metric, threads)

    for part in parts:
        start, height = 0, part.rows.height
        cost = part.rows.indptr + np.arange(height + 1) * _DENSE_ROW_ENTRIES * (
            part.dense is not None
        )
        while start < height:
            stop = int(np.searchsorted(cost, cost[start] + BLOCK_ENTRIES - entries))
            stop = min(max(stop, start + 1), height)
            held.append(part.take(slice(start, stop)))
            start, entries = stop, entries + int(cost[stop] - cost[start])
            if entries >= BLOCK_ENTRIES:
                entries = 0
                yield flush()
    if held:
        yield flush()
