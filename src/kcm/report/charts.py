"""The chart of trends, through matplotlib."""

from collections import Counter
from textwrap import shorten
from typing import Any

import numpy as np

from kcm.errors import InputError, require
from kcm.queries.trends import PERIODS
from kcm.report.figures import axes, font_for

Row = dict[str, Any]
_MOST_BARS, _MOST_DATES, _LONGEST_LABEL = 20, 7, 40


def _id(row: Row) -> int:
    return row["subtopic" if "subtopic" in row else "topic"]


def _chosen(rows: list[Row], count: int) -> dict[int, str]:
    """The labels of the topics with most documents in periods of rise, and then of the largest."""
    rising, sizes = Counter[int](), Counter[int]()
    for row in rows:
        sizes[_id(row)] += row["documents"]
        rising[_id(row)] += row["documents"] * row.get("rising", False)
    names = {_id(row): row["name"] or "" for row in rows if _id(row) >= 0}
    best = sorted(names, key=lambda id: (-rising[id], -sizes[id]))[:count]
    return {id: f"{id}: {shorten(names[id], _LONGEST_LABEL, placeholder='…')}" for id in best}


def _lines(ax: Any, rows: list[Row], labels: dict[int, str]) -> None:
    periods = sorted({row["period"] for row in rows})
    days = np.array(periods, "datetime64[D]")
    cells = {(row["period"], _id(row)): row for row in rows}
    for id, label in labels.items():
        own = [cells.get((period, id), {}) for period in periods]
        shares = np.array([100 * row.get("share", 0) for row in own])
        (line,) = ax.plot(days, shares, ".-" if len(days) < 60 else "-", label=label)
        rising = np.array([row.get("rising", False) for row in own])
        ax.plot(days[rising], shares[rising], "^", color=line.get_color(), markersize=8)
    ax.plot([], [], "^", color="grey", label="rising beyond chance")
    step = -(-len(days) // _MOST_DATES)
    ax.set_xticks(days[::step], periods[::step])
    ax.set(ylabel="share of the period's documents (%)", ylim=(0, None))


def _bars(ax: Any, rows: list[Row], labels: dict[int, str], field: str) -> list[str]:
    sizes = Counter[Any]()
    shares = {(row[field], _id(row)): 100 * row["share"] for row in rows}
    for row in rows:
        sizes[row[field]] += row["documents"]
    values = [value for value, _ in sizes.most_common(_MOST_BARS)]
    left = np.zeros(len(values))
    for id, label in labels.items():
        widths = np.array([shares.get((value, id), 0) for value in values])
        ax.barh(range(len(values)), widths, left=left, label=label)
        left += widths
    ax.invert_yaxis()
    ax.set_xlabel("share of the documents (%)")
    return [f"{(value or 'none')[:_LONGEST_LABEL]} ({sizes[value]:,})" for value in values]


def plot_trends(rows: list[Row], by: str, count: int, ax: Any) -> Any:
    rows = [row for row in rows if by not in PERIODS or row["period"]]
    if not rows:
        raise InputError("there are no documents to draw")
    ax = axes(ax, (10, 5))
    labels = _chosen(rows, count)
    ticks = []
    if len(labels) > 10:
        matplotlib = require("matplotlib", "matplotlib", "plotting")
        ax.set_prop_cycle(color=matplotlib.colormaps["tab20"].colors)
    if by in PERIODS:
        _lines(ax, rows, labels)
    else:
        ticks = _bars(ax, rows, labels, next(iter(rows[0])))
        ax.set_yticks(range(len(ticks)), ticks)
    title = None
    if len({_id(row) for row in rows if _id(row) >= 0}) > count:
        title = "Those that rose most, then the largest" if by in PERIODS else "The largest"
    legend = ax.legend(title=title, loc="upper left", bbox_to_anchor=(1, 1), frameon=False)
    font = font_for("".join([*labels.values(), *ticks]))
    for text in (*legend.get_texts(), *(ax.get_yticklabels() if ticks else ())):
        text.set_parse_math(False)
        if font:
            text.set_fontproperties(font)
    ax.spines[["top", "right"]].set_visible(False)
    return ax
