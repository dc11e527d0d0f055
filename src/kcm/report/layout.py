"""Where topics are named and how they are coloured, on the page and in plots alike."""

import colorsys

import numpy as np

from kcm.mining.directory import Branch
from kcm.som.grid import Grid


def colours(sections: list[Branch]) -> dict[int, str]:
    """A hue a section, and shades of it for its topics."""
    result = {}
    for number, section in enumerate(sections):
        base = 0.58 + 0.381966 * number  # the golden angle keeps the largest sections apart
        for rank, topic in enumerate(section.children):
            step = (rank + 1) // 2 * (-1) ** rank
            rgb = colorsys.hls_to_rgb((base + 0.022 * step) % 1, (0.78, 0.84, 0.73)[rank % 3], 0.52)
            result[int(topic.topic or 0)] = "#" + bytes(round(255 * part) for part in rgb).hex()
    return result


def anchor(neurons: list[int], grid: Grid) -> tuple[float, float, float]:
    """The x and y of a region's roomiest point, and the width there, in cells."""
    inside = np.zeros((grid.rows + 2, grid.columns + 2), bool)
    rows, columns = np.divmod(np.array(neurons), grid.columns)
    inside[rows + 1, columns + 1] = True
    # Each cell's width is that of the run of cells across it.
    left, right, up, down = (
        np.where(inside, _run(inside, axis, backwards), 0)[rows + 1, columns + 1]
        for axis in (1, 0)
        for backwards in (False, True)
    )
    widths = left + right - 1
    room = np.minimum(left, right) * np.minimum(np.minimum(up, down), 4) + 0.01 * widths
    best = (room - 0.02 * np.hypot(rows - rows.mean(), columns - columns.mean())).argmax()
    x = columns[best] + 0.5 + np.clip((right[best] - left[best]) / 2, -1, 1)
    y = rows[best] + 0.5 + np.clip((down[best] - up[best]) / 2, -0.5, 0.5)
    return float(x), float(y), float(widths[best])


def _run(inside: np.ndarray, axis: int, backwards: bool) -> np.ndarray:
    """How many cells in a row are inside, up to and including each."""
    inside = np.flip(inside, axis) if backwards else inside
    count = np.cumsum(inside, axis)
    count -= np.maximum.accumulate(np.where(inside, 0, count), axis)
    return np.flip(count, axis) if backwards else count
