"""A map's topics: their ids, where they lie, and their keywords and names."""

from dataclasses import dataclass, field, replace
from typing import NamedTuple

import numpy as np

from kcm.documents.query import Query
from kcm.documents.table import Index
from kcm.kernels.rows import Rows
from kcm.labels.cooccurrence import Pairs
from kcm.maps.edits import Edits
from kcm.text.vocabulary import Vocabulary

# A topic's typical documents are chosen among so many of its best-fitting ones.
REPRESENTATIVES, REPRESENTATIVE_CANDIDATES = 5, 2000
NAME_WORDS = 3
NAME_SEPARATOR, GENERAL = " · ", " (general)"


class Keyword(NamedTuple):
    keyword: str
    score: float


Keywords = list[Keyword]


@dataclass(frozen=True)
class Topic:
    """One topic of a map.

    Attributes:
        id: Its number, which updates keep.
        keywords: Pairs of keyword and score, best first.
        size: Its documents, faded by any half-life.
        neurons: Where it lies on the map.
        documents: The ids of a few typical documents, if the map has an index.
        name: An editor's, or else three of its keywords, which change only when the topic does.
        coherence: How much its first ten keywords occur together: their mean NPMI, from -1 to 1.
    """

    id: int
    keywords: Keywords
    size: int
    neurons: list[int] = field(repr=False)
    documents: list[str] = field(repr=False)
    name: str
    coherence: float


def name_from(keywords: Keywords) -> str:
    return NAME_SEPARATOR.join(word for word, _ in keywords[:NAME_WORDS])


def positions_in(ids: np.ndarray, wanted: np.ndarray) -> np.ndarray:
    """Where each wanted id stands among ascending ones, or -1."""
    return np.where(np.isin(wanted, ids), np.searchsorted(ids, wanted), -1)


@dataclass(frozen=True, eq=False)
class Partition:
    """A division of the neurons into parts that have ids."""

    ids: np.ndarray  # int32, ascending
    groups: np.ndarray  # int32: each neuron's position in `ids`

    @staticmethod
    def by_ids(neuron_ids: np.ndarray) -> "Partition":
        return Partition(
            *(part.astype(np.int32) for part in np.unique(neuron_ids, return_inverse=True))
        )

    @property
    def of_neurons(self) -> np.ndarray:
        return self.ids[self.groups]

    def of(self, neurons: np.ndarray) -> np.ndarray:
        """The ids of some neurons. Neuron -1 has id -1."""
        return np.append(self.of_neurons, np.int32(-1))[neurons]

    def sizes(self, hits: np.ndarray) -> np.ndarray:
        return np.bincount(self.groups, hits, len(self.ids))


@dataclass(frozen=True, eq=False)
class Topics(Partition):
    """A map's living topics, as arrays.

    A topic is one cluster of documents, under the same id, until an editor merges it with others.
    Each cluster keeps its own centre, so a merged topic draws what its parts did.
    """

    clusters: Partition
    keywords: Rows
    names: Rows  # the terms of each one's automatic name
    pairs: Pairs
    edits: Edits

    @classmethod
    def blank(cls) -> "Topics":
        none, no_rows = np.empty(0, np.int32), Rows.empty(0, 0)
        return cls(none, none, Partition(none, none), no_rows, no_rows, Pairs(), Edits())

    def name(self, group: int, vocabulary: Vocabulary) -> str:
        given = self.edits.names.get(int(self.ids[group]))
        return given or name_from(spelled(self.names, group, vocabulary))

    def regrouped(self, neuron_clusters: np.ndarray) -> "Topics":
        """The topics with each neuron given a cluster's id.

        A new one has no keywords or name yet.
        """
        new = Partition.by_ids(self.edits.resolved(neuron_clusters))
        rows = positions_in(self.ids, new.ids)
        keywords, names = (
            Rows.stack([old, Rows.empty(1, 0)]).take(rows) for old in (self.keywords, self.names)
        )
        return Topics(
            new.ids,
            new.groups,
            Partition.by_ids(neuron_clusters),
            keywords,
            names,
            self.pairs,
            self.edits,
        )

    def edited(self, edits: Edits) -> "Topics":
        return replace(self, edits=edits).regrouped(self.clusters.of_neurons)


def spelled(rows: Rows, number: int, vocabulary: Vocabulary, most: int | None = None) -> Keywords:
    """One row of scored terms, as pairs of keyword and score."""
    terms, scores = rows.row(number)
    return list(map(Keyword, vocabulary.spellings.get(terms[:most]), scores[:most].tolist()))


def representatives(topics: Topics, index: Index, vocabulary: Vocabulary) -> list[np.ndarray]:
    """Each topic's documents that say most of its keywords, at most one from a neuron."""
    result = []
    groups = np.where(index.neurons >= 0, topics.groups[index.neurons], -1)
    order = np.lexsort((-index.fits, groups))
    bounds = np.searchsorted(groups[order], np.arange(len(topics.ids) + 1))
    for group in range(len(topics.ids)):
        members = order[bounds[group] : bounds[group + 1]][:REPRESENTATIVE_CANDIDATES]
        query = Query.of_terms(topics.keywords.between(group, group + 1), vocabulary)
        cosines = index.cosines(query, np.sort(members))[np.argsort(np.argsort(members))]
        best = members[np.argsort(-cosines, kind="stable")]
        seconds = np.ones(len(best), bool)
        seconds[np.unique(index.neurons[best], return_index=True)[1]] = False
        result.append(best[np.argsort(seconds, kind="stable")[:REPRESENTATIVES]])
    return result


def describe(
    topics: Topics,
    hits: np.ndarray,
    vocabulary: Vocabulary,
    index: Index | None,
    coherences: np.ndarray,
) -> list[Topic]:
    sizes = topics.sizes(hits)
    chosen = None if index is None else representatives(topics, index, vocabulary)
    return [
        Topic(
            int(topics.ids[group]),
            spelled(topics.keywords, group, vocabulary),
            round(sizes[group]),
            np.flatnonzero(topics.groups == group).tolist(),
            index.ids.get(chosen[group]) if index and chosen else [],
            topics.name(group, vocabulary),
            round(float(coherences[group]), 3),
        )
        for group in range(len(topics.ids))
    ]
