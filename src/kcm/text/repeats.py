"""Text that repeats: copies of an article, reprints with small edits, and boilerplate."""

from functools import partial
from typing import NamedTuple

import numpy as np

from kcm.kernels.keys import KeyCounter, KeySet, factorize, top_k
from kcm.parallel.chunks import Chunks
from kcm.text import _terms
from kcm.text.tokens import IN_TITLE, OPENS, Tokens

SIGNATURE_BYTES = 48
BANDS = SIGNATURE_BYTES // 8
# The share of a signature, and so of two documents' word pairs, that makes one a reprint. Lower
# catches heavier edits, but also different texts on one template.
REPRINT_AGREEMENT = 0.78
# A shorter document has too few word pairs to tell an edit from a different text.
SHORTEST_REPRINT = 12

# Boilerplate is a sentence or line of at least so many tokens. Shorter ones recur by chance.
SHORTEST_BOILERPLATE = 3
# It stands in one document in so many, within these bounds. Fewer would catch smaller sites'
# footers, and quotations too.
DOCUMENTS_PER_BOILERPLATE, BOILERPLATE_DOCUMENTS = 2000, (5, 50)
# Tokens of its own that a document needs before its repeated passages count as boilerplate.
OWN_TEXT = 5
MOST_BOILERPLATE = 100_000


class TrainingTokens(NamedTuple):
    """Tokens, and which of their documents count in training."""

    tokens: Tokens
    train_mask: np.ndarray  # bool
    sample_weight: np.ndarray | None = None  # float32: what a half-life leaves of each


def signatures(tokens: Tokens) -> np.ndarray:
    """A MinHash signature a document. A short one's is its digest, which only a copy matches."""
    keys = tokens.keys.take(tokens.words)
    result = _terms.min_hashes(keys, tokens.indptr)
    short = tokens.lengths < SHORTEST_REPRINT
    if short.any():
        digests = _terms.hash_runs(keys, tokens.indptr)
        result.view(np.uint64)[short] = digests[short, None]
    return result


def agree(left: np.ndarray, right: np.ndarray) -> np.ndarray:
    """Whether signatures, row by row, are those of one article."""
    return np.count_nonzero(left == right, axis=-1) >= REPRINT_AGREEMENT * SIGNATURE_BYTES


def repeated_in_band(signatures: np.ndarray, band: int) -> np.ndarray:
    """Which signatures agree with the first one that has the same eight bytes in a band."""
    numbers, firsts = factorize(signatures.view(np.uint64)[:, band])
    repeated = firsts[numbers] != np.arange(len(signatures))
    repeated[repeated] = agree(signatures[repeated], signatures[firsts[numbers[repeated]]])
    return repeated


def reprints(new: np.ndarray, known: np.ndarray) -> np.ndarray:
    """Which `new` signatures repeat a `known` or an earlier one."""
    repeated = np.zeros(len(new), bool)
    for band in range(BANDS):
        repeated |= repeated_in_band(new, band)
        # Probing tonight's small table with the old keys is far cheaper than the reverse.
        tonight = KeySet(new.view(np.uint64)[:, band])
        partner = np.full(len(tonight) + 1, -1)
        partner[tonight.find(known.view(np.uint64)[:, band])] = np.arange(len(known))
        numbers = tonight.find(new.view(np.uint64)[:, band])
        paired = np.flatnonzero(partner[numbers] >= 0)
        repeated[paired] |= agree(new[paired], known[partner[numbers[paired]]])
    return repeated


class _Passages(NamedTuple):
    """The sentences and lines of a chunk."""

    keys: np.ndarray
    lengths: np.ndarray
    owners: np.ndarray
    eligible: np.ndarray

    @classmethod
    def of(cls, tokens: Tokens) -> "_Passages":
        starts = np.flatnonzero((tokens.flags & OPENS) > 0)
        bounds = np.append(starts, len(tokens.words))
        lengths = np.diff(bounds)
        return cls(
            _terms.hash_runs(tokens.keys.take(tokens.words), bounds),
            lengths,
            np.repeat(np.arange(tokens.documents), np.diff(np.searchsorted(starts, tokens.indptr))),
            (lengths >= SHORTEST_BOILERPLATE) & (tokens.flags[starts] & IN_TITLE == 0),
        )

    def counter(self, which: np.ndarray) -> KeyCounter:
        """In how many documents each passage under a mask stands."""
        keys = self.keys[which]
        return KeyCounter(keys[factorize(keys + self.owners[which].astype(np.uint64))[1]])

    def beside_own_text(self, repeated: np.ndarray) -> np.ndarray:
        own = np.bincount(self.owners, np.where(repeated, 0, self.lengths))
        return repeated & (own[self.owners] >= OWN_TEXT)


def _count_passages(chunk: TrainingTokens) -> KeyCounter:
    passages = _Passages.of(chunk.tokens)
    return passages.counter(passages.eligible & chunk.train_mask[passages.owners])


def _count_incidental(common: KeySet, chunk: TrainingTokens) -> KeyCounter:
    passages = _Passages.of(chunk.tokens)
    incidental = passages.beside_own_text(common.has(passages.keys) & passages.eligible)
    return passages.counter(incidental & chunk.train_mask[passages.owners])


def find_boilerplate(corpus: Chunks[TrainingTokens], documents: int) -> np.ndarray:
    """Keys of the passages that many documents carry beside text of their own."""
    least = np.clip(documents // DOCUMENTS_PER_BOILERPLATE, *BOILERPLATE_DOCUMENTS)
    frequent = partial(KeyCounter.at_least, least=least)
    keys, counts = corpus.aggregate(_count_passages, KeyCounter.merge, frequent)
    if not len(keys):
        return keys
    common = KeySet(keys)
    # Where documents are made of nothing but common passages, those are their content.
    seen, incidental = corpus.aggregate(
        partial(_count_incidental, common), KeyCounter.merge, frequent
    )
    keep = 2 * incidental >= common.values(counts, seen)
    return seen[keep][top_k(incidental[keep], MOST_BOILERPLATE)]


def without_boilerplate(tokens: Tokens, boilerplate: KeySet) -> Tokens:
    """Drop boilerplate, except from a document that holds nothing else."""
    if not len(boilerplate) or not len(tokens.words):
        return tokens
    passages = _Passages.of(tokens)
    common = boilerplate.has(passages.keys) & passages.eligible
    rest = np.bincount(passages.owners, ~common)
    return tokens.where(np.repeat(~common | (rest[passages.owners] == 0), passages.lengths))
