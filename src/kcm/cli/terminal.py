"""Results go to standard output; progress and messages go to standard error."""

import json
import logging
import re
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from kcm.base.progress import Watcher

_CONTROLS = re.compile(r"[\x00-\x08\x0a-\x1f\x7f-\x9f]")


def show(line: str = "") -> None:
    """A line of results. A document's title cannot steer the terminal."""
    print(_CONTROLS.sub(" ", line))


def show_table(header: list[str], rows: list[list[Any]]) -> None:
    """Right-aligned columns, but for the last, which is text of any width."""
    texts = [[f"{c:.4f}" if isinstance(c, float) else str(c) for c in row] for row in rows]
    cells = [header, *texts]
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    for row in cells:
        show("  ".join([*map(str.rjust, row[:-1], widths), row[-1]]).rstrip())


def show_json(value: Any) -> None:
    print(json.dumps(value, ensure_ascii=False, indent=2))


def say(line: str) -> None:
    clear = "\r\x1b[K" if sys.stderr.isatty() else ""
    print(clear + _CONTROLS.sub(" ", line), file=sys.stderr)


class Messages(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        say(f"kcm: {record.getMessage()}")


@contextmanager
def progress_bars(quiet: bool) -> Iterator[Watcher | None]:
    """A bar for the current stage, on a terminal only."""
    if quiet or not sys.stderr.isatty():
        yield None
        return
    from tqdm import tqdm

    bars: dict[str, Any] = {}

    def watch(stage: str, done: int, total: int | None) -> None:
        if stage not in bars:
            for old in bars.values():
                old.close()
            has_count = total or stage in ("reading", "annotating", "enriching")
            unit = " epochs" if total else " documents"
            bars[stage] = tqdm(
                desc=stage,
                total=total,
                unit=unit,
                leave=False,
                bar_format=None if has_count else "{desc}",
            )
        bars[stage].update(done - bars[stage].n)

    try:
        yield watch
    finally:
        for bar in bars.values():
            bar.close()


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def described(given_name: str | None, keywords: str) -> str:
    """Keywords, after any name that an editor has given."""
    return f"{given_name}: {keywords}" if given_name else keywords
