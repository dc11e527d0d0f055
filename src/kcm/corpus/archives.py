"""Zip and tar archives as folders. Nothing is unpacked to disk."""

import io
import posixpath
import re
import tarfile
import zipfile
import zlib
from collections.abc import Iterator
from functools import partial
from typing import IO, Any

from kcm.corpus.sources import Source
from kcm.corpus.streams import decode
from kcm.errors import CutShortError

# An archive may unpack to so many times its size, or to so many bytes if that is more. Text
# shrinks to between a third and a thirtieth.
MOST_EXPANSION, ALWAYS_ALLOWED_BYTES = 200, 2**30
MOST_NESTED = 3

_SUFFIX = re.compile(r"\.(zip|tgz|tar(\.\w+)?)$", re.IGNORECASE)
Members = Iterator[tuple[str, int, Any]]  # each file's name, its size, and a function that opens it


class _Member(io.RawIOBase):
    """A member's bytes, with the archive's failures as one error."""

    def __init__(self, open_it: Any) -> None:
        try:
            self._stream = open_it()
        except (RuntimeError, zipfile.BadZipFile) as error:  # a password, or an unknown method
            raise OSError(f"it cannot be unpacked: {error}") from error

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        try:
            return self._stream.readinto(buffer)
        except (zipfile.BadZipFile, tarfile.TarError, zlib.error, EOFError) as error:
            raise CutShortError(f"the archive is cut short or damaged: {error}") from error


def _buffered(open_it: Any) -> IO[bytes]:
    return io.BufferedReader(_Member(open_it))


def _zip_name(member: zipfile.ZipInfo) -> str:
    """Without the flag for UTF-8, a name is in whatever encoding its maker's system had."""
    if member.flag_bits & 0x800 or member.filename.isascii():
        return member.filename
    return decode(member.filename.encode("cp437", "replace"))


def zip_members(raw: IO[bytes]) -> Members:
    with zipfile.ZipFile(raw) as archive:
        for member in sorted(archive.infolist(), key=lambda member: member.filename.split("/")):
            if not member.is_dir():
                yield _zip_name(member), member.file_size, partial(archive.open, member)


def tar_members(stream: IO[bytes]) -> Members:
    with tarfile.open(fileobj=stream, mode="r|") as archive:
        while member := archive.next():
            archive.members.clear()  # type: ignore[attr-defined]
            if member.isfile():
                yield member.name, member.size, partial(archive.extractfile, member)
        # tarfile takes any end after a whole member for the archive's.
        if archive.fileobj.tell() < archive.offset + tarfile.BLOCKSIZE:
            raise tarfile.ReadError("its end is missing")


def sources_in(archive: Source, members: Members) -> Iterator[Source]:
    """Each must be read before the next is asked for. Hidden folders are passed by, as on disk."""
    if archive.depth >= MOST_NESTED:
        raise CutShortError(f"archives are nested deeper than the limit of {MOST_NESTED}")
    size = archive.path.stat().st_size if archive.path and archive.path.is_file() else None
    allowed = float("inf") if size is None else max(MOST_EXPANSION * size, ALWAYS_ALLOWED_BYTES)
    unpacked = archive.unpacked or [0]
    # An archive that is the whole input gives its files the ids that they would have in a folder.
    if archive.alone:
        prefix, folder = "", posixpath.join(archive.folder, _SUFFIX.sub("", archive.name))
    else:
        prefix, folder = f"{archive.name}/", archive.folder
    try:
        for name, length, open_it in members:
            unpacked[0] += length
            if unpacked[0] > allowed:
                raise CutShortError(
                    f"it unpacks to over the limit of {MOST_EXPANSION} times its size"
                )
            parts = [part for part in re.split(r"[/\\]", name) if part not in ("", ".", "..")]
            if parts and not any(part.startswith(".") or part == "__MACOSX" for part in parts[:-1]):
                own = "/".join(parts).encode(errors="backslashreplace").decode()
                yield Source(
                    archive.path,
                    prefix + own,
                    named=False,
                    folder=folder,
                    opener=partial(_buffered, open_it),
                    depth=archive.depth + 1,
                    unpacked=unpacked,
                )
    except (zipfile.BadZipFile, tarfile.TarError, EOFError) as error:
        raise CutShortError(f"the archive is cut short or damaged: {error}") from error
