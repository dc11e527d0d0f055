"""Compressed sparse rows in the fixed types that the kernels take."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from kcm.kernels import _spans


def offsets(lengths: np.ndarray | Sequence[int]) -> np.ndarray:
    """An `indptr` for rows of the given lengths."""
    indptr = np.zeros(len(lengths) + 1, np.int64)
    np.cumsum(lengths, out=indptr[1:])
    return indptr


def spans(starts: np.ndarray, lengths: np.ndarray) -> np.ndarray:
    """Every position in the spans `[start, start + length)`, one span after another."""
    indptr = offsets(lengths)
    return np.repeat(starts - indptr[:-1], lengths) + np.arange(indptr[-1])


def take_spans(array: np.ndarray, starts: np.ndarray, indptr: np.ndarray) -> np.ndarray:
    """array[spans(starts, lengths)], given `offsets(lengths)`. The spans must lie in the array."""
    out, source = np.empty(indptr[-1], array.dtype), np.ascontiguousarray(array).view(np.uint8)
    starts = np.ascontiguousarray(starts, np.int64)
    _spans.copy_spans(source, starts, indptr, array.itemsize, out.view(np.uint8))
    return out


class Rows(NamedTuple):
    """A CSR matrix. `values` is None where every stored value is 1."""

    indptr: np.ndarray  # int64
    indices: np.ndarray  # int32
    values: np.ndarray | None  # float32
    width: int

    @property
    def height(self) -> int:
        return len(self.indptr) - 1

    @property
    def lengths(self) -> np.ndarray:
        return self.indptr[1:] - self.indptr[:-1]

    @property
    def data(self) -> np.ndarray:
        return np.ones(len(self.indices), np.float32) if self.values is None else self.values

    @property
    def owners(self) -> np.ndarray:
        """The row of each stored value."""
        return np.repeat(np.arange(self.height, dtype=np.int32), self.lengths)

    def row(self, number: int) -> tuple[np.ndarray, np.ndarray]:
        """One row's indices and values."""
        span = slice(self.indptr[number], self.indptr[number + 1])
        indices = self.indices[span]
        return indices, np.ones(len(indices)) if self.values is None else self.values[span]

    def binary(self) -> "Rows":
        """The same rows with every stored value 1."""
        return self._replace(values=None)

    def _entries(self, indptr: np.ndarray, which: np.ndarray | slice) -> "Rows":
        values = None if self.values is None else self.values[which]
        return Rows(indptr, self.indices[which], values, self.width)

    def between(self, start: int, stop: int) -> "Rows":
        """Consecutive rows, without a copy."""
        indptr = self.indptr[start : stop + 1]
        return self._entries(indptr - indptr[0], slice(indptr[0], indptr[-1]))

    def _spans(self, starts: np.ndarray, lengths: np.ndarray) -> "Rows":
        indptr = offsets(lengths)
        values = None if self.values is None else take_spans(self.values, starts, indptr)
        return Rows(indptr, take_spans(self.indices, starts, indptr), values, self.width)

    def take(self, which: np.ndarray) -> "Rows":
        """The rows at some positions, or under a mask."""
        starts = self.indptr[:-1][which]
        return self._spans(starts, self.indptr[1:][which] - starts)

    def where(self, keep: np.ndarray) -> "Rows":
        """The same rows with only the stored values under a mask."""
        if keep.all():
            return self
        kept = np.flatnonzero(keep)
        return self._entries(np.searchsorted(kept, self.indptr).astype(np.int64), kept)

    def with_columns(self, keep: np.ndarray) -> "Rows":
        """The same rows with only the columns under a mask, numbered anew."""
        kept = self.where(keep.take(self.indices))
        numbers = np.cumsum(keep, dtype=np.int32) - 1
        return kept._replace(indices=numbers.take(kept.indices), width=int(np.count_nonzero(keep)))

    def beside(self, other: "Rows") -> "Rows":
        """Each row's stored values, followed by those of the same row of `other`."""
        ends = np.repeat(self.indptr[1:], other.lengths)
        indices = np.insert(self.indices, ends, other.indices)
        values = np.insert(self.data, ends, other.data)
        return Rows(self.indptr + other.indptr, indices, values, max(self.width, other.width))

    def firsts(self, most: np.ndarray | int) -> "Rows":
        """Each row's first so many stored values."""
        return self._spans(self.indptr[:-1], np.minimum(self.lengths, most))

    def to_dense(self) -> np.ndarray:
        dense = np.zeros((self.height, self.width), np.float32)
        dense[self.owners, self.indices] = self.data
        return dense

    def to_scipy(self) -> Any:
        from scipy.sparse import csr_array

        # SciPy widens `indices` to match `indptr`, which would copy them.
        indptr = self.indptr.astype(np.int32) if self.indptr[-1] < 2**31 else self.indptr
        return csr_array((self.data, self.indices, indptr), shape=(self.height, self.width))

    @classmethod
    def from_scipy(cls, matrix: Any) -> "Rows":
        matrix = matrix.tocsr()
        return cls(
            np.ascontiguousarray(matrix.indptr, np.int64),
            np.ascontiguousarray(matrix.indices, np.int32),
            np.ascontiguousarray(matrix.data, np.float32),
            matrix.shape[1],
        )

    @classmethod
    def from_dense(cls, array: np.ndarray) -> "Rows":
        height, width = array.shape
        return cls(
            np.arange(height + 1, dtype=np.int64) * width,
            np.tile(np.arange(width, dtype=np.int32), height),
            np.ascontiguousarray(array, np.float32).ravel(),
            width,
        )

    @classmethod
    def empty(cls, height: int, width: int) -> "Rows":
        nothing = np.empty(0, np.int32)
        return cls(np.zeros(height + 1, np.int64), nothing, np.empty(0, np.float32), width)

    @classmethod
    def stack(cls, parts: Sequence["Rows"]) -> "Rows":
        if len(parts) == 1:
            return parts[0]
        binary = all(part.values is None for part in parts)
        return cls(
            offsets(np.concatenate([part.lengths for part in parts])),
            np.concatenate([part.indices for part in parts]),
            None if binary else np.concatenate([part.data for part in parts]),
            parts[0].width,
        )
