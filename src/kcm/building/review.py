"""Look through a map's recent documents for new subjects, and give each a topic."""

from dataclasses import replace

import numpy as np

from kcm.building.allocation import add_topics, add_topics_of_neurons
from kcm.building.fading import FAINTEST
from kcm.building.pruning import pruned_sums
from kcm.building.reweighing import moved_sums
from kcm.kernels.keys import occurrences
from kcm.kernels.linalg import safe_divide
from kcm.maps.state import State
from kcm.maps.vectors import table_vectors
from kcm.mining.assignment import as_part
from kcm.mining.clustering import TOPIC_BLEND, smallest_topic
from kcm.mining.novelty import find_new_subjects, find_new_subjects_in_sums
from kcm.som.blocks import Part
from kcm.som.metric import Metric
from kcm.som.sums import Tally
from kcm.text.vectors import Vectors

# Every update looks at the latest documents: this many times the smallest topic. Fewer notice a
# burst sooner, and more notice a smaller share.
WINDOW_TOPICS = 32
# The same for a map without an index, where a longer window mixes more on each neuron.
SUMS_WINDOW_TOPICS = 16
# Longer windows, each so many times the last, find subjects that come slowly. One is looked at
# whenever it has been renewed by the length of the last, so each costs about as much as the first.
WINDOW_GROWTH = 4
# The most recent documents that are looked at in one window, and earlier ones of each topic. More
# make the test surer, and slower.
MAX_RECENT, MAX_EARLIER_PER_TOPIC = 6000, 100


def _find(
    state: State, recent: Part, earlier: Part | None, *, total: float, rate: float, threads: int
) -> list[np.ndarray]:
    metric = Metric(
        cosine=True, term_weights=state.idf, blend=TOPIC_BLEND if state.term_vectors else None
    )
    least = max(
        smallest_topic(total) * rate, min(smallest_topic(total), smallest_topic(MAX_RECENT) / 2)
    )
    return find_new_subjects(
        recent, earlier, state.cluster_sums, metric, least=least, seed=state.seed, threads=threads
    )


def review_batch(
    state: State, sample: Vectors, *, rate: float, threads: int
) -> tuple[State, State]:
    """For a map without an index: new topics for the subjects of a batch that it has not learned
    yet.

    Returns the map with room for them, and the one with which to match the batch.
    """
    if sample.sample_weight is not None:
        sample = sample.take(sample.sample_weight >= FAINTEST)
    neurons = state.matcher.assign(sample).neurons
    recent = as_part(
        sample._replace(topics=state.clusters.of(neurons)), state.term_vectors, state.clusters.ids
    )
    total = state.hits.sum() + sample.rows.height / rate
    if subjects := _find(state, recent, None, total=total, rate=rate, threads=threads):
        return add_topics(state, recent, subjects, rate=rate, threads=threads)[:2]
    return state, state


def with_recent(state: State, batch: Tally, threads: int) -> State:
    """A map without an index, with a batch that it has learned noted for `review_sums`."""
    if not state.recent:
        return replace(state, recent=batch, history=state.history._replace(recent_weight=1.0))
    recent = state.recent.merge(batch, threads)
    squares = state.history.recent_weight * state.recent.hits.sum() + batch.hits.sum()
    history = state.history._replace(recent_weight=float(safe_divide(squares, recent.hits.sum())))
    return replace(state, recent=recent, history=history)


def review_sums(state: State, threads: int) -> State:
    """For a map without an index: new topics for the subjects that came over its latest updates."""
    if not (recent := state.recent):
        return state
    least = smallest_topic(state.hits.sum())
    count = len(state.clusters.ids)
    latest = recent.grouped(state.clusters.groups, count, threads)
    sums, hits = Tally(state.cluster_sums, state.clusters.sizes(state.hits)).merge(
        latest.times(-1), threads
    )
    weights = state.documents.weights.astype(np.float64)
    subjects = find_new_subjects_in_sums(
        recent._replace(hits=recent.hits * state.history.recent_weight),
        Tally(
            pruned_sums(state, sums),
            np.maximum(hits, 0) * safe_divide(np.square(weights).sum(), weights.sum()),
        ),
        state.grid,
        Metric(cosine=True, term_weights=state.idf),
        least=least,
        threads=threads,
    )
    if subjects.max() >= 0:
        state = add_topics_of_neurons(state, subjects, threads)
    # What has been looked at long enough becomes part of what the topics mean.
    return replace(state, recent=None) if recent.hits.sum() > SUMS_WINDOW_TOPICS * least else state


def _spread(groups: np.ndarray, most: int) -> np.ndarray:
    """A mask of at most so many positions of each group, evenly spaced."""
    ranks = occurrences(groups.astype(np.uint64))
    sizes = np.bincount(groups)[groups]
    return ranks * most // sizes != (ranks - 1) * most // sizes


def _review_window(state: State, size: int, threads: int) -> State:
    table, index = state.documents, state.index
    window = np.flatnonzero(table.has_words & (index.neurons >= 0))[-size:]
    window = window[~index.founders[window] & (table.weights[window] >= FAINTEST)]
    rows = window[table.trained[window]]
    if not len(rows):
        return state
    rate = min(MAX_RECENT / len(rows), 1)
    rows = rows[_spread(np.zeros(len(rows), int), MAX_RECENT)]
    groups = state.clusters.groups[index.neurons]
    older = table.trained & table.has_words & (index.neurons >= 0) & np.isin(groups, groups[rows])
    older &= index.founders | (table.weights >= FAINTEST)  # the rest were never looked at
    older[window] = False
    older = np.flatnonzero(older)
    older = older[_spread(groups[older], MAX_EARLIER_PER_TOPIC)]
    recent, earlier = (
        as_part(table_vectors(state, some), state.term_vectors, state.clusters.ids)
        if len(some)
        else None
        for some in (rows, older)
    )
    assert recent is not None
    if not (
        subjects := _find(
            state, recent, earlier, total=state.hits.sum(), rate=rate, threads=threads
        )
    ):
        return state

    state, seeded, ids = add_topics(state, recent, subjects, rate=rate, threads=threads)
    topics = np.full(table.size, -1, np.int32)
    for topic, members in zip(ids, subjects, strict=True):
        topics[rows[members]] = topic
    # The rest of the window may belong to the new topics too.
    assigned = seeded.matcher.assign(table_vectors(state, window)._replace(topics=topics[window]))
    moving = np.isin(state.clusters.of(assigned.neurons), ids)
    return _with_documents_moved(
        state, window[moving], assigned.neurons[moving], assigned.fits[moving], threads
    )


def _with_documents_moved(
    state: State, rows: np.ndarray, neurons: np.ndarray, fits: np.ndarray, threads: int
) -> State:
    index, weights, size = state.index, state.documents.weights[rows], state.grid.size
    placed = index.with_rows(rows, neurons=neurons, summed_on=neurons, fits=fits, founders=True)
    hits = (
        state.hits
        + np.bincount(neurons, weights, size)
        - np.bincount(index.neurons[rows], weights, size)
    )
    moved = replace(
        state, documents=replace(state.documents, index=placed), hits=np.maximum(hits, 0)
    )
    return moved.with_sums(pruned_sums(moved, moved_sums(state, moved, rows, threads)), threads)


def review_table(state: State, *, entered: int, inputs_before: int, threads: int) -> State:
    """For a map with an index, whose last so many rows have just `entered`: new topics for the
    subjects of its recent documents.

    Args:
        inputs_before: The documents that the map had been given before this run.
    """
    # Half of the documents, at least, are left to compare with.
    half = int(np.count_nonzero(state.documents.weights >= FAINTEST)) // 2
    size = max(min(round(WINDOW_TOPICS * smallest_topic(state.hits.sum())), half), 1)
    state = _review_window(state, max(size, entered), threads)
    # The lengths are powers, so that they stay the same while the map grows.
    length, longest = 1, 0
    while length < np.count_nonzero(~state.index.founders):
        due = inputs_before // length < state.history.inputs // length
        length *= WINDOW_GROWTH
        longest = length if due and length > 2 * max(size, entered) else longest
    return _review_window(state, longest, threads) if longest else state
