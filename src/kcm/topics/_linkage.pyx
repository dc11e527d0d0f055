"""Average-linkage clustering of sparse rows."""

from libc.stdint cimport int32_t, int64_t

import numpy as np


def average_linkage(rows, columns, float threshold):
    """Merge clusters while the mean dot product between their rows reaches a threshold.

    It follows chains of nearest neighbours, so its time and memory are the square of the rows.

    rows: in, sparse (rows, terms), with ascending terms so that a·b and b·a round alike
    columns: in, sparse (terms, rows): the rows, transposed
    Returns one row of each row's cluster, (rows,).
    """
    cdef const int64_t[::1] row_indptr = rows.indptr, indptr = columns.indptr
    cdef const int32_t[::1] terms = rows.indices, indices = columns.indices
    cdef const float[::1] weights = rows.values, values = columns.values
    cdef Py_ssize_t count = columns.width, a, b, i, start, depth = 0
    cdef float[:, ::1] similar = np.zeros((count, count), np.float32)
    cdef float[::1] sizes = np.ones(count, np.float32)  # 0 once a cluster is merged or finished
    result = np.arange(count)
    cdef Py_ssize_t[::1] roots = result, chain = np.empty(count + 1, np.intp)
    cdef float best, share
    with nogil:
        for a in range(count):
            for i in range(row_indptr[a], row_indptr[a + 1]):
                for b in range(indptr[terms[i]], indptr[terms[i] + 1]):
                    similar[a, indices[b]] += weights[i] * values[b]
        for start in range(count):
            while sizes[start] or depth:
                if not depth:
                    chain[0], depth = start, 1
                # The previous link wins ties, so that the chain cannot run in a circle.
                a, b = chain[depth - 1], chain[depth - 2] if depth > 1 else -1
                best = similar[a, b] if depth > 1 else threshold
                for i in range(count):
                    if similar[a, i] > best and sizes[i] and i != a:
                        b, best = i, similar[a, i]
                if b < 0:
                    sizes[a], depth = 0, 0
                elif depth > 1 and b == chain[depth - 2]:
                    a, b, depth = min(a, b), max(a, b), depth - 2
                    share = sizes[b] / (sizes[a] + sizes[b])
                    for i in range(count):
                        similar[a, i] += share * (similar[b, i] - similar[a, i])
                        similar[i, a] = similar[a, i]
                    sizes[a], sizes[b], roots[b] = sizes[a] + sizes[b], 0, a
                else:
                    chain[depth], depth = b, depth + 1
        for i in range(count):
            roots[i] = roots[roots[i]]
    return result
