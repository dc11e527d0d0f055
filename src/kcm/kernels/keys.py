"""Hash tables of 64-bit keys: numbering, finding and counting them."""

from collections.abc import Iterable

import numpy as np
import xxhash

from kcm.kernels import _keys

NO_KEYS = np.empty(0, np.uint64)
# About 50 MB a counter. Past it, the rarest keys are forgotten.
COUNTER_CAPACITY = 3_000_000


def factorize(keys: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Number distinct keys by first appearance.

    Returns each key's number, and each number's first position.
    """
    return _keys.number_keys(np.ascontiguousarray(keys))[:2]


def occurrences(keys: np.ndarray) -> np.ndarray:
    """For each key, how many equal ones come before it."""
    numbers, firsts = factorize(keys)
    counts = np.bincount(numbers, minlength=len(firsts))
    result = np.empty(len(keys), np.int64)
    starts = np.repeat(np.cumsum(counts) - counts, counts)
    result[np.argsort(numbers, kind="stable")] = np.arange(len(keys)) - starts
    return result


def combine(left: np.ndarray, right: np.ndarray) -> np.ndarray:
    """One key for each pair of keys. Some are stored, so this is part of the file format."""
    return _keys.combine_keys(np.ascontiguousarray(left), np.ascontiguousarray(right))


def string_key(string: str) -> int:
    """The key of an id or a name."""
    return xxhash.xxh3_64_intdigest(string.encode("utf-8", "backslashreplace"))


def string_keys(strings: Iterable[str]) -> np.ndarray:
    return np.fromiter(map(string_key, strings), np.uint64)


class KeySet:
    """Distinct keys, with their positions found in constant time."""

    def __init__(self, keys: np.ndarray = NO_KEYS) -> None:
        keys = np.ascontiguousarray(keys)
        _, firsts, self._slots = _keys.number_keys(keys)
        self._firsts = None if len(firsts) == len(keys) else np.append(firsts, np.int64(-1))
        self.keys = keys if self._firsts is None else keys[firsts]

    def __len__(self) -> int:
        return len(self.keys)

    def find(self, keys: np.ndarray) -> np.ndarray:
        """Positions, with -1 for an unknown key."""
        return _keys.find_keys(self._slots, self.keys, np.ascontiguousarray(keys))

    def first(self, keys: np.ndarray) -> np.ndarray:
        """Like `find`, but the first positions in the given keys, which may have had repeats."""
        found = self.find(keys)
        return found.astype(np.int64) if self._firsts is None else self._firsts[found]

    def has(self, keys: np.ndarray) -> np.ndarray:
        return self.find(keys) >= 0

    def values(self, column: np.ndarray, keys: np.ndarray) -> np.ndarray:
        """`column` at the keys' positions, with 0 for an unknown key."""
        found = self.find(keys)
        return (
            column.take(found) * (found >= 0) if len(column) else np.zeros_like(found, column.dtype)
        )


def isin(keys: np.ndarray, many: np.ndarray) -> np.ndarray:
    """`np.isin` for a few keys among many. The hash table is built of the few."""
    few = KeySet(keys)
    seen = np.zeros(len(few) + 1, bool)
    seen[few.find(many)] = True
    return seen[few.find(keys)]


def top_k(values: np.ndarray, count: int) -> np.ndarray:
    """Ascending positions of the `count` largest values. Earlier ones win ties."""
    if len(values) <= count:
        return np.arange(len(values))
    if count <= 0:
        return np.arange(0)
    least = np.partition(values, -count)[-count]
    keep = values > least
    keep[np.flatnonzero(values == least)[: count - np.count_nonzero(keep)]] = True
    return np.flatnonzero(keep)


class KeyCounter:
    """Counts by key that can be merged, in bounded memory."""

    def __init__(self, keys: np.ndarray = NO_KEYS, counts: np.ndarray | None = None) -> None:
        counts = np.ones(len(keys)) if counts is None else counts
        self._parts = [(keys, counts.astype(np.float32))]

    def merge(self, other: "KeyCounter") -> "KeyCounter":
        self._parts += other._parts
        if sum(len(keys) for keys, _ in self._parts) > 2 * COUNTER_CAPACITY:
            keys, counts = self.at_least(0)
            # Reversed, so that among equally rare keys the newest get their chance to recur.
            keep = len(keys) - 1 - top_k(counts[::-1], COUNTER_CAPACITY)[::-1]
            self._parts = [(keys[keep], counts[keep])]
        return self

    def compacted(self) -> "KeyCounter":
        return KeyCounter(*self.at_least(0))

    def entries(self) -> tuple[np.ndarray, np.ndarray]:
        """Keys and counts as they were merged in: a key may stand more than once."""
        keys, counts = (np.concatenate(column) for column in zip(*self._parts, strict=True))
        return keys, counts

    def at_least(self, least: float) -> tuple[np.ndarray, np.ndarray]:
        """The keys counted at least so often, and their counts."""
        keys, counts = self.entries()
        numbers, firsts = factorize(keys)
        totals = np.bincount(numbers, counts, len(firsts)).astype(np.float32)
        keep = totals >= least
        return keys[firsts[keep]], totals[keep]
