"""Any value as JSON."""

import json
from typing import Any

import orjson


def _plain(value: Any) -> Any:
    return list(value) if isinstance(value, tuple) else str(value)


def json_bytes(value: Any) -> bytes:
    try:
        return orjson.dumps(value, _plain, orjson.OPT_SERIALIZE_NUMPY)
    except orjson.JSONEncodeError:  # a lone surrogate, or a number beyond 64 bits
        return json.dumps(value, default=str).encode()
