"""Keyword cluster maps: topics, keywords and search from a self-organizing map of text."""

from importlib import import_module

__version__ = "0.2.0"

TYPE_CHECKING = False  # importing `typing` would double the time that `import kcm` takes
if TYPE_CHECKING:
    from os import PathLike
    from typing import Any

    from kcm import spark
    from kcm.classifier.estimator import PatternClassifier
    from kcm.classifier.text import TextClassifier
    from kcm.corpus.document import Document
    from kcm.corpus.reader import read
    from kcm.errors import KcmError
    from kcm.matrices.estimator import SOM
    from kcm.model import KeywordClusterMap

_HOMES = {
    "SOM": "matrices.estimator",
    "Document": "corpus.document",
    "KcmError": "errors",
    "KeywordClusterMap": "model",
    "PatternClassifier": "classifier.estimator",
    "TextClassifier": "classifier.text",
    "read": "corpus.reader",
}
__all__ = [
    "SOM",
    "Document",
    "KcmError",
    "KeywordClusterMap",
    "PatternClassifier",
    "TextClassifier",
    "load",
    "read",
    "spark",
]


_KINDS = {
    "map": "KeywordClusterMap",
    "som": "SOM",
    "pattern classifier": "PatternClassifier",
    "text classifier": "TextClassifier",
}


def load(
    path: "str | PathLike[str]", *, segmenter: object = None, n_jobs: int | None = None
) -> "Any":
    """Open a saved map or classifier.

    Args:
        path: A file that `save` or the command wrote, in this release or an earlier one.
        segmenter: The `jieba.Tokenizer` that the model was built with, if it was your own.
        n_jobs: Threads for the loaded model. By default, every core that the process may use.

    Returns:
        A `KeywordClusterMap`, a `SOM`, a `PatternClassifier` or a `TextClassifier`.
    """
    from kcm.storage import container

    with container.opened(path) as file:
        model_class: Any = __getattr__(_KINDS[file.kind])
        return model_class.from_container(file, segmenter=segmenter, n_jobs=n_jobs)


def __getattr__(name: str) -> object:
    if name == "spark":
        return import_module("kcm.spark")
    if name not in _HOMES:
        raise AttributeError(f"module 'kcm' has no attribute {name!r}")
    return getattr(import_module(f"kcm.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return [*__all__, "__version__"]
