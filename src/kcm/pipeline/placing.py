"""Match a batch's documents with a map, to measure their fit and to place them."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace
from functools import partial
from typing import TypeVar

import numpy as np

from kcm.kernels.sampling import evenly
from kcm.maps.matching import Assignments, Matcher
from kcm.maps.state import State
from kcm.parallel.chunks import Chunks
from kcm.parallel.threads import ordered_map, thread_map
from kcm.pipeline.batch import Batch
from kcm.som.blocks import Block, Part, blocks_of
from kcm.som.metric import Metric
from kcm.text.vectors import Learned, Vectors

Chunk = TypeVar("Chunk")

# Fits are counted in so many steps, and a build measures those of so many documents.
_FIT_STEPS = 2000


def _blocks(
    to_part: Callable[[Chunk], Part], metric: Metric, threads: int, chunks: Iterable[Chunk]
) -> Iterator[Block]:
    return blocks_of(ordered_map(to_part, chunks, threads), metric, threads)


def blocks_for_training(
    chunks: Chunks[Chunk], to_part: Callable[[Chunk], Part], metric: Metric, threads: int
) -> Chunks[Block]:
    """The rows that are trained on, regrouped into large blocks."""
    return chunks.regroup(partial(_blocks, to_part, metric, threads))


def fit_histogram(fits: np.ndarray, weights: np.ndarray | None) -> np.ndarray:
    return np.bincount((fits * _FIT_STEPS).astype(int), weights, _FIT_STEPS + 1).astype(float)


def fit_quantile(histogram: np.ndarray, share: float) -> float:
    cumulative = np.cumsum(histogram)
    return int(np.searchsorted(cumulative, share * cumulative[-1])) / _FIT_STEPS


def weight_below(histogram: np.ndarray, fit: float) -> float:
    return float(histogram[: round(fit * _FIT_STEPS)].sum())


def score_as_new(matcher: Matcher, sample: Vectors, threads: int) -> np.ndarray:
    """A histogram of the fits that some of a map's own documents would have if they were new."""

    def of(rows: np.ndarray) -> np.ndarray:
        some = sample.take(rows)
        fits = matcher.assign(some, previous=matcher.assign(some).neurons).fits
        return fit_histogram(fits, some.sample_weight)

    matcher.prepare(threads)
    rows = evenly(np.arange(sample.rows.height), _FIT_STEPS)
    return np.sum(thread_map(of, np.array_split(rows, 4), threads), axis=0)


def _place_chunk(vectors: Vectors, *, matcher: Matcher, per_document: bool) -> Assignments:
    assigned, weights = matcher.assign(vectors), vectors.sample_weight
    neurons, on_map = assigned.neurons, assigned.neurons >= 0
    hits = np.bincount(
        neurons[on_map], None if weights is None else weights[on_map], len(matcher.codebook.scales)
    )
    sizes = matcher.subtopics.count(assigned.subtopics, weights)
    return Assignments(hits.astype(np.float64), sizes, [assigned] if per_document else [])


def place_and_record(
    state: State, matcher: Matcher, batch: Batch, learned: Learned, winners: np.ndarray | None
) -> tuple[State, Assignments]:
    """Find where the batch's documents lie on the trained map, and enter them in its table."""
    matcher.prepare(batch.threads)
    place = partial(_place_chunk, matcher=matcher, per_document=batch.per_document)
    assignments = learned.vectors.reduce(place, Assignments.merge)
    matcher.codebook.release()
    subtopics = replace(state.subtopics, sizes=state.subtopics.sizes + assignments.subtopic_sizes)
    state = replace(state, hits=state.hits + assignments.hits, subtopics=subtopics)
    return batch.record(state, learned, assignments, winners), assignments
