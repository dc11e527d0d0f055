"""Take documents in: spool their tokens, and note what each one is."""

from collections.abc import Callable, Iterator
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from kcm.chunks import Sequential, Spool
from kcm.corpus.dates import day_of
from kcm.corpus.document import Document
from kcm.errors import InputError
from kcm.intake import Batch, Intake
from kcm.mining.index import TITLE_CHARACTERS, Cards, id_key
from kcm.rows import offsets
from kcm.state import Ledger
from kcm.strings import Strings
from kcm.text import repeats
from kcm.text.keys import KeySet
from kcm.text.repeats import Counted
from kcm.text.tokens import Tokens

UNDATED = np.iinfo(np.int32).min


class Notes(NamedTuple):
    """One entry a document."""

    digests: np.ndarray
    id_keys: np.ndarray
    stable_ids: np.ndarray  # bool
    signatures: np.ndarray
    days: np.ndarray  # int32
    has_words: np.ndarray  # bool
    readable: np.ndarray  # bool


def _day(document: Document) -> int:
    try:
        return UNDATED if document.date is None else day_of(document.date)
    except InputError as error:
        raise InputError(f"{document.origin or document.id}: {error}") from None


def notes_on(batch: Batch, dated: bool) -> Notes:
    documents = batch.documents
    return Notes(
        batch.digests,
        np.array([id_key(document.id or "") for document in documents], np.uint64),
        np.array([document.stable_id for document in documents], bool),
        repeats.signatures(batch.tokens),
        np.array([_day(d) for d in documents] if dated else [UNDATED] * len(documents), np.int32),
        batch.tokens.lengths > 0,
        np.array([document.error is None for document in documents], bool),
    )


def _cards(documents: list[Document]) -> Cards:
    titles = (" ".join((d.title or "")[:TITLE_CHARACTERS].split()) for d in documents)
    return Cards(
        Strings.of(document.id or "" for document in documents),
        Strings.of(titles),
        Strings.of(document.url or "" for document in documents),
    )


class Arrivals:
    """A run's documents. Of their text, only token numbers are held."""

    def __init__(
        self,
        intake: Intake,
        ledger: Ledger,
        *,
        dated: bool,
        indexed: bool,
        threads: int,
        advance: Callable[[int], None],
    ) -> None:
        notes: list[Notes] = []
        cards: list[Cards] = []

        def spooled() -> Iterator[Tokens]:
            for batch in intake:
                notes.append(notes_on(batch, dated))
                cards.extend([_cards(batch.documents)] if indexed else [])
                advance(len(batch.documents))
                yield batch.tokens

        self._tokens: Spool[Tokens] | None = Spool(spooled(), threads)
        self._sizes = [len(part.digests) for part in notes]
        self.count = sum(self._sizes)
        self.account = intake.account
        if not self.count:
            return
        self.notes = Notes(*map(np.concatenate, zip(*notes, strict=True)))
        self.cards = Cards(*map(Strings.join, zip(*cards, strict=True))) if indexed else None
        self.repeated = among(self.notes.digests, ledger.digests) & self.notes.readable
        self.fresh = ~self.repeated & self.notes.readable
        self.revised = (
            self.fresh & self.notes.stable_ids & among(self.notes.id_keys, ledger.id_keys)
        )
        self.reprinted = np.zeros(self.count, bool)
        eligible = self.fresh & self.notes.has_words
        self.reprinted[eligible] = repeats.reprints(
            self.notes.signatures[eligible], ledger.signatures
        )
        self.counted = eligible & ~self.reprinted

    def take_corpus(self, weights: np.ndarray | None) -> Sequential[Counted]:
        """The tokens, with which documents count. It can be taken once, and then frees itself."""
        tokens, self._tokens = self._tokens, None
        assert tokens is not None
        spans = [slice(*bounds) for bounds in pairwise(offsets(self._sizes))]
        return tokens.paired(
            spans,
            lambda chunk, span: Counted(
                chunk, self.counted[span], None if weights is None else weights[span]
            ),
        )

    def entered(self, day: int) -> Ledger:
        notes = self.notes
        id_keys = np.where(notes.stable_ids, notes.id_keys, np.uint64(0))
        days = np.full(self.count, day, np.int32)
        return Ledger(notes.digests, id_keys, notes.signatures, days).take(self.fresh)

    def counts(self) -> dict[str, int]:
        """The part of a run's summary that says what became of each record."""
        masks = {
            "trained": "counted",
            "duplicates": "reprinted",
            "repeats": "repeated",
            "revisions": "revised",
        }
        found = {k: int(getattr(self, v).sum()) if self.count else 0 for k, v in masks.items()}
        empty = int((self.fresh & ~self.notes.has_words).sum()) if self.count else 0
        unread = {"unreadable": self.account.unreadable, "skipped_files": self.account.skipped}
        return {"records": self.count, **found, "empty": empty, **unread}


def among(keys: np.ndarray, many: np.ndarray) -> np.ndarray:
    """Which keys are among many others, without building a table of those."""
    few = KeySet(keys)
    seen = np.zeros(len(few) + 1, bool)
    seen[few.find(many)] = True
    return seen[few.find(keys)]
