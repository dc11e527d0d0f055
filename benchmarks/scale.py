"""100,000 documents and a million, made by recombining real sentences.

KCM_BENCHMARK_EARLIER may name a folder in which an earlier release is installed, to time it too.
"""

import json
import os
import random
import re
import shutil
from unittest import mock

import numpy as np
import orjson

import kcm
from benchmarks.common import command, corpus, duration, heading, row
from benchmarks.stages import STAGES


def recombined(data, count, seed):
    """News-length texts. Each mixes clauses of a few articles with one label, and has rare words
    from an endless Zipf tail."""
    documents, labels, _ = corpus(data, "zh_news")
    clauses = [re.findall(r"[^，。\n]+", document.text) or [""] for document in documents]
    peers = {label: np.flatnonzero(labels == label).tolist() for label in set(labels)}
    rng = random.Random(seed)
    for _ in range(count):
        first = rng.randrange(len(documents))
        pool = [
            clause for n in (first, *rng.sample(peers[labels[first]], 2)) for clause in clauses[n]
        ]
        rare = " ".join(f"w{int(rng.paretovariate(0.08)) % 10**12}" for _ in range(5))
        yield "，".join(rng.choices(pool, k=len(clauses[first]))) + f"。{rare}"


def write_articles(path, data, count, seed):
    """With a date in a year, one of 30 sources and a link."""
    rng = random.Random(seed)
    with open(path, "wb") as stream:
        for number, text in enumerate(recombined(data, count, seed)):
            source, day = (
                f"outlet{rng.randrange(30)}",
                np.datetime64("2025-01-01") + rng.randrange(365),
            )
            record = {
                "text": text,
                "date": str(day),
                "source": source,
                "url": f"https://{source}.example/{seed}/{number}",
            }
            stream.write(orjson.dumps(record) + b"\n")
    return path


def frames(page):
    """Median milliseconds to draw and rasterize the page at 1920x1080, at its slowest zoom and
    layer."""
    from playwright.sync_api import sync_playwright

    script = """() => Math.max(...LAYERS.flatMap((layer) =>
      [1, 1.6, 0.95 * keywordsZoom(), keywordsZoom()].map((zoom) => {
      state.layer = layer;
      return Array.from({ length: 9 }, () => {
        moveTo({ zoom, x: view.x + 0.01 });
        const start = performance.now();
        draw();
        pen.getImageData(0, 0, 1, 1);
        return performance.now() - start;
      }).sort((a, b) => a - b)[4];
    })))"""
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(
            executable_path=shutil.which("chromium"), args=["--disable-gpu"]
        )
        tab = browser.new_page(viewport={"width": 1920, "height": 1080})
        tab.goto(page.as_uri())
        return tab.evaluate(script)


def run(data, scratch):
    path, summary, pages = scratch / "map.kcm", scratch / "summary.json", []
    heading(
        "Scale, with each stage in seconds",
        "Run",
        "Input GB",
        "Total",
        "Peak MB",
        "File MB",
        *STAGES,
    )

    def measure(name, count, seed, *arguments):
        source = write_articles(scratch / "input.jsonl", data, count, seed)
        seconds, peak = command(*arguments, source, "--summary", summary)
        stages = json.loads(summary.read_text())["seconds"]
        sizes = (
            f"{source.stat().st_size / 1e9:.2f}",
            duration(seconds),
            round(peak),
            round(path.stat().st_size / 1e6),
        )
        row(name, *sizes, *(f"{stages.get(stage, 0):.1f}" for stage in STAGES))

    for count in (100_000, 1_000_000):
        measure(f"build, {count:,}", count, 0, "build", "-o", path, "--force", "--fields", "source")
        pages.append(scratch / f"{count}.html")
        command("view", path, "-o", pages[-1])
    if earlier := os.environ.get("KCM_BENCHMARK_EARLIER"):
        with mock.patch.dict(os.environ, PYTHONPATH=earlier):
            seconds, peak = command("build", scratch / "input.jsonl", "-o", scratch / "earlier.kcm")
        row("the same by the earlier release", "", duration(seconds), round(peak))
    measure("update with 10,000 more", 10_000, 1, "update", path)
    heading("Commands on the million", "Command", "Whole process")
    for name, *arguments in (
        ("show",),
        ("related", "旅游"),
        ("search", "手机 资费"),
        ("search", "手机 资费", "--exact"),
        ("trends",),
        ("trends", "--by", "source"),
        ("documents", "--topic", "0", "--where", "source=outlet1"),
        ("view", "-o", scratch / "a.html"),
        ("remove", next(kcm.load(path).documents())["id"]),
    ):
        options = " ".join(word for word in map(str, arguments) if word.startswith("--"))
        row(f"`kcm {name}` {options}", duration(command(name, path, *arguments)[0]))
    heading("The page", "Documents", "MB", "Slowest frame")
    for page in pages:
        row(page.stem, f"{page.stat().st_size / 1e6:.1f}", f"{frames(page):.0f} ms")
