"""What a build takes over from an earlier map: its layout, topics, names and stories."""

from dataclasses import replace
from functools import cached_property

import numpy as np

from kcm.kernels.rows import Rows
from kcm.labels.cooccurrence import Pairs
from kcm.maps.lineage import Profiles
from kcm.maps.matching import Homes
from kcm.maps.state import State
from kcm.maps.subtopics import Subtopics
from kcm.maps.topics import Topics
from kcm.som.grid import Grid
from kcm.som.sums import Sums
from kcm.text.vocabulary import Vocabulary
from kcm.topics import activity

# A layout is of use only if it was trained on this share of the corpus, and of its words.
MIN_SHARED = 0.5


class EarlierMap:
    """An earlier map over a new vocabulary. Its clusters are known by their positions in `ids`.

    Args:
        unreported: How many of its last documents came in this run. Nobody has seen their topics,
            so nothing holds them there.
    """

    def __init__(self, state: State, vocabulary: Vocabulary, unreported: int) -> None:
        self.state, self.vocabulary, self._unreported = state, vocabulary, unreported
        self.ids = state.clusters.ids
        self.edited = state.topics.edits.are_edited(self.ids)
        self._old_terms = state.vocabulary.known.find(vocabulary.terms.keys)

    def _sums(self, sums: Sums) -> Sums:
        """Its dense vectors do not carry over, since the term vectors are learned anew."""
        padded = sums.widened(sums.totals.height + 1)
        return Sums(padded.totals.take(self._old_terms), sums.masses)

    def _rows(self, rows: Rows) -> Rows:
        terms = self.vocabulary.known.find(self.state.vocabulary.terms.keys[rows.indices])
        return rows._replace(indices=terms, width=len(self.vocabulary)).where(terms >= 0)

    def layout_on(self, grid: Grid) -> Sums | None:
        """Its neurons' sums, stretched over a grid, unless a new start would be better."""
        frequencies, history = self.vocabulary.terms.frequencies, self.state.history
        words = frequencies[self._old_terms >= 0].sum() / frequencies.sum()
        if min(words, history.built_documents / self.vocabulary.documents) <= MIN_SHARED:
            return None
        return self._sums(self.state.sums).grouped(self.state.grid.rescale(grid), grid.size)

    @property
    def cluster_sums(self) -> Sums:
        return self._sums(self.state.cluster_sums)

    @cached_property
    def profiles(self) -> Profiles:
        """What each cluster was about, just before this build."""
        return Profiles.of(self.state.cluster_sums, self.state.vocabulary)

    @cached_property
    def homes(self) -> Homes:
        """The cluster of each text that it holds."""
        table = self.state.documents
        if table.index is None:
            return Homes()
        groups = np.append(self.state.clusters.groups, np.int32(-1))[table.index.neurons]
        groups[table.size - self._unreported :] = -1
        return Homes(table.by_digest, groups)

    @cached_property
    def separations(self) -> np.ndarray:
        return activity.separations(self.homes.groups, len(self.ids))

    def topics(self) -> Topics:
        """Its topics, whose names and edits are kept once the build has given them new neurons."""
        old = self.state.topics
        return replace(
            old, keywords=self._rows(old.keywords), names=self._rows(old.names), pairs=Pairs()
        )

    def subtopics(self) -> Subtopics:
        """Its subtopics, without their documents."""
        old = self.state.subtopics
        return replace(old, sizes=np.zeros(len(old.ids))).with_profiles(self._rows(old.profiles))
