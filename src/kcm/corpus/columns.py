"""Documents from what is already in memory: lists, pandas, Polars and Arrow."""

import os
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import replace
from itertools import chain
from typing import Any

from kcm.corpus import conversion, fields
from kcm.corpus.document import MOST_BYTES, TOO_LARGE, Document, Documents, slices
from kcm.errors import InputError

_SLICE = 1024


def _items(data: Any) -> Iterable[Any]:
    """A column's values or a table's rows, as Python objects."""
    if hasattr(data, "to_pylist"):  # Arrow
        starts = range(0, len(data), _SLICE)
        return (item for start in starts for item in data.slice(start, _SLICE).to_pylist())
    if hasattr(data, "iter_rows"):  # a Polars frame
        return data.iter_rows(named=True)
    if hasattr(data, "itertuples"):  # a pandas frame
        names = list(map(str, data.columns))
        return (dict(zip(names, row, strict=True)) for row in data.itertuples(False, None))
    if isinstance(data, str | bytes | os.PathLike | Mapping) or not isinstance(data, Iterable):
        raise InputError(
            f"expected an iterable of documents, not a {type(data).__name__}: "
            "put one text in a list, and open a path with kcm.read"
        )
    return data


def _document(item: Any, position: int) -> Document:
    if isinstance(item, Document):
        if not (isinstance(item.text, str) and isinstance(item.title, str | None)):
            item = replace(
                item, text=_text(item.text, position), title=fields.as_string(item.title)
            )
        if not isinstance(item.url, str | None):
            item = replace(item, url=fields.as_string(item.url))
        if isinstance(item.id, str) and item.id.strip():
            return item
        given = "" if fields.is_missing(item.id) else str(item.id).strip()
        identifier = given or (item.url or "").strip()
        return replace(item, id=identifier or str(position), stable_id=bool(identifier))
    return Document(str(position), _text(item, position), stable_id=False)


def _text(item: Any, position: int) -> str | list[str]:
    if isinstance(item, str):
        return str(item)
    if fields.is_missing(item):
        return ""
    if isinstance(item, Iterable) and not isinstance(item, bytes | Mapping):
        tokens = sorted(item, key=str) if isinstance(item, set | frozenset) else list(item)
        if all(isinstance(token, str | None) for token in tokens):
            return [token for token in tokens if token is not None]
    raise InputError(
        f"document {position} is a {type(item).__name__}, not a str, a Document or a list of tokens"
    )


def _of_items(items: Iterator[Any], first: int) -> Iterator[Documents]:
    for some in slices(items):
        positions = range(first, first := first + len(some))
        if set(map(type, some)) == {str}:
            ids = list(map(str, positions))
            yield Documents.with_columns(id=ids, text=some, stable_id=[False] * len(some))
        else:
            yield Documents.of(list(map(_document, some, positions)))


def documents(
    data: Any, first: int = 0, remembered: fields.Remembered | None = None
) -> Iterator[Documents]:
    """One document an item. Those without an id are numbered from `first`."""
    return _documents(iter(_items(data)), first, remembered)


def _documents(
    items: Iterator[Any], first: int, remembered: fields.Remembered | None
) -> Iterator[Documents]:
    for head in items:
        if isinstance(head, Mapping):
            numbered = enumerate(chain([head], items), first)
            rows = ((n, row if isinstance(row, Mapping) else "not a record") for n, row in numbered)
            found = conversion.documents(rows, fields.Names(), "", remembered=remembered)
        else:
            found = _of_items(chain([head], items), first)
        for some in found:
            for n in [n for n, text in enumerate(some.text) if len(text) > MOST_BYTES]:
                some[n] = some[n].failed(TOO_LARGE)
            yield some
