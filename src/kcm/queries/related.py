"""Keywords are related when they mark the same or nearby neurons."""

import numpy as np

from kcm.kernels.linalg import safe_divide, unit_rows
from kcm.labels.keywords import is_part
from kcm.labels.neurons import distinctiveness
from kcm.maps.state import State
from kcm.maps.topics import Keyword, Keywords
from kcm.som.neighbourhood import Neighbourhood

# How far a term's presence is spread, in cells. Wider relates more terms, and looser ones.
_SIGMA = 0.7
# Candidates come from the query's best neurons: so many, with at least this share of its peak.
# More neurons and more candidates for each result find more, and take longer.
_NEURONS, _MIN_PEAK_SHARE, _CANDIDATES_PER_RESULT = 24, 0.05, 5
# Higher favours strong keywords over terms that lie most like the query.
_STRENGTH_POWER = 0.25
# How much of a score depends on the term vectors. More favours terms of the query's own subject
# over those that only lie beside it on the map.
_MEANING_SHARE = 0.8
# More than are asked for, since pieces of the query are then left out.
_SPARE = 6
_MOST_CELLS = 4_000_000


def profiles(state: State, terms: np.ndarray) -> np.ndarray:
    """How distinctive each term is around each neuron: a row a term."""
    around = Neighbourhood(state.grid, _SIGMA)
    dense = state.sums.totals.take(terms).to_dense().T
    scales = safe_divide(1, around.smooth(state.sums.masses)).astype(np.float32)
    return distinctiveness(around.smooth(dense) * scales[:, None], state.shares[terms]).T


def _related_terms(state: State, terms: np.ndarray, count: int) -> tuple[np.ndarray, np.ndarray]:
    """The labels of the neurons that `terms` mark, by the cosine between their profiles."""
    query = unit_rows(unit_rows(profiles(state, terms)).sum(axis=0, keepdims=True))[0]
    neurons = np.argsort(-query, kind="stable")[: max(_NEURONS, count)]
    labels = state.neuron_keywords.take(neurons[query[neurons] > _MIN_PEAK_SHARE * query.max()])
    candidates, numbers = np.unique(labels.indices, return_inverse=True)
    support = np.bincount(numbers, labels.data * query[neurons][labels.owners])
    support[np.isin(candidates, terms)] = 0
    best = np.argsort(-support, kind="stable")[
        : max(min(_CANDIDATES_PER_RESULT * count, _MOST_CELLS // state.grid.size), count)
    ]
    best = best[support[best] > 0]
    if not len(best):
        return best, support[best]
    cosines = np.einsum("tn,n->t", unit_rows(profiles(state, candidates[best])), query)
    # Between two terms that lie alike, the stronger label is the better keyword.
    scores = cosines * (support[best] / support.max()) ** _STRENGTH_POWER
    if state.term_vectors:
        own, others = (
            unit_rows(state.term_vectors.terms.take(some).floats())
            for some in (terms, candidates[best])
        )
        meaning = np.einsum("td,d->t", others, unit_rows(own.sum(axis=0, keepdims=True))[0])
        scores *= 1 - _MEANING_SHARE * (1 - np.clip(meaning, 0, 1))
    order = np.argsort(-scores, kind="stable")[:count]
    return candidates[best][order], scores[order]


def related(state: State, words: list[str], count: int) -> Keywords:
    """A word that is no keyword counts as the keywords in it."""
    known = [
        [term] if (term := state.term(word)) >= 0 else state.counts(word).indices for word in words
    ]
    terms = np.unique(np.concatenate([np.empty(0, np.int64), *known]))
    if not count or not len(terms):
        return []
    found, scores = _related_terms(state, terms, count + _SPARE)
    ranked = map(Keyword, state.vocabulary.spellings.get(found), scores.tolist())
    asked = state.vocabulary.spellings.get(terms)
    return [pair for pair in ranked if not any(is_part(pair[0], word) for word in asked)][:count]
