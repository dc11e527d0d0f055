"""Find the topics of a map that is being built, and give each an id and a region."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from kcm.documents.query import tf_idf
from kcm.kernels.linalg import transposed
from kcm.kernels.rows import Rows
from kcm.maps.edits import Edits, Seeds
from kcm.maps.lineage import Lineage, Profiles
from kcm.maps.matching import TOPIC_BLEND, Homes
from kcm.maps.topics import positions_in
from kcm.som.blocks import Block
from kcm.som.grid import Grid
from kcm.som.metric import Metric
from kcm.som.regions import Regions, centres_of
from kcm.som.sums import Sums
from kcm.text.tokenizer import Tokenizer
from kcm.text.vocabulary import Vocabulary
from kcm.topics import regions
from kcm.topics.clustering import cluster, k_means, renumbered
from kcm.topics.continuing import continued, first_groups, margins, overlaps
from kcm.topics.earlier import EarlierMap
from kcm.topics.neuron_vectors import topic_term_weights
from kcm.topics.seeds import seed_scores, seeded_clusters
from kcm.topics.succession import continued_ids
from kcm.upkeep.fading import FAINTEST


class Sample(NamedTuple):
    """Documents on a map that is partly trained."""

    block: Block  # its `groups` are the rows' clusters on any earlier map
    counts: Rows  # how often each holds each term
    neurons: np.ndarray
    sums: Sums
    grid: Grid

    def take(self, mask: np.ndarray, metric: Metric, threads: int) -> "Sample":
        """Some of the documents, which all count alike, under a metric."""
        part = self.block.part._replace(sample_weight=None)
        if mask.all():
            return self._replace(block=self.block._replace(part=part).under(metric, threads))
        block = Block.of(part.take(mask), metric, threads)
        return self._replace(block=block, counts=self.counts.take(mask), neurons=self.neurons[mask])


class TopicOptions(NamedTuple):
    clusters: int | None  # how many; a merged topic has several
    seeds: Seeds
    tokenizer: Tokenizer
    vocabulary: Vocabulary
    threads: int


class FoundTopics(NamedTuple):
    ids: np.ndarray  # of the clusters. Below, a cluster is its position here
    of_sample: np.ndarray  # each document's cluster
    regions: Regions  # each neuron's cluster, and the clusters' centres
    homes: Homes  # where the earlier map's texts stay, unless they gain by moving
    term_weights: np.ndarray
    lineage: Lineage
    edits: Edits


def _clusters(sample: Sample, metric: Metric, count: int | None, threads: int) -> np.ndarray:
    block, _, neurons, sums, grid = sample
    return cluster(block, neurons, sums, grid, metric, count=count, threads=threads)


def _clusters_with_seeds(
    sample: Sample, metric: Metric, options: TopicOptions
) -> tuple[np.ndarray, dict[str, int]]:
    """Each document's cluster as a new build has it, and the cluster of each seed that matches."""
    count, seeds, tokenizer, vocabulary, threads = options
    if not seeds:
        return _clusters(sample, metric, count, threads), {}
    columns = transposed(tf_idf(sample.counts, vocabulary.idf), threads)
    scores = seed_scores(columns, seeds, tokenizer, vocabulary)
    groups = _clusters(sample, metric, None, threads)
    groups = seeded_clusters(sample.block, groups, scores, metric, threads)
    if count or len(np.unique(groups)) > sample.grid.size:
        others = groups >= len(seeds)
        room = (count or sample.grid.size) - len(np.unique(groups[~others]))
        if room > 0 and others.any():
            rest = sample.take(others, metric, threads)
            groups[others] = len(seeds) + _clusters(rest, metric, room, threads)
        else:
            only_seeds = renumbered(np.where(others, -1, groups))
            groups = np.unique(groups)[k_means(sample.block, only_seeds, metric, 1, threads)]
    used = np.unique(groups).tolist()
    return renumbered(groups), {name: used.index(n) for n, name in enumerate(seeds) if n in used}


def find_topics(
    sample: Sample, neurons: np.ndarray, options: TopicOptions, earlier: EarlierMap | None
) -> FoundTopics:
    """Cluster a sample. The clusters continue those of an `earlier` map, as far as they can.

    Args:
        neurons: Where the sample lies on the map that the topics are to divide.
    """
    vocabulary, threads, whole = options.vocabulary, options.threads, sample.block
    term_weights = topic_term_weights(sample.sums, sample.grid, vocabulary, threads)
    blend = None if whole.part.dense is None else TOPIC_BLEND
    metric = Metric(cosine=True, term_weights=term_weights, blend=blend)
    edits = earlier.state.topics.edits if earlier else Edits()
    edits = replace(edits, seeds={**edits.seeds, **options.seeds})

    weights = whole.part.sample_weight
    current = np.ones(whole.rows.height, bool)
    if weights is not None:
        current = weights >= FAINTEST * weights.max()
    some = sample.take(current, metric, threads)
    groups, seeded = _clusters_with_seeds(some, metric, options._replace(seeds=edits.seeds))
    if earlier:
        old, fresh = first_groups(earlier, some.block, metric, threads), groups
        is_seed = np.isin(np.arange(fresh.max() + 1), list(seeded.values()))
        groups = continued(
            earlier,
            some.block,
            old,
            fresh,
            is_seed,
            metric,
            count=options.clusters,
            threads=threads,
        )
        successors = overlaps(fresh, groups, len(is_seed)).argmax(axis=1).tolist()
        seeded = {name: successors[group] for name, group in seeded.items()}

    count, of_sample = int(groups.max()) + 1, np.full(whole.rows.height, -1, np.int32)
    of_sample[current] = groups
    sums = whole.sums(of_sample, count, threads)
    profiles, homes = Profiles.of(sums, vocabulary), Homes()
    if earlier:
        assert some.block.part.groups is not None
        pinned = {
            group: edits.seeded[name] for name, group in seeded.items() if name in edits.seeded
        }
        ids, lineage = continued_ids(earlier, some.block.part.groups, old, groups, profiles, pinned)
        # From here on the clusters are in order of id, as a map has them.
        order = np.argsort(ids)
        places = np.append(np.argsort(order), -1).astype(np.int32)
        ids, of_sample, sums = ids[order], places[of_sample], sums.grouped(places[:-1], count)
        seeded = {name: int(places[group]) for name, group in seeded.items()}
        homes = earlier.homes.moved(positions_in(ids, lineage.successors[earlier.ids]))
    else:
        ids = np.arange(count, dtype=np.int32)
        lineage = Lineage.blank().with_topics(ids, profiles)
    for name, group in seeded.items():
        edits = edits.with_seeded(name, int(ids[group]))

    centres = centres_of(sums, metric, threads)
    neuron_groups = regions.by_votes(neurons[current], of_sample[current], sample.grid)
    found = Regions(
        neuron_groups, centres, margins(earlier, old, of_sample[current]) if earlier else 0
    )
    return FoundTopics(ids, of_sample, found, homes, term_weights, lineage, edits)
