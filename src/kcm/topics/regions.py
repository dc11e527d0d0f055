"""Give each topic one connected region of the grid."""

import numpy as np

from kcm.som.grid import Grid
from kcm.som.neighbourhood import Neighbourhood
from kcm.topics.merging import Edges

# A neuron goes to the topic with most documents on and around it, within this many cells. Wider
# gives rounder regions, and fewer neurons to small topics.
VOTING_SIGMA = 0.5


def group_sums(vectors: np.ndarray, groups: np.ndarray) -> np.ndarray:
    sums = np.zeros((groups.max() + 1, vectors.shape[1]))
    np.add.at(sums, groups, vectors)
    return sums


def components(groups: np.ndarray, edges: Edges) -> np.ndarray:
    """For each cell, the first cell that it can reach without leaving its group."""
    inside = groups[edges[0]] == groups[edges[1]]
    a, b = edges[0][inside], edges[1][inside]
    roots = np.arange(len(groups))
    while (roots[a] != roots[b]).any():
        np.minimum.at(roots, np.maximum(roots[a], roots[b]), np.minimum(roots[a], roots[b]))
        while (roots != roots[roots]).any():
            roots = roots[roots]
    return roots


def fill(
    groups: np.ndarray, settled: np.ndarray, affinities: np.ndarray, edges: Edges
) -> np.ndarray:
    """Give each cell that is not `settled` to the group beside it for which it has most
    affinity."""
    groups, settled = groups.copy(), settled.copy()
    cells = np.concatenate(edges)
    beside = np.concatenate(edges[::-1])
    while (open_ := ~settled[cells] & settled[beside]).any():
        movers, offers = cells[open_], groups[beside[open_]]
        best_last = np.argsort(affinities[movers, offers], kind="stable")
        groups[movers[best_last]] = offers[best_last]
        settled[movers] = True
    return groups


def by_votes(neurons: np.ndarray, topics: np.ndarray, grid: Grid) -> np.ndarray:
    """Each neuron's topic, given some documents' neurons and topics."""
    votes, edges = np.zeros((grid.size, topics.max() + 1)), grid.edges()
    np.add.at(votes, (neurons, topics), 1)
    # The faint, wide part gives a neuron that is far from any document a side to take.
    wide = Neighbourhood(grid, max(grid.shape) / 4).smooth(votes)
    votes = Neighbourhood(grid, VOTING_SIGMA).smooth(votes) + 1e-4 * wide
    groups = votes.argmax(axis=1)
    for group in np.setdiff1d(np.arange(votes.shape[1]), groups).tolist():
        spare = np.bincount(groups)[groups] > 1
        groups[np.where(spare, votes[:, group] / (votes.sum(axis=1) + 1e-9), -1).argmax()] = group
    roots = components(groups, edges)
    weights = np.bincount(roots, votes[np.arange(len(groups)), groups] + 1e-9)
    order = np.lexsort((roots, -weights[roots]))
    heaviest = roots[order[np.unique(groups[order], return_index=True)[1]]]
    return fill(groups, np.isin(roots, heaviest), votes, edges)


def within(cells: np.ndarray, edges: Edges) -> Edges:
    """The edges among some sorted cells, renumbered by their position there."""
    inside = np.isin(edges[0], cells) & np.isin(edges[1], cells)
    return np.searchsorted(cells, edges[0][inside]), np.searchsorted(cells, edges[1][inside])
