"""Where documents go on the map, and how well they fit there."""

from typing import NamedTuple

import numpy as np

from kcm.linalg import ratio, squared_lengths
from kcm.som.codebook import NEAR_TIES, Codebook
from kcm.text.vectors import Vectors


class Placed(NamedTuple):
    neurons: np.ndarray  # int32; -1 for a document with no known term
    fits: np.ndarray  # float32, from 0 to 1


def place(
    vectors: Vectors, codebook: Codebook, threads: int = 1, previous: np.ndarray | None = None
) -> Placed:
    """The fit is the cosine between a document and its neuron.

    Unknown words count in the document's length at the highest idf, so that one known word in
    a foreign text does not make it fit. With their `previous` neurons, training documents are
    scored as if they were new.
    """
    rows = vectors.rows.binary()
    squares = squared_lengths(rows, codebook.gains)
    previous = previous if codebook.metric.cosine else None
    found = codebook.search(
        rows, threads, previous=previous, pulls=codebook.metric.pulls(squares), caution=NEAR_TIES
    )
    winners = found.winners[:, 0]
    lengths = np.sqrt(squares + vectors.unknown * codebook.largest_gain)
    lengths = lengths * (codebook.scales[winners] * np.sqrt(codebook.squares[winners]))
    fits = np.clip(ratio(found.scores - codebook.biases[winners], lengths), 0, 1)
    return Placed(np.where(rows.lengths > 0, winners, np.int32(-1)), fits.astype(np.float32))
