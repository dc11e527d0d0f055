"""The two ways to take a sample: evenly spaced, and at random."""

import numpy as np

from kcm.kernels.keys import occurrences


def evenly(rows: np.ndarray, most: int, groups: np.ndarray | None = None) -> np.ndarray:
    """At most so many of some rows, or of each of their `groups`, evenly spaced."""
    if groups is None:
        return rows if len(rows) <= most else rows[np.arange(most) * len(rows) // most]
    ranks, sizes = occurrences(groups.astype(np.uint64)), np.bincount(groups)[groups]
    return rows[ranks * most // sizes != (ranks - 1) * most // sizes]


def at_random(rows: np.ndarray | int, most: int, rng: "np.random.Generator") -> np.ndarray:
    """At most so many of some rows, or of so many, in ascending order."""
    return np.sort(rng.permutation(rows)[:most])
