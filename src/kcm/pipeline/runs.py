"""A build and an update from start to end, for any source of documents."""

import logging
from copy import deepcopy
from dataclasses import replace
from typing import Any, NamedTuple, cast

import numpy as np

from kcm.corpus.fields import Remembered
from kcm.errors import InputError
from kcm.maps.matching import Assignments
from kcm.maps.revisions import count_moves, next_revision
from kcm.maps.state import LastUpdate, State
from kcm.pipeline.ageing import is_outgrown
from kcm.pipeline.batch import Batch, Source
from kcm.pipeline.build import build
from kcm.pipeline.changes import changes, no_changes, repeated_changes
from kcm.pipeline.labelling import label
from kcm.pipeline.options import MapOptions, RunOptions
from kcm.pipeline.table_batch import TableSource
from kcm.pipeline.update import update
from kcm.topics.succession import LIGHTEST_TOPIC
from kcm.upkeep import forgetting

logger = logging.getLogger("kcm")


class Result(NamedTuple):
    """What a run gives back."""

    state: State
    neurons: np.ndarray  # of the run's documents
    summary: dict[str, Any]


def _result(
    state: State,
    batch: Batch,
    assignments: Assignments | None,
    median_fit: float | None,
    *,
    run: RunOptions,
    **more: Any,
) -> Result:
    summary: dict[str, Any] = {
        "counts": batch.counts._asdict(),
        "map": state.overview,
        "quality": {
            "median_fit": median_fit,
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
        state, assignments, median_fit = build(batch, options=options, run=run, start_from=earlier)
        moves = count_moves(earlier, state) if earlier else {}
        state = next_revision(earlier, state)
        result = _result(state, batch, assignments, median_fit, run=run, **moves)
    for name in result.summary["unmatched_seeds"]:
        logger.warning("the seed topic %r matches no documents, so it has no topic yet", name)
    return result


def count_kept(given: int | None, state: State) -> int | None:
    """The count for training a map again. One that was given stays what edits, new subjects and
    fading have made of it, once the map has had the documents to reach it."""
    if given is None or state.lineage.next_id < given:
        return given
    return max(int(np.sum(state.topics.sizes(state.hits) >= LIGHTEST_TOPIC)), 1)


def _trained_again(state: State, entered: int, *, options: MapOptions, run: RunOptions) -> State:
    """The map built again from its own table, in which so many rows have just `entered`."""
    if options.training.grid:  # it may have grown since it was asked for
        options = replace(options, training=options.training._replace(grid=state.grid))
    options = replace(options, n_topics=count_kept(options.n_topics, state))
    run = replace(run, as_of=None, annotations=None)
    with TableSource(state).read(tokenizer=state.tokenizer, old=None, run=run) as batch:
        return build(batch, options=options, run=run, start_from=state, unreported=entered)[0]


def run_update(old: State, source: Source, *, options: MapOptions, run: RunOptions) -> Result:
    """Add documents to a map. If it has outgrown its training, and can, it is trained again."""
    run = replace(run, field_names=old.history.field_names)
    with source.read(tokenizer=old.tokenizer, old=old, run=run) as batch:
        last = old.history.last_update
        retried = (
            last.changes if last and last.digest == batch.digest and not batch.entering else None
        )
        is_retry = retried is not None
        if not batch.changes_map:
            report = repeated_changes(retried, no_changes(old))
            return _result(old, batch, None, None, run=run, changes=report, retry=is_retry)
        updated = update(old, batch, run=run, is_count_given=options.n_topics is not None)
        state = updated.state
        if retrained := is_outgrown(state):
            state = _trained_again(state, batch.entering, options=options, run=run)
        else:
            state = label(state, threads=batch.threads, progress=run.progress)
        report = changes(old, updated._replace(state=state), entered=batch.entering)
        report = repeated_changes(retried, report | {"trained_again": retrained})
        state = state.with_history(last_update=LastUpdate(batch.digest, report))
        state = next_revision(old, forgetting.without_revised_words(old, state, batch.revised))
        report = deepcopy(cast(LastUpdate, state.history.last_update).changes)
        return _result(
            state,
            batch,
            updated.assignments,
            updated.median_fit,
            run=run,
            changes=report,
            retry=is_retry,
        )
