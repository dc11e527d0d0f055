"""The steps that a build and an update share."""

from collections.abc import Iterable, Iterator
from dataclasses import replace
from functools import partial

import numpy as np

from kcm.base.progress import Progress
from kcm.building.batch import Batch
from kcm.building.fading import FAINTEST
from kcm.kernels.rows import Rows
from kcm.maps.state import State
from kcm.mining.assignment import Assignments, assign_all
from kcm.mining.cooccurrence import Cooccurrence
from kcm.mining.labelling import label_neurons
from kcm.mining.topics import label_topics
from kcm.parallel.chunks import Chunks
from kcm.som.blocks import Block, blocks_of
from kcm.som.metric import Metric
from kcm.text.vectors import Vectors


def _blocks(metric: Metric, threads: int, run: int, chunks: Iterable[Vectors]) -> Iterator[Block]:
    return blocks_of((chunk.training for chunk in chunks), metric, threads, serial=run << 20)


def training_blocks(vectors: Chunks[Vectors], metric: Metric, threads: int) -> Chunks[Block]:
    """The rows that are trained on, regrouped into large blocks."""
    return vectors.regroup(partial(_blocks, metric, threads))


def assign_and_record(
    state: State, batch: Batch, vectors: Chunks[Vectors], winners: np.ndarray | None
) -> tuple[State, Assignments]:
    """Find where the batch's documents lie on the trained map, and enter them in its table."""
    assignments = assign_all(
        vectors,
        state.codebook,
        documents=batch.counts.trained,
        per_document=batch.per_document,
        threads=batch.threads,
    )
    state = replace(state, hits=state.hits + assignments.hits)
    return batch.record(state, vectors, assignments.documents, winners), assignments


def with_search_norms(state: State, threads: int) -> State:
    """The state with its documents' tf-idf norms brought up to date with its vocabulary."""
    if (index := state.documents.index) is None:
        return state
    index = index.with_norms(state.vocabulary, threads)
    return replace(state, documents=replace(state.documents, index=index))


def label(
    state: State,
    *,
    neuron_topics: np.ndarray,
    sample: Rows | None = None,
    threads: int,
    progress: Progress,
) -> State:
    """The state with new keywords for its neurons and its topics.

    Args:
        neuron_topics: Each neuron's topic id.
        sample: Documents on which to measure co-occurrence, a row a term. Without it, the
            state's earlier measurements serve.
    """
    sums, vocabulary = state.sums, state.vocabulary
    with progress.stage("labelling"):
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
        topics = label_topics(
            neuron_topics,
            sums,
            next_id=state.topics.next_id,
            vocabulary=vocabulary,
            shares=state.shares,
            cooccurrence=Cooccurrence(sums, vocabulary.terms.keys, state.topics.pairs, sample),
            threads=threads,
        )
    return replace(state, neuron_keywords=neuron_keywords, topics=topics)
