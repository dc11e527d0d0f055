"""Choose the keywords and names of a map's topics."""

from dataclasses import replace

import numpy as np

from kcm.kernels.rows import Rows, offsets
from kcm.labels.cooccurrence import Cooccurrence
from kcm.labels.keywords import region_keywords
from kcm.maps.state import State
from kcm.maps.topics import NAME_WORDS
from kcm.topics import stories

# A word stays in a topic's name while it is among its first so many keywords. More keep names
# steadier, and further from what the topic is today.
NAME_STAYS_WITHIN = 15


def _names(keywords: Rows, old: Rows) -> Rows:
    """Each old name, with its words that are no longer among the keywords replaced."""
    names = []
    for group in range(keywords.height):
        best = keywords.row(group)[0][:NAME_STAYS_WITHIN].tolist()
        kept = [term for term in old.row(group)[0].tolist() if term in best]
        names.append([*kept, *(term for term in best if term not in kept)][:NAME_WORDS])
    terms = np.array([term for name in names for term in name], np.int32)
    lengths = list(map(len, names))
    return Rows(offsets(lengths), terms, np.ones(len(terms), np.float32), keywords.width)


def with_topics_labelled(state: State, *, sample: Rows | None = None, threads: int) -> State:
    """The map with its topics' keywords, names and subtopics brought up to date.

    Args:
        sample: Documents on which to measure co-occurrence, a row a term.
    """
    topics, vocabulary = state.topics, state.vocabulary
    npmi_of = Cooccurrence(state.sums, vocabulary.terms.keys, topics.pairs, sample)
    keywords = region_keywords(
        state.sums, topics.groups, vocabulary, state.shares, npmi_of, threads
    )
    names = _names(keywords, topics.names)
    topics = replace(topics, keywords=keywords, names=names, pairs=npmi_of.pairs)
    return stories.in_step(replace(state, topics=topics))
