"""Which inputs decide the outputs."""

import numpy as np

from kcm.classifier.network import Network
from kcm.kernels.linalg import product, transposed
from kcm.kernels.rows import Rows


def by_replacement(network: Network, rows: Rows, means: Rows, threads: int) -> np.ndarray:
    """The mean squared change in the outputs as each input of dense rows takes its mean."""
    table = rows.data.reshape(rows.height, rows.width)
    before = np.tanh(network.sums(rows, threads))
    result = np.empty(rows.width)
    for feature in range(rows.width):
        own = table[:, feature].copy()
        table[:, feature] = means.data[feature]
        result[feature] = np.mean((np.tanh(network.sums(rows, threads)) - before) ** 2)
        table[:, feature] = own
    return result


def first_order(network: Network, rows: Rows, threads: int) -> np.ndarray:
    """The mean of x * d(output's sum)/dx, for each input and class, in one pass.

    It is taken before the output's tanh, whose flat ends would hide what decided a clear case.
    """
    hidden = np.empty((rows.height, network.neurons), np.float32)
    network.sums(rows, threads, hidden)
    through = product(transposed(rows, threads), 1 - hidden**2, threads) * network.input_weights
    return product(through, network.output_weights.T, threads) / rows.height
