"""Keywords for a region of the map: distinctive, occurring together, and without repeats."""

from collections.abc import Callable, Sequence
from itertools import pairwise

import numpy as np

from kcm.kernels.linalg import safe_divide, top_per_row, transposed
from kcm.kernels.rows import Rows, offsets
from kcm.labels.neurons import keyword_priors
from kcm.som.sums import Sums
from kcm.text.vocabulary import Vocabulary

KEYWORDS = 20
# Terms from which they are chosen. More give coherence a wider choice, at a quadratic cost.
CANDIDATES = 50
# The first CORE_KEYWORDS are chosen to occur together, in so many rounds. A higher weight, against
# their log scores, gives more coherent but less distinctive keywords.
CORE_KEYWORDS, COHERENCE_WEIGHT, COHERENCE_ROUNDS = 10, 10, 5
# A phrase replaces its part if it has this share of the part's score. Lower gives more phrases.
PHRASE_SHARE = 0.7
# Above 1, this favours terms that more of the region's documents use over more distinctive ones.
COMMONNESS_POWER = 1.3


def _stem(word: str) -> str:
    """A form in which a part, or a singular, is a substring of the whole."""
    if not word.isascii():
        return word.casefold()
    return " " + word.lower().replace("-", " ").replace("s ", " ").removesuffix("s") + " "


def unrepeated(words: Sequence[str], scores: Sequence[float], most: int) -> list[int]:
    """Positions of the best words, without one that is a plural, part or extension of another."""
    chosen: dict[str, int] = {}
    for position, stem in enumerate(map(_stem, words)):
        clashes = [other for other in chosen if other in stem or stem in other]
        if clashes:
            parts = [
                other
                for other in clashes
                if len(other) < len(stem)
                and scores[position] >= PHRASE_SHARE * scores[chosen[other]]
            ]
            # Such a part goes even if the phrase cannot come in: "White" alone is nothing.
            for other in parts:
                del chosen[other]
            if len(parts) < len(clashes):
                continue
        elif len(chosen) == most:
            break
        chosen[stem] = position
    return list(chosen.values())


def is_part(word: str, other: str) -> bool:
    return _stem(word) in _stem(other)


def unrepeated_rows(rows: Rows, vocabulary: Vocabulary) -> Rows:
    """`unrepeated` for each row of scored terms."""
    words = vocabulary.spellings.get(rows.indices)
    scores = rows.data.tolist()
    keep = np.zeros(len(rows.indices), bool)
    for start, stop in pairwise(rows.indptr.tolist()):
        keep[
            [start + n for n in unrepeated(words[start:stop], scores[start:stop], stop - start)]
        ] = True
    return rows.where(keep)


def _coherent(npmi: np.ndarray, scores: np.ndarray) -> np.ndarray:
    """Lower the scores of the terms that go least with the others, so that they rank last."""
    if len(scores) <= CORE_KEYWORDS:
        return scores
    core = np.arange(len(scores)) < CORE_KEYWORDS
    for _ in range(COHERENCE_ROUNDS):
        merit = np.log(scores) + COHERENCE_WEIGHT * npmi[:, core].sum(axis=1) / (
            CORE_KEYWORDS - core
        )
        core = np.argsort(np.argsort(-merit, kind="stable")) < CORE_KEYWORDS
    return np.where(core, scores, scores * min(0.99 * scores[core].min() / scores[~core].max(), 1))


def region_keywords(
    sums: Sums,
    groups: np.ndarray,
    vocabulary: Vocabulary,
    shares: np.ndarray,
    npmi_of: Callable[[np.ndarray], np.ndarray],
    threads: int,
    parents: np.ndarray | None = None,
) -> Rows:
    """Each region's keywords, best first. Within `parents`, they tell it from its siblings.

    `npmi_of` gives the NPMI of each pair among some terms.
    """
    grouped = sums.grouped(groups, int(groups.max()) + 1, threads)
    totals, owners = grouped.totals, grouped.totals.owners
    inside = totals.data * safe_divide(1, grouped.masses).astype(np.float32)[totals.indices]
    outside = shares[owners]
    if parents is not None:
        parent = np.zeros(totals.width, np.int64)
        parent[groups] = parents
        families = np.unique(
            owners * (parent.max() + 1) + parent[totals.indices], return_inverse=True
        )[1]
        masses = np.bincount(parent, grouped.masses)[parent[totals.indices]]
        outside = np.sqrt(
            outside * safe_divide(np.bincount(families, totals.data)[families], masses) + 1e-20
        )
    scores = (
        inside**COMMONNESS_POWER
        * np.log(np.maximum(inside / outside, 1.0001))
        * keyword_priors(vocabulary)[owners]
    )
    best = top_per_row(
        transposed(totals._replace(values=scores.astype(np.float32))), 2 * CANDIDATES
    )

    chosen_terms, chosen_scores = [], []
    for region in range(best.height):
        terms, scores = best.row(region)
        keep = np.sort(
            unrepeated(vocabulary.spellings.get(terms), scores.tolist(), CANDIDATES)
        ).astype(int)
        terms, scores = terms[keep], _coherent(npmi_of(terms[keep]), scores[keep])
        order = np.argsort(-scores, kind="stable")[:KEYWORDS]
        chosen_terms.append(terms[order])
        chosen_scores.append(scores[order])
    indptr = offsets(list(map(len, chosen_terms)))
    return Rows(
        indptr, np.concatenate(chosen_terms), np.concatenate(chosen_scores), len(vocabulary)
    )
