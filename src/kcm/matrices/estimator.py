"""`kcm.SOM`: a self-organizing map of any matrix."""

import sys
from functools import cached_property
from typing import Any, Self

import numpy as np

from kcm.base.checks import check_choice, check_int
from kcm.base.estimator import (
    all_named,
    checked_matrix,
    column_labels,
    in_order,
    not_fitted,
    value_range,
)
from kcm.base.machine import check_memory, thread_count
from kcm.errors import InputError, require
from kcm.matrices import inputs
from kcm.matrices.dense import DENSE_SIGMA, LARGEST_VALUE, DenseMap
from kcm.matrices.sparse import SparseMap
from kcm.report import som_plots
from kcm.som import online
from kcm.som.grid import Grid
from kcm.som.metric import NAMES
from kcm.som.training import TrainingOptions
from kcm.storage.container import Arrays, Container, expect
from kcm.storage.saving import Saved
from kcm.topics.merging import explained_squares, ward

# A sparse matrix with more cells than this is searched as it is, in float32, under any metric.
MAX_DENSE_CELLS = 50_000_000
# `partial_fit` lays the map out afresh until it has had so many rows for each neuron.
SETTLED_ROWS_PER_NEURON = 5


class SOM(Saved):
    """A self-organizing map, for sparse or dense matrices.

    Args:
        shape: Rows and columns of the grid. By default it grows with the data.
        topology: "rectangular", or "hexagonal" for six neighbours at one distance.
        toroidal: Whether opposite edges of the grid are joined.
        metric: "idf-cosine", "cosine" or "euclidean". "auto" takes the first for a binary matrix,
            the second for any other sparse one and the third for a dense one, or one with NaN.
        algorithm: "batch", or the paper's "online".
        epochs: Passes over the data. A batch map makes them after its data-driven start.
        sigma: The final width of the Gaussian neighbourhood, in cells. Wider orders the map better,
            and narrower fits the rows better. By default 0.75, or 0.5 for a dense Euclidean map.
        learning_rate: The first rate of online training.
        random_state: The seed. The same seed gives the same map at any `n_jobs`.
        n_jobs: Threads. By default, every core that the process may use.

    Attributes:
        shape_, metric_: What "auto" and None became.
        labels_: The neuron of each training row, equal to `predict` on them.
        hits_: Training rows on each neuron.
        n_features_in_, feature_names_in_: The columns, and their names if they had any.
    """

    _KIND = "som"

    def __init__(
        self,
        shape: tuple[int, int] | None = None,
        *,
        topology: str = "rectangular",
        toroidal: bool = False,
        metric: str = "auto",
        algorithm: str = "batch",
        epochs: int | None = None,
        sigma: float | None = None,
        learning_rate: float = online.LEARNING_RATE,
        random_state: Any = None,
        n_jobs: int | None = None,
    ) -> None:
        self.shape = shape
        self.topology = topology
        self.toroidal = toroidal
        self.metric = metric
        self.algorithm = algorithm
        self.epochs = epochs
        self.sigma = sigma
        self.learning_rate = learning_rate
        self.random_state = random_state
        self.n_jobs = n_jobs

    def fit(self, X: Any, y: Any = None, sample_weight: Any = None) -> Self:
        """Train the map.

        Args:
            X: A NumPy array, a data frame or a SciPy sparse matrix, with a row for each sample.
                Under the Euclidean metric, NaN in a dense one is a missing value.
            y: Ignored. It is there for scikit-learn.
            sample_weight: How many times each row counts.

        Returns:
            The model itself.
        """
        return self._fit(X, sample_weight)

    def _fit(self, X: Any, sample_weight: Any) -> Self:
        options, names = TrainingOptions.of(self), column_labels(X)
        X = checked_matrix(X, self, fitting=True)
        weights = inputs.checked_weights(sample_weight, X.shape[0])
        sparse = hasattr(X, "tocsr")
        if options.algorithm == "online" and sample_weight is not None:
            raise InputError('sample_weight needs algorithm="batch"')
        batched = options.algorithm == "batch"
        rows, weights = inputs.training_rows(X, weights) if batched else (X, weights)
        grid = options.grid_for(rows.shape[0])
        options.check_fits(grid, X.shape[1])
        gaps = batched and not sparse and options.metric in ("auto", "euclidean")
        extremes = value_range(rows, LARGEST_VALUE, missing=gaps)
        binary = inputs.is_binary(rows, *extremes)
        if options.metric == "auto":
            metric = "idf-cosine" if binary else "cosine" if sparse else "euclidean"
            options = options._replace(metric=metric)
        stays_sparse = sparse and (binary or X.shape[0] * X.shape[1] > MAX_DENSE_CELLS)
        if options.metric == "euclidean" and not stays_sparse:
            check_memory(100.0 * grid.size * X.shape[1], "a dense map", "choose a smaller shape")
            inputs.warn_of_scales(X, names)
            trained: DenseMap | SparseMap = DenseMap.trained(
                rows, weights, self._dense_options, grid, threads=self._threads
            )
        else:
            trained = SparseMap.trained(
                rows, weights, options, grid, threads=self._threads, extremes=extremes
            )
        self._adopt(trained, options.metric, names, trained.predict(X, self._threads))
        self._remember_params()
        return self

    def _adopt(
        self,
        trained: DenseMap | SparseMap,
        metric: str,
        names: Any,
        labels: np.ndarray,
        earlier_hits: Any = 0,
    ) -> None:
        for stale in ("codebook_", "feature_names_in_"):
            vars(self).pop(stale, None)
        self._columns: list[str | int] | None = names
        if all_named(names):
            self.feature_names_in_ = np.array(names, object)
        self._map, self.metric_, self.labels_ = trained, metric, labels
        self.n_features_in_ = len(trained.column_weights)
        self.shape_ = trained.grid.shape
        hits = np.bincount(labels[labels >= 0], minlength=trained.grid.size)
        self.hits_: np.ndarray = earlier_hits + hits

    def partial_fit(self, X: Any, y: Any = None, sample_weight: Any = None) -> Self:
        """Train the map on more rows, without forgetting the earlier ones.

        The first call is `fit`, and settles the shape, the metric and any idf. After a later one,
        `labels_` is that of its own rows, and `hits_` counts every call's.

        Args:
            X, y, sample_weight: As for `fit`.

        Returns:
            The model itself.
        """
        if not hasattr(self, "_map"):
            return self._fit(X, sample_weight)
        self._check_params_unchanged()
        if self.algorithm != "batch":
            raise InputError('partial_fit needs algorithm="batch"')
        old, X, threads = self._checked(X)
        if not X.shape[0]:
            return self
        options = TrainingOptions.of(self)
        weights = inputs.checked_weights(sample_weight, X.shape[0])
        afresh = self.hits_.sum() < SETTLED_ROWS_PER_NEURON * old.grid.size
        means, masses = old.summary()
        new: DenseMap | SparseMap
        if isinstance(old, DenseMap):
            rows = np.vstack([means, inputs.as_dense(X)])
            new = DenseMap.trained(
                rows,
                np.append(masses, weights),
                self._dense_options,
                old.grid,
                threads=threads,
                start=None if afresh else old,
            )
            moves = new.predict(means, threads)
        else:
            new = old.continued(X, weights, options, threads=threads, afresh=afresh)
            moves = new.book.predict(means, threads)
        moves = np.where(moves < 0, np.arange(old.grid.size), moves)
        earlier = np.bincount(moves, self.hits_, old.grid.size).astype(np.int64)
        self._adopt(new, self.metric_, self._columns, new.predict(X, threads), earlier)
        return self

    @property
    def _threads(self) -> int:
        return thread_count(self.n_jobs)

    @property
    def _dense_options(self) -> TrainingOptions:
        options = TrainingOptions.of(self)
        return options._replace(sigma=DENSE_SIGMA) if self.sigma is None else options

    @property
    def _fitted(self) -> DenseMap | SparseMap:
        if not hasattr(self, "_map"):
            raise not_fitted(self)
        return self._map

    def _checked(self, X: Any) -> tuple[DenseMap | SparseMap, Any, int]:
        fitted = self._fitted
        X = checked_matrix(X, self, fitting=False)
        if isinstance(fitted, DenseMap):
            value_range(X, LARGEST_VALUE, missing=not hasattr(X, "tocsr"))
        return fitted, X, self._threads

    def predict(self, X: Any) -> np.ndarray:
        """Find each row's best neuron.

        Args:
            X: Rows with the columns that `fit` had. A frame's are matched by name.

        Returns:
            An array of neurons, numbered row * columns + column. A row with no value gets -1,
            as does a row of zeros under a cosine.
        """
        fitted, X, threads = self._checked(X)
        return fitted.predict(X, threads)

    def impute(self, X: Any) -> Any:
        """Fill in each missing value from the row's best neuron.

        Args:
            X: Dense rows with the columns that `fit` had.

        Returns:
            A copy: an array, or a frame if `X` is one. A row with no value gets the medians. A
            column that had none in training stays missing.
        """
        fitted, rows, threads = self._checked(X)
        if not isinstance(fitted, DenseMap) or hasattr(X, "tocsr"):
            raise InputError(
                'impute needs dense rows, and a map fitted on such with metric="euclidean"'
            )
        filled = np.vstack([fitted.weights, fitted.centre])[fitted.predict(rows, threads)]
        filled[:, np.isnan(fitted.means).all(axis=0)] = np.nan
        np.copyto(filled, rows, where=~np.isnan(rows))
        if not hasattr(X, "columns"):
            return filled
        names = list(in_order(X, self._columns).columns)
        if hasattr(X, "with_columns"):  # Polars
            return X.with_columns(**dict(zip(names, filled.T, strict=True)))
        X = X.copy()
        places = range(len(names)) if names == list(X.columns) else X.columns.get_indexer_for(names)
        for place, values, had in zip(places, filled.T, rows.T, strict=True):
            if np.isnan(had).any():
                X.isetitem(place, values)
        return X

    def cluster_neurons(self, n_clusters: int) -> np.ndarray:
        """Divide the map into connected regions, by Ward's method with the hits as weights.

        Args:
            n_clusters: How many.

        Returns:
            Each neuron's cluster, from 0. Index it by `predict`'s result for the rows' clusters.
        """
        fitted = self._fitted
        count = check_int("n_clusters", n_clusters, 1, fitted.grid.size)
        masses = self.hits_[:, None] + 1e-3  # an empty neuron joins the region that it is most like
        sums = np.hstack([fitted.points() * masses, masses])
        return ward(sums, fitted.grid.edges(), explained_squares).cut(count)

    def fit_predict(self, X: Any, y: Any = None, sample_weight: Any = None) -> np.ndarray:
        """Train the map, and return `labels_`.

        Args:
            X, y, sample_weight: As for `fit`.

        Returns:
            Each row's neuron.
        """
        return self._fit(X, sample_weight).labels_

    def transform(self, X: Any) -> Any:
        """Measure the distance from each row to each neuron.

        Args:
            X: Rows with the columns that `fit` had.

        Returns:
            An array of rows by neurons: Euclidean distances, or one minus the cosines.
        """
        fitted, rows, threads = self._checked(X)
        distances = fitted.distances(rows, threads)
        sklearn = sys.modules.get("sklearn")
        default = sklearn.get_config()["transform_output"] if sklearn else "default"
        form = getattr(self, "_sklearn_output_config", {}).get("transform", default)
        if form == "default":
            return distances
        frame = require(form, form, "set_output").DataFrame
        names = self.get_feature_names_out().tolist()
        if form == "polars":
            return frame(distances, schema=names, orient="row")
        return frame(distances, columns=names, index=X.index if isinstance(X, frame) else None)

    def set_output(self, *, transform: str | None = None) -> Self:
        """Choose what `transform` returns, as in scikit-learn.

        Args:
            transform: "default" for an array, "pandas" or "polars". None changes nothing.

        Returns:
            The model itself.
        """
        if transform is not None:
            form = check_choice("transform", transform, ("default", "pandas", "polars"))
            self._sklearn_output_config = {"transform": form}  # scikit-learn's `clone` copies it
        return self

    def get_feature_names_out(self, input_features: Any = None) -> np.ndarray:
        """Name the columns of `transform`.

        Args:
            input_features: Ignored. It is there for scikit-learn.

        Returns:
            "som0", "som1" and so on, one for each neuron.
        """
        return np.array([f"som{neuron}" for neuron in range(self._fitted.grid.size)], object)

    def fit_transform(self, X: Any, y: Any = None, sample_weight: Any = None) -> Any:
        """Train the map, and `transform` the same rows.

        Args:
            X, y, sample_weight: As for `fit`.

        Returns:
            As `transform`.
        """
        return self._fit(X, sample_weight).transform(X)

    def quantization_error(self, X: Any) -> float:
        """Measure how closely the map fits some rows.

        Args:
            X: Rows with the columns that `fit` had.

        Returns:
            The mean distance from a row to its best neuron.
        """
        fitted, X, threads = self._checked(X)
        return fitted.quantization_error(X, threads)

    def topographic_error(self, X: Any) -> float:
        """Measure how well the map keeps similar rows side by side.

        Args:
            X: Rows with the columns that `fit` had.

        Returns:
            The share of rows whose two best neurons do not touch, even at a corner.
        """
        fitted, X, threads = self._checked(X)
        return fitted.topographic_error(X, threads)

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
        return self._fitted.codebook()

    @property
    def positions_(self) -> np.ndarray:
        """Each neuron's x and y on the grid, where neighbours are 1 apart and y grows downwards."""
        return self._fitted.grid.centres()

    @property
    def idf_(self) -> np.ndarray:
        """The weight of each column in the metric: its idf, or 1."""
        return self._fitted.column_weights

    @property
    def u_matrix_(self) -> np.ndarray:
        """Each neuron's mean distance to those beside it, in the grid's shape."""
        return self._fitted.u_matrix(self._threads)

    def plot_u_matrix(self, ax: Any = None) -> Any:
        """Draw the U-matrix, in which the borders between clusters are dark.

        Args:
            ax: matplotlib axes to draw on. By default, a new figure.

        Returns:
            The axes.
        """
        return som_plots.plot_values(
            self._fitted.grid, self.u_matrix_.ravel(), "mean distance to neighbours", "bone_r", ax
        )

    def plot_hits(self, X: Any = None, ax: Any = None) -> Any:
        """Draw how many rows each neuron has.

        Args:
            X: The rows to count. By default, the training rows.
            ax: As for `plot_u_matrix`.

        Returns:
            The axes.
        """
        grid = self._fitted.grid
        hits = (
            self.hits_
            if X is None
            else np.bincount(self.predict(X) + 1, minlength=grid.size + 1)[1:]
        )
        return som_plots.plot_values(grid, hits, "rows", "Oranges", ax)

    def plot_components(self, columns: Any = None) -> Any:
        """Draw component planes: each neuron's weight in one column.

        Args:
            columns: Their names or numbers, 100 at most. By default, all.

        Returns:
            An array of axes in a new figure, one for each column.
        """
        codebook = self.codebook_
        names = list(getattr(self, "feature_names_in_", ()))
        wanted = (
            range(self.n_features_in_) if columns is None else np.array(columns, object, ndmin=1)
        )
        planes = []
        for column in wanted:
            if not isinstance(column, str):
                at = check_int("a column", column, 0, self.n_features_in_ - 1)
            elif column in names:
                at = names.index(column)
            else:
                raise InputError(f"the map has no column {column!r}")
            planes.append((names[at] if names else f"column {at}", codebook[:, at]))
        return som_plots.plot_planes(self._fitted.grid, planes)

    def plot_classes(self, X: Any, y: Any, ax: Any = None) -> Any:
        """Draw on each neuron a pie of its rows' classes, whose area follows their number.

        Args:
            X: Rows with the columns that `fit` had.
            y: Each row's class.
            ax: As for `plot_u_matrix`.

        Returns:
            The axes.
        """
        return som_plots.plot_classes(self._fitted.grid, self.predict(X), np.asarray(y), ax)

    def _contents(self) -> tuple[dict[str, Any], Arrays]:
        fitted = self._fitted
        meta = {
            "shape": self.shape_,
            "metric": self.metric_,
            "dense": isinstance(fitted, DenseMap),
            "columns": self.n_features_in_,
            "names": self._columns,
        }
        return meta, fitted.arrays() | {"labels": self.labels_.astype(np.int32), "hits": self.hits_}

    def _restore(self, file: Container, *, segmenter: Any) -> None:
        meta, names = file.meta, file.meta["names"]
        grid = Grid.checked(meta["shape"], self.topology, self.toroidal)
        columns = check_int("columns", meta["columns"])
        hits = file.array("hits", np.int64, grid.size, within=(0, 2**62))
        metric = check_choice("metric", meta["metric"], NAMES)
        options = TrainingOptions.of(self)._replace(metric=metric)
        expect(
            names is None
            or (len(names) == columns and all(isinstance(name, str | int) for name in names)),
            "its columns' names are wrong",
        )
        fitted = (
            DenseMap.restored(file, grid, columns)
            if meta["dense"]
            else SparseMap.restored(file, grid, columns, options)
        )
        labels = file.array("labels", np.int32, within=(-1, grid.size - 1)).astype(np.int64)
        self._adopt(fitted, options.metric, names, labels)
        self.hits_ = hits

    def __sklearn_tags__(self) -> Any:
        from sklearn.utils import TransformerTags

        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        euclidean = self.metric in ("auto", "euclidean")
        tags.input_tags.allow_nan = euclidean and self.algorithm == "batch"
        tags.transformer_tags = TransformerTags()
        return tags
