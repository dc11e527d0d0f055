"""The map as a web directory: sections, their topics, and each topic's subtopics."""

import math
from dataclasses import dataclass, field
from itertools import zip_longest
from typing import Any

import numpy as np

from kcm.kernels.linalg import scaled, top_per_row
from kcm.labels.cooccurrence import Cooccurrence
from kcm.labels.keywords import region_keywords, unrepeated_rows
from kcm.labels.neurons import keyword_priors
from kcm.maps.state import State
from kcm.maps.subtopics import STORY_TERMS, story_rows
from kcm.maps.topics import (
    GENERAL,
    NAME_SEPARATOR,
    NAME_WORDS,
    Keywords,
    describe,
    name_from,
    spelled,
)
from kcm.topics import regions
from kcm.topics.merging import ward
from kcm.topics.neuron_vectors import embed

# For a map of format 1, which has no subtopics of its own, and is shown parts of its topics.
# Smaller ones are more specific, but their keywords rest on fewer documents.
_NEURONS_A_SUBTOPIC, _MOST_SUBTOPICS = 6, 6
# Sections for each square root of the topics. More are purer, but give less of an overview.
_SECTIONS_FACTOR = 1.3
_KEYWORDS, _LONGEST_SECTION_NAME = 10, 5


@dataclass(frozen=True)
class Subtopic:
    """A story within a topic, or the topic's general subtopic, which has its other documents.

    Attributes:
        id: Its number, which updates keep. No topic has the same.
        topic: The id of its topic.
        keywords, size, name: As for a topic. A general subtopic has its topic's keywords.
        general: Whether it is that one.
    """

    id: int
    topic: int
    keywords: Keywords
    size: int
    name: str
    general: bool


@dataclass(frozen=True)
class Branch:
    """A section, a topic or a subtopic.

    Attributes:
        keywords, size, neurons, name: As for a topic.
        topic: A topic's id, and None for the others.
        children: A section's topics, or a topic's subtopics, largest first.
        subtopic: A subtopic's id, and None for the others.
    """

    keywords: Keywords
    size: int
    neurons: list[int] = field(repr=False)
    name: str
    topic: int | None = None
    children: list["Branch"] = field(default_factory=list, repr=False)
    subtopic: int | None = None


def describe_subtopics(state: State, which: np.ndarray | None = None) -> list[Subtopic]:
    """The subtopics under a mask, or all."""
    subtopics = state.subtopics if which is None else state.subtopics.keep(which)
    vocabulary = state.vocabulary
    profiles = scaled(subtopics.profiles, by_column=keyword_priors(vocabulary) * np.sqrt(state.idf))
    profiles = unrepeated_rows(top_per_row(profiles, _KEYWORDS + 5), vocabulary)
    result = []
    for number, group in enumerate(np.searchsorted(state.topics.ids, subtopics.parents).tolist()):
        keywords = spelled(profiles, number, vocabulary, _KEYWORDS)
        name = name_from(keywords)
        general = not subtopics.is_story[number]
        if general:
            keywords = spelled(state.topics.keywords, group, vocabulary, _KEYWORDS)
            name = state.topics.name(group, vocabulary) + GENERAL
        id, parent = int(subtopics.ids[number]), int(subtopics.parents[number])
        name = state.topics.edits.names.get(id, name)
        size = round(subtopics.sizes[number])
        result.append(Subtopic(id, parent, keywords, size, name, general))
    return result


def names_of(state: State, ids: np.ndarray) -> dict[int, str]:
    """The names of the living topics and subtopics among some ids."""
    names = {id: name for id, name in state.topic_names.items() if id in ids}
    subtopics = describe_subtopics(state, np.isin(state.subtopics.ids, ids))
    return names | {each.id: each.name for each in subtopics}


def _neuron_subtopics(state: State) -> np.ndarray:
    """The subtopic to which each neuron's own keywords would belong, as a document."""
    keywords = state.neuron_keywords._replace(values=None)
    rows = story_rows(keywords.firsts(STORY_TERMS), state.idf)
    return state.subtopics.assign(rows, state.topics.of_neurons)


def _by_size(branches: list[Branch]) -> list[Branch]:
    return sorted(branches, key=lambda branch: -branch.size)


def _parts(state: State, vectors: np.ndarray) -> np.ndarray:
    parts = np.zeros(state.grid.size, np.int64)
    edges, used = state.grid.edges(), 0
    for group in range(len(state.topics.ids)):
        cells = np.flatnonzero(state.topics.groups == group)
        occupied = int(np.count_nonzero(state.hits[cells]))
        count = min(occupied // _NEURONS_A_SUBTOPIC, _MOST_SUBTOPICS)
        cut = ward(vectors[cells], regions.within(cells, edges)).cut(max(count, 1))
        parts[cells], used = used + cut, used + cut.max() + 1
    return parts


def _part_branches(state: State, parts: np.ndarray, threads: int) -> list[Branch]:
    """Parts of topics, each with the keywords that tell it from the rest of its topic."""
    vocabulary, groups = state.vocabulary, state.topics.groups
    cooccurrence = Cooccurrence(state.sums, vocabulary.terms.keys, state.topics.pairs)
    rows = region_keywords(
        state.sums, parts, vocabulary, state.shares, cooccurrence, threads, groups
    )
    branches = []
    for part in range(rows.height):
        keywords = spelled(rows, part, vocabulary, _KEYWORDS)
        neurons = np.flatnonzero(parts == part)
        size = round(state.hits[neurons].sum())
        branches.append(Branch(keywords, size, neurons.tolist(), name_from(keywords)))
    return branches


def _section(topics: list[Branch]) -> Branch:
    """Its topics, largest first, take turns to give it keywords, so that its name covers them."""

    def in_turns(lists: list[list[Any]]) -> list[Any]:
        return [item for turn in zip_longest(*lists) for item in turn if item is not None]

    keywords = {
        keyword.keyword: keyword for keyword in in_turns([topic.keywords for topic in topics])
    }
    words = list(dict.fromkeys(in_turns([topic.name.split(NAME_SEPARATOR) for topic in topics])))
    return Branch(
        list(keywords.values())[:_KEYWORDS],
        sum(topic.size for topic in topics),
        sorted(neuron for topic in topics for neuron in topic.neurons),
        NAME_SEPARATOR.join(words[: min(max(len(topics), NAME_WORDS), _LONGEST_SECTION_NAME)]),
        children=topics,
    )


def directory(state: State, threads: int) -> list[Branch]:
    groups, count = state.topics.groups, len(state.topics.ids)
    vectors = embed(state.sums, state.grid, state.hits, 2 * count, threads)
    # Topics on one subject go together wherever they lie, so any two may join.
    left, right = np.triu_indices(count, 1)
    merges = ward(regions.group_sums(vectors, groups), (left, right))
    sections = merges.cut(round(_SECTIONS_FACTOR * math.sqrt(count)))[groups]

    topics = {
        t.id: Branch(t.keywords[:_KEYWORDS], t.size, list(t.neurons), t.name, t.id)
        for t in describe(state.topics, state.hits, state.vocabulary, None, np.zeros(count))
    }
    if len(state.subtopics.ids):
        homes = _neuron_subtopics(state)
        for sub in describe_subtopics(state, state.subtopics.sizes >= 0.5):
            neurons = np.flatnonzero(homes == sub.id).tolist()
            topics[sub.topic].children.append(
                Branch(sub.keywords, sub.size, neurons, sub.name, subtopic=sub.id)
            )
    else:
        for branch in _part_branches(state, _parts(state, vectors), threads):
            if branch.size:
                topics[int(state.topics.of_neurons[branch.neurons[0]])].children.append(branch)
    members: list[list[Branch]] = [[] for _ in range(sections.max() + 1)]
    for topic in _by_size(list(topics.values())):
        topic.children[:] = _by_size(topic.children) if len(topic.children) > 1 else []
        members[sections[topic.neurons[0]]].append(topic)
    return _by_size(list(map(_section, members)))
