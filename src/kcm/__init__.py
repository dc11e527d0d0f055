"""Keyword cluster maps: topics, keywords and search from a self-organizing map of text."""

from importlib import import_module

__version__ = "0.1.0"

TYPE_CHECKING = False  # importing `typing` would double the time that `import kcm` takes
if TYPE_CHECKING:
    from kcm import spark
    from kcm.classifier.estimator import PatternClassifier
    from kcm.classifier.text import TextClassifier
    from kcm.corpus.document import Document
    from kcm.corpus.reader import read
    from kcm.errors import KcmError
    from kcm.loading import load
    from kcm.model import KeywordClusterMap
    from kcm.som.estimator import SOM

_HOMES = {
    "SOM": "som.estimator",
    "Document": "corpus.document",
    "KcmError": "errors",
    "KeywordClusterMap": "model",
    "PatternClassifier": "classifier.estimator",
    "TextClassifier": "classifier.text",
    "load": "loading",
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


def __getattr__(name: str) -> object:
    if name == "spark":
        return import_module("kcm.spark")
    if name not in _HOMES:
        raise AttributeError(f"module 'kcm' has no attribute {name!r}")
    return getattr(import_module(f"kcm.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return [*__all__, "__version__"]
