"""The rectangular grid of neurons, and the Gaussian neighbourhood on it."""

import math
from dataclasses import dataclass
from functools import cached_property
from numbers import Integral
from typing import Any

import numpy as np

from kcm.errors import InputError
from kcm.kernels import core

# The kernels' smoothing passes reach two cells at a time.
_TAPS = 2
# The neighbourhood is cut off at this many sigmas. Farther is smoother, and slower.
REACH = 2.5

# The default shape. More neurons tell finer subjects apart, but train slower and fit noise.
NEURONS_PER_ROOT_DOCUMENT = 5
MIN_DOCUMENTS_PER_NEURON = 3
MAX_DEFAULT_SIDE = 36


@dataclass(frozen=True)
class Grid:
    """Where the neurons lie. They are numbered row by row: row * columns + column."""

    rows: int
    columns: int

    @classmethod
    def checked(cls, shape: Any) -> "Grid":
        """The grid for a user's `shape`."""
        sides = tuple(shape) if isinstance(shape, tuple | list | np.ndarray) else ()
        if len(sides) != 2 or not all(
            isinstance(side, Integral) and int(side) > 0 for side in sides
        ):
            raise InputError(f"shape must be two positive whole numbers, not {shape!r}")
        return cls(int(sides[0]), int(sides[1]))

    @classmethod
    def for_documents(cls, count: float) -> "Grid":
        """The default, square grid for a corpus of this size."""
        size = min(NEURONS_PER_ROOT_DOCUMENT * math.sqrt(count), count / MIN_DOCUMENTS_PER_NEURON)
        side = min(max(round(math.sqrt(size)), 2), MAX_DEFAULT_SIDE)
        return cls(side, side)

    @property
    def shape(self) -> tuple[int, int]:
        return self.rows, self.columns

    @property
    def size(self) -> int:
        return self.rows * self.columns

    def positions(self, neurons: np.ndarray | None = None) -> tuple[np.ndarray, np.ndarray]:
        """The rows and the columns of some neurons, or of all."""
        return np.divmod(np.arange(self.size) if neurons is None else neurons, self.columns)

    def neurons_at(self, rows: np.ndarray, columns: np.ndarray) -> np.ndarray:
        """The inverse of `positions`."""
        return (rows * self.columns + columns).astype(np.int32)

    def edges(self) -> tuple[np.ndarray, np.ndarray]:
        """Every pair of neighbours, which are neurons that share a side, as two arrays."""
        cells = np.arange(self.size).reshape(self.shape)
        return (
            np.concatenate([cells[:, :-1].ravel(), cells[:-1].ravel()]),
            np.concatenate([cells[:, 1:].ravel(), cells[1:].ravel()]),
        )

    def distances(self, a: np.ndarray, b: np.ndarray) -> np.ndarray:
        """Steps between pairs of neurons, where a step may be diagonal."""
        return abs(np.subtract(self.positions(a), self.positions(b))).max(axis=0)

    def rescale(
        self, other: "Grid", neurons: np.ndarray | None = None, *, offsets: Any = (0.5, 0.5)
    ) -> np.ndarray:
        """The neurons of `other` that lie under ours, when both grids cover the same area.

        Args:
            neurons: Ours. By default, all.
            offsets: The point of each cell to follow, down and across, from 0 to 1.
        """
        axes = zip(self.positions(neurons), offsets, self.shape, other.shape, strict=True)
        rows, columns = (
            np.minimum((cell + offset) * new / old, new - 1).astype(np.int32)
            for cell, offset, old, new in axes
        )
        return other.neurons_at(rows, columns)


class Neighbourhood:
    """exp(-d² / 2σ²) along each axis, cut off at 2.5σ, rounded and made up to an even number."""

    def __init__(self, grid: Grid, sigma: float) -> None:
        self.grid, self.sigma = grid, sigma
        reach = min(max(round(REACH * sigma), 1 if sigma else 0), max(grid.shape) - 1)
        distances = np.arange(-(-reach // _TAPS) * _TAPS + 1)
        self.taps = np.exp(-0.5 * (distances / (sigma or 1)) ** 2).astype(np.float32)
        # Tiny weights change nothing, but their products are denormal and very slow.
        self.taps[self.taps < 1e-8] = 0

    @cached_property
    def edges(self) -> np.ndarray:
        """For each distance, each neuron's weight to its left, then its right; 0 past an edge."""
        grid, distances = self.grid, np.arange(len(self.taps))[:, None]
        column = grid.positions()[1]
        inside = np.stack([column >= distances, column < grid.columns - distances], axis=1)
        edges = core.aligned_rows(1, inside.size)[0, : inside.size].reshape(inside.shape)
        return np.multiply(inside, self.taps[:, None, None], edges).reshape(-1, grid.size)

    def smooth(self, values: np.ndarray) -> np.ndarray:
        """Smooth an array whose first axis is the neurons."""
        cube = values.reshape(*self.grid.shape, -1)
        for axis in (0, 1):
            source = np.moveaxis(cube, axis, 0)
            total = source.copy()
            for distance, tap in enumerate(self.taps[1 : len(source)], 1):
                total[distance:] += tap * source[:-distance]
                total[:-distance] += tap * source[distance:]
            cube = np.moveaxis(total, 0, axis)
        return cube.reshape(values.shape)
