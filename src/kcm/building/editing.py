"""An editor's corrections.

Each takes a state and returns the next, or refuses and changes nothing.
"""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from kcm.base.checks import check_int
from kcm.base.progress import Progress
from kcm.building import fading, forgetting, pruning, steps, succession
from kcm.building.agreement import with_copies_together
from kcm.errors import InputError
from kcm.kernels.linalg import product, unit_rows
from kcm.maps.state import State
from kcm.mining import regions
from kcm.mining.edits import Edits, checked_name
from kcm.mining.embedding import embed
from kcm.mining.keywords import is_part
from kcm.mining.lineage import Profiles
from kcm.mining.subtopics import FIRST_ID

_SPLIT_ROUNDS = 5


def _with_edits(state: State, edits: Edits) -> State:
    return replace(state, topics=state.topics.edited(edits))


def _clusters_of(state: State, topic: int) -> np.ndarray:
    return np.unique(state.clusters.of_neurons[state.topics.of_neurons == topic])


def _anchored(state: State, ids: np.ndarray) -> State:
    """The map with some clusters meaning what they do today, which is what the editor saw."""
    sums = state.cluster_sums.of_neurons(np.searchsorted(state.clusters.ids, ids))
    return replace(
        state, lineage=state.lineage.with_anchors(ids, Profiles.of(sums, state.vocabulary))
    )


def rename(state: State, topic: Any, name: Any) -> State:
    topic = state.living_topic(topic)
    name = None if name is None else checked_name(name)
    state = _with_edits(state, state.topics.edits.with_name(topic, name))
    return state if topic >= FIRST_ID else _anchored(state, _clusters_of(state, topic))


def _merged(edits: Edits, ids: np.ndarray, sizes: np.ndarray) -> tuple[Edits, int]:
    """The largest lives on, under the name of the largest that has been given one."""
    ranked = ids[np.argsort(-sizes, kind="stable")].tolist()
    name = next((edits.names[id] for id in ranked if id in edits.names), None)
    return edits.with_merged(ranked, ranked[0]).with_name(ranked[0], name), ranked[0]


def _merge_stories(state: State, ids: np.ndarray) -> tuple[State, int]:
    subtopics = state.subtopics
    chosen = np.isin(state.subtopics.ids, ids)
    if len(np.unique(subtopics.parents[chosen])) > 1 or not subtopics.is_story[chosen].all():
        raise InputError("only stories of one topic can be merged: merge their topics first")
    edits, survivor = _merged(state.topics.edits, ids, subtopics.sizes[chosen])
    return _with_edits(state, edits).with_subtopics(subtopics.merged(chosen, survivor)), survivor


def merge(state: State, topics: Sequence[Any], threads: int) -> tuple[State, int]:
    """Also returns the id that lives on."""
    ids = np.unique([state.living_topic(topic) for topic in topics])
    subtopics = state.subtopics
    if len(topics) < 2 or ids[0] < FIRST_ID <= ids[-1]:
        raise InputError("a merge takes two or more topics, or two or more subtopics")
    if len(ids) == 1:  # they have been merged before
        return state, int(ids[0])
    if ids[0] >= FIRST_ID:
        state, survivor = _merge_stories(state, ids)
    else:
        edits, survivor = _merged(
            state.topics.edits, ids, state.topics.sizes(state.hits)[np.isin(state.topics.ids, ids)]
        )
        general = np.isin(subtopics.ids, subtopics.general(ids))
        if general.any():
            first = int(subtopics.ids[general][0])
            edits = edits.with_merged(subtopics.ids[general].tolist(), first)
            subtopics = subtopics.merged(general, first)
        state = _with_edits(state, edits).with_subtopics(
            replace(subtopics, parents=edits.resolved(subtopics.parents))
        )
    if state.documents.index:
        state = state.with_index(subtopics=state.topics.edits.resolved(state.index.subtopics))
    return steps.label_topics_of(state, threads=threads), survivor


def _parts(state: State, neurons: np.ndarray, count: int, threads: int) -> np.ndarray:
    """Each of some neurons' part: touching ones are merged, and then refined by k-means."""
    hits = np.where(np.isin(np.arange(state.grid.size), neurons), state.hits, 0)
    vectors = embed(state.sums, state.grid, hits, count, threads)[neurons]
    pairs = np.triu_indices(len(neurons), 1)
    edges = regions.within(neurons, state.grid.edges())
    in_one_piece = len(np.unique(regions.components(np.zeros(len(neurons)), edges))) == 1
    parts = regions.agglomerate(vectors, edges if in_one_piece else (pairs[0], pairs[1])).cut(count)
    for _ in range(_SPLIT_ROUNDS):
        moved = product(vectors, unit_rows(regions.group_sums(vectors, parts)).T).argmax(axis=1)
        if np.bincount(moved, hits[neurons], count).min() > succession.LIGHTEST_TOPIC:
            parts = moved
    return parts


def split(state: State, topic: Any, count: Any, threads: int) -> tuple[State, list[int]]:
    """Also returns the ids of the parts.

    A merged topic falls into the topics that it was made of.
    """
    topic = state.living_topic(topic)
    count = check_int("parts", count, 2)
    if topic >= FIRST_ID:
        raise InputError(f"{topic} is a subtopic, and only a topic can be split")
    state, ids = with_copies_together(succession.with_anchors(state)), _clusters_of(state, topic)
    if len(ids) > 1:
        state = _with_edits(state, state.topics.edits.with_unmerged(ids.tolist()))
        return steps.label_topics_of(state, threads=threads), sorted(ids.tolist(), key=topic.__ne__)
    neurons = np.flatnonzero(state.topics.of_neurons == topic)
    occupied = np.count_nonzero(state.hits[neurons] >= fading.FAINTEST)
    parts = _parts(state, neurons, count, threads) if occupied >= count else None
    if parts is None or np.bincount(parts, state.hits[neurons]).min() <= succession.LIGHTEST_TOPIC:
        raise InputError(
            f"topic {topic} has too few documents, or lies on too few neurons, for {count} parts: "
            "refit the map with a larger shape"
        )
    profiles = Profiles.of(state.sums.of_neurons(neurons).grouped(parts, count), state.vocabulary)
    heir = profiles.cosines(state.lineage.anchors.take(ids), state.vocabulary).argmax()
    new = state.lineage.next_id + np.arange(count - 1, dtype=np.int32)
    part_ids = np.insert(new, heir, ids[0])
    clusters = state.clusters.of_neurons
    clusters[neurons] = part_ids[parts]
    lineage = state.lineage.with_topics(part_ids, profiles, topic).with_anchors(part_ids, profiles)
    state = replace(state, topics=state.topics.regrouped(clusters), lineage=lineage)
    return steps.label_topics_of(state, threads=threads), [topic, *new.tolist()]


def drop_keywords(state: State, words: Sequence[Any], threads: int) -> State:
    """Take words out of the vocabulary, with the phrases that hold them, and out of later texts."""
    if not words or not all(isinstance(word, str) and word.strip() for word in words):
        raise InputError("give the keywords to drop, as strings")
    vocabulary = state.vocabulary
    alphabet = state.tokenizer.alphabet
    words = [word.strip() for word in words]
    keys = alphabet.keys(words)
    phrases = np.flatnonzero(vocabulary.terms.sizes > 1)
    kept = ~np.isin(vocabulary.terms.keys, keys)
    folded = list(map(alphabet.fold, words))
    spellings = alphabet.fold("|".join(vocabulary.spellings.get(phrases))).split("|")
    for word in folded:
        # The search for a substring only spares most phrases the slower test.
        kept[
            [
                term
                for term, phrase in zip(phrases, spellings, strict=False)
                if word[:2] in phrase and is_part(word, phrase)
            ]
        ] = False
    if not state.sums.with_terms(kept).totals.data.any():
        raise InputError("no keyword would be left in the map")
    state = replace(state, tokenizer=state.tokenizer.edited(dropped=words))
    state = state.with_sums(pruning.pruned_sums(state, state.sums, kept), threads).with_terms(kept)
    gone = np.append(keys, vocabulary.terms.keys[~kept])
    pairs = state.topics.pairs.without(vocabulary.terms.keys, ~kept)
    state = forgetting.without_words(
        replace(state, topics=replace(state.topics, pairs=pairs)), gone
    )
    return steps.label(state, threads=threads, progress=Progress())
