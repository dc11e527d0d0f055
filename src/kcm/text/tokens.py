"""A chunk of documents as token numbers, which are kept in place of their text."""

from typing import NamedTuple

import numpy as np

from kcm.kernels.keys import KeySet
from kcm.kernels.rows import Rows, offsets, take_spans
from kcm.text import _terms
from kcm.text._tokens import JOINED, OPENS

LONGEST_PHRASE = 3


class Tokens(NamedTuple):
    """Stop words and punctuation are gone. A "word" here is one distinct spelling."""

    indptr: np.ndarray  # int64: each document's tokens
    words: np.ndarray  # int32: each token's word
    flags: np.ndarray  # uint8: each token's flags, which `_tokens.pyx` lists
    keys: np.ndarray  # uint64: each word's key, shared by all its spellings
    shifts: np.ndarray  # uint64: what appending the word multiplies a key by
    spelling_keys: np.ndarray  # uint64: each word's key as spelled
    minor: np.ndarray  # bool: a lone Han character or a particle, which says little by itself
    spelled: Rows  # each word's code points, then a 0
    embeddings: np.ndarray | None = None  # float32: a row for each document, if the user has any
    digests: np.ndarray | None = None  # uint64: of each document's title and text

    @property
    def documents(self) -> int:
        return len(self.indptr) - 1

    @property
    def lengths(self) -> np.ndarray:
        return self.indptr[1:] - self.indptr[:-1]

    @property
    def is_han(self) -> np.ndarray:
        """A mask of the words that start with a Han character."""
        return self.spelled.indices.take(self.spelled.indptr[:-1]) >= 0x3400

    def cases(self) -> tuple[np.ndarray, np.ndarray]:
        """Masks of the tokens whose capital marks a name, and of those in a heading in capitals."""
        return _terms.letter_cases(self)

    def where(self, keep: np.ndarray) -> "Tokens":
        """The same documents with only some tokens. Flags stay true if whole passages go."""
        if keep.all():
            return self
        kept = np.flatnonzero(keep)
        indptr = np.searchsorted(kept, self.indptr).astype(np.int64)
        return self._replace(
            indptr=indptr, words=self.words.take(kept), flags=self.flags.take(kept)
        )

    def without_phrases(self, keys: KeySet) -> "Tokens":
        """The same documents without the runs of tokens that have these keys."""
        keep = np.ones(len(self.words), bool)
        for size in range(2, LONGEST_PHRASE + 1):
            starts, found = self.phrases(size)
            keep[starts[keys.has(found)][:, None] + np.arange(size)] = False
        # A token after a gap is joined to nothing, and opens the sentence if the gap did.
        flags = self.flags.copy()
        opened = np.cumsum(self.flags & OPENS > 0)
        flags[1:] &= np.where(keep[:-1], np.uint8(255), np.uint8(255 - JOINED))
        flags[np.flatnonzero(keep)[np.diff(opened[keep], prepend=0) > 0]] |= OPENS
        return self._replace(flags=flags).where(keep)

    def only(self, documents: np.ndarray) -> "Tokens":
        """The same documents, with those outside a mask emptied."""
        if documents.all():
            return self
        indptr = offsets(self.lengths * documents)
        words, flags = (
            take_spans(each, self.indptr[:-1], indptr) for each in (self.words, self.flags)
        )
        return self._replace(indptr=indptr, words=words, flags=flags)

    def phrases(self, size: int) -> tuple[np.ndarray, np.ndarray]:
        """The first token and the key of each run of `size` joined tokens."""
        return _terms.joined_runs(self.words, self.flags, self.keys, self.shifts, size)

    def spell(self, words: np.ndarray) -> Rows:
        """Code points of phrases, each a row of `words`, with a 0 after every word."""
        flat = self.spelled.take(words.ravel())
        return flat._replace(indptr=flat.indptr[:: words.shape[1]].copy())

    def phrase_words(self, starts: np.ndarray, size: int) -> np.ndarray:
        return self.words[starts[:, None] + np.arange(size)]

    def rows(
        self, terms: np.ndarray, width: int, weights: np.ndarray | None = None
    ) -> tuple[Rows, np.ndarray]:
        """Each document's distinct terms with their counts, and where each first occurs.

        `terms[n, i]` is the term of n + 1 tokens that starts at token i, or -1.
        """
        weights = np.ones(len(self.words), np.float32) if weights is None else weights
        indptr, indices, counts, firsts = _terms.distinct_terms(
            np.atleast_2d(terms), self.indptr, weights, width
        )
        return Rows(indptr, indices, counts, width), firsts


class TrainingTokens(NamedTuple):
    """Tokens, and how each of their documents is trained on."""

    tokens: Tokens
    train_mask: np.ndarray  # bool: False for a copy, a repeat or an empty document
    sample_weight: np.ndarray | None = None  # float32: what a half-life leaves of each
    # The longest run of each one's tokens that counts towards a new term. It is shorter for text
    # that has been counted before: 1 for a small edit, and 0 for a document that is sent again.
    longest_run: np.ndarray | None = None
    boilerplate: Tokens | None = None  # what has been taken out of `tokens`

    def sampled(self, stride: int) -> np.ndarray:
        """A mask of about one document in `stride`, chosen by their texts and not their order."""
        assert self.tokens.digests is not None
        return self.tokens.digests % np.uint64(stride) == 0

    def for_runs_of(self, size: int, stride: int = 1) -> Tokens:
        """The tokens whose runs of this size count towards new terms, in the `sampled` texts."""
        allowed = True if self.longest_run is None else self.longest_run >= size
        return self.tokens.only(self.train_mask & allowed & (stride == 1 or self.sampled(stride)))


class Words(NamedTuple):
    """Documents as bags of words."""

    keys: np.ndarray  # uint64: the word of each column
    counts: Rows

    def take(self, documents: np.ndarray) -> "Words":
        return Words(self.keys, self.counts.take(documents))
