"""The usual pictures of a self-organizing map, through matplotlib."""

import math
from typing import Any

import numpy as np

from kcm.errors import InputError, require
from kcm.report.figures import axes, draw_cells, font_for
from kcm.som.grid import Grid

MAX_PLANES, MAX_CLASSES = 100, 20


def _size(grid: Grid, width: float) -> tuple[float, float]:
    return width, 0.85 * width * min(max(grid.rows * grid.row_spacing / grid.columns, 0.3), 2)


def plot_values(grid: Grid, values: np.ndarray, meaning: str, colours: str, ax: Any) -> Any:
    ax = axes(ax, _size(grid, 7))
    cells = draw_cells(ax, grid, array=values, cmap=colours)
    ax.figure.colorbar(cells, ax=ax, label=meaning, shrink=0.8)
    return ax


def plot_planes(grid: Grid, planes: list[tuple[str, np.ndarray]]) -> Any:
    if not 0 < len(planes) <= MAX_PLANES:
        raise InputError(f"choose 1 to {MAX_PLANES} columns to draw, not {len(planes):,}")
    across = math.ceil(math.sqrt(len(planes)))
    down = -(-len(planes) // across)
    width, height = _size(grid, 2.8)
    pyplot = require("matplotlib.pyplot", "matplotlib", "plotting")
    figure = pyplot.figure(figsize=(across * width, down * height), layout="constrained")
    font = font_for("".join(name for name, _ in planes))
    for number, (name, values) in enumerate(planes, 1):
        ax = plot_values(grid, values, "", "viridis", figure.add_subplot(down, across, number))
        ax.set_title(name, fontproperties=font, size=10, parse_math=False)
    return np.array([ax for ax in figure.axes if ax.get_label() != "<colorbar>"], object)


def plot_classes(grid: Grid, winners: np.ndarray, labels: np.ndarray, ax: Any) -> Any:
    if labels.shape != winners.shape:
        raise InputError(f"y must have one class for each of the {len(winners):,} rows")
    if labels.dtype == object:
        labels = labels.astype(str)
    classes, numbers = np.unique(labels, return_inverse=True)
    if len(classes) > MAX_CLASSES:
        raise InputError(
            f"colours tell at most {MAX_CLASSES} classes apart, and y has {len(classes):,}"
        )
    ax = axes(ax, _size(grid, 8))
    import matplotlib
    from matplotlib.collections import PatchCollection
    from matplotlib.patches import Patch, Wedge

    counts = np.zeros((grid.size, len(classes)))
    np.add.at(counts, (winners[winners >= 0], numbers[winners >= 0]), 1)
    totals, centres = counts.sum(axis=1), grid.centres()
    running = np.cumsum(np.pad(counts, ((0, 0), (1, 0))), axis=1)
    angles = 360 * running / np.maximum(totals, 1)[:, None]
    radii = np.maximum(0.48 * np.sqrt(totals / max(totals.max(), 1)), 0.12)
    palette = matplotlib.colormaps["tab10" if len(classes) <= 10 else "tab20"]
    neurons, which = np.nonzero(counts)
    wedges = [
        Wedge(centres[n], radii[n], *angles[n, c : c + 2])
        for n, c in zip(neurons, which, strict=True)
    ]
    draw_cells(ax, grid, facecolors="#f3f1ec", edgecolors="white")
    ax.add_collection(PatchCollection(wedges, facecolors=palette(which)))
    names = list(map(str, classes.tolist()))
    legend = ax.legend(
        [Patch(color=palette(n)) for n in range(len(names))],
        [" "] * len(names),
        loc="center left",
        bbox_to_anchor=(1, 0.5),
        frameon=False,
        prop=font_for("".join(names)),
    )
    for text, name in zip(legend.get_texts(), names, strict=True):
        text.set(text=name, parse_math=False)
    return ax
