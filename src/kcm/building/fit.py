"""A first build."""

from typing import NamedTuple

import numpy as np

from kcm.building import fading, inheriting
from kcm.building.steps import Run, Survey, survey, training_blocks
from kcm.mining import topics
from kcm.mining.company import Company, Pairs
from kcm.mining.labels import Labelling, corpus_shares, label
from kcm.som import batch
from kcm.som.codebook import Codebook
from kcm.som.grid import Grid
from kcm.som.metric import Metric
from kcm.som.training import Training
from kcm.state import History, Ledger, State
from kcm.text.learning import Limits
from kcm.text.tokenizer import Tokenizer
from kcm.text.vectors import Lexicon, learn

POOR_SHARE = 0.05


class Plan(NamedTuple):
    """The checked options of a build."""

    tokenizer: Tokenizer
    limits: Limits
    training: Training
    labelling: Labelling
    n_topics: int | None


def fit(plan: Plan, run: Run, earlier: State | None) -> tuple[State, Survey]:
    """A state without its index and ledger, and where the documents lie."""
    training, threads, stage = plan.training, run.threads, run.progress.stage
    with stage("vocabulary"):
        lexicon, vectors, census = learn(
            Lexicon.blank(), run.take_corpus(), run.documents, plan.limits
        )
    vocabulary, count = lexicon.vocabulary, census.rows
    fading.check_not_all_faded(vocabulary.documents)
    grid = training.grid or Grid.for_documents(vocabulary.documents)
    if not training.grid and (plan.n_topics or 0) > grid.size:
        grid = Grid(*[int(np.ceil(np.sqrt(plan.n_topics or 0)))] * 2)
    training.check_fits(grid, len(vocabulary))
    metric_name = "idf-cosine" if training.metric == "auto" else training.metric
    metric = Metric.named(metric_name, vocabulary.terms.frequencies, vocabulary.documents)

    with stage("training", training.epochs_for(count)) as advance:
        blocks = training_blocks(vectors, metric, threads)
        heritage = earlier and inheriting.heritage(earlier, vocabulary, blocks, count, threads)
        start = heritage.on(grid) if heritage else None
        sums = training.run(blocks, count, metric, grid, threads, advance, start)
        sampled = batch.sample(
            blocks, batch.SAMPLE_ROWS / count, metric, training.seed, threads
        ).block.columns
        del blocks
    with stage("placing"):
        codebook = Codebook(sums, metric, grid, training.smoothing, threads)
        idf = vocabulary.idf
        found = survey(vectors, codebook, idf, run)
        del vectors
    with stage("labelling"):
        shares = corpus_shares(sums, vocabulary.documents)
        labelled = found.hits > 0
        labels = label(
            sums, grid, training.smoothing, labelled, vocabulary, shares, plan.labelling, threads
        )
    with stage("topics"):
        next_id = earlier.topics.next_id if earlier else 0
        if heritage:
            ids = inheriting.topic_ids(
                heritage, sums, grid, found.hits, plan.n_topics, next_id, threads
            )
        else:
            ids = next_id + topics.find_regions(sums, grid, found.hits, plan.n_topics, threads)
        company = Company(sums, vocabulary.terms.keys, Pairs(), sampled)
        described = topics.numbered(ids, next_id, sums, vocabulary, shares, company, threads)

    state = State(
        tokenizer=plan.tokenizer,
        lexicon=lexicon,
        limits=plan.limits,
        grid=grid,
        smoothing=training.smoothing,
        metric_name=metric_name,
        sums=sums,
        squares=codebook.squares,
        weights=metric.weights,
        hits=found.hits,
        labelling=plan.labelling,
        labels=labels,
        topics=described,
        index=None,
        ledger=Ledger(),
        history=History(
            run.day, run.half_life, 0, found.fit_quantile(POOR_SHARE), vocabulary.documents
        ),
        seed=training.seed,
    )
    return state, found
