"""What an update changed, as plain data."""

from typing import Any

import numpy as np

from kcm.building.fit import POOR_SHARE
from kcm.building.update import Updated
from kcm.maps.state import State
from kcm.mining.labelling import keyword_priors
from kcm.mining.topics import spelled

# A topic grows or fades when its share of the new documents is this many times, or this small a
# part of, its share of the old ones, and chance is no explanation.
_CHANGE = 1.5
_DEVIATIONS = 3
_RISING = 20
# The map is outgrown when this share of what was added to it fitted badly.
OUTGROWN_SHARE = 4 * POOR_SHARE
OUTGROWN_FACTOR = 4


def _entries(state: State, which: np.ndarray, added: np.ndarray) -> list[dict[str, Any]]:
    sizes = state.topics.sizes(state.hits)
    return [
        {
            "id": int(state.topics.ids[group]),
            "keywords": [
                word for word, _ in spelled(state.topics.keywords, group, state.vocabulary, 8)
            ],
            "size": round(sizes[group]),
            "added": round(added[group]),
        }
        for group in np.flatnonzero(which).tolist()
    ]


def _rising(updated: Updated) -> list[str]:
    """The terms that keep to the new documents more than chance explains, by a G-test."""
    vocabulary, arrived = updated.state.vocabulary, np.maximum(updated.frequencies, 1e-9)
    earlier = np.maximum(vocabulary.terms.frequencies - arrived, 1e-9)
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
    return vocabulary.spellings.get(rising[np.argsort(-surprise[rising], kind="stable")[:_RISING]])


def advice(state: State) -> str | None:
    history = state.history
    if history.added_documents >= max(history.built_documents / 10, 50):
        share = history.added_poor / history.added_documents
        if share > OUTGROWN_SHARE:
            return f"{share:.0%} of the documents added since the build fitted badly"
    if (
        not history.half_life
        and history.added_documents > OUTGROWN_FACTOR * history.built_documents
    ):
        return f"the map holds over {OUTGROWN_FACTOR + 1} times the documents that it was built on"
    return None


def no_changes(state: State) -> dict[str, Any]:
    lists = ("new_topics", "growing_topics", "fading_topics", "retired_topics", "rising_keywords")
    reason, table = advice(state), state.documents
    command = "refit" if table.index and table.has_words.all() else "build --from"
    return {name: [] for name in lists} | {
        "new_terms": 0,
        "poor_fit_share": 0.0,
        "advice": reason and f"train again with `kcm {command}`: {reason}",
    }


def changes(old: State, updated: Updated) -> dict[str, Any]:
    state = updated.state
    added = state.topics.sizes(updated.assignments.hits)
    earlier = np.maximum(state.topics.sizes(state.hits) - added, 0)
    is_new = ~np.isin(state.topics.ids, old.topics.ids)
    expected = earlier / max(earlier[~is_new].sum(), 1e-9) * added[~is_new].sum()
    notable = ~is_new & (abs(added - expected) > _DEVIATIONS * np.sqrt(expected + 1))
    before = np.zeros(state.topics.next_id)
    before[old.topics.ids] = old.topics.sizes(old.hits)
    shrunk = ~is_new & (_CHANGE * (earlier + added) < before[state.topics.ids])
    retired = ~np.isin(old.topics.ids, state.topics.ids)
    return no_changes(state) | {
        "new_topics": _entries(state, is_new, added),
        "growing_topics": _entries(state, notable & ~shrunk & (added > _CHANGE * expected), added),
        "fading_topics": _entries(state, shrunk | notable & (_CHANGE * added < expected), added),
        "retired_topics": _entries(old, retired, np.zeros(len(retired))),
        "rising_keywords": _rising(updated),
        "new_terms": updated.new_terms,
        "poor_fit_share": round(updated.poor_share, 4),
    }
