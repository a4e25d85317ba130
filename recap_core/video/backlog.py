"""Encoding beside the work that makes the frames."""

from collections import deque
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Any

WAITING = 2  # jobs that may be unfinished


class Backlog:
    """Runs jobs in order on a thread of its own. A job's error is raised by a later `add`, or by `close`."""

    def __init__(self) -> None:
        self._thread = ThreadPoolExecutor(1, "recap-video")
        self._pending: deque[Future[Any]] = deque()

    def add(self, job: Callable[..., Any], *arguments: Any) -> Future[Any]:
        self._wait(WAITING - 1)
        self._pending.append(self._thread.submit(job, *arguments))
        return self._pending[-1]

    def close(self) -> None:
        self._thread.shutdown()
        self._wait(0)

    def _wait(self, left: int) -> None:
        while len(self._pending) > left:
            self._pending.popleft().result()
