"""An update: fade, grow the vocabulary, make room for new subjects, and add the documents."""

from dataclasses import replace
from functools import partial
from typing import NamedTuple

import numpy as np

from kcm.building import fading, room
from kcm.building.steps import Run, Survey, survey, training_blocks
from kcm.mining import regions, topics
from kcm.mining.company import Company
from kcm.mining.embedding import embed
from kcm.mining.labels import corpus_shares, label
from kcm.mining.placing import place
from kcm.som import batch
from kcm.som.codebook import Codebook
from kcm.som.metric import Metric
from kcm.som.sums import Sums
from kcm.state import State
from kcm.text.keys import largest
from kcm.text.learning import Limits
from kcm.text.vectors import Vectors, learn


class Outcome(NamedTuple):
    state: State  # still with the old index and ledger
    survey: Survey
    moves: np.ndarray  # where each old neuron's documents now are
    kept_terms: np.ndarray  # bool, over the grown vocabulary
    new_terms: int
    arrived: np.ndarray  # how many of the run's documents hold each term of the new state
    poor_share: float  # of the run's documents, on the map as it was


def _poor_fits(codebook: Codebook, poor_fit: float, vectors: Vectors) -> np.ndarray:
    """What the documents that fit badly weigh, and what all do."""
    weights = vectors.counts * (1.0 if vectors.weights is None else vectors.weights)
    return np.array([weights[place(vectors, codebook).fits < poor_fit].sum(), weights.sum()], float)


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


def _terms_kept(frequencies: np.ndarray, limits: Limits, fades: bool) -> np.ndarray:
    """Terms leave when they have faded, and the rarest when the vocabulary overflows."""
    kept = frequencies >= (min(fading.FAINTEST_TERM, frequencies.max()) if fades else 0)
    if np.count_nonzero(kept) > limits.most_terms:
        kept[:] = False
        kept[largest(frequencies, (limits.max_terms + limits.most_terms) // 2)] = True
    return kept


def update(old: State, run: Run) -> Outcome:
    grid, threads, stage = old.grid, run.threads, run.progress.stage
    lexicon, sums, hits, ids = old.lexicon, old.sums, old.hits, old.topics.of_neurons
    squares, factor = old.squares, 1.0
    if run.half_life:
        factor = float(fading.weights(np.array([old.history.day]), run.day, run.half_life)[0])
        lexicon, sums = fading.faded_lexicon(lexicon, factor), fading.faded_sums(sums, factor)
        hits, squares = hits * factor, squares * factor**2

    with stage("vocabulary"):
        grown, vectors, census = learn(lexicon, run.take_corpus(), run.documents, old.limits)
    vocabulary, known, count = grown.vocabulary, len(lexicon.vocabulary), census.rows
    fading.check_not_all_faded(vocabulary.documents)
    metric = Metric.named(old.metric_name, vocabulary.terms.frequencies, vocabulary.documents)
    idf = vocabulary.idf
    sums = sums.widened(len(vocabulary))
    moves = np.arange(grid.size, dtype=np.int32)
    poor = np.zeros(2)

    with stage("training"):
        # The map as it was, with the new terms not yet on any neuron.
        before = Metric(metric.cosine, np.concatenate([old.weights, metric.weights[known:]]))
        codebook = Codebook(sums, before, grid, old.smoothing, threads, squares)
        if run.half_life:
            ids = _retired(ids, old, sums, hits, threads)
        if count:
            codebook.prepare(threads)
            poor = vectors.reduce(partial(_poor_fits, codebook, old.history.poor_fit), np.add)
            blocks = training_blocks(vectors, metric, threads)
            cosine = codebook
            if old.metric_name != "idf-cosine":
                cosine = Codebook(sums, Metric(True, idf), grid, old.smoothing, threads)
            site, total = (
                room.Site(sums, hits, ids, old.topics.next_id),
                hits.sum() + census.documents,
            )
            if made := room.for_new_subjects(
                site, cosine, metric, blocks, count, total, old.seed, threads
            ):
                (sums, hits, ids, _), moves = made.site, made.moves
                codebook = Codebook(
                    sums.merge(made.seeds, threads), metric, grid, old.smoothing, threads
                )
            sums = sums.merge(batch.placed_sums(blocks, codebook, threads), threads)
            del blocks, cosine

    with stage("placing"):
        kept = _terms_kept(vocabulary.terms.frequencies, old.limits, bool(run.half_life))
        if run.half_life:
            sums = fading.without_traces(sums, vocabulary.documents)
        if not kept.all():
            sums = sums._replace(totals=sums.totals.where(np.repeat(kept, sums.totals.lengths)))
        codebook = Codebook(sums, metric, grid, old.smoothing, threads)
        found = survey(vectors, codebook, idf, run)
        hits = hits + found.hits
        if not kept.all():
            vocabulary, sums = vocabulary.keep(kept), sums._replace(totals=sums.totals.take(kept))
    with stage("labelling"):
        shares = corpus_shares(sums, vocabulary.documents)
        labelled = hits >= min(fading.FAINTEST, hits.max())
        labels = label(
            sums, grid, old.smoothing, labelled, vocabulary, shares, old.labelling, threads
        )
    with stage("topics"):
        company = Company(sums, vocabulary.terms.keys, old.topics.pairs)
        described = topics.numbered(
            ids, old.topics.next_id, sums, vocabulary, shares, company, threads
        )

    history = old.history._replace(
        day=run.day,
        half_life=run.half_life,
        built_documents=old.history.built_documents * factor,
        added_documents=old.history.added_documents * factor + float(poor[1]),
        added_poor=old.history.added_poor * factor + float(poor[0]),
    )
    state = replace(
        old,
        lexicon=grown._replace(vocabulary=vocabulary),
        sums=sums,
        squares=codebook.squares,
        weights=metric.weights[kept],
        hits=hits,
        labels=labels,
        topics=described,
        history=history,
    )
    new_terms = int(np.count_nonzero(kept[known:]))
    return Outcome(
        state,
        found,
        moves,
        kept,
        new_terms,
        census.frequencies[kept],
        float(poor[0] / max(poor[1], 1)),
    )
