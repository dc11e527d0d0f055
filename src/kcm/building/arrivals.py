"""Take documents in: spool their tokens, and note what each one is."""

from collections.abc import Callable, Iterator
from contextlib import suppress
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from kcm.building.batch import Counts
from kcm.building.fading import UNDATED
from kcm.building.folders import Folders
from kcm.corpus.dates import day_of
from kcm.corpus.document import Document
from kcm.errors import InputError
from kcm.kernels.keys import isin
from kcm.kernels.rows import offsets
from kcm.kernels.strings import Strings
from kcm.maps.state import Ledger, State
from kcm.mining.assignment import assign
from kcm.mining.index import TITLE_CHARACTERS, Cards, id_key
from kcm.parallel.chunks import Sequential, Spool
from kcm.text import repeats
from kcm.text.batches import BatchTokenizer, TokenizedChunk
from kcm.text.repeats import TrainingTokens
from kcm.text.tokens import Tokens


class Notes(NamedTuple):
    """One entry a document."""

    digests: np.ndarray
    id_keys: np.ndarray
    names: np.ndarray  # uint64: what a revision of it would be known by; 0 if nothing
    signatures: np.ndarray
    days: np.ndarray  # int32
    has_words: np.ndarray  # bool
    readable: np.ndarray  # bool


def _name(document: Document) -> int:
    """Another folder's index.html is another page, though the two have the same id."""
    if not document.stable_id:
        return 0
    return id_key(f"{document.folder}/{document.id}" if document.folder else document.id or "")


def _day(document: Document) -> int:
    """Other records were checked as they were read; a page may claim any date."""
    with suppress(InputError):
        return UNDATED if document.date is None else day_of(document.date)
    return UNDATED


def notes_on(batch: TokenizedChunk, *, dated: bool) -> Notes:
    documents = batch.documents
    return Notes(
        batch.digests,
        np.array([id_key(document.id or "") for document in documents], np.uint64),
        np.array([_name(document) for document in documents], np.uint64),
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
        batches: BatchTokenizer,
        ledger: Ledger,
        folders: Folders,
        *,
        dated: bool,
        indexed: bool,
        threads: int,
        advance: Callable[[int], None],
    ) -> None:
        notes: list[Notes] = []
        cards: list[Cards] = []

        def spooled() -> Iterator[Tokens]:
            for batch in batches:
                batch.documents[:] = map(folders.rooted, batch.documents)
                notes.append(notes_on(batch, dated=dated))
                cards.extend([_cards(batch.documents)] if indexed else [])
                advance(len(batch.documents))
                yield batch.tokens

        self._tokens: Spool[Tokens] | None = Spool(spooled(), threads)
        self._sizes = [len(part.digests) for part in notes]
        self.count = sum(self._sizes)
        self.account, self.folders = batches.account, folders.known
        self.counted = self.reprinted = np.zeros(self.count, bool)
        if not self.count:
            return
        self.notes = Notes(*map(np.concatenate, zip(*notes, strict=True)))
        self.cards = Cards(*map(Strings.join, zip(*cards, strict=True))) if indexed else None
        names, digests = self.notes.names, self.notes.digests
        named = (names > 0) & isin(names, ledger.names)
        # A known id may be revised to a text that only other ids have had, such as an empty one.
        seen = np.where(
            named,
            isin(names ^ digests, ledger.names ^ ledger.digests),
            isin(digests, ledger.digests),
        )
        self.repeated = seen & self.notes.readable
        self.fresh = ~self.repeated & self.notes.readable
        self.revised = self.fresh & named

    def find_reprints(self, known: np.ndarray) -> None:
        """Settle which documents count, given the signatures of those that already do."""
        eligible = self.fresh & self.notes.has_words
        self.counted = eligible.copy()
        self.counted[eligible] = ~repeats.reprints(self.notes.signatures[eligible], known)
        self.reprinted = eligible & ~self.counted

    def take_corpus(self, weights: np.ndarray | None) -> Sequential[TrainingTokens]:
        """The tokens, with which documents count. It can be taken once, and then frees itself."""
        tokens, self._tokens = self._tokens, None
        assert tokens is not None
        spans = [slice(*bounds) for bounds in pairwise(offsets(self._sizes))]
        return tokens.paired(
            spans,
            lambda chunk, span: TrainingTokens(
                chunk, self.counted[span], None if weights is None else weights[span]
            ),
        )

    def neurons_on(self, state: State) -> np.ndarray:
        """Where the documents lie on a map that they did not change."""
        chunks = self._tokens or ()
        placed = (
            assign(state.lexicon.vectors(tokens), state.codebook).neurons for tokens in chunks
        )
        return np.concatenate([np.empty(0, np.int32), *placed])

    def entered(self, day: int) -> Ledger:
        """Only documents that count keep a signature, or reprints would renew it for ever."""
        notes = self.notes
        days = np.full(self.count, day, np.int32)
        return Ledger(
            notes.digests, notes.names, notes.signatures * self.counted[:, None], days
        ).take(self.fresh)

    def counts(self) -> Counts:
        unread = Counts(
            self.count, unreadable=self.account.unreadable, skipped_files=self.account.skipped
        )
        if not self.count:
            return unread
        return unread._replace(
            trained=int(self.counted.sum()),
            duplicates=int(self.reprinted.sum()),
            repeats=int(self.repeated.sum()),
            revisions=int(self.revised.sum()),
            empty=int((self.fresh & ~self.notes.has_words).sum()),
        )
