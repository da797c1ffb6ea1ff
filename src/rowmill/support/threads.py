"""Threads that still work after a program's main thread has ended.

From that moment the standard `ThreadPoolExecutor` refuses new work, and cannot even be imported, although
a load may be running on another thread.
"""

import threading
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Executor, Future
from functools import partial
from importlib import import_module
from queue import SimpleQueue
from typing import Any, TypeVar

Item = TypeVar("Item")
Result = TypeVar("Result")


def import_standard_executor() -> None:
    """Imports `ThreadPoolExecutor` on behalf of Polars and boto3, which need it to be imported themselves."""
    try:
        import_module("concurrent.futures.thread")
    except RuntimeError:
        from unittest.mock import patch

        # The module registers a hook for the end of the main thread, which is past.
        with patch.object(threading, "_register_atexit"):
            import_module("concurrent.futures.thread")


class ThreadPool(Executor):
    """An executor of up to `size` daemon threads, which are started as work is submitted."""

    def __init__(self, size: int, name: str) -> None:
        self._size = size
        self._name = name
        self._tasks: SimpleQueue[tuple[Future[Any], Callable[[], Any]] | None] = SimpleQueue()
        self._threads: list[threading.Thread] = []
        self._lock = threading.Lock()
        self._is_shut_down = False
        self._cancels = False

    def submit(self, fn: Callable[..., Result], /, *args: Any, **kwargs: Any) -> Future[Result]:
        future: Future[Result] = Future()
        with self._lock:
            if self._is_shut_down:
                raise RuntimeError("the thread pool has been shut down")
            self._tasks.put((future, partial(fn, *args, **kwargs)))
            if len(self._threads) < self._size:
                thread = threading.Thread(target=self._work, name=self._name, daemon=True)
                thread.start()
                self._threads.append(thread)
        return future

    def shutdown(self, wait: bool = True, *, cancel_futures: bool = False) -> None:
        with self._lock:
            self._is_shut_down = True
            self._cancels |= cancel_futures
            for _ in self._threads:
                self._tasks.put(None)
        if wait:
            for thread in self._threads:
                thread.join()

    def _work(self) -> None:
        while task := self._tasks.get():
            self._run(*task)
            del task  # or an idle thread would keep its last result in memory

    def _run(self, future: Future[Any], call: Callable[[], Any]) -> None:
        if self._cancels:
            future.cancel()
        if future.set_running_or_notify_cancel():
            try:
                future.set_result(call())
            except BaseException as error:
                future.set_exception(error)


def map_ahead(function: Callable[[Item], Result], items: Iterable[Item], threads: int) -> Iterator[Result]:
    """Yield the function's result for each item, in order, while threads work on the next ones."""
    pool, coming = ThreadPool(threads, "rowmill-ahead"), deque[Future[Result]]()
    try:
        for item in items:
            coming.append(pool.submit(function, item))
            if len(coming) > threads:
                yield coming.popleft().result()
        while coming:
            yield coming.popleft().result()
    finally:
        pool.shutdown(cancel_futures=True)
