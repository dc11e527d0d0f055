"""The rows that `annotate` yields."""

from collections.abc import Iterator, Sequence
from functools import partial
from typing import Any

import numpy as np

from kcm.corpus.fields import check_present, field_value
from kcm.documents.folders import Folders
from kcm.documents.identity import identify
from kcm.documents.records import Records
from kcm.kernels.strings import Strings
from kcm.maps.state import State
from kcm.mining.assignment import Matcher
from kcm.parallel.chunks import Sequential
from kcm.queries.annotator import Annotator
from kcm.text.batches import BatchTokenizer, TokenizedChunk
from kcm.text.embeddings import Embedder
from kcm.text.tokens import Tokens
from kcm.text.vectors import Vectors

FIELDS = {
    "neuron": int,
    "topic": int,
    "score": float,
    "keywords": list,
    "related_keywords": list,
    "subtopic": int,
}
N_KEYWORDS = 10


def annotate_tokens(
    state: State, matcher: Matcher, annotator: Annotator, tokens: Tokens
) -> list[list[Any]]:
    """A column for each of `FIELDS`."""
    boilerplate = state.lexicon.boilerplate.find(tokens)
    vectors = Vectors.of_tokens(state.vocabulary, tokens.where(boilerplate < 0))
    neurons, fits, _, subtopics, _ = matcher.assign(vectors)
    return [
        neurons.tolist(),
        state.topics.of(neurons).tolist(),
        fits.astype(np.float64).round(4).tolist(),
        annotator.own_keywords(tokens, boilerplate, neurons),
        annotator.related_keywords(vectors.rows, neurons),
        subtopics.tolist(),
    ]


def carried_name(name: str) -> str:
    """A carried field never hides a result of the same name."""
    return f"input_{name}" if name in ("id", "error", *FIELDS) else name


def _rows(ids: list[str], columns: list[list[Any]]) -> Iterator[dict[str, Any]]:
    names = ("id", *FIELDS)
    return (dict(zip(names, values, strict=True)) for values in zip(ids, *columns, strict=True))


def _ids(state: State, folders: Folders, chunk: TokenizedChunk) -> list[str]:
    """The ids under which the map has these documents, or would index them."""
    if (index := state.documents.index) is None:
        return [str(document.id) for document in chunk.documents]
    documents = list(map(folders.rooted, chunk.documents))
    records = Records.of(documents, chunk.digests, fields=list(index.fields), titles=False)
    return identify(records, state.documents, whole_batch=False).ids.get()


def annotations(
    state: State, documents: Any, count: int, keep: Sequence[str], *, encoder: Any, threads: int
) -> Iterator[dict[str, Any]]:
    """A row for each of any input's documents, with `count` keywords and the fields to `keep`."""
    keep = [keep] if isinstance(keep, str) else list(keep)
    names = {name: carried_name(name) for name in keep}
    finish = partial(annotate_tokens, state, state.matcher, Annotator(state, count))
    chunks, folders = (
        BatchTokenizer(
            documents,
            state.tokenizer,
            threads,
            embedder=Embedder(encoder, state.embedding_dimensions),
        ),
        Folders(state.history.folders),
    )

    def rows() -> Iterator[dict[str, Any]]:
        for number, (chunk, columns) in enumerate(chunks.finished(finish)):
            if keep and not number and any(d.error is None for d in chunk.documents):
                check_present(keep, (name for d in chunk.documents for name in d.fields), "keep")
            for document, row in zip(
                chunk.documents, _rows(_ids(state, folders, chunk), columns), strict=True
            ):
                for name, shown in names.items():
                    row[shown] = field_value(document, name)
                if document.error is not None:
                    row["error"] = document.error
                yield row

    return rows()


def annotate_tokenized(
    state: State, chunks: Sequential[Tokens], *, ids: Strings, errors: dict[int, str]
) -> Iterator[dict[str, Any]]:
    """`annotations` for documents that a build or an update has tokenized already."""
    state.matcher.prepare(chunks.threads)
    start = 0
    for columns in chunks.results(
        partial(annotate_tokens, state, state.matcher, Annotator(state, N_KEYWORDS))
    ):
        positions = range(start, start := start + len(columns[0]))
        for position, row in zip(positions, _rows(ids.get(positions), columns), strict=True):
            yield row | {"error": errors[position]} if position in errors else row
