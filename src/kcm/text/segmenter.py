"""jieba's segmentation of Han runs, through rjieba, jieba or a user's own `jieba.Tokenizer`."""

from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from kcm.errors import InputError, require
from kcm.text.characters import HAN, code_points, from_code_points

Cut = Callable[[str], list[str]]
NAMES = ("rjieba", "jieba")
_PIECE = 2000


def make_cut(segmenter: Any, words: list[tuple[str, int | None]]) -> Cut:
    """A cutting function that knows `words`, without changing any shared dictionary."""
    if not isinstance(segmenter, str):
        return lambda text: list(segmenter.cut(text))
    if segmenter == "rjieba":
        import rjieba

        # The module's own instance would carry words that other code has added to it.
        engine: Any = rjieba.Jieba()
    else:
        engine = require("jieba", "jieba", 'segmenter="jieba"').Tokenizer()
        # `initialize` would print, and keep a cache in the shared temp folder.
        engine.FREQ, engine.total = engine.gen_pfdict(engine.get_dict_file())
        engine.initialized = True
    for word, frequency in words:
        # A listed frequency may favour a word further, but never leave it too rare to be cut.
        engine.add_word(word, max(frequency or 0, engine.suggest_freq(word)), None)
    return engine.cut if segmenter == "rjieba" else engine.lcut


def _pieces(text: str) -> Iterator[str]:
    start = 0
    while start < len(text):
        stop = text.find("\n", start + _PIECE) + 1 or len(text)
        yield text[start:stop]
        start = stop


def han_spans(cut: Cut, folded: np.ndarray, kinds: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Starts and stops of the words in all Han runs."""
    han = kinds == HAN
    sent = han.copy()
    sent[1:] |= han[:-1]  # one separator after each run
    positions = np.flatnonzero(sent)
    codes = np.where(han[positions], folded[positions], np.uint32(ord("\n")))
    # Pieces this small keep their words in the cache. Joining the words and finding the joints
    # is twice as fast as `len` on each.
    joined = "".join(["\0".join(cut(piece)) + "\0" for piece in _pieces(from_code_points(codes))])
    joints = np.flatnonzero(code_points(joined) == 0)
    bounds = np.concatenate([[0], joints - np.arange(len(joints))])
    if bounds[-1] != len(codes):
        raise InputError("the segmenter must return every character of its text, in order")
    starts = positions[bounds[:-1]]
    keep = han[starts]
    return starts[keep], (starts + np.diff(bounds))[keep]
