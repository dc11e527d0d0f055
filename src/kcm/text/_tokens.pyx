"""From folded characters to tokens and their flags.

Every text here comes from `lay_out`, so a newline stands before and after whatever is read.
"""

from cpython.unicode cimport PyUnicode_GetLength
from libc.stdint cimport int32_t, int64_t, uint8_t, uint32_t

import numpy as np

include "_kinds.pxi"

# The flags of a token.
cpdef enum:
    JOINED = 1  # it follows the previous token directly, so that the two may form a phrase
    OPENS = 2  # it opens a sentence or a line
    IN_TITLE = 4
    # Three bits say what stands before it. A link is all that lies after the previous token.
    AFTER = 56
    AFTER_NOUN_CUE = 8
    AFTER_VERB_CUE = 16
    AFTER_NUMBER = 24
    LINKED_BY_OF = 32
    LINKED_BY_AND = 40
    LINKED_BY_DOT = 48
    LINKED_BY_AMPERSAND = 56
    BEFORE_OBJECT = 64  # what follows it usually follows a verb
    IN_TITLE_TAIL = 128

cdef enum:
    LONGEST_WORD = 48  # longer runs are checksums and encoded data


def han_runs(const uint32_t[::1] folded, const uint8_t[::1] kinds):
    """What the segmenter gets: each run of Han characters, and a newline after it.

    folded, kinds: in, (characters,)
    """
    result = np.empty(len(folded), np.uint32)
    cdef uint32_t[::1] runs = result
    cdef Py_ssize_t at, filled = 0
    with nogil:
        for at in range(1, folded.shape[0]):
            runs[filled] = folded[at] if kinds[at] == HAN else c"\n"
            filled += (kinds[at] == HAN) | (kinds[at - 1] == HAN)
    return result[:filled]


def mark_ends(list words, uint8_t[::1] ends):
    """Mark the last character of each of a text's words. Returns their total length.

    ends: in and out, (the text's characters,): it starts as zeros
    """
    cdef Py_ssize_t length = 0
    for word in words:
        length += PyUnicode_GetLength(word)
        if 0 < length <= ends.shape[0]:
            ends[length - 1] = 1
    return length


cdef inline bint is_capital(uint32_t code) noexcept nogil:
    return c"A" <= code <= c"Z"


cdef inline Py_ssize_t signs_within(
    const uint32_t* codes, const uint32_t* folded, const uint8_t* kinds, Py_ssize_t start,
    Py_ssize_t at
) noexcept nogil:
    """How many of the signs from `at` on belong to the word that begins at `start`."""
    cdef uint8_t before = kinds[at - 1], after = kinds[at + 1]
    if kinds[at] == SUFFIX and before == LETTER:
        if folded[at] == c"#":
            return after < SUFFIX and (at - start == 1 or kinds[at - 2] == SUFFIX)
        return 2 * (after == SUFFIX and folded[at + 1] == c"+")
    if kinds[at] == SUFFIX or min(before, after) < DIGIT:
        return 0
    if kinds[at] == LINK:
        return not (folded[at] == c"'" and folded[at + 1] == c"s" and kinds[at + 2] < DIGIT)
    # "end.Next" and "1.First" lack a space; "node.js", "U.S" and "3.5G" do not.
    return after != LETTER or not (
        before == DIGIT
        or is_capital(codes[at + 1]) and not is_capital(codes[at - 1])
        and not is_capital(codes[at + 2])
    )


def token_spans(const uint32_t[::1] codes, const uint32_t[::1] folded, const uint8_t[::1] kinds,
                const uint8_t[::1] han_ends):
    """Find the tokens. No segmenter has a say in `GPT-4`; bare numbers and lone letters are none.

    codes, folded, kinds: in, (characters,)
    han_ends: in, as long as `han_runs`: where the segmenter ends a word
    Returns their starts and their stops, (tokens,) each.
    """
    starts_array, stops_array = np.empty(len(codes), np.int64), np.empty(len(codes), np.int64)
    cdef int64_t[::1] starts = starts_array, stops = stops_array
    cdef Py_ssize_t at = 0, start, signs, ends, filled = 0, han = 0
    cdef uint8_t highest
    with nogil:
        while at < kinds.shape[0]:
            start = at
            if kinds[at] >= DIGIT:
                highest = 0
                while True:
                    while kinds[at] >= DIGIT:
                        highest, at = max(highest, kinds[at]), at + 1
                    if kinds[at] < LINK:
                        break
                    signs = signs_within(&codes[0], &folded[0], &kinds[0], start, at)
                    if not signs:
                        break
                    at += signs
                starts[filled], stops[filled] = start, at
                filled += highest == LETTER and 1 < at - start <= LONGEST_WORD
            elif kinds[at] == HAN:
                while kinds[at] == HAN:
                    # Always write, and advance only at a word's end: a branch here is a coin toss.
                    at, han = at + 1, han + 1
                    starts[filled], stops[filled] = start, at
                    ends = han_ends[han - 1] | (kinds[at] != HAN)
                    filled, start = filled + ends, start + ends * (at - start)
                han += 1
            elif kinds[at] == WHOLE_START:
                at += 1
                while kinds[at] == WHOLE_REST:
                    at += 1
                starts[filled], stops[filled] = start, at
                filled += 1
            else:
                at += 1
    return starts_array[:filled], stops_array[:filled]


cdef inline uint8_t cue_in_gap(
    const uint32_t* folded, const uint8_t* kinds, Py_ssize_t low, Py_ssize_t high
) noexcept nogil:
    """What the characters between two tokens say of the second, or 0."""
    if high - low == 3 and folded[low + 1] == c"&":
        return LINKED_BY_AMPERSAND
    if high - low == 1 and folded[low] in (0xB7, 0x2022, 0x2027, 0x30FB):  # a dot in a name
        return LINKED_BY_DOT
    cdef Py_ssize_t last = high - 1 - (kinds[high - 1] == BLANK)
    return AFTER_NUMBER if last >= low and kinds[last] == DIGIT else 0


def cue_flags(text, const int64_t[::1] starts, const int64_t[::1] stops, const int32_t[::1] words,
              const uint8_t[::1] cues):
    """What each token's neighbours say of it, stop words included.

    text: in, a `Folded`
    starts, stops, words: in, (tokens,)
    cues: in, (words,): the AFTER bits for the next token, and BEFORE_OBJECT for the previous one
    Returns (tokens,).
    """
    cdef const uint32_t[::1] folded = text.folded
    cdef const uint8_t[::1] kinds = text.kinds
    cdef const int64_t[::1] text_starts = text.starts
    result = np.empty(len(words), np.uint8)
    cdef uint8_t[::1] flags = result
    cdef Py_ssize_t token, start, stop = 0, texts = 0
    cdef bint touches = False, touched
    cdef uint8_t cue
    with nogil:
        for token in range(words.shape[0]):
            start, touched = starts[token], touches
            # Text that is wrapped has a line break, and perhaps an indent, where a space would be.
            touches = start == stop or folded[stop] == c" " and folded[start - 1] == c" "
            while text_starts[texts] <= start:
                texts, touches = texts + 1, False
            cue = cue_in_gap(&folded[0], &kinds[0], stop, start)
            if touches:
                flags[token - 1] |= cues[words[token]] & BEFORE_OBJECT
            if touches and not cue:
                cue = cues[words[token - 1]] & AFTER
                if cue >= LINKED_BY_OF and not touched:  # "Japan, and Korea" is a list
                    cue = 0
            flags[token], stop = cue, stops[token]
    return result


cdef inline uint8_t joint(const uint8_t* kinds, Py_ssize_t low, Py_ssize_t high) noexcept nogil:
    """JOINED, OPENS or 0, by the characters between two tokens."""
    cdef Py_ssize_t at
    # A space joins two words unless both are Han: Chinese writes a space only to set apart.
    if high == low or (
        high - low == 1 and kinds[low] == BLANK and not kinds[low - 1] == HAN == kinds[high]
    ):
        return JOINED
    for at in range(low, high):
        if kinds[at] == STOP or kinds[at] == DOT and kinds[at + 1] < DIGIT:
            return OPENS
    return 0


def kept_tokens(const uint8_t[::1] kinds, const int64_t[::1] starts, const int64_t[::1] stops,
                const int32_t[::1] words, const uint8_t[::1] cues, const uint8_t[::1] dropped,
                layout):
    """Each document's tokens but for the dropped words, with all their flags.

    kinds: in, (characters,)
    starts, stops, words: in, (tokens,)
    cues: in, (tokens,), from `cue_flags`
    dropped: in, (words,)
    layout: in, a `Layout` of the documents
    Returns the indptr, (documents + 1,), and the words and the flags, (kept tokens,) each.
    """
    cdef const int64_t[::1] bodies = layout.bodies, ends = layout.ends
    cdef const int64_t[::1] tail_starts = layout.tail_starts, tail_stops = layout.tail_stops
    indptr_array = np.zeros(len(ends) + 1, np.int64)
    words_array, flags_array = np.empty(len(words), np.int32), np.empty(len(words), np.uint8)
    cdef int64_t[::1] indptr = indptr_array
    cdef int32_t[::1] kept = words_array
    cdef uint8_t[::1] flags = flags_array
    cdef Py_ssize_t document, token = -1, last, start, filled = 0
    cdef uint8_t flag, link
    with nogil:
        for document in range(ends.shape[0]):
            last = -1
            while token + 1 < words.shape[0] and starts[token + 1] < ends[document]:
                token += 1
                if dropped[words[token]]:
                    continue
                start, link = starts[token], cues[token] & AFTER
                if last < 0 or starts[last] < bodies[document] <= start:
                    flag = OPENS
                else:
                    flag = joint(&kinds[0], stops[last], start)
                # A link holds only to the previous kept token, past nothing but "of" or "and".
                if link >= LINKED_BY_OF and (
                    flag == OPENS or token - last != 1 + (link < LINKED_BY_DOT)
                ):
                    link = AFTER_NOUN_CUE if link == LINKED_BY_OF else 0
                flag |= link | cues[token] & BEFORE_OBJECT | IN_TITLE * (start < bodies[document])
                flag |= IN_TITLE_TAIL * (tail_starts[document] <= start < tail_stops[document])
                kept[filled], flags[filled] = words[token], flag
                filled, last = filled + 1, token
            indptr[document + 1] = filled
    return indptr_array, words_array[:filled].copy(), flags_array[:filled].copy()
