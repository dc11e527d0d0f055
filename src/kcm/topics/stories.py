"""Find stories, and keep a map's subtopics in step with its topics and its documents."""

from dataclasses import replace

import numpy as np

from kcm.kernels import core
from kcm.kernels.linalg import column_counts, transposed
from kcm.kernels.rows import Rows
from kcm.maps.state import State
from kcm.maps.subtopics import MEMBER_COSINE, Subtopics, profiles_of, story_rows
from kcm.maps.topics import positions_in
from kcm.maps.vectors import table_vectors
from kcm.parallel.threads import thread_map
from kcm.topics.clustering import renumbered
from kcm.topics.continuing import best_pairs, overlaps
from kcm.upkeep.fading import FAINTEST

# An episode's documents have this mean cosine with each other, and a story's episodes have this
# one between their profiles. Higher gives more and narrower stories.
STORY_COSINE = 0.19
# Fewer give more, and smaller, stories.
MIN_STORY_DOCUMENTS = 4
# Documents that are clustered at once. Time and memory grow with the square of this.
CLUSTERED_AT_ONCE = 2500


def _clusters(rows: Rows, cosine: float, least: int) -> np.ndarray:
    """Each row's cluster, or -1 if that has fewer than `least` rows."""
    columns = transposed(rows.with_columns(column_counts(rows) > 1))
    roots = core.average_linkage(transposed(columns), columns, cosine)
    return renumbered(np.where(np.bincount(roots)[roots] >= least, roots, -1))


def _story_cosine(known: Subtopics) -> float:
    """Once readers follow a map's stories, one is swallowed by a broader one less readily."""
    return MEMBER_COSINE if known.is_story.any() else STORY_COSINE


def find_stories(
    rows: Rows, topics: np.ndarray, placed: np.ndarray, cosine: float, threads: int
) -> tuple[np.ndarray, Rows]:
    """The stories among some documents: the topic that most of each one's are in, and its profile.

    Args:
        rows, topics: The documents as `story_rows`, and their topic ids.
        placed: A mask of those that cannot follow a story into another topic.
        cosine: From which episodes are one story.
    """
    runs = np.array_split(np.argsort(topics, kind="stable"), rows.height // CLUSTERED_AT_ONCE + 1)
    found = thread_map(
        lambda run: _clusters(rows.take(run), STORY_COSINE, MIN_STORY_DOCUMENTS), runs, threads
    )
    episodes = np.full(rows.height, -1, np.int32)
    for run, clusters in zip(runs, found, strict=True):
        episodes[run] = np.where(clusters >= 0, clusters + episodes.max(initial=-1) + 1, -1)
    if episodes.max(initial=-1) < 0:
        return np.empty(0, np.int32), Rows.empty(0, rows.width)
    stories = np.append(_clusters(profiles_of(rows, episodes), cosine, 1), np.int32(-1))[episodes]
    ids, groups = np.unique(topics, return_inverse=True)
    votes = np.zeros((stories.max() + 2, len(ids)))
    np.add.at(votes, (stories, groups), 1)
    parents = ids[votes.argmax(axis=1)]
    joining = (stories >= 0) & (~placed | (topics == parents[stories]))
    kept = np.bincount(stories[joining], minlength=len(parents) - 1) >= MIN_STORY_DOCUMENTS
    return parents[:-1][kept], profiles_of(rows, stories).take(kept)


def _with_parents(subtopics: Subtopics, stories: np.ndarray, topics: np.ndarray) -> Subtopics:
    """With each story under the topic that most of its documents are in, given some documents'
    subtopic and topic ids. It stays where it is unless another topic has more of them."""
    places = positions_in(subtopics.ids, stories)
    told = (places >= 0) & (topics >= 0)
    told[told] = subtopics.is_story[places[told]]
    width = int(topics.max(initial=0)) + 1
    pairs, counts = np.unique(places[told] * width + topics[told], return_counts=True)
    places, topics = np.divmod(pairs, width)
    best_last = np.argsort(2 * counts + (topics == subtopics.parents[places]), kind="stable")
    parents = subtopics.parents.copy()
    parents[places[best_last]] = topics[best_last]
    return replace(subtopics, parents=parents)


def _matched(state: State, counts: Rows, threads: int) -> tuple[Rows, np.ndarray]:
    """Some documents as `story_rows`, and the id of the story that each belongs to, or -1."""

    def match(run: np.ndarray) -> tuple[Rows, np.ndarray]:
        weighted = story_rows(counts.take(run), state.idf)
        return weighted, state.subtopics.nearest(weighted).ids

    runs = np.array_split(np.arange(counts.height), counts.height // CLUSTERED_AT_ONCE + 1)
    parts, found = zip(*thread_map(match, runs, threads), strict=True)
    return Rows.stack(parts), np.concatenate(found)


def _continued(earlier: Subtopics, old: np.ndarray, found: Subtopics, new: np.ndarray) -> Subtopics:
    """Newly found stories, each under the id of an earlier one that it continues, or a new one.
    An earlier story that has lost most of its documents to them goes.

    Args:
        old, new: Some documents' story ids among the `earlier` and the `found`, or -1.
    """
    old, new = positions_in(earlier.ids, old), positions_in(found.ids, new)
    shared = overlaps(old, new, len(earlier.ids))
    sizes = np.bincount(old[old >= 0], minlength=len(earlier.ids))
    heirs = best_pairs(shared * (2 * shared > np.minimum(sizes[:, None], shared.sum(axis=0))))
    places = np.where(heirs >= 0, heirs + len(heirs), np.arange(len(heirs)))
    both = earlier.plus(found.parents, found.profiles)
    renewed = replace(earlier, parents=both.parents[places], profiles=both.profiles.take(places))
    others = found.keep(~np.isin(np.arange(len(found.ids)), heirs))
    kept = renewed.keep((heirs >= 0) | (2 * shared.sum(axis=1) <= sizes))
    return kept.plus(others.parents, others.profiles)


def with_stories_found(state: State, counts: Rows, clusters: np.ndarray, threads: int) -> State:
    """A map that is being built, with the stories of a sample. Edited stories stay as they are.

    Args:
        counts, clusters: How often each document holds each term, and its cluster's id or -1.
    """
    edits, topics = state.topics.edits, state.topics.edits.resolved(clusters)
    rows, old = _matched(state, counts, threads)
    earlier = _with_parents(state.subtopics, old, topics)
    free = (topics >= 0) & ~edits.are_edited(old)
    rows, topics, old = rows.take(free), topics[free], old[free]
    placed, cosine = np.zeros(rows.height, bool), _story_cosine(earlier)
    found = Subtopics.blank().plus(*find_stories(rows, topics, placed, cosine, threads))
    if old.max(initial=-1) >= 0:
        subtopics = _continued(earlier, old, found, found.nearest(rows).ids)
        return state.with_subtopics(subtopics.for_topics(state.topics.ids))
    subtopics = earlier.for_topics(state.topics.ids)
    return state.with_subtopics(subtopics.plus(found.parents, found.profiles))


def with_stories_of(state: State, counts: Rows, clusters: np.ndarray, threads: int) -> State:
    """The map with the new stories among some documents that are about to be added.

    The table's latest documents count too. They join a new story only within their own topics.

    Args:
        counts, clusters: As for `with_stories_found`.
    """
    subtopics = state.subtopics.for_topics(state.topics.ids)
    topics = state.topics.edits.resolved(clusters)
    rows, stories = _matched(state, counts, threads)
    free = (stories < 0) & (topics >= 0)
    rows, topics = rows.take(free), topics[free]
    arriving = rows.height

    # Those that came just before are clustered with them, for stories that unfold slowly.
    latest = state.documents.latest(CLUSTERED_AT_ONCE - 1 - counts.height)
    if len(latest):
        latest = latest[~np.isin(state.index.subtopics[latest], subtopics.ids[subtopics.is_story])]
    if len(latest):
        weighted = story_rows(table_vectors(state, latest).rows, state.idf)
        own, trained = state.topics.of(state.index.neurons[latest]), state.documents.trained[latest]
        rows, topics = Rows.stack([rows, weighted.take(trained)]), np.append(topics, own[trained])
    placed, cosine = np.arange(rows.height) >= arriving, _story_cosine(subtopics)
    subtopics = subtopics.plus(*find_stories(rows, topics, placed, cosine, threads))
    state = state.with_subtopics(subtopics)
    if not len(latest):
        return state
    index = state.index.with_rows(latest, subtopics=subtopics.assign(weighted, own))
    return state.with_index(subtopics=index.subtopics)


def in_step(state: State) -> State:
    """The map with a general subtopic for each topic, without stories that have no documents left,
    and with each indexed document in a subtopic of its own topic."""
    subtopics = state.subtopics
    if state.documents.index is None:
        subtopics = subtopics.keep(~subtopics.is_story | (subtopics.sizes >= FAINTEST))
        return state.with_subtopics(subtopics.for_topics(state.topics.ids))
    own, topics = state.index.subtopics, state.topics.of(state.index.neurons)
    subtopics = _with_parents(subtopics, own, topics).for_topics(state.topics.ids)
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
