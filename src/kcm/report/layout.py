"""Where topics are named and how they are coloured, on the page and in plots alike."""

import colorsys

import numpy as np

from kcm.queries.directory import Branch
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
    """The centre and width of a region's best rectangle for its name, in `Grid.centres` units."""
    inside = np.zeros(grid.size, bool)
    inside[neurons] = True
    band = inside = inside.reshape(grid.shape)
    rows, columns = grid.positions(np.array(neurons))
    best, found = -np.inf, (0.0, 0.0, 0.0)
    for height in range(1, grid.rows + 1):
        # `band` marks the cells with `height` cells of the region from there down.
        band = band[: grid.rows - height + 1] & inside[height - 1 :]
        if not band.any():
            break
        count = np.cumsum(band, axis=1)
        widths: np.ndarray = count - np.maximum.accumulate(np.where(band, 0, count), axis=1)
        top, right = np.nonzero(band)
        width = widths[top, right]
        x, y = right + 1 - width / 2, top + height / 2
        away = np.hypot(x - columns.mean() - 0.5, y - rows.mean() - 0.5)
        merit = np.minimum(width, 2.2 * height) + 0.02 * width * height - 0.1 * away
        if merit.max() > best:
            best, at = merit.max(), merit.argmax()
            found = float(x[at]), float(y[at]), float(width[at])
    return found[0] - 0.5 + 0.25 * grid.hexagonal, (found[1] - 0.5) * grid.row_spacing, found[2]
