"""A map's own documents as the source of a build, so that it can be trained again."""

from collections import Counter
from contextlib import AbstractContextManager, nullcontext
from dataclasses import replace

import numpy as np

from kcm.building import dates, fading
from kcm.building.batch import Batch, Counts, Source, placed
from kcm.building.options import RunOptions
from kcm.kernels.linalg import safe_divide
from kcm.maps.state import State
from kcm.maps.vectors import table_vectors, without_dense
from kcm.mining.assignment import Assigned, Assignments
from kcm.parallel.chunks import Chunks, Spool
from kcm.parallel.threads import ordered_map
from kcm.text.learning import VocabularyLimits
from kcm.text.tokenizer import Tokenizer
from kcm.text.vectors import DocumentFrequencies, Learned, Lexicon, Vectors

_DOCUMENTS_PER_CHUNK = 2000


class _TableBatch(Batch):
    per_document = indexed = changes_map = True

    def __init__(self, old: State, run: RunOptions, *, keep_topics: bool) -> None:
        old.index.check_has_words("training again")
        self.threads, self.day, self._keep_topics = run.threads, old.history.day, keep_topics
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

    def _vectors(self, rows: np.ndarray) -> Vectors:
        vectors = without_dense(self._old, table_vectors(self._old, rows))
        return vectors if self._keep_topics else vectors._replace(topics=None)

    def learn(self, lexicon: Lexicon, limits: VocabularyLimits) -> Learned:
        """The vocabulary stays, and its terms are counted again."""
        size, vocabulary = self.table.size, self._old.vocabulary
        runs = np.array_split(np.arange(size), -(-size // _DOCUMENTS_PER_CHUNK))
        vectors = Spool(ordered_map(self._vectors, runs, self.threads), self.threads)
        counted = vectors.reduce(DocumentFrequencies.of, DocumentFrequencies.merge)
        margin_shares = safe_divide(vocabulary.terms.in_margins, vocabulary.terms.frequencies)
        vocabulary = vocabulary.counted(
            counted.frequencies, counted.frequencies * margin_shares, counted.documents
        )
        return Learned(self._old.lexicon._replace(vocabulary=vocabulary), vectors, counted)

    def record(
        self,
        state: State,
        vectors: Chunks[Vectors],
        assignments: Assignments,
        winners: np.ndarray | None,
    ) -> State:
        old = self._old.index
        index = placed(old, Assigned.join(assignments.parts), self.table.trained, winners)
        if self._keep_topics:
            index = replace(
                index, subtopics=np.where(old.neurons >= 0, old.subtopics, index.subtopics)
            )
        else:
            index = replace(index, founders=np.ones(index.size, bool))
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
    """The documents in a map's table. With `keep_topics`, each stays in the topic that it has."""

    def __init__(self, state: State, *, keep_topics: bool) -> None:
        self._state, self._keep_topics = state, keep_topics

    def read(
        self, *, tokenizer: Tokenizer, old: State | None, run: RunOptions
    ) -> AbstractContextManager[Batch]:
        return nullcontext(_TableBatch(self._state, run, keep_topics=self._keep_topics))
