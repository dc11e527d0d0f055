"""The container of maps and classifiers: a JSON header and checksummed arrays, with no pickle."""

import json
import math
import mmap
import os
import struct
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from typing import IO, Any

import numpy as np
import xxhash

from kcm.errors import MapFileError
from kcm.files import PathLike
from kcm.rows import Rows
from kcm.strings import Strings

FORMAT_VERSION = 1
MAGIC = b"\x89KCM\r\n\x1a\n"
# The magic, the format version, the header's length and the header's checksum.
_PREAMBLE = struct.Struct("<8sQQQ")
_ALIGNMENT = 64


def _padded(size: int) -> int:
    return -(-size // _ALIGNMENT) * _ALIGNMENT


def _flatten(name: str, value: Any) -> Iterator[tuple[str, np.ndarray]]:
    """The arrays in nested named tuples, under dotted names."""
    if isinstance(value, np.ndarray):
        yield name, np.asarray(value, value.dtype.newbyteorder("<"), order="C")
    elif isinstance(value, tuple):
        for part, item in value._asdict().items():  # type: ignore[attr-defined]
            yield from _flatten(f"{name}.{part}", item)


def write(stream: IO[bytes], kind: str, meta: dict[str, Any], groups: dict[str, Any]) -> int:
    """Write a container, and return its stamp."""
    arrays = dict(item for name, value in groups.items() for item in _flatten(name, value))
    table, size = {}, 0
    for name, array in arrays.items():
        table[name] = [
            array.dtype.str,
            array.shape,
            size,
            xxhash.xxh3_64_hexdigest(array.ravel().data),
        ]
        size += _padded(array.nbytes)
    header = json.dumps({"kind": kind, "meta": meta, "arrays": table, "size": size}).encode()
    header = header.ljust(_padded(_PREAMBLE.size + len(header)) - _PREAMBLE.size)
    stamp = xxhash.xxh3_64_intdigest(header)
    stream.write(_PREAMBLE.pack(MAGIC, FORMAT_VERSION, len(header), stamp) + header)
    for array in arrays.values():
        stream.write(array.ravel().data.cast("B"))
        stream.write(bytes(_padded(array.nbytes) - array.nbytes))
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
    if not condition:
        raise ValueError(what)


class Container:
    """An open file. Every accessor checks what it returns, since kernels will not."""

    def __init__(self, stream: IO[bytes], name: str) -> None:
        preamble = stream.read(_PREAMBLE.size)
        if not preamble or not MAGIC.startswith(preamble[: len(MAGIC)]):
            raise MapFileError(f"{name} is not a kcm file")
        expect(len(preamble) == _PREAMBLE.size, "it is cut short")
        _, version, length, self.stamp = _PREAMBLE.unpack(preamble)
        if version > FORMAT_VERSION:
            raise MapFileError(
                f"{name} has format version {version}, which is newer than this kcm reads "
                f"({FORMAT_VERSION}): upgrade kcm"
            )
        expect(version == FORMAT_VERSION, "its format version is unknown")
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

    def __contains__(self, name: str) -> bool:
        return name in self._table

    def array(
        self,
        name: str,
        dtype: Any,
        *shape: int | None,
        within: tuple[float, float] | None = None,
        mapped: bool = False,
    ) -> np.ndarray:
        """An array of the given type and shape, where None is any length. Floats are finite."""
        stored, sizes, offset, checksum = self._table[name]
        dtype, shape = np.dtype(dtype), shape or (None,)
        expect(stored == dtype.newbyteorder("<").str, f"{name} has the wrong type")
        fits = all(s >= 0 and want in (None, s) for want, s in zip(shape, sizes, strict=True))
        end = self._start + offset + _padded(math.prod(sizes) * dtype.itemsize)
        expect(fits and offset >= 0 and offset % _ALIGNMENT == 0, f"{name} has the wrong shape")
        expect(end <= len(self._bytes), f"{name} lies outside the file")
        array = np.frombuffer(self._bytes, stored, math.prod(sizes), self._start + offset)
        expect(not any(self._bytes[self._start + offset + array.nbytes : end]), "stray bytes")
        if not mapped:
            self._stream.seek(self._start + offset)
            array = np.empty_like(array)
            self._stream.readinto(array.view(np.uint8))  # type: ignore[attr-defined]
        expect(xxhash.xxh3_64_hexdigest(array.data) == checksum, f"{name} fails its checksum")
        low, high = within or (-1e30, 1e30)
        if array.size and (within or dtype.kind == "f"):
            expect(
                low <= float(array.min()) and float(array.max()) <= high, f"{name} is out of range"
            )
        return array.reshape(sizes)

    def bounds(self, name: str, count: int | None, total: int) -> np.ndarray:
        bounds = self.array(name, np.int64, None if count is None else count + 1)
        ordered = len(bounds) and (bounds[:-1] <= bounds[1:]).all()
        expect(ordered and bounds[0] == 0 and bounds[-1] == total, f"{name} is out of order")
        return bounds

    def rows(self, name: str, height: int | None, width: int, index: Any = np.int32) -> Rows:
        """Rows of values that are not negative."""
        indices = self.array(f"{name}.indices", index, within=(0, width - 1))
        values = self.array(f"{name}.values", np.float32, len(indices), within=(0, 1e15))
        indptr = self.bounds(f"{name}.indptr", height, len(indices))
        return Rows(indptr, indices.astype(np.int32, copy=False), values, width)

    def strings(self, name: str, count: int | None, mapped: bool = False) -> Strings:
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
