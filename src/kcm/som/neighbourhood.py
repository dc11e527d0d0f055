"""The Gaussian neighbourhood on a grid, as one pass down its columns and one along its rows.

On a hexagonal grid, the rows at an odd distance lie half a cell aside. They are summed apart from
those at an even distance, and get a pass along the rows of their own. On a torus the Gaussian wraps
around, as often as it reaches.
"""

from functools import cached_property
from typing import NamedTuple

import numpy as np

from kcm.kernels import core
from kcm.kernels.rows import Rows, offsets
from kcm.som.grid import Grid

# The kernels' smoothing passes reach two cells at a time.
_TAPS = 2
# The neighbourhood is cut off at this many sigmas. Farther is smoother, and slower.
REACH = 2.5


class Seams(NamedTuple):
    """The part of the passes along the rows that crosses a torus's edge."""

    targets: np.ndarray  # int32
    sources: np.ndarray  # int32: neurons, plus the grid's size for the odd distances' sums
    weights: np.ndarray  # float32


class Neighbourhood:
    """exp(-d² / 2σ²), cut off along each axis at 2.5σ, rounded and made up to an even number.

    Attributes:
        down: The weight at each distance in rows, from 0.
        across: For even and odd distances in rows, and for a neuron in an even and an odd row: the
            weight of each column, from `radius` to the left to as far to the right.
    """

    def __init__(self, grid: Grid, sigma: float) -> None:
        self.grid, self.sigma = grid, sigma
        reach = min(max(round(REACH * sigma), 1 if sigma else 0), max(grid.shape) - 1)
        self.radius = -(-reach // _TAPS) * _TAPS
        rows = np.arange(self.radius + 1)
        columns = np.arange(-self.radius, self.radius + 1)
        aside = 0.5 * grid.hexagonal
        # The half cell goes into `down`, so that a neuron's own column always weighs 1.
        self.down = self._gaussian((rows * grid.row_spacing) ** 2 + (rows % 2 * aside) ** 2)
        shifts = np.array([[0, 0], [aside, -aside]])[: 1 + grid.hexagonal, :, None]
        self.across = self._gaussian((columns + shifts) ** 2 - shifts**2)
        self.across[abs(columns + shifts) > self.radius] = 0

    def _gaussian(self, squares: np.ndarray) -> np.ndarray:
        weights = np.exp(-0.5 * squares / (self.sigma or 1) ** 2).astype(np.float32)
        # Tiny weights change nothing, but their products are denormal and very slow.
        return np.where(weights < 1e-8, np.float32(0), weights)

    @cached_property
    def _by_neuron(self) -> tuple[np.ndarray, np.ndarray]:
        """`across` with the neurons as its last axis, and a mask of what stays inside the row."""
        rows, columns = self.grid.positions()
        reached = columns + np.arange(-self.radius, self.radius + 1)[:, None]
        return self.across.transpose(0, 2, 1)[..., rows % 2], (reached >= 0) & (
            reached < self.grid.columns
        )

    @cached_property
    def edges(self) -> np.ndarray:
        """For each pass and distance, each neuron's weight to its left, then its right; 0 past an
        edge."""
        weights, inside = self._by_neuron
        order = self.radius + np.outer(np.arange(self.radius + 1), [-1, 1]).ravel()
        rows = (weights * inside)[:, order]
        edges = core.aligned_rows(1, rows.size)[0, : rows.size].reshape(-1, self.grid.size)
        edges[:] = rows.reshape(edges.shape)
        return edges

    @cached_property
    def seams(self) -> Seams:
        grid, (weights, inside) = self.grid, self._by_neuron
        passes, taps, targets = np.nonzero((weights > 0) & ~inside & grid.toroidal)
        rows, columns = grid.positions(targets)
        sources = (
            grid.neurons_at(rows, (columns + taps - self.radius) % grid.columns)
            + passes * grid.size
        )
        return Seams(
            targets.astype(np.int32), sources.astype(np.int32), weights[passes, taps, targets]
        )

    @cached_property
    def stamps(self) -> np.ndarray:
        """The weights in the square around a neuron of an even row, and of an odd one."""
        distances = abs(np.arange(-self.radius, self.radius + 1))
        lines = self.across[distances % len(self.across)].transpose(1, 0, 2)
        return np.ascontiguousarray(self.down[distances, None] * lines)

    def images(self, stride: int) -> Rows:
        """Where each neuron lies on a plane with rows so far apart, and a margin of `radius`.

        A neuron near a torus's edge lies in the opposite margin too.
        """
        grid, beyond = self.grid, self.radius * self.grid.toroidal
        rows, columns = np.mgrid[
            -beyond : grid.rows + beyond, -beyond : grid.columns + beyond
        ].reshape(2, -1)
        neurons = grid.neurons_at(rows % grid.rows, columns % grid.columns)
        places = ((rows + self.radius) * stride + columns + self.radius)[
            np.argsort(neurons, kind="stable")
        ]
        return Rows(
            offsets(np.bincount(neurons)), places.astype(np.int32), None, int(places.max()) + 1
        )

    def _convolved(self, lines: np.ndarray, weights: np.ndarray) -> np.ndarray:
        """Along the first axis, with weights from `radius` before to as far after."""
        total = lines * weights[self.radius]
        for distance in range(1, self.radius + 1):
            before = weights[self.radius - distance]
            after = weights[self.radius + distance]
            if not before + after:
                continue
            if self.grid.toroidal:
                total += before * np.roll(lines, distance, 0) + after * np.roll(lines, -distance, 0)
            else:
                total[distance:] += before * lines[:-distance]
                total[:-distance] += after * lines[distance:]
        return total

    def smooth(self, values: np.ndarray) -> np.ndarray:
        """Smooth an array whose first axis is the neurons."""
        cube = values.reshape(*self.grid.shape, -1)
        passes = len(self.across)
        distances = abs(np.arange(-self.radius, self.radius + 1))
        total = np.zeros_like(cube)
        for number, by_parity in enumerate(self.across):
            half = self._convolved(cube, self.down[distances] * (distances % passes == number))
            for parity in range(number + 1):
                rows = slice(parity, None, number + 1)
                total[rows] += self._convolved(
                    half[rows].swapaxes(0, 1), by_parity[parity]
                ).swapaxes(0, 1)
        return total.reshape(values.shape)
