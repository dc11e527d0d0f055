"""Builds and updates from a DataFrame."""

from contextlib import ExitStack
from dataclasses import replace
from typing import Any

import numpy as np

from kcm.building import fading
from kcm.building.fit import fit as fit_state
from kcm.building.steps import Run
from kcm.building.summary import Built, Counts, built, unchanged, updated
from kcm.building.update import update as update_state
from kcm.corpus.fields import Names
from kcm.corpus.reader import Account
from kcm.errors import InputError
from kcm.model import KeywordClusterMap
from kcm.progress import Watcher
from kcm.spark.arrivals import corpus_of, take_in
from kcm.spark.frames import columns_of, portable
from kcm.state import Ledger, State
from kcm.text.repeats import BANDS, Counted


def _counted(chunk: Counted) -> int:
    return int(chunk.counts.sum())


def _with_batch(state: State, digest: int, day: int) -> State:
    """The whole batch is one entry in the ledger."""
    digests = np.array([digest], np.uint64)
    signatures = np.tile(digests, (1, BANDS)).view(np.uint8)
    entry = Ledger(digests, np.zeros_like(digests), signatures, np.array([day], np.int32))
    return replace(state, ledger=state.ledger.plus(entry))


def _learn(
    model: KeywordClusterMap,
    old: State | None,
    frame: Any,
    names: Names,
    as_of: Any,
    watcher: Watcher | None,
) -> Built:
    job, plan, nowhere = model._job(None, as_of, watcher), model._plan(), np.arange(0)
    if not old and plan.training.algorithm != "batch":
        raise InputError(
            "online training takes one document after another, so it cannot run on Spark"
        )
    tokenizer = portable((old or plan).tokenizer)
    with ExitStack() as cleanup:
        with job.progress.stage("reading"):
            cuts, totals = take_in(frame, names, tokenizer, bool(job.half_life), cleanup)
        records, unreadable, eligible = totals[:3]
        Account(records=records, unreadable=unreadable, first_error="too large or misdated").check()
        counts = Counts(records, unreadable=unreadable, empty=records - unreadable - eligible)
        if old and np.uint64(totals.digest) in old.ledger.digests:
            counts = counts._replace(empty=0, repeats=records - unreadable)
        if old and (counts.repeats or not eligible):
            return unchanged(old, nowhere, counts, job.progress)
        if not eligible:
            raise InputError("the frame holds no usable words")

        run_day = fading.run_day(job.as_of, totals.days)
        day = max(run_day, old.history.day) if old else run_day
        corpus = corpus_of(cuts, run_day, day, job.half_life, cleanup)
        trained = corpus.reduce(_counted, int.__add__)
        counts = counts._replace(trained=trained, duplicates=eligible - trained)
        run = Run(
            lambda: corpus, trained, day, job.half_life, False, False, _cores(frame), job.progress
        )
        if old:
            outcome = update_state(old, run)
            outcome = outcome._replace(state=_with_batch(outcome.state, totals.digest, day))
            return updated(old, outcome, nowhere, counts, job.progress)
        state, survey = fit_state(plan, run, None)
        return built(_with_batch(state, totals.digest, day), survey, nowhere, counts, job.progress)


def _cores(frame: Any) -> int:
    return int(frame.sparkSession.sparkContext.getConf().get("spark.task.cpus", "1"))


def fit(
    model: KeywordClusterMap,
    frame: Any,
    *,
    text: str | None = None,
    title: str | None = None,
    date: str | None = None,
    as_of: Any = None,
    progress: Watcher | None = None,
) -> KeywordClusterMap:
    """Fit a model on a DataFrame and return it. It holds nothing a document, so has no index.

    `text`, `title` and `date` name the columns, if their names are unusual.
    """
    names = columns_of(frame, text, title, date)
    return model._adopt(_learn(model, None, frame, names, as_of, progress))


def update(
    model: KeywordClusterMap,
    frame: Any,
    *,
    text: str | None = None,
    title: str | None = None,
    date: str | None = None,
    as_of: Any = None,
    progress: Watcher | None = None,
) -> KeywordClusterMap:
    """Add a DataFrame's documents to a fitted model. The same batch again changes nothing."""
    if model._fitted.index is not None:
        raise InputError(
            "Spark cannot add to a search index: save the map with index=False and load it again"
        )
    names = columns_of(frame, text, title, date)
    return model._adopt(_learn(model, model._fitted, frame, names, as_of, progress))
