"""Take the traces of words out of what a map remembers of its past: names, anchors and reports."""

import logging
import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from itertools import compress
from typing import Any

import numpy as np

from kcm.documents.archive import count_values
from kcm.documents.table import Index
from kcm.kernels.keys import NO_KEYS, KeySet
from kcm.maps.lineage import Profiles
from kcm.maps.state import State
from kcm.maps.topics import GENERAL, NAME_SEPARATOR

logger = logging.getLogger("kcm")

# A Han character, or a word of another script.
_UNIT = re.compile(r"[\u3400-\u9fff]|[^\W\u3400-\u9fff]+[+#]*")
_LONGEST_RUN = 12


def _runs(text: str) -> list[str]:
    """All that may have been a word or a phrase in a text, however it was cut."""
    units = list(_UNIT.finditer(text))
    return [
        text[first.start() : last.end()]
        for number, first in enumerate(units)
        for last in units[number : number + _LONGEST_RUN]
        if last.end() - first.start() > 1 or len(text) == 1
    ]


def _mentioning(state: State, texts: Sequence[str], gone: KeySet) -> set[str]:
    """Those of some texts that hold any of the words that are gone."""
    pairs = [(text, run) for text in set(texts) for run in (text, *_runs(text))]
    found = gone.has(state.tokenizer.alphabet.keys([run for _, run in pairs]))
    return {text for text, _ in compress(pairs, found)}


def _parts(name: str) -> list[str]:
    return name.removesuffix(GENERAL).split(NAME_SEPARATOR)


def _without(name: str, parts: set[str]) -> str:
    kept = NAME_SEPARATOR.join(part for part in _parts(name) if part not in parts)
    return kept + GENERAL * name.endswith(GENERAL)


def _report_without(state: State, changes: dict[str, Any], gone: KeySet) -> dict[str, Any]:
    kinds = [kind for kind in changes if kind.endswith("topics")]
    entries = [entry for kind in kinds for entry in changes[kind]]
    words = [word for entry in entries for word in (*_parts(entry["name"]), *entry["keywords"])]
    unwanted = _mentioning(state, words + changes["rising_keywords"], gone)

    def kept(keywords: list[str]) -> list[str]:
        return [word for word in keywords if word not in unwanted]

    def cleared(entry: dict[str, Any]) -> dict[str, Any]:
        name = _without(entry["name"], unwanted)
        return entry | {"name": name, "keywords": kept(entry["keywords"])}

    return (
        changes
        | {kind: list(map(cleared, changes[kind])) for kind in kinds}
        | {"rising_keywords": kept(changes["rising_keywords"])}
    )


def _anchors_without(state: State, gone: KeySet) -> Profiles:
    """A phrase's key does not tell its words, so an anchor that had one of the words also loses
    whatever else the map no longer knows."""
    anchors = state.lineage.anchors
    lost = gone.has(anchors.keys.ravel()).reshape(anchors.keys.shape)
    known = state.knows(anchors.keys.ravel()).reshape(lost.shape)
    kept = ~lost & (known | ~lost.any(axis=1, keepdims=True))
    return Profiles(anchors.keys * kept, anchors.shares * kept)


def without_words(state: State, keys: np.ndarray) -> State:
    """The map without some words and phrases in its anchors, its old names and its last report.

    The name that an editor has given to a living topic stays, since `rename` can change it.
    """
    if not len(keys):
        return state
    gone, edits = KeySet(keys), state.topics.edits
    living = {*state.topics.ids.tolist(), *state.subtopics.ids.tolist(), *edits.seeded.values()}
    retired = {id: name for id, name in edits.names.items() if id not in living}
    parts = [part for name in state.archive.names.values() for part in _parts(name)]
    unwanted = _mentioning(state, [*parts, *retired.values()], gone)
    given = {id: name for id, name in edits.names.items() if retired.get(id) not in unwanted}
    names = {id: _without(name, unwanted) for id, name in state.archive.names.items()}
    if last := state.history.last_update:
        last = last._replace(changes=_report_without(state, last.changes, gone))
    candidates = state.lexicon.candidates
    return replace(
        state,
        archive=replace(state.archive, names=names),
        history=state.history._replace(last_update=last),
        lexicon=state.lexicon._replace(candidates=candidates.take(~gone.has(candidates.keys))),
        lineage=state.lineage._replace(anchors=_anchors_without(state, gone)),
        topics=replace(state.topics, edits=replace(edits, names=given)),
    )


def words_gone(before: Index, rows: np.ndarray, after: Index) -> np.ndarray:
    """The keys of the words that some ascending rows of an index had, and a later one lacks."""
    held = (words.keys[words.counts.indices] for _, words in before.words(rows))
    keys = KeySet(np.concatenate([NO_KEYS, *held])).keys
    return keys[~after.holds(keys)]


def without_revised_words(old: State, state: State, revised: np.ndarray) -> State:
    """An updated map without the words that only the `revised` rows of the `old` one had."""
    if old.documents.index is None:
        return state
    return without_words(state, words_gone(old.index, np.sort(revised), state.index))


def without_values(state: State, before: Index, removed: np.ndarray, keys: np.ndarray) -> State:
    """The map without the archived field values that hold some words, or that only the rows under
    a mask still had."""

    def unwanted(name: str, counts: Counter[str]) -> set[str]:
        found = _mentioning(state, list(counts), KeySet(keys))
        if (values := before.fields.get(name)) is not None:
            own = count_values(values, removed).keys() & counts.keys()
            found |= own and own - count_values(values, ~removed).keys()
        return found

    archive = state.archive.without_values(unwanted)
    return replace(state, archive=archive.without_rare_values(before, ~removed))


def warn_of_given_names(state: State, keys: np.ndarray) -> None:
    names = state.topics.edits.names
    for name in sorted(_mentioning(state, list(names.values()), KeySet(keys))):
        logger.warning("the name %r was given by you, and has a removed word: rename it", name)
