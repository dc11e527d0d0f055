"""Learn words, phrases and spellings from a corpus. A build extends an empty vocabulary."""

import math
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from kcm.base.checks import check_int, check_positive
from kcm.kernels.keys import NO_KEYS, KeyCounter, KeySet, distinct_in_runs, factorize, top_k
from kcm.kernels.strings import Strings
from kcm.parallel.chunks import Chunks
from kcm.text.spellings import SHOUTED_SAY, Spellings
from kcm.text.tokens import LONGEST_PHRASE, Tokens, TrainingTokens
from kcm.text.vocabulary import Terms, Vocabulary

# Lower values of these three give more phrases, and more of them accidental.
# A pair is a phrase when it stands in this share of its rarer word's documents.
PAIR_COHESION = 0.05
# Three words are one when they stand in this share of their commoner pair's documents.
TRIPLE_COHESION = 0.5
FEWEST_PHRASES = 3  # documents
# Words are counted in every document, and phrases in a sample of about this many words, or this
# many for each term allowed. That is 90,000 news articles. More find rarer phrases.
SAMPLED_WORDS, SAMPLED_WORDS_PER_TERM = 15_000_000, 150
# A word that the sample should hold so many times is spelled as the sample spells it.
_SURELY_SAMPLED = 20
# The default min_df is 1 for a tiny corpus, then 2, and grows with the documents up to a limit.
# Higher keeps the vocabulary small and clean, but loses the words of small subjects.
TINY_CORPUS, DOCUMENTS_PER_MIN_DF, MAX_DEFAULT_MIN_DF = 50, 10_000, 10
# More candidates let rarer words build up over the nights, at 13 bytes each.
MOST_CANDIDATES = 400_000
# When there are too many, a candidate's count is discounted by this for each update that lacked
# it. Lower favours new words over those that recur slowly.
CANDIDATE_AGEING = 0.85


class VocabularyLimits(NamedTuple):
    """The options that decide which words and phrases become terms."""

    min_df: int | None = None
    max_df: float = 1.0
    max_terms: int = 100_000
    phrases: bool = True
    # No term enters on the strength of one document. A map without an index promises that.
    shared_only: bool = False

    @classmethod
    def checked(
        cls, *, min_df: Any, max_df: Any, max_terms: Any, phrases: Any
    ) -> "VocabularyLimits":
        return cls(
            None if min_df is None else check_int("min_df", min_df),
            check_positive("max_df", max_df, 1),
            check_int("max_terms", max_terms, 1, 10_000_000),
            bool(phrases),
        )

    @property
    def most_terms(self) -> int:
        """Updates may take the vocabulary half as far again as a first fit."""
        return self.max_terms + (self.max_terms + 1) // 2

    @property
    def sampled_words(self) -> int:
        """The size of the sample in which phrases are counted, in documents' distinct words."""
        return max(SAMPLED_WORDS, SAMPLED_WORDS_PER_TERM * self.max_terms)

    def least_documents(self, documents: float) -> float:
        if self.min_df is not None or documents < TINY_CORPUS:
            return max(self.min_df or 1, 1 + self.shared_only)
        return min(max(2, int(documents // DOCUMENTS_PER_MIN_DF)), MAX_DEFAULT_MIN_DF)


class Candidates(NamedTuple):
    """Words and phrases that are not terms yet, kept so that they can build up over updates."""

    keys: np.ndarray = NO_KEYS
    counts: np.ndarray = np.empty(0, np.float32)
    ages: np.ndarray = np.empty(0, np.uint8)  # updates since each was last seen

    def take(self, which: np.ndarray) -> "Candidates":
        return Candidates(self.keys[which], self.counts[which], self.ages[which])


class _Level(NamedTuple):
    """The runs of one length that are frequent enough, with their document counts."""

    frequent: KeySet
    counts: np.ndarray

    def count_of(self, keys: np.ndarray) -> np.ndarray:
        return self.frequent.values(self.counts, keys)


def _between_frequent(
    tokens: Tokens, size: int, frequent: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Starts and keys of the runs whose two shorter runs start at tokens under a mask."""
    starts, keys = tokens.phrases(size)
    kept = np.flatnonzero((frequent[:-1] & frequent[1:]).take(starts))
    return starts.take(kept), keys.take(kept)


def _occurrences(tokens: Tokens, size: int, parts: KeySet) -> tuple[np.ndarray, np.ndarray]:
    """Starts and keys of the runs of `size` tokens whose two shorter runs are among `parts`."""
    if size == 2:
        known = parts.has(tokens.keys).take(tokens.words)
    else:
        known = np.zeros(len(tokens.words), bool)
        pairs, keys = tokens.phrases(2)
        known[pairs] = parts.has(keys)
    return _between_frequent(tokens, size, known)


def _count(size: int, stride: int, parts: KeySet, chunk: TrainingTokens) -> KeyCounter:
    """In how many documents each run of `size` tokens stands, among one in `stride` of them."""
    tokens = chunk.for_runs_of(size, stride)
    if size == 1:
        return KeyCounter(distinct_in_runs(tokens.keys.take(tokens.words), tokens.indptr))
    starts, keys = _occurrences(tokens, size, parts)
    return KeyCounter(distinct_in_runs(keys, np.searchsorted(starts, tokens.indptr)))


def _new_spellings(
    levels: list[_Level], known: KeySet, least_word: float, stride: int, chunk: TrainingTokens
) -> Spellings:
    """The spellings of the new words, and of the new phrases that hold together.

    Args:
        least_word: The count below which a word cannot be among the new terms.
    """
    tokens = chunk.for_runs_of(1)
    word_counts = levels[0].count_of(tokens.keys)
    wanted = (word_counts >= least_word) & ~known.has(tokens.keys)
    say = np.where(tokens.cases()[1], SHOUTED_SAY, 1)
    if stride == 1:
        found = Spellings.of_words(tokens, wanted, say)
    else:
        sampled = np.repeat(chunk.sampled(stride), tokens.lengths)
        rare = (word_counts < _SURELY_SAMPLED * stride).take(tokens.words)
        found = Spellings.of_words(tokens, wanted, say * (sampled | rare))
        tokens, say = tokens.where(sampled), say[sampled]
    # At each token, the count of the run of the latest size that starts there, if it is frequent.
    counts_at = word_counts.take(tokens.words)
    for size, level in enumerate(levels[1:], 2):
        starts, keys = _between_frequent(tokens, size, counts_at > 0)
        counts = level.count_of(keys)
        shorter, counts_at = counts_at, np.zeros_like(counts_at)
        counts_at[starts] = counts
        keep = np.flatnonzero(counts > 0)
        keep = keep[~known.has(keys[keep])]
        starts, keys, counts = starts[keep], keys[keep], counts[keep]
        left, right = shorter.take(starts), shorter.take(starts + 1)
        if size == 2:
            # A lone character attaches to anything, so judge such a pair by its real word.
            lone_left, lone_right = (tokens.minor[tokens.words[starts + step]] for step in (0, 1))
            base = np.minimum(left, right)
            base = np.where(lone_left == lone_right, base, np.where(lone_left, right, left))
            cohesive = counts >= PAIR_COHESION * base
        else:
            cohesive = counts >= TRIPLE_COHESION * np.maximum(left, right)
        repeated = tokens.keys[tokens.words[starts]] == tokens.keys[tokens.words[starts + 1]]
        keep = np.flatnonzero(cohesive & ~repeated)
        found.merge(Spellings.of_phrases(tokens, starts[keep], keys[keep], size, say))
    return found


def _commonest(
    most: int, known: KeySet, waiting: KeySet, counter: KeyCounter
) -> tuple[np.ndarray, np.ndarray]:
    """The keys, and their counts, that might become or stay terms or candidates."""
    keys, counts = counter.at_least(0)
    if len(keys) <= most:
        return keys, counts
    keep = known.has(keys) | waiting.has(keys)
    keep[top_k(counts, most)] = True
    return keys[keep], counts[keep]


def _chosen(
    levels: list[_Level], most_documents: float, room: int, spellings: Spellings
) -> tuple[np.ndarray, np.ndarray, Strings]:
    """The keys, sizes and spellings of the new terms."""
    keys = spellings.keys  # their order settles ties, whatever the input's
    counts = np.max([level.count_of(keys) for level in levels], axis=0)
    allowed = np.flatnonzero(counts <= most_documents)
    chosen = allowed[top_k(counts[allowed], room)]
    # Commonest first keeps the busiest rows together.
    best = spellings.best(keys[chosen[np.argsort(-counts[chosen], kind="stable")]])
    return best.keys, best.sizes, Strings.of(best.texts())


def grow(
    vocabulary: Vocabulary,
    candidates: Candidates,
    corpus: Chunks[TrainingTokens],
    documents: float,
    limits: VocabularyLimits,
) -> tuple[Vocabulary, Candidates]:
    """Append the terms that `documents` more documents bring.

    Frequencies in the result cover only earlier documents: the caller counts these from rows.
    """
    total = vocabulary.documents + documents
    waiting = KeySet(candidates.keys)
    least = limits.least_documents(total)
    if len(vocabulary) >= limits.max_terms:
        # In a full vocabulary a new term must be commoner than those that would have to leave.
        frequencies = np.partition(vocabulary.terms.frequencies, -limits.max_terms)
        least = max(least, float(frequencies[-limits.max_terms]) + 1)
    most_frequent = 4 * limits.max_terms
    most_seen = max(most_frequent, MOST_CANDIDATES + limits.most_terms)
    commonest = partial(_commonest, most_seen, vocabulary.known, waiting)
    levels: list[_Level] = []
    sightings, stride = [], 1
    for size in range(1, LONGEST_PHRASE + 1 if limits.phrases else 2):
        count = partial(_count, size, stride, levels[-1].frequent if levels else KeySet())
        keys, counts = corpus.aggregate(count, KeyCounter.merge, commonest)
        counts = counts * stride
        sightings.append((keys, counts))
        known = vocabulary.known.find(keys)
        counts = counts + waiting.values(candidates.counts, keys)
        counts[known >= 0] += vocabulary.terms.frequencies[known[known >= 0]]
        needed = least if size == 1 else max(least, FEWEST_PHRASES) * stride
        keep = np.flatnonzero((counts >= needed) | (known >= 0))
        keep = keep[top_k(counts[keep], most_frequent)]
        levels.append(_Level(KeySet(keys[keep]), counts[keep]))
        stride = max(math.ceil(sightings[0][1].sum() / limits.sampled_words), 1)

    room = limits.max_terms if not len(vocabulary) else limits.most_terms - limits.max_terms
    words = levels[0]
    counts = words.counts[~vocabulary.known.has(words.frequent.keys)]
    counts = counts[counts <= limits.max_df * total]
    least_word = counts[top_k(counts, room)].min(initial=np.inf)
    keys, sizes, spellings = corpus.aggregate(
        partial(_new_spellings, levels, vocabulary.known, least_word, stride),
        Spellings.merge,
        partial(_chosen, levels, limits.max_df * total, room),
    )
    earlier = waiting.values(candidates.counts, keys)
    terms = vocabulary.terms.plus(
        Terms(keys, earlier, np.zeros_like(earlier), sizes, np.zeros_like(sizes))
    )
    grown = Vocabulary(terms, Strings.join([vocabulary.spellings, spellings]), total)
    candidates = _still_waiting(candidates, sightings, grown.known)
    # The hash of a short word could be reversed by trying them all.
    return grown, candidates.take(candidates.counts > 1) if limits.shared_only else candidates


def _still_waiting(
    old: Candidates, sightings: list[tuple[np.ndarray, np.ndarray]], known: KeySet
) -> Candidates:
    """The candidates after this run: the old and the newly seen that did not become terms."""
    # Words come before phrases here, and tonight's before older ones: that order wins ties.
    seen, seen_counts = map(np.concatenate, zip(*sightings, strict=True))
    keys = np.concatenate([seen, old.keys])
    counts = np.concatenate([seen_counts, old.counts])
    ages = np.concatenate([np.zeros(len(seen), np.uint8), np.minimum(old.ages, 254) + 1])
    if not len(old.keys):
        keep = top_k(counts, MOST_CANDIDATES + len(known))
        keys, counts, ages = keys[keep], counts[keep], ages[keep]
    numbers, firsts = factorize(keys)
    keys = keys[firsts]
    ages = ages[firsts]
    counts = np.bincount(numbers, counts).astype(np.float32)
    keep = np.flatnonzero(~known.has(keys))
    claims = counts[keep] * (CANDIDATE_AGEING ** np.arange(256, dtype=np.float32))[ages[keep]]
    keep = keep[top_k(claims, MOST_CANDIDATES)]
    return Candidates(keys[keep], counts[keep], ages[keep])
