"""Make a document table from format 1, which had a ledger of hashes and a search index."""

from dataclasses import replace
from typing import Any

import numpy as np

from kcm.corpus.dates import UNDATED
from kcm.documents.identity import distinct_keys
from kcm.documents.segments import TopTerms
from kcm.documents.stored import DAYS, contents
from kcm.documents.table import DocumentTable, Index
from kcm.kernels.keys import KeySet, occurrences
from kcm.kernels.strings import Strings
from kcm.storage.container import Container
from kcm.text.reprints import SIGNATURE_BYTES


def _ledger_rows(index_names: np.ndarray, ledger_names: np.ndarray) -> np.ndarray:
    """For each row of a format 1 index, its entry in the ledger, or -1.

    Both were appended in the same order, so the latest with one name belong together. Documents
    without a name can be paired only if none of them has left either list.
    """

    def from_the_end(names: np.ndarray) -> np.ndarray:
        return names + occurrences(names[::-1])[::-1].astype(np.uint64)

    rows = KeySet(from_the_end(ledger_names)).first(from_the_end(index_names))
    if np.count_nonzero(index_names == 0) != np.count_nonzero(ledger_names == 0):
        rows[index_names == 0] = -1
    return rows


def upgrade_from_1(file: Container) -> None:
    """Join format 1's ledger of hashes and its search index into one table."""
    days = file.array("ledger.days", np.int32, within=DAYS)
    digests = file.array("ledger.digests", np.uint64, len(days))
    names = file.array("ledger.names", np.uint64, len(days))
    signatures = file.array("ledger.signatures", np.uint8, len(days), SIGNATURE_BYTES)
    latest = (names == 0) | (occurrences(names[::-1])[::-1] == 0)
    # Only the texts that were trained on kept their signatures.
    trained = np.count_nonzero(signatures, axis=1) > 0
    rows, index, ages = np.flatnonzero(latest), None, days[latest]
    keys = np.where(names > 0, names, digests)[rows]

    if "index.neurons" in file:
        index_names = file.array("index.names", np.uint64)
        count = len(index_names)
        paired = _ledger_rows(index_names, names)
        # What is known only by its hashes stays as a row without an id.
        unpaired = np.setdiff1d(np.flatnonzero(names == 0), paired)
        rows = np.concatenate([paired, unpaired])
        extra = len(unpaired)
        ages = np.concatenate(
            [file.array("index.days", np.int32, count, within=DAYS), days[unpaired]]
        )
        index = _index(file, count, extra)
        keys = np.append(np.where(latest & (names > 0), names, digests), np.uint64(0))[rows]
        keys[:count] = np.where(paired < 0, index_names, keys[:count])

    def paired_column(column: np.ndarray) -> np.ndarray:
        return np.concatenate([column, np.zeros((1, *column.shape[1:]), column.dtype)])[rows]

    history = file.meta["history"]
    halvings = (history["day"] - ages.astype(np.float64)) / (history["half_life"] or np.inf)
    table = DocumentTable(
        keys=distinct_keys(keys),
        digests=paired_column(digests),
        signatures=paired_column(signatures),
        last_sent=np.where(rows < 0, ages, paired_column(days)),
        weights=np.exp2(-np.clip(halvings, 0, 24)).astype(np.float32),
        trained=paired_column(trained),
        scopes=np.zeros(len(keys), np.uint64),
        index=index,
    )
    file.meta["documents"], arrays = contents(table)
    file.put(arrays)


def _index(file: Container, count: int, extra: int) -> Index:
    """The `count` rows of a format 1 index, and so many `extra` ones without an id."""

    def strings(name: str) -> Strings:
        stored = file.strings(f"index.cards.{name}", count, mapped=True)
        return stored._replace(bounds=np.pad(stored.bounds, (0, extra), "edge"))

    def column(name: str, dtype: Any, fill: int) -> np.ndarray:
        return np.append(file.array(f"index.{name}", dtype, count), np.full(extra, fill, dtype))

    entries = file.array("index.entries", np.uint32, mapped=True)
    indptr = np.pad(file.bounds("index.indptr", count, len(entries)), (0, extra), "edge")
    size = count + extra
    unplaced = Index.unplaced(
        ids=[""] * size,
        titles=strings("titles"),
        urls=strings("urls"),
        dates=np.full(size, UNDATED, np.int32),
        fields={},
    )
    return replace(
        unplaced,
        ids=strings("ids"),
        id_keys=column("id_keys", np.uint64, 0),
        neurons=column("neurons", np.int32, -1),
        fits=column("fits", np.float32, 0),
        norms=np.ones(size, np.float32),
        founders=np.ones(size, bool),
        segments=(TopTerms(file.array("terms.keys", np.uint64), indptr, entries),),
    )
