"""Keep a map's subtopics in step with its topics and its documents."""

from dataclasses import replace

import numpy as np

from kcm.building.fading import FAINTEST
from kcm.kernels.rows import Rows
from kcm.maps.state import State
from kcm.maps.vectors import table_vectors
from kcm.mining.subtopics import find_stories, story_rows
from kcm.parallel.threads import thread_map
from kcm.text.vectors import Vectors

# New stories are looked for in a batch, together with the documents that have none yet among so
# many of the latest. More find stories that unfold slowly.
RECENT_DOCUMENTS = 2000


def _latest_without_story(state: State, count: int) -> np.ndarray:
    if state.documents.index is None or count <= 0:
        return np.arange(0)
    index, subtopics = state.index, state.subtopics
    rows = np.flatnonzero(index.has_words & (index.neurons >= 0))[-count:]
    return rows[~np.isin(index.subtopics[rows], subtopics.ids[subtopics.is_story])]


def with_stories_of(state: State, sample: Vectors, threads: int) -> State:
    """The map with the stories among some documents that are about to be assigned.

    The table's latest documents count too. They join a new story only within their own topics.
    """
    matcher = state.matcher
    subtopics = state.subtopics.for_topics(state.topics.ids)

    def without_story(run: np.ndarray) -> tuple[Rows, np.ndarray]:
        some = sample.take(run)
        weighted = story_rows(some.rows, state.idf)
        free = subtopics.nearest(weighted).ids < 0
        return weighted.take(free), matcher.nearest_topics(some)[free]

    height = sample.rows.height
    parts = thread_map(
        without_story, np.array_split(np.arange(height), height // 2000 + 1), threads
    )
    arriving = sum(len(topics) for _, topics in parts)
    latest = _latest_without_story(state, RECENT_DOCUMENTS - height)
    if len(latest):
        weighted = story_rows(table_vectors(state, latest).rows, state.idf)
        topics = state.topics.of(state.index.neurons[latest])
        trained = state.documents.trained[latest]
        parts.append((weighted.take(trained), topics[trained]))
    rows, their_topics = zip(*parts, strict=True)
    every = Rows.stack(rows)
    placed = np.arange(every.height) >= arriving
    subtopics = subtopics.plus(*find_stories(every, np.concatenate(their_topics), placed, threads))
    state = state.with_subtopics(subtopics)
    if not len(latest):
        return state
    assigned = state.index.subtopics.copy()
    assigned[latest] = subtopics.assign(weighted, topics)
    return state.with_index(subtopics=assigned)


def _following_documents(state: State) -> np.ndarray:
    """Each subtopic's parent: for a story, the topic that most of its documents are in now."""
    index, subtopics = state.index, state.subtopics
    rows = np.flatnonzero(np.isin(index.subtopics, subtopics.ids[subtopics.is_story]))
    stories = np.searchsorted(subtopics.ids, index.subtopics[rows])
    topics = state.topics.of(index.neurons[rows])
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
    own = state.index.subtopics
    topics = state.topics.of(state.index.neurons)
    positions = np.minimum(np.searchsorted(subtopics.ids, own), len(subtopics.ids) - 1)
    fitting = (subtopics.ids[positions] == own) & (subtopics.parents[positions] == topics)
    own = np.where(fitting, own, subtopics.general(topics))
    # Copies share a subtopic, unless a map of an earlier release has them in two topics.
    firsts = state.documents.first_copies
    own = np.where(topics == topics[firsts], own[firsts], own)
    subtopics = replace(subtopics, sizes=subtopics.count(own, state.documents.weights))
    return state.with_subtopics(
        subtopics.keep(~subtopics.is_story | (subtopics.sizes > 0))
    ).with_index(subtopics=own)
