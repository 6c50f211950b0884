import os
import subprocess
import sys
from pathlib import Path

import matplotlib
import pytest

from secondorder.runs.cluster import KEEP_MEMORY, ONE_THREAD

# As in a sweep's workers: tests run side by side.
os.environ.update(ONE_THREAD | KEEP_MEMORY)
os.environ["TF_CPP_MIN_LOG_LEVEL"] = "3"
os.environ["TF_FORCE_GPU_ALLOW_GROWTH"] = "true"
os.environ["XLA_PYTHON_CLIENT_PREALLOCATE"] = "false"
matplotlib.use("agg")  # not through the environment, which the notebooks' kernels would inherit


@pytest.fixture(autouse=True)
def settings_of_a_chapter_end_with_its_test():
    yield
    if page := sys.modules.get("secondorder.publishing.page"):
        page.KERNEL_SETTINGS.close()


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
