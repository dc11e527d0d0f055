"""Subtopics: the stories within a topic, such as one takeover among the company news.

A story is a few documents that share their heaviest terms. Its profile is fixed when it is found,
so its id keeps its meaning. Each topic also has one general subtopic, for its other documents.
"""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from kcm.documents.query import tf_idf
from kcm.kernels.linalg import (
    column_counts,
    squared_lengths,
    top_per_row,
    transposed,
)
from kcm.kernels.rows import Rows
from kcm.mining import _linkage
from kcm.parallel.threads import thread_map
from kcm.som.codebook import Codebook
from kcm.som.grid import Grid
from kcm.som.metric import Metric
from kcm.som.regions import only
from kcm.som.sums import Sums

# Documents and profiles are compared on so many of their heaviest terms. With more, documents that
# merely share a genre pass for a story.
STORY_TERMS = 30
# A story's documents have this mean cosine with each other. Higher cuts a story into its episodes,
# and lower joins different ones.
STORY_COSINE = 0.17
# A document belongs to a story if it has this cosine with its profile. Lower lets strangers in.
MEMBER_COSINE = 0.25
# Fewer give more, and smaller, stories.
MIN_STORY_DOCUMENTS = 4
# Documents that are clustered at once. Time and memory grow with the square of this.
CLUSTERED_AT_ONCE = 2500
# Subtopics are numbered from here, so that no id is both a topic's and a subtopic's.
FIRST_ID = 100_000


def story_rows(counts: Rows, idf: np.ndarray) -> Rows:
    """Documents as they are compared with stories."""
    return tf_idf(counts, idf, STORY_TERMS)


def _profiles(rows: Rows) -> Rows:
    """The profiles of the stories among some documents."""
    used = column_counts(rows) > 1
    roots = _linkage.average_linkage(transposed(rows.with_columns(used)), STORY_COSINE)
    large = np.bincount(roots, minlength=rows.height) >= MIN_STORY_DOCUMENTS
    members = np.flatnonzero(large[roots])
    stories = (np.cumsum(large) - 1)[roots[members]].astype(np.int32)
    if not len(members):
        return Rows.empty(0, rows.width)
    held = column_counts(rows.take(members)) > 0
    columns, ones = (
        transposed(rows.take(members).with_columns(held)),
        np.ones(len(members), np.float32),
    )
    totals = Sums.zeros(columns.height, int(large.sum())).add(columns, stories, ones).totals
    best = top_per_row(transposed(totals), STORY_TERMS)
    return best._replace(
        indices=np.flatnonzero(held)[best.indices].astype(np.int32), width=rows.width
    )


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
            Rows.stack([self.profiles, profiles]),
            np.pad(self.sizes, (0, len(ids))),
            self.next_id + len(ids),
        )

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

    def with_stories(self, rows: Rows, topics: np.ndarray, threads: int) -> "Subtopics":
        """With the stories among some documents that belong to none yet.

        Args:
            rows, topics: The documents as `story_rows`, and their topic ids.
        """
        general = np.flatnonzero(
            (self.assign(rows, topics) == self.general(topics)) & (topics >= 0)
        )
        order = general[np.argsort(topics[general], kind="stable")]
        runs = np.split(order, np.flatnonzero(np.diff(topics[order])) + 1)
        runs = [run[-CLUSTERED_AT_ONCE:] for run in runs if len(run) >= MIN_STORY_DOCUMENTS]
        found = thread_map(lambda run: _profiles(rows.take(run)), runs, threads)
        parents = np.repeat(
            [topics[run[0]] for run in runs], [profiles.height for profiles in found]
        )
        return self.plus(parents, Rows.stack(found)) if len(parents) else self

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

    def assign(self, rows: Rows, topics: np.ndarray) -> np.ndarray:
        """The subtopic ids of documents, given as `story_rows` with their topic ids."""
        general = self.general(topics)
        if not self.is_story.any():
            return general
        parents = np.unique(self.parents)
        own = only(np.searchsorted(parents, topics), len(parents))
        found = self._codebook(rows.width).search(rows, by_group=own)
        member = (found.scores >= MEMBER_COSINE) & (self.parents[found.winners[:, 0]] == topics)
        return np.where(member, self.ids[found.winners[:, 0]], general)
