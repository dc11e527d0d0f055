"""What every model that can be saved shares: its parameters as JSON, `save`, and loading."""

import os
from abc import ABC, abstractmethod
from collections.abc import Mapping
from typing import IO, Any, ClassVar, Self

import numpy as np

from kcm.base.estimator import Estimator
from kcm.errors import BusyError, InputError
from kcm.storage import container
from kcm.storage.container import Arrays, Container, Upgrade
from kcm.storage.files import PathLike, replacing

# Word lists are stored with the tokenizer, and the threads and the encoder are not stored.
_NOT_STORED = ("user_dict", "stop_words", "n_jobs", "encoder")


def _to_json(value: Any) -> Any:
    """A parameter as JSON, or None if it is an object."""
    if isinstance(value, np.generic | np.ndarray):
        value = value.tolist()
    if isinstance(value, tuple | list | range | set):
        return [_to_json(item) for item in value]
    if isinstance(value, Mapping):  # JSON's own keys could only be strings
        return {"pairs": [_to_json(pair) for pair in value.items()]}
    return value if isinstance(value, str | int | float) else None


def _from_json(stored: Any) -> Any:
    if isinstance(stored, dict):
        return dict(stored["pairs"])
    return tuple(stored) if isinstance(stored, list) else stored


def _comparable(value: Any) -> Any:
    """A copy of a parameter that a later change to the original does not reach."""
    if isinstance(value, set | frozenset):
        return frozenset(value)
    if isinstance(value, os.PathLike):
        return os.fspath(value)
    plain = _to_json(value)
    return type(value) if plain is None else plain


class Saved(Estimator, ABC):
    """An estimator that is stored in kcm's container."""

    _KIND: ClassVar[str]
    _UPGRADES: ClassVar[Mapping[int, Upgrade]] = {}
    # Parameters that may change after `fit`, because they are read where they are used.
    _ADJUSTABLE: ClassVar[tuple[str, ...]] = ("n_jobs",)

    # The file that this model came from or last went to, and its stamp then.
    _file: tuple[str, int] | None = None

    @abstractmethod
    def _contents(self) -> tuple[dict[str, Any], Arrays]:
        """The JSON and the arrays to store."""

    @abstractmethod
    def _restore(self, file: Container, *, segmenter: Any) -> None:
        """Become the fitted model in a file of today's format."""

    def _remember_params(self) -> None:
        """Note the parameters that the fitted model really has."""
        self._fitted_params = {
            name: _comparable(value) for name, value in self.get_params().items()
        }

    def _changed_params(self) -> list[str]:
        fitted = getattr(self, "_fitted_params", {})
        return [name for name in fitted if _comparable(getattr(self, name)) != fitted[name]]

    def _check_params_unchanged(self, *, also_adjustable: tuple[str, ...] = ()) -> None:
        for name in self._changed_params():
            if name not in self._ADJUSTABLE + also_adjustable:
                raise InputError(
                    f"{name} was changed after the model was fitted, and cannot apply to it: "
                    "set it back, or fit again"
                )

    @classmethod
    def from_container(cls, file: Container, *, segmenter: Any, n_jobs: int | None) -> Self:
        """The model in an open file of any released format. `kcm.load` takes a path instead."""
        file.upgrade(cls._UPGRADES)
        params = {name: _from_json(value) for name, value in file.meta["params"].items()}
        model = cls(**params | {"n_jobs": n_jobs})
        model._restore(file, segmenter=segmenter)
        model._remember_params()
        model._file = os.path.realpath(file.name), file.stamp
        return model

    def _write(self, stream: IO[bytes]) -> int:
        meta, arrays = self._contents()
        params = {k: _to_json(v) for k, v in self.get_params().items() if k not in _NOT_STORED}
        return container.write(stream, self._KIND, {"params": params} | meta, arrays)

    def save(self, target: PathLike | IO[bytes]) -> None:
        """Write the model as one file, which `kcm.load` opens.

        Args:
            target: A path, whose file is replaced atomically, or a binary stream.

        Raises:
            BusyError: Another run has replaced the file since this model was loaded from it, so
                saving would lose that run's work.
            InputError: A parameter was changed after `fit`, so the file would misreport it.
        """
        self._check_params_unchanged()
        if not isinstance(target, str | os.PathLike):
            self._write(target)
            return
        path = os.path.realpath(target)
        with replacing(target) as stream:
            origin, known = self._file or (None, None)
            if origin == path and container.stamp_of(path) not in (known, None):
                raise BusyError(
                    f"{os.fspath(target)} was replaced after this model was loaded from it: "
                    "load it again and repeat the update"
                )
            stamp = self._write(stream)
        self._file = path, stamp
