"""Python threads over kernels that release the GIL. Results never depend on the thread count."""

from collections import deque
from collections.abc import Callable, Iterable, Iterator
from itertools import chain, islice
from typing import TypeVar

import numpy as np

Item = TypeVar("Item")
Result = TypeVar("Result")


def ordered_map(
    function: Callable[[Item], Result], items: Iterable[Item], threads: int
) -> Iterator[Result]:
    """A lazy `map` that works a few items ahead. A single item starts no thread."""
    items = iter(items)
    first = list(islice(items, 2 if threads > 1 else 0))
    if len(first) < 2:
        yield from map(function, chain(first, items))
        return

    from concurrent.futures import Future, ThreadPoolExecutor

    pool = ThreadPoolExecutor(threads, thread_name_prefix="kcm")
    pending: deque[Future[Result]] = deque()
    try:
        for item in chain(first, items):
            pending.append(pool.submit(function, item))
            if len(pending) > 2 * threads:
                yield pending.popleft().result()
        while pending:
            yield pending.popleft().result()
    finally:
        # Not waiting lets Ctrl-C through; a running item is short and touches only its own output.
        pool.shutdown(wait=False, cancel_futures=True)


def over_ranges(
    kernel: Callable[[int, int], Result], cost: np.ndarray, grain: float, threads: int
) -> list[Result]:
    """Call `kernel(start, stop)` over consecutive ranges that each cost about `grain`.

    `cost` is cumulative, like a CSR `indptr`.
    """
    count = len(cost) - 1
    pieces = int(cost[-1] - cost[0]) // max(int(grain), 1)
    if pieces < 2:
        return [kernel(0, count)]
    pieces += pieces % 2
    cuts = np.searchsorted(cost, np.linspace(cost[0], cost[-1], pieces + 1)[1:-1]).tolist()
    bounds = zip([0, *cuts], [*cuts, count], strict=True)
    return list(ordered_map(lambda bound: kernel(*bound), bounds, threads))
