"""Regions: groups of neurons, whose centres count too when a row's best neuron is found."""

from typing import NamedTuple

import numpy as np

from kcm.kernels.linalg import squared_lengths
from kcm.som.blocks import Part
from kcm.som.codebook import Codebook
from kcm.som.grid import Grid
from kcm.som.metric import Metric
from kcm.som.sums import Sums

# What the cosine with a region's centre counts for, beside that with the neuron. Higher keeps the
# regions' borders where k-means would draw them, and lower follows the neurons' finer shapes.
CENTRE_WEIGHT = 5.0


def centres_of(sums: Sums, metric: Metric, threads: int = 1) -> Codebook:
    """A codebook with no neighbourhood, whose neurons are the centres of groups."""
    return Codebook(sums, metric, Grid(1, len(sums.masses)), 0, threads)


def only(groups: np.ndarray, count: int) -> np.ndarray:
    """Preferences that keep each row to its own group."""
    return np.where(groups[:, None] == np.arange(count), np.float32(0), np.float32(-1e9))


class Regions(NamedTuple):
    """Groups of neurons, each with the centre of its documents."""

    groups: np.ndarray  # each neuron's
    centres: Codebook

    def preferences(self, part: Part, threads: int = 1) -> np.ndarray:
        """What is added to each row's cosines with each group's neurons.

        That follows its cosine with the group's centre, unless the row comes with its group.
        """
        centres, given = self.centres, part.groups
        if given is not None and given.min(initial=0) >= 0:
            return only(given, len(centres.scales))
        squares = squared_lengths(part.rows, centres.squared_weights, threads)
        inverse_norms = centres.metric.inverse_norms(squares)
        scores = centres.search(
            part.rows, threads, dense=part.dense, inverse_norms=inverse_norms, every=True
        ).every
        assert scores is not None
        scores *= (np.float32(CENTRE_WEIGHT) * inverse_norms)[:, None]
        if given is not None:
            scores[given >= 0] = only(given[given >= 0], scores.shape[1])
        return scores
