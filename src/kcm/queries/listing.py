"""List a map's documents, and choose them by topic, date and field."""

import json
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np

from kcm.base.checks import check_int
from kcm.corpus.dates import UNDATED, day_of, iso
from kcm.corpus.fields import as_string, is_missing, plain
from kcm.errors import InputError
from kcm.kernels.keys import factorize
from kcm.kernels.strings import Strings
from kcm.maps.state import State
from kcm.maps.subtopics import FIRST_ID

COLUMNS = {
    "id": str,
    "title": str,
    "url": str,
    "date": str,
    "topic": int,
    "subtopic": int,
    "score": float,
    "topic_name": str,
}
_ROWS_PER_PAGE = 2000
_TERMS_SHOWN = 6


def _decoded(stored: str) -> Any:
    try:
        return json.loads(stored) if stored else None
    except ValueError:
        return stored


def _texts(value: Any) -> set[str | None]:
    """A value, or each of a list of them, in the form in which `where` compares them."""
    if isinstance(value, list | tuple | set | frozenset):
        return {text for item in value for text in _texts(item)}
    if is_missing(value) or value == "":
        return {None}
    return {plain(value if isinstance(value, dict | bytes) else as_string(value))}


def label_of(value: Any) -> str | None:
    """A field's value as the text under which it is counted."""
    if is_missing(value) or value == "":
        return None
    return value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)


def distinct_values(values: Strings) -> tuple[np.ndarray, list[Any]]:
    """The number of each row's value, and the values."""
    numbers, firsts = factorize(values.hashes(np.arange(values.size)))
    return numbers, list(map(_decoded, values.get(firsts)))


def _matching(values: Strings, wanted: Any) -> np.ndarray:
    """A mask of the rows whose value, or one of whose list of values, is among those wanted."""
    numbers, distinct = distinct_values(values)
    texts = _texts(wanted)
    return np.array([bool(_texts(value) & texts) for value in distinct], bool)[numbers]


def stored_field(fields: Mapping[str, Strings], name: str, *, also: str = "") -> Strings:
    """The values of a stored field, whose name may be in any letter case. `also` would do too."""
    for stored, values in fields.items():
        if plain(stored) == plain(name):
            return values
    listing = f"only {', '.join(map(repr, fields))}" if fields else "no fields"
    raise InputError(
        f"the map stores {listing}, and not {name!r}: name it with --fields (fields=)"
        + (also and f", or use {also}")
    )


def passing(
    days: np.ndarray, fields: Mapping[str, Strings], *, since: Any, until: Any, where: Any
) -> np.ndarray:
    """A mask of the rows with these days and fields that pass the filters."""
    mask = np.ones(len(days), bool)
    if since is not None or until is not None:
        mask &= days > (UNDATED if since is None else day_of(since) - 1)
    if until is not None:
        mask &= days <= day_of(until)
    if not isinstance(where, Mapping | None):
        raise InputError('where takes fields and their values, as {"source": "AP"}')
    for name, wanted in (where or {}).items():
        mask &= _matching(stored_field(fields, name), wanted)
    return mask


def selected(
    state: State, *, topic: Any = None, since: Any = None, until: Any = None, where: Any = None
) -> np.ndarray:
    """A mask of the index's rows that pass every filter given."""
    index = state.index
    mask = index.listed.copy()
    if topic is not None:
        current = -1 if check_int("topic", topic, -1) == -1 else state.living_topic(topic)
        ids = index.subtopics if current >= FIRST_ID else state.topics.of(index.neurons)
        mask &= ids == current
    if since is not None or until is not None:
        undated = np.flatnonzero(index.dates == UNDATED)
        index.check_has_words("a filter by date", undated, lack="dates")
    return mask & passing(index.dates, index.fields, since=since, until=until, where=where)


def changed(state: State, revision: Any) -> np.ndarray:
    """A mask of the index's rows that were added or changed after a revision."""
    latest = state.history.revision
    if check_int("changed_since", revision, 0) > latest:
        raise InputError(
            f"the map is at revision {latest}, so revision {revision} is another map's or a later "
            "copy's: read all its documents again, from revision 0"
        )
    return state.index.revisions > revision


def field_column(name: str) -> str:
    """A stored field never hides another column of the same name."""
    return f"input_{name}" if name in (*COLUMNS, "neuron", "terms") else name


def _described(state: State, rows: np.ndarray) -> Iterator[dict[str, Any]]:
    index = state.index
    columns: dict[str, list[Any]] = {
        "id": index.ids.get(rows),
        "title": [title or None for title in index.titles.get(rows)],
        "url": [url or None for url in index.urls.get(rows)],
        "date": [None if day == UNDATED else iso(day) for day in index.dates[rows].tolist()],
        "topic": state.topics.of(index.neurons[rows]).tolist(),
        "subtopic": index.subtopics[rows].tolist(),
        "score": index.fits[rows].astype(np.float64).round(4).tolist(),
    }
    columns["topic_name"] = list(map(state.topic_names.get, columns["topic"]))
    for name, values in index.fields.items():
        columns[field_column(name)] = list(map(_decoded, values.get(rows)))
    return (dict(zip(columns, row, strict=True)) for row in zip(*columns.values(), strict=True))


def documents(state: State, mask: np.ndarray) -> Iterator[dict[str, Any]]:
    """A dict for each of the rows under a mask, in the order in which they entered the map."""
    rows = np.flatnonzero(mask)
    for start in range(0, len(rows), _ROWS_PER_PAGE):
        yield from _described(state, rows[start : start + _ROWS_PER_PAGE])


def heaviest_terms(state: State, row: int) -> list[str]:
    """A few of a document's terms, by tf-idf."""
    terms = state.index.query(row, state.vocabulary).top_terms
    return state.vocabulary.spellings.get(terms.indices[:_TERMS_SHOWN])


def lookup(state: State, ids: Sequence[object]) -> list[dict[str, Any]]:
    """What `documents` says of some ids, without the score, and with their neurons and terms."""
    rows = state.index.rows_of(ids)
    return [
        {name: value for name, value in described.items() if name != "score"}
        | {"neuron": int(state.index.neurons[row]), "terms": heaviest_terms(state, row)}
        for row, described in zip(rows.tolist(), _described(state, rows), strict=True)
    ]
