"""Train a new map."""

import math
from dataclasses import replace

import numpy as np

from kcm.building import fading, warm_start
from kcm.building.batch import Batch
from kcm.building.options import MapOptions, RunOptions
from kcm.building.steps import assign_and_record, label, training_blocks, with_search_norms
from kcm.documents.table import DocumentTable
from kcm.kernels.rows import Rows
from kcm.maps.state import History, State
from kcm.mining.assignment import Assignments
from kcm.mining.topics import Topics, find_regions
from kcm.som.batch import SAMPLE_ROWS, sample
from kcm.som.grid import Grid
from kcm.som.metric import Metric
from kcm.text.vectors import Lexicon
from kcm.text.vocabulary import Vocabulary

# A new document fits poorly if it scores below all but this share of the build's documents.
POOR_SHARE = 0.05


def _grid(options: MapOptions, vocabulary: Vocabulary) -> Grid:
    grid = options.training.grid or Grid.for_documents(vocabulary.documents)
    if options.n_topics and options.n_topics > grid.size:
        side = math.ceil(math.sqrt(options.n_topics))
        grid = Grid(side, side)
    options.training.check_fits(grid, len(vocabulary))
    return grid


def fit(
    batch: Batch, *, options: MapOptions, run: RunOptions, earlier: State | None
) -> tuple[State, Assignments]:
    """A new map of the batch, and where its documents lie. `earlier` gives a warm start."""
    training, threads, stage = options.training, batch.threads, run.progress.stage
    with stage("vocabulary"):
        limits = options.limits._replace(shared_only=not batch.indexed)
        lexicon, vectors, counted = batch.learn(Lexicon.blank(), limits)
    vocabulary, count = lexicon.vocabulary, counted.rows
    fading.check_not_all_faded(vocabulary.documents)
    grid = _grid(options, vocabulary)
    metric_name = "idf-cosine" if training.metric == "auto" else training.metric
    metric = Metric.named(metric_name, vocabulary.terms.frequencies, vocabulary.documents)

    with stage("training", training.epochs_for(count)) as advance:
        blocks = training_blocks(vectors, metric, threads)
        warm = earlier and warm_start.prepare(earlier, vocabulary, blocks, count, threads)
        start = warm.on(grid) if warm else None
        sums, winners = training.train(
            blocks,
            count,
            metric,
            grid,
            threads=threads,
            on_epoch=advance,
            start=start,
            remember=batch.indexed,
        )
        sampled = sample(blocks, SAMPLE_ROWS / count, metric, training.seed, threads).block.columns
        del blocks
    next_id = earlier.topics.next_id if earlier else 0
    with stage("placing"):
        state = State(
            tokenizer=options.tokenizer,
            lexicon=lexicon,
            limits=options.limits,
            grid=grid,
            smoothing=training.smoothing,
            metric_name=metric_name,
            sums=sums,
            squared_norms=np.zeros(grid.size),
            term_weights=metric.term_weights,
            hits=np.zeros(grid.size),
            labelling=options.labelling,
            neuron_keywords=Rows.empty(grid.size, len(vocabulary)),
            topics=Topics.blank(next_id),
            documents=DocumentTable(),
            history=History(
                day=batch.day, half_life=run.half_life, built_documents=vocabulary.documents
            ),
            seed=training.seed,
        ).with_sums(sums, threads)
        state, assignments = assign_and_record(state, batch, vectors, winners)
        del vectors
        history = state.history._replace(poor_fit=assignments.fit_quantile(POOR_SHARE))
        state = with_search_norms(replace(state, history=history), threads)
    with stage("topics"):
        if warm:
            ids = warm_start.topic_ids(
                warm, sums, grid, state.hits, options.n_topics, next_id, threads
            )
        else:
            ids = next_id + find_regions(sums, grid, state.hits, options.n_topics, threads)
    state = label(state, neuron_topics=ids, sample=sampled, threads=threads, progress=run.progress)
    return state, assignments
