"""A file of seed topics."""

import json
import re
from pathlib import Path
from typing import Any

from kcm.corpus.streams import decode
from kcm.errors import InputError

_LINE = re.compile(r"(.+?)\s*[:：=\t]\s*(.*)|(.+?)\s*[,，;；]\s*(.*)")
_SEPARATOR = re.compile(r"[,，、;；\t]")
_HEADERS = ("name", "topic", "label", "category", "名称", "主题", "类别")


def read_seeds(path: str) -> Any:
    """Names and their words, from a JSON object or from lines such as `Oil: crude, OPEC`."""
    text = decode(Path(path).read_bytes()).strip()
    if text.startswith(("{", "[")):
        try:
            return json.loads(text)
        except ValueError as error:
            raise InputError(f"{path} is not valid JSON: {error}") from None
    seeds: dict[str, list[str]] = {}
    for number, line in enumerate(text.replace('"', "").splitlines(), 1):
        if not _SEPARATOR.sub("", line).strip() or line.startswith("#"):
            continue
        if not (found := _LINE.fullmatch(line.strip())):
            raise InputError(
                f"{path}: line {number} needs a name and words, as in `Oil: crude, OPEC`"
            )
        name, words = found[1] or found[3], found[2] or found[4] or ""
        if seeds or name.lower() not in _HEADERS:
            listed = _SEPARATOR.split(words) if _SEPARATOR.search(words) else words.split()
            seeds.setdefault(name, []).extend(filter(None, map(str.strip, listed)))
    if not seeds:
        raise InputError(f"{path} holds no seed topics")
    return seeds
