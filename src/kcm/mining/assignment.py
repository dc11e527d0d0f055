"""Assign documents to their best neurons, and measure how well they fit there."""

from collections.abc import Sequence
from functools import partial
from typing import NamedTuple

import numpy as np

from kcm.kernels.keys import KeySet
from kcm.kernels.linalg import safe_divide, squared_lengths
from kcm.mining.subtopics import Nearest, Subtopics, story_rows
from kcm.mining.term_vectors import TermVectors
from kcm.mining.topics import Topics
from kcm.parallel.chunks import Chunks
from kcm.som.blocks import Part
from kcm.som.codebook import NEAR_TIES, NEVER, Codebook
from kcm.som.regions import CENTRE_WEIGHT, Regions, only
from kcm.text.vectors import Vectors

# What a document's cosine with its story counts for towards the story's topic, beside that with the
# topic's centre. Higher keeps stories whole, and lets one shared word decide a short text's topic.
STORY_WEIGHT = 0.3

_FIT_BINS = 2000
# Every so many documents are also scored as if they were new, up to about this many.
_SCORED_AS_NEW = 2000


class Assigned(NamedTuple):
    """An entry for each document."""

    neurons: np.ndarray  # int32; -1 for a document with no known term
    fits: np.ndarray  # float32, from 0 to 1
    inverse_norms: np.ndarray  # float32: what it is multiplied by in the sums
    subtopics: np.ndarray  # int32; -1 where it has none
    dense: np.ndarray  # int8: its dense vector, which is empty on a map without term vectors

    @classmethod
    def join(cls, parts: Sequence["Assigned"]) -> "Assigned":
        return cls(*map(np.concatenate, zip(*parts, strict=True)))


class Held(NamedTuple):
    """The texts that a map holds, by their digests, with where it has them."""

    digests: KeySet
    neurons: np.ndarray
    subtopics: np.ndarray


class Matcher(NamedTuple):
    """All that is needed to place documents on a map. It can be sent to other machines.

    A document's topic is its best neuron's. With `regions`, its cosines with each topic's centre
    and with its story count towards that topic's neurons. A text that is `held` stays in its
    topic and subtopic.
    """

    codebook: Codebook
    regions: Regions | None
    term_vectors: TermVectors | None
    topics: Topics
    subtopics: Subtopics
    idf: np.ndarray
    held: Held | None

    def assign(self, vectors: Vectors, *, previous: np.ndarray | None = None) -> Assigned:
        """Place some documents. Their fit is the cosine between their words and their neuron's.

        Unknown words count in a document's length at the highest idf, so that one known word in a
        foreign text does not make it fit.

        Args:
            previous: The neurons that hold these documents, which are then scored as if new.
        """
        rows, clusters = None, self.topics.clusters
        if self.held and vectors.digests is not None and previous is None:
            rows = self.held.digests.first(vectors.digests)
            held = clusters.of(np.where(rows >= 0, self.held.neurons[rows], -1))
            vectors = vectors._replace(topics=held)
        codebook = self.codebook
        part = as_part(vectors, self.term_vectors, clusters.ids)
        squares = squared_lengths(part.rows, codebook.squared_weights)
        inverse_norms = codebook.metric.inverse_norms(squares)
        weighted = story_rows(vectors.rows, self.idf)
        stories = self.subtopics.nearest(weighted)
        found = codebook.search(
            part.rows,
            dense=part.dense,
            by_group=self._preferences(part, stories),
            previous=previous if codebook.metric.cosine else None,
            sample_weight=part.sample_weight,
            inverse_norms=inverse_norms,
            tie_tolerance=NEAR_TIES if previous is None else NEVER,
        )
        winners = found.winners[:, 0]
        lengths = np.sqrt(squares + vectors.unknown * codebook.largest_squared_weight)
        lengths = lengths * (codebook.scales[winners] * np.sqrt(codebook.squared_norms[winners]))
        fits = np.clip(safe_divide(found.scores - codebook.biases[winners], lengths), 0, 1)
        neurons = np.where(part.rows.lengths > 0, winners, np.int32(-1))
        within = self.subtopics.assign(weighted, self.topics.of(neurons), stories)
        if self.held and rows is not None:
            stays = (rows >= 0) & (vectors.topics == clusters.of(neurons))
            within = np.where(stays, self.held.subtopics[rows], within)
        dense = np.empty((len(neurons), 0), np.int8) if part.dense is None else part.dense
        return Assigned(neurons, fits.astype(np.float32), inverse_norms, within, dense)

    def answer(self, vectors: Vectors) -> Assigned:
        """`assign` for a user, who is told where the map has a text even if no term leads there."""
        assigned = self.assign(vectors)
        if not self.held or vectors.digests is None:
            return assigned
        rows = self.held.digests.first(vectors.digests)
        neurons, subtopics = self.held.neurons[rows], self.held.subtopics[rows]
        stored = (rows >= 0) & ((neurons < 0) | (assigned.neurons < 0))
        return assigned._replace(
            neurons=np.where(stored, neurons, assigned.neurons),
            fits=assigned.fits * ~stored,
            subtopics=np.where(stored, subtopics, assigned.subtopics),
        )

    def _preferences(self, part: Part, stories: Nearest) -> np.ndarray | None:
        """What is added to each document's cosines with each topic's neurons."""
        if self.regions is None:
            if part.groups is None:
                return None
            return only(part.groups, len(self.topics.clusters.ids)) * (part.groups >= 0)[:, None]
        in_topic = stories.topics[:, None] == self.topics.edits.resolved(self.topics.clusters.ids)
        bonus = np.float32(CENTRE_WEIGHT * STORY_WEIGHT) * stories.cosines[:, None]
        return self.regions.preferences(part) + in_topic * bonus

    def nearest_topics(self, vectors: Vectors) -> np.ndarray:
        """The topic ids of documents, by the centres alone where the map has them. It is quick."""
        if self.regions is None:
            return self.topics.of(self.assign(vectors).neurons)
        ids = self.topics.clusters.ids
        preferences = self.regions.preferences(as_part(vectors, self.term_vectors, ids))
        return self.topics.edits.resolved(ids)[preferences.argmax(axis=1)]

    def prepare(self, threads: int) -> None:
        """Build the dense rows now, so that several threads do not each build them."""
        self.codebook.prepare(threads)
        if self.regions:
            self.regions.centres.prepare(threads)


def as_part(vectors: Vectors, term_vectors: TermVectors | None, topic_ids: np.ndarray) -> Part:
    """Documents as the rows that are matched.

    Any topics of theirs become positions in `topic_ids`.
    """
    groups = None
    if vectors.topics is not None:
        known = np.isin(vectors.topics, topic_ids)
        groups = np.where(known, np.searchsorted(topic_ids, vectors.topics), -1).astype(np.int32)
    dense = term_vectors.encode(vectors) if term_vectors else None
    return Part(vectors.rows.binary(), vectors.sample_weight, dense, groups)


class Assignments(NamedTuple):
    """Where a run's documents lie on the trained map."""

    hits: np.ndarray
    subtopic_sizes: np.ndarray
    new_fits: np.ndarray  # a histogram of some of their fits, scored as if they were new
    parts: list[Assigned]  # of each chunk, where single documents are wanted

    def merge(self, other: "Assignments") -> "Assignments":
        self.parts.extend(other.parts)
        return Assignments(
            self.hits + other.hits,
            self.subtopic_sizes + other.subtopic_sizes,
            self.new_fits + other.new_fits,
            self.parts,
        )

    def fit_quantile(self, share: float) -> float:
        cumulative = np.cumsum(self.new_fits)
        return int(np.searchsorted(cumulative, share * cumulative[-1])) / _FIT_BINS


def _assign_chunk(
    vectors: Vectors, *, matcher: Matcher, per_document: bool, stride: int
) -> Assignments:
    assigned = matcher.assign(vectors)
    weights = vectors.sample_weight
    neurons, on_map = assigned.neurons, assigned.neurons >= 0
    hits = np.bincount(
        neurons[on_map], None if weights is None else weights[on_map], len(matcher.codebook.scales)
    )
    sizes = matcher.subtopics.count(assigned.subtopics, weights)

    some = np.flatnonzero(vectors.train_mask)[::stride]
    as_new = matcher.assign(vectors.take(some), previous=neurons[some]).fits
    bins = (as_new * _FIT_BINS).astype(int)
    histogram = np.bincount(bins, None if weights is None else weights[some], _FIT_BINS + 1)
    return Assignments(
        hits.astype(np.float64), sizes, histogram, [assigned] if per_document else []
    )


def assign_all(
    vectors: Chunks[Vectors], matcher: Matcher, *, documents: int, per_document: bool, threads: int
) -> Assignments:
    """Assign a corpus, of which so many `documents` were trained on."""
    matcher.prepare(threads)
    stride = max(documents // _SCORED_AS_NEW, 1)
    function = partial(_assign_chunk, matcher=matcher, per_document=per_document, stride=stride)
    return vectors.reduce(function, Assignments.merge)
