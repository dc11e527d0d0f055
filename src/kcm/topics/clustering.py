"""Cluster documents into topics: spherical k-means, and merging of its clusters."""

import math
from functools import partial

import numpy as np

from kcm.kernels.linalg import unit_rows
from kcm.som.blocks import Block
from kcm.som.grid import Grid
from kcm.som.metric import Metric, dense_parts
from kcm.som.regions import centres_of, leaning
from kcm.som.sums import Sums
from kcm.topics.comparison import SAME_SUBJECT, Clusters, Pairs, comparable_parts
from kcm.topics.merging import ward
from kcm.topics.neuron_vectors import embed

# The smallest topic has this many times the root of the documents, and at least so many. Lower
# gives small subjects a topic, and gives more topics to read.
SMALLEST_TOPIC_FACTOR, MIN_TOPIC_DOCUMENTS = 0.5, 8
# With a given count, clusters whose documents have this mean cosine are merged first, as parts of
# one story. Lower would join broad subjects, and leave the count to small outliers.
ONE_STORY_COSINE = 0.11
# Clustering starts from this many times the clusters that are wanted. More escape local optima.
OVERCLUSTERING = 2
MAX_AUTOMATIC_TOPICS, MIN_NEURONS_PER_TOPIC = 120, 4
# Rounds of k-means before merging and after it. More gain little.
FIRST_ROUNDS, LAST_ROUNDS = 2, 5
# What `by_subject` gives, at least, for two clusters that should stay apart.
APART = 2


def smallest_topic(documents: float) -> float:
    """The fewest documents that make a topic, in a corpus of this size."""
    return max(
        SMALLEST_TOPIC_FACTOR * math.sqrt(documents), min(MIN_TOPIC_DOCUMENTS, documents / 10)
    )


def most_topics(grid: Grid) -> int:
    """How many topics a map may find by itself."""
    return max(min(MAX_AUTOMATIC_TOPICS, grid.size // MIN_NEURONS_PER_TOPIC), min(grid.size, 8))


def renumbered(groups: np.ndarray) -> np.ndarray:
    """The same groups numbered from 0 without gaps. -1 stays."""
    used = np.bincount(groups[groups >= 0], minlength=1) > 0
    return np.where(groups >= 0, np.cumsum(used)[groups] - 1, -1).astype(np.int32)


def k_means(
    block: Block,
    groups: np.ndarray,
    metric: Metric,
    rounds: int,
    threads: int,
    *,
    homes: np.ndarray | None = None,
    margin: np.ndarray | float = np.inf,
    also: Sums | None = None,
    may_empty: bool = False,
) -> np.ndarray:
    """Move each row to its nearest centre, of which it is first left out.

    Args:
        groups: Each row's cluster to begin with, or -1.
        homes, margin: A cluster for each row, or -1, that it leaves only for one that is nearer
            by so much. By default it never leaves.
        also: Sums that belong to the first clusters, beside their rows.
        may_empty: Whether a cluster may lose all its rows. Otherwise it then keeps them all.
    """
    count = max(int(groups.max()) + 1, len(also.masses) if also else 0)
    by_group = None if homes is None else leaning(homes, count, margin)
    for _ in range(rounds):
        sums = block.sums(groups, count, threads)
        if also:
            sums = sums.absorb(also, np.arange(len(also.masses), dtype=np.int32), threads)
        moved = block.winners(centres_of(sums, metric, threads), groups, threads, by_group)
        while not may_empty and len(emptied := np.setdiff1d(groups[groups >= 0], moved)):
            moved = np.where(np.isin(groups, emptied), groups, moved)
        settled, groups = np.mean(moved != groups) < 0.002, moved
        if settled:
            break
    return groups


def by_subject(least: float, pairs: Pairs) -> np.ndarray:
    """What a merge costs: least for clusters on the same subject, then where one is smaller than
    `least`, and from APART on for the rest, by Ward's method."""
    rest = np.where(pairs.smaller_size < least, -pairs.cosines + 1, APART + abs(pairs.ward_costs))
    return np.where(pairs.cosines >= SAME_SUBJECT, -pairs.cosines, rest)


def by_story(pairs: Pairs) -> np.ndarray:
    """What a merge costs for a given count: least for parts of one story, and then by Ward's
    method. That alone would cut a large story in two before it parted two small ones."""
    is_story = pairs.document_cosines >= ONE_STORY_COSINE
    return np.where(is_story, -pairs.document_cosines, pairs.ward_costs)


def regions_of(sums: Sums, grid: Grid, hits: np.ndarray, count: int, threads: int) -> np.ndarray:
    """Each neuron's region, among so many of touching neurons with like documents."""
    vectors = embed(sums, grid, hits, count, threads)
    if sums.dense is not None:
        directions = np.hstack(list(map(unit_rows, dense_parts(sums.dense)))) * hits[:, None]
        vectors = np.hstack([vectors, *comparable_parts(directions)])
    return ward(vectors, grid.edges()).cut(min(count, int(np.count_nonzero(hits))))


def cluster(
    block: Block,
    neurons: np.ndarray,
    sums: Sums,
    grid: Grid,
    metric: Metric,
    *,
    count: int | None,
    threads: int,
) -> np.ndarray:
    """Each row's cluster, numbered from the largest. Without a `count`, the rows decide it.

    Args:
        block: A sample of the documents, under the topics' `metric`.
        neurons: Where they lie on a map with these `sums`, whose regions are the first clusters.
    """
    height, most = block.rows.height, most_topics(grid)
    least = smallest_topic(height)
    first = OVERCLUSTERING * (count or min(math.ceil(height / least / 3), most))
    regions = regions_of(sums, grid, np.bincount(neurons, minlength=grid.size), first, threads)
    groups = k_means(block, renumbered(regions[neurons]), metric, FIRST_ROUNDS, threads)
    clusters = Clusters.of_rows(block, groups, metric, threads)
    merges = clusters.merges(by_story if count else partial(by_subject, least))
    merged = merges.cut(count or min(merges.left_at(APART), most))
    groups = k_means(block, merged[groups], metric, LAST_ROUNDS, threads)
    return np.argsort(np.argsort(-np.bincount(groups), kind="stable"))[groups].astype(np.int32)
