"""What editors have decided about a map's topics. It outlasts updates and rebuilds."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from kcm.errors import InputError

LONGEST_NAME = 200

Seeds = Mapping[str, tuple[str, ...]]


@dataclass(frozen=True)
class Edits:
    names: Mapping[int, str] = field(default_factory=dict)  # by a topic's or subtopic's id
    # The id into which each has been merged. That is never one that has been merged itself.
    merged: Mapping[int, int] = field(default_factory=dict)
    split: frozenset[int] = frozenset()  # the parts of the topics that have been split
    seeds: Seeds = field(default_factory=dict)  # the words of each name
    seeded: Mapping[str, int] = field(default_factory=dict)  # the id of each that has had a topic

    def resolved(self, ids: np.ndarray) -> np.ndarray:
        """Some ids, with each merged one replaced by the one that lives on."""
        result = ids.copy()
        for old in np.intersect1d(list(self.merged), ids).tolist() if self.merged else ():
            result[ids == old] = self.merged[old]
        return result

    def are_edited(self, ids: np.ndarray) -> np.ndarray:
        """A mask of the clusters that an editor has named, merged, split or seeded."""
        return np.isin(self.resolved(ids), [*self.names, *self.merged.values(), *self.split])

    def with_name(self, id: int, name: str | None) -> "Edits":
        others = {other: text for other, text in self.names.items() if other != id}
        return replace(self, names=others if name is None else others | {id: name})

    def with_merged(self, ids: list[int], survivor: int) -> "Edits":
        earlier = {old: survivor if new in ids else new for old, new in self.merged.items()}
        return replace(self, merged=earlier | {old: survivor for old in ids if old != survivor})

    def with_unmerged(self, ids: list[int]) -> "Edits":
        return replace(
            self, merged={old: new for old, new in self.merged.items() if old not in ids}
        )

    def with_seeded(self, name: str, id: int) -> "Edits":
        """With a cluster given to a seed: as its first, or beside those that it has had."""
        if name not in self.seeded:
            return replace(self.with_name(id, name), seeded={**self.seeded, name: id})
        return self.with_unmerged([id]).with_merged([id], self.topic_of(name))

    def topic_of(self, seed: str) -> int:
        """The id of a seed's topic, or -1 if it has never had one."""
        own = self.seeded.get(seed, -1)
        return self.merged.get(own, own)


def checked_name(name: Any) -> str:
    if not isinstance(name, str) or not 0 < len(name.strip()) <= LONGEST_NAME:
        raise InputError(
            f"a name must be a text of 1 to {LONGEST_NAME} characters, not {name!r:.60}"
        )
    return " ".join(name.encode(errors="replace").decode().split())


def checked_seeds(seed_topics: Any) -> Seeds:
    if not isinstance(seed_topics, Mapping | None):
        raise InputError('seed_topics takes names and their words, as {"Oil": ["crude", "OPEC"]}')
    seeds = {}
    for name, words in (seed_topics or {}).items():
        listed = (
            (words,) if isinstance(words, str) or not isinstance(words, Iterable) else tuple(words)
        )
        if not listed or not all(isinstance(word, str) and word.strip() for word in listed):
            raise InputError(f"the seed topic {name!r} needs a list of words, not {words!r}")
        seeds[checked_name(name)] = tuple(sorted(set(listed)))
    return seeds
