"""CSV and TSV as spreadsheets save them: any usual separator, titles above the header."""

import importlib.util
from collections import Counter, deque
from collections.abc import Iterator
from functools import cache
from itertools import chain, islice
from typing import IO, Any

from kcm.corpus.document import MOST_BYTES
from kcm.corpus.fields import Row, plain
from kcm.corpus.streams import flaw, lines
from kcm.errors import InputError

SEPARATORS = ",\t;|"
_PREVIEW_LINES = 200


@cache
def _csv() -> Any:
    """A private copy of the csv parser, since its limit on a field's size is process-wide."""
    spec = importlib.util.find_spec("_csv")
    assert spec and spec.loader
    module = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    module.field_size_limit(MOST_BYTES)
    return module


def _cells(source: Iterator[str], separator: str) -> Iterator[tuple[int, list[str] | str]]:
    """Each non-empty row's first line number, and its cells or its fault."""
    again: deque[str] = deque()
    used: list[str] = []

    def feed() -> Iterator[str]:
        while (line := again.popleft() if again else next(source, None)) is not None:
            used.append(line)
            yield line

    number, rereads = 1, 0
    while True:
        try:
            options = {"delimiter": separator, "skipinitialspace": True, "strict": True}
            for cells in _csv().reader(feed(), **options):
                if any(map(str.strip, cells)):
                    yield number, flaw("".join(used)) or cells
                number += len(used)
                used.clear()
            return
        except _csv().Error as error:
            # A stray quote must cost its own line only, not the lines that it swallowed.
            unquoted = separator == "\t" and not flaw(used[0])
            fault = flaw(used[0]) or f"a quote is out of place ({error})"
            yield number, used[0].rstrip("\n").split("\t") if unquoted else fault
            number, rereads = number + 1, rereads + len(used) - 1
            if rereads > 100 * number + 1_000_000:
                raise InputError("its quotes are broken throughout") from None
            again.extendleft(reversed(used[1:]))
            used.clear()


def _layout(preview: list[str], names: tuple[str, ...], preferred: str) -> tuple[str, int]:
    """The separator, and the header's line: where a wanted name or the table's full width is."""
    best: tuple[tuple[float, ...], str, int] = ((-1,), preferred, 0)
    for separator in SEPARATORS:
        rows = [row for row in _cells(iter(preview), separator) if not isinstance(row[1], str)]
        if not rows:
            continue
        width, agreeing = Counter(len(cells) for _, cells in rows).most_common(1)[0]
        filled = [(n, sum(map(bool, map(str.strip, cells)))) for n, cells in rows]
        full = max(count for _, count in filled[:20])
        full_rows = [n for n, count in filled if 2 * count > min(full, width)]
        named = [n for n, cells in rows[:20] if set(map(plain, cells)) & set(names)]
        header = next(chain((n for n in named if n in full_rows), named, full_rows))
        regular = agreeing / len(rows) if width == len(dict(rows)[header]) > 1 else 0
        rank = (bool(named), regular, width > 1 and separator == preferred)
        if rank > best[0]:
            best = rank, separator, header
    return best[1:]


def table_rows(text: IO[str], names: tuple[str, ...], preferred: str) -> Iterator[Row]:
    """Rows under the header, which is known by one of `names` if it has one."""
    source = lines(text)
    preview = list(islice(source, _PREVIEW_LINES))
    separator, header_line = _layout(preview, names, preferred)
    header: list[str] = []
    for number, cells in _cells(chain(preview, source), separator):
        if number < header_line:
            continue
        if isinstance(cells, str):
            yield number, cells
        elif not header:
            header = [cell.strip() for cell in cells]
            counts = Counter(filter(None, map(plain, header)))
            if repeated := [name for name, count in counts.items() if count > 1]:
                raise InputError(f"more than one column is named {repeated[0]!r}")
        elif len(header) == 1:
            yield number, {header[0]: separator.join(cells)}
        elif any(map(str.strip, cells[len(header) :])):
            yield number, f"it has {len(cells)} cells, and the header has {len(header)}"
        elif cells != header:  # files that were joined end to end repeat it
            yield number, {name: cell for name, cell in zip(header, cells, strict=False) if name}
