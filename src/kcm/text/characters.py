"""What each character is, and what it folds to: no width, case, accent or Traditional form."""

import unicodedata
from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from kcm.text import _characters, _terms
from kcm.text._characters import (
    BLANK,
    CODE_BITS,
    DIGIT,
    DOT,
    EXPANDS,
    HAN,
    LETTER,
    LINK,
    MARK,
    OTHER,
    STOP,
    SUFFIX,
    UNSEEN,
    WHOLE_START,
)

_PUNCTUATION = {
    **dict.fromkeys("\n\r。!?;|", STOP),
    **dict.fromkeys("-_'&", LINK),
    **dict.fromkeys("+#", SUFFIX),
    ".": DOT,
}
_LOOKALIKES = {"’": "'", "‐": "-", "‑": "-", "™": "®", "…": ",", "ı": "i", "ø": "o", "ł": "l"}
_FIRST_COMMON_HAN, _LAST_COMMON_HAN = "\u4e00", "\u9fd5"


def code_points(text: str) -> np.ndarray:
    return np.frombuffer(text.encode("utf-32-le", "surrogatepass"), np.uint32)


def from_code_points(codes: np.ndarray) -> str:
    return str(codes.data, "utf-32-le", "surrogatepass")


def _is_han(character: str) -> bool:
    return "\u3400" <= character <= "\u9fff" or "\U00020000" <= character <= "\U0003ffff"


def is_common_han(character: str) -> bool:
    """Whether it is in the range of characters that jieba cuts."""
    return _FIRST_COMMON_HAN <= character <= _LAST_COMMON_HAN


def _fold(character: str, han_folds: Mapping[str, str]) -> str:
    """The folded form: usually one character, none for an accent, several for a ligature."""
    if character in _LOOKALIKES:
        return _LOOKALIKES[character]
    plain = unicodedata.normalize("NFKC", character)
    if len(plain) == 1 and _is_han(plain):
        return han_folds.get(plain, plain)
    letters = unicodedata.normalize("NFD", plain.casefold())
    kept = (
        _LOOKALIKES.get(letter, letter)
        for letter in letters
        if not "\u0300" <= letter <= "\u036f" and unicodedata.category(letter) != "Cf"
    )
    return unicodedata.normalize("NFC", "".join(kept))


def _describe(character: str, han_folds: Mapping[str, str]) -> int:
    """A table entry: the kind in the top byte, and the folded code below it."""
    folded = _fold(character, han_folds)
    if len(folded) > 1:
        # ℃ and ㎡ are symbols to a reader, not the letters that they stand for.
        return EXPANDS << CODE_BITS if character.isalpha() else _describe(",", han_folds)
    if not folded:
        return MARK << CODE_BITS
    category = unicodedata.category(folded)
    if folded in _PUNCTUATION:
        kind = _PUNCTUATION[folded]
    elif _is_han(folded):
        kind = HAN if is_common_han(folded) else WHOLE_START
    elif folded.isspace():
        kind = BLANK
    elif "\ufe00" <= folded <= "\ufe0f":  # selects an emoji's look
        kind = OTHER
    else:
        kind = {"L": LETTER, "M": LETTER, "N": DIGIT}.get(category[0], OTHER)
    # "real-time" and "real time" are one term.
    spaced = folded.isspace() or folded == "-" or category == "Cc"
    return kind << CODE_BITS | ord(" " if spaced else folded)


class Folded(NamedTuple):
    """Texts end to end, with a newline before, between and after them."""

    starts: np.ndarray  # int64: of each text, and of one more
    codes: np.ndarray  # uint32: each character as it is written
    folded: np.ndarray  # uint32
    kinds: np.ndarray  # uint8

    @property
    def stops(self) -> np.ndarray:
        return self.starts[1:] - 1


class Alphabet:
    """A look-up table over all of Unicode, filled as characters are met.

    Threads may share one: two of them can only ever write the same entry.

    Args:
        han_folds: The Simplified form of each Han character that has one.
        singular: Whether English plurals are folded too.
    """

    def __init__(self, han_folds: Mapping[str, str], *, singular: bool = False) -> None:
        self._han_folds, self.singular = han_folds, singular
        self._table = np.zeros(0x110000, np.uint32)
        # Most characters of a Chinese text fold to themselves, and are entered at once.
        common = np.arange(ord(_FIRST_COMMON_HAN), ord(_LAST_COMMON_HAN) + 1, dtype=np.uint32)
        self._table[common] = HAN << CODE_BITS | common
        self._table[code_points("".join(han_folds))] = UNSEEN

    def read(self, texts: list[str]) -> Folded:
        """The texts folded. Ligatures are spelled out first, so that the arrays align."""
        codes, starts = _characters.lay_out(list(texts))
        folded, kinds = _characters.fold(codes, self._table)
        if kinds.min() == UNSEEN:
            unseen = np.flatnonzero(kinds == UNSEEN)
            for code in np.flatnonzero(np.bincount(codes[unseen])).tolist():
                self._table[code] = _describe(chr(code), self._han_folds)
            folded[unseen], kinds[unseen] = _characters.fold(codes[unseen], self._table)
        if kinds.min() > EXPANDS:
            return Folded(starts, codes, folded, kinds)
        for character in map(chr, set(codes[kinds == EXPANDS].tolist())):
            spelled = _fold(character, self._han_folds)
            texts = [text.replace(character, spelled) for text in texts]
        return self.read(texts)

    def keys(self, terms: list[str], *, as_written: bool = False) -> np.ndarray:
        """The key of each word or phrase, whichever way it is spelled.

        A plural has the key of its singular, unless the keys are wanted `as_written`.
        """
        text, singular = self.read(terms), self.singular and not as_written
        return _terms.hash_spans(text.folded, text.starts[:-1], text.stops, singular)[0]

    def fold(self, text: str) -> str:
        folded = self.read([text]).folded[1:-1]
        return from_code_points(folded[folded > 0])

    def variants(self, text: str) -> dict[str, str]:
        """What the other forms of a text's Han characters fold to."""
        folded = set(self.fold(text))
        return {form: fold for form, fold in self._han_folds.items() if fold in folded}
