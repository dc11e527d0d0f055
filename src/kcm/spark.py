"""kcm on Spark. This module adds scheduling only: every stage is the local one, over partitions."""

from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace
from functools import partial, reduce
from typing import Any, NamedTuple

import numpy as np

from kcm.annotating import FIELDS, annotate_tokens
from kcm.building import changes, fading
from kcm.building.arrivals import Notes, notes_on
from kcm.building.fit import fit as fit_state
from kcm.building.local import Built
from kcm.building.steps import Run
from kcm.building.summary import summary
from kcm.building.update import update as update_state
from kcm.chunks import Chunks
from kcm.corpus.document import Document
from kcm.corpus.fields import Names, plain
from kcm.corpus.reader import Account
from kcm.errors import InputError, require
from kcm.intake import Intake
from kcm.mining.annotation import Annotator
from kcm.model import KeywordClusterMap
from kcm.options import whole
from kcm.progress import Watcher
from kcm.state import Ledger, State
from kcm.text import repeats
from kcm.text.learning import Candidates
from kcm.text.repeats import Counted
from kcm.text.tokenizer import Tokenizer
from kcm.text.tokens import Tokens

pyspark: Any = require("pyspark", "pyspark", "kcm.spark")
arrow: Any = require("pyarrow", "pyarrow", "kcm.spark")

__all__ = ["annotate", "fit", "update"]

# Partial results merged in one task, and on the driver.
_FAN_IN = 4


class _Partitions(Chunks[Any]):
    """`Chunks` in an RDD. `kept` collects what must be unpersisted when the run ends."""

    def __init__(self, rdd: Any, kept: list[Any]) -> None:
        # Cached in the JVM's heap, arrays of this size fragment it until it overflows.
        self.rdd, self._kept = rdd.persist(pyspark.StorageLevel.DISK_ONLY), kept
        kept.append(rdd)

    def map(self, function: Callable[[Any], Any]) -> "_Partitions":
        return _Partitions(self.rdd.map(function), self._kept)

    def regroup(self, function: Callable[[int, Iterable[Any]], Iterable[Any]]) -> "_Partitions":
        return _Partitions(self.rdd.mapPartitionsWithIndex(function), self._kept)

    def reduce(
        self,
        function: Callable[[Any], Any],
        merge: Callable[[Any, Any], Any],
        compact: Callable[[Any], Any] | None = None,
    ) -> Any:
        """A tree reduction in partition order, so that a retried task cannot change a float sum."""

        def merged(index: int, results: Iterator[Any]) -> Iterator[tuple[int, Any]]:
            for first in results:
                total = reduce(merge, results, first)
                yield index, compact(total) if compact else total

        def in_order(index: int, pairs: Iterator[tuple[int, Any]]) -> Iterator[tuple[int, Any]]:
            return merged(index, (result for _, result in sorted(pairs, key=lambda pair: pair[0])))

        level, count = (
            self.rdd.map(function).mapPartitionsWithIndex(merged),
            self.rdd.getNumPartitions(),
        )
        while count > _FAN_IN:
            count = -(-count // _FAN_IN)
            level = level.partitionBy(count, lambda index: index // _FAN_IN).mapPartitionsWithIndex(
                in_order
            )
        return reduce(merge, (result for _, result in level.collect()))


class _Cut(NamedTuple):
    serial: tuple[int, int]  # the partition, and the chunk in it
    tokens: Tokens
    notes: Notes

    @property
    def eligible(self) -> np.ndarray:
        return self.notes.has_words & self.notes.readable


def _intake(records: Iterable[Any], tokenizer: Tokenizer, dated: bool = False) -> Intake:
    """Records of text, title and date, cut on the cores that the task was given."""
    documents = (Document(None, text or "", title, date) for text, title, date in records)
    # One partition's share of bad records says little; the driver judges the whole.
    return Intake(
        documents, tokenizer, pyspark.TaskContext.get().cpus(), max_errors=np.inf, dated=dated
    )


def _cut(
    tokenizer: Tokenizer, dated: bool, partition: int, records: Iterator[Any]
) -> Iterator[_Cut]:
    for number, batch in enumerate(_intake(records, tokenizer, dated)):
        yield _Cut((partition, number), batch.tokens, notes_on(batch, dated))


def _reprints(cuts: Any) -> Any:
    """For each chunk, in step with `cuts`, the positions of its copies and reprints."""
    count = cuts.getNumPartitions()

    def scatter(cut: _Cut) -> Iterator[Any]:
        positions = np.flatnonzero(cut.eligible)
        signatures = cut.notes.signatures[positions]
        for band in range(repeats.BANDS):
            buckets = signatures.view(np.uint64)[:, band] % np.uint64(count)
            for bucket in np.unique(buckets).tolist():
                yield (
                    (bucket, band),
                    (cut.serial, positions[buckets == bucket], signatures[buckets == bucket]),
                )

    def judge(group: Any) -> Iterator[Any]:
        (_, band), parts = group[0], sorted(group[1], key=lambda part: part[0])
        repeated = repeats.repeated_in_band(np.concatenate([part[2] for part in parts]), band)
        masks = np.split(repeated, np.cumsum([len(part[1]) for part in parts])[:-1])
        return (
            (serial, positions[mask])
            for (serial, positions, _), mask in zip(parts, masks, strict=True)
            if mask.any()
        )

    def gather(pairs: Iterator[Any]) -> Iterator[np.ndarray]:
        found: dict[Any, list[np.ndarray]] = {}
        for serial, positions in pairs:
            found.setdefault(serial, []).append(positions)
        return (np.concatenate(found[serial]) for serial in sorted(found))

    judged = cuts.flatMap(scatter).groupByKey(count).flatMap(judge)
    every_chunk = cuts.map(lambda cut: (cut.serial, np.arange(0)))
    return (
        judged.union(every_chunk).partitionBy(count, lambda serial: serial[0]).mapPartitions(gather)
    )


class _Totals(NamedTuple):
    records: int
    unreadable: int
    eligible: int
    digest: int  # of the whole batch, in any order and partitioning
    days: Counter[int]

    @classmethod
    def of(cls, cut: _Cut) -> "_Totals":
        notes = cut.notes
        counts = len(notes.days), int((~notes.readable).sum()), int(cut.eligible.sum())
        return cls(*counts, int(notes.digests.sum()), Counter(notes.days.tolist()))

    def merge(self, other: "_Totals") -> "_Totals":
        records, unreadable, eligible, digest = (
            a + b for a, b in zip(self[:4], other[:4], strict=True)
        )
        return _Totals(records, unreadable, eligible, digest % 2**64, self.days + other.days)


def _counted(
    run_day: int, day: int, half_life: float | None, pair: tuple[_Cut, np.ndarray]
) -> Counted:
    cut, reprinted = pair
    counts = cut.eligible
    counts[reprinted] = False
    weights = (
        fading.weights(fading.dated(cut.notes.days, run_day), day, half_life) if half_life else None
    )
    return Counted(cut.tokens, counts, weights)


def _columns(frame: Any, text: str | None, title: str | None, date: str | None) -> Names:
    names = Names(text, title, date=date).among(frame.columns)
    for name in filter(None, names[:2]):
        if (kind := frame.schema[name].dataType.simpleString()) not in (
            "string",
            "void",
            "array<string>",
        ):
            raise InputError(f"the column {name!r} must hold strings, not {kind}")
    return names


def _portable(tokenizer: Tokenizer) -> Tokenizer:
    if not isinstance(tokenizer.settings.segmenter, str):
        raise InputError(
            "your own tokenizer cannot be sent to executors: pass its words as user_dict"
        )
    return tokenizer


def _learn(
    model: KeywordClusterMap,
    old: State | None,
    frame: Any,
    names: Names,
    as_of: Any,
    watcher: Watcher | None,
    kept: list[Any],
) -> Built:
    job, plan = model._job(None, as_of, watcher), model._plan()
    if not old and plan.training.algorithm != "batch":
        raise InputError(
            "online training takes one document after another, so it cannot run on Spark"
        )
    tokenizer = _portable((old or plan).tokenizer)
    functions = require("pyspark.sql.functions", "pyspark", "kcm.spark")
    chosen = (names.text, names.title, names.date if job.half_life else None)
    records = frame.select(
        [
            functions.lit(None) if n is None else frame["`" + n.replace("`", "``") + "`"]
            for n in chosen
        ]
    ).rdd

    with job.progress.stage("reading"):
        cuts = _Partitions(
            records.mapPartitionsWithIndex(partial(_cut, tokenizer, bool(job.half_life))), kept
        )
        totals = (
            _Totals(0, 0, 0, 0, Counter())
            if cuts.rdd.isEmpty()
            else cuts.reduce(_Totals.of, _Totals.merge)
        )
    Account(
        records=totals.records, unreadable=totals.unreadable, first_error="too large or misdated"
    ).check()
    counts = dict.fromkeys(
        ("trained", "duplicates", "repeats", "revisions", "empty", "skipped_files"), 0
    )
    counts |= {"records": totals.records, "unreadable": totals.unreadable}
    if old and (not totals.eligible or np.uint64(totals.digest) in old.ledger.digests):
        counts["repeats" if totals.eligible else "empty"] = totals.records - totals.unreadable
        return Built(
            old,
            np.arange(0),
            summary(old, counts, None, job.progress) | {"changes": changes.no_changes(old)},
        )
    if not totals.eligible:
        raise InputError("the frame holds no usable words")

    run_day = fading.run_day(job.as_of, totals.days)
    day = max(run_day, old.history.day) if old else run_day
    corpus = _Partitions(
        cuts.rdd.zip(_reprints(cuts.rdd)).map(partial(_counted, run_day, day, job.half_life)), kept
    )
    trained = corpus.reduce(lambda chunk: int(chunk.counts.sum()), int.__add__)
    counts |= {
        "trained": trained,
        "duplicates": totals.eligible - trained,
        "empty": totals.records - totals.unreadable - totals.eligible,
    }
    cores = int(records.context.getConf().get("spark.task.cpus", "1"))
    run = Run(lambda: corpus, trained, day, job.half_life, False, False, cores, job.progress)

    changed = {}
    if old:
        outcome = update_state(old, run)
        state, survey, changed = (
            outcome.state,
            outcome.survey,
            {"changes": changes.changes(old, outcome)},
        )
    else:
        state, survey = fit_state(plan, run, None)
    digest = np.array([totals.digest], np.uint64)
    entry = Ledger(
        digest,
        np.zeros_like(digest),
        np.tile(digest, (1, repeats.BANDS)).view(np.uint8),
        np.array([day], np.int32),
    )
    state = replace(state, ledger=state.ledger.plus(entry))
    return Built(state, np.arange(0), summary(state, counts, survey, job.progress) | changed)


def _run(
    model: KeywordClusterMap,
    old: State | None,
    frame: Any,
    names: Names,
    as_of: Any,
    watcher: Watcher | None,
) -> KeywordClusterMap:
    kept: list[Any] = []
    try:
        return model._adopt(_learn(model, old, frame, names, as_of, watcher, kept))
    finally:
        for rdd in kept:
            rdd.unpersist()


def fit(
    model: KeywordClusterMap,
    frame: Any,
    *,
    text: str | None = None,
    title: str | None = None,
    date: str | None = None,
    as_of: Any = None,
    progress: Watcher | None = None,
) -> KeywordClusterMap:
    """Fit a model on a DataFrame and return it. It holds nothing a document, so has no index.

    `text`, `title` and `date` name the columns, if their names are unusual.
    """
    return _run(model, None, frame, _columns(frame, text, title, date), as_of, progress)


def update(
    model: KeywordClusterMap,
    frame: Any,
    *,
    text: str | None = None,
    title: str | None = None,
    date: str | None = None,
    as_of: Any = None,
    progress: Watcher | None = None,
) -> KeywordClusterMap:
    """Add a DataFrame's documents to a fitted model. The same batch again changes nothing."""
    if model._fitted.index is not None:
        raise InputError(
            "Spark cannot add to a search index: save the map with index=False and load it again"
        )
    return _run(model, model._fitted, frame, _columns(frame, text, title, date), as_of, progress)


def _annotate_batches(
    shared: Any, names: Names, count: int, added: list[str], batches: Iterator[Any]
) -> Iterator[Any]:
    state = shared.value  # a worker keeps this, and the tables that it builds, between tasks
    finish = partial(annotate_tokens, state, Annotator(state, count))
    kinds = {int: arrow.int32(), float: arrow.float64(), list: arrow.list_(arrow.string())}
    for batch in batches:
        nothing = [None] * batch.num_rows
        texts, titles = (
            nothing if name is None else batch.column(name).to_pylist() for name in names[:2]
        )
        columns: list[list[Any]] = [[] for _ in added]
        for cut, results in _intake(
            zip(texts, titles, nothing, strict=True), state.tokenizer
        ).finished(finish):
            for column, values in zip(
                columns, [*results, [d.error for d in cut.documents]], strict=True
            ):
                column += values
        arrays = map(arrow.array, columns, [*map(kinds.get, FIELDS.values()), arrow.string()])
        yield arrow.RecordBatch.from_arrays(
            [*batch.columns, *arrays], [*batch.schema.names, *added]
        )


def annotate(
    model: KeywordClusterMap,
    frame: Any,
    *,
    text: str | None = None,
    title: str | None = None,
    n_keywords: int = 10,
    prefix: str = "",
) -> Any:
    """The frame plus neuron, topic, score, keywords, related_keywords and error, after `prefix`."""
    state, names = model._fitted, _columns(frame, text, title, None)
    added = [prefix + name for name in (*FIELDS, "error")]
    if clashes := [name for name in added if plain(name) in map(plain, frame.columns)]:
        raise InputError(f"the frame already has a column {clashes[0]!r}: pass a prefix")
    lean = replace(
        state,
        tokenizer=_portable(state.tokenizer),
        index=None,
        ledger=Ledger(),
        lexicon=state.lexicon._replace(candidates=Candidates()),
    )
    types = require("pyspark.sql.types", "pyspark", "kcm.spark")
    kinds = {
        int: types.IntegerType(),
        float: types.DoubleType(),
        list: types.ArrayType(types.StringType()),
    }
    fields = map(types.StructField, added, [*map(kinds.get, FIELDS.values()), types.StringType()])
    shared = frame.sparkSession.sparkContext.broadcast(lean)
    function = partial(
        _annotate_batches, shared, names, whole("n_keywords", n_keywords, 0, 1000), added
    )
    return frame.mapInArrow(
        lambda batches: function(batches), types.StructType([*frame.schema.fields, *fields])
    )
