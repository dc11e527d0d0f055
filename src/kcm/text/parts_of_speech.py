"""A word's usual part of speech: from jieba's dictionary, or from an English word's form."""

import re
from collections.abc import Callable
from functools import cache
from itertools import compress
from typing import Any

import numpy as np

from kcm.kernels.rows import offsets
from kcm.text.characters import Alphabet, code_points
from kcm.text.dictionary import packaged_words

# They are stored with a map's terms, so their numbers are part of the file format.
(
    UNTAGGED,
    NOUN,
    NAME,
    VERBAL_NOUN,  # "learning", 管理
    VERB,
    PARTICIPLE,
    ADJECTIVE,
    SET_PHRASE,
    UNLISTED,  # a Chinese word that the segmenter has guessed
    CHARACTER,  # a lone Han character or a particle
    OTHER,
    FOREIGN,  # all or part of a foreign name in Han characters
    ORGANIZATION,  # what ends the name of one: "Inc", "Commission"
) = range(TAG_COUNT := 13)

_JIEBA_TAGS = {
    **dict.fromkeys(("n", "nz", "ng", "j", "g", "x", "eng"), NOUN),
    **dict.fromkeys(("nr", "ns", "nt", "nrt", "nrfg"), NAME),
    **dict.fromkeys(("vn", "an"), VERBAL_NOUN),
    **dict.fromkeys(("v", "vg", "vi"), VERB),
    **dict.fromkeys(("a", "ag", "b", "z", "zg", "s"), ADJECTIVE),
    **dict.fromkeys(("l", "i"), SET_PHRASE),
}
# The characters in which foreign names are usually written.
_FOREIGN = (
    "阿埃艾爱安昂奥巴拜班邦保贝本比彼波伯勃博布查茨达戴丹道德登迪蒂丁顿多杜厄恩尔法菲费芬弗夫福盖冈戈格哥古哈海汉"
    "赫亨华霍基吉加贾杰金卡凯坎康柯科克肯库夸拉莱赖兰朗劳勒雷蕾里莉丽利林琳隆卢鲁路伦罗洛马玛迈麦曼梅蒙米密摩莫姆"
    "穆默纳娜奈内尼妮宁纽努诺欧帕潘佩皮珀普奇齐乔切琼萨塞赛桑瑟森沙莎舍施史舒斯丝松苏索塔泰坦汤唐特提廷图托瓦威韦"
    "维温沃乌西希锡夏谢辛休逊雅亚扬耶伊因尤约泽扎詹兹佐"
)
_ORGANIZATIONS = (
    "inc corp corporation co ltd plc llc ag sa gmbh commission administration association "
    "authority committee department ministry institute"
)
# A guessed word that has one of these is a piece of a sentence.
_FUNCTION_CHARACTERS = "的了是在有和与及或把被为对从到将就都也很太这那我你他她其之等个于"
_ALL_HAN = re.compile("[\u4e00-\u9fd5]+").fullmatch
_ADJECTIVE = re.compile(
    r"(?:[a-z]{3}(?:al|ic|ive|ous|ful|less|ish)|[ai]ble|[a-z]{3}est|-based|ular)$"
)
_NOUN_LIKE_AN_ADJECTIVE = re.compile(
    r"(?:signal|hospital|capital|journal|animal|material|metal|proposal|approval|arrival|removal|"
    r"rival|"
    r"interval|festival|terminal|portal|crystal|trial|retrieval|disposal|scandal|withdrawal|"
    r"music|logic|traffic|topic|clinic|republic|fabric|metric|archive|drive|executive|objective|"
    r"initiative|incentive|derivative|table|cable|bible|variable|interest|request|protest|forest|"
    r"contest|harvest|arrest|west|fish)$"
)
_ADVERB = re.compile(
    r"[a-z]{3}ly$(?<!family)(?<!supply)(?<!assembly)(?<!poly)(?<!anomaly)(?<!rally)(?<!italy)(?<!fly)"
)
_PARTICIPLE = re.compile(r"[a-z]{2}[^e]ed$")
_GERUND = re.compile(r"[aeiouy][a-z]*ing$")


@cache
def _english_lexicon() -> dict[str, int]:
    lexicon: dict[str, int] = {}
    for verb in packaged_words("verbs_en.txt"):
        stem = re.sub(r"(?<=[^aeiou])y$", "ie", re.sub(r"(s|x|ch|sh|o)$", r"\1e", verb))
        lexicon |= {verb: VERB, stem + "s": VERB}
    for word in packaged_words("vague_en.txt"):
        lexicon |= {word: OTHER, word + "s": lexicon.get(word + "s", OTHER)}
    return lexicon | dict.fromkeys(_ORGANIZATIONS.split(), ORGANIZATION) | {"goods": NOUN}


def _english_tag(word: str) -> int:
    if tag := _english_lexicon().get(word):
        return tag
    end = word[-2:]
    if end == "ly" and _ADVERB.search(word):
        return OTHER
    if end == "ed" and _PARTICIPLE.search(word):
        return ADJECTIVE if "-" in word else PARTICIPLE
    if end == "ng" and _GERUND.search(word):
        return VERBAL_NOUN
    return (
        ADJECTIVE
        if _ADJECTIVE.search(word[-7:]) and not _NOUN_LIKE_AN_ADJECTIVE.search(word)
        else NOUN
    )


def _table(characters: str) -> np.ndarray:
    table = np.zeros(0x10000, bool)
    table[code_points(characters)] = True
    return table


class Tagger:
    """Threads may share one.

    Args:
        engine: Gives rjieba, which is not loaded until a Chinese word comes.
        listed: The folded words of the user's dictionary.
    """

    def __init__(self, alphabet: Alphabet, engine: Callable[[], Any], listed: set[str]) -> None:
        self._alphabet, self._engine, self._listed = alphabet, engine, listed
        self._foreign = _table(_FOREIGN)
        self._function = _table(_FUNCTION_CHARACTERS)

    def _folded(self, texts: list[str]) -> list[str]:
        folded = self._alphabet.fold("|".join(texts)).split("|")
        # A ready-made token may hold anything.
        return folded if len(folded) == len(texts) else list(map(self._alphabet.fold, texts))

    def _looked_up(self, words: list[str]) -> tuple[np.ndarray, np.ndarray]:
        """Whether jieba has each word whole, and the tag of its last piece."""
        # Without its hidden Markov model, jieba cuts a word that it does not know into pieces.
        tagged = self._engine().tag("\n".join(["", *words, ""]), False)
        ends = [n for n, (piece, _) in enumerate(tagged) if piece == "\n"]
        last = [_JIEBA_TAGS.get(tagged[n - 1][1], OTHER) for n in ends[1:]]
        return np.diff(ends) == 2, np.array(last, np.uint8)

    def _chinese(self, words: list[str]) -> np.ndarray:
        # Most rare words are not in the dictionary, which is far quicker to find out.
        has_word = self._engine().has_word
        listed = np.zeros(len(words), bool)
        last = np.full(len(words), OTHER)
        some = np.array([has_word(word) or word[0] == "不" for word in words], bool)
        listed[some], last[some] = self._looked_up(list(compress(words, some.tolist())))
        codes = code_points("".join(words))
        bounds = offsets(np.fromiter(map(len, words), np.int64))
        starts = bounds[:-1]
        lone = np.diff(bounds) == 1
        function = self._function.take(codes)
        function[starts] &= codes[starts] != ord("于")  # a surname too
        foreign = np.logical_and.reduceat(self._foreign.take(codes), starts)
        return np.select(
            [
                foreign & ((last == NAME) | ~listed | lone),
                lone,
                listed | (codes[starts] == ord("不")),
                np.logical_or.reduceat(function, starts),
            ],
            [FOREIGN, CHARACTER, last, OTHER],
            UNLISTED,
        )

    def of_phrases(self, phrases: list[str]) -> np.ndarray:
        """The tag of each phrase's last word, or VERB or OTHER if no noun phrase starts as it
        does."""
        parts = [
            self._engine().cut(p, False) if _ALL_HAN(p) else p.split() or [""]
            for p in self._folded(phrases)
        ]
        first, last = (self([words[end] for words in parts]) for end in (0, -1))
        # A lone character that has stayed with its neighbour in many documents is part of a new
        # word.
        last[(last == CHARACTER) | (last == VERB) & np.isin(first, (NOUN, NAME, VERBAL_NOUN))] = (
            UNLISTED
        )
        first[[len(words[0]) == 1 and len("".join(words)) > 4 for words in parts]] = OTHER
        last[last == ORGANIZATION] = NAME
        return np.where(
            (first == VERB) | (first == OTHER), np.maximum(first, last * (last == OTHER)), last
        )

    def __call__(self, words: list[str]) -> np.ndarray:
        """The tag of each single word, in any spelling. One in the user's dictionary is a noun."""
        folded = self._folded(words)
        tags = np.full(len(words), NOUN, np.uint8)
        han = np.array(list(map(bool, map(_ALL_HAN, folded))), bool)
        tags[~han] = [
            _english_tag(word.replace(" ", "-")) for word in compress(folded, (~han).tolist())
        ]
        if han.any():
            tags[han] = self._chinese(list(compress(folded, han.tolist())))
        if self._listed:
            tags[[word in self._listed for word in folded]] = NOUN
        return tags
