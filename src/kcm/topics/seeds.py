"""Topics that a user asks for by a name and a few words."""

from dataclasses import replace

import numpy as np

from kcm.kernels.linalg import product, safe_divide, unit_rows
from kcm.kernels.rows import Rows
from kcm.maps.edits import Seeds
from kcm.maps.state import State
from kcm.som.blocks import Block
from kcm.som.metric import Metric
from kcm.text.tokenizer import Tokenizer
from kcm.text.vocabulary import Vocabulary
from kcm.topics.clustering import FIRST_ROUNDS, k_means, renumbered

# A cluster gives way to a seed if their centres, less the corpus's, have this cosine, and if its
# documents use the seed's words this share as much as those that use any. Lower makes seeds
# broader.
SEED_COSINE, SEED_USE = 0.2, 0.04
# A later subject joins a seed's topic if its documents hold so many of the seed's words, on
# average. Lower leaves fewer new topics beside the seeds.
SEED_WORDS_PER_DOCUMENT = 0.5


def seed_terms(
    words: tuple[str, ...], tokenizer: Tokenizer, vocabulary: Vocabulary
) -> list[np.ndarray]:
    """For each word that can match, the terms that must all be there: itself, or else its parts."""
    whole = vocabulary.known.find(tokenizer.alphabet.keys(list(words)))
    found = [whole[[number]] for number in np.flatnonzero(whole >= 0)]
    for number in np.flatnonzero(whole < 0):
        tokens = tokenizer([("", words[number])])
        found.append(vocabulary.known.find(tokens.keys[tokens.words]))
    return [terms for terms in found if len(terms) and terms.min() >= 0]


def seed_scores(
    columns: Rows, seeds: Seeds, tokenizer: Tokenizer, vocabulary: Vocabulary
) -> np.ndarray:
    """What each seed's words add up to in each of some `columns`, which have a row a term."""
    scores = np.zeros((columns.width, len(seeds)), np.float32)
    for number, words in enumerate(seeds.values()):
        for terms in seed_terms(words, tokenizer, vocabulary):
            scores[:, number] += columns.take(terms).to_dense().min(axis=0)
    return scores


def _giving_way(
    block: Block, groups: np.ndarray, scores: np.ndarray, metric: Metric, threads: int
) -> np.ndarray:
    """A mask of the clusters that are a seed's subject, or a part of it."""
    members = (groups[:, None] == np.arange(groups.max() + 1)).astype(np.float32)
    shares = np.hstack([members, scores, np.ones((len(groups), 1), np.float32)])
    shares /= np.maximum(shares.sum(axis=0), 1e-30)
    centres = product(block.columns, shares, threads, metric.term_weights, block.inverse_norms).T
    centres = unit_rows(centres[:-1] - centres[-1])
    count = members.shape[1]
    use = np.einsum("nc,ns->cs", shares[:, :count], scores) * safe_divide(
        (scores > 0).sum(axis=0), scores.sum(axis=0)
    )
    cosines = product(centres[:count], centres[count:].T, threads)
    return ((cosines >= SEED_COSINE) & (use >= SEED_USE)).any(axis=1)


def seeded_clusters(
    block: Block, groups: np.ndarray, scores: np.ndarray, metric: Metric, threads: int
) -> np.ndarray:
    """Clusters once the seeds have drawn their documents in. The seeds' own come first.

    Args:
        groups: Each row's cluster so far. Some of those are left without rows.
        scores: Of the rows, by `seed_scores`.
    """
    leaving = _giving_way(block, groups, scores, metric, threads)
    relative = scores * safe_divide((scores > 0).sum(axis=0), scores.sum(axis=0))
    others = np.where(leaving[groups], -1, scores.shape[1] + groups)
    groups = np.where(scores.any(axis=1), relative.argmax(axis=1), others)
    used = np.unique(groups[groups >= 0])
    return used[k_means(block, renumbered(groups), metric, FIRST_ROUNDS, threads)]


def with_seeded_topics(state: State, new: np.ndarray) -> State:
    """The map with each of some new clusters given to any seed whose words it is about."""
    edits = state.topics.edits
    if not edits.seeds or not len(new):
        return state
    sums = state.cluster_sums.of_neurons(np.searchsorted(state.clusters.ids, new))
    uses = seed_scores(sums.totals, edits.seeds, state.tokenizer, state.vocabulary)
    for cluster, own in zip(new.tolist(), uses * safe_divide(1, sums.masses)[:, None], strict=True):
        if own.max() >= SEED_WORDS_PER_DOCUMENT and not edits.are_edited(np.array([cluster]))[0]:
            edits = edits.with_seeded(list(edits.seeds)[own.argmax()], cluster)
    return replace(state, topics=state.topics.edited(edits))
