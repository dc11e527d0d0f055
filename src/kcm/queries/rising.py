"""The one test for "rising": whether a share has grown, beyond chance."""

import numpy as np

# A share is rising if it is this many times the earlier one, and chance would show that in any of
# the tests that are made no more often than this. Lower, and higher, mark more.
RISING_FACTOR, RISING_CHANCE = 1.5, 0.01

Counts = np.ndarray | float


def surprise(count: Counts, total: Counts, earlier: Counts, earlier_total: Counts) -> np.ndarray:
    """Minus the log of the chance of such a rise, by Chernoff's bound for the binomial.

    It is 0 unless the share has grown by `RISING_FACTOR`.
    """
    both, whole = np.maximum(count + earlier, 1e-30), np.maximum(total + earlier_total, 1e-30)

    def term(observed: Counts, of_total: Counts) -> np.ndarray:
        return observed * np.log((observed + 1e-30) / (both * of_total / whole + 1e-30))

    has_grown = count * earlier_total > RISING_FACTOR * earlier * total
    return (term(count, total) + term(earlier, earlier_total)) * has_grown


def is_rising(
    count: Counts, total: Counts, earlier: Counts, earlier_total: Counts, *, tests: int
) -> np.ndarray:
    """With Bonferroni's correction for so many tests."""
    return surprise(count, total, earlier, earlier_total) > np.log(tests / RISING_CHANCE)
