"""The loops of training and labelling.

Kernels take memoryviews and a range, release the GIL and check nothing: Python validates first.
Loops vectorise across neurons and never reorder a sum, so every instruction set gives the same
bits.
"""

from libc.math cimport exp, fabs, log, sqrt
from libc.stdint cimport int32_t, int64_t, uint8_t, uint16_t
from libc.string cimport memcpy, memset

import numpy as np

cdef enum:
    TAPS = 3  # a smoothing pass reaches this many cells each way
    LANES = 16  # floats in a cache line


cdef struct Smoother:
    Py_ssize_t size, columns, radius
    const float* taps  # the weight at each distance
    const float* edges  # for each distance, the weights to the left and right; 0 across an edge
    float* raw  # the input, with zeros before and after it
    float* half
    float* out


def aligned_rows(Py_ssize_t rows, Py_ssize_t length):
    """Zeroed float rows that start on cache lines."""
    length = (length + LANES - 1) // LANES * LANES
    memory = np.zeros(rows * length + 16, np.float32)
    skip = -memory.ctypes.data % 64 // 4
    return memory[skip : skip + rows * length].reshape(rows, length)


cdef open_smoother(Smoother* smoother, neighbourhood):
    """Point a smoother at fresh scratch memory, which the caller must keep."""
    cdef const float[::1] taps = neighbourhood.taps
    cdef const float[:, ::1] edges = neighbourhood.edges
    smoother.size, smoother.columns = edges.shape[1], neighbourhood.columns
    smoother.radius = taps.shape[0] - 1
    smoother.taps, smoother.edges = &taps[0], &edges[0, 0]
    cdef Py_ssize_t margin = (smoother.radius * smoother.columns // LANES + 1) * LANES
    cdef float[:, ::1] scratch = aligned_rows(3, smoother.size + 2 * margin + 16)
    smoother.raw, smoother.half = &scratch[0, margin], &scratch[1, margin]
    smoother.out = &scratch[2, margin]
    return scratch


cdef inline void smooth_down(
    float* out, const float* base, const float* x, const float* taps, Py_ssize_t near,
    Py_ssize_t step, Py_ssize_t size
) noexcept nogil:
    cdef Py_ssize_t a = near * step, b = a + step, c = b + step, i
    cdef float wa = taps[near], wb = taps[near + 1], wc = taps[near + 2]
    for i in range(size):
        out[i] = (base[i] + wa * (x[i - a] + x[i + a])) + (
            wb * (x[i - b] + x[i + b]) + wc * (x[i - c] + x[i + c])
        )


cdef inline void smooth_across(
    float* out, const float* base, const float* x, const float* edges, Py_ssize_t distance,
    Py_ssize_t size
) noexcept nogil:
    cdef const float* left = edges + 2 * distance * size
    cdef const float* right = left + size
    cdef Py_ssize_t i
    for i in range(size):
        out[i] = base[i] + (left[i] * x[i - distance] + right[i] * x[i + distance])


cdef inline float* smooth(const Smoother* s) noexcept nogil:
    """Convolve `raw` with the neighbourhood, one grid axis after the other."""
    cdef Py_ssize_t group, distance
    if s.radius == 0:
        memcpy(s.out, s.raw, s.size * sizeof(float))
        return s.out
    smooth_down(s.half, s.raw, s.raw, s.taps, 1, s.columns, s.size)
    for group in range(1, s.radius // TAPS):
        smooth_down(s.half, s.half, s.raw, s.taps, 1 + group * TAPS, s.columns, s.size)
    smooth_across(s.out, s.half, s.half, s.edges, 1, s.size)
    for distance in range(2, s.radius + 1):
        smooth_across(s.out, s.out, s.half, s.edges, distance, s.size)
    return s.out


cdef inline int32_t ordered(int32_t bits) noexcept nogil:
    return bits ^ ((bits >> 31) & 0x7FFFFFFF)


cdef inline int32_t first_largest(const float* values, Py_ssize_t size) noexcept nogil:
    # Compilers vectorise a maximum of integers but not of floats, so compare the bits.
    cdef const int32_t* bits = <const int32_t*>values
    cdef int32_t best = ordered(bits[0]), first = <int32_t>size, candidate, count = first, i
    for i in range(count):
        candidate = ordered(bits[i])
        best = candidate if candidate > best else best
    best = ordered(best)
    for i in range(count):
        candidate = i if bits[i] == best else count
        first = candidate if candidate < first else first
    return first


cdef inline void add_rows(
    float* total, const float** rows, const float* x, Py_ssize_t count, Py_ssize_t size
) noexcept nogil:
    """total += x @ rows, four rows at a time to spare loads and stores of the total."""
    cdef const float *a
    cdef const float *b
    cdef const float *c
    cdef const float *d
    cdef float xa, xb, xc, xd
    cdef Py_ssize_t row = 0, i
    while row + 4 <= count:
        a, b, c, d = rows[row], rows[row + 1], rows[row + 2], rows[row + 3]
        xa, xb, xc, xd = x[row], x[row + 1], x[row + 2], x[row + 3]
        for i in range(size):
            total[i] += (xa * a[i] + xb * b[i]) + (xc * c[i] + xd * d[i])
        row += 4
    while row < count:
        a, xa = rows[row], x[row]
        for i in range(size):
            total[i] += xa * a[i]
        row += 1


cdef struct Csr:
    const int64_t* indptr
    const int32_t* indices
    const float* values  # NULL where all are 1


cdef Csr view(rows) except *:
    cdef const int64_t[::1] indptr = rows.indptr
    cdef const int32_t[::1] indices = rows.indices
    cdef const float[::1] values = rows.values
    cdef Csr matrix = Csr(&indptr[0], &indices[0], NULL)
    if values is not None:
        matrix.values = &values[0]
    return matrix


cdef inline float value_at(const Csr* matrix, Py_ssize_t at) noexcept nogil:
    return matrix.values[at] if matrix.values != NULL else <float>1


cdef inline void scatter(float* total, const Csr* sums, Py_ssize_t term, float x) noexcept nogil:
    cdef const int32_t* neurons = sums.indices
    cdef const float* values = sums.values
    cdef Py_ssize_t at
    for at in range(sums.indptr[term], sums.indptr[term + 1]):
        total[neurons[at]] += x * values[at]


def squared_lengths(rows, const float[::1] gains, float[::1] out, Py_ssize_t start,
                    Py_ssize_t stop):
    """Each row's squared length, with `gains` as the squared weights of the columns."""
    cdef Csr x = view(rows)
    cdef Py_ssize_t row, at
    cdef double total, value
    with nogil:
        for row in range(start, stop):
            total = 0
            for at in range(x.indptr[row], x.indptr[row + 1]):
                value = value_at(&x, at)
                total += value * value * gains[x.indices[at]]
            out[row] = total


def count_columns(rows, Py_ssize_t start, Py_ssize_t stop):
    """How many of the rows in a range hold each column."""
    cdef Csr x = view(rows)
    result = np.zeros(rows.width, np.int64)
    cdef int64_t[::1] counts = result
    cdef Py_ssize_t at
    with nogil:
        for at in range(x.indptr[start], x.indptr[stop]):
            counts[x.indices[at]] += 1
    return result


def transpose(rows, int64_t[::1] cursors, int32_t[::1] indices, float[::1] values,
              Py_ssize_t start, Py_ssize_t stop):
    """Write a range of rows into their columns, each at its cursor."""
    cdef Csr x = view(rows)
    cdef Py_ssize_t row, at, to
    with nogil:
        for row in range(start, stop):
            for at in range(x.indptr[row], x.indptr[row + 1]):
                to = cursors[x.indices[at]]
                cursors[x.indices[at]] = to + 1
                indices[to] = <int32_t>row
                if x.values != NULL:
                    values[to] = x.values[at]


def accumulate(carried, columns, const int32_t[::1] winners, const float[::1] pulls,
               int64_t[::1] lengths, int32_t[::1] neurons, float[::1] totals, Py_ssize_t start,
               Py_ssize_t stop):
    """For a range of terms, add each document's pull to its winner in the carried sums.

    `columns` lists the documents of each term. The new sums are written end to end from the
    start of `neurons` and `totals`, which need one spare entry. Returns how many there are.
    """
    cdef Csr old = view(carried), new = view(columns)
    cdef Py_ssize_t size = carried.width, filled = 0, first, term, at
    cdef float[::1] total = np.zeros(size, np.float32)
    cdef int32_t[::1] seen_in = np.full(size, -1, np.int32)
    cdef int32_t neuron, document
    with nogil:
        for term in range(start, stop):
            first = filled
            for at in range(old.indptr[term], old.indptr[term + 1]):
                neuron = old.indices[at]
                neurons[filled] = neuron
                filled += seen_in[neuron] != term
                seen_in[neuron] = <int32_t>term
                total[neuron] += old.values[at]
            for at in range(new.indptr[term], new.indptr[term + 1]):
                document = new.indices[at]
                neuron = winners[document]
                # Always write, and advance only for a new neuron: a branch here is a coin toss.
                neurons[filled] = neuron
                filled += seen_in[neuron] != term
                seen_in[neuron] = <int32_t>term
                total[neuron] += pulls[document] * value_at(&new, at)
            for at in range(first, filled):
                totals[at] = total[neurons[at]]
                total[neurons[at]] = 0
            lengths[term] = filled - first
    return filled


def neuron_squares(sums, const float[::1] gains, neighbourhood, Py_ssize_t start,
                   Py_ssize_t stop):
    """What a range of terms adds to the squared length of each neuron's smoothed sums."""
    cdef Smoother s
    _scratch = open_smoother(&s, neighbourhood)
    cdef Csr x = view(sums)
    result = aligned_rows(1, s.size)[0, : s.size]
    cdef float[::1] squares = result
    cdef float* total = &squares[0]
    cdef float* smoothed
    cdef float gain
    cdef Py_ssize_t term, at, i
    with nogil:
        for term in range(start, stop):
            if x.indptr[term] == x.indptr[term + 1]:
                continue
            scatter(s.raw, &x, term, 1)
            smoothed, gain = smooth(&s), gains[term]
            for i in range(s.size):
                total[i] += gain * smoothed[i] * smoothed[i]
            for at in range(x.indptr[term], x.indptr[term + 1]):
                s.raw[x.indices[at]] = 0
    return result


def spread_rows(sums, const int32_t[::1] terms, const float[::1] gains, float[:, ::1] dense,
                Py_ssize_t start, Py_ssize_t stop):
    """Write the sums of a range of `terms`, times their gains, into zeroed dense rows."""
    cdef Csr x = view(sums)
    cdef Py_ssize_t slot
    with nogil:
        for slot in range(start, stop):
            scatter(&dense[slot, 0], &x, terms[slot], gains[terms[slot]])


def search(rows, codebook, const int32_t[::1] previous, const float[::1] pulls,
           const float[::1] squares, int32_t[:, ::1] winners, float[::1] best, float[:, ::1] every,
           Py_ssize_t start, Py_ssize_t stop):
    """Find the best neurons of a range of rows.

    The codebook is the smoothed sums, and smoothing is linear. So a row is matched against the
    sparse, unsmoothed sums, and its scores are smoothed instead:

        score = scale * smooth(row @ sums) + bias

    Common terms have dense rows; rare ones are read from the sums. `winners` has a column for
    the best neuron and may have one for the runner-up. `every`, if given, gets all the scores.
    With `previous`, a row's own pull on its last winner is left out.
    """
    cdef Smoother s
    _scratch = open_smoother(&s, codebook.neighbourhood)
    cdef Csr x = view(rows), sums = view(codebook.sums)
    cdef const int32_t[::1] slots = codebook.slots
    cdef const float[:, ::1] dense = codebook.dense
    cdef const float[::1] gains = codebook.gains, scales = codebook.scales
    cdef const float[::1] biases = codebook.biases
    cdef const float* scale = &scales[0]
    cdef const float* bias = &biases[0]
    cdef bint discount = previous is not None, keep_every = every is not None
    cdef const float* batch[64]
    cdef float batch_x[64]
    cdef float* scores
    cdef Py_ssize_t row, at, count, term, i, rank, winner
    with nogil:
        for row in range(start, stop):
            memset(s.raw, 0, s.size * sizeof(float))
            count = 0
            for at in range(x.indptr[row], x.indptr[row + 1]):
                term = x.indices[at]
                if slots[term] < 0:
                    scatter(s.raw, &sums, term, value_at(&x, at) * gains[term])
                    continue
                batch[count], batch_x[count] = &dense[slots[term], 0], value_at(&x, at)
                count += 1
                if count == 64:
                    add_rows(s.raw, batch, batch_x, count, s.size)
                    count = 0
            add_rows(s.raw, batch, batch_x, count, s.size)
            if discount:
                s.raw[previous[row]] -= pulls[row] * squares[row]
            scores = smooth(&s)
            for i in range(s.size):
                scores[i] = scores[i] * scale[i] + bias[i]
            if keep_every:
                memcpy(&every[row, 0], scores, s.size * sizeof(float))
            for rank in range(winners.shape[1]):
                winner = first_largest(scores, s.size)
                winners[row, rank] = <int32_t>winner
                if rank == 0:
                    best[row] = scores[winner]
                scores[winner] = -3e38
