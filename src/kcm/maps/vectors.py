"""A map's own documents as vectors again, from the words in its table."""

import numpy as np

from kcm.kernels.linalg import row_sums
from kcm.kernels.rows import Rows
from kcm.maps.state import State
from kcm.som.blocks import Part
from kcm.som.metric import DENSE_SCALE, dense_parts
from kcm.text.vectors import Vectors


def table_vectors(state: State, rows: np.ndarray) -> Vectors:
    """Some ascending rows, which must have their words."""
    table, index, known = state.documents, state.index, state.vocabulary.known
    parts = []
    for _, (keys, counts) in index.words(rows, boilerplate=False):
        # For a few documents, finding their own words is cheaper than finding the segment's.
        few = len(counts.indices) < len(keys)
        terms = known.find(keys[counts.indices]) if few else known.find(keys)[counts.indices]
        parts.append(counts._replace(indices=terms, width=len(known)))
    counts = Rows.stack(parts)
    held, embeddings = counts.where(counts.indices >= 0), None
    if state.embedding_dimensions:
        embeddings = dense_parts(index.dense[rows])[1] / DENSE_SCALE
    return Vectors(
        rows=held,
        unknown=row_sums(counts.where(counts.indices < 0)).astype(np.float32),
        train_mask=table.trained[rows] & (held.lengths > 0),
        sample_weight=table.weights[rows],
        characters=Rows.empty(len(rows), 0).binary(),
        digests=table.digests[rows],
        embeddings=embeddings,
    )


def table_part(state: State, rows: np.ndarray) -> Part:
    """Those rows with their stored dense vectors, and with their clusters as `groups`."""
    index = state.index
    dense = index.dense[rows] if state.term_vectors else None
    groups = state.clusters.groups[index.neurons[rows]]
    return Part(
        table_vectors(state, rows).rows.binary(), state.documents.weights[rows], dense, groups
    )
