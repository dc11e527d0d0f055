"""Train a new map, and find its topics."""

import math
from dataclasses import replace

import numpy as np

from kcm.building import fading, stories, succession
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
from kcm.text.vectors import Lexicon, Vectors, sample_vectors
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


def _term_vectors(
    sample: Vectors, vocabulary: Vocabulary, options: MapOptions, threads: int
) -> TermVectors | None:
    """A metric that is named, and online training, match by words alone."""
    training = options.training
    if training.metric == "auto" and training.algorithm == "batch":
        folds = options.tokenizer.settings.han_folds.as_dict()
        return learn_term_vectors(sample, vocabulary, folds, seed=training.seed, threads=threads)
    if sample.embeddings is not None:
        raise InputError('embeddings need the default metric, "auto", and batch training')
    return None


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
    warm = WarmStart(succession.with_anchors(earlier), vocabulary) if earlier else None
    topics = warm.topics() if warm else Topics.blank()
    grid = _grid(options, vocabulary, len(topics.clusters.ids))

    with stage("term vectors"):
        sample = sample_vectors(vectors, size=sample_size(grid), count=count, seed=training.seed)
        term_vectors = _term_vectors(sample, vocabulary, options, threads)
        if term_vectors:
            sample = sample._replace(dense=term_vectors.encode(sample, threads))
    metric_name = "idf-cosine" if training.metric == "auto" else training.metric
    metric = Metric.named(metric_name, vocabulary.terms.frequencies, vocabulary.documents)
    metric = metric._replace(blend=NEURON_BLEND if term_vectors else None)

    with stage("training", training.epochs_for(count)) as advance:
        blocks = training_blocks(
            vectors,
            metric,
            term_vectors=term_vectors,
            topic_ids=topics.clusters.ids,
            threads=threads,
        )
        sampled = Block.of(as_part(sample, term_vectors, topics.clusters.ids), metric, threads)
        find_topics = TopicFinder(
            sampled,
            sample.rows,
            vocabulary,
            metric,
            grid,
            options=options,
            warm=warm,
            threads=threads,
        )
        sums, winners = training.train(
            sampled,
            blocks if sample.rows.height < count else None,
            metric,
            grid,
            count=count,
            threads=threads,
            on_epoch=advance,
            start=warm.sums_on(grid) if warm else None,
            remember=batch.indexed,
            divide=find_topics if term_vectors else None,
        )
        del blocks
    with stage("topics"):
        if not term_vectors:
            codebook = Codebook(sums, metric, grid, training.smoothing, threads)
            find_topics(sums, sampled.winners(codebook, None, threads))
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
            term_vectors=term_vectors,
            topic_term_weights=find_topics.term_weights
            if term_vectors
            else np.empty(0, np.float32),
            topics=replace(topics, edits=find_topics.edits).regrouped(find_topics.neuron_clusters),
            subtopics=warm.subtopics() if warm else Subtopics.blank(),
            lineage=find_topics.lineage,
            documents=DocumentTable(),
            history=History(
                day=batch.day, half_life=run.half_life, built_documents=vocabulary.documents
            ),
            seed=training.seed,
        ).with_sums(sums, threads)
        if sample.topics is None:
            sample = sample._replace(topics=find_topics.sample_clusters)
            state = stories.with_stories_of(state, sample, threads)
    with stage("placing"):
        state, assignments = assign_and_record(state, batch, vectors, winners)
        del vectors
    state = replace(
        state, history=state.history._replace(poor_fit=assignments.fit_quantile(POOR_SHARE))
    )
    if earlier:
        state = replace(state, archive=batch.archive_from(earlier, state))
        state = succession.without_drifted_topics(succession.without_empty_topics(state))
    return label(state, sample=sampled.columns, threads=threads, progress=run.progress), assignments
