"""64-bit keys: an open-addressing hash table of them, and sorting."""

from libc.stdint cimport int32_t, int64_t, uint8_t, uint64_t
from libc.string cimport memcpy, memset

import numpy as np

include "_mix.pxi"
include "_prefetch.pxi"

cdef enum:
    BLOCK = 256  # keys that are looked up together
    RADIX_BITS = 10
    FEW_KEYS = 24  # that are sorted by insertion


cdef inline Py_ssize_t probe(
    const int32_t* slots, uint64_t mask, const uint64_t* known, uint64_t key
) noexcept nogil:
    """The slot that holds `key`, or the free one where it belongs."""
    cdef uint64_t slot = mix(key) & mask
    while slots[slot] >= 0 and known[slots[slot]] != key:
        slot = (slot + 1) & mask
    return slot


cdef inline void look_ahead(
    const int32_t* slots, uint64_t mask, const uint64_t* known, const uint64_t* keys,
    Py_ssize_t left
) noexcept nogil:
    """A large table misses the cache twice a key, so ask for both places early."""
    if mask >> 17 and left > 16:
        prefetch(slots + (mix(keys[16]) & mask))
        prefetch(known + max(slots[mix(keys[8]) & mask], 0))


def number_keys(const uint64_t[::1] keys, Py_ssize_t room):
    """Number distinct keys by their first appearance.

    keys: in, (keys,)
    room: how many distinct keys the table first has room for; it grows if there are more
    Returns each key's number, each number's first position, and the table for `find_keys`.
    """
    cdef Py_ssize_t count = keys.shape[0], distinct = 0, at = 0, slot, number, full
    numbers_array, firsts_array = np.empty(count, np.int32), np.empty(count, np.int64)
    cdef int32_t[::1] slots, numbers = numbers_array
    cdef int64_t[::1] firsts = firsts_array
    cdef uint64_t[::1] known = np.empty(count, np.uint64)
    cdef uint64_t mask
    while True:
        slots = table = np.full(1 << int(2 * room).bit_length(), -1, np.int32)
        mask, full = slots.shape[0] - 1, slots.shape[0] // 2
        with nogil:
            for number in range(distinct):
                slots[probe(&slots[0], mask, &known[0], known[number])] = <int32_t>number
            while at < count and distinct <= full:
                look_ahead(&slots[0], mask, &known[0], &keys[at], count - at)
                slot = probe(&slots[0], mask, &known[0], keys[at])
                if slots[slot] < 0:
                    slots[slot], known[distinct], firsts[distinct] = distinct, keys[at], at
                    distinct += 1
                numbers[at] = slots[slot]
                at += 1
        if at == count:
            return numbers_array, firsts_array[:distinct], table
        room = min(8 * room + 1, count)


def distinct_in_runs(const uint64_t[::1] keys, const int64_t[::1] indptr):
    """Each run's distinct keys, one run after another.

    keys: in, (keys,)
    indptr: in, (runs + 1,)
    """
    longest = int(np.diff(indptr).max(initial=0))
    result = np.empty(keys.shape[0], np.uint64)
    cdef uint64_t[::1] known = result
    cdef int32_t[::1] slots = np.empty(1 << (4 * longest).bit_length(), np.int32)
    cdef Py_ssize_t run, at, slot, filled = 0, mask
    with nogil:
        for run in range(indptr.shape[0] - 1):
            mask = 0
            while mask < 4 * (indptr[run + 1] - indptr[run]):
                mask = 2 * mask + 1
            slots[: mask + 1] = -1
            for at in range(indptr[run], indptr[run + 1]):
                slot = probe(&slots[0], mask, &known[0], keys[at])
                if slots[slot] < 0:
                    slots[slot], known[filled] = <int32_t>filled, keys[at]
                    filled += 1
    return result[:filled].copy()


def find_keys(const int32_t[::1] slots, const uint64_t[::1] known, const uint64_t[::1] keys):
    """Each key's position in `known`, or -1.

    slots: in, (a power of two,): the table from `number_keys`
    known: in, (distinct keys,), at least one
    keys: in, (keys,)
    Returns (keys,).
    """
    result = np.empty(keys.shape[0], np.int32)
    cdef int32_t[::1] numbers = result
    cdef Py_ssize_t waiting[BLOCK]
    cdef uint64_t places[BLOCK]
    cdef uint64_t mask = slots.shape[0] - 1
    cdef Py_ssize_t block, nth, count, left, at
    with nogil:
        for block in range((keys.shape[0] + BLOCK - 1) // BLOCK):
            left = min(keys.shape[0] - block * BLOCK, BLOCK)
            for nth in range(left):
                waiting[nth] = block * BLOCK + nth
                places[nth] = mix(keys[waiting[nth]]) & mask
            # A round probes once for each waiting key. Without branches, its cache misses overlap.
            while left:
                count, left = left, 0
                for nth in range(count):
                    numbers[waiting[nth]] = slots[places[nth]]
                    prefetch(&known[0] + max(slots[places[nth]], 0))
                for nth in range(count):
                    at = waiting[nth]
                    waiting[left], places[left] = at, (places[nth] + 1) & mask
                    left += (numbers[at] >= 0) & (known[max(numbers[at], 0)] != keys[at])
    return result


cdef void sort_between(uint64_t* keys, uint64_t* spare, Py_ssize_t count) noexcept nogil:
    """Leave the keys in short runs, of which each has only smaller keys than the next."""
    cdef Py_ssize_t ends[(1 << RADIX_BITS) + 1]
    cdef uint64_t low = keys[0], high = keys[0]
    cdef Py_ssize_t at, bucket, buckets, start = 0, shift = 0
    for at in range(count):
        low, high = min(low, keys[at]), max(high, keys[at])
    if low == high:
        return
    while (high - low) >> shift >= <uint64_t>min(count, 1 << RADIX_BITS):
        shift += 1
    buckets = ((high - low) >> shift) + 1
    memset(ends, 0, (buckets + 1) * sizeof(Py_ssize_t))
    for at in range(count):
        ends[((keys[at] - low) >> shift) + 1] += 1
    for bucket in range(buckets):
        ends[bucket + 1] += ends[bucket]
    for at in range(count):
        bucket = (keys[at] - low) >> shift
        spare[ends[bucket]] = keys[at]
        ends[bucket] += 1
    memcpy(keys, spare, count * sizeof(uint64_t))
    for bucket in range(buckets):
        if ends[bucket] - start > FEW_KEYS:
            sort_between(keys + start, spare, ends[bucket] - start)
        start = ends[bucket]


def sort_keys(uint64_t[::1] keys):
    """A radix sort, finished by insertion. On AMD's Zen 4 it is 2 to 3 times NumPy's speed.

    keys: in and out, (keys,)
    """
    cdef uint64_t[::1] spare = np.empty(keys.shape[0], np.uint64)
    cdef uint64_t key
    cdef Py_ssize_t at, to
    with nogil:
        if keys.shape[0] > FEW_KEYS:
            sort_between(&keys[0], &spare[0], keys.shape[0])
        for at in range(1, keys.shape[0]):
            key, to = keys[at], at
            while to and keys[to - 1] > key:
                keys[to], to = keys[to - 1], to - 1
            keys[to] = key


def combine_keys(const uint64_t[::1] left, const uint64_t[::1] right):
    """A hash of each pair.

    left, right: in, (pairs,)
    Returns (pairs,).
    """
    result = np.empty(left.shape[0], np.uint64)
    cdef uint64_t[::1] keys = result
    cdef Py_ssize_t at
    with nogil:
        for at in range(left.shape[0]):
            keys[at] = mix(mix(left[at] + 1) + right[at])
    return result


def hash_strings(const uint8_t[::1] utf8, const int64_t[::1] bounds, const int64_t[::1] which):
    """A hash of some strings, by which to compare them.

    utf8: in, (bytes,)
    bounds: in, (strings + 1,)
    which: in, (some strings,)
    Returns (some strings,).
    """
    result = np.empty(which.shape[0], np.uint64)
    cdef uint64_t[::1] keys = result
    cdef uint64_t key
    cdef Py_ssize_t nth, at
    with nogil:
        for nth in range(which.shape[0]):
            key = 0
            for at in range(bounds[which[nth]], bounds[which[nth] + 1]):
                key = mix(key + utf8[at] + 1)
            keys[nth] = key
    return result
