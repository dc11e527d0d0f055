"""A build and an update from start to end, for any source of documents."""

import logging
from copy import deepcopy
from dataclasses import replace
from typing import Any, NamedTuple, cast

import numpy as np

from kcm.building import forgetting
from kcm.building.batch import Batch, Source
from kcm.building.changes import can_train_again, changes, is_outgrown, no_changes, repeated_changes
from kcm.building.fit import fit
from kcm.building.options import MapOptions, RunOptions
from kcm.building.refit import TableSource
from kcm.building.update import update
from kcm.corpus.fields import Remembered
from kcm.errors import InputError
from kcm.maps.state import LastUpdate, State
from kcm.mining.assignment import Assignments

logger = logging.getLogger("kcm")


class Result(NamedTuple):
    """What a run gives back."""

    state: State
    neurons: np.ndarray  # of the run's documents
    summary: dict[str, Any]


def _result(
    state: State, batch: Batch, assignments: Assignments | None, *, run: RunOptions, **more: Any
) -> Result:
    summary: dict[str, Any] = {
        "counts": batch.counts._asdict(),
        "map": state.overview,
        "quality": {
            "median_fit": assignments.fit_quantile(0.5) if assignments else None,
            "poor_fit_below": state.history.poor_fit,
            "empty_neurons": int(np.count_nonzero(state.hits == 0)),
        },
        "seconds": run.progress.seconds,
    }
    edits = state.topics.edits
    summary["unmatched_seeds"] = [
        name for name in edits.seeds if edits.topic_of(name) not in state.topics.ids
    ]
    if run.annotations:
        with run.progress.stage("annotating"):
            run.annotations(batch.annotations(state))
    return Result(state, batch.neurons_on(state, assignments), summary | more)


def run_build(
    source: Source, *, options: MapOptions, run: RunOptions, earlier: State | None
) -> Result:
    """Build a map. It takes its layout and topic ids from an `earlier` one, if given."""
    if options.training.algorithm == "online" and not source.sequential:
        raise InputError(
            "online training takes one document after another, so it cannot run on Spark"
        )
    if options.training.grid:
        # Refuse an impossible shape before reading. It is checked again with the real vocabulary.
        options.training.check_fits(options.training.grid, 1)
    if earlier:
        own = earlier.tokenizer.settings
        options = replace(
            options,
            tokenizer=options.tokenizer.edited(dropped=own.dropped_words, added=own.added_words),
        )
        run = replace(run, field_names=earlier.history.field_names)
    with source.read(tokenizer=options.tokenizer, old=None, run=run) as batch:
        run = replace(run, field_names=Remembered(run.field_names).under(source.field_names))
        if not batch.counts.records:
            raise InputError("the input holds no documents")
        state, assignments = fit(batch, options=options, run=run, earlier=earlier)
        result = _result(state, batch, assignments, run=run)
    for name in result.summary["unmatched_seeds"]:
        logger.warning("the seed topic %r matches no documents, so it has no topic yet", name)
    return result


def _trained_again(state: State, *, options: MapOptions, run: RunOptions) -> State:
    """The map laid out anew from its table, with every document in the topic that it has."""
    if options.training.grid:  # it may have grown since it was asked for
        options = replace(options, training=options.training._replace(grid=state.grid))
    run = replace(run, as_of=None, annotations=None)
    with TableSource(state, keep_topics=True).read(
        tokenizer=state.tokenizer, old=None, run=run
    ) as batch:
        return fit(batch, options=replace(options, n_topics=None), run=run, earlier=state)[0]


def run_update(old: State, source: Source, *, options: MapOptions, run: RunOptions) -> Result:
    """Add documents to a map. If it has outgrown its training, and can, it is trained again."""
    run = replace(run, field_names=old.history.field_names)
    with source.read(tokenizer=old.tokenizer, old=old, run=run) as batch:
        state, assignments, report = old, None, no_changes(old)
        if batch.changes_map:
            updated = update(old, batch, run=run)
            if retrained := is_outgrown(updated.state) and can_train_again(updated.state):
                updated = updated._replace(
                    state=_trained_again(updated.state, options=options, run=run)
                )
            state, assignments = updated.state, updated.assignments
            report = changes(old, updated, entered=batch.entering) | {"trained_again": retrained}
        last = old.history.last_update
        is_retry = bool(last and last.digest == batch.digest and not batch.entering)
        if last and is_retry:
            report = repeated_changes(last.changes, report)
        if batch.changes_map:
            state = state.with_history(last_update=LastUpdate(batch.digest, report))
            state = forgetting.without_revised_words(old, state, batch.revised)
            report = deepcopy(cast(LastUpdate, state.history.last_update).changes)
        return _result(state, batch, assignments, run=run, changes=report, retry=is_retry)
