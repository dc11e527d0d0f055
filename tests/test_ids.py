"""Unrelated documents never overwrite each other, and versions of one always do."""

import json
import random

import corpora
import pandas as pd
import pytest
import xlsxwriter
from corpora import documents, saved

import kcm
from kcm import Document
from kcm.errors import InputError


def texts(count, seed, length=22):
    rng = random.Random(seed)
    return [
        f"{corpora.text_on(rng.choice(corpora.USUAL), rng, length)} own{seed}x{n}"
        for n in range(count)
    ]


def records(ids, seed, length=22, **fields):
    made = zip(ids, texts(len(ids), seed, length), strict=True)
    return [{"id": id, "text": text} | fields for id, text in made]


def edited(rows):
    return [row | {"text": f"{row['text']} corrected"} for row in rows]


def size(model):
    return model.summary_["map"]["indexed"]


def found(model, word):
    return [id for id, _ in model.search(word, None, exact=True)]


def workbook(path, sheets, hidden=()):
    with xlsxwriter.Workbook(path) as book:
        for name, rows in sheets.items():
            sheet = book.add_worksheet(name)
            for number, row in enumerate([rows[0].keys(), *(row.values() for row in rows)]):
                sheet.write_row(number, 0, row)
            if name in hidden:
                sheet.hide()
    return kcm.read(path)


def feed(path, title, rows):
    tags = {"id": "guid", "url": "link", "text": "description"}
    items = "".join(
        "<item>" + "".join(f"<{tags[k]}>{v}</{tags[k]}>" for k, v in row.items()) + "</item>"
        for row in rows
    )
    path.write_text(
        f'<rss version="2.0"><channel><title>{title}</title>{items}</channel></rss>', "utf-8"
    )
    return kcm.read(path)


@pytest.mark.parametrize("length", [3, 22])
def test_an_id_is_local_to_its_sheet(tmp_path, length):
    sheets = {name: records(range(1, 31), n, length) for n, name in enumerate("ABC")}
    model = kcm.KeywordClusterMap().fit(workbook(tmp_path / "a.xlsx", sheets))
    assert size(model) == 90
    rewritten = [sheets["B"][4] | {"text": "zeppelin"}]
    model.partial_fit(workbook(tmp_path / "b.xlsx", {"B": rewritten}))
    assert (size(model), found(model, "own1x4")) == (90, [])
    assert found(model, "own0x4") == ["5"]
    renamed = {"first": edited(sheets["A"]), "third": sheets["C"]}
    model.partial_fit(workbook(tmp_path / "c.xlsx", renamed))
    assert (size(model), len(found(model, "corrected"))) == (90, 30)
    assert size(model.partial_fit(workbook(tmp_path / "d.xlsx", {"D": records([1], 9)}))) == 91
    assert size(model.partial_fit([Document("7", "marzipan")])) == 91


def test_a_workbook_revises_what_another_file_brought(tmp_path):
    rows = records(range(1, 31), 0)
    model = kcm.KeywordClusterMap().fit(rows)
    assert size(model.partial_fit(workbook(tmp_path / "a.xlsx", {"S": edited(rows[:9])}))) == 30
    assert size(model.partial_fit(workbook(tmp_path / "a.xlsx", {"S": records([20], 1)}))) == 30


def test_a_hidden_sheet_is_skipped_and_counted(tmp_path):
    sheets = {"shown": records(range(20), 0), "private": [{"id": 99, "text": "zeppelin"}]}
    model = kcm.KeywordClusterMap().fit(workbook(tmp_path / "a.xlsx", sheets, ["private"]))
    assert (size(model), model.summary_["counts"]["skipped_files"]) == (20, 1)
    assert found(model, "zeppelin") == []


@pytest.mark.parametrize("titles", ["AB", "AA"])
@pytest.mark.parametrize("count", [3, 20])
def test_an_id_is_local_to_its_feed(tmp_path, titles, count):
    feeds = []
    for n, title in enumerate(titles):
        rows = records(range(500, 500 + count), n)
        rows = [row | {"url": f"https://{n}.example/{row['id']}"} for row in rows]
        feeds.append(feed(tmp_path / f"{n}.rss", title, rows))
    together = kcm.KeywordClusterMap().fit(kcm.read(tmp_path))
    in_turn = kcm.KeywordClusterMap().fit(feeds[0]).partial_fit(feeds[1])
    for model in (together, in_turn):
        assert size(model) == size(model.partial_fit(kcm.read(tmp_path))) == 2 * count


def test_an_item_in_two_feeds_is_one_document(tmp_path):
    rows = records([f"https://a.example/{n}" for n in range(12)], 0)
    feed(tmp_path / "all.rss", "All", rows)
    feed(tmp_path / "some.rss", "Some", rows[:4])
    assert size(kcm.KeywordClusterMap().fit(kcm.read(tmp_path))) == 12


@pytest.mark.parametrize("count", [2, 3])
@pytest.mark.parametrize("same", ["id", "url"])
def test_items_of_a_feed_that_share_a_guid_or_a_link_are_all_kept(tmp_path, count, same):
    rows = [{same: "https://a.example/news", "text": text} for text in texts(count + 1, 0)]
    model = kcm.KeywordClusterMap().fit(feed(tmp_path / "a.rss", "A", rows[:-1]))
    assert size(model) == count
    assert size(model.partial_fit(feed(tmp_path / "a.rss", "A", rows[1:]))) == count + 1


@pytest.mark.parametrize("each", [2, 3])
@pytest.mark.parametrize("title", [None, "Acme deluxe folding garden chair model{} teak green"])
def test_reviews_of_one_product_are_all_kept(each, title):
    def reviews(made):
        return [
            {"url": f"https://shop.example/{n % 20}", "title": title and title.format(n % 20)}
            | {"text": text}
            for n, text in enumerate(made)
        ]

    first = reviews(texts(20 * each, 0, 3))
    model = kcm.KeywordClusterMap().fit(first)
    assert size(model) == size(model.partial_fit(first)) == 20 * each
    for night in (["很好"], ["很好", "很好"]):
        model.partial_fit(reviews(night))
    assert size(model) == 20 * each + 2


@pytest.mark.parametrize("length", [3, 22])
@pytest.mark.parametrize("date", [None, "2026-01-01"])
def test_row_numbers_that_restart_each_night(length, date):
    sizes = (30, 40, 5, 41, 1)
    nights = [records(range(1, n + 1), seed, length, date=date) for seed, n in enumerate(sizes)]
    model = kcm.KeywordClusterMap().fit(nights[0])
    for night in nights[1:]:
        before, rows = list(model.annotate(night)), []
        model.partial_fit(night, annotations=rows.extend)
        assert [row["id"] for row in before] == [row["id"] for row in rows]
    assert size(model) == sum(sizes)
    for night in nights:
        assert model.partial_fit(night).summary_["counts"]["repeats"] == len(night)


def test_one_files_good_ids_do_not_vouch_for_anothers(tmp_path):
    good = records([f"a{n}" for n in range(90)], 0)
    model = kcm.KeywordClusterMap()
    for night in range(2):
        pd.DataFrame(edited(good) if night else good).to_csv(tmp_path / "a.csv", index=False)
        pd.DataFrame(records(range(10), night + 1)).to_csv(tmp_path / "b.csv", index=False)
        model.partial_fit(kcm.read(tmp_path))
    assert (size(model), len(found(model, "corrected"))) == (110, 90)


def test_a_template_does_not_make_texts_related():
    template = " ".join(f"clause{n}x" for n in range(60))
    model = kcm.KeywordClusterMap()
    for night in range(2):
        rows = records(range(20), night, 3)
        model.partial_fit([row | {"text": f"{template} {row['text']}"} for row in rows])
    assert size(model) == 40


def test_what_may_be_rewritten_or_other_documents_is_refused(cli, tmp_path):
    ids = [f"post-{n}" for n in range(20)]
    model = kcm.KeywordClusterMap().fit(records(ids, 0))
    before = saved(model)
    with pytest.raises(InputError, match=r"10 of these ids.*--repeated-ids replace.*keep"):
        model.partial_fit(records(ids[:10], 1))
    assert saved(model) == before
    model.save("a.kcm")
    pd.DataFrame(records(ids[:10], 1)).to_csv("new.csv", index=False)
    for choice, wanted in (("replace", 20), ("keep", 30)):
        out = cli("update", "a.kcm", "new.csv", "--repeated-ids", choice, "-o", choice, "--json")
        assert json.loads(out.out)["map"]["indexed"] == wanted


@pytest.mark.parametrize("length", [2, 22])
@pytest.mark.parametrize("in_one_batch", [True, False])
@pytest.mark.parametrize(
    "change",
    [
        lambda text, n: f"Update: {text}",
        lambda text, n: f"{text} {texts(1, n, 150)[0]}",
        lambda text, n: "[deleted]",
        lambda text, n: ["[deleted]", "Removed by a moderator"][n % 2],
        lambda text, n: "",
        lambda text, n: texts(1, n)[0] if n < 2 else text,
    ],
    ids=["edited", "extended", "redacted", "two placeholders", "blanked", "two rewritten"],
)
def test_versions_replace(length, in_one_batch, change):
    first = records(range(1, 31), 99, length)
    later = [row | {"text": change(row["text"], n)} for n, row in enumerate(first[:20])]
    model = kcm.KeywordClusterMap()
    for batch in [first + later] if in_one_batch else [first, later]:
        model.partial_fit(batch)
    assert [row["id"] for row in model.documents() if "~" in row["id"]] == []
    assert size(model) == 30


def test_a_placeholder_id_does_not_spoil_the_real_ones():
    real = records([f"a{n}" for n in range(20)], 0)
    model = kcm.KeywordClusterMap().fit(real + records(["N/A"] * 5, 1))
    assert size(model.partial_fit(records(["a3", "N/A"], 2))) == 26


def test_an_ambiguous_id_is_forgotten_with_its_documents():
    url = "https://a.example/quillfeather"
    model = kcm.KeywordClusterMap().fit(
        documents() + [Document(None, t, url=url) for t in texts(3, 0)]
    )
    assert len(model.state_.documents.ambiguous_ids) == 1
    model.remove(row["id"] for row in model.documents() if row["url"])
    assert len(model.state_.documents.ambiguous_ids) == 0


@pytest.fixture
def keyed(cli):
    """A map whose id and date were named by options."""
    rows = [
        {"key": r["id"], "when": "2026-01-05", "text": r["text"]} for r in records(range(30), 0)
    ]
    pd.DataFrame(rows).to_csv("a.csv", index=False)
    cli("build", "a.csv", "-o", "a.kcm", "--id-field", "key", "--date-field", "when")
    frame = pd.DataFrame(edited(rows[:20]))
    frame.to_csv("b.csv", index=False)
    return frame


def test_a_map_remembers_its_fields(cli, keyed):
    for batch in (keyed, kcm.read("b.csv"), keyed.rename(columns={"key": "id", "when": "date"})):
        model = kcm.load("a.kcm").refit()
        assert [row["id"] for row in model.annotate(batch)] == list(map(str, range(20)))
        assert model.partial_fit(batch).summary_["counts"]["revisions"] == 20
        assert {row["date"] for row in model.documents()} == {"2026-01-05"}
    cli("build", "a.csv", "-o", "b.kcm", "--from", "a.kcm")
    assert json.loads(cli("update", "b.kcm", "b.csv", "--json").out)["counts"]["revisions"] == 20


@pytest.mark.parametrize(("column", "option"), [("key", "--id-field"), ("when", "--date-field")])
def test_a_file_that_lacks_a_remembered_field_is_refused(cli, keyed, tmp_path, column, option):
    (tmp_path / "in").mkdir()
    keyed.to_csv("in/good.csv", index=False)
    keyed.drop(columns=column)[:1].to_csv("in/lacking.csv", index=False)
    error = cli("update", "a.kcm", "in", code=1).err
    assert all(part in error for part in ("lacking.csv", repr(column), option))
    cli("annotate", "a.kcm", "in")
    cli("update", "a.kcm", "in/lacking.csv", option, "")


def test_a_few_placeholder_ids_do_not_keep_the_others_from_being_redacted():
    rows, junk = records([f"a{n}" for n in range(60)], 1), records(["N/A", "TBD", "-"] * 4, 2)
    model = kcm.KeywordClusterMap().fit(rows + junk)
    model.partial_fit([rows[0] | {"text": "[deleted]"}, rows[1] | {"text": "[deleted]"}, *junk])
    assert (size(model), found(model, "own1x0")) == (72, [])


def test_several_kinds_of_notice_all_redact():
    rows = records(range(1, 61), 1)
    notices = ["[deleted]", "[removed]", "Withheld by law", "Account suspended", "Spam"]
    model = kcm.KeywordClusterMap().fit(rows)
    model.partial_fit([row | {"text": notices[n % 5]} for n, row in enumerate(rows[:20])])
    assert (size(model), found(model, "own1x3")) == (60, [])


def test_a_redaction_reaches_a_sheet_that_was_renamed(tmp_path):
    rows = records([f"a{n}" for n in range(40)], 1)
    model = kcm.KeywordClusterMap().fit(workbook(tmp_path / "a.xlsx", {"Monday": rows}))
    redacted = [row | {"text": "[deleted]"} for row in rows[:5]]
    model.partial_fit(workbook(tmp_path / "b.xlsx", {"Tuesday": redacted}))
    assert (size(model), found(model, "own1x3")) == (40, [])


@pytest.mark.parametrize("linked", [True, False])
def test_row_numbers_that_shift_make_no_copies(linked):
    made = texts(80, 1)

    def export(start):
        return [
            {"id": number, "text": made[n], "url": f"https://a.example/{n}" if linked else None}
            for number, n in enumerate(range(start, 80), 1)
        ]

    model = kcm.KeywordClusterMap().fit(export(20))
    assert [size(model.partial_fit(export(start))) for start in (10, 0, 0)] == [70, 80, 80]


def test_one_unrelated_text_at_another_url_is_another_document():
    model = kcm.KeywordClusterMap().fit(records(range(40), 1))
    for night in range(2, 6):
        model.partial_fit(records(["N/A"], night, url=f"https://a.example/{night}"))
    assert size(model) == 44


def test_replace_makes_an_id_identify_a_document_again():
    model = kcm.KeywordClusterMap().fit(records([f"a{n}" for n in range(40)], 1))
    assert size(model.partial_fit(records(["a1"] * 3, 2))) == 43
    rewritten = records(["a1"], 3)
    assert size(model.partial_fit(rewritten, repeated_ids="replace")) == 43
    assert size(model.partial_fit(edited(rewritten))) == 43


def test_no_other_field_stands_in_for_a_remembered_text_field(tmp_path):
    rows = [
        {"id": row["id"], "msg": row["text"], "status": "open"} for row in records(range(40), 1)
    ]
    (tmp_path / "a.json").write_text(json.dumps(rows))
    model = kcm.KeywordClusterMap().fit(kcm.read(tmp_path / "a.json", text_field="msg"))
    with pytest.raises(InputError, match="built with the text field 'msg'"):
        model.partial_fit([{"id": 1, "status": "closed"}])
