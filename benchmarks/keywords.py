"""A document's own keywords, its related ones, and what the markup of posts costs."""

import importlib.util
import random
from functools import cache

import numpy as np
from nltk.stem import PorterStemmer
from sklearn.metrics import normalized_mutual_info_score as nmi

import kcm
from benchmarks.common import (
    JOBS,
    SEEDS,
    corpus,
    duration,
    heading,
    records,
    row,
    spread,
    timed,
    topics_of,
)

stem = cache(PorterStemmer().stem)


def f1(found, rows):
    """The mean over documents, on Porter stems."""
    sets = [
        [{" ".join(map(stem, w.lower().split())) for w in words} for words in (mine, r["keywords"])]
        for mine, r in zip(found, rows, strict=True)
    ]
    return float(
        np.mean([2 * len(mine & theirs) / (len(mine) + len(theirs)) for mine, theirs in sets])
    )


def peers(name):
    """Each one's name, and its function from texts to five keywords each. Models load first."""
    import jieba.analyse

    chinese = name.startswith("zh")
    jieba.initialize()
    cut = (lambda text: " ".join(jieba.cut(text))) if chinese else str
    yield "`extract_tags`", lambda texts: [jieba.analyse.extract_tags(text, 5) for text in texts]
    if importlib.util.find_spec("yake"):
        import yake

        extractor = yake.KeywordExtractor(lan=name[:2], n=1 if chinese else 3, top=5)
        yield (
            "YAKE",
            lambda texts: [[w for w, _ in extractor.extract_keywords(cut(t))] for t in texts],
        )
    if importlib.util.find_spec("keybert"):
        from keybert import KeyBERT

        model = KeyBERT("paraphrase-multilingual-MiniLM-L12-v2" if chinese else "all-MiniLM-L6-v2")
        options = {"keyphrase_ngram_range": (1, 1 if chinese else 2), "top_n": 5}
        yield (
            "KeyBERT",
            lambda texts: [
                [w for w, _ in found]
                for found in model.extract_keywords(list(map(cut, texts)), **options)
            ],
        )


def own(data):
    heading("Own keywords, on the last 400 abstracts", "Corpus", "Method", "F1@5", "Time")
    for name in ("zh_abstracts", "en_abstracts"):
        (documents, _, cut), rows = corpus(data, name), records(data, name)
        model = kcm.KeywordClusterMap(n_jobs=JOBS).fit(documents[:cut])
        seconds, found = timed(
            lambda m=model, d=documents[cut:]: [a["keywords"] for a in m.annotate(d, n_keywords=5)]
        )
        row(name, "kcm", f1(found, rows[cut:]), duration(seconds))
        for method, extract in peers(name):
            seconds, found = timed(extract, [f"{d.title or ''}\n{d.text}" for d in documents[cut:]])
            row(name, method, f1(found, rows[cut:]), duration(seconds))


def borne_out(model, documents):
    """For the first thirds of long articles: the share of their first five related keywords that
    the rest holds, and how many each has."""
    texts = [document.text for document in documents if len(document.text) > 600]
    rows = model.annotate([text[: len(text) // 3] for text in texts], n_keywords=5)
    held = [
        word.lower() in text[len(text) // 3 :].lower()
        for text, r in zip(texts, rows, strict=True)
        for word in r["related_keywords"]
    ]
    return float(np.mean(held)), len(held) / len(texts)


def as_post(text, rng):
    users, faces = (
        ["小明同学", "爱吃鱼的猫_88", "财经观察家", "Lily-莉莉"],
        ["[哈哈]", "[泪]", "[doge]", "[good]", "[赞]"],
    )
    head = rng.choice(["", "转发微博 ", f"回复@{rng.choice(users)}:", f"//@{rng.choice(users)}: "])
    tail = rng.choice(
        ["", " O网页链接", " http://t.cn/RxK3a9", f" @{rng.choice(users)} ", " ...展开全文c"]
    )
    return head + text + rng.choice(faces) * rng.randrange(3) + tail


def markup(data, seed):
    """NMI on 5,000 headlines, plain and as posts."""
    documents, labels, _ = corpus(data, "zh_headlines")
    plain, rng = [document.text for document in documents[:5000]], random.Random(seed)
    return [
        nmi(
            labels[:5000],
            topics_of(kcm.KeywordClusterMap(n_topics=10, random_state=seed).fit(texts), texts),
        )
        for texts in (plain, [as_post(text, rng) for text in plain])
    ]


def run(data, scratch):
    own(data)
    heading("Related keywords", "Corpus", "Borne out", "A document")
    for name in ("zh_news", "en_newsgroups", "en_reuters"):
        documents, _, cut = corpus(data, name)
        row(
            name,
            *borne_out(kcm.KeywordClusterMap(n_jobs=JOBS).fit(documents[:cut]), documents[cut:]),
        )
    heading("NMI on 5,000 headlines", "Plain", "With the markup of posts")
    row(*map(spread, zip(*(markup(data, seed) for seed in SEEDS), strict=True)))
