"""Find the text, title, id, URL and date among a record's fields."""

import html
import logging
import math
import re
import unicodedata
from collections.abc import Iterable, Iterator, Mapping
from itertools import chain, islice
from textwrap import shorten
from typing import Any, NamedTuple

from kcm.corpus.document import Document
from kcm.corpus.nested import flattened
from kcm.errors import InputError

logger = logging.getLogger("kcm")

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
# A text that only speaks of <div> has none of these.
_MARKUP = re.compile(
    r"</(?:p|div|span|a|li|td|h[1-6]|strong|em|b|i|font|section|html)>|<br\s*/?>|<img\s",
    re.IGNORECASE,
)

# A record's place in its file, and its fields or the reason that it has none.
Row = tuple[int | str, Mapping[str, Any] | str]


class FieldError(InputError):
    """A file's fields do not say which is the text."""


class LackingFieldError(InputError):
    """Records have a text, but lack a field that their map was built with."""


def plain(name: object) -> str:
    return unicodedata.normalize("NFKC", str(name)).strip().casefold()


def _matches(fields: list[str], names: list[str], parent: str | None) -> list[str]:
    """The fields of these names, or else the outermost inner ones.

    Args:
        parent: What inner ones must lie in: "" for anything, and None for nothing.
    """
    outer = [field for name in names for field in fields if plain(field) == name]
    parts = {field: plain(field).rpartition(".") for field in fields if parent is not None}
    inner = [
        field
        for name in names
        for field, (above, _, last) in parts.items()
        if above and last == name and parent in ("", above)
    ]
    depth = min((field.count(".") for field in inner), default=0)
    inner = [field for field in inner if field.count(".") == depth]
    # {"content": {"body": ...}} only holds the text.
    outer = [field for field in outer if not any(other.startswith(f"{field}.") for other in inner)]
    return outer or inner


class Names(NamedTuple):
    """The field for each role. In options, None asks for the usual name, and "" for no field."""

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
        """The roles' fields, as a file spells them. Inner fields have dotted names."""
        fields = list(fields)
        listing = "the fields are " + shorten(", ".join(map(repr, fields)), 500, placeholder=" ...")
        taken = {plain(name) for name in self if name is not None}
        parent = ""  # the text comes first and may lie anywhere; the other roles lie beside it
        found: dict[str, str | None] = {}
        for role, given in self._asdict().items():
            names = [name for name in self.wanted(role) if given or name not in taken]
            matches = _matches(fields, names, None if given else parent) if given != "" else []
            if given and not matches:
                raise FieldError(f"no field is named {given!r}: {listing}")
            if role == "text" and given is None and len(set(map(plain, matches))) > 1:
                raise FieldError(
                    f"the text field is ambiguous: {listing}; choose with --text-field"
                )
            found[role] = given if given in matches else next(iter(matches), None)
            parent = plain(found["text"] or "").rpartition(".")[0] or "."
        if found["text"] is None and self.text != "":
            others = [field for field in fields if field not in found.values() and plain(field)]
            if len(others) > 1 or not (others or found["title"]):
                raise FieldError(
                    f"no text field was found: {listing}; name it with --text-field, or add a "
                    "header if that is missing"
                )
            found["text"] = next(iter(others), None)
        return Names(**found)


class Remembered(NamedTuple):
    """The fields that a map was built with. They serve wherever a run names no other."""

    names: Names = Names()
    # Whether the records are to be indexed, which without their ids or dates would do harm.
    indexing: bool = False

    def resolve(self, given: Names, fields: Iterable[str]) -> Names:
        """`Names.resolve`. A usual name stands in for a remembered one that the fields lack."""
        fields = list(fields)
        open_roles = {
            role: name
            for role, name in self.names._asdict().items()
            if name is not None and getattr(given, role) is None
        }
        present = {
            role: name
            for role, name in open_roles.items()
            if not name or _matches(fields, [plain(name)], None)
        }
        found = given._replace(**present).resolve(fields)
        for role, name in open_roles.items():
            if role in present or plain(getattr(found, role)).rpartition(".")[2] in USUAL[role]:
                continue
            lack = f"the map was built with the {role} field {name!r}, which these records lack"
            if self.indexing and role in ("text", "id", "date"):
                raise (FieldError if role == "text" else LackingFieldError)(
                    f'{lack}: name theirs with --{role}-field ({role}_field), or give that as "" '
                    "if they have none"
                )
            if role != "date":
                logger.warning(lack)
        return found

    def under(self, given: Names) -> Names:
        """The names that are given, and else the remembered ones."""
        return Names(*(a if a is not None else b for a, b in zip(given, self.names, strict=True)))


def is_missing(value: Any) -> bool:
    """None, NaN, and pandas' NA and NaT."""
    return type(value) is not str and (
        value is None
        or (isinstance(value, float) and math.isnan(value))
        or type(value).__name__ in ("NAType", "NaTType")
    )


def as_string(value: Any) -> str | None:
    if isinstance(value, str):
        return value
    if isinstance(value, list) and all(isinstance(item, str) for item in value):
        return "\n".join(value)
    if isinstance(value, bytes):
        try:
            return value.decode()
        except UnicodeDecodeError:
            raise InputError("a text is in bytes that are not UTF-8") from None
    if isinstance(value, dict | list):
        raise InputError(f"a text must be a string, not a {type(value).__name__}")
    if isinstance(value, float) and value.is_integer():
        return str(int(value))
    return None if is_missing(value) else str(value)


def without_markup(text: str) -> str:
    """A field's text, if it holds HTML."""
    if "<" not in text or not _MARKUP.search(text):
        return text
    from kcm.corpus.main_text import plain_text

    return plain_text(text)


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


def _document(record: Mapping[str, Any], names: Names, origin: str, scope: str | None) -> Document:
    # This runs for every record, so a string or an absent value costs no call.
    text, title, identifier, url, date, embedding = [
        name if name is None else record[name] if name in record else _value(record, name)
        for name in names
    ]
    if title is not None:
        title = without_markup(as_string(title) or "")
        if "&" in title and "title.rendered" in record:  # WordPress escapes its titles
            title = html.unescape(title)
    if url is not None:
        url = (as_string(url) or "").strip() if isinstance(url, str | bytes) else None
    if date is not None:
        date = as_string(date) if isinstance(date, bytes) else date
        date = None if is_missing(date) or date == "" else date
    identifier = (identifier if type(identifier) is str else _identifier(identifier)).strip() or url
    return Document(
        identifier or origin,
        without_markup(text if type(text) is str else as_string(text) or ""),
        title or None,
        date,
        url or None,
        record,
        embedding=embedding,
        origin=origin,
        stable_id=bool(identifier),
        scope=scope,
    )


def _extended(names: Names, row: Mapping[str, Any], wanted: Names) -> Names:
    free = {plain(field): field for field in row if field not in names}
    late = {
        role: next((free[name] for name in wanted.wanted(role) if name in free), None)
        for role in Names._fields[1:]
        if getattr(names, role) is None
    }
    return names._replace(**late)


def _fields_of(rows: list[Row], wanted: Names) -> dict[str, None]:
    """The fields of a file's first rows. Usual names for the text that take turns count as one."""
    records = [row for _, row in rows if not isinstance(row, str)]
    fields = dict.fromkeys(name for row in records for name in row)
    texts = [name for name in fields if plain(name) in USUAL["text"]]
    if (
        wanted.text is None
        and len(texts) > 1
        and all(sum(name in row for name in texts) < 2 for row in records)
    ):
        return {name: None for name in fields if name not in texts[1:]}
    return fields


def documents(
    rows: Iterable[Row],
    wanted: Names,
    source: str,
    *,
    remembered: Remembered | None = None,
    scope: str | None = None,
) -> Iterator[Document]:
    """A document for each row of a `source`, whose ids may be local to a `scope`."""
    rows = ((place, row if isinstance(row, str) else flattened(row)) for place, row in rows)
    preview = list(islice(rows, _PREVIEW))
    remembered = remembered or Remembered()
    fields = _fields_of(preview, remembered.under(wanted))
    names = remembered.resolve(wanted, fields) if fields else None
    beside_text = {
        name
        for _, row in preview
        if names and not isinstance(row, str) and (names.text is None or names.text in row)
        for name in row
    }
    for place, row in chain(preview, rows):
        origin = f"{source}:{place}" if source else str(place)
        if isinstance(row, str):
            yield Document.unreadable(origin, row)
            continue
        try:
            names = names or remembered.resolve(wanted, row)
            if not row.keys() <= fields.keys():  # a title, id, URL or date may first appear late
                fields |= dict.fromkeys(row)
                names = _extended(names, row, remembered.under(wanted))
            has_text = names.text is not None and not is_missing(row.get(names.text))
            if has_text:
                beside_text.update(row)
            own_names = names if has_text else _text_field(row, names, beside_text)
            yield _document(row, own_names, origin, scope)
        except InputError as error:
            known = _value(row, names.id if names else None)
            identifier = origin if is_missing(known) else str(known)
            yield Document(identifier, fields=row, error=str(error), origin=origin)


def field_value(document: Document, name: str) -> Any:
    """A field of a document's record, in any letter case; None if it has none."""
    if name in document.fields:
        return document.fields[name]
    own = getattr(document, name) if name in ATTRIBUTES else None
    return next(
        (document.fields[field] for field in document.fields if plain(field) == plain(name)), own
    )


def check_present(wanted: Iterable[str], present: Iterable[str], purpose: str) -> None:
    """Refuse a field's name that the input lacks, which is most likely a slip."""
    present = list(dict.fromkeys([*present, *ATTRIBUTES]))
    if missing := [name for name in wanted if plain(name) not in map(plain, present)]:
        listing = ", ".join(map(repr, present))
        raise InputError(f"no field named {missing[0]!r} to {purpose}: the fields are {listing}")
