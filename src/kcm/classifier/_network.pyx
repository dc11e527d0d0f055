"""The loops of a network with one hidden layer, all tanh.

All weights are one matrix whose rows span the hidden neurons, padded to a multiple of LANES:
a row an input, a row of hidden biases, and a row a class. The last hidden column is held at 1,
which gives the outputs their bias. Sums never change order with the instruction set.
"""

from libc.math cimport sqrtf
from libc.stdint cimport int32_t, int64_t, uint8_t, uint32_t
from libc.string cimport memcpy, memset

import numpy as np

cdef enum:
    LANES = 16


cdef inline float fast_tanh(float x) noexcept nogil:
    """Lambert's continued fraction, within 1e-4. Unlike libm's, it vectorises."""
    x = x if x < <float>4.97 else <float>4.97
    x = x if x > <float>-4.97 else <float>-4.97
    cdef float xx = x * x
    return x * (135135 + xx * (17325 + xx * (378 + xx))) / (
        135135 + xx * (62370 + xx * (3150 + xx * 28))
    )


cdef inline float dot(const float* a, const float* b, Py_ssize_t size) noexcept nogil:
    cdef float lanes[LANES]
    cdef Py_ssize_t block, i
    for i in range(LANES):
        lanes[i] = a[i] * b[i]
    for block in range(1, size // LANES):
        for i in range(LANES):
            lanes[i] += a[block * LANES + i] * b[block * LANES + i]
    for i in range(4):
        lanes[i] = (lanes[i] + lanes[i + 4]) + (lanes[i + 8] + lanes[i + 12])
    return (lanes[0] + lanes[2]) + (lanes[1] + lanes[3])


cdef inline void add_scaled(
    float* total, const float* row, float x, Py_ssize_t size
) noexcept nogil:
    cdef Py_ssize_t i
    for i in range(size):
        total[i] += x * row[i]


cdef class Pass:
    """One network on one matrix, with the scratch memory of a single thread."""

    cdef object array
    cdef const float[:, ::1] weights
    cdef const int64_t[::1] indptr, label_indptr
    cdef const int32_t[::1] indices, label_indices
    cdef const float[::1] values
    cdef float[::1] hidden, blame, sums, targets, kept
    cdef Py_ssize_t inputs, neurons, width, classes
    cdef uint32_t noise

    def __init__(self, weights, Py_ssize_t neurons, rows):
        self.array = self.weights = weights
        self.neurons, self.width = neurons, weights.shape[1]
        self.indptr, self.indices, self.values = rows.indptr, rows.indices, rows.values
        self.inputs, self.classes = rows.width, len(weights) - rows.width - 1
        self.hidden, self.blame = np.zeros((2, self.width), np.float32)
        self.sums, self.targets = np.zeros((2, self.classes), np.float32)
        self.kept = np.zeros(rows.lengths.max(initial=0) + 1, np.float32)
        self.noise = 1

    cdef inline void forward(self, Py_ssize_t row, float dropout) noexcept nogil:
        cdef Py_ssize_t width = self.width, first = self.indptr[row], at, i, group
        cdef Py_ssize_t count = self.indptr[row + 1] - first
        cdef float* hidden = &self.hidden[0]
        cdef float* x = &self.kept[0]
        cdef const float* weights = &self.weights[0, 0]
        cdef const int32_t* inputs = &self.indices[0] + first
        cdef const float *a
        cdef const float *b
        cdef const float *c
        cdef const float *d
        cdef float xa, xb, xc, xd
        cdef uint32_t bar = <uint32_t>(dropout * 65536)
        for at in range(count):
            x[at] = self.values[first + at]
        for at in range(count if bar else 0):
            self.noise = self.noise * 1664525U + 1013904223U
            x[at] *= (self.noise >> 16 >= bar) / (1 - dropout)
        memcpy(hidden, weights + self.inputs * width, width * sizeof(float))
        for group in range(count // 4):
            at = 4 * group
            a, b = weights + inputs[at] * width, weights + inputs[at + 1] * width
            c, d = weights + inputs[at + 2] * width, weights + inputs[at + 3] * width
            xa, xb, xc, xd = x[at], x[at + 1], x[at + 2], x[at + 3]
            for i in range(width):
                hidden[i] += (xa * a[i] + xb * b[i]) + (xc * c[i] + xd * d[i])
        for at in range(count - count % 4, count):
            add_scaled(hidden, weights + inputs[at] * width, x[at], width)
        for i in range(width):
            hidden[i] = fast_tanh(hidden[i])
        hidden[self.neurons] = 1
        for i in range(self.classes):
            self.sums[i] = dot(hidden, weights + (self.inputs + 1 + i) * width, width)

    cdef inline double backward(
        self, Py_ssize_t row, float weight, float slope, float* gradient
    ) noexcept nogil:
        """Add the gradient of weight * sum((output - target)^2) / 2, and return that error.

        A `slope` below 1 lifts tanh's flat ends, so that a confidently wrong output still learns.
        """
        cdef Py_ssize_t width = self.width, first = self.indptr[row], at, i, place
        cdef float* hidden = &self.hidden[0]
        cdef float* blame = &self.blame[0]
        cdef float output, miss, delta
        cdef double error = 0
        memset(blame, 0, width * sizeof(float))
        self.targets[:] = -1
        for at in range(self.label_indptr[row], self.label_indptr[row + 1]):
            self.targets[self.label_indices[at]] = 1
        for i in range(self.classes):
            output = fast_tanh(self.sums[i])
            miss = output - self.targets[i]
            error += 0.5 * weight * miss * miss
            delta = weight * miss * (1 - slope * output * output)
            place = (self.inputs + 1 + i) * width
            add_scaled(blame, &self.weights[0, 0] + place, delta, width)
            add_scaled(gradient + place, hidden, delta, width)
        for i in range(width):
            blame[i] *= 1 - hidden[i] * hidden[i]
        add_scaled(gradient + self.inputs * width, blame, 1, width)
        for at in range(self.indptr[row + 1] - first):
            if self.kept[at] != 0:
                add_scaled(gradient + self.indices[first + at] * width, blame, self.kept[at], width)
        return error

    def activate(self, float[:, ::1] sums, float[:, ::1] hidden, Py_ssize_t start, Py_ssize_t stop):
        """The forward pass, for the rows from start to stop.

        sums: out, (rows, classes): the outputs before their tanh
        hidden: out, (rows, neurons) or None: the hidden neurons after theirs
        """
        cdef bint both = hidden is not None
        cdef Py_ssize_t row
        with nogil:
            for row in range(start, stop):
                self.forward(row, 0)
                memcpy(&sums[row, 0], &self.sums[0], self.classes * sizeof(float))
                if both:
                    memcpy(&hidden[row, 0], &self.hidden[0], self.neurons * sizeof(float))

    def gradient(self, const int64_t[::1] order, labels,
                 const float[::1] weights, float[:, ::1] gradient):
        """Add the gradient over some rows, and return their error.

        order: in, (steps,): the rows
        labels: in, sparse (rows, classes): those whose target is +1
        weights: in, (rows,)
        gradient: in and out, shaped like the network's weights
        """
        cdef double error = 0
        cdef Py_ssize_t step, row
        self.label_indptr, self.label_indices = labels.indptr, labels.indices
        with nogil:
            for step in range(order.shape[0]):
                row = order[step]
                self.forward(row, 0)
                error += self.backward(row, weights[row], 1, &gradient[0, 0])
        return error

    def adam(self, const int64_t[::1] order, labels, const float[::1] weights,
             float[:, :, ::1] state, Py_ssize_t batch, float rate, float decay, float dropout,
             float damping):
        """Adam steps over some rows, which change the network's weights in place.

        Only the weights of inputs that a batch uses are touched, so the cost follows the non-zeros.

        order: in, (steps,): the rows
        labels: in, sparse (rows, classes): those whose target is +1
        weights: in, (rows,)
        state: in and out, (3, *the weights' shape): the gradient and its two moments
        """
        cdef Py_ssize_t total = self.weights.shape[0], always = total - self.inputs
        cdef float[:, ::1] writable = self.array
        cdef uint8_t[::1] used = np.zeros(total, np.uint8)
        cdef int32_t[::1] touched = np.empty(total + 1, np.int32)
        cdef Py_ssize_t start = 0, step, row, at, count, i
        cdef float *w
        cdef float *g
        cdef float *mean
        cdef float *square
        cdef float shrink, tiny = 1e-20
        self.label_indptr, self.label_indices = labels.indptr, labels.indices
        with nogil:
            for i in range(always):
                touched[i] = <int32_t>(self.inputs + i)
            while start < order.shape[0]:
                count = always
                for step in range(start, min(start + batch, order.shape[0])):
                    row = order[step]
                    self.forward(row, dropout)
                    self.backward(row, weights[row] / batch, 0.9, &state[0, 0, 0])
                    for at in range(self.indptr[row], self.indptr[row + 1] if count < total else 0):
                        touched[count] = self.indices[at]
                        count += not used[self.indices[at]]
                        used[self.indices[at]] = True
                for at in range(count):
                    row = touched[at]
                    used[row], shrink = False, 1 - rate * decay
                    w, g = &writable[row, 0], &state[0, row, 0]
                    mean, square = &state[1, row, 0], &state[2, row, 0]
                    for i in range(self.width):
                        # The tiny term keeps idle moments from becoming denormal, and slow.
                        mean[i] = <float>0.9 * mean[i] + <float>0.1 * g[i] + tiny - tiny
                        square[i] = <float>0.99 * square[i] + <float>0.01 * g[i] * g[i] + tiny
                        w[i] = shrink * w[i] - rate * mean[i] / (sqrtf(square[i]) + damping)
                        g[i] = 0
                start += batch
