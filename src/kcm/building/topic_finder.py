"""Find the topics of a map that is being built, and give each a region."""

from dataclasses import replace
from functools import partial

import numpy as np

from kcm.building.options import MapOptions
from kcm.building.warm_start import WarmStart
from kcm.documents.query import tf_idf
from kcm.kernels.linalg import transposed
from kcm.kernels.rows import Rows
from kcm.mining import clustering, regions
from kcm.mining.edits import Edits
from kcm.mining.lineage import Lineage, Profiles
from kcm.mining.seeds import Seeds, seed_scores, seeded_clusters
from kcm.som.blocks import Block
from kcm.som.grid import Grid
from kcm.som.metric import Metric
from kcm.som.neighbourhood import Neighbourhood
from kcm.som.regions import Regions, centres_of
from kcm.som.sums import Sums
from kcm.text.vocabulary import Vocabulary

# A neuron goes to the topic with most documents on and around it, within this many cells. Wider
# gives rounder regions, and fewer neurons to small topics.
VOTING_SIGMA = 0.5


class TopicFinder:
    """Finds the topics of a sample on a map, and gives each a region.

    Args:
        block, counts: The sample, and how often each of its documents holds each term.

    Attributes:
        neuron_clusters, sample_clusters, lineage, edits, term_weights: What the latest call found.
    """

    def __init__(
        self,
        block: Block,
        counts: Rows,
        vocabulary: Vocabulary,
        metric: Metric,
        grid: Grid,
        *,
        options: MapOptions,
        warm: WarmStart | None,
        threads: int,
    ) -> None:
        self._block, self._vocabulary, self._metric, self._grid = block, vocabulary, metric, grid
        self._options, self._warm, self._threads = options, warm, threads
        self._counts = counts
        edits = warm.topics().edits if warm else Edits()
        self.edits = replace(edits, seeds={**edits.seeds, **options.seeds})

    def _discover(
        self, block: Block, neurons: np.ndarray, sums: Sums, metric: Metric, count: int | None
    ) -> np.ndarray:
        """Under a half-life, a document has only its weight's chance of being looked at."""
        weights, threads = block.part.sample_weight, self._threads
        find = partial(clustering.find_topics, n_topics=count, threads=threads)
        if weights is None:
            return find(block, neurons, sums, self._grid, metric)
        drawn = (
            np.random.default_rng(self._options.training.seed).random(len(weights)) * weights.max()
            < weights
        )
        some = Block.of(block.part.take(drawn)._replace(sample_weight=None), metric, threads)
        found = find(some, neurons[drawn], sums, self._grid, metric)
        groups = block.winners(
            centres_of(some.sums(found, found.max() + 1, threads), metric), None, threads
        ).copy()
        groups[drawn] = found
        return groups

    def _groups(
        self, block: Block, neurons: np.ndarray, sums: Sums, metric: Metric
    ) -> tuple[np.ndarray, np.ndarray, dict[str, int]]:
        """Each row's cluster, each cluster's position among the earlier map's or -1, and each
        seed's cluster."""
        warm, given, count = self._warm, block.part.groups, self._options.n_topics
        if warm and given is not None:
            return given, np.arange(len(warm.ids)), {}
        seeds = self.edits.seeds
        groups = None
        fixed = np.zeros(0, bool)
        if warm and warm.is_related and count in (None, len(warm.ids), len(warm.topics().ids)):
            groups = warm.continued(
                block, metric, seed=self._options.training.seed, threads=self._threads
            )
        if warm and groups is not None and len(np.unique(groups)) <= self._grid.size:
            living = self.edits.resolved(warm.ids[np.unique(groups[groups < len(warm.ids)])])
            seeds = {
                name: words
                for name, words in seeds.items()
                if self.edits.topic_of(name) not in living
            }
            fixed, count = warm.edited, None
        else:
            groups = self._discover(block, neurons, sums, metric, None if seeds else count)
        earlier, first = len(fixed), max(groups.max() + 1, len(fixed))
        if seeds:
            groups = self._seeded(block, groups, seeds, metric, np.pad(fixed, (0, first - earlier)))
            if count or len(np.unique(groups)) > self._grid.size:
                groups, first = self._others_recounted(
                    block, neurons, sums, metric, groups - first, count or self._grid.size
                )
        used, groups = np.unique(groups, return_inverse=True)
        seeded = {
            name: int(np.searchsorted(used, n)) for n, name in enumerate(seeds, first) if n in used
        }
        return groups, np.where(used < earlier, used, -1), seeded

    def _seeded(
        self, block: Block, groups: np.ndarray, seeds: Seeds, metric: Metric, fixed: np.ndarray
    ) -> np.ndarray:
        columns = transposed(tf_idf(self._counts, self._vocabulary.idf), self._threads)
        scores = seed_scores(columns, seeds, self._options.tokenizer, self._vocabulary)
        return seeded_clusters(block, groups, scores, metric, fixed=fixed, threads=self._threads)

    def _others_recounted(
        self,
        block: Block,
        neurons: np.ndarray,
        sums: Sums,
        metric: Metric,
        seeds: np.ndarray,
        count: int,
    ) -> tuple[np.ndarray, int]:
        """So many clusters in all, given each row's seed or a negative number. Also returns the
        first seed's cluster."""
        others, used = seeds < 0, np.unique(seeds[seeds >= 0])
        if not others.any() or count <= len(used):
            moved = clustering.k_means(
                block, clustering.renumbered(np.maximum(seeds, -1)), metric, 1, self._threads
            )
            return used[moved], 0
        some = Block.of(block.part.take(others), metric, self._threads)
        groups = seeds + count
        groups[others] = self._discover(some, neurons[others], sums, metric, count - len(used))
        return groups, count

    def __call__(self, sums: Sums, neurons: np.ndarray) -> Regions:
        """Find the topics, given where the sample lies on a map with these sums."""
        grid, threads, vocabulary = self._grid, self._threads, self._vocabulary
        weights = self.term_weights = clustering.topic_term_weights(
            sums, grid, vocabulary.idf, threads
        )
        metric = Metric(
            cosine=True, term_weights=weights, blend=self._metric.blend and clustering.TOPIC_BLEND
        )
        groups, earlier, seeded = self._groups(
            self._block.under(metric, threads), neurons, sums, metric
        )

        topic_sums = self._block.sums(groups, len(earlier), threads)
        profiles = Profiles.of(topic_sums, vocabulary)
        ids = np.arange(len(earlier))
        self.lineage = Lineage.blank().with_topics(ids, profiles)
        if self._warm:
            ids, self.lineage = self._warm.ids_for(profiles, earlier)
        for name, group in seeded.items():
            self.edits = self.edits.with_seeded(name, int(ids[group]))
        votes = np.zeros((grid.size, len(earlier)))
        np.add.at(votes, (neurons[groups >= 0], groups[groups >= 0]), 1)
        # The faint, wide part gives a neuron that is far from any document a side to take.
        votes = Neighbourhood(grid, VOTING_SIGMA).smooth(votes) + 1e-4 * Neighbourhood(
            grid, max(grid.shape) / 4
        ).smooth(votes)
        neuron_groups = regions.by_votes(votes, grid.edges())
        self.neuron_clusters = ids[neuron_groups]
        self.sample_clusters = np.where(groups >= 0, ids[groups], -1)
        return Regions(neuron_groups, centres_of(topic_sums, metric, threads))
