"""Annotate a DataFrame in Arrow batches. Only the columns that are read go to Python."""

import pickle
import zlib
from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from typing import Any

import pandas
import pyarrow as arrow
from pyspark.sql.functions import pandas_udf
from pyspark.sql.pandas.types import from_arrow_type

from kcm.base.checks import check_int
from kcm.corpus.fields import Names, Remembered, plain
from kcm.documents.archive import Archive
from kcm.documents.table import DocumentTable
from kcm.errors import InputError
from kcm.model import KeywordClusterMap
from kcm.queries import annotating
from kcm.report.tables import arrow_type
from kcm.spark.frames import batches_of, by_position, columns_of, is_connect, portable
from kcm.text.embeddings import Embedder
from kcm.text.learning import Candidates

_COLUMNS = {
    name: arrow.int32() if kind is int else arrow_type(kind)
    for name, kind in annotating.columns().items()
    if name != "id"
}


class _Packed:
    """Stands in for a broadcast on Spark Connect, which has none. It travels with the function."""

    def __init__(self, value: Any) -> None:
        self._packed = zlib.compress(pickle.dumps(value), 1)

    @property
    def value(self) -> Any:
        return pickle.loads(zlib.decompress(self._packed))


def _annotate_batches(shared: Any, count: int, batches: Iterator[Any]) -> Iterator[Any]:
    # A worker keeps a broadcast, and the dense rows that it builds, between tasks.
    state, held, embedder = shared.value
    finish = annotating.Annotator(state, count, state.matcher._replace(held=held))
    for batch in batches:
        columns: dict[str, list[Any]] = {name: [] for name in _COLUMNS}
        with_nones = (column.astype(object).where(column.notna(), None) for column in batch)
        chunks = batches_of(zip(*with_nones, strict=True), state.tokenizer, embedder=embedder)
        for chunk, results in chunks.finished(finish):
            results["error"] = chunk.documents.error
            results["topics"] = [[share._asdict() for share in own] for own in results["topics"]]
            for name, column in columns.items():
                column += results[name]
        yield pandas.DataFrame(
            {name: pandas.Series(column, dtype=object) for name, column in columns.items()}
        )


def annotate(
    model: KeywordClusterMap,
    frame: Any,
    *,
    text: str | None = None,
    title: str | None = None,
    embedding: str | None = None,
    n_keywords: int = 10,
    prefix: str = "",
) -> Any:
    """Give each of a DataFrame's rows its topic and keywords.

    Args:
        model: A fitted model.
        frame: A Spark DataFrame.
        text, title, embedding: The names of those columns, if they are unusual.
        n_keywords: The most keywords of each kind.
        prefix: Put before the names of the new columns.

    Returns:
        The frame, with the columns of `KeywordClusterMap.annotate` but for the id.
    """
    state = model.state_
    names = columns_of(
        frame, Names(text, title, embedding=embedding), Remembered(state.history.field_names)
    )
    added = [prefix + name for name in _COLUMNS]
    if clashes := [name for name in added if plain(name) in map(plain, frame.columns)]:
        raise InputError(f"the frame already has a column {clashes[0]!r}: pass a prefix")
    lean = replace(
        state,
        tokenizer=portable(state.tokenizer),
        documents=DocumentTable(),
        archive=Archive(),
        recent=None,
        lexicon=state.lexicon._replace(candidates=Candidates()),
    )
    value = lean, state.held, Embedder(model.encoder, state.embedding_dimensions)
    shared = (
        _Packed(value) if is_connect(frame) else frame.sparkSession.sparkContext.broadcast(value)
    )
    function = partial(_annotate_batches, shared, check_int("n_keywords", n_keywords, 0, 1000))

    def annotations(batches: Iterator[tuple[pandas.Series, ...]]) -> Iterator[pandas.DataFrame]:
        return function(batches)

    schema: Any = from_arrow_type(arrow.struct(_COLUMNS.items()))
    # Otherwise Spark would run it again for each of its columns that a filter uses.
    results = pandas_udf(annotations, schema).asNondeterministic()  # type: ignore[call-overload]
    renamed, columns = by_position(frame, names._replace(date=None))
    return (
        renamed.withColumn("kcm", results(*columns))
        .select(*renamed.columns, "kcm.*")
        .toDF(*frame.columns, *added)
    )
