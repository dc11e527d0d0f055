"""WARC crawls, and Common Crawl's WET files of extracted text."""

from collections.abc import Iterator
from typing import IO, Any

from fastwarc.warc import ArchiveIterator, WarcRecordType

from kcm.corpus.document import MOST_BYTES, TOO_LARGE, Document, Page, Record
from kcm.corpus.streams import decode
from kcm.errors import CutShortError, InputError

_WITH_CONTENT = WarcRecordType.response | WarcRecordType.resource | WarcRecordType.conversion
_HTML = ("text/html", "application/xhtml+xml")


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


def _record(record: Any, origin: str, encoding: str | None) -> Record | None:
    url = record.headers.get("WARC-Target-URI", "").strip("<>") or None
    date = record.headers.get("WARC-Date")
    document = Document(url or origin, url=url, date=date, origin=origin, stable_id=bool(url))
    kind = record.headers.get("Content-Type", "")
    try:
        if record.is_http:
            record.parse_http(auto_decode="all", quirks_mode=True)
            if not 200 <= (record.http_headers.status_code or 200) < 300:
                return None
            kind = record.http_content_type or _HTML[0]
        kind = kind.partition(";")[0].strip().lower()
        if kind not in (*_HTML, "text/plain") or (url or "").startswith("metadata:"):
            return None
        if (url or "").endswith("/robots.txt"):
            return None
        data = record.reader.read(MOST_BYTES + 1)
    except CutShortError:
        raise
    except (OSError, ValueError) as error:
        return document.failed(f"the HTTP response cannot be decoded: {error}")
    if len(data) > MOST_BYTES:
        return document.failed(TOO_LARGE)
    if kind in _HTML:
        return Page(document, data, encoding)
    document.text = decode(data, encoding)
    return document


def warc_records(stream: IO[bytes], source: str, encoding: str | None) -> Iterator[Record | None]:
    """Pages and texts, with None for each image, redirect or error page."""
    forward: Any = _Forward(stream)
    try:
        records = ArchiveIterator(forward, _WITH_CONTENT, parse_http=False, stream_detect=False)
        for number, record in enumerate(records, 1):
            yield _record(record, f"{source}:{number}", encoding)
    except InputError:
        raise
    except (OSError, ValueError) as error:
        raise CutShortError(f"the WARC data is cut short or damaged: {error}") from error
    if not forward.tail.endswith((b"\r\n\r\n", b"\n\n")):
        raise CutShortError("the WARC data is cut short inside a record")
