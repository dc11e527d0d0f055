"""scikit-learn's conventions, without needing scikit-learn."""

import inspect
import sys
from collections import Counter
from collections.abc import Sequence
from typing import Any, Self

import numpy as np

from kcm.errors import InputError, NotFittedError


def not_fitted(estimator: object) -> NotFittedError:
    """The error for use before `fit`. scikit-learn's own `NotFittedError` catches it too."""
    return _not_fitted(f"this {type(estimator).__name__} is not fitted yet: call fit first")


def _not_fitted(message: str) -> NotFittedError:
    if not (theirs := sys.modules.get("sklearn.exceptions")):
        return NotFittedError(message)
    # Pickle cannot find a class that is made here, so the error is made again where it arrives.
    members = {"__reduce__": lambda error: (_not_fitted, error.args)}
    return type("NotFittedError", (NotFittedError, theirs.NotFittedError), members)(message)


class Estimator:
    """Parameters are the constructor's arguments, stored as given and checked in `fit`."""

    @classmethod
    def _defaults(cls) -> dict[str, Any]:
        return {name: p.default for name, p in inspect.signature(cls).parameters.items()}

    def get_params(self, deep: bool = True) -> dict[str, Any]:
        """Read the constructor's arguments.

        Args:
            deep: Ignored. It is there for scikit-learn.

        Returns:
            A dict of their values by name.
        """
        return {name: getattr(self, name) for name in self._defaults()}

    def set_params(self, **params: Any) -> Self:
        """Change the constructor's arguments, for the next `fit`.

        Args:
            params: New values, by name.

        Returns:
            The model itself.
        """
        if unknown := params.keys() - self._defaults().keys():
            raise InputError(f"Invalid parameter {min(unknown)!r} for {type(self).__name__}")
        vars(self).update(params)
        return self

    def __repr__(self) -> str:
        shown = (
            f"{name}={text if len(text) < 60 else '...'}"
            for name, default in self._defaults().items()
            if (text := repr(getattr(self, name))) != repr(default)
        )
        return f"{type(self).__name__}({', '.join(shown)})"

    def get_metadata_routing(self) -> Any:
        """Tell scikit-learn which arguments of a pipeline's call are for this step.

        Returns:
            A request for `score`'s sample weights, if it takes any.
        """
        from sklearn.utils.metadata_routing import MetadataRequest

        request = MetadataRequest(owner=type(self).__name__)
        if hasattr(self, "score"):
            takes = "sample_weight" in inspect.signature(self.score).parameters
            request.score.add_request(param="sample_weight", alias=True if takes else None)
        return request

    def __sklearn_tags__(self) -> Any:
        from sklearn.utils import Tags, TargetTags

        return Tags(estimator_type=None, target_tags=TargetTags(required=False))


def all_named(labels: Sequence[str | int] | None) -> bool:
    """Whether column labels are what scikit-learn calls feature names."""
    return bool(labels) and all(isinstance(label, str) for label in labels or ())


def column_labels(X: Any) -> list[str | int] | None:
    """A frame's column labels, which may be numbers too."""
    labels = [
        int(c) if isinstance(c, int | np.integer) else str(c) for c in getattr(X, "columns", ())
    ]
    return labels or None


def in_order(X: Any, wanted: Any) -> Any:
    """A frame with these columns. One that was only numbered cannot be matched with a named one."""
    labels = column_labels(X)
    if not labels or not wanted or labels == wanted:
        return X
    if not {type(label) for label in labels} & {type(label) for label in wanted}:
        return X
    counts = Counter(labels)
    if wrong := [label for label in wanted if counts[label] != 1]:
        raise InputError(
            f"the column {wrong[0]!r} is {'repeated' if counts[wrong[0]] else 'missing'}"
        )
    own = dict(zip(labels, X.columns, strict=True))
    return X[[own[label] for label in wanted]]


def _as_floats(X: Any, labels: list[str | int] | None) -> Any:
    if not labels:
        return X.astype(np.float64)
    floats = np.empty(X.shape)
    for column, label in enumerate(labels):
        try:
            floats[:, column] = X[:, column]
        except (TypeError, ValueError):
            raise InputError(f"the column {label!r} is not numeric: drop or encode it") from None
    return floats


def checked_matrix(X: Any, estimator: Any, *, fitting: bool) -> Any:
    """A 2-D NumPy array or a canonical CSR matrix, with the columns seen in `fit`.

    A frame's are matched by name.

    The wording of these errors is what scikit-learn's checks look for.
    """
    if not fitting:
        X = in_order(X, getattr(estimator, "_columns", None))
    given = X
    sparse = hasattr(X, "tocsr")
    if not sparse:
        X = np.asarray(X)
        if X.dtype == object and hasattr(given, "isna"):  # pandas's own missing value is no float
            X = np.where(given.isna(), np.nan, X)
    if X.dtype.kind == "c":
        raise InputError("Complex data not supported")
    if X.ndim != 2:
        raise InputError(
            f"Expected a 2D array, got {X.ndim}D. Reshape your data to one row a sample"
        )
    for size, unit in zip(X.shape, ("sample", "feature"), strict=True):
        if not size and (fitting or unit == "feature"):
            raise InputError(
                f"Found array with 0 {unit}(s) (shape={X.shape}) while a minimum of 1 is required."
            )
    if not fitting and X.shape[1] != estimator.n_features_in_:
        raise InputError(
            f"X has {X.shape[1]} features, but {type(estimator).__name__} is expecting "
            f"{estimator.n_features_in_} features as input"
        )
    if X.dtype.kind not in "fiub":
        X = _as_floats(X, column_labels(given))
    return _canonical(X) if sparse else X


def _canonical(matrix: Any) -> Any:
    if matrix.format != "csr":
        if hasattr(matrix, "check_format"):
            matrix.check_format(full_check=True)
        matrix = matrix.tocsr()
    indptr, indices = matrix.indptr, matrix.indices
    unsigned = indices.view(f"u{indices.itemsize}")
    if (
        len(indptr) != matrix.shape[0] + 1
        or indptr[0] != 0
        or not indptr[-1] <= min(len(indices), len(matrix.data))
        or (indptr[1:] < indptr[:-1]).any()
        or unsigned.max(initial=0) >= min(matrix.shape[1], 2**31)
    ):
        raise InputError("the sparse matrix is malformed: an index lies outside it")
    if not matrix.has_canonical_format or indptr[-1] != len(indices):
        matrix = matrix.copy()
        matrix.sum_duplicates()
    return matrix


def value_range(X: Any, limit: float = np.inf, *, missing: bool = False) -> tuple[float, float]:
    """The least and greatest stored value.

    Infinity is refused, and NaN unless it may be `missing`.
    """
    values = X.data if hasattr(X, "tocsr") else X
    least, greatest = (np.fmin, np.fmax) if missing else (np.minimum, np.maximum)
    low, high = (
        float(each.reduce(values, None)) if values.size else 1.0 for each in (least, greatest)
    )
    if missing and np.isnan(low):
        return 0.0, 0.0
    if not np.isfinite([low, high]).all():
        raise InputError(f"the input contains {'' if missing else 'NaN or '}infinity")
    if max(-low, high) > limit:
        raise InputError(f"the input holds a value beyond {limit:g}: scale it down")
    return low, high
