"""The grid of neurons: rectangular or hexagonal, with edges or wrapped into a torus."""

import math
from dataclasses import dataclass, replace
from numbers import Integral
from typing import Any

import numpy as np

from kcm.base.checks import check_choice
from kcm.errors import InputError

TOPOLOGIES = ("rectangular", "hexagonal")

# The default shape. More neurons tell finer subjects apart, but train slower and fit noise.
NEURONS_PER_ROOT_DOCUMENT = 5
MIN_DOCUMENTS_PER_NEURON = 3
MAX_DEFAULT_SIDE = 36


@dataclass(frozen=True)
class Grid:
    """Where the neurons lie. They are numbered row by row: row * columns + column.

    Neighbours are one unit apart. On a hexagonal grid the odd rows lie half a cell to the right.
    """

    rows: int
    columns: int
    hexagonal: bool = False
    toroidal: bool = False

    @classmethod
    def checked(cls, shape: Any, topology: Any = "rectangular", toroidal: Any = False) -> "Grid":
        """The grid for a user's parameters."""
        sides = tuple(shape) if isinstance(shape, tuple | list | np.ndarray) else ()
        if len(sides) != 2 or not all(
            isinstance(side, Integral) and int(side) > 0 for side in sides
        ):
            raise InputError(f"shape must be two positive whole numbers, not {shape!r}")
        if not isinstance(toroidal, bool | np.bool_):
            raise InputError(f"toroidal must be True or False, not {toroidal!r}")
        hexagonal = check_choice("topology", topology, TOPOLOGIES) == "hexagonal"
        if hexagonal and toroidal and sides[0] % 2:
            raise InputError(
                "a hexagonal torus closes only with an even number of rows, and shape has "
                f"{sides[0]}"
            )
        return cls(int(sides[0]), int(sides[1]), hexagonal, bool(toroidal))

    def resized(self, rows: int, columns: int) -> "Grid":
        """A grid of the same kind. A hexagonal torus gets one more row if it needs it to close."""
        return replace(
            self, rows=rows + (self.hexagonal and self.toroidal) * (rows % 2), columns=columns
        )

    def for_documents(self, count: float) -> "Grid":
        """The default, square grid of this kind for a corpus of this size."""
        size = min(NEURONS_PER_ROOT_DOCUMENT * math.sqrt(count), count / MIN_DOCUMENTS_PER_NEURON)
        side = min(max(round(math.sqrt(size)), 2), MAX_DEFAULT_SIDE)
        return self.resized(side, side)

    @property
    def topology(self) -> str:
        return TOPOLOGIES[self.hexagonal]

    @property
    def row_spacing(self) -> float:
        return math.sqrt(3) / 2 if self.hexagonal else 1.0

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

    def centres(self) -> np.ndarray:
        """Each neuron's x and y, with y growing downwards."""
        rows, columns = self.positions()
        return np.column_stack([columns + self.hexagonal * (rows % 2) / 2, rows * self.row_spacing])

    def corners(self) -> np.ndarray:
        """The corners of a cell around its centre, clockwise."""
        if not self.hexagonal:
            return np.array([[-0.5, -0.5], [0.5, -0.5], [0.5, 0.5], [-0.5, 0.5]])
        angles = np.arange(6) * np.pi / 3
        return np.column_stack([np.sin(angles), -np.cos(angles)]) / math.sqrt(3)

    def edges(self) -> tuple[np.ndarray, np.ndarray]:
        """Every pair of neighbours, which are neurons that share a side, with the lower first."""
        rows, columns = self.positions()
        steps: list[tuple[int, Any]] = [(0, 1), (1, 0)] + [(1, 2 * (rows % 2) - 1)] * self.hexagonal
        parts = []
        for down, across in steps:
            row, column = rows + down, columns + across
            inside = self.toroidal | (row < self.rows) & (column >= 0) & (column < self.columns)
            others = self.neurons_at(row % self.rows, column % self.columns)
            parts.append(np.stack([np.arange(self.size), others])[:, inside])
        pairs = np.sort(np.hstack(parts), axis=0)
        if self.toroidal:  # around a narrow one, a neuron meets itself, or another twice
            pairs = np.unique(pairs[:, pairs[0] < pairs[1]], axis=1)
        return pairs[0], pairs[1]

    def touching(self, a: np.ndarray, b: np.ndarray) -> np.ndarray:
        """Whether pairs of neurons are the same, or share a side or a corner."""
        centres = self.centres()
        apart = abs(centres[a] - centres[b])
        if self.toroidal:
            apart = np.minimum(apart, (self.columns, self.rows * self.row_spacing) - apart)
        return apart.max(axis=1) < 1.25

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
