"""`kcm.TextClassifier`: the network on documents, with a text stage of its own."""

import operator
from collections.abc import Iterable, Iterator, Mapping
from typing import IO, Any, Self

import numpy as np

from kcm import storage
from kcm.chunks import Spool
from kcm.classifier import labels
from kcm.classifier.estimator import PatternClassifier
from kcm.corpus.document import Document
from kcm.corpus.reader import Corpus
from kcm.errors import InputError
from kcm.estimator import not_fitted
from kcm.intake import Intake
from kcm.linalg import top_per_row
from kcm.machine import thread_count
from kcm.mining.index import tf_idf
from kcm.mining.labels import boosts
from kcm.rows import Rows
from kcm.saving import Saved
from kcm.storage import Container, expect
from kcm.text import stored
from kcm.text.dictionary import WordSource
from kcm.text.learning import Candidates, Limits
from kcm.text.repeats import Counted
from kcm.text.tokenizer import Tokenizer
from kcm.text.tokens import Tokens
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
    """Each class's most relevant terms, but for those with a stop word in them."""
    best = top_per_row(Rows.from_dense(relevance.T * boosts(vocabulary)), 4 * _KEYWORDS_KEPT)
    tokens = usual([("", word) for word in vocabulary.spellings.get(best.indices)])
    whole = tokens.lengths >= np.maximum(vocabulary.terms.sizes[best.indices], 1)
    return top_per_row(best.where(whole), _KEYWORDS_KEPT)


class TextClassifier(Saved):
    """Learns a user's own categories of documents, and which keywords decide them.

    It keeps its own tokenizer settings and vocabulary, so no map can change it. The arguments
    are those of `PatternClassifier` and, for the text, of `KeywordClusterMap`.

    Attributes:
        network_: The fitted `PatternClassifier`, with `sweep_` and `validation_`.
    """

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
        """`y` is a label for each document, or a function that gives a `Document`'s label."""
        tokenizer = Tokenizer.of(self.segmenter, self.user_dict, self.stop_words)
        threads = thread_count(self.n_jobs)
        # Function words and standing notices name no subject, but they do tell categories apart.
        usual, tokenizer = tokenizer, Tokenizer(tokenizer.settings._replace(packaged_stop_words=()))
        limits = Limits.checked(self.min_df, 1.0, self.max_terms, self.phrases)
        masks: list[np.ndarray] = []
        found: Any = []

        def chunks() -> Iterator[Counted]:
            for batch in Intake(documents, tokenizer, threads):
                masks.append(np.array([document.error is None for document in batch.documents]))
                found.extend(
                    y(document)
                    for document in batch.documents
                    if callable(y) and not document.error
                )
                yield Counted(batch.tokens, masks[-1])

        corpus = Spool(chunks(), threads)
        if not masks:
            raise InputError("the input holds no documents")
        readable = np.concatenate(masks)
        if not callable(y):
            # Iterating a corpus skips what is unreadable, so labels drawn from it lack those.
            skipped = isinstance(documents, Corpus) and len(y) == readable.sum()
            found = y if skipped else labels.checked_labels(y, len(readable), None)[readable]
        elif all(isinstance(label, str) for label in found):
            found = labels.one_spelling(found)  # these were typed into files
        lexicon, vectors, _ = learn(
            Lexicon.blank(), corpus, int(readable.sum()), limits, notices=False
        )
        counts = Rows.stack(vectors.reduce(lambda chunk: [chunk.rows], operator.add)).take(readable)
        matrix = _tf_idf(counts, lexicon).to_scipy()
        network = self._blank_network().fit(matrix, found)

        deciding = _deciding(network.signed_relevance(matrix), lexicon.vocabulary, usual)
        self._adopt(tokenizer, lexicon._replace(candidates=Candidates()), network, deciding)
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
        """Batches of documents with their outputs, lazily and in order."""
        self._check_fitted()

        def outputs(tokens: Tokens) -> np.ndarray:
            return self.network_.outputs(
                _tf_idf(self._lexicon.vectors(tokens).rows, self._lexicon).to_scipy()
            )

        intake = Intake(documents, self._tokenizer, thread_count(self.n_jobs))
        return ((batch.documents, result) for batch, result in intake.finished(outputs))

    def outputs(self, documents: Any) -> np.ndarray:
        """Each class's output neuron, from -1 to 1."""
        parts = [outputs for _, outputs in self.stream(documents)]
        return np.concatenate([np.empty((0, len(self.classes_))), *parts])

    def predict(self, documents: Any) -> np.ndarray:
        winners = self.outputs(documents).argmax(axis=1)
        return self.classes_[winners]

    def verdicts(self, documents: Any) -> np.ndarray:
        """For each document, whether "none", "one" or "several" of the outputs are positive."""
        return labels.verdicts(self.outputs(documents))

    def evaluate(self, documents: Any, y: Any) -> dict[str, Any]:
        """As `PatternClassifier.evaluate`."""
        outputs = self.outputs(documents)
        return labels.report(
            labels.checked_labels(y, len(outputs), self.merge), outputs, self.classes_
        )

    def score(self, documents: Any, y: Any) -> float:
        return self.evaluate(documents, y)["accuracy"]

    def keywords(self, n: int = 10) -> dict[Any, list[tuple[str, float]]]:
        """For each class, up to 100 keywords that spoke most for it in training."""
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

    def _write(self, stream: IO[bytes], params: dict[str, Any]) -> int:
        self._check_fitted()
        meta, arrays = self.network_._parts()
        text_meta, text_arrays = stored.parts(self._tokenizer, self._lexicon)
        arrays |= text_arrays | {"deciding": self._deciding}
        return storage.write(
            stream, "text classifier", meta | {"params": params, "text": text_meta}, arrays
        )

    def _read(self, file: Container, segmenter: Any) -> None:
        tokenizer, lexicon = stored.restore(file, file.meta["text"], segmenter)
        network = self._blank_network()
        network._read(file, None)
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
