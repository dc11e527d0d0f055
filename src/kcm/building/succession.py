"""Retire topic ids, and name their successors. An id never passes to another subject."""

from dataclasses import replace

import numpy as np

from kcm.building.fading import FAINTEST
from kcm.maps.state import State
from kcm.mining import regions
from kcm.mining.clustering import smallest_topic
from kcm.mining.lineage import NOBODY, Lineage, Profiles
from kcm.text.vocabulary import Vocabulary

# A topic keeps its id while its profile has this cosine with that of its first documents. Higher
# gives a new id to a subject that has only evolved.
KEEPS_MEANING = 0.4
# A new topic is a retired one come back if their profiles have this cosine. Lower risks giving an
# old id to another subject.
SAME_SUBJECT = 0.5
# Without a table to say that its last document has left, a topic retires below this weight.
LIGHTEST_TOPIC = 0.5


def returning_ids(state: State, profiles: Profiles) -> np.ndarray:
    """An id for each new topic: that of a retired one with the same subject, or else a new one."""
    return matching_ids(
        profiles,
        state.lineage,
        state.lineage.anchors,
        ~np.isin(np.arange(state.lineage.next_id), state.clusters.ids),
        state.vocabulary,
    )


def matching_ids(
    profiles: Profiles, lineage: Lineage, known: Profiles, free: np.ndarray, vocabulary: Vocabulary
) -> np.ndarray:
    """Give each profile the most similar of the `free` ids, whose profiles are `known`, or a new
    id."""
    ids = np.full(len(profiles.keys), NOBODY, np.int32)
    free_ids = np.flatnonzero(free)
    cosines = profiles.cosines(known.take(free_ids), vocabulary) if len(free_ids) else np.zeros(1)
    while cosines.max() >= SAME_SUBJECT:
        topic, old = divmod(int(cosines.argmax()), len(free_ids))
        ids[topic], cosines[topic], cosines[:, old] = free_ids[old], 0, 0
    ids[ids == NOBODY] = lineage.next_id + np.arange(np.count_nonzero(ids == NOBODY))
    return ids


def with_anchors(state: State) -> State:
    """The map with an anchor for each topic.

    Format 1 stored none, so they mean what they do now.
    """
    if state.lineage.anchors.shares[state.clusters.ids].any(axis=1).all():
        return state
    profiles = Profiles.of(state.cluster_sums, state.vocabulary)
    return replace(state, lineage=state.lineage.with_topics(state.clusters.ids, profiles))


def without_empty_topics(state: State) -> State:
    """Retire the topics that have no documents left, and hand their neurons to their neighbours."""
    topics = state.clusters
    sizes = state.clusters.sizes(state.hits)
    living = sizes >= min(LIGHTEST_TOPIC, sizes.max())
    if state.documents.index and (neurons := state.index.neurons[state.index.neurons >= 0]).size:
        living = np.bincount(topics.groups[neurons], minlength=len(sizes)) > 0
    if living.all():
        return state
    affinities = np.broadcast_to(-sizes, (state.grid.size, len(sizes)))
    groups = regions.fill(topics.groups, living[topics.groups], affinities, state.grid.edges())
    lineage = state.lineage.with_retired(topics.ids[~living])
    return replace(state, topics=state.topics.regrouped(topics.ids[groups]), lineage=lineage)


def without_drifted_topics(state: State) -> State:
    """Retire each id whose documents no longer mean what its first ones did.

    They go to the living topic that they now resemble, or that is nearest if they are few.
    Otherwise they stay together under another id.
    """
    ids, vocabulary, lineage = state.clusters.ids, state.vocabulary, state.lineage
    profiles = Profiles.of(state.cluster_sums, vocabulary)
    # A topic that is only fading loses its words, and has not changed its meaning by that.
    anchors = lineage.anchors.take(ids).only_words(vocabulary.known)
    drifted = profiles.cosines(anchors, vocabulary).diagonal() < KEEPS_MEANING
    drifted &= profiles.shares.any(axis=1) & (state.clusters.sizes(state.hits) >= FAINTEST)
    if not drifted.any():
        return state
    cosines = np.where(drifted, -1, profiles.take(drifted).cosines(profiles, vocabulary))
    few = state.clusters.sizes(state.hits)[drifted] < smallest_topic(state.hits.sum())
    alone = (cosines.max(axis=1) < SAME_SUBJECT) & ~(few & ~drifted.all())
    successors = ids[cosines.argmax(axis=1)]
    own = profiles.take(drifted).take(alone)
    if alone.any():
        successors[alone] = returning_ids(state, own)
        lineage = lineage.with_topics(successors[alone], own, ids[drifted][alone])
    lineage = lineage.with_retired(ids[drifted], successors)
    topics = state.topics.regrouped(lineage.successors[state.clusters.of_neurons])
    parents = state.subtopics.parents
    parents = np.where(
        np.isin(parents, topics.ids), parents, topics.edits.resolved(lineage.successors[parents])
    )
    return replace(
        state, lineage=lineage, topics=topics, subtopics=replace(state.subtopics, parents=parents)
    )
