"""Compile the kernels. Everything else is in pyproject.toml."""

import sys
import sysconfig

from Cython.Build import cythonize
from setuptools import Extension, setup

MSVC = sys.platform == "win32"
X86 = sysconfig.get_platform().endswith(("x86_64", "amd64"))

# Without fused multiply-adds, every instruction set rounds alike and so gives the same map.
COMMON = (
    ["/O2", "/fp:precise"]
    if MSVC
    else [
        "-O3",
        "-g0",
        "-ffp-contract=off",
        "-fno-math-errno",
        "-fno-trapping-math",
        "-fno-strict-aliasing",
    ]
)
VARIANTS = {
    "avx2": ["/arch:AVX2"] if MSVC else ["-mavx2"],
    "avx512": ["/arch:AVX512"]
    if MSVC
    else ["-mavx512f", "-mavx512bw", "-mavx512vl", "-mavx512dq", "-mprefer-vector-width=512"],
}


def extension(name, flags=()):
    return Extension(
        name,
        [f"src/{name.replace('.', '/')}.pyx"],
        extra_compile_args=[*COMMON, *flags],
        define_macros=[("Py_LIMITED_API", "0x030B0000")],
        py_limited_api=True,
    )


extensions = [
    extension(name)
    for name in (
        "kcm._core",
        "kcm.classifier._network",
        "kcm.kernels._keys",
        "kcm.kernels._spans",
        "kcm.documents._words",
        "kcm.queries._keyphrases",
        "kcm.text._characters",
        "kcm.text._tokens",
        "kcm.text._terms",
    )
]
for stem in ("kcm.kernels._core", "kcm.classifier._network") if X86 else ():
    extensions += [extension(f"{stem}_{name}", flags) for name, flags in VARIANTS.items()]

setup(
    ext_modules=cythonize(
        extensions,
        build_dir="build/cython",
        compiler_directives={
            "language_level": 3,
            "boundscheck": False,
            "wraparound": False,
            "cdivision": True,
            "initializedcheck": False,
        },
    ),
    options={"bdist_wheel": {"py_limited_api": "cp311"}, "build_ext": {"parallel": True}},
)
