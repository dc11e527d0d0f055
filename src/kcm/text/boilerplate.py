"""Boilerplate: sentences and lines that many documents carry beside text of their own.

It is left out of training. Search still finds it, and it may still give a document keywords.
"""

from functools import partial
from typing import NamedTuple

import numpy as np

from kcm.kernels.keys import KeyCounter, KeySet, distinct_in_runs, top_k
from kcm.kernels.rows import offsets
from kcm.parallel.chunks import Chunks
from kcm.text import _terms
from kcm.text._tokens import IN_TITLE, OPENS
from kcm.text.tokens import Tokens, TrainingTokens

# Boilerplate is a sentence or line of at least so many tokens. Shorter ones recur by chance.
SHORTEST_BOILERPLATE = 3
# It stands in one document in so many, within these bounds. Fewer would catch smaller sites'
# footers, and quotations too.
DOCUMENTS_PER_BOILERPLATE, BOILERPLATE_DOCUMENTS = 2000, (5, 50)
# Tokens of its own that a document needs before its repeated passages count as boilerplate.
OWN_TEXT = 5
MOST_BOILERPLATE = 100_000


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
        indptr = offsets(np.bincount(self.owners[which]))
        return KeyCounter(distinct_in_runs(self.keys[which], indptr))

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


class Boilerplate(NamedTuple):
    """The passages that are known to be boilerplate, by their hashes."""

    known: KeySet = KeySet()
    # The documents that have carried each. It is 0 in a map of format 1, which did not count them.
    counts: np.ndarray = np.empty(0, np.float32)

    def find(self, tokens: Tokens) -> np.ndarray:
        """For each token, the number of the boilerplate that it is part of, or -1.

        A document that holds nothing else has no boilerplate.
        """
        if not len(self.known) or not len(tokens.words):
            return np.full(len(tokens.words), -1, np.int32)
        passages = _Passages.of(tokens)
        numbers = np.where(passages.eligible, self.known.find(passages.keys), np.int32(-1))
        numbers[np.bincount(passages.owners, numbers < 0)[passages.owners] == 0] = -1
        return np.repeat(numbers, passages.lengths)

    def strip(self, tokens: Tokens) -> Tokens:
        """The tokens without their boilerplate."""
        return tokens.where(self.find(tokens) < 0)


def _frequent(known: KeySet, least: int, counter: KeyCounter) -> tuple[np.ndarray, np.ndarray]:
    keys, counts = counter.at_least(0 if len(known) else least)
    keep = (counts >= least) | known.has(keys)
    return keys[keep], counts[keep]


def find_boilerplate(
    old: Boilerplate, corpus: Chunks[TrainingTokens], documents: int
) -> Boilerplate:
    """Extend the known boilerplate with that of a corpus, of which so many `documents` count."""
    least = int(np.clip(documents // DOCUMENTS_PER_BOILERPLATE, *BOILERPLATE_DOCUMENTS))
    keys, counts = corpus.aggregate(
        _count_passages, KeyCounter.merge, partial(_frequent, old.known, least)
    )
    if not len(keys):
        return old
    common = KeySet(keys)
    # Where documents are made of nothing but common passages, those are their content.
    seen, incidental = corpus.aggregate(
        partial(_count_incidental, common),
        KeyCounter.merge,
        partial(KeyCounter.at_least, least=least),
    )
    keep = 2 * incidental >= common.values(counts, seen)
    found = seen[keep][top_k(incidental[keep], MOST_BOILERPLATE)]
    known = KeySet(np.concatenate([found, old.known.keys])[:MOST_BOILERPLATE])
    earlier = old.known.values(old.counts, known.keys)
    uncounted = old.known.has(known.keys) & (earlier == 0)
    return Boilerplate(known, (earlier + common.values(counts, known.keys)) * ~uncounted)
