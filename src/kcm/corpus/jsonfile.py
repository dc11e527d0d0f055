"""JSON Lines, JSON arrays and runs of JSON objects, all streamed."""

import json
import re
from collections.abc import Iterator
from typing import IO, Any

import orjson

from kcm.corpus.document import MOST_BYTES, TOO_LARGE
from kcm.corpus.fields import USUAL, Row, plain
from kcm.corpus.streams import flaw, lines
from kcm.errors import CutShortError, InputError

# Python's own parser takes what exporters really write: NaN, raw tabs, lone surrogates.
_LENIENT = json.JSONDecoder(strict=False)
_BETWEEN = re.compile(r"[\s,\ufeff]*")
_LONG_NUMBER = re.compile(r"\d{19}")
_PIECE = 1 << 20


def _row(value: Any) -> dict[str, Any] | str:
    if isinstance(value, str):
        return {"text": value}
    return value if isinstance(value, dict) else f"a {type(value).__name__} is not a record"


def _parse(line: str) -> dict[str, Any] | str:
    try:
        value = orjson.loads(line)
        # orjson rounds an id of more than 64 bits to a float.
        if not (
            isinstance(value, dict)
            and float in map(type, value.values())
            and _LONG_NUMBER.search(line)
        ):
            return _row(value)
    except orjson.JSONDecodeError:
        pass
    try:
        return flaw(line) or _row(_LENIENT.decode(line))
    except json.JSONDecodeError as error:
        return f"invalid JSON: {error.msg} at column {error.colno}"
    except (RecursionError, ValueError):
        return "JSON that is nested too deeply or holds an enormous number"


def line_rows(text: IO[str]) -> Iterator[Row]:
    for number, line in enumerate(lines(text), 1):
        if len(line) > MOST_BYTES:
            yield number, TOO_LARGE
        elif line and not line.isspace():
            row = _parse(line)
            # A scroll through Elasticsearch is saved as an answer a line.
            if isinstance(row, dict) and "took" in row and "hits" in row:
                yield from (
                    (f"{number}.{n}", _row(hit))
                    for n, hit in enumerate(_unwrapped(row), 1)
                    if hit is not row
                )
            else:
                yield number, row


def _unwrapped(value: Any, depth: int = 0) -> list[Any]:
    """The records of an export such as {"count": 2, "data": [...]} or {"hits": {"hits": [...]}}."""
    if (
        not isinstance(value, dict)
        or depth > 3
        or set(map(plain, value)) & {*USUAL["text"], "_source"}
    ):
        return [value]
    inner = value["hits"] if isinstance(value.get("hits"), dict) else value
    lists = [v for v in inner.values() if isinstance(v, list) and v and isinstance(v[0], dict)]
    if not lists and not set(map(plain, value)) & set(USUAL["id"]):
        lists = [found for v in value.values() if (found := _unwrapped(v, depth + 1))[0] is not v]
    return lists[0] if len(lists) == 1 else [value]


def value_rows(text: IO[str]) -> Iterator[Row]:
    """Records numbered from 1. After a syntax error nothing marks the next one, so it is fatal."""
    buffer, at, ended, in_array, number, line = "", 0, False, False, 0, 1
    while True:
        skipped = _BETWEEN.match(buffer, at)
        at = skipped.end() if skipped else at
        if buffer[at : at + 1] == ("]" if in_array else "["):
            at, in_array = at + 1, not in_array
            continue
        if ended and at == len(buffer) and not in_array:
            return
        try:
            value, stop = _LENIENT.raw_decode(buffer, at)
        except (ValueError, RecursionError) as error:
            where = line + buffer.count("\n", 0, getattr(error, "pos", at))
            if ended or len(buffer) - at > MOST_BYTES:
                reason = getattr(error, "msg", "nested too deeply")
                reason = reason if ended else f"{reason}, or a record {TOO_LARGE}"
                kind = CutShortError if number else InputError
                raise kind(f"invalid JSON at line {where}: {reason}") from None
            more = text.read(max(_PIECE, len(buffer) - at))
            line += buffer.count("\n", 0, at)
            buffer, at, ended = buffer[at:] + more, 0, not more
            continue
        problem, at = flaw(buffer[at:stop]), stop
        for record in [value] if in_array else _unwrapped(value):
            number += 1
            yield number, problem or _row(record)


def is_line_a_record(head: str, named_so: bool) -> bool:
    """Whether a text that starts like this holds a record a line."""
    first = [line.rstrip() for line in head.lstrip().split("\n", 20)[:20] if line.strip()]
    if not first or re.match(r'\[\s*([{"\]]|$)', first[0]):
        return False
    if first[0] == "{":
        return False
    whole = [line[:1] == "{" and line[-1:] == "}" for line in first]
    return named_so or (len(first) > 1 and any(whole))
