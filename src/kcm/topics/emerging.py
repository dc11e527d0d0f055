"""Look through a map's recent documents for new subjects, and give each a topic."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from kcm.kernels.keys import KeySet
from kcm.kernels.linalg import safe_divide
from kcm.kernels.sampling import evenly
from kcm.maps.matching import TOPIC_BLEND, Homes, Matcher
from kcm.maps.state import State
from kcm.maps.vectors import table_part, table_vectors
from kcm.som.blocks import Block, Part
from kcm.som.metric import Metric
from kcm.som.sums import Tally
from kcm.topics.activity import RECENT_TOPICS
from kcm.topics.allocation import add_topics, add_topics_of_neurons, with_terms_reweighed
from kcm.topics.clustering import smallest_topic
from kcm.topics.new_subjects import find_new_subjects, find_new_subjects_in_sums
from kcm.upkeep.fading import FAINTEST
from kcm.upkeep.pruning import pruned_sums
from kcm.upkeep.reweighing import moved_sums

# The most recent documents that are looked at, and earlier ones of each topic. More make the test
# surer, and slower.
MAX_RECENT, MAX_EARLIER_PER_TOPIC = 6000, 100


def _find(
    state: State,
    recent: Part,
    earlier: Part | None,
    *,
    total: float,
    rate: float,
    threads: int,
    strict: bool = False,
) -> list[np.ndarray]:
    metric = Metric(
        cosine=True, term_weights=state.idf, blend=TOPIC_BLEND if state.term_vectors else None
    )
    least = max(
        smallest_topic(total) * rate, min(smallest_topic(total), smallest_topic(MAX_RECENT) / 2)
    )
    return find_new_subjects(
        recent,
        earlier,
        state.cluster_sums,
        metric,
        least=least,
        strict=strict,
        seed=state.seed,
        threads=threads,
    )


class Room(NamedTuple):
    """A map with empty topics for a batch's new subjects, and what draws the batch there."""

    state: State
    matcher: Matcher


def room_for(state: State, sample: Part, rate: float, threads: int) -> Room | None:
    """For a map without an index: room for any new subjects of a batch that it has not learned yet.

    Args:
        sample, rate: This share of the batch, with its neurons as `groups`.
    """
    if sample.sample_weight is not None:
        sample = sample.take(sample.sample_weight >= FAINTEST)
    recent = sample._replace(rows=sample.rows.binary(), groups=state.clusters.groups[sample.groups])
    total = state.hits.sum() + sample.rows.height / rate
    if not (subjects := _find(state, recent, None, total=total, rate=rate, threads=threads)):
        return None
    state, neurons = add_topics(state, recent, subjects, rate=rate, threads=threads)
    founding = Block.of(recent, state.metric, threads).sums(neurons, state.grid.size, threads)
    founded = with_terms_reweighed(
        state.with_sums(state.sums.merge(founding, threads), threads), threads
    )
    return Room(replace(state, topic_term_weights=founded.topic_term_weights), founded.matcher)


def with_recent(state: State, batch: Tally, threads: int) -> State:
    """For a map without an index: note a batch that it has learned among its recent sums."""
    if not state.recent:
        return replace(state, recent=batch, history=state.history._replace(recent_weight=1.0))
    recent = state.recent.merge(batch, threads)
    squares = state.history.recent_weight * state.recent.hits.sum() + batch.hits.sum()
    history = state.history._replace(recent_weight=float(safe_divide(squares, recent.hits.sum())))
    return replace(state, recent=recent, history=history)


def with_subjects_of_sums(state: State, threads: int) -> State:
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
    return replace(state, recent=None) if recent.hits.sum() > RECENT_TOPICS * least else state


def with_subjects_of_table(state: State, entered: int, threads: int, *, strict: bool) -> State:
    """For a map with an index, whose last so many rows have just `entered`: new topics for the
    subjects of its recent documents. If `strict`, only for those that are unlike any topic."""
    table, index = state.documents, state.index
    # Half of the documents, at least, are left to compare with.
    total = int(np.count_nonzero(table.weights >= FAINTEST))
    half = total // 2
    # Twice the recent documents, since a subject that comes slowly takes that long to show.
    size = min(round(2 * RECENT_TOPICS * smallest_topic(state.hits.sum())), half)
    window = table.latest(max(size, entered))
    window = window[~index.founders[window] & (table.weights[window] >= FAINTEST)]
    trained = window[table.trained[window]]
    if not len(rows := evenly(trained, MAX_RECENT)):
        return state
    groups = state.clusters.groups[index.neurons]
    older = table.trained & table.on_map & np.isin(groups, groups[rows])
    older &= index.founders | (table.weights >= FAINTEST)  # the rest were never looked at
    older[window] = False
    older = evenly(np.flatnonzero(older), MAX_EARLIER_PER_TOPIC, groups[older])
    recent, earlier = table_part(state, rows), table_part(state, older) if len(older) else None
    rate = len(rows) / len(trained)
    subjects = _find(state, recent, earlier, total=total, rate=rate, threads=threads, strict=strict)
    if not subjects:
        return state

    known = state.clusters.ids
    state, neurons = add_topics(state, recent, subjects, rate=rate, threads=threads)
    rows, neurons = rows[neurons >= 0], neurons[neurons >= 0]
    state = _with_documents_moved(state, rows, neurons, index.fits[rows], threads)
    state = with_terms_reweighed(state, threads)
    # The rest of the window may belong to the new topics too.
    homes = Homes(KeySet(table.digests[rows]), state.clusters.groups[neurons])
    assigned = state.matcher.with_homes(homes, np.inf).assign(table_vectors(state, window))
    moving = (assigned.neurons >= 0) & ~np.isin(state.clusters.of(assigned.neurons), known)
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
