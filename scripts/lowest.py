"""Print the lowest versions that pyproject.toml allows, as requirements."""

import tomllib
from pathlib import Path

project = tomllib.loads((Path(__file__).parent.parent / "pyproject.toml").read_text())["project"]
extras = [
    each
    for name in ("excel", "parquet", "plot", "spark")
    for each in project["optional-dependencies"][name]
]
for requirement in sorted({*project["dependencies"], *extras}):
    if not requirement.startswith("pyspark"):  # it has no wheel
        print(requirement.split(",")[0].replace(">=", "=="))
