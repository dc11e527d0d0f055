"""Check an installed kcm: its files, and a map built, shown and viewed."""

import random
import subprocess
import sys
import tempfile
from pathlib import Path

import kcm

SUBJECTS = [
    "旅游 酒店 景区 游客 导游 门票 机票 海滩",
    "orbit rocket launch moon planet comet probe crater",
]
FILES = [
    "py.typed",
    "_core.pyi",
    "text/data/stop_words_zh.txt",
    "text/data/stop_words_en.txt",
    "report/assets/controls.js",
]

package = Path(kcm.__file__).parent
assert "site-packages" in package.parts, f"{package} is not an installed copy"
assert all((package / name).is_file() for name in FILES), "a data file is missing"
for library in [*package.rglob("*.so"), *package.rglob("*.pyd")]:
    content = library.read_bytes().lower()
    assert not any(name in content for name in (b"libgomp", b"libomp", b"vcomp")), library

with tempfile.TemporaryDirectory() as folder:

    def run(*arguments):
        command = [sys.executable, "-m", "kcm", *arguments]
        return subprocess.check_output(command, cwd=folder, encoding="utf-8")

    rng = random.Random(0)
    lines = [", ".join(rng.sample(SUBJECTS[n % 2].split(), 5)) for n in range(100)]
    Path(folder, "a.txt").write_text("\n".join(lines), "utf-8")
    run("build", "a.txt", "--format", "lines", "--topics", "2", "-o", "a.kcm")
    assert {"旅游", "orbit"} <= set(run("show", "a.kcm").replace(",", " ").split())
    run("view", "a.kcm", "-o", "a.html")
    assert "旅游" in Path(folder, "a.html").read_text("utf-8")
print(f"kcm {kcm.__version__} works on Python {sys.version.split()[0]}")
