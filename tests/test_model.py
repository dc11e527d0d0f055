import random
from itertools import compress

import corpora
import numpy as np
import pytest
import reference
from corpora import subject_of, topics_of, words_of
from scipy import ndimage

import kcm
from kcm.errors import InputError, NotFittedError
from kcm.kernels import core
from kcm.labels.neurons import keyword_priors


def test_the_document_map_equals_predict(model, docs):
    np.testing.assert_array_equal(model.labels_, model.predict(docs))
    np.testing.assert_array_equal(model.hits_, np.bincount(model.labels_, minlength=64))
    assert model.labels_[:20].tolist() == [model.predict([d])[0] for d in docs[:20]]


def test_it_trains_with_soms_schedule(model, docs):
    assert kcm.SOM().get_params().items() <= kcm.KeywordClusterMap().get_params().items()
    som = kcm.SOM((8, 8)).fit(model.vectorize(docs))
    assert model.u_matrix_.mean() == pytest.approx(som.u_matrix_.mean(), rel=0.1)


def test_every_neuron_with_documents_has_1_to_30_keywords_of_its_subject(model, docs):
    for neuron, hits in enumerate(model.hits_):
        keywords = model.keywords(neuron)
        assert 1 <= len(keywords) <= 30 if hits else not keywords
        assert [s for _, s in keywords] == sorted((s for _, s in keywords), reverse=True)
    right = [
        model.keywords(n)[0][0] in words_of(subject_of(d))
        for d, n in zip(docs, model.labels_, strict=True)
    ]
    assert np.mean(right) > 0.97


@pytest.mark.parametrize(
    ("labelling", "threshold"), [("distinctive", 0.2), ("norm", 0.25), ("fixed", 0.7)]
)
def test_labelling_matches_its_formulas(docs, labelling, threshold):
    fitted = kcm.KeywordClusterMap((9, 9), labelling=labelling, threshold=threshold).fit(docs)
    state, labelled = fitted.state_, fitted.hits_ > 0
    assert not labelled.all()
    around = reference.neighbourhood(state.grid, 0.5) * labelled
    if labelling == "distinctive":
        sums, masses = state.sums.totals.to_scipy().toarray().T, state.sums.masses
        p = around @ sums / np.maximum(around @ masses, 1e-300)[:, None]
        corpus = sums.sum(axis=0) / masses.sum() * 200 / 201
        scores = keyword_priors(state.vocabulary) * p * np.log(np.maximum(p / corpus, 1))
    else:
        scores = around @ state.codebook.weights() / np.maximum(around.sum(axis=1), 1e-300)[:, None]
    bars = threshold * (np.ones(81) if labelling == "fixed" else np.linalg.norm(scores, axis=1))
    for neuron in np.flatnonzero(labelled):
        count = max((scores[neuron] > bars[neuron]).sum(), 5 * (labelling == "distinctive"))
        found = [score for _, score in fitted.keywords(neuron)]
        np.testing.assert_allclose(found, np.sort(scores[neuron])[::-1][:count], rtol=2e-3)


@pytest.mark.parametrize("labelling", ["fixed", "norm"])
def test_the_papers_method_puts_neural_beside_network(labelling):
    rng = random.Random(0)
    texts = [f"neural, network, {corpora.text_on('space', rng, 4)}" for _ in range(30)]
    texts += [
        corpora.text_on(subject, rng, 8) for subject in ("cooking", "travel") for _ in range(30)
    ]
    paper = {"metric": "euclidean", "algorithm": "online", "epochs": 100, "labelling": labelling}
    model = kcm.KeywordClusterMap((6, 6), **paper).fit(texts)
    assert set(model.neurons("neural")) == set(model.neurons("network")) != set()
    assert model.related("neural")[0][0] == "network"


def test_related_keywords(model):
    assert {word for word, _ in model.related("旅游")} <= set(words_of("travel")) - {"旅游"}
    assert len(model.related("ORBIT", n=7)) == 7
    assert model.related("xylophone") == model.neurons("xylophone") == []
    assert all("旅游" in dict(model.keywords(n)) for n in model.neurons("旅游"))


@pytest.mark.parametrize("metric", ["auto", "euclidean"])
def test_empty_and_unknown_documents_keep_their_place(docs, metric):
    texts = ["", docs[0].text, None, "的 了 123", *(d.text for d in docs[1:60])]
    model = kcm.KeywordClusterMap(metric=metric).fit(texts)
    assert np.flatnonzero(model.labels_ < 0).tolist() == [0, 2, 3]
    assert model.predict(["xylophone"]).tolist() == [-1]
    assert model.predict([]).shape == (0,)


def test_a_title_counts_as_text(model):
    assert (
        model.predict([kcm.Document(title="rocket orbit")]) == model.predict(["rocket orbit"]) != -1
    )


@pytest.mark.parametrize("count", [1, 2, 3, 7, 30])
@pytest.mark.parametrize("shape", [None, (1, 1), (1, 5), (20, 20)])
def test_tiny_corpora_need_no_options(docs, count, shape):
    model = kcm.KeywordClusterMap(shape).fit(iter(docs[:count]))
    assert all(model.keywords(neuron) for neuron in model.labels_)
    assert sum(topic.size for topic in model.topics_) == count
    assert all(topic.keywords for topic in model.topics_ if topic.size)
    assert model.to_html()
    assert sum(topic.size for topic in model.partial_fit(docs[100:140]).topics_) == count + 40


def test_mistakes_are_explained(model):
    for bad in ([], ["", "the of"], "one string", [42], None):
        with pytest.raises(InputError):
            kcm.KeywordClusterMap().fit(bad)
    with pytest.raises(NotFittedError):
        kcm.KeywordClusterMap().predict(["moon"])
    with pytest.raises(InputError, match="n_topics"):
        kcm.KeywordClusterMap((2, 2), n_topics=5).fit(["moon"])
    with pytest.raises(InputError, match="neuron"):
        model.keywords(64)


@pytest.mark.parametrize("n_topics", [1, 2, 5, 12])
@pytest.mark.parametrize("seed", range(3))
def test_topics_are_connected_and_cover_the_map(docs, n_topics, seed):
    model = kcm.KeywordClusterMap((7, 9), n_topics=n_topics, random_state=seed).fit(docs)
    assert [topic.id for topic in model.topics_] == list(range(n_topics))
    assert sorted(n for topic in model.topics_ for n in topic.neurons) == list(range(63))
    for topic in model.topics_:
        assert ndimage.label(model.neuron_topics_.reshape(7, 9) == topic.id)[1] == 1


def test_the_automatic_topics_are_the_subjects(docs):
    model = kcm.KeywordClusterMap().fit(docs)
    assert len(model.topics_) == 5
    for topic in model.topics_:
        (subject,) = set(map(subject_of, topic.documents))
        assert {word for word, _ in topic.keywords[:10]} <= set(words_of(subject))
        assert topic.size == pytest.approx(40, abs=2)


def test_the_directory_nests(docs):
    story = [f"zeppelin, hangar, helium, mooring, crash{n}x, moon, orbit" for n in range(8)]
    model = kcm.KeywordClusterMap((12, 12), n_topics=5).fit(docs + story)
    topics = [topic for section in model.directory_ for topic in section.children]
    assert sorted(topic.topic for topic in topics) == [0, 1, 2, 3, 4]
    assert any(topic.children for topic in topics)
    for branch in [*model.directory_, *(topic for topic in topics if topic.children)]:
        assert sum(child.size for child in branch.children) == branch.size
        assert all(set(child.neurons) <= set(branch.neurons) for child in branch.children)


def test_annotation(model):
    new = corpora.documents(4, seed=9)
    rows = list(model.annotate(iter(new)))
    assert list(rows[0]) == [
        "id",
        "neuron",
        "topic",
        "score",
        "keywords",
        "related_keywords",
        *("topic_name", "subtopic", "topics", "keyword_scores", "outlier"),
    ]
    assert [row["neuron"] for row in rows] == model.predict(new).tolist()
    assert [row["topic"] for row in rows] == topics_of(model, new).tolist()
    for row, document in zip(rows, new, strict=True):
        assert row == next(model.annotate([document]))
        assert row["id"] == document.id
        assert row["keywords"][0] in words_of(subject_of(document))
        assert all(word in document.text for word in row["keywords"])
        assert not set(row["related_keywords"]) & set(model.tokenize(document.text))
    assert any(row["related_keywords"] for row in rows)
    stray, empty = model.annotate(
        ["Parliament debated the fishing quota one morning, near the moon.", ""]
    )
    assert 0 < stray["score"] < min(row["score"] for row in rows) / 2
    assert list(empty.values()) == ["1", -1, -1, 0, [], [], None, -1, [], [], True]


def test_own_keywords_include_phrases_that_the_map_lacks(model):
    text = (
        "The quantum annealer is new. We put a quantum annealer into orbit, and the annealer works."
    )
    keywords = next(model.annotate([kcm.Document(title="A quantum annealer", text=text)]))[
        "keywords"
    ]
    assert keywords[0] == "quantum annealer"
    assert "annealer" not in keywords


def test_annotate_is_lazy(model, docs):
    def endless():
        while True:
            yield from docs

    assert next(model.annotate(endless()))["id"] == docs[0].id


def test_search(model, docs):
    texts = {d.id: d.text for d in docs}
    found = model.search("邮轮", n=40)
    holds = ["邮轮" in texts[identifier] for identifier, _ in found]
    assert holds == sorted(holds, reverse=True)
    assert sum(holds) == sum("邮轮" in text for text in texts.values()) < len(found)
    assert {subject_of(identifier) for identifier, _ in found[:30]} == {"travel"}
    assert model.search("邮轮 xylophone") == found[:10]
    assert model.search("xylophone") == model.search("") == []


def test_similar_documents(model, docs):
    for example in (docs[0].id, docs[0]):
        found = [identifier for identifier, _ in model.similar(example)]
        assert len(found) == 10
        assert docs[0].id not in found
        assert set(map(subject_of, found)) == {subject_of(docs[0])}
    assert model.similar(docs[0].text)[0][0] == docs[0].id


def test_a_map_without_an_index_holds_no_ids(docs, tmp_path):
    kcm.KeywordClusterMap(index=False).fit(docs).save(tmp_path / "private.kcm")
    assert b"travel-0" not in (tmp_path / "private.kcm").read_bytes()
    with pytest.raises(InputError, match="without a search index"):
        kcm.load(tmp_path / "private.kcm").search("旅游")


def test_search_prefers_a_word_in_the_title(docs):
    in_body = kcm.Document("body", f"zeppelin zeppelin. {docs[0].text}")
    in_title = kcm.Document("title", docs[0].text, "zeppelin")
    model = kcm.KeywordClusterMap(min_df=1).fit([in_body, in_title, *docs[1:]])
    assert [identifier for identifier, _ in model.search("zeppelin", 2)] == ["title", "body"]


def test_a_null_among_tokens_is_no_token(model):
    assert model.predict([["rocket", None, "orbit"]]) == model.predict([["rocket", "orbit"]]) >= 0


@pytest.mark.parametrize(
    "change", [{"metric": "euclidean"}, {"shape": (3, 3)}, {"stop_words": ["moon"]}]
)
def test_a_change_that_cannot_apply_to_a_fitted_map_is_refused(map_file, docs, change):
    loaded = kcm.load(map_file).set_params(**change)
    for use in (lambda: loaded.partial_fit(docs), lambda: loaded.save(map_file)):
        with pytest.raises(InputError, match=f"{next(iter(change))} was changed"):
            use()
    loaded.fit(docs).set_params(half_life=9, n_jobs=1).partial_fit(["moon"]).save(map_file)
    assert kcm.load(map_file).get_params().items() >= (change | {"half_life": 9}).items()


def test_the_topics_cannot_be_changed_from_outside(model):
    model.topics_[0].keywords.clear()
    assert model.topics_[0].keywords
    with pytest.raises(ValueError, match="read-only"):
        model.neuron_topics_[0] = 3


@pytest.mark.parametrize("metric", ["auto", "euclidean"])
def test_online_training_keeps_an_earlier_layout(model, docs, metric):
    online = kcm.KeywordClusterMap((8, 8), algorithm="online", metric=metric, epochs=10)
    online.fit(docs, start_from=model)
    assert np.mean(online.neuron_topics_ == model.neuron_topics_) > 0.8


def test_a_corpus_larger_than_its_samples_keeps_every_word_and_document(monkeypatch):
    made = [
        f"{d.text} hard disk, 编号{n % 150} tag{n % 150}"
        for n, d in enumerate(corpora.documents(120))
    ]
    whole = kcm.KeywordClusterMap((5, 5), n_topics=5).fit(made)
    monkeypatch.setattr("kcm.text.learning.SAMPLED_WORDS", 3000)
    monkeypatch.setattr("kcm.text.learning.SAMPLED_WORDS_PER_TERM", 0)
    monkeypatch.setattr("kcm.som.batch.SAMPLE_ROWS", 100)
    monkeypatch.setattr("kcm.som.batch.SAMPLE_ROWS_PER_NEURON", 1)
    monkeypatch.setattr("kcm.som.blocks.BLOCK_ENTRIES", 5000)
    model = kcm.KeywordClusterMap((5, 5), n_topics=5).fit(made)
    words = [
        set(compress(m.vocabulary_, m.state_.vocabulary.terms.sizes <= 1)) for m in (whole, model)
    ]
    assert words[0] == words[1] > {"tag7"}
    assert len(model.vocabulary_) < len(whole.vocabulary_)
    assert corpora.purity(corpora.topics_of(model, made), corpora.topics_of(whole, made)) > 0.97
    assert model.state_.sums.masses.sum() == pytest.approx(
        model.state_.index.inverse_norms.sum(), rel=1e-4
    )


def test_long_embeddings_are_not_decomposed_whole(monkeypatch):
    sizes, diagonalise = [], core.diagonalise
    monkeypatch.setattr(core, "diagonalise", lambda m: sizes.append(len(m)) or diagonalise(m))
    made, rng = corpora.documents(), np.random.default_rng(0)
    centres = {subject: rng.normal(size=1536) for subject in corpora.USUAL}
    for document in made:
        document.embedding = centres[corpora.subject_of(document)] + rng.normal(size=1536)
    model = kcm.KeywordClusterMap().fit(made)
    assert corpora.purity(model.labels_, list(map(corpora.subject_of, made))) == 1
    assert max(sizes) <= 128
