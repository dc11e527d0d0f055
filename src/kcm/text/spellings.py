"""Which spelling of each term the corpus uses most."""

import re
import unicodedata
from functools import partial
from typing import NamedTuple

import numpy as np

from kcm.kernels.keys import KeyCounter, KeySet, factorize
from kcm.kernels.rows import Rows
from kcm.text import _terms
from kcm.text.characters import from_code_points
from kcm.text.tokens import Tokens

_FEW_SPELLINGS = 50_000


# What a word in a heading in capitals counts for in the choice of a spelling. It is a power of
# two, so that sums are the same in any order.
SHOUTED_SAY = 2.0**-24
_ACRONYM = re.compile(r"[A-Z]{1,3}|[^AEIOUY]+|.*[\d.&].*")


def calmed(text: str) -> str:
    """Words that were seen only in a heading in capitals. Those that may be acronyms stay so."""
    return " ".join(
        word if _ACRONYM.fullmatch(word) else word.capitalize() for word in text.split(" ")
    )


def readable(spelled: Rows) -> list[str]:
    """`Tokens.spell`'s rows as strings: half-width, with a space only between non-Han words."""
    codes = spelled.indices.copy()
    codes[spelled.indptr[1:] - 1] = ord("\n")
    joints = np.flatnonzero(codes == 0)
    han = ((codes >= 0x3400) & (codes <= 0x9FFF)) | (codes >= 0x20000)
    codes[joints[~han[joints - 1] & ~han[joints + 1]]] = ord(" ")
    invisible = (codes == 0) | (codes == 0xAD) | (codes == 0xFEFF) | (codes >> 4 == 0x200)
    lines = from_code_points(codes[~invisible]).split("\n")[:-1]
    # One at a time, since nearly all pass the quick check that spares the work.
    return list(map(partial(unicodedata.normalize, "NFKC"), lines))


class Spelled(NamedTuple):
    """One entry a spelling."""

    spelling_keys: np.ndarray
    keys: np.ndarray
    sizes: np.ndarray
    counts: np.ndarray
    codes: Rows

    def take(self, which: np.ndarray) -> "Spelled":
        keys, term_keys, sizes, counts, codes = self
        return Spelled(
            keys[which], term_keys[which], sizes[which], counts[which], codes.take(which)
        )

    def texts(self) -> list[str]:
        texts, shouted = readable(self.codes), self.counts < 0.5
        return [
            calmed(text) if only else text
            for text, only in zip(texts, shouted.tolist(), strict=True)
        ]


def _totals(parts: list[Spelled]) -> Spelled:
    """Each spelling once, with its counts added up."""
    *columns, codes = zip(*parts, strict=True)
    spelling_keys, keys, sizes, counts = map(np.concatenate, columns)
    numbers, firsts = factorize(spelling_keys)
    every = Spelled(spelling_keys, keys, sizes, counts, Rows.stack(codes))
    return every.take(firsts)._replace(counts=np.bincount(numbers, counts).astype(np.float64))


class Spellings:
    """Mergeable counts of how terms are spelled."""

    def __init__(self, part: Spelled) -> None:
        self._parts = [part]
        # Once there are many, the first part holds those met so far, and this finds them in it.
        self._met = KeySet()

    @classmethod
    def of_words(cls, tokens: Tokens, wanted: np.ndarray, say: np.ndarray) -> "Spellings":
        """`say` is what each token counts for."""
        counts = np.bincount(tokens.words, say, len(wanted))
        words = np.flatnonzero(wanted & (counts > 0))
        sizes = (~tokens.minor[words]).astype(np.uint8)
        codes = tokens.spelled.take(words)
        return cls(
            Spelled(tokens.spelling_keys[words], tokens.keys[words], sizes, counts[words], codes)
        )

    @classmethod
    def of_phrases(
        cls, tokens: Tokens, starts: np.ndarray, keys: np.ndarray, size: int, say: np.ndarray
    ) -> "Spellings":
        words = tokens.phrase_words(starts, size)
        bounds = np.arange(len(starts) + 1) * size
        spelling_keys = _terms.hash_runs(tokens.spelling_keys[words].ravel(), bounds)
        numbers, firsts = factorize(spelling_keys)
        return cls(
            Spelled(
                spelling_keys[firsts],
                keys[firsts],
                np.full(len(firsts), size, np.uint8),
                np.bincount(numbers, say[starts]),
                tokens.spell(words[firsts]),
            )
        )

    def merge(self, other: "Spellings") -> "Spellings":
        for part in other._parts:
            if len(self._met):
                found = self._met.find(part.spelling_keys)
                met = np.flatnonzero(found >= 0)
                self._parts[0].counts[found.take(met)] += part.counts.take(met)
                part = part.take(np.flatnonzero(found < 0))
            self._parts.append(part)
        if sum(len(part.keys) for part in self._parts[1:]) > max(len(self._met), _FEW_SPELLINGS):
            self._parts = [_totals(self._parts)]
            self._met = KeySet(self._parts[0].spelling_keys)
        return self

    @property
    def keys(self) -> np.ndarray:
        """Those of the terms, ascending."""
        return KeyCounter(np.concatenate([part.keys for part in self._parts])).at_least(1)[0]

    def best(self, keys: np.ndarray) -> Spelled:
        """The commonest spelling of each of some terms."""
        totals, wanted = _totals(self._parts), KeySet(keys)
        some = np.flatnonzero(wanted.has(totals.keys))
        terms = wanted.find(totals.keys[some])
        counts = totals.counts[some]
        spellings = totals.spelling_keys[some]
        most = np.zeros(len(keys))
        first = np.full(len(keys), np.iinfo(np.uint64).max, np.uint64)
        np.maximum.at(most, terms, counts)
        tied = np.flatnonzero(counts == most[terms])
        np.minimum.at(first, terms[tied], spellings[tied])
        return totals.take(some[KeySet(spellings).find(first)])
