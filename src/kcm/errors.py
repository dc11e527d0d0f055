"""The errors that a user can cause and mend."""

import importlib
from types import ModuleType


class KcmError(Exception):
    """Base of every error that kcm raises on purpose."""


class InputError(KcmError, ValueError):
    """Documents, a matrix or an option cannot be used as given."""


class CutShortError(InputError):
    """A stream broke off, so an unknown number of its records are missing."""


class MapFileError(KcmError, ValueError):
    """A saved map or classifier is damaged, foreign or from a newer release."""


class SegmenterNeededError(MapFileError):
    """A file was built with a user's own tokenizer, which it cannot hold."""


class NotFittedError(KcmError, ValueError, AttributeError):
    """A model was asked for results before `fit`."""


class TooLargeError(KcmError, MemoryError):
    """A request cannot fit in this machine's memory."""


class BusyError(KcmError, OSError):
    """Another run is writing the same map, or has replaced it."""


class MissingExtraError(KcmError, ImportError):
    """An optional dependency is not installed."""


def require(module: str, requirement: str, purpose: str) -> ModuleType:
    """Import an optional dependency, or say how to install it."""
    try:
        return importlib.import_module(module)
    except ImportError as error:
        raise MissingExtraError(
            f"{purpose} needs {requirement}: run `python -m pip install {requirement}`"
        ) from error
