"""The last step of every change to a map: its keywords, names and subtopics."""

from dataclasses import replace

from kcm.base.progress import Progress
from kcm.kernels.rows import Rows
from kcm.labels.neurons import label_neurons
from kcm.maps.state import State
from kcm.topics.naming import with_topics_labelled
from kcm.upkeep.fading import FAINTEST


def label(state: State, *, sample: Rows | None = None, threads: int, progress: Progress) -> State:
    """The map with the keywords of its neurons and topics chosen again.

    Args:
        sample: Documents on which to measure co-occurrence, a row a term. Without it, the
            state's earlier measurements serve.
    """
    with progress.stage("labelling"):
        vocabulary = state.vocabulary.tagged(state.tokenizer)
        neuron_keywords = label_neurons(
            state.sums,
            state.grid,
            smoothing=state.smoothing,
            labelled=state.hits >= min(FAINTEST, state.hits.max()),
            vocabulary=vocabulary,
            shares=state.shares,
            labelling=state.labelling,
            threads=threads,
        )
        lexicon = state.lexicon._replace(vocabulary=vocabulary)
        state = replace(state, lexicon=lexicon, neuron_keywords=neuron_keywords)
    with progress.stage("topics"):
        return with_topics_labelled(state, sample=sample, threads=threads)
