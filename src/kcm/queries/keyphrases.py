"""A document's own keywords: its weightiest whole names and noun phrases."""

from itertools import pairwise
from typing import NamedTuple

import numpy as np

from kcm.kernels.linalg import inverse_frequencies
from kcm.kernels.rows import offsets, spans
from kcm.labels.neurons import furniture_factors
from kcm.maps.state import State
from kcm.queries import _keyphrases
from kcm.text import _tokens as flag
from kcm.text import parts_of_speech as tag
from kcm.text.spellings import calmed, readable
from kcm.text.tokens import Tokens

# For each part of speech, how likely it is to stand within a noun phrase, and to end one: in
# English, and then in Chinese, whose verbs and nouns differ less.
ROLES = {
    tag.NOUN: (1, 1, 1, 1),
    tag.NAME: (1, 1, 0.8, 1),
    tag.VERBAL_NOUN: (0.5, 0.7, 1, 0.7),
    tag.VERB: (0.02, 0.05, 0.3, 0.35),
    tag.PARTICIPLE: (0.3, 0.02, 0, 0),
    tag.ADJECTIVE: (0.9, 0.1, 0.8, 0.2),
    tag.SET_PHRASE: (0, 0, 0.5, 0.8),
    tag.UNLISTED: (0, 0, 0.8, 0.8),
    tag.CHARACTER: (0.05, 0.1, 0.4, 0.15),
    tag.OTHER: (0.03, 0.02, 0.05, 0.05),
    tag.FOREIGN: (0, 0, 0.8, 1),
    tag.ORGANIZATION: (0.2, 0.5, 0, 0),
}
# By script, as above: what a keyword loses by leaving out a neighbour that belongs to its noun
# phrase. Chinese writes far longer runs of nouns than its keywords are.
CUT_COST = 0.9, 0.3
# How usual each length is for a keyword, from 0: in English words, and in Han characters.
BY_LENGTH = ((0, 1, 4, 4, 3, 2, 1, 0, 0, 0), (0, 0.2, 0.5, 1.7, 1.7, 1.4, 1, 0.6, 0.4, 0.25))
# For a keyword that is part of a better one, or holds one. Higher repeats more.
NESTED = 0.5
# How firmly the words of a name hold together, and the words of a phrase that may be none: a name
# beside a common word, or a headline's, whose verbs have no articles around them.
NAME_BOND, LOOSE_LINK = 0.97, 0.5
# For a phrase that occurs once, and for a word that the segmenter guessed and the map lacks.
PHRASE_ONCE, GUESS_ONCE = 0.45, 0.3
# What an occurrence adds in the title, and at the very start; the latter halves by this token.
IN_THE_TITLE, AT_THE_START, OPENING_TOKENS = 3, 2, 15
# What one counts for after a number, or in the site's name after a title.
IN_A_MARGIN = 0.2
# Plain idf would let any rare word outrank the subject.
IDF_POWER = 0.9
# An unknown word is rare, but as likely a slip as a subject.
UNKNOWN_WORD = 0.8
# Boilerplate counts by its own idf, as a share of the highest, to this power. So a sentence that a
# few documents share may give them keywords, and a site's footer hardly ever.
BOILERPLATE_POWER = 2
# A keyword is left out if it scores below this share of the best one. Lower fills up with junk.
MIN_SHARE_OF_BEST = 0.01
LONGEST_KEYWORD, MOST_TOKENS = 6, 50_000

_LINKS = {
    flag.LINKED_BY_OF: " of ",
    flag.LINKED_BY_AND: " and ",
    flag.LINKED_BY_AMPERSAND: " & ",
    flag.LINKED_BY_DOT: "·",
}


class Keyphrases(NamedTuple):
    """A list for each document."""

    words: list[list[str]]
    scores: list[list[float]]  # as shares of the first one's


def _role_table() -> np.ndarray:
    """`ROLES` by script, tag and a token's flags, with what its neighbours say taken in."""
    table = np.zeros((2, tag.TAG_COUNT, 256, 2), np.float32)
    for number, roles in ROLES.items():
        table[:, number] = np.reshape(roles, (2, 1, 2))
    flags, usual = np.arange(256), table[:, :, :1].copy()
    after = flags & flag.AFTER
    nominal = np.isin(after, (flag.AFTER_NOUN_CUE, flag.LINKED_BY_OF))
    verbal = (after == flag.AFTER_VERB_CUE) | (flags & flag.BEFORE_OBJECT > 0) & ~nominal
    table[:, :, verbal] = np.minimum(usual, usual[:, [tag.VERB]])
    table[:, tag.NAME] = usual[:, tag.NAME]
    table[:, tag.VERB, nominal & ~verbal] = usual[:, tag.VERBAL_NOUN]
    table[0, tag.PARTICIPLE, nominal] = usual[0, tag.ADJECTIVE]
    return table.reshape(-1, 2).T.copy()


def _within_names(flags: np.ndarray, tags: np.ndarray, named: np.ndarray) -> np.ndarray:
    """A mask of the tokens that carry on the name before them."""
    joined = flags & flag.JOINED > 0
    after = flags & flag.AFTER
    foreign = tags == tag.FOREIGN
    both = np.zeros(len(flags), bool)
    within = after == flag.LINKED_BY_DOT
    both[1:] = named[1:] & named[:-1]
    within |= both & (joined | (after == flag.LINKED_BY_OF) | (after == flag.LINKED_BY_AMPERSAND))
    within[1:] |= joined[1:] & foreign[1:] & foreign[:-1]
    # "Food and Drug Administration" is one name, and "Ford Co and Chrysler Corp" are two.
    ands = np.flatnonzero((both & (after == flag.LINKED_BY_AND))[:-1])
    ends = tags == tag.ORGANIZATION
    within[ands] = within[ands + 1] & ends[ands + 1] & ~ends[ands - 1] & ~within[ands - 1]
    return within


def _token_weights(tokens: Tokens) -> np.ndarray:
    """A word counts for more in the title and in the opening."""
    position = np.arange(len(tokens.words)) - np.repeat(tokens.indptr[:-1], tokens.lengths)
    flags, by_flags = np.arange(256), np.zeros(256, np.float32)
    by_flags[flags & flag.IN_TITLE > 0] = IN_THE_TITLE
    weights = (
        1
        + by_flags.take(tokens.flags)
        + AT_THE_START * OPENING_TOKENS / (OPENING_TOKENS + position.astype(np.float32))
    )
    marginal = (flags & flag.IN_TITLE_TAIL > 0) | (flags & flag.AFTER == flag.AFTER_NUMBER)
    return np.where(marginal.take(tokens.flags), np.float32(IN_A_MARGIN), weights)


class KeyphraseFinder:
    """Threads may share one."""

    def __init__(self, state: State) -> None:
        self._vocabulary = state.vocabulary
        self._tagger = state.tokenizer.tagger
        self._roles = _role_table()
        vocabulary = state.vocabulary
        worth = state.idf ** np.float32(IDF_POWER)
        self._worth = np.append(worth, np.float32(UNKNOWN_WORD) * worth.max())
        self._furniture = np.append(furniture_factors(vocabulary), np.float32(1))
        # Rare terms are tagged as they are met. Two threads can only write the same entry.
        self._tags = np.append(vocabulary.terms.tags, np.uint8(tag.UNTAGGED))
        counts = state.lexicon.boilerplate.counts
        rarity = inverse_frequencies(counts, vocabulary.documents) / state.idf.max()
        factors = np.minimum(rarity, 1) ** np.float32(BOILERPLATE_POWER) * (counts > 0)
        self._boilerplate_factors = np.append(factors, np.float32(1))

    def _word_tags(self, tokens: Tokens, terms: np.ndarray) -> np.ndarray:
        tags = self._tags[terms]
        lacking = np.flatnonzero(
            (tags == tag.UNTAGGED) & (np.bincount(tokens.words, minlength=len(tags)) > 0)
        )
        tags[lacking] = self._tagger(readable(tokens.spell(lacking[:, None])))
        self._tags[terms[lacking[terms[lacking] >= 0]]] = tags[lacking[terms[lacking] >= 0]]
        return np.where(tokens.minor & (tags != tag.FOREIGN), np.uint8(tag.CHARACTER), tags)

    def _values(
        self, tokens: Tokens, terms: np.ndarray, names: np.ndarray, shouted: np.ndarray
    ) -> np.ndarray:
        """The rows that `best_runs` takes."""
        values = np.ones((10, len(tokens.words)), np.float32)
        weight, worth, modifier, head, link, start, end, once, length, script = values
        word_terms = self._vocabulary.known.find(tokens.keys)
        flags = tokens.flags
        tags = self._word_tags(tokens, word_terms).take(tokens.words)
        han = tokens.is_han.take(tokens.words)
        once[(tags == tag.UNLISTED) & (terms[0] < 0)] = GUESS_ONCE
        named = names & (tags != tag.OTHER) & ((flags & flag.OPENS == 0) | (tags != tag.VERB))
        one_name = _within_names(flags, tags, named)
        minor = tokens.minor.take(tokens.words)
        tags[named & (tags != tag.ORGANIZATION)], tags[minor] = tag.NAME, tag.CHARACTER
        modifier[:], head[:] = self._roles.take((han * tag.TAG_COUNT + tags) * 256 + flags, axis=1)
        script[:] = han
        cost = np.array(CUT_COST, np.float32).take(han.view(np.uint8))
        length[:] = np.where(tokens.is_han, tokens.spelled.lengths - 1, 1).take(tokens.words)
        link[:] = (flags & flag.JOINED > 0) | one_name

        # Words that hold together are a phrase whatever their parts of speech.
        forward, backward = (
            np.maximum(bond * link, np.float32(NAME_BOND) * one_name)
            for bond in self._vocabulary.bonds(terms)
        )
        bond, loose = np.sqrt(forward * backward), shouted.copy()
        loose[1:] |= named[1:] != named[:-1]
        link *= np.where(loose, np.maximum(bond, np.float32(LOOSE_LINK)), np.float32(1))
        modifier[:-1] += (1 - modifier[:-1]) * bond[1:]
        start[1:] = 1 - np.maximum(link[1:] * cost[1:] * modifier[:-1], backward[1:])
        end[:-1] = 1 - np.maximum((link * cost * np.maximum(head, 0.5 * modifier))[1:], forward[1:])
        start[:-1] *= np.where(minor[:-1], modifier[:-1], np.float32(1))
        head += (1 - head) * bond * (han | named)
        once *= (
            1 + (1 / PHRASE_ONCE - 1) * bond * ~np.append(np.False_, bond[:-1] > 0.5)[: len(bond)]
        )

        weight[:] = _token_weights(tokens)
        worth[:] = self._worth.take(terms[0])
        # One word of furniture spoils a phrase, unless it belongs to the same name.
        furniture = self._furniture.take(terms[0])
        start *= furniture
        link *= np.where(one_name, np.float32(1), furniture)
        return values

    def _spelled(
        self,
        tokens: Tokens,
        terms: np.ndarray,
        shouted: np.ndarray,
        starts: np.ndarray,
        sizes: np.ndarray,
    ) -> list[str]:
        """Terms as the corpus spells them, and the rest as the document does."""
        spellings = self._vocabulary.spellings
        result = np.empty(len(starts), object)
        whole = np.where(sizes <= len(terms), terms[np.minimum(sizes, len(terms)) - 1, starts], -1)
        distinct, numbers = np.unique(whole[whole >= 0], return_inverse=True)
        result[whole >= 0] = np.array(spellings.get(distinct), object)[numbers]
        sizes = sizes[whole < 0]
        places = spans(starts[whole < 0].astype(np.int64), sizes)
        words = readable(tokens.spell(tokens.words[places, None]))
        han = tokens.is_han[tokens.words[places]]
        for n in np.flatnonzero(shouted[places]).tolist():
            words[n] = (
                spellings.get([term])[0] if (term := terms[0, places[n]]) >= 0 else calmed(words[n])
            )
        after = (tokens.flags[places] & flag.AFTER).tolist()
        bounds = offsets(sizes)
        for n in np.setdiff1d(np.arange(len(words)), bounds).tolist():
            words[n] = (
                _LINKS.get(after[n], "" if han[n] or words[n - 1][-1:] >= "\u3400" else " ")
                + words[n]
            )
        result[whole < 0] = ["".join(words[low:high]) for low, high in pairwise(bounds.tolist())]
        return result.tolist()

    def __call__(
        self, tokens: Tokens, terms: np.ndarray, boilerplate: np.ndarray, count: int
    ) -> Keyphrases:
        """Each document's best, up to `count`.

        Args:
            terms, boilerplate: What `match` and `Boilerplate.find` give for the tokens.
        """
        factors = self._boilerplate_factors.take(boilerplate) * (count > 0)
        if not (used := factors > 0).all():
            tokens = tokens.where(used)
            terms = terms.compress(used, axis=1)
            factors = factors[used]
        names, shouted = tokens.cases()
        values = self._values(tokens, terms, names, shouted)
        values[0] *= factors
        starts, sizes, scores = _keyphrases.best_runs(
            tokens.keys.take(tokens.words),
            tokens.indptr,
            values,
            np.array(BY_LENGTH, np.float32),
            PHRASE_ONCE,
            NESTED,
            LONGEST_KEYWORD,
            MOST_TOKENS,
            count,
        )
        kept = scores > MIN_SHARE_OF_BEST * scores[:, :1]
        words = self._spelled(tokens, terms, shouted, starts[kept], sizes[kept])
        shares = (
            (scores / np.maximum(scores[:, :1], 1e-30))[kept].astype(np.float64).round(3).tolist()
        )
        each = [slice(*span) for span in pairwise(offsets(kept.sum(axis=1)).tolist())]
        return Keyphrases([words[span] for span in each], [shares[span] for span in each])
