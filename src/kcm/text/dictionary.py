"""Word lists: kcm's own, and users' dictionaries in jieba's format."""

import os
import re
from collections.abc import Iterable
from pathlib import Path

from kcm.errors import InputError

WordSource = str | os.PathLike[str] | Iterable[str] | None

# A word, which may hold spaces, then an optional frequency and an optional part of speech.
# After Chinese any lower-case word is a tag, as for jieba. Elsewhere only jieba's own tags count,
# so that "hard disk" is not the word "hard" tagged "disk".
_TAGS = "[a-z]|a[dgn]|[dmnrtvz]g|df|eng|mq|n[rstwxz]|nrfg|nrt|r[rz]|u[dgjlvz]|v[dinq]"
_ENTRY = re.compile(
    rf"(.+?)(?:\s+(\d+)(?:\s+[A-Za-z_]+)?|\s+(?:{_TAGS})|(?<=[\u3400-\u9fff])\s+[a-z]+)?", re.DOTALL
)


def packaged_words(name: str) -> list[str]:
    text = (Path(__file__).parent / "data" / name).read_text("utf-8")
    return [word for line in text.splitlines() if line[:1] != "#" for word in line.split()]


def listed_lines(source: WordSource) -> list[str]:
    """The non-empty lines of a file, or the non-empty items of a list."""
    if isinstance(source, str | os.PathLike):
        from kcm.corpus.streams import decode

        source = decode(Path(source).read_bytes()).splitlines()
    lines = list(() if source is None else source)
    if not all(isinstance(line, str) for line in lines):
        raise InputError("a word list must be a file's path or a list of strings")
    if isinstance(source, set | frozenset):
        lines.sort()
    return [line.strip() for line in lines if line.strip()]


def parse_entry(line: str) -> tuple[str, int | None]:
    """A dictionary line's word and frequency."""
    found = _ENTRY.fullmatch(line)
    assert found
    return found[1], int(found[2]) if found[2] else None
