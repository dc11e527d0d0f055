"""From text to topics, under defaults, beside BERTopic with MiniLM. Both are whole processes."""

import importlib.util

import numpy as np
from sklearn.metrics import normalized_mutual_info_score as nmi

import kcm
from benchmarks import peers
from benchmarks.common import command, corpus, duration, heading, process, row


def run(data, scratch):
    if not importlib.util.find_spec("bertopic"):
        print("\nBERTopic is not installed.")
        return
    columns = ("Time", "Peak MB", "Topics", "NMI")
    heading("Text to topics", "Corpus", "Method", *columns, "NMI with outliers placed", "Ratio")
    path, out = scratch / "map.kcm", scratch / "peer.npy"
    for name in ("en_newsgroups", "zh_news"):
        source, labels = data / f"{name}.jsonl.gz", corpus(data, name)[1]
        mine, peak = command("build", source, "-o", path, "--force", repeats=3)
        topics = [document["topic"] for document in kcm.load(path).documents()]
        row(name, "kcm", duration(mine), round(peak), max(topics) + 1, nmi(labels, topics), "", "")
        theirs, peak = process(peers.__file__, "bertopic", source, out)
        found = np.load(out)
        scores = (nmi(labels, each) for each in found)
        ratio = f"{theirs / mine:.0f}x"
        row(name, "BERTopic", duration(theirs), round(peak), found.max() + 1, *scores, ratio)
