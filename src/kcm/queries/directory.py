"""The map as a web directory: sections, their topics, and each topic's subtopics."""

import math
from dataclasses import dataclass, field

import numpy as np

from kcm.maps.state import State
from kcm.mining import regions
from kcm.mining.cooccurrence import Cooccurrence
from kcm.mining.embedding import embed
from kcm.mining.keywords import region_keywords
from kcm.mining.topics import Keywords, name_from, spelled

# Smaller subtopics are more specific, but their keywords rest on fewer documents.
_NEURONS_A_SUBTOPIC, _MOST_SUBTOPICS = 6, 6
# Sections for each square root of the topics. More are purer, but give less of an overview.
_SECTIONS_FACTOR = 1.3


@dataclass(frozen=True)
class Branch:
    """A section, a topic or a subtopic.

    Attributes:
        keywords, size, neurons: As for a topic.
        topic: A topic's id, and None for the others.
        children: A section's topics, or a topic's subtopics, largest first.
    """

    keywords: Keywords
    size: int
    neurons: list[int] = field(repr=False)
    topic: int | None = None
    children: list["Branch"] = field(default_factory=list, repr=False)

    @property
    def name(self) -> str:
        """Its first three keywords."""
        return name_from(self.keywords)


def _by_size(branches: list[Branch]) -> list[Branch]:
    return sorted(branches, key=lambda branch: -branch.size)


def _subtopics(state: State, vectors: np.ndarray) -> np.ndarray:
    parts = np.zeros(state.grid.size, np.int64)
    edges, used = state.grid.edges(), 0
    for group in range(len(state.topics.ids)):
        cells = np.flatnonzero(state.topics.groups == group)
        count = min(
            int(np.count_nonzero(state.hits[cells])) // _NEURONS_A_SUBTOPIC, _MOST_SUBTOPICS
        )
        cut = regions.agglomerate(vectors[cells], regions.within(cells, edges)).cut(max(count, 1))
        parts[cells], used = used + cut, used + cut.max() + 1
    return parts


def directory(state: State, threads: int) -> list[Branch]:
    groups, count = state.topics.groups, len(state.topics.ids)
    vectors = embed(state.sums, state.grid, state.hits, 2 * count, threads)
    # Topics on one subject go together wherever they lie, so any two may join.
    left, right = np.triu_indices(count, 1)
    merges = regions.agglomerate(regions.group_sums(vectors, groups), (left, right))
    sections = merges.cut(round(_SECTIONS_FACTOR * math.sqrt(count)))[groups]

    cooccurrence = Cooccurrence(state.sums, state.vocabulary.terms.keys, state.topics.pairs)

    def level(parts: np.ndarray, parents: np.ndarray | None = None) -> list[Branch]:
        keywords = state.topics.keywords
        if parts is not groups:
            keywords = region_keywords(
                state.sums, parts, state.vocabulary, state.shares, cooccurrence, threads, parents
            )
        return [
            Branch(
                spelled(keywords, part, state.vocabulary, 10),
                round(state.hits[parts == part].sum()),
                np.flatnonzero(parts == part).tolist(),
                int(state.topics.ids[part]) if parts is groups else None,
            )
            for part in range(keywords.height)
        ]

    top, middle = level(sections), level(groups)
    for branch in _by_size(level(_subtopics(state, vectors), groups)):
        parent = middle[groups[branch.neurons[0]]]
        if branch.size and len(branch.neurons) < len(parent.neurons):
            parent.children.append(branch)
    for branch in _by_size(middle):
        top[sections[branch.neurons[0]]].children.append(branch)
    return _by_size(top)
