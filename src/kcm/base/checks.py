"""Checks of the options that users pass, each with a message that names the option."""

import math
from numbers import Integral, Real
from typing import Any

import numpy as np

from kcm.errors import InputError


def check_choice(name: str, value: Any, choices: tuple[str, ...]) -> str:
    if not isinstance(value, str) or value not in choices:
        raise InputError(f"{name} must be one of {', '.join(choices)}, not {value!r}")
    return value


def check_int(name: str, value: Any, least: int = 1, most: float = math.inf) -> int:
    if (
        not isinstance(value, Integral)
        or isinstance(value, bool)
        or not least <= int(value) <= most
    ):
        bounds = f"of at least {least}" if math.isinf(most) else f"from {least} to {most}"
        raise InputError(f"{name} must be a whole number {bounds}, not {value!r}")
    return int(value)


def check_positive(name: str, value: Any, most: float = math.inf) -> float:
    if not isinstance(value, Real) or not 0 < float(value) <= most or math.isinf(value):
        bound = "" if math.isinf(most) else f" and at most {most:g}"
        raise InputError(f"{name} must be a number above 0{bound}, not {value!r}")
    return float(value)


def seed_from(random_state: Any) -> int:
    """None is a fixed seed too: a nightly job should not shift by itself."""
    if isinstance(random_state, np.random.RandomState):
        return int(random_state.randint(2**31))
    if isinstance(random_state, np.random.Generator):
        return int(random_state.integers(2**31))
    return 0 if random_state is None else check_int("random_state", random_state, 0)
