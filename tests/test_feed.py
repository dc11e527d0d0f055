"""A table that follows `changed_since` always has the map's own answer."""

import json
import random
import sqlite3
from contextlib import closing
from pathlib import Path

import pytest
from conftest import python
from corpora import SUBJECTS, day, documents, text_on, write_jsonl
from test_documents import edit_at_random

import kcm
from kcm.errors import InputError


def by_id(rows):
    return {row["id"]: row for row in rows}


def change_at_random(model, rng, records, night, folder):
    """Returns the model, which may be another object."""
    held = [records[row["id"]] for row in model.documents()]
    action = rng.choice(["update"] * 5 + ["remove", "refit", "rebuild", "reload", "edit", "edit"])
    if action == "update":
        subjects = list(SUBJECTS)[: 2 + night // 6]
        batch = [
            {"id": f"{night}-{n}", "text": text_on(rng.choice(subjects), rng), "desk": "a"}
            for n in range(rng.choice([1, 8, 40]))
        ]
        changes = {"desk": "b"}, {"url": f"https://a.example/{night}"}, {"title": "Moon"}
        batch += [a | b for a, b in zip(rng.sample(held, 3), changes, strict=True)]
        records |= by_id(batch)
        model.partial_fit(batch, as_of=day(night))
    elif action == "remove":
        model.remove(rng.choice(held)["id"])
    elif action == "refit":
        model.refit()
    elif action == "rebuild":
        again = kcm.KeywordClusterMap(**model.get_params())
        return again.fit(held, start_from=model, as_of=day(night))
    elif action == "reload":
        model.set_params(fields=rng.choice([["desk"], []])).save(folder / "a.kcm")
        return kcm.load(folder / "a.kcm").set_params(fields=["desk"])
    else:
        edit_at_random(model, rng, {record["id"]: record["text"] for record in held})
    return model


@pytest.mark.parametrize("half_life", [None, 3])
@pytest.mark.parametrize("seed", range(3))
def test_the_feed_has_every_change_even_after_missed_nights(seed, half_life, tmp_path):
    rng = random.Random(seed)
    records = by_id({"id": d.id, "text": d.text, "desk": "a"} for d in documents(8, seed=seed))
    model = kcm.KeywordClusterMap(half_life=half_life, fields=["desk"])
    model.fit(records.values(), as_of=day(0))
    table, revision = {}, 0
    for night in range(1, 36):
        before = model.revision_, list(model.documents())
        model = change_at_random(model, rng, records, night, tmp_path)
        assert model.revision_ >= before[0] + (list(model.documents()) != before[1])
        if rng.random() < 0.6:
            table |= by_id(model.documents(changed_since=revision))
            revision, held = model.revision_, by_id(model.documents())
            assert {id: table[id] for id in held} == held
            assert not list(model.documents(changed_since=revision))


def test_the_feed_has_nothing_else_and_a_retry_changes_nothing():
    model = kcm.KeywordClusterMap(n_topics=5).fit(documents())
    batch, before = documents(1, seed=1), by_id(model.documents())
    assert model.partial_fit(batch).summary_["map"]["revision"] == model.revision_ == 2
    changed = [row for row in model.documents() if row != before.get(row["id"])]
    assert list(model.documents(changed_since=1)) == changed
    assert 5 <= len(changed) < 60
    assert model.partial_fit(batch).add_words(None).revision_ == 2
    model.rename(3, "Ours")
    assert list(model.documents(changed_since=2)) == list(model.documents(topic=3))
    assert not list(model.documents(topic=2, changed_since=2))


def test_the_summary_counts_the_moves():
    model = kcm.KeywordClusterMap().fit(documents(2))
    before = by_id(model.documents())
    changes = model.partial_fit(documents(40, seed=1)).summary_["changes"]
    after = by_id(model.documents())
    moved = [sum(before[i][key] != after[i][key] for i in before) for key in ("topic", "subtopic")]
    assert [changes["moved_documents"], changes["changed_subtopic"]] == moved
    model.set_params(n_topics=2).refit()
    moved = sum(row["topic"] != after[row["id"]]["topic"] for row in model.documents())
    assert model.summary_["moved_documents"] == moved > 0


@pytest.mark.parametrize("revision", [2, -1, "1", 0.5])
def test_a_revision_that_the_map_never_had_is_refused(revision):
    with pytest.raises(InputError, match=r"revision|changed_since"):
        kcm.KeywordClusterMap().fit(documents(5)).documents(changed_since=revision)


@pytest.mark.parametrize("folder", ["format1", "format2"])
def test_a_released_map_starts_at_revision_1(folder):
    model = kcm.load(Path(__file__).parent / folder / "map.kcm")
    assert list(model.documents(changed_since=0)) == list(model.documents())
    assert (model.revision_, list(model.documents(changed_since=1))) == (1, [])


def test_the_command_and_the_sqlite_example_follow_a_map(cli, tmp_path):
    def synced():
        result = python(Path(__file__).parent.parent / "examples/sqlite_table.py", *paths)
        assert not result.returncode, result.stderr
        with closing(sqlite3.connect(paths[1])) as connection:
            return sorted(connection.execute("select * from documents"))

    paths = tmp_path / "a.kcm", tmp_path / "a.db"
    cli("build", write_jsonl(tmp_path / "a.jsonl", documents(10)), "-o", "a.kcm")
    assert len(synced()) == 50
    cli("update", "a.kcm", write_jsonl(tmp_path / "b.jsonl", documents(10, seed=1)))
    cli("remove", "a.kcm", "space-0-0")
    model = kcm.load("a.kcm")
    assert synced() == sorted(tuple(row.values()) for row in model.documents())
    result = cli("documents", "a.kcm", "--changed-since", 1, "--json")
    assert json.loads(result.out) == list(model.documents(changed_since=1))
    assert "--changed-since 3" in result.err
    assert "at revision 3" in cli("documents", "a.kcm", "--changed-since", 4, code=1).err
