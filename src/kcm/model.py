"""`kcm.KeywordClusterMap`. It composes the stages and holds no algorithm.

Stages that read text are imported where they are used, so that a query starts quickly.
"""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from copy import copy, deepcopy
from dataclasses import replace
from typing import TYPE_CHECKING, Any, ClassVar, Self

import numpy as np

from kcm.base.checks import check_choice, check_int, check_positive
from kcm.base.estimator import not_fitted
from kcm.base.machine import thread_count
from kcm.base.progress import Progress, Watcher
from kcm.corpus.dates import day_of
from kcm.corpus.fields import Remembered
from kcm.errors import InputError
from kcm.kernels.rows import Rows
from kcm.maps import file as map_file
from kcm.maps.matching import as_part
from kcm.maps.revisions import next_revision
from kcm.maps.state import State
from kcm.maps.topics import Keywords, Topic, spelled
from kcm.queries import listing, search
from kcm.queries.related import related
from kcm.queries.search import Found
from kcm.som import online
from kcm.som.blocks import Part
from kcm.storage.container import Arrays, Container
from kcm.storage.files import PathLike
from kcm.storage.saving import Saved
from kcm.text.dictionary import WordSource, listed_lines
from kcm.text.tokenizer import Tokenizer

if TYPE_CHECKING:
    from kcm.corpus.reader import Corpus
    from kcm.pipeline.batch import Source
    from kcm.pipeline.options import RunOptions
    from kcm.pipeline.runs import Result
    from kcm.queries.directory import Branch, Subtopic
    from kcm.text.vectors import Vectors


# The parameters that `refit` can apply to a fitted map.
_TRAINING_PARAMS = (
    "shape topology toroidal n_topics metric algorithm epochs sigma learning_rate labelling "
    "threshold random_state"
).split()


def _read_only(array: np.ndarray) -> np.ndarray:
    """So that writing to it fails, instead of seeming to change the map."""
    array.flags.writeable = False
    return array


def _listed(values: Any) -> list[Any]:
    return (
        list(values) if isinstance(values, Iterable) and not isinstance(values, str) else [values]
    )


def _count(n: int | None) -> int | None:
    return None if n is None else check_int("n", n, 0)


def _source(documents: Any) -> "Source":
    from kcm.pipeline.batch import Source
    from kcm.pipeline.local_batch import LocalSource

    return documents if isinstance(documents, Source) else LocalSource(documents)


class KeywordClusterMap(Saved):
    """A self-organizing map of documents, labelled with the keywords that occur together.

    Args:
        shape: Rows and columns of the grid. By default it grows with the corpus.
        topology: "rectangular", or "hexagonal" for six neighbours at one distance.
        toroidal: Whether opposite edges of the grid are joined.
        n_topics: How many topics to find. By default the map decides.
        seed_topics: Topics of your own, each a name with a few words: {"Oil": ["crude", "OPEC"]}.
            They draw in documents that lack those words too, and count towards `n_topics`.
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
        index: Whether to keep each document's id, title and words, which `search`, `documents`,
            `remove` and `refit` need. Set it to False before `save` to leave them out.
        fields: Fields of the records to keep in the index, such as ["source"].
        encoder: A callable, or an object with `encode`, that turns a list of texts into vectors.
            They are used beside the words, as a record's own `embedding` is. It is not saved: set
            it again on a loaded model.
        random_state: The seed. The same seed gives the same map at any `n_jobs`.
        n_jobs: Threads and worker processes. By default, every core that the process may use.

    Attributes:
        labels_: The neuron of each document in the latest `fit` or `partial_fit`.
        summary_: That run's counts, times and quality; after an update, its "changes" too.
    """

    _KIND = "map"
    _UPGRADES: ClassVar = {1: map_file.upgrade_from_1, 2: map_file.upgrade_from_2}
    _ADJUSTABLE = ("half_life", "fields", "encoder", "index", "n_jobs")

    def __init__(
        self,
        shape: tuple[int, int] | None = None,
        *,
        topology: str = "rectangular",
        toroidal: bool = False,
        n_topics: int | None = None,
        seed_topics: Mapping[str, Sequence[str]] | None = None,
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
        sigma: float | None = None,
        learning_rate: float = online.LEARNING_RATE,
        labelling: str = "distinctive",
        threshold: float | None = None,
        half_life: float | None = None,
        index: bool = True,
        fields: Sequence[str] | None = None,
        encoder: Any = None,
        random_state: Any = None,
        n_jobs: int | None = None,
    ) -> None:
        self.shape = shape
        self.topology = topology
        self.toroidal = toroidal
        self.n_topics = n_topics
        self.seed_topics = seed_topics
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
        self.fields = fields
        self.encoder = encoder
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
        force_date: bool = False,
        repeated_ids: str = "auto",
        annotations: Callable[[Iterator[dict[str, Any]]], object] | None = None,
        progress: Watcher | None = None,
    ) -> Self:
        """Build the map. The documents are read once.

        Args:
            documents: Any iterable of strings, `Document`s, dicts or token lists; a pandas, Polars
                or Arrow column or table; or what `kcm.read` returns.
            y: Ignored. It is there for scikit-learn.
            start_from: An earlier map, whose layout and topic ids this one takes over.
            as_of: The run's date, for the half-life. By default the documents' own, or today.
            force_date: Take the run's date even if it lies far past today, would fade most of
                the map away, or moves the map's date back.
            repeated_ids: What another text under a known id is: with "replace" a new version, and
                with "keep" another document. By default it is a new version, unless the repeats
                mostly carry unrelated texts.
            annotations: Called once with the rows that `annotate` would give for these
                documents, which are not read again. `rows.extend` collects them in a list.
            progress: Called with a stage's name, the units done in it, and their total if known.

        Returns:
            The model itself.
        """
        from kcm.pipeline.options import MapOptions
        from kcm.pipeline.runs import run_build

        if not isinstance(start_from, KeywordClusterMap | None):
            raise InputError("start_from takes a fitted map, such as kcm.load(path) gives")
        run = self._run_options(
            as_of=as_of,
            force_date=force_date,
            repeated_ids=repeated_ids,
            annotations=annotations,
            progress=progress,
        )
        earlier = None if start_from is None else start_from.state_
        result = run_build(
            _source(documents), options=MapOptions.of(self), run=run, earlier=earlier
        )
        self._remember_params()
        return self._adopt(result)

    def partial_fit(
        self,
        documents: Any,
        y: Any = None,
        *,
        as_of: Any = None,
        force_date: bool = False,
        repeated_ids: str = "auto",
        annotations: Callable[[Iterator[dict[str, Any]]], object] | None = None,
        progress: Watcher | None = None,
    ) -> Self:
        """Add documents to the map, or build it if there is none yet.

        A document that the map knows by its id or URL replaces its earlier version. Topic ids keep
        their meaning. Of the parameters, only `half_life`, `fields`, `encoder`, `index` and
        `n_jobs` may have changed since `fit`.

        Args:
            documents, y, as_of, force_date, repeated_ids, annotations, progress: As for `fit`.

        Returns:
            The model itself. `summary_["changes"]` says what the documents changed.
        """
        from kcm.pipeline.options import MapOptions
        from kcm.pipeline.runs import run_update

        options = {
            "as_of": as_of,
            "force_date": force_date,
            "repeated_ids": repeated_ids,
            "annotations": annotations,
            "progress": progress,
        }
        if not hasattr(self, "_state"):
            return self.fit(documents, **options)
        self._check_params_unchanged()
        map_options = MapOptions.of(self, tokenizer=self._state.tokenizer)
        run = self._run_options(**options)
        return self._adopt(
            run_update(self._state, _source(documents), options=map_options, run=run)
        )

    def refit(
        self,
        shape: tuple[int, int] | None = None,
        *,
        as_of: Any = None,
        force_date: bool = False,
        progress: Watcher | None = None,
    ) -> Self:
        """Train the map again on the documents in its index, keeping its vocabulary.

        Ids go to the topics that continue them. The parameters of training and labelling,
        and `n_topics`, may have changed since `fit`.

        Args:
            shape: New rows and columns for the grid. By default, as the `shape` parameter says.
            as_of: A new date for the map, which may be an earlier one.
            force_date, progress: As for `fit`.

        Returns:
            The model itself.
        """
        from kcm.pipeline.options import MapOptions
        from kcm.pipeline.runs import count_kept, run_build
        from kcm.pipeline.table_batch import TableSource

        state = self.state_
        changed = copy(self).set_params(shape=self.shape if shape is None else shape)
        self._check_params_unchanged(also_adjustable=tuple(_TRAINING_PARAMS))
        options = MapOptions.of(changed, tokenizer=state.tokenizer)
        if "n_topics" not in self._changed_params():
            options = replace(options, n_topics=count_kept(options.n_topics, state))
        run = self._run_options(as_of=as_of, force_date=force_date, progress=progress)
        result = run_build(TableSource(state), options=options, run=run, earlier=state)
        self.shape = changed.shape
        self._remember_params()
        return self._adopt(result)

    def remove(self, ids: str | Iterable[str]) -> Self:
        """Take documents out of the map: its index, counts, sums, keywords and vocabulary.

        Once the map is saved, a word that only they held is no longer in its file.

        Args:
            ids: An id or several. An unknown one raises `InputError`, and nothing is removed.

        Returns:
            The model itself. `summary_["copies"]` lists the ids under which the same texts remain.
        """
        from kcm.pipeline.removal import remove

        self._check_params_unchanged()
        progress = Progress()
        state, count, copies = remove(
            self.state_, _listed(ids), threads=self._threads, progress=progress
        )
        if count and not state.smoothing and state.documents.has_words.all():
            # Online training leaves weights from which no document can be subtracted.
            state = copy(self)._with_state(state).refit().state_
        self._revised(state)
        self.summary_ = {
            "counts": {"removed": count},
            "copies": copies,
            "map": self._state.overview,
            "seconds": progress.seconds,
        }
        return self

    def _with_state(self, state: State) -> Self:
        self._state = state
        return self

    def _revised(self, state: State) -> Self:
        return self._with_state(next_revision(self.state_, state))

    @property
    def _fields(self) -> tuple[str, ...]:
        names = _listed(self.fields or ())
        if not all(isinstance(name, str) and name.strip() for name in names):
            raise InputError(f"fields must be the names of fields, not {self.fields!r}")
        return tuple(dict.fromkeys(names))

    def _run_options(
        self,
        *,
        as_of: Any,
        force_date: bool,
        repeated_ids: str = "auto",
        annotations: Any = None,
        progress: Watcher | None,
    ) -> "RunOptions":
        from kcm.pipeline.options import RunOptions

        half_life = self.half_life
        return RunOptions(
            half_life=None if half_life is None else check_positive("half_life", half_life),
            as_of=None if as_of is None else day_of(as_of),
            force_date=bool(force_date),
            repeated_ids=check_choice("repeated_ids", repeated_ids, ("auto", "replace", "keep")),
            index=bool(self.index),
            fields=self._fields,
            encoder=self.encoder,
            annotations=annotations,
            threads=self._threads,
            progress=Progress(progress),
        )

    def _adopt(self, result: "Result") -> Self:
        self.labels_ = result.neurons.astype(np.int64)
        self.summary_ = result.summary
        return self._with_state(result.state)

    @property
    def state_(self) -> State:
        """Everything that the fitted map holds, for kcm's own modules. Its form may change."""
        if not hasattr(self, "_state"):
            raise not_fitted(self)
        return self._state

    @property
    def _threads(self) -> int:
        return thread_count(self.n_jobs)

    def _threads_for(self, documents: Any) -> int:
        """Reading the container's quota would be a tenth of the time that one document takes."""
        return 1 if isinstance(documents, list) and len(documents) == 1 else self._threads

    # Edits

    def rename(self, topic: int, name: str | None) -> Self:
        """Give a topic or a subtopic a name of your own.

        Args:
            topic: Its id.
            name: Up to 200 characters, or None for the automatic name again.

        Returns:
            The model itself.
        """
        from kcm.topics import editing

        return self._revised(editing.rename(self.state_, topic, name))

    def merge(self, topics: Iterable[int]) -> int:
        """Make one topic of several, wherever they lie, or one story of several in a topic.

        Args:
            topics: Their ids. `current_topic` leads from each to the one that lives on.

        Returns:
            The id that lives on, which is the largest one's.
        """
        from kcm.topics import editing

        state, survivor = editing.merge(self.state_, _listed(topics), self._threads)
        self._revised(state)
        return survivor

    def split(self, topic: int, parts: int = 2) -> list[int]:
        """Divide a topic. One that was merged falls into the topics that it was made of.

        Args:
            topic: Its id, which stays with the part that is most like its first documents.
            parts: How many to make.

        Returns:
            The ids of the parts, its own first.
        """
        from kcm.topics import editing

        state, ids = editing.split(self.state_, topic, parts, self._threads)
        self._revised(state)
        return ids

    def drop_keywords(self, words: str | Iterable[str]) -> Self:
        """Take words out of the map's labels, names, annotations and matching, for good.

        Args:
            words: Words or phrases, in any spelling. The phrases that hold them go too.

        Returns:
            The model itself.
        """
        from kcm.pipeline.removal import drop_keywords

        return self._revised(drop_keywords(self.state_, _listed(words), self._threads))

    def add_words(self, words: WordSource) -> Self:
        """Add to the map's dictionary, for the documents that follow. It undoes a drop too.

        Args:
            words: As for `user_dict`.

        Returns:
            The model itself.
        """
        state = self.state_
        tokenizer = state.tokenizer.edited(added=listed_lines(words))
        if tokenizer is state.tokenizer:
            return self
        return self._revised(replace(state, tokenizer=tokenizer))

    # Documents

    def predict(self, documents: Any) -> np.ndarray:
        """Find each document's best neuron.

        Args:
            documents: As for `fit`.

        Returns:
            An array of neurons, numbered row * columns + column, with -1 for a document that holds
                no known term.
        """
        matcher = self.state_.matcher
        parts = self._each_chunk(
            documents, lambda chunk: matcher.answer(chunk).neurons, embedded=True
        )
        return np.concatenate([np.empty(0, np.int64), *parts])

    def fit_predict(self, documents: Any, y: Any = None) -> np.ndarray:
        """Build the map, and return `labels_`.

        Args:
            documents, y: As for `fit`.

        Returns:
            Each document's neuron.
        """
        return self.fit(documents).labels_

    def transform(self, documents: Any) -> np.ndarray:
        """Measure how near each document is to each topic.

        Args:
            documents: As for `fit`.

        Returns:
            An array with a row for each document and a column for each of `topics_`: the cosine
                with that topic's best neuron.
        """
        state = self.state_
        parts = self._each_chunk(
            documents, lambda chunk: search.topic_cosines(state, chunk.rows.binary())
        )
        return np.concatenate([np.empty((0, len(state.topics.ids)), np.float32), *parts])

    def fit_transform(self, documents: Any, y: Any = None) -> np.ndarray:
        """Build the map, and `transform` the same documents.

        Args:
            documents, y: As for `fit`.

        Returns:
            As `transform`.
        """
        documents = list(documents) if isinstance(documents, Iterator) else documents
        return self.fit(documents).transform(documents)

    def vectorize(self, documents: Any) -> Any:
        """Turn documents into binary word vectors.

        Args:
            documents: As for `fit`.

        Returns:
            A SciPy CSR array with a row for each document and a column for each of `vocabulary_`.
        """
        empty = Rows.empty(0, len(self.state_.vocabulary)).binary()
        return (
            Rows.stack([empty, *self._each_chunk(documents, lambda chunk: chunk.rows.binary())])
            .to_scipy()
            .sorted_indices()
        )

    def tokenize(self, text: str) -> list[str]:
        """Cut a text into words, as this model does. It need not be fitted.

        Args:
            text: Any text.

        Returns:
            The words as the text spells them, without stop words. A fitted model joins the pieces
            of the new Chinese words that it has learned.
        """
        if hasattr(self, "_state"):
            return self._state.vocabulary.words(self._state.tokenizer([("", text)]))
        return Tokenizer.of(self.segmenter, self.user_dict, self.stop_words).words(text)

    def _each_chunk(
        self, documents: Any, function: Callable[["Vectors"], Any], *, embedded: bool = False
    ) -> list[Any]:
        from kcm.text.batches import BatchTokenizer
        from kcm.text.embeddings import Embedder

        state = self.state_
        embedder = Embedder(self.encoder, state.embedding_dimensions) if embedded else None
        batches = BatchTokenizer(
            documents,
            state.tokenizer,
            self._threads_for(documents),
            embedder=embedder,
            remembered=Remembered(state.history.field_names),
        )
        chunks = batches.finished(lambda tokens: function(state.lexicon.vectors(tokens)))
        return [result for _, result in chunks]

    def annotate(
        self, documents: Any, *, n_keywords: int = 10, keep: Sequence[str] = ()
    ) -> Iterator[dict[str, Any]]:
        """Give each document its topic and keywords.

        Args:
            documents: As for `fit`.
            n_keywords: The most keywords of each kind.
            keep: Fields of the input to copy into the rows.

        Returns:
            An iterator with a dict for each input, in order: id, neuron, topic, score, keywords,
                related_keywords, the kept fields, topic_name, subtopic, topics (pairs of id and
                share), keyword_scores, outlier (whether it fits nothing) and, if its record could
                not be read, error.
        """
        from kcm.queries.annotating import annotations

        count = check_int("n_keywords", n_keywords, 0, 1000)
        return annotations(
            self.state_,
            documents,
            count,
            keep,
            encoder=self.encoder,
            threads=self._threads_for(documents),
        )

    def enrich(
        self, pages: "Corpus", folder: PathLike, *, progress: Watcher | None = None
    ) -> dict[str, int]:
        """Copy HTML pages, adding keywords and JSON-LD to their heads.

        Args:
            pages: The files, as `kcm.read` returns them.
            folder: Where the copies go, under the same relative paths.
            progress: As for `fit`.

        Returns:
            The counts of pages written and unreadable, and of other files skipped.
        """
        from kcm.report.enrich import enrich

        with Progress(progress).stage("enriching") as advance:
            return enrich(
                self.state_,
                pages,
                folder,
                encoder=self.encoder,
                threads=self._threads,
                advance=advance,
            )

    # Keywords

    def keywords(self, neuron: int) -> Keywords:
        """List a neuron's keywords.

        Args:
            neuron: Its number, as `predict` gives it. Neuron -1 has no keywords.

        Returns:
            Pairs of keyword and score, best first.
        """
        state = self.state_
        neuron = check_int("neuron", neuron, -1, state.grid.size - 1)
        return [] if neuron < 0 else spelled(state.neuron_keywords, neuron, state.vocabulary)

    def neurons(self, keyword: str) -> list[int]:
        """Find the neurons that a keyword labels.

        Args:
            keyword: A word or phrase, in any spelling.

        Returns:
            Their numbers, best first.
        """
        state = self.state_
        found = np.flatnonzero(state.neuron_keywords.indices == state.term(keyword))
        return state.neuron_keywords.owners[
            found[np.argsort(-state.neuron_keywords.data[found], kind="stable")]
        ].tolist()

    def related(self, keywords: str | Sequence[str], n: int = 10) -> Keywords:
        """Find keywords that lie on the same or nearby neurons as some others.

        Args:
            keywords: A word or several.
            n: The most to return.

        Returns:
            Pairs of keyword and score, best first. There are none for an unknown word.
        """
        words = [keywords] if isinstance(keywords, str) else list(keywords)
        return related(self.state_, words, check_int("n", n, 0))

    # Search

    def search(
        self,
        query: str,
        n: int | None = 10,
        exact: bool = False,
        topic: int | None = None,
        since: Any = None,
        until: Any = None,
        where: Mapping[str, Any] | None = None,
    ) -> Found:
        """Find indexed documents that hold a query's words, and then those that lie among them.

        Args:
            query: Keywords or free text.
            n: The most to return, or None for all.
            exact: Return only the documents that hold every word of the query, however rare.
            topic, since, until, where: As for `documents`.

        Returns:
            Pairs of id and score, best first.
        """
        mask = listing.selected(self.state_, topic=topic, since=since, until=until, where=where)
        return search.by_text(
            self.state_,
            query,
            _count(n),
            exact=exact,
            mask=mask,
            encoder=self.encoder,
            threads=self._threads,
        )

    def similar(self, document: Any, n: int | None = 10) -> Found:
        """Find the indexed documents that are most like one.

        Args:
            document: An indexed id, a `Document` or a text.
            n: The most to return, or None for all.

        Returns:
            Pairs of id and score, best first, without the document itself.
        """
        return search.by_example(
            self.state_, document, _count(n), encoder=self.encoder, threads=self._threads
        )

    def documents(
        self,
        topic: int | None = None,
        since: Any = None,
        until: Any = None,
        where: Mapping[str, Any] | None = None,
        *,
        changed_since: int | None = None,
    ) -> Iterator[dict[str, Any]]:
        """List the indexed documents, in the order in which they entered the map.

        Args:
            topic: Only those of this topic or subtopic.
            since, until: Only those whose own dates lie in this period, with both days included.
            where: Only those whose stored fields have these values, in any letter case. A list
                stands for any of its values, on either side.
            changed_since: Only those that were added, or whose row changed in any way, after the
                map had this `revision_`. With 0 that is all of them.

        Returns:
            An iterator of dicts: id, title (or else the opening words), url, date, topic, subtopic,
            score, topic_name and the stored fields.
        """
        mask = listing.selected(self.state_, topic=topic, since=since, until=until, where=where)
        if changed_since is not None:
            mask &= listing.changed(self.state_, changed_since)
        return listing.documents(self.state_, mask)

    def trends(
        self,
        by: str = "week",
        *,
        subtopics: bool = False,
        topic: int | None = None,
        since: Any = None,
        until: Any = None,
        where: Mapping[str, Any] | None = None,
    ) -> list[dict[str, Any]]:
        """Count each topic's documents by period, or by a stored field. Faded ones count too.

        Args:
            by: "day", "week", "month" or a stored field. A document without a date of its own
                counts on the day that it came.
            subtopics: Count by subtopic instead.
            topic: Only the rows of this topic or subtopic. Shares stay those of all documents.
            since, until, where: Only these documents, as for `documents`.

        Returns:
            A dict for each period or value, and topic with documents in it: period (its first day,
            or a month) or the field, topic, any subtopic, name, documents, share and, for a period,
            rising: whether the share is above that of the periods before, beyond chance.
        """
        from kcm.queries.trends import trends

        return trends(
            self.state_, by, subtopics=subtopics, topic=topic, since=since, until=until, where=where
        )

    def plot_trends(self, by: str = "week", *, n: int = 8, ax: Any = None, **options: Any) -> Any:
        """Draw `trends` with matplotlib: lines over periods, or bars for a field.

        Args:
            by, options: As for `trends`.
            n: How many topics to draw. Those that rose most come first, and then the largest.
            ax: The axes to draw on. By default, a new figure.

        Returns:
            The axes.
        """
        from kcm.report.charts import plot_trends

        return plot_trends(self.trends(by, **options), by, check_int("n", n, 1, 20), ax)

    def lookup(self, ids: str | Iterable[str]) -> list[dict[str, Any]]:
        """Describe indexed documents.

        Args:
            ids: An id or several. An unknown one raises `InputError`.

        Returns:
            A dict for each: what `documents` gives except the score, and its neuron and heaviest
            terms.
        """
        return listing.lookup(self.state_, _listed(ids))

    # The map

    @property
    def revision_(self) -> int:
        """A number that rises with every change to the map, through `start_from` too."""
        return self.state_.history.revision

    @property
    def topics_(self) -> list[Topic]:
        """The topics in order of id. They are copies, so changing one does not change the map."""
        return deepcopy(self.state_.described)

    @property
    def subtopics_(self) -> list["Subtopic"]:
        """The stories within the topics, and each topic's general subtopic, in order of id."""
        from kcm.queries.directory import describe_subtopics

        return describe_subtopics(self.state_)

    def current_topic(self, id: int) -> int | None:
        """Follow a topic's id to the one that stands for it today.

        Args:
            id: A topic's or a subtopic's id, from any earlier run of this map.

        Returns:
            The same id if it lives, its successor's if it has one, and otherwise None.
        """
        return self.state_.current_topic(check_int("id", id, -1))

    @property
    def directory_(self) -> list["Branch"]:
        """Sections, each with its topics as `children`, and those with their subtopics."""
        from kcm.queries.directory import directory

        return directory(self.state_, self._threads)

    @property
    def shape_(self) -> tuple[int, int]:
        """The rows and columns of the grid."""
        return self.state_.grid.shape

    @property
    def hits_(self) -> np.ndarray:
        """Documents on each neuron, faded by any half-life."""
        return self.state_.hits.copy()

    @property
    def neuron_topics_(self) -> np.ndarray:
        """The topic id of each neuron, as a read-only array."""
        return _read_only(self.state_.topics.of_neurons)

    @property
    def vocabulary_(self) -> list[str]:
        """The map's words and phrases, each in its commonest spelling."""
        return self.state_.vocabulary.spellings.get()

    @property
    def u_matrix_(self) -> np.ndarray:
        """Each neuron's mean distance to those beside it, in the grid's shape."""
        from kcm.som.quality import u_matrix

        return u_matrix(self.state_.codebook, self._threads)

    def topographic_error(self, documents: Any) -> float:
        """Measure how well the map keeps similar documents side by side.

        Args:
            documents: As for `fit`.

        Returns:
            The share of documents whose two best neurons do not touch, even at a corner.
        """
        from kcm.som.quality import topographic_error

        state = self.state_
        parts = self._each_chunk(
            documents,
            lambda chunk: as_part(chunk, state.term_vectors),
            embedded=True,
        )
        if not parts:
            return 0.0
        whole = Part.stack(parts)
        return topographic_error(state.codebook, whole.rows, self._threads, whole.dense)

    def to_html(self, title: str = "Keyword cluster map") -> str:
        """Draw the map as a page to explore.

        Args:
            title: The page's title.

        Returns:
            One HTML document that needs no other file and no network.
        """
        from kcm.report.page import render

        return render(self._published, title, self._threads)

    def plot(self, ax: Any = None) -> Any:
        """Draw the topics with matplotlib.

        Args:
            ax: The axes to draw on. By default, a new figure.

        Returns:
            The axes.
        """
        from kcm.report.plots import plot_map

        return plot_map(self.state_, ax)

    def _repr_html_(self) -> str | None:
        from kcm.report.page import framed

        return framed(self.to_html()) if hasattr(self, "_state") else None

    # Storage and scikit-learn

    def _contents(self) -> tuple[dict[str, Any], Arrays]:
        return map_file.contents(self._published)

    @property
    def _published(self) -> State:
        """The state with only what `index` and `fields` allow to leave this process."""
        state = self.state_
        if not self.index or state.documents.index is None:
            return state.without_index(self._threads)
        index = state.index.with_fields(self._fields)
        archive = state.archive.with_fields(self._fields)
        narrowed = replace(state, documents=replace(state.documents, index=index), archive=archive)
        is_same = list(index.fields) == list(state.index.fields)
        return narrowed if is_same else next_revision(state, narrowed)

    def _restore(self, file: Container, *, segmenter: Any) -> None:
        self._state = state = map_file.read(file, segmenter=segmenter)
        self.set_params(**state.tokenizer.settings.as_params())

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "_state")

    def __sklearn_tags__(self) -> Any:
        from sklearn.utils import TransformerTags

        tags = super().__sklearn_tags__()
        tags.input_tags.two_d_array, tags.input_tags.string = False, True
        tags.transformer_tags = TransformerTags([])
        return tags
