"""Which of a batch's ids identify documents.

A repeated id is a new version of its document, unless the repeats mostly carry unrelated texts.
That is asked of each file's column of ids, and of each id, which may be a placeholder such as
"N/A". An id from a sheet or a feed is local to it.
"""

from typing import NamedTuple

import numpy as np

from kcm.documents.versions import RELATED, UNRELATED, Texts
from kcm.errors import InputError
from kcm.kernels.keys import NO_KEYS, KeySet, combine, factorize, isin, string_keys

# It takes so many ids with unrelated texts, or so many such texts under one id, to tell. Fewer are
# pages that were rewritten. With a higher number, more documents could overwrite each other.
ENOUGH_TO_TELL = 3


class Names(NamedTuple):
    """What identifies each of a batch's records."""

    keys: np.ndarray  # uint64: of its id or URL; 0 if it has neither, or neither identifies it
    by_url: np.ndarray  # bool: whether its URL stands in for an id that identifies nothing
    ambiguous: np.ndarray  # uint64: the keys that identify nothing, with those of earlier runs


def _mostly(groups: np.ndarray, these: np.ndarray, those: np.ndarray, least: int) -> np.ndarray:
    """A mask of the entries whose group has at least so many of `these`, and fewer of `those`."""
    counts = np.bincount(groups, these)
    return ((counts >= least) & (counts > np.bincount(groups, those)))[groups]


def _scoped(texts: Texts, *, trusted: bool) -> np.ndarray:
    """Each record's key. The first sheet or feed to have an id has its plain key.

    The same id from another one has a key of its own, unless the two hold the same documents, as
    when a sheet was renamed.
    """
    table, records = texts.table, texts.records
    keys = records.names * records.readable
    local = (keys > 0) & (records.scopes > 0)
    if not local.any():
        return keys
    own = combine(records.scopes, keys)
    settled = local & (table.by_key.has(own) | isin(own, table.ambiguous_ids))
    keys[settled] = own[settled]
    which = np.flatnonzero(local & ~settled)
    rows = table.by_key.first(keys[which])
    holders = np.where(rows >= 0, rows, table.size + KeySet(keys).first(keys[which]))
    scopes = texts.pick(table.scopes, records.scopes, holders)
    foreign = scopes != records.scopes[which]
    which, holders, scopes = which[foreign], holders[foreign], scopes[foreign]

    verdicts = texts.compare(table.size + which, holders, keys[which])
    related, unrelated = verdicts == RELATED, verdicts == UNRELATED
    groups = factorize(combine(records.scopes[which], scopes))[0]
    # Redactions tell nothing, and are taken for the same documents if the holder's sheet has gone.
    agreeing = np.where(isin(scopes, records.scopes), related, ~unrelated)
    same = _mostly(groups, agreeing, unrelated, 1) & ~unrelated
    # With the same URL, or where the holder came from elsewhere, it may have been rewritten.
    urls = texts.urls(table.size + which)
    may_be_rewritten = np.where(urls > 0, urls == texts.urls(holders), scopes == 0)
    same |= may_be_rewritten & (trusted | ~_mostly(groups, unrelated, related, ENOUGH_TO_TELL))
    keys[which[~same]] = own[which[~same]]
    return keys


class _Evidence(NamedTuple):
    """An entry for each distinct key of a batch."""

    records: np.ndarray  # the last with a text of its own
    unrelated: np.ndarray  # how many of its texts in the batch are unrelated to the one before
    related: np.ndarray
    rows: np.ndarray  # its row in the table, or -1
    edited: np.ndarray  # bool: whether the batch has only other texts for that row
    verdicts: np.ndarray  # on that row's text and the batch's
    changed: np.ndarray  # bool: whether one text would replace another
    other_pages: np.ndarray  # bool: whether the row's text is unrelated, and has another URL too

    @classmethod
    def of(cls, texts: Texts, keys: np.ndarray) -> "_Evidence":
        table, digests = texts.table, texts.records.digests
        judged = ~isin(keys, table.ambiguous_ids)
        named = np.flatnonzero(keys)
        named = named[factorize(combine(keys[named], digests[named]))[1]]
        numbers = factorize(keys[named])[0]
        order = np.argsort(numbers, kind="stable")
        named, numbers = named[order], numbers[order]
        firsts = np.diff(numbers, prepend=-1) > 0
        count = np.count_nonzero(firsts)

        later = np.flatnonzero(~firsts & judged[named])
        pairs = table.size + named[later], table.size + named[later - 1]
        in_batch = texts.compare(*pairs, keys[named[later]])
        unrelated, related = (
            np.bincount(numbers[later], in_batch == verdict, count)
            for verdict in (UNRELATED, RELATED)
        )

        first = named[firsts]
        rows = np.where(judged[first], table.by_key.first(keys[first]), -1)
        held = np.flatnonzero(rows[numbers] >= 0)
        edited = rows >= 0
        edited[numbers[held[table.digests[rows[numbers[held]]] == digests[named[held]]]]] = False
        verdicts = RELATED * (rows >= 0)
        verdicts[edited] = texts.compare(
            table.size + first[edited], rows[edited], keys[first[edited]]
        )
        changed = edited | (np.bincount(numbers, minlength=count) > 1)
        others = verdicts == UNRELATED
        new, old = texts.urls(table.size + first[others]), texts.urls(rows[others])
        others[others] = (new != old) & (new > 0) & (old > 0)
        lasts = named[np.roll(firsts, -1)]
        return cls(lasts, unrelated, related, rows, edited, verdicts, changed, others)


def _are_row_numbers(ids: list[str]) -> bool:
    numbers = [int(id) if id.isdecimal() and len(id) < 10 else np.inf for id in ids]
    return min(numbers) <= 2 and max(numbers) <= 2 * len(numbers)


def _check_not_rewritten(texts: Texts, evidence: _Evidence, column: np.ndarray) -> None:
    """Refuse a column whose ids the map has for unrelated texts, if those may be rewritten ones."""
    ids = texts.records.index.ids
    clashes = column & (evidence.verdicts == UNRELATED)
    records, are_other_pages = evidence.records[clashes], evidence.other_pages[clashes].mean() > 0.5
    if not (are_other_pages or _are_row_numbers(ids.get(evidence.records[column]))):
        raise InputError(
            f"the map has {len(records):,} of these ids, such as {ids.get(records[:1])[0]!r}, for "
            "unrelated texts. If those documents were rewritten, add --repeated-ids replace "
            '(repeated_ids="replace"); if these are other documents, add --repeated-ids keep'
        )


def _ambiguous(texts: Texts, keys: np.ndarray, choice: str, *, strict: bool) -> np.ndarray:
    """The keys that this batch shows to identify nothing."""
    if choice == "replace" or not keys.any():
        return NO_KEYS
    evidence = _Evidence.of(texts, keys)
    keys, columns = keys[evidence.records], texts.records.columns[evidence.records]
    if choice == "keep":
        return keys[evidence.changed]
    known = isin(keys, texts.table.ambiguous_ids)
    doubtful, unrelated = evidence.unrelated > 0, evidence.verdicts == UNRELATED
    # A sheet or a feed lists each of its documents once.
    listed_once = texts.records.scopes[evidence.records] > 0
    void = doubtful & (listed_once | (evidence.unrelated + 1 >= ENOUGH_TO_TELL))
    void |= evidence.other_pages

    # Files that repeat too few ids to tell are judged together.
    groups = factorize(columns)[0]
    repeated = known | evidence.changed | (evidence.rows >= 0)
    groups = np.where(np.bincount(groups, repeated)[groups] >= ENOUGH_TO_TELL, groups + 1, 0)
    judged = columns > 0
    confirmed = judged & (evidence.verdicts == RELATED)
    versions = ~doubtful & ((evidence.related > 0) | (evidence.edited & ~unrelated))
    failed = _mostly(groups, judged & doubtful, versions, ENOUGH_TO_TELL)
    failed_before = _mostly(groups, judged & (doubtful | known), versions, ENOUGH_TO_TELL)
    clashing = _mostly(groups, judged & unrelated, confirmed, ENOUGH_TO_TELL)
    for group in np.unique(groups[clashing & ~failed_before & unrelated]) if strict else ():
        _check_not_rewritten(texts, evidence, judged & (groups == group))
    void |= (doubtful | unrelated) & failed_before
    return keys[judged & ~known & (void | (evidence.changed & (failed | clashing)))]


def settle_names(texts: Texts, choice: str = "auto", *, strict: bool) -> Names:
    """Decide what identifies each record: its id, or else its URL, or neither.

    Args:
        choice: "replace" trusts every id, and "keep" none that has two texts.
        strict: Whether to refuse a batch that may as well hold rewritten documents as other ones.
            Otherwise they are taken for other ones.
    """
    records = texts.records
    keys = _scoped(texts, trusted=choice == "replace")
    before = texts.table.ambiguous_ids
    if choice == "replace":
        before = before[~isin(before, keys)]
    ambiguous = np.union1d(before, _ambiguous(texts, keys, choice, strict=strict))
    void = isin(keys, ambiguous)
    urls = np.zeros_like(keys)
    linked = np.flatnonzero(void & (records.index.urls.lengths > 0))
    urls[linked] = string_keys(records.index.urls.get(linked))
    urls[urls == records.names] = 0
    ambiguous = np.union1d(ambiguous, _ambiguous(texts, urls, choice, strict=False))
    by_url = (urls > 0) & ~isin(urls, ambiguous)
    return Names(np.where(void, urls * by_url, keys), by_url, ambiguous)
