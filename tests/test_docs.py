import re

import pytest
from conftest import python
from pages import ROOT, blocks_of, run_page

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


@pytest.mark.parametrize(
    "page", [p for p in PAGES if blocks_of(p) and p.stem != "spark"], ids=lambda page: page.stem
)
def test_the_examples_run(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("MPLBACKEND", "agg")
    run_page(page)


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.stem)
def test_links_lead_somewhere_and_nobody_installs_a_strangers_kcm(page):
    text = page.read_text("utf-8")
    assert not re.search(r"pip install ['\"]?kcm", text)
    for target, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", text):
        linked = page.parent / target if target else page
        assert linked.exists(), target
        if anchor:
            headings = re.findall(r"^#+ (.*)", linked.read_text("utf-8"), re.M)
            assert anchor in [heading.lower().replace(" ", "-") for heading in headings]


def test_the_weld_example_runs_and_says_that_it_is_synthetic(tmp_path):
    result = python(ROOT / "examples/weld_defects.py", tmp_path / "sweep.png")
    assert result.stdout.startswith("All data here is synthetic."), result.stderr
    assert "Four classes" in result.stdout
    assert (tmp_path / "sweep.png").exists()
