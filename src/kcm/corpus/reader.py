"""`kcm.read`: lazy documents from files, with counts of what could not be read."""

import logging
import os
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from itertools import chain
from typing import Any

from kcm.base.checks import check_choice
from kcm.corpus import formats, sources, streams
from kcm.corpus.document import Document, Documents, Page, Record
from kcm.corpus.fields import FieldError, LackingFieldError, Names, Remembered
from kcm.errors import CutShortError, InputError

logger = logging.getLogger("kcm")

MAX_ERRORS = 0.05


@dataclass
class ReadCounts:
    """How many records one pass over an input read, could not read, and skipped."""

    max_errors: float = MAX_ERRORS
    records: int = 0
    unreadable: int = 0
    skipped: int = 0  # images and other things that are not documents
    first_error: str | None = None

    def note(self, document: Document) -> None:
        """Count a document, and log it if it is unreadable."""
        self.records += 1
        if document.error is None:
            return
        message = f"{document.origin or document.id}: {document.error}"
        self.unreadable += 1
        self.first_error = self.first_error or message
        if self.unreadable > self.max_errors and not 0 < self.max_errors < 1:
            self.check()
        logger.warning("skipped %s", message)

    def note_all(self, documents: Documents) -> None:
        self.records += documents.error.count(None)
        for position, error in enumerate(documents.error):
            if error is not None:
                self.note(documents[position])

    def check(self) -> None:
        """Fail if too many are unreadable. A limit below 1 is a share, and any other a count."""
        allowed = self.max_errors * self.records if self.max_errors < 1 else self.max_errors
        if self.unreadable > allowed:
            limit = f"{self.max_errors:.4%}".rstrip("%0").rstrip(".") + "%"
            limit = limit if 0 < self.max_errors < 1 else f"{self.max_errors:g}"
            raise InputError(
                f"{self.unreadable:,} of {self.records:,} records are unreadable, and "
                f"--max-errors allows {limit}. The first is {self.first_error}"
            )


def parsed(page: Page) -> Document:
    from kcm.corpus.pages import parse  # its libraries are slow to load

    return parse(page)


def _documents_in(record: Record) -> Iterable[Document]:
    if isinstance(record, Documents):
        return record
    return [parsed(record) if isinstance(record, Page) else record]


class Corpus:
    """Documents that are read anew on each pass. `account` describes the latest pass."""

    def __init__(
        self, files: list[sources.Source], options: formats.Options, max_errors: float
    ) -> None:
        self.files, self.options = files, options
        self.account = ReadCounts(max_errors)

    def __iter__(self) -> Iterator[Document]:
        for document in chain.from_iterable(map(_documents_in, self.records())):
            self.account.note(document)
            if document.error is None:
                yield document
        self.account.check()

    def records(self, remembered: Remembered | None = None) -> Iterator[Record]:
        """Start a pass with pages still unparsed. The caller notes each document in `account`."""
        self.account = ReadCounts(self.account.max_errors)
        options = self.options._replace(remembered=remembered or Remembered())
        return (record for source in self.files for record in self._records(source, options))

    def _records(self, source: sources.Source, options: formats.Options) -> Iterator[Record]:
        if formats.is_asset(source):
            self.account.skipped += 1
            return
        started = False
        try:
            for record in formats.records(source, options):
                started = True
                if record is None:
                    self.account.skipped += 1
                elif isinstance(record, sources.Source):
                    yield from self._records(record, options)
                else:
                    yield record
        except (InputError, OSError) as error:
            reason = getattr(error, "strerror", None) or error
            # One bad file among many is one bad record, unless it hides how much is missing.
            if started or isinstance(error, CutShortError | LackingFieldError):
                raise CutShortError(f"{source.name}: {reason}") from error
            if source.named and (len(self.files) == 1 or isinstance(error, FieldError)):
                raise InputError(f"{source.name}: {reason}") from error
            yield Document.unreadable(source.name, reason)


def read(
    *inputs: str | os.PathLike[str] | Iterable[str | os.PathLike[str]],
    format: str | None = None,
    encoding: str | None = None,
    text_field: str | None = None,
    title_field: str | None = None,
    id_field: str | None = None,
    url_field: str | None = None,
    date_field: str | None = None,
    embedding_field: str | None = None,
    max_errors: float = MAX_ERRORS,
) -> Corpus:
    """Lazy `Document`s from files, folders, archives, globs or "-" for standard input.

    Args:
        inputs: Paths, or lists of them.
        format: One of jsonl, json, csv, tsv, parquet, excel, html, feed, mail, warc, text (a
            document a file) and lines (a document a line). By default each file's name and content
            decide.
        encoding: Overrides detection.
        text_field, title_field, id_field, url_field, date_field, embedding_field: Fields with
            unusual names, or "" for none. A map remembers those that it was built with.
        max_errors: Unreadable records to bear: a share if below 1, else a count.

    Returns:
        An iterable that reads the files anew on each pass. Its `account` counts the latest pass's
        `records`, the `unreadable` ones among them, and the files `skipped`.
    """
    groups: list[Any] = [
        g if isinstance(g, Iterable) and not isinstance(g, str) else [g] for g in inputs
    ]
    paths = [path for group in groups for path in group]
    if not paths or not all(isinstance(path, str | os.PathLike) for path in paths):
        raise InputError("read takes one or more paths; pass texts and columns straight to fit")
    if not isinstance(max_errors, int | float) or not max_errors >= 0:
        raise InputError(f"max_errors must be a share or a count, not {max_errors!r}")
    options = formats.Options(
        Names(text_field, title_field, id_field, url_field, date_field, embedding_field),
        format and check_choice("format", format, formats.FORMATS),
        encoding and streams.checked_encoding(encoding),
    )
    return Corpus(sources.expand(map(os.fspath, paths)), options, max_errors)
