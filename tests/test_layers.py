"""Imports follow the flow of data that docs/architecture.md draws."""

import ast
from graphlib import TopologicalSorter
from itertools import pairwise
from pathlib import Path

import kcm

SOURCE = Path(kcm.__file__).parent


def imported_parts(path):
    for node in ast.walk(ast.parse(path.read_bytes())):
        if isinstance(node, ast.ImportFrom) and node.module == "kcm":
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom) and node.module.startswith("kcm."):
            yield node.module.split(".")[1]


def test_no_part_imports_a_later_one():
    needs = {}
    for path in set(SOURCE.rglob("*.py")) - {SOURCE / "__init__.py"}:
        part = path.relative_to(SOURCE).parts[0].removesuffix(".py")
        needs.setdefault(part, set()).update(set(imported_parts(path)) - {part})
    flow = ["corpus", "text", "som", "mining", "state", "queries", "report", "model", "cli"]
    order = TopologicalSorter(needs)
    for earlier, later in pairwise(flow):
        order.add(later, earlier)
    assert [part for part in order.static_order() if part in flow] == flow
