"""Parquet files, a batch of rows at a time."""

from collections.abc import Iterator, Mapping
from typing import IO, Any
from urllib.parse import unquote

from kcm.corpus.fields import Row
from kcm.errors import CutShortError, require


def _partition_value(text: str) -> int | str | None:
    if text == "__HIVE_DEFAULT_PARTITION__":
        return None
    return int(text) if text.isdecimal() and text.isascii() and len(text) < 10 else text


def partition_values(name: str) -> dict[str, Any]:
    """The fields that a dataset's folders, such as lang=zh, give to the file of this path."""
    pairs = (map(unquote, part.split("=", 1)) for part in name.split("/")[:-1] if "=" in part)
    return {key: _partition_value(text) for key, text in pairs}


def _values(column: Any) -> list[Any]:
    """As Python objects. A time that Python cannot hold, such as "infinity", is None."""
    arrow = require("pyarrow", "pyarrow", "reading Parquet")
    if arrow.types.is_timestamp(column.type) and column.type.unit == "ns":
        column = column.cast(arrow.timestamp("us", column.type.tz), safe=False)

    def each() -> Iterator[Any]:
        for scalar in column:
            try:
                yield scalar.as_py()
            except UnicodeDecodeError:
                yield scalar.as_buffer().to_pybytes()
            except (OverflowError, ValueError):
                yield None

    try:
        return column.to_pylist()
    except (OverflowError, ValueError):
        return list(each())


class _Batch:
    """A column is converted when it is first read. A struct's fields have dotted names."""

    def __init__(self, batch: Any, constants: dict[str, Any]) -> None:
        arrow = require("pyarrow", "pyarrow", "reading Parquet")
        self.columns: dict[str, Any] = {
            name: [value] * batch.num_rows for name, value in constants.items()
        }
        waiting = list(zip(batch.schema.names, batch.columns, strict=True))
        for name, column in waiting:
            self.columns[name] = column
            if arrow.types.is_struct(column.type):
                inner = (f"{name}.{field.name}" for field in column.type)
                waiting += zip(inner, column.flatten(), strict=True)

    def value(self, name: str, row: int) -> Any:
        if not isinstance(self.columns[name], list):
            self.columns[name] = _values(self.columns[name])
        return self.columns[name][row]


class _Record(Mapping[str, Any]):
    def __init__(self, batch: _Batch, row: int) -> None:
        self._batch, self._row = batch, row

    def __getitem__(self, name: str) -> Any:
        return self._batch.value(name, self._row)

    def __contains__(self, name: object) -> bool:
        return name in self._batch.columns

    def __iter__(self) -> Iterator[str]:
        return iter(self._batch.columns)

    def __len__(self) -> int:
        return len(self._batch.columns)

    def __reduce__(self) -> tuple[Any, ...]:
        return dict, (dict(self),)


def parquet_rows(raw: IO[bytes], name: str) -> Iterator[Row]:
    """The rows of the file with this path in its dataset."""
    arrow = require("pyarrow", "pyarrow", "reading Parquet")
    parquet = require("pyarrow.parquet", "pyarrow", "reading Parquet")
    constants, number = partition_values(name), 0
    try:
        file = parquet.ParquetFile(raw, pre_buffer=False)
        for batch in file.iter_batches(512, use_threads=False):
            columns = _Batch(batch, constants)
            for row in range(batch.num_rows):
                number += 1
                yield number, _Record(columns, row)
    except (arrow.ArrowException, OSError) as error:
        raise CutShortError(f"the Parquet data is cut short or damaged: {error}") from error
