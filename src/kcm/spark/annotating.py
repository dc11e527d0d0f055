"""Annotate a DataFrame in Arrow batches, with a broadcast map."""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from typing import Any

import pyarrow as arrow
from pyspark.sql import types

from kcm.corpus.fields import Names, plain
from kcm.errors import InputError
from kcm.model import KeywordClusterMap
from kcm.options import whole
from kcm.queries.annotating import FIELDS, annotate_tokens
from kcm.queries.annotator import Annotator
from kcm.spark.frames import columns_of, intake_of, portable
from kcm.state import Ledger
from kcm.text.learning import Candidates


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
        intake = intake_of(zip(texts, titles, nothing, strict=True), state.tokenizer)
        for cut, results in intake.finished(finish):
            errors = [document.error for document in cut.documents]
            for column, values in zip(columns, [*results, errors], strict=True):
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
    state, names = model._fitted, columns_of(frame, text, title, None)
    added = [prefix + name for name in (*FIELDS, "error")]
    if clashes := [name for name in added if plain(name) in map(plain, frame.columns)]:
        raise InputError(f"the frame already has a column {clashes[0]!r}: pass a prefix")
    lean = replace(
        state,
        tokenizer=portable(state.tokenizer),
        index=None,
        ledger=Ledger(),
        lexicon=state.lexicon._replace(candidates=Candidates()),
    )
    kinds: dict[type, Any] = {
        int: types.IntegerType(),
        float: types.DoubleType(),
        list: types.ArrayType(types.StringType()),
    }
    fields = map(
        types.StructField, added, [*(kinds[kind] for kind in FIELDS.values()), types.StringType()]
    )
    shared = frame.sparkSession.sparkContext.broadcast(lean)
    function = partial(
        _annotate_batches, shared, names, whole("n_keywords", n_keywords, 0, 1000), added
    )
    return frame.mapInArrow(
        lambda batches: function(batches), types.StructType([*frame.schema.fields, *fields])
    )
