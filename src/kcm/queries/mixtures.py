"""A document as a mixture of topics: the non-negative blend of their centres that is nearest it."""

from itertools import pairwise
from typing import NamedTuple

import numpy as np

from kcm.kernels import core
from kcm.kernels.linalg import product, row_sums, safe_divide, top_per_row
from kcm.kernels.rows import Rows
from kcm.maps.state import State
from kcm.som.metric import Metric
from kcm.som.regions import centres_of
from kcm.topics.comparison import COMPARED_TERMS, Clusters

# A document lists at most so many topics, each with at least this share. Lower lists more noise.
MAX_TOPICS, MIN_SHARE = 5, 0.1
# Steps of coordinate descent. More change only the smallest shares.
STEPS = 40
# Few topics can be compared on more terms in the same time.
_COMPARED_CELLS = 5_000_000


class Share(NamedTuple):
    topic: int
    share: float


class Mixture:
    """Threads may share one."""

    def __init__(self, state: State) -> None:
        term_weights = state.idf * state.topic_term_weights if state.term_vectors else state.idf
        ids, sums = state.topics.ids, state.cluster_sums
        owners = np.searchsorted(ids, state.topics.edits.resolved(state.clusters.ids))
        # The whole corpus is one more centre, which explains the words that any text has.
        count = len(owners)
        sums = sums._replace(dense=None)
        sums = sums.grouped(np.arange(count), count + 1).absorb(
            sums, np.full(count, count, np.int32)
        )
        metric = Metric(cosine=True, term_weights=term_weights)
        self._centres, self._ids = centres_of(sums, metric), ids
        terms = max(COMPARED_TERMS, _COMPARED_CELLS // count)
        products = Clusters.of(sums, sums.masses, metric, 1, terms).products
        lengths = np.sqrt(products.diagonal() + 1e-12)
        self._gram = (products / lengths / lengths[:, None]).astype(np.float32)
        np.fill_diagonal(self._gram, 1)
        self._owners = np.append(owners, np.int64(-1))[:, None] == np.arange(len(ids))

    def shares(self, rows: Rows, topics: np.ndarray) -> list[list[Share]]:
        """Each binary row's topics, largest share first. Its own, among `topics`, always leads."""
        products = self._centres.search(rows, every=True).every
        assert products is not None
        amounts = product(
            core.non_negative_least_squares(self._gram, products, STEPS), self._owners
        )
        # Its own topic was chosen on more than its words, so that may have to be raised.
        amounts[np.arange(rows.height), np.searchsorted(self._ids, topics)] = (
            1.001 * amounts.max(axis=1) + 1e-9
        )
        amounts *= (topics >= 0)[:, None]
        best = top_per_row(Rows.from_dense(amounts), MAX_TOPICS)
        best = best.where(best.data >= MIN_SHARE * row_sums(best)[best.owners])
        shares = safe_divide(best.data, row_sums(best)[best.owners]).round(3)
        pairs = list(map(Share, self._ids[best.indices].tolist(), shares.tolist()))
        return [pairs[start:stop] for start, stop in pairwise(best.indptr.tolist())]
