"""Rank indexed documents by their own terms and by where they lie on the map."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from kcm.corpus.document import Document
from kcm.errors import InputError
from kcm.kernels.keys import top_k
from kcm.kernels.rows import Rows, offsets
from kcm.maps.state import State
from kcm.mining.index import Index, top_terms

# What lying on the query's best neuron is worth, beside a cosine of 1 between the terms.
QUERY_CLUSTERS, DOCUMENT_CLUSTERS = 0.05, 0.3
# A document without the query's words must lie on a neuron this near to the best one.
_IN_CLUSTER = 0.25
_NEARBY = 2000


def _nearness(state: State, query: Rows) -> np.ndarray:
    """Each neuron's score beside the best one's, and then a 0 for neuron -1."""
    every = state.cosine_codebook.scores(
        query._replace(values=query.data / state.idf[query.indices])
    )
    return np.append(every / max(every.max(), 1e-12), np.float32(0))


def _best(
    cosines: np.ndarray, nearness: np.ndarray, clusters: float, count: int
) -> tuple[np.ndarray, np.ndarray]:
    cosines = np.minimum(cosines, 1)  # weights are rounded up
    scores = (cosines + np.float32(clusters) * nearness) / np.float32(1 + clusters)
    scores[(cosines <= 0) & (nearness < _IN_CLUSTER)] = 0
    best = top_k(scores, count)
    best = best[np.argsort(-scores[best], kind="stable")]
    best = best[scores[best] > 0]
    return best, scores[best]


def _rank(
    state: State, index: Index, query: Rows, clusters: float, count: int, threads: int
) -> tuple[np.ndarray, np.ndarray]:
    """Positions and scores of the best documents for a unit-length tf-idf query."""
    cosines = index.cosines(query, np.arange(index.size), threads)
    return _best(cosines, _nearness(state, query)[index.neurons], clusters, count)


def rank_nearby(
    state: State, index: Index, by_neuron: Rows, query: Rows, count: int
) -> tuple[np.ndarray, np.ndarray]:
    """The documents most like one, among those of its best neurons: a bounded cost each."""
    nearness = _nearness(state, query)
    neurons = np.argsort(-nearness[:-1], kind="stable")
    reached = np.searchsorted(np.cumsum(by_neuron.lengths[neurons]), _NEARBY) + 1
    documents = by_neuron.take(neurons[:reached]).indices[: 10 * _NEARBY]
    cosines = index.cosines(query, documents)
    best, scores = _best(cosines, nearness[index.neurons[documents]], DOCUMENT_CLUSTERS, count)
    return documents[best], scores


def _index(state: State) -> Index:
    if state.index is None:
        raise InputError("this map was built without a search index")
    return state.index


def _named(index: Index, found: np.ndarray, scores: np.ndarray) -> list[tuple[str, float]]:
    return list(zip(index.cards.ids.get(found), scores.tolist(), strict=True))


def by_text(state: State, query: str, count: int, threads: int) -> list[tuple[str, float]]:
    index, term, counts = _index(state), state.term(query), state.counts(query)
    if term >= 0 and term not in counts.indices:
        # Alone, a keyword may be cut otherwise than it was in the corpus.
        counts = Rows(offsets([1]), np.array([term], np.int32), None, counts.width)
    terms = top_terms(counts, state.idf)
    return _named(index, *_rank(state, index, terms, QUERY_CLUSTERS, count, threads))


def by_example(state: State, example: Any, count: int, threads: int) -> list[tuple[str, float]]:
    index = _index(state)
    if isinstance(example, Document):
        itself = (
            index.positions(example.id)
            if example.id is not None and example.stable_id
            else np.arange(0)
        )
        terms = top_terms(state.counts(example.text, example.title or ""), state.idf)
    elif len(itself := index.positions(example)):
        terms = index.terms(itself[-1], len(state.vocabulary))
    else:
        terms = top_terms(state.counts(str(example)), state.idf)
    found, scores = _rank(state, index, terms, DOCUMENT_CLUSTERS, count + len(itself), threads)
    others = ~np.isin(found, itself)
    return _named(index, found[others][:count], scores[others][:count])


def cards(state: State, ids: Sequence[str]) -> list[dict[str, Any]]:
    index, result = _index(state), []
    topics = np.append(state.topics.of_neurons, -1)
    for identifier in [ids] if isinstance(ids, str) else ids:
        if not len(found := index.positions(identifier)[-1:]):
            raise InputError(f"no indexed document has the id {identifier!r}")
        card = {
            name[:-1]: strings.get(found)[0] or None
            for name, strings in index.cards._asdict().items()
        }
        neuron = int(index.neurons[found[0]])
        result.append(
            card
            | {
                "neuron": neuron,
                "topic": int(topics[neuron]),
                "terms": index.gist(found[0], state.vocabulary.spellings),
            }
        )
    return result


def topic_cosines(state: State, rows: Rows) -> np.ndarray:
    """Each binary row's cosine with the best neuron of each topic."""
    codebook = state.cosine_codebook
    order = np.argsort(state.topics.groups, kind="stable")
    firsts = np.searchsorted(state.topics.groups[order], np.arange(len(state.topics.ids)))
    every = codebook.search(rows, every=True).every
    assert every is not None
    return 1 - codebook.distances(rows, np.maximum.reduceat(every[:, order], firsts, axis=1))
