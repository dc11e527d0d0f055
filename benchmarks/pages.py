"""The text, date and title of pages with known answers, beside trafilatura."""

import json
import re
import tarfile
from collections import Counter

import numpy as np

import kcm
from benchmarks.common import heading, row, timed
from kcm.corpus.dates import day_of, iso


def squeezed(text):
    return " ".join((text or "").split())


def scores(found, answers):
    """F over all the strings, pages that have none of theirs, and the shares of dates and
    titles."""
    counts, dates, titles = Counter(), [], []
    for name, answer in answers.items():
        text, date, title = found.get(name, ("", None, None))
        held, junk = (
            [squeezed(s) in squeezed(text) for s in answer[kind]] for kind in ("with", "without")
        )
        counts.update(
            right=sum(held),
            wrong=len(held) - sum(held) + sum(junk),
            lost=bool(held) and not any(held),
        )
        dates += [date == answer["date"]] if answer.get("date") else []
        titles += [squeezed(title) == squeezed(answer["title"])] if answer.get("title") else []
    return (
        2 * counts["right"] / (2 * counts["right"] + counts["wrong"]),
        counts["lost"],
        np.mean(dates),
        np.mean(titles),
    )


def with_kcm(folder):
    return {d.id: (d.text, d.date and iso(day_of(d.date)), d.title) for d in kcm.read(folder)}


def with_trafilatura(folder):
    import trafilatura

    found = {
        p.name: trafilatura.bare_extraction(
            p.read_bytes(), with_metadata=True, include_comments=False
        )
        for p in folder.iterdir()
    }
    return {name: (d.text, d.date, d.title) for name, d in found.items() if d}


def articles(folder):
    truth = json.loads((folder / "ground-truth.json").read_text())
    shares = []
    for document in kcm.read(folder / "pages"):
        texts = document.text, truth[document.id.removesuffix(".html")]["articleBody"]
        mine, theirs = (Counter(re.findall(r"\w+", text)) for text in texts)
        shares.append([(mine & theirs).total() / max(words.total(), 1) for words in (mine, theirs)])
    return np.mean(shares, axis=0)


def run(data, scratch):
    for name in ("mixed_pages", "web_pages"):
        with tarfile.open(data / f"{name}.tar.xz") as archive:
            archive.extractall(scratch, filter="data")
    answers = json.loads((scratch / "answers.json").read_text("utf-8"))
    heading("Mixed pages, on one core", "Reader", "F", "Lost", "Dates", "Titles", "Pages a second")
    for name, reader in (("kcm", with_kcm), ("trafilatura", with_trafilatura)):
        seconds, found = timed(reader, scratch / "pages", at_least=3)
        row(name, *scores(found, answers), round(len(answers) / seconds))
    heading("English articles", "Word precision", "Word recall")
    row(*articles(scratch / "en_with_truth"))
