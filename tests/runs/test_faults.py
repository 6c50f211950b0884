"""Sweeps under faults, with real processes."""

import json
import os
import re
import resource
import signal
import subprocess
import sys
import time
from contextlib import suppress
from pathlib import Path

import psutil
import pytest
from distributed import Client, LocalCluster
from toy import Environment, worker_state

from secondorder.runs import cluster
from secondorder.runs.spec import Context
from secondorder.runs.sweep import sweep

TESTS = Path(__file__).parents[1]
SQUARES = [n**2 for n in range(12)]


def wait_for(condition, seconds=120):
    deadline = time.monotonic() + seconds
    while not (found := condition()):
        assert time.monotonic() < deadline, "timed out"
        time.sleep(0.05)
    return found


def lines(path):
    return path.read_text().split("\n")[:-1] if path.exists() else []


def alive(process):
    try:
        return process.is_running() and process.status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False


class Sweeps:
    def __init__(self, folder):
        self.folder, self.started = folder, []
        self.store, self.log = folder / "out" / "toy.jsonl", folder / "log"

    def spawn(self, *command, seconds=0, cwd=None, preexec_fn=None, **variables):
        environment = {
            "PYTHONPATH": os.pathsep.join([str(TESTS), os.getenv("PYTHONPATH", "")]),
            "TOY_LOG": str(self.log),
            "TOY_SECONDS": str(seconds),
        }
        process = subprocess.Popen(
            [sys.executable, *map(str, command)],
            cwd=cwd or self.folder,
            env=os.environ | environment | variables,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
            start_new_session=True,
            preexec_fn=preexec_fn,
        )
        self.started.append(process)
        return process

    def start(self, *words, **options):
        where = () if "--scheduler" in words else ("--workers", 2)
        return self.spawn(
            TESTS / "toy.py", "run", "toy", "--results", "out", *where, *words, **options
        )

    def run(self, *words, **options):
        process = self.start(*words, **options)
        output = process.communicate(timeout=180)[0]
        return process.returncode, output

    def under_way(self):
        """A sweep with some runs saved and some to go, and all its processes."""
        default = lambda: signal.signal(signal.SIGINT, signal.SIG_DFL)  # noqa: E731
        process = self.start(seconds=0.7, preexec_fn=default)
        wait_for(lambda: len(lines(self.store)) >= 2)
        return process, psutil.Process(process.pid).children(recursive=True)

    def squares(self):
        records = map(json.loads, lines(self.store))
        return sorted((r["measurements"]["square"] for r in records), key=lambda s: s or 0)

    def resumes(self):
        saved = lines(self.store)
        assert 0 < len(saved) < 12
        self.log.unlink()
        code, output = self.run("--workers", 1)
        assert code == 0, output
        assert lines(self.store)[: len(saved)] == saved
        assert self.squares() == SQUARES
        assert len(lines(self.log)) == 12 - len(saved)


@pytest.fixture
def sweeps(tmp_path):
    made = Sweeps(tmp_path)
    yield made
    for process in made.started:
        if process.poll() is None:
            os.killpg(process.pid, signal.SIGKILL)
        process.communicate()


def test_a_killed_driver_leaves_no_worker_and_resumes_over_a_torn_line(sweeps):
    driver, children = sweeps.under_way()
    assert len(children) >= 2
    for process in [psutil.Process(driver.pid), *children]:
        listening = [c for c in process.net_connections() if c.status == "LISTEN"]
        assert all(connection.laddr.ip == "127.0.0.1" for connection in listening)
    driver.kill()
    wait_for(lambda: not any(map(alive, children)), 30)
    with sweeps.store.open("a") as store:
        store.write('{"format":1,"key":"abc')
    sweeps.resumes()


def test_ctrl_c_stops_everything_and_resumes(sweeps):
    driver, children = sweeps.under_way()
    os.killpg(driver.pid, signal.SIGINT)
    output = driver.communicate(timeout=60)[0]
    assert driver.returncode == 130
    assert "the same command resumes" in output and "Traceback" not in output
    wait_for(lambda: not any(map(alive, children)), 30)
    sweeps.resumes()


def test_killing_every_worker_loses_no_run(sweeps, monkeypatch):
    # Dask's default is 15 seconds, which a restart can exceed on a busy machine.
    monkeypatch.setenv("DASK_DISTRIBUTED__DEPLOY__LOST_WORKER_TIMEOUT", "0s")
    driver, _ = sweeps.under_way()
    for worker in {int(line.split()[1]) for line in lines(sweeps.log)}:
        os.kill(worker, signal.SIGKILL)
    output = driver.communicate(timeout=120)[0]
    assert driver.returncode == 0, output
    assert sweeps.squares() == SQUARES


def test_a_full_disk_keeps_what_was_saved(sweeps):
    code, output = sweeps.run(
        "--workers", 1, preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (2500, 2500))
    )
    assert code == 1
    assert "Cannot write to" in output and "Traceback" not in output
    sweeps.resumes()


def test_two_sweeps_on_one_folder_record_each_run_once(sweeps):
    both = [sweeps.start("--workers", 1, seconds=0.4) for _ in range(2)]
    for process in both:
        output = process.communicate(timeout=180)[0]
        assert process.returncode == 0, output
    assert len(lines(sweeps.log)) > 12, "the sweeps did not overlap"
    assert sweeps.squares() == SQUARES


@pytest.mark.parametrize(
    "fault, cause", [("raise", "ZeroDivisionError: planted"), ("crash", "KilledWorker")]
)
def test_a_failing_run_is_named_and_those_behind_it_go_on(sweeps, fault, cause):
    code, output = sweeps.run("-p", "fault", fault, "--workers", 1)
    assert code == 1
    assert "1 of 12 runs failed" in output and "number=3" in output and cause in output
    assert sweeps.squares() == [square for square in SQUARES if square != 9]


def test_a_local_cluster_refuses_a_client_without_its_credentials():
    with cluster.local(1, 1) as client, pytest.raises(ConnectionError, match="TLS credentials"):
        cluster.existing(client.scheduler.address)


def test_a_shared_cluster_needs_no_shared_disk_and_is_left_as_it_was(sweeps, tmp_path):
    remote = tmp_path / "remote"
    remote.mkdir()
    local = ["--host", "127.0.0.1", "--no-dashboard", "--dashboard-address", "127.0.0.1:0"]
    options = {"host": "127.0.0.1", "n_workers": 0, "dashboard_address": "127.0.0.1:0"}
    with LocalCluster(**options) as shared, Client(shared) as client:
        worker = ["-m", "dask", "worker", shared.scheduler_address, *local, "--nthreads", 2]
        sweeps.spawn(*worker, cwd=remote, OMP_NUM_THREADS="2", OPENBLAS_NUM_THREADS="2")
        client.wait_for_workers(1, timeout=120)
        before, plugins = client.run(worker_state), list(shared.scheduler.plugins)

        code, output = sweeps.run("--scheduler", shared.scheduler_address, "-p", "fault", "crash")
        assert code == 1 and "1 of 12 runs failed" in output and "number=3" in output, output
        assert output.count("Device: CPU") == 1
        assert sweeps.squares() == [square for square in SQUARES if square != 9]
        records, specs = [], [Environment(0, "OMP_NUM_THREADS")]
        sweep(specs, records.append, Context(), scheduler=shared.scheduler_address)
        assert records[0]["measurements"]["value"] == "1"

        wait_for(lambda: not any(now["runs"] for now in client.run(worker_state).values()), 60)
        assert client.run(worker_state) == before and list(shared.scheduler.plugins) == plugins
    assert not list(remote.rglob("*.jsonl"))


def test_the_manuals_slurm_program_runs_behind_tls(root, tmp_path, monkeypatch):
    """With the real dask-jobqueue, and stand-ins for SLURM's commands that start one job here."""
    import dask_jobqueue

    commands = {
        "sbatch": 'mkdir job 2>/dev/null && cp "$1" job/script && '
        "{ setsid bash job/script >job/log 2>&1 & echo $! >job/pid; }; echo 1",
        "scancel": "true",
        "secondorder": f'shift 2; exec {sys.executable} {TESTS / "toy.py"} run toy "$@"',
    }
    for name, script in commands.items():
        (tmp_path / name).write_text(f"#!/bin/sh\n{script}\n")
        (tmp_path / name).chmod(0o755)
    monkeypatch.setenv("PATH", str(tmp_path), prepend=os.pathsep)
    monkeypatch.setenv("PYTHONPATH", str(TESTS), prepend=os.pathsep)
    monkeypatch.setenv("SECONDORDER_RESULTS", "out")
    monkeypatch.chdir(tmp_path)
    real = dask_jobqueue.SLURMCluster

    def on_loopback(scheduler_options, **options):
        loopback = ["--host", "127.0.0.1", "--dashboard-address", "127.0.0.1:0"]
        scheduler_options |= {"host": "127.0.0.1"}
        return real(scheduler_options=scheduler_options, worker_extra_args=loopback, **options)

    monkeypatch.setattr(dask_jobqueue, "SLURMCluster", on_loopback)
    manual = (root / "book" / "clusters.md").read_text()
    (program,) = re.findall(r"```python\n(.*?)```", manual, re.DOTALL)
    try:
        exec(program, found := {})
    finally:
        with suppress(OSError):
            os.killpg(int((tmp_path / "job" / "pid").read_text()), signal.SIGKILL)
    assert Sweeps(tmp_path).squares() == SQUARES
    assert found["cluster"].security.require_encryption
    assert "tls://127.0.0.1" in (tmp_path / "job" / "script").read_text()
