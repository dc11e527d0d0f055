"""Tables of measured features, through the same readers as documents."""

import re
from collections.abc import Iterator, Mapping
from numbers import Number
from typing import Any, NamedTuple

import numpy as np

from kcm.corpus import formats
from kcm.corpus.fields import USUAL, as_string, is_missing, plain
from kcm.corpus.reader import Corpus
from kcm.errors import InputError

LABELS = (
    "label",
    "class",
    "category",
    "target",
    "类别",
    "類別",
    "标签",
    "標籤",
    "分类",
    "分類",
    "labels",
    "classes",
    "categories",
)
# For each decimal mark, a number whose thousands may be grouped by the other mark.
_NUMBERS = {
    mark: re.compile(
        rf"[-+]?(?:(?:\d+|[1-9]\d?\d?(?:[{group} '’]\d{{3}})+)"
        rf"(?:[{mark}]\d*)?|[{mark}]\d+)(?:e[-+]?\d+)?",
        re.ASCII,
    )
    for mark, group in (".,", ",.")
}


class Row(NamedTuple):
    origin: str
    cells: Mapping[str, Any]  # under `plain` names


class Table(NamedTuple):
    columns: dict[str, str]  # each plain name, as the file spells it
    rows: list[Row]

    def column(self, given: str | None, usual: tuple[str, ...] = ()) -> str | None:
        """The plain name of the column that was asked for, or else of the one with a usual name."""
        if given is None:
            return next((name for name in usual if name in self.columns), None)
        if plain(given) not in self.columns:
            listing = ", ".join(self.columns.values())
            raise InputError(f"the column {given!r} is missing: the columns are {listing}")
        return plain(given)

    def strings(self, column: str) -> list[str]:
        values = [(as_string(row.cells.get(column)) or "").strip() for row in self.rows]
        if "" in values:
            origin = self.rows[values.index("")].origin
            raise InputError(f"{origin}: column {self.columns[column]!r} is empty")
        return values

    def numbers(self, columns: list[str], decimal: str | None) -> np.ndarray:
        """The columns as floats. The table's own numbers must say which the decimal mark is."""
        cells = [row.cells.get(column) for row in self.rows for column in columns]
        distinct = {cell for cell in cells if isinstance(cell, str)}
        texts = {cell: plain(cell).replace("−", "-") for cell in distinct}
        valid = {
            mark: {c for c, text in texts.items() if pattern.fullmatch(text)}
            for mark, pattern in _NUMBERS.items()
        }

        def failure(cell: Any, problem: str) -> InputError:
            first = next(n for n, other in enumerate(cells) if other is cell or other == cell)
            row, column = divmod(first, len(columns))
            name = self.columns[columns[column]]
            return InputError(f"{self.rows[row].origin}: column {name!r} {problem}")

        if decimal is None:
            votes = {mark: len(valid[mark] - valid[other]) for mark, other in (".,", ",.")}
            decimal = "," if votes[","] > votes["."] else "."
            if not any(votes.values()) and (doubtful := sorted(c for c in valid["."] if "," in c)):
                text = doubtful[0]
                raise failure(text, f"holds {text!r}, which reads two ways: add --decimal . or ,")
        marks = str.maketrans(decimal, ".", ".,".replace(decimal, "") + " '’")
        parsed = {cell: float(texts[cell].translate(marks)) for cell in valid[decimal]}

        def number(cell: Any) -> Any:
            if isinstance(cell, str):
                return parsed.get(cell, np.nan)
            return cell if isinstance(cell, Number) else np.nan

        values = np.array(list(map(number, cells)), float)
        if not np.isfinite(values).all():
            cell = cells[int(np.isfinite(values).argmin())]
            if is_missing(cell) or not str(cell).strip():
                raise failure(cell, "is empty")
            raise failure(cell, f"holds {cell!r}, which is not a number (see --features)")
        return values.reshape(len(self.rows), len(columns))


def _rows(corpus: Corpus, header: tuple[str, ...], columns: dict[str, str]) -> Iterator[Row]:
    for source in corpus.files:
        if formats.is_asset(source):
            continue
        names: dict[str, str] = {}
        try:
            with formats.open_source(source, corpus.options) as file:
                if file.format not in formats.TABLES:
                    raise InputError("it is not a table: name its format with --format")
                for place, cells in formats.table_rows(file, corpus.options.encoding, header):
                    if isinstance(cells, str):
                        raise InputError(f"row {place}: {cells}")
                    for name in cells:
                        if name not in names:
                            names[name] = plain(name)
                            columns.setdefault(names[name], name)
                    renamed = {names[name]: cell for name, cell in cells.items()}
                    yield Row(f"{source.name}: row {place}", renamed)
        except InputError as error:
            raise InputError(f"{source.name}: {error}") from error


def read_table(corpus: Corpus, known_names: list[str]) -> Table:
    """Every row of the corpus's files. A header is known by one of `known_names` or a label's."""
    columns: dict[str, str] = {}
    rows = list(_rows(corpus, (*map(plain, known_names), *LABELS), columns))
    if not rows:
        raise InputError("the input holds no rows")
    return Table(columns, rows)


def holds_documents(corpus: Corpus) -> bool:
    """Whether the first file is text, or has a text field. Standard input must say so itself."""
    names = corpus.options.names
    source = next((s for s in corpus.files if not formats.is_asset(s)), None)
    if names.text is not None:
        return True
    if source is None or source.path is None or not source.path.is_file():
        return False
    with formats.open_source(source, corpus.options) as file:
        if file.format not in formats.TABLES:
            return True
        rows = formats.table_rows(file, corpus.options.encoding, USUAL["text"] + LABELS)
        first = next((cells for _, cells in rows if not isinstance(cells, str)), {})
        return bool(set(map(plain, first)) & {*USUAL["text"], *USUAL["title"]})
