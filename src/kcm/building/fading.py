"""The half-life: how old documents, and the terms that only they used, leave a map."""

from collections import Counter
from dataclasses import replace

import numpy as np

from kcm.corpus.dates import today
from kcm.errors import InputError
from kcm.maps.state import State
from kcm.som.grid import Grid, Neighbourhood
from kcm.som.sums import Sums

UNDATED = np.iinfo(np.int32).min
# A document leaves the index and the sums at 1/32 of its weight.
HALF_LIVES_KEPT = 5
FAINTEST = 0.5**HALF_LIVES_KEPT
# A term leaves when its documents weigh less than this, together.
FAINTEST_TERM = 0.25
# A neuron changes topic when another one outweighs its own this much around it.
_OUTWEIGHED = 3


def run_day(as_of: int | None, days: Counter[int]) -> int:
    """`as_of`; else the documents' own latest day, so that an archive is not all faded; else today.

    A few undated or misdated records must not move it, since it can never move back.
    """
    if as_of is not None:
        return as_of
    now = today()
    usable = sorted(day for day in days if UNDATED < day <= now)
    counts = np.cumsum([days[day] for day in usable])
    if not usable or 2 * counts[-1] <= days.total():
        return now
    return usable[int(np.searchsorted(counts, 0.9 * counts[-1]))]


def dated(days: np.ndarray, day: int) -> np.ndarray:
    return np.where(days == UNDATED, np.int32(day), np.minimum(days, day))


def weights(days: np.ndarray, now: int, half_life: float) -> np.ndarray:
    """Never quite 0, so that no sum is denormal."""
    return np.exp2(np.maximum((days - now) / half_life, -24)).astype(np.float32)


def horizon(day: int, half_life: float | None) -> float:
    """The earliest day whose documents are still remembered."""
    return day - HALF_LIVES_KEPT * (half_life or np.inf)


def check_not_all_faded(documents: float) -> None:
    if documents < FAINTEST:
        raise InputError("every document has faded away: check the half-life and the dates")


def fade(state: State, *, day: int, half_life: float | None) -> State:
    """The map on a later day, with every weight shrunk by the time that has passed."""
    history = state.history._replace(day=day, half_life=half_life)
    if not half_life:
        return replace(state, history=history)
    factor = float(weights(np.array([state.history.day]), day, half_life)[0])
    vocabulary, candidates, sums = state.vocabulary, state.lexicon.candidates, state.sums
    return replace(
        state,
        lexicon=state.lexicon._replace(
            vocabulary=vocabulary.counted(
                vocabulary.terms.frequencies * factor,
                vocabulary.terms.in_margins * factor,
                vocabulary.documents * factor,
            ),
            candidates=candidates._replace(counts=candidates.counts * np.float32(factor)),
        ),
        sums=Sums(
            sums.totals._replace(values=sums.totals.data * np.float32(factor)), sums.masses * factor
        ),
        squared_norms=state.squared_norms * factor**2,
        hits=state.hits * factor,
        history=history._replace(
            built_documents=history.built_documents * factor,
            added_documents=history.added_documents * factor,
            added_poor=history.added_poor * factor,
        ),
    )


def without_traces(sums: Sums, documents: float) -> Sums:
    """Drop what is left of documents that have all but faded."""
    usual_pull = sums.masses.sum() / documents
    # Long documents pull less than the usual one.
    faintest = usual_pull * min(FAINTEST, documents / 1000) / 4
    return sums._replace(totals=sums.totals.where(sums.totals.data > faintest))


def eroded(ids: np.ndarray, masses: np.ndarray, grid: Grid, smoothing: float) -> np.ndarray:
    """Give a faded topic's border neurons to the topic whose documents now shape them.

    Otherwise the neighbour's documents would land there and take over the old topic's id.
    """
    distinct, groups = np.unique(ids, return_inverse=True)
    around = np.zeros((grid.size, len(distinct)))
    around[np.arange(grid.size), groups] = masses
    around = Neighbourhood(grid, smoothing).smooth(around)
    outweighed = around.max(axis=1) > _OUTWEIGHED * around[np.arange(grid.size), groups]
    return np.where(outweighed, distinct[around.argmax(axis=1)], ids)
