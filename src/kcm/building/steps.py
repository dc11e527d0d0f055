"""The steps that a build, an update and a removal share."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace
from functools import partial

import numpy as np

from kcm.base.progress import Progress
from kcm.building import stories
from kcm.building.batch import Batch
from kcm.building.fading import FAINTEST
from kcm.kernels.rows import Rows
from kcm.maps.state import State
from kcm.mining.assignment import Assignments, as_part, assign_all
from kcm.mining.cooccurrence import Cooccurrence
from kcm.mining.labelling import label_neurons
from kcm.mining.term_vectors import TermVectors
from kcm.mining.topics import label_topics
from kcm.parallel.chunks import Chunks
from kcm.parallel.threads import ordered_map
from kcm.som.blocks import Block, Part, blocks_of
from kcm.som.metric import Metric
from kcm.text.vectors import Vectors


def _training_part(term_vectors: TermVectors | None, topic_ids: np.ndarray, chunk: Vectors) -> Part:
    part = as_part(chunk, term_vectors, topic_ids)
    return part if chunk.train_mask.all() else part.take(chunk.train_mask)


def _blocks(
    to_part: Callable[[Vectors], Part],
    metric: Metric,
    threads: int,
    chunks: Iterable[Vectors],
) -> Iterator[Block]:
    return blocks_of(ordered_map(to_part, chunks, threads), metric, threads)


def training_blocks(
    vectors: Chunks[Vectors],
    metric: Metric,
    *,
    term_vectors: TermVectors | None,
    topic_ids: np.ndarray,
    threads: int,
) -> Chunks[Block]:
    """The rows that are trained on, with their dense vectors, regrouped into large blocks."""
    return vectors.regroup(
        partial(_blocks, partial(_training_part, term_vectors, topic_ids), metric, threads)
    )


def assign_and_record(
    state: State, batch: Batch, vectors: Chunks[Vectors], winners: np.ndarray | None
) -> tuple[State, Assignments]:
    """Find where the batch's documents lie on the trained map, and enter them in its table."""
    assignments = assign_all(
        vectors,
        state.matcher,
        documents=batch.counts.trained,
        per_document=batch.per_document,
        threads=batch.threads,
    )
    subtopics = replace(state.subtopics, sizes=state.subtopics.sizes + assignments.subtopic_sizes)
    state = replace(state, hits=state.hits + assignments.hits, subtopics=subtopics)
    return batch.record(state, vectors, assignments, winners), assignments


def label_topics_of(state: State, *, sample: Rows | None = None, threads: int) -> State:
    """The part of `label` that follows from which neurons are in which topic."""
    topics = label_topics(
        state.topics,
        state.sums,
        vocabulary=state.vocabulary,
        shares=state.shares,
        cooccurrence=Cooccurrence(
            state.sums, state.vocabulary.terms.keys, state.topics.pairs, sample
        ),
        threads=threads,
    )
    return stories.in_step(replace(state, topics=topics))


def label(state: State, *, sample: Rows | None = None, threads: int, progress: Progress) -> State:
    """The last step of every change: the map with its keywords, names, subtopics and search norms
    brought up to date.

    Args:
        sample: Documents on which to measure co-occurrence, a row a term. Without it, the
            state's earlier measurements serve.
    """
    with progress.stage("labelling"):
        sums = state.sums
        vocabulary = state.vocabulary.tagged(state.tokenizer)
        state = replace(state, lexicon=state.lexicon._replace(vocabulary=vocabulary))
        neuron_keywords = label_neurons(
            sums,
            state.grid,
            smoothing=state.smoothing,
            labelled=state.hits >= min(FAINTEST, state.hits.max()),
            vocabulary=vocabulary,
            shares=state.shares,
            labelling=state.labelling,
            threads=threads,
        )
    with progress.stage("topics"):
        state = label_topics_of(
            replace(state, neuron_keywords=neuron_keywords), sample=sample, threads=threads
        )
    with progress.stage("indexing"):
        if state.documents.index is None:
            return state
        return state.with_index(norms=state.index.norms_under(vocabulary, threads))
