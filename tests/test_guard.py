"""The quality check fails when it should."""

import runpy
from pathlib import Path

ROOT = Path(__file__).parent.parent


def test_a_figure_fails_below_its_floor_or_without_one(monkeypatch):
    monkeypatch.syspath_prepend(ROOT)
    failures = runpy.run_module("benchmarks.check")["failures"]
    means = {"at": 0.5, "above": 0.6, "below": 0.49, "broken": float("nan"), "new": 1}
    floors = dict.fromkeys(["at", "above", "below", "broken", "gone"], 0.5)
    assert failures(means, floors) == ["below", "broken", "gone", "new"]
