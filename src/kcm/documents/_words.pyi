import numpy as np

_Array = np.ndarray

def pack(triples: _Array, documents: int) -> tuple[_Array, _Array]: ...
def unpack(
    indptr: _Array, entries: _Array, documents: _Array, columns: _Array, counts: _Array
) -> tuple[_Array, _Array, _Array]: ...
def scan(
    indptr: _Array,
    entries: _Array,
    documents: _Array,
    by_word: _Array,
    by_level: _Array,
    out: _Array,
    start: int,
    stop: int,
) -> None: ...
def count_words(indptr: _Array, entries: _Array, words: int) -> _Array: ...
def scan_top_terms(
    indptr: _Array,
    entries: _Array,
    documents: _Array,
    by_term: _Array,
    out: _Array,
    start: int,
    stop: int,
) -> None: ...
