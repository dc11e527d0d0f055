"""The compiled loops of the tokenizer, against plain references and on any text at all."""

import random
from itertools import pairwise

import numpy as np
import plain_tokenizer
import pytest

from kcm.text import _terms, cleaning
from kcm.text._tokens import IN_TITLE, OPENS
from kcm.text.folding import HanFolds
from kcm.text.marks import Marks
from kcm.text.tokenizer import Settings, Tokenizer

WHOLE_WORDS = ("a股", "new york", "new york times", "x光", ".net")
STOP_WORDS = ("of", "and", "the", "的", "了")
PIECES = [
    *"abcsSXC19+#.'-_& \n,|·!中国人股光的了𠀀",
    *[" of ", " and ", "the ", " & ", "++", "New York", " times", " - ", ".NET", " we ", "x" * 24],
]


class InPairs:
    """A segmenter whose cuts are easy to foresee."""

    def cut(self, text):
        return [
            word
            for line in text.splitlines()
            for word in [*(line[n : n + 2] for n in range(0, len(line), 2)), "\n"]
        ]


def random_text(rng, pieces, longest=30):
    return "".join(rng.choices(pieces, k=rng.randrange(longest)))


def spelled(tokens):
    """Each document's tokens with their flags."""
    words = [
        bytes(tokens.spelled.row(n)[0][:-1]).decode("utf-32-le", "surrogatepass")
        for n in tokens.words
    ]
    pairs = list(zip(words, tokens.flags.tolist(), strict=True))
    return [pairs[start:stop] for start, stop in pairwise(tokens.indptr)]


@pytest.mark.parametrize("seed", range(4))
def test_tokens_and_flags_match_the_plain_tokenizer(seed):
    rng, segmenter = random.Random(seed), InPairs()
    tokenizer = Tokenizer(
        Settings(
            HanFolds("", ""),
            segmenter,
            packaged_stop_words=STOP_WORDS,
            packaged_whole_words=WHOLE_WORDS,
        )
    )
    contents = [("T" + random_text(rng, PIECES), random_text(rng, PIECES)) for _ in range(1500)]

    def plain(text, is_title):
        return plain_tokenizer.tokens(
            cleaning.clean([text])[0],
            lambda run: segmenter.cut(run)[:-1],
            WHOLE_WORDS,
            STOP_WORDS,
            is_title=is_title,
        )

    for (title, text), found in zip(contents, spelled(tokenizer(contents)), strict=True):
        assert found == plain(title, True) + plain(text, False), (title, text)


def test_marks_are_found_as_by_a_plain_search():
    rng = random.Random(0)
    for _ in range(200):
        groups = [[random_text(rng, "ab中\0", 4) or "c" for _ in range(3)] for _ in range(4)]
        texts = [random_text(rng, "abc中\0\n", 12) for _ in range(20)]
        codes, starts = cleaning.lay_out(texts)
        assert Marks(groups).in_spans(codes, starts[:-1], starts[1:] - 1).tolist() == [
            sum(any(mark in text for mark in group) << n for n, group in enumerate(groups))
            for text in texts
        ]


def test_cleaning_skips_no_text_that_a_rule_would_change():
    rng = random.Random(0)
    pieces = [*"a1. @/:[]\n哈", "&amp;", "&#64;", "\x1b[0m", "wWw.", "\nM" + "A" * 60, "转发", "回"]
    pieces += [*cleaning._POST_MARKUP, *(f"a.{end.title()}" for end in cleaning._ENDINGS)]
    texts = expected = [random_text(rng, pieces, 8) for _ in range(5000)]
    for remove in (cleaning._unescaped, *(remove for remove, _ in cleaning._REMOVALS)):
        expected = list(map(remove, expected))
    assert cleaning.clean(texts, posts=True) == expected != texts


def test_any_text_has_the_same_tokens_alone_as_among_others(fuzz_rounds):
    rng = random.Random(0)
    tokenizer = Tokenizer.of("rjieba", ["hard disk", "c++x", "云计算", "+a"], None)
    strange = [
        "\0",
        "\ud800",
        "\u0301",
        "\u200b",
        "ﬁ",
        "ß",
        "\U0010ffff",
        "不",
        "不太",
        "hard",
        "disk",
    ]

    def text():
        anything = [chr(rng.randrange(rng.choice((0x80, 0x3000, 0x110000)))) for _ in range(20)]
        return random_text(rng, PIECES + strange + anything, rng.choice((3, 40)))

    def keyed(contents):
        """By key, since spellings that differ only in their spacing count as one."""
        tokens = tokenizer(contents)
        pairs = np.stack([tokens.keys[tokens.words], tokens.flags], axis=1).tolist()
        return [pairs[start:stop] for start, stop in pairwise(tokens.indptr)]

    for _ in range(fuzz_rounds):
        contents = [
            (text(), text() if rng.random() < 0.8 else [text() for _ in range(rng.randrange(4))])
            for _ in range(rng.randrange(6))
        ]
        assert keyed(contents) == [keyed([content])[0] for content in contents]


def test_a_listed_phrase_never_spans_two_texts():
    tokens = Tokenizer.of("rjieba", ["hard disk"], None)([("hard", "disk hard"), ("", "disk")])
    assert [word for row in spelled(tokens) for word, _ in row] == ["hard", "disk"] * 2


def test_names_and_shouted_words_match_the_reference():
    rng = random.Random(0)
    pieces = ["Moon ", "MOON ", "ÉTÉ ", "Moon ", "MOON ", "moon ", "月亮 ", ". "]
    contents = [(random_text(rng, pieces, 5), random_text(rng, pieces)) for _ in range(300)]
    tokens = Tokenizer(Settings(HanFolds("", ""), InPairs()))(contents)
    sentences = []
    for word, flags in (token for row in spelled(tokens) for token in row):
        if flags & OPENS:
            sentences.append((flags & IN_TITLE, []))
        sentences[-1][1].append(word)

    def throughout(marks, least):
        return len(marks) >= least and sum(marks) >= 0.85 * len(marks)

    names, shouted = [], []
    for is_title, words in sentences:
        capitals, uppers = [w[0].isupper() for w in words], [w.isupper() for w in words]
        names += [c and not throughout(capitals, 2 if is_title else 6) for c in capitals]
        shouted += [u and throughout(uppers, 2 if is_title else 3) for u in uppers]
    assert any(names) and any(shouted)
    assert [mask.tolist() for mask in tokens.cases()] == [names, shouted]


def test_mean_scores_of_terms_match_the_reference():
    rng = np.random.default_rng(0)
    terms = rng.integers(-1, 20, (3, 200), np.int32)
    scores, edges = rng.random(200, np.float32), rng.random(203, np.float32)
    uses = [scores, *(np.max([scores, edges[:200], edges[n : 200 + n]], axis=0) for n in (2, 3))]
    wanted = [np.array(uses)[terms == term].mean() for term in range(20)]
    np.testing.assert_allclose(_terms.mean_by_term(terms, scores, edges, 21), [*wanted, 0], 1e-5)
