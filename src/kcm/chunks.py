"""A corpus as chunks that can be mapped and reduced, held in memory or in a private file."""

import pickle
import tempfile
import threading
from collections.abc import Callable, Iterable, Iterator
from functools import reduce
from typing import IO, Any, Generic, Protocol, TypeVar

from kcm.threads import ordered_map

Chunk = TypeVar("Chunk", covariant=True)
Result = TypeVar("Result")

# A spool keeps this many bytes in memory, and writes the rest to disk.
MEMORY_BYTES = 160_000_000


class Chunks(Protocol[Chunk]):
    """All that learning asks of a corpus. `Spool` serves one machine and `kcm.spark` many."""

    def map(self, function: Callable[[Chunk], Result]) -> "Chunks[Result]":
        """The function's results, computed once and kept."""

    def reduce(
        self, function: Callable[[Chunk], Result], merge: Callable[[Result, Result], Result]
    ) -> Result:
        """The function's results, merged in the chunks' order."""


def _size(value: Any) -> int:
    if isinstance(value, tuple):
        return sum(map(_size, value))
    return 2 * len(value) if isinstance(value, str | bytes) else getattr(value, "nbytes", 0)


class Spool(Generic[Chunk]):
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

    def __len__(self) -> int:
        return len(self._held) + len(self._offsets)

    def __iter__(self) -> Iterator[Chunk]:
        yield from self._held
        for offset in self._offsets:
            assert self._file
            with self._lock:
                self._file.seek(offset)
                chunk = pickle.load(self._file)
            yield chunk

    def results(self, function: Callable[[Chunk], Result]) -> Iterator[Result]:
        return ordered_map(function, self, self.threads)

    def map(self, function: Callable[[Chunk], Result]) -> "Spool[Result]":
        return Spool(self.results(function), self.threads)

    def reduce(
        self, function: Callable[[Chunk], Result], merge: Callable[[Result, Result], Result]
    ) -> Result:
        return reduce(merge, self.results(function))
