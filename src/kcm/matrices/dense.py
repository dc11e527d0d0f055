"""A Euclidean map of dense rows, with exact winners, missing values and outliers."""

from collections.abc import Callable, Iterator
from typing import Any, NamedTuple, TypeVar

import numpy as np

from kcm.kernels import core
from kcm.kernels.linalg import padded
from kcm.kernels.rows import Rows
from kcm.kernels.sampling import at_random
from kcm.matrices.inputs import as_dense, sorted_sample
from kcm.parallel.threads import ordered_map
from kcm.som import quality
from kcm.som.blocks import Block, Part
from kcm.som.codebook import Codebook
from kcm.som.grid import Grid
from kcm.som.initialization import WIDEST, initial_winners, ordered_winners
from kcm.som.metric import Metric
from kcm.som.neighbourhood import Neighbourhood
from kcm.som.training import TrainingOptions
from kcm.storage.container import Arrays, Container

Result = TypeVar("Result")

LARGEST_VALUE = 1e140  # so that sums of squares stay finite
# Outliers are the rows, at most this share of all, that lie beyond a gap: this many times as far
# from the medians as the row before. Heavy tails have no such gap.
OUTLIER_SHARE, OUTLIER_GAP = 0.25, 5
# Rows are handled in chunks of about so many products, and at most so many values.
_GRAIN, _CHUNK_VALUES = 40_000_000, 60_000
_MEDIAN_VALUES = 200_000
# Dense rows are less noisy than documents, so their neurons need less of their neighbours.
DENSE_SIGMA = 0.5
# The first epoch's neighbourhood, the same for a map that goes on, and the last's, in sigmas.
FIRST_WIDTH, WARM_WIDTH, LAST_WIDTH = 4.0, 3.0, 1.2
# Small data gets more epochs, up to so many, while they take about so many products in all.
MIN_EPOCHS, MAX_EPOCHS, EPOCH_PRODUCTS = 5, 40, 2e9
# Only so many last epochs see every row. The others, whose neighbourhood is wide, see a sample.
WHOLE_EPOCHS, SAMPLE_ROWS, SAMPLE_ROWS_PER_NEURON = 2, 10_000, 30


def _centred(rows: Any, centre: np.ndarray) -> np.ndarray:
    return np.subtract(as_dense(rows), centre, order="C", dtype=np.float64)


def _in_chunks(
    work: Callable[[Any, np.ndarray], Result],
    X: Any,
    centre: np.ndarray,
    neurons: int,
    threads: int,
    which: np.ndarray | None = None,
) -> Iterator[Result]:
    """`work` on each span of the rows, or of `which`, and on those rows less the centre.

    So `X` is never copied whole.
    """
    step = max(min(_GRAIN // neurons, _CHUNK_VALUES) // X.shape[1], 48)
    count = X.shape[0] if which is None else len(which)
    spans = (
        slice(at, at + step) if which is None else which[at : at + step]
        for at in range(0, max(count, 1), step)
    )
    return ordered_map(lambda span: work(span, _centred(X[span], centre)), spans, threads)


class DenseCodebook:
    """Weights, less the centre, and the float32 copy through which the kernel looks first."""

    def __init__(self, weights: np.ndarray) -> None:
        self.weights = weights
        # A power of two, so that scaling is exact.
        self.scale = 2.0 ** -np.clip(np.frexp(np.median(abs(weights).max(axis=1)))[1], -400, 400)
        self.error = (2 * weights.shape[1] + 8) * 2.0**-24
        with np.errstate(over="ignore"):  # the kernel then falls back on float64
            self.by_column = padded(weights.T * self.scale)
            squares = np.einsum("ij,ij->i", weights, weights) * self.scale**2
            self.margins = (self.error * squares).astype(np.float32)
            self.biases = ((self.error - 0.5) * squares).astype(np.float32)
        self.biases[np.isinf(self.biases)] = np.nan


class _Tally(NamedTuple):
    """For each neuron and column, the sum of the values and the sum of their weights."""

    sums: np.ndarray
    masses: np.ndarray

    @classmethod
    def zeros(cls, neurons: int, columns: int) -> "_Tally":
        return cls(np.zeros((neurons, columns)), np.zeros((neurons, columns)))

    def means(self, otherwise: Any, around: Neighbourhood | None = None) -> np.ndarray:
        sums, masses = map(around.smooth, self) if around else self
        return np.divide(sums, masses, np.zeros_like(sums) + otherwise, where=masses > 0)


def _medians(X: Any) -> np.ndarray:
    ordered, counts = sorted_sample(X, max(_MEDIAN_VALUES // X.shape[1], 101))
    return np.nan_to_num(ordered[counts // 2, np.arange(X.shape[1])])


def _shrinks(radii: np.ndarray) -> np.ndarray:
    """What each row is multiplied by in training: 1, unless that brings an outlier nearer.

    Where it lies, an outlier would drag away every neuron that its neighbourhood reaches.
    """
    outer = np.sort(radii[radii > 0])
    outer = outer[int((1 - OUTLIER_SHARE) * len(outer)) :]
    gaps = np.flatnonzero(outer[1:] > OUTLIER_GAP * outer[:-1])
    if not len(gaps):
        return np.ones(len(radii))
    return np.minimum(2 * outer[gaps[0]] / np.maximum(radii, outer[0]), 1)


def _first_winners(
    points: np.ndarray, grid: Grid, rng: "np.random.Generator", threads: int
) -> np.ndarray:
    if points.shape[1] <= WIDEST:
        return ordered_winners(points, grid, rng, threads, cosine=False)
    metric = Metric.named("euclidean", points[0], 0)
    block = Block.of(Part(Rows.from_dense(points)), metric, threads)
    return initial_winners(block, metric, grid, rng, threads)


class _Training:
    def __init__(self, X: Any, weights: np.ndarray, grid: Grid, threads: int) -> None:
        self._rows, self._weights, self._grid, self._threads = X, weights, grid, threads
        self.centre = _medians(X)

        def radii(span: slice, rows: np.ndarray) -> np.ndarray:
            np.copyto(rows, 0, where=np.isnan(rows))
            return np.sqrt(np.einsum("ij,ij->i", rows, rows))

        lengths = np.concatenate(list(_in_chunks(radii, X, self.centre, 1, threads)))
        self._shrinks = _shrinks(lengths * (weights > 0))
        self._unit = 2.0 ** np.frexp((lengths * self._shrinks * (weights > 0)).max())[1]

    def _shrunk(self, which: Any, rows: np.ndarray) -> np.ndarray:
        shrinks = self._shrinks[which]
        return rows * shrinks[:, None] if shrinks.min() < 1 else rows

    def _points(self, which: np.ndarray) -> np.ndarray:
        """Some rows in float32, at most 1 long, and with the median for a missing value."""
        points = np.empty((len(which), len(self.centre)), np.float32)
        start = 0
        for rows in _in_chunks(self._shrunk, self._rows, self.centre, 1, 1, which):
            points[start : start + len(rows)] = rows / self._unit
            start += len(rows)
        np.copyto(points, 0, where=np.isnan(points))
        return points

    def _tally(
        self, winners_of: Callable[[Any, np.ndarray], np.ndarray], which: np.ndarray | None
    ) -> tuple[_Tally, np.ndarray]:
        def placed(span: Any, rows: np.ndarray) -> tuple[np.ndarray, ...]:
            rows = self._shrunk(span, rows)
            return rows, winners_of(span, rows), self._weights[span]

        tally = _Tally.zeros(self._grid.size, len(self.centre))
        winners = []
        chunks = _in_chunks(placed, self._rows, self.centre, self._grid.size, self._threads, which)
        for rows, own_winners, weights in chunks:
            core.add_rows(rows, own_winners, weights, *tally)
            winners.append(own_winners)
        return tally, np.concatenate(winners)

    def epoch(
        self, weights: np.ndarray, which: np.ndarray | None = None
    ) -> tuple[_Tally, np.ndarray]:
        codebook = DenseCodebook(weights)
        return self._tally(lambda _, rows: core.nearest_exactly(rows, codebook, None)[0], which)

    def first_layout(self, drawn: np.ndarray, rng: "np.random.Generator") -> _Tally:
        winners = np.empty(len(self._weights), np.int32)
        winners[drawn] = _first_winners(self._points(drawn), self._grid, rng, self._threads)
        return self._tally(lambda span, _: winners[span], drawn)[0]

    def online(self, options: TrainingOptions) -> np.ndarray:
        points = self._points(np.arange(len(self._weights)))
        metric = Metric.named("euclidean", self.centre, 0)
        part = Part(Rows.from_dense(points))
        sums = options.train_rows(part, metric, self._grid, threads=self._threads)
        weights = Codebook(sums, metric, self._grid, 0, self._threads).weights()
        return np.multiply(weights, self._unit, order="C", dtype=np.float64)

    def finished(self, weights: np.ndarray, tally: _Tally, winners: np.ndarray) -> "DenseMap":
        """The map, in which a neuron that holds mostly outliers lies where they really do."""
        far = np.flatnonzero(self._shrinks < 1)
        outliers = _Tally.zeros(*weights.shape)
        rows = _centred(self._rows[far], self.centre)
        core.add_rows(rows, winners[far], self._weights[far], *outliers)
        masses, means = tally.masses.max(axis=1), tally.means(np.nan)
        theirs = 2 * outliers.masses.max(axis=1) > masses
        weights[theirs] = means[theirs] = outliers.means(weights)[theirs]
        return DenseMap(self._grid, self.centre, weights + self.centre, means + self.centre, masses)


class DenseMap(NamedTuple):
    grid: Grid
    centre: np.ndarray  # the columns' medians
    weights: np.ndarray
    means: np.ndarray  # of each neuron's own rows; NaN where they have no value
    masses: np.ndarray

    @classmethod
    def trained(
        cls,
        X: Any,
        sample_weight: np.ndarray,
        options: TrainingOptions,
        grid: Grid,
        *,
        threads: int,
        start: "DenseMap | None" = None,
    ) -> "DenseMap":
        training = _Training(X, sample_weight, grid, threads)
        if options.algorithm == "online":
            weights = training.online(options)
            return training.finished(weights, *training.epoch(weights))
        rng = np.random.default_rng(options.seed)
        size = max(SAMPLE_ROWS, SAMPLE_ROWS_PER_NEURON * grid.size)
        drawn = at_random(np.flatnonzero(sample_weight), size, rng)
        if start:
            weights = start.weights - training.centre
            tally = training.epoch(weights)[0]
        else:
            weights = np.zeros((grid.size, X.shape[1]))
            tally = training.first_layout(drawn, rng)
        affordable = int(EPOCH_PRODUCTS / (len(drawn) * (X.shape[1] + 16) * grid.size))
        usual = MIN_EPOCHS if start else min(max(affordable, MIN_EPOCHS), MAX_EPOCHS)
        epochs = options.epochs or usual
        widths = np.geomspace(LAST_WIDTH, WARM_WIDTH if start else FIRST_WIDTH, epochs)
        for left in reversed(range(epochs)):
            weights = tally.means(weights, Neighbourhood(grid, options.sigma * widths[left]))
            which = None if start or left < WHOLE_EPOCHS else drawn
            tally, winners = training.epoch(weights, which)
        weights = tally.means(weights, Neighbourhood(grid, options.sigma))
        return training.finished(weights, tally, winners)

    @property
    def column_weights(self) -> np.ndarray:
        return np.ones(len(self.centre), np.float32)

    def summary(self) -> tuple[Any, np.ndarray]:
        """A weighted row for each neuron, which stands for those that it was trained on."""
        return self.means, self.masses

    def _search(
        self, X: Any, threads: int, excluded: np.ndarray | None = None
    ) -> tuple[np.ndarray, np.ndarray]:
        codebook = DenseCodebook(self.weights - self.centre)

        def nearest(span: slice, rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
            barred = None if excluded is None else excluded[span]
            return core.nearest_exactly(rows, codebook, barred)

        chunks = _in_chunks(nearest, X, self.centre, self.grid.size, threads)
        winners, squares = zip(*chunks, strict=True)
        return np.concatenate(winners), np.concatenate(squares)

    def predict(self, X: Any, threads: int) -> np.ndarray:
        return self._search(X, threads)[0].astype(np.int64)

    def distances(self, X: Any, threads: int) -> np.ndarray:
        by_column = np.ascontiguousarray((self.weights - self.centre).T)
        result = np.empty((X.shape[0], self.grid.size))

        def fill(span: slice, rows: np.ndarray) -> None:
            np.sqrt(core.all_squares(rows, by_column), result[span])
            result[span][np.isnan(rows).all(axis=1)] = np.nan

        list(_in_chunks(fill, X, self.centre, self.grid.size, threads))
        return result

    def quantization_error(self, X: Any, threads: int) -> float:
        winners, squares = self._search(X, threads)
        return float(np.sqrt(squares).sum()) / max(int(np.count_nonzero(winners >= 0)), 1)

    def topographic_error(self, X: Any, threads: int) -> float:
        winners = self._search(X, threads)[0]
        runners_up = self._search(X, threads, winners)[0]
        placed = winners >= 0
        return quality.share_apart(self.grid, winners[placed], runners_up[placed])

    def codebook(self) -> np.ndarray:
        return self.weights.copy()

    def points(self) -> np.ndarray:
        """A point for each neuron, with the distances between them that the metric sees."""
        return self.weights - self.centre

    def u_matrix(self, threads: int) -> np.ndarray:
        a, b = self.grid.edges()
        distances = np.linalg.norm(self.weights[a] - self.weights[b], axis=1)
        return quality.mean_of_edges(self.grid, distances)

    def arrays(self) -> Arrays:
        known = ~np.isnan(self.means)
        return {
            "centre": self.centre,
            "weights": self.weights,
            "means": np.where(known, self.means, 0),
            "means.known": known.view(np.uint8),
            "masses": self.masses,
        }

    @classmethod
    def restored(cls, file: Container, grid: Grid, columns: int) -> "DenseMap":
        def values(name: str, *shape: int) -> np.ndarray:
            limit = 2 * LARGEST_VALUE
            return file.array(name, np.float64, *shape, within=(-limit, limit))

        known = file.array("means.known", np.uint8, grid.size, columns)
        return cls(
            grid,
            values("centre", columns),
            values("weights", grid.size, columns),
            np.where(known, values("means", grid.size, columns), np.nan),
            file.array("masses", np.float64, grid.size, within=(0, 1e30)),
        )
