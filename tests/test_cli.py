import csv
import json

import corpora
import pyarrow.parquet as pq
import pytest

import kcm
from kcm.cli import arguments
from kcm.corpus.formats import FORMATS


@pytest.fixture
def news(tmp_path, docs):
    return corpora.write_jsonl(tmp_path / "news.jsonl", docs)


def test_build_equals_the_api_and_keeps_the_streams_apart(cli, news, model, docs, tmp_path):
    result = cli(
        "build", news, "-o", "a.kcm", "--shape", "8x8", "--topics", 5, "--summary", "run.json"
    )
    assert result.out == ""
    assert "read 200 documents" in result.err
    assert kcm.load("a.kcm").predict(docs).tolist() == model.labels_.tolist()
    summary = json.loads((tmp_path / "run.json").read_text())
    assert (summary["status"], summary["counts"]["trained"], summary["map"]["topics"]) == (
        "ok",
        200,
        5,
    )
    assert {"reading", "training", "total"} <= summary["seconds"].keys()


def test_show_related_and_search(cli, map_file, model, docs):
    assert cli("show", map_file).out.startswith("5 topics of 200 documents")
    shown = json.loads(cli("show", map_file, "--json").out)
    assert [topic["size"] for topic in shown["topics"]] == [topic.size for topic in model.topics_]
    assert cli("show", map_file, "--tree").out.count("─ [") == 5
    assert len(json.loads(cli("show", map_file, "--neurons", "--json").out)["neurons"]) == 64
    assert model.topics_[2].documents[0] in cli("show", map_file, "--topic", 2).out
    assert len(cli("show", map_file, "--keyword", "旅游").out.splitlines()) == 1 + len(
        model.neurons("旅游")
    )
    assert cli("related", map_file, "旅游").out.split()[1::2] == [
        word for word, _ in model.related("旅游")
    ]
    found = json.loads(cli("search", map_file, "手机", "资费", "--json").out)
    assert [row["id"] for row in found] == [
        identifier for identifier, _ in model.search("手机 资费")
    ]
    assert (
        cli("search", map_file, "--like", docs[0].id).out.split()[1]
        == model.similar(docs[0].id)[0][0]
    )


def test_annotate_writes_each_format_in_order(cli, map_file, news, model, docs, tmp_path):
    expected = [row | {"label": corpora.subject_of(row["id"])} for row in model.annotate(docs)]
    lines = cli("annotate", map_file, news, "--keep", "label").out.splitlines()
    assert list(map(json.loads, lines)) == json.loads(json.dumps(expected))
    for name in ("a.parquet", "a.csv"):
        cli("annotate", map_file, news, "--keep", "label", "-o", name)
    assert pq.read_table("a.parquet").to_pylist() == [
        row | {"error": None, "topics": [share._asdict() for share in row["topics"]]}
        for row in expected
    ]
    with open("a.csv", encoding="utf-8-sig", newline="") as stream:
        rows = list(csv.DictReader(stream))
    assert [row["keywords"].split("; ") for row in rows] == [row["keywords"] for row in expected]
    assert list(rows[0])[6:9] == ["label", "error", "topic_name"]
    assert rows[0]["topics"] == f"{expected[0]['topic']}:1.0"


def test_spreadsheet_cells_stay_text(cli, map_file, tmp_path):
    record = {"id": "=1+1", "title": "@SUM(A1)", "topic": " -cmd", "n": -5, "text": "moon"}
    (tmp_path / "a.jsonl").write_text(json.dumps(record))
    cli("annotate", map_file, "a.jsonl", "-o", "a.csv", "--keep", "title,topic,n")
    (row,) = csv.DictReader((tmp_path / "a.csv").read_text("utf-8-sig").splitlines())
    assert [row[name] for name in ("id", "title", "input_topic", "n")] == [
        "'=1+1",
        "'@SUM(A1)",
        "' -cmd",
        "-5",
    ]


def test_update_reports_and_a_rebuild_inherits(cli, map_file, news, tmp_path):
    sport = corpora.write_jsonl(tmp_path / "sport.jsonl", corpora.documents(40, ["sport"]))
    assert "new topic 5" in cli("update", map_file, sport, "-o", "b.kcm").out
    assert len(kcm.load(map_file).topics_) == 5
    assert json.loads(cli("update", "b.kcm", sport, "--json").out)["counts"]["repeats"] == 40
    before = corpora.topics_of(kcm.load("b.kcm"), kcm.read(news, sport))
    cli("build", news, sport, "--from", "b.kcm", "-o", "b.kcm", "--force")
    rebuilt = kcm.load("b.kcm")
    assert rebuilt.shape_ == (8, 8)
    assert (corpora.topics_of(rebuilt, kcm.read(news, sport)) == before).mean() > 0.95


@pytest.mark.parametrize(
    ("command", "code", "message"),
    [
        ("build news.jsonl -o map.kcm", 1, "--force"),
        ("build news.jsonl -o news.jsonl --force", 1, "is an input"),
        ("build . -o news.jsonl --force", 1, "is an input"),
        ("build news.jsonl -o a.kcm --summary news.jsonl", 1, "is an input"),
        ("annotate map.kcm news.jsonl -o news.jsonl", 1, "is an input"),
        ("annotate map.kcm news.jsonl -o map.kcm --output-format csv", 1, "holds a map"),
        ("annotate map.kcm news.jsonl --keep nothing", 1, "no field named 'nothing'"),
        ("annotate map.kcm news.jsonl -o a.xlsx", 1, "cannot write .xlsx"),
        ("view map.kcm -o map.kcm", 1, "holds a map"),
        ("build missing.jsonl -o a.kcm", 1, "no such file"),
        ("build news.jsonl -o missing/a.kcm", 1, "missing/a.kcm: No such file"),
        ("build news.jsonl -o a.kcm --user-dict missing.txt", 1, "missing.txt"),
        ("build news.jsonl -o a.kcm --text-field story", 1, "the fields are"),
        ("build news.jsonl -o a.kcm --shape 20", 2, "such as 20x20"),
        ("build news.jsonl -o a.kcm --topics 0", 1, "n_topics"),
        ("build news.jsonl -o a.kcm --shape 90000x90000", 4, "GB"),
        ("update map.kcm news.jsonl --as-of soon", 1, "year first"),
        ("show news.jsonl", 3, "not a kcm file"),
        ("show missing.kcm", 1, "No such file"),
        ("show map.kcm --topic 99", 1, "no topic 99"),
        ("related map.kcm xylophone", 1, "knows nothing"),
        ("search map.kcm --like nobody", 1, "no indexed document"),
        ("classifier predict map.kcm news.jsonl", 1, "not a classifier"),
        ("", 2, "required"),
    ],
)
def test_a_mistake_is_one_line_and_changes_nothing(
    cli, map_file, news, tmp_path, command, code, message
):
    before = {path: path.read_bytes() for path in tmp_path.iterdir()}
    result = cli(*command.split(), code=code)
    assert result.out == ""
    assert result.err.count("\n") == 1
    assert message in result.err
    assert {path: path.read_bytes() for path in tmp_path.iterdir()} == before


def test_a_run_with_too_many_errors_writes_no_map(cli, news, tmp_path):
    news.write_bytes(news.read_bytes() + b"oops\n" * 20)
    assert (
        "news.jsonl:201" in cli("build", news, "-o", "a.kcm", "--summary", "run.json", code=1).err
    )
    assert not (tmp_path / "a.kcm").exists()
    assert json.loads((tmp_path / "run.json").read_text())["counts"]["unreadable"] == 20
    assert "20 unreadable" in cli("build", news, "-o", "a.kcm", "--max-errors", "10%").err


def test_progress_shows_on_a_terminal_only(cli, news, monkeypatch):
    assert "training" not in cli("build", news, "-o", "a.kcm").err
    monkeypatch.setattr("sys.stderr.isatty", lambda: True)
    assert "training" in cli("build", news, "-o", "b.kcm").err


def test_the_help_offers_every_input_format():
    assert set(arguments._INPUT_FORMATS) == set(FORMATS)


def test_an_option_at_its_default_still_overrides_an_inherited_one(cli, news):
    cli("build", news, "-o", "a.kcm", "--metric", "euclidean", "--seed", 3, "--no-phrases")
    cli("build", news, "-o", "b.kcm", "--from", "a.kcm", "--metric", "auto", "--seed", 0)
    rebuilt = kcm.load("b.kcm")
    assert (rebuilt.metric, rebuilt.random_state, rebuilt.phrases) == ("auto", 0, False)
