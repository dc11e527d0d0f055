"""Many strings in two arrays, so that a million of them load at once and stay on disk."""

from collections.abc import Iterable, Sequence
from typing import NamedTuple

import numpy as np

from kcm.kernels import _keys
from kcm.kernels.rows import Rows, offsets


class Strings(NamedTuple):
    bounds: np.ndarray  # int64
    utf8: np.ndarray  # uint8

    @classmethod
    def of(cls, strings: Iterable[str]) -> "Strings":
        encoded = [string.encode("utf-8", "backslashreplace") for string in strings]
        return cls(offsets(list(map(len, encoded))), np.frombuffer(b"".join(encoded), np.uint8))

    @classmethod
    def empty(cls, count: int) -> "Strings":
        """So many empty strings."""
        return cls(np.zeros(count + 1, np.int64), np.empty(0, np.uint8))

    @classmethod
    def join(cls, parts: Sequence["Strings"]) -> "Strings":
        lengths = np.concatenate([np.diff(part.bounds) for part in parts])
        return cls(offsets(lengths), np.concatenate([part.utf8 for part in parts]))

    @property
    def size(self) -> int:
        return len(self.bounds) - 1

    @property
    def lengths(self) -> np.ndarray:
        """In bytes."""
        return np.diff(self.bounds)

    def hashes(self, which: np.ndarray) -> np.ndarray:
        """For the strings at some positions, keys that are equal where they are."""
        return _keys.hash_strings(self.utf8, self.bounds, np.ascontiguousarray(which, np.int64))

    def replaced(self, which: np.ndarray, strings: Iterable[str]) -> "Strings":
        """A copy with other strings at some positions."""
        if not len(which):
            return self
        every = self.get()
        for position, string in zip(which.tolist(), strings, strict=True):
            every[position] = string
        return Strings.of(every)

    def get(self, which: np.ndarray | Sequence[int] | None = None) -> list[str]:
        """The strings at some positions, or all of them."""
        which = np.arange(self.size) if which is None else np.asarray(which, np.int64)
        data = self.utf8.data
        bounds = zip(self.bounds[which].tolist(), self.bounds[which + 1].tolist(), strict=True)
        return [str(data[low:high], "utf-8", "replace") for low, high in bounds]

    def take(self, which: np.ndarray) -> "Strings":
        """The strings at some positions, or under a mask."""
        rows = Rows(self.bounds, self.utf8, None, 0).take(which)
        return Strings(rows.indptr, rows.indices)
