"""From a corpus of tokens to a vocabulary and rows over it."""

from functools import partial
from typing import NamedTuple

import numpy as np

from kcm.chunks import Chunks
from kcm.errors import InputError
from kcm.rows import Rows, spans
from kcm.text import repeats
from kcm.text.keys import NO_KEYS, KeySet
from kcm.text.learning import Candidates, Limits, grow
from kcm.text.repeats import Counted
from kcm.text.tokens import IN_TITLE, LONGEST_PHRASE, Tokens
from kcm.text.vocabulary import Vocabulary, match

# Datelines, bylines, signatures and footers with a changing word in them stand in these margins.
HEAD_TOKENS, TAIL_TOKENS = 5, 20
# What a use in the title counts for in search and classification. The map itself is binary.
TITLE_COUNT = np.float32(5)


def _in_margins(tokens: Tokens, rows: Rows, firsts: np.ndarray) -> np.ndarray:
    """1 for an entry first used in a body's last words, 0.5 for one used only in its first."""
    tails = np.where(
        tokens.lengths < HEAD_TOKENS + TAIL_TOKENS, 0, np.minimum(tokens.lengths // 4, TAIL_TOKENS)
    )
    titles = np.diff(np.searchsorted(np.flatnonzero(tokens.flags & IN_TITLE > 0), tokens.indptr))
    margins = np.zeros(len(tokens.words), np.uint8)
    heads = np.clip(np.minimum(tails, tokens.lengths - titles), 0, HEAD_TOKENS)
    margins[spans(tokens.indptr[:-1] + titles, heads)] = 1
    margins[spans(tokens.indptr[1:] - tails, tails)] = 2
    found = np.tile(margins, LONGEST_PHRASE).take(firsts)
    return np.float32(0.5) * (found * ((found == 2) | (rows.data == 1)))


class Vectors(NamedTuple):
    rows: Rows  # how often each document holds each term
    unknown: np.ndarray  # float32: its tokens that are no term
    counts: np.ndarray  # bool: whether it counts in training
    weights: np.ndarray | None
    marginal: np.ndarray | None = None  # float32: how far each entry keeps to the margins

    @classmethod
    def of(cls, vocabulary: Vocabulary, chunk: Counted, learning: bool = False) -> "Vectors":
        tokens = chunk.tokens
        terms = match(tokens, vocabulary.known)
        rows, firsts = tokens.rows(
            terms, len(vocabulary), np.where(tokens.flags & IN_TITLE, TITLE_COUNT, np.float32(1))
        )
        unknown = np.diff(np.searchsorted(np.flatnonzero(terms[0] < 0), tokens.indptr))
        counts = chunk.counts & (rows.lengths > 0)
        return cls(
            rows,
            unknown.astype(np.float32),
            counts,
            chunk.weights,
            _in_margins(tokens, rows, firsts) if learning else None,
        )

    @property
    def training(self) -> tuple[Rows, np.ndarray | None]:
        """The binary rows that count, and their weights."""
        if self.counts.all():
            return self.rows.binary(), self.weights
        weights = None if self.weights is None else self.weights[self.counts]
        return self.rows.binary().take(self.counts), weights


class Census(NamedTuple):
    frequencies: np.ndarray
    marginal: np.ndarray
    documents: float  # weighted, as the frequencies are
    rows: int

    @classmethod
    def of(cls, vectors: Vectors) -> "Census":
        weights = vectors.counts * (1.0 if vectors.weights is None else vectors.weights)
        rows = vectors.rows
        each = np.repeat(weights, rows.lengths)
        return cls(
            np.bincount(rows.indices, each, rows.width),
            np.bincount(rows.indices, each * vectors.marginal, rows.width),
            float(weights.sum(dtype=np.float64)),
            int(vectors.counts.sum()),
        )

    def merge(self, other: "Census") -> "Census":
        return Census(*(mine + theirs for mine, theirs in zip(self, other, strict=True)))  # type: ignore[operator]


class Lexicon(NamedTuple):
    """What has been learned about a corpus's language."""

    notices: KeySet
    vocabulary: Vocabulary
    candidates: Candidates

    @classmethod
    def blank(cls) -> "Lexicon":
        return cls(KeySet(), Vocabulary.blank(), Candidates())

    def vectors(self, tokens: Tokens) -> Vectors:
        tokens = repeats.without_notices(tokens, self.notices)
        return Vectors.of(self.vocabulary, Counted(tokens, np.ones(tokens.documents, bool)))


def _kept_tokens(notices: KeySet, chunk: Counted) -> tuple[np.ndarray, ...]:
    return repeats.without_notices(chunk.tokens, notices)[:3]


def _with_tokens(chunk: Counted, kept: tuple[np.ndarray, ...]) -> Counted:
    indptr, words, flags = kept
    return chunk._replace(tokens=chunk.tokens._replace(indptr=indptr, words=words, flags=flags))


def learn(
    lexicon: Lexicon, corpus: Chunks[Counted], documents: int, limits: Limits, notices: bool = True
) -> tuple[Lexicon, Chunks[Vectors], Census]:
    """Extend a lexicon with `documents` more. Returns their vectors too, and their census."""
    found = repeats.find_notices(corpus, documents) if notices else NO_KEYS
    standing = KeySet(np.concatenate([found, lexicon.notices.keys])[: repeats.MOST_NOTICES])
    if len(standing):
        corpus = corpus.patched(partial(_kept_tokens, standing), _with_tokens)
    vocabulary, candidates = grow(lexicon.vocabulary, lexicon.candidates, corpus, documents, limits)
    if not len(vocabulary):
        raise InputError(
            "the documents hold no usable words: they are empty, all stop words, or share too few "
            "(see min_df)"
        )
    vectors = corpus.map(partial(Vectors.of, vocabulary, learning=True))
    census = vectors.reduce(Census.of, Census.merge)
    vocabulary = vocabulary.counted(
        vocabulary.terms.frequencies + census.frequencies,
        vocabulary.terms.marginal + census.marginal,
        lexicon.vocabulary.documents + census.documents,
    )
    return Lexicon(standing, vocabulary, candidates), vectors, census
