"""Corpora, measures, clocks and tables."""

import gzip
import json
import multiprocessing
import subprocess
import sys
import threading
import time
from concurrent.futures import ProcessPoolExecutor
from contextlib import suppress
from pathlib import Path
from statistics import median

import numpy as np
import psutil

import kcm

JOBS = 2
SEEDS = (0, 1, 2)


def records(data, name):
    with gzip.open(data / f"{name}.jsonl.gz") as lines:
        return list(map(json.loads, lines))


def corpus(data, name):
    """Documents, their labels, and how many of them are for training."""
    rows = records(data, name)
    documents = [kcm.Document(row["id"], row["text"], row.get("title")) for row in rows]
    return documents, np.array([row.get("label", "") for row in rows]), len(rows) * 4 // 5


def write_jsonl(path, texts):
    with open(path, "w", encoding="utf-8") as stream:
        stream.writelines(json.dumps({"text": text}, ensure_ascii=False) + "\n" for text in texts)
    return path


def accuracy(neurons, labels, cut):
    """Each neuron takes its commonest training label. -1 and unlabelled neurons are wrong."""
    labels = np.unique(labels, return_inverse=True)[1]
    votes = np.zeros((neurons.max() + 2, labels.max() + 1))
    np.add.at(votes, (neurons[:cut], labels[:cut]), 1)
    votes[-1] = 0
    said = np.where(votes.any(axis=1), votes.argmax(axis=1), -1)
    return float(np.mean(said[neurons[cut:]] == labels[cut:]))


def topics_of(model, documents):
    return np.append(model.neuron_topics_, -1)[model.predict(documents)]


def timed(function, *arguments, repeats=1, at_least=0):
    """The median seconds over so many runs, or as fill `at_least` seconds, and the last result."""
    seconds = []
    while len(seconds) < repeats or sum(seconds) < at_least:
        result, started = None, time.perf_counter()
        result = function(*arguments)
        seconds.append(time.perf_counter() - started)
    return median(seconds), result


def _with_peak(function, arguments):
    result = function(*arguments)
    status = Path("/proc/self/status").read_text()
    return result, int(status.split("VmHWM:")[1].split()[0]) / 1000


def isolated(function, *arguments):
    """A function's result in a new process, and that process's peak memory in MB."""
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        return pool.submit(_with_peak, function, arguments).result()


def process(*arguments, repeats=1):
    """Median seconds of a whole Python process, and its peak MB with its children's."""
    peak = 0

    def once():
        nonlocal peak
        child = subprocess.Popen(
            [sys.executable, *map(str, arguments)],
            stdout=subprocess.DEVNULL,
            stderr=subprocess.DEVNULL,
        )
        done = threading.Event()

        def watch():
            nonlocal peak
            while not done.wait(0.1):
                with suppress(psutil.Error):
                    parent = psutil.Process(child.pid)
                    peak = max(peak, sum(p.memory_info().rss for p in [parent, *parent.children()]))

        threading.Thread(target=watch).start()
        code = child.wait()
        done.set()
        if code:
            raise RuntimeError(f"{arguments} exited with {code}")

    return timed(once, repeats=repeats)[0], peak / 1e6


def command(*arguments, repeats=1):
    return process("-m", "kcm", *arguments, "--jobs", JOBS, repeats=repeats)


def heading(title, *columns):
    print(f"\n### {title}\n\n| {' | '.join(columns)} |\n|{'---|' * len(columns)}", flush=True)


def row(*cells):
    shown = (f"{cell:.3f}" if isinstance(cell, float) else str(cell) for cell in cells)
    print(f"| {' | '.join(shown)} |", flush=True)


def duration(seconds):
    return f"{seconds * 1000:.3g} ms" if seconds < 0.9995 else f"{seconds:.3g} s"


def spread(values):
    return f"{np.mean(values):.3f} ({min(values):.3f} to {max(values):.3f})"
