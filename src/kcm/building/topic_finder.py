"""Find the topics of a map that is being built, and give each a region."""

from functools import partial

import numpy as np

from kcm.building.options import MapOptions
from kcm.building.warm_start import WarmStart
from kcm.mining import clustering, regions
from kcm.mining.lineage import Lineage, Profiles
from kcm.som.blocks import Block
from kcm.som.codebook import Codebook
from kcm.som.grid import Grid, Neighbourhood
from kcm.som.metric import Metric
from kcm.som.regions import Regions, centres_of
from kcm.som.sums import Sums
from kcm.text.vocabulary import Vocabulary

# A neuron goes to the topic with most documents on and around it, within this many cells. Wider
# gives rounder regions, and fewer neurons to small topics.
VOTING_SIGMA = 0.5


class TopicFinder:
    """Finds the topics of a sample on a map, and gives each a region.

    Attributes:
        neuron_topics, lineage, term_weights: What the latest call found.
    """

    def __init__(
        self,
        block: Block,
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

    def _discover(
        self, block: Block, neurons: np.ndarray, sums: Sums, metric: Metric
    ) -> np.ndarray:
        """Under a half-life, a document has only its weight's chance of being looked at."""
        weights, threads = block.part.sample_weight, self._threads
        find = partial(clustering.find_topics, n_topics=self._options.n_topics, threads=threads)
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
    ) -> tuple[np.ndarray, np.ndarray]:
        """Each row's topic, and each topic's position among the earlier map's, or -1."""
        warm, given = self._warm, block.part.groups
        if warm and given is not None:
            return given, np.arange(len(warm.ids))
        if warm and warm.is_related and self._options.n_topics in (None, len(warm.ids)):
            groups = warm.continued(
                block, metric, seed=self._options.training.seed, threads=self._threads
            )
            used, groups = np.unique(groups, return_inverse=True)
            if len(used) <= self._grid.size:
                return groups, np.where(used < len(warm.ids), used, -1)
        groups = self._discover(block, neurons, sums, metric)
        return groups, np.full(groups.max() + 1, -1)

    def __call__(self, sums: Sums) -> Regions:
        grid, threads, vocabulary = self._grid, self._threads, self._vocabulary
        codebook = Codebook(sums, self._metric, grid, self._options.training.smoothing, threads)
        neurons = self._block.winners(codebook, None, threads)
        weights = self.term_weights = clustering.topic_term_weights(
            sums, grid, vocabulary.idf, threads
        )
        metric = Metric(
            cosine=True, term_weights=weights, blend=self._metric.blend and clustering.TOPIC_BLEND
        )
        groups, earlier = self._groups(self._block.under(metric, threads), neurons, sums, metric)

        topic_sums = self._block.sums(groups, len(earlier), threads)
        profiles, ids = Profiles.of(topic_sums, vocabulary), np.arange(len(earlier))
        self.lineage = Lineage.blank().with_topics(ids, profiles)
        if self._warm:
            ids, self.lineage = self._warm.ids_for(profiles, earlier)
        votes = np.zeros((grid.size, len(earlier)))
        np.add.at(votes, (neurons[groups >= 0], groups[groups >= 0]), 1)
        # The faint, wide part gives a neuron that is far from any document a side to take.
        votes = Neighbourhood(grid, VOTING_SIGMA).smooth(votes) + 1e-4 * Neighbourhood(
            grid, max(grid.shape) / 4
        ).smooth(votes)
        neuron_groups = regions.by_votes(votes, grid.edges())
        self.neuron_topics = ids[neuron_groups]
        return Regions(neuron_groups, centres_of(topic_sums, metric, threads))
