"""Drop what a map's documents no longer support: terms, and traces in its sums."""

import numpy as np

from kcm.kernels.keys import top_k
from kcm.maps.state import State
from kcm.som.sums import Sums
from kcm.upkeep import fading

# Entries of the sums below this share of a usual document's are dropped. Where documents can be
# taken out they are only rounding errors. Elsewhere they are documents that have all but faded.
ROUNDING_SHARE, FADED_SHARE = 2e-4, fading.FAINTEST / 4


def terms_kept(state: State) -> np.ndarray:
    """Terms leave with their documents, and the rarest when the vocabulary overflows."""
    frequencies, limits = state.vocabulary.terms.frequencies, state.limits
    kept = frequencies >= min(fading.FAINTEST_TERM, frequencies.max())
    if np.count_nonzero(kept) > limits.most_terms:
        kept[:] = False
        kept[top_k(frequencies, (limits.max_terms + limits.most_terms) // 2)] = True
    return kept


def pruned_sums(state: State, sums: Sums, kept: np.ndarray | None = None) -> Sums:
    """The sums without their traces, and with nothing left for the terms that are not `kept`."""
    documents = state.vocabulary.documents
    exact = state.documents.index and state.documents.has_words.all() and state.smoothing
    share = FADED_SHARE if state.history.half_life and not exact else ROUNDING_SHARE
    sums = sums.above(sums.masses.sum() / documents * min(share, documents / 4000))
    if kept is None or kept.all():
        return sums
    return sums._replace(totals=sums.totals.where(np.repeat(kept, sums.totals.lengths)))
