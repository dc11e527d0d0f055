"""The formulas of docs/method.md in plain float64 NumPy, against which the kernels are tested."""

import itertools
import math

import numpy as np


def offsets(grid):
    """From each neuron to each other: the rows down, and the cells across."""
    row, column = np.divmod(np.arange(grid.size), grid.columns)
    x = column + grid.hexagonal * (row % 2) / 2
    return row[:, None] - row, x[:, None] - x


def squared_grid_distances(grid):
    down, across = map(abs, offsets(grid))
    if grid.toroidal:
        down, across = np.minimum(down, grid.rows - down), np.minimum(across, grid.columns - across)
    return down**2 * (0.75 if grid.hexagonal else 1) + across**2


def neighbourhood(grid, sigma):
    if sigma == 0:
        return np.eye(grid.size)
    reach = 2 * math.ceil(min(max(round(2.5 * sigma), 1), max(grid.shape) - 1) / 2)
    turns, total = range(-reach, reach + 1) if grid.toroidal else [0], 0
    for vertical, horizontal in itertools.product(turns, turns):
        down, across = offsets(grid)
        down, across = abs(down + vertical * grid.rows), abs(across + horizontal * grid.columns)
        squares = down**2 * (0.75 if grid.hexagonal else 1) + across**2
        total += np.exp(-squares / (2 * sigma**2)) * (np.maximum(down, across) <= reach)
    return total


def unit(rows):
    return rows / np.maximum(np.linalg.norm(rows, axis=1, keepdims=True), 1e-300)


def distances(X, codebook, idf, metric):
    X, codebook = np.asarray(X, float), np.asarray(codebook, float)
    if metric == "euclidean":
        return np.sqrt(np.nansum((X[:, None] - codebook) ** 2, axis=2))
    return 1 - unit(X * idf) @ unit(codebook * idf).T


def batch_codebook(X, winners, inverse_norms, grid, sigma):
    weights = neighbourhood(grid, sigma)[:, winners] * inverse_norms
    return weights @ X / np.maximum(weights.sum(axis=1, keepdims=True), 1e-300)


def online(weights, X, order, rates, sigmas, grid, cosine):
    weights = weights.astype(float)
    squares = squared_grid_distances(grid)
    for at, rate, sigma in zip(order, rates, sigmas, strict=True):
        winner = distances(X[[at]], weights, 1, "cosine" if cosine else "euclidean").argmin()
        weights += (rate * np.exp(-squares[winner] / (2 * sigma**2)))[:, None] * (X[at] - weights)
    return weights


def network_error(weights, neurons, X, labels, row_weights):
    inputs = X.shape[1]
    hidden = np.tanh(X @ weights[:inputs, :neurons] + weights[inputs, :neurons])
    outputs = np.tanh(hidden @ weights[inputs + 1 :, :neurons].T + weights[inputs + 1 :, neurons])
    targets = np.where(labels, 1, -1)
    return (row_weights[:, None] * (outputs - targets) ** 2).sum() / 2
