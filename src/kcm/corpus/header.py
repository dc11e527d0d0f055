"""Find a table's header, and turn the rows under it into records."""

import re
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from itertools import chain
from statistics import median
from typing import Any

from kcm.corpus.fields import FieldError, Row, plain
from kcm.errors import InputError

# A row's number, and its cells or its fault.
Cells = tuple[int, Sequence[Any] | str]
_NAME = re.compile(r"[A-Za-z_][\w.]*", re.ASCII)


def is_filled(cell: Any) -> bool:
    return not isinstance(cell, str) or bool(cell.strip())


def find_header(rows: list[tuple[int, Sequence[Any]]], names: tuple[str, ...]) -> tuple[int, bool]:
    """The first row with a wanted name or the table's full width, and whether any has a name."""
    width = Counter(len(cells) for _, cells in rows).most_common(1)[0][0]
    filled = [(n, sum(map(is_filled, cells))) for n, cells in rows]
    full = max(count for _, count in filled[:20])
    full_rows = [n for n, count in filled if 2 * count > min(full, width)]
    named = [n for n, cells in rows[:20] if set(map(plain, cells)) & set(names)]
    return next(chain((n for n in named if n in full_rows), named, full_rows)), bool(named)


def check_is_header(name: str, below: list[str], names: tuple[str, ...]) -> None:
    """Refuse a lone column whose first row looks like the others, since that would be lost."""
    lengths = [len(cell.encode(errors="replace")) for cell in below]
    short = (
        bool(lengths)
        and len(name.encode(errors="replace")) <= min(median(lengths) / 2, 30)
        and not re.search(r"[.,!。，！]", name)
    )
    one_word = bool(_NAME.fullmatch(name)) and not (below and all(map(_NAME.fullmatch, below)))
    if not (plain(name) in names or one_word or short):
        raise FieldError(
            f"the header seems to be missing, and {name[:40]!r} to be a document: add a first "
            "row such as `text`, or name the column with --text-field"
        )


def records(rows: Iterable[Cells], header_row: int) -> Iterator[Row]:
    """The rows under the header, as records or faults."""
    header: list[str] = []
    for number, cells in rows:
        if number < header_row:
            continue
        if isinstance(cells, str):
            yield number, cells
        elif not header:
            header = [str(cell).strip() for cell in cells]
            counts = Counter(filter(None, map(plain, header)))
            if repeated := [name for name, count in counts.items() if count > 1]:
                raise InputError(f"more than one column is named {repeated[0]!r}")
        elif any(map(is_filled, cells[len(header) :])):
            yield number, f"it has {len(cells)} cells, and the header has {len(header)}"
        elif cells != header:  # files that were joined end to end repeat it
            yield number, {name: cell for name, cell in zip(header, cells, strict=False) if name}
