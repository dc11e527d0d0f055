"""Plots of a keyword map and of a classifier's sweep, through matplotlib."""

from typing import Any

import numpy as np

from kcm.maps.state import State
from kcm.maps.topics import NAME_SEPARATOR
from kcm.queries.directory import directory
from kcm.report import layout
from kcm.report.figures import axes, draw_cells, font_for


def plot_map(state: State, ax: Any) -> Any:
    grid = state.grid
    ax = axes(ax, (9, min(max(9 * grid.rows / grid.columns, 2), 18)))
    sections = directory(state, 1)
    colours = layout.colours(sections)
    topics = [t for section in sections for t in section.children]
    ids = state.topics.of_neurons
    draw_cells(ax, grid, facecolors=[colours[topic] for topic in ids.tolist()])

    left, right = grid.edges()
    differ = ids[left] != ids[right]
    a, b = grid.centres()[left[differ]], grid.centres()[right[differ]]
    beside = np.linalg.norm(b - a, axis=1) < 1.1  # and not across a torus's edge
    middles = (a + b)[beside] / 2
    side = np.linalg.norm(grid.corners()[1] - grid.corners()[0])
    along = (b - a)[beside, ::-1] * (side / 2, -side / 2)
    borders = np.stack([middles - along, middles + along, middles * np.nan], axis=1)
    ax.plot(*borders.reshape(-1, 2).T, "white", linewidth=2, solid_capstyle="round")

    names = [topic.name.replace(NAME_SEPARATOR, "\n") for topic in topics]
    font = font_for("".join(names))
    for topic, name in zip(topics, names, strict=True):
        x, y, _ = layout.anchor(topic.neurons, grid)
        size = min(7 + 60 * len(topic.neurons) / grid.size, 14)
        ax.text(
            x, y, name, ha="center", va="center", fontproperties=font, size=size, parse_math=False
        )
    return ax


def plot_sweep(sweep: list[dict[str, Any]], chosen: int, ax: Any) -> Any:
    ax = axes(ax, (7, 4.5))
    errors, sizes = ax.twinx(), [row["n_hidden"] for row in sweep]
    lines = []
    for part, style in (("training", "o--"), ("validation", "o-")):
        accuracy = [100 * row[f"{part}_accuracy"] for row in sweep]
        lines += ax.plot(
            sizes, accuracy, style, color="#2563a8", markersize=4, label=f"{part} accuracy"
        )
        error = [row[f"{part}_error"] for row in sweep]
        lines += errors.plot(
            sizes, error, style, color="#c2410c", markersize=4, label=f"{part} error"
        )
    ax.axvline(chosen, color="#9ca3af", linewidth=1)
    ax.set(xlabel="hidden neurons", ylabel="performance (%)")
    ax.xaxis.get_major_locator().set_params(integer=True)
    errors.set_ylabel("mean squared error")
    errors.legend(handles=lines, loc="center right", frameon=False)
    return ax
