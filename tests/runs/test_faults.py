"""Sweeps under faults, with real processes."""

import json
import os
import resource
import signal
import subprocess
import sys
import time
from pathlib import Path

import psutil
import pytest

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

    def spawn(self, *command, seconds=0, cwd=None, **options):
        environment = {
            "PYTHONPATH": str(TESTS),
            "TOY_LOG": str(self.log),
            "TOY_SECONDS": str(seconds),
        }
        process = subprocess.Popen(
            [sys.executable, *map(str, command)],
            cwd=cwd or self.folder,
            env=os.environ | environment,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
            start_new_session=True,
            **options,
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
        code, output = self.run()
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


def test_a_killed_worker_loses_no_run(sweeps):
    driver, _ = sweeps.under_way()
    os.kill(int(lines(sweeps.log)[-1].split()[1]), signal.SIGKILL)
    output = driver.communicate(timeout=120)[0]
    assert driver.returncode == 0, output
    assert sweeps.squares() == SQUARES


def test_short_runs_outlive_all_the_workers_they_were_meant_for(sweeps, monkeypatch):
    monkeypatch.setenv("TOY_COST", "1")
    driver, _ = sweeps.under_way()
    for worker in {int(line.split()[1]) for line in lines(sweeps.log)}:
        os.kill(worker, signal.SIGKILL)
    output = driver.communicate(timeout=60)[0]
    assert driver.returncode == 0, output
    assert sweeps.squares() == SQUARES


def test_a_full_disk_keeps_what_was_saved(sweeps):
    code, output = sweeps.run(
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (1500, 1500))
    )
    assert code == 1
    assert "Cannot write to" in output and "Traceback" not in output
    sweeps.resumes()


def test_two_sweeps_on_one_folder_record_each_run_once(sweeps):
    both = [sweeps.start(seconds=0.4) for _ in range(2)]
    for process in both:
        output = process.communicate(timeout=180)[0]
        assert process.returncode == 0, output
    assert len(lines(sweeps.log)) > 12, "the sweeps did not overlap"
    assert sweeps.squares() == SQUARES


@pytest.mark.parametrize(
    "fault, cause", [("raise", "ZeroDivisionError: planted"), ("crash", "KilledWorker")]
)
def test_a_failing_run_is_named_and_does_not_stop_the_others(sweeps, fault, cause):
    code, output = sweeps.run("-p", "fault", fault)
    assert code == 1
    assert "number=3" in output and cause in output
    assert sweeps.squares() == [square for square in SQUARES if square != 9]


def test_runs_waiting_behind_a_crashing_one_are_not_blamed(sweeps, monkeypatch):
    monkeypatch.setenv("TOY_COST", "1")  # Short runs all go to their worker at once.
    code, output = sweeps.run("-p", "fault", "crash", "--workers", 1)
    assert code == 1
    assert sweeps.squares() == [square for square in SQUARES if square != 9]
    assert "1 of 12 runs failed" in output and "number=3" in output


def test_an_existing_cluster_needs_no_shared_disk(sweeps, tmp_path):
    remote = tmp_path / "remote"
    remote.mkdir()
    found = remote / "scheduler.json"
    dask = ["-m", "dask"]
    local = ["--host", "127.0.0.1", "--no-dashboard", "--dashboard-address", "127.0.0.1:0"]
    sweeps.spawn(*dask, "scheduler", *local, "--port", 0, "--scheduler-file", found, cwd=remote)
    address = json.loads(wait_for(lambda: found.exists() and found.read_text()))["address"]
    workers = [
        sweeps.spawn(
            *dask, "worker", address, *local, "--nthreads", 1, "--no-nanny", cwd=remote, seconds=0.3
        )
        for _ in range(2)
    ]
    for worker in workers:
        assert any("Registered to" in line for line in worker.stdout)
    code, output = sweeps.run("--scheduler", address, "-p", "fault", "diverge")
    assert code == 0, output
    assert output.count("Device: CPU") == 1
    assert sweeps.squares().count(None) == 1 and len(sweeps.squares()) == 12
    assert {int(line.split()[1]) for line in lines(sweeps.log)} == {w.pid for w in workers}
    assert not list(remote.rglob("*.jsonl"))
    assert all(worker.poll() is None for worker in workers), "the cluster is not ours to close"
