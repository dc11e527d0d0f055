"""Take a frame's documents in: cut them once, and find the copies and reprints by a shuffle."""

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
from kcm.spark.frames import intake_of
from kcm.spark.partitions import Partitions
from kcm.text import repeats
from kcm.text.repeats import Counted
from kcm.text.tokenizer import Tokenizer
from kcm.text.tokens import Tokens


class _Cut(NamedTuple):
    tokens: Tokens
    notes: Notes

    @property
    def eligible(self) -> np.ndarray:
        return self.notes.has_words & self.notes.readable


def _cut(tokenizer: Tokenizer, dated: bool, records: Iterator[Any]) -> Iterator[_Cut]:
    for batch in intake_of(records, tokenizer, dated):
        yield _Cut(batch.tokens, notes_on(batch, dated))


class _Signed(NamedTuple):
    """A partition's eligible documents."""

    partition: int
    positions: np.ndarray
    signatures: np.ndarray
    sizes: list[int]  # of its chunks


def _signed(partition: int, cuts: Iterator[_Cut]) -> Iterator[_Signed]:
    if parts := [(cut.eligible, cut.notes.signatures) for cut in cuts]:
        eligible, signatures = map(np.concatenate, zip(*parts, strict=True))
        sizes = [len(mask) for mask, _ in parts]
        yield _Signed(partition, np.flatnonzero(eligible), signatures[eligible], sizes)


def _scattered(count: int, signed: _Signed) -> Iterator[tuple[tuple[int, int], _Signed]]:
    """Signatures that share a band's bytes go to the same one of `count` buckets."""
    for band in range(repeats.BANDS):
        buckets = signed.signatures.view(np.uint64)[:, band] % np.uint64(count)
        order = np.argsort(buckets, kind="stable")
        used, firsts = np.unique(buckets[order], return_index=True)
        for bucket, which in zip(used.tolist(), np.split(order, firsts[1:]), strict=False):
            yield (
                (bucket, band),
                _Signed(signed.partition, signed.positions[which], signed.signatures[which], []),
            )


def _judged(group: tuple[tuple[int, int], Iterable[_Signed]]) -> Iterator[tuple[int, np.ndarray]]:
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


def _reprints(cuts: Any, cleanup: ExitStack) -> Any:
    """For each chunk, in step with `cuts`, a mask of its copies and reprints."""
    count = cuts.getNumPartitions()
    signed = Partitions(cuts.mapPartitionsWithIndex(_signed), cleanup).rdd
    judged = signed.flatMap(partial(_scattered, count)).groupByKey(count).flatMap(_judged)
    sizes = signed.map(lambda part: (part.partition, part.sizes))
    # A small whole number is its own hash, so each partition's result comes back to it.
    return sizes.cogroup(judged, count).values().flatMap(_by_chunk)


class Totals(NamedTuple):
    records: int
    unreadable: int
    eligible: int
    digest: int  # of the whole batch, in any order and partitioning
    days: Counter[int]

    @classmethod
    def of(cls, cut: _Cut) -> "Totals":
        notes = cut.notes
        counts = len(notes.days), int((~notes.readable).sum()), int(cut.eligible.sum())
        return cls(*counts, int(notes.digests.sum()), Counter(notes.days.tolist()))

    def merge(self, other: "Totals") -> "Totals":
        records, unreadable, eligible, digest = (
            a + b for a, b in zip(self[:4], other[:4], strict=True)
        )
        return Totals(records, unreadable, eligible, digest % 2**64, self.days + other.days)


def _counted(
    run_day: int, day: int, half_life: float | None, pair: tuple[_Cut, np.ndarray]
) -> Counted:
    cut, reprinted = pair
    weights = (
        fading.weights(fading.dated(cut.notes.days, run_day), day, half_life) if half_life else None
    )
    return Counted(cut.tokens, cut.eligible & ~reprinted, weights)


def take_in(
    frame: Any, names: Names, tokenizer: Tokenizer, dated: bool, cleanup: ExitStack
) -> tuple[Partitions, Totals]:
    chosen = (names.text, names.title, names.date if dated else None)
    records = frame.select(
        [lit(None) if n is None else frame["`" + n.replace("`", "``") + "`"] for n in chosen]
    ).rdd
    cuts = Partitions(records.mapPartitions(partial(_cut, tokenizer, dated)), cleanup)
    if cuts.rdd.isEmpty():
        return cuts, Totals(0, 0, 0, 0, Counter())
    return cuts, cuts.reduce(Totals.of, Totals.merge)


def corpus_of(
    cuts: Partitions, run_day: int, day: int, half_life: float | None, cleanup: ExitStack
) -> Partitions:
    """The tokens, with which documents count and what they weigh on `day`."""
    marked = cuts.rdd.zip(_reprints(cuts.rdd, cleanup))
    return Partitions(marked.map(partial(_counted, run_day, day, half_life)), cleanup)
