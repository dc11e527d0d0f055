"""From a DataFrame's columns to documents."""

from collections.abc import Iterable
from typing import Any

import numpy as np
from pyspark import TaskContext

from kcm.corpus.document import Document
from kcm.corpus.fields import Names
from kcm.errors import InputError
from kcm.text.batches import BatchTokenizer
from kcm.text.embeddings import Embedder
from kcm.text.tokenizer import Tokenizer

_TEXT_TYPES = ("string", "void", "array<string>")


def columns_of(
    frame: Any, text: str | None, title: str | None, date: str | None, embedding: str | None
) -> Names:
    names = Names(text, title, date=date, embedding=embedding).resolve(frame.columns)
    for name in filter(None, names[:2]):
        if (kind := frame.schema[name].dataType.simpleString()) not in _TEXT_TYPES:
            raise InputError(f"the column {name!r} must hold strings, not {kind}")
    return names


def portable(tokenizer: Tokenizer) -> Tokenizer:
    if not isinstance(tokenizer.settings.segmenter, str):
        raise InputError(
            "your own tokenizer cannot be sent to executors: pass its words as user_dict"
        )
    return tokenizer


def batches_of(
    records: Iterable[Any], tokenizer: Tokenizer, *, embedder: Embedder, dated: bool = False
) -> BatchTokenizer:
    """Records of text, title, date and embedding, cut on the cores that the task was given."""
    documents = (
        Document(None, text or "", title, date, embedding=vector)
        for text, title, date, vector in records
    )
    task = TaskContext.get()
    assert task
    # One partition's share of bad records says little; the driver judges the whole.
    return BatchTokenizer(
        documents, tokenizer, task.cpus(), max_errors=np.inf, dated=dated, embedder=embedder
    )
