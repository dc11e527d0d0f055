import numpy as np

from kcm.kernels.rows import Rows

def average_linkage(rows: Rows, columns: Rows, threshold: float) -> np.ndarray: ...
