"""The tokenizer's loops, written plainly for ASCII and Han characters."""

import re

from kcm.text import _tokens as flag
from kcm.text.contexts import _CUES, _OBJECTS, _TITLE_TAIL

W = "[A-Za-z0-9]"
HAN = "[\u4e00-\u9fd5]"
SHARP = r"[A-Za-z]\#(?![A-Za-z0-9+#])"
WORD = rf"""{SHARP} | {W}(?:
      (?<=\+\+){SHARP}
    | {W}
    | (?<={W}) (?: [-_&] | '(?![sS](?!{W})) ) (?={W})
    | (?<={W}) \. (?=[0-9])
    | (?<=[A-Za-z]) \. (?=[A-Za-z]) (?!(?<![A-Z]\.)[A-Z](?![A-Z]))
    | (?<=[A-Za-z]) \+\+
)*"""
TOKEN = re.compile(rf"(?P<word>{WORD}) | (?P<han>{HAN}+) | [\U00020000-\U0003ffff]", re.X)
NEXT = {word: cue for cue, words in _CUES.items() for word in words.split()}


def spans(text, cut, whole_words):
    found, hidden = [], text
    whole = "|".join(map(re.escape, sorted(whole_words, key=len, reverse=True)))
    edge = f"(?:(?<!{W})|(?!{W}))"
    for match in re.finditer(f"{edge}(?:{whole}){edge}", text, re.IGNORECASE):
        found.append(match.span())
        hidden = hidden[: match.start()] + "~" * len(match[0]) + hidden[match.end() :]
    for match in TOKEN.finditer(hidden):
        start = match.start()
        if match["word"] and not (1 < len(match[0]) <= 48 and re.search("[A-Za-z]", match[0])):
            continue
        for word in cut(match[0]) if match["han"] else [match[0]]:
            found.append((start, start := start + len(word)))
    return sorted(found), hidden


def tail_start(title):
    found = len(title) <= 200 and _TITLE_TAIL.search(title)
    return found.start() if found and 2 * found.start() > len(found[0]) else len(title)


def tokens(text, cut, whole_words, stop_words, *, is_title):
    """Each token of one text that is no stop word, with its flags."""
    places, hidden = spans(text, cut, whole_words)
    words = [text[start:stop].lower() for start, stop in places]
    stops = [0, *(stop for _, stop in places)]
    gaps = [hidden[stop:start] for stop, (start, _) in zip(stops, places, strict=False)]
    touches = [
        n > 0 and not gap[:1].strip("- \n") + gap[-1:].strip("- \n") for n, gap in enumerate(gaps)
    ]
    result, last = [], None
    for n, (start, stop) in enumerate(places):
        if words[n] in stop_words:
            continue
        flags = flag.OPENS
        if last is not None:
            before = places[last][1]
            between = hidden[before:start]
            set_apart = re.fullmatch(f"{HAN} {HAN}", hidden[before - 1 : start + 1])
            if re.search(rf"[\n。!?;|]|\.(?!{W})", hidden[before : start + 1]):
                flags = flag.OPENS
            else:
                flags = flag.JOINED * (between in ("", " ") and not set_apart)
        follows = flags != flag.OPENS
        cue = NEXT.get(words[n - 1], 0) * touches[n]
        if re.fullmatch("(?s).&.", gaps[n]):
            cue = flag.LINKED_BY_AMPERSAND * (follows and last == n - 1)
        elif gaps[n] == "·":
            cue = flag.LINKED_BY_DOT * (follows and last == n - 1)
        elif re.search(r"[0-9] ?\Z", gaps[n]):
            cue = flag.AFTER_NUMBER
        elif cue >= flag.LINKED_BY_OF and not touches[n - 1]:
            cue = 0
        elif cue >= flag.LINKED_BY_OF and not (follows and last == n - 2):
            cue = flag.AFTER_NOUN_CUE * (cue == flag.LINKED_BY_OF)
        if n + 1 < len(words) and touches[n + 1] and words[n + 1] in _OBJECTS.split():
            flags |= flag.BEFORE_OBJECT
        if is_title:
            flags |= flag.IN_TITLE | flag.IN_TITLE_TAIL * (start >= tail_start(text))
        result.append((text[start:stop], flags | cue))
        last = n
    return result
