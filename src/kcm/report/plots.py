"""Plots, through matplotlib."""

import logging
from typing import Any

import numpy as np

from kcm.errors import require
from kcm.maps.state import State
from kcm.mining.topics import NAME_SEPARATOR
from kcm.queries.directory import directory
from kcm.report import layout

logger = logging.getLogger("kcm")

_CJK_HINTS = (
    "cjk",
    "hei",
    "song",
    "ming",
    "pingfang",
    "wqy",
    "han",
    "msyh",
    "msjh",
    "simsun",
    "fallback",
)


def axes(ax: Any, size: tuple[float, float]) -> Any:
    pyplot = require("matplotlib.pyplot", "matplotlib", "plotting")
    return pyplot.subplots(figsize=size, layout="constrained")[1] if ax is None else ax


def font_for(text: str) -> Any:
    """The installed font that has most of a text's Han characters; None if there are none."""
    needed = {ord(character) for character in text if character >= "\u2e80"}
    if not needed:
        return None
    fonts = require("matplotlib.font_manager", "matplotlib", "plotting")

    def likelihood(path: str) -> tuple[bool, bool, bool, str]:
        name = path.lower()
        return not any(hint in name for hint in _CJK_HINTS), "bold" in name, "serif" in name, name

    # matplotlib's own list is a cache, which lacks fonts installed since it was made.
    best, covered = None, 0
    for path in sorted(fonts.findSystemFonts(), key=likelihood):
        try:
            count = len(needed & fonts.get_font(path).get_charmap().keys())
        except (OSError, RuntimeError):
            continue
        if count > covered:
            best, covered = fonts.FontProperties(fname=path), count
        if covered == len(needed):
            break
    if best is None:
        logger.warning("no installed font has Chinese characters: install Noto Sans CJK")
    return best


def plot_map(state: State, ax: Any) -> Any:
    grid = state.grid
    ax = axes(ax, (9, min(max(9 * grid.rows / grid.columns, 2), 18)))
    sections = directory(state, 1)
    colours = layout.colours(sections)
    topics = [t for section in sections for t in section.children]
    ids = state.topics.of_neurons
    pixels = np.array([list(bytes.fromhex(colours[topic][1:])) for topic in ids.tolist()], np.uint8)
    ax.imshow(
        pixels.reshape(*grid.shape, 3),
        extent=(0, grid.columns, grid.rows, 0),
        interpolation="nearest",
    )

    a, b = (side[ids[grid.edges()[0]] != ids[grid.edges()[1]]] for side in grid.edges())
    row, column = grid.positions(b)
    beside = grid.positions(a)[0] == row
    ax.vlines(column[beside], row[beside], row[beside] + 1, "white", linewidth=2)
    ax.hlines(row[~beside], column[~beside], column[~beside] + 1, "white", linewidth=2)

    names = [topic.name.replace(NAME_SEPARATOR, "\n") for topic in topics]
    font = font_for("".join(names))
    for topic, name in zip(topics, names, strict=True):
        x, y, _ = layout.anchor(topic.neurons, grid)
        size = min(7 + 60 * len(topic.neurons) / grid.size, 14)
        ax.text(
            x, y, name, ha="center", va="center", fontproperties=font, size=size, parse_math=False
        )
    ax.set_axis_off()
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
