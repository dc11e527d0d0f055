"""Keep a map's subtopics in step with its topics and its documents."""

from dataclasses import replace

import numpy as np

from kcm.building.fading import FAINTEST
from kcm.maps.state import State
from kcm.maps.vectors import table_vectors
from kcm.mining.subtopics import story_rows
from kcm.parallel.threads import thread_map
from kcm.text.vectors import Vectors

# New stories are looked for among so many of the latest documents, or in the whole of a larger
# batch up to the second number. More find stories that unfold slowly.
RECENT_DOCUMENTS, MAX_RECENT_DOCUMENTS = 2000, 25_000


def with_stories_of(state: State, sample: Vectors, threads: int) -> State:
    """The map with the stories among some documents that are about to be assigned."""
    runs = np.array_split(np.arange(sample.rows.height), threads)
    state.matcher.prepare(threads)
    neurons = thread_map(
        lambda run: state.matcher.assign(sample.take(run), subtopics=False).neurons, runs, threads
    )
    topics = state.topics.of(np.concatenate(neurons))
    subtopics = state.subtopics.for_topics(state.topics.ids)
    return state.with_subtopics(
        subtopics.with_stories(story_rows(sample.rows, state.idf), topics, threads)
    )


def with_recent_stories(state: State, *, entered: int, threads: int) -> State:
    """The map with the stories among the latest rows of its table, of which so many have just
    `entered`."""
    state = in_step(state)
    table, index, subtopics = state.documents, state.index, state.subtopics
    count = min(max(RECENT_DOCUMENTS, entered), MAX_RECENT_DOCUMENTS)
    rows = np.flatnonzero(table.has_words & (index.neurons >= 0))[-count:]
    topics = state.topics.of(index.neurons[rows])
    tonight = np.isin(topics, topics[rows >= table.size - entered])
    general = tonight & (index.subtopics[rows] == subtopics.general(topics))
    if not general.any():
        return state
    rows, topics = rows[general], topics[general]
    weighted, trained = story_rows(table_vectors(state, rows).rows, state.idf), table.trained[rows]
    subtopics = subtopics.with_stories(weighted.take(trained), topics[trained], threads)
    assigned = index.subtopics.copy()
    assigned[rows] = subtopics.assign(weighted, topics)
    return state.with_subtopics(subtopics).with_index(subtopics=assigned)


def _following_documents(state: State) -> np.ndarray:
    """Each subtopic's parent: for a story, the topic that most of its documents are in now."""
    index, subtopics = state.index, state.subtopics
    rows = np.flatnonzero(np.isin(index.subtopics, subtopics.ids[subtopics.is_story]))
    stories, topics = (
        np.searchsorted(subtopics.ids, index.subtopics[rows]),
        state.topics.of(index.neurons[rows]),
    )
    strayed = (topics != subtopics.parents[stories]) & (topics >= 0)
    pairs, counts = np.unique(
        np.stack([stories[strayed], topics[strayed]]), axis=1, return_counts=True
    )
    most = 2 * counts > np.bincount(stories, minlength=len(subtopics.ids))[pairs[0]]
    parents = subtopics.parents.copy()
    parents[pairs[0, most]] = pairs[1, most]
    return parents


def in_step(state: State) -> State:
    """The map with a general subtopic for each topic, without stories that have no documents left,
    and with each indexed document in a subtopic of its own topic."""
    subtopics = state.subtopics
    if state.documents.index is None:
        subtopics = subtopics.keep(~subtopics.is_story | (subtopics.sizes >= FAINTEST))
        return state.with_subtopics(subtopics.for_topics(state.topics.ids))
    subtopics = replace(subtopics, parents=_following_documents(state)).for_topics(state.topics.ids)
    own, topics = state.index.subtopics, state.topics.of(state.index.neurons)
    positions = np.minimum(np.searchsorted(subtopics.ids, own), len(subtopics.ids) - 1)
    fitting = (subtopics.ids[positions] == own) & (subtopics.parents[positions] == topics)
    own = np.where(fitting, own, subtopics.general(topics))
    subtopics = replace(subtopics, sizes=subtopics.count(own, state.documents.weights))
    return state.with_subtopics(
        subtopics.keep(~subtopics.is_story | (subtopics.sizes > 0))
    ).with_index(subtopics=own)
