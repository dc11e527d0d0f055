"""The network's weights, and its answers."""

from importlib import import_module
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from kcm.base.machine import check_memory
from kcm.kernels import VARIANT, core
from kcm.kernels.rows import Rows
from kcm.parallel.threads import parallel_for

if TYPE_CHECKING:
    from kcm.classifier import _network as kernels
else:
    kernels = import_module(f"kcm.classifier._network_{VARIANT}".removesuffix("_baseline"))


def padded_width(neurons: int) -> int:
    """Room for the hidden neurons and the outputs' bias, in whole vectors."""
    return (neurons // 16 + 1) * 16


class Network(NamedTuple):
    weights: np.ndarray  # rows: each input, the hidden biases, each class
    inputs: int
    neurons: int

    @classmethod
    def random(
        cls, inputs: int, neurons: int, priors: np.ndarray, spread: float, rng: np.random.Generator
    ) -> "Network":
        """Small weights, with output biases that already give each class's share."""
        height = inputs + 1 + len(priors)
        check_memory(
            24.0 * height * padded_width(neurons),
            f"a network of {neurons:,} hidden neurons",
            "use fewer",
        )
        weights = core.aligned_rows(height, padded_width(neurons))
        weights[:, :neurons] = rng.random((height, neurons), np.float32) * 2 - 1
        weights[:inputs] *= spread
        weights[inputs] *= 0.5
        weights[inputs + 1 :] *= 0.5 / np.sqrt(neurons)
        weights[inputs + 1 :, neurons] = np.arctanh(np.clip(2 * priors - 1, -0.9, 0.9))
        return cls(weights, inputs, neurons)

    @property
    def input_weights(self) -> np.ndarray:
        return self.weights[: self.inputs, : self.neurons]

    @property
    def output_weights(self) -> np.ndarray:
        return self.weights[self.inputs + 1 :, : self.neurons]

    def on(self, rows: Rows) -> "kernels.Pass":
        return kernels.Pass(self.weights, self.neurons, rows)

    def sums(self, rows: Rows, threads: int = 1, hidden: np.ndarray | None = None) -> np.ndarray:
        """The outputs before their tanh. `hidden` may receive the hidden neurons' outputs."""
        sums = np.empty((rows.height, len(self.output_weights)), np.float32)
        parallel_for(
            lambda *span: self.on(rows).activate(sums, hidden, *span),
            rows.indptr * self.neurons,
            5e7,
            threads,
        )
        return sums.astype(np.float64)
