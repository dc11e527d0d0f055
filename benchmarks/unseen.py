"""Real corpora on which no default was chosen: each folder or file in DATA/unseen."""

import gzip
import json

import kcm
from benchmarks import peers
from benchmarks.common import command, duration, heading, isolated, process, row, timed
from benchmarks.training import ours, theirs, write_matrix


def corpora(data):
    for path in sorted((data / "unseen").glob("*")):
        documents = kcm.read(path, format="lines" if path.suffix == ".txt" else None)
        yield path.stem, [document.text for document in documents]


def run(data, scratch):
    heading(
        "Unseen corpora, 32x32",
        "Corpus",
        "Documents",
        "`SOM.fit`",
        "Ratio to sparse-som",
        "`kcm build` on its text",
        "Ratio to the sparse-som pipeline",
        "`KeywordClusterMap.fit`",
    )
    source, matrix = scratch / "texts.jsonl.gz", scratch / "matrix.npz"
    for name, texts in corpora(data):
        with gzip.open(source, "wt") as stream:
            stream.writelines(json.dumps({"text": text}) + "\n" for text in texts)
        write_matrix(matrix, texts)
        fit = isolated(ours, matrix, 32, {})[0][0]
        peer_fit = isolated(theirs, matrix, 32, False)[0][0]
        options = ("-o", scratch / "map.kcm", "--force", "--shape", "32x32")
        build = command("build", source, *options, repeats=3)[0]
        peer_build = process(peers.__file__, "som", source, scratch / "peer.npy")[0]
        in_python = timed(kcm.KeywordClusterMap((32, 32), n_jobs=2).fit, texts, repeats=3)[0]
        row(
            name,
            f"{len(texts):,}",
            duration(fit),
            f"{peer_fit / fit:.1f}x",
            duration(build),
            f"{peer_build / build:.1f}x",
            duration(in_python),
        )
