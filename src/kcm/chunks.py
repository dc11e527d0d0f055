"""A corpus as chunks that can be mapped and reduced, held in memory or in a private file."""

import pickle
import tempfile
import threading
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import reduce
from itertools import islice
from typing import IO, Any, Generic, TypeVar

from kcm.threads import ordered_map

Chunk = TypeVar("Chunk", covariant=True)
Result = TypeVar("Result")

# A spool keeps this many bytes in memory, and writes the rest to disk.
MEMORY_BYTES = 160_000_000
_LARGEST_GROUP = 16


class Chunks(ABC, Generic[Chunk]):
    """All that learning asks of a corpus. `Spool` serves one machine and `kcm.spark` many."""

    @abstractmethod
    def map(self, function: Callable[[Chunk], Result]) -> "Chunks[Result]":
        """The function's results, computed once and kept."""

    @abstractmethod
    def regroup(
        self, function: Callable[[int, Iterable[Chunk]], Iterable[Result]]
    ) -> "Chunks[Result]":
        """New chunks, kept, from each numbered run of chunks. They are large: one at a time."""

    @abstractmethod
    def reduce(
        self,
        function: Callable[[Chunk], Result],
        merge: Callable[[Result, Result], Result],
        compact: Callable[[Result], Result] | None = None,
    ) -> Result:
        """The function's results, merged in the chunks' order.

        If results can be `compact`ed, neighbours are merged and compacted in parallel first.
        """


def _groups(chunks: Iterable[Chunk]) -> Iterator[list[Chunk]]:
    """Groups that start small, so that a short corpus still spreads over the threads."""
    remaining, number = iter(chunks), 0
    while group := list(islice(remaining, min(1 + number // 2, _LARGEST_GROUP))):
        number += 1
        yield group


def _size(value: Any) -> int:
    if isinstance(value, tuple):
        return sum(map(_size, value))
    return 2 * len(value) if isinstance(value, str | bytes) else getattr(value, "nbytes", 0)


class Sequential(Chunks[Chunk]):
    """`Chunks` on this machine, which can also be read one after another."""

    threads: int

    @abstractmethod
    def __iter__(self) -> Iterator[Chunk]: ...

    def results(self, function: Callable[[Chunk], Result]) -> Iterator[Result]:
        return ordered_map(function, self, self.threads)

    def map(self, function: Callable[[Chunk], Result]) -> "Spool[Result]":
        return Spool(self.results(function), self.threads)

    def regroup(
        self, function: Callable[[int, Iterable[Chunk]], Iterable[Result]]
    ) -> "Spool[Result]":
        return Spool(function(0, self), 1)

    def reduce(
        self,
        function: Callable[[Chunk], Result],
        merge: Callable[[Result, Result], Result],
        compact: Callable[[Result], Result] | None = None,
    ) -> Result:
        if compact is None:
            return reduce(merge, self.results(function))

        def of_group(group: list[Chunk]) -> Result:
            return compact(reduce(merge, map(function, group)))

        return reduce(merge, ordered_map(of_group, _groups(self), self.threads))


class Spool(Sequential[Chunk]):
    """Chunks in order. The file has no name, so it vanishes however the process ends."""

    def __init__(self, chunks: Iterable[Chunk], threads: int) -> None:
        self.threads = threads
        self._held: list[Chunk] = []
        self._offsets: list[int] = []
        self._file: IO[bytes] | None = None
        self._lock = threading.Lock()
        size = 0
        for chunk in chunks:
            size += _size(chunk)
            if size <= MEMORY_BYTES:
                self._held.append(chunk)
                continue
            self._file = self._file or tempfile.TemporaryFile(prefix="kcm-")  # noqa: SIM115
            self._offsets.append(self._file.tell())
            pickle.dump(chunk, self._file, pickle.HIGHEST_PROTOCOL)

    def __del__(self) -> None:
        if self._file:
            self._file.close()

    def __iter__(self) -> Iterator[Chunk]:
        yield from self._held
        for offset in self._offsets:
            assert self._file
            with self._lock:
                self._file.seek(offset)
                chunk = pickle.load(self._file)
            yield chunk

    def paired(self, extras: Sequence[Any], combine: Callable[..., Result]) -> Sequential[Result]:
        """A view in which each chunk is combined with its own extra."""
        return _View(lambda: map(combine, self, extras), self.threads)


class _View(Sequential[Chunk]):
    def __init__(self, chunks: Callable[[], Iterator[Chunk]], threads: int) -> None:
        self._chunks, self.threads = chunks, threads

    def __iter__(self) -> Iterator[Chunk]:
        return self._chunks()
