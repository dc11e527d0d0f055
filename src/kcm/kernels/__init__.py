"""The compiled kernels, and the array types and helpers around them.

`core` is the build of `_core.pyx` that suits this CPU.
"""

import importlib
import importlib.util
import os
from typing import TYPE_CHECKING

from numpy._core._multiarray_umath import __cpu_features__

from kcm.errors import InputError

# Widest first, with the CPU features that each one's compiler flags assume.
_FEATURES = {
    "avx512": ("AVX512F", "AVX512BW", "AVX512VL", "AVX512DQ"),
    "avx2": ("AVX2",),
    "baseline": (),
}


def _core_module(variant: str) -> str:
    return "kcm._core" if variant == "baseline" else f"kcm.kernels._core_{variant}"


def available_variants() -> list[str]:
    """The variants that are both installed and able to run here, fastest first."""
    return [
        name
        for name, features in _FEATURES.items()
        if all(map(__cpu_features__.get, features)) and importlib.util.find_spec(_core_module(name))
    ]


def _chosen_variant() -> str:
    available = available_variants()
    wanted = os.environ.get("KCM_SIMD", "").lower() or available[0]
    if wanted not in available:
        raise InputError(f"KCM_SIMD={wanted} cannot run here; choose from {', '.join(available)}")
    return wanted


VARIANT = _chosen_variant()

if TYPE_CHECKING:
    from kcm import _core as core
else:
    core = importlib.import_module(_core_module(VARIANT))

__all__ = ["VARIANT", "available_variants", "core"]
