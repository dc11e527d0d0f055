"""Bring inputs to the range in which tanh neurons learn."""

from typing import Any, NamedTuple

import numpy as np

from kcm.kernels.linalg import product, safe_divide, scaled, squared_lengths, transposed
from kcm.kernels.rows import Rows

# A sparse matrix this full is a table of measurements that happens to hold zeros.
_DENSE_FROM = 0.3


class Scaling(NamedTuple):
    """A table becomes standardised asinh((x - centre) / spread).

    Sparse data becomes x / spread, with each row's length shifted towards its telling columns.
    """

    centres: np.ndarray  # empty for sparse data
    spreads: np.ndarray
    means: np.ndarray
    deviations: np.ndarray
    emphasis: np.ndarray  # empty for a table

    @property
    def sparse(self) -> bool:
        return not len(self.centres)

    @classmethod
    def of(cls, X: Any, labels: np.ndarray, training: np.ndarray) -> "Scaling":
        if hasattr(X, "tocsr") and X.nnz < _DENSE_FROM * X.shape[0] * X.shape[1]:
            # Columns within 1, as tf-idf's are, keep their proportions.
            spreads = np.ones(X.shape[1])
            np.maximum.at(spreads, X.indices, abs(X.data.astype(np.float64)))
            length = np.sqrt(((X.data / spreads[X.indices]) ** 2).sum() / X.shape[0])
            none = np.empty(0)
            return cls(
                none, spreads * (length or 1), none, none, _emphasis(X[training], labels[training])
            )
        table = _table(X)
        low, centres, high = np.quantile(table, [0.25, 0.5, 0.75], axis=0)
        # asinh is linear in the bulk and logarithmic beyond, so outliers cannot flatten the rest.
        spreads = np.where(high > low, high - low, table.std(axis=0))
        spreads[spreads < 1e-100] = 1
        squashed = np.arcsinh((table - centres) / spreads)
        deviations = squashed.std(axis=0)
        return cls(
            centres,
            spreads,
            squashed.mean(axis=0),
            np.where(deviations > 1e-9, deviations, 1),
            np.empty(0),
        )

    def __call__(self, X: Any) -> Rows:
        if not self.sparse:
            squashed = np.arcsinh((_table(X) - self.centres) / self.spreads)
            return Rows.from_dense((squashed - self.means) / self.deviations)
        from scipy.sparse import csr_array

        X = csr_array(X)
        values = np.clip(X.data / self.spreads[X.indices], -1e6, 1e6)
        rows = Rows.from_scipy(csr_array((values, X.indices, X.indptr), X.shape))
        squared_weights = (self.emphasis**2).astype(np.float32)
        before, after = (
            squared_lengths(rows, g) for g in (np.ones_like(squared_weights), squared_weights)
        )
        return scaled(rows, np.sqrt(safe_divide(before, after)), self.emphasis)


def _emphasis(X: Any, labels: np.ndarray) -> np.ndarray:
    """The root of how far each column's use differs between classes, as a KL divergence."""
    rows = Rows.from_scipy(X).binary()
    uses = product(transposed(rows), np.eye(labels.max() + 1, dtype=np.float32)[labels]) + 0.5
    uses /= uses.sum(axis=0)
    uses /= uses.sum(axis=1, keepdims=True)
    return np.sqrt(
        np.einsum("fc,fc->f", uses, np.log(uses * uses.shape[1])).astype(np.float64) + 0.01
    )


def _table(X: Any) -> np.ndarray:
    return np.asarray(X.toarray() if hasattr(X, "tocsr") else X, np.float64)
