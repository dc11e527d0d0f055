"""Give new topics their ids and a patch of neurons each.

The documents on a patch move to the most similar neurons of their own topics, so no document
changes its topic. Where no patch can be spared, the grid grows.
"""

import math
from dataclasses import replace

import numpy as np

from kcm.kernels.linalg import unit_rows
from kcm.maps.lineage import Profiles
from kcm.maps.state import State
from kcm.som.blocks import Block, Part
from kcm.som.grid import Grid
from kcm.som.sums import Tally
from kcm.topics import regions
from kcm.topics.neuron_vectors import embed, topic_term_weights
from kcm.topics.new_subjects import small_map
from kcm.topics.succession import new_ids
from kcm.upkeep.pruning import pruned_sums

# The patches of one run take at most this share of the neurons, and of any one topic's.
MAX_ROOM, MAX_LOSS = 0.4, 2 / 3
# A side of the grid is multiplied by this when it has to grow.
GROWTH = 1.25
_PLACES_TRIED = 300


def _cheapest_patch(
    shape: Grid, grid: Grid, ids: np.ndarray, costs: np.ndarray
) -> np.ndarray | None:
    """A rectangle whose loss leaves no topic in more pieces, or with too few neurons."""
    cells = np.arange(grid.size).reshape(grid.shape)
    windows = np.lib.stride_tricks.sliding_window_view
    totals = windows(
        windows(costs.reshape(grid.shape), shape.rows, 0).sum(-1), shape.columns, 1
    ).sum(-1)
    sizes, edges = np.bincount(ids), grid.edges()
    pieces = len(np.unique(regions.components(ids, edges)))
    for place in np.argsort(totals, axis=None, kind="stable")[:_PLACES_TRIED].tolist():
        row, column = divmod(place, totals.shape[1])
        if np.isinf(totals[row, column]):
            break
        patch = cells[row : row + shape.rows, column : column + shape.columns].ravel()
        lost = np.bincount(ids[patch], minlength=len(sizes))
        if (lost > MAX_LOSS * sizes).any():
            continue
        after = ids.copy()
        after[patch] = -1
        if len(np.unique(regions.components(after, edges))) <= pieces + 1:
            return patch.reshape(shape.shape)
    return None


def _patch(wanted: float, grid: Grid, ids: np.ndarray, costs: np.ndarray) -> np.ndarray | None:
    """The neurons of a patch of about the wanted size, or smaller if it must be."""
    while wanted >= 1:
        height = min(int(math.sqrt(wanted)), grid.rows)
        shape = Grid(height, min(round(wanted / height), grid.columns))
        if (patch := _cheapest_patch(shape, grid, ids, costs)) is not None:
            return patch
        wanted = max(int(0.7 * wanted), wanted > 1)
    return None


def _costs(state: State, directions: np.ndarray) -> np.ndarray:
    """A neuron is cheap to give up when it holds little, or has a near twin in its topic."""
    (a, b), groups = state.grid.edges(), state.clusters.groups
    a, b = a[groups[a] == groups[b]], b[groups[a] == groups[b]]
    cosines = np.einsum("ij,ij->i", directions[a], directions[b])
    nearest = np.zeros(state.grid.size)
    np.maximum.at(nearest, np.concatenate([a, b]), np.tile(cosines, 2))
    return state.hits * (1.02 - nearest)


def _moved(
    state: State, moves: np.ndarray, grid: Grid, neuron_topics: np.ndarray, threads: int
) -> State:
    """The map once each neuron's documents have gone where `moves` says, on this grid."""
    return replace(
        state,
        grid=grid,
        sums=state.sums.grouped(moves, grid.size, threads),
        hits=np.bincount(moves, state.hits, grid.size),
        recent=state.recent and state.recent.grouped(moves, grid.size, threads),
        topics=state.topics.regrouped(neuron_topics),
        documents=state.documents.moved(moves),
    )


def _with_patches(
    state: State, ids: np.ndarray, shares: np.ndarray, threads: int
) -> tuple[State, list[np.ndarray]]:
    """The map with an empty patch for each new topic id, of about its share of the neurons."""
    grid, neuron_topics = state.grid, state.clusters.of_neurons
    directions = unit_rows(embed(state.sums, grid, state.hits, 0, threads))
    costs = _costs(state, directions)
    moves = np.arange(grid.size, dtype=np.int32)
    patches = []
    for topic, share in zip(ids.tolist(), shares.tolist(), strict=True):
        patch = _patch(
            max(share * grid.size, min(4, grid.size // 9), 1), grid, neuron_topics, costs
        )
        if patch is None:
            larger = grid.resized(*(math.ceil(side * GROWTH) for side in grid.shape))
            topics = state.clusters.of_neurons[larger.rescale(grid)]
            return _with_patches(
                _moved(state, grid.rescale(larger), larger, topics, threads), ids, shares, threads
            )
        evicted = zip(patch.ravel().tolist(), neuron_topics[patch].ravel().tolist(), strict=True)
        neuron_topics[patch], costs[patch] = topic, np.inf
        for neuron, owner in evicted:
            homes = np.flatnonzero(neuron_topics == owner)
            moves[moves == neuron] = homes[
                np.einsum("ij,j->i", directions[homes], directions[neuron]).argmax()
            ]
        patches.append(patch)
    return _moved(state, moves, grid, neuron_topics, threads), patches


def _with_empty_topics(
    state: State, subjects: Tally, parents: np.ndarray, threads: int
) -> tuple[State, list[np.ndarray]]:
    """The map with an id and an empty patch for each of some subjects, and those patches."""
    profiles = Profiles.of(subjects.sums, state.vocabulary)
    sizes = subjects.hits
    ids = new_ids(profiles, state.lineage, state.clusters.ids, state.vocabulary)
    state = replace(state, lineage=state.lineage.with_topics(ids, profiles, parents))
    shares = np.minimum(sizes / (state.hits.sum() + sizes.sum()), MAX_ROOM * sizes / sizes.sum())
    return _with_patches(state, ids, np.minimum(shares, sizes / 3 / state.grid.size), threads)


def with_terms_reweighed(state: State, threads: int) -> State:
    """The map with the weights by which topics are chosen brought in line with its sums."""
    if not state.term_vectors:
        return state
    weights = topic_term_weights(state.sums, state.grid, state.vocabulary, threads)
    return replace(state, topic_term_weights=weights)


def add_topics_of_neurons(state: State, subjects: np.ndarray, threads: int) -> State:
    """Make topics of the map's `recent` sums, given each neuron's subject or -1."""
    recent, size = state.recent, state.grid.size
    assert recent
    count = int(subjects.max()) + 1
    topics = state.clusters.of_neurons
    neurons = [np.flatnonzero(subjects == subject) for subject in range(count)]
    parents = np.array([np.bincount(topics[some], recent.hits[some]).argmax() for some in neurons])
    leaving = recent.grouped(np.where(subjects >= 0, np.arange(size), -1), size, threads)
    rest = Tally(state.sums, state.hits).merge(leaving.times(-1), threads)
    state = replace(
        state,
        sums=pruned_sums(state, rest.sums),
        hits=np.maximum(rest.hits, 0),
        recent=recent.grouped(np.where(subjects < 0, np.arange(size), -1), size, threads),
    )
    state, patches = _with_empty_topics(
        state, recent.grouped(subjects, count, threads), parents, threads
    )
    targets = np.full(size, -1)
    for some, patch in zip(neurons, patches, strict=True):
        targets[some] = patch.ravel()[np.arange(len(some)) * patch.size // len(some)]
    sums, hits = Tally(state.sums, state.hits).merge(
        recent.grouped(targets, state.grid.size, threads), threads
    )
    return with_terms_reweighed(replace(state, hits=hits).with_sums(sums, threads), threads)


def add_topics(
    state: State, recent: Part, subjects: list[np.ndarray], *, rate: float, threads: int
) -> tuple[State, np.ndarray]:
    """The map with an empty topic for each subject, and a neuron there for each of its documents.

    Args:
        recent, subjects: Documents with their topics as `groups`, and each subject's rows of them.
            The other documents get neuron -1.
        rate: The share of all recent documents that these are.
    """
    assert recent.groups is not None
    block = Block.of(recent, state.metric, threads)
    members = np.full(recent.rows.height, -1, np.int32)
    for number, rows in enumerate(subjects):
        members[rows] = number
    found = Tally(
        block.sums(members, len(subjects), threads), np.array(list(map(len, subjects))) / rate
    )
    parents = state.clusters.ids[[np.bincount(recent.groups[rows]).argmax() for rows in subjects]]
    state, patches = _with_empty_topics(state, found, parents, threads)
    for rows, patch in zip(subjects, patches, strict=True):
        cells = small_map(
            recent.take(rows), state.metric, Grid(*patch.shape), seed=state.seed, threads=threads
        )
        members[rows] = patch.ravel()[cells]
    return state.with_sums(state.sums, threads), members
