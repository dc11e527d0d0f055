"""Error backpropagation with early stopping."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from kcm.classifier.network import Network
from kcm.kernels import core
from kcm.kernels.rows import Rows

OPTIMIZERS = ("adam", "momentum")
# Weight updates in one kernel call, which Ctrl-C has to wait for.
_GRAIN = 3e8


class Hyperparameters(NamedTuple):
    """The settings of Adam and of early stopping."""

    batch: int  # rows a step: more are steadier, but make fewer steps
    rate: float  # higher learns sooner, and settles less well
    decay: float  # weight decay and input dropout trade fit for generalization
    dropout: float
    damping: float  # gradients below this take plain steps, not Adam's equal ones
    patience: int  # rounds without a better validation error before training stops


SPARSE = Hyperparameters(batch=64, rate=0.006, decay=0.2, dropout=0.1, damping=2e-4, patience=2)
TABLE = Hyperparameters(batch=32, rate=0.01, decay=0.15, dropout=0.1, damping=1e-6, patience=8)
# Dropping inputs helps only where others can stand in for them. So a table's dropout starts past
# so many columns, and grows by this for each further one.
DROPOUT_FROM_COLUMNS, DROPOUT_PER_COLUMN = 8, 0.004
# A fall in the validation error below this does not renew the patience. Lower trains longer.
MIN_IMPROVEMENT = 2e-4
# Annealed weights are kept unless their validation error is this many times the best one's.
ANNEALING_TOLERANCE = 1.05
# The last rounds, at a falling rate, take this many steps, or epochs if that is less. More settle
# better. The rate falls in so many stairs.
_FINISHING_STEPS, _FINISHING_EPOCHS, _FINISHING_RATES = 2500, 40, 12
# A small table takes several epochs a round, so that validation does not dominate the time.
_ROUND_STEPS = 40

# Gradient descent with momentum. The rate rises while the error falls. A step that raises the
# error by more than the tolerance is undone, and the rate cut. Bolder values oscillate.
MOMENTUM, FIRST_RATE, RATE_RISE, RATE_CUT, ERROR_TOLERANCE = 0.9, 0.1, 1.05, 0.7, 1.04


def _hyperparameters(task: "Task") -> Hyperparameters:
    if task.sparse:
        return SPARSE
    dropout = max(task.rows.width - DROPOUT_FROM_COLUMNS, 0) * DROPOUT_PER_COLUMN
    return TABLE._replace(dropout=min(dropout, TABLE.dropout))


class Task(NamedTuple):
    rows: Rows
    labels: Rows  # each row's classes
    weights: np.ndarray  # float32
    training: np.ndarray  # positions
    validation: np.ndarray  # the same as `training` where there are too few rows to spare
    sparse: bool
    several: bool  # whether a row may have several classes, or none


class Score(NamedTuple):
    accuracy: float
    error: float  # the mean squared difference between outputs and targets


def split(
    labels: np.ndarray, share: float, rng: np.random.Generator
) -> tuple[np.ndarray, np.ndarray]:
    """Training and validation positions, with each class in proportion."""
    order = rng.permutation(len(labels))
    order = order[np.argsort(labels[order], kind="stable")]
    counts = np.bincount(labels)
    rank = np.arange(len(labels)) - np.repeat(np.cumsum(counts) - counts, counts)
    held = rank < np.repeat(np.minimum(np.round(share * counts), counts - 1), counts)
    if np.count_nonzero(held) < max(10, len(counts)):
        return np.sort(order), np.sort(order)
    return np.sort(order[~held]), np.sort(order[held])


def scorer(task: Task, which: np.ndarray) -> Callable[[Network], Score]:
    rows = task.rows.take(which)
    labels = task.labels.take(which)
    weights = task.weights[which]
    truth = labels.to_dense() > 0
    targets = np.where(truth, 1, -1)
    weights = weights / max(weights.sum(), 1e-30)

    def score(network: Network) -> Score:
        sums = network.sums(rows)
        errors = ((np.tanh(sums) - targets) ** 2).mean(axis=1)
        right = (
            ((sums > 0) == truth).all(axis=1)
            if task.several
            else sums.argmax(axis=1) == labels.indices
        )
        return Score(float(right.mean()), float((errors * weights).sum()))

    return score


class _Adam:
    def __init__(
        self,
        network: Network,
        task: Task,
        hyperparameters: Hyperparameters,
        rng: np.random.Generator,
    ) -> None:
        self._pass = network.on(task.rows)
        self._task = task
        self._hyperparameters = hyperparameters
        self._rng = rng
        height, width = network.weights.shape
        self._state = core.aligned_rows(3 * height, width).reshape(3, height, width)
        self._calls = int(len(task.rows.indices) * width / _GRAIN) + 1
        self.epochs = -(-_ROUND_STEPS * hyperparameters.batch // len(task.training))
        self.patience = hyperparameters.patience

    def round(self, which: np.ndarray, pace: float, times: int = 1) -> None:
        batch, rate, decay, dropout, damping, _ = self._hyperparameters
        order = self._rng.permuted(np.tile(which, (self.epochs * times, 1)), axis=1).ravel()
        for part in np.array_split(order, self._calls * times) if self._calls > 1 else [order]:
            self._pass.adam(
                part,
                self._task.labels,
                self._task.weights,
                self._state,
                batch,
                rate * pace,
                decay,
                dropout,
                damping,
            )


class _Momentum:
    """Full-batch gradient descent with momentum. The rate rises while the error falls."""

    epochs, patience = 10, 15

    def __init__(
        self,
        network: Network,
        task: Task,
        hyperparameters: Hyperparameters,
        rng: np.random.Generator,
    ) -> None:
        self._pass = network.on(task.rows)
        self._task = task
        self._weights = network.weights
        self._velocity = np.zeros_like(network.weights)
        self._rate = FIRST_RATE

    def _gradient(self, which: np.ndarray) -> tuple[float, np.ndarray]:
        gradient = np.zeros_like(self._weights)
        error = self._pass.gradient(which, self._task.labels, self._task.weights, gradient)
        return error, gradient / len(which)

    def round(self, which: np.ndarray, pace: float, times: int = 1) -> None:
        error, gradient = self._gradient(which)
        for _ in range(self.epochs * times):
            self._velocity = MOMENTUM * self._velocity - np.float32(self._rate * pace) * gradient
            self._weights += self._velocity
            new_error, new_gradient = self._gradient(which)
            if new_error > ERROR_TOLERANCE * error:
                self._weights -= self._velocity
                self._velocity[:] = 0
                self._rate *= RATE_CUT
            else:
                self._rate = min(self._rate * (RATE_RISE if new_error < error else 1), 100)
                error, gradient = new_error, new_gradient


class Trainer:
    """One network, trained until its validation error stops falling."""

    def __init__(
        self, task: Task, neurons: int, optimizer: str, max_epochs: int, seed: int
    ) -> None:
        rng = np.random.default_rng([seed, neurons])
        priors = (
            np.bincount(task.labels.indices, task.weights[task.labels.owners], task.labels.width)
            / task.weights.sum()
        )
        spread = 0.02 if task.sparse else 1 / np.sqrt(task.rows.width)
        self.network = Network.random(task.rows.width, neurons, priors, spread, rng)
        kind = _Adam if optimizer == "adam" else _Momentum
        self._optimizer = kind(self.network, task, _hyperparameters(task), rng)
        self._task, self.epochs, self._rounds = task, 0, 0
        self._optimizer.epochs = min(self._optimizer.epochs, max_epochs)
        self._most_rounds = max_epochs // self._optimizer.epochs

        self._validate = scorer(task, task.validation)
        self.validation = Score(0, np.inf)
        best = self.network.weights.copy()
        stale = 0
        while stale < self._optimizer.patience and self.epochs < max_epochs:
            self._optimizer.round(task.training, 1)
            self.epochs = self.epochs + self._optimizer.epochs
            stale = stale + 1
            if (score := self._validate(self.network)).error < self.validation.error:
                stale = 0 if score.error < self.validation.error - MIN_IMPROVEMENT else stale
                self.validation, best[:] = score, self.network.weights
                self._rounds = self.epochs // self._optimizer.epochs
        self.network.weights[:] = best

    def _anneal(self, which: np.ndarray) -> None:
        rounds = max(self._rounds // 2, 3)
        if isinstance(self._optimizer, _Adam) and not self._task.sparse:
            steps = max(len(which) / _hyperparameters(self._task).batch, _ROUND_STEPS)
            rounds = max(
                rounds,
                int(min(_FINISHING_STEPS / steps, _FINISHING_EPOCHS / self._optimizer.epochs)),
            )
        rounds = min(rounds, self._most_rounds)
        for some in np.array_split(np.arange(rounds), min(rounds, _FINISHING_RATES)):
            self._optimizer.round(which, 1 - (some[0] + len(some) / 2) / rounds, len(some))

    def settle(self) -> "Trainer":
        """Let the noise of the steps die down, so that sizes can be compared fairly."""
        stopped = self.network.weights.copy()
        self._anneal(self._task.training)
        if (
            score := self._validate(self.network)
        ).error < ANNEALING_TOLERANCE * self.validation.error:
            self.validation = score
        else:
            self.network.weights[:] = stopped
        return self

    def finish(self) -> Network:
        """Go on over every row, the held-out ones too, at a rate that falls to nothing."""
        self._anneal(np.arange(self._task.rows.height))
        return self.network
