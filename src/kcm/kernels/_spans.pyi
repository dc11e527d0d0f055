import numpy as np

_Array = np.ndarray

def copy_spans(
    source: _Array, starts: _Array, indptr: _Array, item_bytes: int, out: _Array
) -> None: ...
