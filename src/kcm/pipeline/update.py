"""Add a batch to a map. Each step takes a state and returns the next."""

import operator
from dataclasses import replace
from functools import partial
from typing import NamedTuple

import numpy as np

from kcm.documents.archive import Archive
from kcm.maps.matching import Assignments, Matcher
from kcm.maps.state import State
from kcm.parallel.chunks import Chunks
from kcm.pipeline.ageing import is_outgrown
from kcm.pipeline.batch import Batch
from kcm.pipeline.options import RunOptions
from kcm.pipeline.placing import (
    blocks_for_training,
    fit_histogram,
    fit_quantile,
    place_and_record,
    weight_below,
)
from kcm.queries.directory import names_of
from kcm.som.batch import epoch_sums
from kcm.som.blocks import Part
from kcm.som.metric import Metric
from kcm.som.sums import Sums, Tally, Trained
from kcm.text.vectors import Learned, Vectors, sample_of
from kcm.topics import activity, emerging, stories, succession
from kcm.topics.neuron_vectors import topic_term_weights
from kcm.topics.seeds import with_seeded_topics
from kcm.upkeep import fading, pruning
from kcm.upkeep.agreement import with_copies_together, with_unplaced_placed
from kcm.upkeep.reweighing import contribution_to_new_terms, reweigh

# A term's weight in the choice of topics is computed again when a batch brings this share of its
# documents. Lower follows the corpus more closely, and takes longer.
REWEIGHED_SHARE = 0.1


class Updated(NamedTuple):
    """An updated map that is not labelled yet, and what the summary needs to know of the batch."""

    state: State
    assignments: Assignments
    new_terms: int
    frequencies: np.ndarray  # how many of the batch's documents hold each term
    # Of the batch's documents, on the map as it was.
    poor_share: float
    median_fit: float


class _Matched(NamedTuple):
    """The documents of a chunk that are trained on, as they lie on the map before it has them."""

    part: Part  # its rows count each term's uses, and its `groups` are their neurons
    fits: np.ndarray  # a histogram

    @classmethod
    def of(cls, matcher: Matcher, vectors: Vectors) -> "_Matched":
        some = vectors.trained()
        assigned = matcher.assign(some)
        dense = assigned.dense if matcher.term_vectors else None
        part = Part(some.rows, some.sample_weight, dense, assigned.neurons)
        return cls(part, fit_histogram(assigned.fits, some.sample_weight))

    def for_training(self) -> Part:
        return self.part._replace(rows=self.part.rows.binary())


def _faded(state: State, batch: Batch, run: RunOptions) -> tuple[State, Sums | None]:
    """The map on the batch's day, without its expired and revised documents. Also returns what
    that changes in its sums."""
    state = fading.fade(state, day=batch.day, half_life=run.half_life)
    table = batch.table
    leaving = fading.expired(table, batch.day, run.half_life)
    leaving[batch.revised] = False
    if table.index and leaving.any():
        entries = Archive.of(table.index, state.topics.of(table.index.neurons)).take(leaving)
        names = names_of(state, np.union1d(entries.topics, entries.subtopics))
        entries = replace(entries, names=names, faded_until=int(table.last_sent[leaving].max()))
        archive = state.archive.plus(entries).without_rare_values(table.index, ~leaving)
        state = replace(state, archive=archive)
    leaving[batch.revised] = True
    return reweigh(
        state, table, leaving=leaving, arriving=batch.trained_signatures, threads=batch.threads
    )


def _metric(state: State) -> Metric:
    """Under today's idf."""
    vocabulary = state.vocabulary
    metric = Metric.named(state.metric_name, vocabulary.terms.frequencies, vocabulary.documents)
    return metric._replace(blend=state.metric.blend)


def _with_new_terms(state: State, batch: Batch) -> tuple[State, Learned]:
    """The map over the vocabulary that the batch brings."""
    known = len(state.vocabulary)
    learned = batch.learn(state.lexicon, state.limits._replace(shared_only=not batch.indexed))
    lexicon, vocabulary = learned.lexicon, learned.lexicon.vocabulary
    state = replace(state, lexicon=lexicon).widened()
    if batch.indexed:
        # Earlier documents may hold the new terms, and the table says exactly which do.
        earlier = contribution_to_new_terms(state, known, batch.threads)
        frequencies = vocabulary.terms.frequencies.copy()
        frequencies[known:] = learned.counted.frequencies[known:] + earlier.frequencies
        vocabulary = vocabulary.counted(
            frequencies, vocabulary.terms.in_margins, vocabulary.documents
        )
        state = replace(state, lexicon=lexicon._replace(vocabulary=vocabulary))
        if earlier.frequencies.any():
            state = replace(state, sums=state.sums.merge(earlier.sums, batch.threads))
    fading.check_not_all_faded(vocabulary.documents)
    weights = np.concatenate([state.term_weights, _metric(state).term_weights[known:]])
    state = replace(state, term_weights=weights)
    if state.term_vectors:
        term_vectors = state.term_vectors.extended(vocabulary, learned.vectors)
        unweighed = np.pad(state.topic_term_weights, (0, len(weights) - known))
        state = replace(state, term_vectors=term_vectors, topic_term_weights=unweighed)
    return state, learned


def _matched(matcher: Matcher, learned: Learned, threads: int) -> Chunks[_Matched]:
    matcher.prepare(threads)
    matched = learned.vectors.map(partial(_Matched.of, matcher))
    matcher.codebook.release()
    return matched


def _trained(state: State, matched: Chunks[_Matched], batch: Batch) -> Trained:
    """The sums of the batch's documents, each on its winner."""
    blocks = blocks_for_training(matched, _Matched.for_training, _metric(state), batch.threads)
    return epoch_sums(
        blocks,
        operator.attrgetter("part.groups"),
        state.grid.size,
        remember=batch.indexed,
        threads=batch.threads,
    )


def _with_sums_added(
    state: State, changes: list[Sums], learned: Learned, kept: np.ndarray, threads: int
) -> State:
    """The map with more in its sums, and with its terms weighed anew."""
    sums = state.sums
    for change in changes:
        sums = sums.merge(change.widened(len(state.vocabulary)), threads)
    state = replace(state, term_weights=_metric(state).term_weights)
    state = state.with_sums(pruning.pruned_sums(state, sums, kept), threads)
    if not state.term_vectors:
        return state
    weights, frequencies = state.topic_term_weights.copy(), state.vocabulary.terms.frequencies
    brought = learned.counted.frequencies > REWEIGHED_SHARE * frequencies
    terms = np.flatnonzero(brought | (weights == 0))
    weights[terms] = topic_term_weights(state.sums, state.grid, state.vocabulary, threads, terms)
    return replace(state, topic_term_weights=weights)


def update(old: State, batch: Batch, *, run: RunOptions, is_count_given: bool) -> Updated:
    """Add a batch to a map.

    A map with an index looks for new subjects afterwards, among its latest documents. One without
    looks at the sums of its latest updates, and at the batch, before it learns from that.
    """
    threads, stage = batch.threads, run.progress.stage
    with stage("indexing"):
        state = emerging.with_subjects_of_sums(old.with_anchors(), threads)
        state, change = _faded(state, batch, run)
    with stage("vocabulary"):
        state, learned = _with_new_terms(state, batch)
    with stage("training"):
        # Revised documents are still in the sums, so that their new versions find them.
        priors = activity.priors(state, learned.counted.rows)
        matched = _matched(state.matcher._replace(priors=priors), learned, threads)
        fits = matched.reduce(operator.attrgetter("fits"), operator.add)
        sample = trained = None
        if count := learned.counted.rows:
            rate = min(emerging.MAX_RECENT / count, 1)
            sample = sample_of(matched.view(operator.attrgetter("part")), rate, state.seed)
            if not batch.indexed and (room := emerging.room_for(state, sample, rate, threads)):
                state, matched = room.state, _matched(room.matcher, learned, threads)
                sample = sample_of(matched.view(operator.attrgetter("part")), rate, state.seed)
            trained = _trained(state, matched, batch)
        kept = pruning.terms_kept(state)
        changes = [sums for sums in (change, trained and trained.sums) if sums]
        state = _with_sums_added(state, changes, learned, kept, threads)
    with stage("placing"):
        if sample:
            state = stories.with_stories_of(
                state, sample.rows, state.clusters.of(sample.groups), threads
            )
        state, assignments = place_and_record(
            state,
            state.matcher._replace(priors=priors),
            batch,
            learned,
            trained.winners if trained else None,
        )
        if trained and not batch.indexed:
            state = emerging.with_recent(state, Tally(trained.sums, assignments.hits), threads)
        added, poor = float(fits.sum()), weight_below(fits, state.history.poor_fit)
        state = replace(state.with_terms(kept), history=state.history.with_added(added, poor))
        state = with_unplaced_placed(state, threads)
    with stage("topics"):
        # Training again finds new subjects too, but not beyond a given count. That is raised only
        # for a map that knew enough to tell what is new.
        is_informed = state.history.added_documents < state.history.built_documents
        if not is_outgrown(state) or (is_count_given and is_informed):
            if trained and batch.indexed:
                state = emerging.with_subjects_of_table(
                    state, batch.entering, threads, strict=is_count_given
                )
            state = succession.without_drifted_topics(state)
        state = succession.without_empty_topics(with_copies_together(state))
        state = with_seeded_topics(state, np.setdiff1d(state.clusters.ids, old.clusters.ids))
    return Updated(
        state,
        assignments,
        new_terms=int(np.count_nonzero(kept[len(old.vocabulary) :])),
        frequencies=learned.counted.frequencies[kept],
        poor_share=poor / max(added, 1),
        median_fit=fit_quantile(fits, 0.5),
    )
