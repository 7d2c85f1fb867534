"""Threads for kernels that run without the GIL."""

import os
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Any, Self

from terrasigma.errors import InputError


def available_cores() -> int:
    return os.process_cpu_count() or 1


def ahead[Item, Result](
    work: Callable[[Item], Result], items: Iterable[Item], threads: int
) -> Iterator[Result]:
    """Like `map`, with up to `threads` items being worked on at once and no more held."""
    pool = ThreadPoolExecutor(threads)
    pending: deque[Future[Result]] = deque()
    try:
        for item in items:
            pending.append(pool.submit(work, item))
            if len(pending) > threads:
                yield pending.popleft().result()
        while pending:
            yield pending.popleft().result()
    finally:
        pool.shutdown(cancel_futures=True)


class Workers:
    """Shares ranges of rows among threads. Several callers may use it at once."""

    def __init__(self, count: int | None = None) -> None:
        if count is not None and count < 1:
            raise InputError(f"workers must be at least 1, not {count}")
        self.count = count or available_cores()
        self._pool = ThreadPoolExecutor(self.count)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._pool.shutdown(cancel_futures=True)

    def map[Result](self, work: Callable[..., Result], *items: Iterable[object]) -> list[Result]:
        return list(self._pool.map(work, *items))

    def over_rows(
        self, work: Callable[..., object], start: int, stop: int, *arguments: object
    ) -> None:
        """Call `work(first, last, *arguments)` on ranges that cover `start` to `stop`."""
        n_parts = min(self.count, (stop - start) // 4096)
        if n_parts <= 1:
            work(start, stop, *arguments)
            return
        cuts = [start + (stop - start) * part // n_parts for part in range(n_parts + 1)]
        self.map(lambda first, last: work(first, last, *arguments), cuts, cuts[1:])

    def over_batches(self, work: Callable[..., object], size: int, *columns: Any) -> None:
        """Call `work` on the same rows of each of `columns`, at most `size` rows at a time."""

        def in_batches(start: int, stop: int) -> None:
            for first in range(start, stop, size):
                work(*(column[first : min(first + size, stop)] for column in columns))

        self.over_rows(in_batches, 0, len(columns[0]))


SERIAL = Workers(1)
