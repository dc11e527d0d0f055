"""Tell in one pass which texts a regular expression could match, so that it runs on no others."""

from collections.abc import Iterable, Sequence

import numpy as np

from kcm.text._characters import Literals


class Marks:
    """Groups of strings, at most 32. A text has a group's bit if it holds any of its strings."""

    def __init__(self, groups: Sequence[Iterable[str]]) -> None:
        bits: dict[str, int] = {}
        for number, group in enumerate(groups):
            bits |= {mark: bits.get(mark, 0) | 1 << number for mark in group}
        self._literals = Literals(sorted(bits))
        self._bits = np.array([bits[mark] for mark in sorted(bits)], np.uint32)

    def in_spans(self, codes: np.ndarray, starts: np.ndarray, stops: np.ndarray) -> np.ndarray:
        return self._literals.bits_in_spans(self._bits, codes, starts, stops)
