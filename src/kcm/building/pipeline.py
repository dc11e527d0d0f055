"""A build and an update from start to end, for any source of documents."""

from typing import Any, NamedTuple

import numpy as np

from kcm.building.batch import Batch, Source
from kcm.building.changes import changes, no_changes
from kcm.building.fit import fit
from kcm.building.options import MapOptions, RunOptions
from kcm.building.update import update
from kcm.errors import InputError
from kcm.maps.state import State
from kcm.mining.assignment import Assignments


class Result(NamedTuple):
    """What a run gives back."""

    state: State
    neurons: np.ndarray  # of the run's documents
    summary: dict[str, Any]


def _result(
    state: State, batch: Batch, assignments: Assignments | None, *, run: RunOptions, **more: Any
) -> Result:
    summary = {
        "counts": batch.counts._asdict(),
        "map": state.overview,
        "quality": {
            "median_fit": assignments.fit_quantile(0.5) if assignments else None,
            "poor_fit_below": state.history.poor_fit,
            "empty_neurons": int(np.count_nonzero(state.hits == 0)),
        },
        "seconds": run.progress.seconds,
    }
    if run.annotations:
        with run.progress.stage("annotating"):
            run.annotations(batch.annotations(state))
    neurons = assignments.documents.neurons if assignments else batch.neurons_on(state)
    return Result(state, neurons, summary | more)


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
    with source.read(tokenizer=options.tokenizer, old=None, run=run) as batch:
        if not batch.counts.records:
            raise InputError("the input holds no documents")
        state, assignments = fit(batch, options=options, run=run, earlier=earlier)
        return _result(state, batch, assignments, run=run)


def run_update(old: State, source: Source, *, run: RunOptions) -> Result:
    """Add documents to a map."""
    with source.read(tokenizer=old.tokenizer, old=old, run=run) as batch:
        if not batch.changes_map:
            return _result(old, batch, None, run=run, changes=no_changes(old))
        updated = update(old, batch, run=run)
        report = changes(old, updated)
        return _result(updated.state, batch, updated.assignments, run=run, changes=report)
