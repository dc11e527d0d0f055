"""What an update changed, as plain data."""

from copy import deepcopy
from typing import Any

import numpy as np

from kcm.building.fit import POOR_SHARE
from kcm.building.update import Updated
from kcm.maps.state import State
from kcm.mining.keywords import unrepeated
from kcm.mining.labelling import keyword_priors
from kcm.mining.lineage import NOBODY
from kcm.mining.topics import spelled
from kcm.queries.directory import describe_subtopics

# A topic grows or fades when its share of the new documents is this many times, or this small a
# part of, its share of the old ones, by so many standard deviations. Lower reports more noise.
CHANGE_FACTOR, CHANGE_DEVIATIONS = 1.5, 3
_RISING, _KEYWORDS = 20, 8

# A map has outgrown its training when it has taken in this many times the documents that it was
# trained on, or when this share of a tenth as many, and of at least 50, fitted badly. Lower keeps
# the layout and the term vectors fresher, and moves documents between neurons more often.
OUTGROWN_FACTOR, OUTGROWN_SHARE = 1, 4 * POOR_SHARE
# A map that cannot train itself again advises a rebuild only at this factor.
ADVISED_FACTOR = 4


def _fits_badly(state: State) -> bool:
    history = state.history
    enough = history.added_documents >= max(history.built_documents / 10, 50)
    return enough and history.added_poor > OUTGROWN_SHARE * history.added_documents


def is_outgrown(state: State) -> bool:
    return (
        _fits_badly(state)
        or state.history.added_documents > OUTGROWN_FACTOR * state.history.built_documents
    )


def can_train_again(state: State) -> bool:
    index = state.documents.index
    return index is not None and bool(
        (index.has_words | ~index.listed).all() and (index.neurons >= 0).any()
    )


def _advice(state: State) -> str | None:
    history, remedy = state.history, "rebuild with `kcm build --from`"
    if can_train_again(state):
        return None
    if _fits_badly(state):
        share = history.added_poor / history.added_documents
        return f"{remedy}: {share:.0%} of the documents added since the build fitted badly"
    if not history.half_life and history.added_documents > ADVISED_FACTOR * history.built_documents:
        return f"{remedy}: it holds over {ADVISED_FACTOR + 1} times what it was built on"
    return None


def _entries(state: State, which: np.ndarray, added: np.ndarray) -> list[dict[str, Any]]:
    topics, sizes = state.topics, state.topics.sizes(state.hits)
    return [
        {
            "id": int(topics.ids[group]),
            "name": topics.name(group, state.vocabulary),
            "keywords": [
                word for word, _ in spelled(topics.keywords, group, state.vocabulary, _KEYWORDS)
            ],
            "size": round(sizes[group]),
            "added": round(added[group]),
        }
        for group in np.flatnonzero(which).tolist()
    ]


def _rising(old: State, updated: Updated) -> list[str]:
    """The terms that keep to the new documents more than chance explains, by a G-test."""
    vocabulary = updated.state.vocabulary
    arrived = np.maximum(updated.frequencies, 1e-9)
    # A phrase that has just become a term has its past among the candidates.
    candidates = old.lexicon.candidates
    waited = np.zeros(len(vocabulary) + 1)
    waited[vocabulary.known.find(candidates.keys)] = candidates.counts
    earlier = np.maximum(vocabulary.terms.frequencies - arrived, waited[:-1] + 1e-9)
    share = arrived.sum() / (arrived.sum() + earlier.sum())
    earlier += 1 - share  # so that a term without a past has no endless rise
    total = arrived + earlier
    surprise = arrived * np.log(arrived / total / share) + earlier * np.log(
        earlier / total / (1 - share + 1e-12)
    )
    surprise *= keyword_priors(vocabulary)
    doubled = arrived * (1 - share) > 2 * earlier * share
    # Among so many terms, chance alone gives about the log of their number.
    rising = np.flatnonzero(doubled & (surprise > np.log(len(vocabulary))))
    rising = rising[np.argsort(-surprise[rising], kind="stable")[: 10 * _RISING]]
    words = vocabulary.spellings.get(rising)
    return [words[n] for n in unrepeated(words, surprise[rising].tolist(), _RISING)]


def no_changes(state: State) -> dict[str, Any]:
    lists = (
        "new_topics",
        "growing_topics",
        "fading_topics",
        "retired_topics",
        "new_subtopics",
        "rising_keywords",
    )
    return {name: [] for name in lists} | {
        "new_terms": 0,
        "poor_fit_share": 0.0,
        "trained_again": False,
        "advice": _advice(state),
    }


def repeated_changes(first: dict[str, Any], now: dict[str, Any]) -> dict[str, Any]:
    """A retry's report: the first run's, with any ids that came or went as more time passed."""
    kinds = ("new_topics", "retired_topics")
    return deepcopy(first) | {
        kind: list({entry["id"]: entry for entry in deepcopy(first[kind]) + now[kind]}.values())
        for kind in kinds
    }


def _added(updated: Updated, entered: int) -> np.ndarray:
    """What the batch's documents weigh in each topic."""
    state = updated.state
    if state.documents.index is None:
        return state.topics.sizes(updated.assignments.hits)
    rows = np.arange(state.documents.size - entered, state.documents.size)
    rows = rows[state.index.neurons[rows] >= 0]
    groups = state.topics.groups[state.index.neurons[rows]]
    return np.bincount(groups, state.documents.weights[rows], len(state.topics.ids))


def changes(old: State, updated: Updated, *, entered: int) -> dict[str, Any]:
    """The report of an update that has `entered` so many rows in the table."""
    state, added = updated.state, _added(updated, entered)
    earlier = np.maximum(state.topics.sizes(state.hits) - added, 0)
    is_new = ~np.isin(state.topics.ids, old.topics.ids)
    expected = earlier / max(earlier[~is_new].sum(), 1e-9) * added[~is_new].sum()
    notable = ~is_new & (abs(added - expected) > CHANGE_DEVIATIONS * np.sqrt(expected + 1))
    before = np.zeros(state.lineage.next_id)
    before[old.topics.ids] = old.topics.sizes(old.hits)
    shrunk = ~is_new & (CHANGE_FACTOR * (earlier + added) < before[state.topics.ids])
    # One that has only given its documents to a new topic has not faded.
    parents = state.topics.edits.resolved(state.lineage.parents[state.topics.ids[is_new]])
    shrunk &= ~np.isin(state.topics.ids, parents)
    retired = ~np.isin(old.topics.ids, state.topics.ids)

    def origin(topic: int) -> dict[str, Any]:
        parent = int(state.lineage.parents[topic])
        return {
            "split_from": None
            if parent == NOBODY
            else state.topics.edits.merged.get(parent, parent),
            "returned": topic < old.lineage.next_id,
        }

    new_stories = state.subtopics.is_story & (state.subtopics.ids >= old.subtopics.next_id)
    return no_changes(state) | {
        "new_topics": [entry | origin(entry["id"]) for entry in _entries(state, is_new, added)],
        "growing_topics": _entries(
            state, notable & ~shrunk & (added > CHANGE_FACTOR * expected), added
        ),
        "fading_topics": _entries(
            state, shrunk | notable & (CHANGE_FACTOR * added < expected), added
        ),
        "retired_topics": [
            entry | {"successor": state.current_topic(entry["id"])}
            for entry in _entries(old, retired, np.zeros(len(retired)))
        ],
        "new_subtopics": [
            {
                "id": story.id,
                "topic": story.topic,
                "name": story.name,
                "keywords": [word for word, _ in story.keywords[:_KEYWORDS]],
                "size": story.size,
            }
            for story in sorted(
                describe_subtopics(state, new_stories), key=lambda story: -story.size
            )
        ],
        "rising_keywords": _rising(old, updated),
        "new_terms": updated.new_terms,
        "poor_fit_share": round(updated.poor_share, 4),
    }
