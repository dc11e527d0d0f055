"""Enter a run's documents in the search index."""

from dataclasses import replace

import numpy as np

from kcm.building import fading
from kcm.building.arrivals import Arrivals
from kcm.kernels.keys import NO_KEYS, factorize, isin
from kcm.kernels.rows import Rows
from kcm.kernels.strings import Strings
from kcm.maps.state import State
from kcm.mining.assignment import Assignments
from kcm.mining.index import Index, id_key


def index_of(
    arrivals: Arrivals, survey: Assignments, days: np.ndarray, taken: np.ndarray = NO_KEYS
) -> Index:
    """An entry for each record, under ids that are not `taken`."""
    assert arrivals.cards
    neurons, fits = survey.neurons, np.concatenate([part.fits for part in survey.entries])
    terms = Rows.stack([part.terms for part in survey.entries if part.terms])
    survey.entries[:] = [part._replace(terms=None) for part in survey.entries]
    notes = arrivals.notes
    index = Index(
        arrivals.cards, notes.id_keys, notes.names, neurons, fits, days, terms.indptr, terms.indices
    )
    return _distinct_ids(index, arrivals, taken)


def _distinct_ids(new: Index, arrivals: Arrivals, taken: np.ndarray) -> Index:
    """Add a piece of its digest to an id that an older entry, or a later one of this run, has."""
    last = np.zeros(new.size, bool)
    last[new.size - 1 - factorize(new.id_keys[::-1])[1]] = True
    clashes = np.flatnonzero(arrivals.fresh & (~last | isin(new.id_keys, taken)))
    if not len(clashes):
        return new
    ids, keys = new.cards.ids.get(), new.id_keys.copy()
    for position in clashes.tolist():
        ids[position] += f"~{int(arrivals.notes.digests[position]) >> 32:08x}"
        keys[position] = id_key(ids[position])
    return new._replace(cards=new.cards._replace(ids=Strings.of(ids)), id_keys=keys)


def extended(
    state: State,
    old: Index,
    arrivals: Arrivals,
    survey: Assignments,
    *,
    days: np.ndarray,
    moves: np.ndarray,
    kept_terms: np.ndarray,
) -> State:
    """The new state, with the new entries and without those that were revised or have faded."""
    run = state.history
    horizon = fading.horizon(run.day, run.half_life)
    moved = np.append(moves, np.int32(-1))[old.neurons]
    replaced = isin(old.names, arrivals.notes.names[arrivals.revised])
    gone = replaced & (moved >= 0)
    weights = fading.weights(old.days[gone], run.day, run.half_life or np.inf)
    hits = np.maximum(state.hits - np.bincount(moved[gone], weights, len(state.hits)), 0)
    kept = old._replace(neurons=moved).keep(~replaced & (old.days >= horizon))
    new = index_of(arrivals, survey, days, kept.id_keys)
    index = Index.join([kept, new.keep(arrivals.fresh & (days >= horizon))])
    if not kept_terms.all():
        index = index.renumbered(np.where(kept_terms, np.cumsum(kept_terms) - 1, -1))
    return replace(state, index=index, hits=hits)
