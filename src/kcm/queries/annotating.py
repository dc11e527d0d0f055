"""The rows that `annotate` yields."""

from collections.abc import Iterator, Sequence
from functools import partial
from typing import Any

import numpy as np

from kcm.corpus.document import Document
from kcm.corpus.fields import plain
from kcm.errors import InputError
from kcm.maps.state import State
from kcm.mining.assignment import assign
from kcm.queries.annotator import Annotator
from kcm.text.batches import BatchTokenizer
from kcm.text.repeats import TrainingTokens, without_boilerplate
from kcm.text.tokens import Tokens
from kcm.text.vectors import Vectors

FIELDS = {"neuron": int, "topic": int, "score": float, "keywords": list, "related_keywords": list}
# Fields that every document has, even a page.
_ATTRIBUTES = ("title", "url", "date")


def annotate_tokens(state: State, annotator: Annotator, tokens: Tokens) -> list[list[Any]]:
    """A column for each of `FIELDS`."""
    tokens = without_boilerplate(tokens, state.lexicon.boilerplate)
    vectors = Vectors.of(state.vocabulary, TrainingTokens(tokens, np.ones(tokens.documents, bool)))
    neurons, fits = assign(vectors, state.codebook)
    return [
        neurons.tolist(),
        np.append(state.topics.of_neurons, -1)[neurons].tolist(),
        fits.astype(np.float64).round(4).tolist(),
        annotator.own_keywords(tokens, neurons),
        annotator.related_keywords(vectors.rows, neurons),
    ]


def carried_name(name: str) -> str:
    """A carried field never hides a result of the same name."""
    return f"input_{name}" if name in ("id", "error", *FIELDS) else name


def _carried(document: Document, name: str) -> Any:
    if name in document.fields:
        return document.fields[name]
    own = getattr(document, name) if name in _ATTRIBUTES else None
    return next(
        (value for field, value in document.fields.items() if plain(field) == plain(name)), own
    )


def _check_present(keep: Sequence[str], documents: list[Document]) -> None:
    fields = dict.fromkeys(name for document in documents for name in document.fields)
    known = {*map(plain, fields), *_ATTRIBUTES}
    if (missing := [name for name in keep if plain(name) not in known]) and any(
        d.error is None for d in documents
    ):
        listing = ", ".join(map(repr, [*fields, *(a for a in _ATTRIBUTES if a not in fields)]))
        raise InputError(f"no field named {missing[0]!r} to keep: the fields are {listing}")


def annotations(
    state: State, documents: Any, count: int, keep: Sequence[str], threads: int
) -> Iterator[dict[str, Any]]:
    keep = [keep] if isinstance(keep, str) else list(keep)
    names = {name: carried_name(name) for name in keep}
    finish = partial(annotate_tokens, state, Annotator(state, count))
    batches = BatchTokenizer(documents, state.tokenizer, threads)

    def rows() -> Iterator[dict[str, Any]]:
        for number, (batch, columns) in enumerate(batches.finished(finish)):
            if keep and not number:
                _check_present(keep, batch.documents)
            for document, *values in zip(batch.documents, *columns, strict=True):
                row = dict(zip(("id", *FIELDS), (document.id, *values), strict=True))
                for name, shown in names.items():
                    row[shown] = _carried(document, name)
                if document.error is not None:
                    row["error"] = document.error
                yield row

    return rows()
