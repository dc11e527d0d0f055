"""Cut a chunk of documents into tokens. The rules are here, and the loops are compiled."""

import re
from collections.abc import Sequence
from functools import cached_property
from itertools import chain, compress
from typing import Any, NamedTuple

import numpy as np

from kcm.errors import InputError
from kcm.kernels.keys import KeySet, factorize
from kcm.kernels.rows import Rows, offsets, spans, take_spans
from kcm.text import _terms, _tokens
from kcm.text._characters import BLANK, HAN, WHOLE_REST, WHOLE_START, Literals
from kcm.text.characters import Alphabet, Folded
from kcm.text.cleaning import clean
from kcm.text.contexts import Cues, negated, title_tails
from kcm.text.dictionary import WordSource, listed_lines, packaged_words, parse_entry
from kcm.text.folding import HanFolds, current_folds
from kcm.text.parts_of_speech import Tagger
from kcm.text.segmenter import NAMES, Cut, han_ends, make_cut, make_engine, splitting
from kcm.text.spellings import readable
from kcm.text.tokens import Tokens

# A title, and either a text or its ready-made tokens.
Content = tuple[str, str | Sequence[str]]

PARTICLES = ("up", "out", "off")
_ALL_HAN = re.compile("[\u4e00-\u9fd5]+")
# Quantities and dates written in Han characters: 三十, 第五届, 两年.
_NUMERAL = "零〇一二两三四五六七八九十百千万亿几第多余半"
_MEASURE = "个年月日号天次名位条种类件项元岁届期章节批只张家场分点时倍成周"


class Settings(NamedTuple):
    """Everything that decides a text's tokens. A map stores it."""

    han_folds: HanFolds
    segmenter: Any = "rjieba"
    user_dict: tuple[str, ...] = ()
    stop_words: tuple[str, ...] = ()
    # The packaged lists as they were at the build, so that a later release shifts nothing.
    packaged_stop_words: tuple[str, ...] = ()
    packaged_whole_words: tuple[str, ...] = ()
    packaged_dictionary: tuple[str, ...] = ()
    # Words of jieba's dictionary that folding changes, such as 著名 to 着名.
    folded_words: tuple[str, ...] = ()
    singular: bool = False  # whether an English plural is the same term as its singular
    # Words such as "up", which say little alone but end phrases. They count like a lone character.
    particles: tuple[str, ...] = ()
    # Whether the markup of posts is dropped, and a negation is one word with what it negates.
    posts: bool = False
    # What editors have done since the build: words and phrases to leave out, and dictionary lines.
    dropped_words: tuple[str, ...] = ()
    added_words: tuple[str, ...] = ()

    def as_params(self) -> dict[str, Any]:
        lists = {"user_dict": self.user_dict, "stop_words": self.stop_words}
        return {"segmenter": self.segmenter} | {k: list(v) or None for k, v in lists.items()}


class Layout(NamedTuple):
    """Where each document's parts lie among a chunk's characters."""

    bodies: np.ndarray
    ends: np.ndarray
    tail_starts: np.ndarray  # of the site's name after its title
    tail_stops: np.ndarray

    @classmethod
    def of(cls, text: Folded, titles: np.ndarray) -> "Layout":
        firsts, afters = titles[:-1], titles[1:]
        # Without a title, a text of one short line is one.
        untitled = (text.stops[firsts] == text.starts[firsts]) & (firsts + 1 < afters)
        tails = title_tails(text, firsts + untitled)
        return cls(text.starts[firsts + 1], text.starts[afters], *tails)


class Tokenizer:
    """Cuts chunks of documents into `Tokens`.

    Its dictionaries load on first use. A pickle holds only its settings.
    """

    def __init__(self, settings: Settings) -> None:
        self.settings = settings
        self.alphabet = Alphabet(settings.han_folds.as_dict(), singular=settings.singular)

    @classmethod
    def of(cls, segmenter: Any, user_dict: WordSource, stop_words: WordSource) -> "Tokenizer":
        if segmenter not in NAMES if isinstance(segmenter, str) else not hasattr(segmenter, "cut"):
            raise InputError(f"segmenter must be {' or '.join(NAMES)}, or a jieba.Tokenizer")
        return cls(
            Settings(
                han_folds=current_folds(),
                segmenter=segmenter,
                user_dict=tuple(listed_lines(user_dict)),
                stop_words=tuple(listed_lines(stop_words)),
                packaged_stop_words=(
                    *packaged_words("stop_words_zh.txt"),
                    *packaged_words("stop_words_en.txt"),
                ),
                packaged_whole_words=tuple(packaged_words("whole_words.txt")),
                packaged_dictionary=tuple(packaged_words("taiwan_words.txt")),
                folded_words=tuple(packaged_words("folded_words.txt")),
                singular=True,
                posts=True,
                particles=PARTICLES,
            )
        )

    def edited(self, *, dropped: Sequence[str] = (), added: Sequence[str] = ()) -> "Tokenizer":
        """With more words dropped, or more added. A word that is added is no longer dropped."""
        own, keys = self.settings, self.alphabet.keys
        back = np.isin(
            keys(list(own.dropped_words)), keys([parse_entry(line)[0] for line in added])
        )
        settings = own._replace(
            dropped_words=tuple(dict.fromkeys([*compress(own.dropped_words, ~back), *dropped])),
            added_words=tuple(dict.fromkeys([*own.added_words, *added])),
        )
        return self if settings == own else Tokenizer(settings)

    def __reduce__(self) -> tuple[Any, ...]:
        return Tokenizer, (self.settings,)

    @cached_property
    def _entries(self) -> list[tuple[str, int | None]]:
        entries = map(parse_entry, self.settings.user_dict + self.settings.added_words)
        return [(self.alphabet.fold(word), frequency) for word, frequency in entries]

    @property
    def _taught(self) -> tuple[list[tuple[str, int | None]], list[tuple[str, str]]]:
        """What a segmenter is taught: more words, and the folded forms of its own."""
        packaged = self.alphabet.fold(" ".join(self.settings.packaged_dictionary)).split()
        entries = [*((word, None) for word in packaged), *self._entries]
        words = self.settings.folded_words
        return (
            [entry for entry in entries if self._is_cut(entry[0])],
            list(zip(words, self.alphabet.fold(" ".join(words)).split(), strict=False)),
        )

    @cached_property
    def _rjieba(self) -> Any:
        """It gives the parts of speech, whichever segmenter cuts."""
        return make_engine("rjieba", *self._taught)

    @cached_property
    def _cut(self) -> Cut:
        segmenter = self.settings.segmenter
        cut = self._rjieba.cut if segmenter == "rjieba" else make_cut(segmenter, *self._taught)
        return splitting(cut, {word for word, frequency in self._entries if frequency == 0})

    def _is_cut(self, entry: str) -> bool:
        """Whether the segmenter is taught an entry. A user's own one is never changed."""
        return isinstance(self.settings.segmenter, str) and bool(_ALL_HAN.fullmatch(entry))

    @cached_property
    def _whole_words(self) -> Literals:
        """Entries that must come out whole, whatever a segmenter would make of them."""
        words = [
            word for word, frequency in self._entries if frequency != 0 and not self._is_cut(word)
        ]
        segmenter = self.settings.segmenter
        # A user's stop word must be cut whole to be dropped whole.
        words += [word for word in self.settings.stop_words if not word.isalnum()]
        if hasattr(segmenter, "FREQ"):
            # A user's tokenizer sees only folded Han runs, so its other words are found here.
            segmenter.check_initialized()
            known = segmenter.FREQ.items()
            words += [word for word, count in known if count and not _ALL_HAN.fullmatch(word)]
        folded = map(self.alphabet.fold, [*self.settings.packaged_whole_words, *words])
        return Literals(sorted({word for word in folded if len(word) > 1}))

    @cached_property
    def _stop_keys(self) -> KeySet:
        """The packaged stop words, except those that the user has in a dictionary."""
        packaged = self.alphabet.keys(list(self.settings.packaged_stop_words), as_written=True)
        return KeySet(packaged[~self._entry_keys.has(packaged)])

    @cached_property
    def _entry_keys(self) -> KeySet:
        return KeySet(self.alphabet.keys([word for word, _ in self._entries], as_written=True))

    @cached_property
    def _particle_keys(self) -> KeySet:
        return KeySet(self.alphabet.keys(list(self.settings.particles)))

    @cached_property
    def _own_stop_keys(self) -> KeySet:
        """A user's stop word takes its plural or singular with it."""
        return KeySet(self.alphabet.keys([*self.settings.stop_words, *self.settings.dropped_words]))

    @cached_property
    def _dropped_keys(self) -> KeySet:
        return KeySet(self.alphabet.keys(list(self.settings.dropped_words)))

    @cached_property
    def _cues(self) -> Cues:
        return Cues(self.alphabet)

    @cached_property
    def tagger(self) -> Tagger:
        return Tagger(self.alphabet, lambda: self._rjieba, {word for word, _ in self._entries})

    @cached_property
    def _quantity_marks(self) -> np.ndarray:
        marks = np.zeros(0x110000, np.uint8)
        marks[[ord(character) for character in _MEASURE]] = 1
        marks[[ord(character) for character in _NUMERAL]] = 2
        return marks

    def __call__(self, contents: Sequence[Content]) -> Tokens:
        pieces, given, titles = _pieces(contents, posts=self.settings.posts)
        text = self.alphabet.read(pieces)
        starts, stops = self._spans(text, given)
        if self.settings.posts:
            starts, stops = self._with_negations(text.folded, starts, stops)
        spelling_keys = _terms.hash_spans(text.codes, starts, stops)[0]
        words, firsts = factorize(spelling_keys)

        # Each distinct spelling is judged once, however often it occurs.
        folded, lows, highs = text.folded, starts[firsts], stops[firsts]
        keys, shifts = _terms.hash_spans(folded, lows, highs)
        listed = self._entry_keys.has(keys)
        cues = _tokens.cue_flags(text, starts, stops, words, self._cues.of(keys))
        dropped = self._stop_keys.has(keys) | self._is_quantity(folded, lows, highs) & ~listed
        minor = (highs - lows == 1) & (folded[lows] >= 0x3400) | self._particle_keys.has(keys)
        if self.settings.singular:
            keys, shifts = _terms.hash_spans(folded, lows, highs, singular=True)
        dropped |= self._own_stop_keys.has(keys)

        layout = Layout.of(text, titles)
        tokens = Tokens(
            *_tokens.kept_tokens(text.kinds, starts, stops, words, cues, dropped, layout),
            keys,
            shifts,
            spelling_keys[firsts],
            minor & ~listed,
            _spelled(text.codes, lows, highs),
        )
        return tokens.without_phrases(self._dropped_keys) if self.settings.dropped_words else tokens

    def _with_negations(
        self, folded: np.ndarray, starts: np.ndarray, stops: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        """The tokens with 不 and 好吃 as one, since the second alone says the opposite."""
        tokens, firsts = negated(folded, starts)

        def are_stop_words(which: np.ndarray) -> np.ndarray:
            return self._stop_keys.has(_terms.hash_spans(folded, starts[which], stops[which])[0])

        holders = np.searchsorted(starts, firsts, "right") - 1
        joined = ~are_stop_words(tokens) & ((starts[holders] == firsts) | are_stop_words(holders))
        tokens, firsts, holders = tokens[joined], firsts[joined], holders[joined]
        keep, starts = np.ones(len(starts), bool), starts.copy()
        keep[spans(holders, tokens - holders)] = False
        starts[tokens] = firsts
        return starts[keep], stops[keep]

    def _spans(self, text: Folded, given: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Every token's start and stop. `given` is a mask of the texts that are a token already.

        Those and the whole words are marked first, which hides them from the segmenter.
        """
        starts, stops, kinds = text.starts[:-1], text.stops, text.kinds
        kinds[spans(starts[given], stops[given] - starts[given])] = WHOLE_REST
        kinds[starts[given]], kinds[starts[given] - 1] = WHOLE_START, BLANK
        self._whole_words.mark_whole(text.folded, kinds, starts[~given], stops[~given])
        ends = np.empty(0, np.uint8)
        if (kinds == HAN).any():  # without Chinese, the segmenter's dictionary is never loaded
            ends = han_ends(self._cut, _tokens.han_runs(text.folded, kinds))
        return _tokens.token_spans(text.codes, text.folded, kinds, ends)

    def _is_quantity(self, folded: np.ndarray, lows: np.ndarray, highs: np.ndarray) -> np.ndarray:
        """Which words are numerals throughout, but for a measure word at the end."""
        marks = self._quantity_marks
        quantity = np.zeros(len(lows), bool)
        suspects = np.flatnonzero((marks[folded[lows]] == 2) & (marks[folded[highs - 1]] > 0))
        if len(suspects):
            lengths = np.maximum(highs[suspects] - lows[suspects] - 1, 1)
            inner = marks[folded[spans(lows[suspects], lengths)]]
            quantity[suspects] = np.minimum.reduceat(inner, offsets(lengths)[:-1]) == 2
        return quantity

    def words(self, text: str) -> list[str]:
        """One text's tokens, as it spells them."""
        tokens = self([("", text)])
        return readable(tokens.spell(tokens.words[:, None]))


def _spelled(codes: np.ndarray, lows: np.ndarray, highs: np.ndarray) -> Rows:
    indptr = offsets(highs - lows + 1)
    spelled = take_spans(codes, lows, indptr).view(np.int32)
    spelled[spelled < ord(" ")] = ord(" ")
    spelled[indptr[1:] - 1] = 0
    return Rows(indptr, spelled, None, 0)


def _pieces(
    contents: Sequence[Content], *, posts: bool
) -> tuple[list[str], np.ndarray, np.ndarray]:
    """The texts to lay end to end, a mask of the ready-made tokens among them, and which of them
    are the titles, with the count of all at the end."""
    pieces = [part if isinstance(part, str) else "" for content in contents for part in content]
    pieces, counts = clean(pieces, posts=posts), np.full(len(contents), 2)
    ready = {
        n: [token.strip() for token in body if any(map(str.isalnum, token))]
        for n, (_, body) in enumerate(contents)
        if not isinstance(body, str)
    }
    if ready:
        parts = [[pieces[2 * n], *ready.get(n, [pieces[2 * n + 1]])] for n in range(len(contents))]
        pieces, counts[:] = list(chain.from_iterable(parts)), list(map(len, parts))
    given, titles = np.zeros(len(pieces), bool), offsets(counts)
    given[spans(titles[list(ready)] + 1, counts[list(ready)] - 1)] = True
    return pieces, given, titles
