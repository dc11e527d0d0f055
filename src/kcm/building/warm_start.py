"""A rebuild that starts from an earlier map and keeps its topic ids."""

from typing import NamedTuple

import numpy as np

from kcm.building import allocation
from kcm.building.fading import eroded
from kcm.kernels.linalg import scaled, top_per_row, transposed
from kcm.maps.state import State
from kcm.mining import regions
from kcm.mining.embedding import embed
from kcm.mining.topics import find_regions
from kcm.parallel.chunks import Chunks
from kcm.som.blocks import Block
from kcm.som.codebook import Codebook
from kcm.som.grid import Grid
from kcm.som.metric import Metric
from kcm.som.sums import Sums
from kcm.text.vocabulary import Vocabulary

_PROFILE_TERMS = 200
# With less of the corpus's words than this, the earlier map is of no use.
_LEAST_SHARED = 0.3


class WarmStart(NamedTuple):
    """The earlier map over the new vocabulary, with room made for new subjects."""

    sums: Sums
    grid: Grid
    ids: np.ndarray
    metric: Metric
    smoothing: float

    def on(self, grid: Grid) -> Sums:
        """The sums, stretched over another grid."""
        return self.sums.grouped(self.grid.rescale(grid), grid.size)

    def most_similar(self, sums: Sums, threads: int) -> np.ndarray:
        """The earlier topic that each neuron of a new map is most like."""
        weights = self.metric.term_weights
        profiles = top_per_row(
            transposed(scaled(sums.totals, weights), threads), _PROFILE_TERMS, threads
        )
        codebook = Codebook(self.sums, self.metric, self.grid, self.smoothing, threads)
        return self.ids[
            codebook.search(scaled(profiles, by_column=1 / weights), threads).winners[:, 0]
        ]


def prepare(
    earlier: State, vocabulary: Vocabulary, blocks: Chunks[Block], count: int, threads: int
) -> WarmStart | None:
    numbers = earlier.vocabulary.known.find(vocabulary.terms.keys)
    frequencies = vocabulary.terms.frequencies
    if frequencies[numbers >= 0].sum() < _LEAST_SHARED * frequencies.sum():
        return None
    padded = earlier.sums.widened(len(earlier.vocabulary) + 1)
    sums = padded._replace(totals=padded.totals.take(numbers))
    metric = Metric(cosine=True, term_weights=vocabulary.idf)
    codebook = Codebook(sums, metric, earlier.grid, earlier.smoothing, threads)
    hits = earlier.hits * vocabulary.documents / earlier.hits.sum()
    site = allocation.Site(sums, hits, earlier.topics.of_neurons, earlier.topics.next_id)
    if made := allocation.for_new_subjects(
        site, codebook, metric, blocks, count, vocabulary.documents, earlier.seed, threads
    ):
        sums = made.site.sums.merge(made.seeds, threads)
    return WarmStart(
        sums, earlier.grid, made.site.ids if made else site.ids, metric, earlier.smoothing
    )


def _by_overlap(
    groups: np.ndarray, old_ids: np.ndarray, hits: np.ndarray, next_id: int
) -> np.ndarray:
    """Each region takes the old id that most of it carries, unless a larger share has."""
    overlap = np.zeros((groups.max() + 1, next_id))
    np.add.at(overlap, (groups, old_ids), hits)
    sizes, ids = np.bincount(groups, hits), np.full(len(overlap), -1)
    for flat in np.argsort(-overlap, axis=None, kind="stable")[
        : np.count_nonzero(overlap)
    ].tolist():
        group, old = divmod(flat, next_id)
        if ids[group] < 0 and old not in ids and 3 * overlap[group, old] > sizes[group]:
            ids[group] = old
    ids[ids < 0] = next_id + np.arange(np.count_nonzero(ids < 0))
    return ids[groups]


def topic_ids(
    inherited: WarmStart,
    sums: Sums,
    grid: Grid,
    hits: np.ndarray,
    n_topics: int | None,
    next_id: int,
    threads: int,
) -> np.ndarray:
    """Each neuron's topic id: an earlier one where the subject is the same, else a new one."""
    old_ids = inherited.most_similar(sums, threads)
    if n_topics not in (None, len(np.unique(old_ids[hits > 0]))):
        groups = find_regions(sums, grid, hits, n_topics, threads)
        return _by_overlap(groups, old_ids, hits, max(next_id, inherited.ids.max() + 1))
    # An empty neuron is like nothing, so it sides with the documents nearest to it.
    old_ids = np.where(sums.masses > 0, old_ids, eroded(old_ids, sums.masses, grid, 1))
    ids, groups = np.unique(old_ids, return_inverse=True)
    vectors = embed(sums, grid, hits, len(ids), threads)
    return ids[regions.connect(groups, vectors, grid.edges(), hits > 0)]
