"""A document's own keywords, and the related ones that it does not contain."""

from itertools import pairwise
from typing import NamedTuple

import numpy as np

from kcm.kernels.keys import KeySet, factorize, isin
from kcm.kernels.linalg import inverse_frequencies, top_per_row
from kcm.kernels.rows import Rows, offsets
from kcm.maps.state import State
from kcm.mining.labelling import LONE_CHARACTER, keyword_priors
from kcm.text import _terms
from kcm.text.spellings import readable
from kcm.text.tokens import IN_TITLE, JOINED, LONGEST_PHRASE, Tokens

# A document's own keywords. Each weight below multiplies a candidate's score, so raising it
# gives more keywords of its kind, and fewer of the others.
# What an occurrence adds in the title, and at the very start; the latter halves by this token.
IN_THE_TITLE, AT_THE_START, OPENING_TOKENS = 2, 1, 20
# Plain idf would let any rare word outrank the subject.
IDF_POWER = 0.7
# For a keyword of the document's neuron.
ON_THE_NEURON = 1.25
# An unknown word is rare, but as likely a slip as a subject.
UNKNOWN_WORD = 0.8
# Trust in a phrase: by its tokens, and if the map does not know it, by whether it recurs.
BY_SIZE = np.array([0, 1, 1, 0.5], np.float32)
UNKNOWN_PHRASE, UNKNOWN_PHRASE_ONCE = 0.8, 0.4
# A phrase that stop words or punctuation bound on both sides is more likely whole. One that ends
# in a lone character otherwise is more likely a fragment.
BOUNDED, RAGGED = 2, 0.4
# English needs two words for much that Chinese says in one.
SPACED = 1.5
# Boilerplate counts by its own idf, as a share of the highest, to this power. So a sentence that a
# few documents share may give them keywords, and a site's footer hardly ever.
BOILERPLATE_POWER = 2


def _entry_keys(rows: np.ndarray, columns: np.ndarray) -> np.ndarray:
    return rows.astype(np.uint64) << np.uint64(32) | columns.astype(np.uint32)


def _token_weights(tokens: Tokens) -> np.ndarray:
    """A word counts for more in the title and in the opening."""
    position = np.arange(len(tokens.words)) - np.repeat(tokens.indptr[:-1], tokens.lengths)
    early = AT_THE_START * OPENING_TOKENS / (OPENING_TOKENS + position.astype(np.float32))
    return 1 + early + np.float32(IN_THE_TITLE) * (tokens.flags & IN_TITLE > 0)


class _Candidates(NamedTuple):
    """Each document's distinct words and runs of words, known to the map or not."""

    weights: Rows
    counts: np.ndarray
    starts: np.ndarray  # the token at which each first occurs
    sizes: np.ndarray
    keys: np.ndarray

    @classmethod
    def of(cls, tokens: Tokens, token_weights: np.ndarray) -> "_Candidates":
        runs = {size: tokens.phrases(size) for size in range(2, LONGEST_PHRASE + 1)}
        keys = np.concatenate([tokens.keys, *(keys for _, keys in runs.values())])
        numbers, firsts = factorize(keys)
        grid = np.full((LONGEST_PHRASE, len(tokens.words)), -1, np.int32)
        grid[0], used = numbers.take(tokens.words), len(tokens.keys)
        for size, (starts, _) in runs.items():
            grid[size - 1, starts] = numbers[used : (used := used + len(starts))]
        weights, places = tokens.rows(grid, len(firsts), token_weights)
        sizes, starts = np.divmod(places, max(len(tokens.words), 1))
        counts = tokens.rows(grid, len(firsts))[0].data
        return cls(weights, counts, starts, sizes + 1, keys.take(firsts).take(weights.indices))


class Annotator:
    """Threads may share one."""

    def __init__(self, state: State, count: int) -> None:
        self._state, self._count = state, count
        worth = state.idf ** np.float32(IDF_POWER)
        self._worth = np.append(
            worth * keyword_priors(state.vocabulary), np.float32(UNKNOWN_WORD) * worth.max()
        )
        counts = state.lexicon.boilerplate.counts
        rarity = inverse_frequencies(counts, state.vocabulary.documents) / state.idf.max()
        factors = np.minimum(rarity, 1) ** np.float32(BOILERPLATE_POWER) * (counts > 0)
        self._boilerplate_factors = np.append(factors, np.float32(1))
        self._captions = state.captions
        self._labels = KeySet(
            _entry_keys(state.neuron_keywords.owners, state.neuron_keywords.indices)
        )

    def _scores(
        self, tokens: Tokens, found: _Candidates, terms: np.ndarray, neurons: np.ndarray
    ) -> np.ndarray:
        word_terms = self._state.vocabulary.known.find(tokens.keys)
        worth = self._worth[word_terms]
        worth[tokens.minor & (word_terms < 0)] *= np.float32(LONE_CHARACTER)
        worth = worth.take(tokens.words)
        scores = worth.take(found.starts)

        runs = np.flatnonzero(found.sizes > 1)
        starts, sizes, unknown = found.starts[runs], found.sizes[runs], terms[runs] < 0
        lasts = starts + sizes - 1
        total = scores[runs] + worth.take(starts + 1) + worth.take(lasts) * (sizes > 2)
        joined = np.append(tokens.flags & JOINED, np.uint8(0))
        bounded = (joined.take(starts) | joined.take(lasts + 1)) == 0
        minor = tokens.minor.take(tokens.words)
        trust = BY_SIZE.take(sizes)
        trust[bounded] *= BOUNDED
        trust[unknown & (minor.take(starts) | minor.take(lasts))] *= RAGGED
        spaced = tokens.spelled.indices.take(tokens.spelled.indptr[:-1]) < 0x3400
        trust[spaced[tokens.words[starts]] & spaced[tokens.words[lasts]]] *= SPACED
        recurs = found.counts[runs] > 1
        trust[unknown & recurs] *= UNKNOWN_PHRASE
        trust[unknown & ~recurs] *= UNKNOWN_PHRASE_ONCE
        scores[runs] = total * trust

        known = np.flatnonzero(terms >= 0)
        labels = self._labels.has(_entry_keys(neurons[found.weights.owners[known]], terms[known]))
        scores[known[labels]] *= ON_THE_NEURON
        return scores * found.weights.data

    def _spell(
        self, tokens: Tokens, found: _Candidates, terms: np.ndarray, chosen: np.ndarray
    ) -> list[str]:
        """Terms as the corpus spells them, and the rest as the document does."""
        words = np.empty(len(chosen), object)
        known = terms[chosen] >= 0
        distinct, numbers = np.unique(terms[chosen[known]], return_inverse=True)
        words[known] = np.array(self._state.vocabulary.spellings.get(distinct), object)[numbers]
        for size in range(1, LONGEST_PHRASE + 1):
            which = ~known & (found.sizes[chosen] == size)
            if which.any():
                words[which] = readable(
                    tokens.spell(tokens.phrase_words(found.starts[chosen[which]], size))
                )
        return words.tolist()

    def own_keywords(
        self, tokens: Tokens, boilerplate: np.ndarray, neurons: np.ndarray
    ) -> tuple[list[list[str]], list[list[float]]]:
        """Each document's best words and phrases, and their scores as shares of its best one's.

        `boilerplate` is what `Boilerplate.find` gives.
        """
        factors = self._boilerplate_factors[boilerplate]
        tokens, factors = tokens.where(factors > 0), factors[factors > 0]
        found = _Candidates.of(tokens, _token_weights(tokens) * factors)
        terms = self._state.vocabulary.known.find(found.keys)
        entries = np.arange(len(terms), dtype=np.int32)
        scored = found.weights._replace(
            indices=entries, values=self._scores(tokens, found, terms, neurons)
        )
        best = top_per_row(scored, 3 * self._count + 1)
        starts, sizes = found.starts[best.indices], found.sizes[best.indices]
        keys = tokens.keys.take(tokens.words)
        best = best.where(_terms.unrepeated_runs(keys, best.indptr, starts, sizes, self._count))
        words = self._spell(tokens, found, terms, best.indices)
        scores = (
            (best.data / best.data[best.indptr[best.owners]]).astype(np.float64).round(3).tolist()
        )
        spans = [slice(*span) for span in pairwise(best.indptr.tolist())]
        return [words[span] for span in spans], [scores[span] for span in spans]

    def related_keywords(self, rows: Rows, neurons: np.ndarray) -> list[list[str]]:
        """The keywords of each document's neuron, then of its topic, that it lacks."""
        state = self._state
        on_map = np.flatnonzero(neurons >= 0)
        offers = (
            self._captions.take(neurons[on_map]),
            state.topics.keywords.take(state.topics.groups[neurons[on_map]]),
        )
        owners = np.concatenate([on_map[part.owners] for part in offers])
        terms = np.concatenate([part.indices for part in offers])
        keys = _entry_keys(owners, terms)
        firsts = factorize(keys)[1]
        lacking = firsts[~isin(keys[firsts], _entry_keys(rows.owners, rows.indices))]
        lacking = lacking[np.argsort(owners[lacking], kind="stable")]
        distinct, numbers = np.unique(terms[lacking], return_inverse=True)
        words = np.array(state.vocabulary.spellings.get(distinct), object)[numbers].tolist()
        bounds = offsets(np.bincount(owners[lacking], minlength=len(neurons))).tolist()
        return [words[start : min(stop, start + self._count)] for start, stop in pairwise(bounds)]
