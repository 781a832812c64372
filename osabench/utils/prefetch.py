"""Computing an iterator's items in a thread, ahead of their use."""

from collections import deque
from collections.abc import Generator, Iterator
from concurrent.futures import ThreadPoolExecutor
from itertools import islice


def prefetch_items[T](items: Iterator[T], count: int) -> Generator[T, None, None]:
    """Yield `items`, of which a thread computes up to `count` in advance. Close it after use."""
    pool = ThreadPoolExecutor(1)
    try:
        futures = deque(pool.submit(list, islice(items, 1)) for _ in range(count))
        while next_items := futures.popleft().result():
            futures.append(pool.submit(list, islice(items, 1)))
            yield next_items[0]
    finally:
        pool.shutdown(cancel_futures=True)
