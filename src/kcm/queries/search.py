"""Rank indexed documents by their own words and by where they lie on the map."""

import logging
import re
from typing import Any

import numpy as np

from kcm.corpus.document import Document
from kcm.documents.query import Query
from kcm.errors import InputError
from kcm.kernels.keys import KeySet, string_keys, top_k
from kcm.kernels.rows import Rows
from kcm.maps.state import State
from kcm.text.tokens import Tokens, Words
from kcm.text.vectors import Vectors

logger = logging.getLogger("kcm")

# What lying on the query's best neuron is worth, beside a cosine of 1 between the words, for a
# text query and for a document. More ranks by subject; less, by the very words.
QUERY_NEURON_WEIGHT, DOCUMENT_NEURON_WEIGHT = 0.05, 0.3
# A document without the query's words is found only on a neuron with this share of the best score.
MIN_NEARNESS = 0.25
# `similar_nearby` looks at the documents of the best neurons, about so many. More cost time.
NEARBY_DOCUMENTS = 2000

Found = list[tuple[str, float]]


def _nearness(state: State, query: Query) -> np.ndarray:
    """Each neuron's score as a share of the best one's, and then a 0 for neuron -1."""
    terms = query.top_terms
    every = state.cosine_codebook.scores(
        terms._replace(values=terms.data / state.idf[terms.indices])
    )
    return np.append(every / max(every.max(), 1e-12), np.float32(0))


def _scores(cosines: np.ndarray, nearness: np.ndarray, neuron_weight: float) -> np.ndarray:
    scores = (np.minimum(cosines, 1) + np.float32(neuron_weight) * nearness) / np.float32(
        1 + neuron_weight
    )
    scores[(cosines <= 0) & (nearness < MIN_NEARNESS)] = 0
    return scores


def _best(rows: np.ndarray, scores: np.ndarray, count: int | None) -> tuple[np.ndarray, np.ndarray]:
    best = top_k(scores, len(scores) if count is None else count)
    best = best[np.argsort(-scores[best], kind="stable")]
    best = best[scores[best] > 0]
    return rows[best], scores[best]


def _named(state: State, rows: np.ndarray, scores: np.ndarray) -> Found:
    return list(zip(state.index.ids.get(rows), scores.tolist(), strict=True))


def query_of(state: State, vectors: Vectors, number: int = 0) -> Query:
    """One of some documents as a query. Words that no indexed document holds are left out."""
    other = vectors.other_words
    assert isinstance(other, Words)
    (terms, counts), (words, other_counts) = vectors.rows.row(number), other.counts.row(number)
    held = state.index.holds(other.keys[words])
    keys = np.concatenate([state.vocabulary.terms.keys[terms], other.keys[words[held]]])
    return Query.of(keys, np.concatenate([counts, other_counts[held]]), state.vocabulary)


def _text_query(state: State, text: str, tokens: Tokens) -> Query:
    vectors = Vectors.of_tokens(state.vocabulary, tokens, other_words=True)
    key, term = state.tokenizer.alphabet.keys([text]), state.term(text)
    query = query_of(state, vectors)
    # Alone, a keyword may be cut otherwise than it was in the corpus.
    if key[0] not in query.keys and (term >= 0 or state.index.holds(key)[0]):
        return Query.of(key, np.ones(1, np.float32), state.vocabulary)
    return query


def _holding_every_word(state: State, text: str, tokens: Tokens, rows: np.ndarray) -> np.ndarray:
    """Those of some rows that hold each of a query's words, by itself or within a longer word
    that the query has too, such as a name that was not cut apart in the document."""
    state.index.check_has_words("an exact search", rows)
    if not len(tokens.words):
        raise InputError(
            f"{text!r} has no word to search for: stop words and numbers are not indexed"
        )
    if numbers := re.findall(r"(?<!\S)\d[\d.,]*(?!\S)", text):
        logger.warning("numbers are not indexed, so the search ignores %s", ", ".join(numbers))
    runs = [
        (np.arange(len(tokens.words)), tokens.keys.take(tokens.words)),
        *map(tokens.phrases, (2, 3)),
    ]
    wanted = KeySet(np.concatenate([keys for _, keys in runs]))
    covers = np.zeros((len(wanted), len(tokens.words)), bool)
    for size, (starts, keys) in enumerate(runs, 1):
        covers[wanted.find(keys)[:, None], starts[:, None] + np.arange(size)] = True
    holds_all = np.ones(len(rows), bool)
    for span, counts in state.index.counts(rows, wanted, boilerplate=True):
        for covering in covers.T:
            holds_all[span] &= counts.where(covering.take(counts.indices)).lengths > 0
    return rows[holds_all]


def by_text(
    state: State, text: str, count: int | None, *, exact: bool, mask: np.ndarray, threads: int
) -> Found:
    """The best documents for a text, among the rows under a mask."""
    index, rows = state.index, np.flatnonzero(mask)
    state.term(text)  # refuses what is not a string
    tokens = state.tokenizer([("", text)])
    query = _text_query(state, text, tokens)
    if exact:
        rows = _holding_every_word(state, text, tokens, rows)
    cosines = index.cosines(query, rows, threads)
    scores = _scores(cosines, _nearness(state, query)[index.neurons[rows]], QUERY_NEURON_WEIGHT)
    if exact:
        scores = np.maximum(scores, np.float32(1e-6))
    elif (holding := cosines > 0).any():
        # A document that is known to lack the words never outranks one that has any.
        lacking = ~holding & index.has_words[rows]
        scores[lacking] *= min(scores[holding].min() / np.float32(QUERY_NEURON_WEIGHT), 1)
    return _named(state, *_best(rows, scores, count))


def by_example(state: State, example: Any, count: int | None, threads: int) -> Found:
    """The documents most like an indexed id, a `Document` or a text."""
    index, is_document = state.index, isinstance(example, Document)
    identifier = (example.id if example.stable_id else None) if is_document else example
    itself = -1 if identifier is None else int(index.by_id.first(string_keys([str(identifier)]))[0])
    if itself >= 0 and not is_document:
        query = index.query(itself, state.vocabulary)
    else:
        content = (example.title or "", example.text) if is_document else ("", str(example))
        query = query_of(state, state.lexicon.vectors(state.tokenizer([content]), other_words=True))
    rows = np.arange(index.size)
    cosines = index.cosines(query, rows, threads)
    scores = _scores(cosines, _nearness(state, query)[index.neurons], DOCUMENT_NEURON_WEIGHT)
    scores[rows == itself] = 0
    return _named(state, *_best(rows, scores, count))


def similar_nearby(
    state: State, by_neuron: Rows, query: Query, count: int
) -> tuple[np.ndarray, np.ndarray]:
    """The rows most like a document, and their scores, among those on its best neurons only."""
    nearness = _nearness(state, query)
    neurons = np.argsort(-nearness[:-1], kind="stable")
    reached = np.searchsorted(np.cumsum(by_neuron.lengths[neurons]), NEARBY_DOCUMENTS) + 1
    rows = np.sort(by_neuron.take(neurons[:reached]).indices[: 10 * NEARBY_DOCUMENTS])
    cosines = state.index.cosines(query, rows)
    scores = _scores(cosines, nearness[state.index.neurons[rows]], DOCUMENT_NEURON_WEIGHT)
    return _best(rows, scores, count)


def topic_cosines(state: State, rows: Rows) -> np.ndarray:
    """Each binary row's cosine with the best neuron of each topic."""
    codebook = state.cosine_codebook
    order = np.argsort(state.topics.groups, kind="stable")
    firsts = np.searchsorted(state.topics.groups[order], np.arange(len(state.topics.ids)))
    every = codebook.search(rows, every=True).every
    assert every is not None
    return 1 - codebook.distances(rows, np.maximum.reduceat(every[:, order], firsts, axis=1))
