"""Which document each record is: one of a table's rows, or a new one under an id of its own."""

import re
from typing import NamedTuple

import numpy as np

from kcm.documents.records import Records
from kcm.documents.table import DocumentTable
from kcm.kernels.keys import KeySet, combine, factorize, isin, occurrences, string_keys
from kcm.kernels.strings import Strings
from kcm.text.reprints import EDIT_AGREEMENT, agree

# An id that one batch gives to so many unrelated texts identifies nothing. With a higher number,
# more texts that share a placeholder would be lost as revisions. With a lower one, more old
# versions would be kept.
MANY_TEXTS = 4
# A long number that a spreadsheet has rounded, so that many ids became one.
_ROUNDED = re.compile(rb"\d(?:[.,]\d+)?[Ee]\+\d\d+")


class Identities(NamedTuple):
    """An entry for each record."""

    ids: Strings  # under which the table has it, or will
    id_keys: np.ndarray
    keys: np.ndarray  # what identifies it
    rows: np.ndarray  # its row in the table, or -1
    latest: np.ndarray  # bool: readable, and not followed by another version in the batch
    # Whether it only repeats the text of a row that is identified otherwise, and so says nothing
    # of that row's URL, date or fields.
    text_only: np.ndarray


def _rounded(records: Records) -> np.ndarray:
    ids = records.index.ids
    mask = np.zeros(len(records.names), bool)
    suspects = np.searchsorted(ids.bounds, np.flatnonzero(ids.utf8 == ord("+")), "right") - 1
    mask[suspects] = [bool(_ROUNDED.fullmatch(text.encode())) for text in ids.get(suspects)]
    return mask


def ambiguous_ids(records: Records, signatures: np.ndarray) -> np.ndarray:
    """The hashes of the ids that a batch gives to many unrelated texts."""
    named = np.flatnonzero((records.names > 0) & records.readable)
    named = named[factorize(combine(records.names[named], records.digests[named]))[1]]
    numbers, firsts = factorize(records.names[named])
    later = firsts[numbers] != np.arange(len(named))
    edits = agree(
        signatures[named[later]], signatures[named[firsts[numbers[later]]]], EDIT_AGREEMENT
    )
    texts = 1 + np.bincount(numbers[later][~edits], minlength=len(firsts))
    return records.names[named[firsts[texts >= MANY_TEXTS]]]


def distinct_keys(keys: np.ndarray) -> np.ndarray:
    """The keys, with each repeat of one made different by its number."""
    copies = occurrences(keys).astype(np.uint64)
    return np.where(copies > 0, combine(keys, copies), keys)


def _suffixed(identifier: str, digest: int) -> str:
    return f"{identifier}~{int(digest) >> 32:08x}"


def _same_id_and_text(table: DocumentTable, ids: list[str], digests: np.ndarray) -> np.ndarray:
    """The rows that have these texts under these ids, with or without a suffix, or -1."""
    rows = np.full(len(ids), -1)
    if table.index and len(ids):
        for forms in (map(_suffixed, ids, digests.tolist()), ids):
            found = table.index.by_id.first(string_keys(forms))
            rows = np.where((found >= 0) & (table.digests[found] == digests), found, rows)
    return rows


def _free_ids(
    ids: Strings, new: np.ndarray, marked: np.ndarray, records: Records, table: DocumentTable
) -> tuple[np.ndarray, list[str]]:
    """The `new` records whose ids are `marked` or taken, and an id with a suffix for each."""
    id_keys = (
        string_keys(ids.get(new)) if ids is not records.index.ids else records.index.id_keys[new]
    )
    taken = table.index.by_id if table.index else KeySet()
    clashes = new[marked[new] | taken.has(id_keys) | (occurrences(id_keys) > 0)]
    plain = KeySet(id_keys) if len(clashes) else KeySet()
    wanted = list(map(_suffixed, ids.get(clashes), records.digests[clashes].tolist()))
    keys = string_keys(wanted)
    numbers = occurrences(keys) + (taken.has(keys) | plain.has(keys))
    # Copies of one text need a number too.
    for at in np.flatnonzero(numbers).tolist():
        number = int(numbers[at])
        while taken.has(string_keys([f"{wanted[at]}-{number + 1}"]))[0]:
            number += len(clashes)
        wanted[at] += f"-{number + 1}"
    return clashes, wanted


def _by_url(records: Records, void: np.ndarray) -> tuple[np.ndarray, list[str]]:
    """The records with a `void` id that have a URL of their own, and those URLs."""
    which = np.flatnonzero(void & (records.index.urls.lengths > 0))
    urls = records.index.urls.hashes(which)
    texts = np.bincount(factorize(urls)[0][factorize(combine(urls, records.digests[which]))[1]])
    own = (texts[factorize(urls)[0]] < MANY_TEXTS) & (urls != records.index.ids.hashes(which))
    return which[own], records.index.urls.get(which[own])


def _same_text(
    records: Records,
    table: DocumentTable,
    *,
    keys: np.ndarray,
    unmatched: np.ndarray,
    anonymous: np.ndarray,
) -> np.ndarray:
    """For `unmatched` records, a row that holds the same document under another key, or -1."""
    rows, digests = np.full(len(keys), -1), records.digests
    # A file may have come before from a folder of another name.
    files = np.flatnonzero(unmatched & records.from_file)
    rows[files] = _same_id_and_text(table, records.index.ids.get(files), digests[files])
    # A text without an id may have come before with one, or without its date and fields.
    others = np.flatnonzero(unmatched & anonymous & (rows < 0))
    found = table.by_digest.first(digests[others]) if len(others) else others
    others, found = others[found >= 0], found[found >= 0]
    bare = (keys[others] == digests[others]) | (table.keys[found] == table.digests[found])
    rows[others[bare]] = found[bare]
    return rows


def _with_ids_of(ids: Strings, which: np.ndarray, source: Strings, rows: np.ndarray) -> Strings:
    differs = ids.hashes(which) != source.hashes(rows)
    return ids.replaced(which[differs], source.get(rows[differs]))


def identify(records: Records, table: DocumentTable, *, whole_batch: bool) -> Identities:
    """Look records up in a table.

    A document is its id or, if that identifies nothing, its URL. Without either it is its content.

    Args:
        whole_batch: Whether these are all of a run's records. Then each row is claimed once, and
            a second copy of a text without an id is a document of its own.
    """
    readable, digests = records.readable, records.digests
    void = (records.names > 0) & (isin(records.names, table.ambiguous_ids) | _rounded(records))
    names = records.names * ~void
    by_url, urls = _by_url(records, void)
    names[by_url], void[by_url] = string_keys(urls), False
    ids = records.index.ids.replaced(by_url, urls)

    anonymous = (names == 0) & readable
    keys = np.where(names > 0, names, records.content_keys)
    if whole_batch:
        keys[anonymous] = distinct_keys(keys[anonymous])
    latest = readable.copy()
    named = readable & ~anonymous
    latest[named] = occurrences(keys[named][::-1])[::-1] == 0

    rows = np.where(readable, table.by_key.first(keys), -1)
    guessed = _same_text(
        records, table, keys=keys, unmatched=readable & (rows < 0), anonymous=anonymous
    )
    if whole_batch:
        claims = np.flatnonzero(guessed >= 0)
        taken = np.isin(guessed[claims], rows) | (occurrences(guessed[claims].view(np.uint64)) > 0)
        guessed[claims[taken]] = -1
    else:
        # Of several copies, the one that was indexed from this very place.
        which = np.flatnonzero(anonymous)
        same = _same_id_and_text(table, ids.get(which), digests[which])
        rows[which] = np.where(same >= 0, same, rows[which])
    text_only = (guessed >= 0) & (keys == digests)
    rows = np.where(rows < 0, guessed, rows)

    if table.index:
        known = np.flatnonzero(rows >= 0)
        known = known[table.index.listed[rows[known]]]
        ids = _with_ids_of(ids, known, table.index.ids, rows[known])
    ids = ids.replaced(*_free_ids(ids, np.flatnonzero(latest & (rows < 0)), void, records, table))
    if len(earlier := np.flatnonzero(readable & ~latest)):
        last = np.flatnonzero(latest)[KeySet(keys[latest]).first(keys[earlier])]
        ids = _with_ids_of(ids, earlier, ids, last)
    id_keys = records.index.id_keys if ids is records.index.ids else string_keys(ids.get())
    return Identities(ids, id_keys, keys, rows, latest, text_only)
