"""What an update changed, as plain data."""

from copy import deepcopy
from typing import Any

import numpy as np

from kcm.labels.keywords import unrepeated
from kcm.labels.neurons import keyword_priors
from kcm.maps.lineage import NOBODY
from kcm.maps.revisions import count_moves
from kcm.maps.state import State
from kcm.maps.topics import spelled
from kcm.pipeline.ageing import advice
from kcm.pipeline.update import Updated
from kcm.queries.directory import describe_subtopics
from kcm.queries.rising import RISING_FACTOR, is_rising, surprise

_RISING, _KEYWORDS = 20, 8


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
    """The terms that keep to the new documents more than chance explains."""
    vocabulary, arrived = updated.state.vocabulary, updated.frequencies
    # A phrase that has just become a term has its past among the candidates.
    candidates = old.lexicon.candidates
    waited = np.zeros(len(vocabulary) + 1)
    waited[vocabulary.known.find(candidates.keys)] = candidates.counts
    earlier = np.maximum(vocabulary.terms.frequencies - arrived, waited[:-1])
    total, earlier_total = arrived.sum(), earlier.sum()
    # So that a term without a past has no endless rise.
    earlier += earlier_total / (total + earlier_total)
    scores = surprise(arrived, total, earlier, earlier_total) * keyword_priors(vocabulary)
    # Among so many terms, chance alone gives about the log of their number.
    rising = np.flatnonzero(scores > np.log(len(vocabulary)))
    rising = rising[np.argsort(-scores[rising], kind="stable")[: 10 * _RISING]]
    words = vocabulary.spellings.get(rising)
    return [words[n] for n in unrepeated(words, scores[rising].tolist(), _RISING)]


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
        "moved_documents": 0,
        "changed_subtopic": 0,
        "new_terms": 0,
        "poor_fit_share": 0.0,
        "trained_again": False,
        "advice": advice(state),
    }


def repeated_changes(first: dict[str, Any] | None, now: dict[str, Any]) -> dict[str, Any]:
    """A retry's report: the first run's, with any ids that came or went as more time passed."""
    if first is None:
        return now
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
    now, then = (added, added[~is_new].sum()), (earlier, earlier[~is_new].sum())
    growing, fading = (
        ~is_new & is_rising(*one, *other, tests=len(added))
        for one, other in ((now, then), (then, now))
    )
    before = np.zeros(state.lineage.next_id)
    before[old.topics.ids] = old.topics.sizes(old.hits)
    shrunk = ~is_new & (RISING_FACTOR * (earlier + added) < before[state.topics.ids])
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
        "growing_topics": _entries(state, growing & ~shrunk, added),
        "fading_topics": _entries(state, fading | shrunk, added),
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
        **count_moves(old, state),
        "rising_keywords": _rising(old, updated),
        "new_terms": updated.new_terms,
        "poor_fit_share": round(updated.poor_share, 4),
    }
