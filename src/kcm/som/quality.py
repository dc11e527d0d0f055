"""How well a map fits its data, and where its borders lie."""

import numpy as np

from kcm.kernels import core
from kcm.kernels.linalg import squared_lengths
from kcm.kernels.rows import Rows
from kcm.parallel.threads import parallel_for
from kcm.som.codebook import Codebook


def _placed(codebook: Codebook, rows: Rows) -> Rows:
    return rows.take(rows.lengths > 0) if codebook.metric.cosine else rows


def quantization_error(codebook: Codebook, rows: Rows, threads: int) -> float:
    rows = _placed(codebook, rows)
    distances = codebook.distances(rows, codebook.search(rows, threads).scores)
    return float(distances.sum(dtype=np.float64)) / max(rows.height, 1)


def topographic_error(
    codebook: Codebook, rows: Rows, threads: int, dense: np.ndarray | None = None
) -> float:
    dense, rows = None if dense is None else dense[rows.lengths > 0], _placed(codebook, rows)
    inverse_norms = codebook.metric.inverse_norms(squared_lengths(rows, codebook.squared_weights))
    winners = codebook.search(
        rows, threads, ranks=2, dense=dense, inverse_norms=inverse_norms
    ).winners
    apart = codebook.neighbourhood.grid.distances(winners[:, 0], winners[:, -1]) > 1
    return np.count_nonzero(apart) / max(len(winners), 1)


def u_matrix(codebook: Codebook, threads: int) -> np.ndarray:
    grid, totals = codebook.neighbourhood.grid, codebook.sums
    parts = parallel_for(
        lambda *span: core.neighbour_gaps(codebook, *span),
        np.arange(totals.height + 1) * grid.size,
        4e6,
        threads,
    )
    right, down = np.sum(parts, axis=0, dtype=np.float64).reshape(2, *grid.shape)
    gaps = np.concatenate([right[:, :-1].ravel(), down[:-1].ravel()])
    # Between unit vectors, one minus the cosine is half the squared distance.
    distances = np.tile(gaps / 2 if codebook.metric.cosine else np.sqrt(gaps), 2)
    ends = np.concatenate(grid.edges())
    counts = np.maximum(np.bincount(ends, minlength=grid.size), 1)
    return (np.bincount(ends, distances, grid.size) / counts).reshape(grid.shape)
