"""How a row is compared with a neuron."""

from typing import NamedTuple

import numpy as np

from kcm.linalg import inverse_frequencies

NAMES = ("idf-cosine", "cosine", "euclidean")


class Metric(NamedTuple):
    cosine: bool
    weights: np.ndarray  # float32: each column's idf, or 1

    @classmethod
    def named(cls, name: str, frequencies: np.ndarray, documents: float) -> "Metric":
        if name == "idf-cosine":
            return cls(True, inverse_frequencies(frequencies, documents))
        return cls(name == "cosine", np.ones(len(frequencies), np.float32))

    @property
    def gains(self) -> np.ndarray:
        """A weight counts once for the row and once for the neuron."""
        return self.weights * self.weights

    def pulls(self, squares: np.ndarray) -> np.ndarray:
        """What each row weighs in the sums: under a cosine, whatever makes it a unit vector."""
        if not self.cosine:
            return np.ones(len(squares), np.float32)
        return np.divide(1, np.sqrt(squares), np.zeros_like(squares), where=squares > 0)
