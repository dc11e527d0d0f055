"""Class labels: checked, merged, weighed and reported on."""

import sys
import warnings
from collections import Counter
from collections.abc import Mapping
from typing import Any
from unicodedata import normalize

import numpy as np

from kcm.corpus.fields import plain
from kcm.errors import InputError


def checked_labels(y: Any, count: int, merge: Mapping[Any, Any] | None) -> np.ndarray:
    """The wording of these errors is what scikit-learn's checks look for."""
    if y is None:
        raise InputError("the classifier requires y to be passed, but the target y is None")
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


def _listed(olds: Any) -> list[Any]:
    return list(olds) if isinstance(olds, list | tuple | set) else [olds]


def check_merge(merge: Any, y: Any) -> None:
    if merge is None:
        return
    if not isinstance(merge, Mapping):
        raise InputError(
            'merge must map each new class to its old ones, as {"SI": ["LSI", "NLSI"]}'
        )
    present = set(np.asarray(y).ravel().tolist())
    if absent := [old for olds in merge.values() for old in _listed(olds) if old not in present]:
        raise InputError(f"cannot merge {absent[0]!r}: the classes are {sorted(present, key=str)}")


def row_weights(labels: np.ndarray, classes: np.ndarray, class_weight: Any) -> np.ndarray:
    """Each row's weight, with a mean of 1."""
    if class_weight is None:
        return np.ones(len(labels), np.float32)
    if isinstance(class_weight, Mapping) and set(class_weight) <= set(classes.tolist()):
        weights = np.array([class_weight.get(name, 1) for name in classes.tolist()], float)
    elif isinstance(class_weight, str) and class_weight == "balanced":
        weights = 1 / np.bincount(labels)
    else:
        raise InputError(
            f'class_weight must be "balanced" or map some of {classes.tolist()} to weights'
        )
    if not (np.isfinite(weights).all() and weights.min() >= 0 < weights.max()):
        raise InputError("class weights must be finite and not negative")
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
    right, actual, said = confusion.diagonal(), confusion.sum(axis=1), confusion.sum(axis=0)
    found = verdicts(outputs)
    return {
        "accuracy": float(right.sum() / max(len(truth), 1)),
        "classes": names,
        "confusion": confusion.tolist(),
        "recall": (right / np.maximum(actual, 1)).tolist(),
        "precision": (right / np.maximum(said, 1)).tolist(),
        "none_positive": int((found == "none").sum()),
        "several_positive": int((found == "several").sum()),
    }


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
