"""Threaded sparse algebra on `Rows`. It avoids BLAS, whose idle threads spin on the same cores."""

from collections.abc import Callable
from functools import partial
from itertools import pairwise

import numpy as np

from kcm.kernels import core
from kcm.kernels.rows import Rows, offsets
from kcm.parallel.threads import parallel_for, thread_map

_GRAIN = 200_000


def column_counts(rows: Rows) -> np.ndarray:
    """How many rows hold each column."""
    return core.count_columns(rows, 0, rows.height)


def row_sums(rows: Rows) -> np.ndarray:
    sums = np.zeros(rows.height)
    filled = np.flatnonzero(rows.lengths)
    sums[filled] = np.add.reduceat(rows.data, rows.indptr[filled])
    return sums


def squared_lengths(rows: Rows, squared_weights: np.ndarray, threads: int = 1) -> np.ndarray:
    """Each row's squared norm, with its columns weighted."""
    squares = np.empty(rows.height, np.float32)
    parallel_for(
        lambda *span: core.squared_lengths(rows, squared_weights, squares, *span),
        rows.indptr,
        1e6,
        threads,
    )
    return squares


def transposed(rows: Rows, threads: int = 1) -> Rows:
    pieces = threads if len(rows.indices) > _GRAIN else 1
    bounds = list(pairwise(np.linspace(0, rows.height, pieces + 1).astype(int).tolist()))
    counts = np.array(thread_map(lambda b: core.count_columns(rows, *b), bounds, threads))
    indptr = offsets(counts.sum(axis=0))
    cursors = indptr[:-1] + np.cumsum(counts, axis=0) - counts
    indices = np.empty(len(rows.indices), np.int32)
    values = None if rows.values is None else np.empty(len(indices), np.float32)

    def write(piece: int) -> None:
        core.transpose(rows, cursors[piece], indices, values, *bounds[piece])

    thread_map(write, range(pieces), threads)
    return Rows(indptr, indices, values, rows.height)


def padded(array: np.ndarray) -> np.ndarray:
    """Float32 rows of whole cache lines, as the kernels take them. Copied only if it must be."""
    lines = array.shape[1] % 16 == 0 and array.ctypes.data % 64 == 0
    if lines and array.dtype == np.float32 and array.flags.c_contiguous:
        return array
    copy = core.aligned_rows(*array.shape)
    copy[:, : array.shape[1]] = array
    return copy


def product(
    left: Rows | np.ndarray,
    right: np.ndarray,
    threads: int = 1,
    by_row: np.ndarray | None = None,
    by_column: np.ndarray | None = None,
    onto: np.ndarray | None = None,
) -> np.ndarray:
    """onto + left @ right in float32, for a narrow `right`. `onto` may be overwritten.

    A sparse `left` is first `scaled` by any float32 factors given.
    """
    kernel: Callable[..., None]
    if isinstance(left, Rows):
        kernel = partial(core.project, left, by_row, by_column)
        cost = 4 * (left.indptr + np.arange(left.height + 1))
    else:
        kernel = partial(core.multiply, left.astype(np.float32, copy=False))
        cost = np.arange(len(left) + 1) * left.shape[1]
    lines = padded(right)
    out = core.aligned_rows(len(cost) - 1, lines.shape[1]) if onto is None else padded(onto)
    parallel_for(partial(kernel, lines, out), cost, _GRAIN, threads)
    return out[:, : right.shape[1]]


def gram(rows: Rows, threads: int) -> np.ndarray:
    """rows.T @ rows, for a matrix with few columns."""
    lines = core.aligned_rows(rows.height, rows.width)
    every = np.arange(rows.height, dtype=np.int32)
    ones = np.ones(rows.height, np.float32)
    parallel_for(partial(core.spread_rows, rows, every, ones, lines), rows.indptr, _GRAIN, threads)
    return product(transposed(rows, threads), lines, threads)[:, : rows.width]


def eigen(vectors: np.ndarray, others: np.ndarray, threads: int) -> tuple[np.ndarray, np.ndarray]:
    """Eigenvalues and eigenvectors of the symmetric vectors.T @ others, largest first."""
    matrix = product(vectors.T, others, threads).astype(np.float64)
    matrix = np.ascontiguousarray(matrix + matrix.T) / 2
    axes = core.diagonalise(matrix)
    order = np.argsort(-matrix.diagonal(), kind="stable")
    return matrix.diagonal()[order], axes[order].T


def orthonormal(vectors: np.ndarray, threads: int) -> np.ndarray:
    """Orthonormal columns with the same span, in place. Those past its rank become 0."""
    vectors /= max(vectors.max(), -vectors.min(), np.float32(1e-30))
    # Gram-Schmidt on the inner products alone, longest remainder first.
    overlaps = product(vectors.T, vectors, threads).astype(np.float64)
    remainders, mixes = np.eye(len(overlaps)), np.zeros_like(overlaps)
    negligible = 1e-5 * overlaps.max()
    for column in range(len(overlaps)):
        longest = overlaps.diagonal().argmax()
        if not overlaps[longest, longest] > negligible:
            break
        length = np.sqrt(overlaps[longest, longest])
        mixes[column] = remainders[longest] / length
        along = overlaps[longest] / length
        remainders -= along[:, None] * mixes[column]
        overlaps -= along[:, None] * along

    def mix(start: int, stop: int) -> None:
        vectors[start:stop] = product(vectors[start:stop], mixes.T)

    parallel_for(mix, np.arange(len(vectors) + 1) * len(overlaps), _GRAIN / 2, threads)
    return vectors


def power_iteration(
    apply: Callable[[np.ndarray], np.ndarray], vectors: np.ndarray, steps: int, threads: int
) -> np.ndarray:
    """Orthonormal columns that span about the leading eigenvectors of a symmetric matrix.

    `apply` multiplies by that matrix, and `vectors` are random.
    """
    for _ in range(steps):
        vectors = orthonormal(apply(vectors), threads)
    return vectors


def leading_axes(
    apply: Callable[[np.ndarray], np.ndarray],
    shape: tuple[int, int],
    steps: int,
    seed: int,
    threads: int,
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """A basis of this shape by `power_iteration`, and the eigenvalues and eigenvectors in it."""
    noise = np.random.default_rng(seed).random(shape, np.float32) - np.float32(0.5)
    basis = power_iteration(apply, noise, steps, threads)
    return basis, *eigen(basis, apply(basis), threads)


def unit_rows(array: np.ndarray, out: np.ndarray | None = None) -> np.ndarray:
    """Dense rows at unit length. Rows of zeros stay so."""
    lengths = np.sqrt(np.einsum("ij,ij->i", array, array))[:, None]
    return np.divide(array, np.where(lengths > 0, lengths, 1), out)


def unit_sparse_rows(rows: Rows) -> Rows:
    """Sparse rows at unit length."""
    lengths = np.sqrt(squared_lengths(rows, np.ones(rows.width, np.float32)))
    return scaled(rows, safe_divide(1, lengths))


def top_per_row(rows: Rows, most: int, threads: int = 1) -> Rows:
    """Each row's `most` largest positive values, largest first. Earlier entries win ties."""
    best = np.zeros((rows.height, most), np.float32)
    columns = np.zeros(best.shape, np.int32)
    parallel_for(
        lambda *span: core.top_per_row(rows, columns, best, *span), rows.indptr, _GRAIN, threads
    )
    kept = best > 0
    return Rows(offsets(kept.sum(axis=1)), columns[kept], best[kept], rows.width)


def scaled(
    rows: Rows, by_row: np.ndarray | None = None, by_column: np.ndarray | None = None
) -> Rows:
    """The rows with their values multiplied by a factor for each row, or column, or both."""
    values = rows.data
    if by_row is not None:
        values = values * np.repeat(by_row.astype(np.float32), rows.lengths)
    if by_column is not None:
        values = values * by_column.astype(np.float32, copy=False).take(rows.indices)
    return rows._replace(values=values)


def safe_divide(numerator: np.ndarray | float, denominator: np.ndarray) -> np.ndarray:
    """The quotient, with 0 where the denominator is not positive."""
    quotient = np.zeros(np.broadcast(numerator, denominator).shape)
    return np.divide(numerator, denominator, quotient, where=denominator > 0)


def inverse_frequencies(frequencies: np.ndarray, documents: float) -> np.ndarray:
    """The idf of each term. It stays positive even for a term that every document holds."""
    rarity = (documents + 1.0) / (np.minimum(frequencies, documents).astype(np.float64) + 0.5)
    return np.log(rarity).astype(np.float32)
