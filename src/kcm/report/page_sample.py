"""The documents that the page shows: the best-fitting few of every part of the map."""

import json
from collections.abc import Iterator
from typing import Any
from urllib.parse import urlsplit

import numpy as np

from kcm.corpus.dates import UNDATED, iso
from kcm.kernels.keys import occurrences
from kcm.maps.state import State
from kcm.queries import listing
from kcm.report.links import public_text, web_url
from kcm.report.page_counts import NO_VALUE, Counts, labels_of

# The most that are taken for one neuron, one subtopic, or one topic in a period or with a value.
DOCUMENTS_A_GROUP = 8
MAX_BYTES = 2_200_000
_ROWS_AT_A_TIME = 2000
# A stored field with one of these names is shown as the source. Otherwise the link's host is.
_SOURCES = ("source", "outlet", "publisher", "publication", "site", "来源", "來源")


def _candidates(state: State, counts: Counts) -> np.ndarray:
    """Rows of the index: first the best of each group, then the second best, and so on."""
    index = state.index
    rows = np.flatnonzero(index.listed & (index.neurons >= 0))
    rows = rows[np.argsort(-index.fits[rows], kind="stable")]
    repeats = occurrences(index.titles.hashes(rows) + counts.places[rows].astype(np.uint64)) > 0
    rows = rows[~repeats | (index.titles.lengths[rows] == 0)]
    topics = state.topics.of(index.neurons[rows]).astype(np.int64) << 32
    groups = [index.neurons[rows], counts.places[rows], topics + counts.periods[rows]]
    for field in counts.fields:
        first_values = field.of_entries.indices[field.of_entries.indptr[rows]]
        groups.append(topics + first_values)
    ranks = np.min([occurrences(each.astype(np.uint64)) for each in groups], axis=0)
    return rows[np.argsort(ranks, kind="stable")][: np.count_nonzero(ranks < DOCUMENTS_A_GROUP)]


def _host(link: str) -> str:
    try:
        return (urlsplit(link).hostname or "").removeprefix("www.")
    except ValueError:
        return ""


def _described(state: State, counts: Counts, rows: np.ndarray) -> Iterator[list[Any]]:
    index = state.index
    name = next((name for name in index.fields if name.lower() in _SOURCES), None)
    sources = [""] * len(rows)
    if name is not None:
        numbers, values = listing.distinct_values(index.fields[name].take(rows))
        sources = [
            ", ".join(label for label in labels_of(values[number]) if label != NO_VALUE)
            for number in numbers
        ]
    columns = (strings.get(rows) for strings in (index.ids, index.titles, index.urls))
    for row, source, identifier, title, url in zip(rows.tolist(), sources, *columns, strict=True):
        link = web_url(url, identifier) or ""
        day = int(index.dates[row])
        yield [
            public_text(title) or " ".join(listing.heaviest_terms(state, row)),
            link,
            "" if day == UNDATED else iso(day),
            source or _host(link),
            int(index.neurons[row]),
            int(counts.places[row]),
            int(counts.periods[row]),
            *(field.of_entries.row(row)[0].tolist() for field in counts.fields),
        ]


def sample(state: State, counts: Counts) -> list[list[Any]]:
    """For each: its title, link, date, source, neuron, place, period, and each field's values."""
    rows = _candidates(state, counts)
    found = list[list[Any]]()
    room = MAX_BYTES
    for start in range(0, len(rows), _ROWS_AT_A_TIME):
        for document in _described(state, counts, rows[start : start + _ROWS_AT_A_TIME]):
            text = json.dumps(document, ensure_ascii=False, separators=(",", ":"))
            room -= len(text.encode(errors="replace"))
            if room < 0:
                return found
            found.append(document)
    return found
