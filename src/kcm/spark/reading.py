"""Tokenize a DataFrame once, and find its copies and reprints by a shuffle."""

from collections import Counter
from collections.abc import Iterable, Iterator
from contextlib import ExitStack
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from kcm.corpus.dates import days_of
from kcm.corpus.document import Document, Documents
from kcm.corpus.fields import Names
from kcm.spark.frames import batches_of, by_position
from kcm.spark.partitions import Partitions
from kcm.text import reprints
from kcm.text.embeddings import Embedder
from kcm.text.tokenizer import Tokenizer
from kcm.text.tokens import Tokens, TrainingTokens
from kcm.upkeep import fading

# A document's position is its partition's number in the high bits, and its place there below.
_PARTITION_SHIFT = 36


class _Chunk(NamedTuple):
    tokens: Tokens
    positions: np.ndarray
    digests: np.ndarray
    signatures: np.ndarray
    days: np.ndarray
    readable: np.ndarray

    @property
    def eligible(self) -> np.ndarray:
        return self.readable & (self.tokens.lengths > 0)


def _tokenize(
    partition: int, records: Iterator[Any], *, tokenizer: Tokenizer, embedder: Embedder, dated: bool
) -> Iterator[_Chunk]:
    start = partition << _PARTITION_SHIFT
    batches = batches_of(records, tokenizer, embedder=embedder, dated=dated)
    for documents, tokens, digests in batches:
        positions = np.arange(start, start + len(documents))
        start += len(documents)
        readable = np.array([error is None for error in documents.error])
        yield _Chunk(
            tokens,
            positions,
            digests,
            reprints.signatures(tokens),
            days_of(documents.date),
            readable,
        )


# The positions of some documents, and their signatures or the positions of their originals.
_Pair = tuple[np.ndarray, np.ndarray]


def _groups(keys: np.ndarray, pair: _Pair) -> Iterator[tuple[int, _Pair]]:
    order = np.argsort(keys, kind="stable")
    used, firsts = np.unique(keys[order], return_index=True)
    for key, which in zip(used.tolist(), np.split(order, firsts[1:]), strict=False):
        yield key, (pair[0][which], pair[1][which])


def _scatter(count: int, chunks: Iterator[_Chunk]) -> Iterator[tuple[tuple[int, int], _Pair]]:
    """Send the signatures that share a band's bytes to the same one of `count` buckets."""
    parts = [
        (chunk.positions[chunk.eligible], chunk.signatures[chunk.eligible]) for chunk in chunks
    ]
    if not parts:
        return
    positions, signatures = map(np.concatenate, zip(*parts, strict=True))
    for band in range(reprints.BANDS):
        buckets = signatures.view(np.uint64)[:, band] % np.uint64(count)
        for bucket, pair in _groups(buckets, (positions, signatures)):
            yield (bucket, band), pair


def _originals_in_bucket(
    group: tuple[tuple[int, int], Iterable[_Pair]],
) -> Iterator[tuple[int, _Pair]]:
    """By partition, the documents that repeat an earlier one, with those earlier ones."""
    _, band = group[0]
    parts = sorted(group[1], key=lambda pair: pair[0][0])
    positions, signatures = map(np.concatenate, zip(*parts, strict=True))
    originals = reprints.originals_in_band(signatures, band)
    repeated = originals != reprints.NO_ORIGINAL
    pair = positions[repeated], positions[originals[repeated]]
    return _groups(pair[0] >> _PARTITION_SHIFT, pair)


def _sizes(partition: int, chunks: Iterator[_Chunk]) -> Iterator[tuple[int, list[int]]]:
    if sizes := [len(chunk.positions) for chunk in chunks]:
        yield partition, sizes


def _by_chunk(group: tuple[Iterable[list[int]], Iterable[_Pair]]) -> list[np.ndarray]:
    (sizes,), found = group
    originals = np.full(sum(sizes), reprints.NO_ORIGINAL)
    for positions, earlier in found:
        np.minimum.at(originals, positions % (1 << _PARTITION_SHIFT), earlier)
    return np.split(originals, np.cumsum(sizes)[:-1])


def _originals(chunks: Any) -> Any:
    """For each chunk, in step with `chunks`, the position of what each document repeats."""
    count = chunks.getNumPartitions()
    found = (
        chunks.mapPartitions(partial(_scatter, count))
        .groupByKey(count)
        .flatMap(_originals_in_bucket)
    )
    # A small whole number is its own hash, so each partition's result comes back to it.
    return chunks.mapPartitionsWithIndex(_sizes).cogroup(found, count).values().flatMap(_by_chunk)


class Totals(NamedTuple):
    """What the driver learns of a whole batch."""

    records: int
    unreadable: int
    eligible: int
    digest: int  # the same in any order and partitioning
    days: Counter[int]

    @classmethod
    def of(cls, chunk: _Chunk) -> "Totals":
        counts = len(chunk.days), int((~chunk.readable).sum()), int(chunk.eligible.sum())
        return cls(*counts, int(chunk.digests.sum()), Counter(chunk.days.tolist()))

    def merge(self, other: "Totals") -> "Totals":
        records, unreadable, eligible, digest = (
            a + b for a, b in zip(self[:4], other[:4], strict=True)
        )
        return Totals(records, unreadable, eligible, digest % 2**64, self.days + other.days)


def tokenize_frame(
    frame: Any,
    names: Names,
    tokenizer: Tokenizer,
    *,
    embedder: Embedder,
    dated: bool,
    cleanup: ExitStack,
) -> tuple[Partitions, Totals]:
    renamed, columns = by_position(frame, names if dated else names._replace(date=None))
    records = renamed.select(columns).rdd
    if embedder.dimensions is None and not embedder.encode:
        # Settled here, so that a partition without any cannot pass for one of a map without them.
        first = records.filter(lambda row: row[3] is not None).take(1) if names.embedding else []
        embedder(
            Documents.of([Document(embedding=first[0][3])] if first else [Document(text="word")])
        )
    tokenize = partial(_tokenize, tokenizer=tokenizer, embedder=embedder, dated=dated)
    chunks = Partitions(records.mapPartitionsWithIndex(tokenize), cleanup)
    if chunks.rdd.isEmpty():
        return chunks, Totals(0, 0, 0, 0, Counter())
    return chunks, chunks.reduce(Totals.of, Totals.merge)


def _near_copies(pair: tuple[_Chunk, np.ndarray]) -> reprints.NearCopies:
    return reprints.NearCopies(pair[0].tokens, pair[1], pair[0].positions)


def _for_training(
    pair: tuple[_Chunk, np.ndarray],
    *,
    templated: np.ndarray,
    run_day: int,
    day: int,
    half_life: float | None,
) -> TrainingTokens:
    chunk, originals = pair
    distinct = (originals == reprints.NO_ORIGINAL) | np.isin(chunk.positions, templated)
    weights = fading.weights(fading.dated(chunk.days, run_day), day, half_life)
    return TrainingTokens(chunk.tokens, chunk.eligible & distinct, weights if half_life else None)


def corpus_of(
    chunks: Partitions, *, run_day: int, day: int, half_life: float | None, cleanup: ExitStack
) -> tuple[Partitions, int]:
    """The tokens, with which documents are trained on and what they weigh on `day`.

    Also returns how many of a template's fillings are left out.
    """
    paired = chunks.rdd.zip(Partitions(_originals(chunks.rdd), cleanup).rdd)
    templated = reprints.find_templated(Partitions(paired.map(_near_copies), cleanup, keep=False))
    marked = partial(
        _for_training, templated=templated.positions, run_day=run_day, day=day, half_life=half_life
    )
    return Partitions(paired.map(marked), cleanup), templated.left_out
