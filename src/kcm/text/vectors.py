"""From a corpus of tokens to a vocabulary and rows over it."""

from functools import partial
from typing import NamedTuple

import numpy as np

from kcm.errors import InputError
from kcm.kernels.keys import NO_KEYS, KeySet
from kcm.kernels.rows import Rows, spans
from kcm.parallel.chunks import Chunks
from kcm.text import repeats
from kcm.text.learning import Candidates, VocabularyLimits, grow
from kcm.text.repeats import TrainingTokens
from kcm.text.tokens import IN_TITLE, LONGEST_PHRASE, Tokens
from kcm.text.vocabulary import Vocabulary, match

# Datelines, bylines, signatures and footers with a changing word in them stand in these margins.
# Wider ones catch more of them, but also mark the words with which texts open and close.
HEAD_TOKENS, TAIL_TOKENS = 5, 20
# What a use in the title counts for in search and classification. The map itself is binary.
# Higher ranks a passing word in a title above a subject of the body.
TITLE_COUNT = np.float32(5)


def _margin_scores(tokens: Tokens, rows: Rows, firsts: np.ndarray) -> np.ndarray:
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
    """A chunk's documents as rows over a vocabulary."""

    rows: Rows  # how often each document holds each term
    unknown: np.ndarray  # float32: its tokens that are no term
    train_mask: np.ndarray  # bool: whether it counts in training
    sample_weight: np.ndarray | None
    in_margins: np.ndarray | None = None  # float32: how far each entry keeps to the margins

    @classmethod
    def of(
        cls, vocabulary: Vocabulary, chunk: TrainingTokens, *, learning: bool = False
    ) -> "Vectors":
        tokens = chunk.tokens
        terms = match(tokens, vocabulary.known)
        rows, firsts = tokens.rows(
            terms, len(vocabulary), np.where(tokens.flags & IN_TITLE, TITLE_COUNT, np.float32(1))
        )
        unknown = np.diff(np.searchsorted(np.flatnonzero(terms[0] < 0), tokens.indptr))
        train_mask = chunk.train_mask & (rows.lengths > 0)
        return cls(
            rows,
            unknown.astype(np.float32),
            train_mask,
            chunk.sample_weight,
            _margin_scores(tokens, rows, firsts) if learning else None,
        )

    @property
    def training(self) -> tuple[Rows, np.ndarray | None]:
        """The binary rows that count, and their weights."""
        if self.train_mask.all():
            return self.rows.binary(), self.sample_weight
        weights = None if self.sample_weight is None else self.sample_weight[self.train_mask]
        return self.rows.binary().take(self.train_mask), weights


class DocumentFrequencies(NamedTuple):
    """How many of the training documents hold each term."""

    frequencies: np.ndarray
    in_margins: np.ndarray
    documents: float  # weighted, as the frequencies are
    rows: int

    @classmethod
    def of(cls, vectors: Vectors) -> "DocumentFrequencies":
        weights = vectors.train_mask * (
            1.0 if vectors.sample_weight is None else vectors.sample_weight
        )
        rows = vectors.rows
        each = np.repeat(weights, rows.lengths)
        return cls(
            np.bincount(rows.indices, each, rows.width),
            np.bincount(rows.indices, each * vectors.in_margins, rows.width),
            float(weights.sum(dtype=np.float64)),
            int(vectors.train_mask.sum()),
        )

    def merge(self, other: "DocumentFrequencies") -> "DocumentFrequencies":
        return DocumentFrequencies(
            self.frequencies + other.frequencies,
            self.in_margins + other.in_margins,
            self.documents + other.documents,
            self.rows + other.rows,
        )


class Lexicon(NamedTuple):
    """What has been learned about a corpus's language: its boilerplate and its terms."""

    boilerplate: KeySet
    vocabulary: Vocabulary
    candidates: Candidates

    @classmethod
    def blank(cls) -> "Lexicon":
        return cls(KeySet(), Vocabulary.blank(), Candidates())

    def vectors(self, tokens: Tokens) -> Vectors:
        tokens = repeats.without_boilerplate(tokens, self.boilerplate)
        return Vectors.of(self.vocabulary, TrainingTokens(tokens, np.ones(tokens.documents, bool)))


def _kept_tokens(boilerplate: KeySet, chunk: TrainingTokens) -> tuple[np.ndarray, ...]:
    return repeats.without_boilerplate(chunk.tokens, boilerplate)[:3]


def _with_tokens(chunk: TrainingTokens, kept: tuple[np.ndarray, ...]) -> TrainingTokens:
    indptr, words, flags = kept
    return chunk._replace(tokens=chunk.tokens._replace(indptr=indptr, words=words, flags=flags))


def learn(
    lexicon: Lexicon,
    corpus: Chunks[TrainingTokens],
    documents: int,
    limits: VocabularyLimits,
    *,
    boilerplate: bool = True,
) -> tuple[Lexicon, Chunks[Vectors], DocumentFrequencies]:
    """Extend a lexicon with a corpus, of which so many `documents` are trained on.

    Returns the new lexicon, the corpus as vectors over it, and their document frequencies.
    """
    found = repeats.find_boilerplate(corpus, documents) if boilerplate else NO_KEYS
    standing = KeySet(np.concatenate([found, lexicon.boilerplate.keys])[: repeats.MOST_BOILERPLATE])
    if len(standing):
        corpus = corpus.patched(partial(_kept_tokens, standing), _with_tokens)
    vocabulary, candidates = grow(lexicon.vocabulary, lexicon.candidates, corpus, documents, limits)
    if not len(vocabulary):
        raise InputError(
            "the documents hold no usable words: they are empty, all stop words, or share too few "
            "(see min_df)"
        )
    vectors = corpus.map(partial(Vectors.of, vocabulary, learning=True))
    counted = vectors.reduce(DocumentFrequencies.of, DocumentFrequencies.merge)
    vocabulary = vocabulary.counted(
        vocabulary.terms.frequencies + counted.frequencies,
        vocabulary.terms.in_margins + counted.in_margins,
        lexicon.vocabulary.documents + counted.documents,
    )
    return Lexicon(standing, vocabulary, candidates), vectors, counted
