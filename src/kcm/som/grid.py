"""The rectangular grid of neurons, and the Gaussian neighbourhood on it."""

import math
from functools import cached_property
from numbers import Integral
from typing import Any, NamedTuple

import numpy as np

from kcm.errors import InputError
from kcm.kernels import core

# The kernels' smoothing passes reach two cells at a time.
_TAPS = 2


class Grid(NamedTuple):
    """Neuron = row * columns + column."""

    rows: int
    columns: int

    @classmethod
    def checked(cls, shape: Any) -> "Grid":
        sides = tuple(shape) if isinstance(shape, tuple | list | np.ndarray) else ()
        if len(sides) != 2 or not all(
            isinstance(side, Integral) and int(side) > 0 for side in sides
        ):
            raise InputError(f"shape must be two positive whole numbers, not {shape!r}")
        return cls(int(sides[0]), int(sides[1]))

    @classmethod
    def for_documents(cls, count: float) -> "Grid":
        """About 5 * sqrt(count) neurons, with three documents each or more, up to 36x36."""
        side = round(math.sqrt(min(5 * math.sqrt(count), count / 3)))
        side = min(max(side, 2), 36)
        return cls(side, side)

    @property
    def size(self) -> int:
        return self.rows * self.columns

    def edges(self) -> tuple[np.ndarray, np.ndarray]:
        """Every pair of neurons that share a side."""
        cells = np.arange(self.size).reshape(self)
        return (
            np.concatenate([cells[:, :-1].ravel(), cells[:-1].ravel()]),
            np.concatenate([cells[:, 1:].ravel(), cells[1:].ravel()]),
        )

    def neighbours(self, neuron: int) -> list[int]:
        row, column = divmod(neuron, self.columns)
        return [
            r * self.columns + c
            for r, c in ((row - 1, column), (row, column - 1), (row, column + 1), (row + 1, column))
            if 0 <= r < self.rows and 0 <= c < self.columns
        ]

    def steps(self, a: np.ndarray, b: np.ndarray) -> np.ndarray:
        """King's moves between neurons."""
        return np.maximum(
            abs(a // self.columns - b // self.columns), abs(a % self.columns - b % self.columns)
        )


class Neighbourhood:
    """exp(-d² / 2σ²) along each axis, cut off at 2.5σ, rounded and made up to an even number."""

    def __init__(self, grid: Grid, sigma: float) -> None:
        self.grid, self.sigma = grid, sigma
        reach = min(max(round(2.5 * sigma), 1 if sigma else 0), max(grid) - 1)
        distances = np.arange(-(-reach // _TAPS) * _TAPS + 1)
        self.taps = np.exp(-0.5 * (distances / (sigma or 1)) ** 2).astype(np.float32)
        # Tiny weights change nothing, but their products are denormal and very slow.
        self.taps[self.taps < 1e-8] = 0

    @cached_property
    def edges(self) -> np.ndarray:
        """For each distance, each neuron's weight to its left, then its right; 0 past an edge."""
        grid, distances = self.grid, np.arange(len(self.taps))[:, None]
        column = np.arange(grid.size) % grid.columns
        inside = np.stack([column >= distances, column < grid.columns - distances], axis=1)
        edges = core.aligned_rows(1, inside.size)[0, : inside.size].reshape(inside.shape)
        return np.multiply(inside, self.taps[:, None, None], edges).reshape(-1, grid.size)

    def smooth(self, values: np.ndarray) -> np.ndarray:
        """Smooth an array whose first axis is the neurons."""
        cube = values.reshape(*self.grid, -1)
        for axis in (0, 1):
            source = np.moveaxis(cube, axis, 0)
            total = source.copy()
            for distance, tap in enumerate(self.taps[1 : len(source)], 1):
                total[distance:] += tap * source[:-distance]
                total[:-distance] += tap * source[distance:]
            cube = np.moveaxis(total, 0, axis)
        return cube.reshape(values.shape)
