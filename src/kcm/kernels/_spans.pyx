"""Copy spans of an array, which NumPy can only do through an index for every element."""

from libc.stdint cimport int64_t, uint8_t
from libc.string cimport memcpy


def copy_spans(const uint8_t[::1] source, const int64_t[::1] starts, const int64_t[::1] indptr,
               Py_ssize_t item_bytes, uint8_t[::1] out):
    """Lay spans of items end to end.

    source: in, (items * item_bytes,)
    starts: in, (spans,): each one's first item in `source`
    indptr: in, (spans + 1,): where they go in `out`
    out: out, (indptr[-1] * item_bytes,)
    """
    cdef Py_ssize_t span
    with nogil:
        for span in range(starts.shape[0] if out.shape[0] else 0):
            memcpy(&out[0] + indptr[span] * item_bytes, &source[0] + starts[span] * item_bytes,
                   (indptr[span + 1] - indptr[span]) * item_bytes)
