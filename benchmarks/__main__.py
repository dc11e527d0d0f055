"""Time and score kcm beside its peers, in one run, and print Markdown tables.

DATA holds NAME.jsonl.gz corpora (id, text, and where known title, label, keywords), and the other
files that docs/performance.md lists.
"""

import argparse
import os
import platform
import sys
import tempfile
from importlib import import_module, metadata
from pathlib import Path

PARTS = (
    "training",
    "matrices",
    "pipelines",
    "unseen",
    "features",
    "transformer",
    "quality",
    "meaning",
    "updates",
    "feeding",
    "streams",
    "editing",
    "keywords",
    "pages",
    "classifier",
    "stages",
    "scale",
    "spark",
)
PACKAGES = "keyword-cluster-map numpy rjieba jieba sparse-som scikit-learn tomotopy somoclu pyspark"


def main():
    parser = argparse.ArgumentParser(prog="python -m benchmarks", description=__doc__)
    parser.add_argument("data", metavar="DATA", type=Path)
    parser.add_argument("--only", nargs="+", choices=PARTS, default=PARTS)
    parser.add_argument("--check", action="store_true", help="fail if quality is below its floors")
    parser.add_argument("--raise-floors", action="store_true", help="to today's quality")
    options = parser.parse_args()
    if options.check:
        sys.exit(not import_module("benchmarks.check").check(options.data.resolve()))
    if options.raise_floors:
        return import_module("benchmarks.check").raise_floors(options.data.resolve())
    # Peers get the BLAS kernels that suit this CPU, and the same two threads as kcm.
    for name in ("OPENBLAS_CORETYPE", "OPENBLAS_L2_SIZE"):
        os.environ.pop(name, None)
    os.environ["OMP_NUM_THREADS"] = "2"
    installed = {d.name.lower().replace("_", "-"): d.version for d in metadata.distributions()}
    versions = (f"{name} {installed.get(name, 'absent')}" for name in PACKAGES.split())
    print(f"Python {platform.python_version()}, {', '.join(versions)}")
    for part in options.only:
        with tempfile.TemporaryDirectory() as scratch:
            import_module(f"benchmarks.{part}").run(options.data.resolve(), Path(scratch))


if __name__ == "__main__":
    main()
