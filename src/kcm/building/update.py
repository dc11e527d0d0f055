"""Add a batch to a map. Each step takes a state and returns the next."""

import operator
from dataclasses import replace
from functools import partial
from typing import NamedTuple

import numpy as np

from kcm.building import allocation, fading
from kcm.building.batch import Batch
from kcm.building.options import RunOptions
from kcm.building.steps import assign_batch, label, training_blocks
from kcm.kernels.keys import top_k
from kcm.maps.state import State
from kcm.mining import regions
from kcm.mining.assignment import Assignments, assign
from kcm.mining.embedding import embed
from kcm.parallel.chunks import Chunks
from kcm.som.batch import placed_sums
from kcm.som.codebook import Codebook
from kcm.som.metric import Metric
from kcm.som.sums import Sums
from kcm.text.learning import VocabularyLimits
from kcm.text.vectors import DocumentFrequencies, Lexicon, Vectors, learn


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


def _retired(ids: np.ndarray, old: State, sums: Sums, hits: np.ndarray, threads: int) -> np.ndarray:
    """Hand the neurons of topics that have faded away to the topics beside them."""
    distinct, groups = np.unique(
        fading.eroded(ids, sums.masses, old.grid, old.smoothing), return_inverse=True
    )
    sizes = np.bincount(groups, hits)
    living = sizes[groups] >= min(0.5, sizes.max())
    if living.all() and (distinct[groups] == ids).all():
        return ids
    vectors = embed(sums, old.grid, hits, 0, threads)
    return distinct[regions.connect(groups, vectors, old.grid.edges(), living)]


def _terms_kept(frequencies: np.ndarray, limits: VocabularyLimits, *, fades: bool) -> np.ndarray:
    """Terms leave when they have faded, and the rarest when the vocabulary overflows."""
    kept = frequencies >= (min(fading.FAINTEST_TERM, frequencies.max()) if fades else 0)
    if np.count_nonzero(kept) > limits.most_terms:
        kept[:] = False
        kept[top_k(frequencies, (limits.max_terms + limits.most_terms) // 2)] = True
    return kept


def _with_lexicon(state: State, lexicon: Lexicon) -> State:
    """The map over a grown vocabulary, whose new terms are on no neuron yet."""
    vocabulary, known = lexicon.vocabulary, len(state.vocabulary)
    fading.check_not_all_faded(vocabulary.documents)
    metric = Metric.named(state.metric_name, vocabulary.terms.frequencies, vocabulary.documents)
    return replace(
        state,
        lexicon=lexicon,
        sums=state.sums.widened(len(vocabulary)),
        term_weights=np.concatenate([state.term_weights, metric.term_weights[known:]]),
    )


def _count_poor_fits(state: State, vectors: Chunks[Vectors], threads: int) -> tuple[float, float]:
    state.codebook.prepare(threads)
    counts = vectors.reduce(
        partial(_poor_fits, state.codebook, state.history.poor_fit), operator.add
    )
    return float(counts[0]), float(counts[1])


def _train(
    state: State,
    vectors: Chunks[Vectors],
    counted: DocumentFrequencies,
    *,
    ids: np.ndarray,
    threads: int,
) -> tuple[State, np.ndarray, np.ndarray]:
    """Allocate neurons to new subjects, and add each document to its winner's sums.

    Returns the state, each neuron's topic id, and where each neuron's documents have moved to.
    """
    vocabulary, grid = state.vocabulary, state.grid
    metric = Metric.named(state.metric_name, vocabulary.terms.frequencies, vocabulary.documents)
    site = allocation.Site(state.sums, state.hits, ids, state.topics.next_id)
    codebook, moves = state.codebook, np.arange(grid.size, dtype=np.int32)
    sums = site.sums
    if counted.rows:
        blocks = training_blocks(vectors, metric, threads)
        total = state.hits.sum() + counted.documents
        if made := allocation.for_new_subjects(
            site, state.cosine_codebook, metric, blocks, counted.rows, total, state.seed, threads
        ):
            site, moves = made.site, made.moves
            seeded = site.sums.merge(made.seeds, threads)
            codebook = Codebook(seeded, metric, grid, state.smoothing, threads)
        sums = site.sums.merge(placed_sums(blocks, codebook, threads), threads)
    return (
        replace(state, sums=sums, hits=site.hits, term_weights=metric.term_weights),
        site.ids,
        moves,
    )


def _pruned_sums(state: State, kept: np.ndarray, threads: int) -> State:
    """The map without the traces of faded documents, and with no sums for terms that leave."""
    sums = state.sums
    if state.history.half_life:
        sums = fading.without_traces(sums, state.vocabulary.documents)
    if not kept.all():
        sums = sums._replace(totals=sums.totals.where(np.repeat(kept, sums.totals.lengths)))
    codebook = Codebook(sums, state.metric, state.grid, state.smoothing, threads)
    return replace(state, sums=sums, squared_norms=codebook.squared_norms)


def _with_terms(state: State, kept: np.ndarray) -> State:
    if kept.all():
        return state
    return replace(
        state,
        lexicon=state.lexicon._replace(vocabulary=state.vocabulary.keep(kept)),
        sums=state.sums._replace(totals=state.sums.totals.take(kept)),
        term_weights=state.term_weights[kept],
    )


def update(old: State, batch: Batch, *, run: RunOptions) -> Updated:
    """Fade the map, grow its vocabulary, train on the batch, and label the map again."""
    threads, stage = batch.threads, run.progress.stage
    state = fading.fade(old, day=batch.day, half_life=run.half_life)
    with stage("vocabulary"):
        lexicon, vectors, counted = learn(
            state.lexicon, batch.take_corpus(), batch.counts.trained, state.limits
        )
        state = _with_lexicon(state, lexicon)
    with stage("training"):
        ids = state.topics.of_neurons
        if run.half_life:
            ids = _retired(ids, old, state.sums, state.hits, threads)
        poor, added = _count_poor_fits(state, vectors, threads)
        state, ids, moves = _train(state, vectors, counted, ids=ids, threads=threads)
    with stage("placing"):
        kept = _terms_kept(
            state.vocabulary.terms.frequencies, state.limits, fades=bool(run.half_life)
        )
        state = _pruned_sums(state, kept, threads)
        assignments = assign_batch(vectors, state.codebook, idf=state.idf, batch=batch)
        state = replace(
            _with_terms(state, kept),
            hits=state.hits + assignments.hits,
            history=state.history.with_added(added, poor),
        )
    occupied = state.hits >= min(fading.FAINTEST, state.hits.max())
    state = label(
        state, neuron_topics=ids, occupied=occupied, threads=threads, progress=run.progress
    )
    with stage("indexing"):
        state = batch.record(state, assignments, moves=moves, kept_terms=kept)
    new_terms = int(np.count_nonzero(kept[len(old.vocabulary) :]))
    return Updated(state, assignments, new_terms, counted.frequencies[kept], poor / max(added, 1))
