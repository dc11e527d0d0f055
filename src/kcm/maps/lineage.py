"""What each topic id meant when it was given, and what has become of it."""

from typing import NamedTuple

import numpy as np

from kcm.kernels.keys import KeySet
from kcm.kernels.linalg import product, safe_divide, scaled, top_per_row, transposed, unit_rows
from kcm.kernels.rows import Rows
from kcm.som.sums import Sums
from kcm.text.vocabulary import Vocabulary

# A profile is a topic's heaviest terms. With more, common words make all topics look alike.
PROFILE_TERMS = 100
NOBODY = -1


class Profiles(NamedTuple):
    """A row for each topic. Terms are known by their keys, so a profile outlives the vocabulary."""

    keys: np.ndarray  # uint64, with 0 for none
    shares: np.ndarray  # float32: of the topic's documents that hold each

    @classmethod
    def blank(cls, count: int) -> "Profiles":
        return cls(*(np.zeros((count, PROFILE_TERMS), kind) for kind in (np.uint64, np.float32)))

    @classmethod
    def of(cls, by_topic: Sums, vocabulary: Vocabulary) -> "Profiles":
        idf = vocabulary.idf
        best = top_per_row(
            transposed(scaled(by_topic.totals, idf, safe_divide(1, by_topic.masses))), PROFILE_TERMS
        )
        profiles = cls.blank(best.height)
        filled = np.arange(PROFILE_TERMS) < best.lengths[:, None]
        profiles.keys[filled] = vocabulary.terms.keys[best.indices]
        profiles.shares[filled] = np.minimum(best.data / idf[best.indices], 1)
        return profiles

    def take(self, which: np.ndarray) -> "Profiles":
        return Profiles(self.keys[which], self.shares[which])

    def only_words(self, words: KeySet) -> "Profiles":
        kept = words.has(self.keys.ravel()).reshape(self.keys.shape)
        return Profiles(self.keys * kept, self.shares * kept)

    def cosines(self, other: "Profiles", vocabulary: Vocabulary) -> np.ndarray:
        """Between each of these and each of the others, under today's idf."""
        words = KeySet(other.keys.ravel())

        def unit(profiles: Profiles) -> Rows:
            keys = profiles.keys.ravel()
            weights = profiles.shares * vocabulary.idf_of(vocabulary.known.find(keys)).reshape(
                -1, PROFILE_TERMS
            )
            rows = Rows.from_dense(unit_rows(weights))._replace(
                indices=words.find(keys), width=len(words)
            )
            return rows.where((rows.indices >= 0) & (keys > 0))

        return product(unit(self), transposed(unit(other)).to_dense())


class Lineage(NamedTuple):
    """An entry for every id that the map has ever given, which is its position here."""

    anchors: Profiles  # of its first documents; blank for a topic of format 1 until an update
    successors: np.ndarray  # int32: itself while it lives; then its successor, or NOBODY
    parents: np.ndarray  # int32: the topic that most of its first documents came from, or NOBODY

    @classmethod
    def blank(cls, count: int = 0) -> "Lineage":
        return cls(Profiles.blank(count), *np.full((2, count), NOBODY, np.int32))

    @property
    def next_id(self) -> int:
        return len(self.successors)

    def with_topics(
        self, ids: np.ndarray, profiles: Profiles, parents: np.ndarray | int = NOBODY
    ) -> "Lineage":
        """With these ids alive. Those that have no anchor yet get their profile as one."""
        more = Lineage.blank(max(int(ids.max(initial=-1)) + 1 - self.next_id, 0))
        anchors = Profiles(*map(np.concatenate, zip(self.anchors, more.anchors, strict=True)))
        successors = np.concatenate([self.successors, more.successors])
        all_parents = np.concatenate([self.parents, more.parents])
        blank = ~anchors.shares[ids].any(axis=1)
        born = successors[ids] != ids
        anchors.keys[ids[blank]], anchors.shares[ids[blank]] = profiles.take(blank)
        all_parents[ids[born]] = np.broadcast_to(parents, ids.shape)[born]
        successors[ids] = ids
        return Lineage(anchors, successors, all_parents)

    def with_anchors(self, ids: np.ndarray, profiles: Profiles) -> "Lineage":
        anchors = Profiles(*map(np.copy, self.anchors))
        anchors.keys[ids], anchors.shares[ids] = profiles
        return self._replace(anchors=anchors)

    def with_retired(self, ids: np.ndarray, successors: np.ndarray | int = NOBODY) -> "Lineage":
        changed = self.successors.copy()
        changed[ids] = successors
        return self._replace(successors=changed)

    def only_words(self, keys: np.ndarray) -> "Lineage":
        """The anchors with no trace of any terms but these."""
        return self._replace(anchors=self.anchors.only_words(KeySet(keys)))
