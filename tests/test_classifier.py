import json
import random

import corpora
import numpy as np
import pandas as pd
import pytest
import reference
from scipy import sparse

import kcm
from kcm.classifier.network import Network
from kcm.errors import InputError
from kcm.kernels.rows import Rows


def quadrants(count=400, seed=0):
    """No line separates these classes. The first two features decide; the others are noise."""
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(count, 4))
    y = np.where(X[:, 0] * X[:, 1] > 0, "same", np.where(X[:, 0] > 0, "right", "left"))
    return X * [1e4, 1e-3, 1, 1] + [5e6, 0, 0, 0], y


@pytest.fixture(scope="module")
def fitted():
    return kcm.PatternClassifier().fit(*quadrants())


@pytest.mark.parametrize("neurons", [1, 5, 16])
@pytest.mark.parametrize("density", [1, 0.3])
def test_gradients_match_finite_differences(neurons, density):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(30, 7)) * (rng.random((30, 7)) < density)
    labels, weights = rng.random((30, 3)) < 0.4, rng.random(30, np.float32)
    network = Network.random(7, neurons, np.full(3, 1 / 3), 0.5, rng)
    gradient = np.zeros_like(network.weights)
    error = network.on(Rows.from_scipy(sparse.csr_array(X))).gradient(
        np.arange(30), Rows.from_scipy(sparse.csr_array(labels)), weights, gradient
    )

    def error_at(step):
        return reference.network_error(network.weights + step, neurons, X, labels, weights)

    steps = 1e-6 * np.eye(gradient.size).reshape(-1, *gradient.shape)
    expected = [(error_at(step) - error_at(-step)) / 2e-6 for step in steps]
    assert error == pytest.approx(error_at(0.0), rel=1e-5)
    np.testing.assert_allclose(gradient.ravel(), expected, atol=2e-4)


@pytest.mark.parametrize("optimizer", ["adam", "momentum"])
def test_it_learns_a_curved_border_on_unscaled_inputs_and_stops_early(optimizer):
    model = kcm.PatternClassifier(12, optimizer=optimizer, max_epochs=50_000).fit(*quadrants())
    assert model.score(*quadrants(seed=1)) > 0.9
    assert model.n_iter_ < 50_000


def test_a_seed_gives_one_network_at_any_n_jobs():
    X, y = quadrants(150)
    first, second, other = (
        kcm.PatternClassifier([3, 6], random_state=seed, n_jobs=jobs).fit(X, y).outputs(X)
        for seed, jobs in ((1, 1), (1, 3), (2, 1))
    )
    np.testing.assert_array_equal(first, second)
    assert (first != other).any()


def test_the_sweep_chooses_on_validation_or_training_data(tmp_path):
    import matplotlib

    X, y = quadrants()
    model = kcm.PatternClassifier(range(1, 7)).fit(X, y)
    assert [row["n_hidden"] for row in model.sweep_] == [1, 2, 3, 4, 5, 6]
    assert (
        model.n_hidden_
        == min(model.sweep_, key=lambda row: row["validation_error"])["n_hidden"]
        > 2
    )
    paper = kcm.PatternClassifier(range(1, 7), select_on="training").fit(X, y)
    assert paper.sweep_[paper.n_hidden_ - 1]["training_accuracy"] == max(
        row["training_accuracy"] for row in paper.sweep_
    )
    matplotlib.use("agg")
    assert list(model.plot_sweep().lines[0].get_xdata()) == [1, 2, 3, 4, 5, 6]


def test_relevance_is_the_change_when_a_feature_takes_its_mean(fitted):
    X, y = quadrants()
    replaced = [np.where(np.arange(4) == n, X.mean(axis=0), X) for n in range(4)]
    expected = [np.mean((fitted.outputs(other) - fitted.outputs(X)) ** 2) for other in replaced]
    np.testing.assert_allclose(fitted.relevance(X), expected, rtol=1e-4)
    sets = fitted.eliminate(X, y)
    assert [len(entry["features"]) for entry in sets] == [4, 3, 2, 1]
    assert set(sets[2]["features"]) == {0, 1}
    assert sets[2]["validation_accuracy"] > 0.9 > 0.7 > sets[3]["validation_accuracy"]


def test_verdicts_and_the_confusion_matrix(fitted):
    X, y = quadrants(3000, seed=1)
    positives, report = (fitted.outputs(X) > 0).sum(axis=1), fitted.evaluate(X, y)
    assert fitted.verdicts(X).tolist() == [
        ["none", "one", "several", "several"][n] for n in positives
    ]
    assert report["none_positive"] == (positives == 0).sum() > 0
    assert report["several_positive"] == (positives > 1).sum() > 0
    assert report["confusion"] == pd.crosstab(y, fitted.predict(X)).to_numpy().tolist()
    assert report["recall"][0] == (fitted.predict(X)[y == "left"] == "left").mean()


def test_classes_merge_and_weigh():
    X, y = quadrants()
    merged = kcm.PatternClassifier(8, merge={"different": ["left", "right"]}).fit(X, y)
    assert merged.classes_.tolist() == ["different", "same"]
    assert merged.score(X, y) > 0.9
    with pytest.raises(InputError, match="cannot merge 'up'"):
        kcm.PatternClassifier(merge={"x": ["up"]}).fit(X, y)

    rng = np.random.default_rng(0)
    rare = rng.random(1500) < 0.06
    X = rng.normal(size=(1500, 1)) + rare[:, None]
    plain, weighed = (
        kcm.PatternClassifier(2, class_weight=w).fit(X, rare) for w in (None, "balanced")
    )
    assert plain.predict(X)[rare].mean() < 0.2 < 0.55 < weighed.predict(X)[rare].mean()


def test_a_frame_is_matched_by_name_and_survives_saving(tmp_path):
    X, y = quadrants(150)
    frame = pd.DataFrame(X, columns=list("abcd"))
    model = kcm.PatternClassifier(4, class_weight={"left": 2}).fit(frame, y)
    model.save(tmp_path / "a.kcm")
    loaded = kcm.load(tmp_path / "a.kcm")
    np.testing.assert_array_equal(loaded.outputs(frame[list("dcba")]), model.outputs(X))
    assert loaded.get_params() == model.get_params()
    with pytest.raises(InputError, match="'d' is missing"):
        loaded.predict(frame[list("abc")])


def test_documents_are_classified_and_explained(docs, tmp_path):
    new = corpora.documents(10, seed=1)
    model = kcm.TextClassifier().fit(iter(docs), list(map(corpora.subject_of, docs)))
    assert model.score(new, list(map(corpora.subject_of, new))) == 1
    for subject, keywords in model.keywords(5).items():
        assert len({word for word, _ in keywords} & set(corpora.words_of(subject))) == 5
    model.save(tmp_path / "a.kcm")
    loaded = kcm.load(tmp_path / "a.kcm")
    np.testing.assert_array_equal(loaded.outputs(new), model.outputs(new))
    assert loaded.keywords() == model.keywords()


@pytest.fixture
def table(tmp_path):
    X, y = quadrants(200)
    frame = pd.DataFrame(X.round(6), columns=["Width", "depth", "x", "y"]).assign(label=y)
    frame.to_csv(tmp_path / "a.csv", index=False)
    return frame


def test_the_commands_on_a_table_however_it_is_saved(cli, table, tmp_path):
    report = cli("classifier", "train", "a.csv", "-o", "a.kcm", "--hidden", 8).out
    expected = [
        json.loads(line)["class"]
        for line in cli("classifier", "predict", "a.kcm", "a.csv").out.splitlines()
    ]
    assert (table["label"] == expected).mean() > 0.9
    (tmp_path / "b.csv").write_text(
        "Measurements\n\n" + table.to_csv(sep=";", decimal=",", index=False)
    )
    assert cli("classifier", "train", "b.csv", "-o", "b.kcm", "--hidden", 8).out == report
    table[["y", "x", "depth", "Width"]].rename(columns=str.upper).to_csv(
        tmp_path / "c.tsv", sep="\t"
    )
    assert [
        json.loads(line)["class"]
        for line in cli("classifier", "predict", "a.kcm", "c.tsv").out.splitlines()
    ] == expected

    sweep = json.loads(
        cli("classifier", "sweep", "a.csv", "--sizes", "1-3,8", "--json", "--plot", "s.png").out
    )
    assert [row["n_hidden"] for row in sweep["sweep"]] == [1, 2, 3, 8]
    assert (tmp_path / "s.png").read_bytes().startswith(b"\x89PNG")
    ranked = json.loads(
        cli("classifier", "relevance", "a.csv", "--merge", "d=left,right", "--json").out
    )
    assert set(list(ranked["relevance"])[:2]) == {"Width", "depth"}


@pytest.mark.parametrize(
    ("cell", "message"),
    [
        ("", "row 3: column 'b' is empty"),
        ("n/a", "row 3: column 'b' holds 'n/a'"),
        ('"1,234"', "reads two ways"),
    ],
)
def test_a_bad_cell_is_named(cli, tmp_path, cell, message):
    (tmp_path / "a.csv").write_text(f"a,b,label\n1,2,x\n3,{cell},y\n")
    assert message in cli("classifier", "train", "a.csv", "-o", "a.kcm", code=1).err


def test_the_commands_on_labelled_documents(cli, docs, tmp_path):
    corpora.write_jsonl(tmp_path / "a.jsonl", docs)
    for document in docs:
        (folder := tmp_path / "folders" / corpora.subject_of(document)).mkdir(
            parents=True, exist_ok=True
        )
        (folder / f"{document.id}.txt").write_text(document.text, "utf-8")
    for source in ("a.jsonl", "folders"):
        assert "accuracy 1.000" in cli("classifier", "train", source, "-o", "a.kcm", "--force").out
        rows = map(json.loads, cli("classifier", "predict", "a.kcm", "a.jsonl").out.splitlines())
        assert [row["class"] for row in rows] == list(map(corpora.subject_of, docs))
    assert "travel: " in cli("classifier", "relevance", "a.jsonl").out


def test_a_label_typed_another_way_is_the_same_class(cli, tmp_path):
    labels = ["crack", "CRACK", "crack", "ｃｒａｃｋ", "a", "A"]
    (tmp_path / "a.csv").write_text(
        "x,label\n" + "\n".join(f"{n},{v}" for n, v in enumerate(labels)), "utf-8"
    )
    assert json.loads(cli("classifier", "train", "a.csv", "-o", "a.kcm", "--json").out)[
        "classes"
    ] == ["A", "a", "crack"]


def mixed_texts(count, seed):
    rng = random.Random(seed)
    labels = [sorted(rng.sample(corpora.USUAL, rng.choice([1, 1, 2]))) for _ in range(count)]
    return [
        " ".join(corpora.text_on(subject, rng, 12) for subject in own) for own in labels
    ], labels


def test_a_document_may_have_several_labels(tmp_path):
    (texts, labels), (new, truth) = mixed_texts(400, 0), mixed_texts(60, 1)
    kcm.TextClassifier().fit(texts, labels).save(tmp_path / "c.kcm")
    model = kcm.load(tmp_path / "c.kcm")
    assert model.classes_.tolist() == sorted(corpora.USUAL)
    right = np.mean(
        [sorted(said) == own for said, own in zip(model.predict(new), truth, strict=True)]
    )
    assert model.score(new, truth) == right > 0.95
    assert model.evaluate(new[:2], [["unheard of"], truth[1]])["support"][-1] == 1
    with pytest.raises(kcm.KcmError, match="trained on one"):
        kcm.TextClassifier().fit(texts, [own[0] for own in labels]).score(new, truth)


def test_a_matrix_of_labels_gives_a_matrix():
    X = np.random.default_rng(0).normal(size=(600, 3))
    model = kcm.PatternClassifier(8, class_weight="balanced").fit(X, (X > 0.3).astype(int))
    assert model.score(X, X > 0.3) == (model.predict(X) == (X > 0.3)).all(axis=1).mean() > 0.9


@pytest.mark.parametrize(
    ("cell", "options"), [(list, []), (repr, []), ("|".join, ["--label-separator", "|"])]
)
def test_the_command_takes_several_labels(cli, tmp_path, cell, options):
    texts, labels = mixed_texts(300, 0)
    lines = (
        json.dumps({"text": t, "labels": cell(own)}) + "\n"
        for t, own in zip(texts, labels, strict=True)
    )
    (tmp_path / "a.jsonl").write_text("".join(lines))
    assert "micro-F1" in cli("classifier", "train", "a.jsonl", "-o", "c.kcm", *options).out
    rows = map(json.loads, cli("classifier", "predict", "c.kcm", "a.jsonl").out.splitlines())
    assert [sorted(row["classes"]) for row in rows] == labels


def test_numbered_columns_are_matched_by_their_numbers(tmp_path):
    table = pd.DataFrame(np.random.default_rng(0).normal(size=(80, 3)))
    kcm.PatternClassifier(4).fit(table, table[0] > 0).save(tmp_path / "a.kcm")
    model = kcm.load(tmp_path / "a.kcm")
    np.testing.assert_array_equal(model.outputs(table[[2, 0, 1]]), model.outputs(table))
    assert not hasattr(model, "feature_names_in_")
