from typing import Any

import numpy as np

from kcm.kernels.rows import Rows

_Array = np.ndarray

def aligned_rows(rows: int, length: int, dtype: Any = ...) -> _Array: ...
def squared_lengths(
    rows: Rows, squared_weights: _Array, out: _Array, start: int, stop: int
) -> None: ...
def count_columns(rows: Rows, start: int, stop: int) -> _Array: ...
def transpose(
    rows: Rows, cursors: _Array, indices: _Array, values: _Array | None, start: int, stop: int
) -> None: ...
def accumulate(
    carried: Rows,
    columns: Rows,
    winners: _Array,
    inverse_norms: _Array,
    lengths: _Array,
    neurons: _Array,
    totals: _Array,
    start: int,
    stop: int,
) -> int: ...
def neuron_squares(
    sums: Rows, terms: _Array, squared_weights: _Array, neighbourhood: Any, start: int, stop: int
) -> _Array: ...
def stamped_squares(
    sums: Rows, terms: _Array, squared_weights: _Array, neighbourhood: Any, start: int, stop: int
) -> _Array: ...
def neighbour_gaps(codebook: Any, steps: _Array, start: int, stop: int) -> _Array: ...
def spread_rows(
    sums: Rows, terms: _Array, squared_weights: _Array, dense: _Array, start: int, stop: int
) -> None: ...
def column_maxima(
    sums: Rows, terms: _Array, squared_weights: _Array, start: int, stop: int
) -> _Array: ...
def spread_bytes(
    sums: Rows,
    terms: _Array,
    squared_weights: _Array,
    per_step: _Array,
    coarse: _Array,
    fine: _Array | None,
    start: int,
    stop: int,
) -> None: ...
def project(
    rows: Rows,
    by_row: _Array | None,
    by_column: _Array | None,
    dense: _Array,
    out: _Array,
    start: int,
    stop: int,
) -> None: ...
def multiply(left: _Array, right: _Array, out: _Array, start: int, stop: int) -> None: ...
def nearest(
    points: _Array, weights: _Array, biases: _Array, winners: _Array, start: int, stop: int
) -> None: ...
def nearest_exactly(
    rows: _Array, codebook: Any, excluded: _Array | None
) -> tuple[_Array, _Array]: ...
def all_squares(rows: _Array, by_column: _Array) -> _Array: ...
def add_rows(
    rows: _Array, winners: _Array, weights: _Array, sums: _Array, masses: _Array
) -> None: ...
def average_linkage(rows: Rows, columns: Rows, threshold: float) -> _Array: ...
def diagonalise(matrix: _Array) -> _Array: ...
def search(
    rows: Rows,
    codebook: Any,
    table: Any,
    dense: _Array | None,
    by_group: _Array | None,
    previous: _Array | None,
    left_out: _Array | None,
    inverse_norms: _Array | None,
    tie_tolerance: float,
    winners: _Array,
    best: _Array,
    every: _Array | None,
    start: int,
    stop: int,
) -> None: ...

class OnlineMap:
    def __init__(self, weights: _Array, grid: Any, cosine: bool) -> None: ...
    def learn(self, rows: Rows, order: _Array, rates: _Array, sigmas: _Array) -> None: ...
    def settle(self) -> None: ...

def label(
    sums: Rows,
    trained: Any,
    factors: _Array,
    aggregated: Any,
    scales: _Array,
    shares: _Array | None,
    priors: _Array,
    most: int,
    start: int,
    stop: int,
) -> tuple[_Array, _Array, _Array]: ...
def threshold(scores: Rows, squares: _Array, level: float, by_norm: bool) -> _Array: ...
def top_per_row(rows: Rows, columns: _Array, best: _Array, start: int, stop: int) -> None: ...
def non_negative_least_squares(
    gram: np.ndarray, products: np.ndarray, steps: int
) -> np.ndarray: ...
