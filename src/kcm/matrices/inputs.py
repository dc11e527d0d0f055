"""What `kcm.SOM` reads from a matrix before it trains: weights, repeats, the metric and scales."""

import logging
from typing import Any

import numpy as np

from kcm.errors import InputError

logger = logging.getLogger("kcm")

# Up to so many rows are put in a fixed order, with equal ones merged. On so few, the order and the
# repeats would otherwise decide the first layout.
FEW_ROWS = 500
# A column drowns the others once its spread is this many times that of all of them together.
DROWNING = 10
_SAMPLE_VALUES = 100_000


def checked_weights(sample_weight: Any, count: int) -> np.ndarray:
    if sample_weight is None:
        return np.ones(count)
    weights = np.array(sample_weight, np.float64)
    if weights.shape != (count,):
        raise InputError(f"sample_weight must have one number for each of the {count:,} rows")
    if not ((weights >= 0) & (weights <= 1e15)).all():
        raise InputError("sample_weight must lie between 0 and 1e15")
    if not weights.any():
        raise InputError("sample_weight is zero for every row")
    return weights


def training_rows(X: Any, weights: np.ndarray) -> tuple[Any, np.ndarray]:
    """The rows that have any weight, and their weights."""
    if not weights.all():
        X, weights = X[weights > 0], weights[weights > 0]
    if X.shape[0] > FEW_ROWS:
        return X, weights
    if hasattr(X, "tocsr"):
        spans = map(slice, X.indptr[:-1], X.indptr[1:])
        rows = [(X.indices[span], X.data[span]) for span in spans]
    else:
        rows = [(np.arange(X.shape[1]), row) for row in X]
    keys = [
        np.append(at[x != 0].astype(float), x[x != 0].astype(float)).tobytes() for at, x in rows
    ]
    _, firsts, numbers = np.unique(np.array(keys, object), return_index=True, return_inverse=True)
    return X[firsts], np.bincount(numbers, weights)


def is_binary(X: Any, low: float, high: float) -> bool:
    """Whether a matrix, whose stored values lie between these, holds only zeros and ones."""
    values = X.data if hasattr(X, "tocsr") else X
    if (low, high) not in ((1, 1), (0, 1)):
        return False
    all_ones = low == 1 == values.min(initial=1)
    return all_ones or np.count_nonzero(values) == np.count_nonzero(values == 1)


def as_dense(X: Any) -> np.ndarray:
    return X.toarray() if hasattr(X, "tocsr") else X


def sorted_sample(X: Any, most: int) -> tuple[np.ndarray, np.ndarray]:
    """Each column of some evenly spaced rows, sorted with NaN last, and its count of values."""
    step = -(-X.shape[0] // most)
    ordered = np.sort(as_dense(X[::step]).astype(np.float64), axis=0)
    return ordered, np.count_nonzero(~np.isnan(ordered), axis=0)


def warn_of_scales(X: Any, names: list[str | int] | None) -> None:
    """Warn if one or a few columns decide nearly every distance."""
    if hasattr(X, "tocsr") or X.shape[1] < 2 or len(X) < 20:
        return
    ordered, counts = sorted_sample(X, max(_SAMPLE_VALUES // X.shape[1], 100))
    columns, tails = np.arange(X.shape[1]), counts // 20
    spreads = np.nan_to_num(ordered[counts - 1 - tails, columns] - ordered[tails, columns])
    order = np.argsort(-spreads, kind="stable")[: np.count_nonzero(spreads)]
    rest = np.hypot.accumulate(spreads[order][::-1])[::-1]
    few = len(order) // 2
    found = np.flatnonzero(rest[:1] > DROWNING * rest[1 : few + 1])
    if len(found) and spreads[order[0]] > DROWNING * spreads[order[few]]:
        listed = ", ".join(
            repr(names[at]) if names else f"column {at}"
            for at in order[: found[0] + 1][:5].tolist()
        )
        logger.warning(
            "the scale of %s drowns the other columns, which will hardly shape the map: "
            "standardize them all, as scikit-learn's StandardScaler does",
            listed,
        )
