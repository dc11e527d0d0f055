"""Term vectors: what each term goes with, learned from the corpus by a truncated SVD.

A document's dense vector is the sum of its terms' vectors. So two texts on one subject can be
near each other without sharing a word.
"""

import operator
from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import NamedTuple

import numpy as np

from kcm import kernels
from kcm.kernels.keys import top_k
from kcm.kernels.linalg import (
    inverse_frequencies,
    leading_axes,
    product,
    safe_divide,
    scaled,
    squared_lengths,
    transposed,
    unit_rows,
)
from kcm.kernels.rows import Rows, offsets
from kcm.kernels.sampling import evenly
from kcm.parallel.chunks import Chunks
from kcm.parallel.threads import parallel_for
from kcm.som.blocks import Block
from kcm.som.metric import DENSE_SCALE, TERM_DIMENSIONS, dense_parts
from kcm.text.characters import code_points
from kcm.text.vectors import FIRST_HAN, Vectors
from kcm.text.vocabulary import Vocabulary

# The decomposition sees so many of the commonest terms, and so many uses of them. The other terms
# are placed by the documents that hold them. More of either is slower, and little better.
CORE_TERMS, CORE_ENTRIES = 20_000, 1_200_000
# Power steps. Fewer are faster, but leave short texts' vectors noisy.
POWER_STEPS = 7
# What a Han character counts for beside a word that has it. More relates words by their spelling,
# which helps rare words and misleads common ones.
CHARACTER_WEIGHT = 0.5
# Dimensions count by their eigenvalues, up to that of this rank. A lower rank would let the
# broadest subjects decide everything, and a higher one gives noise as much say as they have.
FULL_WEIGHT_RANK = 15


_LAST_HAN = 0x3FFFF


class Quantized(NamedTuple):
    """Vectors in a byte a number."""

    codes: np.ndarray  # int8: a row a vector
    scales: np.ndarray  # float32

    @classmethod
    def of(cls, vectors: np.ndarray, threads: int = 1) -> "Quantized":
        result = cls(np.empty(vectors.shape, np.int8), np.empty(len(vectors), np.float32))

        def fill(start: int, stop: int) -> None:
            scales = result.scales[start:stop] = abs(vectors[start:stop]).max(axis=1) / DENSE_SCALE
            factors = safe_divide(1, scales * (scales > 1e-30)).astype(np.float32)
            result.codes[start:stop] = np.rint(vectors[start:stop] * factors[:, None])

        parallel_for(fill, np.arange(len(vectors) + 1), 4000, threads)
        return result

    def take(self, which: np.ndarray) -> "Quantized":
        return Quantized(self.codes[which], self.scales[which])

    def floats(self) -> np.ndarray:
        return np.multiply(
            self.codes, self.scales[:, None], kernels.core.aligned_rows(*self.codes.shape)
        )


def _characters(vocabulary: Vocabulary, first: int = 0) -> Rows:
    """The Han code points of each word from number `first` on. A phrase has none of its own."""
    is_word = (vocabulary.terms.sizes <= 1) & (np.arange(len(vocabulary)) >= first)
    spellings = vocabulary.spellings.take(is_word)
    # Every byte of UTF-8 but a continuation starts a character.
    starts = np.searchsorted(np.flatnonzero(spellings.utf8 & 0xC0 != 0x80), spellings.bounds)
    codes = code_points(spellings.utf8.tobytes().decode(errors="ignore")).astype(np.int32)
    indptr = np.minimum(starts, len(codes))[offsets(is_word[first:])]
    return Rows(indptr, codes, None, 0).where((codes >= FIRST_HAN) & (codes <= _LAST_HAN))


@dataclass(frozen=True, eq=False)
class TermVectors:
    """Turns documents into dense vectors."""

    terms: Quantized
    # Han characters give a vector to a word that is no term.
    characters: Quantized
    code_points: np.ndarray  # int32, ascending: every form of those characters
    character_rows: np.ndarray  # int32: each form's row in `characters`
    # The mean of the user's embeddings, which is taken off them. It is empty if there are none.
    embedding_mean: np.ndarray

    @cached_property
    def _term_floats(self) -> np.ndarray:
        return self.terms.floats()

    @cached_property
    def _character_floats(self) -> np.ndarray:
        return self.characters.floats()

    def __getstate__(self) -> dict[str, object]:
        return {name: value for name, value in vars(self).items() if not name.startswith("_")}

    @cached_property
    def _rows_by_code(self) -> np.ndarray:
        """For every code point its row or -1, which the last entry has for those beyond."""
        rows = np.full(_LAST_HAN + 2, -1, np.int32)
        rows[np.clip(self.code_points, 0, _LAST_HAN)] = self.character_rows
        return rows

    def _of_characters(self, codes: Rows) -> np.ndarray:
        rows = self._rows_by_code.take(codes.indices, mode="clip")
        return product(codes._replace(indices=rows).where(rows >= 0), self._character_floats)

    def of_words(self, rows: Rows, characters: Rows | None, threads: int = 1) -> np.ndarray:
        """Each document's sum of term vectors, at unit length."""
        if len(rows.indices) * 20 < len(self.terms.scales) and "_term_floats" not in vars(self):
            # A few documents are not worth turning every term's bytes into floats.
            own = rows._replace(indices=np.arange(len(rows.indices), dtype=np.int32), values=None)
            sums = product(own, self.terms.take(rows.indices).floats())
        else:
            sums = product(rows.binary(), self._term_floats, threads)
        if characters is not None and len(characters.indices) and len(self.code_points):
            sums += self._of_characters(characters)
        return unit_rows(sums)

    def encode(self, vectors: Vectors, threads: int = 1) -> np.ndarray:
        """The documents' dense vectors, as they are stored."""
        rows, characters, mean = vectors.rows, vectors.characters, self.embedding_mean
        dense = np.zeros((rows.height, TERM_DIMENSIONS + len(mean)), np.int8)
        by_terms, by_embedding = dense_parts(dense)
        by_terms[:] = np.rint(self.of_words(rows, characters, threads) * DENSE_SCALE)
        if (embeddings := vectors.embeddings) is None or not len(mean):
            return dense

        def fill(start: int, stop: int) -> None:
            some = embeddings[start:stop]
            centred = unit_rows((some - mean) * some.any(axis=1, keepdims=True))
            by_embedding[start:stop] = np.rint(centred * DENSE_SCALE)

        parallel_for(fill, np.arange(rows.height + 1) * len(mean), 200_000, threads)
        return dense

    def with_terms(self, kept: np.ndarray) -> "TermVectors":
        return replace(self, terms=self.terms.take(kept))

    def extended(self, vocabulary: Vocabulary, vectors: Chunks[Vectors]) -> "TermVectors":
        """With a vector for each new term: the mean direction of the documents that bring it."""
        known = len(self.terms.scales)
        if len(vocabulary) == known:
            return self
        directions = unit_rows(vectors.reduce(partial(_around_new_terms, self), operator.add))
        # A new term is a rare one, so it gets the length that the last old ones have.
        rarest = self.terms.take(np.arange(known - -(-known // 4), known)).floats()
        length = np.median(np.sqrt(np.einsum("ij,ij->i", rarest, rarest)))
        by_spelling = self._of_characters(_characters(vocabulary, known))
        new = Quantized.of(directions * length + by_spelling)
        return replace(
            self, terms=Quantized(*map(np.concatenate, zip(self.terms, new, strict=True)))
        )


def _around_new_terms(model: TermVectors, chunk: Vectors) -> np.ndarray:
    known, rows = len(model.terms.scales), chunk.rows.binary()
    dense = model.of_words(rows.where(rows.indices < known), chunk.characters)
    return product(transposed(rows).between(known, rows.width), dense)


def _decompose(rows: Rows, features: Rows, seed: int, threads: int) -> np.ndarray:
    """The leading eigenvectors of (A'A minus its diagonal), with A = rows @ features, weighted by
    their eigenvalues.

    Without its diagonal the matrix counts only what features have to do with each other. With it,
    the commonest word of short texts would take a dimension for itself.
    """
    columns = transposed(rows, threads)
    by_feature = transposed(features)
    squares = squared_lengths(columns, np.ones(rows.height, np.float32))
    diagonal = squared_lengths(by_feature, squares)[:, None]

    def apply(basis: np.ndarray) -> np.ndarray:
        by_term = product(
            columns, product(rows, product(features, basis, threads), threads), threads
        )
        return product(by_feature, by_term, threads, onto=-diagonal * basis)

    basis, values, axes = leading_axes(
        apply, (features.width, TERM_DIMENSIONS), POWER_STEPS, seed, threads
    )
    full = max(values[FULL_WEIGHT_RANK], values[0] / 100, 1e-30)
    return product(basis, axes * np.clip(values / full, 0, 1), threads)


def learn_term_vectors(
    sample: Block,
    embeddings: np.ndarray | None,
    vocabulary: Vocabulary,
    han_folds: Mapping[str, str],
    *,
    seed: int,
    threads: int,
) -> TermVectors:
    """Learn from a sample of the documents, under the idf-cosine, and any embeddings of those."""
    idf, rows = vocabulary.idf, sample.rows
    columns, inverse_norms = sample.columns, sample.inverse_norms
    totals = product(columns, inverse_norms[:, None], threads)[:, 0]

    # Each character is a hidden feature, in whichever script it is written.
    folds = np.arange(_LAST_HAN + 1, dtype=np.int32)
    folds[code_points("".join(han_folds))] = code_points("".join(han_folds.values()))
    spelled = _characters(vocabulary)
    distinct, numbers = np.unique(folds[spelled.indices], return_inverse=True)
    spelled = spelled._replace(indices=numbers.astype(np.int32), width=len(distinct))
    holders = np.bincount(spelled.indices, columns.lengths[spelled.owners], len(distinct))
    character_weights = CHARACTER_WEIGHT * inverse_frequencies(holders, rows.height)
    character_totals = np.bincount(spelled.indices, totals[spelled.owners], len(distinct))

    # Scaling by the root of each column's sum keeps common features from taking every dimension.
    sums = np.concatenate([totals * idf, character_totals * character_weights])
    weights = np.concatenate([idf, character_weights]) / np.sqrt(sums + sums[sums > 0].mean())
    by_term, by_character = np.split(weights.astype(np.float32), [len(idf)])

    core = np.zeros(len(idf), bool)
    core[top_k(columns.lengths, CORE_TERMS)] = True
    size = int(core.sum())
    parts = -(-columns.lengths[core].sum() // CORE_ENTRIES)
    some = evenly(np.arange(rows.height), -(-rows.height // parts))
    core_rows = scaled(rows.take(some).with_columns(core), inverse_norms[some])
    own = Rows(np.arange(size + 1), np.arange(size, dtype=np.int32), by_term[core], size)
    shared = scaled(spelled.take(core), by_column=by_character)
    features = own.beside(
        shared._replace(indices=shared.indices + size, width=size + len(distinct))
    )
    basis = _decompose(core_rows, features, seed, threads)

    # The other terms get what one more power step would give them.
    terms = kernels.core.aligned_rows(len(idf), TERM_DIMENSIONS)
    terms[core] = product(features, basis, threads)
    documents = product(rows, terms, threads, inverse_norms)
    terms = product(columns, documents, threads, by_term * by_term, inverse_norms)
    exact = basis[:size] * by_term[core, None]
    stepped = terms[core]
    terms *= safe_divide(
        np.einsum("td,td->d", exact, stepped), np.einsum("td,td->d", stepped, stepped)
    ).astype(np.float32)
    terms[core] = exact
    characters = basis[size:] * by_character[:, None]
    terms = product(spelled, characters, threads, onto=terms) if len(distinct) else terms

    forms = np.flatnonzero(np.isin(folds, distinct)).astype(np.int32)
    mean = np.empty(0) if embeddings is None else embeddings.mean(axis=0, dtype=np.float64)
    return TermVectors(
        terms=Quantized.of(terms, threads),
        characters=Quantized.of(characters),
        code_points=forms,
        character_rows=np.searchsorted(distinct, folds[forms]).astype(np.int32),
        embedding_mean=mean.astype(np.float32),
    )
