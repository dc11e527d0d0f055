"""How much terms occur together: the normalized pointwise mutual information (NPMI) of pairs."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from kcm.kernels.keys import NO_KEYS, KeySet, factorize
from kcm.kernels.linalg import column_counts, product, safe_divide
from kcm.kernels.rows import Rows
from kcm.som.sums import Sums

# So many of a pair's documents are not counted, since they may be one thread or one author. More
# would also hide pairs that are rare but real.
PAIR_DISCOUNT = 3
_MIXER = np.uint64(0x9E3779B97F4A7C15)


class Pairs(NamedTuple):
    """NPMI as the build measured it on documents, for the terms that might name a topic."""

    keys: np.ndarray = NO_KEYS
    values: np.ndarray = np.empty(0, np.float32)

    def without(self, term_keys: np.ndarray, gone: np.ndarray) -> "Pairs":
        """Without the pairs that have any of the terms under a mask."""
        mixed = term_keys * _MIXER
        partners, kept = KeySet(mixed), np.ones(len(self.keys), bool)
        for key in mixed[gone]:
            kept &= ~partners.has(self.keys ^ key)
        return Pairs(self.keys[kept], self.values[kept])


def _npmi(joint: np.ndarray, alone: np.ndarray) -> np.ndarray:
    joint = np.clip(joint, 1e-12, 0.99)
    alone = np.maximum(alone, 1e-12)
    return np.clip(np.log(joint / alone / alone[:, None]) / -np.log(joint), -1, 1).astype(
        np.float32
    )


def _on_documents(columns: Rows) -> np.ndarray:
    """The diagonal means nothing, since only documents with two of the terms are counted."""
    shared = columns.with_columns(column_counts(columns) > 1)
    held = np.zeros((columns.height, -(-shared.width // 64) * 64), bool)
    held[shared.owners, shared.indices] = True
    bits = np.packbits(held, axis=1).view(np.uint64)
    counts = np.bitwise_count(bits[:, None] & bits).sum(axis=2, dtype=np.int64)
    joint = np.maximum(counts - min(PAIR_DISCOUNT, columns.width / 1000), 1e-3)
    return _npmi(joint / columns.width, np.maximum(columns.lengths, 1) / columns.width)


def _on_neurons(counts: Rows, masses: np.ndarray) -> np.ndarray:
    """An estimate, as if each neuron's documents drew their words independently."""
    shares = counts.to_dense().T * safe_divide(1, masses)[:, None]
    alone = np.einsum("nt,n->t", shares, masses) / masses.sum()
    return _npmi(product(counts, shares) / masses.sum(), alone)


class Cooccurrence:
    """Gives the NPMI of every pair among some terms.

    A build measures it on a sample of documents. Later, without a sample, measured pairs are looked
    up and the others are estimated from the neurons.

    Args:
        known: Pairs that were measured earlier.
        columns: The sample, as a row of documents for each term.
    """

    def __init__(
        self, sums: Sums, term_keys: np.ndarray, known: Pairs, columns: Rows | None = None
    ) -> None:
        self._sums, self._term_keys, self._columns = sums, term_keys, columns
        self._parts, self._known = [known], KeySet(known.keys)

    def __call__(self, terms: np.ndarray) -> np.ndarray:
        if len(terms) < 2:
            return np.zeros((len(terms), len(terms)))
        mixed = self._term_keys[terms] * _MIXER
        upper = np.triu_indices(len(terms), 1)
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
        firsts = factorize(keys)[1]
        return Pairs(keys[firsts], values[firsts])


def coherences(keywords: Rows, npmi_of: Callable[[np.ndarray], np.ndarray]) -> np.ndarray:
    """The mean NPMI of the pairs in each row of terms."""
    totals = [npmi_of(keywords.row(number)[0]).sum() for number in range(keywords.height)]
    return safe_divide(np.array(totals), keywords.lengths * (keywords.lengths - 1))
