"""Distributing work over a CPU's cores."""

from collections import deque
from collections.abc import Callable, Generator, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager
from itertools import chain, islice

import cv2
import torch

MAX_WORKERS = 4  # more would mostly wait for the interpreter lock


@contextmanager
def limit_threads(caller_count: int = 1) -> Iterator[None]:
    """Use a few of the cores and never all of them, even with `caller_count` threads like this.

    Every operator waits for its slowest thread. Thousands of tiny operators gain little from more
    threads, and take many times longer when another program needs one of their cores.
    """
    core_count = torch.get_num_threads()
    torch.set_num_threads(min(max(1, (core_count - 1) // caller_count), MAX_WORKERS))
    try:
        yield
    finally:
        torch.set_num_threads(core_count)


def map_in_threads[T, R](
    function: Callable[[T], R], items: Iterable[T], is_interactive: bool = False
) -> Generator[R]:
    """Yield `function` of each item, in order and without gradients.

    Several items at a time, each on a part of the cores, overlap decoding and small operators with
    the backbone, which splitting each operator over all cores does not. If the caller
    `is_interactive`, a single item gets all the cores, and no thread.
    """
    function, items = torch.no_grad()(function), iter(items)
    first_items = list(islice(items, 2))
    if is_interactive and len(first_items) == 1:
        yield function(first_items[0])
        return
    core_count, opencv_threads = torch.get_num_threads(), cv2.getNumThreads()
    cv2.setNumThreads(1)  # its idle threads would spin on the workers' cores
    worker_count = min(core_count, MAX_WORKERS)
    pending: deque[Future[R]] = deque()
    pool = ThreadPoolExecutor(
        worker_count, "", torch.set_num_threads, (core_count // worker_count,)
    )
    try:
        for item in chain(first_items, items):
            pending.append(pool.submit(function, item))
            if len(pending) > 2 * worker_count:
                yield pending.popleft().result()
        while pending:
            yield pending.popleft().result()
    finally:
        pool.shutdown(cancel_futures=True)
        cv2.setNumThreads(opencv_threads)
        torch.set_num_threads(core_count)
