"""Each kernel against the NumPy reference, and every variant against the others."""

import pickle
from pathlib import Path

import numpy as np
import pytest
import reference
from conftest import python
from corpora import binary_matrix
from scipy import sparse

import kcm
from kcm.kernels import available_variants, core, linalg
from kcm.kernels._keys import sort_keys
from kcm.kernels.keys import KeyCounter, KeySet, distinct_in_runs, factorize, top_k
from kcm.kernels.rows import Rows
from kcm.som.blocks import Block, Part
from kcm.som.codebook import Codebook
from kcm.som.grid import Grid
from kcm.som.metric import Metric
from kcm.som.neighbourhood import Neighbourhood

KINDS = [(False, False), (True, False), (False, True), (True, True)]
GRIDS = [
    *(Grid(*shape) for shape in [(1, 1), (1, 9), (7, 1), (5, 13), (12, 12)]),
    *(Grid(*shape, *kind) for shape in [(2, 7), (6, 1), (8, 11)] for kind in KINDS[1:]),
    Grid(5, 4, hexagonal=True),
]


def trained(X, name, grid, sigma, binary=False, seed=0):
    rows = Rows.from_scipy(X).binary() if binary else Rows.from_scipy(X)
    metric = Metric.named(name, linalg.column_counts(rows), rows.height)
    winners = np.random.default_rng(seed).integers(grid.size, size=rows.height, dtype=np.int32)
    block = Block.of(Part(rows), metric, 2)
    return (
        block,
        winners,
        Codebook(block.sums(winners, grid.size, 2), metric, grid, sigma),
    )


@pytest.mark.parametrize("grid", GRIDS, ids=str)
@pytest.mark.parametrize("sigma", [0, 0.75, 2.2])
@pytest.mark.parametrize("name", ["idf-cosine", "cosine", "euclidean"])
@pytest.mark.parametrize("binary", [True, False])
def test_update_and_search_match_the_reference(grid, sigma, name, binary):
    X = binary_matrix(200, 150)[0]
    if not binary:
        X.data = np.random.default_rng(1).normal(size=X.nnz).astype(np.float32)
    block, winners, codebook = trained(X, name, grid, sigma, binary)
    expected = reference.batch_codebook(X.toarray(), winners, block.inverse_norms, grid, sigma)
    np.testing.assert_allclose(codebook.weights(), expected, atol=1e-5)

    every = codebook.search(block.rows, every=True).every
    wanted = reference.distances(X.toarray(), expected, codebook.metric.term_weights, name)
    if name == "euclidean":  # a root magnifies rounding near zero
        np.testing.assert_allclose(codebook.distances(block.rows, every) ** 2, wanted**2, atol=5e-3)
    else:
        np.testing.assert_allclose(codebook.distances(block.rows, every), wanted, atol=2e-4)


@pytest.mark.parametrize("grid", [*GRIDS, Grid(3, 40)], ids=str)
@pytest.mark.parametrize("sigma", [0, 0.75, 2.2])
def test_stamping_and_smoothing_give_the_same_squares(grid, sigma):
    rng = np.random.default_rng(0)
    totals = sparse.random_array((50, grid.size), density=0.2, rng=rng, dtype=np.float32)
    squared_weights, terms = rng.random(50, np.float32), np.arange(50, dtype=np.int32)
    expected = squared_weights @ (totals @ reference.neighbourhood(grid, sigma)) ** 2
    for kernel in (core.stamped_squares, core.neuron_squares):
        around = Neighbourhood(grid, sigma)
        found = kernel(Rows.from_scipy(totals), terms, squared_weights, around, 0, 50)
        np.testing.assert_allclose(found, expected, rtol=1e-4, atol=1e-6)


@pytest.mark.parametrize("kind", KINDS)
def test_leaving_a_row_out_equals_training_without_most_of_it(kind):
    grid = Grid(6, 5, *kind)
    X = binary_matrix(120, 150)[0]
    block, winners, codebook = trained(X, "idf-cosine", grid, 0.75, binary=False)
    found = codebook.search(
        block.rows, previous=winners, inverse_norms=block.inverse_norms, every=True
    ).every
    for row in (0, 17, 99):
        inverse_norms = block.inverse_norms * np.where(np.arange(120) == row, 0.05, 1)
        without = reference.batch_codebook(X.toarray(), winners, inverse_norms, grid, 0.75)
        wanted = reference.distances(
            X[[row]].toarray(), without, codebook.metric.term_weights, "cosine"
        )
        np.testing.assert_allclose(found[row] * block.inverse_norms[row], 1 - wanted[0], atol=1e-4)


def test_predict_agrees_with_float64_even_on_a_100000_word_document():
    X = binary_matrix(6000, 1200, 12)[0]
    rng = np.random.default_rng(0)
    X = sparse.hstack([X, sparse.random_array((6000, 108_800), density=2e-4, rng=rng) > 0]).tocsr()
    som = kcm.SOM((8, 8)).fit(X[:2000])
    giant = np.zeros((1, X.shape[1]))
    giant[0, rng.permutation(X.shape[1])[:100_000]] = 1
    new = sparse.vstack([X[2000:], sparse.csr_array(giant)]).tocsr()
    neurons = reference.unit(som.codebook_.astype(float) * som.idf_) * som.idf_
    agrees = som.predict(new) == (new @ neurons.T).argmax(axis=1)
    assert agrees.mean() >= 0.999
    assert agrees[-1]


@pytest.mark.parametrize("cosine", [False, True])
@pytest.mark.parametrize(
    "rate", [0.05, 0.9]
)  # the high rate goes through every era, and starts over
@pytest.mark.parametrize("kind", KINDS)
def test_online_steps_match_kohonens_rule(cosine, rate, kind):
    grid = Grid(4, 3, *kind)
    rng = np.random.default_rng(0)
    X = rng.random((40, 30)) * (rng.random((40, 30)) < 0.15)
    X[:, 0] = rng.random(40)
    start = rng.random((12, 30))
    weights = core.aligned_rows(30, 12)
    weights[:, :12] = start.T
    steps = 9000 if rate > 0.5 else 300
    order, rates = rng.integers(40, size=steps), np.full(steps, rate)
    # With a very wide neighbourhood, a near tie between winners changes nothing.
    sigmas = np.full(steps, 1e4) if rate > 0.5 else np.geomspace(2, 0.8, steps)
    learner = core.OnlineMap(weights, grid, cosine)
    learner.learn(Rows.from_scipy(sparse.csr_array(X)), order, rates, sigmas)
    learner.settle()
    expected = reference.online(start, X, order, rates, sigmas, grid, cosine)
    np.testing.assert_allclose(weights[:, :12].T, expected, atol=1e-4, rtol=1e-3)


@pytest.mark.parametrize("seed", range(4))
def test_sums_merge_like_one_pass(seed):
    X = binary_matrix(300, 80, seed=seed)[0]
    block, winners, codebook = trained(X, "cosine", Grid(3, 3), 0, seed=seed)
    cut = 50 + 40 * seed
    parts = [
        Block.of(Part(block.rows.between(*span)), codebook.metric, 1).sums(
            winners[slice(*span)], 9, 1
        )
        for span in ((0, cut), (cut, 300))
    ]
    merged = parts[0].merge(parts[1]).totals.to_scipy().toarray()
    np.testing.assert_allclose(merged, codebook.sums.to_scipy().toarray(), rtol=1e-5)


def test_algebra_matches_numpy():
    rng = np.random.default_rng(0)
    X = sparse.random_array((3000, 700), density=0.25, rng=rng, format="csr", dtype=np.float32)
    rows, right = Rows.from_scipy(X), rng.normal(size=(700, 21))
    assert (linalg.transposed(rows, 3).to_scipy() != X.T).nnz == 0
    np.testing.assert_allclose(linalg.product(rows, right, 2), X @ right, atol=1e-3)
    values, axes = linalg.eigen(right, right, 1)
    np.testing.assert_allclose(axes * values @ axes.T, right.T @ right, atol=1e-2)
    np.testing.assert_allclose(values, np.linalg.eigvalsh(right.T @ right)[::-1], rtol=1e-4)
    top = linalg.top_per_row(rows, 5, 2)
    np.testing.assert_array_equal(top.data.reshape(-1, 5), -np.sort(-X.toarray())[:, :5])
    np.testing.assert_array_equal(X[top.owners, top.indices], top.data)


@pytest.mark.parametrize("seed", range(12))
def test_products_match_numpy_at_any_shape_and_stride(seed):
    rng = np.random.default_rng(seed)
    height, depth, width = rng.integers(1, (40, 700, 70))
    left, right, onto, by_row, by_column = (
        rng.normal(size=size).astype(np.float32)
        for size in ((height, depth), (depth, width), (height, width), height, depth)
    )
    for strided in (left, np.asfortranarray(left), left[::-1, ::-1].copy()[::-1, ::-1]):
        np.testing.assert_allclose(linalg.product(strided, right), left @ right, atol=1e-3)
    found = linalg.product(Rows.from_dense(left), right, 2, by_row, by_column, onto.copy())
    np.testing.assert_allclose(found, onto + by_row[:, None] * left * by_column @ right, atol=1e-3)
    winners = np.empty(height, np.int32)
    core.nearest(left, linalg.padded(right), onto[0], winners, 0, height)
    np.testing.assert_array_equal(winners, (left @ right + onto[0]).argmax(axis=1))


@pytest.mark.parametrize("rank", [0, 1, 7, 20])
@pytest.mark.parametrize("scale", [1e-25, 1, 1e25])
def test_orthonormal_keeps_the_span_and_no_more(rank, scale):
    rng = np.random.default_rng(rank)
    vectors = rng.normal(size=(9000, rank)) @ rng.normal(size=(20, 20))[:rank]
    vectors = vectors if rank < 20 else rng.normal(size=(9000, 20))
    basis = linalg.orthonormal((vectors * scale).astype(np.float32), 2)
    np.testing.assert_allclose(basis.T @ basis, np.diag(np.arange(20) < rank), atol=1e-3)
    np.testing.assert_allclose(basis @ (basis.T @ vectors), vectors, atol=1e-2)


@pytest.mark.parametrize("count", [0, 1, 5, 200_000])
def test_keys_are_numbered_and_found(count):
    keys = np.random.default_rng(count).integers(count // 2 + 1, size=count).astype(np.uint64) << 40
    numbers, firsts = factorize(keys)
    np.testing.assert_array_equal(firsts, np.sort(np.unique(keys, return_index=True)[1]))
    np.testing.assert_array_equal(keys[firsts][numbers], keys)
    np.testing.assert_array_equal(KeySet(keys).find(keys), numbers)
    assert not KeySet(keys).has(keys + np.uint64(1)).any()


def test_a_counter_stays_bounded_and_keeps_what_recurs(monkeypatch):
    monkeypatch.setattr("kcm.kernels.keys.COUNTER_CAPACITY", 100)
    counter = KeyCounter()
    for step in range(1, 200):
        counter.merge(KeyCounter(np.array([7, *range(100 * step, 100 * step + 50)], np.uint64)))
        assert counter.size <= 300
    assert [column.tolist() for column in counter.at_least(2)] == [[7], [199]]


@pytest.mark.parametrize("variant", available_variants()[1:])
def test_the_other_variants_pass_these_tests(variant):
    arguments = ["-q", "-p", "no:cacheprovider", "-k", "not variant", __file__]
    result = python("-m", "pytest", *arguments, env={"KCM_SIMD": variant})
    assert result.returncode == 0, result.stdout


def test_every_variant_gives_the_same_files():
    script = """
import hashlib, io, numpy as np, corpora, kcm, kcm.kernels
docs, stream = corpora.documents(), io.BytesIO()
for options in ({}, {"algorithm": "online", "epochs": 2}):
    model = kcm.KeywordClusterMap((9, 9), **options).fit(docs, as_of="2026-01-01")
    model.save(stream)
    stream.write(repr(list(model.annotate(corpora.documents(seed=1)))).encode())
kcm.TextClassifier().fit(docs, corpora.subject_of).save(stream)
print(kcm.kernels.VARIANT, hashlib.sha256(stream.getvalue()).hexdigest())
"""
    variants = available_variants()
    runs = [python("-c", script, env={"KCM_SIMD": v}, cwd=Path(__file__).parent) for v in variants]
    names, digests = zip(
        *(run.stdout.split() or pytest.fail(run.stderr) for run in runs), strict=True
    )
    assert list(names) == variants
    assert len(set(digests)) == 1


def test_an_unknown_variant_is_one_line(map_file):
    result = python("-m", "kcm", "show", map_file, env={"KCM_SIMD": "mmx"})
    assert result.returncode == 1
    assert result.stderr.startswith("kcm: error: KCM_SIMD=mmx cannot run here")


@pytest.mark.parametrize("seed", range(20))
def test_top_per_row_matches_a_stable_sort_with_ties(seed):
    rng = np.random.default_rng(seed)
    dense = (
        rng.integers(-2, 6, (9, rng.integers(1, 300))) * rng.choice([1e-30, 0.1, 1e30])
    ).astype(np.float32)
    most = int(rng.integers(1, 120))
    top = linalg.top_per_row(Rows.from_dense(dense), most)
    for number, row in enumerate(dense):
        order = np.argsort(-row, kind="stable")[:most]
        assert top.row(number)[0].tolist() == order[row[order] > 0].tolist()


@pytest.mark.parametrize("seed", range(5))
def test_counting_and_numbering_keys_match_numpy(seed, monkeypatch):
    monkeypatch.setattr("kcm.kernels.keys._FIRST_ROOM", 1)
    rng = np.random.default_rng(seed)
    keys = rng.integers(0, 2**64, 300, np.uint64)[rng.integers(300, size=2000)]
    indptr = np.sort([0, 2000, *rng.integers(2000, size=30)])
    runs = [list(dict.fromkeys(run.tolist())) for run in np.split(keys, indptr[1:-1])]
    assert distinct_in_runs(keys, indptr).tolist() == [key for run in runs for key in run]
    numbers, firsts = factorize(keys)
    assert keys[firsts].tolist() == list(dict.fromkeys(keys.tolist()))
    np.testing.assert_array_equal(keys[firsts][numbers], keys)
    counter = KeyCounter(keys[:700]).compacted().merge(KeyCounter(keys[700:900]))
    counter.merge(KeyCounter(keys[900:]).compacted())
    np.testing.assert_array_equal(counter.at_least(0), np.unique(keys, return_counts=True))


@pytest.mark.parametrize("seed", range(5))
def test_taking_rows_matches_scipy(seed):
    rng = np.random.default_rng(seed)
    matrix = sparse.random_array(
        (40, 30), density=0.03 * seed, format="csr", dtype=np.float32, rng=rng
    )
    for which in (rng.integers(-40, 40, 25), rng.random(40) < 0.5, np.arange(0)):
        taken = Rows.from_scipy(matrix).take(which)
        np.testing.assert_array_equal(taken.to_dense(), matrix.toarray()[which])


@pytest.mark.parametrize("count", [0, 1, 24, 25, 1000, 70_000])
def test_keys_are_sorted_however_they_are_spread(count):
    rng = np.random.default_rng(count)
    uniform = rng.integers(0, 2**64, count, np.uint64)
    skewed = uniform >> rng.integers(0, 64, count, np.uint64)
    for keys in (uniform, skewed, ~skewed, uniform % np.uint64(3), np.sort(uniform)[::-1].copy()):
        wanted = np.sort(keys)
        sort_keys(keys)
        np.testing.assert_array_equal(keys, wanted)


@pytest.mark.parametrize("count", [0, 1, 5, 150, 299, 400])
def test_the_largest_values_are_found_among_many_ties(count):
    values = np.random.default_rng(0).zipf(2, 300).astype(np.float32)
    wanted = np.sort(np.argsort(-values, kind="stable")[:count])
    np.testing.assert_array_equal(top_k(values, count), wanted)


def test_a_counter_travels_with_each_key_once():
    pickled = pickle.dumps(KeyCounter(np.arange(100_000, dtype=np.uint64) % np.uint64(4)))
    assert len(pickled) < 2000
    assert pickle.loads(pickled).at_least(1)[1].tolist() == [25_000] * 4
