"""E-mail: one message, or a mailbox of them."""

import re
from collections.abc import Iterator
from functools import lru_cache
from typing import IO, Any

from kcm.corpus.document import MOST_BYTES, TOO_LARGE
from kcm.corpus.fields import Row
from kcm.corpus.streams import checked_encoding, document_text
from kcm.errors import InputError

_MAILBOX_LINE = r"From \S+ +\w{3} \w{3} [^\n]*\n"
_HEADERS = re.compile(
    rf"(?:{_MAILBOX_LINE})?((?:[\w-]+:[^\n]*\n(?:[ \t][^\n]*\n)*){{2,}})\r?\n", re.ASCII
)
_STARTS_MESSAGE = re.compile(_MAILBOX_LINE.encode()).match
# With its attachments, which are not read.
MOST_MESSAGE_BYTES = 8 * MOST_BYTES


def is_mail(head: str) -> bool:
    found = _HEADERS.match(head)
    names = set(re.findall(r"(?m)^[\w-]+", found[1].lower())) if found else set()
    return "from" in names and bool(names & {"subject", "received", "message-id", "mime-version"})


def _messages(stream: IO[bytes]) -> Iterator[bytes | None]:
    """None stands for one that is too large."""
    held, too_large, in_mailbox = bytearray(), False, None
    while line := stream.readline(MOST_BYTES):
        starts = bool(_STARTS_MESSAGE(line))
        in_mailbox = starts if in_mailbox is None else in_mailbox
        if in_mailbox and starts and held:
            yield None if too_large else bytes(held)
            held, too_large = bytearray(), False
        too_large = too_large or len(held) > MOST_MESSAGE_BYTES
        held += b"" if too_large else line
    yield None if too_large else bytes(held)


def _parser() -> Any:
    from email import parser, policy

    # It would parse a message's Content-Type five times over, which is most of the work.
    headers = lru_cache(1000)(policy.default.header_factory)
    return parser.BytesParser(policy=policy.default.clone(header_factory=headers))


def _record(message: Any, encoding: str | None) -> dict[str, Any]:
    text = ""
    if (body := message.get_body(("plain", "html"))) is not None:
        declared = body.get_content_charset("us-ascii")
        own = None if declared == "us-ascii" else checked_encoding(declared)
        text = document_text(body.get_payload(decode=True), encoding or own).replace("\r\n", "\n")
        if len(text) > MOST_BYTES:
            raise InputError(TOO_LARGE)
        if body.get_content_subtype() == "html":
            from kcm.corpus.main_text import plain_text

            text = plain_text(text)
    names = {"id": "Message-ID", "title": "Subject", "date": "Date", "from": "From"}
    headers = {field: str(message[name] or "").strip() or None for field, name in names.items()}
    return headers | {"text": text}


def mail_rows(stream: IO[bytes], encoding: str | None) -> Iterator[Row]:
    parser = _parser()
    for number, data in enumerate(_messages(stream), 1):
        if data is None:
            yield number, "larger than the limit of 128 MB a message"
            continue
        try:
            row: Any = _record(parser.parsebytes(data), encoding)
        except (ValueError, LookupError, RecursionError) as error:  # on broken headers
            row = f"the message cannot be read: {error}"
        yield number, row
