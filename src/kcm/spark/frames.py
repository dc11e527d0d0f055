"""From a DataFrame's columns to documents."""

from collections.abc import Iterable
from typing import Any

import numpy as np
from pyspark import TaskContext
from pyspark.sql import functions, types

from kcm.corpus.document import Document
from kcm.corpus.fields import Names, Remembered, as_string, plain
from kcm.errors import InputError
from kcm.text.batches import BatchTokenizer
from kcm.text.embeddings import Embedder
from kcm.text.tokenizer import Tokenizer


def is_connect(frame: Any) -> bool:
    return ".connect." in type(frame).__module__


def _is_text(kind: Any) -> bool:
    inner = kind.elementType if isinstance(kind, types.ArrayType) else kind
    return isinstance(inner, types.StringType | types.NullType | types.BinaryType)


def columns_of(frame: Any, given: Names, remembered: Remembered) -> Names:
    # No document is known by its id or URL here.
    remembered = remembered._replace(names=remembered.names._replace(id=None, url=None))
    names = remembered.resolve(given, frame.columns)
    for name in filter(None, (*names[:2], given.date and names.date, names.embedding)):
        if list(map(plain, frame.columns)).count(plain(name)) > 1:
            raise InputError(f"more than one column is named {name!r}: rename one")
    for name in filter(None, names[:2]):
        if not _is_text(kind := frame.schema[name].dataType):
            raise InputError(f"the column {name!r} must hold strings, not {kind.simpleString()}")
    return names


def by_position(frame: Any, names: Names) -> tuple[Any, list[Any]]:
    """The frame under plain column names, and its text, title, date and embedding for Python.

    Texts come as bytes, since Spark's strings may be collated or invalid. A time comes as a
    string, in Spark's time zone and not the worker's.
    """
    renamed = frame.toDF(*(f"c{number}" for number in range(len(frame.columns))))

    def column(name: str | None, role: str) -> Any:
        if name is None:
            return functions.lit(None).cast("string")
        number = frame.columns.index(name)
        own, kind = renamed[f"c{number}"], frame.schema[number].dataType
        if role == "text":
            return own.cast("array<binary>" if isinstance(kind, types.ArrayType) else "binary")
        if role == "date" and not isinstance(kind, types.NumericType):
            return own.cast("string")
        return own

    roles = (
        (names.text, "text"),
        (names.title, "text"),
        (names.date, "date"),
        (names.embedding, "vector"),
    )
    return renamed, [column(*role) for role in roles]


def portable(tokenizer: Tokenizer) -> Tokenizer:
    if not isinstance(tokenizer.settings.segmenter, str):
        raise InputError(
            "your own tokenizer cannot be sent to executors: pass its words as user_dict"
        )
    return tokenizer


def _text(value: Any) -> Any:
    if isinstance(value, list | np.ndarray):
        return [_text(token) for token in value]
    return as_string(bytes(value) if isinstance(value, bytearray) else value)


def _document(text: Any, title: Any, date: Any, vector: Any) -> Document:
    try:
        return Document(None, _text(text) or "", _text(title), date, embedding=vector)
    except InputError as error:
        return Document(embedding=vector).failed(error)


def batches_of(
    records: Iterable[Any], tokenizer: Tokenizer, *, embedder: Embedder, dated: bool = False
) -> BatchTokenizer:
    """Records of text, title, date and embedding, cut on the cores that the task was given."""
    task = TaskContext.get()
    assert task
    # One partition's share of bad records says little; the driver judges the whole.
    return BatchTokenizer(
        (_document(*record) for record in records),
        tokenizer,
        whole_cores(task.cpus()),
        max_errors=np.inf,
        dated=dated,
        embedder=embedder,
    )


def whole_cores(cpus: Any) -> int:
    """`spark.task.cpus` may be a fraction."""
    return max(int(float(cpus or 1)), 1)
