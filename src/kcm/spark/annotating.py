"""Annotate a DataFrame in Arrow batches, with a broadcast map."""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from typing import Any

import pyarrow as arrow
from pyspark.sql import types
from pyspark.sql.pandas.types import from_arrow_type

from kcm.base.checks import check_int
from kcm.corpus.fields import Names, plain
from kcm.documents.archive import Archive
from kcm.documents.table import DocumentTable
from kcm.errors import InputError
from kcm.model import KeywordClusterMap
from kcm.queries import annotating
from kcm.report.tables import arrow_type
from kcm.spark.frames import batches_of, columns_of, portable
from kcm.text.embeddings import Embedder
from kcm.text.learning import Candidates

_COLUMNS = {
    name: arrow.int32() if kind is int else arrow_type(kind)
    for name, kind in annotating.columns().items()
    if name != "id"
}


def _annotate_batches(
    shared: Any, names: Names, count: int, added: list[str], batches: Iterator[Any]
) -> Iterator[Any]:
    # A worker keeps these, and the dense rows that it builds, between tasks.
    state, held, embedder = shared.value
    finish = annotating.Annotator(state, count, state.matcher._replace(held=held))
    for batch in batches:
        nothing = [None] * batch.num_rows
        texts, titles, vectors = (
            nothing if name is None else batch.column(name).to_pylist()
            for name in (names.text, names.title, names.embedding)
        )
        columns: dict[str, list[Any]] = {name: [] for name in _COLUMNS}
        tokenized = batches_of(
            zip(texts, titles, nothing, vectors, strict=True), state.tokenizer, embedder=embedder
        )
        for chunk, results in tokenized.finished(finish):
            results["error"] = [document.error for document in chunk.documents]
            for name, column in columns.items():
                column += results[name]
        arrays = map(arrow.array, columns.values(), _COLUMNS.values())
        yield arrow.RecordBatch.from_arrays(
            [*batch.columns, *arrays], [*batch.schema.names, *added]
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
    state, names = model.state_, columns_of(frame, text, title, None, embedding)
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
    fields = map(types.StructField, added, map(from_arrow_type, _COLUMNS.values()))
    shared = frame.sparkSession.sparkContext.broadcast(
        (lean, state.held, Embedder(model.encoder, state.embedding_dimensions))
    )
    function = partial(
        _annotate_batches, shared, names, check_int("n_keywords", n_keywords, 0, 1000), added
    )
    return frame.mapInArrow(
        lambda batches: function(batches), types.StructType([*frame.schema.fields, *fields])
    )
