import bz2
import datetime
import gzip
import io
import json
import lzma

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from conftest import posix_only, python
from xopen import xopen

import kcm
from kcm.corpus.dates import day_of, iso
from kcm.corpus.document import MOST_BYTES
from kcm.errors import InputError
from kcm.text.batches import BatchTokenizer
from kcm.text.tokenizer import Tokenizer

SIMPLIFIED = "今年的旅游市场十分火爆，许多游客选择前往海边度假，酒店和机票的价格都有所上涨。"
TRADITIONAL = "今年的旅遊市場十分火爆，許多遊客選擇前往海邊度假，酒店和機票的價格都有所上漲。"
ROWS = [
    {"id": "a", "title": "标题", "text": SIMPLIFIED},
    {"id": "b", "title": "Two", "text": 'He said "hi",\nthen left'},
]
EXPECTED = [tuple(row.values()) for row in ROWS]
JSONL = "".join(json.dumps(row, ensure_ascii=False) + "\n" for row in ROWS)


def table(separator):
    rows = ["id,title,text", f"a,标题,{SIMPLIFIED}", "b,Two,"]
    return "\n".join(rows).replace(",", separator) + '"He said ""hi"",\nthen left"\n'


def triples(documents):
    return [(d.id, d.title, d.text) for d in documents]


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "gb18030"])
@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("a.jsonl", JSONL),
        ("a.jsonl", "\n\n" + JSONL.replace("\n", "\r\n\r\n")),
        ("a.jsonl", JSONL.replace('"text"', '"Content"', 1).replace('"text"', '"CONTENT"')),
        ("a.json", JSONL),
        ("a.json", json.dumps(ROWS, ensure_ascii=False, indent=2)),
        ("a.jsonl", json.dumps(ROWS, ensure_ascii=False)),
        ("a.json", json.dumps({"count": 2, "data": ROWS}, ensure_ascii=False)),
        ("export", JSONL),
        ("a.csv", table(",")),
        ("a.CSV", table(";").replace("\n", "\r\n")),
        ("a.csv", "sep=;\n" + table(";")),
        ("a.csv", "Export, 2026\n,,\n" + table(",") + ",,\n\n"),
        ("a.csv", table(",").replace("id,title,text", " ID ,标题,正文")),
        ("a.tsv", table("\t")),
        ("a.csv", table("\t")),
    ],
)
def test_every_way_of_saving_reads_alike(read, name, content, encoding):
    assert triples(read(name, content.encode(encoding))) == EXPECTED


@pytest.mark.parametrize("suffix", ["gz", "bz2", "xz", "zst"])
def test_compression_and_a_stream_cut_short(tmp_path, suffix):
    path = tmp_path / f"a.jsonl.{suffix}"
    with xopen(path, "wb", threads=0) as stream:
        stream.write(JSONL.encode())
    assert triples(kcm.read(path)) == EXPECTED
    path.write_bytes(path.read_bytes()[:-6])
    (tmp_path / "b.txt").write_text("fine")
    with pytest.raises(InputError, match=r"a\.jsonl.*cut short"):
        list(kcm.read(tmp_path, max_errors=100))


def test_a_long_json_array_streams(read):
    rows = [{"text": f"{n} " + "word " * 100} for n in range(6000)]
    assert [d.text for d in read("a.json", json.dumps(rows))] == [row["text"] for row in rows]
    with pytest.raises(InputError, match="invalid JSON"):
        read("a.json", json.dumps(rows)[:-1])


def test_parquet_and_columns(tmp_path, model, docs):
    pq.write_table(pa.Table.from_pylist(ROWS), tmp_path / "a.parquet")
    assert triples(kcm.read(tmp_path / "a.parquet")) == EXPECTED
    texts = [docs[0].text, None, docs[1].text]
    columns = [
        pd.Series(texts),
        pd.Series(texts, dtype="string"),
        pl.Series(texts),
        pa.array(texts),
    ]
    frames = [
        make({"正文": texts, "n": [1, 2, 3]}) for make in (pd.DataFrame, pl.DataFrame, pa.table)
    ]
    for column in [*columns, pa.chunked_array([texts[:1], texts[1:]]), *frames]:
        assert model.predict(column).tolist() == [model.labels_[0], -1, model.labels_[1]]


def test_fields_are_named_or_listed(read):
    both = '{"text": "a", "body": "b", "when": "2026-01-02"}\n'
    with pytest.raises(InputError, match="ambiguous: the fields are 'text', 'body', 'when'"):
        read("a.jsonl", both)
    (document,) = read("a.jsonl", both, text_field="BODY", date_field="when")
    assert (document.text, document.date) == ("b", "2026-01-02")
    with pytest.raises(InputError, match="no field is named 'story'"):
        read("a.jsonl", both, text_field="story")
    with pytest.raises(InputError, match="no text field was found"):
        read("a.csv", "left,right\n1,2\n")
    assert read("a.csv", "id,review\n1,good\n")[0].text == "good"
    assert (
        read("a.jsonl", '{"id": 123456789012345678901234, "text": "x"}')[0].id
        == "123456789012345678901234"
    )


def test_folders_and_globs_give_stable_relative_ids(tmp_path):
    for name in ("b/2.txt", "b/1.txt", "a/1.txt", "a/.git/x.txt"):
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text("one\ntwo\n")
    (tmp_path / "a/logo.png").write_bytes(b"\x89PNG\r\n\x1a\n" + bytes(100))
    (tmp_path / "a/site.css").write_text("p {}")
    expected = ["a/1.txt", "b/1.txt", "b/2.txt"]
    for inputs in ([tmp_path], [tmp_path / "a", tmp_path / "b"], [tmp_path / "*/*.txt"]):
        assert [d.id for d in kcm.read(inputs)] == expected
    corpus = kcm.read(tmp_path / "a", format="lines")
    assert [(d.id, d.text) for d in corpus] == [("1.txt:1", "one"), ("1.txt:2", "two")]
    assert corpus.account.skipped == 2
    for missing in ("none.txt", "*.warc"):
        with pytest.raises(InputError, match=r"no such file|matches nothing"):
            kcm.read(tmp_path / "a", tmp_path / missing)


@posix_only
def test_a_link_loop_ends(tmp_path):
    (tmp_path / "a.txt").write_text("one")
    (tmp_path / "again").symlink_to(tmp_path)
    assert [d.id for d in kcm.read(tmp_path)] == ["a.txt"]


@pytest.mark.parametrize("content", [JSONL, table(","), json.dumps(ROWS)])
@pytest.mark.parametrize("compress", [bytes, gzip.compress, bz2.compress, lzma.compress])
def test_standard_input(monkeypatch, content, compress):
    stream = io.BufferedReader(io.BytesIO(compress(content.encode())))
    monkeypatch.setattr("sys.stdin", io.TextIOWrapper(stream))
    assert triples(kcm.read("-")) == EXPECTED


@pytest.mark.parametrize(
    ("bad", "why"),
    [
        (b'{"text": "cut', "invalid JSON"),
        (b"[1, 2]", "not a record"),
        (b'{"id": "x"}', "no field 'text'"),
        (b'{"text": {"a": 1}}', "must be a string"),
        (b'{"text": "\xff\xfe"}', "encoding"),
        (b"[" * 100_000, "nested too deeply"),
        (b'{"text": "' + b"a" * MOST_BYTES + b'"}', "limit of 16 MB"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_bad_record_is_logged_counted_and_annotated(tmp_path, model, caplog, bad, why):
    good = JSONL.encode() * 15
    (tmp_path / "a.jsonl").write_bytes(good + bad + b"\n" + good)
    corpus = kcm.read(tmp_path / "a.jsonl")
    rows = list(model.annotate(corpus))
    assert [n for n, row in enumerate(rows) if "error" in row] == [30]
    assert why in rows[30]["error"]
    assert (len(rows), rows[30]["neuron"], corpus.account.unreadable) == (61, -1, 1)
    assert "a.jsonl:31" in caplog.text
    with pytest.raises(InputError, match=r"a\.jsonl:31"):
        list(kcm.read(tmp_path / "a.jsonl", max_errors=0))


def test_too_many_bad_records_fail_the_run(read):
    content = JSONL * 9 + "oops\n" * 2
    with pytest.raises(InputError, match=r"2 of 20 records are unreadable.* 5%"):
        read("a.jsonl", content)
    assert (
        len(read("a.jsonl", content, max_errors=0.1))
        == len(read("a.jsonl", content, max_errors=2))
        == 18
    )


def test_a_stray_quote_costs_only_its_own_row(read):
    documents = read("a.csv", 'id,text\n1,one\n2,"two\n3,three\n4,a,b\n5,five\n', max_errors=2)
    assert [d.text for d in documents] == ["one", "three", "five"]
    assert read("a.tsv", 'id\ttext\n1\t"Hi" he said\n')[0].text == '"Hi" he said'
    assert len(read("a.csv", "text\n" + "a" * 500_000)[0].text) == 500_000


def page(text, declared="utf-8"):
    menu = "".join(f'<a href="/{n}">频道{n}</a> ' for n in range(12))
    return (
        f'<html><head><meta charset="{declared}"><title>旅游新观察_Example</title>'
        f"<script>var hidden = 1;</script></head><body><nav>{menu}</nav><div>{menu}</div>"
        f"<article>{f'<p>{text}{text}</p>' * 3}</article>"
        "<footer>All rights reserved</footer></body></html>"
    )


@pytest.mark.parametrize("declared", ["utf-8", "gb2312", "big5", "iso-8859-1"])
@pytest.mark.parametrize(
    ("text", "encoding"),
    [(SIMPLIFIED, "gbk"), (SIMPLIFIED, "utf-8"), (TRADITIONAL, "big5"), (TRADITIONAL, "utf-16")],
    ids=["gbk", "utf-8", "big5", "utf-16"],
)
def test_a_page_gives_its_main_text_whatever_it_declares(read, text, encoding, declared):
    (document,) = read("a.html", page(text, declared).encode(encoding, "xmlcharrefreplace"))
    assert (document.title, document.text.replace("\n", "")) == ("旅游新观察", text * 6)


def test_short_pages_list_pages_and_encodings(read):
    assert read("a.html", "<p>café au lait")[0].text == "café au lait"
    links = "".join(f'<li><a href="/{n}">Headline number {n}</a></li>' for n in range(30))
    assert read("a.html", f"<ul>{links}</ul>")[0].text.count("Headline") == 30
    assert read("a.txt", "中文".encode("big5"), encoding="big5")[0].text == "中文"
    with pytest.raises(InputError, match="unknown encoding"):
        read("a.txt", "x", encoding="base64")


def test_limits_of_a_page(read):
    # Parsed whole, each of these would take hours.
    for deep in ("<div>" * 10**6, "<br>" * 5000 + "<ul><li>" * 10**6 + "</li></ul>" * 10**5):
        with pytest.raises(InputError, match="nested deeper than the limit of 512"):
            read("a.html", deep + "x")
    assert read("a.html", "<p>moon<br>" * 5000)[0].text.count("moon") == 5000
    with pytest.raises(InputError, match="limit of 16 MB"):
        read("a.html.gz", gzip.compress(b"a" * (MOST_BYTES + 1), 1))


def warc(kind, url, content_type, body):
    head = (
        f"WARC/1.0\r\nWARC-Type: {kind}\r\nWARC-Target-URI: {url}\r\n"
        "WARC-Date: 2026-01-02T03:04:05Z\r\n"
        f"WARC-Record-ID: <urn:uuid:1>\r\nContent-Type: {content_type}\r\n"
        f"Content-Length: {len(body)}\r\n\r\n"
    )
    return head.encode() + body + b"\r\n\r\n"


def test_warc_and_wet(read):
    def response(name, status, headers, body):
        http = f"HTTP/1.1 {status}\r\n{headers}\r\n\r\n".encode() + body
        return warc(
            "response", f"https://example.org/{name}", "application/http; msgtype=response", http
        )

    zipped = gzip.compress(page(SIMPLIFIED).encode("gbk"))
    records = [
        response("a", "200 OK", "Content-Type: text/html\r\nContent-Encoding: gzip", zipped),
        response("logo", "200 OK", "Content-Type: image/png", b"\x89PNG"),
        response("gone", "404 Not Found", "Content-Type: text/html", b"<p>Not found"),
        warc("conversion", "https://example.org/b", "text/plain", TRADITIONAL.encode()),
    ]
    for name, data in (
        ("a.warc", b"".join(records)),
        ("a.warc.gz", b"".join(map(gzip.compress, records))),
    ):
        first, second = read(name, data)
        assert (first.id, first.date[:10], first.text[:39]) == (
            "https://example.org/a",
            "2026-01-02",
            SIMPLIFIED[:39],
        )
        assert second.text == TRADITIONAL
    with pytest.raises(InputError, match="cut short"):
        read("a.warc", b"".join(records)[:-20])


@pytest.mark.parametrize(
    "value",
    [
        "2026-03-04",
        "2026/3/4 10:00",
        "2026年3月4日",
        "20260304",
        20260304,
        1772625600,
        "1772625600000",
        "Wed, 04 Mar 2026 12:00:00 GMT",
        datetime.date(2026, 3, 4),
        pd.Timestamp("2026-03-04 12:00"),
    ],
)
def test_dates(value):
    assert iso(day_of(value)) == "2026-03-04"


@pytest.mark.parametrize("value", ["03/04/2026", "yesterday", "2026-13-01", 7])
def test_an_ambiguous_date_is_not_guessed(value):
    with pytest.raises(InputError, match="year first"):
        day_of(value)


def test_reading_leaves_the_csv_modules_limit_alone(tmp_path):
    (tmp_path / "a.csv").write_text("text\nmoon\n")
    script = "import csv, kcm; list(kcm.read('a.csv')); print(csv.field_size_limit())"
    assert python("-c", script, cwd=tmp_path).stdout.strip() == "131072"


def test_teasers_below_an_article_and_the_sites_name_are_left_out(read):
    teasers = "".join(
        f'<h3><a href="/{n}">另一条新闻{n}</a></h3><p>{TRADITIONAL}</p>' for n in range(9)
    )
    markup = "<title>海边度假今年很火爆 - 生活 - 示例日报网</title>"
    markup += f"<div>{f'<p>{SIMPLIFIED}</p>' * 4}{teasers}</div>"
    (document,) = read("a.html", markup)
    assert (document.title, document.text) == ("海边度假今年很火爆", "\n".join([SIMPLIFIED] * 4))


def test_a_title_that_first_appears_late_is_read(read):
    assert (
        read("a.jsonl", '{"text": "a"}\n' * 200 + '{"text": "b", "Title": "late"}')[-1].title
        == "late"
    )


def test_a_map_in_a_crawls_folder_is_no_document(map_file):
    (map_file.parent / "a.txt").write_text("moon")
    assert [d.id for d in kcm.read(map_file.parent)] == ["a.txt"]


@pytest.mark.parametrize("seed", range(3))
def test_a_record_reads_alike_among_plain_and_odd_ones(read, seed):
    odd = [
        {"text": None, "title": "Only a title"},
        {"text": ["two", "lines"], "id": 7},
        {"text": {"not": "a text"}, "id": "bad"},
        {"TEXT": "in capitals", "id": None},
        {"text": "<p>marked up</p>", "url": " https://example.org/ ", "id": " "},
        {"text": "nested", "id": {"$oid": "5f"}, "date": ""},
        12,
    ]
    head = {"id": "a", "text": "plain", "title": "T", "url": None, "date": "2026-01-02"}
    rng = np.random.default_rng(seed)
    records = [odd[n] if n < len(odd) else head for n in rng.integers(0, 40 * 3**seed, 450)]

    def described(records):
        lines = "\n".join(map(json.dumps, [head] * 100 + records))
        found = read("a.jsonl", lines, max_errors=0.9)[100:]
        return [(d.stable_id and d.id, d.text, d.title, d.url, d.date, d.fields) for d in found]

    alone = {json.dumps(record): described([record]) for record in (*odd, head)}
    assert described(records) == [each for r in records for each in alone[json.dumps(r)]]


def test_chunks_end_alike_however_their_texts_come(monkeypatch):
    monkeypatch.setattr("kcm.text.batches.CHUNK_CHARACTERS", 900)
    texts = ["moon " * length for length in np.random.default_rng(0).integers(0, 300, 700) // 7]
    tokenizer, sizes = Tokenizer.of("rjieba", None, None), []
    for size in (1, 100, 1000):
        monkeypatch.setattr("kcm.corpus.document.SLICE", size)
        chunks = [chunk.documents.text for chunk in BatchTokenizer(texts, tokenizer, 1)]
        assert [text for chunk in chunks for text in chunk] == texts
        sizes.append(list(map(len, chunks)))
    assert sizes[0] == sizes[1] == sizes[2] and len(sizes[0]) > 20
