"""Tokenize a DataFrame once, and find its copies and reprints by a shuffle."""

from collections import Counter
from collections.abc import Iterable, Iterator
from contextlib import ExitStack
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from pyspark.sql.functions import lit

from kcm.building import fading
from kcm.building.arrivals import Notes, notes_on
from kcm.corpus.fields import Names
from kcm.spark.frames import batches_of
from kcm.spark.partitions import Partitions
from kcm.text import repeats
from kcm.text.repeats import TrainingTokens
from kcm.text.tokenizer import Tokenizer
from kcm.text.tokens import Tokens


class _Chunk(NamedTuple):
    tokens: Tokens
    notes: Notes

    @property
    def eligible(self) -> np.ndarray:
        return self.notes.has_words & self.notes.readable


def _tokenize(records: Iterator[Any], *, tokenizer: Tokenizer, dated: bool) -> Iterator[_Chunk]:
    for batch in batches_of(records, tokenizer, dated=dated):
        yield _Chunk(batch.tokens, notes_on(batch, dated=dated))


class _Signatures(NamedTuple):
    """A partition's eligible documents."""

    partition: int
    positions: np.ndarray
    signatures: np.ndarray
    sizes: list[int]  # of its chunks


def _signatures(partition: int, chunks: Iterator[_Chunk]) -> Iterator[_Signatures]:
    if parts := [(chunk.eligible, chunk.notes.signatures) for chunk in chunks]:
        eligible, signatures = map(np.concatenate, zip(*parts, strict=True))
        sizes = [len(mask) for mask, _ in parts]
        yield _Signatures(partition, np.flatnonzero(eligible), signatures[eligible], sizes)


def _scattered(
    count: int, signatures_of: _Signatures
) -> Iterator[tuple[tuple[int, int], _Signatures]]:
    """Signatures that share a band's bytes go to the same one of `count` buckets."""
    for band in range(repeats.BANDS):
        buckets = signatures_of.signatures.view(np.uint64)[:, band] % np.uint64(count)
        order = np.argsort(buckets, kind="stable")
        used, firsts = np.unique(buckets[order], return_index=True)
        for bucket, which in zip(used.tolist(), np.split(order, firsts[1:]), strict=False):
            yield (
                (bucket, band),
                _Signatures(
                    signatures_of.partition,
                    signatures_of.positions[which],
                    signatures_of.signatures[which],
                    [],
                ),
            )


def _repeats_in_bucket(
    group: tuple[tuple[int, int], Iterable[_Signatures]],
) -> Iterator[tuple[int, np.ndarray]]:
    """By partition, the positions of those in a bucket that repeat an earlier one."""
    (_, band), parts = group[0], sorted(group[1], key=lambda part: part.partition)
    repeated = repeats.repeated_in_band(np.concatenate([part.signatures for part in parts]), band)
    masks = np.split(repeated, np.cumsum([len(part.positions) for part in parts])[:-1])
    return (
        (p.partition, p.positions[mask]) for p, mask in zip(parts, masks, strict=True) if mask.any()
    )


def _by_chunk(pair: tuple[Iterable[list[int]], Iterable[np.ndarray]]) -> list[np.ndarray]:
    (sizes,), found = pair
    repeated = np.zeros(sum(sizes), bool)
    for positions in found:
        repeated[positions] = True
    return np.split(repeated, np.cumsum(sizes)[:-1])


def _reprints(chunks: Any, cleanup: ExitStack) -> Any:
    """For each chunk, in step with `cuts`, a mask of its copies and reprints."""
    count = chunks.getNumPartitions()
    signatures_of = Partitions(chunks.mapPartitionsWithIndex(_signatures), cleanup).rdd
    repeats_found = (
        signatures_of.flatMap(partial(_scattered, count))
        .groupByKey(count)
        .flatMap(_repeats_in_bucket)
    )
    sizes = signatures_of.map(lambda part: (part.partition, part.sizes))
    # A small whole number is its own hash, so each partition's result comes back to it.
    return sizes.cogroup(repeats_found, count).values().flatMap(_by_chunk)


class Totals(NamedTuple):
    records: int
    unreadable: int
    eligible: int
    digest: int  # of the whole batch, in any order and partitioning
    days: Counter[int]

    @classmethod
    def of(cls, chunk: _Chunk) -> "Totals":
        notes = chunk.notes
        counts = len(notes.days), int((~notes.readable).sum()), int(chunk.eligible.sum())
        return cls(*counts, int(notes.digests.sum()), Counter(notes.days.tolist()))

    def merge(self, other: "Totals") -> "Totals":
        records, unreadable, eligible, digest = (
            a + b for a, b in zip(self[:4], other[:4], strict=True)
        )
        return Totals(records, unreadable, eligible, digest % 2**64, self.days + other.days)


def _counted(
    run_day: int, day: int, half_life: float | None, pair: tuple[_Chunk, np.ndarray]
) -> TrainingTokens:
    chunk, reprinted = pair
    weights = (
        fading.weights(fading.dated(chunk.notes.days, run_day), day, half_life)
        if half_life
        else None
    )
    return TrainingTokens(chunk.tokens, chunk.eligible & ~reprinted, weights)


def tokenize_frame(
    frame: Any, names: Names, tokenizer: Tokenizer, *, dated: bool, cleanup: ExitStack
) -> tuple[Partitions, Totals]:
    chosen = (names.text, names.title, names.date if dated else None)
    records = frame.select(
        [lit(None) if n is None else frame["`" + n.replace("`", "``") + "`"] for n in chosen]
    ).rdd
    chunks = Partitions(
        records.mapPartitions(partial(_tokenize, tokenizer=tokenizer, dated=dated)), cleanup
    )
    if chunks.rdd.isEmpty():
        return chunks, Totals(0, 0, 0, 0, Counter())
    return chunks, chunks.reduce(Totals.of, Totals.merge)


def corpus_of(
    chunks: Partitions, run_day: int, day: int, half_life: float | None, cleanup: ExitStack
) -> Partitions:
    """The tokens, with which documents count and what they weigh on `day`."""
    marked = chunks.rdd.zip(_reprints(chunks.rdd, cleanup))
    return Partitions(marked.map(partial(_counted, run_day, day, half_life)), cleanup)
