"""The counts behind the page's timeline and filters: documents by place, period and field value.

A place is a topic or a subtopic, by its number on the page. The place after the last holds the
documents of retired topics and of none, which count only in the totals.
"""

from collections import Counter
from typing import Any, NamedTuple

import numpy as np

from kcm.corpus.dates import UNDATED
from kcm.kernels.rows import Rows, offsets
from kcm.kernels.strings import Strings
from kcm.maps.state import State
from kcm.queries import listing, trends
from kcm.queries.rising import RISING_CHANCE, RISING_FACTOR
from kcm.report.links import public_text

# The timeline takes the shortest kind of period of which there are no more than this.
MAX_PERIODS = 100
# A field's commonest values can be chosen, and the rest are one.
MAX_VALUES, OTHER_VALUES, NO_VALUE = 50, "(other)", "(none)"
_VALUE_CHARACTERS = 80
# Counts that all the fields may have, at about five bytes each.
MAX_FIELD_COUNTS = 200_000


def _timeline(days: np.ndarray) -> tuple[str, list[str], np.ndarray]:
    """The kind of period, their names, and each day's. The undated come after the last."""
    distinct, numbers = np.unique(days, return_inverse=True)
    dated = distinct != UNDATED
    for unit in (*trends.PERIODS, "year"):
        periods = trends.periods_of(distinct[dated], "month" if unit == "year" else unit)
        if unit == "year":
            periods = periods // 12
        periods, which = np.unique(periods, return_inverse=True)
        if len(periods) <= MAX_PERIODS:
            break
    names = [
        str(1970 + period if unit == "year" else trends.period_name(period, unit))
        for period in periods.tolist()
    ]
    of_days = np.full(len(distinct), len(names))
    of_days[dated] = which
    return unit, names, of_days[numbers]


def _packed(cells: np.ndarray, counts: np.ndarray) -> list[int]:
    """For each cell that has any documents: how far it is from the one before, and their count."""
    cells, numbers = np.unique(cells, return_inverse=True)
    totals = np.bincount(numbers, counts).astype(int)
    return np.column_stack([np.diff(cells, prepend=0), totals]).ravel().tolist()


def labels_of(value: Any) -> list[str]:
    """A field's value, or each of a list of them, as the page shows it."""
    labels = map(listing.label_of, value if isinstance(value, list) else [value])
    shown = (public_text(label)[:_VALUE_CHARACTERS] if label else NO_VALUE for label in labels)
    return list(dict.fromkeys(shown)) or [NO_VALUE]


class Field(NamedTuple):
    name: str
    values: list[str]
    of_entries: Rows  # the values of each row of the index, and then of each entry of the archive

    @classmethod
    def of(cls, name: str, stored: Strings, counts: np.ndarray, most: int) -> "Field":
        numbers, distinct = listing.distinct_values(stored)
        labels = list(map(labels_of, distinct))
        totals = Counter[str]()
        for own, count in zip(labels, np.bincount(numbers, counts).tolist(), strict=True):
            for label in own:
                totals[label] += int(count)
        values = [label for label, _ in (+totals).most_common(most)]
        places = {label: place for place, label in enumerate(values)}
        rows = [sorted({places.get(label, len(values)) for label in own}) for own in labels]
        indices = np.array([place for row in rows for place in row], np.int32)
        of_distinct = Rows(offsets(list(map(len, rows))), indices, None, most + 1)
        values += [OTHER_VALUES] * (len(+totals) > most)
        return cls(name, values, of_distinct.take(numbers))


class Counts:
    """The counts for a map with an index, whose page has places with these ids.

    Attributes:
        data: What the page reads.
        places, periods: Of each row of the index, and then of each entry of the archive.
    """

    def __init__(self, state: State, ids: list[int]) -> None:
        parts = trends.counted_entries(state)
        days, topics, subtopics, self._counts = (
            np.concatenate([getattr(part, name) for part in parts])
            for name in ("days", "topics", "subtopics", "counts")
        )
        numbers = {id: place for place, id in enumerate(ids) if id >= 0}
        merged = state.topics.edits.merged

        def places(column: np.ndarray) -> np.ndarray:
            distinct, which = np.unique(column, return_inverse=True)
            found = [numbers.get(merged.get(id, id), len(ids)) for id in distinct.tolist()]
            return np.array(found, int)[which]

        self._topics, finer = places(topics), places(subtopics)
        self.places = np.where(finer < len(ids), finer, self._topics)
        unit, names, self.periods = _timeline(np.where(self._counts > 0, days, UNDATED))
        self._span, self.fields = len(names) + 1, list[Field]()
        self.data: dict[str, Any] = {
            "unit": unit,
            "periods": names,
            "rising": [trends.PERIODS.get(unit, 1), RISING_FACTOR, RISING_CHANCE],
            "counts": _packed(self.places * self._span + self.periods, self._counts),
            "fields": [],
        }
        for name in state.index.fields:
            stored = Strings.join([part.fields[name] for part in parts])
            room = MAX_FIELD_COUNTS // len(state.index.fields)
            self.data["fields"].append(self._field(name, stored, room))

    def _field(self, name: str, stored: Strings, room: int) -> dict[str, Any]:
        """If the counts by subtopic are too many, those by topic, and then for fewer values."""
        most, by_topic = MAX_VALUES, False
        field = Field.of(name, stored, self._counts, most)
        while True:
            entries = field.of_entries.owners
            places = self._topics if by_topic else self.places
            cells = (places * self._span + self.periods)[entries]
            cells = cells * len(field.values) + field.of_entries.indices
            sizes = self._counts[entries]
            counts = _packed(cells[sizes > 0], sizes[sizes > 0])
            if len(counts) <= 2 * room or most == 1:
                self.fields.append(field)
                return {"name": name, "values": field.values, "byTopic": by_topic, "counts": counts}
            if by_topic:
                most //= 2
                field = Field.of(name, stored, self._counts, most)
            by_topic = True
