"""100,000 documents and a million, made by recombining real sentences."""

import json
import random
import re

import numpy as np

from benchmarks.common import command, corpus, duration, heading, row, write_jsonl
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


def run(data, scratch):
    path, summary = scratch / "map.kcm", scratch / "summary.json"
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
        source = write_jsonl(scratch / "input.jsonl", recombined(data, count, seed))
        seconds, peak = command(*arguments, source, "--summary", summary)
        stages = json.loads(summary.read_text())["seconds"]
        sizes = (
            f"{source.stat().st_size / 1e9:.2f}",
            duration(seconds),
            round(peak),
            round(path.stat().st_size / 1e6),
        )
        row(name, *sizes, *(f"{stages[stage]:.1f}" for stage in STAGES))

    for count in (100_000, 1_000_000):
        measure(f"build, {count:,}", count, 0, "build", "-o", path, "--force")
    measure("update with 10,000 more", 10_000, 1, "update", path)
    heading("Queries on the million", "Command", "Whole process")
    for name, *arguments in (
        ("show",),
        ("related", "旅游"),
        ("search", "手机 资费"),
        ("view", "-o", scratch / "a.html"),
    ):
        row(f"`kcm {name}`", duration(command(name, path, *arguments)[0]))
