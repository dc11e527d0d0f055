import random
from dataclasses import replace

import corpora
import numpy as np
import pytest
from corpora import USUAL, day, documents, saved, topics_of, words_of
from scipy import ndimage

import kcm
from kcm.errors import InputError


def built(**options):
    return kcm.KeywordClusterMap((10, 10), n_topics=5, **options).fit(documents(), as_of=day(0))


def ids_of(changes, kind):
    return [topic["id"] for topic in changes[f"{kind}_topics"]]


def assert_connected(model):
    grid = model.neuron_topics_.reshape(model.shape_)
    assert all(ndimage.label(grid == topic.id)[1] == 1 for topic in model.topics_)


def test_more_of_the_same_moves_nothing(docs):
    model = built()
    neurons, topics = model.labels_, topics_of(model, docs)
    changes = model.partial_fit(documents(4, seed=1)).summary_["changes"]
    assert (model.predict(docs) == neurons).mean() > 0.85
    np.testing.assert_array_equal(topics_of(model, docs), topics)
    assert not any(
        changes[name] for name in changes if name.endswith(("topics", "keywords", "advice"))
    )
    assert model.hits_.sum() == 220


def test_a_loaded_map_updates_like_a_fitted_one(tmp_path):
    model, new = built(), documents(10, ("sport", "travel"), seed=1)
    model.save(tmp_path / "a.kcm")
    loaded = kcm.load(tmp_path / "a.kcm")
    assert saved(loaded.partial_fit(new, as_of=day(1))) == saved(
        model.partial_fit(new, as_of=day(1))
    )


@pytest.mark.parametrize(
    "options", [{}, {"metric": "euclidean"}, {"algorithm": "online", "epochs": 5}]
)
def test_a_new_subject_gets_a_new_id_and_room(docs, options):
    model, sport = built(**options), documents(40, ["sport"], seed=1)
    before = topics_of(model, docs)
    changes = model.partial_fit(sport + documents(3, seed=2)).summary_["changes"]
    assert ids_of(changes, "new") == [5]
    assert set(changes["new_topics"][0]["keywords"]) <= set(words_of("sport"))
    assert set(changes["rising_keywords"][:5]) <= set(words_of("sport"))
    assert (topics_of(model, sport) == 5).mean() > 0.9
    assert (topics_of(model, docs) == before).mean() > 0.95
    assert changes["poor_fit_share"] > 0.6
    assert {card["topic"] for card in model.lookup([d.id for d in docs])} == {0, 1, 2, 3, 4}
    assert_connected(model)


def test_two_subjects_in_one_night_stay_apart():
    model = kcm.KeywordClusterMap((10, 10)).fit(documents(50, USUAL[:3]))
    new = documents(40, ("sport", "cooking"), seed=1)
    assert len(model.partial_fit(new).summary_["changes"]["new_topics"]) == 2
    assert corpora.purity(topics_of(model, new), list(map(corpora.subject_of, new))) > 0.95


def test_a_word_and_a_phrase_build_up_over_several_nights():
    model, rng, known = built(min_df=4), random.Random(5), []
    for night in range(8):
        model.partial_fit([f"quasar beacon, {night}th, " + corpora.text_on("space", rng)])
        known.append(("quasar" in model.vocabulary_, "quasar beacon" in model.vocabulary_))
    assert known[2:4] == [(False, False), (True, False)]
    assert known[-1] == (True, True)
    assert model.search("quasar")


def test_new_words_still_enter_a_full_vocabulary():
    model, rng = built(max_terms=40), random.Random(0)
    for night in range(6):
        words = ", ".join(f"night{night}word{n}" for n in range(15))
        model.partial_fit(
            [
                f"{corpora.text_on('space', rng)}, {words}".replace(".", ",")
                for _ in range(100 + 20 * night)
            ]
        )
        assert f"night{night}word0" in model.vocabulary_
        assert len(model.vocabulary_) <= 60


@pytest.mark.parametrize("half_life", [None, 10])
def test_a_retried_batch_counts_and_fades_nothing_twice(half_life):
    model, batch = built(half_life=half_life), documents(6, seed=1)
    once = saved(model.partial_fit(batch, as_of=day(5)))
    assert saved(model.partial_fit(batch[::-1], as_of=day(5 if half_life else 6))) == once
    assert model.summary_["counts"]["repeats"] == 30
    model.partial_fit(batch + documents(1, seed=2), as_of=day(5))
    assert model.summary_["map"]["indexed"] == 235
    assert model.hits_.sum() == pytest.approx(35 + 200 * (2**-0.5 if half_life else 1))


def test_tonights_file_is_new_whatever_its_name(tmp_path):
    model = kcm.KeywordClusterMap()
    for night in range(3):
        (tmp_path / "today.txt").write_text(
            "\n".join(d.text for d in documents(12, seed=night)), "utf-8"
        )
        counts = model.partial_fit(kcm.read(tmp_path / "today.txt", format="lines")).summary_[
            "counts"
        ]
        assert (counts["trained"], counts["repeats"], counts["revisions"]) == (60, 0, 0)
    assert len(set(model.state_.index.ids.get())) == 180


def test_a_revision_replaces_its_index_entry(docs):
    model = built()
    old = next(d for d in docs if corpora.subject_of(d) == "travel")
    model.partial_fit([kcm.Document(old.id, "rocket, nebula, comet, crater, lander, eclipse")])
    assert model.summary_["counts"]["revisions"] == 1
    assert model.summary_["map"]["indexed"] == model.hits_.sum() == 200
    assert model.search("nebula comet crater lander eclipse")[0][0] == old.id
    assert old.id not in dict(model.search("旅游 酒店", n=40))


def test_documents_fade_by_their_own_dates():
    dated = documents(20, date="2026-01-01") + documents(20, seed=1, date="2026-01-11")
    assert kcm.KeywordClusterMap(half_life=10).fit(dated).hits_.sum() == pytest.approx(150)
    assert kcm.KeywordClusterMap(half_life=10).fit(
        dated, as_of="2026-01-21"
    ).hits_.sum() == pytest.approx(75)
    with pytest.raises(InputError, match="'01/02/2026' is ambiguous"):
        kcm.KeywordClusterMap(half_life=10).fit(documents(2, date="01/02/2026"))


def test_a_year_of_nights_stays_bounded_and_gives_a_returning_subject_its_id():
    model, sizes, retired, fading = built(half_life=7), [], [], []
    travel, cooking = (topics_of(model, documents(5, [s]))[0] for s in ("travel", "cooking"))
    for week in range(1, 53):
        batch = documents(15, USUAL[1:], seed=week)
        for n, document in enumerate(batch):
            document.text += f" passing{week}x{n // 3}"
        changes = model.partial_fit(batch, as_of=day(7 * week)).summary_["changes"]
        retired += ids_of(changes, "retired")
        fading += ids_of(changes, "fading")
        assert not ids_of(changes, "new")
        sizes.append(len(saved(model)))
    assert retired == [travel]
    assert travel in fading
    assert max(sizes[30:]) < 1.1 * max(sizes[10:20])
    assert "旅游" not in model.vocabulary_
    assert set(topics_of(model, documents(5, ["cooking"], seed=99))) == {cooking}
    assert_connected(model)

    model.partial_fit(documents(40, ["travel"], seed=100), as_of=day(365))
    assert ids_of(model.summary_["changes"], "new") == [travel]


def test_the_report_names_growth_and_advises_a_rebuild():
    model = built(index=False)
    phones = topics_of(model, documents(1, ["phones"]))[0]
    assert ids_of(
        model.partial_fit(documents(60, ["phones"], seed=1)).summary_["changes"], "growing"
    ) == [phones]
    strays = [f"moon, {', '.join(f'stray{n}x{k}' for k in range(12))}" for n in range(80)]
    assert "fitted badly" in model.partial_fit(strays).summary_["changes"]["advice"]


@pytest.mark.parametrize("shape", [(10, 10), (14, 12)])
def test_a_rebuild_inherits_topic_ids(docs, shape):
    earlier, sport = built(), documents(50, ["sport"], seed=3)
    rebuilt = kcm.KeywordClusterMap(shape, random_state=7).fit(
        documents(50, seed=2) + sport, start_from=earlier
    )
    assert (topics_of(rebuilt, docs) == topics_of(earlier, docs)).mean() > 0.95
    assert (topics_of(rebuilt, sport) == 5).mean() > 0.9
    assert_connected(rebuilt)
    unrelated = kcm.KeywordClusterMap().fit(sport, start_from=earlier)
    assert min(topic.id for topic in unrelated.topics_) == 5


def test_a_failed_update_leaves_the_model_as_it_was():
    model = built()
    before = saved(model)
    with pytest.raises(InputError):
        model.partial_fit([*documents(5, seed=1), 42])
    assert saved(model) == before


def test_a_page_is_revised_only_from_a_folder_of_the_same_name(tmp_path):
    model = built()
    for folder, words, revisions in (("a", "comet", 0), ("b", "crater", 0), ("b", "lander", 1)):
        (tmp_path / folder).mkdir(exist_ok=True)
        (tmp_path / folder / "index.html").write_text(f"<p>{words}")
        assert (
            model.partial_fit(kcm.read(tmp_path / folder)).summary_["counts"]["revisions"]
            == revisions
        )
    pages = [i for i in model.state_.index.ids.get() if i.startswith("index.html")]
    assert [card["terms"] for card in model.lookup(pages)] == [["comet"], ["lander"]]


@pytest.mark.parametrize("stray", [None, "2062-01-02", "2026-11-02", "N/A"])
def test_one_stray_date_neither_fades_an_archive_nor_fails_the_run(stray):
    model = kcm.KeywordClusterMap(half_life=30).fit(documents(date="2026-01-01"))
    model.partial_fit(
        [*documents(5, seed=1, date="2026-01-02"), kcm.Document("q", "moon", date=stray)]
    )
    assert model.summary_["map"]["as_of"] == "2026-01-02"
    assert model.summary_["counts"]["unreadable"] == (stray == "N/A")


def test_pages_recrawled_with_small_edits_keep_a_fading_map_alive(docs):
    model = built(half_life=10)
    for step in range(1, 9):
        model.partial_fit(
            [kcm.Document(d.id, f"{d.text} Views: {step}") for d in docs], as_of=day(10 * step)
        )
    assert corpora.purity(topics_of(model, docs), list(map(corpora.subject_of, docs))) > 0.97


def test_blanked_documents_leave_the_index_and_the_map_still_loads(tmp_path):
    model = kcm.KeywordClusterMap().fit(
        [kcm.Document("a", "orbit moon"), kcm.Document("b", "moon comet")]
    )
    for identifier in "ab":
        assert (
            model.partial_fit([kcm.Document(identifier, "")]).summary_["counts"]["revisions"] == 1
        )
    model.save(tmp_path / "a.kcm")
    loaded = kcm.load(tmp_path / "a.kcm")
    assert loaded.search("moon") == []
    assert loaded.to_html()
    assert loaded.partial_fit(documents(5)).hits_.sum() == 25


def test_a_subject_that_has_faded_already_gets_no_topic():
    model = built(half_life=10)
    model.partial_fit(documents(60, ["sport"], date=day(-70)), as_of=day(1))
    assert ids_of(model.summary_["changes"], "new") == []
    model.partial_fit(documents(60, ["sport"], seed=1, date=day(1)), as_of=day(2))
    assert ids_of(model.summary_["changes"], "new") == [5]


@pytest.mark.parametrize("gap", [0, 40, 70])
def test_more_of_the_same_raises_no_keyword_however_light_the_past(gap):
    first = documents()
    for n, document in enumerate(first):
        document.text += "".join(f". rare{n}x{k}" for k in range(8))
    model = kcm.KeywordClusterMap(min_df=1, half_life=10).fit(first, as_of=day(0))
    model.partial_fit(documents(100, seed=1), as_of=day(gap), force_date=True)
    assert model.summary_["changes"]["rising_keywords"] == []


def test_a_poor_fit_is_measured_as_well_when_most_documents_have_faded():
    def built(**options):
        made = [
            replace(document, date=corpora.day(number))
            for number, document in enumerate(corpora.documents(60))
        ]
        return kcm.KeywordClusterMap((8, 8), **options).fit(made).summary_["quality"]

    fading, lasting = built(half_life=40), built()
    assert fading["poor_fit_below"] == pytest.approx(lasting["poor_fit_below"], abs=0.12)
    assert fading["median_fit"] == pytest.approx(lasting["median_fit"], abs=0.1)


def test_a_phrase_that_has_waited_to_become_a_term_is_not_rising():
    rng = random.Random(0)

    def night(count):
        return [f"{corpora.text_on('space', rng)} hard disk" for _ in range(count)]

    others = [f"{corpora.text_on('cooking', rng)} hard, disk" for _ in range(20)]
    model = kcm.KeywordClusterMap(min_df=210).fit(night(200) + others)
    assert "hard disk" not in model.vocabulary_
    changes = model.partial_fit(night(20)).summary_["changes"]
    assert "hard disk" in model.vocabulary_ and "hard disk" not in changes["rising_keywords"]
