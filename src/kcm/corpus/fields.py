"""Find the text, title, id, URL and date among a record's fields."""

import logging
import math
import re
import unicodedata
from collections.abc import Iterable, Mapping
from itertools import chain
from textwrap import shorten
from typing import Any, NamedTuple

from kcm.corpus.document import Documents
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


def field_values(documents: Documents, name: str) -> list[Any]:
    """A field of each document's record, in any letter case; None where it has none."""
    fields = dict.fromkeys(chain.from_iterable(documents.fields))
    spellings = sorted((f for f in fields if plain(f) == plain(name)), key=lambda f: f == name)
    values = getattr(documents, name) if name in ATTRIBUTES else [None] * len(documents)
    for field in spellings:
        values = [r.get(field, value) for r, value in zip(documents.fields, values, strict=True)]
    return values


def check_present(wanted: Iterable[str], present: Iterable[str], purpose: str) -> None:
    """Refuse a field's name that the input lacks, which is most likely a slip."""
    present = list(dict.fromkeys([*present, *ATTRIBUTES]))
    if missing := [name for name in wanted if plain(name) not in map(plain, present)]:
        listing = ", ".join(map(repr, present))
        raise InputError(f"no field named {missing[0]!r} to {purpose}: the fields are {listing}")
