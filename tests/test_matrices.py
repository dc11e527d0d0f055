"""What `kcm.SOM` offers for tables: exact winners, gaps, weights, other grids and pictures."""

import numpy as np
import pandas as pd
import pytest
import reference
from corpora import binary_matrix, purity, subject_of
from scipy import sparse
from sklearn.base import clone
from test_som import blobs

import kcm
from kcm.errors import InputError
from kcm.som.grid import Grid

KINDS = [
    {"topology": topology, "toroidal": toroidal}
    for topology in ("rectangular", "hexagonal")
    for toroidal in (False, True)
]
DATA = pytest.mark.parametrize("data", [blobs(2000), binary_matrix()], ids=["dense", "binary"])


def nearest(som, X):
    return reference.distances(X, som.codebook_, 1, "euclidean").argmin(axis=1)


@pytest.mark.parametrize("sentinel", [999, -1e6, 999999999, 1e30, 1e100])
@pytest.mark.parametrize("count", [1, 60])
@pytest.mark.parametrize("algorithm", ["batch", "online"])
def test_outliers_spoil_neither_the_winners_nor_the_map(sentinel, count, algorithm):
    X, som = blobs(800, 6)[0], kcm.SOM((10, 10), algorithm=algorithm)
    clean = som.fit(X).quantization_error(X[count:])
    X[:count, 2] = sentinel
    som.fit(X)
    np.testing.assert_array_equal(som.labels_[count:], nearest(som, X[count:]))
    found = np.linalg.norm(X - som.codebook_[som.labels_], axis=1)
    np.testing.assert_allclose(
        found, som.transform(X).min(axis=1), rtol=1e-9, atol=1e-12 * abs(sentinel)
    )
    assert som.quantization_error(X[count:]) < 1.15 * clean
    if count > 1:
        assert som.codebook_[som.labels_[0], 2] == pytest.approx(sentinel)


@pytest.mark.parametrize("seed", range(12))
def test_winners_are_exact_at_any_offsets_and_scales(seed):
    rng = np.random.default_rng(seed)
    width = rng.integers(1, 40)
    X = rng.normal(size=(700, width)) * 10.0 ** rng.uniform(-3, 3, width) + 10.0 ** rng.uniform(
        0, 9, width
    )
    X[: rng.integers(400), 0] += 10.0 ** rng.uniform(2, 9)
    X[rng.random(X.shape) < 0.1 * (seed % 2) * (np.arange(width) > 0)] = np.nan
    form = sparse.csr_array if seed % 4 == 0 else np.asarray
    som = kcm.SOM((7, 9), metric="euclidean").fit(form(X))
    distances = reference.distances(X, som.codebook_, 1, "euclidean")
    np.testing.assert_allclose(
        distances[np.arange(700), som.labels_], distances.min(axis=1), rtol=1e-7
    )
    np.testing.assert_allclose(som.transform(form(X)), distances, rtol=1e-6)


def test_a_frames_columns_are_matched_by_name():
    frame = pd.DataFrame(blobs()[0], columns=list("abcde"))
    som = kcm.SOM((4, 4)).fit(frame)
    np.testing.assert_array_equal(som.predict(frame[list("ecabd")].assign(note="x")), som.labels_)
    with pytest.raises(InputError, match="'c' is missing"):
        som.partial_fit(frame.rename(columns={"c": "C"}))


def test_numbered_repeated_empty_and_textual_columns(tmp_path):
    frame = pd.DataFrame(blobs()[0])
    kcm.SOM((4, 4)).fit(frame).save(tmp_path / "som.kcm")
    som = kcm.load(tmp_path / "som.kcm")
    np.testing.assert_array_equal(som.predict(frame[[4, 2, 0, 1, 3]]), som.labels_)
    with pytest.raises(InputError, match="'day' is not numeric"):
        som.fit(frame.assign(day=pd.Timestamp(0)))
    frame.iloc[3, 1] = frame.iloc[:, 4] = np.nan
    frame.columns = list("aabcd")
    assert som.fit(frame).impute(frame).isna().sum().tolist() == [0, 0, 0, 0, len(frame)]


def test_missing_values_are_left_out_and_filled_in():
    X, labels = blobs(1000, 8)
    gaps = np.random.default_rng(1).random(X.shape) < 0.2
    gaps[5] = True
    frame = pd.DataFrame(np.where(gaps, np.nan, X), columns=list("abcdefgh"), index=range(7, 1007))
    som = kcm.SOM((6, 6)).fit(frame.astype("Float64"))
    assert np.flatnonzero(som.labels_ < 0).tolist() == [5]
    assert purity(np.delete(som.labels_, 5), np.delete(labels, 5)) > 0.98
    filled = som.impute(frame[frame.columns[::-1]])[frame.columns]
    assert filled.index.equals(frame.index)
    np.testing.assert_array_equal(filled, som.impute(frame.to_numpy()))
    errors = filled.to_numpy() - X
    assert (errors[~gaps] == 0).all()
    assert errors[gaps].std() < 0.5 * (X - X.mean(axis=0))[gaps].std()


@DATA
@pytest.mark.parametrize("kind", KINDS, ids=str)
def test_every_grid_is_ordered_measured_and_saved(data, kind, tmp_path):
    X, labels = data
    som = kcm.SOM((6, 7), **kind).fit(X)
    assert purity(som.labels_, labels) > 0.9
    squares = reference.squared_grid_distances(Grid.checked((6, 7), **kind))
    dense = X.toarray() if sparse.issparse(X) else X
    best = np.argsort(reference.distances(dense, som.codebook_, som.idf_, som.metric_), axis=1)
    apart = (squares[best[:, 0], best[:, 1]] > 2.5).mean()
    assert som.topographic_error(X) == pytest.approx(apart, abs=0.004)
    assert apart < 0.2
    between, beside = (
        reference.distances(som.codebook_, som.codebook_, som.idf_, som.metric_),
        squares == 1,
    )
    np.testing.assert_allclose(
        som.u_matrix_.ravel(), (between * beside).sum(axis=1) / beside.sum(axis=1), rtol=2e-3
    )

    som.save(tmp_path / "som.kcm")
    loaded = kcm.load(tmp_path / "som.kcm")
    assert loaded.get_params() == som.get_params()
    np.testing.assert_array_equal(loaded.transform(X), som.transform(X))
    np.testing.assert_array_equal(loaded.partial_fit(X).codebook_, som.partial_fit(X).codebook_)


@DATA
@pytest.mark.parametrize("step", [7, 150])
def test_partial_fit_on_sorted_batches_is_nearly_as_good_as_fit(data, step):
    X, labels = data
    order, som = (
        np.argsort(labels, kind="stable"),
        kcm.SOM((6, 6), metric="cosine" if sparse.issparse(X) else "auto"),
    )
    whole = clone(som).fit(X).quantization_error(X)
    for start in range(0, len(order), step):
        som.partial_fit(X[order[start : start + step]])
    assert som.quantization_error(X) < 1.2 * whole
    assert purity(som.predict(X), labels) > 0.9
    assert som.hits_.sum() == len(labels)


@DATA
def test_heavier_rows_get_more_neurons_and_weightless_ones_no_say(data):
    X, labels = data
    plain, heavy = (
        kcm.SOM((8, 8)).fit(X, sample_weight=1 + extra * (labels == 0)) for extra in (0, 30)
    )
    assert (
        heavy.quantization_error(X[labels == 0]) <= plain.quantization_error(X[labels == 0]) * 1.01
    )
    assert (heavy.codebook_ != plain.codebook_).any()
    without = kcm.SOM((4, 4)).fit(X, sample_weight=labels > 0)
    np.testing.assert_array_equal(without.codebook_, kcm.SOM((4, 4)).fit(X[labels > 0]).codebook_)
    with pytest.raises(InputError, match="sample_weight"):
        plain.fit(X, sample_weight=-np.ones(len(labels)))


@DATA
def test_clusters_of_neurons_are_the_clusters_of_the_rows(data):
    X, labels = data
    som, count = kcm.SOM((9, 9)).fit(X), labels.max() + 1
    clusters = som.cluster_neurons(count)
    assert set(clusters) == set(range(count))
    assert purity(clusters[som.labels_], labels) > 0.93


def test_set_output_names_the_neurons():
    frame = pd.DataFrame(blobs(30)[0], index=range(5, 35))
    result = clone(kcm.SOM((1, 2)).set_output(transform="pandas")).fit_transform(frame)
    assert (list(result.columns), list(result.index)) == (["som0", "som1"], list(range(5, 35)))


def test_only_a_column_that_drowns_the_others_is_warned_of(caplog):
    frame = pd.DataFrame(blobs()[0], columns=list("abcde"))
    frame.loc[0, "a"] = 1e9
    kcm.SOM((2, 2)).fit(frame)
    assert not caplog.text
    kcm.SOM((2, 2)).fit(frame.assign(d=frame["d"] * 1000))
    assert "'d' drowns" in caplog.text


@pytest.mark.parametrize("kind", KINDS[::3], ids=str)
def test_the_pictures_show_the_maps_own_numbers(kind):
    import matplotlib.pyplot as plt

    plt.switch_backend("agg")
    X, labels = blobs()
    som = kcm.SOM((4, 5), **kind).fit(pd.DataFrame(X, columns=list("abcde")))
    drawn = [som.plot_u_matrix(), som.plot_hits(), som.plot_hits(X), *som.plot_components(["c", 0])]
    wanted = [som.u_matrix_.ravel(), som.hits_, som.hits_, som.codebook_[:, 2], som.codebook_[:, 0]]
    for ax, values in zip(drawn, wanted, strict=True):
        np.testing.assert_array_equal(ax.collections[0].get_array(), values)
    ax = som.plot_classes(X, np.array(["$a", "_b", "c$_", "d"])[labels])
    ax.figure.canvas.draw()
    assert [text.get_text() for text in ax.get_legend().get_texts()] == ["$a", "_b", "c$_", "d"]
    assert len(ax.collections[1].get_paths()) == len(set(zip(som.labels_, labels, strict=True)))
    plt.close("all")


@pytest.mark.parametrize("kind", KINDS[1:], ids=str)
def test_a_keyword_map_keeps_its_grid_through_updates_and_files(docs, kind, tmp_path):
    model = kcm.KeywordClusterMap(n_topics=5, **kind).fit(docs[::2])
    model.save(tmp_path / "map.kcm")
    model = kcm.load(tmp_path / "map.kcm")
    model.partial_fit(docs[1::2])
    model.refit()
    assert model.state_.grid == Grid.checked(model.shape_, **kind)
    topics = np.array([row["topic"] for row in model.annotate(docs)])
    assert purity(topics, np.unique(list(map(subject_of, docs)), return_inverse=True)[1]) > 0.95


def test_a_table_whose_columns_are_all_nearly_constant():
    X = np.zeros((100, 3))
    X[0] = 2.5
    labels = kcm.SOM((3, 3)).fit(X).labels_
    assert len(set(labels[1:])) == 1 and labels[0] != labels[1]
