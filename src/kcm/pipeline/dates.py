"""The date of a run and of its map, and the refusal of dates that would wipe the map."""

import logging
from collections import Counter

import numpy as np

from kcm.corpus.dates import UNDATED, iso, today
from kcm.errors import InputError
from kcm.maps.state import State
from kcm.pipeline.options import RunOptions
from kcm.upkeep.fading import dated, weights

logger = logging.getLogger("kcm")

# The documents' own date is the one that this share of them has reached, so that a few misdated
# ones cannot move it. Lower is safer, but lags behind the newest documents.
DATED_SHARE = 0.9
# A run may lie this many days past both today and the map's date. Any more is taken for a slip.
MAX_DAYS_AHEAD = 31
# A run is refused if it would leave less than this share of the map's weight: four half-lives.
# Higher would also refuse honest gaps, and lower lets a slip drop most words and documents.
MIN_SURVIVING_SHARE = 2**-4

_INSIST = "If that is meant, add --force-date (force_date=True)"


def own_day(days: Counter[int]) -> int:
    """The documents' latest day, so that an archive is not all faded; today if most have none."""
    now = today()
    usable = sorted(day for day in days if UNDATED < day <= now)
    counts = np.cumsum([days[day] for day in usable])
    if not usable or 2 * counts[-1] <= days.total():
        return now
    return usable[int(np.searchsorted(counts, DATED_SHARE * counts[-1]))]


def run_and_map_days(days: Counter[int], *, old: State | None, run: RunOptions) -> tuple[int, int]:
    """The date of a run whose documents have these `days`, and the map's date after it.

    A run with an earlier date, such as a retry, does not move the map's date back, unless that
    date is impossible or the user insists.
    """
    day = own_day(days) if run.as_of is None else run.as_of
    now = today()
    before = old.history.day if old else day
    if (
        run.half_life
        and not run.force_date
        and day > max(now, before if old else now) + MAX_DAYS_AHEAD
    ):
        raise InputError(
            f"the run's date, {iso(day)}, is far past today, {iso(now)}, and documents would fade "
            f"as if that time had passed: check --as-of (as_of). {_INSIST}"
        )
    if before > now + MAX_DAYS_AHEAD >= day:
        logger.warning("the map's date, %s, was in the future: it is now %s", iso(before), iso(day))
        return day, day
    return day, day if run.force_date and run.as_of is not None else max(day, before)


def check_surviving(share: float, *, since: int, day: int, run: RunOptions) -> None:
    """Refuse a run that leaves only this share of what the documents weighed on an earlier day."""
    if share >= MIN_SURVIVING_SHARE or run.force_date or not run.half_life:
        return
    cause = (
        "check --as-of (as_of)"
        if run.as_of is not None
        else "that is today, since most of its documents have no date or one in the future: give "
        "the right date with --as-of (as_of)"
        if day == today()
        else "that is the date of its documents: check them, or give --as-of (as_of)"
    )
    raise InputError(
        f"the run's date, {iso(day)}, is {(day - since) / run.half_life:,.1f} half-lives after "
        f"{iso(since)}, so {1 - share:.0%} of the map would fade away; {cause}. {_INSIST}"
    )


def check_build_date(days: Counter[int], day: int, run: RunOptions) -> None:
    """Refuse a build whose date would leave little of documents of these days."""
    own = np.array(list(days), np.int32)
    counts = np.array(list(days.values()))
    since = min(own_day(days), day)
    on_day, on_own = (weights(dated(own, d), d, run.half_life) @ counts for d in (day, since))
    check_surviving(on_day / on_own, since=since, day=day, run=run)
