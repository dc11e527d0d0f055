"""`kcm.KeywordClusterMap`. It composes the stages and holds no algorithm.

Stages that read text are imported where they are used, so that a query starts quickly.
"""

from collections.abc import Callable, Iterator, Sequence
from typing import IO, TYPE_CHECKING, Any, Self

import numpy as np

from kcm import mapfile
from kcm.corpus.dates import day_of
from kcm.errors import InputError
from kcm.estimator import not_fitted
from kcm.files import PathLike
from kcm.machine import thread_count
from kcm.mining.labels import Labelling
from kcm.mining.topics import Keywords, Topic, spelled
from kcm.options import positive, whole
from kcm.progress import Progress, Watcher
from kcm.queries import search
from kcm.queries.related import related
from kcm.rows import Rows
from kcm.saving import Saved
from kcm.som import batch, online
from kcm.som.training import Training
from kcm.state import State
from kcm.storage import Container
from kcm.text.dictionary import WordSource
from kcm.text.learning import Limits
from kcm.text.tokenizer import Tokenizer

if TYPE_CHECKING:
    from kcm.building.fit import Plan
    from kcm.building.local import Job
    from kcm.building.summary import Built
    from kcm.corpus.reader import Corpus
    from kcm.queries.directory import Branch


class KeywordClusterMap(Saved):
    """A self-organizing map of documents, labelled with the keywords that occur together.

    Args:
        shape: Rows and columns of the grid. By default it grows with the corpus.
        n_topics: How many topics to find. By default the map decides.
        min_df: Fewest documents that a term must be in. By default it grows with the corpus.
        max_df: Largest share of the documents that a term may be in.
        max_terms: Most terms in a first build. Updates may add half as many again.
        phrases: Whether to learn phrases such as "hard disk".
        user_dict: A dictionary in jieba's format, as a path or a list of its lines.
        stop_words: More stop words, as a path or a list.
        segmenter: "rjieba", "jieba", or your own `jieba.Tokenizer`.
        metric, algorithm, epochs, sigma, learning_rate: As for `kcm.SOM`.
        labelling: "distinctive", or the paper's "norm" or "fixed" threshold on raw weights.
        threshold: The level for `labelling`.
        half_life: Days in which a document loses half its weight. By default none fades.
        index: Whether to keep the ids, titles and terms that `search` needs.
        random_state: The seed. The same seed gives the same map at any `n_jobs`.
        n_jobs: Threads and worker processes. By default, every core that the process may use.

    Attributes:
        labels_: The neuron of each document in the latest `fit` or `partial_fit`.
        summary_: That run's counts, times and quality; after an update, its "changes" too.
    """

    def __init__(
        self,
        shape: tuple[int, int] | None = None,
        *,
        n_topics: int | None = None,
        min_df: int | None = None,
        max_df: float = 1.0,
        max_terms: int = 100_000,
        phrases: bool = True,
        user_dict: WordSource = None,
        stop_words: WordSource = None,
        segmenter: Any = "rjieba",
        metric: str = "auto",
        algorithm: str = "batch",
        epochs: int | None = None,
        sigma: float = batch.SIGMA,
        learning_rate: float = online.LEARNING_RATE,
        labelling: str = "distinctive",
        threshold: float | None = None,
        half_life: float | None = None,
        index: bool = True,
        random_state: Any = None,
        n_jobs: int | None = None,
    ) -> None:
        self.shape = shape
        self.n_topics = n_topics
        self.min_df = min_df
        self.max_df = max_df
        self.max_terms = max_terms
        self.phrases = phrases
        self.user_dict = user_dict
        self.stop_words = stop_words
        self.segmenter = segmenter
        self.metric = metric
        self.algorithm = algorithm
        self.epochs = epochs
        self.sigma = sigma
        self.learning_rate = learning_rate
        self.labelling = labelling
        self.threshold = threshold
        self.half_life = half_life
        self.index = index
        self.random_state = random_state
        self.n_jobs = n_jobs

    # Building

    def fit(
        self,
        documents: Any,
        y: Any = None,
        *,
        start_from: "KeywordClusterMap | None" = None,
        as_of: Any = None,
        progress: Watcher | None = None,
    ) -> Self:
        """Build the map from any iterable of str, `Document` or token lists, read once.

        Args:
            start_from: An earlier map, whose layout and topic ids this one inherits.
            as_of: The run's date, for the half-life.
            progress: Called with a stage's name, the units done and their total, if known.
        """
        from kcm.building.local import build

        if not isinstance(start_from, KeywordClusterMap | None):
            raise InputError("start_from takes a fitted map, such as kcm.load(path) gives")
        earlier = None if start_from is None else start_from._fitted
        return self._adopt(build(self._plan(), self._job(documents, as_of, progress), earlier))

    def partial_fit(
        self, documents: Any, y: Any = None, *, as_of: Any = None, progress: Watcher | None = None
    ) -> Self:
        """Add only the new documents. Topic ids keep their meaning, and repeats are ignored."""
        from kcm.building.local import extend

        if not hasattr(self, "_state"):
            return self.fit(documents, as_of=as_of, progress=progress)
        return self._adopt(extend(self._state, self._job(documents, as_of, progress)))

    def _plan(self) -> "Plan":
        from kcm.building.fit import Plan

        training = Training.of(self)
        most_topics = training.grid.size if training.grid else 1000
        return Plan(
            Tokenizer.of(self.segmenter, self.user_dict, self.stop_words),
            Limits.checked(self.min_df, self.max_df, self.max_terms, self.phrases),
            training,
            Labelling.of(self.labelling, self.threshold),
            None if self.n_topics is None else whole("n_topics", self.n_topics, 1, most_topics),
        )

    def _job(self, documents: Any, as_of: Any, watcher: Watcher | None) -> "Job":
        from kcm.building.local import Job

        half_life = None if self.half_life is None else positive("half_life", self.half_life)
        day = None if as_of is None else day_of(as_of)
        return Job(documents, half_life, day, bool(self.index), self._threads, Progress(watcher))

    def _adopt(self, built: "Built") -> Self:
        self.labels_, self.summary_ = built.neurons.astype(np.int64), built.summary
        self._state = built.state
        return self

    @property
    def _fitted(self) -> State:
        if not hasattr(self, "_state"):
            raise not_fitted(self)
        return self._state

    @property
    def _threads(self) -> int:
        return thread_count(self.n_jobs)

    def _threads_for(self, documents: Any) -> int:
        """Reading the container's quota would be a tenth of the time that one document takes."""
        return 1 if isinstance(documents, list) and len(documents) == 1 else self._threads

    # Documents

    def predict(self, documents: Any) -> np.ndarray:
        """Each document's neuron, as row * columns + column; -1 if it has no known keyword."""
        codebook = self._fitted.codebook
        parts = self._each_chunk(
            documents, lambda rows: np.where(rows.lengths > 0, codebook.predict(rows), -1)
        )
        return np.concatenate([np.empty(0, np.int64), *parts])

    def fit_predict(self, documents: Any, y: Any = None) -> np.ndarray:
        return self.fit(documents).labels_

    def transform(self, documents: Any) -> np.ndarray:
        """Each document's cosine with the best neuron of each topic, in the order of `topics_`."""
        state = self._fitted
        parts = self._each_chunk(documents, lambda rows: search.topic_cosines(state, rows))
        return np.concatenate([np.empty((0, len(state.topics.ids)), np.float32), *parts])

    def fit_transform(self, documents: Any, y: Any = None) -> np.ndarray:
        documents = list(documents) if isinstance(documents, Iterator) else documents
        return self.fit(documents).transform(documents)

    def vectorize(self, documents: Any) -> Any:
        """The documents as a binary SciPy matrix, with a column for each of `vocabulary_`."""
        empty = Rows.empty(0, len(self._fitted.vocabulary)).binary()
        return (
            Rows.stack([empty, *self._each_chunk(documents, lambda rows: rows)])
            .to_scipy()
            .sorted_indices()
        )

    def tokenize(self, text: str) -> list[str]:
        """A text's words, without stop words, as this model cuts it."""
        fitted = hasattr(self, "_state")
        return (self._state.tokenizer if fitted else self._plan().tokenizer).words(text)

    def _each_chunk(self, documents: Any, function: Callable[[Rows], Any]) -> list[Any]:
        from kcm.intake import Intake

        state = self._fitted
        intake = Intake(documents, state.tokenizer, self._threads_for(documents))
        chunks = intake.finished(
            lambda tokens: function(state.lexicon.vectors(tokens).rows.binary())
        )
        return [result for _, result in chunks]

    def annotate(
        self, documents: Any, *, n_keywords: int = 10, keep: Sequence[str] = ()
    ) -> Iterator[dict[str, Any]]:
        """One dict an input, lazily and in order.

        Each has id, neuron, topic, score, keywords and related_keywords, the input's fields
        named in `keep`, and, if its record could not be read, error.
        """
        from kcm.queries.annotating import annotations

        count = whole("n_keywords", n_keywords, 0, 1000)
        return annotations(self._fitted, documents, count, keep, self._threads_for(documents))

    def enrich(
        self, pages: "Corpus", folder: PathLike, *, progress: Watcher | None = None
    ) -> dict[str, int]:
        """Copy the HTML files of `kcm.read(...)` into a folder, with keywords and JSON-LD added."""
        from kcm.report.enrich import enrich

        with Progress(progress).stage("enriching") as advance:
            return enrich(self._fitted, pages, folder, self._threads, advance)

    # Keywords

    def keywords(self, neuron: int) -> Keywords:
        """A neuron's keywords and scores, best first. Neuron -1 has none."""
        state = self._fitted
        neuron = whole("neuron", neuron, -1, state.grid.size - 1)
        return [] if neuron < 0 else spelled(state.labels, neuron, state.vocabulary)

    def neurons(self, keyword: str) -> list[int]:
        """The neurons that a keyword labels, best first."""
        state = self._fitted
        found = np.flatnonzero(state.labels.indices == state.term(keyword))
        return state.labels.owners[
            found[np.argsort(-state.labels.data[found], kind="stable")]
        ].tolist()

    def related(self, keywords: str | Sequence[str], n: int = 10) -> Keywords:
        """Keywords on the same and nearby neurons, best first; none for an unknown word."""
        words = [keywords] if isinstance(keywords, str) else list(keywords)
        return related(self._fitted, words, whole("n", n, 0))

    # Search

    def search(self, query: str, n: int = 10) -> list[tuple[str, float]]:
        """Ids and scores of the indexed documents that hold a query's words or lie among them."""
        return search.by_text(self._fitted, query, whole("n", n, 0), self._threads)

    def similar(self, document: Any, n: int = 10) -> list[tuple[str, float]]:
        """The indexed documents most like one: an indexed id, a `Document` or a text."""
        return search.by_example(self._fitted, document, whole("n", n, 0), self._threads)

    def lookup(self, ids: Sequence[str]) -> list[dict[str, Any]]:
        """The id, title, url, neuron, topic and top terms of indexed documents."""
        return search.cards(self._fitted, ids)

    # The map

    @property
    def topics_(self) -> list[Topic]:
        """The topics, by id."""
        return list(self._fitted.described)

    @property
    def directory_(self) -> list["Branch"]:
        """Sections, each with its topics as `children`, and those with their subtopics."""
        from kcm.queries.directory import directory

        return directory(self._fitted, self._threads)

    @property
    def shape_(self) -> tuple[int, int]:
        return self._fitted.grid.rows, self._fitted.grid.columns

    @property
    def hits_(self) -> np.ndarray:
        """Documents on each neuron, faded by any half-life."""
        return self._fitted.hits.copy()

    @property
    def neuron_topics_(self) -> np.ndarray:
        """The topic id of each neuron."""
        return self._fitted.topics.of_neurons

    @property
    def vocabulary_(self) -> list[str]:
        return self._fitted.vocabulary.spellings.get()

    @property
    def u_matrix_(self) -> np.ndarray:
        """Each neuron's mean distance to those beside it, in the grid's shape."""
        from kcm.som.quality import u_matrix

        return u_matrix(self._fitted.codebook, self._threads)

    def topographic_error(self, documents: Any) -> float:
        """The share of documents whose two best neurons do not touch, even at a corner."""
        from kcm.som.quality import topographic_error

        rows = Rows.from_scipy(self.vectorize(documents)).binary()
        return topographic_error(self._fitted.codebook, rows, self._threads)

    def to_html(self, title: str = "Keyword cluster map") -> str:
        """One self-contained page on which to explore the map."""
        from kcm.report.page import render

        return render(self._fitted, title, self._threads)

    def plot(self, ax: Any = None) -> Any:
        """Draw the topics with matplotlib, and return the axes."""
        from kcm.report.plots import plot_map

        return plot_map(self._fitted, ax)

    def _repr_html_(self) -> str | None:
        from kcm.report.page import framed

        return framed(self.to_html()) if hasattr(self, "_state") else None

    # Storage and scikit-learn

    def _write(self, stream: IO[bytes], params: dict[str, Any]) -> int:
        return mapfile.write(stream, self._fitted, params, bool(self.index))

    def _read(self, file: Container, segmenter: Any) -> None:
        self._state = state = mapfile.read(file, segmenter)
        self.set_params(**state.tokenizer.settings.as_params())

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "_state")

    def __sklearn_tags__(self) -> Any:
        from sklearn.utils import TransformerTags

        tags = super().__sklearn_tags__()
        tags.input_tags.two_d_array, tags.input_tags.string = False, True
        tags.transformer_tags = TransformerTags([])
        return tags
