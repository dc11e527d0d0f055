"""Assign documents to their best neurons, and measure how well they fit there."""

from functools import partial
from typing import NamedTuple

import numpy as np

from kcm.kernels.linalg import safe_divide, squared_lengths
from kcm.parallel.chunks import Chunks
from kcm.som.codebook import NEAR_TIES, Codebook
from kcm.text.vectors import Vectors

_FIT_BINS = 2000
# Every so many documents are also scored as if they were new, up to about this many.
_SCORED_AS_NEW = 2000


class Assigned(NamedTuple):
    """An entry for each document."""

    neurons: np.ndarray  # int32; -1 for a document with no known term
    fits: np.ndarray  # float32, from 0 to 1
    inverse_norms: np.ndarray  # float32: what it is multiplied by in the sums


def assign(
    vectors: Vectors, codebook: Codebook, threads: int = 1, previous: np.ndarray | None = None
) -> Assigned:
    """The fit is the cosine between a document and its neuron.

    Unknown words count in the document's length at the highest idf, so that one known word in
    a foreign text does not make it fit. With their `previous` neurons, training documents are
    scored as if they were new.
    """
    rows = vectors.rows.binary()
    squares = squared_lengths(rows, codebook.squared_weights)
    inverse_norms = codebook.metric.inverse_norms(squares)
    previous = previous if codebook.metric.cosine else None
    found = codebook.search(
        rows,
        threads,
        previous=previous,
        inverse_norms=inverse_norms,
        tie_tolerance=NEAR_TIES,
    )
    winners = found.winners[:, 0]
    lengths = np.sqrt(squares + vectors.unknown * codebook.largest_squared_weight)
    lengths = lengths * (codebook.scales[winners] * np.sqrt(codebook.squared_norms[winners]))
    fits = np.clip(safe_divide(found.scores - codebook.biases[winners], lengths), 0, 1)
    return Assigned(
        np.where(rows.lengths > 0, winners, np.int32(-1)), fits.astype(np.float32), inverse_norms
    )


class Assignments(NamedTuple):
    """Where a run's documents lie on the trained map."""

    hits: np.ndarray
    new_fits: np.ndarray  # a histogram of some of their fits, scored as if they were new
    parts: list[Assigned]  # of each chunk, where single documents are wanted

    def merge(self, other: "Assignments") -> "Assignments":
        self.parts.extend(other.parts)
        return Assignments(self.hits + other.hits, self.new_fits + other.new_fits, self.parts)

    @property
    def documents(self) -> Assigned:
        none = Assigned(np.empty(0, np.int32), np.empty(0, np.float32), np.empty(0, np.float32))
        return Assigned(*map(np.concatenate, zip(none, *self.parts, strict=True)))

    def fit_quantile(self, share: float) -> float:
        cumulative = np.cumsum(self.new_fits)
        return int(np.searchsorted(cumulative, share * cumulative[-1])) / _FIT_BINS


def _assign_chunk(
    vectors: Vectors, *, codebook: Codebook, per_document: bool, stride: int
) -> Assignments:
    assigned = assign(vectors, codebook)
    neurons, on_map = assigned.neurons, assigned.neurons >= 0
    weights = None if vectors.sample_weight is None else vectors.sample_weight[on_map]
    hits = np.bincount(neurons[on_map], weights, len(codebook.scales)).astype(np.float64)

    some = np.flatnonzero(vectors.train_mask)[::stride]
    sampled = Vectors(
        vectors.rows.take(some), vectors.unknown[some], vectors.train_mask[some], None
    )
    as_new = assign(sampled, codebook, previous=neurons[some]).fits
    histogram = np.bincount((as_new * _FIT_BINS).astype(int), minlength=_FIT_BINS + 1)
    return Assignments(hits, histogram, [assigned] if per_document else [])


def assign_all(
    vectors: Chunks[Vectors],
    codebook: Codebook,
    *,
    documents: int,
    per_document: bool,
    threads: int,
) -> Assignments:
    """Assign a corpus, of which so many `documents` were trained on."""
    codebook.prepare(threads)
    stride = max(documents // _SCORED_AS_NEW, 1)
    function = partial(_assign_chunk, codebook=codebook, per_document=per_document, stride=stride)
    return vectors.reduce(function, Assignments.merge)
