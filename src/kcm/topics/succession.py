"""Give topics their ids, retire ids, and name their successors.

An id never passes to another subject.
"""

from dataclasses import replace

import numpy as np

from kcm.maps.lineage import NOBODY, Lineage, Profiles
from kcm.maps.state import State
from kcm.text.vocabulary import Vocabulary
from kcm.topics import regions
from kcm.topics.clustering import smallest_topic
from kcm.topics.comparison import SAME_SUBJECT
from kcm.topics.continuing import best_pairs, heirs_of, overlaps
from kcm.topics.earlier import EarlierMap

# Without a table to say that its last document has left, a topic retires below this weight.
LIGHTEST_TOPIC = 0.5
# An id fits documents that have this cosine with its first ones. Higher gives a new id to a
# subject that has only evolved.
KEEPS_MEANING = 0.4


def new_ids(
    profiles: Profiles, lineage: Lineage, taken: np.ndarray, vocabulary: Vocabulary
) -> np.ndarray:
    """An id for each new topic: one that is not `taken` and had the same subject, or a new one."""
    free = np.setdiff1d(np.arange(lineage.next_id), taken)
    cosines = profiles.cosines(lineage.anchors.take(free), vocabulary)
    ids = np.append(free, NOBODY)[best_pairs(cosines - SAME_SUBJECT)].astype(np.int32)
    ids[ids == NOBODY] = lineage.next_id + np.arange(np.count_nonzero(ids == NOBODY))
    return ids


def continued_ids(
    earlier: EarlierMap,
    homes: np.ndarray,
    old: np.ndarray,
    new: np.ndarray,
    profiles: Profiles,
    pinned: dict[int, int],
) -> tuple[np.ndarray, Lineage]:
    """The ids of a new build's clusters, and its lineage.

    Args:
        homes, old, new: For each document of a sample: the earlier cluster that held it or -1,
            that or the nearest one, and its new cluster.
        pinned: The ids that some new clusters must have.
    """
    lineage, vocabulary, count = earlier.state.lineage, earlier.vocabulary, len(earlier.ids)
    held, shared = overlaps(homes, new, count), overlaps(old, new, count)
    alike = earlier.profiles.cosines(profiles, vocabulary)
    # What an id has taken in lately may not be what it means.
    fits_anchor = lineage.anchors.take(earlier.ids).cosines(profiles, vocabulary) >= KEEPS_MEANING
    same = (alike >= SAME_SUBJECT) & (fits_anchor | (2 * shared > shared.sum(axis=0)))
    continues = same | (2 * held > held.sum(axis=0))
    continues |= earlier.edited[:, None] & ((held > 0) | (2 * alike >= SAME_SUBJECT))
    heirs = heirs_of(earlier, old, new, profiles)
    kept = (heirs >= 0) & continues[np.arange(count), heirs]
    kept &= ~np.isin(earlier.ids, list(pinned.values()))
    ids = np.full(len(profiles.keys), NOBODY, np.int32)
    ids[heirs[kept]] = earlier.ids[kept]
    ids[list(pinned)] = list(pinned.values())
    # Or an id would retire beside a new one for the very same topic.
    unpaired = ~np.isin(earlier.ids, ids)[:, None] & (ids == NOBODY)
    heirs = best_pairs(alike * same * unpaired)
    ids[heirs[heirs >= 0]] = earlier.ids[heirs >= 0]
    ids[ids == NOBODY] = new_ids(profiles.take(ids == NOBODY), lineage, ids, vocabulary)

    parents = np.where(held.any(axis=0), earlier.ids[held.argmax(axis=0)], NOBODY)
    same &= fits_anchor
    successors = np.where(same.any(axis=1), ids[(alike * same).argmax(axis=1)], NOBODY)
    gone = ~np.isin(earlier.ids, ids)
    lineage = lineage.with_topics(ids, profiles, parents)
    return ids, lineage.with_retired(earlier.ids[gone], successors[gone])


def with_merges_kept(state: State, new: np.ndarray) -> State:
    """The map with each of some new clusters back in any merged topic that it is a part of."""
    edits, lineage = state.topics.edits, state.lineage
    for cluster, parent in zip(new.tolist(), lineage.parents[new].tolist(), strict=True):
        topic = edits.merged.get(parent, parent)
        if topic in edits.merged.values() and cluster not in edits.names:
            own, whole = (lineage.anchors.take(np.array([id])) for id in (cluster, parent))
            if own.cosines(whole, state.vocabulary)[0, 0] >= KEEPS_MEANING:
                edits = edits.with_unmerged([cluster]).with_merged([cluster], topic)
    return replace(state, topics=state.topics.edited(edits))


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
    """Give another id to each topic that has left both its first documents and its name behind.

    The old id has no successor, since no topic has its subject any more.
    """
    topics, lineage, vocabulary = state.topics, state.lineage, state.vocabulary
    ids, profiles = state.clusters.ids, Profiles.of(state.cluster_sums, vocabulary)
    # A topic that is only fading loses its words, and has not changed its meaning by that.
    anchors = lineage.anchors.take(ids).only_words(vocabulary.known)
    drifted = profiles.cosines(anchors, vocabulary).diagonal() < KEEPS_MEANING
    # Nor does it get a new id for a few strays that it has taken in.
    drifted &= state.clusters.sizes(state.hits) >= smallest_topic(state.hits.sum())
    drifted &= ~topics.edits.are_edited(ids)
    for cluster in np.flatnonzero(drifted).tolist():
        group = int(np.searchsorted(topics.ids, ids[cluster]))
        name, keywords = topics.names.row(group)[0], topics.keywords.row(group)[0]
        drifted[cluster] = 2 * np.isin(name, keywords[: len(name)]).sum() < len(name)
    if not drifted.any():
        return state
    new = ids.copy()
    new[drifted] = new_ids(profiles.take(drifted), lineage, ids, vocabulary)
    lineage = lineage.with_topics(new, profiles, ids).with_retired(ids[drifted])
    return replace(state, topics=topics.regrouped(new[state.clusters.groups]), lineage=lineage)
