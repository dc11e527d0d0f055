"""A batch on this machine, whose documents each get a row in the table."""

from collections.abc import Iterator
from contextlib import AbstractContextManager, nullcontext
from dataclasses import replace
from typing import Any

import numpy as np

from kcm.corpus.reader import Corpus
from kcm.documents.replays import SentBatches
from kcm.documents.segments import AllWords, pack_segments
from kcm.documents.table import DocumentTable, Index
from kcm.kernels.keys import combine
from kcm.kernels.rows import Rows
from kcm.maps.matching import Assigned, Assignments
from kcm.maps.state import State
from kcm.parallel.chunks import Sequential, Spool
from kcm.pipeline.batch import Batch, Source, placed
from kcm.pipeline.options import RunOptions
from kcm.pipeline.plan import make_plan
from kcm.pipeline.reading import read
from kcm.queries.annotating import annotate_tokenized
from kcm.text.learning import VocabularyLimits
from kcm.text.tokenizer import Tokenizer
from kcm.text.tokens import LONGEST_PHRASE, Tokens, TrainingTokens, Words
from kcm.text.vectors import Learned, Lexicon, Vectors, learn


class LocalBatch(Batch):
    """It carries out a `Plan`."""

    per_document = True

    def __init__(
        self, documents: Any, *, tokenizer: Tokenizer, old: State | None, run: RunOptions
    ) -> None:
        self.threads, self._run = run.threads, run
        self.indexed = old.documents.index is not None if old else run.index
        tokens, reading = read(
            documents, tokenizer=tokenizer, old=old, run=run, indexed=self.indexed
        )
        plan, records = make_plan(reading, tokens, old, run, indexed=self.indexed), reading.records
        self._tokens: Sequential[Tokens] | None = tokens
        self._reading, self._plan = reading, plan
        self.counts, self.changes_map, self.day = plan.counts, plan.changes_map, plan.day
        self.table, self.revised = plan.table, plan.roles.revised_rows
        self.entering = int(plan.roles.entering.sum())
        self.trained_signatures = reading.signatures[plan.trained]
        self.digest = int(combine(records.content_keys, records.names)[records.readable].sum())

    def learn(self, lexicon: Lexicon, limits: VocabularyLimits) -> Learned:
        tokens, plan = self._tokens, self._plan
        assert tokens is not None
        # Unless they are to be annotated, the tokens are freed as soon as the vectors are made.
        self._tokens = tokens if self._run.annotations else None
        longest_run = np.where(plan.roles.edited, 1, LONGEST_PHRASE) * plan.trained
        is_weighted = (plan.added_weights != 1).any()

        def chunk(tokens: Tokens, span: slice) -> TrainingTokens:
            weights = plan.added_weights[span] if is_weighted else None
            return TrainingTokens(tokens, plan.train_mask[span], weights, longest_run[span])

        corpus = tokens.paired(self._reading.spans, chunk)
        return learn(lexicon, corpus, self.counts.trained, limits, keep_words=self.indexed)

    def _segments(self, learned: Learned) -> tuple[AllWords, ...]:
        """The words of the entering documents."""

        def entering(vectors: Vectors, other_words: Words, span: slice) -> tuple[Rows, Words]:
            mask = self._plan.roles.entering[span]
            if mask.all():
                return vectors.rows, other_words
            return vectors.rows.take(mask), other_words.take(mask)

        chunks: Any = learned.vectors, learned.other_words
        parts = map(entering, *chunks, self._reading.spans)
        packed = pack_segments(learned.lexicon.vocabulary.terms.keys, parts, self.threads)
        # A large corpus's words wait on disk until the map is written.
        spool = Spool(((each.keys, each.indptr, each.entries) for each in packed), 1, share=0.3)
        return tuple(AllWords(*arrays) for arrays in spool)

    def _index(
        self, state: State, learned: Learned, assigned: Assigned, winners: np.ndarray | None
    ) -> Index:
        """The index of the entering documents."""
        plan, records, earlier = self._plan, self._reading.records, self.table.index
        found, known, entering = plan.roles.identities, plan.roles.known, plan.roles.entering
        index = replace(
            placed(records.index, assigned, plan.train_mask, winners),
            ids=found.ids,
            id_keys=found.id_keys,
            arrivals=np.full(len(entering), plan.run_day, np.int32),
            founders=np.full(len(entering), earlier is None),
            archived=state.archive.counts_already(records),
        )
        if earlier:
            rows = found.rows[known]
            index = index.with_rows(
                known, arrivals=earlier.arrivals[rows], archived=earlier.archived[rows]
            )
        index = replace(
            index if entering.all() else index.keep(entering), segments=self._segments(learned)
        )
        return index.with_norms(state.vocabulary, self.threads)

    def record(
        self, state: State, learned: Learned, assignments: Assignments, winners: np.ndarray | None
    ) -> State:
        plan, reading, entering = self._plan, self._reading, self._plan.roles.entering
        index, archive = None, state.archive
        if self.indexed:
            index = self._index(state, learned, Assigned.join(assignments.parts), winners)
        if self.indexed and self._run.half_life:
            sent = SentBatches.of(reading.records, self.day)
            archive = replace(archive, batches=archive.batches.plus(sent))
        new = DocumentTable(
            keys=plan.roles.identities.keys[entering],
            digests=reading.records.digests[entering],
            signatures=reading.signatures[entering],
            last_sent=np.full(self.entering, self.day, np.int32),
            weights=plan.weights[entering],
            trained=plan.trained[entering],
            scopes=reading.records.scopes[entering],
            index=index,
        )
        # In an update, the state has its share of the plan's table already.
        table = (state.documents if self.table.size else self.table).plus(new, self.threads)
        history = state.history._replace(
            inputs=state.history.inputs + len(entering), folders=reading.folders
        )
        return replace(state, documents=table, history=history, archive=archive)

    def with_archive_of(self, earlier: State, state: State) -> State:
        if not self.indexed:
            return state
        archive, counted = earlier.archive.for_rebuild(self._reading.records, earlier.documents)
        archive = replace(archive, batches=archive.batches.plus(state.archive.batches))
        return replace(state, archive=archive).with_index(
            archived=counted[self._plan.roles.entering]
        )

    def neurons_on(self, state: State, assignments: Assignments | None) -> np.ndarray:
        if assignments is None:
            chunks = (state.lexicon.vectors(tokens) for tokens in self._tokens or ())
            return np.concatenate([state.matcher.answer(vectors).neurons for vectors in chunks])
        neurons = np.concatenate([part.neurons for part in assignments.parts])
        if held := state.held:  # later steps may have moved them
            rows = held.digests.first(self._reading.records.digests)
            neurons = np.where(rows >= 0, held.neurons[rows], neurons)
        return neurons

    def annotations(self, state: State) -> Iterator[dict[str, Any]]:
        assert self._tokens is not None
        ids = self._plan.roles.identities.ids
        return annotate_tokenized(state, self._tokens, ids=ids, errors=self._reading.errors)


class LocalSource(Source):
    """Anything that `BatchTokenizer` takes."""

    def __init__(self, documents: Any) -> None:
        self._documents = documents
        if isinstance(documents, Corpus):
            self.field_names = documents.options.names

    def read(
        self, *, tokenizer: Tokenizer, old: State | None, run: RunOptions
    ) -> AbstractContextManager[Batch]:
        return nullcontext(LocalBatch(self._documents, tokenizer=tokenizer, old=old, run=run))
