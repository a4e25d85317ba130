"""Running jobs on a Ray cluster that is already up: one worker for each GPU."""

import logging
import socket
from collections import deque
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any
from urllib.parse import urlsplit

from ..errors import RecapError, require
from .store import Take
from .worker import Job, Outcome, Worker

log = logging.getLogger(__name__)

ATTEMPTS = 3  # for one job, and for workers that fail to start in a row
MOST_LOST = 3  # jobs that may be given up before the rest are not tried
KNOCK_SECONDS = 10
PATIENCE = 60  # seconds between notes that no worker has found a place


@contextmanager
def connect(address: str) -> Iterator[Any]:
    if address != "auto":
        _knock(address)
    ray = require("ray")
    try:
        ray.init(address=address, logging_level=logging.ERROR, log_to_driver=False)
    except (ConnectionError, ValueError, RuntimeError, ray.exceptions.RayError) as error:
        raise RecapError(f"Cannot reach a Ray cluster at {address}: {_cause(error)}") from error
    try:
        yield ray
    finally:
        ray.shutdown()


def _knock(address: str) -> None:
    """Ray itself would wait minutes for a cluster that is not there, and would start one for the address "local"."""
    try:
        place = urlsplit(f"//{address.removeprefix('ray://')}")
        if not place.hostname or not place.port:
            raise ValueError(address)
        socket.create_connection((place.hostname, place.port), KNOCK_SECONDS).close()
    except ValueError as error:
        raise RecapError("Ray needs the address of a running cluster, such as 127.0.0.1:6379, or auto.") from error
    except OSError as error:
        raise RecapError(f"Nothing answers at {address} ({error}). Start a cluster there with ray start.") from error


def run_on_cluster(
    ray: Any, worker: Worker, jobs: Iterator[tuple[Take, Job]], count: int | None
) -> Iterator[tuple[Take, Outcome]]:
    """Outcomes as they come. A job goes only to a worker that has started, so a lost machine holds none up."""
    gpus = int(ray.cluster_resources().get("GPU", 0))
    count = count or gpus or sum(node["Alive"] and "CPU" in node["Resources"] for node in ray.nodes()) or 1
    remote = ray.remote(num_cpus=1, num_gpus=min(1, gpus))(Worker)
    calls: dict[Any, tuple[Any, tuple[Take, Job, int] | None]] = {}  # each worker's call: to start, or to run a job
    waiting: deque[tuple[Take, Job, int]] = deque()
    idle: list[Any] = []
    lost: list[str] = []
    false_starts = 0

    def start(actor: Any) -> None:
        calls[actor.start.remote()] = actor, None

    def hire() -> None:
        start(remote.remote(worker.load_instruments, worker.names))

    for _ in range(count):
        hire()
    while len(lost) < MOST_LOST:
        while waiting or (fresh := next(jobs, None)):
            if not waiting and fresh:
                waiting.append((*fresh, 1))
            if not idle:
                break
            actor, task = idle.pop(), waiting.popleft()
            calls[actor.run.remote(task[1])] = actor, task
        busy = any(task for _, task in calls.values())
        if not waiting and not busy:
            break
        ready, _ = ray.wait(list(calls), timeout=PATIENCE)
        if not ready:
            if not busy:
                log.info("Waiting for the cluster to place a worker.")
            continue
        actor, running = calls.pop(ready[0])
        try:
            outcome = ray.get(ready[0])
        except ray.exceptions.RayError as error:
            ray.kill(actor)  # its device may be in any state
            hire()
            if running is None:
                if (false_starts := false_starts + 1) >= ATTEMPTS * count:
                    raise RecapError(f"Workers cannot start: {_cause(error)}") from error
                continue
            take, job, attempt = running
            log.warning("%s failed, attempt %d of %d: %s", take.video, attempt, ATTEMPTS, _cause(error))
            while idle:  # they may have died with it, and would use up the job's attempts
                start(idle.pop())
            if attempt < ATTEMPTS:
                waiting.appendleft((take, job, attempt + 1))
            else:
                lost.append(_cause(error))
            continue
        idle.append(actor)
        if running is None:
            false_starts = 0
        else:
            yield running[0], outcome
    if lost:
        raise RecapError(f"{len(lost)} of the videos failed {ATTEMPTS} times. The last said: {lost[-1]}")


def _cause(error: BaseException) -> str:
    cause = getattr(error, "cause", None) or error
    return (str(cause).strip() or type(cause).__name__).splitlines()[0]
