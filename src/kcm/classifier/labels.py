"""Class labels: checked, merged, weighed and reported on."""

import sys
import warnings
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from itertools import chain
from typing import Any, NamedTuple
from unicodedata import normalize

import numpy as np

from kcm.corpus.fields import plain
from kcm.errors import InputError
from kcm.kernels.linalg import column_counts, safe_divide, scaled, top_per_row
from kcm.kernels.rows import Rows, offsets


class Several(NamedTuple):
    """How a classifier was given its labels, where a row could have several."""

    at_least_one: bool  # whether every row had one, so that every prediction should
    as_matrix: bool


def checked_labels(y: Any, count: int, merge: Mapping[Any, Any] | None) -> np.ndarray:
    """The wording of these errors is what scikit-learn's checks look for."""
    if y is None:
        raise InputError("the classifier requires y to be passed, but the target y is None")
    if label_lists(y) is not None:
        raise InputError("y has several labels a row, and this classifier was trained on one")
    y = np.asarray(y)
    if y.ndim == 2 and y.shape[1] == 1:
        category = getattr(
            sys.modules.get("sklearn.exceptions"), "DataConversionWarning", UserWarning
        )
        warnings.warn(
            "A column-vector y was passed when a 1d array was expected", category, stacklevel=3
        )
        y = y[:, 0]
    if y.shape != (count,):
        raise InputError(
            f"y should be a 1d array with a label for each of {count} rows, not {y.shape}"
        )
    if y.dtype.kind == "O":
        if not (
            all(isinstance(v, str) for v in y) or all(isinstance(v, int | np.integer) for v in y)
        ):
            raise InputError("Unknown label type: labels must all be strings, or all whole numbers")
        y = np.array(y.tolist())
    if y.dtype.kind == "f" and not (np.isfinite(y).all() and (y == np.round(y)).all()):
        raise InputError("Unknown label type: y holds continuous values, NaN or infinity")
    renames = {old: new for new, olds in (merge or {}).items() for old in _listed(olds)}
    return np.array([renames.get(label, label) for label in y.tolist()]) if renames else y


def _is_list(label: Any) -> bool:
    return isinstance(label, list | tuple | set | frozenset | np.ndarray)


def label_lists(y: Any) -> list[list[Any]] | None:
    """Each row's classes, if `y` has a list for any row or is a matrix of 0 and 1.

    Otherwise None.
    """
    if is_indicator(y):
        return [
            np.flatnonzero(row).tolist()
            for row in (y.toarray() if hasattr(y, "toarray") else np.asarray(y))
        ]
    if not isinstance(y, Iterable) or len(getattr(y, "shape", ())) > 1:
        return None
    rows = y.to_list() if hasattr(y, "to_list") else y.to_pylist() if hasattr(y, "to_pylist") else y
    if not any(map(_is_list, rows)) or all(_is_list(row) and len(row) == 1 for row in rows):
        return None
    return [list(row) if _is_list(row) else [] if row is None else [row] for row in rows]


def is_indicator(y: Any) -> bool:
    """Whether `y` is a matrix with a column for each class."""
    if len(getattr(y, "shape", ())) != 2 or y.shape[1] < 2:
        return False
    return bool(np.isin(y.tocsr().data if hasattr(y, "tocsr") else np.asarray(y), (0, 1)).all())


def label_rows(
    lists: list[list[Any]], count: int, merge: Mapping[Any, Any] | None, known: Sequence[Any] = ()
) -> tuple[np.ndarray, Rows]:
    """The classes, with the `known` ones first, and each row's numbers among them."""
    if len(lists) != count:
        raise InputError(f"y should have the labels of each of {count} rows, not of {len(lists)}")
    flat = np.fromiter(chain.from_iterable(lists), object)
    given = checked_labels(flat, len(flat), merge).tolist()
    classes = [*known, *sorted(set(given) - set(known))]
    numbers = {name: number for number, name in enumerate(classes)}
    labels = iter(given)
    rows = [sorted({numbers[next(labels)] for _ in own}) for own in lists]
    indices = np.fromiter(chain.from_iterable(rows), np.int32)
    return np.array(classes), Rows(offsets(list(map(len, rows))), indices, None, len(classes))


def as_lists(y: Any) -> list[list[Any]]:
    """Each row's classes, even if none has more than one."""
    lists = label_lists(y)
    return [list(row) if _is_list(row) else [row] for row in y] if lists is None else lists


def targets(
    y: Any, count: int, merge: Mapping[Any, Any] | None
) -> tuple[np.ndarray, Rows, Several | None]:
    """The classes, each row's numbers among them, and whether it may have several."""
    if (lists := label_lists(y)) is None:
        classes, numbers = np.unique(checked_labels(y, count, merge), return_inverse=True)
        return (
            classes,
            Rows(np.arange(count + 1), numbers.astype(np.int32), None, len(classes)),
            None,
        )
    as_matrix = is_indicator(y)
    classes, rows = label_rows(lists, count, merge, range(y.shape[1] if as_matrix else 0))
    return classes, rows, Several(at_least_one=bool(rows.lengths.all()), as_matrix=as_matrix)


def rarest(labels: Rows) -> np.ndarray:
    """Each row's rarest class, or one more than the last where it has none."""
    if (labels.lengths == 1).all():
        return labels.indices
    best = top_per_row(scaled(labels, by_column=safe_divide(1, column_counts(labels))), 1)
    result = np.full(labels.height, labels.width)
    result[best.owners] = best.indices
    return result


def chosen(outputs: np.ndarray, *, at_least_one: bool) -> np.ndarray:
    """A mask of the classes that rows are given, where they may have several."""
    said = outputs > 0
    said[np.arange(len(said)), outputs.argmax(axis=1)] |= at_least_one
    return said


def actual_and_said(
    truth: Rows, outputs: np.ndarray, *, at_least_one: bool
) -> tuple[np.ndarray, np.ndarray]:
    """Masks of rows by classes, which include any that only the truth has."""
    said = chosen(outputs, at_least_one=at_least_one)
    return truth.to_dense() > 0, np.pad(said, ((0, 0), (0, truth.width - outputs.shape[1])))


def report_of_several(
    truth: Rows, outputs: np.ndarray, classes: np.ndarray, *, at_least_one: bool
) -> dict[str, Any]:
    """Like `report`, with F1 in place of the confusion matrix. Accuracy is that of whole sets."""
    actual, said = actual_and_said(truth, outputs, at_least_one=at_least_one)
    right = (actual & said).sum(axis=0)
    both = actual.sum(axis=0) + said.sum(axis=0)
    return {
        "accuracy": float((actual == said).all(axis=1).sum() / max(truth.height, 1)),
        "micro_f1": float(2 * right.sum() / max(both.sum(), 1)),
        "macro_f1": float(safe_divide(2 * right, both).sum() / max(np.count_nonzero(both), 1)),
        "rows": truth.height,
        "classes": classes.tolist(),
        "support": actual.sum(axis=0).tolist(),
    } | _rates(right, actual.sum(axis=0), said.sum(axis=0), outputs)


def _rates(
    right: np.ndarray, actual: np.ndarray, said: np.ndarray, outputs: np.ndarray
) -> dict[str, Any]:
    found = verdicts(outputs)
    return {
        "recall": (right / np.maximum(actual, 1)).tolist(),
        "precision": (right / np.maximum(said, 1)).tolist(),
        "none_positive": int((found == "none").sum()),
        "several_positive": int((found == "several").sum()),
    }


def _listed(olds: Any) -> list[Any]:
    return list(olds) if isinstance(olds, list | tuple | set) else [olds]


def check_merge(merge: Any, y: Any) -> None:
    if merge is None:
        return
    if not isinstance(merge, Mapping):
        raise InputError(
            'merge must map each new class to its old ones, as {"SI": ["LSI", "NLSI"]}'
        )
    present = set(chain.from_iterable(label_lists(y) or [np.asarray(y).ravel().tolist()]))
    if absent := [old for olds in merge.values() for old in _listed(olds) if old not in present]:
        raise InputError(f"cannot merge {absent[0]!r}: the classes are {sorted(present, key=str)}")


def row_weights(labels: np.ndarray, classes: np.ndarray, class_weight: Any) -> np.ndarray:
    """Each row's weight, with a mean of 1, given its `rarest` class."""
    if class_weight is None:
        return np.ones(len(labels), np.float32)
    if isinstance(class_weight, Mapping) and set(class_weight) <= set(classes.tolist()):
        weights = np.array([class_weight.get(name, 1) for name in classes.tolist()], float)
    elif isinstance(class_weight, str) and class_weight == "balanced":
        weights = safe_divide(1, np.bincount(labels, minlength=len(classes)))
    else:
        raise InputError(
            f'class_weight must be "balanced" or map some of {classes.tolist()} to weights'
        )
    if not (np.isfinite(weights).all() and weights.min() >= 0 < weights.max()):
        raise InputError("class weights must be finite and not negative")
    weights = np.pad(
        weights, (0, labels.max() + 1 - min(len(weights), labels.max() + 1)), constant_values=1
    )
    return (weights[labels] / weights[labels].mean()).astype(np.float32)


def verdicts(outputs: np.ndarray) -> np.ndarray:
    """Whether no output, one or several are positive."""
    return np.array(["none", "one", "several"])[np.minimum((outputs > 0).sum(axis=1), 2)]


def report(truth: np.ndarray, outputs: np.ndarray, classes: np.ndarray) -> dict[str, Any]:
    """Accuracy, the confusion matrix (a row a true class) and each class's rates."""
    names = [*classes.tolist(), *sorted(set(truth.tolist()) - set(classes.tolist()))]
    numbers = {name: number for number, name in enumerate(names)}
    confusion = np.zeros((len(names), len(names)), int)
    np.add.at(confusion, ([numbers[label] for label in truth.tolist()], outputs.argmax(axis=1)), 1)
    right = confusion.diagonal()
    actual = confusion.sum(axis=1)
    said = confusion.sum(axis=0)
    return {
        "accuracy": float(right.sum() / max(len(truth), 1)),
        "classes": names,
        "confusion": confusion.tolist(),
    } | _rates(right, actual, said, outputs)


def one_spelling(labels: list[str]) -> list[str]:
    """Labels that differ only in width, accents' encoding or case take their commonest spelling.

    Very short ones keep their case, since "a" and "A" may well be two classes.
    """
    spelling: dict[str, str] = {}
    same = {
        label: plain(label) if len(label) > 2 else normalize("NFKC", label) for label in set(labels)
    }
    for label, _ in Counter(labels).most_common():
        spelling.setdefault(same[label], label)
    return [spelling[same[label]] for label in labels]


def respelled(labels: list[Any]) -> list[Any]:
    """`one_spelling` for each row's label or list of labels, if they are all strings."""
    flat = [label for row in labels for label in (row if _is_list(row) else [row])]
    if not all(isinstance(label, str) for label in flat):
        return labels
    spelled = iter(one_spelling(flat))
    return [[next(spelled) for _ in row] if _is_list(row) else next(spelled) for row in labels]
