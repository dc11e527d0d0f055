"""The terms that a model knows, and the step from tokens to rows over them."""

from functools import cached_property
from typing import NamedTuple

import numpy as np

from kcm.rows import Rows
from kcm.strings import Strings
from kcm.text.keys import KeySet
from kcm.text.tokens import LONGEST_PHRASE, Tokens


class Terms(NamedTuple):
    """One entry a term. A term's number is its position."""

    keys: np.ndarray  # uint64
    frequencies: np.ndarray  # float32: documents that hold it, faded by any half-life
    sizes: np.ndarray  # uint8: its tokens; 0 for a lone Han character

    def take(self, which: np.ndarray) -> "Terms":
        return Terms(*(column[which] for column in self))

    def plus(self, other: "Terms") -> "Terms":
        return Terms(*map(np.concatenate, zip(self, other, strict=True)))


NO_TERMS = Terms(np.empty(0, np.uint64), np.empty(0, np.float32), np.empty(0, np.uint8))


def match(tokens: Tokens, known: KeySet) -> np.ndarray:
    """`terms[n, i]`: the known term of n + 1 tokens that starts at token i, or -1."""
    terms = np.full((LONGEST_PHRASE, len(tokens.words)), -1, np.int32)
    terms[0] = known.find(tokens.keys).take(tokens.words)
    for size in range(2, LONGEST_PHRASE + 1):
        starts = tokens.phrase_starts(size)
        terms[size - 1, starts] = known.find(tokens.phrase_keys(starts, size))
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

    @cached_property
    def shares(self) -> np.ndarray:
        """The share of documents that hold each term."""
        return np.clip(self.terms.frequencies / np.float32(self.documents), 1e-12, 1)

    def rows(self, tokens: Tokens, weights: np.ndarray | None = None) -> Rows:
        """Each document's terms, with how often they occur."""
        return tokens.rows(match(tokens, self.known), len(self), weights)[0]
