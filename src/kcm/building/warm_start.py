"""Start a build from an earlier map: its layout, its topic ids, and their names and subtopics."""

from dataclasses import replace

import numpy as np

from kcm.building.succession import KEEPS_MEANING, matching_ids
from kcm.kernels.rows import Rows
from kcm.maps.state import State
from kcm.mining.clustering import k_means, renumbered, smallest_topic
from kcm.mining.cooccurrence import Pairs
from kcm.mining.lineage import NOBODY, Lineage, Profiles
from kcm.mining.novelty import find_new_subjects
from kcm.mining.subtopics import Subtopics
from kcm.mining.topics import Topics
from kcm.som.blocks import Block
from kcm.som.grid import Grid
from kcm.som.metric import Metric
from kcm.som.regions import centres_of
from kcm.som.sums import Sums
from kcm.text.vocabulary import Vocabulary

# With less than this share of the corpus's words, an earlier map's layout and topics are of no use.
MIN_SHARED_WORDS = 0.3


class WarmStart:
    """An earlier map over a new vocabulary."""

    def __init__(self, earlier: State, vocabulary: Vocabulary) -> None:
        self._earlier, self._vocabulary = earlier, vocabulary
        self.lineage, self.ids = earlier.lineage, earlier.clusters.ids
        self.edited = np.isin(
            earlier.topics.edits.resolved(self.ids),
            [*earlier.topics.edits.names, *earlier.topics.edits.merged.values()],
        )
        self._old_terms = earlier.vocabulary.known.find(vocabulary.terms.keys)
        frequencies = vocabulary.terms.frequencies
        self.is_related = (
            frequencies[self._old_terms >= 0].sum() >= MIN_SHARED_WORDS * frequencies.sum()
        )

    def _sums(self, sums: Sums) -> Sums:
        """Its dense vectors do not carry over, since the term vectors are learned anew."""
        padded = sums.widened(sums.totals.height + 1)
        return Sums(padded.totals.take(self._old_terms), sums.masses)

    def _rows(self, rows: Rows) -> Rows:
        terms = self._vocabulary.known.find(self._earlier.vocabulary.terms.keys[rows.indices])
        return rows._replace(indices=terms, width=len(self._vocabulary)).where(terms >= 0)

    def sums_on(self, grid: Grid) -> Sums | None:
        """The earlier layout, stretched over a grid."""
        if not self.is_related:
            return None
        return self._sums(self._earlier.sums).grouped(self._earlier.grid.rescale(grid), grid.size)

    def topics(self) -> Topics:
        """For their names. They lie nowhere yet."""
        old = self._earlier.topics
        return replace(
            old, keywords=self._rows(old.keywords), names=self._rows(old.names), pairs=Pairs()
        )

    def subtopics(self) -> Subtopics:
        old = self._earlier.subtopics
        return replace(old, sizes=np.zeros(len(old.ids))).with_profiles(self._rows(old.profiles))

    def continued(self, block: Block, metric: Metric, *, seed: int, threads: int) -> np.ndarray:
        """Each row's earlier topic, as a position in `ids`, or a later number for a new subject."""
        centres = self._sums(self._earlier.cluster_sums)
        height = block.rows.height
        groups = block.winners(centres_of(centres, metric, threads), None, threads).copy()
        by_words = Metric(cosine=True, term_weights=self._vocabulary.idf)
        part = block.part._replace(groups=groups.copy(), dense=None)
        subjects = find_new_subjects(
            part, None, centres, by_words, least=smallest_topic(height), seed=seed, threads=threads
        )
        for number, rows in enumerate(subjects, len(self.ids)):
            groups[rows] = number
        # A topic that draws only a few strays has no subject here, unless an editor says so.
        sizes = np.bincount(groups)
        used = np.flatnonzero(
            sizes
            >= np.where(
                np.isin(np.arange(len(sizes)), np.flatnonzero(self.edited)),
                1,
                min(smallest_topic(height) / 4, sizes.max()),
            )
        )
        kept = renumbered(np.where(np.isin(groups, used), groups, -1))
        moved = k_means(block, kept, metric, 1, threads) if (kept < 0).any() else kept
        return used[np.where(kept >= 0, kept, moved)]

    def ids_for(self, profiles: Profiles, earlier_groups: np.ndarray) -> tuple[np.ndarray, Lineage]:
        """The ids of a new map's topics, and its lineage.

        Args:
            earlier_groups: For each topic, its position in `ids`, or -1 if its profile decides.
        """
        lineage = self.lineage
        vocabulary = self._vocabulary
        decided = earlier_groups >= 0
        today = Profiles.of(self._earlier.cluster_sums, self._earlier.vocabulary)
        known = lineage.with_anchors(self.ids, today).anchors
        ids = self.ids[earlier_groups]
        free = np.ones(lineage.next_id, bool)
        free[ids[decided]] = False
        if not decided.all():
            ids[~decided] = matching_ids(profiles.take(~decided), lineage, known, free, vocabulary)
        gone = ~np.isin(self.ids, ids)
        cosines = today.cosines(profiles, vocabulary)
        successors = np.where(
            cosines.max(axis=1) >= KEEPS_MEANING, ids[cosines.argmax(axis=1)], NOBODY
        )
        return ids, lineage.with_topics(ids, profiles).with_retired(
            self.ids[gone], successors[gone]
        )
