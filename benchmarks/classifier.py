"""The tanh network beside scikit-learn's MLP and LinearSVC."""

import warnings

import numpy as np
import pandas as pd
import rjieba
from sklearn import datasets
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.model_selection import StratifiedKFold, cross_validate
from sklearn.neural_network import MLPClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.svm import LinearSVC

import kcm
from benchmarks.common import JOBS, SEEDS, corpus, duration, heading, row, spread, timed


def mlp():
    return make_pipeline(StandardScaler(), MLPClassifier((32,), activation="tanh", random_state=0))


def cross_validated(model, X, y):
    """The accuracy under each shuffle, and the median seconds of a fit."""
    with warnings.catch_warnings(action="ignore"):
        runs = [
            cross_validate(model, X, y, cv=StratifiedKFold(5, shuffle=True, random_state=seed))
            for seed in SEEDS
        ]
    return [r["test_score"].mean() for r in runs], np.median([r["fit_time"] for r in runs])


def run(data, scratch):
    table = pd.read_csv(data / "steel_plates_faults.csv")
    y, X = table.pop("label").to_numpy(), table.to_numpy()
    heading("Steel plates, 5-fold, three shuffles", "Classifier", "Accuracy", "A fit")
    for name, model in {
        "kcm, defaults": kcm.PatternClassifier(n_jobs=JOBS),
        "kcm, 32 neurons": kcm.PatternClassifier(32, n_jobs=JOBS),
        "kcm, 32 neurons, momentum": kcm.PatternClassifier(32, optimizer="momentum", n_jobs=JOBS),
        "scikit-learn's tanh MLP, 32 neurons": mlp(),
    }.items():
        accuracies, seconds = cross_validated(model, X, y)
        row(name, spread(accuracies), duration(seconds))

    heading(
        "32 neurons on other tables, 5-fold",
        "Table",
        "Rows",
        "kcm",
        "A fit",
        "MLP",
        "A fit",
        "Ratio",
    )
    for name in ("iris", "wine", "breast_cancer", "digits"):
        X, y = getattr(datasets, f"load_{name}")(return_X_y=True)
        (accuracies, mine), (peers, theirs) = (
            cross_validated(model, X, y) for model in (kcm.PatternClassifier(32), mlp())
        )
        scores = np.mean(accuracies), duration(mine), np.mean(peers), duration(theirs)
        row(name, len(X), *scores, f"{theirs / mine:.1f}x")

    heading("Labelled documents", "Corpus", "Classifier", "Held-out accuracy", "A fit, from text")
    for corpus_name in ("zh_news", "en_newsgroups", "zh_headlines"):
        documents, labels, cut = corpus(data, corpus_name)
        texts = [f"{d.title or ''}\n{d.text}" for d in documents]
        cutting = (
            {"preprocessor": lambda text: " ".join(rjieba.cut(text.lower()))}
            if corpus_name[:2] == "zh"
            else {}
        )
        for name, model, inputs in (
            ("kcm", kcm.TextClassifier(n_jobs=JOBS), documents),
            (
                "LinearSVC on sublinear tf-idf",
                make_pipeline(TfidfVectorizer(sublinear_tf=True, **cutting), LinearSVC()),
                texts,
            ),
        ):
            seconds = timed(model.fit, inputs[:cut], labels[:cut])[0]
            row(corpus_name, name, model.score(inputs[cut:], labels[cut:]), duration(seconds))
