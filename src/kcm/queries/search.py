"""Rank indexed documents by their own words and by where they lie on the map."""

import logging
import re
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

from kcm.corpus.document import Document, Documents
from kcm.documents.query import Query
from kcm.errors import InputError
from kcm.kernels.keys import KeySet, string_keys, top_k
from kcm.kernels.rows import Rows
from kcm.maps.matching import TOPIC_BLEND
from kcm.maps.state import State
from kcm.parallel.threads import parallel_for
from kcm.som.metric import DENSE_SCALE, dense_parts
from kcm.text.dictionary import parse_entry
from kcm.text.embeddings import Embedder
from kcm.text.tokenizer import Tokenizer
from kcm.text.tokens import LONGEST_PHRASE, Tokens
from kcm.text.vectors import Vectors, other_words
from kcm.text.vocabulary import match

logger = logging.getLogger("kcm")

# What lying on the query's best neuron is worth, beside a cosine of 1 between the words, for a
# text query and for a document. More ranks by subject; less, by the very words.
QUERY_NEURON_WEIGHT, DOCUMENT_NEURON_WEIGHT = 0.05, 0.3
# A document without the query's words is found only on a neuron with this share of the best score.
MIN_NEARNESS = 0.25
# `similar_nearby` looks at the documents of the best neurons, about so many. More cost time.
NEARBY_DOCUMENTS = 2000

# On a map with term vectors, the documents' own dense vectors take the place of their neurons.
# Their weight is multiplied by this for a text query, whose very words matter more.
QUERY_MEANING_SHARE = 1 / 6


class Hit(NamedTuple):
    id: str
    score: float


Found = list[Hit]


def _nearness(state: State, query: Query) -> np.ndarray:
    """Each neuron's score as a share of the best one's, and then a 0 for neuron -1."""
    terms = query.top_terms
    without_idf = terms._replace(values=terms.data / state.idf[terms.indices])
    every = state.cosine_codebook.scores(without_idf)
    return np.append(every / max(every.max(), 1e-12), np.float32(0))


def _meaning(
    state: State, dense: np.ndarray, terms: int, rows: np.ndarray, threads: int
) -> tuple[np.ndarray, float]:
    """Some rows' cosines with the dense vector of a query of so many terms, and their weight."""
    lengths = np.array([terms])
    weighted = TOPIC_BLEND.weighted(dense, lengths) / DENSE_SCALE
    norms = [np.sqrt((part**2).sum()) for part in dense_parts(weighted)]
    total = float(sum(norms)) * float(DENSE_SCALE)
    stored = state.index.dense

    def cosines(start: int, stop: int) -> np.ndarray:
        return np.einsum("nd,d->n", stored[rows[start:stop]].astype(np.float32), weighted[0])

    parts = parallel_for(cosines, np.arange(len(rows) + 1), 8000, threads)
    return np.maximum(np.concatenate(parts), 0) / np.float32(total or 1), total


def _scores(cosines: np.ndarray, nearness: np.ndarray, neuron_weight: float) -> np.ndarray:
    blended = np.minimum(cosines, 1) + np.float32(neuron_weight) * nearness
    scores = blended / np.float32(1 + neuron_weight)
    scores[(cosines <= 0) & (nearness < MIN_NEARNESS)] = 0
    return scores


def _best(rows: np.ndarray, scores: np.ndarray, count: int | None) -> tuple[np.ndarray, np.ndarray]:
    best = top_k(scores, len(scores) if count is None else count)
    best = best[np.argsort(-scores[best], kind="stable")]
    best = best[scores[best] > 0]
    return rows[best], scores[best]


def _named(state: State, rows: np.ndarray, scores: np.ndarray) -> Found:
    return list(map(Hit, state.index.ids.get(rows), scores.tolist()))


def queries_of(state: State, tokens: Tokens) -> tuple[Vectors, Iterator[Query]]:
    """Some documents, and each as a query. Words that no indexed document holds are left out."""
    terms = match(tokens, state.vocabulary.known)
    vectors, other = Vectors.of(state.vocabulary, tokens, terms), other_words(tokens, terms[0])
    held = other.counts.where(state.index.holds(other.keys)[other.counts.indices])

    def query(number: int) -> Query:
        (terms, counts), (words, other_counts) = vectors.rows.row(number), held.row(number)
        keys = np.concatenate([state.vocabulary.terms.keys[terms], other.keys[words]])
        return Query.of(keys, np.concatenate([counts, other_counts]), state.vocabulary)

    return vectors, map(query, range(tokens.documents))


class _Cuts:
    """Cuts a query as each of a map's documents may have been cut, whenever it came.

    An editor's added words apply only to later documents.
    """

    def __init__(self, state: State) -> None:
        today, settings = state.tokenizer, state.tokenizer.settings
        added = [parse_entry(line)[0] for line in settings.added_words]
        self.tokenizers = (
            [today, Tokenizer(settings._replace(added_words=()))] if added else [today]
        )
        self._added = today.alphabet.keys(added)
        pieces = self.tokenizers[-1]([("", word) for word in added])
        self._pieces = Rows(pieces.indptr, pieces.keys[pieces.words], None, 0)

    def added_words_with(self, key: np.uint64) -> np.ndarray:
        """The keys of the added words that earlier documents have in pieces, one of them this."""
        return self._added[self._pieces.owners[self._pieces.indices == key]]


def _covering(tokens: Tokens, cuts: _Cuts) -> list[np.ndarray]:
    """For each of a query's words, the keys under which a document may hold it.

    It may lie within a longer word that the query has too, such as a name that was not cut.
    """
    keys = tokens.keys.take(tokens.words)
    covering = [[key, *cuts.added_words_with(key)] for key in keys]
    for size in range(2, LONGEST_PHRASE + 1):
        for start, phrase in zip(*tokens.phrases(size), strict=True):
            for own in covering[start : start + size]:
                own.append(phrase)
    return [np.array(own, np.uint64) for own in covering]


def _holding_every_word(
    state: State, text: str, readings: list[Tokens], rows: np.ndarray
) -> np.ndarray:
    """Those of some rows that hold each of a query's words, in any of the ways to cut it."""
    state.index.check_has_words("an exact search", rows)
    ways = [_covering(tokens, state.derived(_Cuts)) for tokens in readings if len(tokens.words)]
    if not ways:
        raise InputError(
            f"{text!r} has no word to search for: stop words and numbers are not indexed"
        )
    if numbers := re.findall(r"(?<!\S)\d[\d.,]*(?!\S)", text):
        logger.warning("numbers are not indexed, so the search ignores %s", ", ".join(numbers))
    wanted = KeySet(np.concatenate([keys for way in ways for keys in way]))
    holds_all = np.ones((len(ways), len(rows)), bool)
    for span, counts in state.index.counts(rows, wanted, boilerplate=True):
        for holding, way in zip(holds_all, ways, strict=True):
            for keys in way:
                holding[span] &= (
                    counts.where(np.isin(wanted.keys, keys)[counts.indices]).lengths > 0
                )
    return rows[holds_all.any(axis=0)]


def _with_other_cuts(state: State, query: Query, readings: list[Tokens]) -> Query:
    """The query with its words as the documents before or after an added word have them."""
    cuts = state.derived(_Cuts)
    words = np.concatenate([tokens.keys[tokens.words] for tokens in readings])
    more = np.concatenate([words, *map(cuts.added_words_with, words)])
    keys = KeySet(np.append(query.keys, more[state.index.holds(more)])).keys
    if len(keys) == len(query.keys):
        return query
    return Query.of(keys, np.ones(len(keys), np.float32), state.vocabulary)


def _embedded(
    state: State, vectors: Vectors, document: Document, encoder: Any
) -> np.ndarray | None:
    """A query's dense vector. Without an embedding or an encoder, its words alone give it."""
    if not state.term_vectors:
        return None
    if state.embedding_dimensions and (encoder is not None or document.embedding is not None):
        embedder = Embedder(encoder, state.embedding_dimensions)
        vectors = vectors._replace(embeddings=embedder(Documents.of([document])))
    return state.term_vectors.encode(vectors)


def _similarities(
    state: State,
    query: Query,
    dense: np.ndarray | None,
    rows: np.ndarray,
    *,
    is_text: bool,
    threads: int = 1,
) -> tuple[np.ndarray, np.ndarray]:
    """Some rows' scores for a query, and the cosines of their words alone."""
    cosines = state.index.cosines(query, rows, threads)
    if dense is None:
        nearness = _nearness(state, query)[state.index.neurons[rows]]
        weight = QUERY_NEURON_WEIGHT if is_text else DOCUMENT_NEURON_WEIGHT
    else:
        nearness, weight = _meaning(state, dense, len(query.keys), rows, threads)
        weight *= QUERY_MEANING_SHARE if is_text else 1
    return _scores(cosines, nearness, weight), cosines


def by_text(
    state: State,
    text: str,
    count: int | None,
    *,
    exact: bool,
    mask: np.ndarray,
    encoder: Any,
    threads: int,
) -> Found:
    """The best documents for a text, among the rows under a mask."""
    rows, term = np.flatnonzero(mask), state.term(text)
    readings = [tokenizer([("", text)]) for tokenizer in state.derived(_Cuts).tokenizers]
    tokens = readings[0]
    vectors, (query,) = queries_of(state, tokens)
    key = state.tokenizer.alphabet.keys([text])
    # Alone, a keyword may be cut otherwise than it was in the corpus.
    has_words = len(tokens.words) > 0  # false for a word that has been dropped
    if key[0] not in query.keys and (term >= 0 or (has_words and state.index.holds(key)[0])):
        query = Query.of(key, np.ones(1, np.float32), state.vocabulary)
    if len(readings) > 1:
        query = _with_other_cuts(state, query, readings)
    if exact:
        rows = _holding_every_word(state, text, readings, rows)
    dense = _embedded(state, vectors, Document(text=text), encoder)
    scores, cosines = _similarities(state, query, dense, rows, is_text=True, threads=threads)
    holding = cosines > 0
    lacking = ~holding & state.index.has_words[rows]
    if exact:
        scores = np.maximum(scores, np.float32(1e-6))
    elif holding.any() and scores[lacking].any():
        # A document that is known to lack the words never outranks one that has any.
        scores[lacking] *= min(np.float32(0.99) * scores[holding].min() / scores[lacking].max(), 1)
    return _named(state, *_best(rows, scores, count))


def by_example(
    state: State, example: Any, count: int | None, *, encoder: Any, threads: int
) -> Found:
    """The documents most like an indexed id, a `Document` or a text."""
    index = state.index
    is_document = isinstance(example, Document)
    identifier = (example.id if example.stable_id else None) if is_document else example
    itself = -1 if identifier is None else int(index.by_id.first(string_keys([str(identifier)]))[0])
    if itself >= 0 and not is_document:
        query = index.query(itself, state.vocabulary)
        dense = index.dense[[itself]] if state.term_vectors else None
    else:
        document = example if is_document else Document(text=str(example))
        tokens = state.tokenizer([(document.title or "", document.text)])
        vectors, (query,) = queries_of(state, state.lexicon.boilerplate.strip(tokens))
        dense = _embedded(state, vectors, document, encoder)
    rows = np.arange(index.size)
    scores = _similarities(state, query, dense, rows, is_text=False, threads=threads)[0]
    scores[rows == itself] = 0
    return _named(state, *_best(rows, scores, count))


def similar_nearby(
    state: State, by_neuron: Rows, query: Query, dense: np.ndarray | None, count: int
) -> tuple[np.ndarray, np.ndarray]:
    """The rows most like a document, and their scores, among those on its best neurons only."""
    neurons = np.argsort(-_nearness(state, query)[:-1], kind="stable")
    reached = np.searchsorted(np.cumsum(by_neuron.lengths[neurons]), NEARBY_DOCUMENTS) + 1
    rows = np.sort(by_neuron.take(neurons[:reached]).indices[: 10 * NEARBY_DOCUMENTS])
    return _best(rows, _similarities(state, query, dense, rows, is_text=False)[0], count)


def topic_cosines(state: State, rows: Rows) -> np.ndarray:
    """Each binary row's cosine with the best neuron of each topic."""
    codebook = state.cosine_codebook
    order = np.argsort(state.topics.groups, kind="stable")
    firsts = np.searchsorted(state.topics.groups[order], np.arange(len(state.topics.ids)))
    every = codebook.search(rows, every=True).every
    assert every is not None
    return 1 - codebook.distances(rows, np.maximum.reduceat(every[:, order], firsts, axis=1))
