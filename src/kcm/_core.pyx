"""The loops of training and labelling.

Kernels take memoryviews and a range, release the GIL and check nothing: Python validates first.
Loops vectorise across neurons and never reorder a sum, so every instruction set gives the same
bits.
"""

from libc.math cimport INFINITY, exp, fabs, sqrt, sqrtf
from libc.stdint cimport int32_t, int64_t, uint8_t, uint16_t, uint32_t
from libc.string cimport memcpy, memset

import numpy as np

include "kernels/_prefetch.pxi"
include "kernels/_algebra.pxi"
include "kernels/_smoothing.pxi"
include "kernels/_euclidean.pxi"
include "kernels/_groups.pxi"
include "kernels/_linkage.pxi"


def accumulate(carried, columns, const int32_t[::1] winners, const float[::1] inverse_norms,
               int64_t[::1] lengths, int32_t[::1] neurons, float[::1] totals, Py_ssize_t start,
               Py_ssize_t stop):
    """Add documents to their winners' sums, for the terms from start to stop.

    carried: in, sparse (terms, neurons): the sums so far
    columns: in, sparse (terms, documents)
    winners, inverse_norms: in, (documents,): each one's neuron, and what it is multiplied by
    lengths: out, (terms,): entries in each term's new sums
    neurons, totals: out, (entries + 1,): the new sums of this range, end to end
    Returns how many entries were written.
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
                total[neuron] += inverse_norms[document] * value_at(&new, at)
            for at in range(first, filled):
                totals[at] = total[neurons[at]]
                total[neurons[at]] = 0
            lengths[term] = filled - first
    return filled


def neuron_squares(sums, const int32_t[::1] terms, const float[::1] squared_weights, neighbourhood,
                   Py_ssize_t start, Py_ssize_t stop):
    """What terms[start:stop] add to the squared norm of each neuron's smoothed sums.

    sums: in, sparse (all terms, neurons)
    terms: in, (some terms,)
    squared_weights: in, (all terms,)
    Returns (neurons,).
    """
    cdef Smoother s
    _scratch = open_smoother(&s, neighbourhood)
    cdef Csr x = view(sums)
    result = aligned_rows(1, s.size)[0, : s.size]
    cdef float[::1] squares = result
    cdef float* total = &squares[0]
    cdef float* smoothed
    cdef float factor
    cdef Py_ssize_t nth, i
    with nogil:
        for nth in range(start, stop):
            smoothed, factor = smooth_term(&s, &x, terms[nth]), squared_weights[terms[nth]]
            for i in range(s.size):
                total[i] += factor * smoothed[i] * smoothed[i]
    return result


def stamped_squares(sums, const int32_t[::1] terms, const float[::1] squared_weights, neighbourhood,
                    Py_ssize_t start, Py_ssize_t stop):
    """`neuron_squares`, with the same arguments, for terms that are on few neurons.

    The neighbourhood, at most LANES wide, is added around each such neuron on a grid with margins.
    So the cost follows those neurons, and not the size of the map.
    """
    cdef Py_ssize_t radius = neighbourhood.radius, side = 2 * radius + 1
    cdef Py_ssize_t columns = neighbourhood.grid.columns, rows = neighbourhood.grid.rows
    cdef Py_ssize_t stride = columns + 2 * radius + LANES, nth, at, image, r, i, cell
    places = neighbourhood.images(stride)
    cdef Csr x = view(sums), images = view(places)
    cdef const float[:, :, ::1] stamps = np.pad(
        neighbourhood.stamps, ((0, 0), (0, 0), (0, LANES - side))
    )
    cdef const int64_t[::1] parities = np.arange(rows * columns, dtype=np.int64) // columns % 2
    planes = np.zeros((2, (rows + 2 * side) * stride), np.float32)
    cdef float[::1] field = planes[0], total = planes[1]
    cdef const float* stamp
    cdef float line[LANES]
    cdef float weight, factor
    with nogil:
        for nth in range(start, stop):
            for at in range(x.indptr[terms[nth]], x.indptr[terms[nth] + 1]):
                stamp, weight = &stamps[parities[x.indices[at]], 0, 0], x.values[at]
                for image in range(images.indptr[x.indices[at]], images.indptr[x.indices[at] + 1]):
                    for r in range(side):
                        cell = images.indices[image] + r * stride
                        for i in range(LANES):
                            line[i] = field[cell + i] + weight * stamp[r * LANES + i]
                        memcpy(&field[cell], line, sizeof(line))
            factor = squared_weights[terms[nth]]
            for at in range(x.indptr[terms[nth]], x.indptr[terms[nth] + 1]):
                for image in range(images.indptr[x.indices[at]], images.indptr[x.indices[at] + 1]):
                    for r in range(side):
                        cell = images.indices[image] + r * stride
                        for i in range(LANES):
                            line[i] = total[cell + i] + factor * field[cell + i] * field[cell + i]
                        memcpy(&total[cell], line, sizeof(line))
                        memset(&field[cell], 0, sizeof(line))
    return planes[1].reshape(-1, stride)[2 * radius :, 2 * radius :][:rows, :columns].ravel()


def neighbour_gaps(codebook, const int64_t[::1] steps, Py_ssize_t start, Py_ssize_t stop):
    """What the terms from start to stop add to the squared distances between neighbours.

    codebook: in
    steps: in, (steps,): the differences between neighbours' numbers
    Returns (steps, neurons): from each neuron to the one so much higher.
    """
    cdef Smoother s
    _scratch = open_smoother(&s, codebook.neighbourhood)
    cdef Csr x = view(codebook.sums)
    cdef const float[::1] squared_weights = codebook.squared_weights, scales = codebook.scales
    result = np.zeros((steps.shape[0], s.size), np.float32)
    cdef float[:, ::1] gaps = result
    cdef float* weights
    cdef const float* others
    cdef float factor
    cdef Py_ssize_t term, nth, i
    with nogil:
        for term in range(start, stop):
            weights, factor = smooth_term(&s, &x, term), squared_weights[term]
            for i in range(s.size):
                weights[i] *= scales[i]
            for nth in range(steps.shape[0]):
                others = weights + steps[nth]
                for i in range(s.size - steps[nth]):
                    gaps[nth, i] += factor * (weights[i] - others[i]) * (weights[i] - others[i])
    return result


def spread_rows(sums, const int32_t[::1] terms, const float[::1] squared_weights,
                float[:, ::1] dense, Py_ssize_t start, Py_ssize_t stop):
    """Write the sums of terms[start:stop], times their squared weights, as dense rows.

    sums: in, sparse (all terms, neurons)
    terms: in, (common terms,)
    squared_weights: in, (all terms,)
    dense: in and out, (common terms, neurons): it starts as zeros
    """
    cdef Csr x = view(sums)
    cdef Py_ssize_t slot
    with nogil:
        for slot in range(start, stop):
            scatter(&dense[slot, 0], &x, terms[slot], squared_weights[terms[slot]])


def column_maxima(sums, const int32_t[::1] terms, const float[::1] squared_weights,
                  Py_ssize_t start, Py_ssize_t stop):
    """Each neuron's largest value in the rows that `spread_rows` would write.

    sums, terms, squared_weights: in, as for `spread_rows`
    Returns (neurons,).
    """
    cdef Csr x = view(sums)
    result = np.zeros(sums.width, np.float32)
    cdef float[::1] maxima = result
    cdef Py_ssize_t slot, at
    cdef float factor
    with nogil:
        for slot in range(start, stop):
            factor = squared_weights[terms[slot]]
            for at in range(x.indptr[terms[slot]], x.indptr[terms[slot] + 1]):
                maxima[x.indices[at]] = max(maxima[x.indices[at]], factor * x.values[at])
    return result


def spread_bytes(sums, const int32_t[::1] terms, const float[::1] squared_weights,
                 const float[::1] per_step, uint8_t[:, ::1] coarse, uint8_t[:, ::1] fine,
                 Py_ssize_t start, Py_ssize_t stop):
    """`spread_rows`, quantized to bytes. Rounding is dithered, so its errors cancel in a sum.

    sums, terms, squared_weights: in, as for `spread_rows`
    per_step: in, (neurons,): what each neuron's values are multiplied by before rounding
    coarse: out, (common terms, neurons)
    fine: out, the same shape, or None: the rounding errors
    """
    cdef Csr x = view(sums)
    cdef Py_ssize_t words = coarse.shape[1] // 2, slot, at, neuron, place
    cdef bint exact = fine is not None
    cdef uint32_t noise
    cdef float value, factor
    cdef int32_t rounded, term
    with nogil:
        for slot in range(start, stop):
            term = terms[slot]
            factor = squared_weights[term]
            memset(&coarse[slot, 0], 0, 2 * words)
            if exact:
                memset(&fine[slot, 0], 128, 2 * words)
            for at in range(x.indptr[term], x.indptr[term + 1]):
                neuron = x.indices[at]
                place = 2 * neuron - (neuron >= words) * (2 * words - 1)
                noise = <uint32_t>term * 0x9E3779B1U + <uint32_t>neuron * 0x85EBCA6BU
                noise = (noise ^ (noise >> 15)) * 0x2C1B3C6DU
                value = factor * x.values[at] * per_step[neuron]
                rounded = <int32_t>(value + <float>(noise >> 16) * <float>(1.0 / 65536))
                coarse[slot, place] = <uint8_t>rounded
                if exact:
                    fine[slot, place] = <uint8_t><int32_t>((value - rounded) * 127 + <float>128.5)


cdef struct Bytes:
    const uint16_t* rows  # neuron i is the low byte of word i, and i + words the high byte
    const float* steps  # what one unit is worth at each neuron
    Py_ssize_t words
    float unit, zero  # a stored byte stands for unit * (byte - zero) steps
    uint16_t* whole
    uint16_t* high
    const uint16_t* zeros


cdef inline void sum_bytes(
    const Bytes* table, const int32_t* slots, Py_ssize_t count
) noexcept nogil:
    """Sum rows without unpacking them. `whole` wraps; the low bytes' sum is whole - (high << 8)."""
    cdef uint16_t* whole = table.whole
    cdef uint16_t* high = table.high
    cdef const uint16_t* rows = table.rows
    cdef const uint16_t *a
    cdef const uint16_t *b
    cdef const uint16_t *c
    cdef const uint16_t *d
    cdef Py_ssize_t words = table.words, group, row, i
    cdef uint16_t kept
    for group in range((count + 3) // 4):
        row, kept = 4 * group, 0xFFFF if group else 0
        a = rows + slots[row] * words
        b = rows + slots[row + 1] * words if row + 1 < count else table.zeros
        c = rows + slots[row + 2] * words if row + 2 < count else table.zeros
        d = rows + slots[row + 3] * words if row + 3 < count else table.zeros
        # Rows are too short for the CPU to see them coming.
        for row in range(4 * group + 4, min(4 * group + 8, count)):
            for i in range(min(words // 32, 16)):
                prefetch(rows + slots[row] * words + 32 * i)
        for i in range(words):
            whole[i], high[i] = (
                (whole[i] & kept) + a[i] + b[i] + c[i] + d[i],
                (high[i] & kept) + (a[i] >> 8) + (b[i] >> 8) + (c[i] >> 8) + (d[i] >> 8),
            )


cdef inline void add_bytes(
    float* total, const Bytes* table, const int32_t* slots, Py_ssize_t count
) noexcept nogil:
    cdef const float* steps = table.steps
    cdef const uint16_t* whole = table.whole
    cdef const uint16_t* high = table.high
    cdef Py_ssize_t words = table.words, run, size, i
    cdef float unit = table.unit, zero
    for run in range((count + RUN - 1) // RUN):
        size = min(count - run * RUN, RUN)
        sum_bytes(table, slots + run * RUN, size)
        zero = table.zero * size
        for i in range(words):
            total[i] += unit * steps[i] * (<uint16_t>(whole[i] - (high[i] << 8)) - zero)
        for i in range(words):
            total[words + i] += unit * steps[words + i] * (high[i] - zero)


cdef inline int32_t wrapped(int32_t place, int32_t side) noexcept nogil:
    return place + side * ((place < 0) - (place >= side))


cdef inline void leave_out(
    float* scores, const float* scale, const Smoother* s, int32_t neuron, float inverse_norm,
    float left_out
) noexcept nogil:
    """Turn cosine scores around a row's last winner into what they would be without that row.

    With unit row u, neuron sum W and share h: (u.W - h) / sqrt(|W|^2 - 2 h u.W + h^2).
    """
    cdef int32_t columns = <int32_t>s.columns, row = neuron // columns, column = neuron % columns
    cdef int32_t rows = <int32_t>s.size // columns, reach = min(s.radius, 2), r, c, i, count = 0
    cdef int32_t top = max(row - reach, 0), bottom = min(row + reach + 1, rows)
    cdef int32_t left = max(column - reach, 0), right = min(column + reach + 1, columns)
    cdef Py_ssize_t side = 2 * s.radius + 1
    cdef const float* stamp = s.stamps + (row % 2 * side + s.radius) * side + s.radius
    if s.toroidal:
        top, left = row - min(reach, (rows - 1) // 2), column - min(reach, (columns - 1) // 2)
        bottom, right = 2 * row - top + 1, 2 * column - left + 1
    cdef int32_t cells[2 * LANES]
    cdef float shares[2 * LANES]
    cdef float cosines[2 * LANES]
    memset(shares, 0, sizeof(shares))
    memset(cosines, 0, sizeof(cosines))
    for r in range(top, bottom):
        for c in range(left, right):
            i = cells[count] = wrapped(r, rows) * columns + wrapped(c, columns)
            shares[count] = stamp[(r - row) * side + c - column] * scale[i]
            cosines[count] = scores[i]
            count += 1
    cdef float share, cosine, square, one = 1, least = 1e-4
    for i in range(2 * LANES):
        share, cosine = left_out * shares[i], cosines[i] * inverse_norm
        square = one - (share + share) * cosine + share * share
        cosines[i] = (cosine - share) / (inverse_norm * sqrtf(square if square > least else least))
    for i in range(count):
        scores[cells[i]] = cosines[i]


cdef inline float* scores_of(
    const Smoother* s, const float* scale, const float* bias
) noexcept nogil:
    cdef float* scores = smooth(s)
    cdef Py_ssize_t i
    for i in range(s.size):
        scores[i] = scores[i] * scale[i] + bias[i]
    return scores


cdef inline bint near_tie(
    const float* scores, const float* noise, float spread, Py_ssize_t winner, Py_ssize_t size
) noexcept nogil:
    cdef float bar = scores[winner] - spread * noise[winner]
    cdef int32_t rivals = 0
    cdef Py_ssize_t i
    for i in range(size):
        rivals += scores[i] + spread * noise[i] >= bar
    return rivals > 1


def search(rows, codebook, table, const float[:, ::1] dense, const float[:, ::1] by_group,
           const int32_t[::1] previous, const float[::1] left_out, const float[::1] inverse_norms,
           float tie_tolerance, int32_t[:, ::1] winners, float[::1] best, float[:, ::1] every,
           Py_ssize_t start, Py_ssize_t stop):
    """Find the best neurons of a range of rows.

    The codebook is the smoothed sums, and smoothing is linear. So a row is matched against the
    sparse, unsmoothed sums, and its scores are smoothed instead:

        score = scale * smooth(row @ sums) + bias + dense row @ directions + by_group

    Rare terms are read from the sums. Common ones have dense rows, as floats or as bytes.

    rows: in, sparse (rows, terms), of which those from start to stop are matched
    codebook, table: in: a `Codebook` and its `DenseRows`
    dense: in, (rows, dimensions) or None
    by_group: in, (rows, groups) or None: added to the scores of each group's neurons
    previous: in, (rows,) or None: last winners, from which the rows themselves are left out
    left_out, inverse_norms: in, (rows,): needed with `previous`; how much of each row is left out
    tie_tolerance: with bytes, the fine ones are added too if a rival is within this many times
        the rounding noise
    winners: out, (rows, 1 or 2): the best neuron, and the runner-up
    best: out, (rows,): the winner's score, without those last two parts
    every: out, (rows, neurons) or None: all the scores
    """
    cdef Smoother s
    _scratch = open_smoother(&s, codebook.neighbourhood)
    cdef Csr x = view(rows), sums = view(codebook.sums)
    cdef const float[::1] squared_weights = codebook.squared_weights, scales = codebook.scales
    cdef const float[::1] biases = codebook.biases, steps = table.steps, noise = table.noise
    cdef const int32_t[::1] slots = table.slots
    cdef const float[:, ::1] floats = table.floats
    cdef const uint8_t[:, ::1] coarse_rows = table.coarse, fine_rows = table.fine
    cdef bint in_bytes = floats is None, discount = previous is not None
    cdef bint keep_every = every is not None
    cdef uint16_t[:, ::1] totals = aligned_rows(3, s.size, np.uint16)
    cdef Bytes coarse, fine
    if in_bytes:
        coarse = Bytes(<const uint16_t*>&coarse_rows[0, 0], &steps[0], coarse_rows.shape[1] // 2,
                       1, 0, &totals[0, 0], &totals[1, 0], &totals[2, 0])
        fine = coarse
        if tie_tolerance > 0:
            fine.rows, fine.unit, fine.zero = <const uint16_t*>&fine_rows[0, 0], 1.0 / 127, 128

    cdef bint blended = dense is not None, grouped = by_group is not None
    cdef const float[:, ::1] directions = codebook.directions if blended else None
    cdef const float[:, ::1] by_dimension = (
        codebook.directions_by_dimension if blended and not grouped else None
    )
    cdef Groups groups = Groups(Csr(NULL, NULL, NULL), 0, NULL, 0, 0)
    if grouped:
        groups.members, groups.count = view(codebook.members), codebook.members.height
    if grouped and blended:
        groups.directions, groups.depth = &directions[0, 0], dense.shape[1]
        groups.longest = codebook.longest_direction
    # What is added to the scores of the next rows. Without groups, a tile is multiplied at a time.
    cdef float[:, ::1] offsets = aligned_rows(TILE, s.size)
    cdef float* offset
    cdef float spread, noisiest = np.max(table.noise) if in_bytes else 0
    cdef bint winner_only = not keep_every and winners.shape[1] == 1

    cdef Py_ssize_t longest = 0, row, at, common, rare, nth, winner
    for row in range(start, stop):
        longest = max(longest, x.indptr[row + 1] - x.indptr[row])
    cdef int32_t[::1] common_slots = np.empty(longest + 1, np.int32)
    cdef float[::1] values = np.empty(longest + 1, np.float32)
    cdef int64_t[::1] rare_at = np.empty(longest + 1, np.int64)
    cdef float* scores
    cdef int32_t slot, term
    with nogil:
        for row in range(start, stop):
            offset = &offsets[(row - start) % TILE, 0]
            if blended and not grouped and (row - start) % TILE == 0:
                memset(offset, 0, TILE * offsets.strides[0])
                add_product(offset, Matrix(&dense[row, 0], dense.shape[1], 1), &by_dimension[0, 0],
                            min(stop - row, TILE), dense.shape[1], offsets.shape[1])
            common = rare = 0
            for at in range(x.indptr[row], x.indptr[row + 1]):
                # Write to both lists and advance one: a branch here is a coin toss.
                slot = slots[x.indices[at]]
                common_slots[common], values[common], rare_at[rare] = slot, value_at(&x, at), at
                common += slot >= 0
                rare += slot < 0
            for nth in range(common if in_bytes and coarse.words <= 64 else 0):
                prefetch(coarse.rows + common_slots[nth] * coarse.words)
                prefetch(fine.rows + common_slots[nth] * fine.words)
            for nth in range(rare):
                term = x.indices[rare_at[nth]]
                for at in range(sums.indptr[term] // LANES, sums.indptr[term + 1] // LANES + 1):
                    prefetch(sums.indices + at * LANES)
                    prefetch(sums.values + at * LANES)
            memset(s.raw, 0, s.size * sizeof(float))
            if in_bytes:
                add_bytes(s.raw, &coarse, &common_slots[0], common)
            else:
                add_floats(s.raw, &floats[0, 0], floats.shape[1], &common_slots[0], &values[0],
                           common, s.size)
            for nth in range(rare):
                term = x.indices[rare_at[nth]]
                scatter(s.raw, &sums, term, value_at(&x, rare_at[nth]) * squared_weights[term])
            scores = scores_of(&s, &scales[0], &biases[0])
            if discount and previous[row] >= 0 and inverse_norms[row] > 0:
                leave_out(scores, &scales[0], &s, previous[row], inverse_norms[row], left_out[row])
            spread = tie_tolerance * sqrtf(common) if in_bytes else 0
            if grouped:
                offset_contenders(offset, scores, s.size, &groups, &by_group[row, 0],
                                  &dense[row, 0] if blended else NULL,
                                  2 * spread * noisiest if winner_only else INFINITY)
            if blended or grouped:
                add_to(scores, offset, s.size)
            winner = first_largest(scores, s.size)
            if spread > 0 and near_tie(scores, &noise[0], spread, winner, s.size):
                add_bytes(s.raw, &fine, &common_slots[0], common)
                scores = scores_of(&s, &scales[0], &biases[0])
                if blended or grouped:
                    add_to(scores, offset, s.size)
                winner = first_largest(scores, s.size)
            winners[row, 0], best[row] = <int32_t>winner, scores[winner] - offset[winner]
            if keep_every:
                memcpy(&every[row, 0], scores, s.size * sizeof(float))
            if winners.shape[1] > 1:
                scores[winner] = LOSING
                winners[row, 1] = first_largest(scores, s.size)


def nearest(const float[:, :] points, const float[:, ::1] weights, const float[::1] biases,
            int32_t[::1] winners, Py_ssize_t start, Py_ssize_t stop):
    """argmax(points @ weights + biases), for the dense points from start to stop.

    points: in, (points, dimensions)
    weights: in, (dimensions, neurons), from `aligned_rows`
    biases: in, (neurons,)
    winners: out, (points,)
    """
    cdef Matrix part = Matrix(NULL, points.strides[0] // 4, points.strides[1] // 4)
    cdef Py_ssize_t size = biases.shape[0], band, first, height, row
    cdef float[:, ::1] scores = aligned_rows(2 * TILE, size)
    with nogil:
        for band in range((stop - start + 2 * TILE - 1) // (2 * TILE)):
            first = start + band * 2 * TILE
            part.values, height = &points[first, 0], min(stop - first, 2 * TILE)
            for row in range(height):
                memcpy(&scores[row, 0], &biases[0], size * sizeof(float))
            add_product(&scores[0, 0], part, &weights[0, 0], height, points.shape[1],
                        weights.shape[1])
            for row in range(height):
                winners[first + row] = first_largest(&scores[row, 0], size)


cdef enum:
    ERAS = 512


cdef inline void catch_up(float* row, const float* factors, Py_ssize_t size) noexcept nogil:
    cdef Py_ssize_t i
    cdef double value
    for i in range(size):
        # Flushed to zero, since denormal floats are a hundred times slower.
        value = <double>row[i] * factors[i]
        row[i] = <float>(value if value * value > 1e-50 else 0)


cdef class OnlineMap:
    """Kohonen's rule, w += rate * h * (x - w), at a cost that follows the non-zeros of x.

    A neuron's weights are `scale * stored`, so shrinking them all is one multiplication. Before
    a scale underflows it is folded into a table, and an era ends. Each term's row catches up
    with the eras that it missed when it is next used.

    weights: in and out, (terms, neurons), from `aligned_rows`
    """

    cdef float[:, ::1] stored, missed, scratch
    cdef int32_t[::1] row_eras
    cdef double[::1] scales, squares
    cdef double[:, ::1] across  # the neighbourhood along an even row, and along an odd one
    cdef double aside, row_spacing
    cdef Py_ssize_t era, rows, columns
    cdef bint cosine, toroidal

    def __init__(self, weights, grid, bint cosine):
        rows, columns = grid.shape
        self.aside, self.row_spacing = 0.5 * grid.hexagonal, grid.row_spacing
        self.toroidal = grid.toroidal
        self.stored, self.rows, self.columns, self.cosine = weights, rows, columns, cosine
        self.missed = aligned_rows(ERAS, rows * columns)
        self.scratch = aligned_rows(2, rows * columns)
        self.row_eras = np.zeros(len(weights), np.int32)
        self.scales, self.across = np.ones(rows * columns), np.empty((2, columns))
        self.squares = np.einsum("tn,tn->n", weights, weights).astype(np.float64)
        self.era = 0

    cdef inline float* current_row(self, Py_ssize_t term) noexcept nogil:
        if self.row_eras[term] != self.era:
            catch_up(
                &self.stored[term, 0], &self.missed[self.row_eras[term], 0], self.scales.shape[0]
            )
            self.row_eras[term] = <int32_t>self.era
        return &self.stored[term, 0]

    cdef inline double apart(self, double difference, Py_ssize_t side) noexcept nogil:
        return min(fabs(difference), side - fabs(difference)) if self.toroidal else difference

    cdef void end_era(self, bint settle) noexcept nogil:
        cdef Py_ssize_t era, i, term
        cdef double factor
        for i in range(self.scales.shape[0]):
            self.missed[self.era, i] = 1
        self.era += 1
        for era in range(self.era):
            for i in range(self.scales.shape[0]):
                factor = self.missed[era, i] * self.scales[i]
                self.missed[era, i] = <float>(factor if factor > 1e-30 else 0)
        for i in range(self.scales.shape[0]):
            self.scales[i] = 1
        if settle or self.era == ERAS:
            for term in range(self.stored.shape[0]):
                self.current_row(term)
                self.row_eras[term] = 0
            self.era = 0

    def settle(self):
        """Make the array that was passed in hold the true weights."""
        self.end_era(True)

    def learn(self, rows, const int64_t[::1] order, const double[::1] rates,
              const double[::1] sigmas):
        """One step of Kohonen's rule for each row in `order`.

        rows: in, sparse (rows, terms)
        order, rates, sigmas: in, (steps,)
        """
        cdef Csr x = view(rows)
        cdef Py_ssize_t size = self.scales.shape[0], step, row, at, i, r, c, winner, low, high
        cdef float* dots = &self.scratch[0, 0]
        cdef float* factors = &self.scratch[1, 0]
        cdef float* stored
        cdef float value
        cdef double square, dot, spread, down, pull, least, centre, reach
        with nogil:
            for step in range(order.shape[0]):
                row, square = order[step], 0
                memset(dots, 0, size * sizeof(float))
                for at in range(x.indptr[row], x.indptr[row + 1]):
                    stored, value = self.current_row(x.indices[at]), value_at(&x, at)
                    square += <double>value * value
                    for i in range(size):
                        dots[i] += value * stored[i]
                for i in range(size):
                    dot = dots[i] * self.scales[i]
                    factors[i] = <float>(
                        dot / sqrt(max(self.squares[i], 1e-30)) if self.cosine
                        else dot - 0.5 * self.squares[i]
                    )
                winner = first_largest(factors, size)

                spread, least = -0.5 / (sigmas[step] * sigmas[step]), 1
                reach = self.rows if self.toroidal else 4 * sigmas[step] / self.row_spacing + 1
                low = max(winner // self.columns - <Py_ssize_t>reach, 0)
                high = min(winner // self.columns + <Py_ssize_t>reach + 1, self.rows)
                for r in range(1 + (self.aside > 0)):
                    centre = winner % self.columns + self.aside * (winner // self.columns % 2 - r)
                    for c in range(self.columns):
                        self.across[r, c] = exp(spread * self.apart(c - centre, self.columns) ** 2)
                for r in range(low, high):
                    down = self.row_spacing * self.apart(r - winner // self.columns, self.rows)
                    down = rates[step] * exp(spread * down * down)
                    for c in range(self.columns):
                        i = r * self.columns + c
                        pull = down * self.across[r % 2 * (self.aside > 0), c]
                        pull = pull if pull > 1e-7 else 0
                        self.squares[i] = (1 - pull) * (
                            (1 - pull) * self.squares[i] + 2 * pull * dots[i] * self.scales[i]
                        ) + pull * pull * square
                        self.scales[i] *= 1 - pull
                        factors[i] = <float>(pull / self.scales[i])
                        least = min(least, self.scales[i])
                for at in range(x.indptr[row], x.indptr[row + 1]):
                    stored, value = &self.stored[x.indices[at], 0], value_at(&x, at)
                    for i in range(low * self.columns, high * self.columns):
                        stored[i] += value * factors[i]
                if least < 1e-15:
                    self.end_era(False)


cdef union Bits:
    float number
    int32_t bits


cdef inline float fast_log(float x) noexcept nogil:
    """Within 1e-5 of log(x). Unlike libm's, it vectorises and is the same everywhere."""
    cdef Bits parts
    parts.number = x
    cdef int32_t exponent = (parts.bits - 0x3F3504F3) >> 23  # centres the mantissa on 1
    parts.bits -= exponent * 0x800000
    cdef float z = (parts.number - <float>1) / (parts.number + <float>1), zz = z * z
    return <float>exponent * <float>0.69314718 + z * (
        <float>2 + zz * (<float>0.66666667 + zz * <float>0.4)
    )


cdef inline void insert(
    float* best, int32_t* items, Py_ssize_t count, float score, Py_ssize_t item
) noexcept nogil:
    """Put an item in its place in a descending list, dropping the last."""
    cdef Py_ssize_t rank = count - 1
    while rank > 0 and best[rank - 1] < score:
        best[rank], items[rank] = best[rank - 1], items[rank - 1]
        rank -= 1
    best[rank], items[rank] = score, <int32_t>item


def label(sums, trained, const float[::1] factors, aggregated, const float[::1] scales,
          const float[::1] shares, const float[::1] priors, Py_ssize_t most, Py_ssize_t start,
          Py_ssize_t stop):
    """Aggregate a range of terms over neighbours, and keep each neuron's `most` best.

        p = scales * aggregated(factors * trained(sums))

    where `trained` and `aggregated` are neighbourhoods, and a factor of 0 leaves a neuron out.
    A term scores p or, given its corpus `shares`, prior * p * log(p / share).

    sums: in, sparse (terms, neurons), of which the terms from start to stop are scored
    factors, scales: in, (neurons,)
    shares: in, (terms,) or None
    priors: in, (terms,)
    Returns the best terms and their scores, (neurons, most) each, and the sum of each neuron's
    squared scores, (neurons,).
    """
    cdef Smoother first, second
    _scratch = open_smoother(&first, trained), open_smoother(&second, aggregated)
    cdef Csr x = view(sums)
    cdef Py_ssize_t size = first.size, term, i
    terms_array, best_array = np.zeros((size, most), np.int32), np.zeros((size, most), np.float32)
    squares_array = np.zeros(size, np.float32)
    cdef int32_t[:, ::1] terms = terms_array
    cdef float[:, ::1] best = best_array
    cdef float[::1] squares = squares_array, floors = np.zeros(size, np.float32)
    cdef bint distinctive = shares is not None
    cdef float* scores
    cdef float p, score, rarity, prior
    cdef int32_t enters
    with nogil:
        for term in range(start, stop):
            if x.indptr[term] == x.indptr[term + 1]:
                continue
            scores = smooth_term(&first, &x, term)
            for i in range(size):
                second.raw[i] = scores[i] * factors[i]
            scores = smooth(&second)
            for i in range(size):
                p = scores[i] * scales[i]
                scores[i] = p if p > <float>1e-6 else <float>0
            if distinctive:
                rarity, prior = 1 / shares[term], priors[term]
                for i in range(size):
                    score = fast_log(scores[i] * rarity + <float>1e-9)
                    # Never quite zero, so that a neuron of only common words has its best one.
                    score = score if score > <float>1e-4 else <float>1e-4
                    scores[i] *= prior * score
            enters = 0
            for i in range(size):
                squares[i] += scores[i] * scores[i]
                enters |= scores[i] > floors[i]
            for i in range(size if enters else 0):
                if scores[i] > floors[i]:
                    insert(&best[i, 0], &terms[i, 0], most, scores[i], term)
                    floors[i] = best[i, most - 1]
    return terms_array, best_array, squares_array


def threshold(scores, const double[::1] squares, double level, bint by_norm):
    """How many of each neuron's scores are above `level`, or above `level` times their norm.

    scores: in, sparse (neurons, terms)
    squares: in, (neurons,): the squared norms
    Returns (neurons,).
    """
    cdef Csr x = view(scores)
    result = np.zeros(squares.shape[0], np.int32)
    cdef int32_t[::1] passed = result
    cdef Py_ssize_t neuron, at
    cdef double bar
    with nogil:
        for neuron in range(squares.shape[0]):
            bar = level * sqrt(squares[neuron]) if by_norm else level
            for at in range(x.indptr[neuron], x.indptr[neuron + 1]):
                passed[neuron] += x.values[at] > bar
    return result
