"""The loops of a network with one hidden layer, all tanh.

All weights are one matrix whose rows span the hidden neurons, padded to a multiple of LANES:
a row an input, a row of hidden biases, and a row a class. The last hidden column is held at 1,
which gives the outputs their bias. Sums never change order with the instruction set.
"""

from libc.math cimport sqrtf
from libc.stdint cimport int32_t, int64_t, uint8_t, uint32_t
from libc.string cimport memcpy, memset

import numpy as np

from kcm.kernels import core

cdef enum:
    LANES = 16
    GROUP = 16


cdef inline float fast_tanh(float x) noexcept nogil:
    """Lambert's continued fraction, within 1e-4. Unlike libm's, it vectorises."""
    x = x if x < <float>4.97 else <float>4.97
    x = x if x > <float>-4.97 else <float>-4.97
    cdef float xx = x * x
    # Without the casts, Cython computes this in double precision.
    return x * (<float>135135 + xx * (<float>17325 + xx * (<float>378 + xx))) / (
        <float>135135 + xx * (<float>62370 + xx * (<float>3150 + xx * <float>28))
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


# The next two work on one vector of LANES columns, which the compiler keeps in a register.
cdef inline void add_scaled(float* total, const float* row, float x) noexcept nogil:
    cdef float line[LANES]
    cdef Py_ssize_t i
    for i in range(LANES):
        line[i] = total[i] + x * row[i]
    memcpy(total, line, sizeof(line))


cdef inline void add_rows(
    float* total, const float* rows, Py_ssize_t width, const int32_t* which, const float* x,
    Py_ssize_t step, Py_ssize_t count
) noexcept nogil:
    """total += x[::step] @ rows[which], in fours so that few additions wait for each other."""
    cdef const float *a
    cdef const float *b
    cdef const float *c
    cdef const float *d
    cdef float line[LANES]
    cdef float four[LANES]
    cdef float xa, xb, xc, xd
    cdef Py_ssize_t group, at, i
    memcpy(line, total, sizeof(line))
    for group in range(count // 4):
        at = 4 * group
        a, b = rows + which[at] * width, rows + which[at + 1] * width
        c, d = rows + which[at + 2] * width, rows + which[at + 3] * width
        xa, xb, xc, xd = x[at * step], x[(at + 1) * step], x[(at + 2) * step], x[(at + 3) * step]
        for i in range(LANES):
            four[i] = (xa * a[i] + xb * b[i]) + (xc * c[i] + xd * d[i])
        add_scaled(line, four, 1)
    for at in range(count - count % 4, count):
        add_scaled(line, rows + which[at] * width, x[at * step])
    memcpy(total, line, sizeof(line))


cdef class Pass:
    """One network on one matrix with sorted rows, with the scratch memory of a single thread."""

    cdef object array
    cdef const float[:, ::1] weights
    cdef const int64_t[::1] indptr, label_indptr
    cdef const int32_t[::1] indices, label_indices
    cdef const float[::1] values
    cdef const int32_t[::1] numbers  # 0, 1, 2 and so on
    # For each of GROUP rows. A row's steps wait for each other, so each is taken for all at once.
    cdef float[:, ::1] kept, hidden, sums, misses, blames
    cdef Py_ssize_t inputs, neurons, width, outputs
    cdef Py_ssize_t vectors  # those that hold hidden neurons
    cdef uint32_t draws

    def __init__(self, weights, Py_ssize_t neurons, rows):
        self.array = self.weights = weights
        self.neurons, self.width = neurons, weights.shape[1]
        self.vectors = (neurons - 1) // LANES + 1
        self.indptr, self.indices, self.values = rows.indptr, rows.indices, rows.values
        self.inputs, self.outputs = rows.width, len(weights) - rows.width - 1
        self.numbers = np.arange(max(self.outputs, GROUP), dtype=np.int32)
        self.hidden, self.blames = core.aligned_rows(2 * GROUP, self.width).reshape(2, GROUP, -1)
        self.sums, self.misses = np.zeros((2, GROUP, self.outputs), np.float32)
        self.kept = np.zeros((GROUP, rows.lengths.max(initial=0) + 1), np.float32)
        self.draws = 0

    cdef inline void drop_inputs(self, float* x, Py_ssize_t count, float dropout) noexcept nogil:
        cdef uint32_t bar = <uint32_t>(dropout * 65536), first = self.draws, noise
        cdef float factor = 1 / (1 - dropout)
        cdef int32_t at
        for at in range(<int32_t>count):
            noise = (first + <uint32_t>at) * 0x9E3779B1U
            noise = (noise ^ (noise >> 15)) * 0x2C1B3C6DU
            noise = (noise ^ (noise >> 12)) * 0x297A2D39U
            x[at] *= factor if noise >> 16 >= bar else <float>0
        self.draws += <uint32_t>count

    cdef inline void forward(
        self, const int64_t* rows, Py_ssize_t size, float dropout
    ) noexcept nogil:
        """Fill `kept`, `hidden` and `sums` for up to GROUP rows."""
        cdef Py_ssize_t width = self.width, nth, first, count, vector, i
        cdef const float* weights = &self.weights[0, 0]
        cdef float* hidden
        for nth in range(size):
            first = self.indptr[rows[nth]]
            count = self.indptr[rows[nth] + 1] - first
            memcpy(&self.kept[nth, 0], &self.values[0] + first, count * sizeof(float))
            if dropout:
                self.drop_inputs(&self.kept[nth, 0], count, dropout)
        for nth in range(size):
            first = self.indptr[rows[nth]]
            for vector in range(self.vectors):
                hidden = &self.hidden[nth, vector * LANES]
                memcpy(hidden, &self.weights[self.inputs, vector * LANES], LANES * sizeof(float))
                add_rows(hidden, weights + vector * LANES, width, &self.indices[0] + first,
                         &self.kept[nth, 0], 1, self.indptr[rows[nth] + 1] - first)
        for nth in range(size):
            hidden = &self.hidden[nth, 0]
            for i in range(self.vectors * LANES):
                hidden[i] = fast_tanh(hidden[i])
            hidden[self.neurons] = 1
        for nth in range(size):
            hidden = &self.hidden[nth, 0]
            for i in range(self.outputs):
                self.sums[nth, i] = dot(hidden, &self.weights[self.inputs + 1 + i, 0], width)

    cdef inline void backward(
        self, const int64_t* rows, Py_ssize_t size, const float* row_weights, float factor,
        float slope, float* gradient
    ) noexcept nogil:
        """After `forward`, add the gradient of factor * weight * sum((output - target)^2) / 2.

        It leaves output - target in `misses`. A `slope` below 1 lifts tanh's flat ends, so that a
        confidently wrong output still learns.
        """
        cdef Py_ssize_t width = self.width, nth, first, at, vector, i
        cdef const int32_t* numbers = &self.numbers[0]
        cdef float* deltas = &self.sums[0, 0]
        cdef float* misses = &self.misses[0, 0]
        cdef float* hidden
        cdef float* blame
        cdef float* column
        cdef bint dense = True
        cdef float output, one = 1
        for i in range(size * self.outputs):
            output = fast_tanh(deltas[i])
            misses[i], deltas[i] = output + one, factor * (one - slope * output * output)
        for nth in range(size):
            for at in range(self.label_indptr[rows[nth]], self.label_indptr[rows[nth] + 1]):
                self.misses[nth, self.label_indices[at]] -= 2
            for i in range(self.outputs):
                self.sums[nth, i] *= row_weights[rows[nth]] * self.misses[nth, i]
            dense &= self.indptr[rows[nth] + 1] - self.indptr[rows[nth]] == self.inputs
        for vector in range(width // LANES):
            column = gradient + vector * LANES
            for i in range(self.outputs):
                add_rows(column + (self.inputs + 1 + i) * width, &self.hidden[0, vector * LANES],
                         width, numbers, deltas + i, self.outputs, size)
        for vector in range(self.vectors):
            column = gradient + vector * LANES
            for nth in range(size):
                hidden, blame = &self.hidden[nth, vector * LANES], &self.blames[nth, vector * LANES]
                memset(blame, 0, LANES * sizeof(float))
                add_rows(blame, &self.weights[self.inputs + 1, vector * LANES], width, numbers,
                         &self.sums[nth, 0], 1, self.outputs)
                for i in range(LANES):
                    blame[i] *= one - hidden[i] * hidden[i]
                add_scaled(column + self.inputs * width, blame, 1)
                first = self.indptr[rows[nth]]
                for at in range(0 if dense else self.indptr[rows[nth] + 1] - first):
                    add_scaled(column + self.indices[first + at] * width, blame, self.kept[nth, at])
            # Rows that have every input are added up before the gradient is touched.
            for at in range(self.inputs if dense else 0):
                add_rows(column + at * width, &self.blames[0, vector * LANES], width, numbers,
                         &self.kept[0, at], self.kept.shape[1], size)

    def activate(self, float[:, ::1] sums, float[:, ::1] hidden, Py_ssize_t start, Py_ssize_t stop):
        """The forward pass, for the rows from start to stop.

        sums: out, (rows, classes): the outputs before their tanh
        hidden: out, (rows, neurons) or None: the hidden neurons after theirs
        """
        cdef bint both = hidden is not None
        cdef const int64_t[::1] rows = np.arange(start, stop, dtype=np.int64)
        cdef Py_ssize_t row, nth
        with nogil:
            for row in range(start, stop):
                nth = (row - start) % GROUP
                if nth == 0:
                    self.forward(&rows[row - start], min(stop - row, GROUP), 0)
                memcpy(&sums[row, 0], &self.sums[nth, 0], self.outputs * sizeof(float))
                if both:
                    memcpy(&hidden[row, 0], &self.hidden[nth, 0], self.neurons * sizeof(float))

    def gradient(self, const int64_t[::1] order, labels,
                 const float[::1] weights, float[:, ::1] gradient):
        """Add the gradient over some rows, and return their error.

        order: in, (steps,): the rows
        labels: in, sparse (rows, classes): those whose target is +1
        weights: in, (rows,)
        gradient: in and out, shaped like the network's weights
        """
        cdef double error = 0
        cdef Py_ssize_t step, nth, size, i
        self.label_indptr, self.label_indices = labels.indptr, labels.indices
        with nogil:
            for step in range(order.shape[0]):
                nth = step % GROUP
                if nth == 0:
                    size = min(order.shape[0] - step, GROUP)
                    self.forward(&order[step], size, 0)
                    self.backward(&order[step], size, &weights[0], 1, 1, &gradient[0, 0])
                for i in range(self.outputs):
                    error += 0.5 * weights[order[step]] * self.misses[nth, i] * self.misses[nth, i]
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
        cdef Py_ssize_t start = 0, stop, size, step, row, at, count, i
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
                stop = min(start + batch, order.shape[0])
                for step in range(start, stop):
                    row = order[step]
                    if (step - start) % GROUP == 0:
                        size = min(stop - step, GROUP)
                        self.forward(&order[step], size, dropout)
                        self.backward(&order[step], size, &weights[0], <float>1 / batch, 0.9,
                                      &state[0, 0, 0])
                    for at in range(self.indptr[row], self.indptr[row + 1] if count < total else 0):
                        touched[count] = self.indices[at]
                        count += not used[self.indices[at]]
                        used[self.indices[at]] = True
                for at in range(count):
                    row = touched[at]
                    used[row], shrink = False, 1 - rate * decay
                    w, g = &writable[row, 0], &state[0, row, 0]
                    mean, square = &state[1, row, 0], &state[2, row, 0]
                    for i in range(self.width if row > self.inputs else self.vectors * LANES):
                        # The tiny term keeps idle moments from becoming denormal, and slow.
                        mean[i] = <float>0.9 * mean[i] + <float>0.1 * g[i] + tiny - tiny
                        square[i] = <float>0.99 * square[i] + <float>0.01 * g[i] * g[i] + tiny
                        w[i] = shrink * w[i] - rate * mean[i] / (sqrtf(square[i]) + damping)
                        g[i] = 0
                start += batch
