"""A whole training step with 16 × 16 kernels: the spectral network against the one on Conv2D."""

import math
import os
import subprocess
import sys
from collections.abc import Iterator

import keras
import numpy as np

from benchmarks.timing import at_least, in_turns
from secondorder.models.residual import Residual
from secondorder.studies.training import cross_entropy

BATCH = 128


def step_seconds(filters: int, spectral: bool, xla: bool) -> float:
    network = Residual("sequential", 4, filters, 16)
    model = network.build(spectral)
    model.set_weights(network.start(seed=0))
    model.compile(keras.optimizers.RMSprop(1e-4), cross_entropy(), jit_compile=xla)
    x, y = np.random.default_rng(0).random((BATCH, 32, 32, 1), "float32"), np.arange(BATCH) % 10
    return in_turns(lambda: model.train_on_batch(x, y), rounds=9 if spectral else 1)[0]


def _direct(filters: int, xla: bool, onednn: bool, patience: float | None) -> float:
    """In a process of its own, because TensorFlow reads the oneDNN switch once."""
    code = f"from benchmarks.convolution import *; print(step_seconds({filters}, False, {xla}))"
    environment = os.environ | {"TF_ENABLE_ONEDNN_OPTS": str(int(onednn))}
    command = [sys.executable, "-c", code]
    try:
        done = subprocess.run(command, env=environment, capture_output=True, timeout=patience)
    except subprocess.TimeoutExpired:
        return math.inf
    return float(done.stdout)


def main() -> Iterator[bool]:
    for filters in (1, 4, 16):
        settings = {"XLA": (True, False), "plain": (False, False), "oneDNN": (False, True)}
        direct: dict[str, float] = {}
        for name, setting in settings.items():  # a setting that is far behind is not waited for
            patience = 30 + 4 * min(direct.values()) if direct else None
            direct[name] = _direct(filters, *setting, patience)
        best, ours = min(direct, key=direct.__getitem__), step_seconds(filters, True, True)
        label = f"best Conv2D ({best}) / spectral ({ours * 1e3:.0f} ms), {filters} filter(s)"
        yield at_least(label, direct[best] / ours, 20)
