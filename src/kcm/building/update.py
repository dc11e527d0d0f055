"""Add a batch to a map. Each step takes a state and returns the next."""

import operator
from dataclasses import replace
from functools import partial
from typing import NamedTuple

import numpy as np

from kcm.building import allocation, fading, pruning
from kcm.building.batch import Batch
from kcm.building.options import RunOptions
from kcm.building.reweighing import contribution_to_new_terms, reweigh
from kcm.building.steps import assign_and_record, label, training_blocks, with_search_norms
from kcm.maps.state import State
from kcm.mining.assignment import Assignments, assign
from kcm.parallel.chunks import Chunks
from kcm.som.batch import placed_sums
from kcm.som.blocks import Block
from kcm.som.codebook import Codebook
from kcm.som.metric import Metric
from kcm.som.sums import Sums
from kcm.text.vectors import DocumentFrequencies, Vectors


class Updated(NamedTuple):
    """An updated map, and what the change report needs to know of the batch."""

    state: State
    assignments: Assignments
    new_terms: int
    frequencies: np.ndarray  # how many of the batch's documents hold each term
    poor_share: float  # of the batch's documents, on the map as it was


def _poor_fits(codebook: Codebook, poor_fit: float, vectors: Vectors) -> np.ndarray:
    """What the documents that fit badly weigh, and what all do."""
    weights = vectors.train_mask * (1.0 if vectors.sample_weight is None else vectors.sample_weight)
    return np.array(
        [weights[assign(vectors, codebook).fits < poor_fit].sum(), weights.sum()], float
    )


def _grow_vocabulary(
    state: State, batch: Batch
) -> tuple[State, Chunks[Vectors], DocumentFrequencies]:
    """The map over the vocabulary that the batch brings. The new terms are on no neuron yet."""
    limits, known = state.limits._replace(shared_only=not batch.indexed), len(state.vocabulary)
    lexicon, vectors, counted = batch.learn(state.lexicon, limits)
    state = replace(state, lexicon=lexicon, sums=state.sums.widened(len(lexicon.vocabulary)))
    if batch.indexed:
        # Earlier documents may hold the new terms, and the table says exactly which do.
        earlier = contribution_to_new_terms(state, known, batch.threads)
        frequencies = lexicon.vocabulary.terms.frequencies.copy()
        frequencies[known:] = counted.frequencies[known:] + earlier.frequencies
        vocabulary = lexicon.vocabulary.counted(
            frequencies, lexicon.vocabulary.terms.in_margins, lexicon.vocabulary.documents
        )
        sums = (
            state.sums.merge(earlier.sums, batch.threads)
            if earlier.frequencies.any()
            else state.sums
        )
        state = replace(state, lexicon=lexicon._replace(vocabulary=vocabulary), sums=sums)
    fading.check_not_all_faded(state.vocabulary.documents)
    weights = np.concatenate([state.term_weights, _metric(state).term_weights[known:]])
    return replace(state, term_weights=weights), vectors, counted


def _metric(state: State) -> Metric:
    vocabulary = state.vocabulary
    return Metric.named(state.metric_name, vocabulary.terms.frequencies, vocabulary.documents)


def _count_poor_fits(state: State, vectors: Chunks[Vectors], threads: int) -> tuple[float, float]:
    state.codebook.prepare(threads)
    counts = vectors.reduce(
        partial(_poor_fits, state.codebook, state.history.poor_fit), operator.add
    )
    return float(counts[0]), float(counts[1])


def _allocate(
    state: State, ids: np.ndarray, blocks: Chunks[Block], counted: DocumentFrequencies, threads: int
) -> allocation.Allocation | None:
    site = allocation.Site(state.sums, state.hits, ids, state.topics.next_id)
    total = state.hits.sum() + counted.documents
    return allocation.for_new_subjects(
        site,
        state.cosine_codebook,
        _metric(state),
        blocks,
        counted.rows,
        total,
        state.seed,
        threads,
    )


def _train(
    state: State,
    batch: Batch,
    vectors: Chunks[Vectors],
    counted: DocumentFrequencies,
    *,
    change: Sums | None,
) -> tuple[State, np.ndarray, np.ndarray | None]:
    """Allocate neurons to new subjects, and add each document to its winner's sums.

    The `change` to the earlier documents' sums is added last, so that a revision is matched with a
    map that still holds its old version.

    Returns the state, each neuron's topic id, and the documents' winners.
    """
    threads, metric, codebook = batch.threads, _metric(state), state.codebook
    ids, sums, winners = state.topics.of_neurons, state.sums, None
    if change:
        sums = sums.merge(change.widened(len(state.vocabulary)), threads)
    if counted.rows:
        blocks = training_blocks(vectors, metric, threads)
        if made := _allocate(state, ids, blocks, counted, threads):
            seeded = made.site.sums.merge(made.seeds, threads)
            codebook = Codebook(seeded, metric, state.grid, state.smoothing, threads)
            ids, sums = made.site.ids, sums.grouped(made.moves, state.grid.size, threads)
            state = replace(state, hits=made.site.hits, documents=state.documents.moved(made.moves))
        added, winners = placed_sums(blocks, codebook, remember=batch.indexed, threads=threads)
        sums = sums.merge(added, threads)
    return replace(state, sums=sums, term_weights=metric.term_weights), ids, winners


def update(old: State, batch: Batch, *, run: RunOptions) -> Updated:
    """Add a batch to a map."""
    threads, stage = batch.threads, run.progress.stage
    with stage("indexing"):
        state = fading.fade(old, day=batch.day, half_life=run.half_life)
        leaving = fading.expired(batch.table, batch.day, run.half_life)
        leaving[batch.revised] = True
        state, change = reweigh(
            state, batch.table, leaving=leaving, arriving=batch.trained_signatures, threads=threads
        )
    with stage("vocabulary"):
        state, vectors, counted = _grow_vocabulary(state, batch)
    with stage("training"):
        poor, added = _count_poor_fits(state, vectors, threads)
        state, ids, winners = _train(state, batch, vectors, counted, change=change)
    with stage("placing"):
        kept = pruning.terms_kept(state)
        state = state.with_sums(pruning.pruned_sums(state, state.sums, kept), threads)
        state, assignments = assign_and_record(state, batch, vectors, winners)
    with stage("indexing"):
        state = with_search_norms(state.with_terms(kept), threads)
    state = replace(state, history=state.history.with_added(added, poor))
    ids = pruning.living_topics(state, ids, threads)
    state = label(state, neuron_topics=ids, threads=threads, progress=run.progress)
    new_terms = int(np.count_nonzero(kept[len(old.vocabulary) :]))
    return Updated(state, assignments, new_terms, counted.frequencies[kept], poor / max(added, 1))
