"""What PyTorch holds of a call that is under way."""

import contextlib
import functools
import os
import threading
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from datetime import timedelta

import torch
from torch import distributed

_thread = threading.local()


@functools.cache
def _resolver(depth: int) -> ThreadPoolExecutor:
    """Futures' callbacks run on one thread, so that all ranks run them in the same order.

    A callback may call a collective and wait for it. That one's future is then left to a further thread.
    """
    return ThreadPoolExecutor(1, "ttpoe-callbacks", lambda: setattr(_thread, "depth", depth + 1))


os.register_at_fork(after_in_child=_resolver.cache_clear)


class Work(distributed.Work):  # type: ignore[misc]
    def __init__(self, results: list[torch.Tensor], timeout_s: float | None) -> None:
        """`timeout_s` is for a `wait` that names none."""
        super().__init__()
        self.source, self._end_ns = -1, 0
        self.on_timeout: Callable[[float], object] = lambda _: None
        self.on_interrupt: Callable[[], object] = lambda: None
        #: A recording has this entered for each wait.
        self.waiting: Callable[[Callable[[], int]], contextlib.AbstractContextManager[object]] = (
            contextlib.nullcontext
        )
        self._results, self._timeout_s, self._failure = results, timeout_s, ""
        self._ended, self._lock = threading.Event(), threading.Lock()
        self._futures: list[torch.futures.Future] = []
        self._depth = getattr(_thread, "depth", 0)

    def end(self, failure: str) -> None:
        """For the event loop."""
        with self._lock:
            self._failure, self._end_ns = failure, time.monotonic_ns()
            self._ended.set()
            futures, self._futures = self._futures, []
        self.on_timeout, self.on_interrupt = lambda _: None, lambda: None
        with contextlib.suppress(RuntimeError):  # the interpreter is ending
            for future in futures:
                _resolver(self._depth).submit(self._resolve, future)

    def wait(self, timeout: timedelta | None = None) -> bool:
        timeout_s = timeout.total_seconds() if timeout else self._timeout_s
        try:
            with self.waiting(lambda: self._end_ns):
                if not self._ended.wait(timeout_s):
                    self.on_timeout(timeout_s or 0)
                    self._ended.wait()
        except BaseException:
            self.on_interrupt()
            raise
        if error := self.exception():
            raise error
        return True

    def get_future(self) -> torch.futures.Future:
        future = _Future(self)
        with self._lock:
            if not (has_ended := self._ended.is_set()):
                self._futures.append(future)
        if has_ended:
            self._resolve(future)
        if torch._C._current_graph_task_id() < 0:
            return future
        # DDP asks during the backward pass, and waits in C++ at its end. A recording would not see that wait.
        if self.waiting is not contextlib.nullcontext:
            torch.autograd.Variable._execution_engine.queue_callback(self._settle)
        # C++ takes an exception for a value, unless a callback raises it.
        return future.then(lambda done: done.value())

    def is_completed(self) -> bool:
        return self._ended.is_set()

    def is_success(self) -> bool:
        return not self._failure

    def exception(self) -> Exception | None:
        return distributed.DistBackendError(f"ttpoe: {self._failure}") if self._failure else None

    def result(self) -> list[torch.Tensor]:
        return self._results

    def _source_rank(self) -> int:
        return self.source

    source_rank = _source_rank

    def _settle(self) -> None:
        with self.waiting(lambda: self._end_ns):
            self._ended.wait()

    def _resolve(self, future: torch.futures.Future) -> None:
        if error := self.exception():
            future.set_exception(error)
        else:
            future.set_result(self._results)


class _Future(torch.futures.Future):  # type: ignore[misc]
    """Ctrl-C can end a wait for it, and a recording sees that wait."""

    def __init__(self, work: Work) -> None:
        super().__init__()
        self._work = work

    def wait(self) -> list[torch.Tensor]:
        self._work.wait()
        results: list[torch.Tensor] = super().wait()
        return results
