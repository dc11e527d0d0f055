"""Take documents or keywords out of a map."""

import re
from collections.abc import Sequence
from dataclasses import replace
from itertools import compress
from typing import Any, NamedTuple

import numpy as np

from kcm.base.progress import Progress
from kcm.errors import InputError
from kcm.labels.cooccurrence import Pairs
from kcm.labels.keywords import is_part
from kcm.maps.state import State
from kcm.pipeline.labelling import label
from kcm.text.reprints import NO_ORIGINAL, originals_among
from kcm.text.vocabulary import Vocabulary
from kcm.topics import succession
from kcm.upkeep import forgetting, pruning
from kcm.upkeep.agreement import with_copies_together
from kcm.upkeep.reweighing import reweigh


class Removed(NamedTuple):
    state: State
    documents: int
    copies: list[str]  # the ids under which the same texts, or reprints of them, remain


def _respelled(state: State, before: np.ndarray) -> State:
    """The map without the final s of names whose spelling may have come from the removed documents.

    Williams and William are one term, which other documents may hold only as William.
    """
    vocabulary, keys = state.vocabulary, state.tokenizer.alphabet.keys
    terms = np.flatnonzero(vocabulary.terms.frequencies <= before / 2)
    singular = [re.sub(r"\b([A-Z]\w+)s\b", r"\1", text) for text in vocabulary.spellings.get(terms)]
    same = keys(singular) == vocabulary.terms.keys[terms]
    spellings = vocabulary.spellings.replaced(terms[same], compress(singular, same))
    respelled = Vocabulary(vocabulary.terms, spellings, vocabulary.documents)
    return replace(state, lexicon=state.lexicon._replace(vocabulary=respelled))


def remove(old: State, ids: Sequence[object], *, threads: int, progress: Progress) -> Removed:
    """The map without some documents. It is labelled again."""
    table = old.documents
    leaving = np.zeros(old.documents.size, bool)
    leaving[old.index.rows_of(ids)] = True
    old.index.check_has_words("removal", leaving)
    if not leaving.any():
        return Removed(old, 0, [])
    if not (old.index.neurons[~leaving] >= 0).any():
        raise InputError("no document would be left in the map: delete its file instead")

    with progress.stage("removing"):
        state, change = reweigh(
            old, table, leaving=leaving, arriving=table.signatures[:0], threads=threads
        )
        state = _respelled(state, old.vocabulary.terms.frequencies)
        kept = pruning.terms_kept(state)
        sums = state.sums.merge(change, threads) if change else state.sums
        state = state.with_sums(pruning.pruned_sums(state, sums, kept), threads).with_terms(kept)
        # Hashes could confirm a guessed name. The table cannot tell whose phrases are waiting to
        # become terms, so all of those go, and the pairs of keywords are measured again.
        candidates = state.lexicon.candidates
        sample = state.term_sample(threads=threads)
        state = replace(
            state,
            lexicon=state.lexicon._replace(
                candidates=candidates.take(state.index.holds(candidates.keys))
            ),
            topics=replace(state.topics, pairs=Pairs()),
        )
        state = succession.without_empty_topics(with_copies_together(state))
    state = label(state, sample=sample, threads=threads, progress=progress)
    words = forgetting.words_gone(old.index, np.flatnonzero(leaving), state.index)
    # A phrase is not among the words of the documents that came before it was a term.
    terms = old.vocabulary.terms.keys[~kept]
    words = np.append(words, terms[~state.index.holds(terms)])
    if not old.history.half_life:
        # Nothing has faded, so a word that only an anchor has was revised away by kcm 0.2.
        anchored = np.setdiff1d(state.lineage.anchors.keys[state.clusters.ids], np.uint64(0))
        words = np.append(words, anchored[~state.knows(anchored)])
    state = forgetting.without_words(state, words)
    state = forgetting.without_values(state, old.index, leaving, words)
    forgetting.warn_of_given_names(state, words)
    gone = table.signatures[leaving & (old.index.neurons >= 0)]
    copies = originals_among(state.documents.signatures, gone) != NO_ORIGINAL
    return Removed(
        state, int(leaving.sum()), state.index.ids.get(np.flatnonzero(copies & state.index.listed))
    )


def drop_keywords(state: State, words: Sequence[Any], threads: int) -> State:
    """Take words out of the vocabulary, with the phrases that hold them, and out of later texts."""
    if not words or not all(isinstance(word, str) and word.strip() for word in words):
        raise InputError("give the keywords to drop, as strings")
    vocabulary = state.vocabulary
    alphabet = state.tokenizer.alphabet
    words = [word.strip() for word in words]
    keys = alphabet.keys(words)
    phrases = np.flatnonzero(vocabulary.terms.sizes > 1)
    kept = ~np.isin(vocabulary.terms.keys, keys)
    folded = list(map(alphabet.fold, words))
    spellings = alphabet.fold("|".join(vocabulary.spellings.get(phrases))).split("|")
    for word in folded:
        # The search for a substring only spares most phrases the slower test.
        kept[
            [
                term
                for term, phrase in zip(phrases, spellings, strict=False)
                if word[:2] in phrase and is_part(word, phrase)
            ]
        ] = False
    if not state.sums.with_terms(kept).totals.data.any():
        raise InputError("no keyword would be left in the map")
    state = replace(state, tokenizer=state.tokenizer.edited(dropped=words))
    state = state.with_sums(pruning.pruned_sums(state, state.sums, kept), threads).with_terms(kept)
    gone = np.append(keys, vocabulary.terms.keys[~kept])
    pairs = state.topics.pairs.without(vocabulary.terms.keys, ~kept)
    state = forgetting.without_words(
        replace(state, topics=replace(state.topics, pairs=pairs)), gone
    )
    return label(state, threads=threads, progress=Progress())
