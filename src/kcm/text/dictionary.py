"""Word lists: kcm's own, and users' dictionaries in jieba's format."""

import os
import re
from collections.abc import Iterable
from pathlib import Path

import numpy as np

from kcm.errors import InputError
from kcm.text.characters import DIGIT, Alphabet, from_code_points

WordSource = str | os.PathLike[str] | Iterable[str] | None

# A word, which may hold spaces, then an optional frequency and an optional part of speech.
# After Chinese any lower-case word is a tag, as for jieba. Elsewhere only jieba's own tags count,
# so that "hard disk" is not the word "hard" tagged "disk".
_TAGS = "[a-z]|a[dgn]|[dmnrtvz]g|df|eng|mq|n[rstwxz]|nrfg|nrt|r[rz]|u[dgjlvz]|v[dinq]"
_ENTRY = re.compile(
    rf"(.+?)(?:\s+(\d+)(?:\s+[A-Za-z_]+)?|\s+(?:{_TAGS})|(?<=[\u3400-\u9fff])\s+[a-z]+)?", re.DOTALL
)


def packaged_words(name: str) -> list[str]:
    text = (Path(__file__).parent / "data" / name).read_text("utf-8")
    return [word for line in text.splitlines() if line[:1] != "#" for word in line.split()]


def listed_lines(source: WordSource) -> list[str]:
    """The non-empty lines of a file, or the non-empty items of a list."""
    if isinstance(source, str | os.PathLike):
        from kcm.corpus.streams import decode

        source = decode(Path(source).read_bytes()).splitlines()
    lines = list(() if source is None else source)
    if not all(isinstance(line, str) for line in lines):
        raise InputError("a word list must be a file's path or a list of strings")
    if isinstance(source, set | frozenset):
        lines.sort()
    return [line.strip() for line in lines if line.strip()]


def parse_entry(line: str) -> tuple[str, int | None]:
    """A dictionary line's word and frequency."""
    found = _ENTRY.fullmatch(line)
    assert found
    return found[1], int(found[2]) if found[2] else None


class WholeWords:
    """Finds entries that must come out whole, whatever a segmenter would make of them."""

    def __init__(self, words: Iterable[str], alphabet: Alphabet) -> None:
        self._words = {folded for word in words if len(folded := alphabet.fold(word)) > 1}
        self._lengths: dict[str, list[int]] = {}
        self._first, self._second = np.zeros((2, 0x110000), bool)
        for word in sorted(self._words, key=len, reverse=True):
            lengths = self._lengths.setdefault(word[:2], [])
            if len(word) not in lengths:
                lengths.append(len(word))
            self._first[ord(word[0])] = self._second[ord(word[1])] = True
        self._openings = np.array(
            sorted(ord(a) << 32 | ord(b) for a, b in map(tuple, self._lengths))
        )

    def spans(self, folded: np.ndarray, kinds: np.ndarray) -> list[tuple[int, int]]:
        """The leftmost, longest matches that cut no word of a spaced script in two."""
        starts = np.flatnonzero(self._first.take(folded[:-1]))
        starts = starts[self._second.take(folded[starts + 1])]
        starts = starts[(kinds[starts] < DIGIT) | (kinds[starts - 1] < DIGIT)]
        openings = folded[starts].astype(np.int64) << 32 | folded[starts + 1]
        nearest = self._openings.take(np.searchsorted(self._openings, openings), mode="clip")
        starts = starts[nearest == openings]
        text = from_code_points(folded) if len(starts) else ""
        found: list[tuple[int, int]] = []
        for start in starts.tolist():
            if found and start < found[-1][1]:
                continue
            for length in self._lengths[text[start : start + 2]]:
                stop = start + length
                if (
                    stop < len(text)
                    and text[start:stop] in self._words
                    and min(kinds[stop - 1], kinds[stop]) < DIGIT
                ):
                    found.append((start, stop))
                    break
        return found
