# Searches that favour some groups of neurons. Included by _core.pyx.

cdef float LOSING = -3e38


cdef struct Groups:
    Csr members  # a row of neurons for each group
    Py_ssize_t count
    const float* directions  # a row for each neuron
    Py_ssize_t depth  # of those rows; 0 if there are none
    float longest  # their greatest length


cdef inline float dot(const float* a, const float* b, Py_ssize_t size) noexcept nogil:
    """It adds up in the same order at every vector width."""
    cdef float totals[LANES]
    cdef Py_ssize_t line, i
    memset(totals, 0, sizeof(totals))
    for line in range(size // LANES):
        for i in range(LANES):
            totals[i] += a[line * LANES + i] * b[line * LANES + i]
    cdef float total = 0
    for i in range(4):
        total += (totals[i] + totals[i + 8]) + (totals[i + 4] + totals[i + 12])
    for i in range(size - size % LANES, size):
        total += a[i] * b[i]
    return total


cdef inline void offset_contenders(
    float* offsets, const float* scores, Py_ssize_t size, const Groups* groups,
    const float* by_group, const float* dense, float slack
) noexcept nogil:
    """offsets = by_group + directions @ dense, at the neurons that may come within `slack` of the
    best total. The others get LOSING.

    A dot product is at most the product of the lengths, which rules out nearly every group.
    """
    cdef float reach = groups.longest * sqrtf(dot(dense, dense, groups.depth))
    cdef float top = scores[first_largest(scores, size)], bar = -INFINITY
    cdef Py_ssize_t favourite = first_largest(by_group, groups.count), nth, group, at, neuron
    for neuron in range(size):
        offsets[neuron] = LOSING
    for nth in range(groups.count):
        group = favourite + nth - groups.count * (favourite + nth >= groups.count)
        if top + by_group[group] + reach < bar:
            continue
        for at in range(groups.members.indptr[group], groups.members.indptr[group + 1]):
            neuron = groups.members.indices[at]
            if scores[neuron] + by_group[group] + reach < bar:
                continue
            offsets[neuron] = by_group[group] + dot(
                dense, groups.directions + neuron * groups.depth, groups.depth
            )
            bar = max(bar, scores[neuron] + offsets[neuron] - slack)
