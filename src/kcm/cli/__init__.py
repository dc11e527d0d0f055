"""The `kcm` command: arguments and printing only."""

import errno
import gc
import logging
import os
import signal
import sys
from collections.abc import Callable, Sequence
from types import FrameType

from kcm.errors import KcmError, MapFileError

BAD_INPUT, BAD_FILE, NO_ROOM = 1, 3, 4  # argparse ends with 2
_M_TRIM_THRESHOLD, _M_MMAP_THRESHOLD, _M_ARENA_MAX = -1, -3, -8


class _Terminated(KeyboardInterrupt):
    """SIGTERM, which unwinds like Ctrl-C so that workers and drafts are cleaned up."""


def _terminate(number: int, frame: FrameType | None) -> None:
    raise _Terminated


def _ignore_signals() -> None:
    """Once one file has been replaced, stopping would leave the run half applied."""
    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, signal.SIG_IGN)


def _failure(error: BaseException) -> tuple[int, str]:
    message = str(error) or "out of memory"
    if isinstance(error, OSError) and error.strerror:
        message = f"{error.filename}: {error.strerror}" if error.filename else error.strerror
    full = isinstance(error, OSError) and error.errno in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)
    if full or isinstance(error, MemoryError):
        return NO_ROOM, message
    return BAD_FILE if isinstance(error, MapFileError) else BAD_INPUT, message


def _is_closed_pipe(error: BaseException) -> bool:
    """Windows reports one as an invalid argument, without a file's name."""
    on_windows = (
        sys.platform == "win32"
        and isinstance(error, OSError)
        and error.errno == errno.EINVAL
        and not error.filename
    )
    return on_windows or isinstance(error, BrokenPipeError)


def run(arguments: Sequence[str], *, before_renaming: Callable[[], None] = lambda: None) -> int:
    """Run one command, and return its exit code."""
    from kcm.cli.commands import parser
    from kcm.cli.terminal import Messages, say

    options = parser().parse_args(arguments)
    logger, handler = logging.getLogger("kcm"), Messages()
    logger.addHandler(handler)
    try:
        from kcm.cli.paths import all_or_nothing  # only now, so that --help is quick

        with all_or_nothing(options):
            options.command(options)
            sys.stdout.flush()
            before_renaming()
    except (KcmError, OSError, MemoryError) as error:
        if _is_closed_pipe(error):  # `kcm show | head`
            return 141
        code, message = _failure(error)
        say(f"kcm: error: {message}")
        return code
    finally:
        logger.removeHandler(handler)
    return 0


def _tune_process() -> None:
    """Settings that a command may make for its own process, and a library may not."""
    # kcm calls no BLAS routine, and OpenBLAS's threads spin on our cores as they start.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    gc.set_threshold(1_000_000)  # the records that are being read are many, and are no garbage
    if sys.platform == "linux":
        import ctypes

        # glibc would hand each chunk's arrays back to the system, and fault them in again.
        mallopt = getattr(ctypes.CDLL(None), "mallopt", lambda *_: None)
        mallopt(_M_MMAP_THRESHOLD, 16 << 20)
        mallopt(_M_TRIM_THRESHOLD, 64 << 20)
        # With a heap for each thread, what one frees is of no use to the next stage's threads.
        mallopt(_M_ARENA_MAX, 1)


def main() -> int:
    _tune_process()
    signal.signal(signal.SIGTERM, _terminate)
    if hasattr(sys.stdout, "reconfigure"):
        sys.stdout.reconfigure(encoding="utf-8", errors="backslashreplace")
    try:
        return run(sys.argv[1:], before_renaming=_ignore_signals)
    except KeyboardInterrupt as interrupt:
        print("kcm: stopped", file=sys.stderr, flush=True)
        # Everything is cleaned up by now; a normal exit would wait for busy threads.
        os._exit(143 if isinstance(interrupt, _Terminated) else 130)
    finally:
        gc.freeze()  # or Python would search every object for garbage as it ends
        try:
            sys.stdout.flush()
        except OSError:  # Python would try once more as it ends, and change the exit code
            os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
