"""What is noted of each document as it is read, for its row in the table."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from kcm.base.encoding import json_bytes
from kcm.corpus.dates import UNDATED, days_of
from kcm.corpus.document import Documents
from kcm.corpus.fields import field_values, is_missing
from kcm.documents.table import Index
from kcm.kernels.keys import combine, string_key, string_keys
from kcm.kernels.strings import Strings
from kcm.text.batches import OPENING_CHARACTERS
from kcm.text.cleaning import clean

TITLE_CHARACTERS = 200
# About 25 Han characters or a dozen English words: enough to recognise a text by.
OPENING_BYTES = 80


def _opening(text: str) -> str:
    text = " ".join(text.split())
    if text.isascii() and len(text) <= OPENING_BYTES:
        return text
    opening = text.encode(errors="replace")[:OPENING_BYTES].decode(errors="ignore")
    if len(opening) == len(text):
        return opening
    if opening[-1].isascii() and " " in opening[-20:]:
        opening = opening.rpartition(" ")[0]
    return opening + "…"


def _captions(documents: Documents) -> list[str]:
    """Each one's title, or else its opening words."""
    titles = [" ".join(t[:TITLE_CHARACTERS].split()) if t else "" for t in documents.title]
    starts = [
        "" if title else text[:OPENING_CHARACTERS]
        for title, text in zip(titles, documents.text, strict=True)
    ]
    texts = clean([start if isinstance(start, str) else " ".join(start) for start in starts])
    return [title or _opening(text) for title, text in zip(titles, texts, strict=True)]


def _stored(value: Any) -> str:
    missing = is_missing(value) or (isinstance(value, str) and not value)
    return "" if missing else json_bytes(value).decode()


def _names(documents: Documents, id_keys: np.ndarray, from_file: np.ndarray) -> np.ndarray:
    """Another folder's index.html is another page, though the two have the same id."""
    names, files = id_keys.copy(), np.flatnonzero(from_file).tolist()
    names[files] = string_keys(f"{documents.folder[n]}/{documents.id[n]}" for n in files)
    return names * np.array(documents.stable_id, bool)


def _columns(documents: Documents) -> list[str | None]:
    """A crawler's URL is in no column, and names one page however much that changes."""
    each = zip(documents.origin, documents.id, documents.url, documents.fields, strict=True)
    return [
        None if origin and id == url and not fields else (origin or "").rpartition(":")[0]
        for origin, id, url, fields in each
    ]


def _keys_of_few(strings: list[str | None]) -> np.ndarray:
    """The keys of strings that are mostly the same, with 0 for None."""
    keys = {string: 0 if string is None else string_key(string) for string in set(strings)}
    return np.fromiter(map(keys.get, strings), np.uint64)


@dataclass(frozen=True, eq=False)
class Records:
    """Documents that have been read, and not yet looked up in a table."""

    index: Index
    digests: np.ndarray  # uint64: of each title and text
    names: np.ndarray  # uint64: a hash of its own id; 0 if kcm made the id up
    scopes: np.ndarray  # uint64: a hash of the sheet or feed that its id is local to, or 0
    columns: np.ndarray  # uint64: a hash of the file that its id is from; 0 if that needs no check
    # What identifies it without an id: its digest, with any date, stored fields and file's path.
    content_keys: np.ndarray  # uint64
    from_file: np.ndarray  # bool: whether it is a whole file
    readable: np.ndarray  # bool

    @classmethod
    def of(
        cls,
        documents: Documents,
        digests: np.ndarray,
        *,
        fields: Sequence[str],
        titles: bool,
    ) -> "Records":
        """Note some documents, with the named `fields`, and with their `titles` if asked."""
        values = {name: list(map(_stored, field_values(documents, name))) for name in fields}
        index = Index.unplaced(
            ids=list(map(str, documents.id)),
            titles=Strings.of(_captions(documents)) if titles else Strings.empty(len(documents)),
            urls=Strings.of([url or "" for url in documents.url]),
            dates=days_of(documents.date),
            fields={name: Strings.of(column) for name, column in values.items()},
        )
        from_file = np.array(list(map(bool, documents.folder)), bool)
        keys = np.where(from_file, combine(digests, index.id_keys), digests)
        keys = np.where(index.dates == UNDATED, keys, combine(keys, index.dates.astype(np.uint64)))
        for name in sorted(fields):
            present = index.fields[name].lengths > 0
            keys = np.where(present, combine(keys, string_keys(values[name])), keys)
        return cls(
            index,
            digests,
            _names(documents, index.id_keys, from_file),
            _keys_of_few([scope or None for scope in documents.scope]),
            _keys_of_few(_columns(documents)),
            keys,
            from_file,
            np.array([error is None for error in documents.error], bool),
        )

    @classmethod
    def join(cls, parts: Sequence["Records"]) -> "Records":
        indexes, *columns = zip(*(vars(part).values() for part in parts), strict=True)
        return cls(Index.join(indexes), *map(np.concatenate, columns))
