# Sparse and dense algebra, which knows nothing of maps. Included by _core.pyx.

cdef enum:
    LANES = 16  # floats in a cache line
    RUN = 256  # as many bytes as a 16-bit sum can take
    TILE = 6  # rows of a dense product that are worked on together


def aligned_rows(Py_ssize_t rows, Py_ssize_t length, dtype=np.float32):
    """Zeroed rows, each padded to whole cache lines."""
    size = np.dtype(dtype).itemsize
    width = (length * size + 63) // 64 * 64
    memory = np.zeros(rows * width + 64, np.uint8)
    skip = -memory.ctypes.data % 64
    return memory[skip : skip + rows * width].view(dtype).reshape(rows, width // size)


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


def squared_lengths(rows, const float[::1] squared_weights, float[::1] out, Py_ssize_t start,
                    Py_ssize_t stop):
    """Each row's sum of value² * squared weight, for the rows from start to stop.

    rows: in, sparse (rows, columns)
    squared_weights: in, (columns,)
    out: out, (rows,)
    """
    cdef Csr x = view(rows)
    cdef Py_ssize_t row, at
    cdef double total, value
    with nogil:
        for row in range(start, stop):
            total = 0
            for at in range(x.indptr[row], x.indptr[row + 1]):
                value = value_at(&x, at)
                total += value * value * squared_weights[x.indices[at]]
            out[row] = total


def count_columns(rows, Py_ssize_t start, Py_ssize_t stop):
    """How many of the rows from start to stop hold each column.

    rows: in, sparse (rows, columns)
    Returns (columns,).
    """
    cdef Csr x = view(rows)
    result = np.zeros(rows.width, np.int64)
    cdef int64_t[::1] counts = result
    cdef Py_ssize_t at
    with nogil:
        for at in range(x.indptr[start], x.indptr[stop]):
            counts[x.indices[at]] += 1
    return result


def transpose(rows, int64_t[::1] cursors, int32_t[::1] indices, float[::1] values, Py_ssize_t start,
              Py_ssize_t stop):
    """Write the rows from start to stop into a transposed matrix.

    rows: in, sparse (rows, columns)
    cursors: in and out, (columns,): where each column's next entry goes
    indices, values: out, (entries,): of the transposed matrix; no values for binary rows
    """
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


cdef inline void add_floats(
    float* total, const float* rows, Py_ssize_t stride, const int32_t* slots, const float* x,
    Py_ssize_t count, Py_ssize_t size
) noexcept nogil:
    """total += x @ rows[slots], four rows at a time to spare loads and stores of the total."""
    cdef const float *a
    cdef const float *b
    cdef const float *c
    cdef const float *d
    cdef float xa, xb, xc, xd
    cdef Py_ssize_t group, row, i
    for group in range(count // 4):
        row = 4 * group
        a, b = rows + slots[row] * stride, rows + slots[row + 1] * stride
        c, d = rows + slots[row + 2] * stride, rows + slots[row + 3] * stride
        xa, xb, xc, xd = x[row], x[row + 1], x[row + 2], x[row + 3]
        for row in range(row + 8, min(row + 12, count)):
            for i in range(min(size // LANES, 4)):
                prefetch(rows + slots[row] * stride + i * LANES)
        for i in range(size):
            total[i] += (xa * a[i] + xb * b[i]) + (xc * c[i] + xd * d[i])
    for row in range(count - count % 4, count):
        a, xa = rows + slots[row] * stride, x[row]
        for i in range(size):
            total[i] += xa * a[i]


def project(rows, const float[::1] by_row, const float[::1] by_column, const float[:, ::1] dense,
            float[:, ::1] out, Py_ssize_t start, Py_ssize_t stop):
    """out += diag(by_row) @ rows @ diag(by_column) @ dense, for the rows from start to stop.

    rows: in, sparse (rows, columns)
    by_row, by_column: in, (rows,) and (columns,), or None
    dense: in, (columns, width)
    out: in and out, (rows, width)
    """
    cdef Csr x = view(rows)
    cdef float values[RUN]
    cdef bint has_row = by_row is not None, has_column = by_column is not None
    cdef Py_ssize_t width = dense.shape[1], row, at, count, i
    cdef float factor
    with nogil:
        for row in range(start, stop):
            at, factor = x.indptr[row], by_row[row] if has_row else <float>1
            while at < x.indptr[row + 1]:
                count = min(x.indptr[row + 1] - at, RUN)
                for i in range(count):
                    values[i] = factor * value_at(&x, at + i)
                for i in range(count if has_column else 0):
                    values[i] *= by_column[x.indices[at + i]]
                add_floats(&out[row, 0], &dense[0, 0], width, x.indices + at, values, count, width)
                at += count


cdef struct Matrix:
    const float* values
    Py_ssize_t down, across  # steps from one row, and from one column, to the next


cdef inline void add_product(
    float* out, Matrix left, const float* right, Py_ssize_t height, Py_ssize_t depth,
    Py_ssize_t width
) noexcept nogil:
    """out += left @ right, in tiles that stay in registers."""
    cdef float totals[TILE][LANES]
    cdef const float* x[TILE]
    cdef const float* w
    cdef Py_ssize_t band, tile, row, k, i
    for band in range((height + TILE - 1) // TILE):
        for row in range(TILE):
            x[row] = left.values + min(band * TILE + row, height - 1) * left.down
        for tile in range(width // LANES):
            memset(totals, 0, sizeof(totals))
            for k in range(depth):
                w = right + k * width + tile * LANES
                for i in range(LANES):
                    for row in range(TILE):
                        totals[row][i] += x[row][k * left.across] * w[i]
            for row in range(min(height - band * TILE, TILE)):
                for i in range(LANES):
                    out[(band * TILE + row) * width + tile * LANES + i] += totals[row][i]


def multiply(const float[:, :] left, const float[:, ::1] right, float[:, ::1] out, Py_ssize_t start,
             Py_ssize_t stop):
    """out += left @ right, for the rows from start to stop.

    left: in, (rows, depth)
    right: in, (depth, width), from `aligned_rows`
    out: in and out, (rows, width), from `aligned_rows`
    """
    cdef Matrix part = Matrix(NULL, left.strides[0] // 4, left.strides[1] // 4)
    cdef Py_ssize_t depth = left.shape[1], run
    with nogil:
        for run in range((depth + RUN - 1) // RUN):
            part.values = &left[start, run * RUN]
            add_product(&out[start, 0], part, &right[run * RUN, 0], stop - start,
                        min(depth - run * RUN, RUN), right.shape[1])


cdef inline void rotate(
    double* a, double* b, double cosine, double sine, Py_ssize_t size, Py_ssize_t step
) noexcept nogil:
    cdef Py_ssize_t i
    for i in range(size):
        a[i * step], b[i * step] = (
            cosine * a[i * step] - sine * b[i * step], sine * a[i * step] + cosine * b[i * step]
        )


def diagonalise(double[:, ::1] matrix):
    """Jacobi's eigenvalue method, for a small symmetric matrix.

    LAPACK would wake BLAS threads that then spin on our cores, and its bits vary with the CPU.

    matrix: in and out, (size, size): left with the eigenvalues on its diagonal
    Returns the eigenvectors as rows, (size, size).
    """
    cdef Py_ssize_t size = matrix.shape[0], p, q, _sweep, turns
    result = np.eye(size)
    cdef double[:, ::1] axes = result
    cdef double negligible = 1e-9 * np.abs(matrix).max(), ratio, tangent, cosine
    with nogil:
        for _sweep in range(30):
            turns = 0
            for p in range(size):
                for q in range(p + 1, size):
                    if not fabs(matrix[p, q]) > negligible:
                        continue
                    ratio = (matrix[q, q] - matrix[p, p]) / (2 * matrix[p, q])
                    tangent = (1 if ratio >= 0 else -1) / (fabs(ratio) + sqrt(ratio * ratio + 1))
                    cosine = 1 / sqrt(tangent * tangent + 1)
                    rotate(&matrix[p, 0], &matrix[q, 0], cosine, tangent * cosine, size, 1)
                    rotate(&matrix[0, p], &matrix[0, q], cosine, tangent * cosine, size, size)
                    rotate(&axes[p, 0], &axes[q, 0], cosine, tangent * cosine, size, 1)
                    turns += 1
            if not turns:
                break
    return result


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


cdef inline int32_t count_above(const int32_t* bits, Py_ssize_t size, int32_t bar) noexcept nogil:
    cdef int32_t count = 0
    cdef Py_ssize_t i
    for i in range(size):
        count += bits[i] > bar
    return count


def top_per_row(rows, int32_t[:, ::1] columns, float[:, ::1] best, Py_ssize_t start,
                Py_ssize_t stop):
    """The largest positive values of the rows from start to stop, in falling order.

    They are chosen and ranked by counting larger ones, which vectorises as sorting does not.
    Positive floats compare as their bits do.

    rows: in, sparse (rows, columns), without NaN
    columns: out, (rows, most): where the values stand
    best: in and out, (rows, most): the values; it starts as zeros
    """
    cdef Csr x = view(rows)
    cdef Py_ssize_t most = best.shape[1], row, at, size, kept, rank, ties
    cdef int32_t[:, ::1] chosen = aligned_rows(3, most + 1, np.int32)
    cdef int32_t* values = &chosen[0, 0]
    cdef const int32_t* bits
    cdef int32_t low, high, middle, count
    with nogil:
        for row in range(start, stop):
            bits, size = <const int32_t*>x.values + x.indptr[row], x.indptr[row + 1] - x.indptr[row]
            # The lowest bar that at most `most` values are above lies between `low` and `high`.
            low, high, count = 0, 0x7FFFFFFF if size > most else 0, 0
            while low < high and count != most:
                middle = low + (high - low) // 2
                count = count_above(bits, size, middle)
                if count <= most:
                    high = middle
                else:
                    low = middle + 1
            kept, ties = 0, most - count_above(bits, size, high) if high else 0
            memset(values, 0, chosen.strides[0])
            for at in range(size):
                values[kept], chosen[1, kept] = bits[at], x.indices[x.indptr[row] + at]
                kept += (bits[at] > high) | (bits[at] == high) & (ties > 0)
                ties -= bits[at] == high
            values[kept] = 0
            memset(&chosen[2, 0], 0, chosen.strides[0])
            for at in range(kept):
                rank = count_above(values, (kept + LANES - 1) // LANES * LANES, values[at])
                chosen[2, rank] += 1  # equal values follow each other in their order
                rank += chosen[2, rank] - 1
                best[row, rank], columns[row, rank] = (<float*>values)[at], chosen[1, at]


def non_negative_least_squares(const float[:, ::1] gram, const float[:, ::1] products, int steps):
    """For each row x, the amounts a >= 0 that bring a @ B nearest to x, by coordinate descent.

    The longest step goes first, so that of several like rows of B the best one takes the amount.

    gram: in, (parts, parts): B @ B.T, with ones on its diagonal
    products: in, (rows, parts): x @ B.T
    Returns (rows, parts).
    """
    cdef Py_ssize_t parts = gram.shape[0], row, part, best, _step
    result = np.zeros((products.shape[0], parts), np.float32)
    cdef float[:, ::1] amounts = result
    cdef float[::1] slopes = np.empty(parts, np.float32)  # (x - a @ B) @ B.T
    cdef float step, longest
    with nogil:
        for row in range(products.shape[0]):
            slopes[:] = products[row]
            for _step in range(steps):
                best, longest = 0, 0
                for part in range(parts):
                    step = max(slopes[part], -amounts[row, part])
                    if step * step > longest * longest:
                        best, longest = part, step
                amounts[row, best] += longest
                for part in range(parts):
                    slopes[part] -= longest * gram[best, part]
    return result
