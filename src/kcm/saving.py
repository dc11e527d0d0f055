"""What every saved model shares: its parameters as JSON, and a guard against lost updates."""

import os
from abc import ABC, abstractmethod
from collections.abc import Mapping
from typing import IO, Any

import numpy as np

from kcm import storage
from kcm.errors import BusyError
from kcm.estimator import Estimator
from kcm.files import PathLike, replacing


def _plain(value: Any) -> Any:
    """A parameter as JSON, or None if it is an object. Word lists are stored with the tokenizer."""
    if isinstance(value, np.generic | np.ndarray):
        value = value.tolist()
    if isinstance(value, tuple | list | range | set):
        return [_plain(item) for item in value]
    if isinstance(value, Mapping):  # JSON's own keys could only be strings
        return {"pairs": [_plain(pair) for pair in value.items()]}
    return value if isinstance(value, str | int | float) else None


def parameter(stored: Any) -> Any:
    if isinstance(stored, dict):
        return dict(stored["pairs"])
    return tuple(stored) if isinstance(stored, list) else stored


class Saved(Estimator, ABC):
    # The file that this model came from or last went to, and its stamp then.
    _file: tuple[str, int] | None = None

    @abstractmethod
    def _write(self, stream: IO[bytes], params: dict[str, Any]) -> int: ...

    def _stored_params(self) -> dict[str, Any]:
        lists = ("user_dict", "stop_words")
        return {k: _plain(v) for k, v in self.get_params().items() if k not in (*lists, "n_jobs")}

    def save(self, target: PathLike | IO[bytes]) -> None:
        """Write one file, atomically.

        If another run has replaced the file since this model was loaded from it, saving would
        lose that run's work, so `BusyError` is raised instead.
        """
        if not isinstance(target, str | os.PathLike):
            self._write(target, self._stored_params())
            return
        path = os.path.realpath(target)
        with replacing(target) as stream:
            if (
                self._file
                and self._file[0] == path
                and storage.stamp_of(path) not in (self._file[1], None)
            ):
                raise BusyError(
                    f"{os.fspath(target)} was replaced after this model was loaded from it: "
                    "load it again and repeat the update"
                )
            stamp = self._write(stream, self._stored_params())
        self._file = path, stamp
