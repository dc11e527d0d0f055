"""An editor's corrections.

Each takes a state and returns the next, or refuses and changes nothing.
"""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from kcm.base.checks import check_int
from kcm.errors import InputError
from kcm.kernels.linalg import transposed
from kcm.maps.edits import Edits, checked_name
from kcm.maps.lineage import Profiles
from kcm.maps.state import State
from kcm.maps.subtopics import FIRST_ID
from kcm.som.blocks import Block, Part
from kcm.som.metric import Metric
from kcm.topics import regions, succession
from kcm.topics.clustering import LAST_ROUNDS, k_means
from kcm.topics.merging import ward
from kcm.topics.naming import with_topics_labelled
from kcm.topics.neuron_vectors import embed
from kcm.upkeep import fading
from kcm.upkeep.agreement import with_copies_together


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
        state = _anchored(
            state, state.clusters.ids[np.isin(edits.resolved(state.clusters.ids), ids)]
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
    return with_topics_labelled(state, threads=threads), survivor


def _parts(state: State, neurons: np.ndarray, count: int, threads: int) -> np.ndarray:
    """Each of some neurons' part: touching ones are merged, and then refined by k-means."""
    hits = np.where(np.isin(np.arange(state.grid.size), neurons), state.hits, 0)
    vectors = embed(state.sums, state.grid, hits, count, threads)[neurons]
    pairs = np.triu_indices(len(neurons), 1)
    edges = regions.within(neurons, state.grid.edges())
    in_one_piece = len(np.unique(regions.components(np.zeros(len(neurons)), edges))) == 1
    parts = ward(vectors, edges if in_one_piece else (pairs[0], pairs[1])).cut(count)
    weights = state.topic_term_weights if state.term_vectors else state.idf
    metric = Metric(cosine=True, term_weights=weights)
    rows = transposed(state.sums.of_neurons(neurons).totals)
    block = Block.of(Part(rows, hits[neurons].astype(np.float32)), metric, threads)
    # A neuron without documents has nothing to go by, and stays.
    moved = k_means(
        block, parts, metric, LAST_ROUNDS, threads, homes=np.where(rows.lengths > 0, -1, parts)
    )
    return moved if np.bincount(moved, hits[neurons]).min() > succession.LIGHTEST_TOPIC else parts


def split(state: State, topic: Any, count: Any, threads: int) -> tuple[State, list[int]]:
    """Also returns the ids of the parts.

    A merged topic falls into the topics that it was made of.
    """
    topic = state.living_topic(topic)
    count = check_int("parts", count, 2)
    if topic >= FIRST_ID:
        raise InputError(f"{topic} is a subtopic, and only a topic can be split")
    state, ids = with_copies_together(state.with_anchors()), _clusters_of(state, topic)
    if len(ids) > 1:
        state = _with_edits(state, state.topics.edits.with_unmerged(ids.tolist()))
        return with_topics_labelled(state, threads=threads), sorted(ids.tolist(), key=topic.__ne__)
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
    edits = state.topics.edits
    topics = replace(state.topics, edits=replace(edits, split=edits.split.union(part_ids.tolist())))
    state = replace(state, topics=topics.regrouped(clusters), lineage=lineage)
    return with_topics_labelled(state, threads=threads), [topic, *new.tolist()]
