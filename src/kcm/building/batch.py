"""What the pipeline needs of a run's documents, whether they are here or on a cluster."""

from abc import ABC, abstractmethod
from contextlib import AbstractContextManager
from typing import NamedTuple

import numpy as np

from kcm.building.options import RunOptions
from kcm.maps.state import State
from kcm.mining.assignment import Assignments
from kcm.parallel.chunks import Chunks
from kcm.text.repeats import TrainingTokens
from kcm.text.tokenizer import Tokenizer


class Counts(NamedTuple):
    """What became of a run's records."""

    records: int
    trained: int = 0
    duplicates: int = 0
    repeats: int = 0
    revisions: int = 0
    empty: int = 0
    unreadable: int = 0
    skipped_files: int = 0


class Batch(ABC):
    """A run's documents, read and tokenized."""

    counts: Counts
    changes_map: bool  # False if there is nothing new in it
    day: int  # the map's date after this run
    threads: int  # for the work on one chunk
    per_document = False  # whether each document's neuron is brought back
    indexed = False  # whether its terms are too

    @abstractmethod
    def take_corpus(self) -> Chunks[TrainingTokens]:
        """The tokens. They can be taken once, and are freed when the caller lets go of them."""

    @abstractmethod
    def record(
        self, state: State, assignments: Assignments, *, moves: np.ndarray, kept_terms: np.ndarray
    ) -> State:
        """Enter the documents in the map that has just learned from them."""

    def neurons_on(self, state: State) -> np.ndarray:
        """Where the documents lie on a map that they did not change."""
        return np.arange(0)


class Source(ABC):
    """Documents that have not been read yet."""

    # Whether they can be read one after another, as online training needs.
    sequential = True

    @abstractmethod
    def read(
        self, *, tokenizer: Tokenizer, old: State | None, run: RunOptions
    ) -> AbstractContextManager[Batch]:
        """Read them for a build, or for an update of `old`."""
