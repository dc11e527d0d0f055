"""Seeded topics, documents with two topics, several labels, and the time of edits and questions."""

import time

import numpy as np
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.metrics import f1_score
from sklearn.multiclass import OneVsRestClassifier
from sklearn.preprocessing import MultiLabelBinarizer
from sklearn.svm import LinearSVC

import kcm
from benchmarks.common import (
    JOBS,
    SEEDS,
    command,
    corpus,
    duration,
    heading,
    records,
    row,
    spread,
    timed,
)

# Model-written from each label's name, before any run.
SEED_WORDS = {
    "zh_news": {
        "招聘": "招聘 求职 面试",
        "旅游": "旅游 游客 景点",
        "文化": "文化 历史 文学",
        "教育": "教育 学生 考试",
        "IT": "电脑 互联网 软件",
        "体育": "体育 比赛 球队",
        "健康": "健康 医生 疾病",
        "军事": "军事 军队 武器",
        "财经": "股票 投资 经济",
    },
    "en_newsgroups": {
        "alt.atheism": "atheism atheist god",
        "comp.graphics": "graphics image 3D",
        "comp.os.ms-windows.misc": "Windows Microsoft DOS",
        "comp.sys.ibm.pc.hardware": "IBM PC motherboard",
        "comp.sys.mac.hardware": "Mac Apple Macintosh",
        "comp.windows.x": "X11 Motif xterm",
        "misc.forsale": "sale sell offer",
        "rec.autos": "car auto engine",
        "rec.motorcycles": "motorcycle bike ride",
        "rec.sport.baseball": "baseball pitcher inning",
        "rec.sport.hockey": "hockey NHL puck",
        "sci.crypt": "encryption cryptography key",
        "sci.electronics": "electronics circuit voltage",
        "sci.med": "medicine doctor disease",
        "sci.space": "space NASA orbit",
        "soc.religion.christian": "Christian Jesus church",
        "talk.politics.guns": "gun firearm weapon",
        "talk.politics.mideast": "Israel Arab Palestinian",
        "talk.politics.misc": "politics government president",
        "talk.religion.misc": "religion faith belief",
    },
}


def seeded(data, name, seed, jobs=JOBS):
    """The share of held-out documents with the right name: by kcm, and by counting seed words."""
    documents, labels, cut = corpus(data, name)
    seeds = {label: words.split() for label, words in SEED_WORDS[name].items()}
    model = kcm.KeywordClusterMap(seed_topics=seeds, random_state=seed, n_jobs=jobs).fit(
        documents[:cut]
    )
    names = [r["topic_name"] for r in model.annotate(documents[cut:], n_keywords=0)]
    matched = []
    for document in documents[cut:]:
        words = [
            w.lower().removesuffix("s")
            for w in model.tokenize(f"{document.title or ''} {document.text}")
        ]
        counts = {
            label: sum(words.count(w.lower().removesuffix("s")) for w in own)
            for label, own in seeds.items()
        }
        matched.append(max(counts, key=counts.get) if any(counts.values()) else None)
    return *(float(np.mean(np.array(said) == labels[cut:])) for said in (names, matched)), len(
        model.topics_
    )


def joined(data, name, seed, jobs=JOBS):
    """The share of 1,000 held-out pairs whose first two topics are mostly of their two labels.

    Also that share among the pairs whose articles both get such a topic by themselves.
    """
    documents, labels, cut = corpus(data, name)
    rows, rng = [], np.random.default_rng(seed)
    model = kcm.KeywordClusterMap(random_state=seed, n_jobs=jobs).fit(
        documents[:cut], annotations=rows.extend
    )
    topics, meanings = np.array([r["topic"] for r in rows]), {}
    for topic in set(topics.tolist()):
        found, counts = np.unique(labels[:cut][topics == topic], return_counts=True)
        meanings[topic] = found[counts.argmax()]
    pairs = [
        (a, b) for a, b in rng.integers(cut, len(labels), (1500, 2)) if labels[a] != labels[b]
    ][:1000]
    texts = [
        "\n".join(f"{documents[n].title or ''}\n{documents[n].text}" for n in pair)
        for pair in pairs
    ]
    alone = [meanings.get(r["topic"]) for r in model.annotate(documents[cut:], n_keywords=0)]
    said = [
        {meanings.get(t) for t, _ in r["topics"][:2]} for r in model.annotate(texts, n_keywords=0)
    ]
    right = np.array(
        [two == {labels[a], labels[b]} for two, (a, b) in zip(said, pairs, strict=True)]
    )
    possible = np.array([all(alone[n - cut] == labels[n] for n in pair) for pair in pairs])
    return float(right.mean()), float(right[possible].mean())


def several_labels(data, seed, jobs=JOBS):
    """Micro-F1 and seconds of kcm and of LinearSVC, with the last fifth of the articles held
    out."""
    articles = [a for a in records(data, "en_reuters") if a.get("labels")]
    documents = [kcm.Document(None, a["text"], a.get("title")) for a in articles]
    labels, cut = [a["labels"] for a in articles], len(articles) * 4 // 5
    binarizer = MultiLabelBinarizer().fit(labels)
    truth, texts = binarizer.transform(labels), [f"{d.title or ''}\n{d.text}" for d in documents]
    seen = truth[:cut].any(axis=0)

    def ours():
        model = kcm.TextClassifier(random_state=seed, n_jobs=jobs).fit(
            documents[:cut], labels[:cut]
        )
        return binarizer.transform(model.predict(documents[cut:]))

    def peer():
        vectorizer, said = TfidfVectorizer(sublinear_tf=True), np.zeros_like(truth[cut:])
        model = OneVsRestClassifier(LinearSVC()).fit(
            vectorizer.fit_transform(texts[:cut]), truth[:cut, seen]
        )
        said[:, seen] = model.predict(vectorizer.transform(texts[cut:]))
        return said

    return [
        (f1_score(truth[cut:], said, average="micro"), seconds)
        for seconds, said in map(timed, (ours, peer))
    ]


def edits(data, scratch):
    path = scratch / "news.kcm"
    kcm.KeywordClusterMap(n_jobs=JOBS).fit(corpus(data, "zh_news")[0]).save(path)
    for method, arguments, words in (
        ("rename", (0, "Sport"), (0, "Sport")),
        ("merge", ([0, 1],), (0, 1)),
        ("split", (0,), (0,)),
        ("drop_keywords", (["记者"],), ("记者",)),
    ):
        model, started = kcm.load(path, n_jobs=JOBS), time.perf_counter()
        getattr(model, method)(*arguments)
        seconds = time.perf_counter() - started
        whole = command(
            "edit",
            path,
            method.replace("_", "-"),
            *words,
            "-o",
            scratch / "out.kcm",
            "--force",
            repeats=3,
        )
        row(method, duration(seconds), duration(whole[0]))


def run(data, scratch):
    heading(
        "Our own categories",
        "Corpus",
        "Right name",
        "By the seed words",
        "Topics",
        "Both topics first",
        "where each is right alone",
    )
    for name in SEED_WORDS:
        ours, matched, topics = zip(*(seeded(data, name, seed) for seed in SEEDS), strict=True)
        row(
            name,
            spread(ours),
            matched[0],
            round(np.mean(topics)),
            *map(spread, zip(*(joined(data, name, s) for s in SEEDS), strict=True)),
        )
    heading("Several labels, en_reuters", "Classifier", "Micro-F1", "Time")
    results = zip(*(several_labels(data, seed) for seed in SEEDS), strict=True)
    for name, runs in zip(("kcm", "LinearSVC"), results, strict=True):
        row(
            name,
            spread([f1 for f1, _ in runs]),
            duration(np.median([seconds for _, seconds in runs])),
        )
    heading("Edits on zh_news", "Edit", "In Python", "The whole command")
    edits(data, scratch)
