"""Subtopics: the stories within a topic, such as one takeover among the company news.

A story is a few documents that share their heaviest terms. Its profile changes only when the map is
trained again. Each topic also has one general subtopic, for its other documents.
"""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from kcm.documents.query import tf_idf
from kcm.kernels.linalg import (
    column_counts,
    squared_lengths,
    top_per_row,
    transposed,
    unit_sparse_rows,
)
from kcm.kernels.rows import Rows
from kcm.maps.topics import positions_in
from kcm.som.codebook import Codebook
from kcm.som.grid import Grid
from kcm.som.metric import Metric
from kcm.som.regions import leaning
from kcm.som.sums import Sums

# Documents and profiles are compared on so many of their heaviest terms. Fewer leave only the rare
# words of one episode.
STORY_TERMS = 100
# A document belongs to a story if it has this cosine with its profile. Lower lets strangers in.
MEMBER_COSINE = 0.25
# Subtopics are numbered from here, so that no id is both a topic's and a subtopic's.
FIRST_ID = 100_000


def story_rows(counts: Rows, idf: np.ndarray) -> Rows:
    """Documents as they are compared with stories.

    Under the full idf, the names that each report alone has would outweigh what the reports share.
    """
    return tf_idf(counts, np.sqrt(idf), STORY_TERMS)


def profiles_of(rows: Rows, clusters: np.ndarray) -> Rows:
    """The heaviest terms of each cluster's sum, at unit length."""
    members = rows.take(clusters >= 0)
    held = column_counts(members) > 0
    columns = transposed(members.with_columns(held))
    ones = np.ones(members.height, np.float32)
    sums = Sums.zeros(columns.height, clusters.max() + 1).add(
        columns, clusters[clusters >= 0], ones
    )
    best = unit_sparse_rows(top_per_row(transposed(sums.totals), STORY_TERMS))
    return best._replace(
        indices=np.flatnonzero(held)[best.indices].astype(np.int32), width=rows.width
    )


class Nearest(NamedTuple):
    """For each document, the story that it belongs to. It has -1, -1 and 0 if there is none."""

    ids: np.ndarray
    topics: np.ndarray
    cosines: np.ndarray


@dataclass(frozen=True, eq=False)
class Subtopics:
    """An entry for each subtopic."""

    ids: np.ndarray  # int32, ascending
    parents: np.ndarray  # int32: its topic's id
    profiles: Rows  # a story's heaviest terms; none for a general subtopic
    sizes: np.ndarray  # float64: its documents, faded by any half-life
    next_id: int

    @classmethod
    def blank(cls) -> "Subtopics":
        none = np.empty(0, np.int32)
        return cls(none, none, Rows.empty(0, 0), np.empty(0), FIRST_ID)

    @cached_property
    def is_story(self) -> np.ndarray:
        return self.profiles.lengths > 0

    def general(self, topics: np.ndarray) -> np.ndarray:
        """The id of the general subtopic of each of some topics, or -1."""
        by_topic = np.full(
            max(topics.max(initial=0), self.parents.max(initial=0)) + 2, -1, np.int32
        )
        by_topic[self.parents[~self.is_story]] = self.ids[~self.is_story]
        return by_topic[topics]

    def keep(self, mask: np.ndarray) -> "Subtopics":
        return Subtopics(
            self.ids[mask],
            self.parents[mask],
            self.profiles.take(mask),
            self.sizes[mask],
            self.next_id,
        )

    def with_profiles(self, profiles: Rows) -> "Subtopics":
        """With the same profiles over another vocabulary. A story that has no term left goes."""
        return replace(self, profiles=profiles).keep((profiles.lengths > 0) | ~self.is_story)

    def plus(self, parents: np.ndarray, profiles: Rows) -> "Subtopics":
        """With more, which have no documents yet."""
        ids = np.arange(self.next_id, self.next_id + len(parents))
        return Subtopics(
            np.append(self.ids, ids).astype(np.int32),
            np.append(self.parents, parents).astype(np.int32),
            Rows.stack([self.profiles, profiles])._replace(
                width=max(self.profiles.width, profiles.width)
            ),
            np.pad(self.sizes, (0, len(ids))),
            self.next_id + len(ids),
        )

    def merged(self, mask: np.ndarray, survivor: int) -> "Subtopics":
        """With those under a mask as one, under the id of one of them."""
        own, profiles = self.ids == survivor, self.profiles
        if self.is_story[own].any():
            joined = profiles_of(profiles.take(mask), np.zeros(np.count_nonzero(mask), np.int32))
            profiles = Rows.stack([profiles, joined]).take(
                np.where(own, len(own), np.arange(len(own)))
            )
        sizes = np.where(own, self.sizes[mask].sum(), self.sizes)
        return replace(self, profiles=profiles, sizes=sizes).keep(own | ~mask)

    def for_topics(self, topics: np.ndarray) -> "Subtopics":
        """Only those of these topics, with exactly one general subtopic for each."""
        kept = self.keep(
            np.isin(self.parents, topics)
            & (self.is_story | (self.general(self.parents) == self.ids))
        )
        lacking = topics[kept.general(topics) < 0]
        return kept.plus(lacking, Rows.empty(len(lacking), 0))

    def count(self, subtopics: np.ndarray, weights: np.ndarray | None) -> np.ndarray:
        """What each subtopic holds of some documents, given their subtopic ids and weights."""
        placed = np.isin(subtopics, self.ids)
        positions = np.searchsorted(self.ids, subtopics[placed])
        return np.bincount(
            positions, None if weights is None else weights[placed], len(self.ids)
        ).astype(np.float64)

    @cached_property
    def _codebooks(self) -> dict[int, Codebook]:
        return {}

    def _codebook(self, terms: int) -> Codebook:
        if terms not in self._codebooks:
            sums = Sums(transposed(self.profiles._replace(width=terms)), np.ones(len(self.ids)))
            metric = Metric(cosine=True, term_weights=np.ones(terms, np.float32))
            squares = squared_lengths(self.profiles, metric.term_weights).astype(np.float64)
            self._codebooks[terms] = Codebook(
                sums,
                metric,
                Grid(1, len(self.ids)),
                0,
                squares=squares,
                groups=np.unique(self.parents, return_inverse=True)[1],
            )
        return self._codebooks[terms]

    def nearest(self, rows: Rows, topics: np.ndarray | None = None) -> Nearest:
        """The story that each of some `story_rows` belongs to, within its topic if that is
        given."""
        if not self.is_story.any() or not rows.height:
            none = np.full(rows.height, -1, np.int32)
            return Nearest(none, none, np.zeros(rows.height, np.float32))
        parents = np.unique(self.parents)
        own = None if topics is None else leaning(positions_in(parents, topics), len(parents))
        found = self._codebook(rows.width).search(rows, by_group=own)
        best = found.winners[:, 0]
        member = found.scores >= MEMBER_COSINE
        if topics is not None:
            member &= self.parents[best] == topics
        ids, parents = (
            np.where(member, column[best], np.int32(-1)) for column in (self.ids, self.parents)
        )
        return Nearest(ids, parents, found.scores * member)

    def assign(self, rows: Rows, topics: np.ndarray, nearest: Nearest | None = None) -> np.ndarray:
        """The subtopic ids of some `story_rows` with these topic ids.

        Their `nearest` stories in the whole map, if known, spare most of the search.
        """
        if nearest is None:
            ids = self.nearest(rows, topics).ids
        else:
            ids = nearest.ids.copy()
            elsewhere = (nearest.ids >= 0) & (nearest.topics != topics)
            ids[elsewhere] = self.nearest(rows.take(elsewhere), topics[elsewhere]).ids
        return np.where(ids >= 0, ids, self.general(topics))
