"""Everything that a fitted map knows. A state never changes: an update makes a new one."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from kcm.corpus.dates import iso
from kcm.documents.table import DocumentTable, Index
from kcm.errors import InputError
from kcm.kernels.linalg import top_per_row
from kcm.kernels.rows import Rows
from kcm.mining.keywords import unrepeated_rows
from kcm.mining.labelling import MOST_KEYWORDS, Labelling, corpus_shares
from kcm.mining.topics import Topic, Topics, describe
from kcm.som.codebook import Codebook
from kcm.som.grid import Grid
from kcm.som.metric import Metric
from kcm.som.sums import Sums
from kcm.text.learning import VocabularyLimits
from kcm.text.tokenizer import Tokenizer
from kcm.text.vectors import Lexicon
from kcm.text.vocabulary import Vocabulary


class History(NamedTuple):
    day: int  # the day that the weights are faded to
    half_life: float | None
    inputs: int = 0  # documents given so far, which numbers those without an id
    poor_fit: float = 0.0  # the fit that 5% of new documents fell below when the map was built
    built_documents: float = 0.0
    added_documents: float = 0.0
    added_poor: float = 0.0  # those of them that fitted badly
    folders: tuple[int, ...] = ()  # hashes of the names of those that ids start from

    def with_added(self, documents: float, poor: float) -> "History":
        """The history after an update with so many documents, of which `poor` fitted badly."""
        return self._replace(
            added_documents=self.added_documents + documents, added_poor=self.added_poor + poor
        )


@dataclass(frozen=True, eq=False)
class State:
    tokenizer: Tokenizer
    lexicon: Lexicon
    limits: VocabularyLimits
    grid: Grid
    smoothing: float
    metric_name: str
    sums: Sums
    squared_norms: np.ndarray  # kept so that a loaded map scores to the same bits
    term_weights: np.ndarray
    hits: np.ndarray  # float64: documents on each neuron
    labelling: Labelling
    neuron_keywords: Rows
    topics: Topics
    documents: DocumentTable
    history: History
    seed: int

    @property
    def vocabulary(self) -> Vocabulary:
        return self.lexicon.vocabulary

    @property
    def index(self) -> Index:
        """The index of the documents. It is an error if there is none."""
        if self.documents.index is None:
            raise InputError("this map was built without a search index")
        return self.documents.index

    @property
    def metric(self) -> Metric:
        return Metric(cosine=self.metric_name != "euclidean", term_weights=self.term_weights)

    @cached_property
    def codebook(self) -> Codebook:
        return Codebook(
            self.sums, self.metric, self.grid, self.smoothing, squares=self.squared_norms
        )

    @cached_property
    def cosine_codebook(self) -> Codebook:
        """The codebook under the default metric, whichever the map was trained with."""
        if self.metric_name == "idf-cosine":
            return self.codebook
        return Codebook(
            self.sums, Metric(cosine=True, term_weights=self.idf), self.grid, self.smoothing
        )

    @cached_property
    def idf(self) -> np.ndarray:
        return self.vocabulary.idf

    @cached_property
    def captions(self) -> Rows:
        """The labels, without those that are a part or a plural of another."""
        return unrepeated_rows(top_per_row(self.neuron_keywords, MOST_KEYWORDS), self.vocabulary)

    @cached_property
    def described(self) -> list[Topic]:
        return describe(self.topics, self.hits, self.vocabulary, self.documents.index)

    @property
    def overview(self) -> dict[str, Any]:
        return {
            "shape": list(self.grid.shape),
            "documents": round(self.hits.sum()),
            "terms": len(self.vocabulary),
            "topics": len(self.topics.ids),
            "indexed": None if (index := self.documents.index) is None else int(index.listed.sum()),
            "as_of": iso(self.history.day),
            "half_life": self.history.half_life,
        }

    def term(self, keyword: str) -> int:
        """A keyword's number, however it is spelled, or -1."""
        if not isinstance(keyword, str):
            raise InputError(
                f"a keyword or a query must be a string, not a {type(keyword).__name__}"
            )
        return int(self.vocabulary.known.find(self.tokenizer.alphabet.keys([keyword]))[0])

    def counts(self, text: str | Sequence[str], title: str = "") -> Rows:
        """One row: how often a text holds each term."""
        return self.lexicon.vectors(self.tokenizer([(title, text)])).rows

    @cached_property
    def shares(self) -> np.ndarray:
        return corpus_shares(self.sums, self.vocabulary.documents)

    def with_terms(self, kept: np.ndarray) -> "State":
        """The map with only the terms under a mask. Its squared norms are not computed again."""
        if kept.all():
            return self

        def narrowed(keywords: Rows) -> Rows:
            return keywords._replace(width=len(kept)).with_columns(kept)

        return replace(
            self,
            lexicon=self.lexicon._replace(vocabulary=self.vocabulary.keep(kept)),
            sums=self.sums.with_terms(kept),
            term_weights=self.term_weights[kept],
            neuron_keywords=narrowed(self.neuron_keywords),
            topics=self.topics._replace(keywords=narrowed(self.topics.keywords)),
        )

    def with_sums(self, sums: Sums, threads: int) -> "State":
        """The map with other sums, and the squared norms that go with them."""
        codebook = Codebook(sums, self.metric, self.grid, self.smoothing, threads)
        return replace(self, sums=sums, squared_norms=codebook.squared_norms)

    def without_index(self, threads: int) -> "State":
        """The map without its index, and without any word that only one document had."""
        if self.documents.index is None:
            return self
        shared = self.vocabulary.terms.frequencies > 1
        if not shared.any():
            raise InputError(
                "a map without an index keeps only shared words, and this one has none"
            )
        candidates = self.lexicon.candidates
        state = replace(
            self,
            documents=replace(self.documents, index=None),
            lexicon=self.lexicon._replace(candidates=candidates.take(candidates.counts > 1)),
        ).with_terms(shared)
        return state.with_sums(state.sums, threads)
