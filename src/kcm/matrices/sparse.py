"""A map of sparse rows, or of any rows under a cosine. It is kept as sums, like a keyword map."""

from typing import Any, NamedTuple

import numpy as np

from kcm.base.estimator import value_range
from kcm.base.machine import check_memory
from kcm.kernels.linalg import (
    column_counts,
    safe_divide,
    scaled,
    squared_lengths,
    transposed,
    unit_rows,
)
from kcm.kernels.rows import Rows
from kcm.som import quality
from kcm.som.blocks import Part
from kcm.som.codebook import Codebook
from kcm.som.grid import Grid
from kcm.som.metric import Metric
from kcm.som.sums import Sums
from kcm.som.training import TrainingOptions
from kcm.storage.container import Arrays, Container, rows_arrays

_COLUMNS_AT_A_TIME = 4096


def _rows(X: Any, unit: float, low: float, high: float) -> Rows:
    """The matrix over `unit`, given its least and greatest stored value."""
    if not hasattr(X, "tocsr"):
        rows = Rows.from_dense(X / unit)
    elif low == high == unit:
        indices = np.ascontiguousarray(X.indices, np.int32)
        return Rows(X.indptr.astype(np.int64), indices, None, X.shape[1])
    else:
        rows = Rows.from_scipy(X if unit == 1 else X / unit)
    rows = rows if low > 0 and hasattr(X, "tocsr") else rows.where(rows.data != 0)
    return rows.binary() if (rows.data == 1).all() else rows


def _sums(
    part: Part,
    options: TrainingOptions,
    metric: Metric,
    grid: Grid,
    *,
    threads: int,
    start: Sums | None,
) -> Sums:
    used = part.rows.lengths > 0 if metric.cosine else np.ones(part.rows.height, bool)
    if part.sample_weight is not None:
        used &= part.sample_weight > 0
    part = part.take(used) if used.any() and not used.all() else part
    return options.train_rows(part, metric, grid, threads=threads, start=start)


class SparseMap(NamedTuple):
    sums: Sums
    book: Codebook
    unit: float  # what values are divided by, to suit float32
    weight_unit: float  # and sample weights

    @classmethod
    def trained(
        cls,
        X: Any,
        sample_weight: np.ndarray,
        options: TrainingOptions,
        grid: Grid,
        *,
        threads: int,
        extremes: tuple[float, float],
    ) -> "SparseMap":
        extent = max(map(abs, extremes))
        weight_unit = float(sample_weight[sample_weight > 0].mean())
        unit = 1.0 if 1e-3 < extent < 1e3 else 2.0 ** np.frexp(extent)[1]
        rows = _rows(X, unit, *extremes)
        weights = (sample_weight / weight_unit).astype(np.float32)
        if (weights == 1).all():
            part, frequencies = Part(rows), column_counts(rows)
        else:
            part = Part(rows, weights)
            frequencies = np.bincount(rows.indices, weights[rows.owners], rows.width)
        metric = Metric.named(options.metric, frequencies, rows.height)
        sums = _sums(part, options, metric, grid, threads=threads, start=None)
        book = Codebook(sums, metric, grid, options.smoothing, threads)
        return cls(sums, book, unit, weight_unit)

    def summary(self) -> tuple[Any, np.ndarray]:
        """A weighted row for each neuron, whose sums equal those of the rows it was trained on."""
        metric, masses = self.book.metric, self.sums.masses
        means = scaled(transposed(self.sums.totals), safe_divide(1, masses))
        inverse_norms = metric.inverse_norms(squared_lengths(means, metric.squared_weights))
        return means, safe_divide(masses, inverse_norms)

    def continued(
        self,
        X: Any,
        sample_weight: np.ndarray,
        options: TrainingOptions,
        *,
        threads: int,
        afresh: bool,
    ) -> "SparseMap":
        """The map after more rows."""
        metric, (means, weights) = self.book.metric, self.summary()
        weights = np.append(weights, sample_weight / self.weight_unit).astype(np.float32)
        rows = self._rows(X)
        part = Part(Rows.stack([means, rows._replace(values=rows.data)]), weights)
        start = None if afresh else self.sums
        sums = _sums(part, options, metric, self.grid, threads=threads, start=start)
        book = Codebook(sums, metric, self.grid, options.smoothing, threads)
        return self._replace(sums=sums, book=book)

    @property
    def grid(self) -> Grid:
        return self.book.neighbourhood.grid

    @property
    def column_weights(self) -> np.ndarray:
        return self.book.metric.term_weights

    @property
    def _distance_unit(self) -> float:
        return 1.0 if self.book.metric.cosine else self.unit

    def _rows(self, X: Any) -> Rows:
        return _rows(X, self.unit, *value_range(X, 1e15 * self.unit))

    def predict(self, X: Any, threads: int) -> np.ndarray:
        return self.book.predict(self._rows(X), threads)

    def distances(self, X: Any, threads: int) -> np.ndarray:
        rows = self._rows(X)
        every = self.book.search(rows, threads, every=True).every
        assert every is not None
        return self.book.distances(rows, every) * np.float64(self._distance_unit)

    def quantization_error(self, X: Any, threads: int) -> float:
        return quality.quantization_error(self.book, self._rows(X), threads) * self._distance_unit

    def topographic_error(self, X: Any, threads: int) -> float:
        return quality.topographic_error(self.book, self._rows(X), threads)

    def codebook(self) -> np.ndarray:
        needed = 16.0 * self.grid.size * len(self.column_weights)
        check_memory(needed, "the codebook", "use transform")
        weights = self.book.weights()
        return weights if self.unit == 1 else weights * np.float64(self.unit)

    def points(self) -> np.ndarray:
        """A point for each neuron, with the distances between them that the metric sees."""
        products = np.zeros((self.grid.size, self.grid.size))
        width = len(self.column_weights)
        for start in range(0, width, _COLUMNS_AT_A_TIME):
            stop = min(start + _COLUMNS_AT_A_TIME, width)
            weights = self.book.weights(start, stop) * self.column_weights[start:stop]
            products += weights @ weights.T
        values, vectors = np.linalg.eigh(products)
        points = vectors * np.sqrt(np.maximum(values, 0))
        return unit_rows(points) if self.book.metric.cosine else points

    def u_matrix(self, threads: int) -> np.ndarray:
        return quality.u_matrix(self.book, threads) * self._distance_unit

    def arrays(self) -> Arrays:
        return rows_arrays("totals", self.sums.totals) | {
            "masses": self.sums.masses,
            "squares": self.book.squared_norms,
            "column_weights": self.column_weights,
            "units": np.array([self.unit, self.weight_unit]),
        }

    @classmethod
    def restored(
        cls, file: Container, grid: Grid, columns: int, options: TrainingOptions
    ) -> "SparseMap":
        sums = Sums(
            file.rows("totals", columns, grid.size, signed=True),
            file.array("masses", np.float64, grid.size, within=(0, 1e30)),
        )
        metric = Metric(
            options.metric != "euclidean",
            file.array("column_weights", np.float32, columns, within=(0, 1e3)),
        )
        squares = file.array("squares", np.float64, grid.size, within=(0, 1e38))
        book = Codebook(sums, metric, grid, options.smoothing, squares=squares)
        return cls(sums, book, *file.array("units", np.float64, 2, within=(1e-308, 1e308)).tolist())
