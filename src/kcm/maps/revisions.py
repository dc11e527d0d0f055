"""Number a map's versions, and note in which one each document's row last changed.

Two versions are compared row by row, so no step that changes a map can forget to report it.
"""

from functools import reduce

import numpy as np

from kcm.kernels.keys import combine, string_key, string_keys
from kcm.maps.state import State


def _earlier_rows(old: State, new: State) -> np.ndarray:
    """For each row of the new index, the old one's row with the same id, or -1."""
    return old.index.by_id.first(new.index.id_keys)


def _fingerprints(state: State) -> np.ndarray:
    """For each row, a hash of its text and of everything that `documents` says of it."""
    index, every = state.index, np.arange(state.index.size)
    name_keys = np.append(string_keys(state.topic_names.values()), np.uint64(0))
    groups = np.append(state.topics.groups, -1)[index.neurons]
    numbers = (index.dates, state.topics.of(index.neurons), index.subtopics, index.fits.view("i4"))
    strings = (index.titles, index.urls, *index.fields.values())
    columns = [
        state.documents.digests,
        name_keys[groups],
        np.full(index.size, string_key(repr(list(index.fields))), np.uint64),
        *(column.astype(np.uint64) for column in numbers),
        *(column.hashes(every) for column in strings),
    ]
    return reduce(combine, columns)


def next_revision(old: State | None, new: State) -> State:
    """The `new` map, numbered as the revision that follows the `old` one, if it is another map."""
    if new is old:
        return new
    revision = old.history.revision + 1 if old else 1
    new = new.with_history(revision=revision)
    if new.documents.index is None:
        return new
    revisions = np.full(new.index.size, revision, np.int32)
    if old and old.documents.index and old.index.size:
        rows = _earlier_rows(old, new)
        same = (rows >= 0) & (_fingerprints(old)[rows] == _fingerprints(new))
        revisions[same] = old.index.revisions[rows[same]]
    return new.with_index(revisions=revisions)


def count_moves(old: State, new: State) -> dict[str, int]:
    """How many documents both maps hold in different topics, and in different subtopics."""
    topics = subtopics = np.empty(0, bool)
    if old.documents.index and new.documents.index and old.index.size:
        rows = _earlier_rows(old, new)
        both = (rows >= 0) & new.index.listed
        both &= old.documents.digests[rows] == new.documents.digests
        rows = rows[both]
        topics = old.topics.of(old.index.neurons[rows]) != new.topics.of(new.index.neurons[both])
        subtopics = old.index.subtopics[rows] != new.index.subtopics[both]
    return {"moved_documents": int(topics.sum()), "changed_subtopic": int(subtopics.sum())}
