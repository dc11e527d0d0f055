"""Read a run's documents on this machine. Of their text, only token numbers are kept."""

import logging
from collections.abc import Iterator
from itertools import chain
from typing import Any, NamedTuple

import numpy as np

from kcm.corpus.dates import UNDATED
from kcm.corpus.document import Documents
from kcm.corpus.fields import Remembered, check_present
from kcm.corpus.reader import ReadCounts
from kcm.documents.folders import Folders
from kcm.documents.records import Records
from kcm.maps.state import State
from kcm.parallel.chunks import Spool
from kcm.pipeline.options import RunOptions
from kcm.text.batches import BatchTokenizer
from kcm.text.embeddings import Embedder
from kcm.text.reprints import SIGNATURE_BYTES, signatures
from kcm.text.tokenizer import Tokenizer
from kcm.text.tokens import Tokens

logger = logging.getLogger("kcm")


class Reading(NamedTuple):
    """What is known of a run's documents once they have been read."""

    records: Records
    signatures: np.ndarray
    has_tokens: np.ndarray  # bool
    spans: list[slice]  # the documents of each chunk
    errors: dict[int, str]  # by position
    folders: tuple[int, ...]
    counts: ReadCounts


def read(
    documents: Any, *, tokenizer: Tokenizer, old: State | None, run: RunOptions, indexed: bool
) -> tuple[Spool[Tokens], Reading]:
    """Tokenize any input, and note what the table needs of each document."""
    first = old.history.inputs if old else 0
    folders = Folders(old.history.folders if old else ())
    chunks = BatchTokenizer(
        documents,
        tokenizer,
        run.threads,
        first=first,
        dated=bool(run.half_life),
        embedder=Embedder(run.encoder, old.embedding_dimensions if old else None),
        remembered=Remembered(run.field_names, indexing=True),
    )
    fields = run.fields if indexed else ()
    parts = [Records.of(Documents.of([]), np.empty(0, np.uint64), fields=fields, titles=indexed)]
    notes = [(np.empty((0, SIGNATURE_BYTES), np.uint8), np.empty(0, bool))]
    spans: list[slice] = []
    errors: dict[int, str] = {}
    present: dict[str, None] = {}
    dates = 0

    def tokens() -> Iterator[Tokens]:
        nonlocal dates
        for chunk, signed in chunks.finished(signatures, needs_embeddings=False):
            rooted = folders.rooted(chunk.documents)
            start = spans[-1].stop if spans else 0
            parts.append(Records.of(rooted, chunk.digests, fields=fields, titles=indexed))
            notes.append((signed, chunk.tokens.lengths > 0))
            spans.append(slice(start, start + len(rooted)))
            errors.update((n, e) for n, e in enumerate(rooted.error, start) if e is not None)
            present.update(dict.fromkeys(chain.from_iterable(rooted.fields if fields else ())))
            dates += sum(date is not None for date in rooted.date)
            advance(len(rooted))
            yield chunk.tokens
        if not spans:  # even an empty batch may change the map's date
            spans.append(slice(0, 0))
            yield tokenizer([])

    with run.progress.stage("reading") as advance:
        spool = Spool(tokens(), run.threads)
    stored = old.index.fields if old and indexed else {}
    if spans[-1].stop:
        check_present([name for name in fields if name not in stored], present, "store")
    records = Records.join(parts)
    if indexed and (unread := dates - np.count_nonzero(records.index.dates != UNDATED)):
        logger.warning(
            "%d dates are ambiguous or not dates, and are left out: write them year first",
            unread,
        )
    signed, has_tokens = map(np.concatenate, zip(*notes, strict=True))
    return spool, Reading(records, signed, has_tokens, spans, errors, folders.known, chunks.account)
