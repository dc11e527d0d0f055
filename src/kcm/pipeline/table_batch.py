"""A map's own documents as the source of a build, so that it can be trained again."""

from collections import Counter
from contextlib import AbstractContextManager, nullcontext
from dataclasses import replace
from functools import partial

import numpy as np

from kcm.kernels.linalg import safe_divide
from kcm.maps.matching import Assigned, Assignments
from kcm.maps.state import State
from kcm.maps.topics import positions_in
from kcm.maps.vectors import table_vectors
from kcm.parallel.chunks import Spool
from kcm.parallel.threads import ordered_map
from kcm.pipeline import dates
from kcm.pipeline.batch import Batch, Counts, Source, placed
from kcm.pipeline.options import RunOptions
from kcm.text.learning import VocabularyLimits
from kcm.text.tokenizer import Tokenizer
from kcm.text.vectors import DocumentFrequencies, Learned, Lexicon
from kcm.upkeep import fading

_DOCUMENTS_PER_CHUNK = 2000


class _TableBatch(Batch):
    per_document = indexed = changes_map = True

    def __init__(self, old: State, run: RunOptions) -> None:
        old.index.check_has_words("training again")
        self.threads, self.day = run.threads, old.history.day
        if run.as_of is not None:
            # A date that is given here is meant to move the map's, backwards too.
            dates.run_and_map_days(Counter(), old=old, run=run)
            self.day = run.as_of
            share = fading.factor_until(old, self.day, run.half_life)
            dates.check_surviving(share, since=old.history.day, day=self.day, run=run)
        self.table = fading.table_on(old, self.day, run.half_life).keep(old.index.listed)
        self._old = replace(old, documents=self.table)
        trained = int(self.table.trained.sum())
        self.counts = Counts(self.table.size, trained=trained, duplicates=self.table.size - trained)

    def learn(self, lexicon: Lexicon, limits: VocabularyLimits) -> Learned:
        """The vocabulary stays, and its terms are counted again."""
        size, vocabulary = self.table.size, self._old.vocabulary
        runs = np.array_split(np.arange(size), -(-size // _DOCUMENTS_PER_CHUNK))
        vectors = Spool(
            ordered_map(partial(table_vectors, self._old), runs, self.threads), self.threads
        )
        counted = vectors.reduce(DocumentFrequencies.of, DocumentFrequencies.merge)
        margin_shares = safe_divide(vocabulary.terms.in_margins, vocabulary.terms.frequencies)
        vocabulary = vocabulary.counted(
            counted.frequencies, counted.frequencies * margin_shares, counted.documents
        )
        return Learned(self._old.lexicon._replace(vocabulary=vocabulary), vectors, counted)

    def record(
        self,
        state: State,
        learned: Learned,
        assignments: Assignments,
        winners: np.ndarray | None,
    ) -> State:
        old = self._old.index
        index = placed(old, Assigned.join(assignments.parts), self.table.trained, winners)
        # A document stays in its story for as long as that is under its topic.
        subtopics = state.subtopics
        stories = positions_in(subtopics.ids, old.subtopics)
        stays = (stories >= 0) & subtopics.is_story[stories]
        stays &= subtopics.parents[stories] == state.topics.of(index.neurons)
        index = replace(
            index.with_norms(state.vocabulary, self.threads),
            subtopics=np.where(stays, old.subtopics, index.subtopics),
        )
        earlier = self._old.history
        history = state.history._replace(
            inputs=earlier.inputs, folders=earlier.folders, last_update=earlier.last_update
        )
        return replace(state, documents=replace(self.table, index=index), history=history)

    def with_archive_of(self, earlier: State, state: State) -> State:
        return replace(state, archive=earlier.archive)

    def neurons_on(self, state: State, assignments: Assignments | None) -> np.ndarray:
        return state.index.neurons


class TableSource(Source):
    """The documents in a map's table."""

    def __init__(self, state: State) -> None:
        self._state = state

    def read(
        self, *, tokenizer: Tokenizer, old: State | None, run: RunOptions
    ) -> AbstractContextManager[Batch]:
        return nullcontext(_TableBatch(self._state, run))
