"""Keywords that an editor would publish."""

import random

import corpora
import numpy as np
import pytest
from corpora import documents

import kcm
from kcm.queries._keyphrases import best_runs


def keywords(model, text, title=None, n=10):
    return next(model.annotate([kcm.Document(None, text, title)], n_keywords=n))["keywords"]


@pytest.mark.parametrize(
    ("text", "wanted", "unwanted"),
    [
        (
            "The study focuses on principal component analysis.",
            "principal component analysis",
            "focuses",
        ),
        ("In a noisy model PCA naturally falls behind.", "noisy model", "falls"),
        ("Shares rose after the Bank of England cut its rate.", "Bank of England", "rose"),
        (
            "A unit of Petroleos De Venezuela raised 50 mln Swiss francs.",
            "Petroleos De Venezuela",
            "mln Swiss",
        ),
        (
            "It asked the Food and Drug Administration for help.",
            "Food and Drug Administration",
            "asked",
        ),
        ("It met Ford Co and Chrysler Corp today.", "Chrysler Corp", " and "),
        ("They sued Procter & Gamble yesterday.", "Procter & Gamble", "yesterday"),
        ("自治区主席艾尔肯·图尔迪考察了医院。", "艾尔肯·图尔迪", "考察"),
        ("這家店的牛肉麵不好吃，我也不太喜歡。", "不好吃", "好吃，"),
    ],
)
def test_a_keyword_is_a_whole_name_or_noun_phrase(model, text, wanted, unwanted):
    found = keywords(model, text)
    assert any(wanted in keyword for keyword in found), found
    assert not any(unwanted in keyword for keyword in found[:2]), found


def test_a_negation_stays_with_its_word():
    words = kcm.KeywordClusterMap().tokenize
    assert words("不好吃，并不喜欢，不是很干净，不太新鲜") == [
        "不好吃",
        "不喜欢",
        "不是很干净",
        "不太新鲜",
    ]
    assert words("不知道喜不喜欢，这不是北京")[-2:] == ["喜不喜欢", "北京"]


def test_the_markup_of_posts_is_dropped_and_hashtags_stay():
    words = kcm.KeywordClusterMap().tokenize
    post = "回复@爱吃鱼的猫_88:#冬季旅游#酒店[哈哈][doge] //@Lily-莉莉: 转发微博 O网页链接"
    post += " 门票...展开全文c"
    assert words(post) == words("冬季旅游，酒店，门票")
    assert words("RT @nasa_jpl: #Mars lander [sic] http://t.co/x") == ["Mars", "lander", "sic"]


@pytest.mark.parametrize(
    ("outlet", "subjects"), [("Zentrix", ["space", "cooking"]), ("晨光网", ["travel", "phones"])]
)
def test_a_sources_own_words_are_learned_and_name_nothing(outlet, subjects):
    rng, made = random.Random(0), documents(60, subjects)
    for document in [d for d in made if corpora.subject_of(d) == subjects[0]]:
        document.title = f"{corpora.text_on(subjects[0], rng, 2)} - {outlet}"
        sum_of_money = f"{rng.randrange(9)} mln quids"
        document.text = f"{outlet}, {sum_of_money}, {document.text}, {sum_of_money}. {outlet}"
    model = kcm.KeywordClusterMap(n_topics=2).fit(made)
    shown = [word for row in model.annotate(made, n_keywords=5) for word in row["keywords"]]
    shown += [word for topic in model.topics_ for word, _ in topic.keywords[:10]]
    assert not [
        word
        for word in shown
        if word in outlet or outlet in word or "quids" in word or "mln" in word
    ]
    assert len(model.search(outlet, n=None, exact=True)) == 60


def test_headlines_in_capitals_do_not_spell_keywords():
    made = documents(30, ["space"], title="NASA ROCKET LAUNCH THRILLS CROWDS")
    model = kcm.KeywordClusterMap().fit([*made, "We thank NASA."])
    assert [word for word in model.vocabulary_ if word.isupper()] == ["NASA"]
    assert not any(word.isupper() for word in keywords(model, "A moon.", "ZEPPELIN HANGAR FIRE"))


def test_a_new_chinese_word_is_learned_over_the_nights(docs):
    model, rng = kcm.KeywordClusterMap().fit(docs), random.Random(0)
    assert model.tokenize("睪固酮") != ["睪固酮"]
    for _ in range(12):
        model.partial_fit(["睪固酮。".join(corpora.text_on("health", rng) for _ in range(2))])
    assert model.tokenize("医生说睪固酮和睡眠") == ["医生", "睪固酮", "睡眠"]
    assert set(keywords(model, "睪固酮，医生，睪固酮")) == {"睪固酮", "医生"}


def test_related_keywords_need_evidence_and_harmful_ones_most():
    rng = random.Random(0)

    def text(words):
        return corpora.text_on("health", rng) + "".join(
            f"{word}。" for word in words if rng.random() < 0.4
        )

    made = [
        text(["救护车", "性骚扰", "王建国"]) + corpora.text_on("health", rng) for _ in range(150)
    ]
    model = kcm.KeywordClusterMap((4, 4)).fit(made + documents(150, ["travel", "phones", "space"]))
    related = [
        row["related_keywords"]
        for row in model.annotate([text([]) for _ in range(40)], n_keywords=30)
    ]
    counts = [sum(word in words for words in related) for word in ("救护车", "性骚扰", "王建国")]
    assert counts[0] > 20
    assert counts[1:] == [0, 0]
    assert next(model.annotate([corpora.text_on("sport", rng) + "医院"]))["related_keywords"] == []


def test_a_sections_name_covers_its_topics(model):
    for section in model.directory_:
        assert all(topic.name.split(" · ")[0] in section.name for topic in section.children)


@pytest.mark.parametrize("seed", range(5))
def test_the_best_run_matches_a_plain_reference(seed):
    rng = np.random.default_rng(seed)
    keys, values = (
        rng.integers(1, 6, 40).astype(np.uint64),
        rng.uniform(0.2, 1, (10, 40)).astype(np.float32),
    )
    weight, worth, modifier, head, link, start, end, once, length, han = values
    link *= rng.random(40) < 0.7
    worth[:], once[:], length[:], han[:] = keys / 3, keys / 6, 1, seed % 2
    by_length, places = rng.random((2, 5), np.float32), {}
    for size in (1, 2, 3):
        for at in range(41 - size):
            if link[at + 1 : at + size].all():
                places.setdefault(tuple(keys[at : at + size]), []).append(at)

    def score(run):
        size, own = len(run), places[run]
        quality = np.mean(
            [
                start[a]
                * modifier[a : a + size - 1].prod()
                * link[a + 1 : a + size].prod()
                * head[a + size - 1]
                * end[a + size - 1]
                for a in own
            ]
        )
        left = {keys[a - 1] if a and link[a] and size < 3 else (a,) for a in own}
        right = {
            keys[a + size] if a + size < 40 and link[a + size] and size < 3 else (a,) for a in own
        }
        rare = (np.prod(np.array(run) / 6) * (0.4 if size > 1 else 1)) if len(own) == 1 else 1
        variety = (len(left) * len(right)) ** (0.75 if seed % 2 else 0.5)
        return (
            quality * weight[own].max() * sum(run) / 3 * by_length[seed % 2, size] * variety * rare
        )

    starts, sizes, scores = best_runs(
        keys, np.array([0, 0, 40]), values, by_length, 0.4, 0.5, 3, 100, 4
    )
    best = max(places, key=score)
    assert tuple(keys[starts[1, 0] :][: sizes[1, 0]]) == best
    assert scores[1, 0] == pytest.approx(score(best), rel=1e-4)
    assert not scores[0].any()
    assert (np.diff(scores[1]) <= 0).all()
