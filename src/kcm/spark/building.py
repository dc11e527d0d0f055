"""Builds and updates from a DataFrame: the local pipeline, over partitions."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from typing import Any

import numpy as np

from kcm.base.progress import Watcher
from kcm.corpus.fields import Names, Remembered
from kcm.corpus.reader import ReadCounts
from kcm.documents.table import DocumentTable
from kcm.errors import InputError
from kcm.maps.matching import Assignments
from kcm.maps.state import State
from kcm.model import KeywordClusterMap
from kcm.pipeline import dates
from kcm.pipeline.batch import Batch, Counts, Source
from kcm.pipeline.options import RunOptions
from kcm.spark.frames import columns_of, is_connect, portable, whole_cores
from kcm.spark.partitions import Partitions
from kcm.spark.reading import Totals, corpus_of, tokenize_frame
from kcm.text.embeddings import Embedder
from kcm.text.learning import VocabularyLimits
from kcm.text.reprints import SIGNATURE_BYTES
from kcm.text.tokenizer import Tokenizer
from kcm.text.tokens import TrainingTokens
from kcm.text.vectors import Learned, Lexicon, learn
from kcm.upkeep import fading


def _trained(chunk: TrainingTokens) -> int:
    return int(chunk.train_mask.sum())


class _FrameBatch(Batch):
    """A DataFrame's documents. The map remembers them only as a whole, by one digest."""

    def __init__(
        self,
        chunks: Partitions,
        totals: Totals,
        *,
        old: State | None,
        run: RunOptions,
        cleanup: ExitStack,
    ) -> None:
        records, unreadable, eligible = totals.records, totals.unreadable, totals.eligible
        ReadCounts(
            records=records, unreadable=unreadable, first_error="too large, misdated or not UTF-8"
        ).check()
        self.digest = totals.digest
        self._digest = np.array([totals.digest], np.uint64)
        self.threads = whole_cores(chunks.rdd.context.getConf().get("spark.task.cpus", "1"))
        self.counts = Counts(records, unreadable=unreadable, empty=records - unreadable - eligible)
        if old and old.documents.by_digest.has(self._digest)[0]:
            self.counts = self.counts._replace(empty=0, repeats=records - unreadable)
        self.changes_map = bool(eligible and not self.counts.repeats)
        if not self.changes_map:
            if not old:
                raise InputError("the frame holds no usable words")
            return
        run_day, self.day = dates.run_and_map_days(totals.days, old=old, run=run)
        if old:
            share = fading.factor_until(old, self.day, run.half_life)
            dates.check_surviving(share, since=old.history.day, day=self.day, run=run)
        else:
            dates.check_build_date(totals.days, self.day, run)
        self.table = fading.table_on(old, self.day, run.half_life)
        self._corpus, templated = corpus_of(
            chunks, run_day=run_day, day=self.day, half_life=run.half_life, cleanup=cleanup
        )
        trained = self._corpus.reduce(_trained, int.__add__)
        self.counts = self.counts._replace(
            trained=trained, templated=templated, duplicates=eligible - trained - templated
        )

    def learn(self, lexicon: Lexicon, limits: VocabularyLimits) -> Learned:
        return learn(lexicon, self._corpus, self.counts.trained, limits)

    def record(
        self,
        state: State,
        learned: Learned,
        assignments: Assignments,
        winners: np.ndarray | None,
    ) -> State:
        row = DocumentTable(
            keys=self._digest,
            digests=self._digest,
            signatures=np.zeros((1, SIGNATURE_BYTES), np.uint8),
            last_sent=np.array([self.day], np.int32),
            weights=np.ones(1, np.float32),
            trained=np.zeros(1, bool),
            scopes=np.zeros(1, np.uint64),
        )
        return replace(state, documents=state.documents.plus(row))


class _FrameSource(Source):
    sequential = False

    def __init__(self, frame: Any, names: Names) -> None:
        if is_connect(frame):
            raise InputError(
                "fit and update need RDDs, which Spark Connect lacks: use a classic session, or "
                "build on one machine and annotate here"
            )
        self._frame, self.field_names = frame, names

    @contextmanager
    def read(self, *, tokenizer: Tokenizer, old: State | None, run: RunOptions) -> Iterator[Batch]:
        with ExitStack() as cleanup:
            with run.progress.stage("reading"):
                chunks, totals = tokenize_frame(
                    self._frame,
                    columns_of(
                        self._frame, self.field_names, Remembered(run.field_names, indexing=True)
                    ),
                    portable(tokenizer),
                    embedder=Embedder(run.encoder, old.embedding_dimensions if old else None),
                    dated=bool(run.half_life),
                    cleanup=cleanup,
                )
            yield _FrameBatch(chunks, totals, old=old, run=run, cleanup=cleanup)


def fit(
    model: KeywordClusterMap,
    frame: Any,
    *,
    text: str | None = None,
    title: str | None = None,
    date: str | None = None,
    embedding: str | None = None,
    as_of: Any = None,
    force_date: bool = False,
    progress: Watcher | None = None,
) -> KeywordClusterMap:
    """Build a map from a DataFrame. It keeps nothing of single documents, so it has no index.

    Args:
        model: The model to fit, with its parameters.
        frame: A Spark DataFrame.
        text, title, date, embedding: The names of those columns, if they are unusual.
        as_of, force_date, progress: As for `KeywordClusterMap.fit`.

    Returns:
        The model.
    """
    source = _FrameSource(frame, Names(text, title, date=date, embedding=embedding))
    return model.fit(source, as_of=as_of, force_date=force_date, progress=progress)


def update(
    model: KeywordClusterMap,
    frame: Any,
    *,
    text: str | None = None,
    title: str | None = None,
    date: str | None = None,
    embedding: str | None = None,
    as_of: Any = None,
    force_date: bool = False,
    progress: Watcher | None = None,
) -> KeywordClusterMap:
    """Add a DataFrame's documents to a map. The same batch again changes nothing.

    Args:
        model: A fitted model without an index.
        frame: A Spark DataFrame.
        text, title, date, embedding: The names of those columns, if they are unusual.
        as_of, force_date, progress: As for `KeywordClusterMap.fit`.

    Returns:
        The model.
    """
    if model.state_.documents.index is not None:
        raise InputError(
            "Spark cannot add to a search index: save the map with index=False and load it again"
        )
    source = _FrameSource(frame, Names(text, title, date=date, embedding=embedding))
    return model.partial_fit(source, as_of=as_of, force_date=force_date, progress=progress)
