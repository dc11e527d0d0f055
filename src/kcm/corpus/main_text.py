"""A page's main text: the element richest in prose and poorest in all else, less its furniture."""

import re
from collections.abc import Iterable
from functools import lru_cache
from typing import Any

from resiliparse.extract.html2text import extract_plain_text

# A block is prose by the bytes that it has past this many, outside links. In bytes, a Han
# character weighs what it says: about three letters.
BLOCK_COST = 28
# What a byte that is not prose counts against an element, or half that in a link, since boxes of
# links go anyway. Higher cuts off introductions and lists.
CLUTTER_COST = 0.5
# An element that looks like furniture stays if it has this share of the page's prose.
MOST_FURNITURE = 0.6
# A list or a box goes if this share of it is links, unless the page is little else.
MOST_LINKS = 0.6
# Comments, teasers and links are left out only where this much prose remains.
MIN_ARTICLE = 200
# A linked heading and its lines are a teaser up to this size. Larger ones are a blog's posts.
LONGEST_TEASER = 500
# The text ends with the last block that has this much prose, or with a list or a table.
LAST_PROSE = 20

_NEVER_TEXT = [
    *"script style noscript template svg iframe".split(),
    *"button select textarea label object".split(),
]
_INLINE = {
    *"a abbr b br cite code del em font i img ins mark".split(),
    *"q s small span strong sub sup time u wbr".split(),
}
_HEADINGS = frozenset(("h2", "h3", "h4", "h5", "h6"))
_BOXES = _HEADINGS | {"div", "section", "ul", "ol", "dl", "p", "table", "form", "header"}
_FURNITURE_TAGS = frozenset(("nav", "footer", "aside", "dialog", "figcaption", "address"))
_HIDDEN = (
    '[hidden], [aria-hidden="true"], [role="navigation"], [role="complementary"], '
    '[role="contentinfo"], [role="dialog"], [style*="display:none"], [style*="display: none"]'
)
_COMMENTS = re.compile(r"comment(?!ary)|kommentar|disqus|\brespond\b|\brepl(?:y|ies)\b")
_FURNITURE = re.compile(
    r"sidebar|footer|breadcrumb|navigation|navbar|cookie|consent|gdpr|newsletter|subscri|related|"
    r"recommend|social|sharing|share|sponsor|advert|banner|promo|pagination|pager|popup|modal|"
    r"disclaimer|statement|copyright|byline|toolbar|login|signup|paywall|outbrain|taboola|"
    r"popular|trending|teasers|caption|bildunter|credit|author|profile|widget|sociable|donat|"
    r"\b(?:nav|menu|tags|date|sources?|disclosure|"
    r"ads?|meta|metadata|postmeta|postmetadata|cta|foot|side|more|print|skip|"
    r"rating|bio|next|prev|previous|categories|sr only|screen reader|contact|feedback)\b"
)
_CONTENT = re.compile(r"(?:entry|post|article|story|field|name) (?:content|body|text)\b(?! \w)")
_WORD_BREAKS = re.compile(r"[-_]+|(?<=[a-z])(?=[A-Z])")
# Such names tell what an element has or is about, and not what it is.
_QUALIFIED = re.compile(r"(?<!\S)(?:has|no|with|is|tag|category|elementor)[-_]\S*")


@lru_cache(4096)
def _kind(names: str) -> str | None:
    """What an element's classes and id say that it is."""
    words = _WORD_BREAKS.sub(" ", ",".join(_QUALIFIED.sub("", names).split())).lower()
    if _COMMENTS.search(words):
        return "comments"
    if _CONTENT.search(words):
        return "content"
    return "furniture" if _FURNITURE.search(words) else None


class _Outline:
    """A body's elements in document order, each with the bytes that it holds of each kind."""

    def __init__(self, body: Any) -> None:
        self.nodes = nodes = body.css("*")
        self.tags = tags = [node.tag for node in nodes]
        numbers = {node.mem_id: number for number, node in enumerate(nodes)}
        self.parents = parents = [0, *(numbers[node.parent.mem_id] for node in nodes[1:])]
        self.text = text = [len(" ".join(node.text(deep=False).split()).encode()) for node in nodes]
        self.links = links = [0] * len(nodes)
        self.prose = prose = [0] * len(nodes)
        self.ends = ends = list(range(len(nodes)))
        own = text.copy()
        linked = [0] * len(nodes)
        # Children come after their parents, so going backwards finishes each before it is added up.
        for number in range(len(nodes) - 1, -1, -1):
            tag, parent = tags[number], parents[number]
            if tag == "a" and "href" in nodes[number].attrs:
                links[number], prose[number] = text[number], 0
                linked[parent] += own[number]
            elif tag in _INLINE:
                own[parent] += own[number]
            elif own[number] > BLOCK_COST:
                # Links within a sentence, as an encyclopedia has them, are prose too.
                prose[number] += own[number] + min(linked[number], own[number]) - BLOCK_COST
            if number:
                text[parent] += text[number]
                links[parent] += links[number]
                prose[parent] += prose[number]
                ends[parent] = max(ends[parent], ends[number])

    def outermost(self, numbers: Iterable[int]) -> list[int]:
        """Those of some ascending elements that lie within none of the others."""
        found: list[int] = []
        for number in numbers:
            if not found or number > self.ends[found[-1]]:
                found.append(number)
        return found

    def holds_heading(self, number: int) -> bool:
        return "h1" in self.tags[number : self.ends[number] + 1]

    def remove(self, numbers: Iterable[int]) -> None:
        for number in self.outermost([n for n in numbers if self.tags[n]]):
            span, above = range(number, self.ends[number] + 1), number
            while above:
                above = self.parents[above]
                for amounts in (self.text, self.links, self.prose):
                    amounts[above] -= amounts[number]
            self.nodes[number].decompose()
            self.tags[number : span.stop] = [""] * len(span)
            self.prose[number : span.stop] = [0] * len(span)


def _remove_furniture(outline: _Outline) -> None:
    prose = outline.prose
    hidden = {node.mem_id for node in outline.nodes[0].css(_HIDDEN)}
    suspects: dict[str | None, list[int]] = {
        "comments": [],
        "furniture": [],
        "content": [],
        None: [],
    }
    for number, (node, tag) in enumerate(zip(outline.nodes, outline.tags, strict=True)):
        if not number or not outline.text[number]:
            continue
        if tag in _FURNITURE_TAGS or node.mem_id in hidden:
            suspects["furniture"].append(number)
        elif tag in _BOXES or tag in ("span", "li", "article", "em", "small", "figure"):
            attributes = node.attrs
            suspects[_kind(f"{attributes.get('class') or ''} {node.id or ''}")].append(number)
    # Comments may outweigh their article. Where there is no article, they are a forum's posts.
    comments = outline.outermost(n for n in suspects["comments"] if not outline.holds_heading(n))
    if prose[0] - sum(prose[number] for number in comments) > MIN_ARTICLE:
        outline.remove(comments)
    most = MOST_FURNITURE * prose[0]
    # Where the page marks its content, what lies elsewhere may be the larger part.
    marked = max(suspects["content"], key=prose.__getitem__, default=0)
    if marked and prose[marked] > max(BLOCK_COST, prose[0] / 10):
        outline.remove(
            n for n in suspects["furniture"] if n > outline.ends[marked] or outline.ends[n] < marked
        )
    outline.remove(
        n
        for n in suspects["furniture"]
        if prose[n] <= (most / 3 if outline.holds_heading(n) else most)
    )


def _teasers(outline: _Outline) -> list[int]:
    """Headings that link to other pages, each with the few lines that go with it."""
    tags = outline.tags
    text = outline.text
    parents = outline.parents
    found = []
    titles = set()
    for number, tag in enumerate(tags):
        if tag not in _HEADINGS or not text[number]:
            continue
        linked = tags[parents[number]] == "a"
        if linked:
            link = outline.nodes[parents[number]]
        elif outline.links[number] > MOST_LINKS * text[number]:
            link = outline.nodes[number].css_first("a[href]")
        else:
            continue
        title = outline.nodes[number].text().strip()
        # A forum's posts repeat their thread's title.
        if not link or "#" in (link.attrs.get("href") or "#") or title in titles:
            continue
        if not linked and len(link.text().strip()) < 0.8 * len(title):  # such as "[edit]"
            continue
        titles.add(title)
        box = number
        while parents[box] and text[parents[box]] < LONGEST_TEASER:
            box = parents[box]
        after = outline.ends[box] + 1
        alone = text[box] == text[number] and after < len(tags) and text[after] < LONGEST_TEASER / 2
        found += [box, after] if alone else [box]
    return sorted(found) if len(titles) > 1 else []


def _trailing(outline: _Outline, best: int) -> list[int]:
    """The short lines after an element's last prose, list or table, unless it is mostly those."""
    prose, tags, ends = outline.prose, outline.tags, outline.ends
    within = range(best + 1, ends[best] + 1)
    text = [
        n
        for n in within
        if prose[n] > LAST_PROSE
        or (tags[n] in ("li", "td", "pre") and outline.text[n] > outline.links[n])
    ]
    if not text or prose[best] > 1.2 * sum(prose[n] for n in outline.outermost(text)):
        return []
    last = text[-1]
    return [n for n in within if n > ends[last] and tags[n] not in _INLINE and tags[n] != "h1"]


def _with_headings(outline: _Outline, boxes: list[int]) -> list[int]:
    """Some ascending elements, and the headings of those and of what has been removed."""
    chosen, tags = set(boxes), outline.tags
    for number, tag in enumerate(tags):
        after = outline.ends[number] + 1
        if (
            tag in _HEADINGS
            and after < len(tags)
            and ((after in chosen and tags[after] in ("ul", "ol", "div")) or not tags[after])
        ):
            chosen.add(number)
    return sorted(chosen)


def plain_text(markup: str) -> str:
    """All the text of some HTML, with a line for each block."""
    text = extract_plain_text(markup, alt_texts=False, list_bullets=False)
    return "\n".join(line.strip() for line in text.splitlines() if line.strip())


def main_text(body: Any) -> str:
    """The main text of a selectolax element, which is changed. It is empty if there is none."""
    body.strip_tags(_NEVER_TEXT)
    outline = _Outline(body)
    _remove_furniture(outline)
    teasers = outline.outermost(_teasers(outline))
    if outline.prose[0] - sum(outline.prose[n] for n in teasers) > MIN_ARTICLE:
        outline.remove(teasers)
    tags, text, links, prose = outline.tags, outline.text, outline.links, outline.prose
    large = [n for n, amount in enumerate(prose) if amount > prose[0] / 5 and tags[n] != "p"]
    best = max(
        large,
        key=lambda n: prose[n] - CLUTTER_COST * (text[n] - prose[n] - links[n] / 2),
        default=0,
    )
    if prose[best] < MIN_ARTICLE and text[0] > 20 * text[best]:  # a page of links
        best = 0
    if prose[best] > max(MIN_ARTICLE / 2, text[best] / 10):
        within = range(best + 1, outline.ends[best] + 1)
        link_boxes = [
            n
            for n in within
            if links[n] > MOST_LINKS * text[n] and tags[n] in _BOXES and prose[n] < prose[best] / 10
        ]
        outline.remove(_with_headings(outline, link_boxes))
        outline.remove(_trailing(outline, best))
    return plain_text(outline.nodes[best].inner_html)
