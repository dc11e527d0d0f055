"""Build a map: learn its vocabulary, train it, find its topics, and place its documents."""

import math
from dataclasses import replace
from functools import partial
from typing import NamedTuple

import numpy as np

from kcm.documents.table import DocumentTable
from kcm.errors import InputError
from kcm.kernels.rows import Rows
from kcm.maps.matching import NEURON_BLEND, Assignments, Homes, as_part
from kcm.maps.state import History, State
from kcm.maps.subtopics import Subtopics
from kcm.maps.term_vectors import TermVectors, learn_term_vectors
from kcm.maps.topics import Topics
from kcm.parallel.chunks import Chunks
from kcm.pipeline.batch import Batch
from kcm.pipeline.labelling import label
from kcm.pipeline.options import MapOptions, RunOptions
from kcm.pipeline.placing import blocks_for_training, fit_quantile, place_and_record, score_as_new
from kcm.som.batch import sample_size
from kcm.som.blocks import Block, Part
from kcm.som.codebook import Codebook
from kcm.som.grid import Grid
from kcm.som.metric import Metric
from kcm.som.sums import Trained
from kcm.text.vectors import Learned, Lexicon, Vectors, sample_of
from kcm.text.vocabulary import Vocabulary
from kcm.topics import stories, succession
from kcm.topics.clustering import MIN_NEURONS_PER_TOPIC
from kcm.topics.earlier import EarlierMap
from kcm.topics.finding import FoundTopics, Sample, TopicOptions, find_topics
from kcm.topics.seeds import with_seeded_topics
from kcm.upkeep import fading
from kcm.upkeep.agreement import with_copies_together

# A new document fits poorly if it scores below all but this share of the build's documents.
POOR_SHARE = 0.05


class _Prepared(NamedTuple):
    """What is settled before training."""

    learned: Learned
    grid: Grid
    sample: Vectors
    block: Block  # the sample, as it is trained on
    metric: Metric
    term_vectors: TermVectors | None


def _cluster_count(options: MapOptions, earlier: EarlierMap | None) -> int | None:
    """For a given count of topics. Each part of a merged topic is a cluster."""
    merged = len(earlier.ids) - len(earlier.state.topics.ids) if earlier else 0
    return options.n_topics and options.n_topics + merged


def _grid(options: MapOptions, vocabulary: Vocabulary, earlier: EarlierMap | None) -> Grid:
    """The shape that was asked for or suits the corpus, or a larger one if the topics need it."""
    grid = options.training.grid_for(vocabulary.documents)
    fixed = max(np.count_nonzero(earlier.edited) if earlier else 0, len(options.seeds))
    room = fixed * (1 if options.training.grid else MIN_NEURONS_PER_TOPIC)
    needed = _cluster_count(options, earlier) or room
    if needed > grid.size:
        grid = grid.resized(side := math.ceil(math.sqrt(needed)), side)
    options.training.check_fits(grid, len(vocabulary))
    return grid


def _prepare(
    learned: Learned, options: MapOptions, earlier: EarlierMap | None, threads: int
) -> _Prepared:
    """Choose the grid, draw the sample, and learn the term vectors from it."""
    training, vocabulary = options.training, learned.lexicon.vocabulary
    grid = _grid(options, vocabulary, earlier)
    trained = learned.vectors.view(Vectors.trained)
    sample = sample_of(trained, sample_size(grid) / learned.counted.rows, training.seed)
    metric = Metric.named(options.metric_name, vocabulary.terms.frequencies, vocabulary.documents)
    block = Block.of(as_part(sample, None, earlier.homes if earlier else None), metric, threads)
    # A metric that is named, and online training, match by words alone.
    if training.metric != "auto" or training.algorithm != "batch":
        if sample.embeddings is not None:
            raise InputError('embeddings need the default metric, "auto", and batch training')
        return _Prepared(learned, grid, sample, block, metric, None)
    folds = options.tokenizer.settings.han_folds.as_dict()
    term_vectors = learn_term_vectors(
        block, sample.embeddings, vocabulary, folds, seed=training.seed, threads=threads
    )
    block = block._replace(part=block.part._replace(dense=term_vectors.encode(sample, threads)))
    return _Prepared(
        learned, grid, sample, block, metric._replace(blend=NEURON_BLEND), term_vectors
    )


def _train(
    prepared: _Prepared,
    batch: Batch,
    options: MapOptions,
    run: RunOptions,
    earlier: EarlierMap | None,
) -> tuple[Trained, FoundTopics]:
    """With term vectors the topics are found halfway, and the later epochs draw documents to their
    topics' regions. Without them the topics are found on the finished map."""
    learned, grid, sample, block, metric, term_vectors = prepared
    training, threads, count = options.training, batch.threads, learned.counted.rows
    vocabulary, epochs = learned.lexicon.vocabulary, training.epochs_for(count, grid)
    wanted = TopicOptions(
        _cluster_count(options, earlier), options.seeds, options.tokenizer, vocabulary, threads
    )
    layout = earlier.layout_on(grid) if earlier else None

    def all_blocks(homes: Homes | None) -> Chunks[Block] | None:
        if block.rows.height == count:
            return None
        to_part = partial(_training_part, term_vectors, homes)
        return blocks_for_training(learned.vectors, to_part, metric, threads)

    with run.progress.stage("training", epochs) as advance:
        train = partial(
            training.train, metric=metric, grid=grid, count=count, threads=threads, on_epoch=advance
        )
        start = layout and Trained(layout)
        if term_vectors is None:
            trained = train(block, all_blocks(None), start=start, remember=batch.indexed)
            codebook = Codebook(trained.sums, metric, grid, training.smoothing, threads)
            neurons = block.winners(codebook, None, threads)
            on_map = Sample(block, sample.rows, neurons, trained.sums, grid)
            return trained, find_topics(on_map, neurons, wanted, earlier)
        first_half = partial(train, block, None, epochs=slice(epochs // 2))
        half = anew = first_half(start=None)
        # An earlier layout would give the earlier topics again, so those are found without it.
        if start and epochs > 1:
            half = first_half(start=start)
        assert anew.winners is not None and half.winners is not None
        on_map = Sample(block, sample.rows, anew.winners, anew.sums, grid)
        topics = find_topics(on_map, half.winners, wanted, earlier)
        homes = topics.homes if earlier else None
        groups = homes and homes.of(sample.digests)
        return train(
            block._replace(part=block.part._replace(groups=groups)),
            all_blocks(homes),
            start=half,
            epochs=slice(epochs // 2, None),
            regions=topics.regions,
            remember=batch.indexed,
        ), topics


def _training_part(term_vectors: TermVectors | None, homes: Homes | None, chunk: Vectors) -> Part:
    return as_part(chunk.trained(), term_vectors, homes)


def _empty_map(
    prepared: _Prepared,
    trained: Trained,
    topics: FoundTopics,
    history: History,
    options: MapOptions,
    earlier: EarlierMap | None,
    threads: int,
) -> State:
    """The trained map with its topics, before any document is placed on it."""
    learned, grid, _, _, metric, term_vectors = prepared
    smoothing = options.training.smoothing
    named = replace(earlier.topics() if earlier else Topics.blank(), edits=topics.edits)
    return State(
        tokenizer=options.tokenizer,
        lexicon=learned.lexicon,
        limits=options.limits,
        grid=grid,
        smoothing=smoothing,
        metric_name=options.metric_name,
        sums=trained.sums,
        squared_norms=Codebook(trained.sums, metric, grid, smoothing, threads).squared_norms,
        term_weights=metric.term_weights,
        hits=np.zeros(grid.size),
        labelling=options.labelling,
        neuron_keywords=Rows.empty(grid.size, len(learned.lexicon.vocabulary)),
        term_vectors=term_vectors,
        topic_term_weights=topics.term_weights[: None if term_vectors else 0],
        topics=named.regrouped(topics.ids[topics.regions.groups]),
        subtopics=earlier.subtopics() if earlier else Subtopics.blank(),
        lineage=topics.lineage,
        documents=DocumentTable(),
        history=history,
        seed=options.training.seed,
    )


def build(
    batch: Batch,
    *,
    options: MapOptions,
    run: RunOptions,
    start_from: State | None,
    unreported: int = 0,
) -> tuple[State, Assignments, float]:
    """A new map of the batch, where its documents lie, and their median fit.

    Args:
        start_from, unreported: As for `EarlierMap`.
    """
    stage, threads = run.progress.stage, batch.threads
    with stage("vocabulary"):
        learned = batch.learn(
            Lexicon.blank(), options.limits._replace(shared_only=not batch.indexed)
        )
        vocabulary = learned.lexicon.vocabulary
        fading.check_not_all_faded(vocabulary.documents)
    earlier = EarlierMap(start_from.with_anchors(), vocabulary, unreported) if start_from else None
    with stage("term vectors"):
        prepared = _prepare(learned, options, earlier, threads)
    trained, topics = _train(prepared, batch, options, run, earlier)
    with stage("topics"):
        history = History(
            day=batch.day,
            half_life=run.half_life,
            built_documents=vocabulary.documents,
            field_names=run.field_names,
        )
        state = _empty_map(prepared, trained, topics, history, options, earlier, threads)
        if earlier and not options.n_topics:
            new = np.setdiff1d(topics.ids, earlier.ids)
            state = with_seeded_topics(succession.with_merges_kept(state, new), new)
        clusters = np.append(topics.ids, np.int32(-1))[topics.of_sample]
        state = stories.with_stories_found(state, prepared.sample.rows, clusters, threads)
    with stage("placing"):
        matcher = state.matcher.with_homes(topics.homes, topics.regions.margin)
        fits = score_as_new(matcher, prepared.sample, threads)
        state, assignments = place_and_record(state, matcher, batch, learned, trained.winners)
        state = with_copies_together(state.with_history(poor_fit=fit_quantile(fits, POOR_SHARE)))
    columns = prepared.block.columns
    del learned, prepared  # the vectors are the largest thing left
    if start_from:
        state = succession.without_empty_topics(batch.with_archive_of(start_from, state))
    state = label(state, sample=columns, threads=threads, progress=run.progress)
    return state, assignments, fit_quantile(fits, 0.5)
