"""Find the new subjects among recent documents.

A cluster of them is a new subject if it draws recent documents away from their topics, and does
not draw those topics' earlier documents. A subject that has merely grown draws both alike.
"""

import math
from functools import partial

import numpy as np

from kcm.kernels.linalg import column_counts, safe_divide
from kcm.som import batch
from kcm.som.blocks import Block, Part
from kcm.som.grid import Grid
from kcm.som.initialization import COARSEST_SIDE
from kcm.som.metric import Metric
from kcm.som.sums import Sums, Tally
from kcm.topics.clustering import (
    APART,
    FIRST_ROUNDS,
    OVERCLUSTERING,
    by_story,
    by_subject,
    k_means,
    regions_of,
    renumbered,
)
from kcm.topics.comparison import SAME_SUBJECT, Clusters

# Candidates are clusters of about so many documents, and there are at most so many. Smaller ones
# notice a subject sooner, and cut it into more topics.
DOCUMENTS_PER_CANDIDATE, MAX_CANDIDATES = 30, 40
# A new subject draws this many times the documents that the earlier ones would let one expect, and
# so many standard deviations more. Lower finds subjects that are like an old one, and gives more
# ids to subjects that have only shifted.
MIN_EXCESS, MIN_DEVIATIONS = 1.5, 4.0
# A topic with fewer earlier documents at hand is known by its centre alone.
MIN_EARLIER_DOCUMENTS = 5
# Whatever the test says, a candidate with this cosine to a topic is that topic. Lower would miss
# subjects that resemble an old one, and higher gives one subject two ids.
SAME_CENTRE_COSINE = 0.85
# The same where only sums are at hand, and so no test is possible. Higher finds more subjects, and
# gives ids to parts of old ones.
SAME_SUMS_COSINE = 0.75
# A faded topic's weights are not known exactly, so its correction is kept within bounds.
_LEAST_SHARED = 0.25

_DOCUMENTS_PER_CELL = 10


def small_map(part: Part, metric: Metric, grid: Grid, *, seed: int, threads: int) -> np.ndarray:
    """Each row's neuron on a quick map of these rows alone, by their words."""
    # Only the terms that rows share can group them, and there are far fewer of those.
    counts = column_counts(part.rows)
    shared = counts >= min(2, counts.max())
    narrow = Metric(cosine=True, term_weights=metric.term_weights[shared])
    block = Block.of(Part(part.rows.with_columns(shared)), narrow, threads)
    winners = batch.train(
        block,
        None,
        narrow,
        grid,
        widths=batch.widths_for(2, batch.SIGMA),
        seed=seed,
        threads=threads,
    ).winners
    assert winners is not None
    return winners


class _Contest:
    """Topics and candidates, competing for documents.

    The candidates are numbered after the topics.
    """

    def __init__(
        self, recent: Part, earlier: Part | None, topic_sums: Sums, metric: Metric, threads: int
    ) -> None:
        self._count, self._threads = len(topic_sums.masses), threads
        whole = Part.stack([recent, earlier]) if earlier else recent
        assert whole.groups is not None
        self._groups = whole.groups
        self._is_recent = np.arange(whole.rows.height) < recent.rows.height
        self.metric = metric
        self.block = Block.of(whole._replace(sample_weight=None), metric, threads)
        self._earlier = np.bincount(self._groups[~self._is_recent], minlength=self._count)
        self._by_centre = self._earlier < MIN_EARLIER_DOCUMENTS
        self._own = np.where(self._by_centre[self._groups], -1, self._groups)
        held = np.flatnonzero(self._by_centre)
        self._centres = topic_sums.of_neurons(held).grouped(held, self._count, threads)

    def _owners(self, candidates: np.ndarray) -> np.ndarray:
        owners = self._own.copy()
        owners[self._is_recent] = np.where(candidates >= 0, candidates + self._count, -1)
        return owners

    def compete(
        self, candidates: np.ndarray, rounds: int, *, pinned: bool
    ) -> tuple[np.ndarray, np.ndarray]:
        """The candidate that each recent document goes to in k-means, and each earlier one, or -1.

        If the earlier documents are `pinned`, they stay in their topics.
        """
        homes = np.where(self._is_recent, -1, self._groups) if pinned else None
        groups = k_means(
            self.block,
            self._owners(candidates),
            self.metric,
            rounds,
            self._threads,
            homes=homes,
            also=self._centres,
            may_empty=True,
        )
        drawn = np.maximum(groups - self._count, -1)
        return drawn[self._is_recent], drawn[~self._is_recent]

    def merged(self, candidates: np.ndarray, count: int | None = None) -> np.ndarray:
        """The candidates merged down to a count, or else where they are one subject."""
        groups = np.full(len(self._groups), -1, np.int32)
        groups[self._is_recent] = candidates = renumbered(candidates)
        if candidates.max() < 1:
            return candidates
        clusters = Clusters.of_rows(self.block, groups, self.metric, self._threads)
        # Candidates are small, and only the term vectors show which are threads of one subject.
        clusters = clusters._replace(by_terms=None)
        merges = clusters.merges(by_story if count else partial(by_subject, 0))
        return np.append(merges.cut(count or merges.left_at(APART)), np.int64(-1))[candidates]

    def _cosines(self, candidates: np.ndarray) -> np.ndarray:
        """Between each candidate's centre and each topic's, by their words."""
        sizes = np.append(self._earlier * ~self._by_centre, _sizes(candidates))
        sums = self.block.sums(self._owners(candidates), len(sizes), self._threads)
        sums = sums.absorb(self._centres, np.arange(self._count, dtype=np.int32), self._threads)
        clusters = Clusters.of(sums, sizes, self.metric._replace(blend=None), self._threads)
        return clusters.cosines()[self._count :, : self._count]

    def are_new(
        self, candidates: np.ndarray, earlier_drawn: np.ndarray, *, strict: bool
    ) -> np.ndarray:
        """Which candidates are new subjects, by a Cochran-Mantel-Haenszel test over the topics."""
        count = int(candidates.max()) + 1

        def table(drawn: np.ndarray, groups: np.ndarray) -> np.ndarray:
            cells = np.bincount(
                (drawn + 1) * self._count + groups,
                minlength=(max(count, drawn.max(initial=0) + 1) + 1) * self._count,
            )
            return cells.reshape(-1, self._count)[1 : count + 1].astype(np.float64)

        groups = self._groups[self._is_recent]
        now = table(candidates, groups)
        before = table(earlier_drawn, self._groups[~self._is_recent])
        recent = np.bincount(groups, minlength=self._count)
        total = np.bincount(self._groups, minlength=self._count)
        rate = safe_divide(now + before, total)
        expected = recent * safe_divide(before, self._earlier)
        mean = recent * rate
        variance = mean * (1 - rate) * safe_divide(self._earlier, total - 1.0)
        cosines = self._cosines(candidates)
        familiar = (cosines[:, self._by_centre] >= SAME_SUBJECT).any(axis=1, keepdims=True)
        expected, mean = (np.where(self._by_centre, now * familiar, e) for e in (expected, mean))
        variance[:, self._by_centre] = 0
        drawn = now.sum(axis=1)
        surprising = drawn - mean.sum(axis=1) > MIN_DEVIATIONS * np.sqrt(variance.sum(axis=1))
        distinct = cosines.max(axis=1) < (SAME_SUBJECT if strict else SAME_CENTRE_COSINE)
        return surprising & distinct & (drawn >= MIN_EXCESS * expected.sum(axis=1))


def _only(candidates: np.ndarray, keep: np.ndarray) -> np.ndarray:
    return renumbered(np.where(np.append(keep, np.False_)[candidates], candidates, -1))


def _sizes(candidates: np.ndarray) -> np.ndarray:
    return np.bincount(candidates[candidates >= 0])


def find_new_subjects(
    recent: Part,
    earlier: Part | None,
    topic_sums: Sums,
    metric: Metric,
    *,
    least: float,
    strict: bool,
    seed: int,
    threads: int,
) -> list[np.ndarray]:
    """The recent rows of each new subject, largest first.

    Args:
        recent, earlier: Documents, with their topics as `groups`.
        topic_sums: Of the whole map, for the topics that have too few earlier documents.
        least: The fewest documents of a subject.
        strict: Whether it must also be unlike every topic.
    """
    height = recent.rows.height
    if height < max(least, 2):
        return []
    side = min(max(round(math.sqrt(height / _DOCUMENTS_PER_CELL)), 2), COARSEST_SIDE)
    contest = _Contest(recent, earlier, topic_sums, metric, threads)
    cells = small_map(recent, metric, Grid(side, side), seed=seed, threads=threads)
    candidates = contest.merged(
        cells, min(max(height // DOCUMENTS_PER_CANDIDATE, 4), MAX_CANDIDATES)
    )
    candidates = contest.compete(candidates, FIRST_ROUNDS, pinned=True)[0]
    candidates = _only(candidates, _sizes(candidates) >= 2)
    # The survivors of the test compete once more by themselves, and must pass it again.
    # A centre that is made of recent documents favours them by chance, so the earlier ones then
    # have a round in which to join it. Without that, a thread passes for a new subject.
    for share, rounds in ((0.5, 1), (1, FIRST_ROUNDS)):
        if candidates.max() < 0:
            return []
        candidates, earlier_drawn = contest.compete(
            contest.merged(candidates), rounds, pinned=False
        )
        if candidates.max() < 0:
            return []
        candidates = _only(
            candidates,
            contest.are_new(candidates, earlier_drawn, strict=strict)
            & (_sizes(candidates) >= share * least),
        )
    found = (np.flatnonzero(candidates == number) for number in range(candidates.max() + 1))
    return sorted(found, key=len, reverse=True)


def find_new_subjects_in_sums(
    recent: Tally, topics: Tally, grid: Grid, metric: Metric, *, least: float, threads: int
) -> np.ndarray:
    """Where there are no documents to look at: the new subject on each neuron, or -1.

    Args:
        recent: By neuron. The neurons stand in for documents, as each has like ones.
        topics: By topic, without the recent documents. In both, `hits` adds up squared weights.
        least: The fewest documents of a subject.
    """
    used = (recent.hits > 0) & (recent.sums.masses > 0)
    count = len(topics.hits)
    if recent.hits[used].sum() < least:
        return np.full(grid.size, -1, np.int32)
    wanted = min(max(round(recent.hits.sum() / DOCUMENTS_PER_CANDIDATE), 4), MAX_CANDIDATES)
    touching = regions_of(
        recent.sums._replace(dense=None), grid, recent.hits, OVERCLUSTERING * wanted, threads
    )
    candidates = renumbered(np.where(used, touching, -1))
    parts = Clusters.of(*recent.grouped(candidates, candidates.max() + 1, threads), metric, threads)
    merges = parts.merges(lambda pairs: -pairs.cosines)
    candidates = np.append(merges.cut(merges.left_at(-SAME_SUMS_COSINE)), np.int64(-1))[candidates]
    total = count + candidates.max() + 1
    both = topics.grouped(np.arange(count), total, threads).merge(
        recent.grouped(np.where(used, candidates + count, -1), total, threads), threads
    )
    cosines = Clusters.of(*both, metric, threads).cosines(_LEAST_SHARED)[count:, :count]
    return _only(
        candidates, (cosines.max(axis=1) < SAME_SUMS_COSINE) & (both.hits[count:] >= least)
    )
