"""Matching by meaning: kcm beside term vectors from scikit-learn, and beside MiniLM.

MiniLM needs sentence-transformers. Its vectors are kept in the folder that KCM_BENCHMARK_CACHE
names, if any, and are read from there without it.
"""

import importlib.util
import os
from dataclasses import replace
from pathlib import Path

import numpy as np
from scipy.optimize import linear_sum_assignment
from sklearn.cluster import KMeans
from sklearn.feature_extraction.text import CountVectorizer, TfidfTransformer
from sklearn.metrics import normalized_mutual_info_score as nmi
from sklearn.preprocessing import normalize
from sklearn.utils.extmath import randomized_svd

import kcm
from benchmarks.common import JOBS, SEEDS, accuracy, corpus, duration, heading, row, timed

HELD_OUT = ("zh_headlines", "en_newsgroups", "zh_news")
WHOLE = ("en_stackoverflow", "en_stories", "en_banking")


def matched_accuracy(labels, topics):
    """With the best one-to-one matching of topics to labels. Topic -1 matches none."""
    table = np.zeros((topics.max() + 2, len(set(labels))))
    np.add.at(table, (topics, np.unique(labels, return_inverse=True)[1]), 1)
    return table[linear_sum_assignment(-table[:-1])].sum() / len(labels)


def with_kcm(documents, labels, cut, seed):
    """Topics of the scored documents, the accuracy of a 20x20 map, and the seconds of the build."""
    whole = cut == len(documents)
    model = kcm.KeywordClusterMap(
        None if whole else (20, 20), n_topics=len(set(labels)), random_state=seed, n_jobs=JOBS
    )
    seconds = timed(model.fit, documents[:cut])[0]
    neurons = model.labels_ if whole else model.predict(documents)
    topics = np.append(model.neuron_topics_, -1)[neurons]
    return (
        topics if whole else topics[cut:],
        None if whole else accuracy(neurons, labels, cut),
        seconds,
    )


def k_means(vectors, labels, cut, seed):
    seconds, model = timed(KMeans(len(set(labels)), n_init=3, random_state=seed).fit, vectors[:cut])
    return model.labels_ if cut == len(vectors) else model.predict(vectors[cut:]), None, seconds


def svd_vectors(documents, cut):
    """Idf-weighted words, and the characters of short Chinese texts, on 64 singular vectors."""
    import rjieba

    def words(text):
        return [*rjieba.cut(text), *(f"+{c}" for c in text * (len(text) < 60) if c >= "\u3400")]

    texts = [f"{d.title or ''} {d.text}" for d in documents]
    options = {"stop_words": "english"} if texts[0].isascii() else {"analyzer": words}
    X = TfidfTransformer().fit_transform(
        CountVectorizer(binary=True, min_df=2, **options).fit_transform(texts)
    )
    sums = np.asarray(X[:cut].sum(axis=0)).ravel()
    X = X.multiply((sums + sums.mean()) ** -0.5).tocsr()
    return normalize(X @ randomized_svd(X[:cut], 64, n_iter=6, random_state=0)[2].T)


def minilm(name, documents, scratch):
    """The vectors and the seconds that they took, if they can be had."""
    path = Path(os.environ.get("KCM_BENCHMARK_CACHE", scratch), f"{name}.npz")
    if (
        not path.exists()
        and name != "zh_news"
        and importlib.util.find_spec("sentence_transformers")
    ):
        from sentence_transformers import SentenceTransformer

        kind = "paraphrase-multilingual-MiniLM-L12-v2" if name[:2] == "zh" else "all-MiniLM-L6-v2"
        model = SentenceTransformer(f"sentence-transformers/{kind}", device="cpu")
        texts = [" ".join(filter(None, [d.title, d.text])) for d in documents]
        seconds, vectors = timed(lambda: model.encode(texts, normalize_embeddings=True))
        np.savez(path, vectors=vectors, seconds=seconds)
    if not path.exists():
        return None, 0
    with np.load(path) as stored:
        return stored["vectors"], float(stored["seconds"])


def run(data, scratch):
    heading(
        "Topics and accuracy", "Corpus", "Method", "NMI", "Matched accuracy", "Accuracy", "Time"
    )
    for name in (*HELD_OUT, *WHOLE):
        documents, labels, cut = corpus(data, name)
        cut = cut if name in HELD_OUT else len(documents)
        methods = {"kcm": (with_kcm, documents, 0)}
        seconds, vectors = timed(svd_vectors, documents, cut)
        methods["SVD, k-means"] = k_means, vectors, seconds
        vectors, seconds = minilm(name, documents, scratch)
        if vectors is not None:
            embedded = [replace(d, embedding=v) for d, v in zip(documents, vectors, strict=True)]
            methods["MiniLM, k-means"] = k_means, vectors, seconds
            methods["kcm with MiniLM"] = with_kcm, embedded, seconds
        scored = labels[cut:] if name in HELD_OUT else labels
        for method, (function, inputs, before) in methods.items():
            topics, accuracies, seconds = zip(
                *(function(inputs, labels, cut, seed) for seed in SEEDS), strict=True
            )
            row(
                name,
                method,
                *(
                    float(np.mean([score(scored, t) for t in topics]))
                    for score in (nmi, matched_accuracy)
                ),
                float(np.mean(accuracies)) if accuracies[0] else "",
                duration(before + np.median(seconds)),
            )
