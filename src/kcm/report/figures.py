"""What all plots share: axes, a font for Chinese, and a grid's cells."""

import logging
from typing import Any

from kcm.errors import require
from kcm.som.grid import Grid

logger = logging.getLogger("kcm")

_CJK_HINTS = "cjk hei song ming pingfang wqy han msyh msjh simsun fallback".split()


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


def draw_cells(ax: Any, grid: Grid, **style: Any) -> Any:
    """Fill the axes with a polygon for each neuron, with the first row at the top."""
    polygons = grid.centres()[:, None] + grid.corners()
    collections = require("matplotlib.collections", "matplotlib", "plotting")
    style.setdefault("edgecolors", "face")
    cells = ax.add_collection(collections.PolyCollection(polygons, **style))
    left, top = polygons.min(axis=(0, 1))
    right, bottom = polygons.max(axis=(0, 1))
    ax.set(xlim=(left, right), ylim=(bottom, top), aspect="equal")
    ax.set_axis_off()
    return cells
