"""Rank indexed documents by their own terms and by where they lie on the map."""

import numpy as np

from kcm.linalg import scaled
from kcm.mining.index import Index
from kcm.rows import Rows
from kcm.state import State
from kcm.text.keys import largest

# What lying on the query's best neuron is worth, beside a cosine of 1 between the terms.
QUERY_CLUSTERS, DOCUMENT_CLUSTERS = 0.05, 0.3
# A document without the query's words must lie on a neuron this near to the best one.
_IN_CLUSTER = 0.25


def rank(
    state: State, index: Index, query: Rows, clusters: float, count: int, threads: int
) -> tuple[np.ndarray, np.ndarray]:
    """Positions and scores of the best documents for a unit-length tf-idf query."""
    every = state.cosine_codebook.scores(scaled(query, by_column=1 / state.idf))
    nearness = np.append(every / max(every.max(), 1e-12), np.float32(0))[index.neurons]
    cosines = index.cosines(query, threads)
    scores = (cosines + np.float32(clusters) * nearness) / np.float32(1 + clusters)
    scores[(cosines <= 0) & (nearness < _IN_CLUSTER)] = 0
    best = largest(scores, count)
    best = best[np.argsort(-scores[best], kind="stable")]
    best = best[scores[best] > 0]
    return best, scores[best]


def topic_cosines(state: State, rows: Rows) -> np.ndarray:
    """Each binary row's cosine with the best neuron of each topic."""
    codebook = state.cosine_codebook
    order = np.argsort(state.topics.groups, kind="stable")
    firsts = np.searchsorted(state.topics.groups[order], np.arange(len(state.topics.ids)))
    every = codebook.search(rows, every=True).every
    assert every is not None
    return 1 - codebook.distances(rows, np.maximum.reduceat(every[:, order], firsts, axis=1))
