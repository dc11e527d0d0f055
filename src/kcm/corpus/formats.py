"""Tell a file's format, and hand it to that format's reader."""

import io
import re
import sys
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from typing import IO, NamedTuple

from kcm.corpus import delimited, fields, jsonfile, streams
from kcm.corpus.document import Document, Page, Record
from kcm.corpus.parquet import parquet_rows
from kcm.corpus.sources import Source
from kcm.errors import InputError
from kcm.storage.container import MAGIC

_SUFFIXES = {
    "jsonl": "jsonl ndjson",
    "json": "json",
    "csv": "csv",
    "tsv": "tsv tab",
    "parquet": "parquet pq",
    "html": "html htm xhtml shtml xml rss atom",
    "warc": "warc wet",
    "text": "txt text md",
    "lines": "",
}
FORMATS = tuple(_SUFFIXES)
_FORMAT_OF = {suffix: name for name, suffixes in _SUFFIXES.items() for suffix in suffixes.split()}
# Text, but never a document.
_ASSETS = "css js mjs map svg xpm xbm ps eps rtf pdf lock crc cdx".split()  # noqa: SIM905
_COMPRESSED = re.compile(r"\.(gz|bz2|xz|zstd?)$", re.IGNORECASE)
_CONTROLS = re.compile(r"[\x00-\x08\x0e-\x19]")
_MARKUP = re.compile(r"<(!doctype html|html|head|body|\?xml)\b", re.IGNORECASE)
TABLES = ("jsonl", "json", "csv", "tsv", "parquet")


class Options(NamedTuple):
    names: fields.Names
    format: str | None
    encoding: str | None


class OpenFile(NamedTuple):
    format: str | None  # None: not text
    raw: IO[bytes]
    stream: io.BufferedReader
    head: str


def without_compression(name: str) -> str:
    return _COMPRESSED.sub("", name)


def _suffix(source: Source) -> str:
    return without_compression(source.name).lower().rpartition("/")[2].rpartition(".")[2]


def is_asset(source: Source) -> bool:
    """Whether a file that was merely found in a folder is known by its name to be no document."""
    name = source.name.rpartition("/")[2]
    return not source.named and (
        _suffix(source) in _ASSETS
        or name.startswith((".", "~$"))
        or name in ("robots.txt", "_SUCCESS")
        or (
            source.path is not None
            and source.path.exists()
            and not source.path.is_file()
            and not source.path.is_dir()
        )
    )


def _format(source: Source, head: str) -> str | None:
    by_name, start = _FORMAT_OF.get(_suffix(source)), head.lstrip()
    if start.startswith("WARC/") or by_name == "warc":
        return "warc"
    if by_name == "parquet" or head.startswith("PAR1\x15"):
        return "parquet"
    if len(_CONTROLS.findall(head[:4096])) > min(len(head), 4096) / 50:
        return None
    if by_name:
        return by_name
    if start.startswith("<") and _MARKUP.search(start[:4096]):
        return "html"
    if re.match(r'(\[\s*)?\{\s*"|\[\s*"', start):
        return "json"
    if source.path is not None and source.path.is_file():
        return "text"
    header = re.split(f"[{delimited.SEPARATORS}]", start.partition("\n")[0].replace('"', ""))
    return "csv" if set(map(fields.plain, header)) & set(fields.USUAL["text"]) else "lines"


@contextmanager
def open_source(source: Source, options: Options) -> Iterator[OpenFile]:
    with source.path.open("rb") if source.path else nullcontext(sys.stdin.buffer) as raw:
        stream = streams.opened(raw)
        head = streams.decode(stream.peek(streams.HEAD_BYTES)[: 1 << 16], options.encoding)
        found = None if stream.peek(len(MAGIC)).startswith(MAGIC) else _format(source, head)
        yield OpenFile(found and (options.format or found), raw, stream, head)


def is_page(source: Source, options: Options) -> bool:
    """Whether a file is one HTML page, rather than a feed or a file of records."""
    if is_asset(source) or _suffix(source) in ("xml", "rss", "atom"):
        return False
    if _FORMAT_OF.get(_suffix(source)) == "html" and not options.format:
        return True
    with open_source(source, options) as file:
        return file.format == "html"


def table_rows(
    file: OpenFile, encoding: str | None, names: tuple[str, ...]
) -> Iterator[fields.Row]:
    """The rows of any format with fields. A header is known by one of `names`."""
    if file.format == "parquet":
        return parquet_rows(file.raw if file.raw.seekable() else io.BytesIO(file.stream.read()))
    text = streams.as_text(file.stream, encoding)
    if file.format in ("csv", "tsv"):
        return delimited.table_rows(text, names, "," if file.format == "csv" else "\t")
    by_line = jsonfile.is_line_a_record(file.head, file.format == "jsonl")
    return jsonfile.line_rows(text) if by_line else jsonfile.value_rows(text)


def records(source: Source, options: Options) -> Iterator[Record | None]:
    """A file's records, with None for each thing in it that is not a document."""
    with open_source(source, options) as file:
        name, encoding = source.name, options.encoding
        if file.format is None:
            if source.named or _suffix(source) in _FORMAT_OF:
                raise InputError("it is not text, or its encoding needs naming with --encoding")
            yield None
        elif file.format in TABLES:
            header = options.names.wanted("text") + options.names.wanted("title")
            yield from fields.documents(table_rows(file, encoding, header), options.names, name)
        elif file.format == "warc":
            from kcm.corpus.warc import warc_records

            yield from warc_records(file.stream, name, encoding)
        elif file.format == "html":
            yield Page(
                Document(name, origin=name, folder=source.folder),
                streams.whole(file.stream),
                encoding,
            )
        elif file.format == "text":
            text = streams.decode(streams.whole(file.stream), encoding)
            text = re.sub(r"\r\n?", "\n", text)
            yield Document(name, text, origin=name, stable_id=False, folder=source.folder)
        else:
            lines = enumerate(streams.lines(streams.as_text(file.stream, encoding)), 1)
            rows = (
                (number, streams.flaw(line) or {"text": line.rstrip("\n")})
                for number, line in lines
                if line.strip()
            )
            yield from fields.documents(rows, fields.Names("text"), name)
