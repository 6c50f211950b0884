"""Two workers against one, and opening a large store against a small one."""

import json
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path

from benchmarks.timing import at_least, at_most, in_turns
from secondorder import paths
from secondorder.runs.record import Record
from secondorder.runs.spec import Context
from secondorder.runs.store import Store
from secondorder.runs.sweep import sweep
from secondorder.studies.teachers import TeacherRun


def _sweep_seconds(workers: int) -> float:
    """Wall time for about three core-minutes of runs, with the workers' start."""
    specs = [TeacherRun("C1", "C1", "rmsprop", 500, seed) for seed in range(16)]
    records: list[Record] = []
    start = time.perf_counter()
    sweep(specs, records.append, Context(), workers)
    seconds = time.perf_counter() - start
    training = sum(record["provenance"]["seconds"] for record in records)
    print(f"      {workers} worker(s): {seconds:.0f} s, for runs that sum to {training:.0f} s")
    return seconds


def main() -> Iterator[bool]:
    record = next(iter(Store(paths.RECORDED / "capacity.jsonl").records.values()))
    with tempfile.TemporaryDirectory() as folder:
        small, large = Path(folder, "small"), Path(folder, "large")
        for path, count in ((small, 7000), (large, 70_000)):
            path.write_text(
                "".join(json.dumps(record | {"key": f"{n:016x}"}) + "\n" for n in range(count))
            )
        few, many = in_turns(lambda: Store(small), lambda: Store(large), rounds=2)
    label = f"time a record, 70,000 records ({many:.1f} s) / 7,000"
    yield at_most(label, many / few / 10, 1.5)
    yield at_least("one worker / two workers", _sweep_seconds(1) / _sweep_seconds(2), 1.7)
