"""`kcm.PatternClassifier`: the network as a scikit-learn classifier."""

from collections.abc import Iterable, Mapping
from typing import Any, Self

import numpy as np

from kcm.base.checks import check_choice, check_int, check_positive, seed_from
from kcm.base.estimator import (
    all_named,
    checked_matrix,
    column_labels,
    not_fitted,
    value_range,
)
from kcm.base.machine import thread_count
from kcm.classifier import labels, relevance
from kcm.classifier.network import Network, padded_width
from kcm.classifier.scaling import Scaling
from kcm.classifier.training import OPTIMIZERS, Task, Trainer, scorer, split
from kcm.errors import InputError
from kcm.kernels.rows import Rows
from kcm.parallel.threads import ordered_map
from kcm.storage.container import Arrays, Container, expect
from kcm.storage.saving import Saved

TABLE_SIZES, SPARSE_SIZES = (8, 16, 32, 64, 128), (16, 32)
MOST_CLASSES = 2000
_LARGEST_VALUE = 1e28


class PatternClassifier(Saved):
    """One hidden layer and one output a class, all tanh, trained towards +1 and -1.

    Args:
        n_hidden: Hidden neurons: a number, some sizes to choose from, or "auto".
        select_on: Whether "validation" or, as in the paper, "training" data chooses the size.
        optimizer: "adam", or "momentum" for gradient descent with momentum and an adaptive rate.
        max_epochs: The most passes before early stopping ends them.
        validation_fraction: The share of rows held out to stop early and to choose the size.
        class_weight: "balanced", or a weight for each class.
        merge: Classes to treat as one, such as {"SI": ["LSI", "NLSI"]}.
        random_state: The seed.
        n_jobs: Threads. Sizes train side by side.

    Attributes:
        classes_, n_hidden_, n_iter_: The classes, the chosen size and its epochs.
        sweep_: For each size, its accuracy and error on training and validation data.
        validation_: What `evaluate` gave on the held-out rows, before they were trained on.
    """

    _KIND = "pattern classifier"
    _estimator_type = "classifier"  # for scikit-learn before 1.6
    _several: labels.Several | None

    def __init__(
        self,
        n_hidden: int | str | Iterable[int] = "auto",
        *,
        select_on: str = "validation",
        optimizer: str = "adam",
        max_epochs: int = 2000,
        validation_fraction: float = 0.15,
        class_weight: str | Mapping[Any, float] | None = None,
        merge: Mapping[Any, Any] | None = None,
        random_state: Any = None,
        n_jobs: int | None = None,
    ) -> None:
        self.n_hidden = n_hidden
        self.select_on = select_on
        self.optimizer = optimizer
        self.max_epochs = max_epochs
        self.validation_fraction = validation_fraction
        self.class_weight = class_weight
        self.merge = merge
        self.random_state = random_state
        self.n_jobs = n_jobs

    def _sizes(self, sparse: bool) -> list[int]:
        if isinstance(self.n_hidden, str):
            check_choice("n_hidden", self.n_hidden, ("auto",))
            return list(SPARSE_SIZES if sparse else TABLE_SIZES)
        sizes = list(self.n_hidden) if isinstance(self.n_hidden, Iterable) else [self.n_hidden]
        return sorted({check_int("n_hidden", size, 1, 10_000) for size in sizes or [0]})

    def fit(self, X: Any, y: Any) -> Self:
        """Train the network, choosing its size if several are given.

        Args:
            X: A NumPy array, a data frame or a SciPy sparse matrix, with a row for each sample.
            y: Each row's class, as strings or whole numbers. For several classes a row, a list of
                them for each, or a matrix of 0 and 1 with a column for each class.

        Returns:
            The model itself.
        """
        check_choice("select_on", self.select_on, ("validation", "training"))
        optimizer = check_choice("optimizer", self.optimizer, OPTIMIZERS)
        seed = seed_from(self.random_state)
        share = check_positive("validation_fraction", self.validation_fraction, 0.9)
        max_epochs = check_int("max_epochs", self.max_epochs)
        names = column_labels(X)
        X = checked_matrix(X, self, fitting=True)
        value_range(X, _LARGEST_VALUE)
        labels.check_merge(self.merge, y)
        classes, truth, several = labels.targets(y, X.shape[0], self.merge)
        numbers = labels.rarest(truth)
        if not 2 <= len(classes) <= MOST_CLASSES:
            raise InputError(
                f"y has {len(classes)} class(es), and a classifier needs from 2 to {MOST_CLASSES}"
            )

        parts = split(numbers, share, np.random.default_rng(seed))
        scaling = Scaling.of(X, numbers, parts[0])
        weights = labels.row_weights(numbers, classes, self.class_weight)
        task = Task(scaling(X), truth, weights, *parts, scaling.sparse, several is not None)
        on_training = scorer(task, task.training)
        sweep, best = [], None
        sizes = self._sizes(scaling.sparse)

        def train(size: int) -> Trainer:
            trainer = Trainer(task, size, optimizer, max_epochs, seed)
            return trainer.settle() if len(sizes) > 1 else trainer

        for trainer in ordered_map(train, sizes, self._threads if len(sizes) > 1 else 1):
            trained = on_training(trainer.network)
            held = trainer.validation
            sweep.append(
                {
                    "n_hidden": trainer.network.neurons,
                    "epochs": trainer.epochs,
                    "training_accuracy": trained.accuracy,
                    "training_error": trained.error,
                    "validation_accuracy": held.accuracy,
                    "validation_error": held.error,
                }
            )
            # On a few held-out rows, the error is a steadier guide than the accuracy.
            rank = (
                (held.error,)
                if self.select_on == "validation"
                else (-trained.accuracy, trained.error)
            )
            best = (rank, trainer) if best is None or rank < best[0] else best
        assert best
        chosen, held_out = best[1], len(task.training) < len(numbers)
        outputs = np.tanh(chosen.network.sums(task.rows.take(task.validation)))
        held_truth = truth.take(task.validation)
        self._several = several
        self.validation_ = {"held_out": held_out} | (
            labels.report_of_several(
                held_truth, outputs, classes, at_least_one=several.at_least_one
            )
            if several
            else labels.report(classes[held_truth.indices], outputs, classes)
        )
        self.sweep_, self.n_iter_ = sweep, chosen.epochs
        self._adopt(chosen.finish(), scaling, classes, names)
        self._remember_params()
        return self

    def _adopt(
        self, network: Network, scaling: Scaling, classes: np.ndarray, names: list[Any] | None
    ) -> None:
        self._network, self._scaling, self.classes_ = network, scaling, classes
        self.n_features_in_, self.n_hidden_ = network.inputs, network.neurons
        vars(self).pop("feature_names_in_", None)
        if all_named(names):
            self.feature_names_in_ = np.array(names, object)
        self._columns = names

    @property
    def _threads(self) -> int:
        return thread_count(self.n_jobs)

    def _matrix(self, X: Any) -> Any:
        """The checked input. A frame's columns are matched by name."""
        if not hasattr(self, "_network"):
            raise not_fitted(self)
        X = checked_matrix(X, self, fitting=False)
        value_range(X, _LARGEST_VALUE)
        return X

    def _rows(self, X: Any) -> Rows:
        matrix = self._matrix(X)
        return self._scaling(matrix)

    def _sums(self, X: Any) -> np.ndarray:
        rows = self._rows(X)
        return self._network.sums(rows, self._threads)

    def outputs(self, X: Any) -> np.ndarray:
        """Compute the output neurons.

        Args:
            X: Rows with the columns that `fit` had. A data frame's are matched by name.

        Returns:
            An array of rows by `classes_`, from -1 to 1.
        """
        return np.tanh(self._sums(X))

    def predict(self, X: Any) -> np.ndarray:
        """Classify rows.

        Args:
            X: Rows with the columns that `fit` had. A data frame's are matched by name.

        Returns:
            An array of each row's class: the one with the largest output. After training on
            several classes a row, those with positive outputs, in the form that `y` had.
        """
        return self._classes_for(self._sums(X))

    def _classes_for(self, outputs: np.ndarray) -> np.ndarray:
        if self._several is None:
            return self.classes_[outputs.argmax(axis=1)]
        said = labels.chosen(outputs, at_least_one=self._several.at_least_one)
        if self._several.as_matrix:
            return said.astype(np.int64)
        ranks = np.argsort(-outputs, axis=1, kind="stable")
        return np.fromiter(
            (
                self.classes_[row[: own.sum()]].tolist()
                for row, own in zip(ranks, said, strict=True)
            ),
            object,
        )

    def _label_rows(self, y: Any, count: int) -> tuple[np.ndarray, Rows]:
        return labels.label_rows(labels.as_lists(y), count, self.merge, self.classes_.tolist())

    def _report(self, outputs: np.ndarray, y: Any) -> dict[str, Any]:
        if self._several is None:
            return labels.report(
                labels.checked_labels(y, len(outputs), self.merge), outputs, self.classes_
            )
        classes, truth = self._label_rows(y, len(outputs))
        return labels.report_of_several(
            truth, outputs, classes, at_least_one=self._several.at_least_one
        )

    def verdicts(self, X: Any) -> np.ndarray:
        """Tell clear cases from doubtful ones.

        Args:
            X: Rows with the columns that `fit` had. A data frame's are matched by name.

        Returns:
            For each row, whether "none", "one" or "several" of its outputs are positive.
        """
        return labels.verdicts(self.outputs(X))

    def predict_proba(self, X: Any) -> np.ndarray:
        """Rescale the outputs to shares. They are not calibrated probabilities.

        Args:
            X: Rows with the columns that `fit` had. A data frame's are matched by name.

        Returns:
            An array of rows by `classes_`, in which each row sums to 1, unless a row may
            have several classes.
        """
        shares = 1 / (1 + np.exp(-2 * np.clip(self._sums(X), -300, 300)))
        return shares if self._several else shares / shares.sum(axis=1, keepdims=True)

    def evaluate(self, X: Any, y: Any) -> dict[str, Any]:
        """Compare the predictions with the true classes.

        Args:
            X: Rows with the columns that `fit` had. A data frame's are matched by name.
            y: Each row's class.

        Returns:
            A dict of accuracy, classes, confusion (a row for each true class), recall and precision
                by class, and how many rows had none_positive or several_positive outputs. With
                several classes a row, micro_f1, macro_f1 and support stand for the confusion.
        """
        return self._report(self.outputs(X), y)

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """Measure the accuracy.

        Args:
            X: Rows with the columns that `fit` had. A data frame's are matched by name.
            y: Each row's class.
            sample_weight: What each row counts for. By default, all the same.

        Returns:
            The share of rows that are classified rightly.
        """
        sums = self._sums(X)
        if self._several is None:
            right = self._classes_for(sums) == labels.checked_labels(y, len(sums), self.merge)
        else:
            actual, said = labels.actual_and_said(
                self._label_rows(y, len(sums))[1], sums, at_least_one=self._several.at_least_one
            )
            right = (actual == said).all(axis=1)
        return float(np.average(right, weights=sample_weight))

    def relevance(self, X: Any) -> np.ndarray:
        """Measure how much each feature decides the outputs.

        Args:
            X: Rows with the columns that `fit` had. A data frame's are matched by name.

        Returns:
            For each feature, the mean squared change in the outputs when it is replaced by its
                mean. For a network trained on sparse data, the mean square of `signed_relevance`.
        """
        matrix = self._matrix(X)
        if self._scaling.sparse:
            return (self.signed_relevance(matrix) ** 2).mean(axis=1)
        means = self._scaling(np.asarray(matrix.mean(axis=0)).reshape(1, -1))
        return relevance.by_replacement(self._network, self._scaling(matrix), means, self._threads)

    def signed_relevance(self, X: Any) -> np.ndarray:
        """Estimate, to first order, which class each feature speaks for.

        Args:
            X: Rows with the columns that `fit` had. A data frame's are matched by name.

        Returns:
            An array of features by `classes_`, positive where the feature speaks for the class.
        """
        rows = self._rows(X)
        return relevance.first_order(self._network, rows, self._threads)

    def eliminate(self, X: Any, y: Any) -> list[dict[str, Any]]:
        """Retrain on fewer and fewer of the most relevant features.

        Args:
            X: Rows with the columns that `fit` had. A data frame's are matched by name.
            y: Each row's class.

        Returns:
            A dict for each set, largest first: its features, and its scores as in `sweep_`.
        """
        matrix = self._matrix(X)
        ranking = np.argsort(-self.relevance(matrix), kind="stable")
        count = matrix.shape[1]
        names = getattr(self, "feature_names_in_", np.arange(count))
        # One at a time, but by halves while there are many.
        halves = [count >> step for step in range(count.bit_length()) if count >> step > 32]

        def retrained(kept: int) -> dict[str, Any]:
            smaller = PatternClassifier(**self.get_params()).set_params(
                n_hidden=self.n_hidden_, n_jobs=1
            )
            return {
                "features": names[ranking[:kept]].tolist(),
                **smaller.fit(matrix[:, np.sort(ranking[:kept])], y).sweep_[0],
            }

        return list(ordered_map(retrained, [*halves, *range(min(count, 32), 0, -1)], self._threads))

    def plot_sweep(self, ax: Any = None) -> Any:
        """Draw the paper's graph of hidden neurons against accuracy and error.

        Args:
            ax: The matplotlib axes to draw on. By default, a new figure.

        Returns:
            The axes.
        """
        from kcm.report.plots import plot_sweep

        if not hasattr(self, "_network"):
            raise not_fitted(self)
        return plot_sweep(self.sweep_, self.n_hidden_, ax)

    def _contents(self) -> tuple[dict[str, Any], Arrays]:
        if not hasattr(self, "_network"):
            raise not_fitted(self)
        meta = {
            "classes": self.classes_.tolist(),
            "names": list(getattr(self, "feature_names_in_", ())) or self._columns,
            "hidden": self.n_hidden_,
            "several": self._several and list(self._several),
            "results": [self.n_iter_, self.sweep_, self.validation_],
        }
        return meta, {
            "network": self._network.weights,
            "scaling.centres": self._scaling.centres,
            "scaling.spreads": self._scaling.spreads,
            "scaling.means": self._scaling.means,
            "scaling.deviations": self._scaling.deviations,
            "scaling.emphasis": self._scaling.emphasis,
        }

    def _restore(self, file: Container, *, segmenter: Any) -> None:
        classes = np.array(file.meta["classes"])
        neurons = check_int("hidden", file.meta["hidden"])
        names = file.meta["names"]
        spreads = file.array("scaling.spreads", np.float64, within=(1e-100, 1e100))
        centres = file.array("scaling.centres", np.float64)
        expect(
            classes.ndim == 1 and len(classes) > 1 and len(spreads), "it has no classes or inputs"
        )
        expect(
            len(centres) in (0, len(spreads)) and len(names or spreads) == len(spreads),
            "its inputs disagree",
        )
        means = file.array("scaling.means", np.float64, len(centres))
        deviations = file.array("scaling.deviations", np.float64, len(centres), within=(1e-9, 1e9))
        emphasis = file.array(
            "scaling.emphasis", np.float64, len(spreads) - len(centres), within=(1e-3, 1e3)
        )
        weights = file.array(
            "network", np.float32, len(spreads) + 1 + len(classes), padded_width(neurons)
        )
        self.n_iter_, self.sweep_, self.validation_ = file.meta["results"]
        several = file.meta.get("several")  # format 1 has none
        self._several = labels.Several(*map(bool, several)) if several else None
        self._adopt(
            Network(weights, len(spreads), neurons),
            Scaling(
                centres=centres,
                spreads=spreads,
                means=means,
                deviations=deviations,
                emphasis=emphasis,
            ),
            classes,
            names,
        )

    def __sklearn_tags__(self) -> Any:
        from sklearn.utils import ClassifierTags

        tags = super().__sklearn_tags__()
        tags.estimator_type = "classifier"
        tags.classifier_tags = ClassifierTags()
        tags.target_tags.required = tags.input_tags.sparse = True
        return tags
