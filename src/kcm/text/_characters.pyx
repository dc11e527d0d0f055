"""Texts as arrays of characters: laying them out, folding them, and finding literals in them."""

from cpython.unicode cimport PyUnicode_AsUCS4, PyUnicode_GetLength
from libc.stdint cimport int64_t, uint8_t, uint32_t, uint64_t

import numpy as np

include "_kinds.pxi"

cpdef enum:
    CODE_BITS = 24  # of an entry in the table of characters; its kind is above them


def lay_out(list texts):
    """The texts' code points, with a newline before, between and after them.

    Returns the codes, and where each text starts, (texts + 1,).
    """
    starts_array = np.ones(len(texts) + 1, np.int64)
    cdef int64_t[::1] starts = starts_array
    cdef Py_ssize_t n
    for n in range(len(texts)):
        starts[n + 1] = starts[n] + PyUnicode_GetLength(texts[n]) + 1
    codes_array = np.empty(starts[len(texts)], np.uint32)
    cdef uint32_t[::1] codes = codes_array
    codes[0] = c"\n"
    for n in range(len(texts)):
        PyUnicode_AsUCS4(texts[n], <Py_UCS4*>&codes[starts[n]], starts[n + 1] - starts[n], 0)
        codes[starts[n + 1] - 1] = c"\n"
    return codes_array, starts_array


def fold(const uint32_t[::1] codes, const uint32_t[::1] table):
    """Look each character up.

    codes: in, (characters,)
    table: in, (all of Unicode,)
    Returns the folded codes and the kinds, (characters,) each.
    """
    folded_array, kinds_array = np.empty(len(codes), np.uint32), np.empty(len(codes), np.uint8)
    cdef uint32_t[::1] folded = folded_array
    cdef uint8_t[::1] kinds = kinds_array
    cdef uint32_t entry
    cdef Py_ssize_t at
    with nogil:
        for at in range(codes.shape[0]):
            entry = table[codes[at]]
            folded[at], kinds[at] = entry & ((1 << CODE_BITS) - 1), entry >> CODE_BITS
    return folded_array, kinds_array


cdef enum:
    OPENINGS = 4096


cdef struct Search:
    # The literals from low to high start with the `length` characters that have been read.
    Py_ssize_t low, high, length


cdef class Literals:
    """Strings that are all searched for in one pass over a text.

    literals: distinct, sorted, and none of them empty
    """

    cdef const uint32_t[::1] codes
    cdef const int64_t[::1] starts
    # For a first character, a bit for each second one. That rules out nearly every position.
    cdef uint64_t openings[OPENINGS]

    def __init__(self, list literals):
        self.codes, self.starts = lay_out(literals)
        for literal in literals:
            self.openings[ord(literal[0]) % OPENINGS] |= (
                <uint64_t>1 << ord(literal[1]) % 64 if len(literal) > 1 else ~<uint64_t>0
            )

    cdef inline bint may_start(self, const uint32_t* text) noexcept nogil:
        return self.openings[text[0] % OPENINGS] >> text[1] % 64 & 1

    cdef inline Py_ssize_t first_from(self, Search* search, uint32_t code) noexcept nogil:
        """The first of a search's literals whose next character is this one or a later one."""
        cdef Py_ssize_t low = search.low, high = search.high, middle
        while low < high:
            middle = (low + high) // 2
            if self.codes[self.starts[middle] + search.length] < code:
                low = middle + 1
            else:
                high = middle
        return low

    cdef inline Py_ssize_t next_match(
        self, Search* search, const uint32_t* text, Py_ssize_t length
    ) noexcept nogil:
        """The number of the next longer literal that the text starts with, or -1."""
        while search.low < search.high and search.length < length:
            search.low = self.first_from(search, text[search.length])
            search.high = self.first_from(search, text[search.length] + 1)
            search.length += 1
            if (
                search.low < search.high
                and self.starts[search.low + 1] - self.starts[search.low] == search.length + 1
            ):
                search.low += 1
                return search.low - 1
        return -1

    def bits_in_spans(self, const uint32_t[::1] bits, const uint32_t[::1] codes,
                      const int64_t[::1] starts, const int64_t[::1] stops):
        """For each span of a text, the union of the bits of the literals in it.

        bits: in, (literals,)
        codes: in, (characters,), from `lay_out`
        starts, stops: in, (spans,)
        Returns (spans,).
        """
        result = np.zeros(len(starts), np.uint32)
        cdef uint32_t[::1] found = result
        cdef Py_ssize_t span, at, literal
        cdef Search search
        with nogil:
            for span in range(starts.shape[0]):
                for at in range(starts[span], stops[span]):
                    if not self.may_start(&codes[at]):
                        continue
                    search = Search(0, bits.shape[0], 0)
                    while (literal := self.next_match(&search, &codes[at], stops[span] - at)) >= 0:
                        found[span] |= bits[literal]
        return result

    def mark_whole(self, const uint32_t[::1] folded, uint8_t[::1] kinds,
                   const int64_t[::1] starts, const int64_t[::1] stops):
        """Mark the leftmost, longest literals that cut no word of a spaced script in two.

        folded: in, (characters,)
        kinds: in and out, (characters,)
        starts, stops: in, (spans,): where to look
        """
        cdef Py_ssize_t span, at, stop
        cdef Search search
        with nogil:
            for span in range(starts.shape[0]):
                for at in range(starts[span], stops[span]):
                    if not self.may_start(&folded[at]):
                        continue
                    if kinds[at] == WHOLE_REST or min(kinds[at - 1], kinds[at]) >= DIGIT:
                        continue
                    search, stop = Search(0, self.starts.shape[0] - 1, 0), at
                    while self.next_match(&search, &folded[at], stops[span] - at) >= 0:
                        if min(kinds[at + search.length - 1], kinds[at + search.length]) < DIGIT:
                            stop = at + search.length
                    if stop > at:
                        kinds[at] = WHOLE_START
                        kinds[at + 1 : stop] = WHOLE_REST
