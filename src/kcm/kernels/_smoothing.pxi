# The Gaussian neighbourhood on the grid. Included by _core.pyx.

cdef enum:
    TAPS = 2  # a smoothing pass reaches this many cells each way


cdef struct Smoother:
    Py_ssize_t size, columns, radius
    const float* taps  # the weight at each distance
    const float* edges  # for each distance, the weights to the left and right; 0 across an edge
    float* raw  # the input, with zeros before and after it
    float* half
    float* out


cdef open_smoother(Smoother* smoother, neighbourhood):
    """Point a smoother at fresh scratch memory, which the caller must keep."""
    cdef const float[::1] taps = neighbourhood.taps
    cdef const float[:, ::1] edges = neighbourhood.edges
    smoother.size, smoother.columns = edges.shape[1], neighbourhood.grid.columns
    smoother.radius = taps.shape[0] - 1
    smoother.taps, smoother.edges = &taps[0], &edges[0, 0]
    cdef Py_ssize_t margin = (smoother.radius * smoother.columns // LANES + 1) * LANES
    cdef float[:, ::1] scratch = aligned_rows(3, smoother.size + 2 * margin + 64)
    smoother.raw, smoother.half = &scratch[0, margin], &scratch[1, margin]
    smoother.out = &scratch[2, margin]
    return scratch


cdef inline void smooth_down(
    float* out, const float* base, const float* x, const float* taps, Py_ssize_t near,
    Py_ssize_t step, Py_ssize_t size
) noexcept nogil:
    cdef Py_ssize_t a = near * step, b = a + step, i
    cdef float wa = taps[near], wb = taps[near + 1]
    for i in range(size):
        out[i] = base[i] + (wa * (x[i - a] + x[i + a]) + wb * (x[i - b] + x[i + b]))


cdef inline void smooth_across(
    float* out, const float* base, const float* x, const float* edges, Py_ssize_t near,
    Py_ssize_t size
) noexcept nogil:
    cdef const float* w = edges + 2 * near * size
    cdef const float* left = x - near
    cdef const float* right = x + near
    cdef Py_ssize_t i
    for i in range(size):
        out[i] = base[i] + (
            (w[i] * left[i] + w[size + i] * right[i])
            + (w[2 * size + i] * left[i - 1] + w[3 * size + i] * right[i + 1])
        )


cdef inline float* smooth(const Smoother* s) noexcept nogil:
    """Convolve `raw` with the neighbourhood, one grid axis after the other."""
    cdef Py_ssize_t group
    if s.radius == 0:
        memcpy(s.out, s.raw, s.size * sizeof(float))
        return s.out
    smooth_down(s.half, s.raw, s.raw, s.taps, 1, s.columns, s.size)
    for group in range(1, s.radius // TAPS):
        smooth_down(s.half, s.half, s.raw, s.taps, 1 + group * TAPS, s.columns, s.size)
    smooth_across(s.out, s.half, s.half, s.edges, 1, s.size)
    for group in range(1, s.radius // TAPS):
        smooth_across(s.out, s.out, s.half, s.edges, 1 + group * TAPS, s.size)
    return s.out


cdef inline void scatter(float* total, const Csr* sums, Py_ssize_t term, float x) noexcept nogil:
    cdef const int32_t* neurons = sums.indices
    cdef const float* values = sums.values
    cdef Py_ssize_t at
    for at in range(sums.indptr[term], sums.indptr[term + 1]):
        total[neurons[at]] += x * values[at]


cdef inline float* smooth_term(const Smoother* s, const Csr* sums, Py_ssize_t term) noexcept nogil:
    """One term's smoothed sum at every neuron."""
    cdef Py_ssize_t at
    scatter(s.raw, sums, term, 1)
    smooth(s)
    for at in range(sums.indptr[term], sums.indptr[term + 1]):
        s.raw[sums.indices[at]] = 0
    return s.out
