"""A batch on this machine: what each of its documents is to the map, and its rows in the table."""

import logging
from collections import Counter
from collections.abc import Iterator
from contextlib import AbstractContextManager, nullcontext
from dataclasses import replace
from typing import Any, cast

import numpy as np

from kcm.building import dates, fading
from kcm.building.batch import Batch, Counts, Source, placed
from kcm.building.options import RunOptions
from kcm.building.reading import read
from kcm.corpus.dates import UNDATED
from kcm.corpus.reader import Corpus
from kcm.documents.identity import identify
from kcm.documents.repeated_ids import settle_names
from kcm.documents.replays import SentBatches
from kcm.documents.segments import AllWords, pack_segments
from kcm.documents.table import DocumentTable, Index
from kcm.documents.versions import Texts
from kcm.kernels.keys import combine, isin
from kcm.maps.state import State
from kcm.mining.assignment import Assigned, Assignments
from kcm.parallel.chunks import Chunks, Sequential, Spool
from kcm.queries.annotating import annotate_tokenized
from kcm.text import reprints
from kcm.text.learning import VocabularyLimits
from kcm.text.tokenizer import Tokenizer
from kcm.text.tokens import LONGEST_PHRASE, Tokens, TrainingTokens, Words
from kcm.text.vectors import Learned, Lexicon, Vectors, learn

logger = logging.getLogger("kcm")


class LocalBatch(Batch):
    """Each record is new, a revision of a row, a repeat of one, or outdated by a later record.

    New documents and revisions enter the table. A repeat renews its row.
    """

    per_document = True

    def __init__(
        self, documents: Any, *, tokenizer: Tokenizer, old: State | None, run: RunOptions
    ) -> None:
        self.threads = run.threads
        self._run = run
        self._building = old is None
        self.indexed = old.documents.index is not None if old else run.index
        tokens, self._reading = read(
            documents, tokenizer=tokenizer, old=old, run=run, indexed=self.indexed
        )
        self._tokens: Sequential[Tokens] | None = tokens
        table = self._classify(old, tokens)
        self._set_days(old)
        self.table = replace(
            fading.table_on(old, self.day, run.half_life),
            index=table.index,
            ambiguous_ids=table.ambiguous_ids,
        )
        self._weigh()
        renewed = self._renew()
        self._choose_training()
        self.counts = self._count()
        records = self._reading.records
        self.digest = int(combine(records.content_keys, records.names)[records.readable].sum())
        self.changes_map = bool(
            self._entering.any() or renewed or (old and self.day < old.history.day)
        )
        if old and self.changes_map:
            self._check_fading(old)

    def _classify(self, old: State | None, tokens: Sequential[Tokens]) -> DocumentTable:
        """Look the records up. Returns the table with this run's fields and ambiguous ids."""
        records, signatures = self._reading.records, self._reading.signatures
        table = old.documents if old else DocumentTable()
        vocabulary = (old.lexicon if old else Lexicon.blank()).vocabulary
        texts = Texts(table, vocabulary, records, tokens)
        names = settle_names(texts, self._run.repeated_ids, strict=self.indexed)
        if more := len(names.ambiguous) - len(table.ambiguous_ids):
            logger.warning(
                "ids or URLs that come with unrelated texts: %d. Each text is kept as a document",
                more,
            )
        table = replace(
            table,
            index=table.index and table.index.with_fields(self._run.fields),
            ambiguous_ids=names.ambiguous,
        )
        self._identities = found = identify(records, names, table, whole_batch=True)
        self._known = np.flatnonzero(found.latest & (found.rows >= 0))
        rows = found.rows[self._known]
        self._changed, self._edited = np.zeros((2, len(found.rows)), bool)
        self._changed[self._known] = table.digests[rows] != records.digests[self._known]
        self._edited[self._known] = reprints.agree(
            table.signatures[rows], signatures[self._known], reprints.EDIT_AGREEMENT
        )
        # Without an index the old version cannot be taken out, so it stands for a small edit.
        replacing = self._changed & (self.indexed | ~self._edited)
        self._entering = found.latest & ((found.rows < 0) | replacing)
        self._repeats = self._known[~replacing[self._known]]
        self.revised = found.rows[replacing]
        self.entering = int(self._entering.sum())
        return table

    def _set_days(self, old: State | None) -> None:
        """The newest kind of document that the batch has gives the run its date."""
        latest, own = self._identities.latest, self._reading.records.index.dates
        kinds = latest & (self._identities.rows < 0), self._entering, latest
        telling = next((kind for kind in kinds if kind.any()), latest)
        days = Counter(own[telling].tolist() if self._run.half_life else ())
        self._run_day, self.day = dates.run_and_map_days(days, old=old, run=self._run)
        if days and not old:
            fading.check_build_date(days, self.day, self._run)

    def _weigh(self) -> None:
        """A document weighs what its date leaves it. One that is sent again has not aged since."""
        half_life, table = self._run.half_life, self.table
        own, known = self._reading.records.index.dates, self._known
        self._weights = fading.weights(fading.dated(own, self._run_day), self.day, half_life)
        rows = self._identities.rows[known]
        self._later = np.zeros(len(own), bool)
        self._later[known] = (self._run_day > table.last_sent[rows]) & bool(half_life)
        since = np.where(self._later[known], table.last_sent[rows], self.day)
        unaged = np.minimum(table.weights[rows] / fading.weights(since, self.day, half_life), 1)
        dated = table.has_words[rows] & (own[known] != UNDATED) & (own[known] != table.dates[rows])
        anew = np.where(self._entering[known], np.maximum(self._weights[known], unaged), unaged)
        self._weights[known] = np.where(dated & bool(half_life), self._weights[known], anew)

    def _renew(self) -> bool:
        """Give the repeated rows their new weights and metadata. Returns whether any changed."""
        before, records, found = self.table, self._reading.records, self._identities
        which = self._repeats
        rows, own = found.rows[which], which[~found.text_only[which]]
        table = replace(
            before,
            keys=before.keys.copy(),
            scopes=before.scopes.copy(),
            digests=before.digests.copy(),
            last_sent=before.last_sent.copy(),
            weights=before.weights.copy(),
            index=before.index and before.index.with_metadata(found.rows[own], records.index, own),
        )
        table.keys[found.rows[own]] = found.keys[own]
        table.scopes[found.rows[own]] = records.scopes[own]
        table.digests[rows], table.weights[rows] = records.digests[which], self._weights[which]
        table.last_sent[rows[self._later[which]]] = self.day

        # A row without words regains its weight through the text that has just come.
        self._sample_weight = self._weights * self._entering
        wordless = ~before.has_words[rows]
        self._sample_weight[which[wordless]] = (table.weights - before.weights)[rows[wordless]]
        self._retrained = which[(self._sample_weight[which] > 0) & before.trained[rows]]
        self.table = table
        return table.index is not before.index or bool((self._later | self._changed)[which].any())

    def _choose_training(self) -> None:
        """Settle which documents are trained on: one of each text, and a template's fillings."""
        reading, table = self._reading, self.table
        # Once a text has half faded, a reprint of it counts again.
        known = table.trained & (table.last_sent > self.day - (self._run.half_life or np.inf))
        known[self.revised] = False
        eligible = self._entering & reading.has_words
        originals = np.full(len(eligible), reprints.NO_ORIGINAL)
        originals[eligible] = reprints.find_originals(
            reading.signatures[eligible], table.signatures[known]
        )
        self._templated = reprints.Templated(0)
        self._trained = eligible & (originals == reprints.NO_ORIGINAL)
        if (
            self._tokens
            and np.count_nonzero(eligible & ~self._trained) > reprints.VARIABLE_DOCUMENTS
        ):
            near_copies = self._tokens.paired(
                reading.spans,
                lambda tokens, span: reprints.NearCopies(
                    tokens, originals[span], np.arange(span.start, span.stop)
                ),
            )
            self._templated = reprints.find_templated(near_copies)
        self._trained[self._templated.positions] = True
        self.trained_signatures = reading.signatures[self._trained]
        self._train_mask = self._trained.copy()
        self._train_mask[self._retrained] = True

    def _count(self) -> Counts:
        reading, found = self._reading, self._identities
        readable = reading.records.readable
        eligible = self._entering & reading.has_words
        outdated = readable & ~found.latest
        versions = combine(found.keys, reading.records.digests)
        superseded = ~isin(versions[outdated], versions[found.latest])
        revisions = int(self._changed.sum() + superseded.sum())
        return Counts(
            len(readable),
            trained=int(self._trained.sum()),
            duplicates=int((eligible & ~self._trained).sum()) - self._templated.left_out,
            templated=self._templated.left_out,
            repeats=len(self._known) + len(superseded) - revisions,
            revisions=revisions,
            empty=int((self._entering & ~reading.has_words).sum()),
            unreadable=reading.counts.unreadable,
            skipped_files=reading.counts.skipped,
        )

    def _check_fading(self, old: State) -> None:
        weights = self.table.weights.copy()
        weights[self._identities.rows[self._known]] = self._weights[self._known]
        before = old.documents.weights.sum(dtype=np.float64)
        share = weights.sum(dtype=np.float64) / before if before else 1.0
        dates.check_surviving(share, since=old.history.day, day=self.day, run=self._run)

    def learn(self, lexicon: Lexicon, limits: VocabularyLimits) -> Learned:
        tokens = self._tokens
        assert tokens is not None
        # Unless they are to be annotated, the tokens are freed as soon as the vectors are made.
        self._tokens = tokens if self._run.annotations else None
        longest_run = np.where(self._edited, 1, LONGEST_PHRASE) * self._trained
        weights = None if (self._sample_weight == 1).all() else self._sample_weight

        def chunk(tokens: Tokens, span: slice) -> TrainingTokens:
            return TrainingTokens(
                tokens,
                self._train_mask[span],
                None if weights is None else weights[span],
                longest_run[span],
            )

        corpus = tokens.paired(self._reading.spans, chunk)
        return learn(lexicon, corpus, self.counts.trained, limits, other_words=self.indexed)

    def _index(
        self, state: State, vectors: Chunks[Vectors], assigned: Assigned, winners: np.ndarray | None
    ) -> Index:
        """The index of the entering documents."""
        found = self._identities
        index = replace(self._reading.records.index, ids=found.ids, id_keys=found.id_keys)
        index = placed(index, assigned, self._train_mask, winners)
        arrivals = np.full(index.size, self._run_day, np.int32)
        archived = state.archive.counts_already(self._reading.records)
        if self.table.index:
            arrivals[self._known] = self.table.index.arrivals[found.rows[self._known]]
            archived[self._known] = self.table.index.archived[found.rows[self._known]]
        founders = np.full(index.size, self._building)
        index = replace(index, founders=founders, arrivals=arrivals, archived=archived)

        def entering(chunk: Vectors, span: slice) -> tuple[Any, Words]:
            mask = self._entering[span]
            other_words = cast(Words, chunk.other_words)
            return (
                (chunk.rows, other_words)
                if mask.all()
                else (chunk.rows.take(mask), other_words.take(mask))
            )

        parts = map(entering, cast(Sequential[Vectors], vectors), self._reading.spans)
        packed = pack_segments(state.vocabulary.terms.keys, parts, self.threads)
        # A large corpus's words wait on disk until the map is written.
        spool = Spool(((each.keys, each.indptr, each.entries) for each in packed), 1, share=0.3)
        segments = tuple(AllWords(*arrays) for arrays in spool)
        return replace(
            index if self._entering.all() else index.keep(self._entering), segments=segments
        )

    def record(
        self,
        state: State,
        vectors: Chunks[Vectors],
        assignments: Assignments,
        winners: np.ndarray | None,
    ) -> State:
        entering, reading = self._entering, self._reading
        new = DocumentTable(
            keys=self._identities.keys[entering],
            digests=reading.records.digests[entering],
            signatures=reading.signatures[entering],
            last_sent=np.full(np.count_nonzero(entering), self.day, np.int32),
            weights=self._weights[entering],
            trained=self._trained[entering],
            scopes=reading.records.scopes[entering],
            index=self._index(state, vectors, Assigned.join(assignments.parts), winners)
            if self.indexed
            else None,
        )
        table = (
            replace(state.documents, ambiguous_ids=self.table.ambiguous_ids)
            if self._building
            else state.documents
        )
        history = state.history._replace(
            inputs=state.history.inputs + len(entering), folders=reading.folders
        )
        archive = state.archive
        if self.indexed and self._run.half_life:
            sent = SentBatches.of(reading.records, self.day)
            archive = replace(archive, batches=archive.batches.plus(sent))
        table = table.plus(new, self.threads)
        return replace(state, documents=table, history=history, archive=archive)

    def with_archive_of(self, earlier: State, state: State) -> State:
        if not self.indexed:
            return state
        archive, counted = earlier.archive.for_rebuild(self._reading.records, earlier.documents)
        archive = replace(archive, batches=archive.batches.plus(state.archive.batches))
        return replace(state, archive=archive).with_index(archived=counted[self._entering])

    def neurons_on(self, state: State, assignments: Assignments | None) -> np.ndarray:
        if assignments:
            neurons = [part.neurons for part in assignments.parts]
        else:
            chunks = (state.lexicon.vectors(tokens) for tokens in self._tokens or ())
            neurons = [state.matcher.answer(vectors).neurons for vectors in chunks]
        result = np.concatenate(neurons)
        if self.indexed and self.entering:
            # New topics, or training again, may have moved them since they were assigned.
            result[self._entering] = state.index.neurons[-self.entering :]
        return result

    def annotations(self, state: State) -> Iterator[dict[str, Any]]:
        assert self._tokens is not None
        return annotate_tokenized(
            state, self._tokens, ids=self._identities.ids, errors=self._reading.errors
        )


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
