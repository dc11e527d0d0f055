"""`Chunks` in an RDD."""

import pickle
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack
from functools import reduce
from typing import Any

from pyspark import StorageLevel

from kcm.parallel.chunks import Chunks

# Partial results merged in one task.
_FAN_IN = 4
_PIECE_BYTES = 1 << 20


def _in_pieces(value: Any) -> Iterator[Any]:
    """A pickle with its arrays' sizes, then those arrays a piece at a time."""
    buffers: list[pickle.PickleBuffer] = []
    pickled = pickle.dumps(value, 5, buffer_callback=buffers.append)
    arrays = [buffer.raw() for buffer in buffers]
    yield pickled, list(map(len, arrays))
    for number, array in enumerate(arrays):
        for start in range(0, len(array), _PIECE_BYTES):
            yield number, start, bytes(array[start : start + _PIECE_BYTES])


def _assembled(pieces: Iterator[Any]) -> Any:
    """The value, of which the driver never holds a second copy."""
    pickled, sizes = next(pieces)
    arrays = list(map(bytearray, sizes))
    for number, start, piece in pieces:
        arrays[number][start : start + len(piece)] = piece
    return pickle.loads(pickled, buffers=arrays)


class Partitions(Chunks[Any]):
    """They stay on the executors' disks until `cleanup` closes."""

    def __init__(self, rdd: Any, cleanup: ExitStack, *, keep: bool = True) -> None:
        self.rdd, self._cleanup = rdd, cleanup
        if keep:
            # Cached in the JVM's heap, arrays of this size fragment it until it overflows.
            rdd.persist(StorageLevel.DISK_ONLY)
            cleanup.callback(rdd.unpersist)

    def map(self, function: Callable[[Any], Any]) -> "Partitions":
        return Partitions(self.rdd.map(function), self._cleanup)

    def view(self, function: Callable[[Any], Any]) -> "Partitions":
        return Partitions(self.rdd.map(function), self._cleanup, keep=False)

    def regroup(self, function: Callable[[Iterable[Any]], Iterator[Any]]) -> "Partitions":
        return Partitions(self.rdd.mapPartitions(function), self._cleanup, keep=False)

    def aggregate(
        self,
        function: Callable[[Any], Any],
        merge: Callable[[Any, Any], Any],
        finish: Callable[[Any], Any],
        compact: Callable[[Any], Any] | None = None,
    ) -> Any:
        """A tree reduction in partition order, so that a retried task cannot change a float sum."""

        def merged(index: int, results: Iterator[Any]) -> Iterator[tuple[int, Any]]:
            for first in results:
                total = reduce(merge, results, first)
                yield index, compact(total) if compact else total

        def in_order(index: int, pairs: Iterator[tuple[int, Any]]) -> Iterator[tuple[int, Any]]:
            return merged(index, (result for _, result in sorted(pairs, key=lambda pair: pair[0])))

        # A closure would be copied in the driver's memory, and kept until the session ends.
        shared = self.rdd.context.broadcast((function, finish))
        try:
            level = self.rdd.map(lambda chunk: shared.value[0](chunk))
            level = level.mapPartitionsWithIndex(merged)
            while (count := level.getNumPartitions()) > 1:
                level = level.partitionBy(-(-count // _FAN_IN), lambda index: index // _FAN_IN)
                level = level.mapPartitionsWithIndex(in_order)
            pieces = level.flatMap(lambda pair: _in_pieces(shared.value[1](pair[1])))
            return _assembled(pieces.toLocalIterator())
        finally:
            shared.destroy()
