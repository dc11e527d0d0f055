"""What a nightly job meets: other processes, signals, full disks and containers."""

import errno
import io
import itertools
import json
import multiprocessing
import os
import pickle
import random
import signal
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import corpora
import numpy as np
import pytest
from conftest import posix_only, python

import kcm
from kcm.base import machine
from kcm.parallel import workers
from kcm.parallel.chunks import Spool

TESTS = Path(__file__).parent


def command(*arguments, **options):
    return subprocess.Popen(
        [sys.executable, "-m", "kcm", *map(str, arguments)], stdout=subprocess.DEVNULL, **options
    )


def file_of(model):
    model.save(stream := io.BytesIO())
    return stream.getvalue()


def test_threads_processes_chunks_and_disk_give_the_same_map(docs, monkeypatch):
    def fit(jobs):
        return file_of(kcm.KeywordClusterMap(n_jobs=jobs).fit(iter(docs), as_of="2026-01-01"))

    monkeypatch.setattr("kcm.text.batches.CHUNK_CHARACTERS", 1500)
    alone = fit(1)
    monkeypatch.setattr("kcm.parallel.chunks.MEMORY_BYTES", 0)
    for worth_starting in (1, 10**6):
        monkeypatch.setattr("kcm.parallel.workers.WORTH_STARTING", worth_starting)
        assert fit(3) == alone


def test_a_spool_on_disk_gives_its_chunks_back(monkeypatch):
    monkeypatch.setattr("kcm.parallel.chunks.MEMORY_BYTES", 100)
    monkeypatch.setattr("kcm.parallel.chunks._RESIDENT_BYTES", 5000)
    made = [
        (n, np.arange(n * 37), np.ones((n, 6), np.uint8)[:, ::2], np.empty(0)) for n in range(30)
    ]
    spool = Spool(made, 2)
    for _ in range(2):
        np.testing.assert_equal(list(spool), made)


def pid_and(item):
    time.sleep(0.01)
    if item == "fail":
        raise kcm.KcmError("from a worker")
    return os.getpid(), item


def test_work_moves_to_worker_processes_in_order():
    pids = set()

    def items():
        deadline = time.monotonic() + 60
        while len(pids) < 3 and time.monotonic() < deadline:
            yield len(sent)
            sent.append(None)
        yield "fail"

    sent, received = [], []
    with pytest.raises(kcm.KcmError, match="from a worker"):
        for pid, item in workers.parallel_map(pid_and, tuple, items(), 3, portable=True):
            pids.add(pid)
            received.append(item)
    assert len(pids - {os.getpid()}) == 2
    assert received == list(range(len(sent)))


SCRIPT = """
import multiprocessing, sys
import corpora, kcm, kcm.text.batches, kcm.parallel.workers
kcm.text.batches.CHUNK_CHARACTERS, kcm.parallel.workers.WORTH_STARTING = 2000, 1
def work():
    model = kcm.KeywordClusterMap(n_topics=5, n_jobs=2).fit(corpora.documents(400))
    print(len(model.topics_), flush=True)
"""
DAEMON = """
child = multiprocessing.get_context("fork").Process(target=work, daemon=True)
child.start()
child.join()
"""


@pytest.mark.parametrize(
    "ending", ["work()", pytest.param(DAEMON, marks=posix_only)], ids=["no guard", "daemon"]
)
def test_fit_works_in_awkward_hosts(tmp_path, ending):
    (tmp_path / "job.py").write_text(SCRIPT + ending)
    paths = os.pathsep.join([os.environ["PYTHONPATH"], str(TESTS)])
    result = python(tmp_path / "job.py", env={"PYTHONPATH": paths}, timeout=120)
    assert (result.stdout, result.stderr) == ("5\n", "")


def test_a_loaded_model_can_be_shared_and_pickled(map_file, docs, model):
    loaded = kcm.load(map_file)
    expected = list(model.annotate(docs))
    with ThreadPoolExecutor(6) as pool:
        assert all(
            rows == expected for rows in pool.map(lambda _: list(loaded.annotate(docs)), range(12))
        )
    copy = pickle.loads(pickle.dumps(loaded))
    assert list(copy.annotate(docs)) == expected
    assert copy.search("旅游") == model.search("旅游")


@posix_only
@pytest.mark.filterwarnings("ignore:.*fork.*:DeprecationWarning")
def test_a_model_works_after_fork(model, docs):
    def child():
        sys.exit(int((model.predict(docs * 40) != np.tile(model.labels_, 40)).any()))

    model.predict(docs * 40)
    process = multiprocessing.get_context("fork").Process(target=child)
    process.start()
    process.join(60)
    assert process.exitcode == 0


@posix_only
def test_updates_at_once_lose_nothing(map_file, tmp_path):
    files = [
        corpora.write_jsonl(tmp_path / f"{n}.jsonl", corpora.documents(4, seed=n))
        for n in (1, 2, 3)
    ]
    assert [run.wait() for run in [command("update", "-q", map_file, file) for file in files]] == [
        0,
        0,
        0,
    ]
    assert kcm.load(map_file).hits_.sum() == 260


@posix_only
def test_a_kill_at_any_moment_leaves_the_old_map_or_the_new(map_file, tmp_path, request):
    batch = corpora.write_jsonl(tmp_path / "new.jsonl", corpora.documents(100, seed=1))
    arguments = ("update", "-q", map_file, batch, "--as-of", "2099-01-01")
    old, started = map_file.read_bytes(), time.monotonic()
    assert command(*arguments).wait() == 0
    new, duration, rng = map_file.read_bytes(), time.monotonic() - started, random.Random(0)
    for _ in range(request.config.getoption("--kills")):
        map_file.write_bytes(old)
        run = command(*arguments)
        time.sleep(duration * rng.uniform(0.4, 1.05))
        run.kill()
        run.wait()
        assert map_file.read_bytes() in (old, new)
    assert command(*arguments).wait() == 0
    assert map_file.read_bytes() == new
    assert sorted(path.name for path in tmp_path.iterdir()) == ["map.kcm", "new.jsonl"]


@posix_only
@pytest.mark.parametrize("name", ["update", "annotate"])
def test_a_full_disk_leaves_the_old_file(map_file, tmp_path, name):
    import resource

    batch = corpora.write_jsonl(tmp_path / "new.jsonl", corpora.documents(20, seed=1))
    (tmp_path / "out").write_bytes(map_file.read_bytes() if name == "update" else b"old")
    before = (tmp_path / "out").read_bytes()
    result = python(
        "-B",
        "-m",
        "kcm",
        name,
        map_file,
        batch,
        "-o",
        tmp_path / "out",
        *["--force"] * (name == "update"),
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (4096, 4096)),
    )
    assert (result.returncode, result.stderr.count("\n")) == (4, 1)
    assert (tmp_path / "out").read_bytes() == before
    assert len(list(tmp_path.iterdir())) == 3


@pytest.mark.skipif(not os.path.exists("/dev/full"), reason="needs a device that is always full")
@pytest.mark.parametrize(
    "arguments",
    [
        "update map.kcm new.jsonl --annotate rows.csv --summary /dev/full",
        "update map.kcm new.jsonl --annotate /dev/full --summary run.json",
        "update map.kcm new.jsonl --annotate - --summary run.json",
        "update map.kcm new.jsonl --annotate rows.csv --json",
        "build new.jsonl -o map.kcm --force --annotate rows.csv --summary /dev/full",
        "remove map.kcm space-0-1 --summary /dev/full",
        "refit map.kcm --shape 4x4 --summary /dev/full",
        "edit map.kcm merge 0 1",
        "annotate map.kcm new.jsonl -o rows.csv --summary /dev/full",
    ],
)
def test_an_output_that_cannot_be_written_leaves_every_file(map_file, tmp_path, arguments):
    corpora.write_jsonl(tmp_path / "new.jsonl", corpora.documents(1, seed=1))
    (tmp_path / "rows.csv").write_text("old")
    before = {path: path.read_bytes() for path in tmp_path.iterdir()}
    with open("/dev/full", "wb") as full:
        words = [sys.executable, "-m", "kcm", *arguments.split()]
        result = subprocess.run(words, cwd=tmp_path, stdout=full, stderr=subprocess.PIPE)
    assert (result.returncode, result.stderr.count(b"\n")) == (4, 1), result.stderr
    if "run.json" in arguments:
        assert json.loads((tmp_path / "run.json").read_text())["status"] == "failed"
        (tmp_path / "run.json").unlink()
    assert {path: path.read_bytes() for path in tmp_path.iterdir()} == before


@pytest.mark.parametrize("failing", range(3))
def test_every_draft_is_on_disk_before_any_is_renamed(cli, map_file, monkeypatch, failing):
    batch = corpora.write_jsonl(map_file.with_name("new.jsonl"), corpora.documents(1, seed=1))
    before, calls = map_file.read_bytes(), itertools.count()

    def sync(descriptor):
        if next(calls) == failing:
            raise OSError(errno.ENOSPC, "No space left on device")

    monkeypatch.setattr(os, "fsync", sync)
    cli("update", map_file, batch, "--annotate", "rows.csv", "--summary", "run.json", code=4)
    assert map_file.read_bytes() == before
    assert sorted(os.listdir()) == ["map.kcm", "new.jsonl", "run.json"]


@pytest.mark.skipif(sys.platform != "linux", reason="finds the workers through /proc")
@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM, 9])
def test_a_signal_leaves_no_workers(tmp_path, docs, number):
    lines = corpora.write_jsonl(tmp_path / "lines.jsonl", docs).read_bytes() * 20
    (tmp_path / "out").mkdir()
    run = command(
        "build",
        "-",
        "-o",
        tmp_path / "out/a.kcm",
        "--jobs",
        "3",
        stdin=subprocess.PIPE,
        stderr=subprocess.PIPE,
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
    )

    def status(pid):
        """The state and the parent. Any process may end while it is being looked at."""
        try:
            return Path(f"/proc/{pid}/stat").read_bytes().rpartition(b")")[2].split()[:2]
        except OSError:
            return b"Z", b"0"

    def children():
        return [p.name for p in Path("/proc").glob("[0-9]*") if int(status(p.name)[1]) == run.pid]

    def alive(pid):
        return status(pid)[0] != b"Z"

    deadline = time.monotonic() + 60
    while len(pids := children()) < 2 and time.monotonic() < deadline:
        run.stdin.write(lines)
    run.send_signal(number)
    assert len(pids) == 2
    assert run.wait(30) == (-9 if number == 9 else 128 + number)
    assert b"Traceback" not in run.communicate()[1]
    deadline = time.monotonic() + 30
    while any(map(alive, pids)) and time.monotonic() < deadline:
        time.sleep(0.05)
    assert not any(map(alive, pids))
    assert [path.name for path in (tmp_path / "out").iterdir()] == [".a.kcm.partial"] * (
        number == 9
    )


@pytest.mark.parametrize(
    ("files", "cores"),
    [
        ({}, 16),
        ({"cpu.max": "max 100000"}, 16),
        ({"cpu.max": "250000 100000"}, 3),
        ({"cpu/cpu.cfs_quota_us": "50000", "cpu/cpu.cfs_period_us": "100000"}, 1),
        ({"cpu/cpu.cfs_quota_us": "-1", "cpu/cpu.cfs_period_us": "100000"}, 16),
    ],
)
def test_threads_respect_affinity_and_quotas(tmp_path, monkeypatch, files, cores):
    (tmp_path / "cpu").mkdir()
    for name, content in files.items():
        (tmp_path / name).write_text(content)
    monkeypatch.setattr(machine, "_CGROUP", tmp_path)
    monkeypatch.setattr(os, "sched_getaffinity", lambda _: set(range(16)), raising=False)
    assert machine.thread_count(None) == cores


def test_importing_kcm_loads_nothing_and_says_nothing():
    result = python(
        "-c", "import sys, kcm; print([m for m in sys.modules if m.startswith(('numpy', 'kcm.'))])"
    )
    assert (result.stdout, result.stderr) == ("[]\n", "")


def test_a_missing_extra_gives_its_install_command(monkeypatch, model):
    for module, call in (
        ("jieba", kcm.KeywordClusterMap(segmenter="jieba").tokenize),
        ("matplotlib.pyplot", model.plot),
    ):
        monkeypatch.setitem(sys.modules, module, None)
        with pytest.raises(ImportError, match=f"pip install {module.split('.')[0]}"):
            call("中文" if module == "jieba" else None)


@pytest.mark.parametrize(
    ("own", "limits"),
    [
        (
            "0::/jobs/7/task",
            {"jobs/cpu.max": "100000 100000", "jobs/7/memory.max": "5000", "memory.max": "max"},
        ),
        (
            "4:memory:/jobs\n3:cpu,cpuacct:/jobs",
            {
                "memory/jobs/memory.limit_in_bytes": "5000",
                "cpu/jobs/cpu.cfs_quota_us": "5",
                "cpu/jobs/cpu.cfs_period_us": "9",
            },
        ),
    ],
)
def test_limits_come_from_any_cgroup_above_the_process(tmp_path, monkeypatch, own, limits):
    for name, text in (limits | {"own": own}).items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text)
    monkeypatch.setattr(machine, "_CGROUP", tmp_path)
    monkeypatch.setattr(machine, "_OWN_CGROUPS", tmp_path / "own")
    assert (machine.usable_cores(), machine.usable_memory()) == (1, 5000)
