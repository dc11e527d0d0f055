"""What updates keep, and what they cost."""

import copy

import numpy as np

import kcm
from benchmarks.common import JOBS, accuracy, corpus, duration, heading, row, timed, topics_of


def fit(documents, **options):
    return kcm.KeywordClusterMap(n_jobs=JOBS).fit(documents, **options)


def run(data, scratch):
    heading("Updates on zh_news", "Run", "Measure", "Result")
    documents, labels, cut = corpus(data, "zh_news")

    split = len(documents) * 10 // 11
    old = fit(documents[:split])
    seconds, new = timed(lambda: copy.copy(old).partial_fit(documents[split:]), repeats=3)
    rebuilding = timed(fit, documents, repeats=3)[0]
    name = "10% more"
    row(
        name,
        "old documents that keep their neuron",
        np.mean(new.predict(documents[:split]) == old.labels_),
    )
    row(
        name,
        "that keep their topic",
        np.mean(topics_of(new, documents[:split]) == topics_of(old, documents[:split])),
    )
    row(name, "time", f"{duration(seconds)}, {rebuilding / seconds:.1f}x faster than a rebuild")

    first, name = documents[: cut // 2], "half, then 30 updates"
    model = fit(first)
    start, before = copy.copy(model), topics_of(model, first)
    for night in np.array_split(np.arange(cut // 2, cut), 30):
        model.partial_fit([documents[n] for n in night])
    scores = [accuracy(m.predict(documents), labels, cut) for m in (model, fit(documents[:cut]))]
    row(name, "accuracy", "{:.3f}, and a rebuild's is {:.3f}".format(*scores))
    row(name, "first half that keeps its topic", np.mean(topics_of(model, first) == before))
    rebuilt = fit(documents[:cut], start_from=start)
    row(
        "half, then a rebuild from it",
        "first half that keeps its topic",
        np.mean(topics_of(rebuilt, first) == before),
    )

    sport, others = (
        [
            d
            for d, label in zip(documents, labels.tolist(), strict=True)
            if (label == "体育") is wanted
        ]
        for wanted in (True, False)
    )
    model, name = fit(others), "without 体育, then fed it"
    before = topics_of(model, others)
    topic = model.partial_fit(sport).summary_["changes"]["new_topics"][0]
    row(
        name,
        f"taken by the new topic {' '.join(topic['keywords'][:4])}",
        np.mean(topics_of(model, sport) == topic["id"]),
    )
    row(name, "old documents that keep their topic", np.mean(topics_of(model, others) == before))
