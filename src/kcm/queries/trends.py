"""Count documents by topic and period, or by topic and a stored field's value."""

from collections import Counter
from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np

from kcm.corpus.dates import UNDATED, day_of, iso
from kcm.documents.archive import Archive
from kcm.errors import InputError
from kcm.kernels.keys import factorize
from kcm.maps.state import State
from kcm.maps.subtopics import FIRST_ID
from kcm.queries import listing
from kcm.queries.directory import names_of
from kcm.queries.rising import is_rising

# Each kind of period, and how many earlier ones a period is compared with.
PERIODS = {"day": 7, "week": 4, "month": 3}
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
    if by == "month":
        return str(np.datetime64(period, "M"))
    return iso(period if by == "day" else 7 * period + _MONDAY)


def counted_entries(state: State) -> tuple[Archive, Archive]:
    """All that is counted: the index's rows, and then the archive, with the same fields."""
    index = state.index
    indexed = Archive.of(index, state.topics.of(index.neurons))
    return indexed, state.archive.with_fields(list(index.fields))


def _pairs(
    left: np.ndarray, right: np.ndarray, counts: np.ndarray
) -> Iterator[tuple[int, int, int]]:
    """The distinct pairs that have any count, with their totals."""
    numbers, firsts = factorize(left.astype(np.uint64) << np.uint64(32) | right.astype(np.uint32))
    totals = np.bincount(numbers, counts, len(firsts)).astype(np.int64)
    firsts, totals = firsts[totals > 0], totals[totals > 0]
    return zip(left[firsts].tolist(), right[firsts].tolist(), totals.tolist(), strict=True)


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


def _totals(cells: Counter[tuple[Any, int]]) -> Counter[Any]:
    """The documents of each period, or of each value."""
    totals = Counter[Any]()
    for (key, _), count in cells.items():
        totals[key] += count
    return totals


def _key_column(state: State, by: Any) -> str:
    """The name of the first column."""
    if not isinstance(by, str):
        raise InputError(f'by must be "day", "week", "month" or a stored field, not {by!r}')
    if by in PERIODS:
        return "period"
    listing.stored_field(state.index.fields, by, also='"day", "week" or "month"')
    taken = ("topic", "subtopic", "name", "documents", "share", "rising")
    return f"input_{by}" if by in taken else by


def trend_columns(state: State, by: str, *, subtopics: bool) -> dict[str, Any]:
    """The columns of `trends`, with their types."""
    columns: dict[str, Any] = {_key_column(state, by): str, "topic": int}
    if subtopics:
        columns["subtopic"] = int
    columns |= {"name": str, "documents": int, "share": float}
    if by in PERIODS:
        columns["rising"] = bool
    return columns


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
    column = _key_column(state, by)
    wanted = None if topic is None else state.living_topic(topic)
    subtopics = subtopics or (wanted or 0) >= FIRST_ID
    parents = dict(zip(state.subtopics.ids.tolist(), state.subtopics.parents.tolist(), strict=True))
    # A topic that has retired keeps its past, since its successor means something else.
    merged = state.topics.edits.merged
    shown: Counter[tuple[Any, int]] = Counter()
    every: Counter[tuple[Any, int]] = Counter()  # with those before `since`, to compare with
    for entries in counted_entries(state):
        passing = listing.passing(
            entries.days, entries.fields, since=None, until=until, where=where
        )
        counts = entries.counts * passing
        ids = entries.subtopics if subtopics else entries.topics
        for key, id, count in _cells(entries, ids, counts, by):
            every[key, merged.get(id, id)] += count
        if since is not None:
            recent = counts * (entries.days >= day_of(since))
            for key, id, count in _cells(entries, ids, recent, by):
                shown[key, merged.get(id, id)] += count
        if subtopics:
            for id, parent, _ in _pairs(entries.subtopics, entries.topics, counts):
                parents.setdefault(id, merged.get(parent, parent))
    if since is None:
        shown = every
    totals, all_totals = _totals(shown), _totals(every)
    topics = Counter(key for key, _ in shown)
    living = names_of(state, np.array([id for _, id in shown]))
    names = {**state.archive.names, **state.topics.edits.names, **living}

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
        earlier = sum(every[period, id] for period in before)
        earlier_total = sum(all_totals[period] for period in before)
        not_falling = result["share"] * all_totals[key - 1] >= every[key - 1, id]
        rose = bool(is_rising(count, totals[key], earlier, earlier_total, tests=topics[key]))
        return result | {column: period_name(key, by), "rising": id >= 0 and not_falling and rose}

    def rank(cell: tuple[Any, int]) -> tuple[Any, ...]:
        """By period or value, with none last, and then the largest first."""
        key, id = cell
        return key in (None, UNDATED), "" if key is None else key, -shown[cell], id

    order = sorted(shown, key=rank)
    return [row(key, id) for key, id in order if wanted in (None, id, parents.get(id))]
