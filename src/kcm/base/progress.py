"""Stage times for a run's summary, and progress for whoever is watching."""

import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager

# Called with a stage's name, the units done in it so far, and their total if it is known.
Watcher = Callable[[str, int, int | None], object]


class Progress:
    def __init__(self, watcher: Watcher | None = None) -> None:
        self.seconds: dict[str, float] = {}
        self._watcher = watcher or (lambda *_: None)

    @contextmanager
    def stage(self, name: str, total: int | None = None) -> Iterator[Callable[..., None]]:
        """Time a stage. The block calls what it is given as each unit, or so many, is done."""
        done, started = 0, time.perf_counter()

        def advance(units: int = 1) -> None:
            nonlocal done
            done += units
            self._watcher(name, done, total)

        advance(0)
        yield advance
        self.seconds[name] = round(self.seconds.get(name, 0) + time.perf_counter() - started, 4)
