"""From a DataFrame's columns to kcm's intake."""

from collections.abc import Iterable
from typing import Any

import numpy as np
from pyspark import TaskContext

from kcm.corpus.document import Document
from kcm.corpus.fields import Names
from kcm.errors import InputError
from kcm.intake import Intake
from kcm.text.tokenizer import Tokenizer

_TEXT_TYPES = ("string", "void", "array<string>")


def columns_of(frame: Any, text: str | None, title: str | None, date: str | None) -> Names:
    names = Names(text, title, date=date).among(frame.columns)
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


def intake_of(records: Iterable[Any], tokenizer: Tokenizer, dated: bool = False) -> Intake:
    """Records of text, title and date, cut on the cores that the task was given."""
    documents = (Document(None, text or "", title, date) for text, title, date in records)
    task = TaskContext.get()
    assert task
    # One partition's share of bad records says little; the driver judges the whole.
    return Intake(documents, tokenizer, task.cpus(), max_errors=np.inf, dated=dated)
