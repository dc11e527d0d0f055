"""What a token's place says of it: its neighbours, a title's tail, and a negation before it."""

import re

import numpy as np

from kcm.kernels.keys import KeySet
from kcm.text._tokens import (
    AFTER_NOUN_CUE,
    AFTER_VERB_CUE,
    BEFORE_OBJECT,
    LINKED_BY_AND,
    LINKED_BY_OF,
)
from kcm.text.characters import Alphabet, Folded, code_points, from_code_points
from kcm.text.marks import Marks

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
_LONGER_NEGATIONS = ("不是很", "不是太", "不怎么", "不那么", "不太", "不够", "不大", "不很", "不算")
_LONGEST_NAME = 22
# A site's or a section's name after a title: "Oil falls - Reuters", "油价下跌_财经_网易".
_TITLE_TAIL = re.compile(
    rf"(?:(?:\s[-–—:»/]+\s|[|｜_]|(?<=[^\x00-\x7f])[-－—]+)[^-–—|｜_,，。]{{2,{_LONGEST_NAME}}})+$"
)
_TAIL_MARKS = Marks(["-–—:»/|｜_－"])
_LONGEST_TITLE = 200


def title_tails(text: Folded, titles: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Where the name of a site or a section starts and stops, in each of the texts `titles`."""
    starts, stops = text.starts[titles], text.stops[titles]
    short = np.flatnonzero(stops - starts <= _LONGEST_TITLE)
    # The last separator stands near the end, and past the title's first third.
    earliest = np.maximum(stops - _LONGEST_NAME - len("- \n"), starts + (stops - starts) // 3)
    tails = stops.copy()
    for n in short[_TAIL_MARKS.in_spans(text.codes, earliest[short], stops[short]) > 0].tolist():
        found = _TITLE_TAIL.search(from_code_points(text.codes[starts[n] : stops[n]]))
        if found and 2 * found.start() > len(found[0]):
            tails[n] -= len(found[0])
    return tails, stops


class Cues:
    """The flags that some words give their neighbours."""

    def __init__(self, alphabet: Alphabet) -> None:
        flags = {word: flag for flag, words in _CUES.items() for word in words.split()}
        flags |= {word: flags.get(word, 0) | BEFORE_OBJECT for word in _OBJECTS.split()}
        self._known = KeySet(alphabet.keys(list(flags), as_written=True))
        self._flags = np.array(list(flags.values()), np.uint8)

    def of(self, keys: np.ndarray) -> np.ndarray:
        """For each word, by its key as it is written."""
        return self._known.values(self._flags, keys)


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
