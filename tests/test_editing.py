"""Edits, seed topics, and the annotations that go with them."""

import json
import random
from copy import copy

import corpora
import numpy as np
import pandas as pd
import polars as pl
import pytest
from corpora import day, documents, saved, subject_of, topics_of
from scipy.optimize import nnls

import kcm
from kcm.cli import run
from kcm.errors import InputError
from kcm.kernels import core


def topic_on(model, subject):
    (topic,) = set(topics_of(model, documents(8, [subject], seed=77)).tolist())
    return topic


def names(model):
    return {topic.id: topic.name for topic in model.topics_}


def reloaded(model, folder):
    model.save(folder / "again.kcm")
    return kcm.load(folder / "again.kcm")


def later_forms(model, docs, folder):
    """The map as it is, and after each kind of run in turn."""
    yield model
    yield (model := reloaded(model, folder))
    yield model.partial_fit(documents(10, seed=5))
    if model.state_.documents.index:
        yield model.refit((9, 9))
    yield kcm.KeywordClusterMap(index=model.index).fit(docs, start_from=model)


@pytest.mark.parametrize("index", [True, False])
def test_edits_last(docs, index, tmp_path):
    model = kcm.KeywordClusterMap((8, 8), n_topics=5, index=index).fit(docs)
    space, travel, health = (topic_on(model, subject) for subject in ("space", "travel", "health"))
    survivor = model.rename(space, "Far <away>").rename(health, "医疗").merge([space, travel])
    model.drop_keywords(["Rockets", "醫院"]).add_words(["量子药丸"])
    for each in later_forms(model, docs, tmp_path):
        assert [each.current_topic(id) for id in (space, travel)] == [survivor] * 2
        assert topic_on(each, "space") == topic_on(each, "travel") == survivor
        assert (len(names(each)), names(each)[survivor], names(each)[health]) == (
            4,
            "Far <away>",
            "医疗",
        )
        rows = list(each.annotate(["rocket rockets moon orbit", "医院的量子药丸和医生"]))
        assert [row["topic_name"] for row in rows] == ["Far <away>", "医疗"]
        assert [set(row["keywords"]) for row in rows] == [{"moon orbit"}, {"量子药丸", "医生"}]
        assert not {"rocket", "医院"} & set(each.vocabulary_)
        assert sum(s.general for s in each.subtopics_) == 4


def test_a_small_topic_keeps_drawing_its_documents_after_a_merge():
    made = documents(150, ["travel", "phones"]) + documents(15, ["health"])
    model = kcm.KeywordClusterMap(n_topics=3).fit(made)
    travel, health, general = topic_on(model, "travel"), topic_on(model, "health"), model.subtopics_
    assert model.merge([health, travel]) == travel == topic_on(model.refit(), "health")
    assert model.merge([health, travel]) == travel
    assert len(list(model.documents(topic=health))) == 165
    assert all(model.current_topic(each.id) for each in general if each.general)
    assert model.split(travel) == [travel, health]
    assert (topic_on(model, "health"), model.current_topic(health)) == (health, health)


@pytest.mark.parametrize("index", [True, False])
def test_a_split_parts_the_subjects_and_lasts(index, tmp_path):
    made = documents(70, ["travel"]) + documents(35, ["sport"])
    model = kcm.KeywordClusterMap(n_topics=1, index=index).fit(made)
    assert model.rename(0, "Leisure").split(0) == [0, 1]
    for each in later_forms(model, made, tmp_path):
        assert (topic_on(each, "travel"), topic_on(each, "sport")) == (0, 1)
        assert names(each)[0] == "Leisure" != names(each)[1]


def test_stories_are_named_and_merged():
    rng = random.Random(0)

    def posts(count, words=""):
        return [
            f"{words}moon, " + ", ".join(f"w{rng.randrange(400)}x" for _ in range(8))
            for _ in range(count)
        ]

    stories = "zeppelin, hangar, helium, mooring, ", "glacier, tundra, sledge, walrus, "
    model = kcm.KeywordClusterMap(n_topics=1).fit(
        posts(400) + posts(8, stories[0]) + posts(6, stories[1])
    )
    ids = [next(model.annotate(posts(1, words)))["subtopic"] for words in stories]
    assert model.rename(ids[1], "Cold").merge(ids) == ids[0] == model.current_topic(ids[1])
    for each in (model, copy(model).refit()):
        assert {next(each.annotate(posts(1, words)))["subtopic"] for words in stories} == {ids[0]}
        assert [(s.name, s.size) for s in each.subtopics_ if s.id in ids] == [("Cold", 14)]


def test_a_dropped_phrase_leaves_its_words_elsewhere():
    made = [f"{d.text} Solar wind, too." for d in documents(30, ["space"])]
    made += [f"{d.text}硅谷动力。" for d in documents(30, ["phones"])]
    model = kcm.KeywordClusterMap().fit(made).drop_keywords(["solar winds", "硅谷动力"])
    assert model.tokenize("solar wind and solar comet, 硅谷动力和硅谷") == [
        "solar",
        "comet",
        "硅谷",
    ]
    assert not {"solar wind", "硅谷动力"} & {
        word.lower() for word in model.partial_fit(made[:9]).vocabulary_
    }
    assert "wind" in model.add_words(["solar winds"]).tokenize("solar wind")


@pytest.mark.parametrize(
    ("edit", "message"),
    [
        (lambda m: m.rename(99, "x"), "no topic 99"),
        (lambda m: m.rename("0", "x"), "whole number"),
        (lambda m: m.rename(0, " "), "1 to 200"),
        (lambda m: m.merge([0, 99]), "no topic 99"),
        (lambda m: m.merge([0]), "two or more"),
        (lambda m: m.merge([]), "two or more"),
        (lambda m: m.merge([0, 100_000]), "two or more"),
        (lambda m: m.split(-1), "no topic"),
        (lambda m: m.split(100_000), "subtopic"),
        (lambda m: m.split(0, 60), "too few neurons"),
        (lambda m: m.drop_keywords([3]), "strings"),
        (lambda m: m.drop_keywords(m.vocabulary_), "no keyword would be left"),
    ],
)
def test_a_wrong_edit_changes_nothing(model, edit, message):
    own = copy(model)
    with pytest.raises(InputError, match=message):
        edit(own)
    assert saved(own) == saved(model)


def test_the_commands_edit_and_the_name_shows_everywhere(cli, map_file, tmp_path):
    before = map_file.read_bytes()
    assert "no topic 9" in cli("edit", map_file, "merge", 0, 9, code=1).err
    assert map_file.read_bytes() == before
    (merged,) = json.loads(cli("edit", map_file, "merge", 0, 1, "--json").out)["topics"]
    cli("edit", map_file, "rename", 1, "=Front page")
    cli("edit", map_file, "drop-keywords", "orbit")
    cli("edit", map_file, "add-words", "量子药丸")
    assert len(cli("edit", map_file, "split", 2).out.splitlines()) == 2
    corpora.write_jsonl(tmp_path / "new.jsonl", documents(5, seed=3))
    cli("view", map_file, "-o", "map.html")
    for arguments in (
        ["show"],
        ["show", "--tree"],
        ["show", "--topic", 0],
        ["documents"],
        ["trends"],
        ["annotate", "new.jsonl"],
    ):
        assert "=Front page" in cli(arguments[0], map_file, *arguments[1:]).out
    assert "=Front page" in (tmp_path / "map.html").read_text("utf-8")
    assert "'=Front page" in cli("annotate", map_file, "new.jsonl", "--output-format", "csv").out
    assert "Front" not in cli("edit", map_file, "rename", merged["id"], "").out


@pytest.mark.parametrize("n_topics", [None, 5])
def test_seeds_draw_documents_that_lack_their_words(docs, n_topics, caplog, tmp_path):
    seeds = {"Away": ["导游", "機票"], "Sky": "telescopes", "Games": ["联赛", "球队"]}
    model = kcm.KeywordClusterMap(seed_topics=seeds, n_topics=n_topics).fit(docs)
    assert model.summary_["unmatched_seeds"] == ["Games"]
    assert "'Games' matches no" in caplog.text
    assert len(model.topics_) == 5
    for each in later_forms(model, docs, tmp_path):
        said = {
            (subject_of(d), row["topic_name"])
            for d, row in zip(docs, each.annotate(docs), strict=True)
        }
        assert {pair for pair in said if pair[1] in seeds or pair[0] in ("travel", "space")} == {
            ("travel", "Away"),
            ("space", "Sky"),
        }
    model.partial_fit(documents(40, ["sport"]), as_of=day(400))
    assert (names(model)[topic_on(model, "sport")], model.summary_["unmatched_seeds"]) == (
        "Games",
        [],
    )


@pytest.mark.parametrize(
    "text",
    [
        '{"Away": ["导游", "机票"], "Deep sky": ["telescope"]}',
        "# ours\nAway：导游，机票\n\nDeep sky: telescope\n",
        "\ufeffname,words\r\nAway,导游,机票\r\nDeep sky,telescope,\r\n,,\r\n",
        "Away\t导游\nAway\t机票\nDeep sky\ttelescope",
    ],
)
def test_seeds_from_a_file(cli, docs, tmp_path, text):
    (tmp_path / "seeds").write_text(text, "utf-8")
    cli(
        "build",
        corpora.write_jsonl(tmp_path / "d.jsonl", docs),
        "-o",
        "m.kcm",
        "--seed-topics",
        "seeds",
    )
    assert kcm.load("m.kcm").seed_topics == {"Away": ["导游", "机票"], "Deep sky": ["telescope"]}


@pytest.mark.parametrize(
    "seeds", [["a"], {"a": []}, {"": ["moon"]}, {"a": [1]}, dict.fromkeys("abc", "moon")]
)
def test_bad_seeds_are_refused(seeds):
    with pytest.raises(InputError):
        kcm.KeywordClusterMap(seed_topics=seeds, n_topics=2).fit(["moon"])


def test_least_squares_match_scipy():
    rng = np.random.default_rng(0)
    parts, rows = rng.random((7, 40)) ** 4, rng.random((20, 40)) ** 4
    parts /= np.linalg.norm(parts, axis=1, keepdims=True)
    found = core.non_negative_least_squares(
        np.float32(parts @ parts.T), np.float32(rows @ parts.T), 300
    )
    np.testing.assert_allclose(found, [nnls(parts.T, row)[0] for row in rows], atol=1e-4)


def test_a_document_has_several_topics_or_fits_nothing(model):
    rng = random.Random(1)
    texts = [
        corpora.text_on("space", rng, 40) + corpora.text_on("travel", rng, 12),
        corpora.text_on("health", rng),
    ]
    both, one, stranger, blank = model.annotate([*texts, corpora.text_on("sport", rng), ""])
    assert [topic for topic, _ in both["topics"]] == [
        topic_on(model, "space"),
        topic_on(model, "travel"),
    ]
    assert sum(share for _, share in both["topics"]) == pytest.approx(1, abs=0.002)
    assert one["topics"] == [(one["topic"], 1)]
    assert [row["outlier"] for row in (one, stranger, blank)] == [False, True, True]
    assert (blank["topics"], blank["topic_name"], blank["keyword_scores"]) == ([], None, [])
    assert one["keyword_scores"] == sorted(one["keyword_scores"], reverse=True)
    assert len(one["keyword_scores"]) == len(one["keywords"])


def test_coherence_is_the_mean_npmi_of_the_first_keywords(model, docs):
    X, terms = model.vectorize(docs).toarray(), model.vocabulary_
    for topic in model.topics_:
        held = X[:, [terms.index(word) for word, _ in topic.keywords[:10]]]
        joint, alone = held.T @ held / len(X), held.mean(axis=0)
        npmi = np.log(joint / np.outer(alone, alone)) / -np.log(joint)
        assert topic.coherence == pytest.approx(npmi[np.triu_indices(10, 1)].mean(), abs=0.02)


@pytest.mark.parametrize("frame", [pd.DataFrame, pl.DataFrame])
def test_results_drop_into_data_frames(model, docs, frame):
    for result, column in (
        (model.annotate(["", *docs]), "topics"),
        (model.documents(), "topic_name"),
        (model.trends(), "share"),
        (model.topics_, "coherence"),
        (model.subtopics_, "name"),
        (model.search("orbit"), "id"),
        (model.related("orbit"), "keyword"),
    ):
        assert len(frame(result)[column]) > 1


def test_a_dropped_word_finds_nothing():
    model = kcm.KeywordClusterMap().fit(corpora.documents())
    assert model.search("orbit")
    assert model.drop_keywords("orbit").search("orbit") == []


def test_show_leads_with_the_name_that_other_commands_give(tmp_path, capsys):
    model = kcm.KeywordClusterMap(n_topics=5).fit(corpora.documents(10))
    model.partial_fit(corpora.documents(40, seed=1)).save(tmp_path / "a.kcm")
    assert any(t.name != " · ".join(k for k, _ in t.keywords[:3]) for t in model.topics_)
    assert run(["show", str(tmp_path / "a.kcm")]) == 0
    shown = capsys.readouterr().out
    assert all(f"  {topic.name.replace(' · ', ', ')}, " in shown for topic in model.topics_)
