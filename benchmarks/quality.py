"""Maps, topics and similar documents, on held-out documents."""

import warnings

import numpy as np
import opencc
from sklearn.decomposition import NMF
from sklearn.feature_extraction.text import TfidfTransformer
from sklearn.metrics import normalized_mutual_info_score as nmi

import kcm
from benchmarks import peers
from benchmarks.common import (
    JOBS,
    SEEDS,
    accuracy,
    corpus,
    duration,
    heading,
    row,
    spread,
    timed,
    topics_of,
)


def npmi(presence, topics):
    """Mean NPMI of each topic's word pairs over documents; -1 for a pair that never meets."""
    scores = []
    for terms in topics:
        columns = presence[:, terms].toarray()
        joint = columns.T @ columns / len(columns)
        a, b = np.triu_indices(len(terms), 1)
        with np.errstate(all="ignore"):
            pairs = np.log(joint[a, b] / joint[a, a] / joint[b, b]) / -np.log(joint[a, b])
        scores.append(np.where(joint[a, b] > 0, pairs, -1).mean())
    return np.mean(scores)


def word_counts(model, documents):
    """Counts over the model's terms, and the single words among them that the peers use."""
    state = model.state_
    # As one text, since kcm's extra weight on a title is no part of the peers' methods.
    tokens = state.tokenizer([("", f"{d.title or ''}\n{d.text}") for d in documents])
    counts = state.lexicon.vectors(tokens).rows.to_scipy()
    terms = state.vocabulary.terms
    usable = (
        (terms.sizes == 1)
        & (terms.frequencies >= 5)
        & (terms.frequencies < 0.3 * state.vocabulary.documents)
    )
    return counts, np.flatnonzero(usable)[:30_000]


def peer_topics(counts, words, cut, count, seed):
    X = counts[:, words]
    weighted = TfidfTransformer(sublinear_tf=True).fit(X[:cut]).transform(X)
    with warnings.catch_warnings(action="ignore"):
        nmf = NMF(count, random_state=seed).fit(weighted[:cut])
        yield (
            "NMF",
            nmf.transform(weighted[cut:]).argmax(axis=1),
            words[np.argsort(-nmf.components_)[:, :10]],
        )
        lda = peers.train_lda(X[:cut], count, seed)
        new = [lda.make_doc(document or ["-1"]) for document in peers.word_lists(X[cut:])]
        found = np.argmax(lda.infer(new, workers=JOBS)[0], axis=1)
    yield (
        "LDA",
        found,
        [words[[int(word) for word, _ in lda.get_topic_words(t)]] for t in range(count)],
    )


def maps(data):
    heading(
        "20x20 maps, three seeds", "Corpus", "Accuracy", "Topographic error", "Keywords a neuron"
    )
    fitted = {}
    for name in ("zh_news", "zh_news in Traditional", "en_newsgroups", "zh_headlines"):
        documents, labels, cut = corpus(data, name.split()[0])
        if " " in name:
            convert = opencc.OpenCC("s2tw").convert
            documents = [kcm.Document(d.id, convert(d.text)) for d in documents]
        options = {"n_topics": len(set(labels)), "n_jobs": JOBS}
        models = [
            kcm.KeywordClusterMap((20, 20), random_state=s, **options).fit(documents[:cut])
            for s in SEEDS
        ]
        counts = [len(m.keywords(n)) for m in models for n in np.flatnonzero(m.hits_)]
        scores = [accuracy(m.predict(documents), labels, cut) for m in models]
        row(
            name,
            spread(scores),
            spread([m.topographic_error(documents[cut:]) for m in models]),
            f"{min(counts)} to {max(counts)}",
        )
        fitted[name] = models, documents, labels, cut
    return {name: fitted[name] for name in ("zh_news", "en_newsgroups")}


def topics(fitted):
    heading(
        "As many topics as labels, three seeds",
        "Corpus",
        "Method",
        "NMI",
        "Top-10 NPMI",
        "Distinct keywords",
    )
    for name, (models, documents, labels, cut) in fitted.items():
        counts, words = word_counts(models[0], documents)
        presence = models[0].vectorize(documents[cut:]).tocsc()
        numbers = {w: n for n, w in enumerate(models[0].vocabulary_)}
        results = {}
        for seed, model in zip(SEEDS, models, strict=True):
            own = [[numbers[word] for word, _ in topic.keywords[:10]] for topic in model.topics_]
            for method, found, best in [
                ("kcm", topics_of(model, documents[cut:]), own),
                *peer_topics(counts, words, cut, len(own), seed),
            ]:
                results.setdefault(method, []).append(
                    (
                        nmi(labels[cut:], found),
                        npmi(presence, best),
                        len(np.unique(best)) / np.size(best),
                    )
                )
        for method, scores in results.items():
            row(name, method, *map(spread, zip(*scores, strict=True)))


def similar(fitted):
    heading(
        "Top ten similar documents that share the label",
        "Corpus",
        "kcm",
        "tf-idf cosine",
        "A kcm query",
    )
    for name, ((model, *_), documents, labels, cut) in fitted.items():
        queries = slice(cut, cut + 1000)
        label_of = dict(zip((d.id for d in documents), labels, strict=True))
        counts = word_counts(model, documents)[0]
        X = TfidfTransformer(sublinear_tf=True).fit(counts[:cut]).transform(counts)
        nearest = np.argsort(-(X[queries] @ X[:cut].T).toarray())[:, :10]
        seconds, found = zip(*(timed(model.similar, d) for d in documents[queries]), strict=True)
        shared = [
            sum(label_of[i] == label for i, _ in hits) / 10
            for hits, label in zip(found, labels[queries], strict=True)
        ]
        row(
            name,
            np.mean(shared),
            np.mean(labels[nearest] == labels[queries, None]),
            duration(np.median(seconds)),
        )


def run(data, scratch):
    fitted = maps(data)
    topics(fitted)
    similar(fitted)
