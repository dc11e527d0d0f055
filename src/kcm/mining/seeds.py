"""Topics that a user asks for by a name and a few words."""

from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np

from kcm.errors import InputError
from kcm.kernels.linalg import product, safe_divide, unit_rows
from kcm.kernels.rows import Rows
from kcm.mining.clustering import k_means, renumbered
from kcm.mining.edits import checked_name
from kcm.som.blocks import Block
from kcm.som.metric import Metric
from kcm.text.tokenizer import Tokenizer
from kcm.text.vocabulary import Vocabulary

# A cluster gives way to a seed if their centres, less the corpus's, have this cosine, and if its
# documents use the seed's words this share as much as those that use any. Lower makes seeds
# broader.
SEED_COSINE, SEED_USE = 0.2, 0.04
# Rounds of k-means in which the seeds draw in documents. More let them drift from their words.
ROUNDS = 3

Seeds = Mapping[str, tuple[str, ...]]


def checked_seeds(seed_topics: Any) -> Seeds:
    if not isinstance(seed_topics, Mapping | None):
        raise InputError('seed_topics takes names and their words, as {"Oil": ["crude", "OPEC"]}')
    seeds = {}
    for name, words in (seed_topics or {}).items():
        listed = (
            (words,) if isinstance(words, str) or not isinstance(words, Iterable) else tuple(words)
        )
        if not listed or not all(isinstance(word, str) and word.strip() for word in listed):
            raise InputError(f"the seed topic {name!r} needs a list of words, not {words!r}")
        seeds[checked_name(name)] = tuple(sorted(set(listed)))
    return seeds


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
    block: Block,
    groups: np.ndarray,
    scores: np.ndarray,
    metric: Metric,
    *,
    fixed: np.ndarray,
    threads: int,
) -> np.ndarray:
    """Clusters once the seeds have drawn their documents in. Seed n is cluster `len(fixed) + n`.

    Args:
        groups: Each row's cluster so far. Some of those are left without rows.
        scores: Of the rows, by `seed_scores`.
        fixed: A mask of the clusters that never give way.
    """
    leaving = _giving_way(block, groups, scores, metric, threads) & ~fixed[: groups.max() + 1]
    relative = scores * safe_divide((scores > 0).sum(axis=0), scores.sum(axis=0))
    groups = np.where(
        scores.any(axis=1),
        len(fixed) + relative.argmax(axis=1),
        np.where(leaving[groups], -1, groups),
    )
    used = np.unique(groups[groups >= 0])
    return used[k_means(block, renumbered(groups), metric, ROUNDS, threads)]
