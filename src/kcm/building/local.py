"""Builds and updates on one machine, which also keep an index and a ledger of the documents."""

from collections import Counter
from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from kcm.building import fading
from kcm.building.arrivals import Arrivals
from kcm.building.fit import Plan, fit
from kcm.building.folders import Folders
from kcm.building.indexing import extended, index_of
from kcm.building.steps import Run
from kcm.building.summary import Built, built, unchanged, updated
from kcm.building.update import update
from kcm.errors import InputError
from kcm.intake import Intake
from kcm.progress import Progress
from kcm.state import Ledger, State
from kcm.text.tokenizer import Tokenizer


class Job(NamedTuple):
    data: Any
    half_life: float | None
    as_of: int | None
    indexed: bool
    threads: int
    progress: Progress


def _take_in(job: Job, tokenizer: Tokenizer, old: State | None) -> Arrivals:
    ledger, folders, first = (
        (old.ledger, old.history.folders, old.history.inputs) if old else (Ledger(), (), 0)
    )
    with job.progress.stage("reading") as advance:
        dated = job.half_life is not None
        intake = Intake(job.data, tokenizer, job.threads, first, dated=dated)
        return Arrivals(
            intake,
            ledger,
            Folders(folders),
            dated=dated,
            indexed=job.indexed,
            threads=job.threads,
            advance=advance,
        )


def _run(job: Job, arrivals: Arrivals, old: State | None) -> tuple[Run, np.ndarray]:
    day = fading.run_day(job.as_of, Counter(arrivals.notes.days[arrivals.fresh].tolist()))
    days = fading.dated(arrivals.notes.days, day)
    day, ledger = (max(day, old.history.day), old.ledger) if old else (day, Ledger())
    # Once an article has half faded, a reprint of it counts again.
    arrivals.find_reprints(
        ledger.signatures[ledger.days > day - job.half_life] if job.half_life else ledger.signatures
    )
    weights = fading.weights(days, day, job.half_life) if job.half_life else None
    if arrivals.repeated.any():
        weights = arrivals.fresh * (np.float32(1) if weights is None else weights)
    corpus = partial(arrivals.take_corpus, weights)
    counted = int(arrivals.counted.sum())
    return Run(
        corpus, counted, day, job.half_life, True, job.indexed, job.threads, job.progress
    ), days


def build(plan: Plan, job: Job, earlier: State | None) -> Built:
    if plan.training.grid:
        # At once, for the least vocabulary worth having; again when the real one is known.
        plan.training.check_fits(plan.training.grid, 1)
    arrivals = _take_in(job, plan.tokenizer, None)
    if not arrivals.count:
        raise InputError("the input holds no documents")
    run, days = _run(job, arrivals, None)
    state, survey = fit(plan, run, earlier)
    neurons, index = survey.neurons, index_of(arrivals, survey, days) if job.indexed else None
    history = state.history._replace(inputs=arrivals.count, folders=arrivals.folders)
    state = replace(state, index=index, ledger=arrivals.entered(run.day), history=history)
    return built(state, survey, neurons, arrivals.counts(), job.progress)


def extend(old: State, job: Job) -> Built:
    job = job._replace(indexed=old.index is not None)
    arrivals = _take_in(job, old.tokenizer, old)
    if not arrivals.count or not arrivals.fresh.any():
        return unchanged(old, arrivals.neurons_on(old), arrivals.counts(), job.progress)

    run, days = _run(job, arrivals, old)
    outcome = update(old, run)
    state, neurons, ledger = outcome.state, outcome.survey.neurons, old.ledger
    with job.progress.stage("indexing"):
        if old.index is not None:
            state = extended(old.index, outcome, arrivals, days, run)
        if job.half_life:
            ledger = ledger.take(ledger.days >= fading.horizon(run.day, job.half_life))
        history = state.history._replace(
            inputs=old.history.inputs + arrivals.count, folders=arrivals.folders
        )
        state = replace(state, ledger=ledger.plus(arrivals.entered(run.day)), history=history)
    return updated(old, outcome._replace(state=state), neurons, arrivals.counts(), job.progress)
