"""How much terms keep each other's company: the NPMI of their pairs."""

from typing import NamedTuple

import numpy as np

from kcm.linalg import product, ratio
from kcm.rows import Rows
from kcm.som.sums import Sums
from kcm.text.keys import NO_KEYS, KeySet, number

# So many of a pair's documents may be one thread or one author, and are not counted.
_DISCOUNT = 3
_MIXER = np.uint64(0x9E3779B97F4A7C15)


class Pairs(NamedTuple):
    """NPMI as the build measured it on documents, for the terms that might name a topic."""

    keys: np.ndarray = NO_KEYS
    values: np.ndarray = np.empty(0, np.float32)


def _npmi(joint: np.ndarray, alone: np.ndarray) -> np.ndarray:
    joint, alone = np.clip(joint, 1e-12, 0.99), np.maximum(alone, 1e-12)
    return np.clip(np.log(joint / alone / alone[:, None]) / -np.log(joint), -1, 1).astype(
        np.float32
    )


def _on_documents(columns: Rows) -> np.ndarray:
    held = np.zeros((columns.height, -(-columns.width // 64) * 64), bool)
    held[columns.owners, columns.indices] = True
    bits = np.packbits(held, axis=1).view(np.uint64)
    counts = np.bitwise_count(bits[:, None] & bits).sum(axis=2, dtype=np.int64)
    joint = np.maximum(counts - min(_DISCOUNT, columns.width / 1000), 1e-3)
    return _npmi(joint / columns.width, np.maximum(columns.lengths, 1) / columns.width)


def _on_neurons(counts: Rows, masses: np.ndarray) -> np.ndarray:
    """An estimate, as if each neuron's documents drew their words independently."""
    shares = counts.to_dense().T * ratio(1, masses)[:, None]
    alone = np.einsum("nt,n->t", shares, masses) / masses.sum()
    return _npmi(product(counts, shares) / masses.sum(), alone)


class Company:
    """Measures pairs on a build's documents. Later it recalls those, and estimates any others.

    `columns` lists each term's documents in a sample.
    """

    def __init__(
        self, sums: Sums, term_keys: np.ndarray, known: Pairs, columns: Rows | None = None
    ) -> None:
        self._sums, self._term_keys, self._columns = sums, term_keys, columns
        self._parts, self._known = [known], KeySet(known.keys)

    def __call__(self, terms: np.ndarray) -> np.ndarray:
        if len(terms) < 2:
            return np.zeros((len(terms), len(terms)))
        mixed, upper = self._term_keys[terms] * _MIXER, np.triu_indices(len(terms), 1)
        keys = mixed[upper[0]] ^ mixed[upper[1]]
        if self._columns is not None:
            values = _on_documents(self._columns.take(terms))[upper]
            self._parts.append(Pairs(keys, values))
        else:
            values = _on_neurons(self._sums.totals.take(terms), self._sums.masses)[upper]
            found = self._known.find(keys)
            values[found >= 0] = self._parts[0].values[found[found >= 0]]
        npmi = np.zeros((len(terms), len(terms)))
        npmi[upper] = values
        return npmi + npmi.T

    @property
    def pairs(self) -> Pairs:
        keys, values = map(np.concatenate, zip(*self._parts, strict=True))
        firsts = number(keys)[1]
        return Pairs(keys[firsts], values[firsts])
