"""A server that is left running: many queued jobs, some cancelled, and nothing piles up."""

import psutil
import pytest

from tests.host.workflows import change

pytestmark = pytest.mark.host


def usage(server):
    process = psutil.Process(server.process.pid)
    return {
        "threads": process.num_threads(),
        "open files": len(process.open_files()),
        "temporary files": sum(path.is_file() for path in (server.base / "temp").rglob("*")),
        "memory": process.memory_info().rss,
    }


def test_fifty_jobs_and_a_thousand_blocks_leave_the_server_as_it_was(server, graph):
    graph["save"] = server.node("SaveVideo", video=["sampler", 0], filename_prefix="soak/video")
    graph["visualizer"] = server.node("RecapBankVisualizer", video=["sampler", 0], trace=["sampler", 2])
    blocks, seen = 0, {}
    for job in range(50):
        cancelled = job % 5 == 2
        job_graph = change(graph, "sampler", seed=1000 + job, width=32, height=16, seconds=600 if cancelled else 18)
        run = server.run(job_graph, cancel_at=3 if cancelled else None)
        assert run.interrupted == cancelled
        blocks += max(value for node, value, _ in run.progress if node == "sampler")
        seen[job] = usage(server)
    early, late = seen[9], seen[49]
    print(blocks, early, late)
    assert blocks >= 1000
    assert late.pop("memory") - early.pop("memory") < 30e6
    assert all(late[what] <= early[what] for what in early), (early, late)
