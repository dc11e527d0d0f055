import random
import re
import sys
import warnings

import corpora
import numpy as np
import opencc
import pytest

import kcm
from kcm.errors import InputError, MapFileError
from kcm.text.characters import is_common_han
from kcm.text.dictionary import parse_entry
from kcm.text.tokenizer import Tokenizer

with warnings.catch_warnings(action="ignore"):
    import jieba

PLAIN = Tokenizer.of("rjieba", None, None)
PROSE = [
    "研究人员利用自组织映射对网页进行聚类，并且为每个神经元标注关键词。",
    "小明硕士毕业于中国科学院计算所，后在日本京都大学深造，研究GPT-4和C++。",
    "臺灣的觀光產業在疫情之後逐漸復甦，許多旅客前往阿里山欣賞日出。",
    "他来到了网易杭研大厦，喝了一杯café，讨论5G手机与A股市场的走势……",
    "Self-organizing maps, e.g. Kohonen's, don't need labels (see https://example.org/som).",
]


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("C++、5G，GPT-4 café A股", ["C++", "5G", "GPT-4", "café", "A股"]),
        ("用C#和node.js写AT&T的asp.net", ["C#", "node.js", "写", "AT&T", "asp.net"]),
        ("ＧＰＴ－４和Ｃ＋＋", ["GPT-4", "C++"]),
        ("the dog and 我们的 猫", ["dog", "猫"]),
        ("2019 3.14 50% 1,000 三十个 第五届 --- !!!", []),
        (
            "旅游&nbsp景区&nbsp;&amp;nbsp;caf&eacute; &#26053;&#28216;",
            ["旅游", "景区", "café", "旅游"],
        ),
        (
            "见http://a.example/x?y=1酒店 www.example.com me@example.org 门票",
            ["见", "酒店", "门票"],
        ),
        ("John's ﬁle isn’t hyph\u00adenated.Orbit", ["John", "file", "hyphenated", "Orbit"]),
        ("moon\nM" + "AB(C" * 15 + "\nrocket", ["moon", "rocket"]),
        ("\x1b[32m银行 投资\x1b[0m", ["银行", "投资"]),
        ("\x1b[01;31m\x1b[Krock\x1b(B\x1b[met \x1b[?25lmoon", ["rocket", "moon"]),
        ("乾隆皇帝", ["乾隆皇帝"]),
        ("\0moon\ud800\U0001f600\ufe0frocket\r\n", ["moon", "rocket"]),
    ],
)
def test_words(text, words):
    assert PLAIN.words(text) == words


@pytest.mark.parametrize(
    "spellings",
    [
        ["café", "CAFE", "cafe\u0301", "Ｃａｆé"],
        ["台湾", "臺灣", "台灣"],
        ["显著", "顯著"],
        ["real-time", "Real Time"],
        ["Straße", "STRASSE"],
    ],
)
def test_spellings_of_a_word_are_one_term(spellings):
    assert len(set(PLAIN.alphabet.keys(spellings).tolist())) == 1


def keys_of(tokenizer, texts):
    tokens = tokenizer([("", text) for text in texts])
    keys, flags = tokens.keys[tokens.words], tokens.flags
    return [
        (keys[low:high].tolist(), flags[low:high].tolist())
        for low, high in zip(tokens.indptr[:-1], tokens.indptr[1:], strict=True)
    ]


def noise(seed, count=150):
    rng = random.Random(seed)
    pieces = [*"".join(PROSE), *"+#.-'&_ \n\0\u0301ﬁ𠀀", "C++", "A股", "&amp;", "://", " ", "  "]
    return ["".join(rng.choices(pieces, k=rng.randrange(30))) for _ in range(count)]


def test_both_segmenters_give_the_same_tokens(capfd):
    entries = ["杭研大厦", "自组织映射 5 n", "*ST海润"]
    texts = PROSE + noise(0) + [document.text for document in corpora.documents(5)]
    results = [keys_of(Tokenizer.of(name, entries, None), texts) for name in ("rjieba", "jieba")]
    assert results[0] == results[1]
    assert capfd.readouterr() == ("", "")


@pytest.mark.parametrize("seed", range(5))
def test_tokens_do_not_depend_on_the_neighbouring_documents(seed):
    texts = noise(seed)
    assert keys_of(PLAIN, texts) == [keys_of(PLAIN, [text])[0] for text in texts]


def test_traditional_text_is_cut_like_simplified():
    simplified = [*PROSE[:2], "头发干燥的时候，随着时间推移，后面的效果越来越显著。"]
    traditional = list(map(opencc.OpenCC("s2tw").convert, simplified))
    assert traditional != simplified
    assert keys_of(PLAIN, traditional) == keys_of(PLAIN, simplified)


def test_results_use_the_commonest_spelling_and_queries_take_either():
    spellings = ["臺灣"] * 4 + ["台湾"] * 3 + ["台灣"] * 3
    texts = [f"{word}，NASA，觀光，word{n}" for n, word in enumerate(spellings)] + ["nasa, orbit"]
    model = kcm.KeywordClusterMap().fit(texts)
    assert {"臺灣", "NASA", "觀光"} <= set(model.vocabulary_)
    assert not {"台湾", "台灣", "nasa"} & set(model.vocabulary_)
    assert model.related("观光") == model.related("觀光") != []
    assert model.search("台湾") == model.search("臺灣") != []


@pytest.mark.parametrize(
    ("line", "entry"),
    [
        ("云计算 5 n", ("云计算", 5)),
        ("凯特琳 nz", ("凯特琳", None)),
        ("hard disk", ("hard disk", None)),
        ("Open Data平台 3", ("Open Data平台", 3)),
    ],
)
def test_dictionary_lines(line, entry):
    assert parse_entry(line) == entry


def test_a_dictionary_and_stop_words_are_stored_and_never_leak(tmp_path):
    text = "*ST海润在open data平台上讨论蓝色火星车和酒店"
    before = PLAIN.words(text)
    (tmp_path / "dict.txt").write_text(
        "\ufeff*ST海润\r\nOpen Data平台 3 n\r\n\r\n蓝色火星车 1\r\n", "utf-8"
    )
    own = kcm.KeywordClusterMap(user_dict=tmp_path / "dict.txt", stop_words=["酒店"]).fit([text])
    own.save(tmp_path / "own.kcm")
    (tmp_path / "dict.txt").unlink()
    expected = ["*ST海润", "open data平台", "讨论", "蓝色火星车"]
    assert kcm.load(tmp_path / "own.kcm").tokenize(text) == own.tokenize(text) == expected
    assert kcm.KeywordClusterMap().tokenize(text) == before != expected


def test_a_users_own_tokenizer_is_asked_for_again(tmp_path):
    own = jieba.Tokenizer()
    own.tmp_dir = str(tmp_path)
    for word in ("蓝色火星车", "Open Data平台"):
        own.add_word(word)
    model = kcm.KeywordClusterMap(segmenter=own).fit(["蓝色火星车登陆Open Data平台", "酒店门票"])
    assert {"蓝色火星车", "Open Data平台"} <= set(model.vocabulary_)
    model.save(tmp_path / "own.kcm")
    with pytest.raises(MapFileError, match="pass it again"):
        kcm.load(tmp_path / "own.kcm")
    assert kcm.load(tmp_path / "own.kcm", segmenter=own).predict(["蓝色火星车"]) == model.labels_[0]


def test_phrases_become_keywords_beside_their_parts(docs):
    extra = {"phones": "机器学习。", "space": "The hard disk failed in a support vector machine. "}
    texts = [
        extra.get(corpora.subject_of(d), "").replace(".", f" x{n}.").replace("。", f"，甲{n}，")
        + d.text
        for n, d in enumerate(docs)
    ]
    model = kcm.KeywordClusterMap().fit(texts)
    terms = set(model.vocabulary_)
    assert {"机器学习", "机器", "学习", "hard disk", "disk", "support vector machine"} <= terms
    assert "failed support" not in terms
    assert model.neurons("机器学习")
    assert not {"机器", "学习"} & dict(model.related("机器学习")).keys()
    assert "hard disk" not in kcm.KeywordClusterMap(phrases=False).fit(texts).vocabulary_


def top_words(model):
    return {word for topic in model.topics_ for word, _ in topic.keywords[:10]}


def test_copies_count_once_and_are_each_placed(docs, model):
    copies = [kcm.Document(f"copy-{n}", docs[0].text) for n in range(300)]
    flooded = kcm.KeywordClusterMap(shape=(8, 8), n_topics=5).fit(docs + copies)
    np.testing.assert_array_equal(flooded.labels_[: len(docs)], model.labels_)
    assert set(flooded.labels_[len(docs) :]) == {model.labels_[0]}
    assert flooded.summary_["counts"]["duplicates"] == 300


def test_reprints_with_small_edits_do_not_dominate(docs):
    rng = random.Random(0)
    article = [f"scandal{rng.randrange(60)}" for _ in range(150)]
    reprints = [
        " ".join([*article[:n], f"edit{n}", *article[n + 1 :], f"source{n}"]) for n in range(150)
    ]
    model = kcm.KeywordClusterMap().fit([d.text for d in docs] + reprints)
    assert model.summary_["counts"]["duplicates"] >= 145
    assert sum(word.startswith("scandal") for word in top_words(model)) <= 10


def test_a_sites_notice_neither_labels_nor_groups_its_pages(docs):
    notice = "\n本网站内容版权归晨星传媒所有，未经书面授权禁止转载摘编，违者依法追究法律责任。"
    texts = [d.text + notice * (n % 2) for n, d in enumerate(docs)]
    model = kcm.KeywordClusterMap(n_topics=5).fit(texts)
    assert not {"版权", "转载", "晨星"} & set(model.vocabulary_)
    assert (
        corpora.purity(corpora.topics_of(model, texts), list(map(corpora.subject_of, docs))) > 0.97
    )
    assert model.predict([docs[0].text + notice]) == model.predict([docs[0].text])


def test_token_lists_are_taken_as_given():
    model = kcm.KeywordClusterMap(phrases=False).fit(
        [["New York", "中华人民共和国成立", "的", "，", "42"], []]
    )
    assert set(model.vocabulary_) == {"New York", "中华人民共和国成立", "42"}
    assert model.labels_[1] == -1


@pytest.mark.parametrize("options", [{"segmenter": "spacy"}, {"stop_words": [1]}, {"max_df": 0}])
def test_bad_text_options(options):
    with pytest.raises(InputError):
        kcm.KeywordClusterMap(**options).fit(["moon"])


@pytest.mark.parametrize("segmenter", ["rjieba", "jieba"])
def test_words_of_taiwan_are_whole_where_the_sentence_allows(segmenter):
    words = Tokenizer.of(segmenter, None, None).words
    assert words("放映投影片，格式化儲存格") == ["放映", "投影片", "格式化", "儲存格"]
    assert words("儲存格式，控制项目") == ["儲存", "格式", "控制", "项目"]


def own_tokenizer(folder):
    own = jieba.Tokenizer()
    own.tmp_dir = str(folder)
    return own


@pytest.mark.parametrize("segmenter", ["rjieba", "jieba", own_tokenizer])
def test_folding_damages_no_word_of_either_script(segmenter, tmp_path):
    words = Tokenizer.of(
        segmenter(tmp_path) if callable(segmenter) else segmenter, None, None
    ).words
    assert words("他是著名学者，这部著作，效果显著") == ["著名", "学者", "这部", "著作", "效果显著"]
    assert words("他是著名學者，看著名單，穿著作業服")[:2] == ["著名", "學者"]
    assert words("看着名单，讨论着方案，破坏，破壞") == [
        "看着",
        "名单",
        "讨论",
        "方案",
        "破坏",
        "破壞",
    ]


def test_every_word_that_folding_changes_is_cut_as_jieba_cuts_it(tmp_path):
    own = own_tokenizer(tmp_path)
    own.check_initialized()
    words = [
        w for w, count in own.FREQ.items() if count and len(w) > 1 and all(map(is_common_han, w))
    ]
    folded = PLAIN.alphabet.fold(" ".join(words)).split()
    changed = [w for w, form in zip(words, folded, strict=True) if w != form and own.lcut(w) == [w]]
    assert len(changed) > 500
    bare = Tokenizer(PLAIN.settings._replace(packaged_stop_words=()))
    assert [word for word in changed if bare.words(word) != [word]] == []


def test_a_model_keeps_its_folding_when_opencc_changes(model, map_file, monkeypatch):
    monkeypatch.setitem(sys.modules, "opencc", None)
    monkeypatch.setattr("kcm.text.stored.opencc_folds", None)
    assert kcm.load(map_file).search("旅遊") == model.search("旅游") != []


@pytest.mark.parametrize("segmenter", ["rjieba", "jieba"])
def test_a_dictionary_takes_any_tag_and_splits_at_frequency_zero(segmenter):
    model = kcm.KeywordClusterMap(
        segmenter=segmenter, user_dict=["石墨烯电池 product", "汽车尾气 0", "hard disk"]
    )
    assert model.tokenize("石墨烯电池的汽车尾气, a hard disk") == [
        "石墨烯电池",
        "汽车",
        "尾气",
        "hard disk",
    ]


def test_a_segmenter_may_give_a_very_long_word():
    class Lines:
        def cut(self, text):
            return re.split("(\n)", text)

    assert kcm.KeywordClusterMap(segmenter=Lines()).tokenize("山水" * 200 + "，旅游") == [
        "山水" * 200,
        "旅游",
    ]
