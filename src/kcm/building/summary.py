"""A run's machine-readable summary."""

from typing import Any

import numpy as np

from kcm.building.steps import Survey
from kcm.corpus.dates import iso
from kcm.progress import Progress
from kcm.state import State


def overview(state: State) -> dict[str, Any]:
    return {
        "shape": list(state.grid),
        "documents": round(state.hits.sum()),
        "terms": len(state.vocabulary),
        "topics": len(state.topics.ids),
        "indexed": None if state.index is None else state.index.size,
        "as_of": iso(state.history.day),
        "half_life": state.history.half_life,
    }


def summary(
    state: State, counts: dict[str, int], survey: Survey | None, progress: Progress
) -> dict[str, Any]:
    return {
        "counts": counts,
        "map": overview(state),
        "quality": {
            "median_fit": survey.fit_quantile(0.5) if survey else None,
            "poor_fit_below": state.history.poor_fit,
            "empty_neurons": int(np.count_nonzero(state.hits == 0)),
        },
        "seconds": progress.seconds,
    }
