"""How a row is compared with a neuron."""

from typing import NamedTuple

import numpy as np

from kcm.kernels.linalg import inverse_frequencies

NAMES = ("idf-cosine", "cosine", "euclidean")


class Metric(NamedTuple):
    cosine: bool
    term_weights: np.ndarray  # float32: each column's idf, or 1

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
