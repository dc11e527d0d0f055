import importlib.util
import io
import os
import shutil
import sys
from pathlib import Path

import corpora
import pytest
from conftest import need, python
from pages import ROOT, run_page

import kcm
from kcm.errors import InputError


@pytest.fixture(scope="module")
def spark():
    need(shutil.which("java"), "Java is not installed")
    need(importlib.util.find_spec("pyspark"), "PySpark is not installed")
    import pyspark
    from pyspark.sql import SparkSession

    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("SPARK_LOCAL_IP", "127.0.0.1")
        patch.setenv("SPARK_HOME", str(Path(pyspark.__file__).parent))
        patch.setenv("SPARK_SCALA_VERSION", "2.13")
        patch.setenv("PYSPARK_PYTHON", sys.executable)
        session = (
            SparkSession.builder.master("local-cluster[2,1,1024]")
            .config("spark.ui.enabled", "false")
            .config("spark.ui.showConsoleProgress", "false")
            .config("spark.driver.host", "127.0.0.1")
            .getOrCreate()
        )
        yield session
        session.stop()


def frame_of(spark, made, partitions):
    rows = [(n, d.title, d.text) for n, d in enumerate(made)]
    return spark.createDataFrame(
        spark.sparkContext.parallelize(rows, partitions), "n int, Title string, text string"
    )


def file_of(model):
    model.save(stream := io.BytesIO())
    return stream.getvalue()


def test_annotations_equal_the_local_ones(spark, model):
    new = [
        *corpora.documents(20, seed=1),
        kcm.Document(text=None),
        kcm.Document(),
        kcm.Document(title="moon"),
    ]
    rows = [row.asDict() for row in kcm.spark.annotate(model, frame_of(spark, new, 3)).collect()]
    for n, (row, local, document) in enumerate(zip(rows, model.annotate(new), new, strict=True)):
        del local["id"]
        row["topics"] = list(map(tuple, row["topics"]))
        assert row == {
            "n": n,
            "Title": document.title,
            "text": document.text,
            **local,
            "error": None,
        }
    with pytest.raises(InputError, match="pass a prefix"):
        kcm.spark.annotate(model, frame_of(spark, new, 1).withColumnRenamed("n", "topic"))


def test_awkward_columns_pass_through(spark, model):
    frame = spark.sql(
        "select 1 as `a.b`, 2 as n, 3 as n, collate(text, 'UTF8_LCASE') as text from values "
        "('Moon orbit'), (cast(x'ff6d6f6f6e' as string)) as t(text)"
    )
    result = kcm.spark.annotate(model, frame)
    assert result.columns[:5] == ["a.b", "n", "n", "text", "neuron"]
    good, bad = result.select("`a.b`", "topic", "error").collect()
    assert tuple(good) == (1, next(model.annotate(["moon orbit"]))["topic"], None)
    assert "not UTF-8" in bad["error"]


def test_dates_are_in_sparks_time_zone(spark, docs):
    zone = spark.conf.get("spark.sql.session.timeZone")
    spark.conf.set("spark.sql.session.timeZone", "Pacific/Kiritimati")
    frame = frame_of(spark, docs, 1).selectExpr("text", "timestamp'2026-03-05 01:00:00' as date")
    fitted = kcm.spark.fit(kcm.KeywordClusterMap((3, 3), half_life=9, epochs=1), frame)
    spark.conf.set("spark.sql.session.timeZone", zone)
    assert fitted.summary_["map"]["as_of"] == "2026-03-05"


def test_annotate_works_on_spark_connect(spark, map_file, model):
    script = f"""
import kcm, pytest
from pyspark.sql import SparkSession
session = SparkSession.builder.remote("local[1]").config("spark.ui.enabled", "false").getOrCreate()
frame = session.createDataFrame([("moon orbit",)], "text string")
model = kcm.load({str(map_file)!r})
print(kcm.spark.annotate(model, frame).first()["topic_name"].encode())
with pytest.raises(kcm.KcmError, match="Connect lacks"):
    kcm.spark.fit(model, frame)
session.stop()
"""
    result = python("-c", script)
    assert result.returncode == 0, result.stderr
    assert str(next(model.annotate(["moon orbit"]))["topic_name"].encode()) in result.stdout


def test_a_fit_matches_the_local_one_and_updates_once(spark, docs, model, tmp_path):
    fitted = kcm.spark.fit(
        kcm.KeywordClusterMap((8, 8), n_topics=5), frame_of(spark, docs + docs[:30], 5)
    )
    assert fitted.vocabulary_ == model.vocabulary_
    assert fitted.summary_["counts"]["duplicates"] == 30
    assert (fitted.predict(docs) == model.labels_).mean() > 0.9
    fitted.save(tmp_path / "a.kcm")
    loaded, sport = kcm.load(tmp_path / "a.kcm"), corpora.documents(40, ["sport"])
    assert (loaded.state_.documents.index, loaded.state_.documents.size) == (None, 1)

    with_gaps = frame_of(spark, [], 1).union(frame_of(spark, sport, 2))
    kcm.spark.update(loaded, with_gaps)
    assert [topic["id"] for topic in loaded.summary_["changes"]["new_topics"]] == [5]
    once = file_of(loaded)
    assert file_of(kcm.spark.update(loaded, frame_of(spark, sport[::-1], 3))) == once
    assert loaded.summary_["counts"]["repeats"] == 40
    with pytest.raises(InputError, match="search index"):
        kcm.spark.update(model, frame_of(spark, sport, 1))


def test_a_retried_task_changes_nothing(spark, docs, tmp_path, monkeypatch):
    def fit():
        return file_of(
            kcm.spark.fit(
                kcm.KeywordClusterMap(epochs=2), frame_of(spark, docs, 2), as_of="2026-01-01"
            )
        )

    from pyspark import cloudpickle

    from kcm.spark.partitions import Partitions

    monkeypatch.setattr("kcm.som.batch.SAMPLE_ROWS", 100)
    monkeypatch.setattr("kcm.som.batch.SAMPLE_ROWS_PER_NEURON", 1)
    expected, original, folder = fit(), Partitions.aggregate, str(tmp_path)

    def flaky(self, function, *how):
        def once_failing(chunk):
            from pyspark import TaskContext

            result, task = function(chunk), TaskContext.get()
            if (
                task.partitionId() == 0
                and task.attemptNumber() == 0
                and type(chunk).__name__ == "Block"
            ):
                Path(folder, str(task.stageId())).touch()
                raise OSError("a planted failure")
            return result

        class ByValue:
            def __reduce__(self):
                return cloudpickle.loads, (cloudpickle.dumps(once_failing),)

        return original(self, ByValue(), *how)

    monkeypatch.setattr(Partitions, "aggregate", flaky)
    assert fit() == expected
    assert len(os.listdir(folder)) == 1  # the last epoch


def test_the_docs_example_runs(spark, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    run_page(ROOT / "docs/spark.md", spark=spark, folder=str(tmp_path))
    assert len(kcm.load("news.kcm").topics_) == 6
