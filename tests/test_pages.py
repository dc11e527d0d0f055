"""The main text, title and date of pages."""

import pytest

import kcm
from kcm.errors import InputError

LINES = [
    "The tide leaves the flats twice a day, and the waders follow it out to feed on what it "
    "uncovers.",
    "Curlews probe deepest, while plovers only pick from the surface, so the two hardly ever "
    "compete.",
    "By dusk the water is back, and the whole flock roosts on one shingle bank until it turns "
    "again.",
]
ARTICLE = "".join(f"<p>{line}</p>" for line in LINES)
CHINESE = "退潮以后滩涂露出水面，成群的候鸟跟着潮水一路向外，寻找藏在泥里的食物。"
NOTICE = (
    "We and our partners store data on your device to measure visits and to choose what you see."
)


@pytest.fixture
def page(tmp_path):
    def parsed(markup, encoding="utf-8"):
        (tmp_path / "a.html").write_bytes(markup.encode(encoding))
        (document,) = kcm.read(tmp_path / "a.html")
        return document

    return parsed


@pytest.mark.parametrize(
    "markup",
    [
        f"<aside><article>{ARTICLE}</article></aside><div class=cookieBar><p>{NOTICE}</p></div>",
        f"<div class=post-body>{ARTICLE}</div><div id=disclaimer>{f'<p>{NOTICE}</p>' * 9}</div>",
        f"<main>{ARTICLE}<ol class=commentlist>{f'<li><p>{NOTICE}</p>' * 9}</ol></main>",
        f"<div class='has-sidebar'>{ARTICLE}<h3>More</h3><ul><li><a href=/a>{NOTICE}</a></ul>"
        "</div>",
        "".join(f"<div class=comment><a href=/u>ann</a><div>{line}</div></div>" for line in LINES),
        f"<div>{'<br>'.join(LINES)}<div style='display:none'>{NOTICE}</div></div>",
        f'<?xml version="1.0"?><html><head><script src="a.js"/></head><body>{ARTICLE}</body>'
        "</html>",
        '<?xml version="1.0"?>' + "".join(f"<p><![CDATA[{line}]]></p>" for line in LINES),
        '<div>Wait</div><script type="application/ld+json">'
        f'{{"@graph": [{{"articleBody": "{ARTICLE}"}}]}}</script>',
    ],
)
def test_the_article_is_found(page, markup):
    assert [line for line in page(markup).text.splitlines() if line != "ann"] == LINES


@pytest.mark.parametrize(
    "markup",
    [
        '<meta property="article:published_time" content="2019-07-08T10:00:00+02:00">',
        '<script type="application/ld+json">[{"datePublished": "2019-07-08"}]</script>',
        '<html><body><time class="entry-date" datetime="2019-07-08">Monday</time>',
        "<title>滩涂上的候鸟_示例网</title><p>今天是2020年1月2日</p><h1>滩涂上的候鸟</h1><span>"
        "2019年07月08日 09:30</span>",
    ],
)
def test_the_date_is_found(page, markup):
    assert page(markup + ARTICLE).date == "2019-07-08"


@pytest.mark.parametrize(
    "markup", ['<p id="par_id3120190708">', '<svg xmlns="http://www.w3.org/2000/svg"></svg>']
)
def test_a_page_without_a_year_is_not_searched_for_a_date(page, monkeypatch, markup):
    monkeypatch.setattr("htmldate.find_date", lambda *_, **__: "2019-07-08")
    assert page(markup + ARTICLE).date is None
    assert page(markup + "<p>Since 2019</p>" + ARTICLE).date == "2019-07-08"


def test_headings_with_links_to_edit_them_are_no_teasers(page):
    links = "<a href=/v>edit this part</a> <a href=/s>edit the source</a>"
    sections = "".join(f"<h2>Part {n} {links}</h2><p>{line}</p>" for n, line in enumerate(LINES))
    text = page(f"<p>{NOTICE * 3}</p>{sections}").text
    assert all(line in text for line in LINES)


@pytest.mark.parametrize(
    "head",
    [
        "<title>Waders on the flats | Coast Notes</title>",
        "<title>Coast Notes - Waders on the flats</title>",
        "<title>Birds: Waders on the flats (photos) - Coast Notes</title><h1>Coast Notes</h1><h1>"
        "Waders on the flats</h1>",
        '<title>Coast Notes</title><meta property="og:title" content="Waders on the flats">',
    ],
)
def test_the_title_is_without_the_sites_name(page, head):
    document = page(head + ARTICLE)
    assert (document.title, document.date) == ("Waders on the flats", None)


def test_a_page_that_cannot_be_decoded_is_a_bad_record(page, tmp_path):
    markup = "<meta charset=big5><p>" + "佢哋嘅嘢好靚，我哋喺度睇緊啲雀仔。" * 5
    with pytest.raises(InputError, match="--encoding"):
        page(markup, "big5hkscs")
    assert "雀仔" in next(iter(kcm.read(tmp_path / "a.html", encoding="big5hkscs"))).text
    damaged = f"<p>{CHINESE * 9}".encode("gbk") + b"\xff" + CHINESE.encode("gbk")
    assert page(damaged.decode("latin-1"), "latin-1").text.startswith(CHINESE * 9)
