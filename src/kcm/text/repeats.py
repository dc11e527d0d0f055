"""Text that repeats: copies of an article, reprints with small edits, and standing notices."""

from functools import partial
from typing import NamedTuple

import numpy as np

from kcm.chunks import Chunks
from kcm.text import _terms
from kcm.text.keys import KeySet, Tally, largest, number
from kcm.text.tokens import IN_TITLE, OPENS, Tokens

SIGNATURE_BYTES = 48
BANDS = SIGNATURE_BYTES // 8
# The share of a signature, and so of two documents' word pairs, that makes one a reprint.
REPRINT_AGREEMENT = 0.78
# A shorter document has too few word pairs to tell an edit from a different text.
SHORTEST_REPRINT = 12
SHORTEST_NOTICE = 3
# Tokens of its own that a document needs before its repeated passages count as notices.
OWN_TEXT = 5
MOST_NOTICES = 100_000


class Counted(NamedTuple):
    """Tokens, and which of their documents count in training."""

    tokens: Tokens
    counts: np.ndarray  # bool
    weights: np.ndarray | None = None  # float32: what a half-life leaves of each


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
    numbers, firsts = number(signatures.view(np.uint64)[:, band])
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
            (lengths >= SHORTEST_NOTICE) & (tokens.flags[starts] & IN_TITLE == 0),
        )

    def tally(self, which: np.ndarray) -> Tally:
        """In how many documents each passage under a mask stands."""
        keys = self.keys[which]
        return Tally(keys[number(keys + self.owners[which].astype(np.uint64))[1]])

    def beside_own_text(self, repeated: np.ndarray) -> np.ndarray:
        own = np.bincount(self.owners, np.where(repeated, 0, self.lengths))
        return repeated & (own[self.owners] >= OWN_TEXT)


def _count_passages(chunk: Counted) -> Tally:
    passages = _Passages.of(chunk.tokens)
    return passages.tally(passages.eligible & chunk.counts[passages.owners])


def _count_incidental(common: KeySet, chunk: Counted) -> Tally:
    passages = _Passages.of(chunk.tokens)
    incidental = passages.beside_own_text(common.has(passages.keys) & passages.eligible)
    return passages.tally(incidental & chunk.counts[passages.owners])


def find_notices(corpus: Chunks[Counted], documents: int) -> np.ndarray:
    """Keys of the passages that many documents carry beside text of their own."""
    frequent = partial(Tally.at_least, least=min(max(5, documents // 2000), 50))
    keys, counts = corpus.distil(_count_passages, Tally.merge, frequent)
    if not len(keys):
        return keys
    common = KeySet(keys)
    # Where documents are made of nothing but common passages, those are their content.
    seen, incidental = corpus.distil(partial(_count_incidental, common), Tally.merge, frequent)
    keep = 2 * incidental >= common.values(counts, seen)
    return seen[keep][largest(incidental[keep], MOST_NOTICES)]


def without_notices(tokens: Tokens, notices: KeySet) -> Tokens:
    """Drop standing notices, except from a document that holds nothing else."""
    if not len(notices) or not len(tokens.words):
        return tokens
    passages = _Passages.of(tokens)
    notice = notices.has(passages.keys) & passages.eligible
    rest = np.bincount(passages.owners, ~notice)
    return tokens.where(np.repeat(~notice | (rest[passages.owners] == 0), passages.lengths))
