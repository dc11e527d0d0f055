"""Compressed bytes to text."""

import codecs
import io
import re
from collections.abc import Iterator
from contextlib import suppress
from typing import IO, Any, cast

from resiliparse.parse.encoding import detect_encoding

from kcm.corpus.document import MOST_BYTES, TOO_LARGE
from kcm.errors import CutShortError, InputError

HEAD_BYTES = 1 << 18
# A text is undecodable if more than a few characters, and this share of those beyond ASCII, are.
_FEW_BROKEN, _BROKEN_SHARE = 3, 0.1
_CONTROLS = re.compile(r"[\x00-\x08\x0e-\x19]")
_SKIPPABLE_FRAME = re.compile(rb"[\x50-\x5f]\x2a\x4d\x18")


class Decompressed(io.RawIOBase):
    """A stream's bytes, with the failures of every decompressor as one error."""

    def __init__(self, raw: IO[bytes]) -> None:
        from xopen import xopen

        # xopen does not know zstd by the frame that parallel compressors write first.
        while _SKIPPABLE_FRAME.match(cast(Any, raw).peek(4)):
            raw.read(min(int.from_bytes(raw.read(8)[4:], "little"), MOST_BYTES))
        # Without its name, xopen goes by the content: browsers save .gz files already unpacked.
        self._stream: Any = xopen(cast(IO[bytes], _Nameless(raw)), "rb", threads=0)

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        try:
            return self._stream.readinto(buffer)
        except Exception as error:
            raise CutShortError(f"the data is cut short or damaged: {error}") from error


class _Nameless:
    def __init__(self, raw: IO[bytes]) -> None:
        self._raw = raw

    def __getattr__(self, name: str) -> Any:
        return "" if name == "name" else getattr(self._raw, name)


def opened(raw: IO[bytes]) -> io.BufferedReader:
    """The decompressed stream, whose `peek` shows its first `HEAD_BYTES`."""
    return io.BufferedReader(Decompressed(raw), HEAD_BYTES)


def is_binary(text: str) -> bool:
    """Packed data is full of control characters, and text has next to none."""
    head = text[:4096]
    return 50 * len(_CONTROLS.findall(head)) > len(head)


def checked_encoding(name: str) -> str:
    try:
        b"\0\0\0\0".decode(name, "ignore")
    except LookupError:
        raise InputError(f"unknown encoding {name!r}") from None
    # Files labelled with the older Chinese sets routinely use the characters added since.
    canonical = codecs.lookup(name).name
    return {"gb2312": "gb18030", "gbk": "gb18030", "big5": "cp950"}.get(canonical, canonical)


def encoding_of(head: bytes) -> str:
    """The encoding that the bytes are in, whatever they declare."""
    with suppress(UnicodeDecodeError):
        # Valid UTF-8 needs no guessing, and the detector takes a short one for Windows-1252.
        codecs.utf_8_decode(head, "strict", False)
        return "utf-8"
    return checked_encoding(detect_encoding(head) or "utf-8")


def decode(data: bytes, encoding: str | None = None) -> str:
    """A whole file's text. A broken character becomes U+FFFD, as in a browser."""
    return data.decode(encoding or encoding_of(data), "replace").removeprefix("\ufeff")


def document_text(data: bytes, encoding: str | None) -> str:
    """`decode` for a document, which is refused if it would come out garbled."""
    text = decode(data, encoding)
    broken = text.count("\ufffd")
    if broken > _FEW_BROKEN:
        broken -= data.count("\ufffd".encode())  # those were broken when it was written
        beyond_ascii = len(text) - len(text.encode("ascii", "ignore"))
        if broken > max(_FEW_BROKEN, _BROKEN_SHARE * beyond_ascii, min(len(text), 3000) / 100):
            raise InputError("its encoding cannot be told: name it with --encoding")
    return text


def whole(stream: IO[bytes]) -> bytes:
    data = stream.read(MOST_BYTES + 1)
    if len(data) > MOST_BYTES:
        raise InputError(TOO_LARGE)
    return data


def as_text(stream: io.BufferedReader, encoding: str | None) -> io.TextIOWrapper:
    """Text whose undecodable bytes are kept as surrogates, for `flaw` to find."""
    encoding = encoding or encoding_of(stream.peek(HEAD_BYTES))
    errors = "replace" if encoding.startswith(("utf-16", "utf-32")) else "surrogateescape"
    return io.TextIOWrapper(stream, encoding, errors)


def lines(text: IO[str]) -> Iterator[str]:
    """Lines without a BOM. One past the limit is cut just beyond it, for `flaw` to find."""
    while line := text.readline(MOST_BYTES + 1):
        rest, skipped = line, 0
        while len(rest) > MOST_BYTES and not rest.endswith("\n"):
            rest, skipped = text.readline(MOST_BYTES + 1), skipped + 1
            if skipped > 16:
                raise CutShortError(f"a line is {TOO_LARGE}, and has no end in sight")
        yield line if len(line) > MOST_BYTES else line.removeprefix("\ufeff")


def flaw(text: str) -> str | None:
    """Why a line or a row cannot be used, if it cannot."""
    if len(text) > MOST_BYTES:
        return TOO_LARGE
    try:
        text.isascii() or text.encode("utf-16-le")
    except UnicodeEncodeError:
        return "not in the encoding of the file's start (name the right one with --encoding)"
    return None
