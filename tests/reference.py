"""The formulas of docs/method.md in plain float64 NumPy, against which the kernels are tested."""

import math

import numpy as np


def neighbourhood(shape, sigma):
    row, column = np.divmod(np.arange(shape[0] * shape[1]), shape[1])
    if sigma == 0:
        return np.eye(len(row))
    down, across = abs(row[:, None] - row), abs(column[:, None] - column)
    reach = 2 * math.ceil(max(round(2.5 * sigma), 1) / 2)
    return np.exp(-(down**2 + across**2) / (2 * sigma**2)) * (np.maximum(down, across) <= reach)


def unit(rows):
    return rows / np.maximum(np.linalg.norm(rows, axis=1, keepdims=True), 1e-300)


def distances(X, codebook, idf, metric):
    X, codebook = np.asarray(X, float), np.asarray(codebook, float)
    if metric == "euclidean":
        return np.linalg.norm(X[:, None] - codebook, axis=2)
    return 1 - unit(X * idf) @ unit(codebook * idf).T


def batch_codebook(X, winners, inverse_norms, shape, sigma):
    weights = neighbourhood(shape, sigma)[:, winners] * inverse_norms
    return weights @ X / np.maximum(weights.sum(axis=1, keepdims=True), 1e-300)


def online(weights, X, order, rates, sigmas, shape, cosine):
    weights = weights.astype(float)
    row, column = np.divmod(np.arange(len(weights)), shape[1])
    for at, rate, sigma in zip(order, rates, sigmas, strict=True):
        winner = distances(X[[at]], weights, 1, "cosine" if cosine else "euclidean").argmin()
        squared = (row - row[winner]) ** 2 + (column - column[winner]) ** 2
        weights += (rate * np.exp(-squared / (2 * sigma**2)))[:, None] * (X[at] - weights)
    return weights


def network_error(weights, neurons, X, labels, row_weights):
    inputs = X.shape[1]
    hidden = np.tanh(X @ weights[:inputs, :neurons] + weights[inputs, :neurons])
    outputs = np.tanh(hidden @ weights[inputs + 1 :, :neurons].T + weights[inputs + 1 :, neurons])
    targets = np.where(labels, 1, -1)
    return (row_weights[:, None] * (outputs - targets) ** 2).sum() / 2
