"""Halve and double each constant of some modules, and print the figure that moves most.

Usage: python -m benchmarks.sweep DATA MEASURE[,MEASURE...] MODULE...
"""

import ast
import inspect
import multiprocessing
import sys
from importlib import import_module
from pathlib import Path

from benchmarks import measures
from benchmarks.common import JOBS, heading, row


def constants(module):
    tree = ast.parse(inspect.getsource(module))
    assigned = [node.targets[0] for node in tree.body if isinstance(node, ast.Assign)]
    names = [node.id for each in assigned for node in ast.walk(each) if isinstance(node, ast.Name)]
    return [name for name in names if name.isupper() and type(vars(module)[name]) in (int, float)]


def figures(data, chosen):
    return {name: value for measure in chosen for name, value in measure(data, 0).items()}


def figures_with(data, chosen, module, name, factor):
    """It changes the constant wherever that was imported, so it needs a process of its own."""
    value = vars(sys.modules[module])[name]
    changed = value * factor if isinstance(value, float) else max(round(value * factor), 1)
    for each in [m for key, m in sys.modules.items() if key.startswith("kcm.")]:
        if vars(each).get(name) is value:
            setattr(each, name, changed)
    return figures(data, chosen)


def largest_change(run, today):
    try:
        changes = {name: value - today[name] for name, value in run.get().items()}
    except Exception as error:
        return type(error).__name__
    name = max(changes, key=lambda name: abs(changes[name]))
    return f"{changes[name]:+.3f} {name}" if changes[name] else "nothing"


def main(data, names, *modules):
    data, chosen = Path(data), [getattr(measures, name) for name in names.split(",")]
    today = figures(data, chosen)
    swept = [(module, name) for module in modules for name in constants(import_module(module))]
    heading("The largest change of a figure", "Constant", "Halved", "Doubled")
    with multiprocessing.get_context("fork").Pool(JOBS, maxtasksperchild=1) as pool:
        runs = [
            [pool.apply_async(figures_with, (data, chosen, *each, factor)) for factor in (0.5, 2)]
            for each in swept
        ]
        for each, pair in zip(swept, runs, strict=True):
            row(".".join(each), *(largest_change(run, today) for run in pair))


if __name__ == "__main__":
    main(*sys.argv[1:])
