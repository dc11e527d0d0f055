"""Everything that a fitted map knows. A state never changes: an update makes a new one."""

import threading
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, NamedTuple, TypeVar

import numpy as np

from kcm.base.checks import check_int
from kcm.corpus.dates import iso
from kcm.corpus.fields import Names
from kcm.documents.archive import Archive
from kcm.documents.table import DocumentTable, Index
from kcm.errors import InputError
from kcm.kernels.keys import KeySet
from kcm.kernels.linalg import top_per_row, transposed
from kcm.kernels.rows import Rows
from kcm.kernels.sampling import evenly
from kcm.labels.cooccurrence import Cooccurrence, coherences
from kcm.labels.keywords import CORE_KEYWORDS, unrepeated_rows
from kcm.labels.neurons import MOST_KEYWORDS, Labelling, corpus_shares
from kcm.maps.lineage import Lineage, Profiles
from kcm.maps.matching import NEURON_BLEND, TOPIC_BLEND, Held, Matcher
from kcm.maps.subtopics import Subtopics
from kcm.maps.term_vectors import TermVectors
from kcm.maps.topics import Partition, Topic, Topics, describe
from kcm.som.batch import SAMPLE_ROWS
from kcm.som.codebook import Codebook
from kcm.som.grid import Grid
from kcm.som.metric import Metric
from kcm.som.regions import Regions, centres_of
from kcm.som.sums import Sums, Tally
from kcm.text.learning import VocabularyLimits
from kcm.text.tokenizer import Tokenizer
from kcm.text.vectors import Lexicon
from kcm.text.vocabulary import Vocabulary

Derived = TypeVar("Derived")


class LastUpdate(NamedTuple):
    """What the latest update reported, for a retry of it to report again."""

    digest: int  # of its batch
    changes: dict[str, Any]


class History(NamedTuple):
    day: int  # the day that the weights are faded to
    half_life: float | None
    inputs: int = 0  # documents given so far, which numbers those without an id
    poor_fit: float = 0.0  # the fit that 5% of new documents fell below when the map was built
    built_documents: float = 0.0  # those that the map was last trained on, faded
    added_documents: float = 0.0  # and those added since
    added_poor: float = 0.0  # those of them that fitted badly
    recent_weight: float = 1.0  # what a half-life has left of the documents in `State.recent`
    folders: tuple[int, ...] = ()  # hashes of the names of those that ids start from
    field_names: Names = Names()  # those that were given for the build
    last_update: LastUpdate | None = None
    revision: int = 1  # rises with every change to the map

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
    # A map without these two matches by words alone: one of format 1, or by the paper's method.
    term_vectors: TermVectors | None
    topic_term_weights: np.ndarray  # float32: what each term weighs in the choice of a topic
    topics: Topics
    subtopics: Subtopics
    lineage: Lineage
    documents: DocumentTable
    history: History
    seed: int
    # For a map without an index: the part of `sums` and `hits` that its latest updates brought.
    recent: Tally | None = None
    archive: Archive = field(default_factory=Archive)

    @property
    def vocabulary(self) -> Vocabulary:
        return self.lexicon.vocabulary

    @property
    def clusters(self) -> Partition:
        return self.topics.clusters

    @property
    def index(self) -> Index:
        """The index of the documents. It is an error if there is none."""
        if self.documents.index is None:
            raise InputError("this map was built without a search index")
        return self.documents.index

    @property
    def metric(self) -> Metric:
        return Metric(
            cosine=self.metric_name != "euclidean",
            term_weights=self.term_weights,
            blend=NEURON_BLEND if self.term_vectors else None,
        )

    @cached_property
    def codebook(self) -> Codebook:
        return Codebook(
            self.sums,
            self.metric,
            self.grid,
            self.smoothing,
            squares=self.squared_norms,
            groups=self.clusters.groups,
        )

    @cached_property
    def cluster_sums(self) -> Sums:
        """The sums of each cluster's neurons."""
        return self.sums.grouped(self.clusters.groups, len(self.clusters.ids))

    @cached_property
    def regions(self) -> Regions | None:
        """How a document is given its topic before its neuron, if it is on this map."""
        if not self.term_vectors:
            return None
        metric = Metric(cosine=True, term_weights=self.topic_term_weights, blend=TOPIC_BLEND)
        return Regions(self.clusters.groups, centres_of(self.cluster_sums, metric))

    @cached_property
    def held(self) -> Held | None:
        if (index := self.documents.index) is None or not index.size:
            return None
        return Held(self.documents.by_digest, index.neurons, index.fits, index.subtopics)

    @property
    def matcher(self) -> Matcher:
        return Matcher(
            self.codebook,
            self.regions,
            self.term_vectors,
            self.topics,
            self.subtopics,
            self.idf,
            self.held,
        )

    @property
    def embedding_dimensions(self) -> int:
        """The length of the user's embeddings, or 0 if the map has none."""
        return len(self.term_vectors.embedding_mean) if self.term_vectors else 0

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
        keywords = self.topics.keywords.firsts(CORE_KEYWORDS)
        index = self.documents.index
        npmi_of = Cooccurrence(
            self.sums,
            self.vocabulary.terms.keys,
            self.topics.pairs,
            self.term_sample(keywords.indices),
        )
        return describe(
            self.topics, self.hits, self.vocabulary, index, coherences(keywords, npmi_of)
        )

    def term_sample(self, terms: np.ndarray | None = None, threads: int = 1) -> Rows | None:
        """For each term, or only for some, a row of the sampled documents that hold it.

        It is None unless the table has the words of all its documents.
        """
        table, keys = self.documents, self.vocabulary.terms.keys
        rows = np.flatnonzero(table.trained)
        if not table.has_words.all() or not len(rows):
            return None
        terms = np.arange(len(keys)) if terms is None else np.unique(terms)
        parts = self.index.counts(evenly(rows, SAMPLE_ROWS), KeySet(keys[terms]), boilerplate=False)
        held = Rows.stack([counts.binary() for _, counts in parts])
        return transposed(
            held._replace(indices=terms[held.indices].astype(np.int32), width=len(keys)), threads
        )

    def current_topic(self, id: int) -> int | None:
        """The id that stands for a topic or a subtopic today, if any."""
        for _ in range(self.lineage.next_id + 1):
            if (
                own := self.topics.edits.merged.get(id, id)
            ) in self.topics.ids or own in self.subtopics.ids:
                return own
            if not 0 <= id < self.lineage.next_id:
                break
            id = int(self.lineage.successors[id])
        return None

    @cached_property
    def topic_names(self) -> dict[int, str]:
        return {
            id: self.topics.name(group, self.vocabulary)
            for group, id in enumerate(self.topics.ids.tolist())
        }

    @cached_property
    def _derived(self) -> dict[Any, Any]:
        return {}

    def derived(self, make: Callable[["State"], Derived]) -> Derived:
        """What a later layer computes from this state, kept for its next call."""
        with self._derived.setdefault((make, "lock"), threading.Lock()):
            if make not in self._derived:
                self._derived[make] = make(self)
        return self._derived[make]

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if name != "_derived"}

    def living_topic(self, id: Any) -> int:
        """`current_topic` of a user's id. It is an error if there is none."""
        if (current := self.current_topic(check_int("a topic's id", id, -1))) is None:
            raise InputError(f"the map has no topic {id}")
        return current

    @property
    def overview(self) -> dict[str, Any]:
        return {
            "shape": list(self.grid.shape),
            "documents": round(self.hits.sum()),
            "terms": len(self.vocabulary),
            "topics": len(self.topics.ids),
            "subtopics": len(self.subtopics.ids),
            "indexed": None if (index := self.documents.index) is None else int(index.listed.sum()),
            "as_of": iso(self.history.day),
            "half_life": self.history.half_life,
            "revision": self.history.revision,
        }

    def term(self, keyword: str) -> int:
        """A keyword's number, however it is spelled, or -1."""
        if not isinstance(keyword, str):
            raise InputError(
                f"a keyword or a query must be a string, not a {type(keyword).__name__}"
            )
        return int(self.vocabulary.known.find(self.tokenizer.alphabet.keys([keyword]))[0])

    def knows(self, keys: np.ndarray) -> np.ndarray:
        """A mask of the words and phrases that are terms, or that an indexed document holds."""
        index = self.documents.index
        return self.vocabulary.known.has(keys) | (index is not None and index.holds(keys))

    def counts(self, text: str | Sequence[str], title: str = "") -> Rows:
        """One row: how often a text holds each term."""
        return self.lexicon.vectors(self.tokenizer([(title, text)])).rows

    @cached_property
    def shares(self) -> np.ndarray:
        return corpus_shares(self.sums, self.vocabulary.documents)

    def widened(self) -> "State":
        """The map with its sums over a vocabulary that has grown."""
        terms, recent = len(self.vocabulary), self.recent
        recent = recent and recent._replace(sums=recent.sums.widened(terms))
        return replace(self, sums=self.sums.widened(terms), recent=recent)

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
            recent=self.recent and self.recent._replace(sums=self.recent.sums.with_terms(kept)),
            term_weights=self.term_weights[kept],
            neuron_keywords=narrowed(self.neuron_keywords),
            term_vectors=self.term_vectors and self.term_vectors.with_terms(kept),
            topic_term_weights=self.topic_term_weights[kept[: len(self.topic_term_weights)]],
            topics=replace(
                self.topics,
                keywords=narrowed(self.topics.keywords),
                names=narrowed(self.topics.names),
            ),
            subtopics=self.subtopics.with_profiles(narrowed(self.subtopics.profiles)),
        )

    def with_anchors(self) -> "State":
        """The map with an anchor for each topic. One that lacks it means what it does now."""
        if self.lineage.anchors.shares[self.clusters.ids].any(axis=1).all():
            return self
        profiles = Profiles.of(self.cluster_sums, self.vocabulary)
        return replace(self, lineage=self.lineage.with_topics(self.clusters.ids, profiles))

    def with_subtopics(self, subtopics: Subtopics) -> "State":
        return self._with_same_codebook(subtopics=subtopics)

    def with_history(self, **changes: Any) -> "State":
        return self._with_same_codebook(history=self.history._replace(**changes))

    def _with_same_codebook(self, **changes: Any) -> "State":
        """A changed map that keeps what was computed from its sums, vocabulary and topics."""
        changed = replace(self, **changes)
        for name in ("codebook", "cluster_sums", "regions", "idf", "shares"):
            if name in vars(self):
                vars(changed)[name] = vars(self)[name]
        return changed

    def with_index(self, **columns: Any) -> "State":
        """The map with some columns of its index replaced."""
        return self._with_same_codebook(
            documents=replace(self.documents, index=replace(self.index, **columns))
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
            archive=Archive(),
            history=self.history._replace(last_update=None),
            lexicon=self.lexicon._replace(candidates=candidates.take(candidates.counts > 1)),
            lineage=self.lineage.only_words(self.vocabulary.terms.keys[shared]),
        ).with_terms(shared)
        return state.with_sums(state.sums, threads)
