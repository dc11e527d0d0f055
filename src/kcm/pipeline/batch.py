"""What the pipeline needs of a run's documents, whether they are here or on a cluster."""

from abc import ABC, abstractmethod
from collections.abc import Iterator
from contextlib import AbstractContextManager
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from kcm.corpus.fields import Names
from kcm.documents.table import DocumentTable, Index
from kcm.errors import InputError
from kcm.maps.matching import Assigned, Assignments
from kcm.maps.state import State
from kcm.pipeline.options import RunOptions
from kcm.text.learning import VocabularyLimits
from kcm.text.reprints import SIGNATURE_BYTES
from kcm.text.tokenizer import Tokenizer
from kcm.text.vectors import Learned, Lexicon


class Counts(NamedTuple):
    """What became of a run's records."""

    records: int
    trained: int = 0
    duplicates: int = 0
    templated: int = 0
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
    digest = 0  # of all its records, in any order
    threads: int  # for the work on one chunk
    per_document = False  # whether each document's neuron is brought back
    indexed = False  # whether the documents go into an index

    # What the batch does to the map's earlier documents.
    table: DocumentTable  # their rows on `day`, with those that were sent again renewed
    entering = 0  # rows that it adds at the end of the table
    revised = np.arange(0)  # the rows that it replaces
    trained_signatures = np.empty((0, SIGNATURE_BYTES), np.uint8)  # of its own documents

    @abstractmethod
    def learn(self, lexicon: Lexicon, limits: VocabularyLimits) -> Learned:
        """Extend a lexicon with the documents, and turn them into vectors. It is called once."""

    @abstractmethod
    def record(
        self,
        state: State,
        learned: Learned,
        assignments: Assignments,
        winners: np.ndarray | None,
    ) -> State:
        """Enter the documents in the table of the map that has just been trained on them.

        Args:
            winners: For those that were trained on, the neurons whose sums now hold them.
        """

    def with_archive_of(self, earlier: State, state: State) -> State:
        """A map that has been built of these documents, with an earlier one's faded counts."""
        return state

    def neurons_on(self, state: State, assignments: Assignments | None) -> np.ndarray:
        """Where the documents lie on the finished map, if they are brought back one by one."""
        return np.arange(0)

    def annotations(self, state: State) -> Iterator[dict[str, Any]]:
        """The rows that `annotate` would give for the documents, if the run asked for them."""
        raise InputError("these documents cannot be annotated in the same pass")


class Source(ABC):
    """Documents that have not been read yet."""

    # Whether they can be read one after another, as online training needs.
    sequential = True
    field_names = Names()  # those that the user gave for it

    @abstractmethod
    def read(
        self, *, tokenizer: Tokenizer, old: State | None, run: RunOptions
    ) -> AbstractContextManager[Batch]:
        """Read them for a build, or for an update of `old`."""


def placed(
    index: Index, assigned: Assigned, trained: np.ndarray, winners: np.ndarray | None
) -> Index:
    """An index with its documents' places on the map. `trained` is a mask of them."""
    # A copy goes to its best neuron, should it ever be trained on.
    summed_on = assigned.neurons.copy()
    summed_on[trained & (assigned.neurons >= 0)] = -1 if winners is None else winners
    return replace(
        index,
        neurons=assigned.neurons,
        fits=assigned.fits,
        summed_on=summed_on,
        inverse_norms=assigned.inverse_norms,
        dense=assigned.dense,
        subtopics=assigned.subtopics,
    )
