# A 64-bit mixing function. Stored hashes depend on it, so it is part of the file format.

cdef inline uint64_t mix(uint64_t key) noexcept nogil:
    key = (key ^ (key >> 32)) * 0xD6E8FEB86659FD93ULL
    key = (key ^ (key >> 32)) * 0xD6E8FEB86659FD93ULL
    return key ^ (key >> 32)
