"""What the words that are dropped say about those that stay, and words that a negation changes."""

import re

import numpy as np

from kcm.kernels.keys import KeySet
from kcm.text.characters import BLANK, DIGIT, Alphabet, code_points
from kcm.text.tokens import (
    AFTER,
    AFTER_NOUN_CUE,
    AFTER_NUMBER,
    AFTER_VERB_CUE,
    BEFORE_OBJECT,
    LINKED_BY_AMPERSAND,
    LINKED_BY_AND,
    LINKED_BY_DOT,
    LINKED_BY_OF,
    OPENS,
)

# What a word says of the next one, and of the one before.
_CUES = {
    AFTER_NOUN_CUE: "a an the its their our his her my your any each every 的 之",
    AFTER_VERB_CUE: "we i you they he she it who which can could may might must shall should "
    "will would "
    "not never cannot don't doesn't didn't isn't aren't wasn't can't won't also "
    "已 已经 将 要 能 可以 能够 应该 正在 也 还 并 就 都",
    LINKED_BY_OF: "of",
    LINKED_BY_AND: "and",
}
_OBJECTS = "a an the its their our his her my your them him me us 了 着"
_NAME_DOTS = code_points("·・‧•")
_LONGER_NEGATIONS = ("不是很", "不是太", "不怎么", "不那么", "不太", "不够", "不大", "不很", "不算")
# A site's or a section's name after a title: "Oil falls - Reuters", "油价下跌_财经_网易".
_TITLE_TAIL = re.compile(
    r"(?:(?:\s[-–—:»/]+\s|[|｜_]|(?<=[^\x00-\x7f])[-－—]+)[^-–—|｜_,，。]{2,22})+$"
)
_LONGEST_TITLE = 200


def title_tail(title: str) -> int:
    """How many of a title's last characters are a site's or a section's name."""
    found = len(title) <= _LONGEST_TITLE and _TITLE_TAIL.search(title)
    return len(found[0]) if found and 2 * found.start() > len(found[0]) else 0


class Cues:
    """Gives tokens the flags that their neighbours call for."""

    def __init__(self, alphabet: Alphabet) -> None:
        flags = {word: [flag, 0] for flag, words in _CUES.items() for word in words.split()}
        for word in _OBJECTS.split():
            flags.setdefault(word, [0, 0])[1] = BEFORE_OBJECT
        self._known = KeySet(alphabet.keys(list(flags), as_written=True))
        self._next, self._previous = np.array([*flags.values(), [0, 0]], np.uint8).T.copy()

    def flags(
        self,
        keys: np.ndarray,
        words: np.ndarray,
        spans: tuple[np.ndarray, np.ndarray],
        text: tuple[np.ndarray, np.ndarray],
        piece_starts: np.ndarray,
    ) -> np.ndarray:
        """The flags of every token, stop words included.

        Args:
            keys, words: Each distinct word's key as it is written, and each token's word.
            spans: The tokens' starts and stops.
            text: The folded characters and their kinds.
            piece_starts: Where each title and text starts in them.
        """
        starts, stops = spans
        folded, kinds = text
        cues = self._known.find(keys)
        flags = np.zeros(len(words), np.uint8)
        gaps = starts - np.append(stops.dtype.type(0), stops)[:-1]
        wide = np.flatnonzero(gaps > 0)
        before, apart = starts.take(wide) - 1, gaps.take(wide)
        blank, touching = kinds.take(before) == BLANK, gaps == 0
        # Text that is wrapped has a line break, and perhaps an indent, where a space would be.
        touching[wide] = (folded.take(before) == ord(" ")) & (
            folded.take(before + 1 - apart) == ord(" ")
        )
        firsts = np.searchsorted(starts, piece_starts)
        touching[firsts[firsts < len(starts)]] = False
        beside = touching[1:]
        flags[1:] = self._next[cues].take(words[:-1]) * beside
        flags[wide[(apart > blank) & (kinds.take(before - blank) == DIGIT)]] = AFTER_NUMBER
        flags[wide[(apart == 1) & np.isin(folded.take(before), _NAME_DOTS, kind="sort")]] = (
            LINKED_BY_DOT
        )
        flags[wide[(apart == 3) & (folded.take(before - 1) == ord("&"))]] = LINKED_BY_AMPERSAND
        # "Japan, and Korea" is a list.
        parted = (
            np.flatnonzero(np.isin(flags[2:], (LINKED_BY_OF, LINKED_BY_AND)) & ~beside[:-1]) + 2
        )
        flags[parted] = 0
        flags[:-1] |= self._previous[cues].take(words[1:]) * beside
        return flags


def of_kept(cues: np.ndarray, kept: np.ndarray, flags: np.ndarray) -> np.ndarray:
    """The kept tokens' cues, without links to tokens that were dropped.

    `flags` are their others.
    """
    cues = cues[kept]
    steps = np.diff(kept, prepend=-3) * (flags & OPENS == 0)
    links = np.flatnonzero(cues & AFTER >= LINKED_BY_OF)
    kinds = cues[links] & AFTER
    broken = steps[links] != np.where(kinds < LINKED_BY_DOT, 2, 1)
    cues[links[broken]] -= (kinds - np.uint8(AFTER_NOUN_CUE) * (kinds == LINKED_BY_OF))[broken]
    return cues


def negated(folded: np.ndarray, starts: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The Chinese tokens that follow a negation, and where each one's negation starts."""
    marks = np.flatnonzero(folded == ord("不"))
    if not len(marks) or not len(starts):
        return marks[:0], marks[:0]
    following = folded.take(marks + np.arange(3)[:, None], mode="clip")
    lengths = np.ones(len(marks), np.int64)
    for negation in _LONGER_NEGATIONS:
        size = len(negation)
        lengths[(following[:size] == code_points(negation)[:, None]).all(axis=0)] = size
    tokens = np.minimum(np.searchsorted(starts, marks + lengths), len(starts) - 1)
    after = folded.take(marks + lengths, mode="clip")
    # 喜不喜欢 is a question.
    found = (starts[tokens] == marks + lengths) & (after >= 0x3400) & (after != folded[marks - 1])
    return tokens[found], marks[found]
