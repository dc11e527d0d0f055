"""The document table in the container, and back."""

from typing import Any

import numpy as np

from kcm.base.checks import check_int
from kcm.corpus.dates import UNDATED
from kcm.documents.archive import Archive
from kcm.documents.replays import SentBatches
from kcm.documents.segments import AllWords, Segment, TopTerms
from kcm.documents.table import DocumentTable, Index
from kcm.storage.container import Arrays, Container, expect, strings_arrays
from kcm.text.reprints import SIGNATURE_BYTES

DAYS = (-719_162, 2_932_896)  # the years 1 to 9999
_SEGMENTS: dict[str, tuple[Any, Any]] = {
    "all words": (AllWords, np.uint16),
    "top terms": (TopTerms, np.uint32),
}


def contents(table: DocumentTable) -> tuple[dict[str, Any], Arrays]:
    """The JSON and the arrays to store."""
    arrays = {
        "documents.keys": table.keys,
        "documents.digests": table.digests,
        "documents.signatures": table.signatures,
        "documents.last_sent": table.last_sent,
        "documents.weights": table.weights,
        "documents.trained": table.trained.view(np.uint8),
        "documents.scopes": table.scopes,
        "documents.ambiguous_ids": table.ambiguous_ids,
    }
    if (index := table.index) is None:
        return {"index": None}, arrays
    arrays |= {
        **strings_arrays("documents.ids", index.ids),
        "documents.id_keys": index.id_keys,
        **strings_arrays("documents.titles", index.titles),
        **strings_arrays("documents.urls", index.urls),
        "documents.dates": index.dates,
        "documents.arrivals": index.arrivals,
        "documents.neurons": index.neurons,
        "documents.fits": index.fits,
        "documents.summed_on": index.summed_on,
        "documents.inverse_norms": index.inverse_norms,
        "documents.norms": index.norms,
        "documents.dense": index.dense,
        "documents.subtopics": index.subtopics,
        "documents.founders": index.founders.view(np.uint8),
        "documents.archived": index.archived.view(np.uint8),
        "documents.revisions": index.revisions,
    }
    for number, values in enumerate(index.fields.values()):
        arrays |= strings_arrays(f"fields.{number}", values)
    for number, segment in enumerate(index.segments):
        arrays[f"words.{number}.keys"] = segment.keys
        arrays[f"words.{number}.indptr"] = segment.indptr
        arrays[f"words.{number}.entries"] = segment.entries
    names = {kind: name for name, (kind, _) in _SEGMENTS.items()}
    kinds = [names[type(segment)] for segment in index.segments]
    return {"index": {"fields": list(index.fields), "segments": kinds}}, arrays


def _segment(file: Container, number: int, name: str) -> Segment:
    kind, entry_type = _SEGMENTS[name]
    entries = file.array(f"words.{number}.entries", entry_type, mapped=True)
    return kind(
        keys=file.array(f"words.{number}.keys", np.uint64, mapped=True),
        indptr=file.bounds(f"words.{number}.indptr", None, len(entries)),
        entries=entries,
    )


def _check_days(*columns: np.ndarray) -> None:
    for days in columns:
        expect(
            ((days >= DAYS[0]) & (days <= DAYS[1]) | (days == UNDATED)).all(),
            "a date is out of range",
        )


def _index(
    file: Container, meta: dict[str, Any], count: int, neurons: int, dimensions: int
) -> Index:
    def column(name: str, dtype: Any, within: tuple[float, float] | None = None) -> np.ndarray:
        return file.array(f"documents.{name}", dtype, count, within=within, mapped=True)

    expect(all(isinstance(name, str) for name in meta["fields"]), "a field's name is wrong")
    index = Index(
        ids=file.strings("documents.ids", count, mapped=True),
        id_keys=column("id_keys", np.uint64),
        titles=file.strings("documents.titles", count, mapped=True),
        urls=file.strings("documents.urls", count, mapped=True),
        dates=column("dates", np.int32),
        arrivals=column("arrivals", np.int32),
        fields={
            name: file.strings(f"fields.{number}", count, mapped=True)
            for number, name in enumerate(meta["fields"])
        },
        neurons=column("neurons", np.int32, (-1, neurons - 1)),
        fits=column("fits", np.float32),
        summed_on=column("summed_on", np.int32, (-1, neurons - 1)),
        inverse_norms=column("inverse_norms", np.float32, (0, 1e15)),
        norms=column("norms", np.float32),
        dense=file.array("documents.dense", np.int8, count, dimensions, mapped=True),
        subtopics=column("subtopics", np.int32, (-1, 2**31)),
        founders=column("founders", np.uint8, (0, 1)).view(bool),
        archived=column("archived", np.uint8, (0, 1)).view(bool),
        revisions=column("revisions", np.int32, (1, 2**31)),
        segments=tuple(_segment(file, *entry) for entry in enumerate(meta["segments"])),
    )
    expect(index.bounds[-1] == count, "its words and its documents disagree")
    _check_days(index.dates, index.arrivals)
    return index


def restore(
    file: Container, meta: dict[str, Any], *, neurons: int, dimensions: int
) -> DocumentTable:
    """The table in a file, whose map has so many neurons and dense dimensions."""
    keys = file.array("documents.keys", np.uint64, mapped=True)
    count = len(keys)
    return DocumentTable(
        keys=keys,
        digests=file.array("documents.digests", np.uint64, count, mapped=True),
        signatures=file.array(
            "documents.signatures", np.uint8, count, SIGNATURE_BYTES, mapped=True
        ),
        last_sent=file.array("documents.last_sent", np.int32, count, within=DAYS),
        weights=file.array("documents.weights", np.float32, count, within=(0, 1)),
        trained=file.array("documents.trained", np.uint8, count, within=(0, 1)).view(bool),
        scopes=file.array("documents.scopes", np.uint64, count, mapped=True),
        index=None
        if meta["index"] is None
        else _index(file, meta["index"], count, neurons, dimensions),
        ambiguous_ids=file.array("documents.ambiguous_ids", np.uint64),
    )


def _batches_arrays(batches: SentBatches) -> Arrays:
    return {
        "batches.dates": batches.dates,
        "batches.counts": batches.counts,
        "batches.digests": batches.digests,
        "batches.last_sent": batches.last_sent,
    }


def _batches(file: Container) -> SentBatches:
    dates = file.array("batches.dates", np.int32)
    return SentBatches(
        dates=dates,
        counts=file.array("batches.counts", np.int32, len(dates), within=(1, 2**31)),
        digests=file.array("batches.digests", np.uint64, len(dates)),
        last_sent=file.array("batches.last_sent", np.int32, len(dates), within=DAYS),
    )


def archive_contents(archive: Archive) -> tuple[dict[str, Any], Arrays]:
    arrays = {
        "archive.days": archive.days,
        "archive.topics": archive.topics,
        "archive.subtopics": archive.subtopics,
        "archive.counts": archive.counts,
        **_batches_arrays(archive.batches),
    }
    for number, values in enumerate(archive.fields.values()):
        arrays |= strings_arrays(f"archive.fields.{number}", values)
    meta = {
        "fields": list(archive.fields),
        "names": list(archive.names.items()),
        "faded_until": archive.faded_until,
    }
    return meta, arrays


def restore_archive(file: Container, meta: dict[str, Any]) -> Archive:
    days = file.array("archive.days", np.int32)
    names = dict(meta["names"])
    _check_days(days)
    expect(
        all(isinstance(name, str) for name in (*meta["fields"], *names.values())), "a name is wrong"
    )
    return Archive(
        days=days,
        topics=file.array("archive.topics", np.int32, len(days), within=(-1, 2**31)),
        subtopics=file.array("archive.subtopics", np.int32, len(days), within=(-1, 2**31)),
        counts=file.array("archive.counts", np.int32, len(days), within=(0, 2**31)),
        fields={
            name: file.strings(f"archive.fields.{number}", len(days))
            for number, name in enumerate(meta["fields"])
        },
        names={check_int("id", id, -1): name for id, name in names.items()},
        batches=_batches(file),
        faded_until=check_int("faded_until", meta["faded_until"], UNDATED, DAYS[1]),
    )


def upgrade_from_2(file: Container) -> None:
    """No id was local to a sheet or a feed, no batch was remembered, and nothing had a revision."""
    count = len(file.array("documents.keys", np.uint64, mapped=True))
    file.put(_batches_arrays(SentBatches()))
    file.put({"documents.scopes": np.zeros(count, np.uint64)})
    file.put({"documents.archived": np.zeros(count, np.uint8)})
    file.put({"documents.revisions": np.ones(count, np.int32)})
    file.meta["archive"]["faded_until"] = UNDATED
