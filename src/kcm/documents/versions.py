"""Whether two texts under one id are versions of one document, or unrelated."""

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from kcm.documents.records import Records
from kcm.documents.table import DocumentTable
from kcm.kernels.keys import NO_KEYS, KeySet, combine, factorize, isin
from kcm.kernels.rows import Rows, offsets
from kcm.text._tokens import IN_TITLE
from kcm.text.reprints import EDIT_AGREEMENT, agree, is_short, signatures
from kcm.text.tokens import Tokens
from kcm.text.vocabulary import Vocabulary

RELATED, UNTOLD, UNRELATED = 1, 0, -1
# An edit keeps this share of the shorter text's words, beyond those that any two texts share.
# Lower takes two short texts on one subject for one text.
KEPT_SHARE = 2 / 3
# A text that stands under this share of the compared ids is a placeholder, such as "[deleted]".
# Lower would take the stock phrases of short reviews for placeholders.
PLACEHOLDER_SHARE = 0.1
_PAIRS_AT_ONCE = 5000


def _bags(owners: np.ndarray, keys: np.ndarray, count: int) -> Rows:
    """A row of distinct keys for each of so many documents, given each key's ascending owner."""
    firsts = factorize(combine(owners.astype(np.uint64), keys))[1]
    return Rows(offsets(np.bincount(owners[firsts], minlength=count)), keys[firsts], None, 0)


def _shared(bags: Rows, others: Rows) -> np.ndarray:
    """A mask of the keys that the same row of `others` has too."""
    return isin(*(combine(each.owners.astype(np.uint64), each.indices) for each in (bags, others)))


def _overlaps(bags: Rows, others: Rows) -> np.ndarray:
    """For each pair of rows, the share of the shorter one's keys that the longer has."""
    shorter = np.minimum(bags.lengths, others.lengths)
    return bags.where(_shared(bags, others)).lengths / np.maximum(shorter, 1)


def _placeholders(bags: Rows, ids: np.ndarray) -> np.ndarray:
    """A mask of the rows whose words many of the ids have alike."""
    sums = np.zeros(bags.height, np.uint64)
    np.add.at(sums, bags.owners, bags.indices)
    texts = factorize(sums)[0]
    holders = np.bincount(texts[factorize(combine(sums, ids))[1]])
    return holders[texts] >= max(PLACEHOLDER_SHARE * len(KeySet(ids)), 2)


class Texts(NamedTuple):
    """A table's documents and a batch's records, numbered in that order."""

    table: DocumentTable
    vocabulary: Vocabulary  # the table's
    records: Records
    chunks: Iterable[Tokens]  # of the records; it is read once for every few thousand pairs

    def pick(self, of_table: np.ndarray, of_records: np.ndarray, texts: np.ndarray) -> np.ndarray:
        """Some texts' values in a column that the table and the records both have."""
        values = of_records[np.maximum(texts - self.table.size, 0)]
        values[texts < self.table.size] = of_table[texts[texts < self.table.size]]
        return values

    def urls(self, texts: np.ndarray) -> np.ndarray:
        """A key of each one's URL, or 0 if it has none."""
        keys = np.zeros(len(texts), np.uint64)
        for index, first in ((self.table.index, 0), (self.records.index, self.table.size)):
            if index is not None:
                own = (texts >= first) & (texts < first + index.size)
                rows = texts[own] - first
                keys[own] = index.urls.hashes(rows) * (index.urls.lengths[rows] > 0)
        return keys

    def _words(self, texts: np.ndarray) -> tuple[Rows, Rows, np.ndarray]:
        """Each one's words, its title's if it is a record with a body too, and its signature."""
        wanted, places = np.unique(texts, return_inverse=True)
        rows = wanted[wanted < self.table.size]
        signed = [self.table.signatures[rows]]
        parts = [(np.arange(0), NO_KEYS, np.empty(0, bool))]
        if self.table.index:
            terms = self.vocabulary.terms
            phrases = KeySet(terms.keys[terms.sizes > 1])
            for span, words in self.table.index.words(rows):
                counts = words.counts.where(~phrases.has(words.keys[words.counts.indices]))
                keys = words.keys[counts.indices]
                parts.append((counts.owners + span.start, keys, np.zeros(len(keys), bool)))
        start = self.table.size
        for tokens in self.chunks:
            low, high = np.searchsorted(wanted, [start, start + tokens.documents])
            if low < high:
                chosen = np.isin(np.arange(tokens.documents), wanted[low:high] - start)
                some = tokens.only(chosen)
                owners = np.repeat(np.arange(low, high), some.lengths[chosen])
                signed.append(signatures(some)[chosen])
                parts.append((owners, some.keys[some.words], some.flags & IN_TITLE > 0))
            start += tokens.documents
        owners, keys, in_title = map(np.concatenate, zip(*parts, strict=True))
        in_title &= np.bincount(owners, ~in_title)[owners] > 0
        titles = _bags(owners[in_title], keys[in_title], len(wanted))
        bags = _bags(owners, keys, len(wanted))
        return bags.take(places), titles.take(places), np.concatenate(signed)[places]

    def _verdicts(self, later: np.ndarray, earlier: np.ndarray, ids: np.ndarray) -> np.ndarray:
        count = len(later)
        words, titles, signed = self._words(np.append(later, earlier))
        # Reviews of one product share their title, so only the words beside it tell.
        new, old = (
            bags.where(~_shared(bags, titles.between(0, count)))
            for bags in (words.between(0, count), words.between(count, 2 * count))
        )
        # What texts under different ids share, such as a template, is no sign of one document.
        others = np.roll(np.arange(count), count // 2)
        by_chance = _overlaps(new, old.take(others))[ids != ids[others]]
        chance = np.median(by_chance) if len(by_chance) else 0
        same_words = _overlaps(new, old) >= chance + KEPT_SHARE * (1 - chance) - 1e-9
        # Longer texts on one subject share words too, and an edit also keeps their order.
        left, right = signed[:count], signed[count:]
        sizes = np.sort([new.lengths, old.lengths], axis=0)
        least = EDIT_AGREEMENT * sizes[0] / np.maximum(sizes[1], 1)
        related = same_words & (is_short(left) | is_short(right) | agree(left, right, least))
        untold = (old.lengths == 0) | _placeholders(old, ids)
        # Without the earlier text's words, the signatures must do.
        kept = self.pick(self.table.has_words, self.records.readable, earlier)
        related = np.where(kept, related, agree(left, right, EDIT_AGREEMENT))
        untold = (untold & kept) | (new.lengths == 0) | _placeholders(new, ids)
        return np.where(related, RELATED, np.where(untold, UNTOLD, UNRELATED))

    def compare(self, later: np.ndarray, earlier: np.ndarray, ids: np.ndarray) -> np.ndarray:
        """RELATED, UNRELATED or UNTOLD for each of some pairs of texts, given their ids' keys.

        Two texts are related if the longer holds most of the shorter. A placeholder or an empty
        text tells nothing.
        """
        verdicts = np.full(len(later), RELATED)
        left, right = (
            self.pick(self.table.digests, self.records.digests, each) for each in (later, earlier)
        )
        differing = np.flatnonzero(left != right)
        for pairs in np.array_split(differing, len(differing) // _PAIRS_AT_ONCE + 1):
            if len(pairs):
                verdicts[pairs] = self._verdicts(later[pairs], earlier[pairs], ids[pairs])
        return verdicts
