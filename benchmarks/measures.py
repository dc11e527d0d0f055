"""The measures of quality that `--check` guards. Each takes the data's folder and a seed.

Higher is better in all of them. Each runs on one core.
"""

import json
import tarfile
import tempfile
from pathlib import Path

import numpy as np
from sklearn.metrics import normalized_mutual_info_score as nmi

import kcm
from benchmarks import editing, feeding, keywords, pages, streams
from benchmarks.common import accuracy, corpus, records, topics_of


def built(documents, seed, **options):
    return kcm.KeywordClusterMap(random_state=seed, n_jobs=1, **options).fit(documents)


def held_out(data, name, seed):
    """Under the defaults, on the last fifth of a corpus."""
    documents, labels, cut = corpus(data, name)
    model = built(documents[:cut], seed)
    neurons = np.append(model.labels_, model.predict(documents[cut:]))
    topics = np.append(model.neuron_topics_, -1)[neurons[cut:]]
    return {
        f"{name} accuracy": accuracy(neurons, labels, cut),
        f"{name} NMI": nmi(labels[cut:], topics),
        f"{name} coherence": np.mean([topic.coherence for topic in model.topics_]),
    }


def long_chinese(data, seed):
    return held_out(data, "zh_news", seed)


def long_english(data, seed):
    return held_out(data, "en_newsgroups", seed)


def short_texts(data, seed):
    """With as many topics as labels."""
    found = held_out(data, "zh_headlines", seed)
    for name in ("zh_headlines", "en_stackoverflow", "en_stories"):
        documents, labels, _ = corpus(data, name)
        model = built(documents, seed, n_topics=len(set(labels)))
        topics = np.append(model.neuron_topics_, -1)[model.labels_]
        found[f"{name} NMI, count given"] = nmi(labels, topics)
    return found


def stories(data, seed):
    documents, labels, _ = corpus(data, "en_stories")
    subtopics = {row["id"]: row["subtopic"] for row in built(documents, seed).documents()}
    return {"en_stories subtopic NMI": nmi(labels, [subtopics[str(d.id)] for d in documents])}


def own_keywords(data, seed):
    found = {}
    for name in ("zh_abstracts", "en_abstracts"):
        documents, _, cut = corpus(data, name)
        rows = built(documents[:cut], seed).annotate(documents[cut:], n_keywords=5)
        found[f"{name} keyword F1"] = keywords.f1(
            [row["keywords"] for row in rows], records(data, name)[cut:]
        )
    return found


def seed_topics(data, seed):
    found = {}
    for name, words in editing.SEED_WORDS.items():
        documents, labels, _ = corpus(data, name)
        seeds = {label: own.split() for label, own in words.items()}
        model = built(documents[:5000], seed, seed_topics=seeds)
        names = {topic.id: topic.name for topic in model.topics_}
        said = [names.get(topic) for topic in topics_of(model, documents[5000:7000])]
        found[f"{name} seeds"] = np.mean(said == labels[5000:7000])
    return found


def short_stream(data, seed):
    """Ten of the newsgroups come and go over 60 nights."""
    documents, labels, _ = corpus(data, "en_newsgroups")
    chosen = np.isin(labels, np.random.default_rng(seed).permutation(sorted(set(labels)))[:10])
    documents, labels = [documents[n] for n in np.flatnonzero(chosen)], labels[chosen]
    nights = streams.nights_of(labels, 4, seed, first=600, nights=60, nightly=50)
    return {
        name: streams.stream(documents, labels, nights, 1, half_life=15, index=index)["accuracy"]
        for name, index in (("stream accuracy", True), ("stream accuracy, no index", False))
    }


def fed_maps(data, seed):
    """Purity less one build's, as a mean of four nights, from a small start to 2,000 documents."""
    found = {}
    for name, first in (("en_newsgroups", 60), ("zh_headlines", 100)):
        documents, labels = feeding.shortened(data, name, 2000)
        gaps, ratios, _ = feeding.fed(
            documents, labels, first, 200, checked=4, jobs=1, random_state=seed
        )
        found[f"{name} fed, purity gap"] = np.mean(gaps)
        found[f"{name} fed, like count"] = np.mean([min(ratio, 1 / ratio) for ratio in ratios])
    documents, labels, _ = corpus(data, "en_newsgroups")
    return found | {
        "small subjects": np.mean(
            [feeding.small_subjects(documents, labels, 3 * seed + n, 1) for n in range(3)]
        ),
        "new language purity": feeding.new_language(data, seed, 1)[0],
    }


def news_days(data, seed):
    figures = {}
    for half_life, suffix in ((None, ""), (30, ", half-life")):
        found = streams.reuters(data, 1, half_life=half_life, random_state=seed)
        for name in (*streams.STORIES, "keep their topic"):
            figures[f"en_reuters {name}{suffix}"] = found[name]
    return figures


def page_text(data, seed):
    with tempfile.TemporaryDirectory() as scratch:
        with tarfile.open(data / "mixed_pages.tar.xz") as archive:
            archive.extractall(scratch, filter="data")
        answers = json.loads(Path(scratch, "answers.json").read_text("utf-8"))
        text, _, dates, titles = pages.scores(pages.with_kcm(Path(scratch, "pages")), answers)
    return {"page F": text, "page dates": dates, "page titles": titles}


# The slowest first, so that the processes end together.
MEASURES = (
    short_stream,
    news_days,
    fed_maps,
    long_chinese,
    seed_topics,
    short_texts,
    long_english,
    page_text,
    own_keywords,
    stories,
)
