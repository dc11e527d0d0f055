"""What each character is, and what it folds to: no width, case, accent or Traditional form."""

import unicodedata
from collections.abc import Mapping

import numpy as np

from kcm.text import _terms

# Kinds. Everything from DIGIT up belongs to a word outside Chinese.
UNSEEN, EXPANDS, OTHER, BLANK, STOP, HAN, RARE_HAN, LINK, DOT, SUFFIX, DIGIT, MARK, LETTER = range(
    13
)
_PUNCTUATION = {
    **dict.fromkeys("\n\r。!?;|", STOP),
    **dict.fromkeys("-_'&", LINK),
    **dict.fromkeys("+#", SUFFIX),
    ".": DOT,
}
_LOOKALIKES = {"’": "'", "‐": "-", "‑": "-", "™": "®", "…": ",", "ı": "i", "ø": "o", "ł": "l"}
_CODE_BITS = 24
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
        return EXPANDS << _CODE_BITS if character.isalpha() else _describe(",", han_folds)
    if not folded:
        return MARK << _CODE_BITS
    category = unicodedata.category(folded)
    if folded in _PUNCTUATION:
        kind = _PUNCTUATION[folded]
    elif _is_han(folded):
        kind = HAN if is_common_han(folded) else RARE_HAN
    elif folded.isspace():
        kind = BLANK
    elif "\ufe00" <= folded <= "\ufe0f":  # selects an emoji's look
        kind = OTHER
    else:
        kind = {"L": LETTER, "M": LETTER, "N": DIGIT}.get(category[0], OTHER)
    # "real-time" and "real time" are one term.
    spaced = folded.isspace() or folded == "-" or category == "Cc"
    return kind << _CODE_BITS | ord(" " if spaced else folded)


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
        self._table[common] = HAN << _CODE_BITS | common
        self._table[code_points("".join(han_folds))] = UNSEEN

    def _read(self, text: str) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """The text's code points, their folded codes and their kinds, all aligned."""
        codes = code_points(text)
        entries = self._table.take(codes)
        if not entries.all():
            unseen = np.flatnonzero(entries == UNSEEN)
            for code in np.unique(codes[unseen]).tolist():
                self._table[code] = _describe(chr(code), self._han_folds)
            entries[unseen] = self._table.take(codes[unseen])
        return codes, entries & (1 << _CODE_BITS) - 1, (entries >> _CODE_BITS).astype(np.uint8)

    def read_all(self, texts: list[str]) -> tuple[list[str], np.ndarray, np.ndarray, np.ndarray]:
        """Codes, folded codes and kinds of texts, with a newline before, between and after.

        Returns the texts too, with ligatures spelled out so that they align.
        """
        codes, folded, kinds = self._read("\n".join(["", *texts, ""]))
        expands = kinds == EXPANDS
        if not expands.any():
            return texts, codes, folded, kinds
        for character in map(chr, np.unique(codes[expands]).tolist()):
            spelled = _fold(character, self._han_folds)
            texts = [text.replace(character, spelled) for text in texts]
        return self.read_all(texts)

    def keys(self, terms: list[str], *, as_written: bool = False) -> np.ndarray:
        """The key of each word or phrase, whichever way it is spelled.

        A plural has the key of its singular, unless the keys are wanted `as_written`.
        """
        terms, _, folded, _ = self.read_all(terms)
        lengths = np.fromiter(map(len, terms), np.int64, len(terms))
        stops = np.cumsum(lengths + 1)
        return _terms.hash_spans(folded, stops - lengths, stops, self.singular and not as_written)[
            0
        ]

    def fold(self, text: str) -> str:
        folded = self.read_all([text])[2][1:-1]
        return from_code_points(folded[folded > 0])

    def variants(self, text: str) -> dict[str, str]:
        """What the other forms of a text's Han characters fold to."""
        folded = set(self.fold(text))
        return {form: fold for form, fold in self._han_folds.items() if fold in folded}
