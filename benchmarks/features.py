"""Each feature through the API and the command, on a tenth of an unseen corpus and on all of it."""

import csv
import html
import io
import json
import tarfile
import zipfile
from copy import copy

import numpy as np
import pandas as pd

import kcm
from benchmarks.common import JOBS, command, duration, heading, row, timed
from benchmarks.unseen import corpora

COLUMNS = ("API: a tenth", "all", "Command: a tenth", "all")
NIGHTS = 365


def as_records(texts):
    """With ids, one of 30 sources, and dates that run through a year."""
    days = np.datetime64("2025-01-01") + np.arange(len(texts)) * NIGHTS // len(texts)
    return [
        {"id": f"d{number}", "text": text, "date": str(day), "source": f"s{number % 30}"}
        for number, (text, day) in enumerate(zip(texts, days, strict=True))
    ]


def write_records(path, records):
    path.write_text(
        "".join(json.dumps(each, ensure_ascii=False) + "\n" for each in records), "utf-8"
    )
    return path


def operations(records, scratch):
    """For each feature, its seconds in Python on a loaded map, and as a whole process."""
    source, path = write_records(scratch / "all.jsonl", records), scratch / "map.kcm"
    model = kcm.KeywordClusterMap(fields=["source"], n_jobs=JOBS).fit(records)
    model.save(path)
    word, ids = model.topics_[0].keywords[0].keyword, [each["id"] for each in records[::100]]
    vectors = np.random.default_rng(0).standard_normal((len(records), 384)).round(4)
    embedded = [each | {"embedding": v} for each, v in zip(records, vectors.tolist(), strict=True)]
    with_vectors = write_records(scratch / "embedded.jsonl", embedded)
    changed, rows = ("-o", scratch / "new.kcm", "--force"), ("-o", scratch / "rows.csv")
    night = [each | {"text": each["text"][len(each["text"]) // 2 :]} for each in records[::100]]
    cases = {
        "build": (lambda m: m.fit(records), "build", source, *changed),
        "build, embeddings of 384": (lambda m: m.fit(embedded), "build", with_vectors, *changed),
        "update, 1% revised": (
            lambda m: m.partial_fit(night),
            *("update", path, write_records(scratch / "night.jsonl", night), *changed),
        ),
        "annotate": (lambda m: list(m.annotate(records)), "annotate", path, source, *rows),
        "refit": (lambda m: m.refit(), "refit", path, *changed),
        "remove 1%": (lambda m: m.remove(ids), "remove", path, *ids, *changed),
        "rename": (lambda m: m.rename(0, "A"), "edit", path, "rename", 0, "A", *changed),
        "merge": (lambda m: m.merge([0, 1]), "edit", path, "merge", 0, 1, *changed),
        "split": (lambda m: m.split(0), "edit", path, "split", 0, *changed),
        "drop a keyword": (
            lambda m: m.drop_keywords(word),
            "edit",
            path,
            "drop-keywords",
            word,
            *changed,
        ),
        "trends by day": (lambda m: m.trends("day"), "trends", path, "--by", "day", *rows),
        "exact search": (
            lambda m: m.search(word, None, True),
            "search",
            path,
            word,
            "--exact",
            "-n",
            "all",
        ),
        "list the documents": (lambda m: list(m.documents()), "documents", path, *rows),
        "the map page": (lambda m: m.to_html(), "view", path, "-o", scratch / "map.html"),
    }
    return {
        name: (timed(call, copy(model))[0], command(*arguments)[0])
        for name, (call, *arguments) in cases.items()
    }


def write_formats(records, folder):
    """The same texts in each format."""
    table, texts = pd.DataFrame(records), [each["text"] for each in records]
    write_records(folder / "a.jsonl", records)
    table.to_json(folder / "a.json", orient="records", force_ascii=False)
    table.to_csv(folder / "a.csv", index=False, quoting=csv.QUOTE_ALL)
    table.to_parquet(folder / "a.parquet")
    table.assign(text=table["text"].str[:32_000]).to_excel(
        folder / "a.xlsx", index=False, engine="xlsxwriter"
    )
    items = (
        f"<item><guid>{n}</guid><description>{html.escape(t)}</description></item>"
        for n, t in enumerate(texts)
    )
    (folder / "a.rss").write_text(
        f'<rss version="2.0"><channel>{"".join(items)}</channel></rss>', "utf-8"
    )
    head = "From a@example.org Thu Jan  1 00:00:00 2026\nSubject: {}\n"
    head += "Content-Type: text/plain; charset=utf-8\n\n"
    messages = (
        head.format(n) + t.replace("\nFrom ", "\n>From ") + "\n\n" for n, t in enumerate(texts)
    )
    (folder / "a.mbox").write_text("".join(messages), "utf-8")
    with (
        zipfile.ZipFile(folder / "a.zip", "w") as zipped,
        tarfile.open(folder / "a.tar", "w") as tar,
    ):
        for number, data in enumerate(map(str.encode, texts)):
            zipped.writestr(f"{number}.txt", data)
            member = tarfile.TarInfo(f"{number}.txt")
            member.size = len(data)
            tar.addfile(member, io.BytesIO(data))
    return sorted(folder.glob("a.*"))


def formats(records, scratch):
    """For each format, the seconds that `kcm.read` takes, and `kcm build`."""
    return {
        f"read, or build from, {path.suffix}": (
            timed(list, kcm.read(path))[0],
            command("build", path, "-o", scratch / "new.kcm", "--force")[0],
        )
        for path in write_formats(records, scratch)
    }


def nights(records, scratch):
    """The usual and the worst night of a year, on a map that is built on its first month."""
    days = pd.DataFrame(records).groupby("date").indices.values()
    batches = [[records[number] for number in day] for day in days]
    model = kcm.KeywordClusterMap(fields=["source"], n_jobs=JOBS)
    model.fit([each for batch in batches[:30] for each in batch])
    seconds = []
    for batch in batches[30:]:
        before = copy(model)
        seconds.append(timed(model.partial_fit, batch)[0])
        if seconds[-1] == max(seconds):
            before.save(scratch / "worst.kcm")
            write_records(scratch / "worst.jsonl", batch)
    worst = ("update", scratch / "worst.kcm", scratch / "worst.jsonl")
    return {
        "the median night of a year": (np.median(seconds), None),
        "the worst night": (max(seconds), command(*worst)[0]),
    }


def run(data, scratch):
    for name, texts in corpora(data):
        heading(f"{name}: {len(texts):,} documents", "Work", *COLUMNS)
        for measure in (operations, formats, nights):
            tenth, whole = (measure(as_records(some), scratch) for some in (texts[::10], texts))
            for work in whole:
                seconds = (each[work][kind] for kind in (0, 1) for each in (tenth, whole))
                row(work, *("" if s is None else duration(s) for s in seconds))
