"""Find the words of spaced scripts, so that no segmenter has a say in `GPT-4` or `C++`."""

import numpy as np

from kcm.text.characters import DIGIT, DOT, LETTER, LINK, MARK, SUFFIX

# Longer runs are checksums and encoded data.
LONGEST_WORD = 48


def runs(mask: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Starts and stops of the runs of True. The mask begins and ends with False."""
    edges = np.flatnonzero(mask[1:] != mask[:-1]) + 1
    return edges[::2].copy(), edges[1::2].copy()


def word_spans(
    codes: np.ndarray, folded: np.ndarray, kinds: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Starts and stops of the words. Bare numbers and lone letters are not words."""
    inside = kinds >= DIGIT
    signs = np.flatnonzero((kinds >= LINK) & ~inside)
    sign = kinds[signs]
    before = kinds[signs - 1]
    after = kinds[signs + 1]
    beyond = np.minimum(signs + 2, len(kinds) - 1)
    closes = kinds[beyond] < DIGIT

    between = (before >= DIGIT) & (after >= DIGIT)
    possessive = (folded[signs] == ord("'")) & (folded[signs + 1] == ord("s")) & closes
    # "end.Next" and "1.First" lack a space; "node.js", "U.S" and "3.5G" do not.
    capital = (codes >= ord("A")) & (codes <= ord("Z"))
    new_sentence = (after == LETTER) & (
        (before == DIGIT) | capital[signs + 1] & ~capital[signs - 1] & ~capital[beyond]
    )
    joins = between & ((sign == LINK) & ~possessive | (sign == DOT) & ~new_sentence)
    inside[signs[joins]] = True

    trails = (sign == SUFFIX) & (before == LETTER)
    doubled = trails & (folded[signs] == ord("+")) & (folded[signs + 1] == ord("+"))
    sharp = trails & (folded[signs] == ord("#")) & (after < SUFFIX) & ~inside[signs - 2]
    inside[signs[doubled | sharp]] = True
    inside[signs[doubled] + 1] = True

    starts, stops = runs(inside)
    if not len(starts):
        return starts, stops
    # A run that starts with a digit is a word only if a letter follows, as in "5G".
    lettered = kinds[starts] == LETTER
    unsure = np.flatnonzero(~lettered)
    if len(unsure):
        bounds = np.stack([starts[unsure], stops[unsure]], axis=1).ravel()
        lettered[unsure] = np.maximum.reduceat(kinds, bounds)[::2] > MARK
    lengths = stops - starts
    keep = lettered & (lengths > 1) & (lengths <= LONGEST_WORD)
    return starts[keep], stops[keep]
