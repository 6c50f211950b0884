import os
import subprocess
import sys
from pathlib import Path

import pytest

# One thread each, as in a sweep's workers: tests run side by side.
for name in ("TF_NUM_INTRAOP_THREADS", "TF_NUM_INTEROP_THREADS", "NPROC", "OPENBLAS_NUM_THREADS"):
    os.environ[name] = "1"
os.environ["TF_CPP_MIN_LOG_LEVEL"] = "3"
os.environ["MPLBACKEND"] = "agg"


@pytest.fixture(scope="session")
def root():
    return Path(__file__).parents[1]


@pytest.fixture
def cli(tmp_path):
    """Runs the command in an empty folder."""

    def run(*words, **options):
        command = [sys.executable, "-m", "secondorder", *map(str, words)]
        return subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, **options)

    return run
