"""Score every run of a document's tokens as a keyword, and choose the best."""

from libc.math cimport sqrtf
from libc.stdint cimport int32_t, int64_t, uint64_t

import numpy as np

include "../kernels/_mix.pxi"

# The rows of `values`.
cdef enum:
    WEIGHT, WORTH, MODIFIER, HEAD, LINK, START, END, ONCE, LENGTH, HAN

cdef struct Run:
    uint64_t key
    int32_t start, size, count
    int32_t compared  # with so many of the chosen runs
    float best  # the quality of the occurrence at `start`
    float weight, left, right, score


cdef inline float overlap(
    const uint64_t* keys, const Run* run, const Run* chosen, float nested
) noexcept nogil:
    """What a run's score is multiplied by once another is chosen."""
    cdef const Run* part = run if run.size <= chosen.size else chosen
    cdef const Run* whole = chosen if run.size <= chosen.size else run
    cdef Py_ssize_t shift, step
    for shift in range(whole.size - part.size + 1):
        for step in range(part.size):
            if keys[part.start + step] != keys[whole.start + shift + step]:
                break
        else:
            return nested * (part.count > whole.count)
    return run.start >= chosen.start + chosen.size or chosen.start >= run.start + run.size


def best_runs(const uint64_t[::1] keys, const int64_t[::1] indptr, const float[:, ::1] values,
              const float[:, ::1] by_length, float unrepeated, float nested, Py_ssize_t longest,
              Py_ssize_t most_tokens, Py_ssize_t most):
    """Each document's best runs of up to `longest` tokens, among its first `most_tokens`.

    An occurrence's quality is START of its first token, times MODIFIER of all but the last, LINK
    of all but the first, and HEAD and END of the last. A run's score is the product of:

    - its mean quality, its highest WEIGHT, the sum of its WORTH, and `by_length` of its LENGTH;
    - its accessor variety (Feng and others, 2004), which is how many different neighbours it has:
      the geometric mean of the two sides, and that to the power 1.5 for a HAN run;
    - if it occurs once, its tokens' ONCE, and for a phrase `unrepeated`;
    - `nested` for each better run that holds it, or that it holds.

    keys: in, (tokens,)
    indptr: in, (documents + 1,)
    values: in, (10, tokens). LINK is 0 where a run cannot go on from the previous token.
    by_length: in, (2, lengths): for runs without a HAN token, and with one
    Returns the first token, the size and the score of the chosen runs, best first, (documents,
    most) each. The score is 0 where there are fewer.
    """
    cdef Py_ssize_t documents = indptr.shape[0] - 1, document, first, count, at, size, slot, n
    cdef Py_ssize_t room = min(np.diff(indptr).max(initial=0), most_tokens) + 1, used, mask, best
    starts_array, sizes_array = np.zeros((2, documents, most), np.int32)
    scores_array = np.zeros((documents, most), np.float32)
    cdef int32_t[:, ::1] starts = starts_array, sizes = sizes_array
    cdef float[:, ::1] scores = scores_array
    cdef int32_t[::1] table = np.empty(4 * room * longest, np.int32)
    # The number of the run of each size that starts at each token, or -1.
    cdef int32_t[:, ::1] numbers = np.empty((room, longest + 1), np.int32)
    cdef uint64_t[::1] memory = np.empty((room * longest + most) * sizeof(Run) // 8 + 1, np.uint64)
    cdef float[::1] ranking = np.empty(room * longest, np.float32)
    cdef Run* chosen = <Run*>&memory[0]
    cdef Run* runs = chosen + most
    cdef Run* run
    cdef uint64_t key
    cdef float inside, quality, worth, once, length, variety, highest, factor
    cdef bint han
    with nogil:
        for document in range(documents):
            first, used, mask = indptr[document], 0, 1
            count = min(indptr[document + 1] - first, most_tokens)
            while mask < count * longest * 3 // 2:
                mask = 2 * mask + 1
            table[: mask + 1] = -1
            for at in range(count):
                key = 0
                for size in range(longest + 1):
                    numbers[at, size] = -1
                for size in range(min(longest, count - at)):
                    if size and values[<int>LINK, first + at + size] == 0:
                        break
                    key = mix(key + keys[first + at + size])
                    slot = key & mask
                    while table[slot] >= 0 and runs[table[slot]].key != key:
                        slot = (slot + 1) & mask
                    if table[slot] < 0:
                        table[slot] = <int32_t>used
                        runs[used] = Run(key, first + at, size + 1, 0, 0, 0, 0, 0, 0, 0)
                        used += 1
                    numbers[at, size] = table[slot]
                    runs[table[slot]].count += 1

            for at in range(count):
                inside = values[<int>START, first + at]
                for size in range(longest):
                    if numbers[at, size] < 0:
                        break
                    run, n = runs + numbers[at, size], first + at + size
                    if size:
                        inside *= values[<int>MODIFIER, n - 1] * values[<int>LINK, n]
                    quality = inside * values[<int>HEAD, n] * values[<int>END, n]
                    if quality > run.best:
                        run.start, run.best = <int32_t>(first + at), quality
                    run.score += quality
                    run.weight = max(run.weight, values[<int>WEIGHT, first + at])
                    # The occurrences that share a neighbour add up to one.
                    slot = numbers[at, size + 1]
                    run.right += <float>1 / runs[slot].count if slot >= 0 else 1
                    slot = numbers[at - 1, size + 1] if at else -1
                    run.left += <float>1 / runs[slot].count if slot >= 0 else 1

            for at in range(used):
                run = runs + at
                worth, length, han, once = 0, 0, False, unrepeated if run.size > 1 else 1
                for n in range(run.start, run.start + run.size):
                    worth += values[<int>WORTH, n]
                    length += values[<int>LENGTH, n]
                    once *= values[<int>ONCE, n]
                    han |= values[<int>HAN, n] > 0
                variety = sqrtf(run.left * run.right)
                variety *= sqrtf(variety) if han else 1
                worth *= by_length[han, min(<Py_ssize_t>length, by_length.shape[1] - 1)]
                ranking[at] = run.score / run.count * run.weight * worth * variety
                ranking[at] *= once if run.count == 1 else 1

            n = 0
            while n < most:
                best, highest = 0, 0
                for at in range(used):
                    if ranking[at] > highest:
                        best, highest = at, ranking[at]
                if highest == 0:
                    break
                factor = 1
                for at in range(runs[best].compared, n):
                    factor *= overlap(&keys[0], runs + best, chosen + at, nested)
                runs[best].compared, ranking[best] = <int32_t>n, highest * factor
                if factor == 1:
                    chosen[n], ranking[best], scores[document, n] = runs[best], 0, highest
                    starts[document, n], sizes[document, n] = chosen[n].start, chosen[n].size
                    n += 1
    return starts_array, sizes_array, scores_array
