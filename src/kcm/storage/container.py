"""The container of maps and classifiers: a JSON header and checksummed arrays, with no pickle."""

import json
import math
import mmap
import os
import struct
import sys
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from typing import IO, Any

import numpy as np
import xxhash

from kcm.base.machine import release_pages
from kcm.errors import MapFileError
from kcm.kernels.rows import Rows
from kcm.kernels.strings import Strings
from kcm.storage.files import PathLike

FORMAT_VERSION = 3
MAGIC = b"\x89KCM\r\n\x1a\n"
# The magic, the format version, the header's length and the header's checksum.
_PREAMBLE = struct.Struct("<8sQQQ")
_ALIGNMENT = 64

Arrays = dict[str, np.ndarray]
# Changes an open file's `meta` and arrays from one format version to the next.
Upgrade = Callable[["Container"], None]


def _padded(size: int) -> int:
    return -(-size // _ALIGNMENT) * _ALIGNMENT


def rows_arrays(name: str, rows: Rows) -> Arrays:
    """A sparse matrix as the arrays that `Container.rows` reads."""
    return {
        f"{name}.indptr": rows.indptr,
        f"{name}.indices": rows.indices,
        f"{name}.values": rows.data,
    }


def strings_arrays(name: str, strings: Strings) -> Arrays:
    """A list of strings as the arrays that `Container.strings` reads."""
    return {f"{name}.bounds": strings.bounds, f"{name}.utf8": strings.utf8}


def write(stream: IO[bytes], kind: str, meta: dict[str, Any], arrays: Arrays) -> int:
    """Write a container. Returns its stamp: the checksum of its header."""
    arrays = {
        name: np.asarray(array, array.dtype.newbyteorder("<"), order="C")
        for name, array in arrays.items()
    }
    table, size = {}, 0
    for name, array in arrays.items():
        checksum = xxhash.xxh3_64_hexdigest(array.ravel().data)
        table[name] = [array.dtype.str, array.shape, size, checksum]
        size += _padded(array.nbytes)
        release_pages(array)
    header = json.dumps({"kind": kind, "meta": meta, "arrays": table, "size": size}).encode()
    header = header.ljust(_padded(_PREAMBLE.size + len(header)) - _PREAMBLE.size)
    stamp = xxhash.xxh3_64_intdigest(header)
    stream.write(_PREAMBLE.pack(MAGIC, FORMAT_VERSION, len(header), stamp) + header)
    for array in arrays.values():
        stream.write(array.ravel().view(np.uint8).data)
        stream.write(bytes(_padded(array.nbytes) - array.nbytes))
        release_pages(array)
    return stamp


def stamp_of(path: PathLike) -> int | None:
    """What tells one saved state of a file from another; None if it is absent or not kcm's."""
    if not os.path.isfile(path):
        return None
    with open(path, "rb") as stream:
        preamble = stream.read(_PREAMBLE.size)
    ours = len(preamble) == _PREAMBLE.size and preamble.startswith(MAGIC)
    return _PREAMBLE.unpack(preamble)[3] if ours else None


def expect(condition: Any, what: str) -> None:
    """Report a damaged file unless the condition holds. `what` says what is wrong."""
    if not condition:
        raise ValueError(what)


class Container:
    """An open file. Every accessor checks what it returns, since kernels will not."""

    def __init__(self, stream: IO[bytes], name: str) -> None:
        self.name, preamble = name, stream.read(_PREAMBLE.size)
        if not preamble or not MAGIC.startswith(preamble[: len(MAGIC)]):
            raise MapFileError(f"{name} is not a kcm file")
        expect(len(preamble) == _PREAMBLE.size, "it is cut short")
        _, self.version, length, self.stamp = _PREAMBLE.unpack(preamble)
        if self.version > FORMAT_VERSION:
            raise MapFileError(
                f"{name} has format version {self.version}, which is newer than this kcm reads "
                f"({FORMAT_VERSION}): upgrade kcm"
            )
        expect(self.version >= 1, "its format version is unknown")
        actual = os.fstat(stream.fileno()).st_size
        expect(length < actual, "it is cut short")
        encoded = stream.read(length)
        expect(xxhash.xxh3_64_intdigest(encoded) == self.stamp, "its header fails its checksum")
        header = json.loads(encoded)
        self._start = _PREAMBLE.size + length
        expect(self._start + header["size"] <= actual, "it is cut short")
        expect(self._start + header["size"] == actual, "it has bytes past its end")
        self.kind, self.meta, self._table = header["kind"], header["meta"], header["arrays"]
        # Windows cannot replace a file that is mapped.
        stream.seek(0)
        self._bytes: Any = (
            stream.read()
            if sys.platform == "win32"
            else mmap.mmap(stream.fileno(), 0, access=mmap.ACCESS_READ)
        )
        self._stream = stream
        self._upgraded: Arrays = {}

    def __contains__(self, name: str) -> bool:
        return name in self._table or name in self._upgraded

    def upgrade(self, steps: Mapping[int, Upgrade]) -> None:
        """Bring the contents to today's format, in memory. The file is not changed.

        `steps[n]` leads from version n to n + 1. A version without one changed nothing here.
        """
        for version in range(self.version, FORMAT_VERSION):
            if version in steps:
                steps[version](self)
        self.version = FORMAT_VERSION

    def put(self, arrays: Arrays) -> None:
        """Add or replace arrays, in an upgrade step. They are checked when read, like the rest."""
        self._upgraded |= arrays

    def _stored(self, name: str, dtype: np.dtype, *, mapped: bool) -> np.ndarray:
        stored, sizes, offset, checksum = self._table[name]
        expect(stored == dtype.newbyteorder("<").str, f"{name} has the wrong type")
        start, count = self._start + offset, math.prod(sizes)
        end = start + _padded(count * dtype.itemsize)
        aligned = offset % _ALIGNMENT == 0
        expect(min(*sizes, offset) >= 0 and aligned, f"{name} has the wrong shape")
        expect(end <= len(self._bytes), f"{name} lies outside the file")
        array = np.frombuffer(self._bytes, stored, count, start)
        expect(not any(self._bytes[start + array.nbytes : end]), "stray bytes")
        if not mapped:
            self._stream.seek(start)
            array = np.empty_like(array)
            self._stream.readinto(array.view(np.uint8))  # type: ignore[attr-defined]
        expect(xxhash.xxh3_64_hexdigest(array.data) == checksum, f"{name} fails its checksum")
        return array.reshape(sizes)

    def array(
        self,
        name: str,
        dtype: Any,
        *shape: int | None,
        within: tuple[float, float] | None = None,
        mapped: bool = False,
    ) -> np.ndarray:
        """One array, checked. Its floats are always finite.

        Args:
            shape: The lengths that it must have, with None for any. By default it is a vector.
            within: The least and the greatest value allowed.
            mapped: Whether to leave it on disk, as a read-only view.
        """
        dtype, shape = np.dtype(dtype), shape or (None,)
        upgraded = self._upgraded.get(name)
        array = self._stored(name, dtype, mapped=mapped) if upgraded is None else upgraded
        expect(array.dtype == dtype, f"{name} has the wrong type")
        fits = all(want in (None, size) for want, size in zip(shape, array.shape, strict=True))
        expect(fits, f"{name} has the wrong shape")
        low, high = within or (-1e30, 1e30)
        if array.size and (within or dtype.kind == "f"):
            inside = low <= float(array.min()) and float(array.max()) <= high
            expect(inside, f"{name} is out of range")
        return array

    def bounds(self, name: str, count: int | None, total: int) -> np.ndarray:
        """The `indptr` of `count` rows that hold `total` entries."""
        bounds = self.array(name, np.int64, None if count is None else count + 1)
        ordered = len(bounds) and (bounds[:-1] <= bounds[1:]).all()
        expect(ordered and bounds[0] == 0 and bounds[-1] == total, f"{name} is out of order")
        return bounds

    def rows(
        self,
        name: str,
        height: int | None,
        width: int,
        index: Any = np.int32,
        *,
        signed: bool = False,
    ) -> Rows:
        """A sparse matrix with indices of type `index`, and no negative values unless `signed`."""
        indices = self.array(f"{name}.indices", index, within=(0, width - 1))
        low = -1e15 if signed else 0
        values = self.array(f"{name}.values", np.float32, len(indices), within=(low, 1e15))
        indptr = self.bounds(f"{name}.indptr", height, len(indices))
        return Rows(indptr, indices.astype(np.int32, copy=False), values, width)

    def strings(self, name: str, count: int | None, *, mapped: bool = False) -> Strings:
        """A list of `count` strings."""
        utf8 = self.array(f"{name}.utf8", np.uint8, mapped=mapped)
        return Strings(self.bounds(f"{name}.bounds", count, len(utf8)), utf8)


@contextmanager
def opened(path: PathLike) -> Iterator[Container]:
    """Whatever goes wrong while the block reads the container becomes one clear error."""
    name = os.fspath(path)
    with open(path, "rb") as stream:
        try:
            yield Container(stream, name)
        except MapFileError:
            raise
        except (
            ValueError,
            LookupError,
            TypeError,
            AttributeError,
            ArithmeticError,
            RecursionError,
        ) as error:
            reason = error if isinstance(error, ValueError) else f"its header is wrong ({error!r})"
            raise MapFileError(f"{name} is damaged: {reason}") from error
