"""Put keywords and JSON-LD into a page's head, and leave every other byte as it is."""

import codecs
import html
import json
import re
from typing import Any

from kcm.corpus.streams import checked_encoding, encoding_of
from kcm.errors import InputError

# Comments and raw-text elements are matched whole, so that what they hold is not taken for tags.
_TAG = re.compile(
    r"""<!--.*?(?:-->|\Z)|<[!?][^>]*>?"""
    r"""|<(script|style|title|noscript|template)\b.*?(?:</\1\s*>|\Z)"""
    r"""|<(/?[a-z][a-z0-9]*)(?:=\s*"[^"]*"|=\s*'[^']*'|[^>])*+>?""",
    re.DOTALL | re.IGNORECASE | re.ASCII,
)
_HEAD_TAGS = ("html", "head", "meta", "link", "base", "/meta", "/link")
_KEYWORDS = re.compile(r"""\sname\s*=\s*["']?keywords["'\s/>]""", re.IGNORECASE)
_CONTENT = re.compile(r"""\scontent\s*=\s*(["'])(.*?)\1""", re.DOTALL | re.IGNORECASE)
_CHARSET = re.compile(r"""charset\s*=\s*["']?\s*([\w-]+)""", re.IGNORECASE | re.ASCII)
_META_CHARSET = re.compile(r"<meta\s[^<>]*charset[^<>]*>", re.IGNORECASE)
_OUR_TAGS = re.compile(r'<(?:meta data-kcm="" [^>]*|script data-kcm="" [^<]*</script)>')
# In an author's tag, data-kcm says how many characters at the end of `content` are ours.
_OUR_ENDING = re.compile(r"""(["']) data-kcm="(\d+)\"""")
# Browsers look for the declared encoding in this many first bytes.
_PRESCAN = 1024


def is_enriched(data: bytes) -> bool:
    return b'<script data-kcm="" ' in data.replace(b"\0", b"")  # UTF-16 too


def _stripped(markup: str) -> str:
    """The page as it was before an earlier run."""
    markup = _OUR_TAGS.sub("", markup)
    if found := _OUR_ENDING.search(markup):
        return markup[: max(found.start() - int(found[2]), 0)] + found[1] + markup[found.end() :]
    return markup


def _head(markup: str) -> tuple[int, list[re.Match[str]]]:
    """Where the head ends, and its meta tags."""
    end = next((len(bom) for bom in ("\xef\xbb\xbf", "\ufeff") if markup.startswith(bom)), 0)
    metas: list[re.Match[str]] = []
    for tag in _TAG.finditer(markup):
        name = (tag[2] or "").lower()
        if markup[end : tag.start()].strip() or not tag[0].endswith(">"):
            break
        if name and name not in _HEAD_TAGS:
            return tag.start(), metas
        if name == "meta":
            metas.append(tag)
        end = tag.end()
    return end, metas


def _safe_codec(actual: str, declared: str | None, is_ascii: bool) -> str:
    """What new text may be written in: ASCII with escapes, unless the declaration is true."""
    try:
        if declared and (is_ascii or checked_encoding(declared) == actual):
            name = codecs.lookup(declared).name
            return name if name in ("utf-8", "gb2312", "gbk", "gb18030", "big5") else "ascii"
    except InputError:
        pass
    return actual if actual == "utf-8" and not declared and not is_ascii else "ascii"


def enriched(
    data: bytes, keywords: list[str], linked_data: dict[str, Any], encoding: str | None
) -> bytes:
    actual = encoding or encoding_of(data)
    if actual == "utf-16":
        actual = "utf-16-be" if data.startswith(codecs.BOM_UTF16_BE) else "utf-16-le"
    # As Latin-1, each byte is one character, and so survives even where it is not valid text.
    wide = actual.startswith("utf-16")
    view = actual if wide else "latin-1"
    markup = _stripped(data.decode(view, "surrogatepass"))
    end, metas = _head(markup)
    # If something stands before the head, the declaration comes later, and must not be pushed on.
    late = _META_CHARSET.search(markup, end, _PRESCAN)
    if late and not any(_CHARSET.search(meta[0]) for meta in metas):
        end, metas = late.end(), [*metas, late]
    charsets = (_CHARSET.search(markup, *meta.span()) for meta in metas)
    declaration = next(filter(None, charsets), None)
    codec = _safe_codec(actual, declaration and declaration[1], markup.isascii())

    def written(text: str) -> str:
        return text if wide else text.encode(codec, "xmlcharrefreplace").decode(view)

    def json_safe(character: str) -> str:
        if character in "<>&\u2028\u2029":
            return f"\\u{ord(character):04x}"
        writable = wide or character.encode(codec, "ignore")
        return character if writable else json.dumps(character)[1:-1]

    script = "".join(map(json_safe, json.dumps(linked_data, ensure_ascii=False)))
    added = f'<script data-kcm="" type="application/ld+json">{written(script)}</script>'
    their_tag = next((meta for meta in metas if _KEYWORDS.search(meta[0])), None)
    theirs = their_tag and _CONTENT.search(markup, *their_tag.span())
    if theirs:
        own = html.unescape(theirs[2] if wide else theirs[2].encode(view).decode(actual, "replace"))
        taken = {word.strip().casefold() for word in re.split("[,，、;；]", own)}
        words = [word for word in keywords if word.casefold() not in taken]
        ending = written(html.escape(", ".join(["", *words] if own.strip() else words)))
        ending += f'{theirs[1]} data-kcm="{len(ending)}"'
        if (
            not declaration
            or declaration.end() < theirs.start()
            or declaration.end() + len(ending) < _PRESCAN - 8
        ):
            head = markup[: theirs.end(2)] + ending + markup[theirs.end() : end]
            markup = head + added + markup[end:]
            return markup.encode(view, "surrogatepass")
    if keywords:
        content = written(html.escape(", ".join(keywords)))
        added = f'<meta data-kcm="" name="keywords" content="{content}" />{added}'
    return (markup[:end] + added + markup[end:]).encode(view, "surrogatepass")
