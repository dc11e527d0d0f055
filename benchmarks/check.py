"""Compare today's quality with the floors in floors.json."""

import json
import math
import multiprocessing
from collections import defaultdict
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import numpy as np

from benchmarks.common import JOBS, SEEDS, heading, row
from benchmarks.measures import MEASURES

FLOORS = Path(__file__).with_name("floors.json")
FLOOR_SEEDS = range(8)
# A floor lies so many standard errors of the checked mean below the mean, and at least this far.
STANDARD_ERRORS, LEAST_MARGIN = 3, 0.003


def measured(data, seeds):
    """Each figure's value for each seed."""
    figures = defaultdict(list)
    with ProcessPoolExecutor(JOBS, multiprocessing.get_context("spawn")) as pool:
        runs = [pool.submit(measure, data, seed) for measure in MEASURES for seed in seeds]
        for run in runs:
            for name, value in run.result().items():
                figures[name].append(float(value))
    return dict(sorted(figures.items()))


def floor_of(values):
    margin = STANDARD_ERRORS * np.std(values, ddof=1) / math.sqrt(len(SEEDS))
    return math.floor(1000 * (np.mean(values) - max(margin, LEAST_MARGIN))) / 1000


def raise_floors(data):
    """Set each floor from the spread over seeds. None is lowered: that is an edit to explain."""
    floors = json.loads(FLOORS.read_text()) if FLOORS.exists() else {}
    heading("Floors", "Figure", "Mean", "Standard deviation", "Floor")
    for name, values in measured(data, FLOOR_SEEDS).items():
        floors[name] = max(floor_of(values), floors.get(name, -math.inf))
        row(name, float(np.mean(values)), float(np.std(values, ddof=1)), floors[name])
    FLOORS.write_text(json.dumps(floors, indent=2, sort_keys=True) + "\n")


def failures(means, floors):
    """The figures that are below their floors, and those that lack a floor or a value."""
    return [
        name
        for name in sorted(means.keys() | floors.keys())
        if not means.get(name, math.nan) >= floors.get(name, math.nan)
    ]


def check(data):
    """Returns whether every floor holds."""
    floors = json.loads(FLOORS.read_text())
    means = {name: float(np.mean(values)) for name, values in measured(data, SEEDS).items()}
    failed = failures(means, floors)
    heading("Quality, as the mean of three seeds", "Figure", "Today", "Floor", "")
    for name in sorted(means.keys() | floors.keys()):
        row(name, means.get(name, ""), floors.get(name, ""), "FAILS" * (name in failed))
    return not failed
