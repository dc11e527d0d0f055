"""How a row is compared with a neuron."""

from typing import NamedTuple

import numpy as np

from kcm.kernels.linalg import inverse_frequencies

NAMES = ("idf-cosine", "cosine", "euclidean")
# A row's dense vector is so many numbers from the term vectors, and then any embedding. Each part
# has unit length, and is stored in bytes at this scale.
TERM_DIMENSIONS, DENSE_SCALE = 64, np.float32(127)


def dense_parts(dense: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    return dense[:, :TERM_DIMENSIONS], dense[:, TERM_DIMENSIONS:]


class Blend(NamedTuple):
    """What the cosines of the dense parts count for, beside a cosine of 1 between the words."""

    term_vectors: float  # for a row of one term
    length_power: float  # it falls with this power of the row's terms
    embedding: float

    def weighted(self, dense: np.ndarray, lengths: np.ndarray) -> np.ndarray:
        """Stored dense vectors, of rows with so many terms, as floats with these weights."""
        weighted = dense / DENSE_SCALE
        by_terms, by_embedding = dense_parts(weighted)
        shrunk = np.maximum(lengths, 1.0) ** -self.length_power
        by_terms *= (self.term_vectors * shrunk).astype(np.float32)[:, None]
        by_embedding *= np.float32(self.embedding)
        return weighted


class Metric(NamedTuple):
    cosine: bool
    term_weights: np.ndarray  # float32: each column's idf, or 1
    blend: Blend | None = None  # for rows that have dense vectors too

    @classmethod
    def named(cls, name: str, frequencies: np.ndarray, documents: float) -> "Metric":
        if name == "idf-cosine":
            return cls(cosine=True, term_weights=inverse_frequencies(frequencies, documents))
        return cls(cosine=name == "cosine", term_weights=np.ones(len(frequencies), np.float32))

    @property
    def squared_weights(self) -> np.ndarray:
        """A term weight multiplies both the row and the neuron, so scores use its square."""
        return self.term_weights * self.term_weights

    def inverse_norms(self, squares: np.ndarray) -> np.ndarray:
        """What rows with these squared norms are multiplied by in the sums.

        Under a cosine it gives them unit length. Under the Euclidean metric it is 1.
        """
        if not self.cosine:
            return np.ones(len(squares), np.float32)
        return np.divide(1, np.sqrt(squares), np.zeros_like(squares), where=squares > 0)
