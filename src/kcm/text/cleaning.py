"""Remove what is not prose: entities, addresses, terminal codes and encoded attachments."""

import html
import re

# Each pattern starts with a literal, which lets `re` skip ahead at full speed.
_UUENCODED = re.compile(r"\nM[ -`]{60}(?=\r?\n|$)")
# ECMA-48 control sequences, such as colours, and the character-set reset that `tput sgr0` adds.
_TERMINAL_CODE = re.compile(r"\x1b(?:\[[0-?]*[ -/]*[@-~]|\(B)")
_ADDRESS_MARKS = [
    re.compile(r"://"),
    re.compile(r"@(?<=[A-Za-z0-9_]@)[\w-]+\.[A-Za-z]", re.ASCII),
    re.compile(
        r"\.(?:(?<=www\.)\w|(?<=\w\.)(?<!asp\.)(?<!ado\.)(?<!vb\.)"
        r"(?:com|cn|net|org|edu|gov|tw|hk|uk|s?html?|php|aspx|jpg|gif|png)\b)",
        re.ASCII | re.IGNORECASE,
    ),
]
_ADDRESS_HEAD = re.compile(r"[\w.+%-]*", re.ASCII)
_ADDRESS_TAIL = re.compile(r"[\w.+%@/:?=&#~-]*", re.ASCII)
_LONGEST_HEAD = 256


def _without(mark: re.Pattern[str], text: str) -> str:
    """The text without the addresses around each match of `mark`."""
    pieces, position = [], 0
    while found := mark.search(text, position):
        before = text[max(position, found.start() - _LONGEST_HEAD) : found.start()]
        head, tail = _ADDRESS_HEAD.match(before[::-1]), _ADDRESS_TAIL.match(text, found.start())
        assert head and tail
        pieces.append(text[position : found.start() - head.end()])
        position = tail.end()
    return ",".join([*pieces, text[position:]])


def clean(text: str) -> str:
    if "\x1b" in text:
        text = _TERMINAL_CODE.sub("", text)
    if "&" in text:
        text = html.unescape(text.replace("&nbsp;", " ").replace("&nbsp", " "))
    text = _UUENCODED.sub("", text)
    if "." in text or "/" in text:
        for mark in _ADDRESS_MARKS:
            text = _without(mark, text)
    return text
