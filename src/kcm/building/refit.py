"""A map's own documents as the source of a build, so that it can be trained again."""

from collections import Counter
from collections.abc import Iterator
from contextlib import AbstractContextManager, nullcontext
from dataclasses import replace
from typing import cast

import numpy as np

from kcm.building import dates, fading
from kcm.building.batch import Batch, Counts, Source, placed
from kcm.building.options import RunOptions
from kcm.documents.segments import AllWords
from kcm.documents.table import Index
from kcm.kernels.linalg import row_sums, safe_divide
from kcm.maps.state import State
from kcm.mining.assignment import Assigned
from kcm.parallel.chunks import Chunks, Spool
from kcm.text.learning import VocabularyLimits
from kcm.text.tokenizer import Tokenizer
from kcm.text.vectors import DocumentFrequencies, Learned, Lexicon, Vectors

_DOCUMENTS_PER_CHUNK = 2000


class _TableBatch(Batch):
    per_document = indexed = changes_map = True

    def __init__(self, old: State, run: RunOptions) -> None:
        old.index.check_has_words("training again")
        self.threads, self.day, self._old = run.threads, old.history.day, old
        if run.as_of is not None:
            # A date that is given here is meant to move the map's, backwards too.
            dates.run_and_map_days(Counter(), old=old, run=run)
            self.day = run.as_of
            share = fading.factor_until(old, self.day, run.half_life)
            dates.check_surviving(share, since=old.history.day, day=self.day, run=run)
        self.table = fading.table_on(old, self.day, run.half_life).keep(old.index.listed)
        trained = int(self.table.trained.sum())
        self.counts = Counts(self.table.size, trained=trained, duplicates=self.table.size - trained)

    def _vectors(self) -> Iterator[Vectors]:
        table, known = self.table, self._old.vocabulary.known
        index = cast(Index, table.index)
        for segment, first in zip(index.segments, index.bounds.tolist(), strict=False):
            terms = known.find(segment.keys)
            for start in range(0, segment.size, _DOCUMENTS_PER_CHUNK):
                documents = np.arange(start, min(start + _DOCUMENTS_PER_CHUNK, segment.size))
                counts = cast(AllWords, segment).words(documents, boilerplate=False).counts
                counts = counts._replace(indices=terms.take(counts.indices), width=len(known))
                rows, unknown = counts.where(counts.indices >= 0), counts.where(counts.indices < 0)
                train_mask = table.trained[first + documents] & (rows.lengths > 0)
                weights = table.weights[first + documents]
                yield Vectors(rows, row_sums(unknown).astype(np.float32), train_mask, weights)

    def learn(self, lexicon: Lexicon, limits: VocabularyLimits) -> Learned:
        """The vocabulary stays, and its terms are counted again."""
        vectors, vocabulary = Spool(self._vectors(), self.threads), self._old.vocabulary
        counted = vectors.reduce(DocumentFrequencies.of, DocumentFrequencies.merge)
        margin_shares = safe_divide(vocabulary.terms.in_margins, vocabulary.terms.frequencies)
        vocabulary = vocabulary.counted(
            counted.frequencies, counted.frequencies * margin_shares, counted.documents
        )
        return self._old.lexicon._replace(vocabulary=vocabulary), vectors, counted

    def record(
        self, state: State, vectors: Chunks[Vectors], assigned: Assigned, winners: np.ndarray | None
    ) -> State:
        index = placed(cast(Index, self.table.index), assigned, self.table.trained, winners)
        history = state.history._replace(
            inputs=self._old.history.inputs, folders=self._old.history.folders
        )
        return replace(state, documents=replace(self.table, index=index), history=history)


class TableSource(Source):
    """The documents in a map's table."""

    def __init__(self, state: State) -> None:
        self._state = state

    def read(
        self, *, tokenizer: Tokenizer, old: State | None, run: RunOptions
    ) -> AbstractContextManager[Batch]:
        return nullcontext(_TableBatch(self._state, run))
