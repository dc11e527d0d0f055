"""The terms that a model knows, and the step from tokens to rows over them."""

from copy import copy
from functools import cached_property
from typing import NamedTuple

import numpy as np

from kcm.kernels.keys import NO_KEYS, KeySet
from kcm.kernels.linalg import inverse_frequencies
from kcm.kernels.strings import Strings
from kcm.text.tokens import LONGEST_PHRASE, Tokens


class Terms(NamedTuple):
    """One entry a term. A term's number is its position."""

    keys: np.ndarray  # uint64
    frequencies: np.ndarray  # float32: documents that hold it, faded by any half-life
    in_margins: np.ndarray  # float32: those of them that have it only in their margins
    sizes: np.ndarray  # uint8: its tokens; 0 for a lone Han character or a particle

    def take(self, which: np.ndarray) -> "Terms":
        return Terms(*(column[which] for column in self))

    def plus(self, other: "Terms") -> "Terms":
        return Terms(*map(np.concatenate, zip(self, other, strict=True)))


def match(tokens: Tokens, known: KeySet) -> np.ndarray:
    """`terms[n, i]`: the known term of n + 1 tokens that starts at token i, or -1."""
    terms = np.full((LONGEST_PHRASE, len(tokens.words)), -1, np.int32)
    terms[0] = known.find(tokens.keys).take(tokens.words)
    for size in range(2, LONGEST_PHRASE + 1):
        starts, keys = tokens.phrases(size)
        terms[size - 1, starts] = known.find(keys)
    return terms


class Vocabulary:
    def __init__(self, terms: Terms, spellings: Strings, documents: float) -> None:
        self.terms = terms
        self.spellings = spellings
        self.documents = documents

    def __len__(self) -> int:
        return len(self.terms.keys)

    @cached_property
    def known(self) -> KeySet:
        return KeySet(self.terms.keys)

    @property
    def idf(self) -> np.ndarray:
        return inverse_frequencies(self.terms.frequencies, self.documents)

    def idf_of(self, terms: np.ndarray) -> np.ndarray:
        """The idf of some terms. A word that is none, numbered -1, counts as in one document."""
        frequencies = np.where(terms >= 0, self.terms.frequencies[terms], min(self.documents, 1))
        return inverse_frequencies(frequencies, self.documents)

    @classmethod
    def blank(cls) -> "Vocabulary":
        none = np.empty(0, np.float32)
        return cls(Terms(NO_KEYS, none, none, np.empty(0, np.uint8)), Strings.of([]), 0)

    def counted(
        self, frequencies: np.ndarray, in_margins: np.ndarray, documents: float
    ) -> "Vocabulary":
        """The same terms with other frequencies."""
        other = copy(self)
        other.terms = self.terms._replace(
            frequencies=frequencies.astype(np.float32), in_margins=in_margins.astype(np.float32)
        )
        other.documents = float(documents)
        return other

    def keep(self, mask: np.ndarray) -> "Vocabulary":
        return Vocabulary(self.terms.take(mask), self.spellings.take(mask), self.documents)
