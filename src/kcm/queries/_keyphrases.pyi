import numpy as np

def best_runs(
    keys: np.ndarray,
    indptr: np.ndarray,
    values: np.ndarray,
    by_length: np.ndarray,
    unrepeated: float,
    nested: float,
    longest: int,
    most_tokens: int,
    most: int,
) -> tuple[np.ndarray, np.ndarray, np.ndarray]: ...
