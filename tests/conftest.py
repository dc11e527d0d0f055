import os
import subprocess
import sys
from importlib import import_module
from pathlib import Path
from types import SimpleNamespace

import corpora
import pytest

import kcm
from kcm.cli import run


def need(found, reason):
    """Skip where a program is absent. CI has them all, so there it fails instead."""
    if not found:
        (pytest.fail if os.environ.get("KCM_TEST_EVERYTHING") else pytest.skip)(reason)
    return found


def python(*arguments, env=None, **options):
    command = [sys.executable, *map(str, arguments)]
    environment = os.environ | {"PYTHONUTF8": "1"} | (env or {})
    return subprocess.run(
        command, env=environment, capture_output=True, encoding="utf-8", check=False, **options
    )


posix_only = pytest.mark.skipif(os.name != "posix", reason="needs POSIX signals, locks or links")


@pytest.fixture(scope="session", autouse=True)
def connections(tmp_path_factory):
    """The file that lists the connections which were refused."""
    (log := tmp_path_factory.mktemp("offline") / "connections").touch()
    folder = Path(__file__).with_name("offline")
    os.environ["KCM_TEST_CONNECTIONS"] = str(log)
    import_module("offline.sitecustomize")
    paths = [str(folder), *filter(None, [os.environ.get("PYTHONPATH")])]
    os.environ["PYTHONPATH"] = os.pathsep.join(paths)
    return log


@pytest.fixture(autouse=True)
def offline(connections):
    yield
    attempts = connections.read_text("utf-8")
    connections.write_text("")
    assert not attempts


@pytest.fixture(scope="session")
def docs():
    return corpora.documents()


@pytest.fixture(scope="session")
def model(docs):
    """Shared, so tests must not update it."""
    return kcm.KeywordClusterMap(shape=(8, 8), n_topics=5).fit(docs)


@pytest.fixture
def map_file(model, tmp_path):
    with (tmp_path / "map.kcm").open("wb") as stream:
        model.save(stream)
    return tmp_path / "map.kcm"


@pytest.fixture
def cli(capsys, tmp_path, monkeypatch):
    """Run a command in `tmp_path`, and check its exit code."""
    monkeypatch.chdir(tmp_path)

    def command(*arguments, code=0):
        try:
            actual = run(list(map(str, arguments)))
        except SystemExit as stop:
            actual = stop.code
        out, err = capsys.readouterr()
        assert actual == code, err
        return SimpleNamespace(out=out, err=err)

    return command


def pytest_addoption(parser):
    parser.addoption(
        "--fuzz-rounds",
        type=int,
        default=60,
        help="forged files of each kind, and random chunks of text",
    )
    parser.addoption("--kills", type=int, default=8, help="updates to kill at random moments")


@pytest.fixture
def fuzz_rounds(request):
    return request.config.getoption("--fuzz-rounds")


@pytest.fixture
def read(tmp_path):
    def saved(name, content, **options):
        (tmp_path / name).write_bytes(content.encode() if isinstance(content, str) else content)
        return list(kcm.read(tmp_path / name, **options))

    return saved
