"""Run one function over chunks in worker processes, for work that holds the GIL.

Workers are fresh interpreters on pipes. Unlike `multiprocessing`, that forks no threads, imports
no `__main__` and is allowed inside a daemon process. A worker ends when its pipe closes, so none
outlives its parent. Until they are started, and wherever none can, threads do the same work.
"""

import logging
import os
import pickle
import queue
import subprocess
import sys
import threading
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from typing import Any, TypeVar

from kcm.errors import KcmError
from kcm.parallel.threads import ordered_map

logger = logging.getLogger("kcm")

Item = TypeVar("Item")
Result = TypeVar("Result")
Final = TypeVar("Final")

# Threads share most of the work on a text, so workers pay for their start only after many chunks.
WORTH_STARTING = 18
# A chunk that threads cannot share at all counts as this many.
_GIL_BOUND = 10
# One reader cannot feed more, and each holds its own dictionary.
MOST_WORKERS = 12
# glibc would hand each chunk's arrays back to the system, and fault them in again for the next.
_ENVIRONMENT = {
    "OPENBLAS_NUM_THREADS": "1",
    "MALLOC_MMAP_THRESHOLD_": str(32 << 20),
    "MALLOC_TRIM_THRESHOLD_": str(128 << 20),
}
_QUEUED = 2  # items that a worker has at a time
_READY = b"kcm worker ready\n"
_BOOT = "import sys; sys.path[:] = sys.argv[1:]; from kcm.parallel.workers import serve; serve()"


def _send(stream: Any, value: Any) -> None:
    stream.write(pickle.dumps(value, pickle.HIGHEST_PROTOCOL))
    stream.flush()


def serve() -> None:
    """A worker's life: take the function, then answer items until the pipe closes."""
    requests = sys.stdin.buffer
    replies = os.fdopen(os.dup(1), "wb")
    os.dup2(2, 1)
    with suppress(EOFError, OSError):
        function = pickle.load(requests)
        replies.write(_READY)
        replies.flush()
        while True:
            item = pickle.load(requests)
            try:
                _send(replies, (function(item), None))
            except Exception as error:
                _send(replies, (None, error))
    os._exit(0)


def _can_start() -> bool:
    """False in a frozen or embedding program, where `sys.executable` is not Python."""
    name = os.path.basename(sys.executable or "").lower()
    return name.startswith("python") and not getattr(sys, "frozen", False)


class _Worker:
    """A process that is sent its next item while it is busy, so that it never waits for our GIL."""

    def __init__(self) -> None:
        self.process: Any = subprocess.Popen(
            [sys.executable, "-c", _BOOT, *map(str, sys.path)],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.DEVNULL,
            env=os.environ | _ENVIRONMENT,
            start_new_session=True,  # Ctrl-C is the parent's to handle
        )
        _widen(self.process)
        self._sending = threading.Lock()
        self._last_answered = threading.Event()
        self._last_answered.set()

    def takes(self, function: Callable[[Any], Any]) -> bool:
        with suppress(OSError, ValueError):
            _send(self.process.stdin, function)
            return bool(self.process.stdout.readline().endswith(_READY))
        return False

    def __call__(self, item: Any) -> Any:
        answered = threading.Event()
        try:
            with self._sending:
                before, self._last_answered = self._last_answered, answered
                _send(self.process.stdin, item)
            before.wait()  # the answers come in the order of the items
            result, error = pickle.load(self.process.stdout)
        except (EOFError, OSError, pickle.UnpicklingError) as cause:
            raise KcmError("a worker process died, most likely for lack of memory") from cause
        finally:
            answered.set()
        if error is not None:
            raise error
        return result


class _Pool:
    """Runs a function on whatever is free: a worker, or this process."""

    def __init__(
        self, function: Callable[[Any], Any], jobs: int, holds_gil: Callable[[Any], bool]
    ) -> None:
        self._function, self._jobs, self._holds_gil = function, jobs, holds_gil
        self._free: queue.SimpleQueue[Callable[[Any], Any]] = queue.SimpleQueue()
        self._free.put(function)
        self._workers: list[_Worker] = []
        self._cores = threading.Semaphore(jobs)

    def start(self) -> None:
        for _ in range(self._jobs - 1):
            try:
                self._workers.append(_Worker())
            except OSError as error:
                logger.debug("no worker process could start: %s", error)
                return
            threading.Thread(target=self._greet, args=self._workers[-1:], daemon=True).start()

    def _greet(self, worker: _Worker) -> None:
        for runner in [worker] * _QUEUED if worker.takes(self._function) else [self._function]:
            self._free.put(runner)

    def __call__(self, item: Any) -> Any:
        # Threads that fight over the GIL are slower than one alone, so the others wait.
        if not self._workers and not self._holds_gil(item):
            with self._cores:
                return self._function(item)
        runner = self._free.get()
        try:
            return runner(item)
        finally:
            self._free.put(runner)

    def close(self) -> None:
        for worker in self._workers:
            worker.process.kill()
        for worker in self._workers:
            with suppress(OSError, ValueError), worker.process:  # closes its pipes and reaps it
                pass


def _widen(worker: Any) -> None:
    """Linux pipes hold 64 KB by default, and each refill costs two context switches."""
    with suppress(ImportError, AttributeError, OSError):
        import fcntl

        for pipe in (worker.stdin, worker.stdout):
            fcntl.fcntl(pipe, fcntl.F_SETPIPE_SZ, 1 << 20)


def parallel_map(
    function: Callable[[Item], Result],
    then: Callable[[Result], Final],
    items: Iterable[Item],
    jobs: int,
    *,
    portable: bool,
    holds_gil: Callable[[Item], bool] = lambda _: False,
) -> Iterator[Final]:
    """Compute then(function(item)) for each item, lazily and in order.

    Args:
        function: Runs in worker processes once there is enough work to pay for starting them.
        then: Runs on a thread of this process.
        portable: Whether `function` can be pickled. If not, only threads are used.
        holds_gil: Tells items on which threads gain nothing, for which workers start sooner.
    """
    jobs = min(jobs, MOST_WORKERS)
    pool = _Pool(function, jobs, holds_gil)

    def starting_workers() -> Iterator[Item]:
        waiting = jobs > 1 and portable and _can_start()
        credit = 0
        for item in items:
            credit += _GIL_BOUND if holds_gil(item) else 1
            if waiting and credit > WORTH_STARTING:
                waiting = False
                pool.start()
            yield item

    try:
        yield from ordered_map(
            lambda item: then(pool(item)), starting_workers(), 1 + _QUEUED * (jobs - 1)
        )
    finally:
        pool.close()
