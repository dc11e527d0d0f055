"""A rebuild that starts from an earlier map and keeps its topic ids."""

import numpy as np

from kcm.building.fading import eroded
from kcm.building.subjects import FEWEST_DOCUMENTS
from kcm.linalg import ratio, scaled, top_per_row, transposed
from kcm.mining import regions
from kcm.mining.embedding import embed
from kcm.mining.topics import find_regions
from kcm.rows import Rows
from kcm.som.grid import Grid
from kcm.som.metric import inverse_frequencies, squared_lengths
from kcm.som.sums import Sums
from kcm.state import State
from kcm.text.vocabulary import Vocabulary

_PROFILE_TERMS = 200
# A neuron is new when the earlier map matches it this much worse than it does the best quarter.
_UNMATCHED = 0.45


def start(earlier: State, vocabulary: Vocabulary, grid: Grid) -> Sums | None:
    """The earlier sums over the new terms and grid; None if the two share too few words."""
    numbers = earlier.vocabulary.known.find(vocabulary.terms.keys)
    frequencies = vocabulary.terms.frequencies
    if frequencies[numbers >= 0].sum() < 0.2 * frequencies.sum():
        return None
    padded = earlier.sums.widened(len(earlier.vocabulary) + 1)
    sums = padded._replace(totals=padded.totals.take(numbers))
    cells = np.divmod(np.arange(earlier.grid.size), earlier.grid.columns)
    row, column = (
        (2 * cell + 1) * new // (2 * old) for cell, old, new in zip(cells, earlier.grid, grid, strict=True)
    )
    return sums.grouped(row * grid.columns + column, grid.size)


def _matches(earlier: State, sums: Sums, vocabulary: Vocabulary, threads: int) -> tuple[np.ndarray, np.ndarray]:
    """Each neuron's likest topic in the earlier map, and the cosine to its best neuron there."""
    idf = inverse_frequencies(vocabulary.terms.frequencies, vocabulary.documents)
    profiles = top_per_row(transposed(scaled(sums.totals, idf), threads), _PROFILE_TERMS, threads)
    lengths = np.sqrt(squared_lengths(profiles, np.ones_like(idf)))
    numbers = earlier.vocabulary.known.find(vocabulary.terms.keys)[profiles.indices]
    known = Rows(profiles.indptr, numbers, profiles.values, len(earlier.vocabulary)).where(numbers >= 0)
    cosine = earlier.cosine_codebook
    found = cosine.search(scaled(known, by_column=1 / earlier.idf), threads)
    return earlier.topics.of_neurons[found.winners[:, 0]], ratio(found.scores, lengths)


def _by_overlap(groups: np.ndarray, old_ids: np.ndarray, weights: np.ndarray, hits: np.ndarray, next_id: int) -> np.ndarray:
    """Each region takes the old id that most of it carries, unless a larger share has."""
    overlap = np.zeros((groups.max() + 1, next_id))
    np.add.at(overlap, (groups, old_ids), weights)
    sizes, ids = np.bincount(groups, hits), np.full(len(overlap), -1)
    for flat in np.argsort(-overlap, axis=None, kind="stable")[: np.count_nonzero(overlap)].tolist():
        group, old = divmod(flat, next_id)
        if ids[group] < 0 and old not in ids and 3 * overlap[group, old] > sizes[group]:
            ids[group] = old
    ids[ids < 0] = next_id + np.arange(np.count_nonzero(ids < 0))
    return ids[groups]


def topic_ids(
    earlier: State,
    sums: Sums,
    vocabulary: Vocabulary,
    grid: Grid,
    hits: np.ndarray,
    n_topics: int | None,
    threads: int,
) -> np.ndarray:
    """Each neuron's topic id: an earlier one where the subject is the same, else a new one."""
    old_ids, cosines = _matches(earlier, sums, vocabulary, threads)
    occupied, next_id = sums.masses > 0, earlier.topics.next_id
    matched = occupied & (cosines > max(_UNMATCHED * np.quantile(cosines[occupied], 0.75), 0.1))
    if n_topics not in (None, len(earlier.topics.ids)) or hits[matched].sum() < hits.sum() / 2:
        groups = find_regions(sums, grid, hits, n_topics, threads)
        return _by_overlap(groups, old_ids, hits * matched, hits, next_id)

    pieces = regions.components((occupied & ~matched).astype(int), grid.edges())
    large = np.bincount(pieces, hits)[pieces] >= max(FEWEST_DOCUMENTS, hits.sum() / 100)
    new = occupied & ~matched & large
    old_ids[new] = next_id + np.unique(pieces[new], return_inverse=True)[1]
    # An empty neuron matches nothing, so it sides with the documents nearest to it.
    ids, groups = np.unique(np.where(occupied, old_ids, eroded(old_ids, sums.masses, grid, 1)), return_inverse=True)
    vectors = embed(sums, grid, hits, len(ids), threads)
    return ids[regions.connect(groups, vectors, grid.edges(), hits > 0)]
