"""Whether a map that was fed night by night is as good as one build of the same documents."""

from dataclasses import replace

import numpy as np

import kcm
from benchmarks.common import JOBS, SEEDS, corpus, heading, row
from benchmarks.streams import day, purity

CHARACTERS, ENOUGH, CHECKED_NIGHTS = 3000, 400, 10


def shortened(data, name, count):
    documents, labels, _ = corpus(data, name)
    return [replace(d, text=d.text[:CHARACTERS]) for d in documents[:count]], labels[:count]


def held_topics(model):
    return np.array([each["topic"] for each in model.documents()])


def fed(documents, labels, first, nightly, *, checked=CHECKED_NIGHTS, jobs=JOBS, **options):
    """On some nights, the purity less one build's, and the count over one build's. On every night,
    the share of the earlier documents that moved."""
    nights = np.maximum((np.arange(len(documents)) - first) // nightly + 1, 0).tolist()
    documents = [replace(d, date=day(night)) for d, night in zip(documents, nights, strict=True)]
    model = kcm.KeywordClusterMap(n_jobs=jobs, **options).fit(documents[:first], as_of=day(0))
    gaps, ratios, moves = [], [], []
    for night, start in enumerate(range(first, len(documents), nightly), 1):
        sent = documents[: start + nightly]
        changes = model.partial_fit(sent[start:], as_of=day(night)).summary_["changes"]
        moves.append(changes["moved_documents"] / start)
        if len(sent) >= ENOUGH and (nights[-1] - night) % max(nights[-1] // checked, 1) == 0:
            built = kcm.KeywordClusterMap(n_jobs=jobs, **options).fit(sent, as_of=day(night))
            kept, new = (purity(held_topics(m), labels[: len(sent)]) for m in (model, built))
            gaps.append(kept - new)
            ratios.append(len(model.topics_) / len(built.topics_))
    return gaps, ratios, moves


def new_language(data, seed=0, jobs=JOBS):
    """The purity of 2,000 Chinese articles in a map of as many posts, and in one build of both."""
    posts, _ = shortened(data, "en_newsgroups", 2000)
    articles, labels = shortened(data, "zh_news", 2000)
    models = [kcm.KeywordClusterMap(random_state=seed, n_jobs=jobs) for _ in range(2)]
    models[0].fit(posts).partial_fit(articles)
    models[1].fit(posts + articles)
    return [purity(held_topics(model)[2000:], labels) for model in models]


def small_subjects(documents, labels, seed, jobs=JOBS):
    """Among 950 hockey posts, the share of four subjects of 30 that get a topic of their own."""
    rng = np.random.default_rng(seed)
    # One from each of four branches, since two newsgroups of one branch may be one subject.
    branches = ("comp.", "sci.", "talk.politics.", "rec.m")
    others = [rng.choice(sorted({n for n in labels if n.startswith(b)})) for b in branches]
    sizes = {"rec.sport.hockey": 950} | dict.fromkeys(others, 30)
    chosen = np.concatenate(
        [rng.permutation(np.flatnonzero(labels == name))[:size] for name, size in sizes.items()]
    )
    model = kcm.KeywordClusterMap(random_state=seed, n_jobs=jobs)
    topics, labels = held_topics(model.fit(documents[n] for n in chosen)), labels[chosen]

    def has_topic(name):
        own = topics == np.bincount(topics[labels == name] + 1).argmax() - 1
        return 2 * np.sum(own & (labels == name)) > max(own.sum(), sizes[name])

    return float(np.mean([has_topic(name) for name in others]))


def run(data, scratch):
    columns = ("Purity less one build's: mean", "worst", "Topics over one build's", "Moves")
    heading("Fed to 6,000", "Corpus", "First", "A night", "Half-life", *columns)
    for name, first, nightly, half_life in (
        ("en_newsgroups", 20, 300, None),
        ("en_newsgroups", 100, 5900, None),
        ("en_newsgroups", 1000, 100, 30),
        ("zh_news", 60, 300, None),
        ("zh_headlines", 100, 300, None),
        ("en_stackoverflow", 20, 100, 30),
    ):
        documents, labels = shortened(data, name, 6000)
        gaps, ratios, moves = fed(documents, labels, first, nightly, half_life=half_life)
        counts = f"{min(ratios):.2f} to {max(ratios):.2f}"
        figures = float(np.mean(gaps)), min(gaps), counts, float(np.median(moves))
        row(name, first, nightly, half_life, *figures)
    heading("Other starts", "Measure", "By seed")
    pairs = ("{:.2f} against {:.2f}".format(*new_language(data, seed)) for seed in SEEDS)
    row("a new language, and one build", "; ".join(pairs))
    documents, labels, _ = corpus(data, "en_newsgroups")
    shares = (f"{small_subjects(documents, labels, seed):.2f}" for seed in SEEDS)
    row("small subjects with a topic", ", ".join(shares))
