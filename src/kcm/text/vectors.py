"""From a corpus of tokens to a vocabulary and rows over it."""

from collections.abc import Sequence
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from kcm.errors import InputError
from kcm.kernels.keys import factorize
from kcm.kernels.linalg import column_counts
from kcm.kernels.rows import Rows, spans
from kcm.parallel.chunks import Chunks
from kcm.text.boilerplate import Boilerplate, find_boilerplate
from kcm.text.learning import Candidates, VocabularyLimits, grow
from kcm.text.tokens import (
    AFTER,
    AFTER_NUMBER,
    IN_TITLE,
    IN_TITLE_TAIL,
    JOINED,
    LONGEST_PHRASE,
    Tokens,
    TrainingTokens,
    Words,
)
from kcm.text.vocabulary import Vocabulary, match

# Datelines, bylines, signatures and footers with a changing word in them stand in these margins.
# Wider ones catch more of them, but also mark the words with which texts open and close.
HEAD_TOKENS, TAIL_TOKENS = 5, 20
# A text's subject is in its first words too, so they count for less than the other margins.
HEAD_SCORE = 0.62
# For a phrase within a longer name. Higher also hides names that usually have a title or a suffix.
PIECE_SCORE = np.float32(0.55)
# What a use in the title counts for in search and classification. The map itself is binary.
# Higher ranks a passing word in a title above a subject of the body.
TITLE_COUNT = np.float32(5)
# What a word counts for in search if a document has it only in its boilerplate.
BOILERPLATE_COUNT = 0.5
FIRST_HAN = 0x3400


def token_margins(tokens: Tokens) -> np.ndarray:
    """How far each token stands where a source puts its own words, from 0 to 1.

    That is the end of a title, a body's first and last words, and after a number, as units do.
    """
    lengths, flags = tokens.lengths, tokens.flags
    titles = np.diff(np.searchsorted(np.flatnonzero(flags & IN_TITLE > 0), tokens.indptr))
    tails = np.minimum((lengths - titles) // 8, TAIL_TOKENS)
    tails = np.where(tails > 2, np.minimum(2 * tails, TAIL_TOKENS), tails)
    scores = np.zeros(len(flags), np.float32)
    counted = flags & AFTER == AFTER_NUMBER
    scores[spans(tokens.indptr[:-1] + titles, HEAD_TOKENS * (tails > 2))] = HEAD_SCORE
    scores[spans(tokens.indptr[1:] - tails, tails)] = 1
    counted[1:] |= counted[:-1] & (flags[1:] & JOINED > 0)
    scores[counted | (flags & IN_TITLE_TAIL > 0)] = 1
    return scores


def _margin_scores(tokens: Tokens, terms: np.ndarray, rows: Rows) -> np.ndarray:
    """For each entry, how far this chunk has its term in the margins, beyond chance.

    A phrase that is a piece of a longer name counts as standing there too.
    """
    scores, names = token_margins(tokens), tokens.cases()[0]
    chance = min(scores.mean() if len(scores) else 0, 0.5)
    longer = np.zeros(len(names) + LONGEST_PHRASE, bool)
    longer[1 : len(names)] = names[1:] & names[:-1] & (tokens.flags[1:] & JOINED > 0)
    starts = [np.flatnonzero(row >= 0) for row in terms]
    found = np.concatenate([row.take(own) for row, own in zip(terms, starts, strict=True)])
    uses = [scores.take(starts[0])]
    uses += [
        np.maximum(scores.take(own), PIECE_SCORE * (longer.take(own) | longer.take(own + size)))
        for size, own in enumerate(starts[1:], 2)
    ]
    totals = np.bincount(found, np.concatenate(uses))
    counts = np.bincount(found)
    return ((totals.take(rows.indices) / counts.take(rows.indices) - chance) / (1 - chance)).astype(
        np.float32
    )


def _token_counts(tokens: Tokens) -> np.ndarray:
    return np.where(tokens.flags & IN_TITLE, TITLE_COUNT, np.float32(1))


def _other_words(tokens: Tokens, repeated: Tokens | None) -> Words:
    """The words of some tokens, and those of the same documents' boilerplate."""
    numbers, firsts = factorize(tokens.keys)
    counts = tokens.rows(numbers.take(tokens.words), len(firsts), _token_counts(tokens))[0]
    if repeated is not None:
        more = repeated.rows(numbers.take(repeated.words), len(firsts))[0]
        counts = counts.beside(more._replace(values=np.full_like(more.data, BOILERPLATE_COUNT)))
    used = column_counts(counts) > 0
    return Words(tokens.keys[firsts[used]], counts.with_columns(used))


class Vectors(NamedTuple):
    """A chunk's documents as rows over a vocabulary."""

    rows: Rows  # how often each document holds each term
    unknown: np.ndarray  # float32: its tokens that are no term
    train_mask: np.ndarray  # bool
    sample_weight: np.ndarray | None
    in_margins: np.ndarray | None = None  # float32: how far each entry keeps to the margins
    other_words: Words | None = None  # what each document holds beside `rows`
    characters: Rows | None = None  # the Han code points of each one's words that are no term
    embeddings: np.ndarray | None = None
    digests: np.ndarray | None = None
    # For documents from a map's table: the dense vectors and the cluster ids that it has for them.
    dense: np.ndarray | None = None
    topics: np.ndarray | None = None

    @classmethod
    def of(
        cls,
        vocabulary: Vocabulary,
        chunk: TrainingTokens,
        *,
        margins: bool = False,
        other_words: bool = False,
        terms: np.ndarray | None = None,
    ) -> "Vectors":
        """A chunk's vectors.

        Args:
            margins, other_words: Ask for the parts that only learning and the index need.
            terms: What `match` gives for the tokens, if that is known already.
        """
        tokens = chunk.tokens
        terms = match(tokens, vocabulary.known) if terms is None else terms
        rows, _ = tokens.rows(terms, len(vocabulary), _token_counts(tokens))
        others = tokens.where(terms[0] < 0)
        spelled = others.spelled.take(others.words)
        characters = spelled._replace(indptr=spelled.indptr[others.indptr])
        return cls(
            rows,
            others.lengths.astype(np.float32),
            chunk.train_mask & (rows.lengths > 0),
            chunk.sample_weight,
            _margin_scores(tokens, terms, rows) if margins else None,
            _other_words(others, chunk.boilerplate) if other_words else None,
            characters.where(characters.indices >= FIRST_HAN),
            tokens.embeddings,
            tokens.digests,
        )

    @classmethod
    def of_tokens(cls, vocabulary: Vocabulary, tokens: Tokens, **options: Any) -> "Vectors":
        """`of`, for documents that all count."""
        return cls.of(
            vocabulary, TrainingTokens(tokens, np.ones(tokens.documents, bool)), **options
        )

    def take(self, which: np.ndarray) -> "Vectors":
        """Some of the documents, without what only learning and the index need."""
        parts: Any = self._replace(in_margins=None, other_words=None)
        return Vectors._make(
            part if part is None else part.take(which) if isinstance(part, Rows) else part[which]
            for part in parts
        )

    @classmethod
    def stack(cls, parts: Sequence["Vectors"]) -> "Vectors":
        """The documents of several results of `take`."""
        parts = [part for part in parts if part.rows.height] or parts[:1]
        members: Any = zip(*parts, strict=True)
        return cls._make(
            None
            if each[0] is None
            else Rows.stack(each)
            if isinstance(each[0], Rows)
            else np.concatenate(each)
            for each in members
        )


def _draw(rate: float, seed: int, chunk: Vectors) -> list[Vectors]:
    # The chunk's content seeds the draw, so that it is the same wherever the chunk lies.
    rng = np.random.default_rng([seed, len(chunk.rows.indices), int(chunk.rows.indices.sum())])
    drawn = chunk.train_mask & (rng.random(chunk.rows.height) < rate)
    return [chunk.take(drawn)]


def sample_vectors(vectors: Chunks[Vectors], *, size: int, count: int, seed: int) -> Vectors:
    """About `size` of the `count` documents that are trained on."""
    return vectors.aggregate(partial(_draw, size / count, seed), list.__add__, Vectors.stack)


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
        margins = 0 if vectors.in_margins is None else vectors.in_margins
        return cls(
            np.bincount(rows.indices, each, rows.width),
            np.bincount(rows.indices, each * margins, rows.width),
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

    boilerplate: Boilerplate
    vocabulary: Vocabulary
    candidates: Candidates

    @classmethod
    def blank(cls) -> "Lexicon":
        return cls(Boilerplate(), Vocabulary.blank(), Candidates())

    def vectors(self, tokens: Tokens, *, other_words: bool = False) -> Vectors:
        """The documents, without their boilerplate, as rows over the vocabulary."""
        tokens = self.boilerplate.strip(tokens)
        return Vectors.of_tokens(self.vocabulary, tokens, other_words=other_words)


class Learned(NamedTuple):
    """An extended lexicon, the corpus as vectors over it, and their document frequencies."""

    lexicon: Lexicon
    vectors: Chunks[Vectors]
    counted: DocumentFrequencies


def _split(boilerplate: Boilerplate, chunk: TrainingTokens) -> tuple[tuple[np.ndarray, ...], ...]:
    """The arrays of a chunk's own text, and those of its boilerplate."""
    own = boilerplate.find(chunk.tokens) < 0
    parts = chunk.tokens.where(own), chunk.tokens.where(~own)
    return tuple((part.indptr, part.words, part.flags) for part in parts)


def _with_split(chunk: TrainingTokens, parts: tuple[tuple[np.ndarray, ...], ...]) -> TrainingTokens:
    own, repeated = (
        chunk.tokens._replace(indptr=indptr, words=words, flags=flags)
        for indptr, words, flags in parts
    )
    return chunk._replace(tokens=own, boilerplate=repeated)


def learn(
    lexicon: Lexicon,
    corpus: Chunks[TrainingTokens],
    documents: int,
    limits: VocabularyLimits,
    *,
    boilerplate: bool = True,
    other_words: bool = False,
) -> Learned:
    """Extend a lexicon with a corpus, of which so many `documents` are trained on.

    Args:
        boilerplate: Whether to look for it, and leave it out.
        other_words: Whether the vectors also keep the words that are not terms.
    """
    standing = lexicon.boilerplate
    if boilerplate:
        standing = find_boilerplate(standing, corpus, documents)
    if len(standing.known):
        corpus = corpus.patched(partial(_split, standing), _with_split)
    vocabulary, candidates = grow(lexicon.vocabulary, lexicon.candidates, corpus, documents, limits)
    if not len(vocabulary):
        raise InputError(
            "the documents hold no usable words: they are empty, all stop words, or share too few "
            "(see min_df)"
        )
    vectors = corpus.map(partial(Vectors.of, vocabulary, margins=True, other_words=other_words))
    counted = vectors.reduce(DocumentFrequencies.of, DocumentFrequencies.merge)
    vocabulary = vocabulary.counted(
        vocabulary.terms.frequencies + counted.frequencies,
        vocabulary.terms.in_margins + counted.in_margins,
        lexicon.vocabulary.documents + counted.documents,
    )
    return Learned(Lexicon(standing, vocabulary, candidates), vectors, counted)
