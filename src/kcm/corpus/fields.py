"""Find the text, title, id, URL and date among a record's fields."""

import math
import unicodedata
from collections.abc import Iterable, Iterator, Mapping
from itertools import chain, islice
from textwrap import shorten
from typing import Any, NamedTuple

from kcm.corpus.document import Document
from kcm.errors import InputError

USUAL = {
    "text": ("text", "content", "body", "正文", "内容", "內容", "文本", "內文"),
    "title": ("title", "标题", "標題", "headline"),
    "id": ("id", "_id", "doc_id", "编号", "編號"),
    "url": ("url", "link", "链接", "网址", "連結", "網址"),
    "date": ("date", "日期", "发布日期", "发布时间", "發布時間", "published", "timestamp"),
    "embedding": ("embedding",),
}
# Fields that every document has, even a page.
ATTRIBUTES = ("title", "url", "date")
# Records looked at before the fields are chosen.
_PREVIEW = 100

# A record's place in its file, and its fields or the reason that it has none.
Row = tuple[int, Mapping[str, Any] | str]


class FieldError(InputError):
    """A file's fields do not say which is the text."""


def plain(name: object) -> str:
    return unicodedata.normalize("NFKC", str(name)).strip().casefold()


class Names(NamedTuple):
    """The field for each role. In options, None asks for the usual name."""

    text: str | None = None
    title: str | None = None
    id: str | None = None
    url: str | None = None
    date: str | None = None
    embedding: str | None = None

    def wanted(self, role: str) -> tuple[str, ...]:
        given = getattr(self, role)
        return USUAL[role] if given is None else (plain(given),)

    def resolve(self, fields: Iterable[str]) -> "Names":
        """The roles' fields, as a file spells them."""
        fields = list(fields)
        listing = "the fields are " + shorten(", ".join(map(repr, fields)), 500, placeholder=" ...")
        taken = {plain(name) for name in self if name is not None}
        found: dict[str, str | None] = {}
        for role, given in self._asdict().items():
            names = [name for name in self.wanted(role) if given or name not in taken]
            matches = [field for name in names for field in fields if plain(field) == name]
            if given is not None and not matches:
                raise FieldError(f"no field is named {given!r}: {listing}")
            if role == "text" and given is None and len(set(map(plain, matches))) > 1:
                raise FieldError(
                    f"the text field is ambiguous: {listing}; choose with --text-field"
                )
            found[role] = given if given in matches else next(iter(matches), None)
        if found["text"] is None:
            others = [field for field in fields if field not in found.values() and plain(field)]
            if len(others) > 1 or not (others or found["title"]):
                raise FieldError(f"no text field was found: {listing}; name it with --text-field")
            found["text"] = next(iter(others), None)
        return Names(**found)


def is_missing(value: Any) -> bool:
    """None, NaN, and pandas' NA and NaT."""
    return (
        value is None
        or (isinstance(value, float) and math.isnan(value))
        or type(value).__name__ in ("NAType", "NaTType")
    )


def as_string(value: Any) -> str | None:
    if isinstance(value, str):
        return value
    if isinstance(value, list) and all(isinstance(item, str) for item in value):
        return "\n".join(value)
    if isinstance(value, dict | list | bytes):
        raise InputError(f"a text must be a string, not a {type(value).__name__}")
    if isinstance(value, float) and value.is_integer():
        return str(int(value))
    return None if is_missing(value) else str(value)


def _document(record: Mapping[str, Any], names: Names, origin: str) -> Document:
    values = [record.get(name) if name is not None else None for name in names]
    if any(name is not None and name not in record for name in names):
        # This record spells a name differently, or lacks the field.
        folded = {plain(name): value for name, value in record.items()}
        values = [folded.get(plain(name)) if name is not None else None for name in names]
        if not {plain(name) for name in names[:2] if name is not None} & folded.keys():
            raise InputError(f"it has no field {names.text or names.title!r}")
    text, title, identifier, url, date, embedding = values
    if isinstance(identifier, dict | list):
        identifier = str(identifier)
    url = url.strip() or None if isinstance(url, str) else None
    identifier = (as_string(identifier) or "").strip() or url
    return Document(
        identifier or origin,
        as_string(text) or "",
        as_string(title) or None,
        None if is_missing(date) or date == "" else date,
        url,
        record,
        embedding=embedding,
        origin=origin,
        stable_id=identifier is not None,
    )


def _extended(names: Names, row: Mapping[str, Any]) -> Names:
    free = {plain(field): field for field in row if field not in names}
    late = {
        role: next((free[n] for n in USUAL[role] if n in free), None) for role in Names._fields[1:]
    }
    return names._replace(
        **{role: field for role, field in late.items() if getattr(names, role) is None}
    )


def documents(rows: Iterable[Row], wanted: Names, source: str) -> Iterator[Document]:
    rows = iter(rows)
    preview = list(islice(rows, _PREVIEW))
    fields = dict.fromkeys(name for _, row in preview if not isinstance(row, str) for name in row)
    names = wanted.resolve(fields) if fields else None
    for place, row in chain(preview, rows):
        origin = f"{source}:{place}" if source else str(place)
        if isinstance(row, str):
            yield Document.unreadable(origin, row)
            continue
        try:
            names = names or wanted.resolve(row)
            if row.keys() - fields.keys():  # a title, id, URL or date may first appear late
                fields |= dict.fromkeys(row)
                names = _extended(names, row)
            yield _document(row, names, origin)
        except InputError as error:
            known = {plain(name): value for name, value in row.items()}.get(
                plain(names and names.id)
            )
            identifier = origin if is_missing(known) else str(known)
            yield Document(identifier, fields=row, error=str(error), origin=origin)


def field_value(document: Document, name: str) -> Any:
    """A field of a document's record, in any letter case; None if it has none."""
    if name in document.fields:
        return document.fields[name]
    own = getattr(document, name) if name in ATTRIBUTES else None
    return next(
        (value for field, value in document.fields.items() if plain(field) == plain(name)), own
    )


def check_present(wanted: Iterable[str], present: Iterable[str], purpose: str) -> None:
    """Refuse a field's name that the input lacks, which is most likely a slip."""
    present = list(dict.fromkeys([*present, *ATTRIBUTES]))
    if missing := [name for name in wanted if plain(name) not in map(plain, present)]:
        listing = ", ".join(map(repr, present))
        raise InputError(f"no field named {missing[0]!r} to {purpose}: the fields are {listing}")
