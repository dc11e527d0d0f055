"""CSV and TSV as spreadsheets save them: any usual separator, titles above the header."""

import importlib.util
import re
from collections import Counter, deque
from collections.abc import Iterator
from functools import cache
from itertools import chain, islice
from typing import IO, Any

from kcm.corpus import header
from kcm.corpus.document import MOST_BYTES
from kcm.corpus.fields import Row
from kcm.corpus.streams import flaw, lines
from kcm.errors import InputError

SEPARATORS = ",\t;|"
_PREVIEW_LINES = 200
_SEP_LINE = re.compile(r'"?sep=(\\t|[^"\n])"?[,;\t ]*\n?', re.IGNORECASE)
_ESCAPE = re.compile(r'\\([\\"])')


@cache
def _csv() -> Any:
    """A private copy of the csv parser, since its limit on a field's size is process-wide."""
    spec = importlib.util.find_spec("_csv")
    assert spec and spec.loader
    module = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    module.field_size_limit(MOST_BYTES)
    return module


def _shape(cell: str) -> str:
    return re.sub(r"[^\W\d]+", "a", re.sub(r"\d+", "0", cell.strip()))


def _swallows_rows(used: list[str], cells: list[str], separator: str) -> bool:
    """Whether the lines that one quoted cell spans are each a row by themselves."""
    split = [line.rstrip("\n").split(separator) for line in used if line.strip()]
    if len(split) < 2 or len(cells) < 2 or any(len(row) < len(cells) for row in split):
        return False
    # Tabs are rare in text. Commas are not, so the cells at one end must look alike too.
    end = -1 if "\n" in cells[0] else 0
    shapes = {_shape(row[end]) for row in split}
    return separator == "\t" or (len(shapes) == 1 and "0" in shapes.pop())


def _unescaped(source: Iterator[str], separator: str) -> Iterator[str]:
    """Lines with Spark's backslash escapes as doubled quotes, once a line has shown them."""
    start = list(islice(source, _PREVIEW_LINES))
    # In ordinary CSV, a quote within a quoted cell is followed by another or ends the cell.
    mark = re.escape(separator)
    evidence = re.compile(rf'(?:^|{mark})"[^"]*(?<=\\)"[^"\n{mark}]').search
    escaped = any('\\"' in line and evidence(line) for line in start)
    for line in chain(start, source):
        escaped = escaped or ('\\"' in line and bool(evidence(line)))
        if escaped and '"' in line:
            line = _ESCAPE.sub(lambda found: '""' if found[1] == '"' else "\\", line)
        yield line


def _cells(source: Iterator[str], separator: str) -> Iterator[tuple[int, list[str] | str]]:
    """Each non-empty row's first line number, and its cells or its fault."""
    again: deque[str] = deque()
    used: list[str] = []
    source = _unescaped(source, separator)

    def feed() -> Iterator[str]:
        while (line := again.popleft() if again else next(source, None)) is not None:
            used.append(line)
            yield line

    number, rereads = 1, 0
    while True:
        try:
            options = {"delimiter": separator, "skipinitialspace": True, "strict": True}
            for cells in _csv().reader(feed(), **options):
                if len(used) > 1 and _swallows_rows(used, cells, separator):
                    raise _csv().Error("it would swallow the rows below")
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


def _layout(preview: list[str], names: tuple[str, ...], separators: str) -> tuple[str, int, int]:
    """The separator, of which the first is preferred, and the header's line and width."""
    best: tuple[tuple[float, ...], str, int, int] = ((-1,), separators[0], 0, 0)
    for separator in separators:
        rows: Any = [row for row in _cells(iter(preview), separator) if not isinstance(row[1], str)]
        if not rows:
            continue
        width, agreeing = Counter(len(cells) for _, cells in rows).most_common(1)[0]
        line, named = header.find_header(rows, names)
        own = len(dict(rows)[line])
        rank = (
            named,
            agreeing / len(rows) if width == own > 1 else 0,
            width > 1 and separator == separators[0],
        )
        if rank > best[0]:
            best = rank, separator, line, own
    return best[1:]


def table_rows(text: IO[str], names: tuple[str, ...], preferred: str) -> Iterator[Row]:
    """Rows under the header, which is known by one of `names` if it has one."""
    source, separators = lines(text), preferred + SEPARATORS
    preview = list(islice(source, _PREVIEW_LINES))
    if preview and (declared := _SEP_LINE.fullmatch(preview[0])):
        preview[0] = "\n"
        separators = declared[1].replace("\\t", "\t")
    separator, line, width = _layout(preview, names, separators)
    rows = _cells(chain(preview, source), separator)
    if width == 1:
        rows = (
            (n, cells if isinstance(cells, str) else [separator.join(cells)]) for n, cells in rows
        )
        first = list(islice(rows, _PREVIEW_LINES))
        name, *below = (cells[0] for n, cells in first if n >= line and not isinstance(cells, str))
        header.check_is_header(name.strip(), below, names)
        rows = chain(first, rows)
    return header.records(rows, line)
