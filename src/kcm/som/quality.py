"""How well a map fits its data, and where its borders lie."""

import numpy as np

from kcm.kernels import core
from kcm.kernels.linalg import squared_lengths
from kcm.kernels.rows import Rows
from kcm.parallel.threads import parallel_for
from kcm.som.codebook import Codebook
from kcm.som.grid import Grid


def _placed(codebook: Codebook, rows: Rows) -> Rows:
    return rows.take(rows.lengths > 0) if codebook.metric.cosine else rows


def quantization_error(codebook: Codebook, rows: Rows, threads: int) -> float:
    rows = _placed(codebook, rows)
    distances = codebook.distances(rows, codebook.search(rows, threads).scores)
    return float(distances.sum(dtype=np.float64)) / max(rows.height, 1)


def topographic_error(
    codebook: Codebook, rows: Rows, threads: int, dense: np.ndarray | None = None
) -> float:
    dense = None if dense is None else dense[rows.lengths > 0]
    rows = _placed(codebook, rows)
    inverse_norms = codebook.metric.inverse_norms(squared_lengths(rows, codebook.squared_weights))
    winners = codebook.search(
        rows, threads, ranks=2, dense=dense, inverse_norms=inverse_norms
    ).winners
    return share_apart(codebook.neighbourhood.grid, winners[:, 0], winners[:, -1])


def share_apart(grid: Grid, winners: np.ndarray, runners_up: np.ndarray) -> float:
    return np.count_nonzero(~grid.touching(winners, runners_up)) / max(len(winners), 1)


def mean_of_edges(grid: Grid, distances: np.ndarray) -> np.ndarray:
    """Each neuron's mean of a value for each of `grid.edges()`, in the grid's shape."""
    ends = np.concatenate(grid.edges())
    counts = np.maximum(np.bincount(ends, minlength=grid.size), 1)
    return (np.bincount(ends, np.tile(distances, 2), grid.size) / counts).reshape(grid.shape)


def u_matrix(codebook: Codebook, threads: int) -> np.ndarray:
    grid, totals = codebook.neighbourhood.grid, codebook.sums
    lower, higher = grid.edges()
    steps, which = np.unique((higher - lower).astype(np.int64), return_inverse=True)
    parts = parallel_for(
        lambda *span: core.neighbour_gaps(codebook, steps, *span),
        np.arange(totals.height + 1) * grid.size,
        4e6,
        threads,
    )
    gaps = np.array(parts, np.float64).sum(axis=0)[which, lower]
    # Between unit vectors, one minus the cosine is half the squared distance.
    return mean_of_edges(grid, gaps / 2 if codebook.metric.cosine else np.sqrt(gaps))
