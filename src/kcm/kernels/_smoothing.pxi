# The Gaussian neighbourhood as som/neighbourhood.py lays it out. Included by _core.pyx.

cdef enum:
    TAPS = 2  # a smoothing pass reaches this many cells each way


cdef struct Smoother:
    Py_ssize_t size, columns, radius, seams
    bint hexagonal, toroidal
    const float* taps  # the weight at each distance in rows
    const float* edges  # for each distance, the weights to the left and right; 0 across an edge
    const float* stamps
    const int32_t* seam_targets
    const int32_t* seam_sources
    const float* seam_weights
    float* raw  # the input, with margins before and after it
    float* half  # the sums down the columns; on a hexagonal grid, the odd distances' follow
    float* out


cdef open_smoother(Smoother* s, neighbourhood):
    """Point a smoother at fresh scratch memory, which the caller must keep."""
    cdef const float[::1] taps = neighbourhood.down, weights = neighbourhood.seams.weights
    cdef const int32_t[::1] targets = neighbourhood.seams.targets
    cdef const int32_t[::1] sources = neighbourhood.seams.sources
    cdef const float[:, ::1] edges = neighbourhood.edges
    cdef const float[:, :, ::1] stamps = neighbourhood.stamps
    grid = neighbourhood.grid
    s.size, s.columns, s.radius = grid.size, grid.columns, neighbourhood.radius
    s.hexagonal, s.toroidal, s.seams = grid.hexagonal, grid.toroidal, len(weights)
    s.taps, s.edges, s.stamps = &taps[0], &edges[0, 0], &stamps[0, 0, 0]
    s.seam_targets, s.seam_sources, s.seam_weights = &targets[0], &sources[0], &weights[0]
    cdef Py_ssize_t margin = (s.radius * s.columns // LANES + 1) * LANES
    cdef float[:, ::1] scratch = aligned_rows(3, (1 + s.hexagonal) * s.size + 2 * margin + 64)
    s.raw, s.half, s.out = &scratch[0, margin], &scratch[1, margin], &scratch[2, margin]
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


cdef inline void smooth_down_hexagons(
    float* even, float* odd, const float* x, const float* taps, Py_ssize_t near, Py_ssize_t step,
    Py_ssize_t size
) noexcept nogil:
    cdef Py_ssize_t a = near * step, b = a + step, i
    cdef float wa = taps[near], wb = taps[near + 1]
    if near == 1:
        for i in range(size):
            odd[i] = wa * (x[i - a] + x[i + a])
        for i in range(size):
            even[i] = x[i] + wb * (x[i - b] + x[i + b])
    else:
        for i in range(size):
            odd[i] += wa * (x[i - a] + x[i + a])
        for i in range(size):
            even[i] += wb * (x[i - b] + x[i + b])


cdef inline void add_to(float* total, const float* more, Py_ssize_t size) noexcept nogil:
    cdef Py_ssize_t i
    for i in range(size):
        total[i] += more[i]


cdef inline float* smooth(const Smoother* s) noexcept nogil:
    """Convolve `raw` with the neighbourhood, one grid axis after the other."""
    cdef Py_ssize_t group, near, at, line = s.columns * sizeof(float)
    cdef float* odd = s.half + s.size
    if s.radius == 0:
        memcpy(s.out, s.raw, s.size * sizeof(float))
        return s.out
    for near in range(s.radius if s.toroidal else 0):
        at = near * s.columns
        memcpy(s.raw + s.size + at, s.raw + at, line)
        memcpy(s.raw - s.columns - at, s.raw + s.size - s.columns - at, line)
    for group in range(s.radius // TAPS):
        near = 1 + group * TAPS
        if s.hexagonal:
            smooth_down_hexagons(s.half, odd, s.raw, s.taps, near, s.columns, s.size)
        else:
            smooth_down(s.half, s.half if group else s.raw, s.raw, s.taps, near, s.columns, s.size)
    for group in range(s.radius // TAPS):
        near = 1 + group * TAPS
        smooth_across(s.out, s.out if group else s.half, s.half, s.edges, near, s.size)
        if s.hexagonal:
            smooth_across(s.out, s.out, odd, s.edges + 2 * (s.radius + 1) * s.size, near, s.size)
    if s.hexagonal:
        add_to(s.out, odd, s.size)
    for at in range(s.seams):
        s.out[s.seam_targets[at]] += s.seam_weights[at] * s.half[s.seam_sources[at]]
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
