"""The table that folds Traditional and variant Han characters to Simplified ones.

It is made from OpenCC once, when a model is built, and stored in the model. So a later OpenCC
cannot change what the model's terms match.
"""

from functools import cache
from typing import NamedTuple

import numpy as np

from kcm.text.characters import code_points, from_code_points, is_common_han

# Alone, OpenCC takes these for other words, or keeps both forms of them.
_CORRECTIONS = {"么": "么", "妳": "你", "瞭": "了", "藉": "借", "牠": "它"}
# The characters on which OpenCC's releases disagree, and what each makes of them.
OPENCC_1_4_0 = {"壞": "坯", "坏": "坯", "牴": "牴", "遶": "遶"}
OPENCC_1_4_2 = {"壞": "坏", "坏": "坏", "牴": "抵", "遶": "绕"}


class HanFolds(NamedTuple):
    """Each character of `sources` folds to the one at the same place in `targets`."""

    sources: str
    targets: str

    @classmethod
    def of(cls, folds: dict[str, str]) -> "HanFolds":
        changed = sorted(source for source, target in folds.items() if source != target)
        return cls("".join(changed), "".join(folds[source] for source in changed))

    def as_dict(self) -> dict[str, str]:
        return dict(zip(self.sources, self.targets, strict=True))


@cache
def opencc_folds() -> HanFolds:
    """What the installed OpenCC makes of each Han character by itself."""
    import opencc

    codes = np.concatenate([np.arange(0x3400, 0xA000), np.arange(0x20000, 0x33480)])
    lines = np.stack([codes, np.full_like(codes, ord("\n"))], axis=1).astype(np.uint32).ravel()
    folded = code_points(opencc.OpenCC("tw2s").convert(from_code_points(lines)))[::2]
    changed = folded != codes
    once = HanFolds(from_code_points(lines[::2][changed]), from_code_points(folded[changed]))
    folds = once.as_dict() | _CORRECTIONS
    # A variant may lead to a Traditional form first.
    return HanFolds.of({source: folds.get(target, target) for source, target in folds.items()})


@cache
def current_folds() -> HanFolds:
    """The folding of a new model."""
    folds = opencc_folds().as_dict() | OPENCC_1_4_2
    # jieba cuts only the common block, so a character that left it would break its word.
    return HanFolds.of({s: t for s, t in folds.items() if is_common_han(t) or not is_common_han(s)})
