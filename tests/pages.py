"""Run the `python` and `sh` blocks of a page, in order, among the files that they name."""

import os
import re
import shlex
import shutil
from contextlib import redirect_stdout
from pathlib import Path

import corpora
import numpy as np

from kcm.cli import run

ROOT = Path(__file__).parent.parent


def lay_out(folder):
    corpora.write_jsonl(folder / "news.jsonl", corpora.documents())
    corpora.write_jsonl(folder / "today.jsonl", corpora.documents(12, ("sport", "travel"), seed=1))
    (folder / "site").mkdir()
    for document in corpora.documents(4, seed=2):
        (folder / "site" / f"{document.id}.html").write_text(f"<p>{document.text}", "utf-8")
    points = np.random.default_rng(0).normal(size=(150, 2)).round(3)
    rows = (f"{x},{y},{'top' if y > 0 else 'left' if x < 0 else 'right'}" for x, y in points)
    (folder / "plates.csv").write_text("\n".join(["x,y,label", *rows]))
    shutil.copy(ROOT / "tests/format1/map.kcm", folder)


def blocks_of(page):
    return re.findall(r"^```(python|sh)\n(.*?)^```", page.read_text("utf-8"), re.M | re.S)


def run_page(page, **names):
    lay_out(Path(os.getcwd()))
    for language, code in blocks_of(page):
        if language == "python":
            exec(compile(code, str(page), "exec"), names)
            continue
        for line in code.splitlines():
            command, _, target = line.partition(" > ")
            program, *arguments = shlex.split(command, comments=True)
            assert program == "kcm"
            with (
                open(target or os.devnull, "w", encoding="utf-8") as stream,
                redirect_stdout(stream),
            ):
                assert run(arguments) == 0, line
