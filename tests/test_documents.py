"""The document table: no document is lost, and any can be forgotten."""

import json
import os
import random
from contextlib import suppress
from pathlib import Path

import corpora
import numpy as np
import pytest
from conftest import need, posix_only
from corpora import USUAL, day, documents, saved, subject_of, text_on, topics_of

import kcm
from kcm import Document
from kcm.documents.segments import pack_segments, tidy
from kcm.errors import InputError
from kcm.kernels.keys import NO_KEYS, KeySet
from kcm.kernels.rows import Rows
from kcm.text.tokens import Words

RECORDED = Path(__file__).parent / "format1"
A, B = "nebula, comet, crater, zeppelin", "basil, honey, oven, marzipan"


def built(made=None, **options):
    model = kcm.KeywordClusterMap((8, 8), n_topics=5, **options)
    return model.fit(documents() if made is None else made, as_of=day(0))


def found(model, query, **filters):
    return {identifier for identifier, _ in model.search(query, None, True, **filters)}


def ids(model, **filters):
    return [row["id"] for row in model.documents(**filters)]


@pytest.mark.parametrize("batches", [[[A], [B], [A]], [[A], [B, A]], [[B, A]], [[A, B, A]]])
def test_the_last_version_wins(batches):
    model = built()
    for texts in batches:
        model.partial_fit([Document("p", text) for text in texts])
    assert (found(model, "zeppelin"), found(model, "marzipan")) == ({"p"}, set())
    assert len(ids(model)) == model.hits_.sum() == model.state_.vocabulary.documents == 201


def test_many_edits_of_one_text_in_a_batch_are_still_versions(docs):
    versions = [Document("p", f"{docs[0].text} update{n}x") for n in range(9)]
    model = built().partial_fit(versions)
    assert found(model, "update8x") == {"p"}
    assert len(ids(model)) == 201
    assert model.summary_["counts"]["revisions"] == 8


def test_a_moved_page_and_a_later_copy_are_indexed_and_count_once():
    model = built(fields=["url"]).partial_fit([Document("p", A, url="https://a.example/old")])
    model.partial_fit([Document("p", A, url="https://a.example/new", date="2026-01-05")])
    model.partial_fit([Document(None, A, url="https://b.example/copy")])
    assert model.summary_["counts"]["duplicates"] == 1
    assert found(model, "zeppelin") == {"p", "https://b.example/copy"}
    (row,) = model.lookup("p")
    assert (row["url"], row["date"]) == ("https://a.example/new", "2026-01-05")
    assert model.state_.vocabulary.documents == 201
    assert model.remove("p").summary_["copies"] == ["https://b.example/copy"]
    assert model.state_.vocabulary.documents == 201  # the copy has taken over


ROLES = ["nurse", "welder", "accountant", "chef", "pilot"]


@pytest.mark.parametrize("in_title", [True, False])
def test_templated_documents_are_told_apart(in_title):
    template = " ".join(f"clause{n}x{'.' * (n % 9 == 8)}" for n in range(90))
    adverts = [
        Document(
            f"{role}-{n}",
            f"Springfield needs a {role * (not in_title)}. {template} ref{n}x",
            role * in_title,
        )
        for n, role in enumerate(ROLES * 200)
    ]
    model = kcm.KeywordClusterMap().fit(adverts)
    assert model.summary_["counts"]["duplicates"] < 200
    for role in ROLES:
        assert found(model, role) == {d.id for d in adverts if subject_of(d) == role}
        assert {subject_of(identifier) for identifier, _ in model.search(role, 200)} == {role}
    for row in model.annotate(adverts[:20]):
        assert any(subject_of(row["id"]) in keyword for keyword in row["keywords"])
    assert corpora.purity(model.labels_, list(map(subject_of, adverts))) > 0.95


def test_a_sentence_that_a_few_documents_share_is_found_and_gives_keywords():
    made = documents(120)
    for document in made[:5]:
        document.text += "\nVolcanic ash grounded zeppelins near Reykjavik."
    for document in made[::2]:
        document.text += "\nCopyright Example Media Group, copying forbidden."
    model = built(made)
    assert not {"Reykjavik", "Copyright"} & set(model.vocabulary_)
    assert found(model, "reykjavik zeppelins") == {d.id for d in made[:5]}
    assert {identifier for identifier, _ in model.search("Reykjavik", 5)} == found(model, "ash")
    assert len(found(model, "copyright")) == 300
    for row in model.annotate(made[:5]):
        assert any("Reykjavik" in keyword or "ash" in keyword for keyword in row["keywords"])
        assert not any("Copyright" in keyword for keyword in row["keywords"])


@pytest.mark.parametrize("index", [True, False])
@pytest.mark.parametrize(
    ("date", "as_of", "cause"),
    [
        (None, "2962-01-02", "far past today"),
        (None, None, "no date"),
        ("2962-01-01", None, "future"),
    ],
)
def test_no_date_wipes_a_map(index, date, as_of, cause):
    model = kcm.KeywordClusterMap(half_life=30, index=index).fit(documents(date="2020-01-01"))
    before, batch = saved(model), [Document("q", A, date=date)]
    with pytest.raises(InputError, match=f"{cause}.*--force-date"):
        model.partial_fit(batch, as_of=as_of)
    assert saved(model) == before
    assert model.partial_fit(batch, as_of="2020-01-02").hits_.sum() > 195


def test_a_build_refuses_a_date_that_fades_its_documents():
    for as_of in ("2962-01-01", "2021-01-01"):
        with pytest.raises(InputError, match="--force-date"):
            kcm.KeywordClusterMap(half_life=30).fit(documents(date="2020-01-01"), as_of=as_of)


def test_a_wrong_date_can_be_put_right():
    model = kcm.KeywordClusterMap(half_life=30).fit(documents(date="2020-01-01"))
    model.partial_fit(documents(1, seed=1), as_of="2020-05-10", force_date=True)
    assert model.hits_.sum() < 20
    again = kcm.KeywordClusterMap(half_life=30).fit(
        documents(date="2020-01-01"), as_of="2020-04-01"
    )
    assert again.refit(as_of="2020-01-01").hits_.sum() == pytest.approx(200)
    model.partial_fit([], as_of="2020-01-01", force_date=True)
    assert model.summary_["map"]["as_of"] == "2020-01-01"
    assert model.hits_.sum() == pytest.approx(205)
    assert_sums_are_the_documents(model)


def test_a_format_1_map_dated_in_the_future_is_put_right_by_the_next_run():
    model = kcm.load(RECORDED / "misdated.kcm").partial_fit(documents(2, seed=1), as_of=day(0))
    assert model.summary_["map"]["as_of"] == "2026-01-01"
    assert model.hits_.sum() == pytest.approx(50)


@pytest.mark.parametrize("index", [True, False])
@pytest.mark.parametrize("date", [None, "2026-01-01"])
def test_pages_that_are_sent_every_night_stay(index, date):
    made = documents(10, date=date)
    model = built(made, half_life=2, index=index)
    for night in range(1, 15):
        summary = model.partial_fit(made, as_of=day(night)).summary_
        assert summary["counts"]["repeats"] == summary["map"]["documents"] == 50
        assert summary["map"]["indexed"] == (50 if index else None)


@pytest.mark.parametrize("identifier", ["4.75E+15", "N/A", "0"])
def test_an_id_of_many_texts_identifies_nothing(identifier):
    def batch(each, seed):
        return [Document(identifier, d.text) for d in documents(each, seed=seed)]

    model = built(batch(20, 0)).partial_fit(batch(4, 1)).partial_fit(batch(1, 2)[:1])
    model.partial_fit(batch(1, 3)[:1])
    assert len(set(ids(model))) == 122
    assert model.partial_fit(batch(4, 1)).summary_["counts"]["repeats"] == 20
    with_urls = [
        Document(identifier, text, url=f"https://a.example/{n}") for n, text in enumerate([A, B])
    ]
    assert found(model.partial_fit(with_urls), "marzipan") == {"https://a.example/1"}


def test_an_id_that_kcm_prints_is_one_that_lookup_knows(cli, tmp_path):
    def rows(text):
        return list(map(json.loads, text.splitlines()))

    for night in range(3):
        texts = [f"night{night}x{n}, {d.text}" for n, d in enumerate(documents(6, seed=night))]
        lines = (json.dumps({"text": text}) + "\n" for text in [*texts, texts[0]])
        (tmp_path / "today.jsonl").write_text("".join(lines))
        if night:
            early = rows(cli("annotate", "a.kcm", "today.jsonl").out)
            cli("update", "a.kcm", "today.jsonl", "--annotate", "rows.jsonl")
        else:
            cli("build", "today.jsonl", "-o", "a.kcm", "--annotate", "rows.jsonl")
        same_pass = rows((tmp_path / "rows.jsonl").read_text("utf-8"))
        assert same_pass == rows(cli("annotate", "a.kcm", "today.jsonl").out)
        assert not night or [row["id"] for row in early] == [row["id"] for row in same_pass]
        shown = kcm.load("a.kcm").lookup([row["id"] for row in same_pass])
        assert [row["title"].split(",")[0] for row in shown] == [
            t.split(",")[0] for t in [*texts, texts[0]]
        ]
    assert len(ids(kcm.load("a.kcm"))) == 93


def test_texts_without_ids_differ_by_their_dates_and_fields():
    model = built(fields=["url"])
    for date in ("2026-01-02", "2026-01-03", "2026-01-03"):
        model.partial_fit([Document(None, A, date=date), Document(None, A, date=date)])
    assert len(found(model, "zeppelin")) == 4


@pytest.mark.parametrize("index", [True, False])
@pytest.mark.parametrize("edit", ["Views: {night}{n}", "stamp{night}x{n}"])
def test_pages_resent_with_small_edits_change_nothing_much(docs, index, edit):
    model = built(docs, index=index)
    size, topics, terms = len(saved(model)), topics_of(model, docs), len(model.vocabulary_)
    for night in range(12):
        batch = [Document(d.id, d.text + edit.format(night=night, n=n)) for n, d in enumerate(docs)]
        assert model.partial_fit(batch).summary_["changes"]["new_topics"] == []
    assert len(saved(model)) < 1.1 * size
    assert len(model.vocabulary_) <= terms + 5
    assert model.hits_.sum() == 200
    np.testing.assert_array_equal(topics_of(model, docs), topics)


def test_search_finds_a_word_however_little_it_weighs():
    rng = random.Random(0)
    made = documents(40)
    for n, document in enumerate(made):
        document.text += " ".join(f"w{rng.randrange(3000)}x, " * 3 for _ in range(150))
        document.text += ", Okonkwo" * (n < 80) + ", hapax" * (n == 7)
    model, holders = built(made), {d.id for d in made[:80]}
    assert found(model, "okonkwo") == {i for i, _ in model.search("Okonkwo", 80)} == holders
    assert found(model, "the HAPAX of Okonkwo") == {made[7].id} == {model.search("hapax")[0][0]}
    assert found(model, "okonkwo xylophone") == set()
    with pytest.raises(InputError, match="no word to search for"):
        found(model, "the 1999")


def test_filters(cli):
    records = [
        {
            "id": d.id,
            "text": d.text,
            "date": str(day(n % 10)) if n else None,
            "Source": ["AP", "路透"][n % 2],
            "tags": ["a", "b"][: n % 3],
            "n": n % 4,
        }
        for n, d in enumerate(documents())
    ]
    model = kcm.KeywordClusterMap(fields=["source", "tags", "n"]).fit(records)

    def wanted(test):
        return [r["id"] for r in records if test(r)]

    assert ids(model, where={"source": "ap", "n": [0, "3"]}) == wanted(lambda r: r["n"] == 0)
    assert ids(model, where={"tags": "b"}) == wanted(lambda r: "b" in r["tags"])
    assert ids(model, since=day(2), until=str(day(3))) == wanted(
        lambda r: (r["date"] or " ")[-1] in "34"
    )
    assert len(ids(model, until=day(99))) == 199
    topic = model.topics_[0]
    assert len(ids(model, topic=topic.id)) == topic.size
    assert found(model, "moon", where={"source": "路透"}) == set(
        wanted(lambda r: r["n"] % 2 and "moon" in r["text"])
    )
    row = next(model.documents(where={"n": 2}))
    assert (
        row.items()
        >= {
            "id": records[2]["id"],
            "date": "2026-01-03",
            "source": "AP",
            "tags": ["a", "b"],
            "n": 2,
        }.items()
    )
    assert records[2]["text"].startswith(row["title"].rstrip("…"))
    for filters in ({"topic": 99}, {"where": {"lang": "zh"}}, {"since": "soon"}):
        with pytest.raises(InputError):
            model.documents(**filters)
    with pytest.raises(InputError, match="no field named 'lang'"):
        kcm.KeywordClusterMap(fields=["lang"]).fit(records)

    model.save("a.kcm")
    listed = cli("documents", "a.kcm", "--where", "n=1", "--where", "n=2", "--since", day(5)).out
    assert list(map(json.loads, listed.splitlines())) == list(
        model.documents(since=day(5), where={"n": [1, 2]})
    )
    shown = json.loads(
        cli("search", "a.kcm", "moon", "--exact", "-n", "all", "--where", "source=AP", "--json").out
    )
    assert {row["id"] for row in shown} == found(model, "moon", where={"source": "AP"})


@pytest.mark.parametrize("options", [{}, {"half_life": 9}, {"algorithm": "online", "epochs": 3}])
def test_removal_leaves_no_trace_of_a_name(options):
    rng = random.Random(1)
    named = [
        Document(
            f"case-{n}",
            f"Zebediah Quillfeather, 欧阳锋，{text_on('space', rng)}",
            "On Quillfeather",
            url=f"https://a.example/quillfeather{n}",
        )
        for n in range(24)
    ]
    model = built(documents() + named[:2], fields=["title"], **options)
    for night in range(2, 24, 11):
        model.partial_fit(named[night : night + 11], as_of=day(night))
    assert {"Zebediah Quillfeather", "欧阳锋"} <= set(model.vocabulary_)
    with pytest.raises(InputError, match="'nobody'"):
        model.remove([named[0].id, "nobody"])
    assert len(found(model, "quillfeather")) == 24
    model.remove(d.id for d in named)
    data = saved(model) + model.to_html().encode()
    names = ["zebediah", "quillfeather", "欧阳锋", "Zebediah Quillfeather", "case-"]
    keys = model.state_.tokenizer.alphabet.keys(names)
    assert not any(name.encode() in data.lower() for name in names)
    assert not any(key.tobytes() in data for key in keys)
    assert len(ids(model)) == 200
    assert all(topic.keywords for topic in model.topics_)
    with pytest.raises(InputError, match="delete its file"):
        model.remove(ids(model))


def test_remove_and_refit_as_commands(cli, map_file, docs, model):
    cli("remove", map_file, *(d.id for d in docs if subject_of(d) == "space"))
    assert len(kcm.load(map_file).topics_) == 4
    cli("refit", map_file, "--shape", "6x9")
    loaded, rest = kcm.load(map_file), [d for d in docs if subject_of(d) != "space"]
    assert loaded.shape_ == loaded.shape == (6, 9)
    assert (topics_of(loaded, rest) == topics_of(model, rest)).mean() > 0.97
    assert [row["neuron"] for row in loaded.lookup(d.id for d in rest)] == loaded.predict(
        rest
    ).tolist()
    assert "orbit" not in loaded.vocabulary_
    assert_sums_are_the_documents(loaded)


@pytest.mark.parametrize("count", [12, 200])
@pytest.mark.parametrize("late", [True, False])
def test_a_map_without_an_index_keeps_no_word_of_one_document(docs, count, late, tmp_path):
    made = [*docs[:count], Document("p", f"Quillfeather, {docs[0].text[:20]}")]
    model = kcm.KeywordClusterMap(index=late, min_df=1).fit(made)
    for night in range(3):
        model.partial_fit(
            [Document("p", f"Quillfeather, {text_on('space', random.Random(night))}")]
        )
    model.set_params(index=False).save(tmp_path / "a.kcm")
    data = (tmp_path / "a.kcm").read_bytes() + model.to_html().encode()
    assert b"Quillfeather" not in data
    assert model.state_.tokenizer.alphabet.keys(["Quillfeather"]).tobytes() not in data
    assert (
        kcm.load(tmp_path / "a.kcm").partial_fit(made[:count]).summary_["counts"]["repeats"]
        == count
    )


@posix_only
def test_replacing_a_file_keeps_its_owner_and_mode(map_file):
    need(os.geteuid() == 0, "only root can give a file away")
    os.chown(map_file, 1234, 5678)
    map_file.chmod(0o440)
    kcm.load(map_file).save(map_file)
    status = map_file.stat()
    assert (status.st_uid, status.st_gid, status.st_mode & 0o777) == (1234, 5678, 0o440)


def assert_sums_are_the_documents(model, texts=None):
    """Against the texts themselves if they are given, and else against the table's words."""
    state = model.state_
    table, index = state.documents, state.index
    if texts is None:
        parts = index.counts(np.arange(table.size), state.vocabulary.known, boilerplate=False)
        X = Rows.stack([counts.binary() for _, counts in parts]).to_dense()
    else:
        X = model.vectorize([texts[identifier] for identifier in index.ids.get()]).toarray()
    weights = table.weights * (table.trained & (index.neurons >= 0))
    members = (
        (index.summed_on == np.arange(state.grid.size)[:, None]) * weights * index.inverse_norms
    )
    np.testing.assert_allclose(state.sums.totals.to_dense().T, members @ X, atol=2e-4)
    used = (members @ X).any(axis=1)  # a neuron loses its mass with its last term
    np.testing.assert_allclose(state.sums.masses[used], members.sum(axis=1)[used], atol=2e-4)
    np.testing.assert_allclose(state.vocabulary.terms.frequencies, weights @ X, atol=1e-3)
    hits = (index.neurons == np.arange(state.grid.size)[:, None]) @ table.weights
    np.testing.assert_allclose(state.hits, hits, atol=1e-3)


def edit_at_random(model, rng, texts):
    topics = [topic.id for topic in model.topics_]
    word = rng.choice(rng.choice(list(texts.values())).split()).strip(",.")
    kind = rng.choice(["rename", "merge", "split", "split", "drop", "add"])
    if kind == "rename":
        model.rename(rng.choice(topics), "Ours")
    elif kind == "merge" and len(topics) > 2:
        model.merge(rng.sample(topics, 2))
    elif kind == "split":
        with suppress(InputError):
            parts = model.split(rng.choice(topics), rng.choice([2, 3]))
            assert all(ids(model, topic=part) for part in parts)
    elif kind == "drop" and word.isascii():
        model.drop_keywords(word)
    elif kind == "add":
        model.add_words(["hard disk"])


@pytest.mark.parametrize("metric", ["auto", "idf-cosine"])
@pytest.mark.parametrize("half_life", [None, 4])
@pytest.mark.parametrize("seed", range(4))
def test_the_table_always_equals_a_plain_dict(seed, half_life, metric, tmp_path, monkeypatch):
    monkeypatch.setattr("kcm.documents.segments.SEGMENT_ENTRIES", 600)
    rng = random.Random(seed)

    def text():
        if rng.random() < 0.15:  # it has no known word until another has the same
            return f"odd{rng.randrange(40)}x, odd{rng.randrange(4000)}x"
        return (
            f"{text_on(rng.choice(list(corpora.SUBJECTS)), rng, 13)} rare{rng.randrange(90)}x"
            + rng.choice(["", ", hard disk"])
        )

    texts = {d.id: d.text for d in documents(8, seed=seed)}
    sent, batch = dict.fromkeys(texts, 0), []
    model = built(
        [Document(*pair) for pair in texts.items()], half_life=half_life, metric=metric, min_df=2
    )
    for night in range(1, 45):
        action = rng.choice(["update"] * 6 + ["retry", "remove", "save", "refit", "edit", "edit"])
        if action == "update":
            known = rng.sample(sorted(texts), min(len(texts), 6))
            batch = [Document(f"new-{night}-{n}", text()) for n in range(rng.randrange(2, 12))]
            batch += [Document(identifier, text()) for identifier in known[:2] * 2]
            batch += [Document(identifier, texts[identifier]) for identifier in known[2:4]]
            batch += [
                Document(f"copy-{night}-{identifier}", texts[identifier])
                for identifier in known[3:]
            ]
            rng.shuffle(batch)
        if action in ("update", "retry") and batch:
            model.partial_fit(batch, as_of=day(night))
            texts |= {d.id: d.text for d in batch}
            sent |= dict.fromkeys((d.id for d in batch), night)
            if half_life:
                texts = {i: t for i, t in texts.items() if night - sent[i] <= 5 * half_life}
        elif action == "remove":
            model.remove(gone := rng.sample(sorted(texts), 5))
            texts = {i: t for i, t in texts.items() if i not in gone}
        elif action == "save":
            model.save(tmp_path / "a.kcm")
            model = kcm.load(tmp_path / "a.kcm")
        elif action == "refit":
            model.refit()
        elif action == "edit":
            edit_at_random(model, rng, texts)
        assert sorted(ids(model)) == sorted(texts)
        settings = model.state_.tokenizer.settings
        words = model.tokenize(rng.choice(list(texts.values())))
        for word in [*words[:1], *words[-1:], *(["disk"] * ("disk" not in settings.dropped_words))]:
            assert found(model, word) == {i for i, t in texts.items() if word in t}
        listed = list(model.documents())
        annotated = model.annotate([texts[row["id"]] for row in listed], n_keywords=0)
        for row, answer in zip(listed, annotated, strict=True):
            assert (row["topic"], row["subtopic"]) == (answer["topic"], answer["subtopic"])
        assert {row["topic"] for row in listed} - {-1} == {topic.id for topic in model.topics_}
        assert_sums_are_the_documents(model, None if settings.added_words else texts)
        if not half_life and not settings.dropped_words + settings.added_words:
            assert model.state_.documents.trained.sum() == len(set(texts.values()))


def test_a_document_is_placed_once_its_words_are_learned():
    model = built([*documents(), Document("early", "quasar, pulsar")])
    assert ids(model, topic=-1) == ["early"]
    model.partial_fit([Document(d.id, f"{d.text} quasar") for d in documents(3, ["space"], seed=1)])
    assert model.lookup("early")[0]["topic"] == model.lookup("space-1-0")[0]["topic"]
    assert_sums_are_the_documents(model)


@pytest.mark.parametrize(
    ("text", "added", "queries"),
    [
        ("James Baker spoke", ["James Baker"], ["James Baker", "Baker", "baker james"]),
        ("石墨烯电池上市", ["石墨烯", "石墨烯电池"], ["石墨烯电池", "石墨烯", "石墨"]),
        ("interest rates rose", ["interest rates"], ["interest rates", "rate"]),
        ("the IT budget grew", ["IT"], ["IT budget"]),
        ("蜘蛛侠上映", ["蜘蛛侠 0"], ["蜘蛛侠"]),
    ],
)
def test_an_added_word_hides_no_earlier_or_later_document(text, added, queries):
    model = built([*documents(), Document("0", f"{text}, moon")])
    for number, line in enumerate(added, 1):
        model.add_words([line]).partial_fit([Document(str(number), f"{text}, w{number}x")])
    wanted = set(map(str, range(len(added) + 1)))
    for query in queries:
        assert found(model, query) == wanted == {id for id, _ in model.search(query, len(wanted))}


@pytest.mark.parametrize("seed", range(5))
def test_packed_words_match_a_dense_matrix(seed):
    rng = np.random.default_rng(seed)
    width = rng.choice([3, 500, 40_000])
    dense = rng.choice([0.5, 1, 2, 6, 11, 24], (30, width)) * (
        rng.random((30, width)) < rng.choice([0, 1e-4, 0.3], (30, 1))
    )
    keys, rows = rng.integers(1, 2**63, width).astype(np.uint64), Rows.from_dense(dense)
    rows = rows.where(rows.data > 0)
    parts = [(Rows.empty(15, 0), Words(keys, rows.between(start, start + 15))) for start in (0, 15)]
    (segment,) = tidy(pack_segments(NO_KEYS, parts, 2), 2)
    mask = rng.random(30) < 0.5
    for packed, wanted in ((segment, dense), (segment.keep(mask), dense[mask])):
        counts = packed.counts(np.arange(len(wanted)), KeySet(keys), boilerplate=True)
        np.testing.assert_array_equal(counts.to_dense(), wanted)
        assert set(packed.keys) - {0} == set(keys[wanted.any(axis=0)])


def test_cosines_match_tf_idf(model, docs):
    state = model.state_
    parts = state.index.counts(np.arange(200), state.vocabulary.known, boilerplate=True)
    counts = Rows.stack([rows for _, rows in parts])
    X = counts._replace(values=1 + np.log(counts.data)).to_dense() * state.idf
    X /= np.linalg.norm(X, axis=1, keepdims=True)
    cosines = state.index.cosines(state.index.query(3, state.vocabulary), np.arange(200))
    np.testing.assert_allclose(cosines, X @ X[3], atol=1e-5)


def test_a_format_1_map_answers_as_it_did_and_says_what_it_lacks(tmp_path):
    recorded = json.loads((RECORDED / "revised.json").read_text("utf-8"))
    kcm.load(RECORDED / "revised.kcm").save(tmp_path / "two.kcm")
    for model in map(kcm.load, (RECORDED / "revised.kcm", tmp_path / "two.kcm")):
        # It was built with OpenCC 1.4.0, whose folding is told from its keys.
        assert model.state_.tokenizer.alphabet.fold("破坏") == "破坯"
        assert list(map(model.tokenize, recorded["texts"])) == recorded["tokens"]
        assert model.predict(recorded["texts"]).tolist() == recorded["neurons"]
        answers = [*(model.search(text, 5) for text in recorded["texts"]), model.similar("7", 5)]
        for answer, wanted in zip(answers, [*recorded["search"], recorded["similar"]], strict=True):
            assert dict(answer) == pytest.approx(dict(wanted), abs=1e-6)
        assert model.lookup(["7"])[0]["terms"] == recorded["terms"]
        assert (model.metric, model.shape) == ("idf-cosine", (4, 4))
    for use in (
        model.refit,
        lambda: model.remove("7"),
        lambda: found(model, "moon"),
        lambda: model.documents(since=day(0)),
    ):
        with pytest.raises(InputError, match=r"never kept.*--from"):
            use()

    texts = [d.text for d in documents(8)]
    model.partial_fit(
        [*texts, Document("p", "nebula, comet, crater"), Document("q", A)], as_of=day(9)
    )
    assert model.summary_["counts"].items() >= {"repeats": 40, "revisions": 1, "trained": 2}.items()
    assert model.search("nebula comet crater")[0][0] == "p"
    assert len(ids(model.remove("q"))) == 43
    for night in range(20, 80, 10):
        model.partial_fit(texts[:30] + documents(1, USUAL, seed=night), as_of=day(night))
    assert set(map(str, range(43))) & set(ids(model)) == set(map(str, range(30)))


def test_a_removed_name_does_not_stay_as_the_spelling_of_another():
    named = [
        Document(str(n), f"{name}, moon, w{n}x")
        for n, name in enumerate(["Williams"] * 3 + ["William"])
    ]
    model = built(documents() + named)
    assert b"Williams" in saved(model)
    assert b"Williams" not in saved(model.remove(["0", "1", "2"]))
    assert found(model, "William") == {"3"}
