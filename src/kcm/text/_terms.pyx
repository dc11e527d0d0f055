"""Integer loops that number and count terms once the tokenizer has found them."""

from libc.stdint cimport int32_t, int64_t, uint8_t, uint32_t, uint64_t

import numpy as np

from kcm.text import _tokens

include "../kernels/_mix.pxi"

# Keys are stored in maps, so this constant and `hash_spans` are part of the file format.
cdef uint64_t BASE = 0x9E3779B97F4A7C15ULL
cdef enum:
    SPACE = 32
    SIGNATURE = 48


cdef inline Py_ssize_t stem_length(const uint32_t* word, Py_ssize_t length) noexcept nogil:
    """How many letters of an English word its singular and its plural have in common.

    A final y counts, and is hashed as i: city and cities are "citi", box and boxes are "box".
    """
    if length > 3 and word[length - 1] == c"s" and word[length - 2] not in b"sui":
        length -= not (length == 4 and word[0] == c"n" and word[1] == c"e" and word[2] == c"w")
    if length > 3 and word[length - 1] == c"e":
        length -= (
            word[length - 2] in b"ixzo"
            or (word[length - 2] == c"s" and word[length - 3] == c"s")
            or (word[length - 2] == c"h" and word[length - 3] in b"cs")
        )
    return length


def hash_spans(const uint32_t[::1] codes, const int64_t[::1] starts, const int64_t[::1] stops,
               bint singular=False):
    """A polynomial hash of each span of text, such that key(a b) = key(a) * shift(b) + key(b).

    Spacing is made canonical: one space before each run of non-Han characters and none elsewhere.
    So a phrase has one key however it was cut. Code 0 is skipped.

    codes: in, (characters,)
    starts, stops: in, (spans,)
    singular: whether a word of the letters a to z has the same key as its plural
    Returns the keys and the shifts, (spans,) each.
    """
    keys_array, shifts_array = np.empty((2, starts.shape[0]), np.uint64)
    cdef uint64_t[::1] keys = keys_array, shifts = shifts_array
    cdef uint64_t key, shift
    cdef uint32_t code
    cdef bint han, gap
    cdef Py_ssize_t span, at, stem_end, word_end
    with nogil:
        for span in range(starts.shape[0]):
            key, shift, gap, stem_end, word_end = 0, 1, True, 0, 0
            for at in range(starts[span], stops[span]):
                code = codes[at]
                if code <= SPACE:
                    gap = gap or code != 0
                    continue
                han = 0x3400 <= code <= 0x9FFF or 0x20000 <= code <= 0x3FFFF
                if gap and not han:
                    key, shift = key * BASE + SPACE, shift * BASE
                    word_end = at
                    while singular and word_end < stops[span] and c"a" <= codes[word_end] <= c"z":
                        word_end += 1
                    if word_end < stops[span] and SPACE < codes[word_end] < 0x3400:
                        word_end = at
                    stem_end = at + stem_length(&codes[at], word_end - at)
                if stem_end <= at < word_end:
                    continue
                if at == stem_end - 1 and code == c"y":
                    code = c"i"
                key, shift, gap = key * BASE + code, shift * BASE, han
            keys[span], shifts[span] = key, shift
    return keys_array, shifts_array


def hash_runs(const uint64_t[::1] keys, const int64_t[::1] indptr):
    """A hash of each run of keys that depends on their order.

    keys: in, (tokens,)
    indptr: in, (runs + 1,)
    Returns (runs,).
    """
    result = np.empty(indptr.shape[0] - 1, np.uint64)
    cdef uint64_t[::1] digests = result
    cdef uint64_t digest
    cdef Py_ssize_t run, at
    with nogil:
        for run in range(digests.shape[0]):
            digest = 0
            for at in range(indptr[run], indptr[run + 1]):
                digest = mix(digest + keys[at]) + BASE
            digests[run] = digest
    return result


def joined_runs(const int32_t[::1] words, const uint8_t[::1] flags, const uint64_t[::1] keys,
                const uint64_t[::1] shifts, Py_ssize_t size):
    """Every run of `size` tokens, two or three, that are JOINED to each other.

    words, flags: in, (tokens,)
    keys, shifts: in, (words,)
    Returns each run's first token and its key, (runs,) each.
    """
    starts_array, keys_array = np.empty(len(words), np.int64), np.empty(len(words), np.uint64)
    cdef int64_t[::1] starts = starts_array
    cdef uint64_t[::1] found = keys_array
    cdef Py_ssize_t filled = 0, at
    cdef uint64_t key
    with nogil:
        for at in range(words.shape[0] - size + 1):
            key = keys[words[at]] * shifts[words[at + 1]] + keys[words[at + 1]]
            if size == 3:
                key = key * shifts[words[at + 2]] + keys[words[at + 2]]
            # Always write, and advance only for a run: a branch here is a coin toss.
            starts[filled], found[filled] = at, key
            filled += flags[at + 1] & flags[at + size - 1] & 1
    return starts_array[:filled], keys_array[:filled]


def letter_cases(tokens):
    """Masks of the tokens whose capital marks a name, and of those in a heading in capitals.

    A sentence or a line whose words nearly all have capitals is a heading.

    tokens: in, a `Tokens`
    Returns (tokens,) each.
    """
    cdef const int32_t[::1] words = tokens.words, codes = tokens.spelled.indices
    cdef const int64_t[::1] bounds = tokens.spelled.indptr
    cdef const uint8_t[::1] flags = tokens.flags
    # For each word: whether it starts with a capital, and whether it then has no small letter.
    cdef uint8_t[:, ::1] by_word = np.zeros((len(bounds), 2), np.uint8)
    result = np.zeros((2, len(words)), bool)
    cdef uint8_t[:, ::1] masks = result
    cdef uint8_t opens = _tokens.OPENS, in_title = _tokens.IN_TITLE
    cdef Py_ssize_t word, at, start = 0, stop, capitals, uppers, length
    cdef bint is_title, is_heading, is_shouted
    with nogil:
        for word in range(bounds.shape[0] - 1):
            if c"A" <= codes[bounds[word]] <= c"Z" or 0xC0 <= codes[bounds[word]] <= 0xDE:
                by_word[word, 0] = by_word[word, 1] = True
                for at in range(bounds[word], bounds[word + 1]):
                    by_word[word, 1] &= not c"a" <= codes[at] <= c"z"
        while start < words.shape[0]:
            stop, capitals, uppers = start, 0, 0
            while stop == start or stop < words.shape[0] and not flags[stop] & opens:
                capitals += by_word[words[stop], 0]
                uppers += by_word[words[stop], 1]
                stop += 1
            length = stop - start
            is_title = flags[start] & in_title
            is_heading = capitals >= 0.85 * length and length >= (2 if is_title else 6)
            is_shouted = uppers >= 0.85 * length and length >= (2 if is_title else 3)
            for at in range(start, stop if capitals else start):
                masks[0, at] = by_word[words[at], 0] & (not is_heading)
                masks[1, at] = by_word[words[at], 1] & is_shouted
            start = stop
    return result[0], result[1]


def mean_by_term(const int32_t[:, ::1] terms, const float[::1] scores, const float[::1] at_edges,
                 Py_ssize_t width):
    """Each term's mean score over its uses. A use scores as its first token, and a phrase's at
    least as the edges before and after it.

    terms: in, (sizes, tokens), as for `distinct_terms`
    scores: in, (tokens,)
    at_edges: in, (tokens + sizes,): for the edge before each token
    Returns (width,).
    """
    sums_array = np.zeros((width, 2))
    cdef double[:, ::1] sums = sums_array
    cdef Py_ssize_t n, at
    cdef float score
    with nogil:
        for n in range(terms.shape[0]):
            for at in range(terms.shape[1]):
                if terms[n, at] < 0:
                    continue
                score = max(scores[at], at_edges[at], at_edges[at + n + 1]) if n else scores[at]
                sums[terms[n, at], 0] += score
                sums[terms[n, at], 1] += 1
    return sums_array[:, 0] / np.maximum(sums_array[:, 1], 1)


def min_hashes(const uint64_t[::1] keys, const int64_t[::1] indptr):
    """A MinHash signature of each document's pairs of neighbouring tokens.

    keys: in, (tokens,)
    indptr: in, (documents + 1,)
    Returns (documents, 48).
    """
    result = np.empty((indptr.shape[0] - 1, SIGNATURE), np.uint8)
    cdef uint8_t[:, ::1] signatures = result
    cdef short least[SIGNATURE]
    cdef unsigned short factors[SIGNATURE]
    cdef unsigned short low, high
    cdef short value
    cdef uint64_t shingle
    cdef Py_ssize_t run, at, slot
    with nogil:
        for slot in range(SIGNATURE):
            factors[slot] = <unsigned short>mix(slot + 1) | 1
        for run in range(signatures.shape[0]):
            for slot in range(SIGNATURE):
                least[slot] = 32767
            for at in range(indptr[run] + 1, indptr[run + 1]):
                shingle = mix(keys[at - 1] * BASE + keys[at])
                low, high = <unsigned short>shingle, <unsigned short>(shingle >> 16)
                # 16-bit lanes are what every CPU can multiply and compare in bulk.
                for slot in range(SIGNATURE):
                    value = <short>(<uint32_t>(low ^ factors[slot]) * factors[slot] ^ high)
                    least[slot] = value if value < least[slot] else least[slot]
            for slot in range(SIGNATURE):
                signatures[run, slot] = <uint8_t>least[slot]
    return result


def distinct_terms(
    const int32_t[:, ::1] terms, const int64_t[::1] indptr, const float[::1] weights,
    Py_ssize_t width
):
    """Each document's distinct terms, with their tokens' weights added up.

    terms: in, (sizes, tokens): terms[n, i] has n + 1 words and starts at token i, or is -1
    indptr: in, (documents + 1,)
    weights: in, (tokens,)
    Returns the indptr, indices and values of a sparse (documents, width), and where in the
    flattened `terms` each entry first occurs.
    """
    cdef Py_ssize_t room = terms.shape[0] * terms.shape[1], filled = 0, document, at, n, entry
    rows_array = np.zeros(indptr.shape[0], np.int64)
    indices_array, firsts_array = np.empty(room, np.int32), np.empty(room, np.int32)
    counts_array = np.empty(room, np.float32)
    cdef int64_t[::1] rows = rows_array
    cdef int32_t[::1] indices = indices_array, firsts = firsts_array
    cdef float[::1] counts = counts_array
    # One past the term's latest entry, so that untouched pages of zeros mean "not yet seen".
    cdef int32_t[::1] latest = np.zeros(width, np.int32)
    cdef int32_t term
    with nogil:
        for document in range(indptr.shape[0] - 1):
            for n in range(terms.shape[0]):
                for at in range(indptr[document], indptr[document + 1]):
                    term = terms[n, at]
                    if term < 0:
                        continue
                    entry = latest[term] - 1
                    if entry >= rows[document]:
                        counts[entry] += weights[at]
                    else:
                        indices[filled], counts[filled] = term, weights[at]
                        firsts[filled] = n * terms.shape[1] + at
                        filled += 1
                        latest[term] = filled
            rows[document + 1] = filled
    return (
        rows_array, indices_array[:filled].copy(), counts_array[:filled].copy(),
        firsts_array[:filled]
    )
