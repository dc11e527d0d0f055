"""The terms that a model knows, and the step from tokens to rows over them."""

from copy import copy
from functools import cached_property
from typing import NamedTuple

import numpy as np

from kcm.kernels.keys import NO_KEYS, KeySet
from kcm.kernels.linalg import inverse_frequencies
from kcm.kernels.strings import Strings
from kcm.text.parts_of_speech import UNTAGGED
from kcm.text.spellings import readable
from kcm.text.tokenizer import Tokenizer
from kcm.text.tokens import LONGEST_PHRASE, Tokens

# Rarer terms are tagged only when a document that holds them is annotated, to save time.
MIN_TAGGED_SHARE = 4e-4
# Two pieces are one word if each stands beside the other in this share of its documents. One of
# them will do if either is a lone character. Lower joins set phrases too.
WORD_BOND, LONGEST_NEW_WORD = 0.6, 6


class Terms(NamedTuple):
    """One entry a term. A term's number is its position."""

    keys: np.ndarray  # uint64
    frequencies: np.ndarray  # float32: documents that hold it, faded by any half-life
    in_margins: np.ndarray  # float32: those of them in which it is furniture, beyond chance
    sizes: np.ndarray  # uint8: its tokens; 0 for a lone Han character or a particle
    tags: np.ndarray  # uint8: its part of speech, or its last word's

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

    @property
    def is_chinese(self) -> np.ndarray:
        """For each term, by the first byte of its spelling: Han characters' is 0xE3 or more."""
        return self.spellings.utf8.take(self.spellings.bounds[:-1], mode="clip") >= 0xE3

    def idf_of(self, terms: np.ndarray) -> np.ndarray:
        """The idf of some terms. A word that is none, numbered -1, counts as in one document."""
        frequencies = np.where(terms >= 0, self.terms.frequencies[terms], min(self.documents, 1))
        return inverse_frequencies(frequencies, self.documents)

    @classmethod
    def blank(cls) -> "Vocabulary":
        none = np.empty(0, np.float32)
        return cls(
            Terms(NO_KEYS, none, none, np.empty(0, np.uint8), np.empty(0, np.uint8)),
            Strings.of([]),
            0,
        )

    def counted(
        self, frequencies: np.ndarray, in_margins: np.ndarray, documents: float
    ) -> "Vocabulary":
        """The same terms with other frequencies."""
        other = copy(self)
        other.terms = self.terms._replace(
            frequencies=frequencies.astype(np.float32),
            in_margins=np.maximum(in_margins, 0).astype(np.float32),
        )
        other.documents = float(documents)
        return other

    def tagged(self, tokenizer: Tokenizer, some: np.ndarray | None = None) -> "Vocabulary":
        """With a part of speech for `some` terms, or for those common enough to name a topic."""
        terms, tags = self.terms, self.terms.tags.copy()
        common = terms.frequencies >= self.documents * MIN_TAGGED_SHARE
        wanted = (tags == UNTAGGED) & (
            common if some is None else np.isin(np.arange(len(tags)), some)
        )
        words, phrases = (
            np.flatnonzero(wanted & kind) for kind in (terms.sizes <= 1, terms.sizes > 1)
        )
        tags[words] = tokenizer.tagger(self.spellings.get(words))
        tags[phrases] = tokenizer.tagger.of_phrases(self.spellings.get(phrases))
        other = copy(self)
        other.terms = terms._replace(tags=tags)
        return other

    def bonds(self, terms: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """How freely words combine, given the result of `match`.

        At each token: how often, in the corpus, what ends before it goes on to it, and how often
        what starts at it follows what is before it.
        """
        one, two, three = self.terms.frequencies.take(terms) * (terms >= 0)
        forward, backward = np.zeros((2, len(one)), np.float32)
        forward[1:] = two[:-1] / (one[:-1] + 1)
        backward[1:] = two[:-1] / (one[1:] + 1)
        forward[2:] = np.maximum(forward[2:], three[:-2] / (np.maximum(two[:-2], three[:-2]) + 1))
        backward[1:] = np.maximum(backward[1:], three[:-1] / (np.maximum(two[1:], three[:-1]) + 1))
        return np.minimum(forward, 0.98), np.minimum(backward, 0.98)

    def words(self, tokens: Tokens) -> list[str]:
        """One text's tokens, with the pieces of a Chinese word that the corpus has shown as one."""
        forward, backward = self.bonds(match(tokens, self.known))
        words = readable(tokens.spell(tokens.words[:, None]))
        han = tokens.is_han[tokens.words]
        lone = tokens.minor[tokens.words]
        result = words[:1]
        for n in range(1, len(words)):
            bond = (max if lone[n - 1] or lone[n] else min)(forward[n], backward[n])
            joins = (
                han[n - 1]
                and han[n]
                and bond >= WORD_BOND
                and len(result[-1] + words[n]) <= LONGEST_NEW_WORD
            )
            result[-1:] = [result[-1] + words[n]] if joins else [result[-1], words[n]]
        return result

    def keep(self, mask: np.ndarray) -> "Vocabulary":
        return Vocabulary(self.terms.take(mask), self.spellings.take(mask), self.documents)
