"""A training step of 16 layers with 16 × 16 kernels: the engine against Keras' Conv2D."""

import math
import os
import resource
import subprocess
import sys
from collections.abc import Iterator

import keras
import numpy as np

from benchmarks.timing import at_least, at_most, in_turns
from secondorder.models.engine import vectors
from secondorder.models.engine.fourier import HALF, PERIOD
from secondorder.models.engine.training import FourierEngine, Groups
from secondorder.models.residual import LAYOUTS, SIDE, Residual
from secondorder.studies.training import cross_entropy

DEPTH, BATCH, CHANNELS = 16, 512, 3
TARGETS = {1: 150, 4: 100, 16: 100}
TRANSFORM = 616  # the additions and multiplications in a prime-factor transform of length 40


def _pictures(count: int) -> tuple[np.ndarray, np.ndarray]:
    shape = count, SIDE, SIDE, CHANNELS
    return np.random.default_rng(0).integers(256, size=shape, dtype="uint8"), np.arange(count) % 10


def conv2d_seconds(filters: int, xla: bool) -> float:
    """For one image. Conv2D is too slow for whole batches, so it gets ones that take seconds."""
    network, count = Residual("sequential", DEPTH, filters, 16, channels=CHANNELS), 32
    model = network.build()
    model.set_weights(network.start(seed=0))
    model.compile(keras.optimizers.RMSprop(1e-4), cross_entropy(), jit_compile=xla)
    x, y = _pictures(count)
    return in_turns(lambda: model.train_on_batch(np.float32(x / 255), y), rounds=1)[0] / count


def _best_conv2d(filters: int) -> tuple[str, float]:
    """Each setting has a process of its own, because TensorFlow reads the oneDNN switch once."""
    found: dict[str, float] = {}
    for name, xla, onednn in (("XLA", True, 0), ("plain", False, 0), ("oneDNN", False, 1)):
        code = f"from benchmarks.convolution import *; print(conv2d_seconds({filters}, {xla}))"
        environment = os.environ | {"TF_ENABLE_ONEDNN_OPTS": str(onednn)}
        # A setting that is far behind is not waited for.
        patience = 30 + 3 * 32 * min(found.values()) if found else None
        try:
            command = [sys.executable, "-c", code]
            done = subprocess.run(command, env=environment, capture_output=True, timeout=patience)
            found[name] = float(done.stdout)
        except subprocess.TimeoutExpired:
            found[name] = math.inf
    return min(found.items(), key=lambda pair: pair[1])


def _peak() -> float:
    """Operations a second in a loop of independent multiply-adds."""

    def trace(x: vectors.Array) -> None:
        sums, factor = vectors.registers(12), x[0]
        for i in range(12):
            sums[i] = x[i]
        for _ in vectors.loop(10**7):
            for i in range(12):
                sums[i] = sums[i] * factor + factor
        for i in range(12):
            x[i] = sums[i]

    run, x = vectors.compiled(trace, {"x": vectors.VECTOR}), vectors.aligned(12, vectors.LANES)
    return 10**7 * 12 * 2 * vectors.LANES / in_turns(lambda: run(x=x))[0]


def _operations(network: Residual) -> float:
    """For one image, in the transforms and the products. Two images share a transform."""
    filters, links = network.filters, (DEPTH - 1) * (network.layout == "sequential")
    transforms = (DEPTH - links) * (4 * HALF + 2 * SIDE) + links * (10 * HALF + 4 * SIDE)
    products = (DEPTH - links) * 2 * (CHANNELS + 1) + links * 3 * filters
    return filters * (transforms * TRANSFORM / 2 + products * 8 * HALF * PERIOD)


def _engine_seconds(network: Residual, batch: Groups) -> float:
    engine = FourierEngine(network, 1e-4)
    engine.weights.set(network.start(seed=0))
    return in_turns(lambda: engine.step(batch), rounds=3)[0] / BATCH


def main() -> Iterator[bool]:
    pixels, labels = _pictures(98 * BATCH)  # as many as a run on CIFAR-10 keeps
    batches = list(map(Groups.of, np.split(pixels, 98), np.split(labels, 98)))
    peak = _peak()
    print(f"      The processor's peak is {peak / 1e9:.0f} GFLOPS, with {vectors.LANES} lanes.")
    for filters in (1, 4, 16, 32):
        seconds = {}
        for layout in LAYOUTS:
            network = Residual(layout, DEPTH, filters, 16, channels=CHANNELS)
            seconds[layout] = _engine_seconds(network, batches[0])
            each, share = seconds[layout] / DEPTH, _operations(network) / seconds[layout] / peak
            print(f"      {layout}, F = {filters}: {each * 1e6:.1f} µs, {share:.0%} of the peak")
        if filters in TARGETS:
            setting, theirs = _best_conv2d(filters)
            label = f"best Conv2D ({setting}) / engine, F = {filters}"
            yield at_least(label, theirs / seconds["sequential"], TARGETS[filters])
    yield at_most("peak memory in GB", resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1e6, 3)
