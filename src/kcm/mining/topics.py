"""Topics: connected regions of the map, with ids that keep their meaning."""

import math
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from kcm.documents.query import Query
from kcm.documents.table import Index
from kcm.kernels.rows import Rows
from kcm.mining import regions
from kcm.mining.cooccurrence import Cooccurrence, Pairs
from kcm.mining.embedding import embed
from kcm.mining.keywords import region_keywords
from kcm.som.grid import MIN_DOCUMENTS_PER_NEURON, Grid
from kcm.som.sums import Sums
from kcm.text.vocabulary import Vocabulary

# A topic's typical documents are chosen among so many of its best-fitting ones.
REPRESENTATIVES, REPRESENTATIVE_CANDIDATES = 5, 2000
# The automatic count is about the map's side, up to this. More topics are purer but harder to read.
MAX_AUTOMATIC_TOPICS = 40
# Near ties lead greedy merging astray, so it is retried with the dimensions rescaled at random by
# about this much. Each retry costs as much again, so their neurons together are bounded too.
RETRY_NOISE, MAX_RETRIES, MAX_RETRIED_NEURONS = 0.3, 5, 2000

Keywords = list[tuple[str, float]]


@dataclass(frozen=True)
class Topic:
    """One topic of a map.

    Attributes:
        id: Its number, which updates keep.
        keywords: Pairs of keyword and score, best first.
        size: Its documents, faded by any half-life.
        neurons: Where it lies on the map.
        documents: The ids of a few typical documents, if the map has an index.
    """

    id: int
    keywords: Keywords
    size: int
    neurons: list[int] = field(repr=False)
    documents: list[str] = field(repr=False)

    @property
    def name(self) -> str:
        """Its first three keywords."""
        return name_from(self.keywords)


def name_from(keywords: Keywords) -> str:
    return " · ".join(word for word, _ in keywords[:3])


class Topics(NamedTuple):
    """A map's topics, as arrays."""

    ids: np.ndarray  # int32, ascending
    groups: np.ndarray  # int32: each neuron's position in `ids`
    keywords: Rows
    pairs: Pairs
    next_id: int  # above every id that was ever used

    @classmethod
    def blank(cls, next_id: int) -> "Topics":
        """No topics yet."""
        none = np.empty(0, np.int32)
        return cls(none, none, Rows.empty(0, 0), Pairs(), next_id)

    @property
    def of_neurons(self) -> np.ndarray:
        return self.ids[self.groups]

    def sizes(self, hits: np.ndarray) -> np.ndarray:
        return np.bincount(self.groups, hits, len(self.ids))


def find_regions(
    sums: Sums, grid: Grid, hits: np.ndarray, n_topics: int | None, threads: int
) -> np.ndarray:
    """Each neuron's region, numbered from the largest."""
    occupied = int(np.count_nonzero(hits))
    usual = min(
        max(round(math.sqrt(min(grid.size, hits.sum() / MIN_DOCUMENTS_PER_NEURON))), 2),
        MAX_AUTOMATIC_TOPICS,
    )
    vectors = embed(sums, grid, hits, n_topics or usual, threads)
    merges = regions.agglomerate(vectors, grid.edges())
    count = min(n_topics or regions.natural_count(merges, usual), occupied)
    skews = np.exp(
        RETRY_NOISE
        * np.random.default_rng(0).standard_normal(
            (min(MAX_RETRIED_NEURONS // grid.size, MAX_RETRIES), vectors.shape[1])
        )
    )
    tries = [merges, *(regions.agglomerate(vectors * skew, grid.edges()) for skew in skews)]
    groups = max(
        (regions.refine(merged.cut(count), vectors, grid.edges()) for merged in tries),
        key=lambda groups: np.linalg.norm(regions.group_sums(vectors, groups), axis=1).sum(),
    )
    return np.argsort(np.argsort(-np.bincount(groups, hits), kind="stable"))[groups]


def label_topics(
    ids: np.ndarray,
    sums: Sums,
    *,
    next_id: int,
    vocabulary: Vocabulary,
    shares: np.ndarray,
    cooccurrence: Cooccurrence,
    threads: int,
) -> Topics:
    """Choose the keywords of the topics, given each neuron's topic id."""
    distinct, groups = np.unique(ids, return_inverse=True)
    keywords = region_keywords(sums, groups, vocabulary, shares, cooccurrence, threads)
    next_id = max(next_id, int(distinct[-1]) + 1)
    return Topics(
        distinct.astype(np.int32), groups.astype(np.int32), keywords, cooccurrence.pairs, next_id
    )


def spelled(rows: Rows, number: int, vocabulary: Vocabulary, most: int | None = None) -> Keywords:
    """One row of scored terms, as pairs of keyword and score."""
    terms, scores = rows.row(number)
    return list(zip(vocabulary.spellings.get(terms[:most]), scores[:most].tolist(), strict=True))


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
    topics: Topics, hits: np.ndarray, vocabulary: Vocabulary, index: Index | None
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
        )
        for group in range(len(topics.ids))
    ]
