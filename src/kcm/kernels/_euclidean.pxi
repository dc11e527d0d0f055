# Dense float64 rows, in which NaN is a missing value, under the Euclidean metric. Included by
# _core.pyx.


cdef inline double squared_distance(
    const double* x, const double* w, Py_ssize_t width
) noexcept nogil:
    cdef double totals[8]  # so that no addition waits for the one before
    cdef double difference
    cdef Py_ssize_t group, k
    memset(totals, 0, sizeof(totals))
    for group in range(width // 8):
        for k in range(8):
            difference = x[8 * group + k] - w[8 * group + k]
            difference = difference * difference
            totals[k] += difference if difference == difference else 0
    for k in range(width - width % 8, width):
        if x[k] == x[k]:
            totals[0] += (x[k] - w[k]) * (x[k] - w[k])
    for k in range(1, 8):
        totals[0] += totals[k]
    return totals[0]


def nearest_exactly(const double[:, ::1] rows, codebook, const int32_t[::1] excluded):
    """Each row's nearest neuron, as float64 arithmetic finds it.

    The scores x·w - |w|²/2 are computed in float32, and are then off by less than
    error * (|x|²/2 + |w|²). All the neurons that might be the best are compared in float64.

    rows: in, (rows, columns)
    codebook: in: a `DenseCodebook`, whose biases have error * |w|² added
    excluded: in, (rows,) or None: a neuron that may not win
    Returns the neurons, with -1 for a row that has no value, and the squared distances.
    """
    cdef const double[:, ::1] weights = codebook.weights
    cdef const float[:, ::1] by_column = codebook.by_column
    cdef const float[::1] biases = codebook.biases, margins = codebook.margins
    cdef Py_ssize_t count = rows.shape[0], width = rows.shape[1], size = biases.shape[0]
    results = np.empty(count, np.int32), np.empty(count)
    cdef int32_t[::1] winners = results[0]
    cdef double[::1] squares = results[1]
    cdef float[:, ::1] tile = aligned_rows(2 * TILE, width), scores = aligned_rows(2 * TILE, size)
    cdef Matrix part = Matrix(&tile[0, 0], tile.shape[1], 1)
    cdef double scale = codebook.scale, error = codebook.error, length, square
    cdef const double* x
    cdef float* line
    cdef float bar
    cdef int32_t missing[2 * TILE]
    cdef int32_t rivals, absent, skipped, winner
    cdef Py_ssize_t band, first, height, row, k, i
    cdef bint excluding = excluded is not None and size > 1
    with nogil:
        for band in range((count + 2 * TILE - 1) // (2 * TILE)):
            first = band * 2 * TILE
            height = min(count - first, 2 * TILE)
            for row in range(height):
                x, line, absent = &rows[first + row, 0], &tile[row, 0], 0
                for k in range(width):
                    line[k] = <float>(x[k] * scale)
                    absent += line[k] != line[k]
                missing[row] = absent
                memcpy(&scores[row, 0], &biases[0], size * sizeof(float))
                for k in range(width if absent else 0):
                    if x[k] != x[k]:
                        line[k] = 0
                        for i in range(size):
                            scores[row, i] += <float>0.5 * by_column[k, i] * by_column[k, i]
            add_product(&scores[0, 0], part, &by_column[0, 0], height, width, by_column.shape[1])
            for row in range(height):
                x, line = &rows[first + row, 0], &scores[row, 0]
                skipped = excluded[first + row] if excluding else -1
                if skipped >= 0:
                    line[skipped] = -3e38
                winner = first_largest(line, size)
                square = squared_distance(x, &weights[winner, 0], width)
                # |x|² is at most twice the sum of |w|² and the squared distance.
                length = 2 * error * square * scale * scale + 2 * margins[winner]
                bar, rivals = <float>(line[winner] - 2 * margins[winner] - length - 1e-30), 0
                for i in range(size):
                    rivals += not line[i] < bar  # so that an overflow's NaN counts
                if rivals > 1:
                    square = INFINITY
                    for i in range(size):
                        if not line[i] < bar and i != skipped:
                            length = squared_distance(x, &weights[i, 0], width)
                            if length < square:
                                winner, square = <int32_t>i, length
                winners[first + row] = winner if missing[row] < width else -1
                squares[first + row] = square
    return results


def all_squares(const double[:, ::1] rows, const double[:, ::1] by_column):
    """The squared distance from each row to each neuron.

    rows: in, (rows, columns)
    by_column: in, (columns, neurons): the weights
    Returns (rows, neurons).
    """
    result = np.zeros((rows.shape[0], by_column.shape[1]))
    cdef double[:, ::1] squares = result
    cdef Py_ssize_t row, k, i
    cdef double x
    with nogil:
        for row in range(rows.shape[0]):
            for k in range(rows.shape[1]):
                x = rows[row, k]
                for i in range(by_column.shape[1] if x == x else 0):
                    squares[row, i] += (x - by_column[k, i]) * (x - by_column[k, i])
    return result


def add_rows(const double[:, ::1] rows, const int32_t[::1] winners, const double[::1] weights,
             double[:, ::1] sums, double[:, ::1] masses):
    """Add weighted rows to their winners' sums.

    rows: in, (rows, columns)
    winners, weights: in, (rows,): a row whose winner is -1 is left out
    sums, masses: in and out, (neurons, columns): of the values, and of their weights
    """
    cdef Py_ssize_t row, k
    cdef const double* x
    cdef double* total
    cdef double* mass
    cdef double weight
    with nogil:
        for row in range(rows.shape[0]):
            if winners[row] >= 0:
                x, weight = &rows[row, 0], weights[row]
                total, mass = &sums[winners[row], 0], &masses[winners[row], 0]
                for k in range(rows.shape[1]):
                    total[k] += weight * (x[k] if x[k] == x[k] else 0)
                    mass[k] += weight if x[k] == x[k] else 0
