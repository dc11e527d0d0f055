"""Tf-idf weights, and a text or a document as a query."""

from typing import NamedTuple

import numpy as np

from kcm.kernels.linalg import top_per_row, unit_sparse_rows
from kcm.kernels.rows import Rows, offsets
from kcm.text.vocabulary import Vocabulary

# So many of a query's heaviest terms choose its neurons. It is also what format 1 kept of each
# document.
TOP_TERMS = 64


def tf_idf(counts: Rows, idf: np.ndarray, most: int | None = None) -> Rows:
    """Rows of sublinear tf-idf at unit length, each cut to its `most` heaviest terms."""
    weighted = counts._replace(values=(1 + np.log(counts.data)) * idf.take(counts.indices))
    return unit_sparse_rows(weighted if most is None else top_per_row(weighted, most))


class Query(NamedTuple):
    """Weighted words to match documents with."""

    keys: np.ndarray  # uint64: all its words and phrases
    weights: np.ndarray  # float32: their tf-idf, at unit length
    idf: np.ndarray  # float32
    top_terms: Rows  # one row over the vocabulary: its heaviest terms, at unit length
    top_keys: np.ndarray  # uint64: the keys of those

    @classmethod
    def of(cls, keys: np.ndarray, counts: np.ndarray, vocabulary: Vocabulary) -> "Query":
        """The query that holds each of some distinct words so many times."""
        terms = vocabulary.known.find(keys)
        idf = vocabulary.idf_of(terms)
        row = Rows(offsets([len(keys)]), np.arange(len(keys), dtype=np.int32), counts, len(keys))
        top = tf_idf(row.where(terms >= 0), idf, TOP_TERMS)
        top_terms = top._replace(indices=terms[top.indices], width=len(vocabulary))
        return cls(keys, tf_idf(row, idf).data, idf, top_terms, keys[top.indices])

    @classmethod
    def of_terms(cls, weights: Rows, vocabulary: Vocabulary) -> "Query":
        """The query that is one row of ready-made weights over the vocabulary."""
        keys = vocabulary.terms.keys[weights.indices]
        return cls(keys, weights.data, vocabulary.idf_of(weights.indices), weights, keys)
