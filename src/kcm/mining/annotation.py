"""Each document's place on the map, its own keywords, and related ones that it lacks."""

from collections.abc import Iterator
from functools import cached_property
from typing import Any

import numpy as np

from kcm.linalg import top_per_row
from kcm.mining.placing import place
from kcm.mining.topics import overlaps
from kcm.rows import Rows, offsets
from kcm.state import State
from kcm.text.keys import KeySet, number
from kcm.text.repeats import without_notices
from kcm.text.spellings import readable
from kcm.text.tokens import IN_TITLE, LONGEST_PHRASE, Tokens
from kcm.text.vectors import Vectors

P = dict(title=2.0, early=1.0, lead=20, tfp=0.8, idfp=1.0, phrase=1.0, unk=0.6, once=0.5, tri=0.7, weak=0.2, cap=1.0, lab=0.3, unkword=0.8,whole=1.0)


def _pair_keys(rows: Rows) -> np.ndarray:
    """One key for each (row, column) entry."""
    return rows.owners.astype(np.uint64) << np.uint64(32) | rows.indices.astype(np.uint64)


class Annotator:
    def __init__(self, state: State, count: int) -> None:
        self._state, self._count = state, count

    def _token_weights(self, tokens: Tokens) -> np.ndarray:
        """A word counts for more in the title and in the opening."""
        position = np.arange(len(tokens.words)) - np.repeat(tokens.indptr[:-1], tokens.lengths)
        early = P["early"] * P["lead"] / (P["lead"] + position.astype(np.float32))
        return 1 + early + np.float32(P["title"]) * (tokens.flags & IN_TITLE > 0)
