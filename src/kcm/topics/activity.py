"""What the order of a map's documents says about its topics."""

import numpy as np

from kcm.maps.state import State
from kcm.topics.clustering import smallest_topic

# A map's recent documents are this many times its smallest topic. Fewer notice a burst sooner, and
# more notice a smaller share.
RECENT_TOPICS = 16
# What the log of a topic's recent share, over its usual share, counts for beside a cosine. Higher
# keeps strays out of topics that have gone quiet, and notices their return later.
PRIOR_WEIGHT = 0.03


def priors(state: State, arriving: int) -> np.ndarray | float:
    """What is added to the cosines of so many arriving documents with each cluster's centre.

    It is below 0 for a cluster that has gone quiet. It is never above, or a busy one would grow
    into a catch-all. The past says less about a larger batch.
    """
    if state.documents.index is None:
        return 0
    count, neurons = len(state.clusters.ids), state.index.neurons
    latest = state.documents.latest(round(RECENT_TOPICS * smallest_topic(state.hits.sum())))
    recent, overall = (
        np.bincount(state.clusters.groups[some[some >= 0]], minlength=count)
        for some in (neurons[latest], neurons)
    )
    shares = overall / max(overall.sum(), 1)
    ratios = (recent + shares * arriving + 1) / (shares * (recent.sum() + arriving) + 1)
    return (PRIOR_WEIGHT * np.log(np.minimum(ratios, 1))).astype(np.float32)


def separations(groups: np.ndarray, count: int) -> np.ndarray:
    """How far each two of so many clusters had their documents at different times, from 0 to 1.

    Args:
        groups: Each document's cluster, or -1, in the order in which they came.
    """
    rows = np.flatnonzero(groups >= 0)
    sizes = np.bincount(groups[rows], minlength=count)
    means, squares = (
        np.bincount(groups[rows], rows**power, count) / np.maximum(sizes, 1) for power in (1.0, 2.0)
    )
    # Within the recent documents the order is chance: a small map's first guesses all lie there.
    variances = squares - means**2 + (RECENT_TOPICS * smallest_topic(len(rows)) / 2) ** 2 + 1
    return np.minimum((means - means[:, None]) ** 2 / (variances + variances[:, None]), 1)
