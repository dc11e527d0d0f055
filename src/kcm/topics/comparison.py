"""How alike clusters of documents are, and merging them by that."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from kcm.kernels.keys import top_k
from kcm.kernels.linalg import gram, scaled
from kcm.som.blocks import Block
from kcm.som.metric import DENSE_SCALE, TERM_DIMENSIONS, Metric, dense_parts
from kcm.som.regions import centres_of
from kcm.som.sums import Sums
from kcm.topics.merging import Merges, agglomerate

# Two clusters, or a topic and its earlier self, are about the same subject from this cosine on.
# Higher gives more and finer topics, and retires ids sooner.
SAME_SUBJECT = 0.5
# Centres are compared on the terms that most clusters share, and each with its nearest ones.
COMPARED_TERMS, _NEAREST = 30_000, 16
# What the term vectors count for, beside the words and any embeddings, which count 1 each. More
# joins clusters that share few words, and so gives fewer and broader topics.
TERM_VECTOR_SHARE = 0.1
# They count in full for clusters of this size, and less for smaller ones. They are learned from the
# corpus, and so do not tell apart subjects that have few documents.
WELL_LEARNED_SIZE = 80


def comparable_parts(dense: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    by_terms, by_embedding = dense_parts(dense)
    return by_terms * TERM_VECTOR_SHARE**0.5, by_embedding


class Pairs(NamedTuple):
    """An entry for each of some pairs of clusters."""

    cosines: np.ndarray  # as `Clusters.cosines`
    document_cosines: np.ndarray  # the mean, between a document of one and one of the other
    ward_costs: np.ndarray  # the length that their sums lose by being added
    smaller_size: np.ndarray
    lower_rank: np.ndarray


class Clusters(NamedTuple):
    """Clusters as the inner products of their sums."""

    products: np.ndarray
    sizes: np.ndarray
    own: float  # a document's product with itself
    by_terms: np.ndarray | None = None  # the part of the products that the term vectors make

    @classmethod
    def of(
        cls,
        sums: Sums,
        sizes: np.ndarray,
        metric: Metric,
        threads: int,
        terms: int = COMPARED_TERMS,
    ) -> "Clusters":
        shared = top_k(sums.totals.lengths, terms)
        totals = scaled(sums.totals.take(shared), metric.term_weights[shared])
        products = gram(totals, threads).astype(np.float64)
        np.fill_diagonal(products, centres_of(sums, metric, threads).squared_norms)
        if not metric.blend or sums.dense is None:
            return cls(products, sizes.astype(np.float64), 1.0)
        by_terms, by_embedding = (
            np.einsum("ad,bd->ab", part, part)
            for part in comparable_parts(sums.dense / DENSE_SCALE)
        )
        own = 1 + TERM_VECTOR_SHARE + (sums.dense.shape[1] > TERM_DIMENSIONS)
        return cls(products + by_terms + by_embedding, sizes.astype(np.float64), own, by_terms)

    @classmethod
    def of_rows(cls, block: Block, groups: np.ndarray, metric: Metric, threads: int) -> "Clusters":
        """The clusters of a block's rows. Those in group -1 are in none."""
        sizes = np.bincount(groups[groups >= 0])
        return cls.of(block.sums(groups, len(sizes), threads), sizes, metric, threads)

    def cosines(self, least_shared: float = 0.02) -> np.ndarray:
        """Between the centres that the clusters would have with endless documents.

        Each document's product with itself is left out, or small clusters would all seem far apart.
        At least the share `least_shared` of a squared length stays. A size of 0 leaves out nothing.
        """
        sizes, products, own = np.maximum(self.sizes, 1), self.products, self.own
        if self.by_terms is not None:
            trust = np.minimum(sizes / WELL_LEARNED_SIZE, 1)
            products = products - (1 - np.outer(trust, trust)) * self.by_terms
            own = own - (1 - trust**2) * TERM_VECTOR_SHARE
        squares = products.diagonal()
        corrected = (squares - own * self.sizes) * sizes / np.maximum(sizes - 1, 1)
        lengths = np.sqrt(np.maximum(corrected, least_shared * squares) + 1e-12)
        return products / lengths / lengths[:, None]

    def merges(
        self,
        cost: Callable[[Pairs], np.ndarray],
        ranks: np.ndarray | int = 0,
        apart: np.ndarray | float = 0,
    ) -> Merges:
        """Merge them in the order of a cost.

        Args:
            ranks: For the cost to use. A merged cluster has the higher of its parts'.
            apart: What is taken off the cosine of each pair.
        """
        linkage, count = _ClusterLinkage(self, cost, ranks), len(self.sizes)
        linkage.cosines -= apart
        near = np.eye(count, k=1, dtype=bool)  # so that none is cut off
        nearest = np.argsort(-linkage.cosines, axis=1, kind="stable")[:, :_NEAREST]
        np.put_along_axis(near, nearest, True, axis=1)
        left, right = np.nonzero(np.triu(near | near.T, 1))
        return agglomerate(linkage, count, (left, right))


class _ClusterLinkage:
    def __init__(
        self, clusters: Clusters, cost: Callable[[Pairs], np.ndarray], ranks: np.ndarray | int
    ) -> None:
        self._products, self._sizes = clusters.products.copy(), np.maximum(clusters.sizes, 1)
        self._own, self._cost = clusters.own, cost
        self._ranks = ranks + np.zeros(len(self._sizes), int)
        self.cosines = clusters.cosines()
        self._places = np.arange(2 * len(self._sizes))  # a merged cluster takes its first part's

    def costs(self, a: np.ndarray | int, b: np.ndarray | list[int]) -> np.ndarray:
        a, b, sizes = self._places[a], self._places[b], self._sizes
        left, right, both = self._products[a, a], self._products[b, b], self._products[a, b]
        return self._cost(
            Pairs(
                cosines=self.cosines[a, b],
                document_cosines=both / sizes[a] / sizes[b] / self._own,
                ward_costs=np.sqrt(left) + np.sqrt(right) - np.sqrt(abs(left + right + 2 * both)),
                smaller_size=np.minimum(sizes[a], sizes[b]),
                lower_rank=np.minimum(self._ranks[a], self._ranks[b]),
            )
        )

    def join(self, a: int, b: int, new: int) -> None:
        a, b, sizes, cosines = self._places[a], self._places[b], self._sizes, self.cosines
        # It gets the mean of its parts' cosines. Its centre's own would grow with every merge,
        # until one general cluster had swallowed the rest.
        share = sizes[b] / (sizes[a] + sizes[b])
        cosines[a] = cosines[:, a] = cosines[a] + share * (cosines[b] - cosines[a])
        self._products[a] += self._products[b]
        self._products[:, a] += self._products[:, b]
        sizes[a] += sizes[b]
        self._ranks[a], self._places[new] = max(self._ranks[a], self._ranks[b]), a
