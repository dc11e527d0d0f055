"""Cluster documents into topics: spherical k-means, and merging of its clusters."""

import math

import numpy as np

from kcm.kernels.keys import top_k
from kcm.kernels.linalg import gram, scaled, unit_rows
from kcm.mining import regions
from kcm.mining.embedding import embed, topicality
from kcm.som.blocks import Block
from kcm.som.grid import Grid
from kcm.som.metric import DENSE_SCALE, Blend, Metric, dense_parts
from kcm.som.regions import centres_of
from kcm.som.sums import Sums

# How a document is matched with a topic. A term weighs its topicality times this power of its idf:
# more of the idf suits stories, and less suits broad subjects.
IDF_POWER = 0.1
# More of the term vectors helps texts that share few words, and blurs topics that one word names.
TOPIC_BLEND = Blend(term_vectors=1.8, length_power=0.5, embedding=1.5)
# What the dense vectors count for when clusters are compared with each other.
MERGING_BLEND = Blend(term_vectors=0.1, length_power=0, embedding=1.0)

# The smallest topic has this many times the root of the documents, and at least so many. Lower
# gives small subjects a topic, and gives more topics to read.
SMALLEST_TOPIC_FACTOR, MIN_TOPIC_DOCUMENTS = 0.5, 8
# Two clusters are one topic if their centres have this cosine. Higher gives more, finer topics.
SAME_TOPIC_COSINE = 0.5
# With a given count, clusters whose documents have this mean cosine are merged first, as parts of
# one story. Lower would join broad subjects, and leave the count to small outliers.
ONE_STORY_COSINE = 0.11
# Clustering starts from this many times the clusters that are wanted. More escape local optima.
OVERCLUSTERING = 2
MAX_AUTOMATIC_TOPICS, MIN_NEURONS_PER_TOPIC = 120, 4
# Rounds of k-means before merging and after it. More gain little.
FIRST_ROUNDS, LAST_ROUNDS = 2, 5

_COMPARED_TERMS, _COMPARED_CELLS = 30_000, 5_000_000


def smallest_topic(documents: float) -> float:
    """The fewest documents that make a topic, in a corpus of this size."""
    return max(
        SMALLEST_TOPIC_FACTOR * math.sqrt(documents), min(MIN_TOPIC_DOCUMENTS, documents / 10)
    )


def topic_term_weights(
    sums: Sums, grid: Grid, idf: np.ndarray, threads: int, terms: np.ndarray | None = None
) -> np.ndarray:
    """What some terms, or all, weigh when a document is matched with the topics."""
    rarity = (idf if terms is None else idf[terms]).astype(np.float64) ** IDF_POWER
    return (topicality(sums, grid, threads, terms) * rarity).astype(np.float32)


def renumbered(groups: np.ndarray) -> np.ndarray:
    """The same groups numbered from 0 without gaps. -1 stays."""
    used = np.bincount(groups[groups >= 0], minlength=1) > 0
    return np.where(groups >= 0, np.cumsum(used)[groups] - 1, -1).astype(np.int32)


def k_means(
    block: Block, groups: np.ndarray, metric: Metric, rounds: int, threads: int
) -> np.ndarray:
    """Move each row to its nearest centre, of which it is first left out. No cluster is emptied.

    A row of group -1 is in none to begin with.
    """
    count = int(groups.max()) + 1
    for _ in range(rounds):
        moved = block.winners(
            centres_of(block.sums(groups, count, threads), metric, threads), groups, threads
        )
        while len(emptied := np.setdiff1d(groups[groups >= 0], moved)):
            moved = np.where(np.isin(groups, emptied), groups, moved)
        settled, groups = np.mean(moved != groups) < 0.002, moved
        if settled:
            break
    return groups


class Clusters:
    """The inner products of clusters' sums, on which they can be compared and merged.

    They are taken over the terms that most clusters share, and over more of those if `thorough`.
    """

    def __init__(
        self, sums: Sums, sizes: np.ndarray, metric: Metric, threads: int, *, thorough: bool = False
    ) -> None:
        terms = max(_COMPARED_TERMS, thorough * _COMPARED_CELLS // len(sizes))
        shared = top_k(sums.totals.lengths, terms)
        totals = scaled(sums.totals.take(shared), metric.term_weights[shared])
        self.products = gram(totals, threads).astype(np.float64)
        np.fill_diagonal(self.products, centres_of(sums, metric, threads).squared_norms)
        self._own = 1.0  # a document's product with itself
        if metric.blend and sums.dense is not None:
            weights = MERGING_BLEND.term_vectors, MERGING_BLEND.embedding
            for part, weight in zip(dense_parts(sums.dense / DENSE_SCALE), weights, strict=True):
                self.products += weight * np.einsum("ad,bd->ab", part, part)
                self._own += weight * bool(part.size)
        self.sizes = sizes.astype(np.float64)
        self.numbers = np.arange(len(sizes))
        # Merged clusters get the mean of their parts' cosines. Their centres' own would grow with
        # every merge, until one general cluster had swallowed the rest.
        self.cosines = self.corrected_cosines()

    def corrected_cosines(self, least_shared: float = 0.02) -> np.ndarray:
        """Between the centres that the clusters would have with endless documents.

        Each document's product with itself is left out, or small clusters would all seem far apart.
        At least the share `least_shared` of a squared length stays.
        """
        sizes = np.maximum(self.sizes, 1)
        squares = self.products.diagonal()
        corrected = (squares - self._own * sizes) * sizes / np.maximum(sizes - 1, 1)
        lengths = np.sqrt(np.maximum(corrected, least_shared * squares) + 1e-12)
        return self.products / lengths / lengths[:, None]

    def plain_cosines(self) -> np.ndarray:
        """Between the centres as they are."""
        lengths = np.sqrt(self.products.diagonal() + 1e-12)
        return self.products / lengths / lengths[:, None]

    def _ward_costs(self) -> np.ndarray:
        a = np.sqrt(self.products.diagonal() + 1e-12)
        cosines = self.plain_cosines()
        b = a[:, None]
        return a + b - np.sqrt(np.maximum(a * a + b * b + 2 * a * b * cosines, 0))

    def _merge_best(self, merits: np.ndarray) -> None:
        a, b = sorted(divmod(int(merits.argmax()), len(merits)))
        share = self.sizes[b] / max(self.sizes[a] + self.sizes[b], 1)
        self.cosines[a] = self.cosines[:, a] = self.cosines[a] + share * (
            self.cosines[b] - self.cosines[a]
        )
        self.cosines = np.delete(np.delete(self.cosines, b, 0), b, 1)
        self.products[a] += self.products[b]
        self.products[:, a] += self.products[:, b]
        self.sizes[a] += self.sizes[b]
        self.products = np.delete(np.delete(self.products, b, 0), b, 1)
        self.sizes = np.delete(self.sizes, b)
        self.numbers = np.where(self.numbers == b, a, self.numbers - (self.numbers > b))

    def merge_to(self, count: int) -> "Clusters":
        """Merge until so many are left: first the parts of one story, and then by Ward's method.

        Ward's method alone would cut a large story in two before it parted two small ones.
        """
        while len(self.sizes) > count:
            itself = np.diag(np.full(len(self.sizes), np.inf))
            sizes = np.maximum(self.sizes, 1)
            cosines = self.products / sizes / sizes[:, None] / self._own - itself
            self._merge_best(
                cosines if cosines.max() >= ONE_STORY_COSINE else -self._ward_costs() - itself
            )
        return self

    def merge_similar(self, least: float = 0, cosine: float = SAME_TOPIC_COSINE) -> "Clusters":
        """Merge those that are one topic, and then each smaller than `least` with its nearest."""
        while len(self.sizes) > 1:
            cosines = self.cosines - np.diag(np.full(len(self.sizes), np.inf))
            if cosines.max() < cosine:
                if self.sizes.min() >= least:
                    break
                cosines[self.sizes >= least] = -np.inf
            self._merge_best(cosines)
        return self


def clusters_of(block: Block, groups: np.ndarray, metric: Metric, threads: int) -> Clusters:
    """The clusters of a block's rows. Those in group -1 are in none."""
    sizes = np.bincount(groups[groups >= 0])
    return Clusters(block.sums(groups, len(sizes), threads), sizes, metric, threads)


def find_topics(
    block: Block,
    neurons: np.ndarray,
    sums: Sums,
    grid: Grid,
    metric: Metric,
    *,
    n_topics: int | None,
    threads: int,
) -> np.ndarray:
    """Each row's topic, numbered from the largest.

    Args:
        block: A sample of the documents, under the topics' `metric`.
        neurons: Where they lie on a map with these `sums`, whose regions are the first clusters.
    """
    hits = np.bincount(neurons, minlength=grid.size)
    least = smallest_topic(block.rows.height)
    most = max(min(MAX_AUTOMATIC_TOPICS, grid.size // MIN_NEURONS_PER_TOPIC), min(grid.size, 8))
    first = (
        OVERCLUSTERING * n_topics
        if n_topics
        else min(math.ceil(block.rows.height / least / 1.5), 2 * most)
    )
    vectors = embed(sums, grid, hits, first, threads)
    if sums.dense is not None:
        weights = MERGING_BLEND.term_vectors, MERGING_BLEND.embedding
        parts = zip(dense_parts(sums.dense), weights, strict=True)
        vectors = np.hstack(
            [vectors, *(unit_rows(part) * hits[:, None] * math.sqrt(w) for part, w in parts)]
        )
    first = min(first, int(np.count_nonzero(hits)))
    groups = renumbered(regions.agglomerate(vectors, grid.edges()).cut(first)[neurons])
    groups = k_means(block, groups, metric, FIRST_ROUNDS, threads)
    clusters = clusters_of(block, groups, metric, threads)
    clusters = (
        clusters.merge_to(n_topics) if n_topics else clusters.merge_similar(least).merge_to(most)
    )
    groups = k_means(block, clusters.numbers[groups], metric, LAST_ROUNDS, threads)
    return np.argsort(np.argsort(-np.bincount(groups), kind="stable"))[groups].astype(np.int32)
