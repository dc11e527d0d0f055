"""Whether topic ids keep their meaning through many nights."""

import datetime
import multiprocessing
import re
from collections import Counter, defaultdict
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from itertools import groupby

import numpy as np
from sklearn.metrics import normalized_mutual_info_score as nmi

import kcm
from benchmarks.common import JOBS, SEEDS, corpus, duration, heading, records, row, timed

NIGHTS, NIGHTLY, FIRST, ORDERS = 360, 30, 1000, 5
# The corpus, the labels that are live at once, the first documents, and the half-life.
STREAMS = (
    ("en_newsgroups", 5, FIRST, 30),
    ("en_newsgroups", 5, FIRST, None),
    ("en_newsgroups", 5, 50, 30),
    ("zh_news", 3, FIRST, 30),
)
STORIES = {
    "GenCorp's takeover": r"(?i)gencorp",
    "chip sanctions": r"(?is)^(?=.*japan)"
    r"(?=.*(semiconductor|chip))(?=.*(sanction|tariff|retaliat))",
}


def day(number):
    return datetime.date(2025, 1, 1) + datetime.timedelta(number)


def topics_of(model, documents, column="topic"):
    return np.array([r[column] for r in model.annotate(documents, n_keywords=0)])


def purity(topics, labels):
    pairs = Counter(zip(topics, labels, strict=True))
    return sum(
        max(n for (t, _), n in pairs.items() if t == topic) for topic in set(topics) - {-1}
    ) / len(labels)


def nights_of(labels, live, seed, *, first=FIRST, nights=NIGHTS, nightly=NIGHTLY):
    """The build's documents and each night's. A window of `live` labels slides over all of them."""
    rng = np.random.default_rng(seed)
    order = rng.permutation(sorted(set(labels)))
    pools = {label: rng.permutation(np.flatnonzero(labels == label)).tolist() for label in order}

    def draw(start, count):
        wanted = order[(start + live * rng.random(count)).astype(int)]
        return [pools[label].pop() for label in wanted if pools[label]]

    return [
        draw(0, first),
        *(draw((len(order) - live) * n / nights, nightly) for n in range(nights)),
    ]


def stream(documents, labels, batches, jobs=JOBS, **options):
    """Stream accuracy, ids, purity at the end and that of a fresh build, and seconds a night.

    An id means the commonest label of its documents in the build, or else of its first 20.
    """
    first, *nights = batches
    model = kcm.KeywordClusterMap(n_jobs=jobs, **options).fit(
        [documents[n] for n in first], as_of=day(0)
    )
    seen, given, seconds = defaultdict(list), [], []
    for topic, n in zip(topics_of(model, [documents[n] for n in first]), first, strict=True):
        seen[topic].append(labels[n])
    built, ids = set(seen), {topic.id for topic in model.topics_}
    for number, night in enumerate(nights, 1):
        batch = [documents[n] for n in night]
        seconds.append(
            timed(lambda batch=batch, number=number: model.partial_fit(batch, as_of=day(number)))[0]
        )
        ids |= {topic["id"] for topic in model.summary_["changes"]["new_topics"]}
        for topic, n in zip(topics_of(model, batch), night, strict=True):
            given.append((topic, labels[n]))
            if topic not in built and len(seen[topic]) < 20:
                seen[topic].append(labels[n])
    meanings = {
        topic: Counter(known).most_common(1)[0][0] for topic, known in seen.items() if topic >= 0
    }
    latest = [n for night in nights for n in night][-FIRST:]
    last = [documents[n] for n in latest]
    fresh = kcm.KeywordClusterMap(n_jobs=jobs).fit(last)
    return {
        "accuracy": float(np.mean([meanings.get(topic) == label for topic, label in given])),
        "ids": len(ids),
        "purity": purity(topics_of(model, last), labels[latest]),
        "fresh purity": purity(topics_of(fresh, last), labels[latest]),
        "seconds": float(np.mean(seconds)),
    }


def steady(documents, labels, seed, jobs=JOBS, **options):
    """Topics added in 100 nights of five subjects, and the share of the build that keeps its
    topic."""
    chosen = np.random.default_rng(seed).permutation(sorted(set(labels)))[:5]
    same = [documents[n] for n in np.flatnonzero(np.isin(labels, chosen))]
    model = kcm.KeywordClusterMap(n_jobs=jobs, **options).fit(same[:FIRST], as_of=day(0))
    before, added = topics_of(model, same[:FIRST]), 0
    for night in range(100):
        model.partial_fit(same[FIRST + night * NIGHTLY :][:NIGHTLY], as_of=day(night + 1))
        added += len(model.summary_["changes"]["new_topics"])
    return added, float(np.mean(topics_of(model, same[:FIRST]) == before))


def reuters(data, jobs=JOBS, **options):
    """Built on the days to 8 March 1987, and then updated for 30 days with articles."""
    articles = records(data, "en_reuters")
    days = [list(group) for _, group in groupby(articles, lambda article: article["date"][:10])]
    first = [article for each in days for article in each if article["date"][:10] <= "1987-03-08"]
    days = [each for each in days if each[0]["date"][:10] > "1987-03-08"][:30]
    rows, renamed, successors = [], 0, defaultdict(set)
    model = kcm.KeywordClusterMap(n_jobs=jobs, **options).fit(first, annotations=rows.extend)
    for batch in days:
        names = {topic.id: topic.name for topic in model.topics_}
        for topic in model.partial_fit(batch, annotations=rows.extend).summary_["changes"][
            "new_topics"
        ]:
            successors[topic["split_from"]].add(topic["id"])
        renamed += sum(names.get(topic.id, topic.name) != topic.name for topic in model.topics_)
    sent = [*first, *(article for batch in days for article in batch)]
    stored = {r["id"]: r for r in model.documents()}
    now = topics_of(model, sent)
    kept = [
        topic in (r["topic"], model.current_topic(r["topic"]), *successors[r["topic"]])
        for r, topic in zip(rows, now, strict=True)
    ]
    result = {
        "keep their topic": float(np.mean(kept)),
        "topics": len(model.topics_),
        "renamings": renamed,
    }
    subtopics = np.array([stored[r["id"]]["subtopic"] for r in rows])
    for name, pattern in STORIES.items():
        about = np.array([bool(re.search(pattern, f"{a.get('title')} {a['text']}")) for a in sent])
        result[name] = float(
            np.mean([about[subtopics == s].mean() > 0.5 for s in subtopics[about]])
        )
    return result


def hockey(documents, labels, seed):
    """The share of 50 hockey posts, among 5,000 others, that are in topics mostly of hockey."""
    rng = np.random.default_rng(seed)
    others = rng.permutation(np.flatnonzero(~np.char.startswith(labels, "rec.sport")))[:5000]
    chosen = [*rng.permutation(np.flatnonzero(labels == "rec.sport.hockey"))[:50], *others]
    posts = [documents[n] for n in chosen]
    topics = topics_of(kcm.KeywordClusterMap(random_state=seed).fit(posts), posts)
    return float(np.mean([2 * (topics[:50] == t).sum() > (topics == t).sum() for t in topics[:50]]))


def _order(data, name, live, first, half_life, seed):
    documents, labels, _ = corpus(data, name)
    nights = nights_of(labels, live, seed, first=first)
    return stream(documents, labels, nights, 1, half_life=half_life)


def run(data, scratch):
    columns = (
        "Accuracy",
        "Ids",
        "Purity at the end",
        "of a fresh build",
        "The mean night",
    )
    heading("Streams, as the mean of five orders", "Corpus", "First", "Half-life", *columns)
    with ProcessPoolExecutor(JOBS, multiprocessing.get_context("spawn")) as pool:
        for name, live, first, half_life in STREAMS:
            orders = pool.map(partial(_order, data, name, live, first, half_life), range(ORDERS))
            *scores, night = np.mean([list(each.values()) for each in orders], axis=0).tolist()
            row(name, first, half_life, *scores, duration(night))
    documents, labels, _ = corpus(data, "en_newsgroups")
    heading(
        "No new subject", "Half-life", "Topics added, and the share that keeps its topic, by order"
    )
    for half_life in (None, 30):
        row(
            half_life,
            "; ".join(
                "{}, {:.3f}".format(*steady(documents, labels, s, half_life=half_life))
                for s in SEEDS
            ),
        )
    heading("en_reuters, day by day", "Half-life", "Measure", "Result")
    for half_life in (None, 30):
        for measure in reuters(data, half_life=half_life).items():
            row(half_life, *measure)
    heading("With no count given", "Measure", "By seed")
    row(
        "hockey posts in a hockey topic",
        ", ".join(f"{hockey(documents, labels, s):.2f}" for s in SEEDS),
    )
    documents, labels, _ = corpus(data, "en_stories")
    models = [kcm.KeywordClusterMap(random_state=seed).fit(documents) for seed in SEEDS]
    row("en_stories: topics", ", ".join(str(len(model.topics_)) for model in models))
    row(
        "en_stories: subtopic NMI",
        ", ".join(f"{nmi(labels, topics_of(m, documents, 'subtopic')):.3f}" for m in models),
    )
