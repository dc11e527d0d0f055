"""`kcm.SOM` beside other self-organizing maps, on the same matrices."""

import numpy as np
from scipy import sparse

import kcm
from benchmarks.common import JOBS, accuracy, corpus, duration, heading, isolated, row, timed


def write_matrix(path, documents):
    words = kcm.KeywordClusterMap((2, 2), min_df=5, max_df=0.3, max_terms=30_000, phrases=False)
    sparse.save_npz(path, words.fit(documents).vectorize(documents), compressed=False)


def ours(path, side, options):
    X = sparse.load_npz(path)
    seconds, som = timed(
        lambda: kcm.SOM((side, side), n_jobs=JOBS, **options).fit(X), repeats=5, at_least=3
    )
    return seconds, *timed(som.predict, X, repeats=5)


def theirs(path, side, online):
    import sparse_som

    X = sparse.csr_matrix(sparse.load_npz(path))

    def fit():
        som = (sparse_som.Som if online else sparse_som.BSom)(side, side, X.shape[1])
        return timed(som.train, X, X.shape[0] if online else 10)[0], som

    runs = []
    while sum(runs) < 3:
        som = None  # so that two codebooks never count in its peak
        seconds, som = fit()
        runs.append(seconds)
    seconds = np.median(runs)
    searching, places = timed(som.bmus, X, repeats=3)
    return seconds, searching, places[:, 0].astype(int) * side + places[:, 1]


def search_bandwidth(path):
    """GB/s of byte rows through the search on one core, and of a plain read of as many bytes."""
    X = sparse.load_npz(path)
    som = kcm.SOM((32, 32), n_jobs=1).fit(X)
    table = som._map.book._tables["bytes"]
    common = (X @ sparse.diags_array((table.slots >= 0).astype(np.float32))).tocsr()
    common.eliminate_zeros()
    common.sort_indices()
    rates = [common.nnz * 1024 / timed(som.predict, common, repeats=5)[0]]
    for size in (500_000, table.coarse.nbytes, 500_000_000):
        block = np.ones(size, np.uint8)
        rates.append(size / timed(block.max, repeats=21)[0])
    return [f"{rate / 1e9:.0f} GB/s" for rate in rates], table.coarse.nbytes


def run(data, scratch):
    heading(
        "Training",
        "Work",
        "kcm",
        "sparse-som",
        "Ratio",
        "Accuracy: kcm",
        "sparse-som",
        "Peak MB: kcm",
        "sparse-som",
    )
    online = {"algorithm": "online", "metric": "euclidean", "epochs": 1}
    for name, cases in {
        "zh_news": [(32, {}), (64, {}), (20, online)],
        "en_newsgroups": [(32, {})],
        "zh_headlines": [(32, {})],
    }.items():
        documents, labels, cut = corpus(data, name)
        path = scratch / f"{name}.npz"
        write_matrix(path, documents)
        for side, options in cases:
            mine, my_peak = isolated(ours, path, side, options)
            peer, peer_peak = isolated(theirs, path, side, bool(options))
            scores = [accuracy(result[2], labels, cut) for result in (mine, peer)]
            work = f"{'one online epoch' if options else '`fit`'}, {name}, {side}x{side}"
            row(
                work,
                duration(mine[0]),
                duration(peer[0]),
                f"{peer[0] / mine[0]:.1f}x",
                *scores,
                round(my_peak),
                round(peer_peak),
            )
            if (name, side) == ("zh_news", 32):
                row(
                    f"`predict`, {name}, 32x32",
                    duration(mine[1]),
                    duration(peer[1]),
                    f"{peer[1] / mine[1]:.1f}x",
                    *[""] * 4,
                )

    rates, size = isolated(search_bandwidth, scratch / "zh_news.npz")[0]
    heading(
        "Bandwidth on one core",
        "Search",
        "Reading 0.5 MB",
        f"Reading the table's {size / 1e6:.0f} MB",
        "Reading 500 MB",
    )
    row(*rates)
