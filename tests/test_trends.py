"""Counts by period and by field."""

import csv
import json
import random
from collections import Counter

import corpora
import pytest
from conftest import python
from corpora import day
from pages import ROOT

import kcm
from kcm.errors import InputError


def night(number, subjects=("travel", "phones")):
    rng = random.Random(number)
    return [
        {
            "id": f"{subject}-{number}-{n}",
            "text": corpora.text_on(subject, rng),
            "date": day(number).isoformat(),
            "source": rng.choice(["AP", "路透", None]),
            "tags": ["a", "b"][:n],
        }
        for subject in subjects
        for n in range(3)
    ]


def totals(rows, column):
    counts = Counter()
    for row in rows:
        counts[row[column]] += row["documents"]
    return counts


@pytest.fixture(scope="module")
def lived():
    """Sixty nights under a short half-life, and all that was sent. Sport comes in the last ten."""
    sent = [record for number in range(10) for record in night(number)]
    model = kcm.KeywordClusterMap(half_life=5, fields=["source", "tags"], n_topics=2).fit(sent)
    for number in range(10, 60):
        batch = night(
            number,
            ("travel", "phones") if number < 20 else ("phones", "sport")[: 1 + (number >= 50)],
        )
        sent += batch
        model.partial_fit(batch).partial_fit(batch)
    return model, sent


def test_counts_outlive_the_documents(lived, tmp_path):
    model, sent = lived
    model.save(tmp_path / "map.kcm")
    assert len(list(model.documents())) < len(sent) / 2
    for each in (model, kcm.load(tmp_path / "map.kcm").refit()):
        assert totals(each.trends("day"), "period") == Counter(r["date"] for r in sent)
        assert totals(each.trends("month", subtopics=True), "period") == Counter(
            r["date"][:7] for r in sent
        )
        assert totals(each.trends("source"), "source") == Counter(r["source"] for r in sent)
        # The last documents of a faded subject have lost its words, and may move.
        by_topic = sorted(totals(each.trends(), "topic").values())
        assert by_topic == pytest.approx([30, 60, 180], abs=3)
        assert all(row["name"] for row in each.trends(subtopics=True) + each.trends())
    assert totals(model.trends("tags"), "tags") == {"a": 180, "b": 90, None: 90}
    rebuilt = kcm.KeywordClusterMap(fields=["source"]).fit(sent[-90:], start_from=model)
    assert totals(rebuilt.trends("day"), "period")["2026-01-01"] == 6


def test_weeks_start_on_monday_and_filters_keep_shares_whole(lived):
    model, _ = lived
    assert list(totals(model.trends(), "period").items())[:2] == [
        ("2025-12-29", 24),
        ("2026-01-05", 42),
    ]
    some = model.trends(since=day(5), until=day(6), where={"tags": "b"})
    assert [(row["period"], row["documents"], row["share"]) for row in some] == [
        ("2026-01-05", 2, 0.5)
    ] * 2
    sport = model.trends()[-1]["topic"]
    assert model.trends(topic=sport) == [row for row in model.trends() if row["topic"] == sport]


def test_only_a_real_rise_is_marked(lived):
    model, _ = lived
    sport = next(model.annotate(night(1, ["sport"])))["topic"]
    for since in (None, day(46)):
        rising = [
            (row["period"], row["topic"]) for row in model.trends(since=since) if row["rising"]
        ]
        assert rising == [("2026-02-16", sport), ("2026-02-23", sport)]


def test_an_undated_document_counts_on_the_day_that_it_first_came(docs):
    model = kcm.KeywordClusterMap(half_life=30).fit(docs, as_of=day(0))
    model.partial_fit([*docs[:5], kcm.Document(docs[5].id, "moon orbit"), ""], as_of=day(3))
    assert totals(model.trends("day"), "period") == {"2026-01-01": 200, "2026-01-04": 1}
    assert totals(model.remove(docs[0].id).trends("day"), "period")["2026-01-01"] == 199
    with pytest.raises(InputError, match=r'no fields, and not .year.*"week"'):
        model.trends("year")


def test_the_command_writes_tables_and_charts(lived, cli, tmp_path):
    with (tmp_path / "map.kcm").open("wb") as stream:
        lived[0].save(stream)
    assert json.loads(cli("trends", "map.kcm", "--json").out) == lived[0].trends()
    assert len(cli("trends", "map.kcm", "--rising").out.splitlines()) == 3
    for by in ("month", "source"):
        cli("trends", "map.kcm", "--by", by, "-o", "t.csv", "--plot", "t.png")
        with open("t.csv", encoding="utf-8-sig") as stream:
            assert sum(int(row["documents"]) for row in csv.DictReader(stream)) == 270
        assert (tmp_path / "t.png").read_bytes().startswith(b"\x89PNG")


def test_a_field_may_be_named_rising(cli, tmp_path):
    sent = [record | {"rising": "no"} for number in range(10) for record in night(number)]
    kcm.KeywordClusterMap(fields=["rising"], n_topics=2).fit(sent).save(tmp_path / "map.kcm")
    assert cli("trends", "map.kcm", "--by", "rising").out.split()[0] == "input_rising"


def test_the_newsroom_example_runs(tmp_path):
    lines = (
        json.dumps(record) + "\n" for number in range(12) for record in night(number, corpora.USUAL)
    )
    (tmp_path / "a.jsonl").write_text("".join(lines))
    result = python(ROOT / "examples/newsroom.py", "a.jsonl", "source", cwd=tmp_path)
    assert "desk" in result.stdout, result.stderr
    assert (tmp_path / "trends.png").exists()
