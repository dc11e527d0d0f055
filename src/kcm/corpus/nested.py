"""Nested records as flat ones, with dotted names."""

from collections.abc import Mapping
from itertools import chain
from typing import Any

# What MongoDB and WordPress put around a plain value.
_WRAPPERS = ("$oid", "$date", "$numberLong", "$numberInt", "$numberDouble", "$uuid", "rendered")
_DEEPEST = 6


def _unwrapped(value: Any) -> Any:
    while (
        isinstance(value, dict)
        and len(value) <= 4
        and (name := next((n for n in _WRAPPERS if n in value), None))
    ):
        value = value[name]
    return value


def _dotted(record: Mapping[Any, Any], prefix: str, depth: int) -> dict[str, Any]:
    flat = {}
    for name, value in record.items():
        flat[f"{prefix}{name}"] = _unwrapped(value)
        if isinstance(value, dict) and depth < _DEEPEST:
            flat |= _dotted(value, f"{prefix}{name}.", depth + 1)
    return flat


def _flat(record: Any) -> Any:
    """The record with its inner fields too. Those of Elasticsearch's `_source` need no prefix."""
    if not isinstance(record, dict) or dict not in map(type, record.values()):
        return record
    flat = _dotted(record, "", 1)
    if isinstance(source := record.get("_source"), dict):
        flat |= _dotted(source, "", 2)
    return flat


def flattened(records: list[Any]) -> list[Any]:
    """Each record with its inner fields. Most files have none, which is quickly seen for all."""
    values = chain.from_iterable(record.values() for record in records if isinstance(record, dict))
    return list(map(_flat, records)) if dict in set(map(type, values)) else records
