# Average-linkage clustering of sparse rows. Included by _core.pyx.

cdef struct Linkage:
    float* similar  # (count, count), with 0 on the diagonal and for the clusters that are gone
    Py_ssize_t count, merges
    # A merge writes only its own row, since a column would miss the cache at every entry. Another
    # row repeats the merges that it has missed when it is next read.
    int32_t* pairs  # of each merge: the cluster that stays, and the one that goes
    float* shares  # of each merge: that of the one that goes
    int32_t* known  # of each row: the merges that it has caught up with


cdef inline float* row_of(Linkage* linkage, Py_ssize_t cluster) noexcept nogil:
    cdef float* row = linkage.similar + cluster * linkage.count
    cdef Py_ssize_t merge, a, b
    for merge in range(linkage.known[cluster], linkage.merges):
        a, b = linkage.pairs[2 * merge], linkage.pairs[2 * merge + 1]
        row[a], row[b] = row[a] + linkage.shares[merge] * (row[b] - row[a]), 0
    row[cluster], linkage.known[cluster] = 0, <int32_t>linkage.merges
    return row


def average_linkage(rows, columns, float threshold):
    """Merge clusters while the mean dot product between their rows is above a positive threshold.

    It follows chains of nearest neighbours, so its time and memory are the square of the rows.

    rows: in, sparse (rows, terms), with ascending terms so that a·b and b·a round alike
    columns: in, sparse (terms, rows): the rows, transposed
    Returns one row of each row's cluster, (rows,).
    """
    cdef Csr x = view(rows), by_term = view(columns)
    cdef Py_ssize_t count = columns.width, a, b, i, start, depth = 0
    cdef float[:, ::1] similar = np.zeros((count, count), np.float32)
    cdef float[::1] sizes = np.ones(count, np.float32)  # 0 once a cluster is merged or finished
    cdef float[::1] shares = np.empty(count, np.float32)
    cdef int32_t[::1] pairs = np.empty(2 * count, np.int32), known = np.zeros(count, np.int32)
    cdef Linkage linkage = Linkage(&similar[0, 0], count, 0, &pairs[0], &shares[0], &known[0])
    result = np.arange(count)
    cdef Py_ssize_t[::1] roots = result, chain = np.empty(count + 1, np.intp)
    cdef float* row
    cdef float* other
    cdef float share
    with nogil:
        for a in range(count):
            for i in range(x.indptr[a], x.indptr[a + 1]):
                scatter(&similar[a, 0], &by_term, x.indices[i], x.values[i])
        for start in range(count):
            while sizes[start] or depth:
                if not depth:
                    chain[0], depth = start, 1
                a = chain[depth - 1]
                row = row_of(&linkage, a)
                b = first_largest(row, count)
                # The previous link wins ties, so that the chain cannot run in a circle.
                if sizes[b] and row[b] > (row[chain[depth - 2]] if depth > 1 else threshold):
                    chain[depth], depth = b, depth + 1
                elif depth == 1:
                    sizes[a], depth = 0, 0
                else:
                    a, b, depth = min(a, chain[depth - 2]), max(a, chain[depth - 2]), depth - 2
                    row, other = row_of(&linkage, a), row_of(&linkage, b)
                    share = sizes[b] / (sizes[a] + sizes[b])
                    for i in range(count):
                        row[i] += share * (other[i] - row[i])
                    sizes[a], sizes[b], roots[b] = sizes[a] + sizes[b], 0, a
                    pairs[2 * linkage.merges], pairs[2 * linkage.merges + 1] = a, b
                    shares[linkage.merges] = share
                    linkage.merges += 1
        for i in range(count):
            roots[i] = roots[roots[i]]
    return result
