import shutil
from dataclasses import replace

import pytest
from conftest import need

import kcm

HOSTILE = "</script><script>window.hacked = 1</script><img src=x onerror='window.hacked = 1'>"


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
def titled(docs):
    hostile = [replace(d, title=HOSTILE, url="javascript:window.hacked=1") for d in docs]
    return kcm.KeywordClusterMap((8, 8), n_topics=5).fit(hostile)


@pytest.fixture
def page(browser, titled, tmp_path):
    (tmp_path / "map.html").write_text(titled.to_html(HOSTILE), "utf-8")
    page, problems, requests = browser.new_page(offline=True), [], []
    page.on("pageerror", lambda error: problems.append(error))
    page.on("console", lambda message: problems.append(message.text))
    page.on("request", lambda request: requests.append(request.url))
    page.goto((tmp_path / "map.html").as_uri())
    page.wait_for_selector("canvas[data-level=topics]")
    yield page
    assert page.evaluate("window.hacked") is None
    assert (problems, len(requests)) == ([], 1)
    page.close()


def picture(page):
    return page.evaluate(
        "new Promise(done => requestAnimationFrame(() => done(canvas.toDataURL())))"
    )


def test_a_click_shows_a_neurons_keywords_and_documents_as_text(page, titled):
    neuron = int(titled.hits_.argmax())
    x, y = page.evaluate(
        f"[view.x + {neuron % 8 + 0.5} * view.scale, view.y + {neuron // 8 + 0.5} * view.scale]"
    )
    page.click("canvas", position={"x": x, "y": y})
    assert page.locator("#details .chip").all_inner_texts() == [
        word for word, _ in titled.keywords(neuron)
    ]
    assert page.locator("#details li").first.inner_text() == page.inner_text("h1") == HOSTILE
    assert page.locator("#details a").count() == 0


def test_search_lights_a_keywords_neurons_in_either_script(page, titled):
    plain = picture(page)
    page.fill("#search", "旅遊")
    assert sorted(page.evaluate("[...shown.lit.keys()]")) == sorted(titled.neurons("旅游")) != []
    assert picture(page) != plain
    page.fill("#search", "")
    assert picture(page) == plain


def test_layers_zoom_and_the_directory(page):
    pictures = set()
    for layer in ("distances", "density", "topics"):
        page.click(f"[data-layer={layer}]")
        pictures.add(picture(page))
    assert len(pictures) == 3
    page.click("#zoom-in")
    page.wait_for_selector("canvas[data-level=keywords]")
    assert page.locator("#directory > .row").count() == 5
    page.locator("#directory > .row").first.click()
    assert page.locator(".row[aria-expanded=true]").count() == 1


def test_a_model_displays_itself_in_a_notebook(browser, titled):
    assert kcm.KeywordClusterMap()._repr_html_() is None
    page = browser.new_page(offline=True)
    page.set_content(titled._repr_html_())
    page.frame_locator("iframe").locator("canvas[data-level=topics]").wait_for()


@pytest.mark.filterwarnings("error")  # matplotlib warns of each glyph that its font lacks
def test_plot_finds_a_font_for_chinese(model, tmp_path):
    import matplotlib

    from kcm.report.plots import font_for

    matplotlib.use("agg")
    need(font_for("旅游"), "no CJK font is installed")
    ax = model.plot()
    ax.figure.savefig(tmp_path / "map.png")
    assert {text.get_text().split("\n")[0] for text in ax.texts} == {
        t.keywords[0][0] for t in model.topics_
    }
