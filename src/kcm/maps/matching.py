"""Assign documents to their best neurons, and measure how well they fit there."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from kcm.kernels.keys import KeySet
from kcm.kernels.linalg import safe_divide, squared_lengths
from kcm.maps.subtopics import Nearest, Subtopics, story_rows
from kcm.maps.term_vectors import TermVectors
from kcm.maps.topics import Topics
from kcm.som.blocks import Part
from kcm.som.codebook import NEAR_TIES, NEVER, Codebook
from kcm.som.metric import Blend
from kcm.som.regions import CENTRE_WEIGHT, Regions
from kcm.text.vectors import Vectors

# How a document is matched with a neuron. The term vectors count for less as it has more words of
# its own: 0.85 with six terms, and 0.24 with fifty. More would blur what the words themselves say.
NEURON_BLEND = Blend(term_vectors=2.5, length_power=0.6, embedding=1.5)
# And with a topic, or in a search. More of the term vectors helps texts that share few words, and
# blurs topics that one word names.
TOPIC_BLEND = Blend(term_vectors=1.8, length_power=0.5, embedding=1.5)
# What a document's cosine with its story counts for towards the story's topic, beside that with the
# topic's centre. Higher keeps stories whole, and lets one shared word decide a short text's topic.
STORY_WEIGHT = 0.3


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


class Assignments(NamedTuple):
    """Where a run's documents lie on the trained map."""

    hits: np.ndarray
    subtopic_sizes: np.ndarray
    parts: list[Assigned]  # of each chunk, where single documents are wanted

    def merge(self, other: "Assignments") -> "Assignments":
        self.parts.extend(other.parts)
        sizes = self.subtopic_sizes + other.subtopic_sizes
        return Assignments(self.hits + other.hits, sizes, self.parts)


class Held(NamedTuple):
    """The texts that a map holds, by their digests, with where it has them."""

    digests: KeySet
    neurons: np.ndarray
    fits: np.ndarray
    subtopics: np.ndarray


class Homes(NamedTuple):
    """The cluster that each of some texts has been in, as a position among a map's, or -1."""

    digests: KeySet = KeySet()
    groups: np.ndarray = np.empty(0, np.int32)

    def of(self, digests: np.ndarray) -> np.ndarray:
        rows = self.digests.first(digests)
        groups = np.full(len(rows), -1, np.int32)
        groups[rows >= 0] = self.groups[rows[rows >= 0]]
        return groups

    def moved(self, moves: np.ndarray) -> "Homes":
        """With each cluster at another position, or at -1."""
        return self._replace(groups=np.append(moves, -1).astype(np.int32)[self.groups])


def as_part(vectors: Vectors, term_vectors: TermVectors | None, homes: Homes | None = None) -> Part:
    """Documents as the rows that are matched."""
    dense = term_vectors.encode(vectors) if term_vectors else None
    groups = homes.of(vectors.digests) if homes else None
    return Part(vectors.rows.binary(), vectors.sample_weight, dense, groups)


class Matcher(NamedTuple):
    """All that is needed to place documents on a map. It can be sent to other machines.

    A document's topic is its best neuron's. With `regions`, its cosines with each topic's centre
    and with its story count towards that topic's neurons, and so does any of its `homes`.
    """

    codebook: Codebook
    regions: Regions | None
    term_vectors: TermVectors | None
    topics: Topics
    subtopics: Subtopics
    idf: np.ndarray
    held: Held | None
    homes: Homes | None = None
    priors: np.ndarray | float = 0  # added to every document's cosine with each cluster's centre

    def with_homes(self, homes: Homes, margin: np.ndarray | float) -> "Matcher":
        """One that moves some texts out of their clusters only for a gain of this much."""
        regions = self.regions and self.regions._replace(margin=margin)
        return self._replace(regions=regions, homes=homes if len(homes.groups) else None)

    def assign(self, vectors: Vectors, *, previous: np.ndarray | None = None) -> Assigned:
        """Place some documents. Their fit is the cosine between their words and their neuron's.

        Unknown words count in a document's length at the highest idf, so that one known word in a
        foreign text does not make it fit.

        Args:
            previous: The neurons that hold these documents, which are then scored as if new.
        """
        codebook, part = self.codebook, as_part(vectors, self.term_vectors, self.homes)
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
        dense = np.empty((len(neurons), 0), np.int8) if part.dense is None else part.dense
        return Assigned(neurons, fits.astype(np.float32), inverse_norms, within, dense)

    def answer(self, vectors: Vectors) -> Assigned:
        """`assign` for a user. A text that the map holds is not searched for: it is where the map
        has it."""
        held = self.held
        if held is None or not (known := (rows := held.digests.first(vectors.digests)) >= 0).any():
            return self.assign(vectors)
        dense = as_part(vectors, self.term_vectors).dense
        answer = Assigned(
            neurons=held.neurons[rows],
            fits=held.fits[rows],
            inverse_norms=np.zeros(len(rows), np.float32),
            subtopics=held.subtopics[rows],
            dense=np.empty((len(rows), 0), np.int8) if dense is None else dense,
        )
        if not known.all():
            for column, values in zip(answer, self.assign(vectors.take(~known)), strict=True):
                column[~known] = values
        return answer

    def _preferences(self, part: Part, stories: Nearest) -> np.ndarray | None:
        """What is added to each document's cosines with each topic's neurons."""
        if self.regions is None:
            return None
        edits = self.topics.edits
        topics = edits.resolved(self.topics.clusters.ids)
        in_topic = stories.topics[:, None] == topics
        if split := list(edits.split):
            # A story that an editor's split runs through would draw all its documents to one part.
            in_topic |= np.outer(np.isin(stories.topics, split), np.isin(topics, split))
        bonus = np.float32(CENTRE_WEIGHT * STORY_WEIGHT) * stories.cosines[:, None]
        return self.regions.preferences(part) + in_topic * bonus + CENTRE_WEIGHT * self.priors

    def prepare(self, threads: int) -> None:
        """Build the dense rows now, so that several threads do not each build them."""
        self.codebook.prepare(threads)
        if self.regions:
            self.regions.centres.prepare(threads)
