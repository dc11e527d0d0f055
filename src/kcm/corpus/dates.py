"""Dates as people write them, turned into days since 1970."""

import re
from datetime import UTC, date, datetime
from numbers import Real
from typing import Any, cast

import numpy as np

from kcm.errors import InputError

_YEAR_FIRST = re.compile(
    r"(\d{4})\s*[-/.年]\s*(\d\d?)\s*[-/.月]\s*(\d\d?)(?!\d)"
    # Without separators, with any hours, minutes, seconds and zone. As a Unix time, ten such
    # digits would lie after 2030, and twelve before 1977.
    r"|((?:19|20)\d\d|\d{4}(?=\d{4}$))(0[1-9]|1[0-2])([0-2]\d|3[01])"
    r"(?:[T _]?(?:[01]\d|2[0-3])(?::?[0-5]\d){0,2}"
    r"(?:(?<=\d{6})\d{3}(?<=\d{17})|\.\d+)?(?:Z|[-+][\d:]+)?)?$"
)
_EPOCH = date(1970, 1, 1).toordinal()
# The day of a document that has no date.
UNDATED = int(np.iinfo(np.int32).min)


def today() -> int:
    return day_of(datetime.now(UTC))


def unreadable_date(value: Any) -> InputError:
    return InputError(
        f"the date {value!r} is ambiguous or not a date: write it year first, as 2026-12-31"
    )


def day_of(value: Any) -> int:
    """The calendar day of a date, a year-first string, an e-mail date or a Unix time."""
    try:
        return _calendar_date(value).toordinal() - _EPOCH
    except (ValueError, TypeError, OverflowError, OSError):
        raise unreadable_date(value) from None


def _day_or_undated(value: Any) -> int:
    try:
        return UNDATED if value is None else day_of(value)
    except InputError:
        return UNDATED


def days_of(values: list[Any]) -> np.ndarray:
    """Each one's day, or UNDATED if it is None or cannot be read."""
    strings = {value for value in values if type(value) is str}
    days = {value: _day_or_undated(value) for value in strings}
    each = [days[value] if type(value) is str else _day_or_undated(value) for value in values]
    return np.array(each, np.int32)


def _calendar_date(value: Any) -> date:
    if isinstance(value, date):
        return value
    if isinstance(value, np.datetime64):
        value = np.datetime_as_string(value, "D")
    text = str(int(cast(float, value)) if isinstance(value, Real) else value).strip()
    if found := _YEAR_FIRST.match(text):
        return date(*(int(part) for part in found.groups() if part))
    if re.fullmatch(r"\d{9,10}(?:\.\d*|\d{3}|\d{6}|\d{9})?", text):
        seconds = float(text)
        while seconds > 1e11:  # milliseconds, or finer
            seconds /= 1000
        return datetime.fromtimestamp(seconds, UTC)
    from email.utils import parsedate_to_datetime

    return parsedate_to_datetime(text)


def iso(day: int) -> str:
    return date.fromordinal(day + _EPOCH).isoformat()
