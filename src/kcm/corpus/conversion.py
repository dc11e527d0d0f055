"""Turn rows of fields into documents, a slice at a time."""

import html
from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import chain, groupby
from typing import Any

from kcm.corpus.document import Document, Documents, slices
from kcm.corpus.fields import (
    USUAL,
    Names,
    Remembered,
    Row,
    as_string,
    is_missing,
    plain,
    without_markup,
)
from kcm.corpus.nested import flattened
from kcm.errors import InputError


def _text_field(record: Mapping[str, Any], names: Names, beside_text: set[str]) -> Names:
    """The names for a record without its text field, which may have been renamed part-way.

    Args:
        beside_text: The fields of the records that had it.
    """
    new = [field for field in record if field not in beside_text and field not in names]
    usual = [field for field in new if plain(field) in USUAL["text"] and record[field]]
    if len(usual) == 1:
        return names._replace(text=usual[0])
    folded = set(map(plain, record))
    if plain(names.text) in folded:
        return names
    others = [field for field in new if isinstance(record[field], str) and len(record[field]) > 10]
    if names.text and others:
        raise InputError(f"it has no field {names.text!r}, but {others[0]!r}: was that renamed?")
    if not {plain(name) for name in names[:2] if name is not None} & folded:
        raise InputError(f"it has no field {names.text or names.title!r}")
    return names


def _value(record: Mapping[str, Any], name: str | None) -> Any:
    """A field in any letter case, or None."""
    if name is None:
        return None
    if name in record:
        return record[name]
    return next((record[field] for field in record if plain(field) == plain(name)), None)


def _identifier(value: Any) -> str:
    if isinstance(value, dict | list):
        return str(value)
    if isinstance(value, bytes):
        readable = value.isascii() and value.decode().isprintable()
        return value.decode() if readable else value.hex()
    return as_string(value) or ""


def _title(value: Any, record: Mapping[str, Any]) -> str | None:
    title = without_markup(as_string(value) or "")
    is_escaped = "&" in title and "title.rendered" in record  # as WordPress does
    return (html.unescape(title) if is_escaped else title) or None


def _url(value: Any) -> str | None:
    return ((as_string(value) or "").strip() or None) if isinstance(value, str | bytes) else None


def _date(value: Any) -> Any:
    value = as_string(value) if isinstance(value, bytes) else value
    return None if is_missing(value) or value == "" else value


def _column(records: Sequence[Mapping[str, Any]], name: str | None) -> list[Any]:
    if name is None:
        return [None] * len(records)
    return [record[name] if name in record else _value(record, name) for record in records]


def _documents(
    records: list[Mapping[str, Any]], names: Names, origins: list[str], scope: str | None
) -> Documents:
    """A string or an absent value costs no call here, since this runs for every record."""
    texts, titles, ids, urls, dates, embeddings = (_column(records, name) for name in names)
    texts = [text if type(text) is str else as_string(text) or "" for text in texts]
    urls = [None if url is None else _url(url) for url in urls]
    ids = [
        ("" if id is None else id if type(id) is str else _identifier(id)).strip() or url
        for id, url in zip(ids, urls, strict=True)
    ]
    return Documents.with_columns(
        id=[id or origin for id, origin in zip(ids, origins, strict=True)],
        text=[without_markup(text) if "<" in text else text for text in texts],
        title=titles if names.title is None else list(map(_title, titles, records)),
        date=[None if date is None else _date(date) for date in dates],
        url=urls,
        fields=records,
        embedding=embeddings,
        origin=origins,
        stable_id=list(map(bool, ids)),
        scope=[scope] * len(records),
    )


def _failed(
    record: Mapping[str, Any], names: Names | None, origin: str, error: object
) -> Documents:
    known = _value(record, names.id if names else None)
    identifier = origin if is_missing(known) else str(known)
    return Documents.of([Document(identifier, fields=record, error=str(error), origin=origin)])


def _converted(
    records: list[Mapping[str, Any]], names: Names, origins: list[str], scope: str | None
) -> Iterator[Documents]:
    """`_documents`, where a record with a bad value fails alone."""
    try:
        yield _documents(records, names, origins, scope)
    except InputError as error:
        if len(records) == 1:
            yield _failed(records[0], names, origins[0], error)
            return
        for record, origin in zip(records, origins, strict=True):
            yield from _converted([record], names, [origin], scope)


def _extended(names: Names, row: Mapping[str, Any], wanted: Names) -> Names:
    free = {plain(field): field for field in row if field not in names}
    late = {
        role: next((free[name] for name in wanted.wanted(role) if name in free), None)
        for role in Names._fields[1:]
        if getattr(names, role) is None
    }
    return names._replace(**late)


def _fields_of(records: list[Mapping[str, Any]], wanted: Names) -> dict[str, None]:
    """The fields of a file's first rows. Usual names for the text that take turns count as one."""
    fields = dict.fromkeys(name for row in records for name in row)
    texts = [name for name in fields if plain(name) in USUAL["text"]]
    if (
        wanted.text is None
        and len(texts) > 1
        and all(sum(name in row for name in texts) < 2 for row in records)
    ):
        return {name: None for name in fields if name not in texts[1:]}
    return fields


class _Roles:
    """Follows which field has which role, from a file's first records to its last."""

    def __init__(
        self, first: list[Mapping[str, Any]], wanted: Names, remembered: Remembered
    ) -> None:
        self._wanted, self._remembered = wanted, remembered
        self._fields = _fields_of(first, remembered.under(wanted))
        self.names = names = remembered.resolve(wanted, self._fields) if self._fields else None
        self._beside_text = {
            name
            for record in first
            if names and (names.text is None or names.text in record)
            for name in record
        }

    def are_as_usual(self, records: list[Any]) -> bool:
        """Whether they all have a text and no new field, so that `of` would give `names`."""
        return (
            self.names is not None
            and set(map(type, records)) == {dict}
            and self._beside_text.issuperset(chain.from_iterable(records))
            and {type(record.get(self.names.text)) for record in records} == {str}
        )

    def of(self, record: Mapping[str, Any] | str) -> Names | InputError:
        """The roles in the next record, or the reason that it has none."""
        if isinstance(record, str):
            return InputError(record)
        try:
            self.names = self.names or self._remembered.resolve(self._wanted, record)
            if not record.keys() <= self._fields.keys():  # a title or an id may first appear late
                self._fields |= dict.fromkeys(record)
                self.names = _extended(self.names, record, self._remembered.under(self._wanted))
            if self.names.text is None or is_missing(record.get(self.names.text)):
                return _text_field(record, self.names, self._beside_text)
        except InputError as error:
            return error
        self._beside_text.update(record)
        return self.names


def documents(
    rows: Iterable[Row],
    wanted: Names,
    source: str,
    *,
    remembered: Remembered | None = None,
    scope: str | None = None,
) -> Iterator[Documents]:
    """A document for each row of a `source`, whose ids may be local to a `scope`."""
    roles, prefix = None, source and f"{source}:"
    for some in slices(rows):
        origins = [f"{prefix}{place}" for place, _ in some]
        records = flattened([record for _, record in some])
        if roles is None:
            first = [record for record in records if not isinstance(record, str)]
            roles = _Roles(first, wanted, remembered or Remembered())
        each = [roles.names] * len(some) if roles.are_as_usual(records) else map(roles.of, records)
        stop = 0
        for names, group in groupby(each):
            start, stop = stop, stop + len(list(group))
            if isinstance(names, Names):
                yield from _converted(records[start:stop], names, origins[start:stop], scope)
            elif isinstance(records[start], str):
                yield Documents.of([Document.unreadable(origins[start], names)])
            else:
                yield _failed(records[start], roles.names, origins[start], names)
