"""Rows to JSON Lines, CSV or Parquet, as they come."""

import csv
import io
import re
from collections.abc import Iterable, Iterator
from itertools import chain, islice
from typing import IO, Any, get_args, get_origin

from kcm.base.encoding import json_bytes
from kcm.errors import InputError, require
from kcm.queries.mixtures import Share

Row = dict[str, Any]
_FORMULA = re.compile(r"[\t\r\n]|\s*[=+\-@＝＋－＠]")
_NUMBER = re.compile(r"-\d+([.,]\d+)?")
_PARQUET_ROWS = 10_000


def _text(value: Any) -> str:
    return value if isinstance(value, str) else json_bytes(value).decode()


def _cell(value: Any, kind: Any = None) -> Any:
    """A spreadsheet runs a cell that looks like a formula, unless an apostrophe leads it."""
    if kind in (list[float], list[Share]) and value is not None:
        value = "; ".join(
            ":".join(map(str, item)) if isinstance(item, tuple) else str(item) for item in value
        )
    elif isinstance(value, list) and all(isinstance(item, str) for item in value):
        value = "; ".join(value)
    elif isinstance(value, list | dict):
        value = _text(value)
    if isinstance(value, str) and _FORMULA.match(value) and not _NUMBER.fullmatch(value):
        return "'" + value
    return value


def _write_delimited(
    stream: IO[bytes], rows: Iterable[Row], columns: dict[str, Any], separator: str
) -> None:
    # Excel needs the BOM to read Chinese.
    stream.write("\ufeff".encode())
    text = io.StringIO()
    writer = csv.writer(text, delimiter=separator)
    cells = ([_cell(row.get(name), kind) for name, kind in columns.items()] for row in rows)
    for line in chain([list(map(_cell, columns))], cells):
        writer.writerow(line)
        stream.write(text.getvalue().encode(errors="backslashreplace"))
        text.seek(0)
        text.truncate()


def arrow_type(kind: Any) -> Any:
    """The Arrow type of a column whose Python type is plain, a named tuple, or a list of either."""
    arrow = require("pyarrow", "pyarrow", "writing Parquet")
    if get_origin(kind) is list:
        return arrow.list_(arrow_type(get_args(kind)[0]))
    if issubclass(kind, tuple):
        return arrow.struct(
            (name, arrow_type(member)) for name, member in kind.__annotations__.items()
        )
    plain = {str: arrow.string(), int: arrow.int64(), float: arrow.float64(), bool: arrow.bool_()}
    return plain[kind]


def _write_parquet(stream: IO[bytes], rows: Iterator[Row], columns: dict[str, Any]) -> None:
    arrow = require("pyarrow", "pyarrow", "writing Parquet")
    parquet = require("pyarrow.parquet", "pyarrow", "writing Parquet")
    misfits = (arrow.ArrowException, OverflowError, UnicodeError)

    def inferred(values: list[Any]) -> Any:
        try:
            kind = arrow.array(values).type
        except misfits:
            return arrow.string()
        return arrow.string() if "null" in str(kind) or arrow.types.is_struct(kind) else kind

    def column(field: Any, values: list[Any]) -> Any:
        if field.type == arrow.string():
            encoded = [
                None if v is None else _text(v).encode(errors="backslashreplace") for v in values
            ]
            return arrow.array(encoded, field.type)
        if columns[field.name]:
            return arrow.array(values, field.type)
        try:
            return arrow.array(values).cast(field.type)  # a cast refuses to drop a fraction
        except misfits as error:
            raise InputError(
                f"the field {field.name!r} changes its type, so write JSON Lines: {error}"
            ) from None

    batch = list(islice(rows, _PARQUET_ROWS))
    schema = arrow.schema(
        (name, arrow_type(kind) if kind else inferred([row.get(name) for row in batch]))
        for name, kind in columns.items()
    )
    with parquet.ParquetWriter(stream, schema) as writer:
        while batch:
            arrays = [column(field, [row.get(field.name) for row in batch]) for field in schema]
            writer.write_table(arrow.table(arrays, schema=schema))
            batch = list(islice(rows, _PARQUET_ROWS))


def write_rows(
    stream: IO[bytes], rows: Iterable[Row], columns: dict[str, Any], format: str
) -> None:
    """`columns` gives each column's Python type, or None where the values decide."""
    if format == "parquet":
        _write_parquet(stream, iter(rows), columns)
    elif format == "jsonl":
        for row in rows:
            stream.write(json_bytes(row) + b"\n")
    else:
        _write_delimited(stream, rows, columns, "," if format == "csv" else "\t")
