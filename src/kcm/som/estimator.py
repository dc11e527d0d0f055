"""`kcm.SOM`: a self-organizing map of any matrix."""

from functools import cached_property
from typing import Any, Self

import numpy as np

from kcm.base.estimator import Estimator, checked_matrix, not_fitted, value_range
from kcm.base.machine import check_memory, thread_count
from kcm.kernels.linalg import column_counts
from kcm.kernels.rows import Rows
from kcm.parallel.chunks import Spool
from kcm.som import batch, online, quality
from kcm.som.blocks import Part, blocks_of
from kcm.som.codebook import Codebook
from kcm.som.grid import Grid
from kcm.som.metric import Metric
from kcm.som.training import TrainingOptions


class SOM(Estimator):
    """A self-organizing map on a rectangular grid, for sparse or dense matrices.

    Args:
        shape: Rows and columns of the grid. By default it grows with the data.
        metric: "idf-cosine", "cosine" or "euclidean". "auto" takes the first for a binary
            matrix, the second for any other sparse one and the third for a dense one.
        algorithm: "batch", or the paper's "online".
        epochs: Passes over the data. A batch map makes them after its data-driven start.
        sigma: The final width of the Gaussian neighbourhood, in cells.
        learning_rate: The first rate of online training.
        random_state: The seed. The same seed gives the same map at any `n_jobs`.
        n_jobs: Threads. By default, every core that the process may use.

    Attributes:
        shape_, metric_: What "auto" and None became.
        labels_: The neuron of each training row, equal to `predict` on them.
        hits_: Training rows on each neuron.
    """

    def __init__(
        self,
        shape: tuple[int, int] | None = None,
        *,
        metric: str = "auto",
        algorithm: str = "batch",
        epochs: int | None = None,
        sigma: float = batch.SIGMA,
        learning_rate: float = online.LEARNING_RATE,
        random_state: Any = None,
        n_jobs: int | None = None,
    ) -> None:
        self.shape = shape
        self.metric = metric
        self.algorithm = algorithm
        self.epochs = epochs
        self.sigma = sigma
        self.learning_rate = learning_rate
        self.random_state = random_state
        self.n_jobs = n_jobs

    def fit(self, X: Any, y: Any = None) -> Self:
        """Train the map.

        Args:
            X: A NumPy array, a data frame or a SciPy sparse matrix, with a row for each sample.
            y: Ignored. It is there for scikit-learn.

        Returns:
            The model itself.
        """
        training, threads = TrainingOptions.of(self), thread_count(self.n_jobs)
        X = checked_matrix(X, self, fitting=True)
        grid = training.grid or Grid.for_documents(X.shape[0])
        training.check_fits(grid, X.shape[1])
        sparse, (low, high) = hasattr(X, "tocsr"), value_range(X)
        name = training.metric
        if name == "auto":
            values = X.data if sparse else X
            binary = low == high == 1 or (
                (low, high) == (0, 1) and np.count_nonzero(values) == np.count_nonzero(values == 1)
            )
            name = "idf-cosine" if binary else "cosine" if sparse else "euclidean"

        # Kernels work in float32, which loses small differences between large numbers.
        centred = name == "euclidean" and not sparse
        self._centre = X.mean(axis=0, dtype=np.float64) if centred else None
        extent = high - low if centred else max(-low, high)
        self._unit = 1.0 if 1e-3 < extent < 1e3 else 2.0 ** np.frexp(extent)[1]
        rows = self._rows(X, low, high)
        metric = Metric.named(name, column_counts(rows), rows.height)
        used = rows.take(rows.lengths > 0) if metric.cosine and 0 in rows.lengths else rows
        used = used if used.height else rows
        blocks = Spool(blocks_of([Part(used)], metric, threads), 1)
        sums = training.train(blocks, used.height, metric, grid, threads=threads).sums

        vars(self).pop("codebook_", None)
        self._codebook = Codebook(sums, metric, grid, training.smoothing, threads)
        self.n_features_in_, self.shape_, self.metric_ = X.shape[1], tuple(grid.shape), name
        self.labels_ = self._codebook.predict(rows, threads)
        self.hits_ = np.bincount(self.labels_[self.labels_ >= 0], minlength=grid.size)
        return self

    def _rows(self, X: Any, low: float, high: float) -> Rows:
        if self._centre is not None:
            dense = X.toarray() if hasattr(X, "tocsr") else X
            shifted = np.empty(dense.shape, np.float32)
            if self._unit == 1:
                return Rows.from_dense(np.subtract(dense, self._centre, shifted))
            return Rows.from_dense(np.divide(dense - self._centre, self._unit, shifted))
        if not hasattr(X, "tocsr"):
            rows = Rows.from_dense(X / self._unit)
        elif low == high == self._unit:
            return Rows(
                X.indptr.astype(np.int64),
                np.ascontiguousarray(X.indices, np.int32),
                None,
                X.shape[1],
            )
        else:
            rows = Rows.from_scipy(X if self._unit == 1 else X / self._unit)
        rows = rows if low > 0 and hasattr(X, "tocsr") else rows.where(rows.data != 0)
        return rows.binary() if (rows.data == 1).all() else rows

    @property
    def _fitted(self) -> Codebook:
        if not hasattr(self, "_codebook"):
            raise not_fitted(self)
        return self._codebook

    def _checked(self, X: Any) -> tuple[Codebook, Rows, int]:
        codebook, X = self._fitted, checked_matrix(X, self, fitting=False)
        offset = 0 if self._centre is None else abs(self._centre).max()
        rows = self._rows(X, *value_range(X, offset + 1e15 * self._unit))
        return codebook, rows, thread_count(self.n_jobs)

    def predict(self, X: Any) -> np.ndarray:
        """Find each row's best neuron.

        Args:
            X: Rows with the columns that `fit` had.

        Returns:
            An array of neurons, numbered row * columns + column. Under a cosine, a row of zeros
                gets -1.
        """
        codebook, rows, threads = self._checked(X)
        return codebook.predict(rows, threads)

    def fit_predict(self, X: Any, y: Any = None) -> np.ndarray:
        """Train the map, and return `labels_`.

        Args:
            X, y: As for `fit`.

        Returns:
            Each row's neuron.
        """
        return self.fit(X).labels_

    def transform(self, X: Any) -> np.ndarray:
        """Measure the distance from each row to each neuron.

        Args:
            X: Rows with the columns that `fit` had.

        Returns:
            An array of rows by neurons: Euclidean distances, or one minus the cosines.
        """
        codebook, rows, threads = self._checked(X)
        every = codebook.search(rows, threads, every=True).every
        assert every is not None
        return codebook.distances(rows, every) * np.float64(self._distance_unit)

    def fit_transform(self, X: Any, y: Any = None) -> np.ndarray:
        """Train the map, and `transform` the same rows.

        Args:
            X, y: As for `fit`.

        Returns:
            As `transform`.
        """
        return self.fit(X).transform(X)

    @property
    def _distance_unit(self) -> float:
        return 1.0 if self._fitted.metric.cosine else self._unit

    def quantization_error(self, X: Any) -> float:
        """Measure how closely the map fits some rows.

        Args:
            X: Rows with the columns that `fit` had.

        Returns:
            The mean distance from a row to its best neuron.
        """
        return quality.quantization_error(*self._checked(X)) * self._distance_unit

    def topographic_error(self, X: Any) -> float:
        """Measure how well the map keeps similar rows side by side.

        Args:
            X: Rows with the columns that `fit` had.

        Returns:
            The share of rows whose two best neurons do not touch, even at a corner.
        """
        return quality.topographic_error(*self._checked(X))

    def score(self, X: Any, y: Any = None) -> float:
        """Score the map for scikit-learn's model selection.

        Args:
            X: Rows with the columns that `fit` had.
            y: Ignored. It is there for scikit-learn.

        Returns:
            Minus the quantization error, so that higher is better.
        """
        return -self.quantization_error(X)

    @cached_property
    def codebook_(self) -> np.ndarray:
        """The neurons' weight vectors, one in each row. They are computed on first use."""
        codebook = self._fitted
        check_memory(16.0 * len(self.hits_) * self.n_features_in_, "the codebook", "use transform")
        weights = codebook.weights()
        weights = weights if self._unit == 1 else weights * np.float64(self._unit)
        return weights if self._centre is None else weights + self._centre

    @property
    def idf_(self) -> np.ndarray:
        """The weight of each column in the metric: its idf, or 1."""
        return self._fitted.metric.term_weights

    @property
    def u_matrix_(self) -> np.ndarray:
        """Each neuron's mean distance to those beside it, in the grid's shape."""
        return quality.u_matrix(self._fitted, thread_count(self.n_jobs)) * self._distance_unit

    def __sklearn_tags__(self) -> Any:
        from sklearn.utils import TransformerTags

        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        tags.transformer_tags = TransformerTags()
        return tags
