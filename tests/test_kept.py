"""However a map was fed, it is as good as a new one, and its ids keep their meaning."""

import random
from collections import Counter, defaultdict

import corpora
import numpy as np
import pytest
from corpora import SUBJECTS, day, documents, subject_of, topics_of

import kcm
from kcm import Document

ALL = tuple(SUBJECTS)


def subjects_by_topic(model):
    found = defaultdict(Counter)
    for row in model.documents():
        found[row["topic"]][subject_of(row["id"])] += 1
    return found


def assert_each_subject_has_a_topic(model, subjects=ALL):
    found = subjects_by_topic(model).values()
    assert sum(max(each.values()) for each in found) >= 0.97 * sum(each.total() for each in found)
    assert len(subjects) <= len(found) <= len(subjects) * 4 / 3


@pytest.mark.parametrize("half_life", [None, 10])
@pytest.mark.parametrize(("first", "nightly"), [(3, 25), (12, 600), (60, 90)])
def test_a_small_start_leaves_no_trace(first, nightly, half_life):
    made = documents(100, ALL)
    model = kcm.KeywordClusterMap(half_life=half_life).fit(made[:first], as_of=day(0))
    for night, start in enumerate(range(first, len(made), nightly), 1):
        model.partial_fit(made[start : start + nightly], as_of=day(night))
        if start + nightly >= 200:
            assert_each_subject_has_a_topic(model)


@pytest.mark.parametrize("rebuild", [False, True])
def test_training_again_mends_a_coarse_map_and_keeps_its_ids_and_names(rebuild):
    made = documents(60, ALL)
    coarse = kcm.KeywordClusterMap(n_topics=2).fit(made).rename(0, "Ours")
    before = subjects_by_topic(coarse)
    if rebuild:
        model = kcm.KeywordClusterMap().fit(made, start_from=coarse)
    else:
        model = coarse.set_params(n_topics=None).refit()
    assert_each_subject_has_a_topic(model)
    assert model.topics_[0].name == "Ours"
    for topic, subjects in subjects_by_topic(model).items():
        assert topic not in before or subjects.most_common(1)[0][0] in before[topic]


@pytest.mark.parametrize("count", [3, 6, 9])
def test_a_given_count_holds_as_the_map_grows(count):
    made = documents(100, ALL)
    model = kcm.KeywordClusterMap(n_topics=count).fit(made[:60])
    for start in range(60, len(made), 60):
        assert len(model.partial_fit(made[start : start + 60]).topics_) == count
    assert len(model.refit().topics_) == count


@pytest.mark.parametrize("random_state", range(3))
def test_a_merge_a_split_and_a_seed_last_as_the_map_grows(random_state):
    seeds = {"Food": ["recipe", "oven"]}
    model = kcm.KeywordClusterMap(seed_topics=seeds, random_state=random_state).fit(
        documents(30, ALL)
    )

    def topics_on(subject):
        return set(topics_of(model, documents(30, [subject], seed=99)).tolist())

    merged = model.merge(topics_on("travel") | topics_on("sport"))
    parts = model.split(*topics_on("space"))
    for night in range(1, 9):
        model.partial_fit(documents(20, ALL, seed=night))
        assert topics_on("travel") == topics_on("sport") == {merged}
        assert topics_on("space") == set(parts)
        assert [t.name for t in model.topics_ if t.id in topics_on("cooking")] == ["Food"]


@pytest.mark.parametrize("n_topics", [None, 3])
def test_an_id_and_its_successor_stay_with_one_subject(n_topics):
    model = kcm.KeywordClusterMap(half_life=3, n_topics=n_topics)
    model.fit(documents(30, ALL[:3]), as_of=day(0))
    meanings = {}
    for night in range(1, 50):
        batch = documents(8, np.roll(ALL, -(night // 10))[:3].tolist(), seed=night)
        model.partial_fit(batch, as_of=day(night))
        for topic, subjects in subjects_by_topic(model).items():
            meanings.setdefault(topic, subjects.most_common(1)[0][0])
        if night % 10 > 4:
            given = topics_of(model, batch).tolist()
            assert [meanings[topic] for topic in given] == list(map(subject_of, batch))
    for topic, subject in meanings.items():
        assert meanings.get(model.current_topic(topic), subject) == subject


def test_small_subjects_beside_a_large_one_get_a_topic_each():
    made = documents(950, ["sport"]) + documents(30, ["travel", "phones", "health", "space"])
    found = subjects_by_topic(kcm.KeywordClusterMap().fit(made))
    assert all(len(subjects) == 1 for subjects in found.values())


def test_a_map_without_an_index_says_when_to_rebuild():
    model = kcm.KeywordClusterMap(index=False).fit(documents(20))
    assert model.partial_fit(documents(2, seed=1)).summary_["changes"]["advice"] is None
    assert "--from" in model.partial_fit(documents(20, seed=2)).summary_["changes"]["advice"]


def test_a_word_by_word_drift_never_retires_an_id_into_the_same_name():
    words = corpora.words_of("space") + corpora.words_of("cooking")
    rng = random.Random(0)

    def batch(night):
        live = words[night // 2 :][:16]
        drifting = [Document(f"x-{night}-{n}", ", ".join(rng.sample(live, 9))) for n in range(10)]
        return drifting + documents(10, ["travel", "health"], seed=night)

    model = kcm.KeywordClusterMap(half_life=3).fit(batch(0), as_of=day(0))
    first = topics_of(model, batch(0)[:1])[0]
    for night in range(1, 60):
        changes = model.partial_fit(batch(night), as_of=day(night)).summary_["changes"]
        new, retired = (
            {frozenset(topic["name"].split(" · ")) for topic in changes[kind]}
            for kind in ("new_topics", "retired_topics")
        )
        assert not new & retired
    assert topics_of(model, batch(60)[:1])[0] != first
