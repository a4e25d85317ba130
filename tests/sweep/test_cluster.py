"""Sweeps on Ray."""

import os
import shutil
import socket
import subprocess
import sys
import tempfile
from importlib.util import find_spec
from types import SimpleNamespace

import pytest
import torch

from recap_core.sweep import cluster, worker
from tests.ray_cluster import ISOLATE
from tests.sweep.command import OWN_FILES, PAIR, QUICK, ROOT, rows, summary, sweep


def test_a_cluster_that_is_not_there_is_named(folder, capsys):
    with socket.socket() as deaf:
        deaf.bind(("127.0.0.1", 0))
        assert sweep(folder, "--ray", f"127.0.0.1:{deaf.getsockname()[1]}") == 2
    assert "Nothing answers at 127.0.0.1" in capsys.readouterr().err


def test_idle_workers_that_died_with_a_busy_one_do_not_use_up_its_job():
    class LostError(Exception):
        pass

    hired, dead = [], set()

    def hire(*_):
        number = len(hired)
        hired.append(number)
        start = SimpleNamespace(remote=lambda: (number, None))
        return SimpleNamespace(start=start, run=SimpleNamespace(remote=lambda job: (number, job)))

    def get(call):
        number, job = call
        if job and not dead:  # the machine goes, with all four workers
            dead.update(hired)
        if number in dead:
            raise LostError
        return job

    ray = SimpleNamespace(
        cluster_resources=lambda: {"GPU": 4},
        remote=lambda **_: lambda kind: SimpleNamespace(remote=hire),
        wait=lambda calls, timeout: (calls[:1], calls[1:]),
        get=get,
        kill=lambda actor: None,
        exceptions=SimpleNamespace(RayError=LostError),
    )
    take = SimpleNamespace(video="a.mp4")
    assert list(cluster.run_on_cluster(ray, worker.Worker(None, {}), iter([(take, "job")]), None)) == [(take, "job")]


def own_setting(folder):
    """A user's own memory and rule, in files that are gone as soon as the command has read them."""
    for name, text in OWN_FILES.items():
        (folder / name).write_text(f"{text}\nimport pathlib\npathlib.Path(__file__).unlink(missing_ok=True)")
    rule, memory = (folder / name for name in OWN_FILES)
    return ["--setting", f'rule=--admission "{rule}"', "--setting", f'memory=--memory "{memory}"']


def test_ray_gives_the_same_results_although_a_worker_is_killed(folder, tmp_path):
    tools = find_spec("ray") and shutil.which("unshare") and shutil.which("ip")
    if not tools or subprocess.run([*ISOLATE, "true"], capture_output=True).returncode:
        pytest.skip("needs Ray, and a network namespace to confine it to")
    assert sweep(folder, *PAIR, *own_setting(tmp_path)) == 0
    with tempfile.TemporaryDirectory() as scratch:  # short, because Ray's sockets go there
        arguments = [scratch, str(folder / "prompts.txt"), "--output", str(tmp_path / "out"), *QUICK, *PAIR]
        command = [*ISOLATE, sys.executable, "-m", "tests.ray_cluster", *arguments, *own_setting(tmp_path)]
        threads = {"OMP_NUM_THREADS": str(torch.get_num_threads())}  # Ray's default is 1, which may round otherwise
        run = subprocess.run(command, cwd=ROOT, env=os.environ | threads, capture_output=True, text=True, timeout=900)
    assert run.returncode == 0, run.stderr
    assert run.stderr.count("failed, attempt 1 of 3") == 1
    assert (rows(tmp_path), summary(tmp_path)) == (rows(folder), summary(folder))
