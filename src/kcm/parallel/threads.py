"""Python threads over kernels that release the GIL. Results never depend on the thread count."""

import threading
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import chain, islice, pairwise
from typing import Any, TypeVar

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


def thread_map(
    function: Callable[[Item], Result], items: Sequence[Item], threads: int
) -> list[Result]:
    """An eager `map` for items that take milliseconds. The caller works too, beside new threads."""
    results: list[Any] = [None] * len(items)
    waiting, errors = deque(range(len(items))), []

    def work() -> None:
        try:
            while True:
                try:
                    number = waiting.popleft()
                except IndexError:
                    return
                results[number] = function(items[number])
        except BaseException as error:  # Ctrl-C too: the others stop after their item
            errors.append(error)
            waiting.clear()

    helpers = [threading.Thread(target=work) for _ in range(min(threads, len(items)) - 1)]
    for helper in helpers:
        helper.start()
    work()
    for helper in helpers:
        helper.join()
    if errors:
        raise errors[0]
    return results


def parallel_for(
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
    return thread_map(lambda bound: kernel(*bound), list(pairwise([0, *cuts, count])), threads)
