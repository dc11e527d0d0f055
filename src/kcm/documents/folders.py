"""Files keep the paths that they have under a folder which the map has read before."""

from collections.abc import Iterable
from dataclasses import replace
from pathlib import Path

from kcm.corpus.document import Documents
from kcm.kernels.keys import string_key

MOST_FOLDERS = 1000


def _way(below: Path) -> str:
    return "".join(f"{part}/" for part in below.parts).encode(errors="backslashreplace").decode()


class Folders:
    """The folders that a map has read, known by hashes of their names.

    Paths are not stored, since a site may move and a path may be private.
    """

    def __init__(self, known: Iterable[int]) -> None:
        self._earlier = tuple(known)
        self._roots: dict[str, tuple[str, str]] = {}

    def _root(self, folder: str) -> tuple[str, str]:
        """The name of the nearest known folder at or above one, and the way down from it."""
        if folder not in self._roots:
            path = Path(folder)
            root = next(
                (p for p in (path, *path.parents) if string_key(p.name) in self._earlier), path
            )
            self._roots[folder] = root.name, _way(path.relative_to(root))
        return self._roots[folder]

    def id_of(self, folder: str, name: str) -> str:
        return self._root(folder)[1] + name

    def rooted(self, documents: Documents) -> Documents:
        """The documents under their lasting ids, with just names for their folders."""
        if not any(folders := documents.folder):
            return documents
        places = zip(folders, documents.id, strict=True)
        return replace(
            documents,
            id=[self.id_of(folder, str(id)) if folder else id for folder, id in places],
            folder=[folder and self._root(folder)[0] for folder in folders],
        )

    @property
    def known(self) -> tuple[int, ...]:
        met = (string_key(name) for name, _ in self._roots.values() if name)
        return tuple(dict.fromkeys([*self._earlier, *met]))[:MOST_FOLDERS]
