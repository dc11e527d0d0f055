"""The rows that `annotate` yields."""

from collections.abc import Iterator, Sequence
from itertools import chain
from typing import Any

import numpy as np

from kcm.corpus.fields import Remembered, check_present, field_values
from kcm.documents.folders import Folders
from kcm.documents.identity import identify
from kcm.documents.records import Records
from kcm.documents.repeated_ids import settle_names
from kcm.documents.versions import Texts
from kcm.kernels.strings import Strings
from kcm.maps.matching import Matcher
from kcm.maps.state import State
from kcm.parallel.chunks import Sequential
from kcm.queries.keyphrases import KeyphraseFinder
from kcm.queries.mixtures import Mixture, Share
from kcm.queries.suggestions import RelatedFinder
from kcm.text.batches import BatchTokenizer, TokenizedChunk
from kcm.text.embeddings import Embedder
from kcm.text.tokens import Tokens
from kcm.text.vectors import Vectors
from kcm.text.vocabulary import match

# Kept fields and any error stand between these two, where programs that count columns expect them.
FIRST_FIELDS = {
    "neuron": int,
    "topic": int,
    "score": float,
    "keywords": list[str],
    "related_keywords": list[str],
}
LAST_FIELDS = {
    "topic_name": str,
    "subtopic": int,
    "topics": list[Share],
    "keyword_scores": list[float],
    "outlier": bool,
}
FIELDS = FIRST_FIELDS | LAST_FIELDS
N_KEYWORDS = 10
# A document fits nothing if it scores below this share of a poor fit. Higher marks more strangers,
# and more short documents of the map's own subjects.
OUTLIER_SHARE = 0.75


class Annotator:
    """Gives up to `count` keywords of each kind. Threads may share one."""

    def __init__(self, state: State, count: int, matcher: Matcher | None = None) -> None:
        self._state = state
        self._count = count
        self._matcher = matcher or state.matcher

    def __call__(self, tokens: Tokens) -> dict[str, list[Any]]:
        """A column for each of `FIELDS`."""
        state = self._state
        boilerplate = state.lexicon.boilerplate.find(tokens)
        terms = match(tokens, state.vocabulary.known)
        own = boilerplate < 0
        # Boilerplate is whole sentences, so no phrase is cut in two when it goes.
        vectors = Vectors.of(state.vocabulary, tokens.where(own), terms.compress(own, axis=1))
        assigned = self._matcher.answer(vectors)
        neurons = assigned.neurons
        fits = assigned.fits
        topics = state.topics.of(assigned.neurons)
        keywords = state.derived(KeyphraseFinder)(tokens, terms, boilerplate, self._count)
        outliers = (neurons < 0) | (fits < OUTLIER_SHARE * state.history.poor_fit)
        return {
            "neuron": neurons.tolist(),
            "topic": topics.tolist(),
            "score": fits.astype(np.float64).round(4).tolist(),
            "keywords": keywords.words,
            "related_keywords": state.derived(RelatedFinder)(
                vectors.rows,
                assigned._replace(neurons=np.where(outliers, -1, neurons)),
                self._count,
            ),
            "topic_name": list(map(state.topic_names.get, topics.tolist())),
            "subtopic": assigned.subtopics.tolist(),
            "topics": state.derived(Mixture).shares(vectors.rows.binary(), topics),
            "keyword_scores": keywords.scores,
            "outlier": outliers.tolist(),
        }


def carried_name(name: str) -> str:
    """A carried field never hides a result of the same name."""
    return f"input_{name}" if name in ("id", "error", *FIELDS) else name


def columns(keep: Sequence[str] = ()) -> dict[str, Any]:
    """The columns of a table of annotations, each with its type if that is known."""
    return {
        "id": str,
        **FIRST_FIELDS,
        **dict.fromkeys(map(carried_name, keep)),
        "error": str,
        **LAST_FIELDS,
    }


def _rows(
    ids: list[str],
    results: dict[str, list[Any]],
    kept: dict[str, list[Any]],
    errors: list[str | None],
) -> Iterator[dict[str, Any]]:
    every = {
        "id": ids,
        **{name: results[name] for name in FIRST_FIELDS},
        **kept,
        **{name: results[name] for name in LAST_FIELDS},
    }
    for values, error in zip(zip(*every.values(), strict=True), errors, strict=True):
        row = dict(zip(every, values, strict=True))
        yield row if error is None else row | {"error": error}


def _ids(state: State, folders: Folders, chunk: TokenizedChunk) -> list[str]:
    """The ids under which the map has these documents, or would index them."""
    if (index := state.documents.index) is None:
        return list(map(str, chunk.documents.id))
    documents = folders.rooted(chunk.documents)
    records = Records.of(documents, chunk.digests, fields=list(index.fields), titles=False)
    table = state.documents
    texts = Texts(table, state.vocabulary, records, [chunk.tokens])
    return identify(records, settle_names(texts, strict=False), table, whole_batch=False).ids.get()


def annotations(
    state: State, documents: Any, count: int, keep: Sequence[str], *, encoder: Any, threads: int
) -> Iterator[dict[str, Any]]:
    """A row for each of any input's documents, with `count` keywords and the fields to `keep`."""
    keep = [keep] if isinstance(keep, str) else list(keep)
    names = {name: carried_name(name) for name in keep}
    finish = Annotator(state, count)
    chunks = BatchTokenizer(
        documents,
        state.tokenizer,
        threads,
        embedder=Embedder(encoder, state.embedding_dimensions),
        remembered=Remembered(state.history.field_names),
    )
    folders = Folders(state.history.folders)

    def rows() -> Iterator[dict[str, Any]]:
        for number, (chunk, results) in enumerate(chunks.finished(finish)):
            some = chunk.documents
            if keep and not number and None in some.error:
                check_present(keep, chain.from_iterable(some.fields), "keep")
            kept = {shown: field_values(some, name) for name, shown in names.items()}
            yield from _rows(_ids(state, folders, chunk), results, kept, some.error)

    return rows()


def annotate_tokenized(
    state: State, chunks: Sequential[Tokens], *, ids: Strings, errors: dict[int, str]
) -> Iterator[dict[str, Any]]:
    """`annotations` for documents that a build or an update has tokenized already."""
    if not state.held:
        state.matcher.prepare(chunks.threads)
    start = 0
    for results in chunks.results(Annotator(state, N_KEYWORDS)):
        positions = range(start, start := start + len(results["neuron"]))
        yield from _rows(ids.get(positions), results, {}, list(map(errors.get, positions)))
