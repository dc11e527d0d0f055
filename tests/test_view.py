"""The map page in a browser, and the map's plot."""

import itertools
import json
import re
import shutil
from collections import Counter
from copy import copy
from dataclasses import replace

import numpy as np
import pytest
from conftest import need
from corpora import subject_of

import kcm
from kcm.report.links import public_text, web_url

HOSTILE = "</script><script>window.hacked = 1</script><img src=x onerror='window.hacked = 1'>"
DESKTOP, WIDE, UPRIGHT, SIDEWAYS = SIZES = [(1100, 700), (1920, 1080), (390, 760), (800, 370)]
DAYS = [f"2026-03-{day:02}" for day in range(1, 9)]


@pytest.fixture(scope="module")
def browser():
    path = need(
        shutil.which("chromium") or shutil.which("google-chrome"), "Chromium is not installed"
    )
    from playwright.sync_api import sync_playwright

    with sync_playwright() as playwright:
        yield playwright.chromium.launch(
            executable_path=path, args=["--disable-gpu", "--disable-quic"]
        )


@pytest.fixture(scope="module")
def news(docs):
    """One subject comes only on the last two days, and only from one source."""
    late = subject_of(docs[0])
    records = [
        {
            "id": d.id,
            "text": d.text,
            "title": {0: "DoD PGP", 1: "Dodgers"}.get(number, f"{number}"),
            "url": f"https://ann:hunter2@example.org/{number}?page=2&access_token=hunter2",
            "date": DAYS[6 + number % 2] if subject_of(d) == late else DAYS[number % 8],
            "source": "Wire" if subject_of(d) == late else ("Wire", "Daily", "Daily")[number % 3],
        }
        for number, d in enumerate(docs)
    ]
    model = kcm.KeywordClusterMap((8, 8), n_topics=5, fields=["source"]).fit(records)
    model.late = next(model.annotate(records[:1]))["topic"]
    return model


@pytest.fixture
def visit(browser, news, tmp_path):
    pages, problems, requests = [], [], set()

    def visit(model=news, size=DESKTOP, address="", title="News", **options):
        (tmp_path / "map.html").write_text(model.to_html(title), "utf-8")
        page = browser.new_page(
            offline=True, viewport={"width": size[0], "height": size[1]}, **options
        )
        pages.append(page)
        page.set_default_timeout(10_000)
        page.on("pageerror", lambda error: problems.append(error))
        page.on("console", lambda message: problems.append(message.text))
        page.on("request", lambda request: requests.add(request.url))
        page.goto((tmp_path / "map.html").as_uri() + address)
        page.wait_for_selector("canvas[data-level]")
        return page

    yield visit
    assert [page.evaluate("window.hacked") for page in pages] == [None] * len(pages)
    assert (problems, len(requests)) == ([], 1)
    for page in pages:
        page.close()


def drawn(page, expression="canvas.toDataURL()"):
    return page.evaluate(
        f"new Promise(done => requestAnimationFrame(() => setTimeout(() => done({expression}))))"
    )


def click_on(page, target):
    x, y = drawn(page, f"toScreen({target})")
    page.click("canvas", position={"x": x, "y": y})


def data_of(model):
    return json.loads(re.search(r'json">(.*?)</script>', model.to_html(), re.DOTALL)[1])


@pytest.mark.parametrize("size", SIZES, ids=str)
def test_a_topic_opens_beside_the_map_and_a_trail_leads_back(visit, news, size):
    page, topic = visit(size=size), news.topics_[0]
    assert drawn(page, "shown.names.length") == 5
    click_on(page, f"topics.find(topic => topic.id == {topic.id})")
    assert page.inner_text("#details h2") == topic.name
    assert f"{topic.size} documents" in page.inner_text("#details")
    assert page.locator("#details .bar").count() == len(DAYS)
    first = page.locator("#details li").first
    assert re.search(r"2026-03-0\d · (Wire|Daily)", first.inner_text())
    assert re.fullmatch(
        r"https://example.org/\d+\?page=2", first.locator("a").get_attribute("href")
    )
    panel, stage = (page.locator(each).bounding_box() for each in ("#details", "canvas"))
    assert min(panel["height"], stage["height"]) > 220
    assert any(
        a[at] + a[side] <= b[at] + 1
        for a, b in itertools.permutations([panel, stage])
        for at, side in (("x", "width"), ("y", "height"))
    )
    assert drawn(page, "state.place.neurons.every(neuron => onScreen(neuron, 0))")

    page.evaluate("moveTo({zoom: keywordsZoom(), x: state.place.x, y: state.place.y})")
    click_on(page, "nearest(state.place.neurons, view.x, view.y)")
    neuron = page.evaluate("state.neuron.number")
    assert page.locator("#details .chip").all_inner_texts() == [w for w, _ in news.keywords(neuron)]
    page.locator("#trail button").nth(1).click()
    assert page.inner_text("#details h2") == topic.name
    page.locator("#trail button").first.click()
    assert page.is_hidden("#details")
    assert page.is_visible("#directory .row")


@pytest.mark.parametrize("size", SIZES, ids=str)
def test_zooming_in_passes_subtopics_and_no_name_covers_another(visit, docs, size):
    page, levels = visit(kcm.KeywordClusterMap((12, 12), n_topics=2).fit(docs), size), []
    for _ in range(7):
        levels.append(drawn(page, "canvas.dataset.level"))
        assert page.evaluate(
            "shown.names.every(a => shown.names.every(b => a == b || !a.place || !overlap(a, b)))"
        )
        assert page.evaluate("shown.names.every(name => name.place || name.width <= view.scale)")
        page.click("#zoom-in")
    assert list(dict.fromkeys(levels)) == ["topics", "subtopics", "keywords"]


@pytest.mark.parametrize("size", [UPRIGHT, SIDEWAYS], ids=str)
def test_a_phone_names_every_topic_and_has_large_targets(visit, docs, size):
    model = kcm.KeywordClusterMap((12, 12), topology="hexagonal", toroidal=True, n_topics=40).fit(
        docs
    )
    page = visit(model, size, is_mobile=True, has_touch=True)
    assert drawn(page, "shown.names.length") == len(model.topics_) > 20
    assert page.locator("#side").bounding_box()["height"] > 250
    assert page.evaluate("document.documentElement.scrollWidth") == size[0]
    heights = (
        "[...document.querySelectorAll('button, select, input')].map(each => each.offsetHeight)"
    )
    assert min(filter(None, page.evaluate(heights))) >= 44


def test_users_text_stays_text(visit, docs):
    hostile = [replace(d, title=HOSTILE, url="javascript:window.hacked=1") for d in docs]
    model = kcm.KeywordClusterMap((8, 8), n_topics=5).fit(hostile)
    model.rename(model.topics_[0].id, HOSTILE)
    page = visit(
        model, title=HOSTILE, address=f"#topic={model.topics_[0].id}&q=(<img src=x>[&view=a&layer=x"
    )
    assert page.locator("#details li").all_inner_texts() == [HOSTILE]
    assert page.inner_text("h1") == page.inner_text("#details h2") == HOSTILE
    assert page.locator("#details a").count() == 0


def test_search_finds_whole_words_in_either_script_and_goes_to_them(visit, news):
    page = visit()
    plain = drawn(page)
    page.fill("#search", "旅遊")
    assert (
        set(page.evaluate("[...shown.found.lit.keys()].map(n => n.number)"))
        >= set(news.neurons("旅游"))
        != set()
    )
    assert page.locator("#results .row").count()
    page.fill("#search", "")
    assert drawn(page) == plain
    shown_words = (
        "[...places.flatMap(p => [p.name, ...p.keywords]), "
        "...words, ...documents.map(d => d.title)]"
    )
    assert (
        page.evaluate(
            f"{shown_words}.filter(text => !search(text).lit.size || search(text).partly)"
        )
        == []
    )
    assert page.evaluate(
        "['a DoD', 'Dodgers', 'DoDs'].map(text => pattern('dod').test(fold(text)))"
    ) == [True, False, True]
    page.evaluate("moveTo({x: 0, y: 0, zoom: 99})")
    page.fill("#search", " ".join(word for word, _ in news.topics_[1].keywords[:2]))
    assert page.locator("#results .row .name").first.inner_text() == news.topics_[1].name
    assert drawn(page, "[...shown.found.lit.keys()].every(neuron => onScreen(neuron, 0))")


def test_a_period_or_a_field_shows_what_changed(visit, news):
    page = visit(size=WIDE, address=f"#topic={news.late}")
    page.select_option("#since", "6")
    page.select_option("#until", "7")
    page.select_option("#sort", "growth")
    assert (
        page.inner_text("#details .badge")
        == page.locator("#directory .row").first.locator(".badge").inner_text()
        == "new"
    )
    sizes = (
        "Object.fromEntries(topics.map(t => [t.id, entryOf(t).size]).filter(([, size]) => size))"
    )

    def counted(**filters):
        return dict(Counter(str(row["topic"]) for row in news.documents(**filters)))

    assert page.evaluate(sizes) == counted(since=DAYS[6])
    page.locator("#bars .bar").nth(2).click()
    assert "None of them" in page.inner_text("#details")
    page.select_option("[aria-label=source]", label="Daily")
    assert page.evaluate(sizes) == counted(since=DAYS[2], until=DAYS[2], where={"source": "Daily"})
    page.select_option("#since", "")
    assert page.inner_text("#details .badge") == "less"


def test_the_address_holds_the_view_through_reload_back_and_a_resize(visit):
    page = visit(size=WIDE)
    start = drawn(page)
    page.locator("#directory .row").first.click()
    page.select_option("#since", "3")
    page.click("[data-layer=density]")
    page.click("#zoom-in")
    page.wait_for_function("() => !pendingAddress")
    before = page.evaluate("address()"), page.inner_text("body")
    page.reload()
    assert (drawn(page, "address()"), page.inner_text("body")) == before
    page.set_viewport_size({"width": 1300, "height": 700})
    assert drawn(page, "address()") == before[0]
    page.set_viewport_size({"width": WIDE[0], "height": WIDE[1]})
    for _ in range(3):
        page.go_back()
    page.mouse.move(0, 0)
    assert drawn(page) == start


def test_the_keyboard_does_it_all(visit):
    page = visit()
    page.focus("canvas")
    start = drawn(page, "address()")
    for key in ["+"] * 5 + ["ArrowLeft"] + ["Shift+ArrowDown"] * 4:
        page.keyboard.press(key)
    assert drawn(page, "onScreen(shown.focus, 0) && shown.focus.y") == 7
    page.keyboard.press("Enter")
    assert "Neuron" in page.inner_text("#details")
    for key in ("Escape", "+", "0"):
        page.keyboard.press(key)
    assert drawn(page, "address()") == start
    page.keyboard.press("/")
    page.keyboard.insert_text("旅游")
    page.keyboard.press("Enter")
    assert page.evaluate("document.activeElement.matches('#results button:focus-visible')")
    page.keyboard.press("Escape")
    assert page.input_value("#search") == ""


def luminance(colour):
    parts = [part / 255 for part in bytes.fromhex(colour[1:])]
    linear = [part / 12.92 if part < 0.04045 else ((part + 0.055) / 1.055) ** 2.4 for part in parts]
    return 0.2126 * linear[0] + 0.7152 * linear[1] + 0.0722 * linear[2] + 0.05


@pytest.mark.parametrize("scheme", ["light", "dark"])
def test_every_layer_has_a_legend_and_contrast_and_can_be_saved(visit, scheme):
    page, seen = visit(color_scheme=scheme), set()
    for layer in ("distances", "density", "change", "topics"):
        page.click(f"[data-layer={layer}]")
        seen |= {drawn(page), page.inner_text("#legend")}
    assert len(seen) == 8
    ink, *grounds = map(
        luminance,
        page.evaluate(
            "[theme.ink, litColour(1), ...Object.values(heats).map(heat => heat.colour(SHADES - "
            "1)), "
            "...[...topics.map(topic => topic.colour), ...Object.values(CHANGES)].map(ground)]"
        ),
    )
    assert (ink > 0.5) == (scheme == "dark")
    assert min(max(ink / ground, ground / ink) for ground in grounds) >= 4.5
    with page.expect_download() as download:
        page.click("#save")
    assert download.value.path().read_bytes().startswith(b"\x89PNG")


def test_a_model_displays_itself_in_a_notebook(browser, news):
    assert kcm.KeywordClusterMap()._repr_html_() is None
    page, problems = browser.new_page(offline=True), []
    page.on("pageerror", lambda error: problems.append(error))
    page.set_content(news._repr_html_())
    frame = page.frame_locator("iframe")
    frame.locator("#directory .row").first.click()
    assert frame.locator("#details li").count()
    assert not problems


def test_nothing_leaks(news, visit):
    assert "hunter2" not in news.to_html()
    private = copy(news).set_params(index=False)
    assert not {"documents", "counts", "fields"} & set(data_of(private))
    page = visit(private, address=f"#topic={news.late}")
    assert "holds no documents" in page.inner_text("#details")


@pytest.mark.parametrize(
    ("url", "public"),
    [
        ("https://u:p@ss@a.org:81/x?p=1#top", "https://a.org:81/x?p=1#top"),
        ("https://a.org/?token=x", "https://a.org/"),
        (
            "https://a.org/?apiKey=x&id=7&X-Amz-Signature=y&author=li",
            "https://a.org/?id=7&author=li",
        ),
        ("https://a.org/x;jsessionid=1A?code=600519&sid=9f3a", "https://a.org/x?code=600519"),
        ("https://a.org/#access_token=x&state=2", "https://a.org/#state=2"),
        ("https://a.org/#/page?auth=x", "https://a.org/#/page"),
        ("https://a.org/?next=%2Fb%3Fpassword%3Dx&t=eyJhb.eyJz.c&to=ann%40a.org", "https://a.org/"),
        (
            "https://a.org/@ann/s?__biz=Mz==&keyword=x&sn=0af3",
            "https://a.org/@ann/s?__biz=Mz==&keyword=x&sn=0af3",
        ),
        ("https://a.org/?rlkey=x&passcode=1&token=a;b&mail=j%2B@a.org&dl=0", "https://a.org/?dl=0"),
        ("https://u:pa/ss@a.org/", None),
    ],
)
def test_a_link_keeps_what_names_its_page_and_no_secret(url, public):
    assert web_url(url) == public
    assert public_text(f"see {url} now") == f"see {public or ''} now"
    assert public_text(f"详见{url}") == f"详见{public or ''}"
    assert public_text(f"ftp://a.org/,{url}") == f"ftp://a.org/,{public or ''}"


def test_under_a_half_life_the_page_counts_documents_and_not_weights(visit, docs):
    dated = [replace(d, date=DAYS[number % 8]) for number, d in enumerate(docs)]
    page = visit(kcm.KeywordClusterMap(half_life=4).fit(dated))
    assert page.inner_text("#totals").startswith(f"{len(docs)} documents")


def test_the_page_keeps_to_its_budgets(news, monkeypatch):
    monkeypatch.setattr("kcm.report.page_sample.MAX_BYTES", 8000)
    monkeypatch.setattr("kcm.report.page_counts.MAX_FIELD_COUNTS", 1)
    monkeypatch.setattr("kcm.report.page_counts.MAX_PERIODS", 5)
    data = data_of(news)
    assert len({document[4] for document in data["documents"]}) == np.count_nonzero(news.hits_)
    assert len(data["documents"]) < 120
    assert (data["unit"], data["fields"][0]["values"][1:]) == ("week", ["(other)"])
    assert (
        sum(data["counts"][1::2])
        == sum(data["fields"][0]["counts"][1::2])
        == len(list(news.documents()))
    )


@pytest.mark.parametrize(
    ("text", "language"),
    [("moon rocket", "en"), ("经济 发展", "zh-Hans"), ("經濟 發展", "zh-Hant")],
)
def test_the_page_declares_its_language(text, language):
    assert f'<html lang="{language}">' in kcm.KeywordClusterMap().fit([text]).to_html()


@pytest.mark.filterwarnings("error")  # matplotlib warns of each glyph that its font lacks
def test_plot_finds_a_font_for_chinese(model, tmp_path):
    import matplotlib

    from kcm.report.figures import font_for

    matplotlib.use("agg")
    need(font_for("旅游"), "no CJK font is installed")
    ax = model.plot()
    ax.figure.savefig(tmp_path / "map.png")
    assert {text.get_text().split("\n")[0] for text in ax.texts} == {
        t.keywords[0][0] for t in model.topics_
    }
