"""The body of a stored HTTP response. Crawlers often unpack it and keep its headers."""

import io
import re
import zlib

from kcm.corpus import streams
from kcm.corpus.document import MOST_BYTES
from kcm.errors import InputError

_CHUNK = re.compile(rb"(?:\r?\n)?([0-9a-fA-F]{1,8})[ \t]*(?:;[^\r\n]*)?\r?\n")


def _joined(body: bytes) -> bytes:
    chunks, at = [], 0
    while (found := _CHUNK.match(body, at)) and (size := int(found[1], 16)):
        at = found.end() + size
        chunks.append(body[found.end() : at])
    if at and not found and at != len(body.rstrip(b"\r\n")):
        raise InputError("the response breaks off")
    return b"".join(chunks) if at or found else body


def _unpacked(body: bytes, coding: str) -> bytes:
    if coding == "br":
        import brotli

        unpacker = brotli.Decompressor()
        try:
            data = unpacker.process(body, output_buffer_limit=MOST_BYTES + 1)
        except brotli.error as error:
            raise InputError(error) from error
        whole = unpacker.is_finished()
    elif coding == "deflate":
        # The standard wants zlib's header, and many servers leave it out.
        wrapped = int.from_bytes(body[:2]) % 31 == 0 and body[0] & 15 == 8
        inflater = zlib.decompressobj(15 if wrapped else -15)
        data = inflater.decompress(body, MOST_BYTES + 1)
        whole = inflater.eof
    else:
        data = streams.opened(io.BufferedReader(io.BytesIO(body))).read(MOST_BYTES + 1)
        whole = data != body
    if not whole and len(data) <= MOST_BYTES:
        raise InputError(f"it is not whole {coding}")
    return data


def decoded(body: bytes, *, transfer: str, content: str) -> bytes:
    """The body without the codings that its headers name, as far as it really has them."""
    body = _joined(body) if "chunked" in transfer.lower() else body
    codings = re.findall(r"gzip|deflate|zstd|\bbr\b", f"{content},{transfer}".lower())
    for coding in reversed(codings):
        try:
            body = _unpacked(body, coding) if body else body
        except (InputError, zlib.error) as error:
            if body.startswith(b"\x1f\x8b") or streams.is_binary(body[:4096].decode("latin-1")):
                raise InputError(f"the HTTP response cannot be decoded: {error}") from error
    return body
