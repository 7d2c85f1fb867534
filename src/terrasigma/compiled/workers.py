"""Threads for kernels that run without the GIL."""

import os
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Self, TypeVar

Item = TypeVar("Item")
Result = TypeVar("Result")


def available_cores() -> int:
    if hasattr(os, "sched_getaffinity"):
        return len(os.sched_getaffinity(0))
    return os.cpu_count() or 1


def ahead(work: Callable[[Item], Result], items: Iterable[Item], threads: int) -> Iterator[Result]:
    """Like `map`, with up to `threads` items being worked on at once and no more held."""
    with ThreadPoolExecutor(threads) as pool:
        pending: deque[Future[Result]] = deque()
        for item in items:
            pending.append(pool.submit(work, item))
            if len(pending) > threads:
                yield pending.popleft().result()
        while pending:
            yield pending.popleft().result()


class Workers:
    """Shares ranges of rows among threads. Several callers may use it at once."""

    def __init__(self, count: int | None = None) -> None:
        self.count = count or available_cores()
        self._pool = ThreadPoolExecutor(self.count)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._pool.shutdown(cancel_futures=True)

    def over_rows(
        self, work: Callable[..., object], start: int, stop: int, *arguments: object
    ) -> None:
        """Call `work(first, last, *arguments)` on ranges that cover `start` to `stop`."""
        n_parts = min(self.count, (stop - start) // 4096)
        if n_parts <= 1:
            work(start, stop, *arguments)
            return
        cuts = [start + (stop - start) * part // n_parts for part in range(n_parts + 1)]
        list(self._pool.map(lambda first, last: work(first, last, *arguments), cuts, cuts[1:]))


SERIAL = Workers(1)
