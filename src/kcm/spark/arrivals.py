"""Take a frame's documents in: cut them once, and find the copies and reprints by a shuffle."""

from collections import Counter
from collections.abc import Iterator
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
    serial: tuple[int, int]  # the partition, and the chunk in it
    tokens: Tokens
    notes: Notes

    @property
    def eligible(self) -> np.ndarray:
        return self.notes.has_words & self.notes.readable


def _cut(
    tokenizer: Tokenizer, dated: bool, partition: int, records: Iterator[Any]
) -> Iterator[_Cut]:
    for number, batch in enumerate(intake_of(records, tokenizer, dated)):
        yield _Cut((partition, number), batch.tokens, notes_on(batch, dated))


def _reprints(cuts: Any) -> Any:
    """For each chunk, in step with `cuts`, the positions of its copies and reprints."""
    count = cuts.getNumPartitions()

    def scatter(cut: _Cut) -> Iterator[Any]:
        positions = np.flatnonzero(cut.eligible)
        signatures = cut.notes.signatures[positions]
        for band in range(repeats.BANDS):
            buckets = signatures.view(np.uint64)[:, band] % np.uint64(count)
            for bucket in np.unique(buckets).tolist():
                yield (
                    (bucket, band),
                    (cut.serial, positions[buckets == bucket], signatures[buckets == bucket]),
                )

    def judge(group: Any) -> Iterator[Any]:
        (_, band), parts = group[0], sorted(group[1], key=lambda part: part[0])
        repeated = repeats.repeated_in_band(np.concatenate([part[2] for part in parts]), band)
        masks = np.split(repeated, np.cumsum([len(part[1]) for part in parts])[:-1])
        return (
            (serial, positions[mask])
            for (serial, positions, _), mask in zip(parts, masks, strict=True)
            if mask.any()
        )

    def gather(pairs: Iterator[Any]) -> Iterator[np.ndarray]:
        found: dict[Any, list[np.ndarray]] = {}
        for serial, positions in pairs:
            found.setdefault(serial, []).append(positions)
        return (np.concatenate(found[serial]) for serial in sorted(found))

    judged = cuts.flatMap(scatter).groupByKey(count).flatMap(judge)
    every_chunk = cuts.map(lambda cut: (cut.serial, np.arange(0)))
    return (
        judged.union(every_chunk).partitionBy(count, lambda serial: serial[0]).mapPartitions(gather)
    )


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
    counts = cut.eligible
    counts[reprinted] = False
    weights = (
        fading.weights(fading.dated(cut.notes.days, run_day), day, half_life) if half_life else None
    )
    return Counted(cut.tokens, counts, weights)


def take_in(
    frame: Any, names: Names, tokenizer: Tokenizer, dated: bool, cleanup: ExitStack
) -> tuple[Partitions, Totals]:
    chosen = (names.text, names.title, names.date if dated else None)
    records = frame.select(
        [lit(None) if n is None else frame["`" + n.replace("`", "``") + "`"] for n in chosen]
    ).rdd
    cuts = Partitions(records.mapPartitionsWithIndex(partial(_cut, tokenizer, dated)), cleanup)
    if cuts.rdd.isEmpty():
        return cuts, Totals(0, 0, 0, 0, Counter())
    return cuts, cuts.reduce(Totals.of, Totals.merge)


def corpus_of(
    cuts: Partitions, run_day: int, day: int, half_life: float | None, cleanup: ExitStack
) -> Partitions:
    """The tokens, with which documents count and what they weigh on `day`."""
    marked = cuts.rdd.zip(_reprints(cuts.rdd))
    return Partitions(marked.map(partial(_counted, run_day, day, half_life)), cleanup)
