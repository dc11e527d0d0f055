"""Copies of a text, reprints with small edits, and different texts on one template."""

from functools import partial
from typing import NamedTuple

import numpy as np

from kcm.kernels.keys import KeyCounter, KeySet, combine, factorize, occurrences
from kcm.kernels.rows import Rows
from kcm.parallel.chunks import Chunks
from kcm.text import _terms
from kcm.text.tokens import Tokens

SIGNATURE_BYTES = 48
BANDS = SIGNATURE_BYTES // 8
# The share of a signature, and so of two documents' word pairs, that makes one a reprint. Lower
# catches heavier edits, but also more texts that merely share a template.
REPRINT_AGREEMENT = 0.78
# Two versions under one id are taken for one text, edited, from this share on. Unrelated texts
# agree in almost nothing, so it can be low.
EDIT_AGREEMENT = 0.25
# A shorter document has too few word pairs to tell an edit from a different text.
SHORTEST_REPRINT = 12

# The near copies of one text fill a template if some words recur in a part of them only: in at
# least so many, and in at most this share. Looser bounds take more reprints for templates.
VARIABLE_DOCUMENTS, VARIABLE_SHARE = 3, 0.8
# So many texts with the same variable words are trained on. More give a template more of the map.
TEXTS_PER_VARIANT = 10

NO_ORIGINAL = np.iinfo(np.int64).max


def signatures(tokens: Tokens) -> np.ndarray:
    """A MinHash signature for each document. A short one's is a hash that only a copy matches."""
    keys = tokens.keys.take(tokens.words)
    result = _terms.min_hashes(keys, tokens.indptr)
    short = tokens.lengths < SHORTEST_REPRINT
    if short.any():
        digests = _terms.hash_runs(keys, tokens.indptr)
        result.view(np.uint64)[short] = digests[short, None]
    return result


def is_short(signatures: np.ndarray) -> np.ndarray:
    """A mask of the signatures that only a copy matches."""
    bands = signatures.view(np.uint64)
    return bands[:, 0] == bands[:, 1]


def agree(
    left: np.ndarray, right: np.ndarray, share: float | np.ndarray = REPRINT_AGREEMENT
) -> np.ndarray:
    """Whether signatures, row by row, are those of one text."""
    return np.count_nonzero(left == right, axis=-1) >= share * SIGNATURE_BYTES


def originals_in_band(signatures: np.ndarray, band: int) -> np.ndarray:
    """For each signature, the first with the same eight bytes in a band, if the two agree."""
    numbers, firsts = factorize(signatures.view(np.uint64)[:, band])
    originals = firsts[numbers]
    repeated = originals != np.arange(len(signatures))
    repeated[repeated] = agree(signatures[repeated], signatures[originals[repeated]])
    return np.where(repeated, originals, NO_ORIGINAL)


def originals_among(new: np.ndarray, known: np.ndarray) -> np.ndarray:
    """For each `new` signature, the position of a `known` one that it repeats, or NO_ORIGINAL."""
    originals = np.full(len(new), NO_ORIGINAL)
    for band in range(BANDS if len(new) and len(known) else 0):
        # Probing a small table with the many old keys is far cheaper than the reverse.
        table = KeySet(new.view(np.uint64)[:, band])
        partner = np.full(len(table) + 1, -1)
        partner[table.find(known.view(np.uint64)[:, band])] = np.arange(len(known))
        partners = partner[table.find(new.view(np.uint64)[:, band])]
        paired = np.flatnonzero(partners >= 0)
        paired = paired[agree(new[paired], known[partners[paired]])]
        originals[paired] = np.minimum(originals[paired], partners[paired])
    return originals


def find_originals(new: np.ndarray, known: np.ndarray) -> np.ndarray:
    """For each `new` signature, a number for the known or earlier one that it repeats, if any."""
    originals = originals_among(new, known)
    originals[originals != NO_ORIGINAL] -= len(known)
    for band in range(BANDS):
        originals = np.minimum(originals, originals_in_band(new, band))
    return originals


class NearCopies(NamedTuple):
    """A chunk, with what each of its documents repeats."""

    tokens: Tokens
    originals: np.ndarray  # int64, as `find_originals` gives them
    positions: np.ndarray  # int64: a number for each document that is unique in the corpus

    def words(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """For each distinct word of each near copy: the copy, its original, and a key of both
        the word and the original."""
        copies = np.flatnonzero(self.originals != NO_ORIGINAL)
        words = Rows(self.tokens.indptr, self.tokens.words, None, 0).take(copies)
        owners = copies.take(words.owners)
        keys = self.tokens.keys.take(words.indices)
        firsts = factorize(combine(owners.astype(np.uint64), keys))[1]
        originals = self.originals[owners[firsts]].view(np.uint64)
        return owners[firsts], originals, combine(originals, keys[firsts])


def _count_words(chunk: NearCopies) -> KeyCounter:
    """How many near copies each original has, and how many of them hold each word."""
    originals = chunk.originals[chunk.originals != NO_ORIGINAL].view(np.uint64)
    return KeyCounter(np.concatenate([originals, chunk.words()[2]]))


class Templated(NamedTuple):
    """Near copies that are not reprints, but other fillings of a template."""

    documents: int
    # A row for each that is trained on: a key of its variable words, one of its text, its position.
    chosen: np.ndarray = np.empty((0, 3), np.uint64)

    @classmethod
    def of(cls, recurring: KeySet, counts: np.ndarray, chunk: NearCopies) -> "Templated":
        owners, originals, keys = chunk.words()
        holders = recurring.values(counts, keys)
        variable = (holders > 0) & (holders <= VARIABLE_SHARE * recurring.values(counts, originals))
        variants, texts = np.zeros((2, len(chunk.originals)), np.uint64)
        np.add.at(variants, owners[variable], keys[variable])
        np.add.at(texts, owners, keys)
        rows = np.stack([variants, texts, chunk.positions.view(np.uint64)], axis=1)[variants > 0]
        return cls(len(rows), rows)

    def merge(self, other: "Templated") -> "Templated":
        return Templated(
            self.documents + other.documents, np.concatenate([self.chosen, other.chosen])
        )

    def compacted(self) -> "Templated":
        rows = self.chosen[factorize(self.chosen[:, 1])[1]]
        return self._replace(chosen=rows[occurrences(rows[:, 0]) < TEXTS_PER_VARIANT])

    @property
    def positions(self) -> np.ndarray:
        return self.chosen[:, 2].astype(np.int64)

    @property
    def left_out(self) -> int:
        return self.documents - len(self.chosen)


def find_templated(corpus: Chunks[NearCopies]) -> Templated:
    """Tell a template's fillings from reprints.

    A reprint's edits are its own. A template's variable words, such as the role in a job advert,
    recur.
    """
    recurring = partial(KeyCounter.at_least, least=VARIABLE_DOCUMENTS)
    keys, counts = corpus.aggregate(_count_words, KeyCounter.merge, recurring)
    if not len(keys):
        return Templated(0)
    of_chunk = partial(Templated.of, KeySet(keys), counts)
    return corpus.aggregate(of_chunk, Templated.merge, Templated.compacted, Templated.compacted)
