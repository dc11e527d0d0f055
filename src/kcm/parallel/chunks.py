"""A corpus as chunks that can be mapped and reduced, held in memory or in a private file."""

import mmap
import pickle
import tempfile
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack
from functools import reduce
from itertools import islice
from typing import IO, Any, Generic, TypeVar

from kcm.parallel.threads import ordered_map

Chunk = TypeVar("Chunk", covariant=True)
Result = TypeVar("Result")
Final = TypeVar("Final")

# A spool keeps this many bytes in memory, and writes the rest to disk.
MEMORY_BYTES = 160_000_000
# Pages of the file that have been read count as our memory, until they are handed back.
_RESIDENT_BYTES = 64_000_000
_LARGEST_GROUP = 16


class Chunks(ABC, Generic[Chunk]):
    """A corpus in pieces, with the few operations that learning needs.

    `Spool` implements them on one machine, and `kcm.spark` on a cluster.
    """

    @abstractmethod
    def map(self, function: Callable[[Chunk], Result]) -> "Chunks[Result]":
        """Apply a function to each chunk. The results are computed once and kept."""

    @abstractmethod
    def view(self, function: Callable[[Chunk], Result]) -> "Chunks[Result]":
        """Apply a cheap function to each chunk, anew on each pass."""

    @abstractmethod
    def regroup(self, function: Callable[[Iterable[Chunk]], Iterator[Result]]) -> "Chunks[Result]":
        """Turn runs of consecutive chunks into new, larger chunks, anew on each pass.

        The function gets the chunks of a run. On one machine there is one run.
        """

    @abstractmethod
    def aggregate(
        self,
        function: Callable[[Chunk], Result],
        merge: Callable[[Result, Result], Result],
        finish: Callable[[Result], Final],
        compact: Callable[[Result], Result] | None = None,
    ) -> Final:
        """Compute finish(merge(function(chunk) for each chunk)), merging in the chunks' order.

        Only the finished value reaches the caller. `function` and `finish` must pickle.

        Args:
            compact: Shrinks a merged result without changing its meaning. If it is given,
                neighbouring chunks are merged and compacted in parallel first.
        """

    def patched(
        self, function: Callable[[Chunk], Any], apply: Callable[[Chunk, Any], Result]
    ) -> "Chunks[Result]":
        """Compute apply(chunk, function(chunk)), where only the small results need be kept."""
        return self.map(lambda chunk: apply(chunk, function(chunk)))

    def reduce(
        self, function: Callable[[Chunk], Result], merge: Callable[[Result, Result], Result]
    ) -> Result:
        """`aggregate`, without a last step."""
        return self.aggregate(function, merge, _identity)


def _identity(result: Result) -> Result:
    return result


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


def _written(chunk: Any, file: IO[bytes]) -> list[slice]:
    arrays: list[pickle.PickleBuffer] = []
    pickled = pickle.dumps(chunk, 5, buffer_callback=arrays.append)
    spans = []
    for part in (memoryview(pickled), *(array.raw() for array in arrays)):
        file.write(bytes(-file.tell() % 64))
        spans.append(slice(file.tell(), file.tell() + file.write(part)))
    return spans


class Sequential(Chunks[Chunk]):
    """`Chunks` on this machine, which can also be read one after another."""

    threads: int

    @abstractmethod
    def __iter__(self) -> Iterator[Chunk]: ...

    def results(self, function: Callable[[Chunk], Result]) -> Iterator[Result]:
        return ordered_map(function, self, self.threads)

    def map(self, function: Callable[[Chunk], Result]) -> "Spool[Result]":
        return Spool(self.results(function), self.threads)

    def view(self, function: Callable[[Chunk], Result]) -> "View[Result]":
        return View(lambda: map(function, self), self.threads)

    def regroup(self, function: Callable[[Iterable[Chunk]], Iterator[Result]]) -> "View[Result]":
        return View(lambda: function(self), 1)

    def paired(self, extras: Iterable[Any], combine: Callable[..., Result]) -> "Sequential[Result]":
        """A view in which each chunk is combined with its own extra."""
        return View(lambda: map(combine, self, extras), self.threads)

    def patched(
        self, function: Callable[[Chunk], Any], apply: Callable[[Chunk, Any], Result]
    ) -> "Sequential[Result]":
        # This spares the disk a second copy. The chunks stay, so the patches get little memory.
        return self.paired(Spool(self.results(function), self.threads, share=0.3), apply)

    def aggregate(
        self,
        function: Callable[[Chunk], Result],
        merge: Callable[[Result, Result], Result],
        finish: Callable[[Result], Final],
        compact: Callable[[Result], Result] | None = None,
    ) -> Final:
        if compact is None:
            return finish(reduce(merge, self.results(function)))

        def of_group(group: list[Chunk]) -> Result:
            return compact(reduce(merge, map(function, group)))

        return finish(reduce(merge, ordered_map(of_group, _groups(self), self.threads)))


class Spool(Sequential[Chunk]):
    """Chunks that are kept in memory up to a limit, and in a temporary file beyond it.

    The file has no name, so it vanishes however the process ends.

    Args:
        share: How much of the usual limit this spool may use.
    """

    def __init__(self, chunks: Iterable[Chunk], threads: int, share: float = 1) -> None:
        self.threads = threads
        self._held: list[Chunk] = []
        self._spans: list[list[slice]] = []  # of each other chunk: its pickle, then its arrays
        with ExitStack() as stack:
            file, size = None, 0
            for chunk in chunks:
                size += _size(chunk)
                if size <= share * MEMORY_BYTES:
                    self._held.append(chunk)
                else:
                    file = file or stack.enter_context(tempfile.TemporaryFile(prefix="kcm-"))
                    self._spans.append(_written(chunk, file))
            if file:
                file.flush()
                self._mapped = mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ)

    def __iter__(self) -> Iterator[Chunk]:
        """Arrays from the file are read-only views, so a pass reads only those that it uses."""
        yield from self._held
        released = 0
        for pickled, *arrays in self._spans:
            if pickled.start - released > _RESIDENT_BYTES and hasattr(mmap, "MADV_DONTNEED"):
                self._mapped.madvise(mmap.MADV_DONTNEED)
                released = pickled.start
            data = memoryview(self._mapped)
            yield pickle.loads(data[pickled], buffers=[data[span] for span in arrays])


class View(Sequential[Chunk]):
    """Chunks that are made anew on each pass."""

    def __init__(self, chunks: Callable[[], Iterator[Chunk]], threads: int) -> None:
        self._chunks, self.threads = chunks, threads

    def __iter__(self) -> Iterator[Chunk]:
        return self._chunks()
