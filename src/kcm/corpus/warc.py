"""WARC crawls, and Common Crawl's WET files of extracted text."""

import re
from collections.abc import Iterator
from typing import IO, Any

from fastwarc.warc import ArchiveIterator, WarcRecordType

from kcm.corpus import http_bodies
from kcm.corpus.document import MOST_BYTES, TOO_LARGE, Document, Page, Record
from kcm.corpus.streams import document_text
from kcm.errors import CutShortError, InputError

_WITH_CONTENT = WarcRecordType.response | WarcRecordType.resource | WarcRecordType.conversion
_HTML = ("text/html", "application/xhtml+xml")
# Proxies change line ends and keep the header, so a body may be a little shorter than it says.
_WHOLE_SHARE = 0.9


class _Forward:
    """A stream that only reads on, and knows its last bytes."""

    def __init__(self, stream: IO[bytes]) -> None:
        self._stream, self._position, self.tail = stream, 0, b""

    def read(self, size: int) -> bytes:
        data = self._stream.read(size)
        self._position += len(data)
        self.tail = (self.tail + data[-4:])[-4:]
        return data

    def tell(self) -> int:
        return self._position


def _read(record: Any, most: int) -> bytes:
    """A record's next bytes. The rest is skipped, and must be all there."""
    length = record.content_length
    data = record.reader.read(most) if most else b""
    if len(data) + record.reader.consume() < length:
        raise CutShortError("the WARC data is cut short inside a record")
    return data


def _kind(record: Any, url: str) -> str | None:
    """The content's type, if it is a document."""
    if url.startswith("metadata:") or url.endswith("/robots.txt"):
        return None
    kind = record.headers.get("Content-Type", "")
    if record.is_http:
        record.parse_http(auto_decode="none", quirks_mode=True)
        if not 200 <= (record.http_headers.status_code or 200) < 300:
            return None
        kind = record.http_content_type or _HTML[0]
    kind = kind.partition(";")[0].strip().lower()
    return kind if kind in (*_HTML, "text/plain") else None


def _whole(record: Any, data: bytes) -> bytes:
    """A record's content, unpacked. It is an error if the crawler kept only a part."""
    if "WARC-Truncated" in record.headers or "WARC-Segment-Number" in record.headers:
        raise InputError("the crawler stored only a part of it")
    if record.is_http and len(data) <= MOST_BYTES:
        headers = record.http_headers
        transfer = headers.get("Transfer-Encoding", "")
        content = headers.get("Content-Encoding", "")
        span = re.fullmatch(r"bytes 0-(\d+)/(\d+)", headers.get("Content-Range", ""))
        partial = headers.status_code == 206 and not (span and int(span[1]) + 1 == int(span[2]))
        length = headers.get("Content-Length", "").strip()
        comparable = length.isdecimal() and not (transfer or content)
        if partial or (comparable and len(data) < _WHOLE_SHARE * int(length[:20])):
            raise InputError("the server sent only a part of it")
        data = http_bodies.decoded(data, transfer=transfer, content=content)
    if len(data) > MOST_BYTES:
        raise InputError(TOO_LARGE)
    return data


def _record(record: Any, origin: str, encoding: str | None) -> Record | None:
    url = record.headers.get("WARC-Target-URI", "").strip("<>") or None
    date = record.headers.get("WARC-Date")
    document = Document(url or origin, url=url, date=date, origin=origin, stable_id=bool(url))
    try:
        kind = _kind(record, url or "")
    except CutShortError:
        raise
    except (OSError, ValueError) as error:
        return document.failed(f"the HTTP response cannot be read: {error}")
    data = _read(record, MOST_BYTES + 1 if kind else 0)
    if kind is None:
        return None
    try:
        if kind in _HTML:
            return Page(document, _whole(record, data), encoding)
        document.text = document_text(_whole(record, data), encoding)
    except InputError as error:
        return document.failed(error)
    return document


def warc_records(stream: IO[bytes], source: str, encoding: str | None) -> Iterator[Record | None]:
    """Pages and texts, with None for each image, redirect or error page."""
    forward: Any = _Forward(stream)
    number = 0
    try:
        for record in ArchiveIterator(forward, parse_http=False, stream_detect=False):
            if record.record_type & _WITH_CONTENT:
                number += 1
                yield _record(record, f"{source}:{number}", encoding)
            else:
                _read(record, 0)
    except InputError:
        raise
    except (OSError, ValueError) as error:
        raise CutShortError(f"the WARC data is cut short or damaged: {error}") from error
    if not forward.tail.endswith((b"\r\n\r\n", b"\n\n")):
        raise CutShortError("the WARC data is cut short inside a record")
