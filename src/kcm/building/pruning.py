"""Drop what a map's documents no longer support: terms, and traces in its sums."""

from dataclasses import replace
from itertools import compress

import numpy as np

from kcm.building import fading
from kcm.kernels.keys import KeySet, top_k
from kcm.maps.state import State
from kcm.mining.topics import GENERAL, NAME_SEPARATOR
from kcm.som.sums import Sums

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


def without_traces_of(state: State, keys: np.ndarray) -> State:
    """The map without some terms' keys in its anchors, or their spellings in its old names."""
    gone, keys_of = KeySet(keys), state.tokenizer.alphabet.keys

    def cleared(name: str) -> str:
        words = name.removesuffix(GENERAL).split(NAME_SEPARATOR)
        return NAME_SEPARATOR.join(
            compress(words, ~gone.has(keys_of(words)))
        ) + GENERAL * name.endswith(GENERAL)

    archive = replace(
        state.archive, names={id: cleared(name) for id, name in state.archive.names.items()}
    )
    return replace(
        state,
        archive=archive,
        lineage=state.lineage.only_words(np.setdiff1d(state.lineage.anchors.keys, keys)),
    )
