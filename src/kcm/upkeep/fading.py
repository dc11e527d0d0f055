"""The half-life: how old documents, and the terms that only they used, leave a map."""

from dataclasses import replace

import numpy as np

from kcm.corpus.dates import UNDATED
from kcm.documents.table import DocumentTable
from kcm.errors import InputError
from kcm.maps.state import State

# A document leaves the map so many half-lives after it was last sent. More keep the file larger.
HALF_LIVES_KEPT = 5
FAINTEST = 0.5**HALF_LIVES_KEPT
# A term leaves when its documents weigh less than this, together. Lower keeps more rare words.
FAINTEST_TERM = 0.25


def dated(days: np.ndarray, day: np.ndarray | int) -> np.ndarray:
    """The days from which documents age: their own, but never after the `day` that they came."""
    return np.where(days == UNDATED, day, np.minimum(days, day)).astype(np.int32)


def weights(days: np.ndarray, now: int, half_life: float | None) -> np.ndarray:
    """What is left today of documents of these days. It is never 0, so that no sum is denormal."""
    return np.exp2(np.clip((days - now) / (half_life or np.inf), -24, 0)).astype(np.float32)


def factor_until(state: State, day: int, half_life: float | None) -> float:
    """What the map's weights are multiplied by on the way to a later day."""
    return float(weights(np.array([state.history.day]), day, half_life)[0])


def table_on(old: State | None, day: int, half_life: float | None) -> DocumentTable:
    """A map's table with the weights of another day. If that is earlier, they follow the dates."""
    if old is None:
        return DocumentTable()
    table = old.documents
    if day >= old.history.day:
        return replace(table, weights=table.weights * np.float32(factor_until(old, day, half_life)))
    last_sent = np.minimum(table.last_sent, np.int32(day))
    by_date = weights(dated(table.dates, last_sent), day, half_life)
    return replace(
        table,
        last_sent=last_sent,
        weights=np.where(table.has_words, np.maximum(by_date, table.weights), table.weights),
    )


def expired(table: DocumentTable, day: int, half_life: float | None) -> np.ndarray:
    """A mask of the rows that have faded, and that nobody has sent for as long."""
    horizon = day - HALF_LIVES_KEPT * (half_life or np.inf)
    return (table.last_sent < horizon) & (table.weights <= FAINTEST)


def check_not_all_faded(documents: float) -> None:
    if documents < FAINTEST:
        raise InputError("every document has faded away: check the half-life and the dates")


def fade(state: State, *, day: int, half_life: float | None) -> State:
    """The map on a later day, with every weight shrunk by the time that has passed."""
    history = state.history._replace(day=day, half_life=half_life)
    if not half_life:
        return replace(state, history=history)
    factor = factor_until(state, day, half_life)
    vocabulary, candidates, sums = state.vocabulary, state.lexicon.candidates, state.sums
    boilerplate = state.lexicon.boilerplate
    return replace(
        state,
        documents=replace(state.documents, weights=state.documents.weights * np.float32(factor)),
        lexicon=state.lexicon._replace(
            boilerplate=boilerplate._replace(
                counts=np.maximum(boilerplate.counts * np.float32(factor), boilerplate.counts > 0)
            ),
            vocabulary=vocabulary.counted(
                vocabulary.terms.frequencies * factor,
                vocabulary.terms.in_margins * factor,
                vocabulary.documents * factor,
            ),
            candidates=candidates._replace(counts=candidates.counts * np.float32(factor)),
        ),
        sums=sums.times(factor),
        recent=state.recent and state.recent.times(factor),
        subtopics=replace(state.subtopics, sizes=state.subtopics.sizes * factor),
        squared_norms=state.squared_norms * factor**2,
        hits=state.hits * factor,
        history=history._replace(
            built_documents=history.built_documents * factor,
            added_documents=history.added_documents * factor,
            added_poor=history.added_poor * factor,
            recent_weight=history.recent_weight * factor,
        ),
    )
