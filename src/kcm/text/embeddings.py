"""Users' own embeddings: those that the records carry, or else those of an encoder."""

import logging
from typing import Any

import numpy as np
import orjson

from kcm.corpus.document import Document, Documents
from kcm.corpus.fields import is_missing
from kcm.errors import InputError
from kcm.kernels.linalg import unit_rows

logger = logging.getLogger("kcm")

MAX_DIMENSIONS = 8192


def _is_given(value: Any) -> bool:
    return not (is_missing(value) or (isinstance(value, str) and not value.strip()))


def _text(document: Document) -> str:
    text = document.text if isinstance(document.text, str) else " ".join(document.text)
    return f"{document.title} {text}" if document.title else text


def _place(document: Document) -> str:
    return document.origin or f"document {document.id}"


def _vector(value: Any, document: Document) -> np.ndarray:
    try:
        vector = np.asarray(orjson.loads(value) if isinstance(value, str) else value, np.float64)
    except (TypeError, ValueError):
        vector = np.empty(0)
    where = _place(document)
    if vector.ndim != 1 or not 0 < len(vector) <= MAX_DIMENSIONS:
        raise InputError(f"{where}: its embedding is not a list of 1 to {MAX_DIMENSIONS:,} numbers")
    if not np.isfinite(vector).all():
        raise InputError(f"{where}: its embedding holds NaN, null or infinity")
    return vector


class Embedder:
    """Gives the embeddings of one chunk of documents after another.

    Args:
        encoder: A callable, or an object with `encode`, from a list of texts to their vectors.
        dimensions: What a fitted map takes, which is 0 if it has no embeddings. In a build it is
            None, and the first documents decide.
    """

    def __init__(self, encoder: Any, dimensions: int | None) -> None:
        self.encode = getattr(encoder, "encode", encoder)
        self.dimensions = dimensions
        self._building, self._warned = dimensions is None, False
        if encoder is not None and (isinstance(encoder, str) or not callable(self.encode)):
            raise InputError(
                "encoder must be a callable or have `encode`, as a loaded SentenceTransformer does"
            )
        if encoder is not None and dimensions == 0:
            raise InputError("this map was built without embeddings: fit it again with the encoder")

    def __call__(self, documents: Documents) -> np.ndarray | None:
        """A row of unit length for each document, or None if the map has no embeddings."""
        given = {n: v for n, v in enumerate(documents.embedding) if v is not None and _is_given(v)}
        if self.dimensions == 0 and not (given and self._building):
            if given and not self._warned:
                logger.warning("the map was built without embeddings, so those given are not used")
                self._warned = True
            return None
        # An empty or unreadable record is never placed, so it needs none.
        contents = enumerate(zip(documents.title, documents.text, documents.error, strict=True))
        lacking = [
            n
            for n, (title, text, error) in contents
            if (title or len(text)) and not error and n not in given
        ]
        if self.encode and lacking:
            made = self.encode([_text(documents[n]) for n in lacking])
            if len(made) != len(lacking):
                raise InputError(
                    f"the encoder gave {len(made):,} vectors for {len(lacking):,} texts"
                )
            given = given | dict(zip(lacking, made, strict=True))
            lacking = []
        vectors = {n: _vector(value, documents[n]) for n, value in given.items()}
        if self.dimensions is None and (vectors or lacking):
            self.dimensions = len(next(iter(vectors.values()), ()))
        return self._stacked(documents, vectors, lacking)

    def _stacked(
        self, documents: Documents, vectors: dict[int, np.ndarray], lacking: list[int]
    ) -> np.ndarray | None:
        if self.dimensions and lacking:
            document = documents[lacking[0]]
            raise InputError(
                f"{_place(document)} has no embedding, and this map "
                "matches by them: give each record one, or set the model's encoder"
            )
        rows = np.zeros((len(documents), self.dimensions or 0))
        for number, vector in vectors.items():
            if len(vector) != self.dimensions:
                document = documents[number]
                raise InputError(
                    f"{_place(document)}: its embedding has {len(vector):,} "
                    f"numbers, and the earlier ones have {self.dimensions or 'none'}"
                )
            rows[number] = vector / (abs(vector).max() or 1)
        return unit_rows(rows).astype(np.float32) if self.dimensions else None
