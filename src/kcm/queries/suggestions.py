"""Related keywords: those that a document lacks, and that more of it would probably hold."""

import re
from itertools import pairwise

import numpy as np

from kcm.kernels.keys import combine, isin
from kcm.kernels.linalg import safe_divide, top_per_row, transposed, unit_rows
from kcm.kernels.rows import Rows
from kcm.labels.neurons import keyword_priors
from kcm.maps.matching import Assigned
from kcm.maps.state import State
from kcm.som.metric import DENSE_SCALE, dense_parts
from kcm.text import parts_of_speech as tag
from kcm.text.dictionary import packaged_words

# A candidate is held by this share of its neuron's documents, and by this many times its share of
# the corpus. Lower gives words that are likelier, and say less.
MIN_SHARE, MIN_LIFT, CANDIDATES = 0.12, 2.5, 60
# One document is never evidence, and so many more are assumed to lack the word.
PRIOR_DOCUMENTS = 2
# The log odds that the rest of an article holds a word, by a logistic regression on news. The
# weights are of: the log odds of its share on the neuron, the log of its share of the corpus, its
# term vector's cosine with the document's, the log of the document's fit, and of its terms.
NEURON, CORPUS, MEANING, FIT, TERMS, INTERCEPT = 0.55, 0.35, 2.0, 0.75, 0.6, -1.5
# Past so many terms, what a document still lacks is less likely to belong to it.
ENOUGH_TERMS = 80
# The cosine that is assumed on a map without term vectors, and the highest that is expected.
USUAL_COSINE, HIGHEST_COSINE = 0.6, 0.9
# The log odds that a keyword needs, and that a name or an accusation does.
MIN_LOG_ODDS, MIN_LOG_ODDS_IF_HARMFUL = -0.45, 1.4


def _may_harm(state: State, terms: np.ndarray) -> np.ndarray:
    """A mask of the terms that may be names, or accusations."""
    words = state.vocabulary.spellings.get(terms)
    parts = packaged_words("accusations.txt")
    accusation = re.compile("|".join(rf"\b{part}" if part.isascii() else part for part in parts))
    folded = state.tokenizer.alphabet.fold(
        "|".join(word.replace("|", " ") for word in words)
    ).split("|")
    by_spelling = [
        word[:1].isupper() or bool(accusation.search(own))
        for word, own in zip(words, folded, strict=False)
    ]
    tags = state.vocabulary.tagged(state.tokenizer, terms).terms.tags[terms]
    return np.array(by_spelling, bool) | np.isin(tags, (tag.NAME, tag.FOREIGN, tag.UNLISTED))


def _candidates(state: State) -> Rows:
    """Each neuron's, with the odds that they have before a document is seen."""
    totals = state.sums.totals
    documents = state.hits.astype(np.float32)
    counts = (
        totals.data * safe_divide(documents, state.sums.masses).astype(np.float32)[totals.indices]
    )
    held = totals._replace(values=(counts - 1) / (documents + PRIOR_DOCUMENTS)[totals.indices])
    held = held.where(held.data >= MIN_SHARE)
    shares = np.minimum(held.data, 0.98)
    corpus = state.shares[held.owners]
    priors = keyword_priors(state.vocabulary)[held.owners]
    odds = (
        (shares / (1 - shares)) ** NEURON
        * corpus**CORPUS
        * np.sqrt(priors)
        * (shares >= MIN_LIFT * corpus)
    )
    return top_per_row(transposed(held._replace(values=odds.astype(np.float32))), CANDIDATES)


class RelatedFinder:
    """Threads may share one."""

    def __init__(self, state: State) -> None:
        found = _candidates(state)
        self._terms, numbers = np.unique(found.indices, return_inverse=True)
        needed = np.where(_may_harm(state, self._terms), MIN_LOG_ODDS_IF_HARMFUL, MIN_LOG_ODDS)
        margins = (np.log(found.data) + INTERCEPT - needed[numbers]).astype(np.float32)
        self._margins = Rows(found.indptr, numbers.astype(np.int32), margins, len(self._terms))
        self._words = np.array(state.vocabulary.spellings.get(self._terms), object)
        vectors = state.term_vectors
        self._vectors = unit_rows(vectors.terms.take(self._terms).floats()) if vectors else None

    def __call__(self, rows: Rows, assigned: Assigned, count: int) -> list[list[str]]:
        """Up to `count` for each document, likeliest first. One on neuron -1 gets none."""
        own = FIT * np.log(assigned.fits + 0.01) + TERMS * np.log(
            np.clip(rows.lengths, 1, ENOUGH_TERMS)
        )
        own[assigned.neurons < 0] = -np.inf
        offers = self._margins.take(np.maximum(assigned.neurons, 0))
        offers = offers._replace(
            values=offers.data + np.repeat(own.astype(np.float32), offers.lengths)
        )
        offers = offers.where(offers.data + MEANING * HIGHEST_COSINE > 0)
        offered, held = (
            combine(r.owners.astype(np.uint64), terms.astype(np.uint64))
            for r, terms in ((offers, self._terms[offers.indices]), (rows, rows.indices))
        )
        offers = offers.where(~isin(offered, held))
        cosines = np.float32(USUAL_COSINE)
        if self._vectors is not None:
            directions = dense_parts(assigned.dense)[0] / DENSE_SCALE
            cosines = np.einsum(
                "nd,nd->n", self._vectors[offers.indices], directions[offers.owners]
            )
        best = top_per_row(
            offers._replace(values=offers.data + np.float32(MEANING) * cosines), max(count, 1)
        ).firsts(count)
        words = self._words[best.indices].tolist()
        return [words[start:stop] for start, stop in pairwise(best.indptr.tolist())]
