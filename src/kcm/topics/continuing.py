"""Bring an earlier map's clusters up to those of a new build, and change no more than that takes.

Each earlier cluster keeps the largest part that the new build leaves together, and its other
documents go where that build has them. Then the most alike clusters are merged, until there are
about as many as the build has. A document moves only for a clear gain.
"""

from functools import partial

import numpy as np

from kcm.maps.lineage import Profiles
from kcm.som.blocks import Block
from kcm.som.metric import Metric
from kcm.som.regions import centres_of
from kcm.topics.clustering import FIRST_ROUNDS, LAST_ROUNDS, by_story, k_means, smallest_topic
from kcm.topics.comparison import SAME_SUBJECT, Clusters, Pairs
from kcm.topics.earlier import EarlierMap

# A document leaves its topic for one whose centre is nearer by this much. Higher moves fewer
# documents, and leaves more of them in a worse topic.
MOVING_MARGIN = 0.03
# The margin is this much more between topics whose documents came at different times. That told
# them apart when their words hardly could, and k-means alone would mix them again.
TIME_MARGIN = 0.15
# Two earlier topics merge only if their cosine is this much higher than a new cluster's would
# have to be. Higher retires fewer ids.
MERGING_MARGIN = 0.3
# A map may keep this many times the topics that a new build finds.
MOST_SURPLUS = 1.25

# A cluster's rank says how firmly it stays. Two of the highest rank never merge.
_NEW, _EARLIER, _EDITED = range(3)
_NEVER = 1e9


def overlaps(old: np.ndarray, new: np.ndarray, count: int) -> np.ndarray:
    """How many rows each of so many `old` groups shares with each `new` one. -1 is no group."""
    both, width = (old >= 0) & (new >= 0), int(new.max()) + 1
    return np.bincount(old[both] * width + new[both], minlength=count * width).reshape(count, width)


def best_pairs(merits: np.ndarray) -> np.ndarray:
    """A column for each row, or -1. Pairs are made best first, while their merit is positive."""
    columns, merits = np.full(len(merits), -1), merits.copy()
    while merits.max(initial=0) > 0:
        row, column = divmod(int(merits.argmax()), merits.shape[1])
        columns[row], merits[row], merits[:, column] = column, 0, 0
    return columns


def heirs_of(
    earlier: EarlierMap, old: np.ndarray, new: np.ndarray, profiles: Profiles
) -> np.ndarray:
    """For each earlier cluster, the new one that continues it, or -1.

    Of those that have much of it, that is the one most like its first documents.
    """
    shared = overlaps(old, new, len(earlier.ids))
    is_part = (2 * shared >= shared.max(axis=1, keepdims=True)) | (2 * shared > shared.sum(axis=0))
    anchors = earlier.state.lineage.anchors.take(earlier.ids)
    likeness = anchors.cosines(profiles, earlier.vocabulary) + 1e-6 * shared / shared.max(initial=1)
    return best_pairs((likeness + earlier.edited[:, None]) * (is_part & (shared > 0)))


def first_groups(earlier: EarlierMap, block: Block, metric: Metric, threads: int) -> np.ndarray:
    """Each row's earlier cluster: the one that held it, or else the nearest."""
    homes = block.part.groups
    assert homes is not None
    if homes.min() >= 0:
        return homes
    nearest = block.winners(centres_of(earlier.cluster_sums, metric, threads), None, threads)
    return np.where(homes >= 0, homes, nearest)


def _separations(earlier: EarlierMap, old: np.ndarray, new: np.ndarray) -> np.ndarray:
    """Between new clusters: those of the earlier ones that most of their rows are from."""
    parents = overlaps(old, new, len(earlier.ids)).argmax(axis=0)
    return earlier.separations[parents][:, parents]


def margins(earlier: EarlierMap, old: np.ndarray, new: np.ndarray) -> np.ndarray:
    """What a document must gain, to leave each of the `new` clusters for each other one."""
    return MOVING_MARGIN + TIME_MARGIN * _separations(earlier, old, new)


def _cost(documents: int, topics: int, is_count_given: bool, pairs: Pairs) -> np.ndarray:
    """What a merge costs, where a new build finds so many topics in so many documents. Without a
    given count, it is below 0 for clusters that are one topic."""
    are_earlier = pairs.lower_rank == _EARLIER
    if is_count_given:
        costs = by_story(pairs)
        costs = np.where(are_earlier, np.maximum(2 * costs, costs / 2), costs)
    else:
        costs = SAME_SUBJECT + MERGING_MARGIN * are_earlier - pairs.cosines
        # A new id takes more than a kept one, or every passing thread would get one.
        least = smallest_topic(documents)
        least_new = max(documents / topics / 2, least)
        costs -= 2 * (pairs.smaller_size < np.where(are_earlier, least / 2, least_new))
    return np.where(pairs.lower_rank == _EDITED, _NEVER, costs)


def _combined(
    earlier: EarlierMap, old: np.ndarray, fresh: np.ndarray, seeded: np.ndarray
) -> np.ndarray:
    """Each row's earlier cluster if it stays there, and else a group for its `fresh` cluster."""
    shared, every = overlaps(old, fresh, len(earlier.ids)), np.arange(len(seeded))
    largest_parts = shared.argmax(axis=1)
    kept = shared * (largest_parts[:, None] == every)
    # An earlier cluster that makes up most of a fresh one takes in the rest of it.
    is_known = 2 * kept.max(axis=0) > shared.sum(axis=0)
    groups = np.where(is_known, kept.argmax(axis=0), len(earlier.ids) + every)
    stays = (largest_parts[old] == fresh) & (earlier.edited[old] | ~seeded[fresh])
    return np.where(stays, old, groups[fresh])


def continued(
    earlier: EarlierMap,
    block: Block,
    old: np.ndarray,
    fresh: np.ndarray,
    seeded: np.ndarray,
    metric: Metric,
    *,
    count: int | None,
    threads: int,
) -> np.ndarray:
    """Each row's cluster, numbered from 0.

    Args:
        block: A sample, whose `groups` are the earlier clusters of the rows that had any.
        old, fresh: Each row's `first_groups`, and its cluster in a new build.
        seeded: A mask of the fresh clusters that are seeds', and so are taken whole.
        count: How many clusters there must be, if any number.
    """

    def settled(groups: np.ndarray, rounds: int) -> tuple[np.ndarray, np.ndarray]:
        """The groups after k-means, numbered from 0, and their earlier clusters' heirs."""
        groups = np.unique(groups, return_inverse=True)[1].astype(np.int32)
        sums = block.sums(groups, groups.max() + 1, threads)
        heirs = heirs_of(earlier, old, groups, Profiles.of(sums, earlier.vocabulary))
        homes, margin = np.append(heirs, -1)[block.part.groups], margins(earlier, old, groups)
        return k_means(block, groups, metric, rounds, threads, homes=homes, margin=margin), heirs

    groups, heirs = settled(_combined(earlier, old, fresh, seeded), FIRST_ROUNDS)
    ranks = np.full(groups.max() + 1, _NEW)
    ranks[heirs[heirs >= 0]] = np.where(earlier.edited, _EDITED, _EARLIER)[heirs >= 0]
    ranks[overlaps(fresh, groups, len(seeded)).argmax(axis=1)[seeded]] = _EDITED
    cost = partial(_cost, block.rows.height, len(seeded), bool(count))
    apart = (MERGING_MARGIN + TIME_MARGIN) * _separations(earlier, old, groups)
    merges = Clusters.of_rows(block, groups, metric, threads).merges(cost, ranks, apart)
    count = count or int(np.clip(merges.left_at(0), len(seeded), MOST_SURPLUS * len(seeded)))
    return settled(merges.cut(max(count, merges.left_at(_NEVER)))[groups], LAST_ROUNDS)[0]
