"""Expand files, folders and globs into named files, in a stable order."""

import glob
import os
import sys
from collections.abc import Callable, Iterable, Iterator
from contextlib import AbstractContextManager, nullcontext
from itertools import takewhile
from pathlib import Path
from typing import IO, NamedTuple

from kcm.errors import InputError

STANDARD_INPUT = "-"


class Source(NamedTuple):
    path: Path | None  # None is standard input
    name: str  # relative, with forward slashes: what ids are made from
    named: bool  # given by itself, rather than found in a folder or by a glob
    folder: str = ""  # the path that `name` starts from
    alone: bool = False  # whether it is the whole input
    bookkeeping: bool = False  # whether it is such a file of a Parquet dataset as _metadata
    # For a file in an archive, which `path` then names: what opens it, how many archives it is
    # within, and the bytes that they have unpacked to so far.
    opener: Callable[[], IO[bytes]] | None = None
    depth: int = 0
    unpacked: list[int] | None = None

    def open(self) -> AbstractContextManager[IO[bytes]]:
        if self.opener:
            return self.opener()
        return self.path.open("rb") if self.path else nullcontext(sys.stdin.buffer)


def _walk(folder: Path, seen: set[str]) -> Iterator[Path]:
    """Files in name order. Hidden folders, such as .git, and folders seen before are passed by."""
    if (real := os.path.realpath(folder)) in seen:
        return
    seen.add(real)
    try:
        entries = sorted(os.scandir(folder), key=lambda entry: entry.name)
    except OSError:
        yield folder  # which fails again when it is opened, and is then reported
        return
    for entry in entries:
        if not entry.is_dir():
            yield Path(entry.path)
        elif not entry.name.startswith("."):
            yield from _walk(Path(entry.path), seen)


def _matches(given: str) -> tuple[Path, list[Path], bool]:
    """The folder that an input's names start from, what it matches, and whether it is one file."""
    path = Path(os.path.abspath(os.path.expanduser(given)))
    if given and path.exists():
        return (path, [path], False) if path.is_dir() else (path.parent, [path], True)
    if glob.escape(given) == given:  # not a pattern
        raise InputError(f"{given}: no such file or folder")
    matched = sorted(glob.glob(os.path.expanduser(given), recursive=True))
    if not matched:
        raise InputError(f"{given}: matches nothing")
    fixed = takewhile(lambda part: glob.escape(part) == part, Path(given).expanduser().parts)
    return Path(os.path.abspath(Path(*fixed))), [Path(os.path.abspath(m)) for m in matched], False


def expand(inputs: Iterable[str]) -> list[Source]:
    inputs = list(dict.fromkeys(inputs))
    matches = {given: _matches(given) for given in inputs if given != STANDARD_INPUT}
    roots = [root for root, _, _ in matches.values()]
    sources: dict[Path | None, Source] = {}
    for given in inputs:
        if given == STANDARD_INPUT:
            sources[None] = Source(None, "stdin", True, alone=len(inputs) == 1)
            continue
        start, paths, named = matches[given]
        # Names start where the inputs part, so that a/1.txt and b/1.txt stay distinct.
        root = Path(os.path.commonpath([other for other in roots if other.drive == start.drive]))
        seen: set[str] = set()
        files = [file for p in paths for file in (_walk(p, seen) if p.is_dir() else [p])]
        if not files:
            raise InputError(f"{given}: holds no files")
        # A site's _posts are documents, and a dataset's _temporary are not.
        dataset = not named and any(file.suffix == ".parquet" for file in files)
        alone = named and len(inputs) == 1
        for file in files:
            hidden = dataset and any(part.startswith("_") for part in file.relative_to(start).parts)
            name = file.relative_to(root).as_posix().encode(errors="backslashreplace").decode()
            source = Source(file, name, named, str(root), alone=alone, bookkeeping=hidden)
            sources.setdefault(file, source)
    return list(sources.values())
