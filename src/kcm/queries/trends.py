"""Count documents by topic and period, or by topic and a stored field's value."""

import math
from collections import Counter
from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np

from kcm.corpus.dates import UNDATED, day_of, iso
from kcm.documents.archive import Archive
from kcm.errors import InputError
from kcm.kernels.keys import factorize
from kcm.maps.state import State
from kcm.mining.subtopics import FIRST_ID
from kcm.queries import listing
from kcm.queries.directory import names_of

# Each kind of period, and how many earlier ones a period is compared with.
PERIODS = {"day": 7, "week": 4, "month": 3}
# A topic is rising if its share is this many times its earlier one, and chance would show that for
# any of the period's topics no more often than this. Lower, and higher, mark more.
RISING_FACTOR, RISING_CHANCE = 1.5, 0.01

_MONDAY = 4  # the first after 1 January 1970


def periods_of(days: np.ndarray, by: str) -> np.ndarray:
    """Each day's period, numbered so that the next is one more."""
    if by == "month":
        numbers = days.astype("datetime64[D]").astype("datetime64[M]").astype(np.int64)
    else:
        numbers = days if by == "day" else (days.astype(np.int64) - _MONDAY) // 7
    return np.where(days == UNDATED, UNDATED, numbers)


def period_name(period: int, by: str) -> str | None:
    if period == UNDATED:
        return None
    return (
        str(np.datetime64(period, "M"))
        if by == "month"
        else iso(period if by == "day" else 7 * period + _MONDAY)
    )


def _pairs(
    left: np.ndarray, right: np.ndarray, counts: np.ndarray
) -> Iterator[tuple[int, int, int]]:
    """The distinct pairs that have any count, with their totals."""
    numbers, firsts = factorize(left.astype(np.uint64) << np.uint64(32) | right.astype(np.uint32))
    totals = np.bincount(numbers, counts, len(firsts)).astype(np.int64)
    firsts = firsts[totals > 0]
    return zip(
        left[firsts].tolist(), right[firsts].tolist(), totals[totals > 0].tolist(), strict=True
    )


def _cells(
    entries: Archive, ids: np.ndarray, counts: np.ndarray, by: str
) -> Iterator[tuple[Any, int, int]]:
    """Periods, or a field's values, each with an id and its count."""
    if by in PERIODS:
        yield from _pairs(periods_of(entries.days, by), ids, counts)
        return
    numbers, values = listing.distinct_values(listing.stored_field(entries.fields, by))
    for number, id, count in _pairs(numbers, ids, counts):
        listed = values[number] if isinstance(values[number], list) else [values[number]]
        for value in {listing.label_of(item) for item in listed} or [None]:
            yield value, id, count


def _is_rising(count: int, total: int, earlier: int, earlier_total: int, topics: int) -> bool:
    """By Chernoff's bound for the binomial, with Bonferroni's correction."""
    share = count / (count + earlier)
    expected = total / (total + earlier_total)
    if count * earlier_total <= RISING_FACTOR * earlier * total:
        return False
    surprise = count * math.log(share / expected)
    surprise += earlier and earlier * math.log((1 - share) / (1 - expected))
    return surprise > math.log(topics / RISING_CHANCE)


def _key_column(state: State, by: Any) -> str:
    """The name of the first column."""
    if not isinstance(by, str):
        raise InputError(f'by must be "day", "week", "month" or a stored field, not {by!r}')
    if by in PERIODS:
        return "period"
    listing.stored_field(state.index.fields, by, also='"day", "week" or "month"')
    return f"input_{by}" if by in ("topic", "subtopic", "name", "documents", "share") else by


def trend_columns(state: State, by: str, *, subtopics: bool) -> dict[str, Any]:
    """The columns of `trends`, with their types."""
    places = {_key_column(state, by): str, "topic": int} | ({"subtopic": int} if subtopics else {})
    return (
        places
        | {"name": str, "documents": int, "share": float}
        | ({"rising": bool} if by in PERIODS else {})
    )


def trends(
    state: State,
    by: str,
    *,
    subtopics: bool,
    topic: Any,
    since: Any,
    until: Any,
    where: Mapping[str, Any] | None,
) -> list[dict[str, Any]]:
    column, index = _key_column(state, by), state.index
    wanted = None if topic is None else state.living_topic(topic)
    subtopics = subtopics or (wanted or 0) >= FIRST_ID
    parents = dict(zip(state.subtopics.ids.tolist(), state.subtopics.parents.tolist(), strict=True))
    # A topic that has retired keeps its past, since its successor means something else.
    merged = state.topics.edits.merged
    shown: Counter[tuple[Any, int]] = Counter()
    every: Counter[tuple[Any, int]] = Counter()  # with those before `since`, to compare with
    for entries in (
        Archive.of(index, state.topics.of(index.neurons)),
        state.archive.with_fields(list(index.fields)),
    ):
        counts = entries.counts * listing.passing(
            entries.days, entries.fields, since=None, until=until, where=where
        )
        ids = entries.subtopics if subtopics else entries.topics
        for cells, first in ((every, None), (shown, since))[since is None :]:
            for key, id, count in _cells(
                entries, ids, counts * (first is None or entries.days >= day_of(first)), by
            ):
                cells[key, merged.get(id, id)] += count
        for id, parent, _ in _pairs(entries.subtopics, entries.topics, counts) if subtopics else ():
            parents.setdefault(id, merged.get(parent, parent))
    every = shown if since is None else every
    totals, all_totals = Counter[Any](), Counter[Any]()
    for sums, cells in ((totals, shown), (all_totals, every)):
        for (key, _), count in cells.items():
            sums[key] += count
    topics = Counter(key for key, _ in shown)
    names = {**state.archive.names, **state.topics.edits.names} | names_of(
        state, np.array([id for _, id in shown])
    )

    def row(key: Any, id: int) -> dict[str, Any]:
        count = shown[key, id]
        place = {"topic": parents.get(id, -1), "subtopic": id} if subtopics else {"topic": id}
        result = {
            column: key,
            **place,
            "name": names.get(id),
            "documents": count,
            "share": count / totals[key],
        }
        if by not in PERIODS:
            return result
        before = range(key - PERIODS[by], key)
        earlier = (
            sum(every[period, id] for period in before),
            sum(all_totals[period] for period in before),
        )
        not_falling = result["share"] * all_totals[key - 1] >= every[key - 1, id]
        return result | {
            column: period_name(key, by),
            "rising": id >= 0
            and not_falling
            and _is_rising(count, totals[key], *earlier, topics[key]),
        }

    order = sorted(
        shown,
        key=lambda cell: (
            cell[0] in (None, UNDATED),
            cell[0] or (0 if by in PERIODS else ""),
            -shown[cell],
            cell[1],
        ),
    )
    return [row(key, id) for key, id in order if wanted in (None, id, parents.get(id))]
