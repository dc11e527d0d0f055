import pickle

import numpy as np
import pytest
import reference
from corpora import binary_matrix, purity
from scipy import sparse

import kcm
from kcm.errors import InputError, NotFittedError, TooLargeError
from kcm.som.batch import default_epochs
from kcm.som.grid import Grid


def blobs(count=600, width=5):
    rng = np.random.default_rng(0)
    labels = rng.integers(4, size=count)
    return rng.normal(size=(4, width))[labels] * 4 + rng.normal(size=(count, width)), labels


def test_the_metric_suits_the_input():
    X = binary_matrix(60, 40)[0]
    inputs = {
        "idf-cosine": [X, X.toarray(), X.astype(bool)],
        "cosine": [X * 2.5],
        "euclidean": [blobs()[0]],
    }
    for name, matrices in inputs.items():
        assert {kcm.SOM((2, 2)).fit(matrix).metric_ for matrix in matrices} == {name}


@pytest.mark.parametrize("algorithm", ["batch", "online"])
@pytest.mark.parametrize("metric", ["idf-cosine", "cosine", "euclidean"])
def test_clusters_get_their_own_neurons(algorithm, metric):
    X, labels = binary_matrix()
    som = kcm.SOM((6, 7), metric=metric, algorithm=algorithm, epochs=6).fit(X)
    assert purity(som.labels_, labels) > 0.9
    np.testing.assert_array_equal(som.labels_, som.predict(X))
    np.testing.assert_array_equal(som.hits_, np.bincount(som.labels_, minlength=42))


@pytest.mark.parametrize("width", [5, 200])
@pytest.mark.parametrize(("scale", "offset"), [(1, 0), (1e-25, 0), (1e25, 0), (1, 1e9)])
def test_dense_data_at_any_scale(width, scale, offset):
    X, labels = blobs(width=width)
    X = X * scale + offset
    som = kcm.SOM((5, 5)).fit(X)
    wanted = reference.distances(X, som.codebook_, 1, "euclidean")
    assert purity(som.labels_, labels) > 0.97
    assert np.count_nonzero(som.hits_) > 8  # no blob keeps to one neuron
    assert (som.predict(X) == wanted.argmin(axis=1)).mean() > 0.995
    assert som.quantization_error(X) == pytest.approx(wanted.min(axis=1).mean(), rel=1e-3)


@pytest.mark.parametrize("shape", [(10, 10), (4, 30), (30, 30)])
def test_a_square_of_points_unfolds(shape):
    X = np.random.default_rng(0).random((5000, 2)) * shape
    som = kcm.SOM(shape).fit(X)
    assert som.topographic_error(X) < 0.08
    assert som.quantization_error(X) < 0.6


@pytest.mark.parametrize("X", [blobs()[0], binary_matrix()[0]], ids=["dense", "binary"])
def test_quality_measures_match_their_definitions(X):
    som = kcm.SOM((4, 6)).fit(X)
    dense = X.toarray() if sparse.issparse(X) else X
    best = np.argsort(reference.distances(dense, som.codebook_, som.idf_, som.metric_), axis=1)
    rows, columns = np.divmod(best[:, :2], 6)
    apart = np.maximum(np.ptp(rows, axis=1), np.ptp(columns, axis=1)) > 1
    assert som.topographic_error(X) == pytest.approx(apart.mean(), abs=0.004)

    between = reference.distances(som.codebook_, som.codebook_, som.idf_, som.metric_)
    row, column = np.divmod(np.arange(24), 6)
    beside = abs(row[:, None] - row) + abs(column[:, None] - column) == 1
    expected = (between * beside).sum(axis=1) / beside.sum(axis=1)
    np.testing.assert_allclose(som.u_matrix_, expected.reshape(4, 6), rtol=1e-3)


def test_the_same_seed_gives_the_same_map_at_any_n_jobs():
    X = binary_matrix(9000, 1500)[0]
    first, *others = (kcm.SOM((24, 24), random_state=3, n_jobs=n).fit(X) for n in (1, 2, 5))
    for other in others:
        np.testing.assert_array_equal(first.codebook_, other.codebook_)
    assert (first.labels_ != kcm.SOM((24, 24), random_state=4).fit(X).labels_).any()


def test_blocks_on_disk_and_a_sampled_start_train_as_well(monkeypatch):
    monkeypatch.setattr("kcm.som.blocks.BLOCK_ENTRIES", 3000)
    monkeypatch.setattr("kcm.som.batch.SAMPLE_ROWS", 200)
    X, labels = binary_matrix()
    in_memory = kcm.SOM((6, 6)).fit(X)
    monkeypatch.setattr("kcm.parallel.chunks.MEMORY_BYTES", 0)
    np.testing.assert_array_equal(kcm.SOM((6, 6)).fit(X).codebook_, in_memory.codebook_)
    assert purity(in_memory.labels_, labels) > 0.95


def test_empty_rows_get_minus_one_and_keep_their_place():
    X = binary_matrix(50, 40)[0].toarray()
    X[[0, 20, 49]] = 0
    som = kcm.SOM((3, 3)).fit(sparse.csr_array(X))
    assert np.flatnonzero(som.labels_ < 0).tolist() == np.flatnonzero(~X.any(axis=1)).tolist()
    assert kcm.SOM((2, 2)).fit(sparse.csr_array((3, 4))).labels_.tolist() == [-1] * 3


def test_every_sparse_form_gives_the_same_map_and_is_left_alone():
    X = binary_matrix(80, 60)[0]
    expected = kcm.SOM((3, 3)).fit(X).labels_
    padded = sparse.csr_array(np.where(X.toarray(), 1, 2))
    padded.data[padded.data == 2] = 0
    for form in (X.tocoo(), X.tocsc(), sparse.lil_matrix(X), X.astype(np.int8), padded):
        stored = form.nnz
        np.testing.assert_array_equal(kcm.SOM((3, 3)).fit(form).labels_, expected)
        assert form.nnz == stored


def test_infinity_is_refused_and_nan_where_it_cannot_be_a_missing_value():
    X = blobs(20)[0]
    som = kcm.SOM((2, 2)).fit(X)
    X[3, 1] = np.nan
    for call in (kcm.SOM(metric="cosine").fit, kcm.SOM(algorithm="online").fit):
        with pytest.raises(InputError, match="NaN"):
            call(X)
    for call in (kcm.SOM().fit, som.predict):
        for form in (sparse.csr_array(X), np.where(np.isnan(X), np.inf, X)):
            with pytest.raises(InputError, match="infinity"):
                call(form)


def test_a_malformed_matrix_never_reaches_a_kernel():
    X = binary_matrix(20, 30)[0]
    X.indices[5] = 10**6
    with pytest.raises(InputError, match="malformed"):
        kcm.SOM().fit(X)


@pytest.mark.parametrize(
    "options",
    [
        {"shape": (0, 3)},
        {"shape": 5},
        {"metric": "l1"},
        {"sigma": np.nan},
        {"epochs": 0},
        {"n_jobs": 0},
        {"topology": "hex"},
        {"toroidal": "yes"},
        {"shape": (5, 4), "topology": "hexagonal", "toroidal": True},
    ],
)
def test_a_bad_option_is_named(options):
    with pytest.raises(InputError, match=next(iter(options))):
        kcm.SOM(**options).fit(blobs(20)[0])


def test_a_map_that_cannot_fit_is_refused_with_an_estimate(monkeypatch):
    monkeypatch.setattr("kcm.base.machine.usable_memory", lambda: 64e9)
    with pytest.raises(
        TooLargeError, match=r"512x512 map over 400,000 terms needs about 420\.\d GB"
    ):
        kcm.SOM((512, 512)).fit(sparse.eye_array(10, 400_000))


def test_pickling_and_use_before_fit():
    X = binary_matrix(80, 60)[0]
    with pytest.raises(NotFittedError):
        kcm.SOM().predict(X)
    som = kcm.SOM((3, 3)).fit(X)
    np.testing.assert_array_equal(pickle.loads(pickle.dumps(som)).predict(X), som.labels_)


@pytest.mark.parametrize("sigma", [1.5, 3, 40])
def test_a_wide_neighbourhood_trains_on_sparse_rows(sigma):
    X, labels = binary_matrix()
    neurons = kcm.SOM((20, 20), sigma=sigma).fit(X).predict(X)
    assert purity(neurons, labels) > (0.9 if sigma < 40 else 0.3)


@pytest.mark.parametrize(
    ("shape", "epochs"),
    [((2, 2), 3), ((40, 40), 3), ((64, 64), 4), ((1, 4096), 4), ((128, 128), 5)],
)
def test_finer_maps_train_for_longer(shape, epochs):
    assert default_epochs(Grid(*shape)) == epochs
