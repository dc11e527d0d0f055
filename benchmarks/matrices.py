"""`kcm.SOM` on dense tables and on other grids, beside the other dense SOMs that are installed."""

import contextlib
import io
from importlib import import_module
from importlib.util import find_spec

import numpy as np
from scipy import sparse

import kcm
from benchmarks.common import JOBS, corpus, duration, heading, isolated, row, timed
from benchmarks.training import write_matrix

SEEDS = range(3)


def trained(name, X, side, seed=0, *, epochs=10, sigma=None):
    """A library's codebook. MiniSom and awesom take one row at a time, so `epochs` is costly."""
    width, sigma = X.shape[1], sigma or side / 4
    if name == "kcm":
        return kcm.SOM((side, side), n_jobs=JOBS, random_state=seed).fit(X).codebook_
    module = import_module(name)
    if name == "xpysom":
        som = module.XPySom(side, side, width, xp=np, random_seed=seed)
        som.train(X, epochs)
        return som.get_weights()
    if name == "somoclu":
        start = X[np.random.default_rng(seed).integers(len(X), size=side * side)].astype(np.float32)
        som = module.Somoclu(side, side, initialcodebook=start)
        som.train(X.astype(np.float32, copy=False), epochs=epochs)
        return som.codebook
    if name == "torchsom":
        rows = import_module("torch").from_numpy(X)
        som = module.SOM(
            side, side, width, epochs=epochs, batch_size=1024, sigma=sigma, device="cpu"
        )
        som.initialize_weights(rows, mode="random")
        som.fit(rows)
        return som.weights.numpy()
    if name == "awesom":
        som = import_module("awesom.som").IncrementalMap((side, side, width), epochs, 0.04, sigma)
        som.fit(X)
        return som.weights
    som = module.MiniSom(side, side, width, sigma=sigma, random_seed=seed)
    som.pca_weights_init(X[:5000])
    som.train(X, epochs * len(X), random_order=True)
    return som.get_weights()


def errors(X, weights, side):
    """Quantization and topographic error in float64, by one definition for all."""
    weights = np.asarray(weights, float).reshape(side * side, -1)
    distances = np.array([np.linalg.norm(weights - x, axis=1) for x in X])
    rows, columns = np.divmod(np.argsort(distances, axis=1)[:, :2], side)
    apart = np.maximum(np.ptp(rows, axis=1), np.ptp(columns, axis=1)) > 1
    return float(distances.min(axis=1).mean()), float(apart.mean())


def large(name):
    rng = np.random.default_rng(0)
    X = rng.standard_normal((100_000, 64), np.float32)
    centres = rng.normal(size=(50, 64))
    for part in np.split(X, 100):
        part += centres[rng.integers(50, size=len(part))]
    with contextlib.redirect_stdout(io.StringIO()), contextlib.redirect_stderr(io.StringIO()):
        seconds, weights = timed(
            lambda: trained(name, X, 20, epochs=1 if name in ("minisom", "awesom") else 10),
            repeats=5 if name == "kcm" else 1,
        )
    return seconds, errors(X[:3000], weights, 20)


def tables(data):
    from sklearn.datasets import load_digits

    plates = np.genfromtxt(data / "steel_plates_faults.csv", delimiter=",", skip_header=1)[:, :27]
    return {
        "digits": load_digits().data / 16,
        "steel plates": (plates - plates.mean(axis=0)) / plates.std(axis=0),
    }


def run(data, scratch):
    heading(
        "Quantization / topographic error",
        "Table",
        "Grid",
        "kcm",
        "MiniSom, sigma side/4",
        "MiniSom, sigma 1.5",
        "somoclu",
    )
    for title, X in tables(data).items():
        for side in (10, 20):
            cells = []
            for name, sigma in (
                ("kcm", None),
                ("minisom", None),
                ("minisom", 1.5),
                ("somoclu", None),
            ):
                found = [
                    errors(X, trained(name, X, side, seed, sigma=sigma), side)
                    for seed in SEEDS
                    if find_spec(name)
                ]
                cells.append("{:.3f} / {:.3f}".format(*np.mean(found, axis=0)) if found else "")
            row(title, f"{side}x{side}", *cells)

    heading("Winners that equal float64's, steel plates", "Change", "Share")
    plates = tables(data)["steel plates"]
    spoiled = plates.copy()
    spoiled[0, 0] = 999999999
    for title, X in {"none": plates, "a sentinel": spoiled, "1e9 added": plates + 1e9}.items():
        som = kcm.SOM((20, 20)).fit(X)
        row(
            title,
            float(
                np.mean(som.labels_ == [((som.codebook_ - x) ** 2).sum(axis=1).argmin() for x in X])
            ),
        )

    heading(
        "Dense 100,000 x 64, 20x20",
        "Library",
        "Time",
        "Quantization error",
        "Topographic error",
        "Peak MB",
    )
    for name in filter(find_spec, ("kcm", "xpysom", "somoclu", "minisom", "torchsom", "awesom")):
        (seconds, found), peak = isolated(large, name)
        row(name, duration(seconds), *found, round(peak))

    heading(
        "Other grids, zh_news, 32x32", "Grid", "`fit`", "Against rectangular", "Topographic error"
    )
    write_matrix(scratch / "news.npz", corpus(data, "zh_news")[0])
    X, times = sparse.load_npz(scratch / "news.npz"), []
    for toroidal in (False, True):
        for topology in ("rectangular", "hexagonal"):
            seconds, som = timed(
                kcm.SOM((32, 32), topology=topology, toroidal=toroidal, n_jobs=JOBS).fit,
                X,
                repeats=7,
            )
            times.append(seconds)
            row(
                topology + ", toroidal" * toroidal,
                duration(seconds),
                f"{seconds / times[0]:.2f}x",
                som.topographic_error(X),
            )
