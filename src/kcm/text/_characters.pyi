import numpy as np

UNSEEN: int
EXPANDS: int
OTHER: int
BLANK: int
STOP: int
HAN: int
WHOLE_START: int
WHOLE_REST: int
LINK: int
DOT: int
SUFFIX: int
DIGIT: int
MARK: int
LETTER: int
CODE_BITS: int

def lay_out(texts: list[str]) -> tuple[np.ndarray, np.ndarray]: ...
def fold(codes: np.ndarray, table: np.ndarray) -> tuple[np.ndarray, np.ndarray]: ...

class Literals:
    def __init__(self, literals: list[str]) -> None: ...
    def bits_in_spans(
        self, bits: np.ndarray, codes: np.ndarray, starts: np.ndarray, stops: np.ndarray
    ) -> np.ndarray: ...
    def mark_whole(
        self, folded: np.ndarray, kinds: np.ndarray, starts: np.ndarray, stops: np.ndarray
    ) -> None: ...
