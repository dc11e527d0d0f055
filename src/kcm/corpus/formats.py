"""Tell a file's format, and hand it to that format's reader."""

import io
import logging
import re
from collections.abc import Iterator
from contextlib import contextmanager
from typing import IO, NamedTuple

from kcm.corpus import conversion, delimited, fields, jsonfile, mail, streams
from kcm.corpus.document import Document, Page, Record
from kcm.corpus.parquet import parquet_rows
from kcm.corpus.sources import Source
from kcm.errors import InputError
from kcm.storage.container import MAGIC

logger = logging.getLogger("kcm")

_SUFFIXES = {
    "jsonl": "jsonl ndjson",
    "json": "json",
    "csv": "csv",
    "tsv": "tsv tab",
    "parquet": "parquet pq",
    "html": "html htm xhtml shtml xml",
    "feed": "rss atom",
    "excel": "xlsx xlsm xlsb xls ods",
    "mail": "eml mbox mht mhtml",
    "warc": "warc wet",
    "text": "txt text md",
    "lines": "",
}
FORMATS = tuple(_SUFFIXES)
_FORMAT_OF = {suffix: name for name, suffixes in _SUFFIXES.items() for suffix in suffixes.split()}
# Text, but never a document.
_ASSETS = "css js mjs map svg xpm xbm ps eps rtf pdf lock crc cdx".split()
_COMPRESSED = re.compile(r"\.(gz|bz2|xz|zstd?)$", re.IGNORECASE)
_MARKUP = re.compile(r"<(!doctype html|html|head|body|\?xml)\b", re.IGNORECASE)
_FEED = re.compile(r"(?:\s|<[?!](?:--.*?--|[^>]*)>)*+<(?:\w+:)?(?:rss|feed|RDF)\b", re.DOTALL)
# Text, but only the source of a document.
_SOURCE = ("%PDF-", "{\\rtf", "%!PS")
# Zip archives that are one thing, and not a folder.
_PACKAGES = "docx docm pptx odt odp epub jar war apk whl xpi pages numbers key".split()
TABLES = ("jsonl", "json", "csv", "tsv", "parquet", "excel")
ARCHIVES = ("zip", "tar")
# A feed, or a file in an archive that cannot be read as it streams by, is held in memory.
MOST_HELD_BYTES = 2**30


class Options(NamedTuple):
    names: fields.Names
    format: str | None
    encoding: str | None
    remembered: fields.Remembered = fields.Remembered()


class OpenFile(NamedTuple):
    format: str | None  # None: not text
    raw: IO[bytes]
    stream: io.BufferedReader
    head: str
    name: str


def without_compression(name: str) -> str:
    return _COMPRESSED.sub("", name)


def _suffix(source: Source) -> str:
    return without_compression(source.name).lower().rpartition("/")[2].rpartition(".")[2]


def _is_special_file(source: Source) -> bool:
    """Whether it is a pipe, a socket or a device."""
    path = None if source.opener else source.path
    return path is not None and path.exists() and not (path.is_file() or path.is_dir())


def is_asset(source: Source) -> bool:
    """Whether a file that was merely found in a folder is known by its name to be no document."""
    if source.named:
        return False
    name = source.name.rpartition("/")[2]
    return (
        _suffix(source) in _ASSETS
        or source.bookkeeping
        or name.startswith((".", "~$"))
        or name in ("robots.txt", "_SUCCESS")
        or _is_special_file(source)
    )


def _packed_format(source: Source, start: bytes) -> str | None:
    """The format of an archive or a workbook, which is told before any text is decoded."""
    if start[257:262] == b"ustar":
        return "tar"
    is_zip = start.startswith((b"PK\3\4", b"PK\5\6"))
    by_name = _FORMAT_OF.get(_suffix(source))
    if by_name == "excel" and (is_zip or start.startswith(b"\xd0\xcf")):
        return "excel"
    if is_zip and b"xl/workbook" in start[:20_000]:
        return "excel"
    return "zip" if is_zip and _suffix(source) not in _PACKAGES else None


def _format(source: Source, head: str, text_fields: tuple[str, ...]) -> str | None:
    by_name = _FORMAT_OF.get(_suffix(source))
    start = head.lstrip()
    if by_name == "excel":  # some programs write HTML or TSV under that suffix
        by_name = None if start.startswith("<") else "tsv"
    if start.startswith("WARC/") or by_name == "warc":
        return "warc"
    if by_name == "parquet" or head.startswith("PAR1\x15"):
        return "parquet"
    if streams.is_binary(head) or start.startswith(_SOURCE):
        return None
    if by_name in (None, "text", "html") and _FEED.match(start):
        return "feed"
    if by_name in (None, "text") and mail.is_mail(start):
        return "mail"
    if by_name:
        return by_name
    if start.startswith("<") and _MARKUP.search(start[:4096]):
        return "html"
    if re.match(r'(\[\s*)?\{\s*"|\[\s*"', start):
        return "json"
    if source.opener or (source.path is not None and source.path.is_file()):
        return "text"
    header = re.split(f"[{delimited.SEPARATORS}]", start.partition("\n")[0].replace('"', ""))
    return "csv" if set(map(fields.plain, header)) & set(text_fields) else "lines"


@contextmanager
def open_source(source: Source, options: Options) -> Iterator[OpenFile]:
    with source.open() as raw:
        stream = streams.opened(raw)
        start = stream.peek(streams.HEAD_BYTES)[: 1 << 16]
        if packed := _packed_format(source, start):
            yield OpenFile(packed, raw, stream, "", source.name)
            return
        head = streams.decode(start, options.encoding)
        text_fields = fields.USUAL["text"] + options.remembered.under(options.names).wanted("text")
        found = None if start.startswith(MAGIC) else _format(source, head, text_fields)
        yield OpenFile(found and (options.format or found), raw, stream, head, source.name)


def _held(file: OpenFile) -> bytes:
    if len(data := file.stream.read(MOST_HELD_BYTES + 1)) > MOST_HELD_BYTES:
        raise InputError("it is larger than the limit of 1 GB for a file that is read whole")
    return data


def _seekable(file: OpenFile, magic: bytes) -> IO[bytes]:
    """The file itself if it is on disk and not compressed, and otherwise a copy in memory."""
    if file.raw.seekable():
        place = file.raw.tell()
        if file.raw.seek(0) == 0 and file.raw.read(len(magic)) == magic:
            return file.raw
        file.raw.seek(place)
    return io.BytesIO(_held(file))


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
        return parquet_rows(_seekable(file, b"PAR1"), file.name)
    if file.format == "excel":
        from kcm.corpus.workbooks import sheets

        return (row for _, rows in sheets(_held(file), names) for row in rows or ())
    text = streams.as_text(file.stream, encoding)
    if file.format in ("csv", "tsv"):
        return delimited.table_rows(text, names, "," if file.format == "csv" else "\t")
    by_line = jsonfile.is_line_a_record(file.head, file.format == "jsonl")
    return jsonfile.line_rows(text) if by_line else jsonfile.value_rows(text)


def _workbook_records(
    file: OpenFile, options: Options, header: tuple[str, ...]
) -> Iterator[Record | None]:
    """A sheet without a text column, such as a summary, is skipped if another has one."""
    from kcm.corpus.workbooks import sheets

    failures, found = [], False
    for sheet, rows in sheets(_held(file), header):
        if rows is None:
            logger.warning("skipped the hidden sheet %r of %s", sheet, file.name)
            yield None
            continue
        try:
            yield from conversion.documents(
                rows,
                options.names,
                f"{file.name}:{sheet}",
                remembered=options.remembered,
                scope=sheet,
            )
            found = True
        except fields.FieldError as error:
            failures.append((sheet, error))
    if failures and not found:
        raise failures[0][1]
    for sheet, failure in failures:
        logger.warning("skipped the sheet %r of %s: %s", sheet, file.name, failure)
        yield None


def records(source: Source, options: Options) -> Iterator[Record | Source | None]:
    """A file's records, or an archive's files, with None for each thing that is not a document."""
    with open_source(source, options) as file:
        name, encoding = source.name, options.encoding
        header = tuple(
            name
            for names in (options.names, options.remembered.under(options.names))
            for name in names.wanted("text") + names.wanted("title")
        )
        if file.format is None:
            if source.named or _suffix(source) in _FORMAT_OF:
                raise InputError("it is not text: convert it, or name its encoding with --encoding")
            yield None
        elif file.format in ARCHIVES:
            from kcm.corpus import archives

            members = (
                archives.zip_members(_seekable(file, b"PK"))
                if file.format == "zip"
                else archives.tar_members(file.stream)
            )
            yield from archives.sources_in(source, members)
        elif file.format == "excel":
            yield from _workbook_records(file, options, header)
        elif file.format == "feed":
            from kcm.corpus.feeds import feed_rows

            feed, items = feed_rows(streams.document_text(_held(file), encoding))
            yield from conversion.documents(items, fields.Names(), name, scope=feed)
        elif file.format == "mail":
            yield from conversion.documents(
                mail.mail_rows(file.stream, encoding), fields.Names(), name
            )
        elif file.format in TABLES:
            yield from conversion.documents(
                table_rows(file, encoding, header),
                options.names,
                name,
                remembered=options.remembered,
            )
        elif file.format == "warc":
            from kcm.corpus.warc import warc_records

            yield from warc_records(file.stream, name, encoding)
        elif file.format == "html":
            document = Document(name, origin=name, folder=source.folder)
            yield Page(document, streams.whole(file.stream), encoding)
        elif file.format == "text":
            text = streams.document_text(streams.whole(file.stream), encoding)
            text = re.sub(r"\r\n?", "\n", text)
            yield Document(name, text, origin=name, stable_id=False, folder=source.folder)
        else:
            lines = enumerate(streams.lines(streams.as_text(file.stream, encoding)), 1)
            rows = (
                (number, streams.flaw(line) or {"text": line.rstrip("\n")})
                for number, line in lines
                if line.strip()
            )
            yield from conversion.documents(rows, fields.Names("text"), name)
