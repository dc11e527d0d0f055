"""A file of each kind, and what it answers. Run this once, to record a format at its release."""

import json
from dataclasses import replace
from pathlib import Path

import corpora
import numpy as np
import pandas as pd

import kcm
from kcm.storage.container import FORMAT_VERSION

TESTS = Path(__file__).parent
PARAMS = (
    "shape",
    "topology",
    "toroidal",
    "metric",
    "half_life",
    "fields",
    "seed_topics",
    "n_hidden",
)


def encoder(texts):
    return [[len(text) % 7, text.count("，"), text.count("o") + 1] for text in texts]


def dated(day, subjects, each=12):
    made = corpora.documents(each, subjects, seed=day, date=corpora.day(day))
    return [replace(d, fields={"desk": corpora.subject_of(d)}) for d in made]


def lived_in(**options):
    """A map with edits, a later subject, a retired one, and documents that have faded out."""
    seeds = {"Space": ["orbit", "rocket"]}
    model = kcm.KeywordClusterMap((6, 6), half_life=10, seed_topics=seeds, **options)
    model.fit(dated(0, corpora.USUAL, 30)).drop_keywords("story").add_words(["古镇民宿"])
    for day in range(10, 70, 10):
        model.partial_fit(dated(day, ("phones", "health", "space", "cooking", "sport")))
    unnamed = [topic.id for topic in model.topics_ if topic.name != "Space"]
    return model.rename(model.merge(unnamed[:2]), "Two in one")


def models():
    documents, matrix = corpora.documents(20), corpora.binary_matrix(120, 60)[0]
    table = pd.DataFrame(np.random.default_rng(0).normal(size=(90, 4)), columns=list("abcd"))
    labels = [[corpora.subject_of(d), "Latin" if d.text.isascii() else "Han"] for d in documents]
    torus = {"topology": "hexagonal", "toroidal": True}
    paper = {"metric": "euclidean", "algorithm": "online", "labelling": "fixed"}
    upgraded = kcm.load(TESTS / "format1/map.kcm")
    return {
        "map": lived_in(fields=["desk"]),
        "map_without_index": lived_in(index=False),
        "map_with_embeddings": kcm.KeywordClusterMap((4, 4), encoder=encoder, **torus).fit(
            documents
        ),
        "map_of_the_paper": kcm.KeywordClusterMap((3, 3), **paper).fit(documents),
        "map_from_format_1": upgraded.partial_fit(corpora.documents(4, seed=9)),
        "dense_som": kcm.SOM((4, 4), **torus).fit(table.mask(table > 2)),
        "sparse_som": kcm.SOM((3, 3)).fit(matrix),
        "table_classifier": kcm.PatternClassifier(4).fit(table, np.where(table["a"] > 0, "p", "n")),
        "text_classifier": kcm.TextClassifier(8).fit(documents, labels),
    }


def opened(path):
    model = kcm.load(path, n_jobs=1)
    if getattr(getattr(model, "state_", None), "embedding_dimensions", 0):
        model.encoder = encoder
    return model


def inputs_for(model):
    if isinstance(model, kcm.KeywordClusterMap | kcm.TextClassifier):
        return [d.text for d in corpora.documents(2, (*corpora.USUAL, "sport"), seed=99)]
    return np.sin(np.arange(6 * model.n_features_in_)).reshape(6, -1).round()


def answers(model, inputs):
    """What a file holds, as JSON. How keywords and search results are ranked may improve."""
    found = {
        "params": [getattr(model, name, None) for name in PARAMS],
        "predicted": model.predict(inputs).tolist(),
    }
    if isinstance(model, kcm.SOM):
        found["numbers"] = model.codebook_.sum(axis=1).tolist()
    elif not isinstance(model, kcm.KeywordClusterMap):
        found["numbers"] = model.outputs(inputs).ravel().tolist()
    else:
        rows = list(model.annotate(inputs))
        found |= {
            "numbers": [row["score"] for row in rows] + model.hits_.tolist(),
            "places": [[row["topic"], row["subtopic"], row["topic_name"]] for row in rows],
            "topics": [[t.id, t.name, t.size, t.neurons] for t in model.topics_],
            "subtopics": [[s.id, s.topic, s.size] for s in model.subtopics_],
            "successors": [model.current_topic(id) for id in range(12)],
            "vocabulary": " ".join(model.vocabulary_),
        }
        if model.index:
            columns = ("id", "title", "date", "topic", "subtopic", *(model.fields or ()))
            found["documents"] = [[d[c] for c in columns] for d in model.documents()][::10]
            found["trends"] = [
                [r["period"], r["topic"], r["documents"]] for r in model.trends("month")
            ]
    return json.loads(json.dumps(found, default=str))


def record(folder):
    folder.mkdir()
    recorded = {}
    for name, model in models().items():
        model.save(folder / f"{name}.kcm")
        model = opened(folder / f"{name}.kcm")
        inputs = np.asarray(inputs_for(model)).tolist()
        recorded[name] = {"inputs": inputs, "answers": answers(model, inputs)}
    lines = (f"{json.dumps(k)}: {json.dumps(v, ensure_ascii=False)}" for k, v in recorded.items())
    (folder / "answers.json").write_text("{\n" + ",\n".join(lines) + "\n}\n", "utf-8")


if __name__ == "__main__":
    record(TESTS / f"format{FORMAT_VERSION}")
