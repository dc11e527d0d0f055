"""From a corpus of tokens to a vocabulary and rows over it."""

import operator
from collections.abc import Sequence
from functools import partial
from typing import Any, NamedTuple, TypeVar

import numpy as np

from kcm.errors import InputError
from kcm.kernels.keys import factorize
from kcm.kernels.linalg import column_counts
from kcm.kernels.rows import Rows, spans
from kcm.kernels.sampling import at_random
from kcm.parallel.chunks import Chunks
from kcm.text import _terms
from kcm.text._tokens import AFTER, AFTER_NUMBER, IN_TITLE, IN_TITLE_TAIL, JOINED
from kcm.text.boilerplate import Boilerplate, find_boilerplate
from kcm.text.learning import Candidates, VocabularyLimits, grow
from kcm.text.tokens import LONGEST_PHRASE, Tokens, TrainingTokens, Words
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

Sampled = TypeVar("Sampled")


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
    means = _terms.mean_by_term(terms, scores, PIECE_SCORE * longer, rows.width)
    return ((means - chance) / (1 - chance)).astype(np.float32).take(rows.indices)


def _token_counts(tokens: Tokens) -> np.ndarray:
    return np.where(tokens.flags & IN_TITLE, TITLE_COUNT, np.float32(1))


def other_words(tokens: Tokens, terms: np.ndarray, repeated: Tokens | None = None) -> Words:
    """The words of some tokens that are no `terms`, and those of the documents' boilerplate."""
    tokens = tokens.where(terms < 0)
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
    characters: Rows  # the Han code points of each one's words that are no term
    digests: np.ndarray  # uint64: of its title and text, or 0
    embeddings: np.ndarray | None

    @classmethod
    def of(
        cls, vocabulary: Vocabulary, tokens: Tokens, terms: np.ndarray | None = None
    ) -> "Vectors":
        """Documents that all count. `terms` is what `match` gives, if that is known already."""
        terms = match(tokens, vocabulary.known) if terms is None else terms
        rows, _ = tokens.rows(terms, len(vocabulary), _token_counts(tokens))
        others = tokens.where(terms[0] < 0)
        spelled = others.spelled.take(others.words)
        characters = spelled._replace(indptr=spelled.indptr[others.indptr])
        return cls(
            rows=rows,
            unknown=others.lengths.astype(np.float32),
            train_mask=rows.lengths > 0,
            sample_weight=None,
            characters=characters.where(characters.indices >= FIRST_HAN),
            digests=np.zeros(rows.height, np.uint64) if tokens.digests is None else tokens.digests,
            embeddings=tokens.embeddings,
        )

    def take(self, which: np.ndarray) -> "Vectors":
        parts: Any = self
        return Vectors._make(
            part if part is None else part.take(which) if isinstance(part, Rows) else part[which]
            for part in parts
        )

    def trained(self) -> "Vectors":
        """The documents that are trained on."""
        return self if self.train_mask.all() else self.take(self.train_mask)

    @classmethod
    def stack(cls, parts: Sequence["Vectors"]) -> "Vectors":
        def joined(columns: Any) -> Any:
            if columns[0] is None:
                return None
            return Rows.stack(columns) if isinstance(columns[0], Rows) else np.concatenate(columns)

        return cls._make(map(joined, zip(*parts, strict=True)))


def _draw(rate: float, seed: int, chunk: Any) -> list[Any]:
    if rate >= 1:
        return [chunk]
    # The chunk's content seeds the draw, so that it is the same wherever the chunk lies.
    rng = np.random.default_rng([seed, len(chunk.rows.indices), int(chunk.rows.indices.sum())])
    return [chunk.take(at_random(chunk.rows.height, rng.binomial(chunk.rows.height, rate), rng))]


def _stacked(parts: list[Any]) -> Any:
    # A chunk of empty documents may have no embeddings.
    return type(parts[0]).stack([part for part in parts if part.rows.height] or parts[:1])


def sample_of(chunks: Chunks[Sampled], rate: float, seed: int) -> Sampled:
    """About this share of some chunks' documents. A chunk has `rows`, `take` and `stack`."""
    return chunks.aggregate(partial(_draw, rate, seed), list.__add__, _stacked)


class DocumentFrequencies(NamedTuple):
    """How many of the training documents hold each term."""

    frequencies: np.ndarray
    in_margins: np.ndarray
    documents: float  # weighted, as the frequencies are
    rows: int

    @classmethod
    def of(cls, vectors: Vectors, in_margins: np.ndarray | float = 0) -> "DocumentFrequencies":
        weights = vectors.train_mask * (
            1.0 if vectors.sample_weight is None else vectors.sample_weight
        )
        rows = vectors.rows
        each = np.repeat(weights, rows.lengths)
        return cls(
            np.bincount(rows.indices, each, rows.width),
            np.bincount(rows.indices, each * in_margins, rows.width),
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

    def vectors(self, tokens: Tokens) -> Vectors:
        """The documents, without their boilerplate, as rows over the vocabulary."""
        return Vectors.of(self.vocabulary, self.boilerplate.strip(tokens))


class Learned(NamedTuple):
    """An extended lexicon, the corpus as vectors over it, and their document frequencies."""

    lexicon: Lexicon
    vectors: Chunks[Vectors]
    counted: DocumentFrequencies
    other_words: Chunks[Words | None] | None = None  # what the documents hold beside their terms


class _Read(NamedTuple):
    """All that is kept of a chunk's tokens."""

    vectors: Vectors
    in_margins: np.ndarray  # float32: how far each of its entries keeps to the margins
    other_words: Words | None

    @classmethod
    def of(cls, vocabulary: Vocabulary, keep_words: bool, chunk: TrainingTokens) -> "_Read":
        tokens, terms = chunk.tokens, match(chunk.tokens, vocabulary.known)
        vectors = Vectors.of(vocabulary, tokens, terms)
        mask = vectors.train_mask & chunk.train_mask
        return cls(
            vectors._replace(train_mask=mask, sample_weight=chunk.sample_weight),
            _margin_scores(tokens, terms, vectors.rows),
            other_words(tokens, terms[0], chunk.boilerplate) if keep_words else None,
        )

    def counted(self) -> DocumentFrequencies:
        return DocumentFrequencies.of(self.vectors, self.in_margins)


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
    keep_words: bool = False,
) -> Learned:
    """Extend a lexicon with a corpus, of which so many `documents` are trained on.

    Args:
        boilerplate: Whether to look for it, and leave it out.
        keep_words: Whether to keep the words that are not terms.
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
    read = corpus.map(partial(_Read.of, vocabulary, keep_words))
    counted = read.reduce(_Read.counted, DocumentFrequencies.merge)
    vocabulary = vocabulary.counted(
        vocabulary.terms.frequencies + counted.frequencies,
        vocabulary.terms.in_margins + counted.in_margins,
        lexicon.vocabulary.documents + counted.documents,
    )
    vectors, words = (read.view(operator.attrgetter(name)) for name in ("vectors", "other_words"))
    return Learned(Lexicon(standing, vocabulary, candidates), vectors, counted, words)
