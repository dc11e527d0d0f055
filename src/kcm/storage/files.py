"""Replace files all at once, so that a crash or a full disk leaves the old ones whole."""

import os
import stat
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import IO, NamedTuple, Self

PathLike = str | os.PathLike[str]


def _claim(target: Path) -> tuple[int, Path]:
    """Open the target's draft, waiting for any other writer of the same target.

    The draft has a fixed name, so the next writer reuses what a killed one left.
    """
    name = target.name.encode(errors="replace")[:200].decode(errors="ignore")
    if sys.platform == "win32":
        draft = target.with_name(f".{name}.{os.urandom(4).hex()}.partial")
        return os.open(draft, os.O_WRONLY | os.O_CREAT | os.O_EXCL | os.O_BINARY), draft

    import fcntl

    draft = target.with_name(f".{name}.partial")
    while True:
        descriptor = os.open(draft, os.O_WRONLY | os.O_CREAT | os.O_NOFOLLOW, 0o666)
        try:
            fcntl.flock(descriptor, fcntl.LOCK_EX)
            # The writer that we waited for has renamed its draft, so look again.
            if os.path.samestat(os.fstat(descriptor), os.stat(draft)):
                os.ftruncate(descriptor, 0)
                return descriptor, draft
        except FileNotFoundError:
            pass
        except BaseException:
            os.close(descriptor)
            raise
        os.close(descriptor)


def _copy_permissions(target: Path, draft: Path, *, also: int = 0) -> None:
    """Give the draft the owner, group and mode of the file that it will replace, if any."""
    with suppress(FileNotFoundError):
        status = target.stat()
        if sys.platform != "win32":
            # Only root may give a file away, but its owner may choose among their own groups.
            for owner, group in ((-1, status.st_gid), (status.st_uid, -1)):
                with suppress(OSError):
                    os.chown(draft, owner, group)
        with suppress(PermissionError):  # some shared folders have no modes to set
            os.chmod(draft, stat.S_IMODE(status.st_mode) | also)


def _sync_folder(folder: Path) -> None:
    with suppress(OSError):  # Windows and some file systems cannot sync a folder
        descriptor = os.open(folder, os.O_RDONLY)
        try:
            os.fsync(descriptor)
        finally:
            os.close(descriptor)


class _Draft(NamedTuple):
    stream: IO[bytes]  # closing it gives up the lock
    path: Path
    target: Path

    def discard(self) -> None:
        if sys.platform == "win32":  # an open file cannot be unlinked there
            with suppress(OSError):
                self.stream.close()
        with suppress(OSError):
            self.path.unlink()
        with suppress(OSError):
            self.stream.close()


class Drafts:
    """Files that are replaced together when the `with` block ends well, and otherwise not at all.

    Every draft is on disk in full before the first is renamed. They are renamed in the order in
    which they were finished. Writers of one file take turns.
    """

    def __init__(self, *, durable: bool = True) -> None:
        self._durable = durable
        self._finished: list[_Draft] = []

    @contextmanager
    def open(self, path: PathLike) -> Iterator[IO[bytes]]:
        """A stream for one file's new content."""
        if os.path.exists(path) and not os.path.isfile(path):
            with open(path, "wb") as stream:  # a pipe or a device, or a folder's own error
                yield stream
            return
        target = Path(os.path.realpath(path))
        try:
            descriptor, draft_path = _claim(target)
        except OSError as error:
            raise OSError(error.errno, error.strerror, os.fspath(path)) from None
        draft = _Draft(os.fdopen(descriptor, "wb"), draft_path, target)
        try:
            # At once, so that the draft is never more readable than the file.
            _copy_permissions(target, draft.path, also=stat.S_IWUSR)
            yield draft.stream
            draft.stream.flush()
            if self._durable:
                os.fsync(descriptor)
        except BaseException:
            draft.discard()
            raise
        self._finished.append(draft)

    def _rename(self) -> None:
        folders = {draft.target.parent for draft in self._finished}
        while self._finished:
            stream, path, target = self._finished[0]
            _copy_permissions(target, path)
            if sys.platform == "win32":
                stream.close()  # an open file cannot be renamed there
            os.replace(path, target)
            del self._finished[0]
            stream.close()
        for folder in folders if self._durable else ():
            _sync_folder(folder)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, kind: type | None, *details: object) -> None:
        try:
            if kind is None:
                self._rename()
        finally:
            for draft in self._finished:
                draft.discard()


@contextmanager
def replacing(path: PathLike, *, durable: bool = True) -> Iterator[IO[bytes]]:
    """A stream that becomes the file if the block ends well."""
    with Drafts(durable=durable) as drafts, drafts.open(path) as stream:
        yield stream
