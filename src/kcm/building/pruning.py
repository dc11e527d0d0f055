"""Drop what a map's documents no longer support: traces in its sums, terms and topics."""

import numpy as np

from kcm.building import fading
from kcm.kernels.keys import top_k
from kcm.maps.state import State
from kcm.mining import regions
from kcm.mining.embedding import embed
from kcm.som.sums import Sums

# Entries of the sums below this share of a usual document's are dropped. Where documents can be
# taken out they are only rounding errors. Elsewhere they are documents that have all but faded.
ROUNDING_SHARE, FADED_SHARE = 2e-4, fading.FAINTEST / 4
# A topic retires when its documents weigh less than this.
LIGHTEST_TOPIC = 0.5


def terms_kept(state: State) -> np.ndarray:
    """Terms leave with their documents, and the rarest when the vocabulary overflows."""
    frequencies, limits = state.vocabulary.terms.frequencies, state.limits
    kept = frequencies >= min(fading.FAINTEST_TERM, frequencies.max())
    if np.count_nonzero(kept) > limits.most_terms:
        kept[:] = False
        kept[top_k(frequencies, (limits.max_terms + limits.most_terms) // 2)] = True
    return kept


def pruned_sums(state: State, sums: Sums, kept: np.ndarray) -> Sums:
    """The sums without their traces, and with nothing left for the terms that are not `kept`."""
    documents = state.vocabulary.documents
    exact = state.documents.index and state.documents.has_words.all() and state.smoothing
    share = FADED_SHARE if state.history.half_life and not exact else ROUNDING_SHARE
    sums = sums.above(sums.masses.sum() / documents * min(share, documents / 4000))
    if kept.all():
        return sums
    return sums._replace(totals=sums.totals.where(np.repeat(kept, sums.totals.lengths)))


def living_topics(state: State, ids: np.ndarray, threads: int) -> np.ndarray:
    """Each neuron's topic id, once those of topics without documents have gone to their
    neighbours."""
    grid, hits, shaped = state.grid, state.hits, ids
    if state.history.half_life:
        shaped = fading.eroded(ids, state.sums.masses, grid, state.smoothing)
    distinct, groups = np.unique(shaped, return_inverse=True)
    sizes = np.bincount(groups, hits)
    living = sizes[groups] >= min(LIGHTEST_TOPIC, sizes.max())
    if living.all() and (shaped == ids).all():
        return ids
    vectors = embed(state.sums, grid, hits, 0, threads)
    return distinct[regions.connect(groups, vectors, grid.edges(), living)]
