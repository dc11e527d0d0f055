"""The steps that a first build and an update share, on any `Chunks`."""

from collections.abc import Callable, Iterable, Iterator
from functools import partial
from typing import NamedTuple

import numpy as np

from kcm.chunks import Chunks
from kcm.mining.index import packed, telling_terms
from kcm.mining.placing import place
from kcm.progress import Progress
from kcm.rows import Rows
from kcm.som.blocks import Block, blocks_of
from kcm.som.codebook import Codebook
from kcm.som.metric import Metric
from kcm.text.repeats import Counted
from kcm.text.vectors import Vectors

_FIT_BINS = 2000
# Every so many documents are also scored as if they were new, up to about this many.
_SCORED_AS_NEW = 2000


class Run(NamedTuple):
    """One run's documents and means."""

    take_corpus: Callable[[], Chunks[Counted]]  # called once, so that the tokens can be freed
    documents: int  # those that count in training
    day: int
    half_life: float | None
    placements: bool  # whether to bring back each document's neuron
    indexed: bool  # and its terms
    threads: int
    progress: Progress


class Entries(NamedTuple):
    neurons: np.ndarray
    fits: np.ndarray
    terms: Rows | None  # packed


class Survey(NamedTuple):
    """Where a run's documents lie on the finished map."""

    hits: np.ndarray
    new_fits: np.ndarray  # a histogram of some of them, scored as if they were new
    entries: list[Entries]

    def merge(self, other: "Survey") -> "Survey":
        self.entries.extend(other.entries)
        return Survey(self.hits + other.hits, self.new_fits + other.new_fits, self.entries)

    @property
    def neurons(self) -> np.ndarray:
        return np.concatenate([part.neurons for part in self.entries])

    def fit_quantile(self, share: float) -> float:
        cumulative = np.cumsum(self.new_fits)
        return int(np.searchsorted(cumulative, share * cumulative[-1])) / _FIT_BINS


def _blocks(metric: Metric, threads: int, run: int, chunks: Iterable[Vectors]) -> Iterator[Block]:
    return blocks_of((chunk.training for chunk in chunks), metric, threads, serial=run << 20)


def training_blocks(vectors: Chunks[Vectors], metric: Metric, threads: int) -> Chunks[Block]:
    return vectors.regroup(partial(_blocks, metric, threads))


def _survey(
    codebook: Codebook, idf: np.ndarray | None, placements: bool, stride: int, vectors: Vectors
) -> Survey:
    neurons, fits = place(vectors, codebook)
    on_map = neurons >= 0
    weights = None if vectors.weights is None else vectors.weights[on_map]
    hits = np.bincount(neurons[on_map], weights, len(codebook.scales)).astype(np.float64)

    some = np.flatnonzero(vectors.counts)[::stride]
    sampled = Vectors(vectors.rows.take(some), vectors.unknown[some], vectors.counts[some], None)
    as_new = place(sampled, codebook, previous=neurons[some]).fits
    histogram = np.bincount((as_new * _FIT_BINS).astype(int), minlength=_FIT_BINS + 1)

    terms = None
    if idf is not None:
        terms = telling_terms(vectors.rows, idf)
        terms = Rows(terms.indptr, packed(terms), None, 0)
    return Survey(hits, histogram, [Entries(neurons, fits, terms)] if placements else [])


def survey(vectors: Chunks[Vectors], codebook: Codebook, idf: np.ndarray, run: Run) -> Survey:
    codebook.prepare(run.threads)
    stride = max(run.documents // _SCORED_AS_NEW, 1)
    function = partial(_survey, codebook, idf if run.indexed else None, run.placements, stride)
    return vectors.reduce(function, Survey.merge)
