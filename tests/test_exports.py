"""Files as other programs really write them."""

import datetime
import gzip
import io
import json
import pickle
import tarfile
import zipfile
import zlib
from email.message import EmailMessage

import brotli
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import xlsxwriter
from test_reading import EXPECTED, JSONL, ROWS, SIMPLIFIED, triples, warc
from xopen import xopen

import kcm
from kcm.corpus import archives
from kcm.corpus.dates import day_of, iso
from kcm.errors import InputError


def texts(documents):
    return [document.text for document in documents]


def lines(records):
    return "".join(json.dumps(record) + "\n" for record in records)


def test_quotes_that_would_swallow_rows(read):
    rows = 'id,text\n1,"A fine screen\n2,small\n3,all of 15"\n4,"Yes, it is,\nand no, too"\n'
    assert texts(read("a.csv", rows, max_errors=1)) == [
        "small",
        'all of 15"',
        "Yes, it is,\nand no, too",
    ]
    assert len(read("a.tsv", 'text\tn\n"fine\t1\nsmall\t2\n15"\t3\n')) == 3


@pytest.mark.parametrize(
    "content", ["a fine pump\nit leaks\n", "很好用\n漏气了\n", "7,a fine pump\n8,it leaks\n"]
)
def test_a_missing_header_is_named(read, content):
    with pytest.raises(InputError, match="header"):
        read("a.csv", content)


def test_other_dialects(read):
    assert texts(read("a.csv", "SEP=~\ntext~n\na,b;c~1\n")) == ["a,b;c"]
    assert texts(read("a.csv", "评论\n这个打气筒很好用，就是有点重\n")) == [
        "这个打气筒很好用，就是有点重"
    ]
    spark = 'id,text\n1,"ends \\"so\\""\n2,"a \\"b\\", c\\\\"\n3,C:\\dir\n'
    assert texts(read("a.csv", spark)) == ['ends "so"', 'a "b", c\\', "C:\\dir"]
    assert texts(read("a.csv", 'id,text\n1,"C:\\dir\\"\n2,"a \\""b"\n')) == ["C:\\dir\\", 'a \\"b']


@pytest.mark.parametrize("before", [3, 150])
def test_a_text_field_that_is_renamed_part_way(read, before):
    old = [{"title": "t", "text": "the old name"}] * before
    assert (
        texts(read("a.jsonl", lines([*old, {"title": "t", "Body": "the new name"}])))[-1]
        == "the new name"
    )
    assert texts(read("a.jsonl", lines([*old, {"title": "only a title"}])))[-1] == ""
    with pytest.raises(InputError, match="'story': was that renamed"):
        read("a.jsonl", lines([*old, {"title": "t", "story": "an unusual name"}]), max_errors=0)


@pytest.mark.parametrize(
    "value",
    [
        "2026030412",
        202603041230,
        "20260304123059",
        "20260304123059123",
        "20260304T123059Z",
        1772625600 * 10**9,
    ],
)
def test_compact_times(value):
    assert iso(day_of(value)) == "2026-03-04"


HITS = [
    {
        "_index": "n",
        "_id": r["id"],
        "_source": {"title": r["title"], "body": r["text"], "by": {"id": 9}},
    }
    for r in ROWS
]


@pytest.mark.parametrize(
    "content",
    [
        json.dumps(
            {"took": 1, "_shards": {}, "hits": {"total": {"value": 2}, "hits": HITS}}, indent=1
        ),
        lines({"took": 1, "hits": {"hits": [hit]}} for hit in HITS),
        lines(HITS),
        lines(
            {
                "_id": {"$oid": r["id"]},
                "by": {"id": 9},
                "post": {"title": r["title"], "text": r["text"]},
            }
            for r in ROWS
        ),
        json.dumps(
            [
                {
                    "id": r["id"],
                    "by": {"id": 9},
                    **{
                        n: {"rendered": r[f]}
                        for n, f in (("title", "title"), ("content", "text"), ("excerpt", "id"))
                    },
                }
                for r in ROWS
            ]
        ),
    ],
)
def test_nested_exports(read, content):
    documents = read("a.json", content)
    assert triples(documents) == EXPECTED
    assert documents[0].fields["by.id"] == 9


def test_dotted_names_and_markup_in_fields(read):
    record = {
        "a": {
            "b": "<p style='color:red'>One &amp; two</p><p>3</p>",
            "c": {"$date": {"$numberLong": "1772625600000"}},
        }
    }
    (document,) = read("a.jsonl", lines([record]), text_field="a.b", date_field="a.c")
    assert (document.text, iso(day_of(document.date))) == ("One & two\n3", "2026-03-04")
    assert texts(read("a.jsonl", lines([{"text": "Centre a <div> if a<b"}]))) == [
        "Centre a <div> if a<b"
    ]


@pytest.mark.parametrize(
    "feed",
    [
        '<?xml version="1.0" encoding="gbk"?><rss version="2.0"><channel><title>x</title><item>'
        "<title>标题</title>"
        "<link>https://example.org/1</link><pubDate>Wed, 04 Mar 2026 12:00:00 GMT</pubDate>"
        f"<description>&lt;p&gt;{SIMPLIFIED}&lt;/p&gt;</description></item></channel></rss>",
        '<feed xmlns="http://www.w3.org/2005/Atom"><entry><title>标题</title><link '
        'href="https://example.org/1"/>'
        '<updated>2026-03-04T01:00:00Z</updated><summary>短</summary><content type="html">'
        f"<![CDATA[<p>{SIMPLIFIED}]]></content></entry></feed>",
    ],
)
def test_feeds(read, feed):
    (item,) = read("a.xml", feed.encode("gbk"))
    assert (item.title, item.text, item.url, iso(day_of(item.date))) == (
        "标题",
        SIMPLIFIED,
        "https://example.org/1",
        "2026-03-04",
    )
    with pytest.raises(InputError, match="cut short"):
        read("a.xml", feed[:-12])


def test_workbooks(tmp_path, caplog):
    with xlsxwriter.Workbook(tmp_path / "a.xlsx", {"default_date_format": "d/m/yy"}) as workbook:
        workbook.add_worksheet("Sums").write_row(0, 0, ["count", "mean"])
        workbook.add_worksheet()
        sheet = workbook.add_worksheet("Posts")
        for number, cells in enumerate(
            [
                ["Export"],
                [],
                ["ID", "标题", "正文", "date"],
                *(
                    [n, r["title"], r["text"], datetime.date(2026, 3, 4)]
                    for n, r in enumerate(ROWS)
                ),
            ]
        ):
            sheet.write_row(number, 1, cells)
        workbook.get_worksheet_by_name("Sums").write_row(1, 0, [2, 3])
    documents = list(kcm.read(tmp_path / "a.xlsx"))
    assert triples(documents) == [(str(n), *row[1:]) for n, row in enumerate(EXPECTED)]
    assert iso(day_of(documents[0].date)) == "2026-03-04"
    assert "skipped the sheet 'Sums'" in caplog.text


def test_mail_is_parsed_and_other_sources_are_refused(read):
    message = EmailMessage()
    message["From"], message["Subject"] = "a@example.org", "标题"
    message.set_content(SIMPLIFIED, charset="gbk", cte="base64")
    message.add_attachment(b"\0" * 99, maintype="image", subtype="png")
    mailbox = (b"From a@example.org Wed Mar  4 12:00:00 2026\n" + bytes(message) + b"\n") * 2
    for name, data, count in (
        ("a.eml", bytes(message), 1),
        ("a.txt", bytes(message), 1),
        ("Inbox", mailbox, 2),
    ):
        assert [(d.title, d.text.strip()) for d in read(name, data)] == [
            ("标题", SIMPLIFIED)
        ] * count
    for name, content in (
        ("a.rtf", r"{\rtf1\ansi moon}"),
        ("a.txt", r"{\rtf1 moon}"),
        ("a", "%PDF-1.4\n1 0 obj"),
    ):
        with pytest.raises(InputError, match="not text"):
            read(name, content)


def zipped(files):
    with zipfile.ZipFile(stream := io.BytesIO(), "w", zipfile.ZIP_DEFLATED) as archive:
        for name, data in files.items():
            archive.writestr(name, data)
    return stream.getvalue()


def tarred(files):
    with tarfile.open(fileobj=(stream := io.BytesIO()), mode="w") as archive:
        for name, data in files.items():
            member = tarfile.TarInfo(name)
            member.size = len(data)
            archive.addfile(member, io.BytesIO(data))
    return stream.getvalue()


@pytest.mark.parametrize(
    ("name", "pack"),
    [("a.zip", zipped), ("a.tar", tarred), ("a.tgz", lambda f: gzip.compress(tarred(f)))],
)
def test_an_archive_is_a_folder(read, name, pack, monkeypatch):
    pq.write_table(pa.table({"text": ["in columns"]}), columns := io.BytesIO())
    files = {
        "__MACOSX/._a": b"junk",
        "a/1.jsonl.gz": gzip.compress(JSONL.encode()),
        "a/logo.png": b"\x89PNG" + bytes(99),
        "b.parquet": columns.getvalue(),
        "c.zip": zipped({"../页.html": "<p>a page"}),
    }
    documents = read(name, pack(files))
    assert [(d.id, d.text) for d in documents] == [
        *((r["id"], r["text"]) for r in ROWS),
        ("b.parquet:1", "in columns"),
        ("c.zip/页.html", "a page"),
    ]
    whole = pack({"a.txt": b"moon", "b.txt": b"sun"})
    with pytest.raises(InputError, match="cut short"):
        read(name, whole[: 1024 if name == "a.tar" else -30])
    with pytest.raises(InputError, match="nested deeper"):
        read(name, pack({"b.zip": zipped({"c.zip": zipped({"d.zip": zipped({})})})}))
    monkeypatch.setattr(archives, "ALWAYS_ALLOWED_BYTES", 0)
    with pytest.raises(InputError, match="200 times its size"):
        read("bomb.zip", zipped({"a.txt": b"a" * 10**6}))


def test_a_parquet_dataset(tmp_path):
    table = pa.table(
        {
            "id": [b"\xff\x01", b"b"],
            "post": [{"text": SIMPLIFIED.encode()}] * 2,
            "date": pa.array([1772625600 * 10**9 + 1] * 2, pa.timestamp("ns")),
            "until": pa.array([2**63 - 1, 0], pa.timestamp("us")),
        }
    )
    for folder in ("lang=zh%2FCN/year=2026", "_temporary"):
        (tmp_path / folder).mkdir(parents=True)
        pq.write_table(table, tmp_path / folder / "part-0.parquet")
    (tmp_path / "_committed_1").write_text('{"added": []}')
    first, second = kcm.read(tmp_path)
    assert (first.id, second.id, first.text, iso(day_of(first.date))) == (
        "ff01",
        "b",
        SIMPLIFIED,
        "2026-03-04",
    )
    fields = pickle.loads(pickle.dumps(first)).fields
    assert [fields[name] for name in ("lang", "year", "until")] == ["zh/CN", 2026, None]


def test_zstd_may_start_with_a_skippable_frame(read, tmp_path):
    with xopen(tmp_path / "a.zst", "wb", threads=0) as stream:
        stream.write(JSONL.encode())
    assert (
        triples(
            read("a.jsonl.zst", b"\x50\x2a\x4d\x18\4\0\0\0abcd" + (tmp_path / "a.zst").read_bytes())
        )
        == EXPECTED
    )


BODY = f"<p>{SIMPLIFIED}\r\n\r\n<p>The end".encode()


def response(headers, body, status=200):
    http = f"HTTP/1.1 {status} OK\r\nContent-Type: text/html\r\n{headers}\r\n\r\n".encode() + body
    return warc("response", "https://example.org/", "application/http; msgtype=response", http)


def test_http_bodies_as_crawlers_store_them(read):
    packed = gzip.compress(BODY)
    whole = [
        response("Content-Encoding: x-gzip", packed),
        response("Content-Encoding: deflate", zlib.compress(BODY)),
        response("Content-Encoding: deflate", zlib.compress(BODY, wbits=-15)),
        response("Content-Encoding: br", brotli.compress(BODY)),
        response(
            "Content-Encoding: gzip\r\nTransfer-Encoding: chunked",
            b"9\r\n%b\r\n%x;a\r\n%b\r\n0\r\n\r\n" % (packed[:9], len(packed) - 9, packed[9:]),
        ),
        *(
            response(f"Content-Encoding: {coding}\r\nTransfer-Encoding: chunked", BODY)
            for coding in ("gzip", "br", "deflate", "zstd")
        ),
    ]
    partial = [
        response("Content-Encoding: gzip", packed[:-20]),
        response("Transfer-Encoding: chunked", b"ff\r\n" + BODY),
        response("Content-Length: 9999", BODY),
        response("Content-Range: bytes 0-99/9999", BODY, 206),
        response("A: b", BODY).replace(b"WARC-Date", b"WARC-Truncated: length\r\nWARC-Date"),
    ]
    documents = read("a.warc", b"\r\n".join(partial + whole), max_errors=len(partial))
    assert texts(documents) == [f"{SIMPLIFIED}\nThe end"] * len(whole)


@pytest.mark.parametrize("kind", ["resource", "request"])
def test_a_warc_that_breaks_off_anywhere_fails(read, kind):
    first, last = response("A: b", BODY), warc(kind, "https://example.org/", "text/html", BODY)
    for length in range(1, len(last) - 4):
        with pytest.raises(InputError, match="cut short"):
            read("a.warc", first + last[:length])
