"""Replace a file all at once, so that a crash or a full disk leaves the old one whole."""

import os
import stat
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import IO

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


@contextmanager
def replacing(path: PathLike, *, durable: bool = True) -> Iterator[IO[bytes]]:
    """A stream that becomes the file if the block ends well. Writers of one file take turns."""
    if os.path.exists(path) and not os.path.isfile(path):
        with open(path, "wb") as stream:  # a pipe or a device, or a folder's own error
            yield stream
        return
    target = Path(os.path.realpath(path))
    try:
        descriptor, draft = _claim(target)
    except OSError as error:
        raise OSError(error.errno, error.strerror, os.fspath(path)) from None
    stream = os.fdopen(descriptor, "wb")
    renamed = False
    try:
        # At once, so that the draft is never more readable than the file.
        _copy_permissions(target, draft, also=stat.S_IWUSR)
        yield stream
        stream.flush()
        _copy_permissions(target, draft)
        if durable:
            os.fsync(descriptor)
        if sys.platform == "win32":
            stream.close()  # an open file cannot be renamed there
        os.replace(draft, target)
        renamed = True
    finally:
        # Windows cannot unlink an open file. Elsewhere closing gives up the lock, so it comes last.
        if sys.platform == "win32":
            with suppress(OSError):
                stream.close()
        if not renamed:
            with suppress(OSError):
                draft.unlink()
        with suppress(OSError):
            stream.close()
    if durable and sys.platform != "win32":
        with suppress(OSError):  # some file systems cannot sync a folder
            folder = os.open(target.parent, os.O_RDONLY)
            try:
                os.fsync(folder)
            finally:
                os.close(folder)
