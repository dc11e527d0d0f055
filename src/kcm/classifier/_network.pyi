import numpy as np

from kcm.kernels.rows import Rows

_Array = np.ndarray

class Pass:
    def __init__(self, weights: _Array, neurons: int, rows: Rows) -> None: ...
    def activate(self, sums: _Array, hidden: _Array | None, start: int, stop: int) -> None: ...
    def gradient(self, order: _Array, labels: Rows, weights: _Array, gradient: _Array) -> float: ...
    def adam(
        self,
        order: _Array,
        labels: Rows,
        weights: _Array,
        state: _Array,
        batch: int,
        rate: float,
        decay: float,
        dropout: float,
        damping: float,
    ) -> None: ...
