"""A map's own documents as vectors again, from the words in its table."""

import numpy as np

from kcm.documents.segments import AllWords
from kcm.kernels.linalg import row_sums
from kcm.maps.state import State
from kcm.som.metric import DENSE_SCALE, dense_parts
from kcm.text.vectors import Vectors


def table_vectors(state: State, rows: np.ndarray) -> Vectors:
    """Some ascending rows, which must have their words, with their dense vectors and topics."""
    table, index, known = state.documents, state.index, state.vocabulary.known
    parts = []
    for segment, span, documents in index.by_segment(rows):
        assert isinstance(segment, AllWords)
        words = segment.words(documents, boilerplate=False)
        some = rows[span]
        # For a few documents, finding their own words is cheaper than finding the segment's.
        counts = words.counts
        few = len(words.counts.indices) < len(words.keys)
        terms = (
            known.find(words.keys.take(counts.indices))
            if few
            else known.find(words.keys).take(counts.indices)
        )
        counts = counts._replace(indices=terms, width=len(known))
        held = counts.where(terms >= 0)
        parts.append(
            Vectors(
                held,
                row_sums(counts.where(terms < 0)).astype(np.float32),
                table.trained[some] & (held.lengths > 0),
                table.weights[some],
                dense=index.dense[some] if state.term_vectors else None,
                topics=state.clusters.of(index.neurons[some]),
            )
        )
    return Vectors.stack(parts)


def without_dense(state: State, vectors: Vectors) -> Vectors:
    """`table_vectors` whose dense vectors are to be made again. Only their embeddings stay."""
    embeddings = None
    if vectors.dense is not None and state.embedding_dimensions:
        embeddings = dense_parts(vectors.dense)[1] / DENSE_SCALE
    return vectors._replace(dense=None, embeddings=embeddings)
