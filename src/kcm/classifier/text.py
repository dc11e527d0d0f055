"""`kcm.TextClassifier`: the network on documents, with a text stage of its own."""

import operator
from collections.abc import Iterable, Iterator, Mapping
from itertools import compress
from typing import Any, ClassVar, Self

import numpy as np

from kcm.base.estimator import not_fitted
from kcm.base.machine import thread_count
from kcm.classifier import labels
from kcm.classifier.estimator import PatternClassifier
from kcm.corpus.document import Document
from kcm.corpus.reader import Corpus
from kcm.documents.query import tf_idf
from kcm.errors import InputError
from kcm.kernels.linalg import top_per_row
from kcm.kernels.rows import Rows
from kcm.labels.neurons import keyword_priors
from kcm.parallel.chunks import Spool
from kcm.storage.container import Arrays, Container, expect, rows_arrays
from kcm.storage.saving import Saved
from kcm.text import stored
from kcm.text.batches import BatchTokenizer
from kcm.text.dictionary import WordSource
from kcm.text.learning import Candidates, VocabularyLimits
from kcm.text.tokenizer import Tokenizer
from kcm.text.tokens import Tokens, TrainingTokens
from kcm.text.vectors import Lexicon, learn
from kcm.text.vocabulary import Vocabulary

_NETWORK_PARAMS = (
    "n_hidden",
    "select_on",
    "optimizer",
    "class_weight",
    "merge",
    "random_state",
    "n_jobs",
)
_KEYWORDS_KEPT = 100


def _tf_idf(counts: Rows, lexicon: Lexicon) -> Rows:
    return tf_idf(counts, 1 + lexicon.vocabulary.idf)


def _deciding(relevance: np.ndarray, vocabulary: Vocabulary, usual: Tokenizer) -> Rows:
    """Each class's most relevant terms, except those that hold a stop word."""
    best = top_per_row(
        Rows.from_dense(relevance.T * keyword_priors(vocabulary)), 4 * _KEYWORDS_KEPT
    )
    tokens = usual([("", word) for word in vocabulary.spellings.get(best.indices)])
    whole = tokens.lengths >= np.maximum(vocabulary.terms.sizes[best.indices], 1)
    return top_per_row(best.where(whole), _KEYWORDS_KEPT)


def _of_readable(y: Any, readable: np.ndarray) -> Any:
    if labels.is_indicator(y) and y.shape[0] == len(readable):
        return y[readable]
    if (lists := labels.label_lists(y)) is not None and len(lists) == len(readable):
        return list(compress(lists, readable))
    return labels.checked_labels(y, len(readable), None)[readable]


class TextClassifier(Saved):
    """Learns a user's own categories of documents, and which keywords decide them.

    It keeps its own tokenizer settings and vocabulary, so no map can change it.

    Args:
        n_hidden, select_on, optimizer, class_weight, merge, random_state, n_jobs: As for
            `PatternClassifier`.
        min_df, max_terms, phrases, user_dict, stop_words, segmenter: As for `KeywordClusterMap`.

    Attributes:
        classes_: The classes, in the order of the outputs.
        network_: The fitted `PatternClassifier`, with `sweep_` and `validation_`.
    """

    _KIND = "text classifier"
    _estimator_type = "classifier"  # for scikit-learn before 1.6
    _UPGRADES: ClassVar = {1: stored.upgrade_from_1}

    def __init__(
        self,
        n_hidden: int | str | Iterable[int] = 31,
        *,
        select_on: str = "validation",
        optimizer: str = "adam",
        class_weight: str | Mapping[Any, float] | None = None,
        merge: Mapping[Any, Any] | None = None,
        min_df: int | None = None,
        max_terms: int = 200_000,
        phrases: bool = True,
        user_dict: WordSource = None,
        stop_words: WordSource = None,
        segmenter: Any = "rjieba",
        random_state: Any = None,
        n_jobs: int | None = None,
    ) -> None:
        self.n_hidden = n_hidden
        self.select_on = select_on
        self.optimizer = optimizer
        self.class_weight = class_weight
        self.merge = merge
        self.min_df = min_df
        self.max_terms = max_terms
        self.phrases = phrases
        self.user_dict = user_dict
        self.stop_words = stop_words
        self.segmenter = segmenter
        self.random_state = random_state
        self.n_jobs = n_jobs

    def _blank_network(self) -> PatternClassifier:
        return PatternClassifier(**{name: getattr(self, name) for name in _NETWORK_PARAMS})

    def fit(self, documents: Any, y: Any) -> Self:
        """Learn a vocabulary and train the network.

        Args:
            documents: Any iterable of strings, `Document`s, dicts or token lists; a pandas, Polars
                or Arrow column or table; or what `kcm.read` returns.
            y: A class or a list of classes for each document, or a function that gives a
                `Document`'s.

        Returns:
            The model itself.
        """
        tokenizer = Tokenizer.of(self.segmenter, self.user_dict, self.stop_words)
        threads = thread_count(self.n_jobs)
        # Function words and boilerplate name no subject, but they do tell categories apart.
        usual = tokenizer
        tokenizer = Tokenizer(tokenizer.settings._replace(packaged_stop_words=()))
        limits = VocabularyLimits.checked(
            min_df=self.min_df, max_df=1.0, max_terms=self.max_terms, phrases=self.phrases
        )
        masks: list[np.ndarray] = []
        found: Any = []

        def chunks() -> Iterator[TrainingTokens]:
            for batch in BatchTokenizer(documents, tokenizer, threads):
                masks.append(np.array([error is None for error in batch.documents.error]))
                found.extend(
                    y(document)
                    for document in batch.documents
                    if callable(y) and not document.error
                )
                yield TrainingTokens(batch.tokens, masks[-1])

        corpus = Spool(chunks(), threads)
        if not masks:
            raise InputError("the input holds no documents")
        readable = np.concatenate(masks)
        if not callable(y):
            # Iterating a corpus skips what is unreadable, so labels drawn from it lack those.
            skipped = (
                isinstance(documents, Corpus)
                and (y.shape[0] if hasattr(y, "shape") else len(y)) == readable.sum()
            )
            found = y if skipped or readable.all() else _of_readable(y, readable)
        else:
            found = labels.respelled(found)  # these were typed into files
        lexicon, vectors, *_ = learn(
            Lexicon.blank(), corpus, int(readable.sum()), limits, boilerplate=False
        )
        counts = Rows.stack(vectors.reduce(lambda chunk: [chunk.rows], operator.add)).take(readable)
        matrix = _tf_idf(counts, lexicon).to_scipy()
        network = self._blank_network().fit(matrix, found)

        deciding = _deciding(network.signed_relevance(matrix), lexicon.vocabulary, usual)
        self._adopt(tokenizer, lexicon._replace(candidates=Candidates()), network, deciding)
        self._remember_params()
        return self

    def _adopt(
        self, tokenizer: Tokenizer, lexicon: Lexicon, network: PatternClassifier, deciding: Rows
    ) -> None:
        self._tokenizer, self._lexicon, self._deciding = tokenizer, lexicon, deciding
        self.network_, self.classes_ = network, network.classes_

    def _check_fitted(self) -> None:
        if not hasattr(self, "network_"):
            raise not_fitted(self)

    def stream(self, documents: Any) -> Iterator[tuple[list[Document], np.ndarray]]:
        """Compute the outputs for more documents than fit in memory.

        Args:
            documents: As for `fit`.

        Returns:
            An iterator, in order, over lists of documents, each with their `outputs`.
        """
        self._check_fitted()

        def outputs(tokens: Tokens) -> np.ndarray:
            return self.network_.outputs(
                _tf_idf(self._lexicon.vectors(tokens).rows, self._lexicon).to_scipy()
            )

        batches = BatchTokenizer(documents, self._tokenizer, thread_count(self.n_jobs))
        return ((list(batch.documents), result) for batch, result in batches.finished(outputs))

    def outputs(self, documents: Any) -> np.ndarray:
        """Compute the output neurons.

        Args:
            documents: As for `fit`.

        Returns:
            An array of documents by `classes_`, from -1 to 1.
        """
        parts = [outputs for _, outputs in self.stream(documents)]
        return np.concatenate([np.empty((0, len(self.classes_))), *parts])

    def predict(self, documents: Any) -> np.ndarray:
        """Classify documents.

        Args:
            documents: As for `fit`.

        Returns:
            An array of each one's class, or of its classes, as from `PatternClassifier.predict`.
        """
        outputs = self.outputs(documents)
        return self.network_._classes_for(outputs)

    def verdicts(self, documents: Any) -> np.ndarray:
        """Tell clear cases from doubtful ones.

        Args:
            documents: As for `fit`.

        Returns:
            For each document, whether "none", "one" or "several" of its outputs are positive.
        """
        return labels.verdicts(self.outputs(documents))

    def evaluate(self, documents: Any, y: Any) -> dict[str, Any]:
        """Compare the predictions with the true classes.

        Args:
            documents: As for `fit`.
            y: Each document's class.

        Returns:
            As `PatternClassifier.evaluate`.
        """
        outputs = self.outputs(documents)
        return self.network_._report(outputs, y)

    def score(self, documents: Any, y: Any) -> float:
        """Measure the accuracy.

        Args:
            documents: As for `fit`.
            y: Each document's class.

        Returns:
            The share of documents that are classified rightly.
        """
        return self.evaluate(documents, y)["accuracy"]

    def keywords(self, n: int = 10) -> dict[Any, list[tuple[str, float]]]:
        """List the keywords that spoke most for each class in training.

        Args:
            n: The most for each class, up to 100.

        Returns:
            A dict from each class to pairs of keyword and relevance, best first.
        """
        self._check_fitted()
        rows = (self._deciding.row(number) for number in range(len(self.classes_)))
        return {
            name: list(
                zip(
                    self._lexicon.vocabulary.spellings.get(terms[:n]),
                    scores[:n].tolist(),
                    strict=True,
                )
            )
            for name, (terms, scores) in zip(self.classes_.tolist(), rows, strict=True)
        }

    def _contents(self) -> tuple[dict[str, Any], Arrays]:
        self._check_fitted()
        meta, arrays = self.network_._contents()
        text_meta, text_arrays = stored.contents(self._tokenizer, self._lexicon)
        arrays |= text_arrays | rows_arrays("deciding", self._deciding)
        return meta | {"text": text_meta}, arrays

    def _restore(self, file: Container, *, segmenter: Any) -> None:
        tokenizer, lexicon = stored.restore(file, file.meta["text"], segmenter)
        network = self._blank_network()
        network._restore(file, segmenter=None)
        expect(
            network.n_features_in_ == len(lexicon.vocabulary), "its network and its terms disagree"
        )
        self._adopt(
            tokenizer,
            lexicon,
            network,
            file.rows("deciding", len(network.classes_), len(lexicon.vocabulary)),
        )
        self.set_params(**tokenizer.settings.as_params())

    def __sklearn_tags__(self) -> Any:
        tags = self._blank_network().__sklearn_tags__()
        tags.input_tags.two_d_array = tags.input_tags.sparse = False
        tags.input_tags.string = True
        return tags
