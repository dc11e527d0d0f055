import json
import re
from urllib.parse import unquote

import corpora
import pytest
from conftest import posix_only
from resiliparse.parse.html import HTMLTree

import kcm
from kcm.report.metadata import enriched

DATA = {"name": "</script><b>旅游 𠀀"}
WORDS = ["旅游", 'a "quoted" <word>', "𠀀"]


def metadata(markup):
    tree = HTMLTree.parse(markup)
    metas = tree.head.query_selector_all('meta[name="keywords" i]')[:]
    return [meta["content"] for meta in metas], json.loads(
        tree.head.query_selector("script[data-kcm]").text
    )


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "gb2312", "big5", "utf-16"])
@pytest.mark.parametrize(
    "head",
    [
        '<!DOCTYPE html><html><head><meta charset="{}"><title>a > b</title></head><body>',
        '<HTML><HEAD><META charset={}><!-- </head> --><script>"</head>"</script>\r\n</HEAD><BODY>',
        '<meta charset="{}"><title>no head</title>',
        '<meta charset="iso-8859-1">',
        "",
    ],
)
def test_the_rest_of_the_page_keeps_every_byte(head, encoding):
    body = "<p>今天的天空很美，我和朋友一起去山上看日出，心情非常愉快。</p>" * 4
    markup = head.format(encoding.removesuffix("-sig")) + body
    once = enriched(markup.encode(encoding), WORDS, DATA, None)
    assert enriched(once, WORDS, DATA, None) == once
    assert metadata(once.decode(encoding)) == ([", ".join(WORDS)], DATA)
    assert re.sub("<meta data-kcm.*?</script>", "", once.decode(encoding)) == markup


@pytest.mark.parametrize(
    "tag", ['<meta name="keywords" content="旅游,own">', "<META content='旅游,own' NAME=Keywords>"]
)
def test_the_authors_keywords_stay_first(tag):
    page = f'<head><meta charset="utf-8">{tag}</head><p>text'.encode()
    once = enriched(page, ["旅游", "it's"], DATA, None)
    assert metadata(once.decode())[0] == ["旅游,own, it's"]
    assert enriched(once, ["旅游", "it's"], DATA, None) == once
    assert metadata(enriched(once, ["other"], DATA, None).decode())[0] == ["旅游,own, other"]


@pytest.fixture
def site(tmp_path):
    for n, document in enumerate(corpora.documents(8)):
        path = tmp_path / "site" / corpora.subject_of(document) / f"page {n}.html"
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(f"<meta charset=utf-8><title>Page</title><p>{document.text}", "utf-8")
    (tmp_path / "site/logo.png").write_bytes(b"\x89PNG\r\n\x1a\n" + bytes(50))
    others = [
        kcm.Document(identifier, d.text, url=url)
        for d, (identifier, url) in zip(
            corpora.documents(3, ["space"], seed=1),
            [
                ("/home/a.html", "file:///a.html"),
                ("b", "javascript:alert(1)"),
                ("c", "https://example.org/c"),
            ],
            strict=True,
        )
    ]
    kcm.KeywordClusterMap().fit([*kcm.read(tmp_path / "site"), *others]).save(tmp_path / "site.kcm")
    return tmp_path / "site"


def contents(folder):
    return {path.relative_to(folder): path.read_bytes() for path in folder.rglob("*.html")}


def test_enrich_mirrors_a_site_and_links_only_to_urls_and_copies(cli, site, tmp_path):
    before = contents(site)
    assert "wrote 40 pages" in cli("enrich", "site.kcm", site, "-o", "out").err
    copies, links = contents(tmp_path / "out"), set()
    assert contents(site) == before
    assert copies.keys() == before.keys()
    for path, content in copies.items():
        keywords, data = metadata(content.decode())
        assert keywords == [", ".join(data["keywords"])]
        assert data["about"]["name"].split(" · ")[0] in corpora.words_of(path.parts[0])
        for link in data["relatedLink"]:
            target = (tmp_path / "out" / path).parent / link.replace("%20", " ")
            assert link == "https://example.org/c" or (
                target.is_file() and target.name != path.name
            )
        links.update(data["relatedLink"])
    assert "https://example.org/c" in links
    cli("enrich", "site.kcm", "out", "-o", "again")
    assert contents(tmp_path / "again") == copies


def test_enrich_never_overwrites_its_input(cli, site):
    assert "overwrite" in cli("enrich", "site.kcm", site, "-o", site, code=1).err
    for _ in range(2):
        cli("enrich", "site.kcm", site, "-o", site / "copies")
    assert len(contents(site)) == 80


@posix_only
def test_enrich_follows_no_link_out_of_its_folder(cli, site, tmp_path):
    for name in ("out", "elsewhere"):
        (tmp_path / name).mkdir()
    (tmp_path / "out/space").symlink_to(tmp_path / "elsewhere")
    assert "outside" in cli("enrich", "site.kcm", site, "-o", "out", code=1).err
    assert not list((tmp_path / "elsewhere").iterdir())


def test_an_original_inside_the_output_folder_is_safe(cli, site):
    (site / "en").mkdir()
    for name in ("index.html", "en/index.html"):
        (site / name).write_text(f"<p>{name}")
    assert "over an input" in cli("enrich", "site.kcm", site, "-o", site / "en", code=1).err
    assert (site / "en/index.html").read_text() == "<p>en/index.html"


def test_a_part_of_a_site_keeps_its_paths(site, tmp_path):
    model = kcm.KeywordClusterMap().fit(kcm.read(site))
    model.save(tmp_path / "site.kcm")
    model = kcm.load(tmp_path / "site.kcm")
    new, old = site / "travel/new.html", next((site / "travel").iterdir())
    for path, document in zip((new, old), corpora.documents(2, ["travel"], seed=9), strict=True):
        path.write_text(f"<meta charset=utf-8><title>Changed</title><p>{document.text}", "utf-8")
    model.partial_fit(kcm.read(new, old))
    assert model.summary_["counts"]["revisions"] == 1
    assert model.summary_["map"]["indexed"] == 41
    cards = model.lookup(["travel/new.html", f"travel/{old.name}"])
    assert [card["title"] for card in cards] == ["Changed"] * 2

    model.enrich(kcm.read(new.parent), tmp_path / "out")
    links = metadata((tmp_path / "out/new.html").read_text("utf-8"))[1]["relatedLink"]
    assert len(links) == 5
    assert all((tmp_path / "out" / unquote(link)).is_file() for link in links)


def test_a_copy_inside_the_site_gets_the_same_links(site, tmp_path):
    model = kcm.KeywordClusterMap().fit(kcm.read(site))
    model.enrich(kcm.read(site), site / "copy")
    model.enrich(kcm.read(site / "copy"), tmp_path / "again")
    page = next((site / "copy/travel").iterdir())
    assert b"relatedLink" in page.read_bytes()
    assert (tmp_path / "again/travel" / page.name).read_bytes() == page.read_bytes()


def test_the_charset_stays_put_when_something_precedes_the_head():
    page = b"Notice: a warning<br><html><head><meta charset='utf-8'></head><body>moon"
    result = enriched(page, ["moon"] * 300, {}, None)
    assert result.startswith(page.partition(b"</head>")[0])
    assert enriched(result, ["moon"] * 300, {}, None) == result
