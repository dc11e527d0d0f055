"""`kcm.spark` on two executor processes, beside the local path."""

import os
import pickle
import sys
from pathlib import Path
from unittest import mock

import kcm
from benchmarks.common import (
    JOBS,
    accuracy,
    corpus,
    duration,
    heading,
    isolated,
    row,
    timed,
    write_jsonl,
)
from benchmarks.scale import recombined


def session():
    import pyspark
    from pyspark.sql import SparkSession

    os.environ.update(
        SPARK_LOCAL_IP="127.0.0.1",
        SPARK_HOME=str(Path(pyspark.__file__).parent),
        SPARK_SCALA_VERSION="2.13",
        PYSPARK_PYTHON=sys.executable,
    )
    settings = {
        "ui.enabled": "false",
        "ui.showConsoleProgress": "false",
        "driver.host": "127.0.0.1",
        "executor.memory": "3g",
        "driver.memory": "2g",
        "log.level": "OFF",
    }
    builder = SparkSession.builder.master("local-cluster[2,1,3072]")
    return builder.config(
        map={f"spark.{name}": value for name, value in settings.items()}
    ).getOrCreate()


def on_news(data, scratch):
    documents, labels, cut = corpus(data, "zh_news")
    spark = session()
    source = write_jsonl(scratch / "news.jsonl", (d.text for d in documents[:cut]))
    seconds, local = timed(kcm.KeywordClusterMap((20, 20), n_jobs=JOBS).fit, documents[:cut])
    heading("Spark on zh_news, 20x20", "Fit", "Accuracy", "Time")
    row("local", accuracy(local.predict(documents), labels, cut), duration(seconds))
    frame = spark.read.json(str(source))
    for partitions in (1, 4, 16):
        seconds, model = timed(
            kcm.spark.fit, kcm.KeywordClusterMap((20, 20)), frame.repartition(partitions)
        )
        row(
            f"{partitions} partitions",
            accuracy(model.predict(documents), labels, cut),
            duration(seconds),
        )
    seconds, rows = timed(kcm.spark.annotate(local, frame).collect)
    expected = local.annotate(r["text"] for r in rows)
    equal = sum(
        all(r[name] == value for name, value in e.items() if name != "id")
        for r, e in zip(rows, expected, strict=True)
    )
    print(
        f"\nEqual to the local annotations: {equal:,} of {len(rows):,}, in {duration(seconds)}.",
        flush=True,
    )
    spark.stop()


def pickled_size(value):
    """Without a copy of the arrays, which would count as the driver's memory."""
    arrays = []
    return len(pickle.dumps(value, 5, buffer_callback=arrays.append)) + sum(
        a.raw().nbytes for a in arrays
    )


def at_size(source, partitions):
    """Seconds, and the bytes of the last epoch's task and of its merged result."""
    from kcm.spark.partitions import Partitions

    spark, original, sizes = session(), Partitions.aggregate, []

    def measured(self, function, *how):
        result = original(self, function, *how)
        if type(result).__name__ == "_Pass":
            sizes[:] = pickled_size(function), pickled_size(result)
        return result

    with mock.patch.object(Partitions, "aggregate", measured):
        seconds = timed(
            kcm.spark.fit,
            kcm.KeywordClusterMap((20, 20)),
            spark.read.json(str(source)).repartition(partitions),
        )[0]
    spark.stop()
    return seconds, sizes


def run(data, scratch):
    isolated(on_news, data, scratch)
    heading(
        "Spark as the corpus grows, 20x20",
        "Documents",
        "Partitions",
        "Time",
        "Python driver's peak MB",
        "MB broadcast for the last epoch",
        "MB reduced to",
    )
    for count, partitions in ((17_380, 4), (173_800, 16)):
        source = write_jsonl(scratch / "more.jsonl", recombined(data, count, 0))
        (seconds, sizes), peak = isolated(at_size, source, partitions)
        megabytes = (round(size / 1e6) for size in sizes or (0, 0))
        row(f"{count:,}", partitions, duration(seconds), round(peak), *megabytes)
