"""The source keeps the shape that docs/architecture.md describes."""

import ast
import inspect
import re
from pathlib import Path

import pytest

import kcm

SOURCE = Path(kcm.__file__).parent
# Each may import only those before it.
LAYERS = (
    *("errors", "_core", "base", "parallel", "kernels", "storage", "corpus", "text"),
    *("documents", "som", "labels", "maps", "upkeep", "topics", "queries", "pipeline", "report"),
    *("matrices", "classifier", "model", "spark", "cli"),
    "__main__",
)


def imported_parts(path):
    for node in ast.walk(ast.parse(path.read_bytes())):
        if isinstance(node, ast.ImportFrom):
            names = [f"{node.module}.{alias.name}" for alias in node.names]
        else:
            names = [alias.name for alias in node.names] if isinstance(node, ast.Import) else []
        yield from (name.split(".")[1] for name in names if name.startswith("kcm."))


def test_no_part_imports_a_later_one():
    for path in set(SOURCE.rglob("*.py")) - {SOURCE / "__init__.py"}:
        part = path.relative_to(SOURCE).parts[0].removesuffix(".py")
        assert set(imported_parts(path)) <= set(LAYERS[: LAYERS.index(part) + 1]), path


def test_few_modules_are_outside_a_package():
    assert len(list(SOURCE.glob("*.py"))) <= 4


@pytest.mark.parametrize("name", sorted(set(kcm.__all__) - {"spark", "KcmError"}))
def test_help_names_every_argument(name):
    public = getattr(kcm, name)
    members = inspect.getmembers(public, lambda m: inspect.isroutine(m) or isinstance(m, property))
    for member in [public, *(m for n, m in members if n[0] != "_" and n != "from_container")]:
        assert member.__doc__, member
        arguments = set(inspect.signature(member).parameters) if callable(member) else set()
        assert arguments - {"self"} <= set(re.findall(r"\w+", member.__doc__)), member
