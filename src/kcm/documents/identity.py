"""Which document each record is: one of a table's rows, or a new one under an id of its own."""

from typing import NamedTuple

import numpy as np

from kcm.documents.records import Records
from kcm.documents.repeated_ids import Names
from kcm.documents.table import DocumentTable
from kcm.kernels.keys import KeySet, combine, isin, occurrences, string_keys
from kcm.kernels.strings import Strings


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


def _same_text(
    records: Records, table: DocumentTable, names: Names, *, keys: np.ndarray, unmatched: np.ndarray
) -> np.ndarray:
    """For `unmatched` records, a row that holds the same document under another key, or -1."""
    rows, digests = np.full(len(keys), -1), records.digests
    unmatched = unmatched & isin(digests, table.digests)
    # It may have come from a folder of another name, or when its id was judged otherwise.
    named = np.flatnonzero(unmatched & (records.from_file | (records.names > 0)))
    rows[named] = _same_id_and_text(table, records.index.ids.get(named), digests[named])
    if table.index is None:
        rows[named] = table.by_key.first(distinct_keys(records.content_keys[named]))
    # The row with the plain key is another sheet's or feed's, or the record would have that key.
    named = named[(rows[named] >= 0) & (names.keys[named] > 0) & ~names.by_url[named]]
    rows[named[table.keys[rows[named]] == records.names[named]]] = -1
    others = np.flatnonzero(unmatched & (rows < 0))
    found = table.by_digest.first(digests[others]) if len(others) else others
    others, found = others[found >= 0], found[found >= 0]
    # A text without an id may have come before with one, or without its date and fields.
    urls = records.index.urls
    anonymous = (names.keys[others] == 0) & (urls.lengths[others] == 0)
    bare = (keys[others] == digests[others]) | (table.keys[found] == table.digests[found])
    # A row whose id identifies nothing, as a row number that has shifted, goes by text and URL.
    same_url = table.index.urls.hashes(found) == urls.hashes(others) if table.index else anonymous
    same = (anonymous & bare) | ((anonymous | same_url) & isin(table.keys[found], names.ambiguous))
    rows[others[same]] = found[same]
    return rows


def _with_ids_of(ids: Strings, which: np.ndarray, source: Strings, rows: np.ndarray) -> Strings:
    differs = ids.hashes(which) != source.hashes(rows)
    return ids.replaced(which[differs], source.get(rows[differs]))


def identify(
    records: Records, names: Names, table: DocumentTable, *, whole_batch: bool
) -> Identities:
    """Look records up in a table. One that has no name is known by its content.

    Args:
        whole_batch: Whether these are all of a run's records. Then each row is claimed once, and
            a second copy of a text without an id is a document of its own.
    """
    readable, digests, urls = records.readable, records.digests, records.index.urls
    by_url = np.flatnonzero(names.by_url)
    ids = records.index.ids.replaced(by_url, urls.get(by_url))
    anonymous = (names.keys == 0) & readable
    void = anonymous & (records.names > 0)
    keys = np.where(anonymous, records.content_keys, names.keys)
    # The same review of two products is two documents.
    linked = np.flatnonzero(void & (urls.lengths > 0))
    keys[linked] = combine(keys[linked], string_keys(urls.get(linked)))
    if whole_batch:
        keys[anonymous] = distinct_keys(keys[anonymous])
    latest = readable.copy()
    named = readable & ~anonymous
    latest[named] = occurrences(keys[named][::-1])[::-1] == 0

    rows = np.where(readable, table.by_key.first(keys), -1)
    guessed = _same_text(records, table, names, keys=keys, unmatched=latest & (rows < 0))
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


def without_unused_ids(table: DocumentTable, leaving: np.ndarray) -> np.ndarray:
    """The table's ambiguous ids, less those that only the rows under a mask came with."""
    index = table.index
    if index is None or not len(table.ambiguous_ids) or not leaving.any():
        return table.ambiguous_ids

    def came_with(rows: np.ndarray) -> np.ndarray:
        names = string_keys(id.rpartition("~")[0] or id for id in index.ids.get(rows))
        scoped = combine(table.scopes[rows], names)
        return np.concatenate([names, scoped, string_keys(index.urls.get(rows))])

    unused = np.intersect1d(came_with(np.flatnonzero(leaving)), table.ambiguous_ids)
    if len(unused):
        unused = unused[~isin(unused, came_with(np.flatnonzero(~leaving)))]
    return np.setdiff1d(table.ambiguous_ids, unused)
