"""Documents on this machine, of which a map also keeps an index and a ledger."""

from collections import Counter
from contextlib import AbstractContextManager, nullcontext
from dataclasses import replace
from typing import Any

import numpy as np

from kcm.building import fading
from kcm.building.arrivals import Arrivals
from kcm.building.batch import Batch, Source
from kcm.building.folders import Folders
from kcm.building.indexing import extended, index_of
from kcm.building.options import RunOptions
from kcm.maps.state import Ledger, State
from kcm.mining.assignment import Assignments
from kcm.parallel.chunks import Chunks
from kcm.text.batches import BatchTokenizer
from kcm.text.repeats import TrainingTokens
from kcm.text.tokenizer import Tokenizer


class LocalBatch(Batch):
    per_document = True

    def __init__(
        self, arrivals: Arrivals, *, old: State | None, run: RunOptions, indexed: bool
    ) -> None:
        self._arrivals, self._old, self.threads, self.indexed = arrivals, old, run.threads, indexed
        self.changes_map = bool(arrivals.count and arrivals.fresh.any())
        if arrivals.count:
            day = fading.run_day(run.as_of, Counter(arrivals.notes.days[arrivals.fresh].tolist()))
            self._days = fading.dated(arrivals.notes.days, day)
            self.day, ledger = (max(day, old.history.day), old.ledger) if old else (day, Ledger())
            # Once an article has half faded, a reprint of it counts again.
            arrivals.find_reprints(
                ledger.signatures[ledger.days > self.day - (run.half_life or np.inf)]
            )
            self._weights = (
                fading.weights(self._days, self.day, run.half_life) if run.half_life else None
            )
            if arrivals.repeated.any():
                self._weights = arrivals.fresh * (
                    np.float32(1) if self._weights is None else self._weights
                )
        self.counts = arrivals.counts()

    def take_corpus(self) -> Chunks[TrainingTokens]:
        return self._arrivals.take_corpus(self._weights)

    def neurons_on(self, state: State) -> np.ndarray:
        return self._arrivals.neurons_on(state)

    def record(
        self, state: State, assignments: Assignments, *, moves: np.ndarray, kept_terms: np.ndarray
    ) -> State:
        arrivals, days, ledger = self._arrivals, self._days, state.ledger
        if state.index is not None:
            state = extended(
                state,
                state.index,
                arrivals,
                assignments,
                days=days,
                moves=moves,
                kept_terms=kept_terms,
            )
        elif self.indexed:
            state = replace(state, index=index_of(arrivals, assignments, days))
        if half_life := state.history.half_life:
            ledger = ledger.take(ledger.days >= fading.horizon(self.day, half_life))
        history = state.history._replace(
            inputs=state.history.inputs + arrivals.count, folders=arrivals.folders
        )
        return replace(state, ledger=ledger.plus(arrivals.entered(self.day)), history=history)


class LocalSource(Source):
    """Anything that `BatchTokenizer` takes."""

    def __init__(self, documents: Any) -> None:
        self._documents = documents

    def read(
        self, *, tokenizer: Tokenizer, old: State | None, run: RunOptions
    ) -> AbstractContextManager[Batch]:
        ledger, folders, first = (
            (old.ledger, old.history.folders, old.history.inputs) if old else (Ledger(), (), 0)
        )
        dated, indexed = run.half_life is not None, old.index is not None if old else run.index
        with run.progress.stage("reading") as advance:
            arrivals = Arrivals(
                BatchTokenizer(self._documents, tokenizer, run.threads, first=first, dated=dated),
                ledger,
                Folders(folders),
                dated=dated,
                indexed=indexed,
                threads=run.threads,
                advance=advance,
            )
        return nullcontext(LocalBatch(arrivals, old=old, run=run, indexed=indexed))
