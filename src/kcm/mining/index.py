"""The search index: for each document its id, title, place and most telling terms."""

from collections.abc import Sequence
from functools import partial
from typing import NamedTuple

import numpy as np
import xxhash

from kcm.kernels import core
from kcm.kernels.linalg import safe_divide, scaled, squared_lengths, top_per_row
from kcm.kernels.rows import Rows, offsets
from kcm.kernels.strings import Strings
from kcm.parallel.threads import parallel_for

TERMS_A_DOCUMENT = 64
TITLE_CHARACTERS = 200
# An entry is term << 8 | weight.
MOST_TERMS = 2**24


def id_key(identifier: str) -> int:
    return xxhash.xxh3_64_intdigest(identifier.encode("utf-8", "backslashreplace"))


class Cards(NamedTuple):
    """What is shown of each document."""

    ids: Strings
    titles: Strings
    urls: Strings


class Index(NamedTuple):
    cards: Cards
    id_keys: np.ndarray  # uint64
    names: np.ndarray  # uint64: as in the ledger
    neurons: np.ndarray  # int32
    fits: np.ndarray  # float32
    days: np.ndarray  # int32
    indptr: np.ndarray  # int64
    entries: np.ndarray  # uint32

    @property
    def size(self) -> int:
        return len(self.neurons)

    @classmethod
    def join(cls, parts: Sequence["Index"]) -> "Index":
        cards = Cards(
            *(Strings.join(column) for column in zip(*(p.cards for p in parts), strict=True))
        )
        id_keys, names, neurons, fits, days, _, entries = (
            np.concatenate(column) for column in zip(*(part[1:] for part in parts), strict=True)
        )
        indptr = offsets(np.concatenate([np.diff(part.indptr) for part in parts]))
        return cls(cards, id_keys, names, neurons, fits, days, indptr, entries)

    def positions(self, identifier: object) -> np.ndarray:
        return np.flatnonzero(self.id_keys == id_key(str(identifier)))

    def _rows(self) -> Rows:
        return Rows(self.indptr, self.entries, None, MOST_TERMS)

    def keep(self, mask: np.ndarray) -> "Index":
        if mask.all():
            return self
        rows = self._rows().take(mask)
        columns = (self.id_keys, self.names, self.neurons, self.fits, self.days)
        cards = Cards(*(strings.take(mask) for strings in self.cards))
        return Index._make(
            [cards, *(column[mask] for column in columns), rows.indptr, rows.indices]
        )

    def renumbered(self, numbers: np.ndarray) -> "Index":
        """The index over a vocabulary that has lost terms, which are numbered -1."""
        terms = numbers.astype(np.int32).take(self.entries >> 8)
        rows = self._rows()._replace(indices=terms.view(np.uint32) << 8 | self.entries & 255)
        rows = rows.where(terms >= 0)
        return self._replace(indptr=rows.indptr, entries=rows.indices)

    def terms(self, document: int, width: int) -> Rows:
        """One document's stored terms, as a query."""
        entries = self.entries[self.indptr[document] : self.indptr[document + 1]]
        terms = np.minimum(entries >> 8, width - 1).astype(np.int32)
        return Rows(offsets([len(terms)]), terms, (entries & 255).astype(np.float32) / 255, width)

    def gist(self, document: int, spellings: Strings) -> list[str]:
        """A document's most telling terms, which stand in for a title that it lacks."""
        return spellings.get(self.terms(document, spellings.size).indices[:6])

    def cosines(self, query: Rows, documents: np.ndarray, threads: int = 1) -> np.ndarray:
        """Some documents' cosines with a unit-length query."""
        dense = np.zeros(query.width, np.float32)
        dense[query.indices] = query.data / 255
        scores = np.empty(len(documents), np.float32)
        scan = partial(core.scan_index, self.indptr, self.entries, dense, documents, scores)
        parallel_for(scan, np.arange(len(documents) + 1), 60_000, threads)
        return scores

    def by_neuron(self, neurons: int) -> Rows:
        """The documents on each neuron, best fit first."""
        placed = np.flatnonzero(self.neurons >= 0)
        placed = placed[np.lexsort((-self.fits[placed], self.neurons[placed]))]
        bounds = offsets(np.bincount(self.neurons[placed], minlength=neurons))
        return Rows(bounds, placed, None, self.size)


def tf_idf(counts: Rows, idf: np.ndarray, most: int | None = None) -> Rows:
    """Rows of sublinear tf-idf at unit length, each cut to its `most` heaviest terms."""
    weighted = counts._replace(values=(1 + np.log(counts.data)) * idf.take(counts.indices))
    weighted = weighted if most is None else top_per_row(weighted, most)
    return scaled(weighted, safe_divide(1, np.sqrt(squared_lengths(weighted, np.ones_like(idf)))))


def top_terms(counts: Rows, idf: np.ndarray) -> Rows:
    return tf_idf(counts, idf, TERMS_A_DOCUMENT)


def packed(terms: Rows) -> np.ndarray:
    return terms.indices.astype(np.uint32) << 8 | np.ceil(terms.data * 254.9).astype(np.uint32)
