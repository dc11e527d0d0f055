"""jieba's segmentation of Han runs, through rjieba, jieba or a user's own `jieba.Tokenizer`."""

from collections.abc import Callable
from copy import copy
from typing import Any

import numpy as np

from kcm.errors import InputError, require
from kcm.text._tokens import mark_ends
from kcm.text.characters import from_code_points

Cut = Callable[[str], list[str]]
NAMES = ("rjieba", "jieba")
_PIECE = 2000  # characters; so few words stay in the cache


def _teach_folded(engine: Any, folded_words: list[tuple[str, str]]) -> None:
    """Make each word as likely in its folded form as the dictionary has it in its own."""
    frequencies = [(folded, engine.suggest_freq(word)) for word, folded in folded_words]
    for folded, frequency in frequencies:
        engine.add_word(folded, max(frequency, engine.suggest_freq(folded)), None)


def make_engine(
    name: str, words: list[tuple[str, int | None]], folded_words: list[tuple[str, str]]
) -> Any:
    """A segmenter of kcm's own. The arguments are as for `make_cut`."""
    if name == "rjieba":
        import rjieba

        # The module's own instance would carry words that other code has added to it.
        engine: Any = rjieba.Jieba()
    else:
        engine = require("jieba", "jieba", 'segmenter="jieba"').Tokenizer()
        # `initialize` would print, and keep a cache in the shared temp folder.
        engine.FREQ, engine.total = engine.gen_pfdict(engine.get_dict_file())
        engine.initialized = True
    _teach_folded(engine, folded_words)
    for word, frequency in words:
        # A listed frequency may favour a word further, but never leave it too rare to be cut.
        engine.add_word(
            word, 1 if frequency == 0 else max(frequency or 0, engine.suggest_freq(word)), None
        )
    return engine


def make_cut(
    segmenter: Any, words: list[tuple[str, int | None]], folded_words: list[tuple[str, str]]
) -> Cut:
    """A function that cuts folded text with jieba itself. No dictionary that others share is
    changed.

    Args:
        words: More words, with any frequencies.
        folded_words: Words of the dictionary, each with its folded form.
    """
    if not isinstance(segmenter, str):
        if hasattr(segmenter, "FREQ"):
            segmenter.check_initialized()
            segmenter = copy(segmenter)
            segmenter.FREQ = dict(segmenter.FREQ)
            _teach_folded(segmenter, [pair for pair in folded_words if segmenter.FREQ.get(pair[0])])
        return lambda text: list(segmenter.cut(text))
    return make_engine(segmenter, words, folded_words).lcut


def splitting(cut: Cut, words: set[str]) -> Cut:
    """A cut that never gives these words whole. jieba's own way to do that is process-wide."""

    def parts(word: str) -> list[str]:
        halves = ((cut(word[:n]) + cut(word[n:])) for n in range(len(word) // 2, len(word)))
        return [
            piece
            for part in min(halves, key=len)
            for piece in (list(part) if part in words else [part])
        ]

    pieces = {word: parts(word) for word in words if len(word) > 1}
    return (
        (lambda text: [piece for word in cut(text) for piece in pieces.get(word, (word,))])
        if pieces
        else cut
    )


def han_ends(cut: Cut, runs: np.ndarray) -> np.ndarray:
    """A mask of the characters that end a word, given runs of Han characters on a line each."""
    text, ends, start = from_code_points(runs), np.zeros(len(runs), np.uint8), 0
    while start < len(text):
        stop = text.find("\n", start + _PIECE) + 1 or len(text)
        if mark_ends(cut(text[start:stop]), ends[start:stop]) != stop - start:
            raise InputError("the segmenter must return every character of its text, in order")
        start = stop
    return ends
