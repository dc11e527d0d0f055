"""Pack, unpack and scan the words of the document table.

A document's words are sorted by number and stored as 16-bit entries: the gap to the previous
number in the top 13 bits, and a level for the word's count in the low 3. An entry of level 0 is
no word, but holds the high bits of a long gap.

Entries are read straight from a mapped file, so word numbers are clamped and not trusted.
"""

from libc.stdint cimport int32_t, int64_t, uint16_t, uint32_t, uint64_t

import numpy as np

cdef enum:
    LEVEL_BITS = 3
    GAP_BITS = 13


cdef inline uint32_t advance(uint32_t word, uint32_t entry) noexcept nogil:
    return word + ((entry >> LEVEL_BITS) << (GAP_BITS * ((entry & 7) == 0)))


def pack(const uint64_t[::1] triples, Py_ssize_t documents):
    """Entries from sorted words. Where a document has a word twice, the first stands.

    triples: in, (words,): document << 32 | number << 3 | (7 - level), ascending
    Returns each document's count of entries, (documents,), and the entries.
    """
    lengths_array = np.zeros(documents, np.int64)
    entries_array = np.empty(2 * triples.shape[0], np.uint16)
    cdef int64_t[::1] lengths = lengths_array
    cdef uint16_t[::1] entries = entries_array
    cdef Py_ssize_t at, filled = 0, first
    cdef uint64_t last = <uint64_t>-1
    cdef uint32_t gap
    with nogil:
        for at in range(triples.shape[0]):
            if triples[at] >> LEVEL_BITS == last >> LEVEL_BITS:
                continue
            gap, first = <uint32_t>triples[at] >> LEVEL_BITS, filled
            if triples[at] >> 32 == last >> 32:
                gap -= <uint32_t>last >> LEVEL_BITS
            last = triples[at]
            entries[filled] = <uint16_t>(gap >> GAP_BITS << LEVEL_BITS)
            filled += gap >> GAP_BITS > 0
            entries[filled] = <uint16_t>(gap << LEVEL_BITS | (7 - (last & 7)))
            filled += 1
            lengths[last >> 32] += filled - first
    return lengths_array, entries_array[:filled].copy()


def unpack(const int64_t[::1] indptr, const uint16_t[::1] entries, const int64_t[::1] documents,
           const int32_t[::1] columns, const float[::1] counts):
    """Some documents' words as sparse rows.

    indptr, entries: in, (all documents + 1,) and (entries,)
    documents: in, (some documents,)
    columns: in, (words + 1,): each word's column in the result, or -1 to leave it out
    counts: in, (8,): each level's value in the result, or 0 to leave it out
    Returns the rows' indptr, indices and values.
    """
    cdef Py_ssize_t nth, at, filled = 0, room = 1
    for nth in range(documents.shape[0]):
        room += indptr[documents[nth] + 1] - indptr[documents[nth]]
    bounds_array = np.zeros(documents.shape[0] + 1, np.int64)
    indices_array, values_array = np.empty(room, np.int32), np.empty(room, np.float32)
    cdef int64_t[::1] bounds = bounds_array
    cdef int32_t[::1] indices = indices_array
    cdef float[::1] values = values_array
    cdef uint32_t word, last = <uint32_t>(columns.shape[0] - 1)
    cdef int32_t column
    cdef float count
    with nogil:
        for nth in range(documents.shape[0]):
            word = 0
            for at in range(indptr[documents[nth]], indptr[documents[nth] + 1]):
                word = advance(word, entries[at])
                column, count = columns[min(word, last)], counts[entries[at] & 7]
                # Always write, and advance only for a wanted word: a branch is a coin toss.
                indices[filled], values[filled] = column, count
                filled += (column >= 0) & (count > 0)
            bounds[nth + 1] = filled
    return bounds_array, indices_array[:filled], values_array[:filled]


def scan(const int64_t[::1] indptr, const uint16_t[::1] entries, const int64_t[::1] documents,
         const float[::1] by_word, const float[::1] by_level, float[::1] out, Py_ssize_t start,
         Py_ssize_t stop):
    """For documents[start:stop], the sum over their words of by_word * by_level.

    indptr, entries, documents: in, as for `unpack`
    by_word: in, (words + 1,)
    by_level: in, (8,)
    out: out, (some documents,)
    """
    cdef uint32_t word, last = <uint32_t>(by_word.shape[0] - 1)
    cdef Py_ssize_t nth, at
    cdef float total
    with nogil:
        for nth in range(start, stop):
            word, total = 0, 0
            for at in range(indptr[documents[nth]], indptr[documents[nth] + 1]):
                word = advance(word, entries[at])
                total += by_word[min(word, last)] * by_level[entries[at] & 7]
            out[nth] = total


def count_words(const int64_t[::1] indptr, const uint16_t[::1] entries, Py_ssize_t words):
    """How many documents hold each word.

    indptr, entries: in, as for `unpack`
    Returns (words,).
    """
    result = np.zeros(words + 1, np.int32)
    cdef int32_t[::1] counts = result
    cdef uint32_t word, last = <uint32_t>words
    cdef Py_ssize_t document, at
    with nogil:
        for document in range(indptr.shape[0] - 1):
            word = 0
            for at in range(indptr[document], indptr[document + 1]):
                word = advance(word, entries[at])
                counts[min(word, last)] += entries[at] & 7 > 0
    return result[:words]


def scan_top_terms(const int64_t[::1] indptr, const uint32_t[::1] entries,
                   const int64_t[::1] documents, const float[::1] by_term, float[::1] out,
                   Py_ssize_t start, Py_ssize_t stop):
    """`scan` for the entries of format 1, which are term << 8 | weight."""
    cdef uint32_t last = <uint32_t>(by_term.shape[0] - 1)
    cdef Py_ssize_t nth, at
    cdef float total
    with nogil:
        for nth in range(start, stop):
            total = 0
            for at in range(indptr[documents[nth]], indptr[documents[nth] + 1]):
                total += by_term[min(entries[at] >> 8, last)] * <int32_t>(entries[at] & 255)
            out[nth] = total
