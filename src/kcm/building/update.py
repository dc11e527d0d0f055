"""Add a batch to a map. Each step takes a state and returns the next."""

import operator
from dataclasses import replace
from functools import partial
from typing import NamedTuple

import numpy as np

from kcm.building import fading, pruning, review, stories, succession
from kcm.building.agreement import with_copies_together, with_unplaced_placed
from kcm.building.batch import Batch
from kcm.building.options import RunOptions
from kcm.building.reweighing import contribution_to_new_terms, reweigh
from kcm.building.steps import assign_and_record, label, training_blocks
from kcm.documents.archive import Archive
from kcm.kernels.linalg import safe_divide
from kcm.maps.state import State
from kcm.mining.assignment import Assignments, Matcher
from kcm.mining.clustering import topic_term_weights
from kcm.mining.seeds import seed_scores
from kcm.parallel.chunks import Chunks
from kcm.queries.directory import names_of
from kcm.som.batch import placed_sums
from kcm.som.metric import Metric
from kcm.som.sums import Sums, Tally, Trained
from kcm.text.vectors import DocumentFrequencies, Vectors, sample_vectors

# A term's weight in the choice of topics is computed again when a batch brings this share of its
# documents. Lower follows the corpus more closely, and moves more old documents.
REWEIGHED_SHARE = 0.1
# A new subject joins a seed's topic if its documents hold so many of the seed's words, on average.
# Lower leaves fewer new topics beside the seeds.
SEED_WORDS_PER_DOCUMENT = 0.5


class Updated(NamedTuple):
    """An updated map, and what the change report needs to know of the batch."""

    state: State
    assignments: Assignments
    new_terms: int
    frequencies: np.ndarray  # how many of the batch's documents hold each term
    poor_share: float  # of the batch's documents, on the map as it was


def _grow_vocabulary(
    state: State, batch: Batch
) -> tuple[State, Chunks[Vectors], DocumentFrequencies]:
    """The map over the vocabulary that the batch brings. The new terms are on no neuron yet."""
    limits = state.limits._replace(shared_only=not batch.indexed)
    known = len(state.vocabulary)
    lexicon, vectors, counted = batch.learn(state.lexicon, limits)
    state = replace(state, lexicon=lexicon).widened()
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
    state = replace(state, term_weights=weights)
    if state.term_vectors:
        term_vectors = state.term_vectors.extended(state.vocabulary, vectors)
        unweighed = np.pad(state.topic_term_weights, (0, len(weights) - known))
        state = replace(state, term_vectors=term_vectors, topic_term_weights=unweighed)
    return state, vectors, counted


def _metric(state: State) -> Metric:
    vocabulary = state.vocabulary
    metric = Metric.named(state.metric_name, vocabulary.terms.frequencies, vocabulary.documents)
    return metric._replace(blend=state.metric.blend)


def _poor_fits(matcher: Matcher, poor_fit: float, vectors: Vectors) -> np.ndarray:
    """What the documents that fit badly weigh, and what all do."""
    weights = vectors.train_mask * (1.0 if vectors.sample_weight is None else vectors.sample_weight)
    poor = matcher.assign(vectors).fits < poor_fit
    return np.array([weights[poor].sum(), weights.sum()], float)


def _count_poor_fits(state: State, vectors: Chunks[Vectors], threads: int) -> tuple[float, float]:
    state.matcher.prepare(threads)
    counts = vectors.reduce(
        partial(_poor_fits, state.matcher, state.history.poor_fit), operator.add
    )
    return float(counts[0]), float(counts[1])


def _train(
    state: State,
    matching: State,
    batch: Batch,
    vectors: Chunks[Vectors] | None,
    *,
    change: Sums | None,
) -> tuple[State, Trained | None]:
    """Add each document to the sums of its winner on the `matching` map. Also returns what was
    added.

    The `change` to the earlier documents' sums is added only now, so that a revision is matched
    with a map that still holds its old version.
    """
    threads = batch.threads
    metric = _metric(state)
    sums = state.sums
    added = None
    if change:
        sums = sums.merge(change.widened(len(state.vocabulary)), threads)
    if vectors is not None:
        blocks = training_blocks(
            vectors,
            metric,
            term_vectors=state.term_vectors,
            topic_ids=state.clusters.ids,
            threads=threads,
        )
        added = placed_sums(
            blocks,
            matching.codebook,
            regions=matching.regions,
            remember=batch.indexed,
            threads=threads,
        )
        sums = sums.merge(added.sums, threads)
    return replace(state, sums=sums, term_weights=metric.term_weights), added


def _with_topic_term_weights(state: State, counted: DocumentFrequencies, threads: int) -> State:
    if not state.term_vectors:
        return state
    weights = state.topic_term_weights.copy()
    frequencies = state.vocabulary.terms.frequencies
    terms = np.flatnonzero((counted.frequencies > REWEIGHED_SHARE * frequencies) | (weights == 0))
    weights[terms] = topic_term_weights(state.sums, state.grid, state.idf, threads, terms)
    return replace(state, topic_term_weights=weights)


def _with_archived(state: State, batch: Batch, faded: np.ndarray) -> State:
    """The map with the counts of the rows under a mask kept, since those are about to leave."""
    if (index := batch.table.index) is None or not (faded := faded & index.listed).any():
        return state
    leaving = Archive.of(index, state.topics.of(index.neurons)).take(faded)
    names = names_of(state, np.union1d(leaving.topics, leaving.subtopics))
    leaving = replace(leaving, names=names, faded_until=int(batch.table.last_sent[faded].max()))
    return replace(state, archive=state.archive.plus(leaving).without_rare_values(index, ~faded))


def _with_seeded(state: State, new: np.ndarray) -> State:
    """The map with each of some new clusters given to any seed whose words it is about."""
    edits = state.topics.edits
    groups = np.searchsorted(state.clusters.ids, new)
    if not edits.seeds or not len(new):
        return state
    sums = state.cluster_sums.of_neurons(groups)
    uses = (
        seed_scores(sums.totals, edits.seeds, state.tokenizer, state.vocabulary)
        * safe_divide(1, sums.masses)[:, None]
    )
    for cluster, own in zip(new.tolist(), uses, strict=True):
        if own.max() >= SEED_WORDS_PER_DOCUMENT and cluster not in edits.names:
            edits = edits.with_seeded(list(edits.seeds)[own.argmax()], cluster)
    return replace(state, topics=state.topics.edited(edits))


def update(old: State, batch: Batch, *, run: RunOptions) -> Updated:
    """Add a batch to a map.

    A map with an index looks for new subjects afterwards, among its latest documents.
    One without looks at the sums of its latest updates, and at the batch, before it learns from
    that.
    """
    threads, stage, sample = batch.threads, run.progress.stage, None
    with stage("indexing"):
        state = review.review_sums(succession.with_anchors(old), threads)
        state = fading.fade(state, day=batch.day, half_life=run.half_life)
        leaving = fading.expired(batch.table, batch.day, run.half_life)
        leaving[batch.revised] = False
        state = _with_archived(state, batch, leaving)
        leaving[batch.revised] = True
        state, change = reweigh(
            state, batch.table, leaving=leaving, arriving=batch.trained_signatures, threads=threads
        )
    with stage("vocabulary"):
        state, vectors, counted = _grow_vocabulary(state, batch)
    with stage("training"):
        matching = state
        poor, added = _count_poor_fits(state, vectors, threads)
        if counted.rows:
            sample = sample_vectors(
                vectors, size=review.MAX_RECENT, count=counted.rows, seed=state.seed
            )
        if sample and not batch.indexed:
            state, matching = review.review_batch(
                state, sample, rate=sample.rows.height / counted.rows, threads=threads
            )
        state, trained = _train(
            state, matching, batch, vectors if counted.rows else None, change=change
        )
    with stage("placing"):
        kept = pruning.terms_kept(state)
        state = state.with_sums(pruning.pruned_sums(state, state.sums, kept), threads)
        state = _with_topic_term_weights(state, counted, threads)
        state = stories.with_stories_of(state, sample, threads) if sample else state
        state, assignments = assign_and_record(
            state, batch, vectors, trained.winners if trained else None
        )
        if trained and not batch.indexed:
            state = review.with_recent(state, Tally(trained.sums, assignments.hits), threads)
        state = replace(state.with_terms(kept), history=state.history.with_added(added, poor))
        state = with_unplaced_placed(state, threads)
    with stage("topics"):
        if batch.indexed and counted.rows:
            state = review.review_table(
                state, entered=batch.entering, inputs_before=old.history.inputs, threads=threads
            )
        state = with_copies_together(state)
        state = succession.without_drifted_topics(succession.without_empty_topics(state))
        state = _with_seeded(state, np.setdiff1d(state.clusters.ids, old.clusters.ids))
    state = label(state, threads=threads, progress=run.progress)
    new_terms = int(np.count_nonzero(kept[len(old.vocabulary) :]))
    return Updated(state, assignments, new_terms, counted.frequencies[kept], poor / max(added, 1))
