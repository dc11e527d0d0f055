"""Whole commands beside whole peer pipelines."""

import gzip
import json
import re
from functools import partial

import numpy as np
from sklearn.metrics import normalized_mutual_info_score

import kcm
from benchmarks import peers
from benchmarks.common import (
    accuracy,
    command,
    corpus,
    duration,
    heading,
    isolated,
    process,
    records,
    row,
    timed,
    topics_of,
)


def serial_share(source):
    """The share of a one-core build that lies outside the items which threads and workers share."""
    from kcm.parallel import threads

    shared, depth = [], 0

    def clocked(mapper):
        def run_item(function, item):
            nonlocal depth
            depth += 1
            seconds, result = timed(function, item)
            depth -= 1
            shared.append(seconds * (depth == 0))
            return result

        return lambda function, *rest: mapper(partial(run_item, function), *rest)

    # Before the modules that use them are imported.
    threads.ordered_map, threads.thread_map = map(
        clocked, (threads.ordered_map, threads.thread_map)
    )
    seconds = timed(kcm.KeywordClusterMap((32, 32), n_jobs=1).fit, kcm.read(source))[0]
    return 1 - sum(shared) / seconds


def short_texts(data):
    """Over 40,000 in each language, with their labels."""
    english = [
        row | {"id": f"{name} {row['id']}", "label": f"{name} {row['label']}"}
        for name in ("en_banking", "en_stackoverflow", "en_stories")
        for row in records(data, name)
    ]
    sentences = [
        {"id": f"{row['id']} {number}", "text": text, "label": row["label"]}
        for row in records(data, "zh_news")
        for number, text in enumerate(re.findall(r"[^。\n]{15,}。", row["text"])[:2])
    ]
    return {"short English": english, "short Chinese": records(data, "zh_headlines") + sentences}


def beside_the_plain_recipe(data, scratch):
    heading(
        "Whole processes, in turns",
        *("Corpus", "Documents", "kcm", "NMI", "Plain recipe", "NMI", "Ratio", "One core over two"),
    )
    source, path, out = scratch / "texts.jsonl.gz", scratch / "map.kcm", scratch / "peer.npy"
    corpora = {name: records(data, name) for name in ("zh_news", "en_newsgroups")}
    for name, rows in (corpora | short_texts(data)).items():
        with gzip.open(source, "wt", 6, encoding="utf-8") as stream:
            stream.writelines(json.dumps(each, ensure_ascii=False) + "\n" for each in rows)
        build = ("build", source, "-o", path, "--force")
        runs = [
            (
                command(*build)[0],
                process(peers.__file__, "plain", source, out)[0],
                process("-m", "kcm", *build, "--jobs", 1)[0],
            )
            for _ in range(3)
        ]
        mine, theirs, one_core = np.median(runs, axis=0)
        labels = [str(each["label"]) for each in rows]
        row(
            name,
            f"{len(rows):,}",
            duration(mine),
            normalized_mutual_info_score(labels, topics_of(kcm.load(path), kcm.read(source))),
            duration(theirs),
            normalized_mutual_info_score(labels, np.load(out)),
            f"{theirs / mine:.1f}x",
            f"{one_core / mine:.2f}x",
        )


def run(data, scratch):
    beside_the_plain_recipe(data, scratch)
    source, path, out = data / "zh_news.jsonl.gz", scratch / "news.kcm", scratch / "peer.npy"
    documents, labels, cut = corpus(data, "zh_news")
    heading(
        "Whole processes on zh_news",
        "Command",
        "Time",
        "Peak MB",
        "Accuracy",
        "Peer",
        "Time",
        "Peak MB",
        "Accuracy",
        "Ratio",
    )
    build = ("build", source, "-o", path, "--force", "--shape", "32x32")
    for name, peer, arguments in (
        ("som", "rjieba, CountVectorizer, sparse-som", build),
        ("lda", "jieba, CountVectorizer, tomotopy LDA", build),
        (
            "tags",
            "`jieba.analyse.extract_tags`",
            ("annotate", path, source, "-o", scratch / "a.jsonl"),
        ),
    ):
        mine, my_peak = command(*arguments, repeats=3)
        theirs, peak = process(peers.__file__, name, source, out)
        results = (kcm.load(path).predict(documents), np.load(out))
        scores = [""] * 2 if name == "tags" else [accuracy(r, labels, cut) for r in results]
        row(
            f"`kcm {arguments[0]}`",
            duration(mine),
            round(my_peak),
            scores[0],
            peer,
            duration(theirs),
            round(peak),
            scores[1],
            f"{theirs / mine:.1f}x",
        )

    heading("The same build", "Run", "Time", "Of the plain build's")
    annotating, one_core = (
        (*build, "--annotate", scratch / "a.jsonl"),
        ("-m", "kcm", *build, "--jobs", 1),
    )
    # In turns, so that a slow spell of the machine falls on all three.
    runs = [(command(*build)[0], command(*annotating)[0], process(*one_core)[0]) for _ in range(5)]
    medians = np.median(runs, axis=0)
    for name, seconds in zip(("plain", "with `--annotate`", "on one core"), medians, strict=True):
        row(name, duration(seconds), f"{seconds / medians[0]:.2f}x")
    row("serial, on one core", "", f"{isolated(serial_share, source)[0]:.0%}")

    heading("Latency on the 32x32 map", "Work", "Result")
    model = kcm.load(path)
    for name, call in {
        "`predict`, one article": lambda document: model.predict([document]),
        "`similar`, one article": model.similar,
        "`search`, two words": lambda _: model.search("手机 资费"),
    }.items():
        row(name, duration(np.median([timed(call, document)[0] for document in documents[:500]])))
    related = command("related", path, "旅游", repeats=15)[0]
    bare = process("-c", "import numpy", repeats=15)[0]
    row(
        "`kcm related`, whole process", f"{duration(related)}, {related / bare:.1f}x `import numpy`"
    )
    row("The map file", f"{path.stat().st_size / 1e6:.1f} MB")
