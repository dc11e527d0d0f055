"""Train a new map, and find its topics."""

import math
from dataclasses import replace

import numpy as np

from kcm.building import fading, stories, succession
from kcm.building.agreement import with_copies_together
from kcm.building.batch import Batch
from kcm.building.options import MapOptions, RunOptions
from kcm.building.steps import assign_and_record, label, training_blocks
from kcm.building.topic_finder import TopicFinder
from kcm.building.warm_start import WarmStart
from kcm.documents.table import DocumentTable
from kcm.errors import InputError
from kcm.kernels.rows import Rows
from kcm.maps.state import History, State
from kcm.mining import clustering
from kcm.mining.assignment import Assignments, as_part
from kcm.mining.subtopics import Subtopics
from kcm.mining.term_vectors import NEURON_BLEND, TermVectors, learn_term_vectors
from kcm.mining.topics import Topics
from kcm.som.batch import sample_size
from kcm.som.blocks import Block
from kcm.som.codebook import Codebook
from kcm.som.grid import Grid
from kcm.som.metric import Metric
from kcm.som.training import TrainingOptions
from kcm.text.vectors import Learned, Lexicon, Vectors, sample_vectors
from kcm.text.vocabulary import Vocabulary

# A new document fits poorly if it scores below all but this share of the build's documents.
POOR_SHARE = 0.05


def _grid(options: MapOptions, vocabulary: Vocabulary, earlier_topics: int) -> Grid:
    """The shape that was asked for or suits the corpus, or a larger one if the topics need it."""
    grid = options.training.grid_for(vocabulary.documents)
    needed = options.n_topics or max(earlier_topics, len(options.seeds)) * (
        1 if options.training.grid else clustering.MIN_NEURONS_PER_TOPIC
    )
    if needed > grid.size:
        grid = grid.resized(side := math.ceil(math.sqrt(needed)), side)
    options.training.check_fits(grid, len(vocabulary))
    return grid


def _metric_name(training: TrainingOptions) -> str:
    return "idf-cosine" if training.metric == "auto" else training.metric


def _sample_block(
    sample: Vectors,
    vocabulary: Vocabulary,
    topic_ids: np.ndarray,
    options: MapOptions,
    threads: int,
) -> tuple[Block, Metric, TermVectors | None]:
    """The sample as it is trained on, its metric, and any term vectors that it has taught."""
    training = options.training
    metric = Metric.named(
        _metric_name(training), vocabulary.terms.frequencies, vocabulary.documents
    )
    block = Block.of(as_part(sample, None, topic_ids), metric, threads)
    # A metric that is named, and online training, match by words alone.
    if training.metric != "auto" or training.algorithm != "batch":
        if sample.embeddings is not None:
            raise InputError('embeddings need the default metric, "auto", and batch training')
        return block, metric, None
    folds = options.tokenizer.settings.han_folds.as_dict()
    term_vectors = learn_term_vectors(
        block, sample.embeddings, vocabulary, folds, seed=training.seed, threads=threads
    )
    part = block.part._replace(dense=term_vectors.encode(sample, threads))
    return block._replace(part=part), metric._replace(blend=NEURON_BLEND), term_vectors


def _train(
    batch: Batch, learned: Learned, *, options: MapOptions, run: RunOptions, earlier: State | None
) -> tuple[State, np.ndarray | None, Rows]:
    """The map with its topics, before any document is placed on it.

    Also returns the neurons whose sums hold the documents, and the sample with a row for each term.
    """
    training, threads, stage = options.training, batch.threads, run.progress.stage
    lexicon, vectors, counted = learned
    vocabulary, count = lexicon.vocabulary, counted.rows
    warm = WarmStart(succession.with_anchors(earlier), vocabulary) if earlier else None
    topics = warm.topics() if warm else Topics.blank()
    grid = _grid(options, vocabulary, len(topics.clusters.ids))
    topic_ids = topics.clusters.ids
    with stage("term vectors"):
        sample = sample_vectors(vectors, size=sample_size(grid), count=count, seed=training.seed)
        block, metric, term_vectors = _sample_block(sample, vocabulary, topic_ids, options, threads)
    with stage("training", training.epochs_for(count)) as advance:
        blocks = training_blocks(
            vectors, metric, term_vectors=term_vectors, topic_ids=topic_ids, threads=threads
        )
        find_topics = TopicFinder(
            block,
            sample.rows,
            vocabulary,
            metric,
            grid,
            options=options,
            warm=warm,
            threads=threads,
        )
        sums, winners = training.train(
            block,
            blocks if block.rows.height < count else None,
            metric,
            grid,
            count=count,
            threads=threads,
            on_epoch=advance,
            start=warm.sums_on(grid) if warm else None,
            remember=batch.indexed,
            divide=find_topics if term_vectors else None,
        )
    with stage("topics"):
        codebook = Codebook(sums, metric, grid, training.smoothing, threads)
        if not term_vectors:
            find_topics(sums, block.winners(codebook, None, threads))
        state = State(
            tokenizer=options.tokenizer,
            lexicon=lexicon,
            limits=options.limits,
            grid=grid,
            smoothing=training.smoothing,
            metric_name=_metric_name(training),
            sums=sums,
            squared_norms=codebook.squared_norms,
            term_weights=metric.term_weights,
            hits=np.zeros(grid.size),
            labelling=options.labelling,
            neuron_keywords=Rows.empty(grid.size, len(vocabulary)),
            term_vectors=term_vectors,
            topic_term_weights=find_topics.term_weights[: None if term_vectors else 0],
            topics=replace(topics, edits=find_topics.edits).regrouped(find_topics.neuron_clusters),
            subtopics=warm.subtopics() if warm else Subtopics.blank(),
            lineage=find_topics.lineage,
            documents=DocumentTable(),
            history=History(
                day=batch.day,
                half_life=run.half_life,
                built_documents=vocabulary.documents,
                field_names=run.field_names,
            ),
            seed=training.seed,
        )
        if sample.topics is None:
            sample = sample._replace(dense=block.part.dense, topics=find_topics.sample_clusters)
            state = stories.with_stories_of(state, sample, threads)
    return state, winners, block.columns


def fit(
    batch: Batch, *, options: MapOptions, run: RunOptions, earlier: State | None
) -> tuple[State, Assignments]:
    """A new map of the batch, and where its documents lie. `earlier` gives a warm start."""
    with run.progress.stage("vocabulary"):
        limits = options.limits._replace(shared_only=not batch.indexed)
        learned = batch.learn(Lexicon.blank(), limits)
    fading.check_not_all_faded(learned.lexicon.vocabulary.documents)
    state, winners, sample = _train(batch, learned, options=options, run=run, earlier=earlier)
    with run.progress.stage("placing"):
        state, assignments = assign_and_record(state, batch, learned.vectors, winners)
    del learned  # its vectors are the largest thing left
    history = state.history._replace(poor_fit=assignments.fit_quantile(POOR_SHARE))
    state = with_copies_together(replace(state, history=history))
    if earlier:
        state = batch.with_archive_of(earlier, state)
        state = succession.without_drifted_topics(succession.without_empty_topics(state))
    return label(state, sample=sample, threads=batch.threads, progress=run.progress), assignments
