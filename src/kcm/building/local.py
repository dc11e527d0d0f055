"""Builds and updates on one machine, which also keep an index and a ledger of the documents."""

from collections import Counter
from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from kcm.building import changes, fading
from kcm.building.arrivals import Arrivals, among
from kcm.building.fit import Plan, fit
from kcm.building.steps import Run, Survey
from kcm.building.summary import summary
from kcm.building.update import update
from kcm.errors import InputError
from kcm.intake import Intake
from kcm.mining.index import Index, id_key
from kcm.progress import Progress
from kcm.rows import Rows
from kcm.state import Ledger, State
from kcm.strings import Strings
from kcm.text.keys import NO_KEYS, number
from kcm.text.tokenizer import Tokenizer


class Job(NamedTuple):
    data: Any
    half_life: float | None
    as_of: int | None
    indexed: bool
    threads: int
    progress: Progress


class Built(NamedTuple):
    state: State
    neurons: np.ndarray  # of the run's documents
    summary: dict[str, Any]


def _take_in(job: Job, tokenizer: Tokenizer, ledger: Ledger, first: int) -> Arrivals:
    with job.progress.stage("reading") as advance:
        dated = job.half_life is not None
        intake = Intake(job.data, tokenizer, job.threads, first, dated=dated)
        return Arrivals(
            intake, ledger, dated=dated, indexed=job.indexed, threads=job.threads, advance=advance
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


def _placements(
    arrivals: Arrivals, survey: Survey, days: np.ndarray
) -> tuple[np.ndarray, Index | None]:
    neurons = np.concatenate([part.neurons for part in survey.entries])
    if arrivals.cards is None:
        return neurons, None
    fits = np.concatenate([part.fits for part in survey.entries])
    terms = Rows.stack([part.terms for part in survey.entries if part.terms])
    survey.entries.clear()
    return neurons, Index(
        arrivals.cards,
        arrivals.notes.id_keys,
        arrivals.notes.names,
        neurons,
        fits,
        days,
        terms.indptr,
        terms.indices,
    )


def _distinct_ids(new: Index, arrivals: Arrivals, taken: np.ndarray) -> Index:
    """Add a piece of its digest to an id that an older entry, or a later one of this run, has."""
    last = np.zeros(new.size, bool)
    last[new.size - 1 - number(new.id_keys[::-1])[1]] = True
    clashes = np.flatnonzero(arrivals.fresh & (~last | among(new.id_keys, taken)))
    if not len(clashes):
        return new
    ids, keys = new.cards.ids.get(), new.id_keys.copy()
    for position in clashes.tolist():
        ids[position] += f"~{int(arrivals.notes.digests[position]) >> 32:08x}"
        keys[position] = id_key(ids[position])
    return new._replace(cards=new.cards._replace(ids=Strings.of(ids)), id_keys=keys)


def build(plan: Plan, job: Job, earlier: State | None) -> Built:
    if plan.training.grid:
        # At once, for the least vocabulary worth having; again when the real one is known.
        plan.training.check_fits(plan.training.grid, 1)
    arrivals = _take_in(job, plan.tokenizer, Ledger(), 0)
    if not arrivals.count:
        raise InputError("the input holds no documents")
    run, days = _run(job, arrivals, None)
    state, survey = fit(plan, run, earlier)
    neurons, index = _placements(arrivals, survey, days)
    index = index and _distinct_ids(index, arrivals, NO_KEYS)
    history = state.history._replace(inputs=arrivals.count)
    state = replace(state, index=index, ledger=arrivals.entered(run.day), history=history)
    return Built(state, neurons, summary(state, arrivals.counts(), survey, job.progress))


def extend(old: State, job: Job) -> Built:
    job = job._replace(indexed=old.index is not None)
    arrivals = _take_in(job, old.tokenizer, old.ledger, old.history.inputs)
    if not arrivals.count or not arrivals.fresh.any():
        report = summary(old, arrivals.counts(), None, job.progress) | {
            "changes": changes.no_changes(old)
        }
        return Built(old, arrivals.neurons_on(old), report)

    run, days = _run(job, arrivals, old)
    outcome = update(old, run)
    state, ledger = outcome.state, old.ledger
    horizon = run.day - fading.HALF_LIVES_KEPT * job.half_life if job.half_life else -np.inf
    with job.progress.stage("indexing"):
        neurons, index = _placements(arrivals, outcome.survey, days)
        if index is not None and old.index is not None:
            moved = np.append(outcome.moves, np.int32(-1))[old.index.neurons]
            replaced = among(old.index.names, arrivals.notes.names[arrivals.revised])
            gone = replaced & (moved >= 0)
            weights = fading.weights(old.index.days[gone], run.day, job.half_life or np.inf)
            hits = np.maximum(state.hits - np.bincount(moved[gone], weights, len(state.hits)), 0)
            kept = old.index._replace(neurons=moved).keep(~replaced & (old.index.days >= horizon))
            index = _distinct_ids(index, arrivals, kept.id_keys).keep(
                arrivals.fresh & (days >= horizon)
            )
            index = Index.join([kept, index])
            if not outcome.kept_terms.all():
                index = index.renumbered(
                    np.where(outcome.kept_terms, np.cumsum(outcome.kept_terms) - 1, -1)
                )
            state = replace(state, index=index, hits=hits)
        if job.half_life:
            ledger = ledger.take(ledger.days >= horizon)
        history = state.history._replace(inputs=old.history.inputs + arrivals.count)
        state = replace(state, ledger=ledger.plus(arrivals.entered(run.day)), history=history)
    report = summary(state, arrivals.counts(), outcome.survey, job.progress)
    return Built(
        state, neurons, report | {"changes": changes.changes(old, outcome._replace(state=state))}
    )
