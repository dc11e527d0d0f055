"""Keep a map's table and its `annotate` in agreement about where each document lies."""

from dataclasses import replace

import numpy as np

from kcm.maps.state import State
from kcm.maps.vectors import table_vectors
from kcm.upkeep.reweighing import with_rows_added


def with_unplaced_placed(state: State, threads: int) -> State:
    """Place and train on the documents that had no known word, and have one now."""
    if state.documents.index is None:
        return state
    index = state.index
    rows = np.flatnonzero((index.neurons < 0) & index.has_words)
    if not len(rows):
        return state
    vectors = table_vectors(state, rows)
    if not (known := vectors.rows.lengths > 0).any():
        return state
    assigned = state.matcher.assign(vectors.take(known))
    state.codebook.release()
    placed = index.with_rows(rows[known], summed_on=assigned.neurons, **assigned._asdict())
    state = replace(state, documents=replace(state.documents, index=placed))
    return with_rows_added(state, rows[known], threads)


def with_copies_together(state: State) -> State:
    """Move each document to the neuron of the first with the same text, since `annotate` cannot
    tell the two apart."""
    table, index = state.documents, state.documents.index
    if index is None or len(table.by_digest) == table.size:
        return state
    firsts = table.first_copies
    rows = np.flatnonzero(index.neurons != index.neurons[firsts])
    if not len(rows):
        return state
    old, new, weights = index.neurons[rows], index.neurons[firsts[rows]], table.weights[rows]
    size = state.grid.size
    hits = state.hits + np.bincount(new, weights, size)
    hits -= np.bincount(old[old >= 0], weights[old >= 0], size)
    trained = table.trained.copy()
    trained[rows[old < 0]] = False  # they were never added to the sums
    index = index.with_rows(rows, neurons=new, fits=index.fits[firsts[rows]])
    table = replace(table, trained=trained, index=index)
    return replace(state, documents=table, hits=np.maximum(hits, 0))
