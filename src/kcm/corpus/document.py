"""A document, and the forms that a record takes before it is one."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from itertools import chain, islice
from operator import attrgetter
from typing import Any, TypeVar

# After decompression. The longest novels and the heaviest pages are a third of this.
MOST_BYTES = 16 * 2**20
TOO_LARGE = f"larger than the limit of {MOST_BYTES // 2**20} MB a document"
# Records are read so many at a time. A file's fields are chosen by its first such slice.
SLICE = 100

Item = TypeVar("Item")


@dataclass(slots=True)
class Document:
    """A text, with what is known about it.

    Args:
        id: What identifies it. By default its URL, or else its position in the input.
        text: The text, or a list of tokens that are not to be cut again.
        title: Its title, whose words count as text too.
        date: When it was written: a date, a year-first string, an e-mail date or a Unix time.
        url: Its address.
        fields: Every field of the record that it came from.
        embedding: A vector of your own for it: a list or an array.
        error, origin, stable_id, folder, scope: Set by `kcm.read`.
    """

    id: str | None = None
    text: str | Sequence[str] = ""
    title: str | None = None
    date: Any = None
    url: str | None = None
    fields: Mapping[str, Any] = field(default_factory=dict, repr=False)
    embedding: Any = field(default=None, repr=False, compare=False, kw_only=True)
    # Why the record could not be read. Such a document has no text.
    error: str | None = field(default=None, repr=False)
    # Where it came from, for messages.
    origin: str | None = field(default=None, repr=False, compare=False)
    # False for an id made from a position or a file's name, which tomorrow's text may reuse.
    stable_id: bool = field(default=True, repr=False, compare=False)
    # For an id that is a file's path: the folder that it starts from.
    folder: str | None = field(default=None, repr=False, compare=False)
    # For an id that is local to a sheet or a feed: the name of that.
    scope: str | None = field(default=None, repr=False, compare=False)

    @classmethod
    def unreadable(cls, origin: str, error: object) -> "Document":
        """Stand in for a record that could not be read.

        Args:
            origin: Its file and line.
            error: The reason.

        Returns:
            A document without text.
        """
        return cls(origin, error=str(error), origin=origin, stable_id=False)

    def failed(self, error: object) -> "Document":
        """Mark this document as unreadable.

        Args:
            error: The reason.

        Returns:
            A copy without its text and title.
        """
        return replace(self, text="", title=None, error=str(error))


@dataclass(frozen=True, eq=False)
class Documents:
    """Documents as a list for each attribute, which spares an object and many calls for each.

    The lists are in the order of `Document`'s arguments.
    """

    id: list[Any]
    text: list[Any]
    title: list[str | None]
    date: list[Any]
    url: list[str | None]
    fields: list[Mapping[str, Any]]
    error: list[str | None]
    origin: list[str | None]
    stable_id: list[bool]
    folder: list[str | None]
    scope: list[str | None]
    embedding: list[Any]

    @classmethod
    def of(cls, documents: Sequence[Document]) -> "Documents":
        return cls(*(list(map(attrgetter(name), documents)) for name in cls.__match_args__))

    @classmethod
    def with_columns(cls, **columns: list[Any]) -> "Documents":
        """The attributes that are not given have their defaults."""
        blank, count = Document(), len(columns["id"])
        return cls(
            *(columns.get(name) or [getattr(blank, name)] * count for name in cls.__match_args__)
        )

    @classmethod
    def join(cls, parts: Sequence["Documents"]) -> "Documents":
        columns = zip(*(vars(part).values() for part in parts), strict=True)
        return cls(*(list(chain.from_iterable(column)) for column in columns))

    def __len__(self) -> int:
        return len(self.id)

    def __iter__(self) -> Iterator[Document]:
        rows = zip(*vars(self).values(), strict=True)
        return (Document(*values, embedding=embedding) for *values, embedding in rows)

    def __getitem__(self, position: int) -> Document:
        return Document(**{name: column[position] for name, column in vars(self).items()})

    def __setitem__(self, position: int, document: Document) -> None:
        for name, column in vars(self).items():
            column[position] = getattr(document, name)

    def between(self, start: int, stop: int | None) -> "Documents":
        return Documents(*(column[start:stop] for column in vars(self).values()))


@dataclass(slots=True)
class Page:
    """HTML that is not parsed yet, so that a worker can do it."""

    document: Document
    data: bytes
    encoding: str | None


Record = Document | Documents | Page


def slices(items: Iterable[Item]) -> Iterator[list[Item]]:
    remaining = iter(items)
    return iter(lambda: list(islice(remaining, SLICE)), [])
