"""What a run gives back: the state, and a machine-readable summary."""

from typing import Any, NamedTuple

import numpy as np

from kcm.building.changes import changes, no_changes
from kcm.building.steps import Survey
from kcm.building.update import Outcome
from kcm.progress import Progress
from kcm.state import State


class Counts(NamedTuple):
    """What became of a run's records."""

    records: int
    trained: int = 0
    duplicates: int = 0
    repeats: int = 0
    revisions: int = 0
    empty: int = 0
    unreadable: int = 0
    skipped_files: int = 0


class Built(NamedTuple):
    state: State
    neurons: np.ndarray  # of the run's documents
    summary: dict[str, Any]


def built(
    state: State,
    survey: Survey | None,
    neurons: np.ndarray,
    counts: Counts,
    progress: Progress,
    **more: Any,
) -> Built:
    quality = {
        "median_fit": survey.fit_quantile(0.5) if survey else None,
        "poor_fit_below": state.history.poor_fit,
        "empty_neurons": int(np.count_nonzero(state.hits == 0)),
    }
    summary = {"counts": counts._asdict(), "map": state.overview, "quality": quality}
    return Built(state, neurons, summary | {"seconds": progress.seconds} | more)


def updated(
    old: State, outcome: Outcome, neurons: np.ndarray, counts: Counts, progress: Progress
) -> Built:
    return built(
        outcome.state, outcome.survey, neurons, counts, progress, changes=changes(old, outcome)
    )


def unchanged(old: State, neurons: np.ndarray, counts: Counts, progress: Progress) -> Built:
    return built(old, None, neurons, counts, progress, changes=no_changes(old))
