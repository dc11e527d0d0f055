"""Hash tables of 64-bit keys: numbering, finding and counting them."""

from collections.abc import Iterable

import numpy as np
import xxhash

from kcm.kernels import _keys
from kcm.kernels._keys import sort_keys

NO_KEYS = np.empty(0, np.uint64)
# Past so many keys, a counter forgets the rarest. It then takes about 100 MB.
COUNTER_CAPACITY = 3_000_000
# A table for this many keys stays in the cache, and many keys often have fewer distinct ones.
_FIRST_ROOM = 60_000


def factorize(keys: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Number distinct keys by first appearance.

    Returns each key's number, and each number's first position.
    """
    return _keys.number_keys(np.ascontiguousarray(keys), min(len(keys), _FIRST_ROOM))[:2]


def distinct_in_runs(keys: np.ndarray, indptr: np.ndarray) -> np.ndarray:
    """The keys without those that have already stood in the same run, such as a document."""
    return _keys.distinct_in_runs(np.ascontiguousarray(keys), indptr.astype(np.int64, copy=False))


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
        _, firsts, self._slots = _keys.number_keys(keys, len(keys))
        self._firsts = None if len(firsts) == len(keys) else np.append(firsts, np.int64(-1))
        self.keys = keys if self._firsts is None else keys[firsts]

    def __len__(self) -> int:
        return len(self.keys)

    def find(self, keys: np.ndarray) -> np.ndarray:
        """Positions, with -1 for an unknown key."""
        if not len(self):
            return np.full(len(keys), -1, np.int32)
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
    # Most counts are the lowest, and so many ties slow a partition down.
    higher = values[values > (least := values.min())]
    least = np.partition(higher, -count)[-count] if len(higher) >= count else least
    keep = values > least
    keep[np.flatnonzero(values == least)[: count - np.count_nonzero(keep)]] = True
    return np.flatnonzero(keep)


def _starts_of_runs(keys: np.ndarray) -> np.ndarray:
    """Where each distinct key first stands among sorted ones."""
    differs = np.ones(len(keys), bool)
    differs[1:] = keys[1:] != keys[:-1]
    return np.flatnonzero(differs)


class KeyCounter:
    """Counts keys, in bounded memory. Counters can be merged.

    It sorts them, which takes a third of the time that a hash table of millions does.
    """

    def __init__(self, keys: np.ndarray = NO_KEYS) -> None:
        self._uncounted = [keys]
        self._keys, self._counts = NO_KEYS, np.empty(0, np.float32)  # ascending keys

    def __getstate__(self) -> dict[str, object]:
        """Between machines, each key travels once."""
        return vars(self.compacted())

    @property
    def size(self) -> int:
        """How many keys it holds in memory."""
        return len(self._keys) + sum(map(len, self._uncounted))

    def _add(self, keys: np.ndarray, counts: np.ndarray) -> None:
        if len(self._keys) and len(keys):
            keys = np.append(self._keys, keys)
            counts = np.append(self._counts, counts)
            order = np.argsort(keys, kind="stable")  # merges the two sorted runs
            starts = _starts_of_runs(keys := keys.take(order))
            keys = keys.take(starts)
            counts = np.add.reduceat(counts.take(order), starts)
        if len(keys):
            self._keys, self._counts = keys, counts

    def compacted(self) -> "KeyCounter":
        """The same counter with each key held once."""
        keys = np.concatenate([NO_KEYS, *self._uncounted])
        self._uncounted = []
        sort_keys(keys)
        starts = _starts_of_runs(keys)
        self._add(keys.take(starts), np.diff(starts, append=len(keys)).astype(np.float32))
        return self

    def merge(self, other: "KeyCounter") -> "KeyCounter":
        self._uncounted += other._uncounted
        self._add(other._keys, other._counts)
        if self.size > 3 * COUNTER_CAPACITY and self.compacted().size > COUNTER_CAPACITY:
            # Keys that tie all go, or those that came first would keep out all later ones.
            keep = self._counts > np.partition(self._counts, -COUNTER_CAPACITY)[-COUNTER_CAPACITY]
            self._keys, self._counts = self._keys[keep], self._counts[keep]
        return self

    def at_least(self, least: float) -> tuple[np.ndarray, np.ndarray]:
        """The keys counted at least so often, ascending, and their counts."""
        keep = self.compacted()._counts >= least
        return (self._keys, self._counts) if keep.all() else (self._keys[keep], self._counts[keep])
