"""`kcm.load`: open a saved map or classifier."""

import os
from importlib import import_module
from typing import Any

from kcm import storage
from kcm.files import PathLike
from kcm.saving import parameter

_KINDS = {
    "map": ("kcm.model", "KeywordClusterMap"),
    "pattern classifier": ("kcm.classifier.estimator", "PatternClassifier"),
    "text classifier": ("kcm.classifier.text", "TextClassifier"),
}


def load(path: PathLike, *, segmenter: Any = None, n_jobs: int | None = None) -> Any:
    """The `KeywordClusterMap`, `PatternClassifier` or `TextClassifier` in a file.

    Args:
        segmenter: The `jieba.Tokenizer` that the model was built with, if it was a user's own.
        n_jobs: Threads for the loaded model.
    """
    with storage.opened(path) as file:
        module, name = _KINDS[file.kind]
        kind = getattr(import_module(module), name)
        params = {name: parameter(value) for name, value in file.meta["params"].items()}
        model = kind(**params, n_jobs=n_jobs)
        model._read(file, segmenter)
    model._file = os.path.realpath(path), file.stamp
    return model
