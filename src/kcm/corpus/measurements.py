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
        if given is not None and plain(given) not in self.columns:
            raise InputError(
                f"the column {given!r} is missing: "
                f"the columns are {', '.join(self.columns.values())}"
            )
        return (
            plain(given)
            if given is not None
            else next((n for n in usual if n in self.columns), None)
        )

    def strings(self, column: str) -> list[str]:
        values = [(as_string(row.cells.get(column)) or "").strip() for row in self.rows]
        if "" in values:
            raise InputError(
                f"{self.rows[values.index('')].origin}: column {self.columns[column]!r} is empty"
            )
        return values

    def numbers(self, columns: list[str], decimal: str | None) -> np.ndarray:
        """The columns as floats. The table's own numbers must say which the decimal mark is."""
        cells = [row.cells.get(column) for row in self.rows for column in columns]
        texts = {
            cell: plain(cell).replace("−", "-") for cell in {c for c in cells if isinstance(c, str)}
        }
        valid = {
            mark: {c for c, text in texts.items() if pattern.fullmatch(text)}
            for mark, pattern in _NUMBERS.items()
        }

        def failure(cell: Any, problem: str) -> InputError:
            row, column = divmod(
                next(n for n, c in enumerate(cells) if c is cell or c == cell), len(columns)
            )
            return InputError(
                f"{self.rows[row].origin}: column {self.columns[columns[column]]!r} {problem}"
            )

        if decimal is None:
            votes = {mark: len(valid[mark] - valid[other]) for mark, other in (".,", ",.")}
            decimal = "," if votes[","] > votes["."] else "."
            if not any(votes.values()) and (doubtful := sorted(c for c in valid["."] if "," in c)):
                raise failure(
                    doubtful[0],
                    f"holds {doubtful[0]!r}, which reads two ways: add --decimal . or ,",
                )
        marks = str.maketrans(decimal, ".", ".,".replace(decimal, "") + " '’")
        parsed = {cell: float(texts[cell].translate(marks)) for cell in valid[decimal]}
        values = np.array(
            [
                parsed.get(c, np.nan)
                if isinstance(c, str)
                else c
                if isinstance(c, Number)
                else np.nan
                for c in cells
            ],
            float,
        )
        if not np.isfinite(values).all():
            cell = cells[int(np.isfinite(values).argmin())]
            raise failure(
                cell,
                "is empty"
                if is_missing(cell) or not str(cell).strip()
                else f"holds {cell!r}, which is not a number (see --features)",
            )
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
                    for name in cells.keys() - names.keys() and cells:
                        names[name] = plain(name)
                        columns.setdefault(names[name], name)
                    yield Row(
                        f"{source.name}: row {place}", {names[k]: v for k, v in cells.items()}
                    )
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
    if names.text is not None or source is None or source.path is None or not source.path.is_file():
        return names.text is not None
    with formats.open_source(source, corpus.options) as file:
        if file.format not in formats.TABLES:
            return True
        rows = formats.table_rows(file, corpus.options.encoding, USUAL["text"] + LABELS)
        first = next((cells for _, cells in rows if not isinstance(cells, str)), {})
        return bool(set(map(plain, first)) & {*USUAL["text"], *USUAL["title"]})
