"""Remove what is not prose: entities, addresses, terminal codes and encoded attachments."""

import html
import re
from functools import partial
from itertools import product

import numpy as np

from kcm.text._characters import lay_out
from kcm.text.marks import Marks

# Each pattern starts with a literal, which lets `re` skip ahead at full speed.
_UUENCODED = re.compile(r"\nM[ -`]{60}(?=\r?\n|$)")
# ECMA-48 control sequences, such as colours, and the character-set reset that `tput sgr0` adds.
_TERMINAL_CODE = re.compile(r"\x1b(?:\[[0-?]*[ -/]*[@-~]|\(B)")
_ENDINGS = "com cn net org edu gov tw hk uk htm html shtm shtml php aspx jpg gif png".split()
_SCHEME = re.compile(r"://")
_MAILBOX = re.compile(r"@(?<=[A-Za-z0-9_]@)[\w-]+\.[A-Za-z]", re.ASCII)
_HOST = re.compile(
    r"\.(?:(?<=www\.)\w|(?<=\w\.)(?<!asp\.)(?<!ado\.)(?<!vb\.)"
    rf"(?:{'|'.join(_ENDINGS)})\b)",
    re.ASCII | re.IGNORECASE,
)
_ADDRESS_HEAD = re.compile(r"[\w.+%-]*", re.ASCII)
_ADDRESS_TAIL = re.compile(r"[\w.+%@/:?=&#~-]*", re.ASCII)
_LONGEST_HEAD = 256
# What microblogs add to a post, each under a string without which it cannot match. A hashtag's
# words are the post's own, and stay.
_POST_MARKUP = {
    "RT @": re.compile(r"\bRT (?=@)"),
    "复@": re.compile(r"回复(?=@)"),
    "覆@": re.compile(r"回覆(?=@)"),
    "@": re.compile(r"@(?<![A-Za-z0-9]@)(?:[\w\-·]{1,20}(?![\w\-·])|[A-Za-z0-9_]{1,30})"),
    "[": re.compile(
        r"\[(?:[\u4e00-\u9fff]{1,5}|[A-Za-z]{1,5}[\u4e00-\u9fff]{1,4}|"
        r"[\u4e00-\u9fff]{1,3}[a-z]{1,4}|(?i:doge|good|ok|no|haha|cry|smile))\]"
    ),
    "微博": re.compile(
        r"[转轉][发發]微博|(?:L[\w-]{1,20})?的微博(?:视频|視頻|直播|投票)|"
        r"[来來]自\S{0,8}微博\S{0,12}"
    ),
    "链接": re.compile(r"O?网页链接"),
    "連結": re.compile(r"O?網頁連結"),
    "全文": re.compile(r"(?:展[开開]|收起)全文[cd]?"),
    "图片": re.compile(r"(?:查看|分享)图片(?!\w)|图片评论(?!\w)"),
    "视频": re.compile(r"(?:L[\w-]{0,20})?秒拍视频|分享视频(?!\w)"),
    "客户端": re.compile(r"(?<!\w)来自\s?[\w ]{1,16}客户端"),
}


def _without(mark: re.Pattern[str], text: str) -> str:
    """The text without the addresses around each match of `mark`."""
    pieces, position = [], 0
    while found := mark.search(text, position):
        before = text[max(position, found.start() - _LONGEST_HEAD) : found.start()]
        head = _ADDRESS_HEAD.match(before[::-1])
        tail = _ADDRESS_TAIL.match(text, found.start())
        assert head and tail
        pieces.append(text[position : found.start() - head.end()])
        position = tail.end()
    return ",".join([*pieces, text[position:]])


def _in_any_case(*marks: str) -> list[str]:
    letters = (({letter, letter.upper()} for letter in mark) for mark in marks)
    return ["".join(form) for each in letters for form in product(*each)]


# Each removal, in order, with strings of which a text must hold one for it to have any effect.
_REMOVALS = [
    (partial(_UUENCODED.sub, ""), ["\nM"]),
    (partial(_without, _SCHEME), ["://"]),
    (partial(_without, _MAILBOX), ["@"]),
    (partial(_without, _HOST), _in_any_case("www.", *(f".{end[:3]}" for end in _ENDINGS))),
    *((partial(pattern.sub, ","), [mark]) for mark, pattern in _POST_MARKUP.items()),
]
_MARKS = Marks([marks for _, marks in _REMOVALS])


def _unescaped(text: str) -> str:
    text = _TERMINAL_CODE.sub("", text) if "\x1b" in text else text
    return html.unescape(text.replace("&nbsp;", " ").replace("&nbsp", " "))


def clean(texts: list[str], *, posts: bool = False) -> list[str]:
    """The texts without what is not prose, and without the markup of `posts` if asked."""
    texts = [_unescaped(text) if "&" in text or "\x1b" in text else text for text in texts]
    codes, starts = lay_out(texts)
    found = _MARKS.in_spans(codes, starts[:-1], starts[1:] - 1)
    removals = _REMOVALS if posts else _REMOVALS[: -len(_POST_MARKUP)]
    for number, (remove, _) in enumerate(removals if found.any() else ()):
        for n in np.flatnonzero(found & 1 << number).tolist():
            texts[n] = remove(texts[n])
    return texts
