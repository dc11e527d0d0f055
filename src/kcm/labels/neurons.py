"""The keyword cluster map: which keywords label each neuron."""

from typing import Any, NamedTuple

import numpy as np

from kcm.base.checks import check_choice, check_positive
from kcm.kernels import core
from kcm.kernels.linalg import row_sums, safe_divide, top_per_row
from kcm.kernels.rows import Rows
from kcm.parallel.threads import parallel_for
from kcm.som.grid import Grid
from kcm.som.neighbourhood import Neighbourhood
from kcm.som.sums import Sums
from kcm.text import parts_of_speech as tag
from kcm.text.vocabulary import Vocabulary

# Each method, and its default threshold. A higher one gives fewer, surer keywords.
THRESHOLDS = {"distinctive": 0.12, "norm": 0.12, "fixed": 0.9}
FEWEST_KEYWORDS, MOST_KEYWORDS = 5, 30
# The paper's thresholds set no limit, so theirs is only one of storage.
MOST_PAPER_KEYWORDS = 500
# How far neurons share keywords, in cells. Wider steadies them, but makes neighbours alike.
AGGREGATION_SIGMA = 0.5
# A lone Han character's score is multiplied by this. Higher lets more fragments through.
LONE_CHARACTER = 0.3
# A term counts in full up to the first share of its uses in the margins, and hardly at all from the
# second. Lower removes more bylines and signatures, and with them real words that stand there.
MARGIN_SHARES = 0.3, 0.75
# What a term's score is multiplied by for its part of speech. Nouns and names have 1.
TAG_PRIORS = {
    tag.VERB: 0.4,
    tag.PARTICIPLE: 0.3,
    tag.ADJECTIVE: 0.6,
    tag.UNLISTED: 0.8,
    tag.OTHER: 0.15,
    tag.ORGANIZATION: 0.4,
}


class Labelling(NamedTuple):
    method: str
    threshold: float

    @classmethod
    def of(cls, method: Any, threshold: Any) -> "Labelling":
        method = check_choice("labelling", method, tuple(THRESHOLDS))
        return cls(
            method,
            check_positive("threshold", THRESHOLDS[method] if threshold is None else threshold, 1),
        )


def furniture_factors(vocabulary: Vocabulary) -> np.ndarray:
    """A factor for each term that is near 0 for a source's own words, such as its name or a
    unit."""
    shares = vocabulary.terms.in_margins / (vocabulary.terms.frequencies + 2)
    return np.interp(shares, MARGIN_SHARES, (1, 0.1)).astype(np.float32) ** 2


def keyword_priors(vocabulary: Vocabulary) -> np.ndarray:
    """A factor for each term's keyword score. It is low for furniture, and for all but nouns."""
    terms = vocabulary.terms
    by_tag = np.array([TAG_PRIORS.get(n, 1) for n in range(tag.TAG_COUNT)], np.float32)
    return np.where(
        terms.sizes == 0, np.float32(LONE_CHARACTER), by_tag[terms.tags]
    ) * furniture_factors(vocabulary)


def corpus_shares(sums: Sums, documents: float) -> np.ndarray:
    """The share of the corpus that holds each term, kept below 1."""
    shares = row_sums(sums.totals) / sums.masses.sum() * documents / (documents + 1)
    return np.maximum(shares, 1e-12).astype(np.float32)


def distinctiveness(shares: np.ndarray, corpus: np.ndarray) -> np.ndarray:
    """p * log(p / corpus share), where that is positive."""
    return shares * np.log(np.maximum(shares / corpus, 1.0001))


def label_neurons(
    sums: Sums,
    grid: Grid,
    *,
    smoothing: float,
    labelled: np.ndarray,
    vocabulary: Vocabulary,
    shares: np.ndarray,
    labelling: Labelling,
    threads: int,
) -> Rows:
    """Each neuron's keywords and scores, best first. Only `labelled` neurons have or lend any."""
    distinctive = labelling.method == "distinctive"
    aggregated = Neighbourhood(grid, AGGREGATION_SIGMA)
    if distinctive:
        # Neighbours count by their documents, so p is a share of the documents around.
        trained = Neighbourhood(grid, 0)
        factors = labelled.astype(np.float64)
        divisors = aggregated.smooth(sums.masses * labelled)
        if not divisors[labelled].all():
            trained = Neighbourhood(grid, smoothing)
            divisors = aggregated.smooth(trained.smooth(sums.masses) * labelled)
    else:
        # The paper's: the mean of the labelled neighbours' weight vectors.
        trained = Neighbourhood(grid, smoothing)
        factors = safe_divide(labelled, trained.smooth(sums.masses))
        divisors = aggregated.smooth(labelled.astype(np.float64))
    most = min(MOST_KEYWORDS if distinctive else MOST_PAPER_KEYWORDS, len(vocabulary))
    arguments = (
        sums.totals,
        trained,
        factors.astype(np.float32),
        aggregated,
        safe_divide(labelled, divisors).astype(np.float32),
        shares if distinctive else None,
        keyword_priors(vocabulary),
        most,
    )
    # A few large ranges, since each fills its own lists before it can skip anything.
    terms = np.arange(len(vocabulary) + 1)
    parts = parallel_for(
        lambda *span: core.label(*arguments, *span),
        terms,
        max(len(terms) / 8.5, 4e6 / grid.size),
        threads,
    )
    found, scores = (np.hstack([part[n] for part in parts]) for n in (0, 1))
    merged = Rows(
        np.arange(grid.size + 1) * found.shape[1], found.ravel(), scores.ravel(), len(vocabulary)
    )
    best = top_per_row(merged, most)
    squares = np.array([part[2] for part in parts], np.float64).sum(axis=0)
    passed = core.threshold(best, squares, labelling.threshold, labelling.method != "fixed")
    return best.firsts(np.maximum(passed, FEWEST_KEYWORDS * distinctive))
