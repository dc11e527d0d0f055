import numpy as np

JOINED: int
OPENS: int
IN_TITLE: int
AFTER: int
AFTER_NOUN_CUE: int
AFTER_VERB_CUE: int
AFTER_NUMBER: int
LINKED_BY_OF: int
LINKED_BY_AND: int
LINKED_BY_DOT: int
LINKED_BY_AMPERSAND: int
BEFORE_OBJECT: int
IN_TITLE_TAIL: int

def han_runs(folded: np.ndarray, kinds: np.ndarray) -> np.ndarray: ...
def mark_ends(words: list[str], ends: np.ndarray) -> int: ...
def token_spans(
    codes: np.ndarray, folded: np.ndarray, kinds: np.ndarray, han_ends: np.ndarray
) -> tuple[np.ndarray, np.ndarray]: ...
def cue_flags(
    text: object, starts: np.ndarray, stops: np.ndarray, words: np.ndarray, cues: np.ndarray
) -> np.ndarray: ...
def kept_tokens(
    kinds: np.ndarray,
    starts: np.ndarray,
    stops: np.ndarray,
    words: np.ndarray,
    cues: np.ndarray,
    dropped: np.ndarray,
    layout: object,
) -> tuple[np.ndarray, np.ndarray, np.ndarray]: ...
