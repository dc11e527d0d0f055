"""A map's past: every document counts once, and a removed one leaves no name."""

import json
import random
from collections import Counter
from dataclasses import replace

import corpora
import pytest
from corpora import USUAL, day, documents, saved, text_on

import kcm
from kcm import Document

NAMES = ["Zebediah", "Quillfeather", "Zebediah Quillfeather", "欧阳锋"]


def night(number, dated=True):
    made = documents(4, seed=number, date=day(number) if dated else None)
    return [replace(d, fields={"desk": "news", "author": d.id, "tags": ["a", d.id]}) for d in made]


def after_nights(count=20, dated=True, **options):
    model = kcm.KeywordClusterMap((6, 6), half_life=2, **options)
    for number in range(count):
        model.partial_fit(night(number, dated), as_of=day(number))
    return model


def by_day(model):
    counts = Counter()
    for row in model.trends("day"):
        counts[row["period"]] += row["documents"]
    return counts


def traces(model, words=NAMES):
    data = saved(model) + model.to_html().encode() + repr(model.trends("day")).encode()
    keys = model.state_.tokenizer.alphabet.keys(words)
    return [
        word
        for word, key in zip(words, keys, strict=True)
        if key.tobytes() in data or word.encode() in data or json.dumps(word)[1:-1].encode() in data
    ]


def about_the_person(number, count):
    rng = random.Random(number)
    return [
        Document(
            f"case-{number}-{n}",
            f"Zebediah Quillfeather, 欧阳锋，{text_on('sport', rng, 4)}",
            fields={"about": "Quillfeather"},
        )
        for n in range(count)
    ]


@pytest.mark.parametrize("dated", [True, False])
def test_a_replayed_night_counts_once_and_a_late_document_counts(dated, tmp_path):
    after_nights(dated=dated).save(tmp_path / "a.kcm")
    model = kcm.load(tmp_path / "a.kcm")
    late = Document("late", "orbit, moon", date=day(2) if dated else None)
    wanted = by_day(model) + Counter([str(day(2 if dated else 19))])
    model.partial_fit([*night(1, dated)[::-1], *night(2, dated), late], as_of=day(19))
    assert by_day(model) == wanted
    assert model.lookup(night(1)[0].id)
    for number in range(20, 34):
        model.partial_fit(night(number, dated), as_of=day(number))
    model.partial_fit(night(1, dated), as_of=day(33))
    assert by_day(model).total() == 34 * 20 + 1


@pytest.mark.parametrize("first", [0, 4, 15])
@pytest.mark.parametrize("cleaned", [False, True])
def test_a_rebuild_keeps_the_faded_counts_and_doubles_none(first, cleaned):
    earlier = after_nights()
    again = [d for number in range(first, 20) for d in night(number)[cleaned and number < 9 :]]
    strays = [Document("old", "orbit", date="2020-01-01"), Document("late", "moon", date=day(1))]
    strays = strays[: 1 + (first > 1 or not cleaned)]
    model = kcm.KeywordClusterMap(half_life=2).fit(again + strays, start_from=earlier)
    wanted = by_day(earlier) + Counter(str(stray.date) for stray in strays)
    # Nights that had not faded yet, and are not in the new build, are gone.
    assert by_day(model) == wanted - Counter({str(day(n)): 20 for n in range(9, first)})


def test_history_keeps_only_the_values_that_documents_share():
    model = after_nights(fields=["desk", "author", "tags"])
    assert b"space-0-0" not in saved(model)
    for field, value in (("desk", "news"), ("tags", "a")):
        assert sum(row["documents"] for row in model.trends(field) if row[field] == value) == 400
    assert len(model.state_.archive.days) < model.state_.archive.counts.sum() / 2


@pytest.mark.parametrize("revised", [False, True])
def test_a_removed_name_leaves_the_history(revised):
    first = [replace(d, fields={"about": "other"}) for d in documents(20)]
    model = kcm.KeywordClusterMap((6, 6), half_life=2, fields=["about"], n_topics=6)
    model.fit(first + about_the_person(0, 40), as_of=day(0))
    (topic,) = (topic for topic in model.topics_ if "Quillfeather" in topic.name)
    for number in range(1, 16):
        late = about_the_person(number, 1) if number == 6 else []
        model.partial_fit(documents(4, seed=number) + late, as_of=day(number))
    assert "Quillfeather" in model.state_.archive.names[topic.id]
    if revised:
        model.partial_fit(
            [Document("case-6-0", "[deleted]", fields={"about": "Quillfeather"})], as_of=day(15)
        )
    assert traces(model.remove("case-6-0")) == []
    assert by_day(model).total() == 140 + 15 * 20


def test_a_name_that_was_revised_away_leaves_the_anchors_and_the_last_report():
    model = kcm.KeywordClusterMap((8, 8)).fit(documents())
    named = about_the_person(0, 40)
    changes = model.partial_fit(named).summary_["changes"]
    assert "Quillfeather" in changes["new_topics"][0]["name"]
    model.rename(changes["new_topics"][0]["id"], "The Quillfeather affair")
    direct = kcm.KeywordClusterMap().set_params(**model.get_params())._with_state(model.state_)
    assert traces(direct.remove(d.id for d in named)) == []
    model.partial_fit([Document(d.id, "[deleted]") for d in named])
    assert traces(model.remove(d.id for d in named)) == []


def test_a_dropped_word_leaves_the_names_of_faded_topics():
    model = kcm.KeywordClusterMap((6, 6), half_life=2, n_topics=6)
    model.fit(documents(20) + about_the_person(0, 40), as_of=day(0))
    for number in range(1, 14):
        model.partial_fit(documents(4, seed=number), as_of=day(number))
    assert "Quillfeather" in repr(model.trends("day"))
    model.drop_keywords(["quillfeather", "欧阳锋"])
    assert traces(model, ["Quillfeather", "Zebediah Quillfeather"]) == []
    assert "欧阳锋" not in repr(model.trends("day"))


@pytest.mark.parametrize("options", [[], ["--no-index"], ["--half-life", 30]])
def test_a_retry_reports_the_same_changes(cli, tmp_path, options):
    first = corpora.write_jsonl(tmp_path / "a.jsonl", documents())
    batch = corpora.write_jsonl(tmp_path / "b.jsonl", documents(40, ["sport"]))
    cli("build", first, "-o", "a.kcm", "--as-of", day(0), *options)

    def update(file, number):
        return json.loads(cli("update", "a.kcm", file, "--json", "--as-of", day(number)).out)

    once = update(batch, 1)
    assert once["changes"]["new_topics"] and not once["retry"]
    for number in (1, 2):
        again = update(batch, number)
        assert (again["changes"], again["retry"]) == (once["changes"], True)
    other = update(corpora.write_jsonl(tmp_path / "c.jsonl", documents(1, USUAL, seed=5)), 2)
    assert not other["retry"] and not update(batch, 2)["changes"]["new_topics"]
