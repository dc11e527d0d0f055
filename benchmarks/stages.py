"""Every other command and stage, on other inputs and settings."""

import gzip
import html
import json
import os
from unittest import mock

import opencc

import kcm
from benchmarks.common import command, corpus, duration, heading, process, row, timed, write_jsonl
from kcm.kernels import available_variants

STAGES = ("reading", "vocabulary", "training", "placing", "labelling", "topics")


def as_pages(texts, folder, crawl):
    """Each text in a plain site template, as files and as a WARC."""
    folder.mkdir()
    menu = "".join(f'<li><a href="/{n}">频道{n}</a></li>' for n in range(200))
    with crawl.open("wb") as stream:
        for number, text in enumerate(texts):
            body = "".join(f"<p>{html.escape(line)}</p>" for line in text.splitlines())
            page = f"<meta charset=utf-8><nav><ul>{menu}</ul></nav><article>{body}".encode()
            (folder / f"{number}.html").write_bytes(page)
            head = f"WARC/1.0\r\nWARC-Type: resource\r\nWARC-Target-URI: https://example.org/{number}\r\n"
            head += f"Content-Type: text/html\r\nContent-Length: {len(page)}\r\n\r\n"
            stream.write(gzip.compress(head.encode() + page + b"\r\n\r\n", 1))


def run(data, scratch):
    news, summary = data / "zh_news.jsonl.gz", scratch / "summary.json"
    texts = [document.text for document in corpus(data, "zh_news")[0]]
    as_pages(texts[:5000], scratch / "site", scratch / "site.warc.gz")
    traditional = write_jsonl(scratch / "tw.jsonl", map(opencc.OpenCC("s2tw").convert, texts))

    def build(name, source, *options, target="other.kcm", jobs=2):
        seconds, peak = process(
            "-m",
            "kcm",
            "build",
            source,
            "-o",
            scratch / target,
            "--force",
            "--summary",
            summary,
            "--jobs",
            jobs,
            *options,
        )
        stages = json.loads(summary.read_text())["seconds"]
        row(name, duration(seconds), round(peak), *(f"{stages[stage]:.2f}" for stage in STAGES))

    heading("`kcm build`, with each stage in seconds", "Input", "Total", "Peak MB", *STAGES)
    build("zh_news, 32x32", news, "--shape", "32x32", target="32.kcm")
    build("the same, one core", news, "--shape", "32x32", jobs=1)
    for variant in available_variants()[1:]:
        with mock.patch.dict(os.environ, KCM_SIMD=variant):
            build(f"the same, {variant}", news, "--shape", "32x32")
    build("zh_news, 64x64", news, "--shape", "64x64", target="64.kcm")
    build("zh_news, 128x128", news, "--shape", "128x128", target="128.kcm")
    build("zh_news in Traditional", traditional)
    build("en_newsgroups", data / "en_newsgroups.jsonl.gz")
    build("5,000 HTML files", scratch / "site", target="site.kcm")
    build("the same as WARC", scratch / "site.warc.gz")
    build("200 documents", write_jsonl(scratch / "200.jsonl", texts[:200]))

    night = write_jsonl(
        scratch / "night.jsonl", [d.text for d in corpus(data, "zh_abstracts")[0][:1000]]
    )
    paths = [scratch / f"{side}.kcm" for side in (32, 64, 128)]
    heading("Other work on zh_news maps", "Work", "32x32", "64x64", "128x128")
    for name, *arguments in (
        ("show",),
        ("show", "--tree"),
        ("search", "手机 资费"),
        ("view", "-o", scratch / "map.html"),
        ("update", night, "-o", scratch / "next.kcm", "--force"),
    ):
        shown = f"`kcm {name}{' --tree' * ('--tree' in arguments)}`" + ", 1,000 abstracts" * (
            name == "update"
        )
        row(shown, *(duration(command(name, path, *arguments)[0]) for path in paths))
    row("`kcm.load`", *(duration(timed(kcm.load, path, repeats=5)[0]) for path in paths))
    row(
        "`save`",
        *(
            duration(timed(kcm.load(path).save, scratch / "copy.kcm", repeats=5)[0])
            for path in paths
        ),
    )
    row(
        "`kcm enrich`, 5,000 pages, default shape",
        duration(
            command("enrich", scratch / "site.kcm", scratch / "site", "-o", scratch / "out")[0]
        ),
        "",
        "",
    )
