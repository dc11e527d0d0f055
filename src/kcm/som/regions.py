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
    count = len(sums.masses)
    return Codebook(sums, metric, Grid(1, count), 0, threads, groups=np.arange(count))


def leaning(homes: np.ndarray, count: int, margin: np.ndarray | float = np.inf) -> np.ndarray:
    """Preferences that keep each row in its own group, unless another is better by a margin.

    The margin may be given for each pair of groups. A row of group -1 has no preferences.
    """
    away = (homes[:, None] != np.arange(count)) & (homes >= 0)[:, None]
    return (
        away * -np.minimum(np.broadcast_to(margin, (count, count)), 1e9).astype(np.float32)[homes]
    )


class Regions(NamedTuple):
    """Groups of neurons, each with the centre of its documents."""

    groups: np.ndarray  # each neuron's
    centres: Codebook
    # By how much another centre must be nearer, for a row to leave its group.
    margin: np.ndarray | float = np.inf

    def preferences(self, part: Part, threads: int = 1) -> np.ndarray:
        """What is added to each row's cosines with each group's neurons.

        That follows its cosine with the group's centre, and any group that the row comes with.
        """
        centres = self.centres
        squares = squared_lengths(part.rows, centres.squared_weights, threads)
        inverse_norms = centres.metric.inverse_norms(squares)
        scores = centres.search(
            part.rows, threads, dense=part.dense, inverse_norms=inverse_norms, every=True
        ).every
        assert scores is not None
        scores *= (np.float32(CENTRE_WEIGHT) * inverse_norms)[:, None]
        if part.groups is not None:
            scores += leaning(part.groups, scores.shape[1], CENTRE_WEIGHT * self.margin)
        return scores
