"""Change what the table's documents count for in a map, from their stored words.

A removal, a revision, a document that is sent again and a copy that takes its original's place
all come to this: the document is added again, times the change in its weight.
"""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from kcm.documents.identity import without_unused_ids
from kcm.documents.table import DocumentTable
from kcm.kernels.keys import KeySet
from kcm.kernels.linalg import safe_divide, transposed
from kcm.maps.state import State
from kcm.som.sums import Sums
from kcm.text.reprints import NO_ORIGINAL, find_originals, originals_among

# Counts below this are what rounding leaves of documents that were taken out.
_ROUNDING = 1e-3


class Contribution(NamedTuple):
    """What some documents add to a map, over a list of words."""

    frequencies: np.ndarray
    sums: Sums


def _contribution(
    table: DocumentTable,
    amounts: np.ndarray,
    words: KeySet,
    *,
    terms: int,
    neurons: int,
    threads: int,
) -> Contribution:
    """Add up the rows, each times its amount. Only the first so many words are terms, with sums."""
    frequencies = np.zeros(len(words))
    sums = Sums.zeros(terms, neurons)
    index, rows = table.index, np.flatnonzero(amounts)
    if index is None:
        return Contribution(frequencies, sums)
    for span, counts in index.counts(rows, words, boilerplate=False):
        index.release_pages()
        amount, neuron = amounts[rows[span]], index.summed_on[rows[span]]
        frequencies += np.bincount(counts.indices, np.repeat(amount, counts.lengths), len(words))
        columns = transposed(counts.binary(), threads).between(0, terms)
        factors = amount * index.inverse_norms[rows[span]] * (neuron >= 0)
        sums = sums.add(columns, np.maximum(neuron, 0), factors.astype(np.float32), threads)
        if index.dense.size:
            sums = sums.add_dense(
                index.dense[rows[span]], np.maximum(neuron, 0), amount * (neuron >= 0)
            )
    return Contribution(frequencies, sums)


def _training_weights(table: DocumentTable) -> np.ndarray:
    """What each row whose words are kept counts for in training."""
    return table.weights * (table.trained & table.on_map)


def _with_successors(
    table: DocumentTable, leaving: np.ndarray, arriving: np.ndarray
) -> DocumentTable:
    """Let one copy of each text that leaves be trained on in its place, unless another is."""
    gone = table.signatures[leaving & table.trained & table.has_words]
    if not len(gone) or table.index is None:
        return table
    copies = np.flatnonzero(~leaving & ~table.trained & table.has_words)
    copies = copies[originals_among(table.signatures[copies], gone) != NO_ORIGINAL]
    if not len(copies):
        return table
    staying = np.concatenate([table.signatures[~leaving & table.trained], arriving])
    trained = table.trained.copy()
    trained[copies] = find_originals(table.signatures[copies], staying) == NO_ORIGINAL
    return replace(table, trained=trained)


def reweigh(
    state: State, table: DocumentTable, *, leaving: np.ndarray, arriving: np.ndarray, threads: int
) -> tuple[State, Sums | None]:
    """Bring a map in line with new weights for its documents, and drop some of them.

    Args:
        table: The state's rows, with their new weights.
        leaving: A mask of the rows to drop.
        arriving: The signatures of the documents that are about to be trained on.

    Returns:
        The state with its new table, hits and document frequencies, and the change that is still
        to be added to its sums, if any.
    """
    old, vocabulary, candidates = state.documents, state.vocabulary, state.lexicon.candidates
    table = _with_successors(table, leaving, arriving)
    amounts = _training_weights(table) * ~leaving - _training_weights(old).astype(np.float64)
    hits = state.hits
    if old.index:
        gains = np.where(old.has_words, table.weights, old.weights) * ~leaving - old.weights
        on_map = old.index.neurons >= 0
        hits = np.maximum(
            hits + np.bincount(old.index.neurons[on_map], gains[on_map], len(hits)), 0
        )
    table = replace(table, ambiguous_ids=without_unused_ids(table, leaving))
    state = replace(state, documents=table.keep(~leaving, threads), hits=hits)
    documents = vocabulary.documents + amounts.sum()
    # If no document would be left, the map stays as it is for those that follow.
    if not amounts.any() or (documents < _ROUNDING and not len(arriving)):
        return state, None

    words = KeySet(np.concatenate([vocabulary.terms.keys, candidates.keys]))
    change = _contribution(
        old, amounts, words, terms=len(vocabulary), neurons=len(hits), threads=threads
    )
    before = vocabulary.terms.frequencies
    after = np.maximum(before + change.frequencies[: len(vocabulary)], 0)
    counts = candidates.counts + words.values(change.frequencies, candidates.keys).astype(
        np.float32
    )
    lexicon = state.lexicon._replace(
        vocabulary=vocabulary.counted(
            after, vocabulary.terms.in_margins * safe_divide(after, before), max(documents, 0)
        ),
        candidates=candidates._replace(counts=counts).take(counts > _ROUNDING),
    )
    return replace(state, lexicon=lexicon), change.sums


def contribution_to_new_terms(state: State, first: int, threads: int) -> Contribution:
    """What the table's documents add to the terms from number `first` on, which have just
    entered."""
    keys = state.vocabulary.terms.keys[first:]
    amounts = _training_weights(state.documents) * bool(len(keys))
    frequencies, sums = _contribution(
        state.documents,
        amounts,
        KeySet(keys),
        terms=len(keys),
        neurons=state.grid.size,
        threads=threads,
    )
    # The documents' masses are in the sums already.
    totals = sums.totals._replace(indptr=np.pad(sums.totals.indptr, (first, 0)))
    return Contribution(frequencies, Sums(totals, np.zeros(state.grid.size)))


def moved_sums(before: State, after: State, rows: np.ndarray, threads: int) -> Sums:
    """A map's sums once some of its rows have gone to the neurons that they have `after`."""
    amounts = np.zeros(before.documents.size)
    sums = before.sums
    known = before.vocabulary.known
    amounts[rows] = _training_weights(before.documents)[rows]
    for table, signed in ((before.documents, -amounts), (after.documents, amounts)):
        change = _contribution(
            table, signed, known, terms=len(known), neurons=before.grid.size, threads=threads
        )
        sums = sums.merge(change.sums, threads)
    return sums


def with_rows_added(state: State, rows: np.ndarray, threads: int) -> State:
    """The map once some of its rows, which have only now got their neurons, count in it."""
    table, vocabulary, size = state.documents, state.vocabulary, state.grid.size
    amounts = np.zeros(table.size)
    amounts[rows] = _training_weights(table)[rows]
    added = _contribution(
        table, amounts, vocabulary.known, terms=len(vocabulary), neurons=size, threads=threads
    )
    vocabulary = vocabulary.counted(
        vocabulary.terms.frequencies + added.frequencies,
        vocabulary.terms.in_margins,
        vocabulary.documents + amounts.sum(),
    )
    hits = state.hits + np.bincount(state.index.neurons[rows], table.weights[rows], size)
    state = replace(state, lexicon=state.lexicon._replace(vocabulary=vocabulary), hits=hits)
    return state.with_sums(state.sums.merge(added.sums, threads), threads)
