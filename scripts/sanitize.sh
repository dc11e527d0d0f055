#!/usr/bin/env bash
# Run the tests on kernels built with AddressSanitizer and UBSan. Needs GCC and `scripts/run.py test`'s
# environment, or any other with the test group, named by PYTHON.
set -euo pipefail
root=$(cd "$(dirname "$0")/.." && pwd)
python=${PYTHON:-$root/.venv/bin/python}
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT

git -C "$root" ls-files -z | (cd "$root" && xargs -0 cp --parents -t "$scratch")
flags="-fsanitize=address,undefined -fno-sanitize-recover=all -fno-wrapv"
CFLAGS=$flags LDFLAGS=$flags "$python" -m pip install --quiet --no-deps --target "$scratch/site" "$scratch"

cd "$scratch"
export PYTHONPATH=$scratch/site ASAN_OPTIONS=detect_leaks=0:allocator_may_return_null=1
export LD_PRELOAD
LD_PRELOAD="$(gcc -print-file-name=libasan.so) $(gcc -print-file-name=libstdc++.so)"
"$python" -c "import kcm, sys; sys.exit(not kcm.__file__.startswith(sys.argv[1]))" "$PYTHONPATH"
# Browsers and the JVM do not start under the preloaded runtime.
"$python" -m pytest -q --capture=sys --fuzz-rounds 300 --ignore tests/test_view.py \
    --ignore tests/test_spark.py "$@"
